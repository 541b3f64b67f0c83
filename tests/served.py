"""`wardwatch serve` as a process, and its callers."""

import json
import os
import re
import socket
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

import httpx

from support import COMMAND

TOKEN = {"Authorization": "Bearer token"}


class Served(NamedTuple):
    process: subprocess.Popen
    client: httpx.Client
    mllp_port: int | None


def toml(value):
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{json.dumps(key)} = {toml(inner)}' for key, inner in value.items())} }}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


def configure(folder, ward=(), **settings):
    usual = {
        "timezone": "UTC",
        "mllp": {"port": 0},
        "ward": {"model": "lnlca", "cohort": "all", "port": 0} | dict(ward),
    }
    lines = (f"{key} = {toml(value)}\n" for key, value in (usual | settings).items() if value is not None)
    (folder / "wardwatch.toml").write_text("".join(lines))
    return folder


@contextmanager
def serving(folder, *arguments, verify=True):
    environment = os.environ | {"WARDWATCH_TOKEN": "token"}
    with subprocess.Popen(
        [COMMAND, *(arguments or ["serve"])], cwd=folder, stderr=subprocess.PIPE, text=True, env=environment
    ) as process:
        try:
            url = re.search(r"https?://[\d.]+:\d+", line := process.stderr.readline())
            assert url, line
            mllp = re.search(r"mllps?://[\d.]+:(\d+)", line)
            with httpx.Client(base_url=url[0], headers=TOKEN, timeout=60, verify=verify) as client:
                yield Served(process, client, mllp and int(mllp[1]))
        finally:
            process.kill()


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=30)


def frame(message):
    return b"\x0b" + (message.encode() if isinstance(message, str) else message) + b"\x1c\r"


def read_ack(connection):
    """Its MSA's fields, or None if the connection ends first."""
    data = b""
    while not data.endswith(b"\x1c\r"):
        if not (more := connection.recv(1)):
            return None
        data += more
    return data.decode("latin-1").split("\r")[1].split("|")[1:]


def exchange(connection, message):
    connection.sendall(frame(message))
    return read_ack(connection)


def is_closed(connection):
    try:
        while connection.recv(4096):
            pass
    except ConnectionError:
        pass
    return True

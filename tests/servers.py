"""Other people's servers, started on loopback for a test."""

import json
import os
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from shutil import chown

import psycopg

from support import skip_or_fail


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return answer


@contextmanager
def _listening(command, port, cwd=None):
    def is_up():
        assert process.poll() is None, f"{command[0]} has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(is_up)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@contextmanager
def sekmet_server(folder, **more):
    program, port = os.environ.get("WARDWATCH_SEKMET") or skip_or_fail("set WARDWATCH_SEKMET"), free_port()
    base = f"http://127.0.0.1:{port}/fhir"
    settings = {"host": "127.0.0.1", "port": port, "base_url": base, "simulator": {"enabled": False}}
    (folder / "settings.yaml").write_text(json.dumps(settings | {"log_inbound": False} | more))
    with _listening([program, "serve"], port, folder):
        yield base


def medplum_server():
    if not os.environ.get("WARDWATCH_NODE_TOOLS"):
        skip_or_fail("set WARDWATCH_NODE_TOOLS")
    port = free_port()
    return _listening(
        ["node", "--experimental-websocket", Path(__file__).with_name("medplum_server.mjs"), str(port)], port
    )


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder, self._port, self._names = programs, folder, free_port(), count()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            chown(folder, self._user)
        self._run("initdb", "--auth=trust", "--username=ward", "--encoding=UTF8", "--no-sync")

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._folder, *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self._run("pg_ctl", "-o", f"-h 127.0.0.1 -p {self._port} -k ''", "-l", "log", "start")

    def crash(self):
        self._run("pg_ctl", "-m", "immediate", "stop")

    def new_database(self):
        server, name = f"postgresql://ward@127.0.0.1:{self._port}", f"ward{next(self._names)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


@contextmanager
def postgres_server():
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or skip_or_fail("install PostgreSQL")
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(programs[-1].parent, folder)
        server.start()
        try:
            yield server
        finally:
            server.crash()

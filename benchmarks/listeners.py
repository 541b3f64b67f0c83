"""`wardwatch serve` under load, with the load's own process on the same cores. Every patient is synthetic."""

import asyncio
import json
import os
import random
import re
import subprocess
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from statistics import quantiles
from typing import NamedTuple

from harness import PEERS, WARDWATCH, show
from inputs import oru

from wardwatch.adapters.fhir.export import resource
from wardwatch.adapters.synthetic.ward import synthetic_records
from wardwatch.engine import Patient, Result, Stay

PATIENTS = 1000
DAYS = 6
SENDERS = 8
START = datetime.now(UTC).replace(microsecond=0) - timedelta(days=DAYS)


class Load(NamedTuple):
    rate: float
    waits: list[float]


def request(method, path, body=None):
    data = b"" if body is None else json.dumps(body).encode()
    head = (
        f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer t\r\nContent-Type: application/json\r\n"
    )
    return f"{head}Content-Length: {len(data)}\r\n\r\n".encode() + data


async def http_answer(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200"), head
    return await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))


async def mllp_answer(reader):
    ack = await reader.readuntil(b"\x1c\r")
    assert b"MSA|AA" in ack, ack
    return ack


def load(port, payloads, senders, answer=http_answer, expected=b""):
    """Return the requests a second, and each one's wait. A sender waits for one answer before it sends the next."""
    waits = []
    remaining = iter(payloads)

    async def send():
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**24)
        for payload in remaining:
            start = time.perf_counter()
            writer.write(payload)
            assert expected in await answer(reader)
            waits.append(time.perf_counter() - start)
        writer.close()

    async def all_send():
        await asyncio.gather(*(send() for _ in range(senders)))

    start = time.perf_counter()
    asyncio.run(all_send())
    return Load(rate=len(waits) / (time.perf_counter() - start), waits=waits)


@contextmanager
def listening(*command):
    """Run a server, and yield the ports that the command's first line names."""
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            command, cwd=folder, stderr=subprocess.PIPE, env=os.environ | {"WARDWATCH_TOKEN": "t"}
        ) as process,
    ):
        try:
            yield [int(port) for port in re.findall(rb"127.0.0.1:(\d+)", process.stderr.readline())]
        finally:
            process.kill()


def serving(*flags):
    usual = "serve --port=0 --mllp=0 --cohort=all --timezone=UTC"
    return listening(WARDWATCH, *usual.split(), *flags)


def ward(patients=PATIENTS):
    """Return the admissions, and the panels in order of time. A panel is twelve labs and three vital signs."""
    admissions = {}
    panels = {}
    for each in synthetic_records(patients, seed=7, days=DAYS, start=START):
        if isinstance(each, Result) and each.unit:
            panels.setdefault((each.time, each.patient), []).append(each)
        elif isinstance(each, Patient | Stay):
            admissions.setdefault(each.patient, []).append(each)
    return admissions, [panels[key] for key in sorted(panels)]


def pushed(records):
    entries = [{"resource": resource(each, synthetic=True)} for each in records]
    return request("POST", "/fhir", {"resourceType": "Bundle", "type": "transaction", "entry": entries})


def framed(patient, panel):
    results = ((each.code[0][1], f"{each.comparator}{each.value}", each.unit) for each in panel)
    return b"\x0b" + oru(patient.id, f"{patient.birth_date:%Y%m%d}", panel[0].time, results) + b"\x1c\r"


def named_values(count):
    chance = random.Random(1)
    usual = {"ldh": 330, "crp": 60, "lymphocytes_pct": 15, "neutrophils_pct": 70}
    rows = ({name: round(value * chance.uniform(0.7, 1.3), 1) for name, value in usual.items()} for _ in range(count))
    return [request("POST", "/score", {"age": chance.randint(30, 90), **row}) for row in rows]


def run():
    admissions, panels = ward()
    values = named_values(20_000)
    bundles = list(map(pushed, panels))
    frames = [framed(admissions[panel[0].patient][0], panel) for panel in panels]
    with listening(*PEERS, "http") as (port,):
        peer_score_seconds = 1 / load(port, values, SENDERS).rate
        peer_push_seconds = 1 / load(port, bundles, SENDERS).rate
    with listening(*PEERS, "mllp") as (port,):
        peer_mllp_seconds = 1 / load(port, frames, 1, mllp_answer).rate
    with serving() as (port, _):
        rate = load(port, values, SENDERS, expected=b'"scored"').rate
        show(f"`POST /score`, {rate:,.0f} a second", 1 / rate, "FastAPI and scikit-learn", peer_score_seconds)
        load(port, list(map(pushed, admissions.values())), SENDERS)
        rate = load(port, bundles, SENDERS, expected=b"rescored: 1").rate
        peer = "FastAPI, `fhir.resources` and a SQLite commit, without scoring"
        show(f"A panel over HTTP, {rate:,.0f} a second from {SENDERS} senders", 1 / rate, peer, peer_push_seconds)
        calls = ({"hook": "patient-view", "context": {"patientId": patient}} for patient in admissions)
        card_requests = [request("POST", "/cds-services/wardwatch", call) for call in calls]
        waits = load(port, card_requests, 1, expected=b"summary").waits
        show("A CDS Hooks card, at the 99th percentile", quantiles(waits, n=100)[98])
        waits = load(port, [request("GET", "/")] * 20, 1, expected=f"synthetic-{PATIENTS}".encode()).waits
        show(f"The board with {PATIENTS:,} patients, the slowest of 20", max(waits))
    with serving() as (_, port):
        rate = load(port, frames, 1, mllp_answer).rate
        peer = "The `hl7` package's server and a SQLite commit, without scoring"
        show(f"A panel over MLLP, {rate:,.0f} a second from one sender", 1 / rate, peer, peer_mllp_seconds)

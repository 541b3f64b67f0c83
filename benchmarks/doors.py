"""`wardwatch serve` under load, with the load's own process on the same cores. Every patient is synthetic."""

import asyncio
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median, quantiles

from wardwatch.adapters.demo import synthetic_records
from wardwatch.adapters.fhir.export import resource
from wardwatch.engine import Patient, Result, Stay

PATIENTS, DAYS, SENDERS = 1000, 6, 8
START = datetime.now(UTC).replace(microsecond=0) - timedelta(days=DAYS)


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
    """Gives the rate, and each wait. A sender waits for one answer before it sends the next."""
    waits, remaining = [], iter(payloads)

    async def send():
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**24)
        for payload in remaining:
            start = time.perf_counter()
            writer.write(payload)
            assert expected in await answer(reader)
            waits.append(time.perf_counter() - start)
        writer.close()

    async def run():
        await asyncio.gather(*(send() for _ in range(senders)))

    start = time.perf_counter()
    asyncio.run(run())
    return len(waits) / (time.perf_counter() - start), waits


@contextmanager
def listening(*command):
    """Gives the ports that the command's first line names."""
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
    return listening(Path(sys.executable).with_name("wardwatch"), *usual.split(), *flags)


def ward(patients=PATIENTS):
    """The admissions, and the panels in the order of their days. A panel is twelve labs and three vital signs."""
    admissions, panels = {}, {}
    for each in synthetic_records(patients, seed=7, days=DAYS, start=START):
        if isinstance(each, Result) and each.unit:
            panels.setdefault((each.time, each.patient), []).append(each)
        elif isinstance(each, Patient | Stay):
            admissions.setdefault(each.patient, []).append(each)
    return admissions, [panels[key] for key in sorted(panels)]


def pushed(records):
    entries = [{"resource": resource(each, synthetic=True)} for each in records]
    return request("POST", "/fhir", {"resourceType": "Bundle", "type": "transaction", "entry": entries})


def oru(patient, panel):
    stamp = f"{panel[0].time:%Y%m%d%H%M%S}"
    segments = [
        f"MSH|^~\\&|LAB|HOSP|||{stamp}||ORU^R01|{stamp}|P|2.5.1",
        f"PID|||{patient.id}^^^HOSP^MR||Synthetic||{patient.birth_date:%Y%m%d}|{patient.sex[0].upper()}",
        "PV1||I|East 4||||||||||||||||1",
        f"OBR|1||{stamp}||||{stamp}",
        *(f"OBX|{n}|NM|{r.code[0][1]}^^LN||{r.comparator}{r.value}|{r.unit}|||||F" for n, r in enumerate(panel, 1)),
    ]
    return ("\r".join(segments) + "\r").encode()


def named_values(count):
    chance, usual = random.Random(1), {"ldh": 330, "crp": 60, "lymphocytes_pct": 15, "neutrophils_pct": 70}
    rows = ({name: round(value * chance.uniform(0.7, 1.3), 1) for name, value in usual.items()} for _ in range(count))
    return [request("POST", "/score", {"age": chance.randint(30, 90), **row}) for row in rows]


def main():
    admissions, panels = ward()
    with serving() as (port, _):
        rate = load(port, named_values(20_000), SENDERS, expected=b'"scored"')[0]
        print(f"POST /score: {rate:,.0f} a second")
        load(port, list(map(pushed, admissions.values())), SENDERS)
        rate = load(port, list(map(pushed, panels)), SENDERS, expected=b"rescored: 1")[0]
        print(f"Panels over HTTP, {SENDERS} senders: {rate:,.0f} a second")
        context = ({"hook": "patient-view", "context": {"patientId": name}} for name in admissions)
        waits = load(
            port, [request("POST", "/cds-services/wardwatch", each) for each in context], 1, expected=b"summary"
        )[1]
        print(f"A CDS Hooks card: {1e3 * quantiles(waits, n=100)[98]:.1f} ms at the 99th percentile")
        waits = load(port, [request("GET", "/")] * 20, 1, expected=f"synthetic-{PATIENTS}".encode())[1]
        print(
            f"The board with {PATIENTS:,} patients: {1e3 * median(waits):.0f} ms, and at worst "
            f"{1e3 * max(waits):.0f} ms"
        )
    with serving() as (_, port):
        frames = [b"\x0b" + oru(admissions[panel[0].patient][0], panel) + b"\x1c\r" for panel in panels]
        print(f"Panels over MLLP, one sender: {load(port, frames, 1, mllp_answer)[0]:,.0f} a second")


if __name__ == "__main__":
    main()

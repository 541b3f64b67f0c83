"""The live ward with 5,000 synthetic inpatients, over 30 simulated days; one long stay; and a first load."""

import os
import random
import tempfile
import time
from array import array
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from multiprocessing import get_context
from pathlib import Path
from statistics import quantiles
from threading import Thread

import httpx
import message_cost
from fhir.resources.R4B.bundle import Bundle
from harness import per_call, show
from inputs import write_export
from listeners import serving

from wardwatch.adapters.monitor import Monitor, Settings
from wardwatch.engine import Patient, Result, Stay

INPATIENTS, DAYS, STAY_DAYS = 5000, 30, 10
LABS = {
    "ldh": 330,
    "crp": 60,
    "lymphocytes_abs": 1,
    "wbc": 8,
    "platelets": 220,
    "creatinine": 1,
    "ast": 35,
    "urea_nitrogen": 20,
}


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def simulate(database):
    chance, now = random.Random(0), datetime.now(UTC) - timedelta(days=DAYS)
    monitor = Monitor(Settings(ward={"cohort": "all", "database": database}), clock=lambda: now)
    beds, seconds, memory = {}, array("d"), []
    for day in range(DAYS):
        for bed in range(INPATIENTS):
            if day == 0 or (bed + day) % STAY_DAYS == 0:
                old, name = beds.get(bed), f"{bed}-{day}"
                beds[bed] = Stay(name, name, now)
                left = [Stay(old.id, old.patient, old.start, now, version="2")] if old else []
                monitor.receive([*left, Patient(name, f"{chance.randint(1930, 1995)}-01-01", "female"), beds[bed]])
        for bed in range(INPATIENTS):
            now += timedelta(days=1) / INPATIENTS
            values = {name: round(usual * chance.lognormvariate(0, 0.3), 2) for name, usual in LABS.items()}
            panel = [Result(beds[bed].patient, now, name, value) for name, value in values.items()]
            start = time.perf_counter()
            monitor.receive(panel)
            seconds.append(time.perf_counter() - start)
        assert monitor.assessments(beds[0].patient)[-1]["status"] == "scored"
        assert monitor.run()
        memory.append(resident_megabytes())
    monitor.stop()
    return seconds, memory


def restart_seconds(database):
    start = time.perf_counter()
    with serving("--db", database) as (port, _):
        httpx.get(f"http://127.0.0.1:{port}/health").raise_for_status()
        return time.perf_counter() - start


def first_load(folder, panels):
    """From a server that has its pages ready."""
    lines = {path.stem: path.read_bytes().splitlines() for path in write_export(folder, panels).glob("*.ndjson")}

    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            kind, start = self.path[1:].partition("?")[0], int(self.path.partition("from=")[2] or 0)
            own = lines.get(kind, [])
            link = f',"link":[{{"relation":"next","url":"{url}/{kind}?from={start + 200}"}}]' * (start + 200 < len(own))
            entries = b",".join(b'{"resource":%b}' % line for line in own[start : start + 200])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"resourceType":"Bundle","type":"searchset"%b,"entry":[%b]}' % (link.encode(), entries))

        def log_message(self, *_):
            pass

    def parse_alone():
        following = f"{url}/Observation"
        with httpx.Client() as client:
            while following:
                following = next(
                    (each.url for each in Bundle.model_validate_json(client.get(following).content).link or ()), None
                )

    with HTTPServer(("127.0.0.1", 0), Pages) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, daemon=True).start()
        settings = Settings(
            ward={"cohort": "all", "database": str(folder / "ward.db")}, fhir={"url": url, "mode": "ward"}
        )
        monitor = Monitor(settings)
        poller = monitor._poller
        ours = per_call(lambda: poller._poll_ward(None, is_history=True), repeat=1)
        assert len(monitor.assessments("p0")) == 10
        show(
            f"The first ward-wide poll, {10 * panels:,} results",
            ours,
            "`fhir.resources`, fetching and parsing alone",
            per_call(parse_alone, repeat=1),
        )
        monitor.stop()
        server.shutdown()


def long_stay_rows():
    for interface in message_cost.INTERFACES:
        for is_ill in (False, True):
            with tempfile.TemporaryDirectory() as folder:
                seconds = message_cost.seconds_per_message(folder, interface, is_ill)
            for kind in ("vital signs", "labs"):
                work = f"One message of {kind} on day 20, {interface}{', with an open alert' * is_ill}"
                show(work, seconds[kind, 20], "The same on day 2", seconds[kind, 2])


def run():
    long_stay_rows()
    for panels in (1000, 20_000):
        with tempfile.TemporaryDirectory() as folder:
            first_load(Path(folder), panels)
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as apart:
        seconds, memory = apart.submit(simulate, f"{folder}/ward.db").result()
        percentiles = quantiles(seconds, n=100)
        show(f"`Monitor.receive`, the median of {len(seconds):,} panels", percentiles[49])
        show(
            f"Its 99th percentile, in {memory[0]:.0f} MB on day 1 and {memory[-1]:.0f} MB on day {DAYS}",
            percentiles[98],
        )
        show("A restart, until `/health` answers", restart_seconds(f"{folder}/ward.db"))

"""The live ward with 5,000 synthetic inpatients, over 30 simulated days. Its argument is the panels a day."""

import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import quantiles

import httpx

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


def simulate(database, panels_a_day):
    chance, now = random.Random(0), datetime.now(UTC) - timedelta(days=DAYS)
    monitor = Monitor(Settings(ward={"cohort": "all", "database": database}), clock=lambda: now)
    beds, seconds, memory = {}, [], []
    for day in range(DAYS):
        for bed in range(INPATIENTS):
            if day == 0 or (bed + day) % STAY_DAYS == 0:
                old, name = beds.get(bed), f"{bed}-{day}"
                beds[bed] = Stay(name, name, now)
                left = [Stay(old.id, old.patient, old.start, now, version="2")] if old else []
                monitor.receive([*left, Patient(name, f"{chance.randint(1930, 1995)}-01-01", "female"), beds[bed]])
        # A fixed set of beds, so that their charts grow as a daily panel would make them.
        for bed in range(panels_a_day):
            now += timedelta(days=1) / panels_a_day
            values = {name: round(usual * chance.lognormvariate(0, 0.3), 2) for name, usual in LABS.items()}
            panel = [Result(beds[bed].patient, now, name, value) for name, value in values.items()]
            start = time.perf_counter()
            monitor.receive(panel)
            seconds.append(time.perf_counter() - start)
        assert monitor.assessments(beds[0].patient)[-1]["status"] == "scored"
        assert monitor.run("sweep")
        memory.append(resident_megabytes())
    monitor.stop()
    return seconds, memory


def restart_seconds(database):
    """Until `/health` answers. Its feed is a loopback port that this holds, and that refuses connections."""
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        feed = f"http://127.0.0.1:{silent.getsockname()[1]}"
        command = [
            Path(sys.executable).with_name("wardwatch"),
            "serve",
            "--cohort=all",
            "--port=0",
            "--db",
            database,
            "--fhir",
            feed,
        ]
        start = time.perf_counter()
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=os.environ | {"WARDWATCH_TOKEN": "t"}
        ) as process:
            try:
                httpx.get(f"{process.stderr.readline().split()[2]}/health").raise_for_status()
                return time.perf_counter() - start
            finally:
                process.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        seconds, memory = simulate(f"{folder}/ward.db", int(sys.argv[1]) if sys.argv[1:] else INPATIENTS)
        percentiles = quantiles(seconds, n=100)
        print(
            f"{len(seconds):,} panels: median {1e3 * percentiles[49]:.1f} ms, 99th percentile "
            f"{1e3 * percentiles[98]:.1f} ms"
        )
        print(f"Memory on days 1, 10, 20 and 30: {', '.join(f'{memory[day - 1]:.0f}' for day in (1, 10, 20, 30))} MB")
        print(f"Restart: {restart_seconds(f'{folder}/ward.db'):.1f} s")

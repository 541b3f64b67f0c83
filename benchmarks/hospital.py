"""`wardwatch serve` for a synthetic hospital of 1,000 beds, on SQLite and on PostgreSQL.

Every patient's stay so far is loaded first. The next hours are then sent over MLLP, much faster than life, to a server
whose clock follows the messages. The senders, the webhook that is paged and PostgreSQL share the server's cores.
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from math import inf
from multiprocessing import get_context
from pathlib import Path
from threading import Thread
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from harness import show
from hospital_feed import DAY, MINUTE, TODAY, Bed, feed, hospital
from listeners import mllp_answer
from sqlalchemy import select, text

from wardwatch.adapters import hl7v2
from wardwatch.adapters.monitor import Monitor, Settings, retention
from wardwatch.adapters.monitor.new_versions import chunks
from wardwatch.adapters.store import schema
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.web.server import serve

# The tests know how to start PostgreSQL.
sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import postgres_server

BEDS = 1000
_MESSAGES_PER_LOAD = 2000
_PROCESSES = get_context("spawn")


class Phase(NamedTuple):
    """A part of the hospital's day, and how it is sent."""

    title: str
    minutes: int
    senders: int
    # Messages a second, or None for as many as the server takes. The hospital itself sends about one.
    rate: int | None = None


PHASES = (
    Phase("32 senders", minutes=60, senders=32),
    Phase("8 senders", minutes=60, senders=8),
    Phase("one sender", minutes=15, senders=1),
    Phase("8 senders at a set pace", minutes=60, senders=8, rate=100),
)


def settings_for(database, **more):
    """Every patient gets a risk, which is more work than the default cohort gives."""
    ward = {"cohort": "all", "database": str(database), "port": 0, "keep_monitor_days": 14}
    return Settings(timezone="UTC", ward=ward, **more)


def load_history(database, beds):
    settings = settings_for(database)
    monitor = Monitor(settings, clock=lambda: TODAY)
    for bed in beds:
        for some in chunks(feed([bed], bed.admitted, TODAY), _MESSAGES_PER_LOAD):
            monitor.receive(hl7v2.read(b"\r".join(sent.message for sent in some), settings), history=True)
    monitor.stop()


def catch_up(database):
    """Do the background work that a running ward would have done by now."""
    monitor = Monitor(settings_for(database), clock=lambda: TODAY)
    with patch.object(retention, "_LONGEST_RUN_SECONDS", inf):
        assert monitor.run("drift", "retention")
    monitor.stop()


def copy_to_postgres(source, target):
    """Copy a SQLite store, which is quicker than scoring it all again."""
    with (
        closing(Database(str(source))) as old,
        closing(Database(target)) as new,
        old.reading() as reader,
        new.reading_slowly() as writer,
    ):
        writer.execute(text("SET statement_timeout = 0"))
        for table in schema.metadata.sorted_tables:
            command = f"COPY {table.name} ({', '.join(table.columns.keys())}) FROM STDIN"
            with writer.connection.driver_connection.cursor().copy(command) as copy:
                for row in reader.execute(select(table)):
                    copy.write_row(row)
        writer.execute(text("VACUUM ANALYZE"))
        writer.execute(text("CHECKPOINT"))


class Pager(BaseHTTPRequestHandler):
    def do_POST(self):
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if event["type"] == "alert.raised":
            self.server.raised.add((event["patient"], datetime.fromisoformat(event["data"]["time"])))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def serve_ward(settings, clock, ports):
    monitor = Monitor(settings, clock=lambda: datetime.fromtimestamp(clock.value, UTC))
    serve(monitor, token="t", announce=lambda addresses: ports.put(int(addresses[1].rpartition(":")[2])))


@contextmanager
def serving(database):
    """Yield the MLLP port, the server's clock, and the patient and time of each alert that has been paged."""
    os.environ["BENCHMARK_SECRET"] = "secret"
    clock = _PROCESSES.Value("d", TODAY.timestamp(), lock=False)
    ports = _PROCESSES.Queue()
    with ThreadingHTTPServer(("127.0.0.1", 0), Pager) as pager:
        pager.raised = set()
        Thread(target=pager.serve_forever, daemon=True).start()
        webhook = {"url": f"http://127.0.0.1:{pager.server_port}", "secret": "env:BENCHMARK_SECRET"}
        settings = settings_for(database, mllp={"port": 0}, webhook=webhook)
        server = _PROCESSES.Process(target=serve_ward, args=(settings, clock, ports))
        server.start()
        try:
            yield ports.get(timeout=60), clock, pager.raised
        finally:
            server.terminate()
            server.join()
            pager.shutdown()


def send(port, clock, messages, senders, rate):
    """Return the messages a second, and each one's wait for its AA, which follows the commit of any alert.

    At a set rate, a wait counts from when the message was due, so that falling behind is not hidden.
    """
    waits = {}
    # One patient's messages do not overtake each other.
    in_order = defaultdict(asyncio.Lock)
    remaining = enumerate(messages)
    began = time.perf_counter()

    async def sender():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number, sent in remaining:
            due = began + number / rate if rate else time.perf_counter()
            await asyncio.sleep(due - time.perf_counter())
            async with in_order[sent.patient]:
                clock.value = max(clock.value, sent.time.timestamp())
                writer.write(b"\x0b" + sent.message + b"\x1c\r")
                await mllp_answer(reader)
            waits[sent] = time.perf_counter() - due
        writer.close()

    async def all_senders():
        await asyncio.gather(*(sender() for _ in range(senders)))

    asyncio.run(all_senders())
    return len(waits) / (time.perf_counter() - began), waits


def speed_rows(name, database, beds):
    with serving(database) as (port, clock, raised):
        end = TODAY
        for phase in PHASES:
            start, end = end, end + phase.minutes * MINUTE
            rate, waits = send(port, clock, feed(beds, start, end), phase.senders, phase.rate)
            # The last pages are on their way.
            time.sleep(1)
            alerting = [wait for sent, wait in waits.items() if (sent.patient, sent.collected) in raised]
            show(f"{name}, {len(beds):,} beds, {phase.title}: {rate:,.0f} messages a second", 1 / rate)
            show(f"The 99th percentile of their {len(waits):,} waits", np.percentile([*waits.values()], 99))
            if alerting:
                show(f"The same, of the {len(alerting)} that raised an alert", np.percentile(alerting, 99))


def bytes_used(database):
    with database.reading_slowly() as connection:
        if database.path:
            pragmas = (text(f"PRAGMA {name}") for name in ("page_count", "freelist_count", "page_size"))
            pages, free_pages, page_size = map(connection.scalar, pragmas)
            return (pages - free_pages) * page_size
        connection.execute(text("VACUUM FULL"))
        return connection.scalar(text("SELECT pg_database_size(current_database())"))


def growth_row(name, database, *, is_monitored, patients, days):
    """Send some whole stays message by message, so that the store also holds each revision of an assessment."""
    now = TODAY
    monitor = Monitor(settings_for(database), clock=lambda: now)
    empty = bytes_used(monitor.database)
    beds = [Bed(number, is_monitored, TODAY) for number in range(patients)]
    for sent in feed(beds, TODAY, TODAY + days * DAY):
        now = sent.time
        assert monitor.receive_hl7(sent.message).code == "AA"
    sizes = []
    for waited in (0, monitor.settings.ward.keep_monitor_days + 1):
        now += waited * DAY
        assert monitor.run("drift", "retention")
        sizes.append((bytes_used(monitor.database) - empty) / (1000 * patients * days))
    kind = f"a monitored bed, which is {sizes[1]:,.0f} kB once thinned" if is_monitored else "a ward bed"
    print(f"| {name}, a patient-day in {kind} | {sizes[0]:,.0f} kB | | | |", flush=True)
    monitor.stop()


def run(bed_count=BEDS):
    beds = hospital(bed_count, measured_for=sum(phase.minutes for phase in PHASES) * MINUTE)
    with tempfile.TemporaryDirectory() as folder, postgres_server() as postgres:
        sqlite = Path(folder, "ward.db")
        Database(str(sqlite)).close()
        with ProcessPoolExecutor(2, _PROCESSES) as loaders:
            list(loaders.map(partial(load_history, sqlite), (beds[::2], beds[1::2])))
        catch_up(sqlite)
        copy = postgres.new_database()
        copy_to_postgres(sqlite, copy)
        speed_rows("SQLite", sqlite, beds)
        speed_rows("PostgreSQL", copy, beds)
        for is_monitored, patients, days in ((False, 8, 4), (True, 1, 1)):
            stays = {"is_monitored": is_monitored, "patients": patients, "days": days}
            growth_row("SQLite", Path(folder, f"growth-{patients}.db"), **stays)
            growth_row("PostgreSQL", postgres.new_database(), **stays)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beds", type=int, default=BEDS, help="fewer make it quicker")
    run(parser.parse_args().beds)

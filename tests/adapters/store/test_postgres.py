"""A frozen replica loses its locks, and a busy one does not."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
from live import ILL, admitted, labs
from servers import wait_for
from sqlalchemy import select
from stored_ward import StoredWard

from wardwatch.adapters.store import queries, schema
from wardwatch.adapters.store.database import Database

# It takes a job, a patient's row and, in the middle of a pipeline of statements, another's.
REPLICA = """
import sys
from wardwatch.adapters.store.database import Database

database = Database(sys.argv[1])
with database.try_lock("sweep"), database.writing() as idle, database.writing() as active:
    idle.exec_driver_sql("UPDATE patients SET listed = true WHERE id = 'p'")
    session = active.connection.driver_connection
    with session.pipeline():
        session.execute("UPDATE patients SET listed = true WHERE id = 'q' RETURNING id").fetchall()
        print("holding", flush=True)
        sys.stdin.read()
"""


def has_turn(database, job):
    with database.try_lock(job) as ours:
        return ours


def test_sessions_do_not_take_the_servers_defaults(postgres):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET default_transaction_isolation = serializable")
    database = Database(url)
    names = ("transaction_isolation", "lock_timeout", "idle_in_transaction_session_timeout")
    with database.writing() as connection:
        shown = [connection.exec_driver_sql(f"SHOW {name}").scalar() for name in names]
    database.close()
    assert shown == ["read committed", "25s", "10s"]


def test_a_frozen_replica_loses_its_locks_and_a_busy_one_keeps_them(postgres):
    url = postgres.new_database()
    with StoredWard(url) as ward, ThreadPoolExecutor() as pool:
        database = ward.monitor.database
        ward.push(*admitted("p"), *admitted("q"))
        command = [sys.executable, "-c", REPLICA, url]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as replica:
            try:
                assert replica.stdout.readline() == b"holding\n"
                with database.try_lock("long job"), database.writing() as busy:
                    queries.write_feed_state(database, busy, {"long work": 1})
                    replica.send_signal(signal.SIGSTOP)
                    started = time.monotonic()
                    assert not has_turn(database, "sweep")
                    pushes = [pool.submit(ward.push, *labs(ILL, 1, patient)) for patient in "pq"]
                    wait_for(lambda: ward.monitor.run("store") and all(each.done() for each in pushes))
                    assert [each.result() for each in pushes] == [{"p"}, {"q"}]
                    assert wait_for(lambda: has_turn(database, "sweep"))
                    assert time.monotonic() - started < 20
                    time.sleep(1)
                    assert not database.has_lost_lock("long job")
            finally:
                replica.kill()
        with database.reading() as connection:
            assert (
                connection.scalar(select(schema.feed_state.c.value).where(schema.feed_state.c.name == "long work")) == 1
            )

"""However a run ends, its worker processes end with it."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from servers import wait_for

from wardwatch.adapters.batch.workers import LocalWorkers
from wardwatch.engine import WardwatchError
from wardwatch.engine.errors import MissingExtraError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has worker processes")

WAITING = """
import os, signal, time
from wardwatch.adapters.batch.workers import LocalWorkers

def wait(task):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(600)

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    LocalWorkers(3).do(wait, range(9), print)
except KeyboardInterrupt:
    pass
"""


def is_running(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_outcomes_come_in_the_order_of_the_tasks():
    def work(task):
        time.sleep(0.05 * (task == 0))
        return b"%d" % task * 10**6

    told = []
    with closing(LocalWorkers(3)) as workers:
        outcomes = workers.do(work, range(5), told.append)
    assert outcomes == [b"%d" % task * 10**6 for task in range(5)]
    assert told == [1, 2, 3, 4, 5]


def test_a_worker_that_dies_is_an_error_and_not_a_short_answer():
    with closing(LocalWorkers(2)) as workers, pytest.raises(WardwatchError, match="died"):
        workers.do(lambda task: os._exit(1) if task == 1 else time.sleep(600), range(6), print)


def test_an_error_in_one_task_ends_the_others_at_once():
    def work(task):
        if task == 1:
            raise MissingExtraError("Reading Parquet", "tables")
        time.sleep(600)

    with closing(LocalWorkers(2)) as workers, pytest.raises(WardwatchError, match="Reading Parquet"):
        workers.do(work, range(6), print)


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)])
def test_no_worker_outlives_an_interrupted_or_killed_parent(send, number):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WAITING], start_new_session=True, **pipes) as parent:
        children = [int(parent.stdout.readline()) for _ in range(3)]
        send(parent.pid, number)
        assert parent.communicate(timeout=30)[1] == b""
    wait_for(lambda: not any(map(is_running, children)))

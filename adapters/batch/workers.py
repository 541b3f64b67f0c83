"""The processes that do the tasks of a stage."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from typing import Any, Protocol, TypeVar

from wardwatch.adapters.batch.spool import LocalSpool, Spool, Ticket
from wardwatch.engine.errors import WardwatchError

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_MOST_PROCESSES = 8

# In a worker process, the stage that it was forked for: its function, its tasks and the spool.
_stage: tuple[Callable[[Any], Any], Sequence[Any], Spool]


class Workers(Protocol):
    """Some processes, and a spool that they all can reach."""

    count: int

    @property
    def spool(self) -> Spool: ...

    def do(
        self, work: Callable[[Task], Outcome], tasks: Sequence[Task], progress: Callable[[int], None]
    ) -> list[Outcome]:
        """Return each task's outcome, and tell `progress` how many are done. A task may be done twice.

        Raises WardwatchError if a task cannot be finished.
        """

    def close(self) -> None: ...


class LocalWorkers:
    """Processes on this machine. They are forked for each stage, so they share the model and give their memory back."""

    def __init__(self, asked: int | None) -> None:
        # Only Linux forks safely.
        self.count = (asked or min(len(os.sched_getaffinity(0)), _MOST_PROCESSES)) if sys.platform == "linux" else 1
        self.spool = LocalSpool()

    def do(
        self, work: Callable[[Task], Outcome], tasks: Sequence[Task], progress: Callable[[int], None]
    ) -> list[Outcome]:
        if min(self.count, len(tasks)) > 1:
            return [pickle.loads(self.spool.get(ticket)) for ticket in self._do_in_pool(work, tasks, progress)]
        outcomes = []
        for task in tasks:
            outcomes.append(work(task))
            progress(len(outcomes))
        return outcomes

    def _do_in_pool(
        self, work: Callable[[Task], Outcome], tasks: Sequence[Task], progress: Callable[[int], None]
    ) -> list[Ticket]:
        from concurrent.futures import ProcessPoolExecutor

        context = multiprocessing.get_context("fork")
        self.spool.share(context.Lock())
        earlier_children = set(multiprocessing.active_children())
        with ProcessPoolExecutor(
            max_workers=min(self.count, len(tasks)),
            mp_context=context,
            initializer=_start_worker,
            initargs=(work, tasks, self.spool),
        ) as pool:
            try:
                futures = [pool.submit(_do_task, number) for number in range(len(tasks))]
                for done, future in enumerate(as_completed(futures), 1):
                    future.result()
                    progress(done)
            except BrokenExecutor:
                raise WardwatchError("a worker process died, perhaps for lack of memory") from None
            except BaseException:
                # The pool would finish its tasks first. It still waits for its processes to end, so none of them is
                # writing when an unfinished output is removed.
                for child in set(multiprocessing.active_children()) - earlier_children:
                    child.kill()
                raise
        return [future.result() for future in futures]

    def close(self) -> None:
        self.spool.close()


def _start_worker(work: Callable[[Any], Any], tasks: Sequence[Any], spool: Spool) -> None:
    global _stage
    _stage = (work, tasks, spool)
    # A terminal sends these to the parent as well, which then ends its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """End this process when its parent has gone. A pool's processes would wait for tasks for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _do_task(number: int) -> Ticket:
    """Do a task, and put its outcome in the spool. A pool hangs if a process dies halfway through a long reply."""
    work, tasks, spool = _stage
    try:
        return spool.put([pickle.dumps(work(tasks[number]))])[0]
    except (WardwatchError, OSError, MemoryError) as error:
        # Not every kind of error can be pickled.
        raise WardwatchError(str(error) or "out of memory") from None

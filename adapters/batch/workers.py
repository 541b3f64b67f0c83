"""Who does a stage's tasks."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from wardwatch.adapters.batch.spool import LocalSpool, Spool
from wardwatch.engine.errors import WardwatchError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_MOST_PROCESSES = 8


class Workers(Protocol):
    count: int

    @property
    def spool(self) -> Spool: ...

    def do(self, work: Callable[[Task], Outcome], tasks: Sequence[Task]) -> Iterator[tuple[int, Outcome]]:
        """Each task's number and outcome, as they finish. A task may be done twice."""

    def close(self) -> None: ...


class LocalWorkers:
    """Forked for each stage, so that they share the model and give their memory back. Only Linux forks safely."""

    def __init__(self, asked: int | None) -> None:
        self.count = (asked or min(len(os.sched_getaffinity(0)), _MOST_PROCESSES)) if sys.platform == "linux" else 1
        self.spool = LocalSpool()

    def do(self, work: Callable[[Task], Outcome], tasks: Sequence[Task]) -> Iterator[tuple[int, Outcome]]:
        if min(self.count, len(tasks)) < 2:
            yield from enumerate(map(work, tasks))
            return
        import multiprocessing.connection

        context, waiting = multiprocessing.get_context("fork"), iter(range(len(tasks)))
        self.spool.share(context.Lock())
        busy: list[Connection] = []
        children = []
        try:
            for _, number in zip(range(self.count), waiting, strict=False):
                near, far = context.Pipe()
                busy.append(near)
                children.append(context.Process(target=_serve, args=(work, tasks, far, busy), daemon=True))
                children[-1].start()
                far.close()
                near.send(number)
            while busy:
                pipe: Any = multiprocessing.connection.wait(busy)[0]
                done, outcome = pipe.recv()
                if isinstance(outcome, Exception):
                    raise outcome
                pipe.send(following := next(waiting, None))
                if following is None:
                    busy.remove(pipe)
                yield done, outcome
        except (EOFError, ConnectionError):
            raise WardwatchError("a worker process died, perhaps for lack of memory") from None
        finally:
            for child in children:
                child.kill()
            for child in children:  # None may still be writing when an unfinished output is removed.
                child.join()

    def close(self) -> None:
        self.spool.close()


def _serve(work: Callable[[Any], Any], tasks: Sequence[Any], pipe: "Connection", parents: list["Connection"]) -> None:
    for end in parents:  # so that the parent's death ends this process too
        end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it as well
    try:
        for number in iter(pipe.recv, None):
            try:
                outcome = work(tasks[number])
            except (WardwatchError, OSError, MemoryError) as error:
                outcome = WardwatchError(str(error) or "out of memory")
            pipe.send((number, outcome))
    except (EOFError, ConnectionError):
        pass

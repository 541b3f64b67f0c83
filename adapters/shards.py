"""Shares a large job between processes. Each reads part of the input, and then holds and works on part of the patients.

A small job runs the same steps as one shard, in this process.
"""

import gc
import heapq
import multiprocessing
import os
import pickle
import signal
import sys
from array import array
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, starmap
from multiprocessing.connection import Connection
from operator import itemgetter
from typing import Any, Generic, TypeAlias, TypeVar

from msgspec.structs import astuple

from wardwatch.adapters.files import Portion, share_out, size_of
from wardwatch.adapters.report import Report
from wardwatch.engine.errors import WardwatchError
from wardwatch.engine.records import Record, Result
from wardwatch.engine.timeline.charts import Chart, Charts

Piece = TypeVar("Piece")
Reader: TypeAlias = Callable[[Sequence[Portion], Report], Iterator[list[Record]]]
# Yields a message to the coordinator, and gets its reply.
Steps: TypeAlias = Generator[Any, Any, None]

# Below this much input a process, starting another costs more than it saves.
_BYTES_PER_PROCESS = 8 * 2**20
_MOST_PROCESSES = 8
_PATIENTS_PER_MESSAGE = 32


def processes_for(paths: Sequence[str], asked: int | None) -> int:
    # Shards are forked, so that they share the loaded model and agree on hash(). Only Linux forks safely.
    if sys.platform != "linux":
        return 1
    wanted = sum(map(size_of, paths)) // _BYTES_PER_PROCESS
    return asked or max(1, min(wanted, len(os.sched_getaffinity(0)), _MOST_PROCESSES))


@dataclass
class _Shard(Generic[Piece]):
    index: int
    count: int
    portions: Sequence[Portion]
    charts: Charts
    read: Reader
    work: Callable[[Chart], Piece]

    def steps(self, progress: Callable[[str], None]) -> Steps:
        gc.disable()  # records hold no cycles, and the collector would walk millions of them over and over
        report, outgoing = Report(), [list[bytes]() for _ in range(self.count)]
        for batch in self.read(self.portions, report):
            report.records += len(batch)
            for owner, records in enumerate(self._by_owner(batch)):
                if owner == self.index:
                    self.charts.add(records)
                elif records:
                    outgoing[owner].append(_pack(records))
            progress(f"Reading: {'about ' * (self.count > 1)}{report.records * self.count:,} records")
        self._receive((yield report, outgoing))
        if self.count > 1:
            # A later version may name another patient, or none, and so lie in another shard. So may a merged record.
            shared = yield array("q", map(hash, self.charts.ids()))
            contested = {name for name in self.charts.ids() if hash(name) in shared} if shared else set()
            self._receive((yield _pack([*self.charts.versions_of(contested), *self.charts.records_of_the_merged()])))
        gc.freeze()
        gc.enable()
        patients = [patient for patient in self.charts.patients() if hash(patient) % self.count == self.index]
        for start in range(0, len(patients), _PATIENTS_PER_MESSAGE):
            progress(f"Working through the patients: {start / len(patients):.0%}")
            some = patients[start : start + _PATIENTS_PER_MESSAGE]
            yield [(patient, self.work(self.charts.chart(patient))) for patient in some]
        yield None

    def _by_owner(self, batch: list[Record]) -> list[list[Record]]:
        count = self.count
        if count == 1:
            return [batch]
        owned: list[list[Record]] = [[] for _ in range(count)]
        for record in batch:
            owned[hash(record.patient) % count].append(record)
        return owned

    def _receive(self, parcels: list[bytes]) -> None:
        while parcels:
            results, others = pickle.loads(parcels.pop())  # from a process that this one's parent forked
            self.charts.add(chain(starmap(Result, results), others))


def _pack(records: list[Record]) -> bytes:
    # Tuples pickle several times faster than objects.
    results = [astuple(record) for record in records if type(record) is Result]
    others = [record for record in records if type(record) is not Result] if len(results) < len(records) else []
    return pickle.dumps((results, others), pickle.HIGHEST_PROTOCOL)


class _Local:
    def __init__(self, steps: Steps) -> None:
        self._steps, self._reply = steps, None

    def receive(self) -> Any:
        reply, self._reply = self._reply, None
        return self._steps.send(reply)

    def send(self, reply: Any) -> None:
        self._reply = reply


class _Forked:
    def __init__(self, steps: Steps, replies: int) -> None:
        context = multiprocessing.get_context("fork")
        self._pipe, far_end = context.Pipe()
        context.Process(target=self._serve, args=(steps, far_end, replies), daemon=True).start()
        far_end.close()

    def _serve(self, steps: Steps, pipe: Connection, replies: int) -> None:
        self._pipe.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and ends this process
        try:
            message = next(steps)
            while message is not None:
                pipe.send(message)
                replies -= 1
                message = steps.send(pipe.recv() if replies >= 0 else None)
            pipe.send(None)
        except (EOFError, ConnectionError):
            pass  # the parent has gone

    def receive(self) -> Any:
        try:
            return self._pipe.recv()
        except (EOFError, ConnectionError):
            raise WardwatchError(
                "a worker process died, perhaps for lack of memory; the output is incomplete"
            ) from None

    def send(self, reply: Any) -> None:
        self._pipe.send(reply)


def run(
    paths: Sequence[str],
    charts: Charts,
    read: Reader,
    work: Callable[[Chart], Piece],
    report: Report,
    progress: Callable[[str], None],
    processes: int,
) -> Iterator[Piece]:
    """Reads everything, filling `report`, before it returns. Then gives `work`'s piece for each patient, in order."""
    shards = [_Shard(i, processes, own, charts, read, work) for i, own in enumerate(share_out(paths, processes))]
    steps = [shard.steps(progress if shard.index == 0 else lambda _: None) for shard in shards]
    peers: Sequence[_Local | _Forked] = (
        [_Forked(each, replies=3) for each in steps] if processes > 1 else [_Local(steps[0])]
    )
    if processes > 1:
        import numpy as np  # now, while this process has nothing else to do

    reports, parcels = zip(*(peer.receive() for peer in peers), strict=True)
    report.absorb(reports)
    for index, peer in enumerate(peers):
        peer.send([parcel for outgoing in parcels for parcel in outgoing[index]])
    if processes > 1:
        hashes = np.sort(np.concatenate([peer.receive() for peer in peers]))
        shared = set(hashes[1:][hashes[1:] == hashes[:-1]].tolist())
        for peer in peers:
            peer.send(shared)
        versions = [peer.receive() for peer in peers]
        for index, peer in enumerate(peers):
            peer.send(versions[:index] + versions[index + 1 :])
    streams = (chain.from_iterable(iter(peer.receive, None)) for peer in peers)
    return map(itemgetter(1), heapq.merge(*streams, key=itemgetter(0)))

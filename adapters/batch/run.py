"""Reads everything into buckets by patient, and then works through the buckets a few at a time."""

import heapq
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, starmap
from operator import itemgetter
from typing import Any

import numpy as np

from wardwatch.adapters.batch.contested_ids import Hashes, contested_ids
from wardwatch.adapters.batch.shares import effort, is_plain_text_table, share_out, size_of
from wardwatch.adapters.batch.spool import Ticket
from wardwatch.adapters.batch.stages import Finished, Job, Part, Scattered, SpooledParcel, Stages, pieces_in
from wardwatch.adapters.batch.workers import Outcome, Task, Workers
from wardwatch.adapters.files.opening import Portion
from wardwatch.adapters.files.report import Report
from wardwatch.adapters.tables.stripes import agree
from wardwatch.engine.records.table import Rows

# Buckets are small until there are enough to keep every core busy. Their sizes are in bytes of FHIR.
_SMALL_BUCKET = 8 * 2**20
_LARGE_BUCKET = 48 * 2**20
_ENOUGH_BUCKETS = 32
_MOST_BUCKETS = 8192
_BUCKETS_FOR_A_PIPE = 256
# A part takes buckets until it has its share of the results, within these limits, or too many other records.
_ENOUGH_PARTS = 24
_FEWEST_RESULTS_PER_PART = 4000
_MOST_RESULTS_PER_PART = 30_000
_MOST_OTHERS_PER_PART = 100_000


class Run:
    """One job over some files. Call `read`, then `work`, then `pieces`.

    How the patients are divided into parts depends on the input alone, so the output is the same on any workers.
    """

    def __init__(
        self, job: Job, paths: Sequence[str], workers: Workers, progress: Callable[[str], None], eager: bool = False
    ) -> None:
        """Plan the run. With `eager`, the reading of even a small input is shared among the workers."""
        sizes = {path: size_of(path) for path in paths}
        self._workers = workers
        self._progress = progress
        self._stages = Stages(job, workers.spool, _count_buckets(sizes))
        self._shares = share_out([(path, sizes[path]) for path in paths], workers.count, eager)
        self._scattered: list[Scattered] = []
        self._finished: list[Finished] = []

    def read(self, report: Report) -> None:
        """Read all the input into the spool, and add its problems to a report."""
        self._scattered = self._do("Reading", self._stages.scatter, self._shares)
        self._mend_striped_tables()
        report.absorb([each.report for each in self._scattered])

    def work(self) -> list[Any]:
        """Do the job for every patient, and return its account of each part."""
        parts = self._parts()
        if len(parts) > 1:
            part_of_bucket = np.array([part.number for part in parts for _ in part.buckets], dtype=np.intp)
            self._lend(parts, self._stages.lend_versions, self._contested(part_of_bucket))
            self._lend(parts, self._stages.lend_linked, self._linked(part_of_bucket))
        self._finished = self._do("Scoring", self._stages.work, parts)
        return [each.account for each in self._finished]

    def pieces(self) -> Iterator[Any]:
        """Return the pieces of the output, in order of patient."""
        spool = self._workers.spool
        streams = [chain.from_iterable(map(pieces_in, map(spool.get, each.pages))) for each in self._finished]
        return map(itemgetter(1), heapq.merge(*streams, key=itemgetter(0)))

    def _do(self, doing: str, work: Callable[[Task], Outcome], tasks: Sequence[Task]) -> list[Outcome]:
        return self._workers.do(work, tasks, lambda done: self._progress(f"{doing}: {done / len(tasks):.0%}"))

    def _mend_striped_tables(self) -> None:
        """Read again, whole, each table whose stripes do not agree, and put that in their place."""
        firsts = [number for number, (portion, *_) in enumerate(self._shares) if _starts_striped_table(portion)]
        tasks_of_tables = [slice(first, first + self._shares[first][0].stripes) for first in firsts]
        in_doubt = [tasks for tasks in tasks_of_tables if not agree([each.report for each in self._scattered[tasks]])]
        if not in_doubt:
            return
        whole_files = [[Portion(self._shares[tasks.start][0].path)] for tasks in in_doubt]
        read_again = self._do("Reading again", self._stages.scatter, whole_files)
        for tasks, whole in reversed(list(zip(in_doubt, read_again, strict=True))):
            self._scattered[tasks] = [whole]

    def _parts(self) -> list[Part]:
        by_bucket: defaultdict[int, list[SpooledParcel]] = defaultdict(list)
        total = 0
        for parcel in chain.from_iterable(each.parcels for each in self._scattered):
            by_bucket[parcel.bucket].append(parcel)
            total += parcel.results
        enough = min(max(total // _ENOUGH_PARTS, _FEWEST_RESULTS_PER_PART), _MOST_RESULTS_PER_PART)
        parts: list[Part] = []
        held: list[SpooledParcel] = []
        start = 0
        for end in range(1, self._stages.buckets + 1):
            held += by_bucket[end - 1]
            results = sum(parcel.results for parcel in held)
            others = sum(parcel.others for parcel in held)
            if results >= enough or others >= _MOST_OTHERS_PER_PART or end == self._stages.buckets:
                parts.append(Part(len(parts), range(start, end), [parcel.ticket for parcel in held]))
                held = []
                start = end
        return parts

    def _lend(self, parts: list[Part], stage: Callable[[Any], dict[int, Ticket]], wanted: Mapping[int, Any]) -> None:
        """Have each part copy what is wanted of it, and give the copies to the parts that want them."""
        tasks = [(parts[number], holders) for number, holders in sorted(wanted.items())]
        for lent in self._do("Matching versions", stage, tasks):
            for number, ticket in lent.items():
                parts[number].parcels.append(ticket)

    def _contested(self, part_of_bucket: Rows) -> dict[int, dict[int, set[int]]]:
        """Return, for each part, its hashed ids that other parts hold too, with all their holders."""

        def claims() -> Iterator[tuple[Hashes, Rows]]:
            for ticket in chain.from_iterable(each.claims for each in self._scattered):
                hashes, buckets = pickle.loads(self._workers.spool.get(ticket))
                yield hashes, part_of_bucket[buckets]

        wanted: defaultdict[int, dict[int, set[int]]] = defaultdict(dict)
        for name, holders in contested_ids(claims, sum(each.claim_count for each in self._scattered)).items():
            for holder in holders:
                wanted[holder][name] = holders
        return wanted

    def _linked(self, part_of_bucket: Rows) -> dict[int, dict[str, set[int]]]:
        """Return, for each part, its patients whom a merge or a moved stay links to others, with all their parts."""
        group_of: dict[str, set[str]] = {}
        for link in chain.from_iterable(each.links for each in self._scattered):
            smaller, larger = sorted((group_of.setdefault(patient, {patient}) for patient in link), key=len)
            larger |= smaller
            group_of |= dict.fromkeys(smaller, larger)
        part_of = dict(zip(group_of, part_of_bucket[self._stages.buckets_of(group_of)].tolist(), strict=True))
        wanted: defaultdict[int, dict[str, set[int]]] = defaultdict(dict)
        for patient in sorted(group_of):
            wanted[part_of[patient]][patient] = {part_of[other] for other in group_of[patient]}
        return wanted


def _starts_striped_table(portion: Portion) -> bool:
    return portion.stripes > 1 and portion.stripe == 0 and is_plain_text_table(portion.path)


def _count_buckets(sizes: Mapping[str, int]) -> int:
    total = sum(starmap(effort, sizes.items()))
    # A pipe has no size.
    fewest = min(total // _SMALL_BUCKET + 1, _ENOUGH_BUCKETS) if all(sizes.values()) else _BUCKETS_FOR_A_PIPE
    return min(max(fewest, total // _LARGE_BUCKET), _MOST_BUCKETS)

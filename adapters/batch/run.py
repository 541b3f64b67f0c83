"""Reads everything into buckets by patient, and then works through the buckets a few at a time."""

import heapq
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, starmap
from operator import itemgetter
from typing import Any

from wardwatch.adapters.batch.shares import effort, share_out, size_of
from wardwatch.adapters.batch.spool import Ticket
from wardwatch.adapters.batch.stages import Job, Part, Scattered, Stages, pieces_in
from wardwatch.adapters.batch.workers import Outcome, Task, Workers
from wardwatch.adapters.files.report import Report

_BYTES_PER_BUCKET, _USUAL_BUCKETS, _MOST_BUCKETS = 2**23, 768, 8192
_RECORDS_PER_PART = 8000


class Run:
    def __init__(
        self, job: Job, paths: Sequence[str], workers: Workers, progress: Callable[[str], None], eager: bool = False
    ) -> None:
        """`eager` shares out even a small input."""
        sizes = {path: size_of(path) for path in paths}
        total = (
            sum(starmap(effort, sizes.items())) / _BYTES_PER_BUCKET if all(sizes.values()) else None
        )  # a pipe has no size
        buckets = _USUAL_BUCKETS if total is None else min(int(total) + 1, _USUAL_BUCKETS)
        buckets = max(buckets, min(int((total or 0) / 8), _MOST_BUCKETS), workers.count * eager)
        self._workers, self._progress, self._eager = workers, progress, eager
        self._stages = Stages(job, workers.spool, buckets)
        self._shares = share_out([(path, sizes[path]) for path in paths], workers.count, eager)
        self._scattered: list[Scattered] = []

    def read(self, report: Report) -> None:
        self._scattered = self._do("Reading", self._stages.scatter, self._shares)
        report.absorb([each.report for each in self._scattered])

    def pieces(self) -> Iterator[Any]:
        """In order of patient. All the work is done before the first is given."""
        parts = self._parts()
        if len(parts) > 1:
            holder = {bucket: part.number for part in parts for bucket in part.buckets}
            self._lend(parts, self._stages.lend_versions, self._contested(holder))
            self._lend(parts, self._stages.lend_merged, self._families(holder))
        done, spool = self._do("Scoring", self._stages.work, parts), self._workers.spool
        streams = [chain.from_iterable(pieces_in(spool.get(each)) for each in tickets) for tickets in done]
        return map(itemgetter(1), heapq.merge(*streams, key=itemgetter(0)))

    def _do(self, doing: str, work: Callable[[Task], Outcome], tasks: Sequence[Task]) -> list[Outcome]:
        outcomes = {}
        for number, outcome in self._workers.do(work, tasks):
            outcomes[number] = outcome
            self._progress(f"{doing}: {len(outcomes) / len(tasks):.0%}")
        return [outcomes[number] for number in range(len(tasks))]

    def _parts(self) -> list[Part]:
        parcels: defaultdict[int, list[tuple[int, Ticket]]] = defaultdict(list)
        for bucket, count, ticket in chain.from_iterable(each.parcels for each in self._scattered):
            parcels[bucket].append((count, ticket))
        total = sum(each.report.records for each in self._scattered)
        enough = min(_RECORDS_PER_PART, total // self._workers.count) if self._eager else _RECORDS_PER_PART
        parts, start, held = list[Part](), 0, 0
        for end in range(1, self._stages.buckets + 1):
            held += sum(count for count, _ in parcels[end - 1])
            if held >= max(enough, 1) or end == self._stages.buckets:
                tickets = [ticket for bucket in range(start, end) for _, ticket in parcels[bucket]]
                parts.append(Part(len(parts), range(start, end), tickets))
                start, held = end, 0
        return parts

    def _lend(self, parts: list[Part], work: Callable[[Any], dict[int, Ticket]], wanted: Mapping[int, Any]) -> None:
        for lent in self._do("Matching versions", work, [(parts[number], keys) for number, keys in wanted.items()]):
            for number, ticket in lent.items():
                parts[number].parcels.append(ticket)

    def _contested(self, holder: Mapping[int, int]) -> dict[int, dict[int, list[int]]]:
        """By part, its hashed ids that other parts hold too, with all their holders."""
        tickets = [ticket for each in self._scattered for ticket in each.ids]
        if not tickets:
            return {}
        import numpy as np

        def arrays() -> Iterator[Any]:
            return (pickle.loads(self._workers.spool.get(ticket)) for ticket in tickets)

        # The lowest 16 bits give way to the part's number, so that one array, sorted in place, holds both.
        part_of = np.array([holder[bucket] for bucket in range(self._stages.buckets)], dtype=np.uint64)
        keys = np.empty(sum(each.id_count for each in self._scattered), dtype=np.uint64)
        filled = 0
        for ids, buckets in arrays():
            keys[filled : filled + len(ids)] = np.asarray(ids) >> 16 << 16 | part_of[np.asarray(buckets)]
            filled += len(ids)
        keys.sort()
        apart = keys[1:] ^ keys[:-1]
        suspects = keys[1:][(apart != 0) & (apart < 2**16)] >> 16
        holders: defaultdict[int, set[int]] = defaultdict(set)
        for ids, buckets in arrays() if len(suspects) else ():
            stems = np.asarray(ids) >> 16
            for row in np.flatnonzero(suspects.take(suspects.searchsorted(stems), mode="clip") == stems):
                holders[ids[row]].add(holder[buckets[row]])
        return _by_part({name: (parts, parts) for name, parts in holders.items() if len(parts) > 1})

    def _families(self, holder: Mapping[int, int]) -> dict[int, dict[str, list[int]]]:
        """By part, its patients whom a merge or a moved stay links to others, with the parts of all those others."""
        merges = set[tuple[str, str]]().union(*(each.merges for each in self._scattered))
        family: dict[str, set[str]] = {}
        for pair in merges:
            smaller, larger = sorted((family.setdefault(each, {each}) for each in pair), key=len)
            larger |= smaller
            family |= dict.fromkeys(smaller, larger)
        part_of = {patient: holder[self._stages.bucket(patient)] for patient in family}
        return _by_part({each: ({part_of[each]}, {part_of[other] for other in family[each]}) for each in family})


def _by_part(lenders_and_holders: Mapping[Any, tuple[set[int], set[int]]]) -> dict[int, dict[Any, list[int]]]:
    wanted: defaultdict[int, dict[Any, list[int]]] = defaultdict(dict)
    for key, (lenders, holders) in lenders_and_holders.items():
        for lender in lenders:
            wanted[lender][key] = list(holders)
    return wanted

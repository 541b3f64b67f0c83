"""The tasks of a run. Each can be done in any process, and more than once.

A patient's id decides their bucket. A part is some buckets, few enough to hold in memory.
"""

import gc
import io
import pickle
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from math import ceil
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from wardwatch.adapters.batch.contested_ids import hashed
from wardwatch.adapters.batch.parcels import Parcel
from wardwatch.adapters.batch.spool import Spool, Ticket
from wardwatch.adapters.files.opening import Portion
from wardwatch.adapters.files.report import Report
from wardwatch.engine.records import Entry, Record, Result, Specimen, Stay, linked_patients
from wardwatch.engine.records.batches import RecordBatch, count_records
from wardwatch.engine.records.table import ResultTable, Rows
from wardwatch.engine.timeline.charts import ChartBatch
from wardwatch.engine.timeline.filing import Charts

# A reader puts its records in the spool whenever it holds this many.
_MOST_HELD = 100_000
_MOST_REMEMBERED = 50_000
# Enough for the work on columns to outweigh the cost of starting it, and few enough to stay small in memory.
_RESULTS_PER_BATCH = 40_000
# One page from every part is in memory while the output is put in order.
_PAGE_BYTES = 2**16
_PAGES_AT_ONCE = 64
_MOST_PROBLEMS = 1000

# The records whose later versions may name another patient, or none.
_Versioned: TypeAlias = Entry | Stay | Specimen


class PartWork(Protocol):
    """A job's work on the charts of one part."""

    def pieces(self, batch: ChartBatch) -> Iterable[tuple[str, Any]]:
        """Give patients with their pieces of the output, in the order of the batch."""

    def finish(self) -> Any:
        """Return what there is to say of the whole part."""


class Job(Protocol):
    """What a run reads, and what it makes of the charts. On a cluster it is pickled."""

    def charts(self) -> Charts:
        """Return empty charts."""

    def read(self, portions: Sequence[Portion], report: Report) -> Iterator[RecordBatch]:
        """Yield the records of some portions of the input."""

    def start(self, part: int) -> PartWork:
        """Begin the work on one part."""


class SpooledParcel(NamedTuple):
    """Where a parcel waits, and how many records it holds."""

    bucket: int
    results: int
    others: int
    ticket: Ticket


@dataclass
class Scattered:
    """What one reader has put in the spool."""

    report: Report = field(default_factory=lambda: Report(most=_MOST_PROBLEMS))
    parcels: list[SpooledParcel] = field(default_factory=list)
    # Each is a pair of arrays: the records' hashed ids, and their buckets.
    claims: list[Ticket] = field(default_factory=list)
    claim_count: int = 0
    # The two patients of each merge, and of each moved stay, that any version states.
    links: set[tuple[str, str]] = field(default_factory=set)


class Part(NamedTuple):
    """Some buckets, and the parcels that their patients' charts need."""

    number: int
    buckets: range
    parcels: list[Ticket]


class Finished(NamedTuple):
    """The outcome of the work on a part."""

    # The pieces of the output, in order of patient.
    pages: list[Ticket]
    account: Any


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the garbage collector. Records hold no cycles, and it would walk them over and over."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass(frozen=True)
class Stages:
    """A run's stages, in their order: scatter, lend_versions, lend_linked and work."""

    job: Job
    spool: Spool
    buckets: int

    def buckets_of(self, patients: Iterable[str]) -> Rows:
        """Return each patient's bucket."""
        return (hashed(patients) % np.uint64(self.buckets)).astype(np.intp)

    def scatter(self, portions: Sequence[Portion]) -> Scattered:
        """Read some of the input, and put its records in the spool by bucket."""
        scattered = Scattered()
        held: list[Record | ResultTable] = []
        spooled = 0
        recent: set[Record] = set()
        with uncollected():
            for batch in self.job.read(portions, scattered.report):
                held += batch
                scattered.report.records += count_records(batch)
                if scattered.report.records - spooled >= _MOST_HELD:
                    self._spool_by_bucket(_without_repeats(Parcel.of(held), recent), scattered)
                    held.clear()
                    spooled = scattered.report.records
            self._spool_by_bucket(_without_repeats(Parcel.of(held), recent), scattered)
        return scattered

    def _spool_by_bucket(self, parcel: Parcel, scattered: Scattered) -> None:
        results = parcel.results
        bucket_of_row = self.buckets_of(each.patient for each in results.collections)[results.collection]
        bucket_of_other = self.buckets_of(each.patient for each in parcel.others)
        rows = _grouped(bucket_of_row, self.buckets)
        others = _grouped(bucket_of_other, self.buckets)
        buckets = np.union1d(bucket_of_row, bucket_of_other).tolist()
        packed = [
            Parcel(results.take(rows[bucket]), [parcel.others[each] for each in others[bucket].tolist()]).pack()
            for bucket in buckets
        ]
        for bucket, ticket in zip(buckets, self.spool.put(packed), strict=True):
            scattered.parcels.append(SpooledParcel(bucket, len(rows[bucket]), len(others[bucket]), ticket))
        if self.buckets > 1:
            self._spool_claims(parcel, bucket_of_row, scattered)
            scattered.links.update((each.patient, other) for each in parcel.others for other in linked_patients(each))

    def _spool_claims(self, parcel: Parcel, bucket_of_row: Rows, scattered: Scattered) -> None:
        """Note the ids whose every version each bucket needs."""
        claims = {(each.id, each.patient) for each in parcel.others if isinstance(each, _Versioned) and each.id}
        # A specimen may name no patient, so a bucket also claims those that its results refer to.
        claims.update((each.specimen_id, each.patient) for each in parcel.results.collections if each.specimen_id)
        reported = (each for each in parcel.others if isinstance(each, Specimen) and each.specimen_id)
        claims.update((each.specimen_id, each.patient) for each in reported)
        has_id = np.fromiter(map(bool, parcel.results.ids), bool)
        hashes = np.concatenate([hashed(filter(None, parcel.results.ids)), hashed(name for name, _ in claims)])
        buckets = np.concatenate([bucket_of_row[has_id], self.buckets_of(patient for _, patient in claims)])
        scattered.claims += self.spool.put([pickle.dumps((hashes, buckets.astype(np.uint16)))])
        scattered.claim_count += len(hashes)

    def lend_versions(self, task: tuple[Part, Mapping[int, Collection[int]]]) -> dict[int, Ticket]:
        """Copy a part's versions of some hashed ids for the parts that hold each. Return a parcel for each of those."""
        part, holders = task
        parcel = self._parcel_of(part)
        rows = np.flatnonzero(np.isin(hashed(parcel.results.ids), np.fromiter(holders, np.uint64)))
        versions: list[_Versioned] = [each for each in parcel.others if isinstance(each, _Versioned)]
        versions += parcel.results.take(rows).results()
        lent: defaultdict[int, list[Record]] = defaultdict(list)
        for record, name in zip(versions, hashed(each.id for each in versions).tolist(), strict=True):
            for holder in holders.get(name, ()):
                lent[holder].append(record)
        return self._spool_lent(part, lent)

    def lend_linked(self, task: tuple[Part, Mapping[str, Collection[int]]]) -> dict[int, Ticket]:
        """Copy some patients' records for the parts that hold those linked to each. Return a parcel for each part."""
        part, holders = task
        parcel = self._parcel_of(part)
        charts = self.job.charts()
        charts.add([*parcel.others, _versions_for(parcel.results, holders)])
        specimens: defaultdict[str, list[Specimen]] = defaultdict(list)
        for record in parcel.others:
            if isinstance(record, Specimen):
                specimens[record.id].append(record)
        lent: defaultdict[int, list[Record]] = defaultdict(list)
        for patient, others in holders.items():
            records = charts.records_of(patient)
            for name in {record.specimen_id for record in records if isinstance(record, Result | Specimen)}:
                records += specimens.get(name, ())
            for holder in others:
                lent[holder] += records
        return self._spool_lent(part, lent)

    def _spool_lent(self, part: Part, lent: dict[int, list[Record]]) -> dict[int, Ticket]:
        lent.pop(part.number, None)
        tickets = self.spool.put([Parcel.of(records).pack() for records in lent.values()])
        return dict(zip(lent, tickets, strict=True))

    def work(self, part: Part) -> Finished:
        """Do the job for a part's own patients, and put its pieces of the output in the spool."""
        tickets = []
        with uncollected():
            work = self.job.start(part.number)
            # No name holds a batch here, so that each can be collected before the next is made.
            pages = _pages(chain.from_iterable(map(work.pieces, self._batches(part))))
            while some := list(islice(pages, _PAGES_AT_ONCE)):
                tickets += self.spool.put(some)
            return Finished(tickets, work.finish())

    def _parcel_of(self, part: Part) -> Parcel:
        return Parcel.unpack(map(self.spool.get, part.parcels))

    def _batches(self, part: Part) -> Iterator[ChartBatch]:
        """Yield the charts of a part's own patients in order, some at a time. Others' records were only lent."""
        parcel = self._parcel_of(part)
        charts = self.job.charts()
        charts.add(parcel.others)
        charts.add_columns(parcel.results)
        named = charts.patients()
        buckets = self.buckets_of(named).tolist()
        patients = [patient for patient, bucket in zip(named, buckets, strict=True) if bucket in part.buckets]
        size = max(1, ceil(len(patients) / (len(parcel.results) // _RESULTS_PER_BATCH + 1)))
        for start in range(0, len(patients), size):
            yield charts.batch(patients[start : start + size])
            # A batch and its charts refer to each other, so only the collector frees them.
            gc.collect(0)


def _without_repeats(parcel: Parcel, recent: set[Record]) -> Parcel:
    """Drop the other records that are in `recent`, and add the rest to it. A feed repeats a patient with each panel."""
    if len(recent) > _MOST_REMEMBERED:
        recent.clear()
    others = [record for record in dict.fromkeys(parcel.others) if record not in recent]
    recent.update(others)
    return Parcel(parcel.results, others)


def _grouped(labels: Rows, count: int) -> list[Rows]:
    """Return the positions that have each label from 0 to `count`, in their order."""
    order = np.argsort(labels.astype(np.uint16), kind="stable")
    return np.split(order, np.cumsum(np.bincount(labels, minlength=count))[:-1])


def _versions_for(results: ResultTable, patients: Collection[str]) -> ResultTable:
    """Return the results of some patients, and the versions of those that name someone else."""
    is_theirs = np.array([each.patient in patients for each in results.collections], dtype=bool)[results.collection]
    ids = {results.ids[row] for row in np.flatnonzero(is_theirs).tolist()} - {""}
    is_version = np.array([name in ids for name in results.ids], dtype=bool)
    return results.take(np.flatnonzero(is_theirs | is_version))


def _pages(pieces: Iterator[tuple[str, Any]]) -> Iterator[bytes]:
    page = io.BytesIO()
    for piece in pieces:
        pickle.dump(piece, page, pickle.HIGHEST_PROTOCOL)
        if page.tell() >= _PAGE_BYTES:
            yield page.getvalue()
            page = io.BytesIO()
    if page.tell():
        yield page.getvalue()


def pieces_in(page: bytes) -> Iterator[tuple[str, Any]]:
    """Yield the patients on a page, each with their piece of the output."""
    stream = io.BytesIO(page)
    while stream.tell() < len(page):
        yield pickle.load(stream)

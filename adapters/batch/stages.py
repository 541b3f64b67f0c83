"""The tasks of a run. Each can be done anywhere, and again."""

import gc
import io
import pickle
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

from xxhash import xxh3_64_intdigest

from wardwatch.adapters.batch.serialization import pack, unpack
from wardwatch.adapters.batch.spool import Spool, Ticket
from wardwatch.adapters.files.opening import Portion
from wardwatch.adapters.files.report import Report
from wardwatch.engine.records import Record, Result, Specimen, Stay, linked_patients
from wardwatch.engine.records.batches import RecordBatch, each_record
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.filing import Charts

# Records are packed several times faster while they are still in the processor's cache.
_PARCEL_RECORDS, _MOST_HELD = 64, 200_000
# One bundle from every part is in memory while the output is put in order.
_BUNDLE_BYTES, _BUNDLES_AT_ONCE = 2**15, 256
_MOST_PROBLEMS = 1000
_VERSIONED = Result | Stay | Specimen


class Job(Protocol):
    """On a cluster it is pickled."""

    def charts(self) -> Charts:
        """Empty ones."""

    def read(self, portions: Sequence[Portion], report: Report) -> Iterator[RecordBatch]: ...

    def work(self, part: int, charts: Iterator[Chart]) -> Iterator[tuple[str, Any]]:
        """Each chart's patient, with a piece of the output."""


@dataclass
class Scattered:
    report: Report = field(default_factory=lambda: Report(most=_MOST_PROBLEMS))
    # Each has its bucket and its number of records.
    parcels: list[tuple[int, int, Ticket]] = field(default_factory=list)
    # Arrays of the records' hashed ids, and of their buckets.
    ids: list[Ticket] = field(default_factory=list)
    id_count: int = 0
    # The two patients of each merge, and of each moved stay, that any version states.
    merges: set[tuple[str, str]] = field(default_factory=set)


class Part(NamedTuple):
    """Some buckets' patients, few enough to hold in memory."""

    number: int
    buckets: range
    parcels: list[Ticket]


def hashed(names: Iterable[str]) -> Iterator[int]:
    """The same on every machine, which hash() is not."""
    return map(xxh3_64_intdigest, map(str.encode, names))


@contextmanager
def uncollected() -> Iterator[None]:
    """Records hold no cycles, and the collector would walk them over and over."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@dataclass(frozen=True)
class Stages:
    job: Job
    spool: Spool
    buckets: int

    def bucket(self, patient: str) -> int:
        return xxh3_64_intdigest(patient.encode()) % self.buckets

    def scatter(self, portions: Sequence[Portion]) -> Scattered:
        """Reads, and sorts what it has read into buckets by patient."""
        found, held = Scattered(), 0
        by_patient: defaultdict[str, list[Record]] = defaultdict(list)
        with uncollected():
            for given in self.job.read(portions, found.report):
                batch = list(each_record(given))
                for record in batch:
                    by_patient[record.patient].append(record)
                found.report.records, held = found.report.records + len(batch), held + len(batch)
                if held >= min(_PARCEL_RECORDS * self.buckets, _MOST_HELD):
                    self._spill(by_patient, found)
                    held = 0
            self._spill(by_patient, found)
        return found

    def _spill(self, by_patient: dict[str, list[Record]], found: Scattered) -> None:
        by_bucket: defaultdict[int, list[Record]] = defaultdict(list)
        for patient, records in by_patient.items():
            by_bucket[self.bucket(patient)] += records
        by_patient.clear()
        ids, owners = array("Q"), array("H")
        for bucket, records in by_bucket.items() if self.buckets > 1 else ():
            results: Any = records
            if set(map(type, records)) != {Result}:
                found.merges.update((each.patient, other) for each in records for other in linked_patients(each))
                results = [record for record in records if isinstance(record, Result)]
                ids.extend(hashed(record.id for record in records if isinstance(record, Stay | Specimen)))
            ids.extend(hashed(filter(None, map(attrgetter("id"), results))))
            # A specimen may name no patient, so a bucket also claims those that its results refer to.
            ids.extend(hashed(filter(None, set(map(attrgetter("specimen_id"), results)))))
            owners += array("H", [bucket]) * (len(ids) - len(owners))
        *tickets, of_ids = self.spool.put([*map(pack, by_bucket.values()), pickle.dumps((ids, owners))])
        found.parcels += zip(by_bucket, map(len, by_bucket.values()), tickets, strict=True)
        found.ids += [of_ids] if ids else []
        found.id_count += len(ids)

    def lend_versions(self, task: tuple[Part, Mapping[int, Sequence[int]]]) -> dict[int, Ticket]:
        """A later version may name another patient, or none. The task has the parts that hold each such hashed id."""
        part, holders = task
        lent: defaultdict[int, list[Record]] = defaultdict(list)
        for parcel in part.parcels:
            records = [record for record in unpack(self.spool.get(parcel)) if isinstance(record, _VERSIONED)]
            for record, name in zip(records, hashed(record.id for record in records), strict=True):
                for holder in holders.get(name, ()):
                    lent[holder].append(record)
        return self._lent(part, lent)

    def lend_merged(self, task: tuple[Part, Mapping[str, Sequence[int]]]) -> dict[int, Ticket]:
        """The task has, for each linked patient, the parts that hold the others of their family."""
        part, holders = task
        charts = self.job.charts()
        specimens: defaultdict[str, list[Specimen]] = defaultdict(list)
        for parcel in part.parcels:
            records = list(unpack(self.spool.get(parcel)))
            charts.add(records)
            for record in records:
                if isinstance(record, Specimen):
                    specimens[record.id].append(record)
        lent: defaultdict[int, list[Record]] = defaultdict(list)
        for patient, others in holders.items():
            records = charts.records_of(patient)
            for name in {record.specimen_id for record in records if isinstance(record, Result)}:
                records += specimens.get(name, ())
            for holder in others:
                lent[holder] += records
        return self._lent(part, lent)

    def _lent(self, part: Part, lent: dict[int, list[Record]]) -> dict[int, Ticket]:
        lent.pop(part.number, None)
        return dict(zip(lent, self.spool.put(list(map(pack, lent.values()))), strict=True))

    def work(self, part: Part) -> list[Ticket]:
        """Bundles of pieces, in order of patient."""
        tickets = []
        with uncollected():
            charts = self._charts(part)
            own = (patient for patient in charts.patients() if self.bucket(patient) in part.buckets)
            bundles = _bundles(self.job.work(part.number, charts.each(own)))
            while some := list(islice(bundles, _BUNDLES_AT_ONCE)):
                tickets += self.spool.put(some)
        return tickets

    def _charts(self, part: Part) -> Charts:
        charts = self.job.charts()
        for parcel in part.parcels:
            charts.add(unpack(self.spool.get(parcel)))
        return charts


def _bundles(pieces: Iterator[tuple[str, Any]]) -> Iterator[bytes]:
    bundle = io.BytesIO()
    for piece in pieces:
        pickle.dump(piece, bundle, pickle.HIGHEST_PROTOCOL)
        if bundle.tell() >= _BUNDLE_BYTES:
            yield bundle.getvalue()
            bundle = io.BytesIO()
    if bundle.tell():
        yield bundle.getvalue()


def pieces_in(bundle: bytes) -> Iterator[tuple[str, Any]]:
    stream = io.BytesIO(bundle)
    while stream.tell() < len(bundle):
        yield pickle.load(stream)

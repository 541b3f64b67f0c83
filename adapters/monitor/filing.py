"""Writes the versions that are new among some records, and says what follows from them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import Connection, Table, bindparam, select

from wardwatch.adapters.monitor import unused
from wardwatch.adapters.monitor.arrival import changed_versions
from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.codec import Kept
from wardwatch.adapters.store.database import Database
from wardwatch.engine.records import STAGES, Location, Result, Specimen, Stay
from wardwatch.engine.timeline.readings import Reading
from wardwatch.engine.timeline.validation import ResultValidator

Item = TypeVar("Item")

_NAMED = {
    table: select(table.c.name, table.c.patient, table.c.digest, table.c.body).where(
        table.c.name.in_(bindparam("names", expanding=True))
    )
    for table in (schema.records, schema.unused_results)
}
_REFERENCES = schema.specimen_references.c


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    listed = list(items)
    return (listed[start : start + size] for start in range(0, len(listed), size))


@dataclass
class Changes:
    """The rows that some records add to the store, and their meaning."""

    record_rows: list[dict[str, str]] = field(default_factory=list)
    unused_rows: list[dict[str, Any]] = field(default_factory=list)
    # The names and sources of the records that were corrected or withdrawn.
    retracted: set[str] = field(default_factory=set)
    # The measurements that had not come before, and those of them that correct no other.
    new_readings: list[Reading] = field(default_factory=list)
    first_readings: list[Reading] = field(default_factory=list)
    has_visit_news: bool = False
    has_location_news: bool = False

    @property
    def patients(self) -> set[str]:
        return {row["patient"] for row in self.record_rows} - {""}


@dataclass
class _Held:
    """The stored versions of one record, by digest. Every patient whom a version names holds them all."""

    versions: dict[str, Kept] = field(default_factory=dict)
    keys: set[tuple[str, str]] = field(default_factory=set)


class Filing:
    """Works out the `Changes` of one transaction. The records' names stay locked until it ends."""

    def __init__(
        self, database: Database, connection: Connection, validator: ResultValidator, recipe: str, now: datetime
    ) -> None:
        self._database = database
        self._connection = connection
        self._validator = validator
        self._recipe = recipe
        self._now = now
        self._stored: defaultdict[str, _Held] = defaultdict(_Held)
        self._unused: defaultdict[str, _Held] = defaultdict(_Held)
        self._specimen_users: defaultdict[str, set[str]] = defaultdict(set)
        self.changes = Changes()

    def add(self, by_name: Mapping[str, Sequence[Kept]], *, is_current: bool) -> None:
        """Take records that have just arrived."""
        self._load(by_name)
        held = {name: self._stored[name].versions or self._unused[name].versions for name in by_name}
        changes = {
            name: changed_versions(held[name], arrived, self._now, is_current=is_current)
            for name, arrived in by_name.items()
        }
        results = [each for changed in changes.values() for each in changed.values() if isinstance(each, Result)]
        readings: defaultdict[int, list[Reading]] = defaultdict(list)
        for reading in self._validator.read(results):
            readings[id(reading.result)].append(reading)
        for name, changed in changes.items():
            if changed:
                own = {digest: readings[id(each)] for digest, each in changed.items() if isinstance(each, Result)}
                self._file(name, held[name], changed, own)
        self._share_specimens()

    def restore(self, by_name: Mapping[str, Sequence[Kept]]) -> None:
        """Take unused results that the settings now accept, in the order that they were given on arrival."""
        self._load(by_name)
        for name, restored in by_name.items():
            # What is already among the records is newer than its copy among the unused.
            versions = self._unused[name].versions | {codec.digest_of(each): each for each in restored}
            if not versions.keys() <= self._stored[name].versions.keys():
                self._keep(name, versions | self._stored[name].versions, changed=())
        self._share_specimens()

    def _load(self, by_name: Mapping[str, Sequence[Kept]]) -> None:
        records = [record for versions in by_name.values() for record in versions]
        names = {*by_name, *filter(None, map(_specimen_name, records))}
        # Two replicas must not each store one version of a result without seeing the other's.
        self._database.lock(self._connection, list(names))
        self._read(schema.records, names, self._stored)
        results = {record.id for record in records if isinstance(record, Result)}
        self._read(schema.unused_results, results - self._stored.keys(), self._unused)
        for some in chunks({codec.name_of(each) for each in records if isinstance(each, Specimen)}, 500):
            for row in self._connection.execute(select(schema.specimen_references).where(_REFERENCES.name.in_(some))):
                self._specimen_users[row.name].add(row.patient)

    def _read(self, table: Table, names: Iterable[str], into: defaultdict[str, _Held]) -> None:
        for some in chunks(names, 500):
            rows = self._connection.execute(_NAMED[table], {"names": some}).all()
            for row, record in zip(rows, codec.decode([row.body for row in rows]), strict=True):
                into[row.name].versions[row.digest] = record
                into[row.name].keys.add((row.patient, row.digest))

    def _file(
        self, name: str, held: Mapping[str, Kept], changed: Mapping[str, Kept], readings: dict[str, list[Reading]]
    ) -> None:
        was_stored = bool(self._stored[name].versions)
        is_kept = was_stored or not readings or any(could_matter(each[0]) for each in readings.values())
        if is_kept:
            self._keep(name, {**held, **changed}, changed)
            if was_stored:
                self.changes.retracted.add(name)
        if readings:
            self._note_results(name, [each for each in held.values() if isinstance(each, Result)], readings, is_kept)
        for digest, version in changed.items():
            if isinstance(version, Stay) and version.event != "result":
                is_resend = version.event and digest in held
                self.changes.has_visit_news |= not is_resend
            elif isinstance(version, Location):
                self.changes.has_location_news = True

    def _keep(self, name: str, versions: dict[str, Kept], changed: Collection[str]) -> None:
        stored = self._stored[name]
        owners = {patient for patient, _ in stored.keys} | {each.patient for each in versions.values()}
        for owner in owners.union(self._specimen_users.get(name, ())):
            for digest, version in versions.items():
                if digest in changed or (owner, digest) not in stored.keys:
                    stored.keys.add((owner, digest))
                    body = codec.encode(version).decode()
                    self.changes.record_rows.append({"patient": owner, "digest": digest, "name": name, "body": body})
        stored.versions = versions

    def _note_results(
        self, name: str, earlier: list[Result], readings: Mapping[str, list[Reading]], is_kept: bool
    ) -> None:
        changes = self.changes
        # A resend may have a new stamp or status, but it is no new measurement.
        measured = {_measurement(each) for each in earlier}
        times = {each.time for each in earlier if each.value is not None}
        for digest, (reading, *_) in readings.items():
            result = reading.result
            is_new = _measurement(result) not in measured
            # After a merge, a correction is the first of its id.
            if is_kept and (earlier or _is_correction(result)):
                changes.retracted.update((name, result.source))
            if is_new:
                changes.new_readings.append(reading)
            if is_kept and result.time not in times and (result.recurs or not earlier):
                changes.first_readings.append(reading)
            verdict = unused.verdict_on(reading) if is_new else ""
            if verdict or not is_kept:
                row = {"patient": result.patient, "digest": digest, "name": name, "body": codec.encode(result).decode()}
                row_state = {"arrived": self._now.timestamp(), "recipe": self._recipe, "verdict": verdict}
                changes.unused_rows.append(row | row_state | unused.description(reading))
        if is_kept:
            changes.retracted.update(each.source for each in earlier)

    def _share_specimens(self) -> None:
        """Give each patient the specimens that their results refer to, now and when those change."""
        references = {
            (specimen, version.patient)
            for name in {row["name"] for row in self.changes.record_rows}
            for version in self._stored[name].versions.values()
            if version.patient and (specimen := _specimen_name(version))
        }
        for specimen, patient in references:
            self._specimen_users[specimen].add(patient)
            self._keep(specimen, self._stored[specimen].versions, changed=())
        if references:
            rows = [{"name": specimen, "patient": patient} for specimen, patient in sorted(references)]
            self._connection.execute(self._database.upsert(schema.specimen_references, "name"), rows)


def could_matter(reading: Reading) -> bool:
    """Say whether a result belongs on a chart. Unmapped ones are most of a hospital's, and do not."""
    result = reading.result
    if result.is_placeholder:
        # What a deletion, or the withdrawal of a whole order, is about may come late.
        return result.status == "deleted" or bool(result.patient)
    if not result.patient:
        return False
    if reading.analyte and not reading.look_alike:
        return True
    # Whatever its code, it may be about a result that has another id, as after a merge or for a whole order.
    is_about_another = _is_correction(result) or bool(result.states)
    return is_about_another and not unused.is_diagnosis(result) and not unused.is_named_by_code(result)


def _is_correction(result: Result) -> bool:
    return STAGES.get(result.status, 0) > STAGES["final"]


def _measurement(result: Result) -> tuple[object, ...]:
    time = result.time if isinstance(result.time, str | None) else result.time.isoformat().replace("+00:00", "Z")
    return result.patient, time, result.code, result.value, result.unit


def _specimen_name(record: Kept) -> str:
    if isinstance(record, Result) and record.specimen_id:
        return codec.name_of(Specimen(record.specimen_id, ""))
    return ""

"""Works out which versions are new among some records, and what follows from them. It writes only when told to."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, TypeAlias, TypeVar

from msgspec.structs import replace
from sqlalchemy import Connection, Row, Table, bindparam, func, select, union_all, update

from wardwatch.adapters.monitor import unused
from wardwatch.adapters.monitor.arrival import changed_versions
from wardwatch.adapters.monitor.stored_charts import Version
from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.codec import Kept
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.lists import is_among
from wardwatch.engine.records import STAGES, Deletion, Diagnosis, Entry, Location, Result, Specimen, Stay
from wardwatch.engine.terminology.catalog import Catalog
from wardwatch.engine.timeline.readings import Reading
from wardwatch.engine.timeline.validation import ResultValidator
from wardwatch.engine.timeline.windows import can_be_found_by_time, collection_time

Item = TypeVar("Item")
# The readings of each result or diagnosis, by its `id()`. Hashing a result would take longer than checking it.
Readings: TypeAlias = dict[int, list[Reading]]

_NAMES_AT_ONCE = 500
# With more stored versions than this for each name, an order is being reused, and is read by time.
_USUAL_VERSIONS = 4
_REFERENCES = schema.specimen_references.c
_SPECIMEN_USERS = select(schema.specimen_references).where(_REFERENCES.name.in_(bindparam("names", expanding=True)))
_FORGET_TIMES = update(schema.records).where(schema.records.c.name == bindparam("result")).values(collected=None)


class _Queries:
    """The ways to read the stored versions of records from one table."""

    def __init__(self, table: Table) -> None:
        columns = table.c
        versions = select(columns.name, columns.patient, columns.digest, columns.collected, columns.body)
        self.named = versions.where(is_among(columns.name, "names"))
        self.some_named = self.named.limit(bindparam("most"))
        is_own = columns.name == bindparam("name")
        before = select(func.max(columns.collected)).where(is_own, columns.collected < bindparam("first"))
        after = select(func.min(columns.collected)).where(is_own, columns.collected > bindparam("last"))
        conditions = (
            columns.collected.is_(None),
            columns.collected.between(bindparam("first"), bindparam("last")),
            columns.collected == before.correlate(None).scalar_subquery(),
            columns.collected == after.correlate(None).scalar_subquery(),
        )
        # The draws of one order in a period, and the nearest on each side, which show what its other draws are like.
        self.around = union_all(*(versions.where(is_own, condition) for condition in conditions))


_IN_RECORDS = _Queries(schema.records)
_IN_UNUSED = _Queries(schema.unused_results)


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Yield the items in lists of at most `size`."""
    listed = list(items)
    return (listed[start : start + size] for start in range(0, len(listed), size))


class Earliest(NamedTuple):
    """The first time of collection among a patient's changes, in microseconds."""

    # Of any result. It is never later than now.
    result: int
    # Of those that may be labs.
    lab: int | None


@dataclass
class Changes:
    """The rows that some records add to the store, and their meaning."""

    # Each with the patient whom it is stored under.
    versions: list[tuple[str, Version]] = field(default_factory=list)
    # The patients whose earlier results may now mean something else.
    unsettled: set[str] = field(default_factory=set)
    # The results whose new versions may change a panel of labs. All others are of vital signs.
    maybe_labs: set[str] = field(default_factory=set)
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
        """The patients who have new versions."""
        return {patient for patient, _ in self.versions} - {""}

    def earliest(self, patient: str, now: int) -> Earliest | None:
        """Return the times from which a patient's results have changed, or None if that cannot be told."""
        if patient in self.unsettled:
            return None
        result = now
        lab = None
        for owner, (_, collected, record) in self.versions:
            if owner != patient or not isinstance(record, Entry):
                continue
            if collected is None:
                return None
            result = min(result, collected)
            if record.id in self.maybe_labs:
                lab = collected if lab is None else min(lab, collected)
        return Earliest(result, lab)


@dataclass
class _Held:
    """The stored versions of one record, by digest. Every patient whom a version names holds them all."""

    versions: dict[str, Kept] = field(default_factory=dict)
    keys: set[tuple[str, str]] = field(default_factory=set)
    # The column `collected`, by digest.
    times: dict[str, int | None] = field(default_factory=dict)


class NewVersions:
    """Works out the `Changes` of one transaction without a lock. `lock` then checks that they still hold."""

    def __init__(
        self,
        database: Database,
        connection: Connection,
        validator: ResultValidator,
        analytes: Catalog,
        settings_digest: str,
        now: datetime,
    ) -> None:
        self._database = database
        self._connection = connection
        self._validator = validator
        self._analytes = analytes
        self._settings_digest = settings_digest
        self._now = now
        self._stored: defaultdict[str, _Held] = defaultdict(_Held)
        self._unused: defaultdict[str, _Held] = defaultdict(_Held)
        self._specimen_users: defaultdict[str, set[str]] = defaultdict(set)
        self._names: set[str] = set()
        # Each query that the changes rest on, with its parameters and the rows that it gave.
        self._answers: list[tuple[Any, dict[str, Any], Sequence[Row[Any]]]] = []
        self._references: set[tuple[str, str]] = set()
        # The results whose stored versions can no longer be found by time.
        self._entangled: set[str] = set()
        self.changes = Changes()

    def add(self, by_name: Mapping[str, Sequence[Kept]], known: Readings, *, is_current: bool) -> None:
        """Take records that have just arrived. `known` has the readings that have been made of them already."""
        self._load(by_name, _periods_of_orders(by_name, known))
        held = {name: self._stored[name].versions or self._unused[name].versions for name in by_name}
        changes = {
            name: changed_versions(held[name], arrived, self._now, is_current=is_current)
            for name, arrived in by_name.items()
        }
        results = [
            each for changed in changes.values() for each in changed.values() if isinstance(each, Result | Diagnosis)
        ]
        readings = {id(each): own for each in results if (own := _known_readings(each, by_name[each.id], known))}
        readings |= readings_of(self._validator, [each for each in results if id(each) not in readings])
        for name, changed in changes.items():
            if changed:
                changed_readings = {
                    digest: readings[id(each)] for digest, each in changed.items() if id(each) in readings
                }
                self._take(name, held[name], changed, changed_readings)
                self._note_specimens(held[name].values(), changed.values(), changes)
        self._share_specimens()

    def restore(self, by_name: Mapping[str, Sequence[Kept]]) -> None:
        """Take unused results that the settings now accept, in the order that they were given on arrival."""
        self._load(by_name, periods={})
        for name, restored in by_name.items():
            # What is already among the records is newer than its copy among the unused.
            versions = self._unused[name].versions | {codec.digest_of(each): each for each in restored}
            if not versions.keys() <= self._stored[name].versions.keys():
                self._keep(name, versions | self._stored[name].versions)
        self._share_specimens()

    def lock(self, connection: Connection) -> bool:
        """Lock the records' names until the transaction ends, and say whether their versions are as they were read."""
        # Two replicas must not each store one version of a result without seeing the other's.
        self._database.lock(connection, list(self._names))
        return all(set(connection.execute(query, given)) == set(rows) for query, given, rows in self._answers)

    def write(self, connection: Connection) -> None:
        """Write the changes that `lock` has approved."""
        upsert = self._database.upsert
        if self._entangled:
            connection.execute(_FORGET_TIMES, [{"result": name} for name in sorted(self._entangled)])
        if rows := [_row(patient, version) for patient, version in self.changes.versions]:
            connection.execute(upsert(schema.records, "body", "collected"), rows)
        if self.changes.unused_rows:
            connection.execute(upsert(schema.unused_results, "body", "arrived"), self.changes.unused_rows)
        if self._references:
            references = [{"name": specimen, "patient": patient} for specimen, patient in sorted(self._references)]
            connection.execute(upsert(schema.specimen_references, "name"), references)

    def _load(self, by_name: Mapping[str, Sequence[Kept]], periods: Mapping[str, tuple[int, int]]) -> None:
        records = [record for versions in by_name.values() for record in versions]
        self._names = {*by_name, *filter(None, map(_specimen_name, records))}
        self._read(_IN_RECORDS, self._names, periods, self._stored)
        results = {record.id for record in records if isinstance(record, Entry)}
        self._read(_IN_UNUSED, results - self._stored.keys(), periods, self._unused)
        specimens = {name for each in records if isinstance(each, Specimen) for name in _names_of(each)}
        for some in chunks(specimens, _NAMES_AT_ONCE):
            for row in self.ask(_SPECIMEN_USERS, {"names": some}):
                self._specimen_users[row.name].add(row.patient)

    def ask(self, query: Any, parameters: dict[str, Any]) -> Sequence[Row[Any]]:
        """Return the rows of a query, which `lock` will check again."""
        rows = self._connection.execute(query, parameters).all()
        self._answers.append((query, parameters, rows))
        return rows

    def _read(
        self, queries: _Queries, names: Iterable[str], periods: Mapping[str, tuple[int, int]], into: dict[str, _Held]
    ) -> None:
        for some in chunks(names, _NAMES_AT_ONCE):
            most = _USUAL_VERSIONS * len(some)
            rows = list(self.ask(queries.some_named, {"names": some, "most": most}))
            if len(rows) == most:
                self._answers.pop()
                whole = [name for name in some if name not in periods]
                rows = list(self.ask(queries.named, {"names": whole})) if whole else []
                for name in periods.keys() & some:
                    first, last = periods[name]
                    rows += self.ask(queries.around, {"name": name, "first": first, "last": last})
            for row, record in zip(rows, codec.decode([row.body for row in rows]), strict=True):
                held = into[row.name]
                held.versions[row.digest] = record
                held.keys.add((row.patient, row.digest))
                held.times[row.digest] = row.collected

    def _take(
        self, name: str, held: Mapping[str, Kept], changed: Mapping[str, Kept], readings: dict[str, list[Reading]]
    ) -> None:
        was_stored = bool(self._stored[name].versions)
        others = {digest: each for digest, each in changed.items() if digest not in readings}
        is_kept = (
            was_stored
            or any(could_matter(each[0]) for each in readings.values())
            or not all(map(_can_wait, others.values()))
        )
        if is_kept:
            times = dict.fromkeys(others) | {digest: collection_time(own) for digest, own in readings.items()}
            if not self._are_new_vital_signs(name, readings.values()):
                self.changes.maybe_labs.add(name)
            self._keep(name, {**held, **changed}, changed, times)
            if was_stored:
                self.changes.retracted.add(name)
            self._note_retractions(name, held.values(), changed.values())
        else:
            for digest, version in others.items():
                self._add_unused(Version(digest, None, version), "", unused.NO_DESCRIPTION)
        self._note_readings(held.values(), readings, is_kept)
        for digest, version in changed.items():
            if isinstance(version, Stay) and version.event != "result":
                is_resend = version.event and digest in held
                self.changes.has_visit_news |= not is_resend
            elif isinstance(version, Location):
                self.changes.has_location_news = True

    def _are_new_vital_signs(self, name: str, readings: Iterable[list[Reading]]) -> bool:
        """Say whether some versions are of vital signs, and can take the place of no other."""
        known_times = set(self._stored[name].times.values())
        return all(
            own[0].analyte and own[0].analyte.kind == "vital" and collection_time(own) not in known_times
            for own in readings
        )

    def _keep(
        self,
        name: str,
        versions: dict[str, Kept],
        changed: Collection[str] = (),
        new_times: Mapping[str, int | None] | None = None,
    ) -> None:
        """Have every patient whom a record's versions name hold them all."""
        stored = self._stored[name]
        times = [*stored.times.values()]
        stored.times |= new_times or {}
        times += (stored.times.get(digest) for digest in versions)
        entries = [each for each in versions.values() if isinstance(each, Entry)]
        if not entries or not can_be_found_by_time(entries, times, self._validator.known_content):
            if entries and stored.keys:
                self._entangled.add(name)
            stored.times = dict.fromkeys(versions)
        owners = {patient for patient, _ in stored.keys} | {each.patient for each in versions.values()}
        for owner in owners.union(self._specimen_users.get(name, ())):
            for digest, version in versions.items():
                if digest in changed or (owner, digest) not in stored.keys:
                    stored.keys.add((owner, digest))
                    self.changes.versions.append(
                        (owner, Version(digest, stored.times[digest], codec.as_stored(version)))
                    )
        stored.versions = versions

    def _note_specimens(
        self, held: Iterable[Kept], changed: Iterable[Kept], changes: Mapping[str, Mapping[str, Kept]]
    ) -> None:
        """Note the patients whose earlier results a new version of a specimen may be about."""
        unsettled = self.changes.unsettled
        unsettled.update(each.patient for each in held if isinstance(each, Specimen))
        for specimen in (each for each in changed if isinstance(each, Specimen)):
            unsettled.update(*(self._specimen_users[name] for name in _names_of(specimen)))
            # A report that comes with all its results bears on nothing earlier.
            if not all(map(changes.get, specimen.results)):
                unsettled.add(specimen.patient)

    def _note_retractions(self, name: str, held: Iterable[Kept], changed: Iterable[Kept]) -> None:
        earlier = [each.source for each in held if isinstance(each, Entry)]
        self.changes.retracted.update(earlier)
        for each in changed:
            # After a merge, a correction is the first of its id.
            if isinstance(each, Entry) and (earlier or _is_correction(each)):
                self.changes.retracted.update((name, each.source))

    def _note_readings(self, held: Collection[Kept], readings: Mapping[str, list[Reading]], is_kept: bool) -> None:
        changes = self.changes
        earlier = [each for each in held if isinstance(each, Result)]
        # A resend may have a new stamp or status, but it is no new measurement.
        measured = {_measurement(each) for each in earlier}
        times = {each.time for each in earlier if each.value is not None}
        for digest, (reading, *_) in readings.items():
            result = reading.result
            is_new = _measurement(result) not in measured
            if is_new:
                changes.new_readings.append(reading)
            if is_kept and result.time not in times and (result.recurs or not held):
                changes.first_readings.append(reading)
            verdict = unused.verdict_on(reading) if is_new else ""
            if verdict or not is_kept:
                version = Version(digest, collection_time(readings[digest]), reading.record)
                self._add_unused(version, verdict, unused.description(reading, self._analytes))

    def _add_unused(self, version: Version, verdict: str, description: Mapping[str, Any]) -> None:
        state = {"arrived": self._now.timestamp(), "settings_digest": self._settings_digest, "verdict": verdict}
        self.changes.unused_rows.append({**_row(version.record.patient, version), **state, **description})

    def _share_specimens(self) -> None:
        """Give each patient the specimens that their results refer to, now and when those change."""
        self._references = {
            (specimen, version.patient)
            for name in {codec.name_of(new.record) for _, new in self.changes.versions}
            for version in self._stored[name].versions.values()
            if version.patient and (specimen := _specimen_name(version))
        }
        for specimen, patient in self._references:
            self._specimen_users[specimen].add(patient)
            self._keep(specimen, self._stored[specimen].versions)


def readings_of(validator: ResultValidator, records: Iterable[Kept]) -> Readings:
    """Check the results and diagnoses among some records, and return the readings of each."""
    readable = [each for each in records if isinstance(each, Result | Diagnosis)]
    readings: Readings = {}
    for reading in validator.read(readable) if readable else ():
        readings.setdefault(id(reading.record), []).append(reading)
    return readings


def _known_readings(version: Result | Diagnosis, arrived: Sequence[Kept], known: Readings) -> list[Reading]:
    """Return the readings of a version that is the copy that arrived, apart from `received`, which no check reads."""
    if id(version) in known:
        return known[id(version)]
    is_only_copy = len(arrived) == 1 and id(arrived[0]) in known
    if isinstance(version, Result) and is_only_copy and replace(arrived[0], received=version.received) == version:
        return [replace(reading, result=version) for reading in known[id(arrived[0])]]
    return []


def _periods_of_orders(by_name: Mapping[str, Sequence[Kept]], known: Readings) -> dict[str, tuple[int, int]]:
    """Return the first and last collection time of each id that names an order, where all its versions have one."""
    periods = {}
    for name, versions in by_name.items():
        readings = (known.get(id(each)) if isinstance(each, Entry) and each.recurs else None for each in versions)
        times = [time for own in readings if own and (time := collection_time(own)) is not None]
        if len(times) == len(versions):
            periods[name] = (min(times), max(times))
    return periods


def _row(patient: str, version: Version) -> dict[str, Any]:
    return {
        "patient": patient,
        "digest": version.digest,
        "name": codec.name_of(version.record),
        "collected": version.collected,
        "body": codec.encode(version.record).decode(),
    }


def could_matter(reading: Reading) -> bool:
    """Say whether a result belongs on a chart. Unmapped ones are most of a hospital's, and do not."""
    result = reading.result
    if not result.patient:
        return False
    if reading.analyte and not reading.look_alike:
        return True
    # Whatever its code, it may be about a result that has another id, as after a merge or for a whole order.
    is_about_another = _is_correction(result) or bool(result.states)
    return is_about_another and not unused.answers_yes(result) and not unused.is_named_by_code(result)


def _can_wait(record: Kept) -> bool:
    """Say whether an empty version can wait until a chart has its id. What a real deletion is about may come late."""
    return isinstance(record, Deletion) and record.status != "deleted"


def _is_correction(entry: Entry) -> bool:
    return STAGES.get(entry.status, 0) > STAGES["final"]


def _measurement(result: Result) -> tuple[object, ...]:
    time = result.time if isinstance(result.time, str | None) else result.time.isoformat().replace("+00:00", "Z")
    return result.patient, time, result.code, result.value, result.unit


def _names_of(specimen: Specimen) -> list[str]:
    """Return the names under which the references to a specimen are stored."""
    # No stored reference holds a null character, and PostgreSQL refuses to look for one.
    return [codec.name_of(Specimen(name, "")) for name in (specimen.id, *specimen.identifiers) if "\0" not in name]


def _specimen_name(record: Kept) -> str:
    if isinstance(record, Result | Specimen) and record.specimen_id:
        return codec.name_of(Specimen(record.specimen_id, ""))
    return ""

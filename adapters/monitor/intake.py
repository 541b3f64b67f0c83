"""Stores what is new among some records, and rescores those whom it concerns, in the same transaction.

The work is done first, without a lock. The transaction only checks that nothing it rests on has changed, and writes.
"""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, Row, bindparam, delete, select, update

from wardwatch.adapters.monitor import feeds, unused
from wardwatch.adapters.monitor.arrival import refused_if_ahead
from wardwatch.adapters.monitor.batching import Batcher
from wardwatch.adapters.monitor.free_text import without_free_text
from wardwatch.adapters.monitor.new_versions import NewVersions, Readings, chunks, could_matter, readings_of
from wardwatch.adapters.monitor.rescoring import Rescorer, Rescoring, SlowPatientsError
from wardwatch.adapters.monitor.scores import Occasion, PatientRow, patient_rows
from wardwatch.adapters.monitor.scoring import Scorer
from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.database import Database, StoreError
from wardwatch.adapters.store.queries import UPDATE_PATIENT, new_revision, patients_where, request, write_feed_state
from wardwatch.engine.errors import InputError
from wardwatch.engine.records import Diagnosis, Location, Record, Registration, Result, linked_patients
from wardwatch.engine.timeline.readings import Reading

log = logging.getLogger(__name__)

# A transaction stays short, so that a long load does not hold up a new panel.
PATIENTS_AT_ONCE = 25
# A message with more records than this does not share a transaction with others.
_MOST_RECORDS_TO_SHARE = 200
# Each message that is stored alone may hold a long stay's whole chart in memory.
_MOST_ALONE = 4
LOCATIONS_CHANGED = "locations changed"
_LONGEST_IDS = 2000
# How often a transaction is worked out without a lock, if others change its patients each time.
_ATTEMPTS = 5
_KNOWN = select(schema.patients.c.id).where(schema.patients.c.id == bindparam("patient"))
_ARRIVAL = schema.arrivals.insert()
_UNUSED = schema.unused_results.c


class IdentityError(InputError):
    """A patient's id is already known from another issuer."""


def can_be_stored(record: codec.Kept) -> bool:
    """One id that the database refuses would stop the whole feed."""
    ids = "".join((record.id, record.patient, getattr(record, "specimen_id", ""), *linked_patients(record)))
    if "\0" in ids or len(ids.encode()) > _LONGEST_IDS:
        log.warning("A record was left out: its ids are over %d bytes long, or hold a null character", _LONGEST_IDS)
        return False
    return True


class _Work(NamedTuple):
    """One transaction, worked out and not yet written."""

    new: NewVersions
    rescoring: Rescoring

    @property
    def now(self) -> datetime:
        return self.rescoring.occasion.now


class Intake:
    """The one way in which records and scores get into the store."""

    def __init__(self, database: Database, scorer: Scorer, rescorer: Rescorer, clock: Callable[[], datetime]) -> None:
        self._database = database
        self._scorer = scorer
        self._rescorer = rescorer
        self._clock = clock
        self._validator = scorer.validator
        self._batcher = Batcher(self._take_together, most=PATIENTS_AT_ONCE)
        self._room_alone = threading.Semaphore(_MOST_ALONE)
        # Why the last records could not be stored, where the database is not to blame.
        self.fault = ""

    def take(
        self,
        records: Iterable[Record],
        *,
        is_history: bool = False,
        as_of: datetime | None = None,
        feed_state: Mapping[str, float] | None = None,
    ) -> set[str]:
        """Return the patients who were rescored. `feed_state` commit with the last of the records.

        `as_of` says that these are a server's current copies, so that none of them is a delayed one.
        """
        records = list(records)
        try:
            touched = None
            if not (is_history or as_of or feed_state) and (keys := _keys_for_sharing(records)):
                touched = self._batcher.submit(records, keys)
            if touched is None:
                with self._room_alone:
                    touched = self._take_alone(
                        records, is_history=is_history, is_current=as_of is not None, feed_state=feed_state or {}
                    )
        except (InputError, StoreError):
            raise
        except Exception as error:
            self.fault = f"the last records that came could not be stored: {type(error).__name__}"
            raise
        if records:
            self.fault = ""
        return touched

    def _take_alone(
        self, records: list[Record], *, is_history: bool, is_current: bool, feed_state: Mapping[str, float]
    ) -> set[str]:
        # One polled server may go by several names.
        issuers = {} if is_current else _issuers(records)
        prepared, readings = self._prepared(records)
        groups = _in_groups(prepared)
        touched: set[str] = set()
        for group in groups:
            add = partial(NewVersions.add, by_name=group, known=readings, is_current=is_current)
            named = {record.patient for versions in group.values() for record in versions}
            touched |= self._store(
                self._transaction(add, is_history=is_history),
                issuers={patient: issuers[patient] for patient in named & issuers.keys()},
                feed_state=feed_state if group is groups[-1] else {},
            )
        return touched

    def _take_together(self, messages: list[list[Record]]) -> list[set[str] | None]:
        """Store some messages, each about one patient, in one transaction. Those that would take long are left out."""
        patients = [records[0].patient for records in messages]
        sharing = set(patients)
        touched: set[str] = set()
        while sharing:
            records = [record for own in messages if own[0].patient in sharing for record in own]
            prepared, readings = self._prepared(records)
            add = partial(_add_own, by_name=_by_name(prepared), known=readings)
            try:
                touched = self._store(self._transaction(add, is_shared=True), _issuers(records), feed_state={})
                break
            except SlowPatientsError as error:
                sharing = sharing - error.patients if error.patients <= sharing else set()
        return [touched & {patient} if patient in sharing else None for patient in patients]

    def _store(
        self,
        transaction: AbstractContextManager[tuple[Connection, _Work]],
        issuers: Mapping[str, set[str]],
        feed_state: Mapping[str, float],
    ) -> set[str]:
        """Finish the transaction of some records that have arrived, and return the patients who were rescored."""
        with transaction as (connection, work):
            changes = work.new.changes
            if not work.rescoring.occasion.is_history:
                self._note_arrivals(connection, changes.first_readings, work.now)
            _register(connection, issuers, [outcome.scores.row for outcome in work.rescoring.outcomes.values()])
            touched = self._rescorer.store(connection, work.rescoring)
            feed_news = feeds.signs_of_life(changes.new_readings, work.now)
            if changes.has_visit_news:
                feed_news[feeds.LAST_ADMISSION] = work.now.timestamp()
            # Every message writes these rows, so they are locked last.
            write_feed_state(self._database, connection, {**feed_news, **feed_state})
        if changes.versions or changes.unused_rows:
            self._database.note_write()
        return touched

    @contextmanager
    def _transaction(
        self,
        add: Callable[[NewVersions], None] | None = None,
        *,
        patient: str | None = None,
        is_history: bool = False,
        is_shared: bool = False,
        needs_whole_charts: bool = False,
    ) -> Iterator[tuple[Connection, _Work]]:
        """Yield a transaction in which the new versions are written, with the rescoring that it must still store.

        `add` gives the records, and `patient` is rescored even without any. The rest is as in `Occasion`.
        """

        def prepare(connection: Connection) -> _Work:
            now = self._clock()
            new = NewVersions(
                self._database,
                connection,
                validator=self._validator,
                analytes=self._scorer.settings.analytes,
                settings_digest=self._scorer.settings_digest,
                now=now,
            )
            if add:
                add(new)
            patients = new.changes.patients
            # A patient who has been erased meanwhile must not come back.
            if patient and connection.scalar(_KNOWN, {"patient": patient}):
                patients.add(patient)
            occasion = Occasion(
                now, is_history, new.changes, needs_whole_charts=needs_whole_charts, is_shared=is_shared
            )
            return _Work(new, self._rescorer.prepare(connection, patients, occasion))

        def lock(connection: Connection, work: _Work) -> bool:
            return work.new.lock(connection) and self._rescorer.lock(connection, work.rescoring)

        for attempts_left in reversed(range(_ATTEMPTS)):
            with self._database.reading_slowly() as connection:
                work = prepare(connection)
            with self._database.writing() as connection:
                if not lock(connection, work):
                    if attempts_left:
                        connection.rollback()
                        continue
                    # Others keep changing these patients, so the work is done once more while the locks are held.
                    while not lock(connection, work := prepare(connection)):
                        pass
                work.new.write(connection)
                if work.new.changes.has_location_news:
                    request(self._database, connection, LOCATIONS_CHANGED)
                yield connection, work
                return

    def _prepared(self, records: Iterable[Record]) -> tuple[list[codec.Kept], Readings]:
        """Return the records that can be stored, in the form in which they are, and the readings made on the way."""
        now = self._clock()
        kept = [self._named(each) for each in records if isinstance(each, codec.Kept)]
        readings = readings_of(self._validator, kept)
        prepared = [_as_stored(readings[id(each)][0], now) if id(each) in readings else each for each in kept]
        altered = [each for each in prepared if id(each) not in readings]
        readings |= readings_of(self._validator, altered)
        return list(filter(can_be_stored, prepared)), readings

    def _named(self, record: codec.Kept) -> codec.Kept:
        if isinstance(record, Result | Diagnosis) and not record.id:
            return replace(record, id=self._validator.name_for(record))
        return record

    def retry_unused(self, patients: Collection[str], *, is_history: bool) -> None:
        """Try these patients' unused results with today's settings, and score those that are now accepted."""
        query = select(schema.unused_results).where(_UNUSED.patient.in_(patients), _UNUSED.body != "")
        tried: list[tuple[Row[Any], Reading]] = []

        def restore(new: NewVersions) -> None:
            rows = new.ask(query, {})
            records = codec.decode([row.body for row in rows])
            by_record = readings_of(self._validator, records)
            pairs = zip(rows, records, strict=True)
            tried[:] = [(row, by_record[id(record)][0]) for row, record in pairs if id(record) in by_record]
            accepted: defaultdict[str, list[codec.Kept]] = defaultdict(list)
            for reading in filter(could_matter, (reading for _, reading in tried)):
                result = reading.record
                if unused.is_named_by_code(result):
                    result = replace(result, id=self._validator.name_for(result))
                accepted[result.id].append(result)
            new.restore(accepted)

        with self._transaction(restore, is_history=is_history) as (connection, work):
            self._rescorer.store(connection, work.rescoring)
            for row, reading in tried:
                own = (_UNUSED.patient == row.patient, _UNUSED.digest == row.digest)
                verdict = row.verdict and unused.verdict_on(reading)
                if could_matter(reading) and not verdict:
                    connection.execute(delete(schema.unused_results).where(*own))
                elif verdict and (verdict, reading.reason) != (row.verdict, row.reason):
                    reason = unused.description(reading, self._scorer.settings.analytes)["reason"]
                    connection.execute(update(schema.unused_results).where(*own).values(verdict=verdict, reason=reason))
            all_tried = update(schema.unused_results).where(_UNUSED.patient.in_(patients))
            connection.execute(all_tried.values(settings_digest=self._scorer.settings_digest))

    def rescore(self, patient: str, *, is_history: bool = False, needs_whole_chart: bool = False) -> None:
        """Bring a known patient, and those linked to them, up to date."""
        transaction = self._transaction(patient=patient, is_history=is_history, needs_whole_charts=needs_whole_chart)
        with transaction as (connection, work):
            self._rescorer.store(connection, work.rescoring)

    def set_roster(self, members: set[str], is_history: bool = False) -> None:
        """Make these the patients on the ward's list, and rescore those who have joined or left it."""
        listed = patients_where(self._database, schema.patients.c.listed)
        for patient in sorted(members.symmetric_difference(listed)):
            # If the rescoring below never happens, `review_at` has the sweep do it.
            row = {
                "listed": patient in members,
                "changed": self._clock().timestamp(),
                "review_at": 0,
                "revision": new_revision(),
                "indexed_with": None,
            }
            with self._database.writing() as connection:
                connection.execute(self._database.upsert(schema.patients, *row), {"id": patient, **row})
            self.rescore(patient, is_history=is_history)

    def _note_arrivals(self, connection: Connection, readings: Iterable[Reading], now: datetime) -> None:
        """Pass new labs to the watch on drift."""
        labs = defaultdict(list)
        for reading in sorted(readings, key=attrgetter("time")):
            if sent := self._validator.as_sent(reading):
                # One that is dated in the future would make all that follow look like a back-fill.
                labs[reading.result.patient].append((*sent, min(reading.time, now).timestamp()))
        if labs:
            rows = [{"patient": patient, "body": msgspec.json.encode(own).decode()} for patient, own in labs.items()]
            connection.execute(_ARRIVAL, rows)


def _keys_for_sharing(records: list[Record]) -> set[str]:
    """Return what a message has to itself in a shared transaction, or nothing if it needs a transaction of its own."""
    patients = {record.patient for record in records}
    if len(patients) != 1 or "" in patients or len(records) > _MOST_RECORDS_TO_SHARE:
        return set()
    if any(map(linked_patients, records)):
        return set()
    return patients | {codec.name_of(each) for each in records if isinstance(each, codec.Kept) and each.id}


def _add_own(new: NewVersions, by_name: Mapping[str, list[codec.Kept]], known: Readings) -> None:
    """Take the records of a shared transaction, unless one was filed under another patient before."""
    new.add(by_name, known, is_current=False)
    moved = {codec.name_of(each.record) for owner, each in new.changes.versions if owner != each.record.patient}
    if patients := {record.patient for name in moved for record in by_name.get(name, ())}:
        raise SlowPatientsError(patients)


def _issuers(records: Iterable[Record]) -> dict[str, set[str]]:
    """Return the digests of those who are said to have issued each patient's id."""
    issuers: dict[str, set[str]] = {}
    for record in records:
        if isinstance(record, Registration):
            issuers.setdefault(record.patient, set()).add(codec.digest(record.issuer.encode()))
    return issuers


def _register(connection: Connection, issuers: Mapping[str, set[str]], locked: Iterable[PatientRow]) -> None:
    """Note who issued each patient's id. Once that is known it never changes, so most rows need not be read again."""
    agreeing = {row.id for row in locked if issuers.get(row.id) == {row.issuer}}
    for patient, row in patient_rows(connection, sorted(issuers.keys() - agreeing)).items():
        claimed = issuers[patient]
        if len({*claimed, row.issuer} - {None}) > 1:
            raise IdentityError(
                "two servers or assigning authorities use this patient id, so it may be two people's; "
                "for HL7 v2, list the names of the site's own in hl7.authority"
            )
        if not row.issuer:
            connection.execute(UPDATE_PATIENT, {"patient": patient, "issuer": min(claimed)})


def _by_name(records: Iterable[codec.Kept]) -> dict[str, list[codec.Kept]]:
    by_name: dict[str, list[codec.Kept]] = {}
    for record in records:
        by_name.setdefault(codec.name_of(record), []).append(record)
    return by_name


def _as_stored(reading: Reading, now: datetime) -> Result | Diagnosis:
    result = refused_if_ahead(reading, now)
    if reading.refusal and isinstance(result, Result) and isinstance(result.value, str):
        return replace(result, value=without_free_text(result.value))
    return result


def _in_groups(records: Iterable[codec.Kept]) -> list[dict[str, list[codec.Kept]]]:
    """Return the records by name, in a group for each transaction. There is always at least one."""
    by_name = _by_name(records)
    # Locations come first, so that the stays that refer to them find them.
    names_by_patient: dict[str, list[str]] = {"": [name for name in by_name if isinstance(by_name[name][0], Location)]}
    for name, versions in by_name.items():
        if not isinstance(versions[0], Location):
            names_by_patient.setdefault(max(each.patient for each in versions), []).append(name)
    return [
        {name: by_name[name] for names in group for name in names}
        for group in chunks(names_by_patient.values(), PATIENTS_AT_ONCE)
    ]

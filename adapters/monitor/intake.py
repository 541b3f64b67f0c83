"""Stores what is new among some records, and rescores those whom it concerns, in the same transaction."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from operator import attrgetter

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, delete, select, update
from sqlalchemy.exc import DataError, IntegrityError, SQLAlchemyError

from wardwatch.adapters.monitor import feeds, unused
from wardwatch.adapters.monitor.arrival import refused_if_ahead
from wardwatch.adapters.monitor.filing import Changes, Filing, chunks, could_matter
from wardwatch.adapters.monitor.free_text import without_free_text
from wardwatch.adapters.monitor.rescoring import UPDATE_PATIENT, Affected, Rescorer
from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.database import Database, StoreError
from wardwatch.adapters.store.queries import patients_where, request, write_marks
from wardwatch.engine.errors import InputError
from wardwatch.engine.records import Location, Record, Registration, Result, linked_patients
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.readings import Reading
from wardwatch.engine.timeline.validation import ResultValidator

log = logging.getLogger(__name__)

# A transaction stays short, so that a long load does not hold up a new panel.
PATIENTS_AT_ONCE = 25
LOCATIONS_CHANGED = "locations changed"
_LONGEST_IDS = 2000
_LONGEST_MERGE_CHAIN = 8
_ARRIVAL = schema.arrivals.insert()
_ISSUER = select(schema.patients.c.issuer).where(schema.patients.c.id == bindparam("patient"))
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


class Intake:
    def __init__(self, database: Database, site: Site, rescorer: Rescorer, clock: Callable[[], datetime]) -> None:
        self._database = database
        self._rescorer = rescorer
        self._clock = clock
        self._validator = ResultValidator(site)
        # Why the last records could not be stored, where the database is not to blame.
        self.fault = ""

    def take(
        self,
        records: Iterable[Record],
        *,
        quiet: bool = False,
        as_of: datetime | None = None,
        marks: Mapping[str, float] | None = None,
    ) -> set[str]:
        """Return the patients who were rescored. `marks` commit with the last of the records.

        `as_of` says that these are a server's current copies, so that none of them is a delayed one.
        """
        records = list(records)
        try:
            touched = self._take(records, quiet=quiet, is_current=as_of is not None, marks=marks or {})
        except (InputError, StoreError):
            raise
        except Exception as error:
            self.fault = f"the last records that came could not be stored: {type(error).__name__}"
            raise
        if records:
            self.fault = ""
        return touched

    def _take(self, records: list[Record], *, quiet: bool, is_current: bool, marks: Mapping[str, float]) -> set[str]:
        issuers: defaultdict[str, set[str]] = defaultdict(set)
        for record in records:
            # One polled server may go by several names.
            if isinstance(record, Registration) and not is_current:
                issuers[record.patient].add(codec.digest(record.issuer.encode()))
        touched: set[str] = set()
        groups = _in_groups(self._prepared(records))
        for group in groups:
            with self._database.writing() as connection:
                now = self._clock()
                filing = Filing(self._database, connection, self._validator, self._rescorer.recipe, now)
                filing.add(group, is_current=is_current)
                changes = filing.changes
                self._write(connection, changes, now)
                if not quiet:
                    self._note_arrivals(connection, changes.first_readings, now)
                named = {record.patient for versions in group.values() for record in versions}
                self._register(connection, {patient: issuers[patient] for patient in sorted(named & issuers.keys())})
                touched |= self.rescore(connection, changes.patients, now, quiet, changes.retracted)
                new_marks = feeds.signs_of_life(changes.new_readings, now)
                if changes.has_visit_news:
                    new_marks[feeds.LAST_ADMISSION] = now.timestamp()
                if group is groups[-1]:
                    new_marks |= marks
                write_marks(self._database, connection, new_marks)
            if changes.record_rows or changes.unused_rows:
                self._database.note_write()
        return touched

    def _prepared(self, records: Iterable[Record]) -> list[codec.Kept]:
        """Return the records that can be stored, in the form in which they are."""
        now = self._clock()
        kept = [record for record in records if isinstance(record, codec.Kept)]
        results = [each for each in kept if isinstance(each, Result)]
        named = (each if each.id else replace(each, id=self._validator.name_for(each)) for each in results)
        readings = iter(self._validator.first_readings(named))
        prepared = (_as_stored(next(readings), now) if isinstance(each, Result) else each for each in kept)
        return list(filter(can_be_stored, prepared))

    def retry_unused(self, patients: Collection[str], *, quiet: bool) -> None:
        """Try these patients' unused results with today's settings, and score those that are now accepted."""
        with self._database.writing() as connection:
            now = self._clock()
            rows = connection.execute(select(schema.unused_results).where(_UNUSED.patient.in_(patients))).all()
            results = [each for each in codec.decode([row.body for row in rows]) if isinstance(each, Result)]
            readings = self._validator.first_readings(results)
            accepted: defaultdict[str, list[codec.Kept]] = defaultdict(list)
            for reading in filter(could_matter, readings):
                result = reading.result
                if unused.is_named_by_code(result):
                    result = replace(result, id=self._validator.name_for(result))
                accepted[result.id].append(result)
            filing = Filing(self._database, connection, self._validator, self._rescorer.recipe, now)
            filing.restore(accepted)
            self._write(connection, filing.changes, now)
            self.rescore(connection, filing.changes.patients, now, quiet)
            for row, reading in zip(rows, readings, strict=True):
                own = (_UNUSED.patient == row.patient, _UNUSED.digest == row.digest)
                verdict = row.verdict and unused.verdict_on(reading)
                if could_matter(reading) and not verdict:
                    connection.execute(delete(schema.unused_results).where(*own))
                elif verdict and (verdict, reading.reason) != (row.verdict, row.reason):
                    reason = unused.description(reading)["reason"]
                    connection.execute(update(schema.unused_results).where(*own).values(verdict=verdict, reason=reason))
            tried = update(schema.unused_results).where(_UNUSED.patient.in_(patients))
            connection.execute(tried.values(recipe=self._rescorer.recipe))

    def rescore(
        self,
        connection: Connection,
        patients: Collection[str],
        now: datetime,
        quiet: bool = False,
        retracted: Collection[str] = (),
    ) -> set[str]:
        """Rescore these patients and those whom merges and moved stays tie to them, and return them all."""
        done: set[str] = set()
        pending = set(patients)
        for _ in range(_LONGEST_MERGE_CHAIN):
            if not pending:
                break
            self.enrol(connection, pending, now)
            done |= pending
            affected = [self._rescore_one(connection, each, now, quiet, retracted) for each in sorted(pending)]
            pending = {other for each in affected for other in each.by_merge}
            pending |= {other for each in affected for other in each.by_move} - done
        return done

    def _rescore_one(
        self, connection: Connection, patient: str, now: datetime, quiet: bool, retracted: Collection[str]
    ) -> Affected:
        """One patient who cannot be scored must cost neither their own records nor anyone else's scores."""
        try:
            with connection.begin_nested():
                return self._rescorer.rescore(connection, patient, now, quiet, retracted)
        except Exception as error:
            if isinstance(error, SQLAlchemyError) and not isinstance(error, DataError | IntegrityError):
                raise
            # The error's message may hold patient data.
            failure = type(error).__name__
            log.error("A patient could not be rescored, and will be tried again: %s", failure)
            connection.execute(UPDATE_PATIENT, {"patient": patient, "failure": failure})
            return Affected()

    def set_roster(self, members: set[str], quiet: bool = False) -> None:
        table = schema.patients.c
        for patient in sorted(members.symmetric_difference(patients_where(self._database, table.listed))):
            with self._database.writing() as connection:
                now = self._clock()
                self.enrol(connection, [patient], now)
                listing = {"patient": patient, "listed": patient in members, "changed": now.timestamp()}
                connection.execute(UPDATE_PATIENT, listing)
                self.rescore(connection, [patient], now, quiet)

    def enrol(self, connection: Connection, patients: Collection[str], now: datetime) -> None:
        """Make sure that each has a row, lock it, and clear its failure for the rescoring that follows."""
        if patients:
            rows = [{"id": each, "changed": now.timestamp(), "failure": None} for each in sorted(patients)]
            connection.execute(self._database.upsert(schema.patients, "failure"), rows)

    def _register(self, connection: Connection, issuers: Mapping[str, set[str]]) -> None:
        for patient, claimed in issuers.items():
            known = connection.scalar(_ISSUER, {"patient": patient})
            if len({*claimed, known} - {None}) > 1:
                raise IdentityError(
                    "two servers or assigning authorities use this patient id, so it may be two people's; "
                    "for HL7 v2, list the names of the site's own in hl7.authority"
                )
            if not known:
                connection.execute(UPDATE_PATIENT, {"patient": patient, "issuer": min(claimed)})

    def _write(self, connection: Connection, changes: Changes, now: datetime) -> None:
        upsert = self._database.upsert
        if patients := sorted(changes.patients):
            rows = [{"id": patient, "changed": now.timestamp()} for patient in patients]
            connection.execute(upsert(schema.patients, "changed"), rows)
        if changes.record_rows:
            connection.execute(upsert(schema.records, "body"), changes.record_rows)
        if changes.unused_rows:
            connection.execute(upsert(schema.unused_results, "body", "arrived"), changes.unused_rows)
        if changes.has_location_news:
            request(self._database, connection, LOCATIONS_CHANGED)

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


def _as_stored(reading: Reading, now: datetime) -> Result:
    result = refused_if_ahead(reading, now)
    if reading.refusal and isinstance(result.value, str):
        return replace(result, value=without_free_text(result.value))
    return result


def _in_groups(records: Iterable[codec.Kept]) -> list[dict[str, list[codec.Kept]]]:
    """Return the records by name, in a group for each transaction. There is always at least one."""
    by_name: defaultdict[str, list[codec.Kept]] = defaultdict(list)
    for record in records:
        by_name[codec.name_of(record)].append(record)
    # Locations come first, so that the stays that refer to them find them.
    names_by_patient: dict[str, list[str]] = {"": [name for name in by_name if isinstance(by_name[name][0], Location)]}
    for name, versions in by_name.items():
        if not isinstance(versions[0], Location):
            names_by_patient.setdefault(max(each.patient for each in versions), []).append(name)
    return [
        {name: by_name[name] for names in group for name in names}
        for group in chunks(names_by_patient.values(), PATIENTS_AT_ONCE)
    ]

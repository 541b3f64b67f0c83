"""Stores what is new among some records, and rescores those whom it concerns, in the same transaction."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from operator import attrgetter
from typing import TypeVar

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, select, update

from wardwatch.adapters.monitor.rescoring import UPDATE_PATIENT, Rescorer
from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.queries import patients_where, write_marks
from wardwatch.engine.errors import InputError, InvalidValueError
from wardwatch.engine.records import STAGES, Record, Registration, Result
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.readings import Examiner, Reading
from wardwatch.engine.timeline.versions import latest
from wardwatch.engine.times import span

log = logging.getLogger(__name__)

Item = TypeVar("Item")

# A transaction stays short, so that a long load does not hold up a new panel.
_PATIENTS_AT_ONCE = 25
_LONGEST_IDS = 2000
_NAMED = select(schema.records).where(schema.records.c.name.in_(bindparam("names", expanding=True)))
_ARRIVAL = schema.arrivals.insert()
_ISSUER = select(schema.patients.c.issuer).where(schema.patients.c.id == bindparam("patient"))


class IdentityError(InputError):
    """A patient's id is already known from another issuer."""


def _chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    listed = list(items)
    return (listed[start : start + size] for start in range(0, len(listed), size))


def can_be_stored(record: codec.Kept) -> bool:
    """One id that the database refuses would stop the whole feed."""
    ids = record.id + record.patient + getattr(record, "replaced_by", "")
    if "\0" in ids or len(ids.encode()) > _LONGEST_IDS:
        log.warning("A record was left out: its ids are over %d bytes long, or hold a null character", _LONGEST_IDS)
        return False
    return True


class Intake:
    def __init__(self, database: Database, site: Site, rescorer: Rescorer, clock: Callable[[], datetime]) -> None:
        self._database, self._rescorer, self._clock = database, rescorer, clock
        self._examiner = Examiner(site)

    def take(
        self,
        records: Iterable[Record],
        *,
        quiet: bool = False,
        as_of: datetime | None = None,
        marks: Mapping[str, float] | None = None,
    ) -> set[str]:
        """Gives the patients who were rescored. `marks` commit with the last of the records.

        `as_of` says that these are a server's current copies, so a changed one is later even without a version.
        """
        by_patient: defaultdict[str, list[codec.Kept]] = defaultdict(list)
        issuers: defaultdict[str, set[str]] = defaultdict(set)
        for record in records:
            if isinstance(record, Registration) and not as_of:  # one server may go by several names
                issuers[record.patient].add(codec.digest(record.issuer.encode()))
            elif isinstance(record, codec.Kept) and can_be_stored(record):
                named = (
                    replace(record, id=self._examiner.name_for(record))
                    if isinstance(record, Result) and not record.id
                    else record
                )
                by_patient[record.patient].append(named)
        touched: set[str] = set()
        groups = list(_chunks(by_patient.values(), _PATIENTS_AT_ONCE)) or [[]]
        for group in groups:
            with self._database.writing() as connection:
                now = self._clock()
                news, retracted, own_marks = self._store(
                    connection, [each for own in group for each in own], as_of, now, quiet
                )
                self._register(connection, {own[0].patient: issuers.get(own[0].patient) for own in group})
                touched |= self.rescore(connection, news, now, quiet, retracted)
                write_marks(self._database, connection, {**own_marks, **((marks or {}) if group is groups[-1] else {})})
        return touched

    def rescore(
        self,
        connection: Connection,
        patients: Collection[str],
        now: datetime,
        quiet: bool = False,
        retracted: Collection[str] = (),
    ) -> set[str]:
        done: set[str] = set()
        pending = set(patients)
        for _ in range(8):  # merges of merges
            self.enrol(connection, pending, now)
            done |= pending
            pending = {
                other
                for each in sorted(pending)
                for other in self._rescorer.rescore(connection, each, now, quiet, retracted)
            }
            if not pending:
                break
        return done

    def set_roster(self, members: set[str], quiet: bool = False) -> None:
        table = schema.patients.c
        for patient in sorted(members.symmetric_difference(patients_where(self._database, table.listed))):
            with self._database.writing() as connection:
                now = self._clock()
                self.enrol(connection, [patient], now)
                connection.execute(
                    update(schema.patients)
                    .where(table.id == patient)
                    .values(listed=patient in members, changed=now.timestamp())
                )
                self.rescore(connection, [patient], now, quiet)

    def enrol(self, connection: Connection, patients: Collection[str], now: datetime) -> None:
        """Makes sure that each has a row, and locks it."""
        if patients:
            lock = self._database.upsert(schema.patients, "id")
            connection.execute(lock, [{"id": each, "changed": now.timestamp()} for each in sorted(patients)])

    def _register(self, connection: Connection, issuers: Mapping[str, set[str] | None]) -> None:
        for patient, claimed in issuers.items():
            if claimed:
                known = connection.scalar(_ISSUER, {"patient": patient})
                if len({*claimed, known} - {None}) > 1:
                    raise IdentityError(
                        "two servers or assigning authorities use this patient id, so it may be two people's; "
                        "for HL7 v2, list the names of the site's own in hl7.authority"
                    )
                if not known:
                    connection.execute(UPDATE_PATIENT, {"patient": patient, "issuer": min(claimed)})

    def _store(
        self, connection: Connection, records: list[codec.Kept], as_of: datetime | None, now: datetime, quiet: bool
    ) -> tuple[set[str], set[str], dict[str, float]]:
        """The patients with news, the sources that have a new version, and marks of the feed's health."""
        by_name: defaultdict[str, list[codec.Kept]] = defaultdict(list)
        for record in records:
            by_name[codec.name_of(record)].append(record)
        # Two replicas must not each store one version of a result without seeing the other's.
        self._database.lock(connection, list(by_name))
        stored: defaultdict[str, dict[tuple[str, str], str]] = defaultdict(dict)
        for names in _chunks(by_name, 500):
            for row in connection.execute(_NAMED, {"names": names}):
                stored[row.name][row.patient, row.digest] = row.body
        rows: list[dict[str, str]] = []
        retracted, last = set(), None
        arrivals: defaultdict[str, list[Reading]] = defaultdict(list)
        for name, versions in by_name.items():
            known = stored[name]
            readings = self._examiner.read(each for each in versions if isinstance(each, Result))
            if not known and readings and not any(map(_could_matter, readings)):
                continue
            if as_of and not any(each.version or each.updated for each in versions):
                versions = _stamped(versions, list(known.values()), as_of)
            new = _new_rows(name, known, versions)
            rows += new
            if new and isinstance(result := versions[0], Result):
                earlier = codec.decode(list(known.values())) if known else []
                # After a merge, a correction is the first of its id.
                if known or STAGES.get(result.status, 0) > STAGES["final"]:
                    retracted |= {name, *(each.source for each in earlier if isinstance(each, Result))}
                if not known or result.recurs:
                    last = result
                    counted = {each.time for each in earlier if isinstance(each, Result) and each.value is not None}
                    arrivals[result.patient] += (each for each in readings if each.result.time not in counted)
            elif new and known:
                retracted.add(name)
        patients = {row["patient"] for row in rows} - {""}
        if rows:
            self.enrol(connection, patients, now)
            connection.execute(self._database.upsert(schema.records, "body"), rows)
            connection.execute(UPDATE_PATIENT, [{"patient": each, "changed": now.timestamp()} for each in patients])
            self._note_arrivals(connection, {} if quiet else arrivals, now)
        return patients, retracted, {"last result": now.timestamp()} | _lag(last, now) if last else {}

    def _note_arrivals(self, connection: Connection, arrivals: Mapping[str, list[Reading]], now: datetime) -> None:
        """For the watch on drift."""
        rows = []
        for patient, readings in arrivals.items():
            # One that is dated in the future would make all that follow look like a back-fill.
            timed = (
                (self._examiner.as_sent(each), min(each.time, now)) for each in sorted(readings, key=attrgetter("time"))
            )
            if labs := [(*sent, time.timestamp()) for sent, time in timed if sent]:
                rows.append({"patient": patient, "body": msgspec.json.encode(labs).decode()})
        if rows:
            connection.execute(_ARRIVAL, rows)


def _new_rows(name: str, known: Mapping[tuple[str, str], str], versions: list[codec.Kept]) -> list[dict[str, str]]:
    """`known` is by patient and digest. Every patient whom a version names holds all the versions."""
    bodies = {digest: body for (_, digest), body in known.items()}
    for each in versions:
        digest, body = codec.keyed(each)
        held = bodies.setdefault(digest, body)
        if held != body and latest([each, *codec.decode([held])]) == [each]:
            bodies[digest] = body
    return [
        {"patient": owner, "digest": digest, "name": name, "body": body}
        for owner in {patient for patient, _ in known} | {each.patient for each in versions}
        for digest, body in bodies.items()
        if known.get((owner, digest)) != body
    ]


def _could_matter(reading: Reading) -> bool:
    """Unmapped results are most of a hospital's, and are not kept. A deletion is, for a copy that may come late."""
    result = reading.result
    if result.is_placeholder and result.status == "deleted":
        return True
    return bool(result.patient and reading.analyte and not reading.look_alike)


def _stamped(versions: list[codec.Kept], bodies: list[str], as_of: datetime) -> list[codec.Kept]:
    """Gives a changed copy the time at which it was seen, and an unchanged one the time that it already has."""
    earlier = codec.decode(bodies)
    last = max((str(each.updated or "") for each in earlier), default="")
    newest = {codec.encode(each) for each in earlier if str(each.updated or "") == last}
    if last and newest == {codec.encode(replace(each, updated=last)) for each in versions}:
        return []
    stamp = max(as_of, span(last, UTC)[0] + datetime.resolution) if last else as_of
    return [replace(each, updated=stamp.astimezone(UTC).isoformat(timespec="microseconds")) for each in versions]


def _lag(result: Result, now: datetime) -> dict[str, float]:
    try:
        published = result.issued or result.updated
        return {"lag": (now - span(published, UTC)[0]).total_seconds()} if published else {}
    except InvalidValueError:
        return {}

"""Keeps the store in step with a FHIR server."""

import logging
import random
import threading
from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Any

from msgspec.structs import replace
from sqlalchemy import or_, select, update

from wardwatch.adapters.fhir import searches
from wardwatch.adapters.fhir.client import FhirClient, Page
from wardwatch.adapters.fhir.http import ServerError
from wardwatch.adapters.fhir.referenced import Referenced
from wardwatch.adapters.fhir.roster import Roster
from wardwatch.adapters.fhir.servers import polling_mode
from wardwatch.adapters.monitor.intake import Intake
from wardwatch.adapters.monitor.stored_charts import RecordReader
from wardwatch.adapters.presentation.wording import iso_time
from wardwatch.adapters.settings import Feed, Settings
from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.queries import patients_where, read_feed_state
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import Location, Record, Result, Specimen
from wardwatch.engine.timeline.filing import Charts
from wardwatch.engine.times import span

log = logging.getLogger(__name__)

_PATIENTS = schema.patients.c
_TYPES = ("Patient", "Encounter", "Condition", "Observation")
_READ_SCOPE = " ".join(f"system/{kind}.read" for kind in _TYPES)
# Results and corrections still arrive for this long after a patient has left.
_AFTERMATH = timedelta(days=3)
_PATIENCE = 3
# Pages are taken in together, so that a panel is not judged on the part of it that one page holds.
_MOST_HELD = 50_000
_NAMES_AT_ONCE = 500
# Beside `in-progress`, the statuses that an inpatient's Encounter may have. Each version of FHIR knows only some.
_OTHER_OPEN_STATUSES = ("arrived", "triaged", "onleave", "on-hold")


class UnreadChartsError(ServerError):
    """The server works, but does not give some patients' records."""


def feed_client(settings: Settings, stopping: threading.Event | None = None) -> FhirClient:
    assert settings.fhir
    group = settings.ward.group
    return FhirClient(
        settings.fhir, _READ_SCOPE + (f" system/{group.partition('/')[0]}.read" if group else ""), stopping=stopping
    )


class Poller:
    """Reads a FHIR server's changes, and passes them to the intake."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        intake: Intake,
        clock: Callable[[], datetime],
        stopping: threading.Event,
    ) -> None:
        assert settings.fhir
        self._database = database
        self._settings = settings
        self._intake = intake
        self._clock = clock
        self._feed: Feed = settings.fhir
        self._stopping = stopping
        self._mode = ""
        self._bedside_search_failed = False
        self.client = feed_client(settings, stopping)
        self._roster = Roster(self.client, settings.ward, settings.zone)
        self._referenced = Referenced(settings.fhir, self.client, stopping)

    def poll(self) -> None:
        """Until one poll has been whole, everything is history and pages nobody."""
        self._mode = self._mode or polling_mode(self.client, self._settings)
        feed_state = read_feed_state(self._database)
        is_history = "loaded" not in feed_state
        roster_fault = None
        with self._database.try_lock("poll") as ours:
            if ours and self._settings.ward.by_list:
                roster_fault = self._update_roster(is_history)
            if ours and self._mode == "ward":
                self._poll_ward(feed_state.get("cursor"), is_history)
        if late := self._referenced.retry():
            self._intake.take(late, is_history=is_history, as_of=self._clock())
        try:
            whole = self._read_those_due(is_history)
        except UnreadChartsError:
            self._intake.take([], feed_state={"last poll": self._clock().timestamp()} if ours else {})
            raise
        if ours:
            now = self._clock().timestamp()
            self._intake.take([], feed_state={"last poll": now} | ({"loaded": now} if is_history and whole else {}))
        if roster_fault:
            raise roster_fault

    def _update_roster(self, is_history: bool) -> ServerError | None:
        """Return what went wrong, if anything. A list that cannot be read leaves the same patients watched."""
        try:
            members = self._roster.members(self._clock())
        except ServerError as error:
            if is_history:  # the first load is not whole without it
                raise
            return ServerError(f"ward.group cannot be read, so its last members are watched: {error}")
        self._intake.set_roster(members.patients, is_history)
        try:
            members.check()
        except ServerError as error:
            return UnreadChartsError(str(error))
        return None

    def _read_those_due(self, is_history: bool) -> bool:
        """Read the patients who are due. Return False if some were left to another replica."""
        whole = True
        done: set[str] = set()
        # Reading one chart may show that it was merged into another.
        while due := [patient for patient in self._due() if patient not in done]:
            done.update(due)
            whole &= self._read_each(due, is_history, self._feed.poll_seconds / 2, in_full=False)
        return whole

    def _due(self) -> list[str]:
        if self._mode != "ward":
            return patients_where(self._database, self._of_interest())
        # A newcomer's diagnosis and results may be older than any poll.
        admitted = _PATIENTS.admitted & (not self._settings.ward.by_list)
        joined = or_(_PATIENTS.scored, _PATIENTS.listed, _survives_a_listed_patient(), admitted)
        return patients_where(self._database, joined, _PATIENTS.reconciled.is_(None))

    def reconcile(self) -> None:
        """Read each patient in full. Only this shows deletions, and rows that came later than the overlap."""
        feed_state = read_feed_state(self._database)
        if not self._mode or "loaded" not in feed_state:
            return
        with self._database.try_lock("reconcile") as ours:
            if ours and self._mode == "ward" and "cursor" in feed_state:  # a late row may bring someone into the cohort
                since = feed_state["cursor"] - 2 * self._feed.reconcile_seconds
                self._read_ward(since, is_history=False, moves_cursor=False)
        watched = patients_where(self._database, self._of_interest())
        self._read_each(watched, False, self._feed.reconcile_seconds / 2, in_full=True)

    def _of_interest(self) -> Any:
        lately = _PATIENTS.changed > (self._clock() - _AFTERMATH).timestamp()
        return or_(_PATIENTS.listed, _PATIENTS.in_hospital, _survives_a_listed_patient(), _PATIENTS.scored & lately)

    def _poll_ward(self, cursor: float | None, is_history: bool) -> None:
        if cursor is None:
            since = self.client.server_time() - timedelta(days=self._feed.history_days)
            self._read_ward(since.timestamp(), is_history, moves_cursor=True, is_first=True)
        else:
            self._read_ward(cursor - self._feed.overlap_seconds, is_history, moves_cursor=True)

    def _read_ward(self, since: float, is_history: bool, moves_cursor: bool, is_first: bool = False) -> None:
        """Read all that has changed. It never asks by status, which would hide retractions."""
        changed = {"_lastUpdated": f"ge{iso_time(datetime.fromtimestamp(int(since), UTC))}"}
        searches = [self._open_stays()] if is_first else []
        searches += (self._referenced.search(kind, changed, self._feed.page_size) for kind in _TYPES)
        started: datetime | None = None
        held: list[Record] = []
        for page in chain.from_iterable(searches):
            started = started or page.time
            held += page.records
            if len(held) >= _MOST_HELD:
                self._intake.take(self._with_references(held), is_history=is_history, as_of=started)
                held = []
        assert started
        held += self._referenced.changes(changed, self._feed.page_size)
        # The cursor moves only after a whole read, and together with its last records.
        feed_state = {"cursor": started.timestamp()} if moves_cursor else {}
        self._intake.take(self._with_references(held), is_history=is_history, as_of=started, feed_state=feed_state)

    def _open_stays(self) -> Iterator[Page]:
        """A long stay may not have changed within `history_days`."""
        yield from self._referenced.search("Encounter", {"status": "in-progress"}, self._feed.page_size)
        for status in _OTHER_OPEN_STATUSES:
            try:
                yield from self._referenced.search("Encounter", {"status": status}, self._feed.page_size)
            except ServerError as error:
                if not error.is_refusal:
                    raise

    def _with_references(self, records: list[Record], rereads_specimens: bool = False) -> list[Record]:
        """Add the Specimens and Locations that the records refer to, and put them before what depends on them."""

        def held(names: Collection[str]) -> set[str]:
            return self._stored([name for name in names if not (rereads_specimens and name.startswith("Specimen/"))])

        fetched = self._referenced.complete(records, held)
        return sorted(fetched + records, key=lambda record: not isinstance(record, Specimen | Location))

    def _stored(self, names: list[str]) -> set[str]:
        """Return those of the records' names that the store has."""
        column = schema.records.c.name
        found: set[str] = set()
        for start in range(0, len(names), _NAMES_AT_ONCE):
            with self._database.reading() as connection:
                found.update(
                    connection.scalars(select(column).where(column.in_(names[start : start + _NAMES_AT_ONCE])))
                )
        return found

    def _read_each(self, patients: list[str], is_history: bool, fresh_seconds: float, in_full: bool) -> bool:
        """One patient's fault holds up no other. Return False if some were left to another replica."""
        whole = True
        # Of these, the first counts only those in a row.
        failures = 0
        failed = 0
        fault = None
        # Shuffled, so that a run of charts that always fail cannot always end the round before the same patients.
        for patient in random.sample(patients, len(patients)):
            with self._database.try_lock(f"patient {patient}") as ours:
                whole &= ours
                try:
                    if ours:
                        self._read_patient(patient, is_history, fresh_seconds, in_full)
                    failures = 0
                except ServerError as error:
                    fault = error
                    failures = 0 if error.is_refusal else failures + 1
                    failed += 1
                    if failures >= _PATIENCE or self._stopping.is_set():
                        raise
        if fault:
            # A chart that the server never gives must not keep the whole ward silent.
            if is_history and whole and (fault.is_refusal or failed < len(patients)):
                self._intake.take([], feed_state={"loaded": self._clock().timestamp()})
            answers = self._mode == "ward" or failed < len(patients)
            raise (UnreadChartsError if answers else ServerError)(f"some patients could not be read: {fault}")
        return whole

    def _read_patient(self, patient: str, is_history: bool, fresh_seconds: float, in_full: bool) -> None:
        with self._database.reading() as connection:
            row = connection.execute(schema.patients.select().where(_PATIENTS.id == patient)).first()
        now = self._clock().timestamp()
        last = row and (row.reconciled if in_full else row.polled)
        if row is None or (last and 0 <= now - last < fresh_seconds and not self._database.path):
            return  # another replica has just done it
        is_first = row.reconciled is None
        in_full = in_full or is_first
        pages = [self.client.read("Patient", patient)]
        for kind in ("Encounter", "Condition"):
            pages += self._referenced.search(kind, {"patient": patient}, self._feed.page_size)
        lead_in = timedelta(hours=self._settings.windows.lab_hours + 24)
        since = self._stay_start(patient, pages) if in_full else datetime.fromtimestamp(row.polled, UTC)
        pages += self._observations(patient, since and since - lead_in)
        # A server that ignores `patient` sends everyone's.
        found = [each for page in pages for each in page.records if each.patient in (patient, "")]
        if in_full:
            found += self._vanished(patient, found, since and since - lead_in)
        found = self._with_references(found, rereads_specimens=in_full and not is_first)
        self._intake.take(found, is_history=is_history, as_of=pages[0].time)
        with self._database.writing() as connection:
            times = {"polled": now, "reconciled": now} if in_full else {"polled": now}
            connection.execute(update(schema.patients).where(_PATIENTS.id == patient), times)

    def _stay_start(self, patient: str, pages: list[Page]) -> datetime | None:
        """Return the first start among the admissions that are recent enough to matter."""
        charts = Charts(self._settings)
        charts.add(each for page in pages for each in page.records)
        admissions = charts.chart(patient).stays.admissions
        latest = max((stay.start for stay in admissions), default=None)
        recent = [s.start for s in admissions if latest and latest - s.end < timedelta(days=self._feed.history_days)]
        return min(recent) if recent and min(recent).year > 1900 else None

    def _observations(self, patient: str, since: datetime | None) -> Iterator[Page]:
        # EHRs want a category, and one of them refuses `_lastUpdated` beside a date.
        window = {"patient": patient} | ({"date": f"ge{iso_time(since.replace(microsecond=0))}"} if since else {})
        for more in [{}] if self._mode == "ward" else [searches.LABS, searches.VITAL_SIGNS]:
            yield from self._referenced.search("Observation", window | more, self._feed.page_size)
        if self._mode != "ward":
            yield from self._bedside_observations(window)

    def _bedside_observations(self, window: dict[str, str]) -> list[Page]:
        """Search by code for what the categories leave out. A server that cannot must not cost the other results."""
        try:
            return list(self.client.search("Observation", window | searches.BEDSIDE, self._feed.page_size))
        except ServerError as error:
            if error.status == 429:
                raise
            if not self._bedside_search_failed:
                log.warning("the search for oxygen and consciousness by code failed, so NEWS2 may lack them: %s", error)
            self._bedside_search_failed = True
            return []

    def _vanished(self, patient: str, found: list[Record], since: datetime | None) -> list[Record]:
        """A search can miss things, so each stored record that it did not return is asked for by id."""
        asked = {codec.name_of(each) for each in found if isinstance(each, codec.Kept)}
        charts = Charts(self._settings)
        with self._database.reading() as connection:
            charts.add(version.record for version in RecordReader(connection).whole(patient))
        news: list[Record] = []
        for record in charts.current(patient):
            kind, _, name = (known := codec.name_of(record)).partition("/")
            if (
                known in asked
                or kind not in _TYPES
                or (isinstance(record, Result) and since and kind == "Observation" and _before(record, since))
            ):
                continue
            asked.add(known)
            page = self.client.read(kind, name)
            # With the same version as before, a deletion wins over it, and loses to any later one.
            news += page.records if page.exists else [replace(record, status="deleted")]
        return news


def _survives_a_listed_patient() -> Any:
    """A list may go on naming a record that has been merged, while the results go to the survivor."""
    merged = schema.patients.alias().c
    return _PATIENTS.id.in_(select(merged.merged_into).where(merged.listed))


def _before(result: Result, since: datetime) -> bool:
    try:
        return not result.time or span(result.time, UTC)[0] < since
    except InvalidValueError:
        return True

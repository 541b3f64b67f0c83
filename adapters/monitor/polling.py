"""Keeps the store in step with a FHIR server."""

import random
import threading
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec.structs import replace
from sqlalchemy import or_, update

from wardwatch.adapters.fhir.client import FhirClient, Page
from wardwatch.adapters.fhir.http import ServerError
from wardwatch.adapters.fhir.servers import polling_mode, roster
from wardwatch.adapters.monitor.intake import Intake
from wardwatch.adapters.monitor.rescoring import stored_records
from wardwatch.adapters.settings import Feed, Settings
from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.queries import patients_where, read_marks
from wardwatch.adapters.wording import iso_time
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import Patient, Record, Result, Stay
from wardwatch.engine.timeline.charts import Charts
from wardwatch.engine.times import span

_PATIENTS = schema.patients.c
_TYPES = ("Patient", "Encounter", "Condition", "Observation")
_READ_SCOPE = " ".join(f"system/{kind}.read" for kind in _TYPES)
# Results and corrections still arrive for this long after a patient has left.
_AFTERMATH = timedelta(days=3)
_PATIENCE = 3
# Pages are taken in together, so that a panel is not judged on the part of it that one page holds.
_MOST_HELD = 50_000


class UnreadChartsError(ServerError):
    """The server works, but does not give some patients' records."""


def feed_client(settings: Settings, stopping: threading.Event | None = None) -> FhirClient:
    assert settings.fhir
    group = settings.ward.group
    return FhirClient(
        settings.fhir, _READ_SCOPE + (f" system/{group.partition('/')[0]}.read" if group else ""), stopping=stopping
    )


class Poller:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        intake: Intake,
        clock: Callable[[], datetime],
        stopping: threading.Event,
    ) -> None:
        assert settings.fhir
        self._database, self._settings, self._intake, self._clock = database, settings, intake, clock
        self._feed: Feed = settings.fhir
        self._stopping, self._mode = stopping, ""
        self.client = feed_client(settings, stopping)

    def poll(self) -> None:
        """Until one poll has been whole, everything is history and pages nobody."""
        self._mode = self._mode or polling_mode(self.client, self._settings)
        marks = read_marks(self._database)
        quiet = "loaded" not in marks
        with self._database.turn("poll") as ours:
            if ours and self._settings.ward.by_list:
                self._intake.set_roster(roster(self.client, self._settings.ward), quiet)
            if ours and self._mode == "ward":
                self._poll_ward(marks.get("cursor"), quiet)
        if self._mode == "ward":  # a newcomer's diagnosis and results may be older than any poll
            joined = or_(_PATIENTS.scored, _PATIENTS.listed, _PATIENTS.admitted & (not self._settings.ward.by_list))
            due = patients_where(self._database, joined, _PATIENTS.reconciled.is_(None))
        else:
            due = patients_where(self._database, self._of_interest())
        try:
            whole = self._read_each(due, quiet, self._feed.poll_seconds / 2, in_full=False)
        except UnreadChartsError:
            self._intake.take([], marks={"last poll": self._clock().timestamp()} if ours else {})
            raise
        if ours:
            now = self._clock().timestamp()
            self._intake.take([], marks={"last poll": now} | ({"loaded": now} if quiet and whole else {}))

    def reconcile(self) -> None:
        """Reads each patient in full. Only this shows deletions, and rows that came later than the overlap."""
        marks = read_marks(self._database)
        if not self._mode or "loaded" not in marks:
            return
        with self._database.turn("reconcile") as ours:
            if ours and self._mode == "ward" and "cursor" in marks:  # a late row may bring someone into the cohort
                self._read_ward(
                    _changes(marks["cursor"] - 2 * self._feed.reconcile_seconds), quiet=False, moves_cursor=False
                )
        watched = patients_where(self._database, self._of_interest())
        self._read_each(watched, False, self._feed.reconcile_seconds / 2, in_full=True)

    def _of_interest(self) -> Any:
        lately = _PATIENTS.changed > (self._clock() - _AFTERMATH).timestamp()
        return or_(_PATIENTS.listed, _PATIENTS.in_hospital, _PATIENTS.scored & lately)

    def _poll_ward(self, cursor: float | None, quiet: bool) -> None:
        if cursor is None:
            since = self.client.server_time() - timedelta(days=self._feed.history_days)
            searches = [("Encounter", {"status": "in-progress"}), *_changes(since.timestamp())]
        else:
            searches = _changes(cursor - self._feed.overlap_seconds)
        self._read_ward(searches, quiet, moves_cursor=True)

    def _read_ward(self, searches: list[tuple[str, dict[str, str]]], quiet: bool, moves_cursor: bool) -> None:
        started: datetime | None = None
        held: list[Record] = []
        for kind, parameters in searches:
            for page in self.client.search(kind, parameters, self._feed.page_size):
                started = started or page.time
                held += page.records
                if len(held) >= _MOST_HELD:
                    self._intake.take(held, quiet=quiet, as_of=started)
                    held = []
        assert started
        # The cursor moves only after a whole read, and together with its last records.
        self._intake.take(
            held, quiet=quiet, as_of=started, marks={"cursor": started.timestamp()} if moves_cursor else {}
        )

    def _read_each(self, patients: list[str], quiet: bool, fresh_seconds: float, in_full: bool) -> bool:
        """One patient's fault holds up no other. False if some were left to another replica."""
        whole, failures, failed, fault = True, 0, 0, None
        # Shuffled, so that a run of charts that always fail cannot always end the round before the same patients.
        for patient in random.sample(patients, len(patients)):
            with self._database.turn(f"patient {patient}") as ours:
                whole &= ours
                try:
                    if ours:
                        self._read_patient(patient, quiet, fresh_seconds, in_full)
                    failures = 0
                except ServerError as error:
                    fault, failures = error, 0 if error.is_refusal else failures + 1
                    failed += 1
                    if failures >= _PATIENCE or self._stopping.is_set():
                        raise
        if fault:
            # A chart that the server never gives must not keep the whole ward silent.
            if quiet and whole and (fault.is_refusal or failed < len(patients)):
                self._intake.take([], marks={"loaded": self._clock().timestamp()})
            answers = self._mode == "ward" or failed < len(patients)
            raise (UnreadChartsError if answers else ServerError)(f"some patients could not be read: {fault}")
        return whole

    def _read_patient(self, patient: str, quiet: bool, fresh_seconds: float, in_full: bool) -> None:
        with self._database.reading() as connection:
            row = connection.execute(schema.patients.select().where(_PATIENTS.id == patient)).first()
        now = self._clock().timestamp()
        last = row and (row.reconciled if in_full else row.polled)
        if row is None or (last and 0 <= now - last < fresh_seconds and not self._database.path):
            return  # another replica has just done it
        in_full = in_full or row.reconciled is None
        pages = [self.client.read("Patient", patient)]
        for kind in ("Encounter", "Condition"):
            pages += self.client.search(kind, {"patient": patient}, self._feed.page_size)
        lead_in = timedelta(hours=self._settings.windows.lab_hours + 24)
        since = self._stay_start(patient, pages) if in_full else datetime.fromtimestamp(row.polled, UTC)
        pages += self._observations(patient, since and since - lead_in)
        # A server that ignores `patient` sends everyone's.
        found = [each for page in pages for each in page.records if each.patient in (patient, "")]
        if in_full:
            found += self._vanished(patient, found, since and since - lead_in)
        self._intake.take(found, quiet=quiet, as_of=pages[0].time)
        with self._database.writing() as connection:
            times = {"polled": now, "reconciled": now} if in_full else {"polled": now}
            connection.execute(update(schema.patients).where(_PATIENTS.id == patient), times)

    def _stay_start(self, patient: str, pages: list[Page]) -> datetime | None:
        """Of the admissions that are recent enough to matter."""
        charts = Charts(self._settings)
        charts.add(each for page in pages for each in page.records)
        admissions = charts.chart(patient).stays.admissions
        latest = max((stay.start for stay in admissions), default=None)
        recent = [s.start for s in admissions if latest and latest - s.end < timedelta(days=self._feed.history_days)]
        return min(recent) if recent and min(recent).year > 1900 else None

    def _observations(self, patient: str, since: datetime | None) -> Iterator[Page]:
        # EHRs want a category, and one of them refuses `_lastUpdated` beside a date.
        window = {"patient": patient} | ({"date": f"ge{iso_time(since.replace(microsecond=0))}"} if since else {})
        for more in [{}] if self._mode == "ward" else [{"category": "laboratory"}, {"category": "vital-signs"}]:
            yield from self.client.search("Observation", window | more, self._feed.page_size)

    def _vanished(self, patient: str, found: list[Record], since: datetime | None) -> list[Record]:
        """A search can miss things, so each stored record that it did not return is asked for by id."""
        asked = {codec.name_of(each) for each in found if isinstance(each, Result | Patient | Stay)}
        charts = Charts(self._settings)
        with self._database.reading() as connection:
            charts.add(stored_records(connection, patient))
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


def _changes(since: float) -> list[tuple[str, dict[str, str]]]:
    """Never by status, which would hide retractions."""
    return [(kind, {"_lastUpdated": f"ge{iso_time(datetime.fromtimestamp(int(since), UTC))}"}) for kind in _TYPES]


def _before(result: Result, since: datetime) -> bool:
    try:
        return not result.time or span(result.time, UTC)[0] < since
    except InvalidValueError:
        return True

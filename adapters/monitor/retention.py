"""Keeps the store from growing for ever: thins out monitors' old readings, and erases those who left long ago."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import chain

from sqlalchemy import Connection, bindparam, delete, exists, func, select

from wardwatch.adapters.monitor.checkpoints import HOUR
from wardwatch.adapters.monitor.collection_times import has_withdrawn_draws
from wardwatch.adapters.monitor.scoring import Scorer
from wardwatch.adapters.monitor.stored_charts import RecordReader, Version
from wardwatch.adapters.store import schema
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.erasure import erase_idle
from wardwatch.adapters.store.queries import UPDATE_PATIENT, alerts_where, new_revision, patients_where
from wardwatch.engine.alerts import Alert
from wardwatch.engine.records import PRELIMINARY
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.readings import Reading
from wardwatch.engine.timeline.windows import Windows
from wardwatch.engine.times import from_microseconds, microseconds

# One transaction thins out this much of one stay, so that no message waits long for it.
_STEP = 4 * HOUR
# One run takes no longer than this, and the next goes on from there.
_LONGEST_RUN_SECONDS = 10

_PATIENTS = schema.patients.c
_RECORDS = schema.records.c
_ASSESSMENTS = schema.assessments.c
_LATER = schema.assessments.alias()
_IS_PATIENT = _PATIENTS.id == bindparam("patient")
_STATE = select(_PATIENTS.revision, _PATIENTS.indexed_with, _PATIENTS.thinned_until).where(_IS_PATIENT)
_NEXT_RESULT = select(func.min(_RECORDS.collected)).where(
    _RECORDS.patient == bindparam("patient"), _RECORDS.collected >= bindparam("since")
)
_DELETE_READINGS = delete(schema.records).where(
    _RECORDS.patient == bindparam("patient"), _RECORDS.collected.in_(bindparam("times", expanding=True))
)
_DELETE_REVISIONS = delete(schema.assessments).where(
    _ASSESSMENTS.patient == bindparam("patient"),
    _ASSESSMENTS.superseded.is_not(None),
    _ASSESSMENTS.time.in_(bindparam("times", expanding=True)),
    _ASSESSMENTS.id.not_in(bindparam("alerting", expanding=True)),
    # The last revision of one that was withdrawn stays, so that its number is never used again.
    exists().where(_LATER.c.id == _ASSESSMENTS.id, _LATER.c.revision > _ASSESSMENTS.revision),
)


class Retention:
    """Applies `ward.keep_monitor_days` and `ward.keep_discharged_days`. One replica does so at a time."""

    def __init__(
        self, database: Database, scorer: Scorer, clock: Callable[[], datetime], stopping: threading.Event
    ) -> None:
        self._database = database
        self._scorer = scorer
        self._clock = clock
        self._stopping = stopping

    def apply(self) -> None:
        """Delete what is past its time, or a part of it if there is much."""
        ward = self._scorer.settings.ward
        now = self._clock()
        deadline = time.monotonic() + _LONGEST_RUN_SECONDS
        steps: Iterator[object] = iter(())
        if ward.keep_monitor_days:
            steps = self._thin_all(microseconds(now - timedelta(days=ward.keep_monitor_days)))
        if ward.keep_discharged_days:
            before = now - timedelta(days=ward.keep_discharged_days)
            steps = chain(erase_idle(self._database, before.timestamp()), steps)
        with self._database.try_lock("retention") as ours:
            for _ in steps if ours else ():
                if self._stopping.is_set() or time.monotonic() > deadline:
                    return

    def _thin_all(self, horizon: int) -> Iterator[None]:
        """Yield after each step."""
        done_until = func.coalesce(_PATIENTS.thinned_until, 0)
        is_due = (
            # With other settings, the stored collection times may be wrong, and other readings may count.
            _PATIENTS.indexed_with == self._scorer.settings_digest,
            _PATIENTS.failure.is_(None),
            done_until <= horizon - _STEP,
            done_until < _PATIENTS.changed * 1_000_000,
        )
        for patient in patients_where(self._database, *is_due):
            while self._thin(patient, horizon):
                yield
            yield

    def _thin(self, patient: str, horizon: int) -> bool:
        """Thin out the next part of a patient's readings before a time, and say whether there may be more."""
        own = {"patient": patient}
        with self._database.reading_slowly() as connection:
            state = connection.execute(_STATE, own).first()
            if state is None or state.indexed_with != self._scorer.settings_digest:
                return False
            alerts = alerts_where(connection, schema.alerts.c.patient == patient)
            # What has followed an open alert waits until that has ended.
            limit = min([horizon, *(microseconds(each.start) for each in alerts if each.state == "open")])
            start = connection.scalar(_NEXT_RESULT, own | {"since": state.thinned_until or 0})
            if start is None or start + _STEP > horizon:
                # Nothing is due, and there is no need to look again before the next result is.
                end = horizon if start is None else start
                spare, unvalidated = set[int](), set[int]()
            elif start + _STEP > limit:
                return False
            else:
                end, spare, unvalidated = self._plan(connection, patient, start, alerts)
        with self._database.writing() as connection:
            if connection.execute(_STATE.with_for_update(), own).first() != state:
                return False
            changes: dict[str, object] = {"thinned_until": end}
            if unvalidated:
                _delete(connection, patient, spare, unvalidated, alerts)
                changes["revision"] = new_revision()
            connection.execute(UPDATE_PATIENT, own | changes)
        return start is not None and end > start

    def _plan(
        self, connection: Connection, patient: str, start: int, alerts: Sequence[Alert]
    ) -> tuple[int, set[int], set[int]]:
        """Return where a step ends, the times of its readings that can go, and those of all that nobody validated.

        `start` and the end both lie between sets of vital signs, so the sets are grouped as in the whole chart.
        """
        reader = RecordReader(connection)
        versions = reader.stored_between(patient, start, start + _STEP)
        charts = self._scorer.new_charts()
        reader.add(charts, versions)
        chart = charts.chart(patient)
        windows = [Windows(ward.timeline, chart, always_loaded=()) for ward in self._scorer.wards]
        ends = {each.start_of_set(start + _STEP) for each in windows}
        if len(ends) > 1 or any(each.start_of_set(start) < start for each in windows) or has_withdrawn_draws(versions):
            # The whole chart may group these readings in another way, so it is not known which of them count.
            return start, set(), set()
        end = ends.pop()
        unvalidated = {each for each in _unvalidated_times(chart, versions, alerts) if start <= each < end}
        return end, unvalidated.difference(*(each.decisive_times() for each in windows)), unvalidated


def _unvalidated_times(chart: Chart, versions: Sequence[Version], alerts: Sequence[Alert]) -> set[int]:
    """Return the times at which there are only vital signs that nobody validated, and that no alert rests on."""
    kept = {
        microseconds(reading.time)
        for reading in chart.readings
        if not _is_unvalidated_sign(reading) or any(_rests_on(alert, reading) for alert in alerts)
    }
    return {version.collected for version in versions if version.collected is not None} - kept


def _is_unvalidated_sign(reading: Reading) -> bool:
    return bool(reading.analyte and reading.analyte.kind == "vital") and reading.result.status in PRELIMINARY


def _rests_on(alert: Alert, reading: Reading) -> bool:
    if reading.time <= alert.time:
        return reading.result.source in alert.evidence
    return alert.resolved_by == "recovery" and reading.time <= (alert.closed_after or alert.time)


def _delete(
    connection: Connection, patient: str, spare: set[int], unvalidated: set[int], alerts: Sequence[Alert]
) -> None:
    connection.execute(_DELETE_READINGS, {"patient": patient, "times": sorted(spare)})
    revisions = {
        "patient": patient,
        "times": [from_microseconds(each).timestamp() for each in sorted(unvalidated)],
        "alerting": [alert.assessment for alert in alerts],
    }
    connection.execute(_DELETE_REVISIONS, revisions)

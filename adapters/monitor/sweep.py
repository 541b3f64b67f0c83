"""The work that no message sets off: ageing risks, ending snoozes, and catching up with new settings or rules."""

import threading
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

from sqlalchemy import or_, select, update

from wardwatch.adapters.monitor import unused
from wardwatch.adapters.monitor.feeds import FeedWatcher
from wardwatch.adapters.monitor.intake import LOCATIONS_CHANGED, PATIENTS_AT_ONCE, Intake
from wardwatch.adapters.monitor.new_versions import chunks
from wardwatch.adapters.monitor.scoring import Scorer
from wardwatch.adapters.settings import Settings
from wardwatch.adapters.store import schema
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.queries import complete_request, new_revision, patients_where, read_feed_state

_PATIENTS = schema.patients.c
_UNUSED = schema.unused_results.c
# A backlog gets this long in each sweep, so that it does not delay the next one's alarms and reminders.
_BACKLOG_SECONDS = 45


class Sweeper:
    """Rescores the patients who are due. One replica does so at a time."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        *,
        intake: Intake,
        scorer: Scorer,
        feeds: FeedWatcher,
        clock: Callable[[], datetime],
        stopping: threading.Event,
    ) -> None:
        self._database = database
        self._settings = settings
        self._intake = intake
        self._scorer = scorer
        self._feeds = feeds
        self._clock = clock
        self._stopping = stopping

    def sweep(self) -> None:
        """Do all that is due, and a part of any backlog."""
        with self._database.try_lock("sweep") as ours:
            if not ours:
                return
            now = self._clock().timestamp()
            self._feeds.announce_changes(now)
            unused.expire(self._database, now - 86400 * self._settings.ward.keep_unused_days)
            feed_state = read_feed_state(self._database)
            # Until one poll has been whole, everything is history and pages nobody.
            is_history = bool(self._settings.fhir) and "loaded" not in feed_state
            # This comes first, so that nobody is judged without the results that a new map brings.
            self._retry_unused(
                _UNUSED.patient.in_(select(_PATIENTS.id).where(_PATIENTS.in_hospital)), is_history=is_history
            )
            self._rescore_those_due(feed_state.get(LOCATIONS_CHANGED), is_history=is_history)
            deadline = time.monotonic() + _BACKLOG_SECONDS
            self._review_the_unwatched(deadline, is_history=is_history)
            self._retry_unused(is_history=is_history, deadline=deadline)

    @property
    def _is_outdated(self) -> Any:
        return _PATIENTS.settings_digest.is_distinct_from(self._scorer.settings_digest)

    def _rescore_those_due(self, locations_changed: float | None, *, is_history: bool) -> None:
        is_due = or_(
            _PATIENTS.review_at <= self._clock().timestamp(),
            _PATIENTS.failure.is_not(None),
            _PATIENTS.in_hospital if locations_changed is not None else _PATIENTS.in_hospital & self._is_outdated,
        )
        for patient in patients_where(self._database, is_due):
            if self._stopping.is_set():
                return
            self._intake.rescore(patient, is_history=is_history, needs_whole_chart=locations_changed is not None)
        if locations_changed is not None:
            complete_request(self._database, LOCATIONS_CHANGED, locations_changed)

    def _review_the_unwatched(self, deadline: float, *, is_history: bool) -> None:
        """New rules or settings may find someone in hospital whom the old ones dropped, or never watched."""
        query = select(_PATIENTS.id, _PATIENTS.scored).where(self._is_outdated, _PATIENTS.failure.is_(None))
        with self._database.reading() as connection:
            rows = connection.execute(query.order_by(_PATIENTS.changed.desc())).all()
        for patient, was_scored in rows:
            if self._stopping.is_set() or time.monotonic() > deadline:
                return
            if not (was_scored and self._keep_history(patient)):
                self._intake.rescore(patient, is_history=is_history)

    def _keep_history(self, patient: str) -> bool:
        """Leave the scores of a patient who has left as they were made. Return False if they may not have left."""
        with self._database.reading_slowly() as connection:
            try:
                chart = self._scorer.chart(connection, patient)
            except Exception:  # Rescoring meets the same error, and reports it.
                return False
        if not chart.labs or not chart.stays.has_left(chart.labs[-1].time, chart.labs[-1].stay):
            return False
        with self._database.writing() as connection:
            own = update(schema.patients).where(_PATIENTS.id == patient)
            connection.execute(own.values(settings_digest=self._scorer.settings_digest, revision=new_revision()))
        return True

    def _retry_unused(self, *conditions: Any, is_history: bool, deadline: float = float("inf")) -> None:
        settings_digest = self._scorer.settings_digest
        # Unlike `!=`, these can use the index.
        is_untried = or_(_UNUSED.settings_digest < settings_digest, _UNUSED.settings_digest > settings_digest)
        with self._database.reading() as connection:
            if connection.scalar(select(_UNUSED.settings_digest).where(is_untried).limit(1)) is None:
                return
            patients = connection.scalars(select(_UNUSED.patient).where(is_untried, *conditions).distinct()).all()
        for some in chunks(patients, PATIENTS_AT_ONCE):
            if self._stopping.is_set() or time.monotonic() > deadline:
                return
            self._intake.retry_unused(some, is_history=is_history)

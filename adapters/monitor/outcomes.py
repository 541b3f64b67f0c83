"""Turns patients' scores into rows and events, and writes those."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from sqlalchemy import Connection, bindparam, delete, select, update

from wardwatch.adapters.monitor import unused
from wardwatch.adapters.monitor.alert_storage import store_alerts
from wardwatch.adapters.monitor.checkpoints import drop_checkpoints, store_checkpoints
from wardwatch.adapters.monitor.drift import admission_of
from wardwatch.adapters.monitor.events import Event, Routes, enqueue
from wardwatch.adapters.monitor.scores import ModelScores, Occasion, Scores
from wardwatch.adapters.monitor.scoring import Scorer
from wardwatch.adapters.monitor.stored_assessments import (
    Announcer,
    AssessmentChanges,
    changed_assessments,
    write_assessments,
)
from wardwatch.adapters.presentation.patient_summary import summarize
from wardwatch.adapters.store import schema
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.queries import UPDATE_PATIENT, new_revision
from wardwatch.engine.freshness import fresh_until
from wardwatch.engine.timeline.artefacts import CONFIRMED_AFTER

_STATES = schema.model_states.c
_RECORDS = schema.records.c
_WAS_STALE = select(_STATES.stale).where(_STATES.patient == bindparam("patient"), _STATES.drives_alerts)
_DELETE_STATES = delete(schema.model_states).where(_STATES.patient == bindparam("patient"))
_STATE_COLUMNS = ("drives_alerts", "stale", "summary", "admission", "admission_time")
_SET_COLLECTED = update(schema.records).where(
    _RECORDS.patient == bindparam("owner"), _RECORDS.digest == bindparam("key")
)


@dataclass
class Outcome:
    """All that is to be written for one patient."""

    scores: Scores
    assessments: AssessmentChanges
    # A row of `model_states` for each model.
    states: list[dict[str, Any]]
    # When the risk that drives the alerts goes stale.
    expiry: datetime | None
    # The rows of `unused_results` that count the results from after the stay.
    refused_rows: list[dict[str, Any]]

    @property
    def patient(self) -> str:
        return self.scores.row.id


class Outcomes:
    """Works out the outcomes of scores, which needs no lock, and later writes them."""

    def __init__(self, database: Database, scorer: Scorer, routes: Routes, announcers: Sequence[Announcer]) -> None:
        self._database = database
        self._scorer = scorer
        self._routes = routes
        self._announcers = announcers

    def of(self, connection: Connection, patients: Sequence[Scores], now: datetime) -> list[Outcome]:
        """Return what is to be written for each of some patients."""
        assessments = changed_assessments(connection, patients, self._announcers, now)
        return [self._outcome(*pair, now) for pair in zip(patients, assessments, strict=True)]

    def _outcome(self, scores: Scores, assessments: AssessmentChanges, now: datetime) -> Outcome:
        settings = self._scorer.settings
        expiries = [fresh_until(own.trajectory, settings) for own in scores.by_model]
        oldest = now - timedelta(days=settings.ward.keep_unused_days)
        is_member = scores.by_model[0].eligibility.is_member
        return Outcome(
            scores=scores,
            assessments=assessments,
            states=[_state(scores, own, expiry, now) for own, expiry in zip(scores.by_model, expiries, strict=True)],
            expiry=expiries[0],
            refused_rows=unused.after_the_stay(scores.chart, settings.analytes, oldest, now) if is_member else [],
        )

    def write(self, connection: Connection, outcomes: Sequence[Outcome], occasion: Occasion) -> None:
        """Write what follows for some patients, with one statement for all of them wherever that can be."""
        now = occasion.now
        write_assessments(connection, [outcome.assessments for outcome in outcomes], now)
        events = []
        for outcome in outcomes:
            scores = outcome.scores
            events += outcome.assessments.events
            events += store_alerts(connection, scores.stored_alerts, scores.alerts)
            is_stale = outcome.states[0]["stale"] and scores.in_hospital and not occasion.is_history
            if is_stale and not connection.scalar(_WAS_STALE, {"patient": outcome.patient}):
                last = next(each for each in reversed(scores.by_model[0].trajectory) if not each.is_bedside_only)
                events.append(Event(f"stale-{last.id}", "risk.stale", outcome.patient, {"since": outcome.expiry}))
            self._store_windows(connection, scores)
            is_whole = scores.by_model[0].window is None
            unused.count_after_the_stay(
                self._database, connection, outcome.patient, outcome.refused_rows, is_whole=is_whole
            )
        self._store_states(connection, outcomes)
        enqueue(connection, self._routes, events, now.timestamp())
        connection.execute(UPDATE_PATIENT, [self._patient_columns(outcome, occasion) for outcome in outcomes])

    def _store_states(self, connection: Connection, outcomes: Sequence[Outcome]) -> None:
        for row in (outcome.scores.row for outcome in outcomes):
            if row.revision is not None and row.indexed_with != self._scorer.settings_digest:
                # The patient was last scored with other settings, and so perhaps with other models.
                connection.execute(_DELETE_STATES, {"patient": row.id})
        states = [state for outcome in outcomes for state in outcome.states]
        connection.execute(self._database.upsert(schema.model_states, *_STATE_COLUMNS), states)

    def _store_windows(self, connection: Connection, scores: Scores) -> None:
        patient = scores.row.id
        if times := scores.collection_times:
            rows = [{"owner": patient, "key": digest, "collected": time} for digest, time in times.items()]
            connection.execute(_SET_COLLECTED, rows)
        if scores.by_model[0].checkpoint is None:
            drop_checkpoints(connection, patient)
        for own in scores.by_model:
            store_checkpoints(connection, patient, own.ward.model.name, own.new_checkpoints, after=own.start)

    def _patient_columns(self, outcome: Outcome, occasion: Occasion) -> dict[str, Any]:
        scores = outcome.scores
        now = occasion.now
        open_alerts = [alert for alert in scores.alerts if alert.state == "open"]
        due = [outcome.expiry, *(alert.snoozed_until for alert in open_alerts)]
        trajectory = scores.by_model[0].trajectory
        unconfirmed_since = occasion.unconfirmed_since(scores.row, scores.by_model[0])
        if unconfirmed_since is not None:
            # A reading that no other follows must not wait for ever.
            due.append(datetime.fromtimestamp(unconfirmed_since, UTC) + CONFIRMED_AFTER)
        if open_alerts:
            # A panel that is dated ahead counts towards recovery once its time has come.
            due += (each.time for each in trajectory)
        return {
            "patient": scores.row.id,
            "revision": new_revision(),
            "scored": scores.by_model[0].eligibility.is_member,
            "in_hospital": scores.in_hospital,
            "admitted": bool(scores.chart.stays.ongoing()),
            "merged_into": scores.chart.merged_into or None,
            "review_at": min((time.timestamp() for time in due if time and time > now), default=None),
            "unconfirmed_since": unconfirmed_since,
            "settings_digest": self._scorer.settings_digest,
            "indexed_with": self._scorer.settings_digest if scores.is_alone else None,
            "failure": None,
        }


def _state(scores: Scores, own: ModelScores, expiry: datetime | None, now: datetime) -> dict[str, Any]:
    """Return a patient's row of `model_states` for one model."""
    summary = None
    if scores.in_hospital:
        pages_stopped = scores.page_stop.words if scores.page_stop else ""
        summary = summarize(own.chart, own.trajectory, expiry, ward=own.ward, pages_stopped=pages_stopped)
    return {
        "patient": scores.row.id,
        "model": own.ward.model.name,
        "drives_alerts": own is scores.by_model[0],
        "stale": bool(expiry and expiry <= now),
        "summary": None if summary is None else msgspec.json.encode(summary).decode(),
        **admission_of(own.chart, own.trajectory),
    }

"""Brings patients' stored assessments, alerts and summaries up to date with their records.

`prepare` does the slow work while holding no lock. `lock` then checks that nobody has changed those patients
meanwhile, and `store` writes the outcome in the same transaction as the records that caused it.
"""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, delete, select, update
from sqlalchemy.exc import DataError, IntegrityError, SQLAlchemyError

from wardwatch.adapters.monitor import unused
from wardwatch.adapters.monitor.alert_storage import store_alerts
from wardwatch.adapters.monitor.checkpoints import drop_checkpoints, store_checkpoints
from wardwatch.adapters.monitor.drift import admission_of
from wardwatch.adapters.monitor.events import Event, Routes, enqueue
from wardwatch.adapters.monitor.scoring import ModelScores, Occasion, Scorer, Scores, patient_row
from wardwatch.adapters.monitor.stored_assessments import Announcer, AssessmentChanges, changed_assessments
from wardwatch.adapters.presentation.patient_summary import summarize
from wardwatch.adapters.store import schema
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.queries import merged_into, new_revision
from wardwatch.engine.freshness import fresh_until
from wardwatch.engine.timeline.artefacts import CONFIRMED_AFTER
from wardwatch.engine.timeline.charts import Chart

log = logging.getLogger(__name__)

_LONGEST_MERGE_CHAIN = 8
_PATIENTS = schema.patients.c
_STATES = schema.model_states.c
_RECORDS = schema.records.c
UPDATE_PATIENT = update(schema.patients).where(_PATIENTS.id == bindparam("patient"))
_LOCK = (
    select(_PATIENTS.id, _PATIENTS.revision)
    .where(_PATIENTS.id.in_(bindparam("patients", expanding=True)))
    .order_by(_PATIENTS.id)
    .with_for_update()
)
_WAS_STALE = select(_STATES.stale).where(_STATES.patient == bindparam("patient"), _STATES.drives_alerts)
_DELETE_STATES = delete(schema.model_states).where(_STATES.patient == bindparam("patient"))
_STATE_COLUMNS = ("drives_alerts", "stale", "summary", "admission", "admission_time")
_SET_COLLECTED = update(schema.records).where(
    _RECORDS.patient == bindparam("owner"), _RECORDS.digest == bindparam("key")
)


@dataclass
class _Outcome:
    """All that is to be written for one patient."""

    scores: Scores
    assessments: AssessmentChanges
    # A row of `model_states` for each model.
    states: list[dict[str, Any]]
    # When the risk that drives the alerts goes stale.
    expiry: datetime | None
    # The rows of `unused_results` that count the results from after the stay.
    refused_rows: list[dict[str, Any]]


@dataclass
class Rescoring:
    """One round of rescoring, worked out and not yet stored."""

    occasion: Occasion
    patients: set[str]
    # These also hold the patients who are linked to the above. A failure is the name of its error.
    outcomes: dict[str, _Outcome] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


class _Affected(NamedTuple):
    """The other patients whom one patient's rescoring concerns."""

    # A merge with these, or its undoing, is not settled until they are rescored after this one.
    by_merge: Collection[str] = ()
    # A stay was moved to or from these, so they share records with this one.
    by_move: Collection[str] = ()


class Rescorer:
    """Works out and stores what follows from patients' records. One patient's failure costs nobody else anything."""

    def __init__(self, database: Database, scorer: Scorer, routes: Routes, announcers: Sequence[Announcer]) -> None:
        self._database = database
        self._scorer = scorer
        self._routes = routes
        self._announcers = announcers

    def prepare(self, connection: Connection, patients: Iterable[str], occasion: Occasion) -> Rescoring:
        """Score these patients, and those whom merges and moved stays tie to them. It writes nothing."""
        rescoring = Rescoring(occasion, set(patients))
        linked: dict[str, set[str]] = {patient: set() for patient in rescoring.patients}
        waiting = set(linked)
        while waiting:
            patient = waiting.pop()
            outcome = self._try(connection, rescoring, patient, linked[patient])
            family = set(outcome.scores.revisions) if outcome else {patient}
            linked[patient] |= family - {patient}
            for member in family - {patient}:
                if member not in linked or not family - {member} <= linked[member]:
                    linked.setdefault(member, set()).update(family - {member})
                    waiting.add(member)
        return rescoring

    def _try(self, connection: Connection, rescoring: Rescoring, patient: str, others: set[str]) -> _Outcome | None:
        rescoring.outcomes.pop(patient, None)
        try:
            scores = self._scorer.score(connection, patient, rescoring.occasion, others)
            rescoring.outcomes[patient] = self._outcome(connection, scores, rescoring.occasion.now)
        except SQLAlchemyError:
            raise
        except Exception as error:
            rescoring.failures[patient] = type(error).__name__
        return rescoring.outcomes.get(patient)

    def _outcome(self, connection: Connection, scores: Scores, now: datetime) -> _Outcome:
        settings = self._scorer.settings
        expiries = [fresh_until(own.trajectory, settings) for own in scores.by_model]
        oldest = now - timedelta(days=settings.ward.keep_unused_days)
        is_member = scores.by_model[0].eligibility.is_member
        return _Outcome(
            scores=scores,
            assessments=changed_assessments(connection, scores, self._announcers, now),
            states=[_state(scores, own, expiry, now) for own, expiry in zip(scores.by_model, expiries, strict=True)],
            expiry=expiries[0],
            refused_rows=unused.after_the_stay(scores.chart, settings.analytes, oldest, now) if is_member else [],
        )

    def lock(self, connection: Connection, rescoring: Rescoring) -> bool:
        """Lock the patients until the transaction ends, and say whether they are still as they were read."""
        read = [pair for outcome in rescoring.outcomes.values() for pair in outcome.scores.revisions.items()]
        patients = sorted({*rescoring.patients, *rescoring.failures, *(name for name, _ in read)})
        if not patients:
            return True
        now = rescoring.occasion.now.timestamp()
        with_news = rescoring.occasion.changes.patients
        if with_news:
            rows = [{"id": patient, "changed": now} for patient in sorted(with_news)]
            connection.execute(self._database.upsert(schema.patients, "changed"), rows)
        if without_news := [{"id": patient, "changed": now} for patient in patients if patient not in with_news]:
            connection.execute(self._database.upsert(schema.patients, "id"), without_news)
        revisions = {row.id: row.revision for row in connection.execute(_LOCK, {"patients": patients})}
        return all(revisions[name] == revision for name, revision in read)

    def store(self, connection: Connection, rescoring: Rescoring) -> set[str]:
        """Write a rescoring that `lock` has approved, and return the patients who were rescored."""
        done: set[str] = set()
        waiting = rescoring.patients
        for _ in range(_LONGEST_MERGE_CHAIN):
            done |= waiting
            affected = [self._store_or_fail(connection, rescoring, patient) for patient in sorted(waiting)]
            waiting = {other for each in affected for other in each.by_merge}
            waiting |= {other for each in affected for other in each.by_move} - done
        return done

    def _store_or_fail(self, connection: Connection, rescoring: Rescoring, patient: str) -> _Affected:
        failure = rescoring.failures.get(patient)
        if outcome := rescoring.outcomes.get(patient):
            try:
                with connection.begin_nested():
                    return self._store_patient(connection, outcome, rescoring.occasion)
            except Exception as error:
                if isinstance(error, SQLAlchemyError) and not isinstance(error, DataError | IntegrityError):
                    raise
                failure = type(error).__name__
        # The error's message may hold patient data, so only its kind is kept.
        log.error("A patient could not be rescored, and will be tried again: %s", failure)
        row = {"patient": patient, "failure": failure or "not scored", "revision": new_revision()}
        connection.execute(UPDATE_PATIENT, row)
        drop_checkpoints(connection, patient)
        return _Affected()

    def _store_patient(self, connection: Connection, outcome: _Outcome, occasion: Occasion) -> _Affected:
        scores = outcome.scores
        patient = scores.row.id
        now = occasion.now
        # This must come first, since a review reads the assessments that were stored before.
        affected = _Affected() if scores.is_alone else self._settle_merges(connection, scores, occasion)
        outcome.assessments.write(connection, now)
        events = [*outcome.assessments.events, *store_alerts(connection, scores.stored_alerts, scores.alerts)]
        # A patient who is part of a merge may be stored again in this transaction.
        outcome.assessments = AssessmentChanges()
        is_stale = outcome.states[0]["stale"] and scores.in_hospital and not occasion.is_history
        if is_stale and not connection.scalar(_WAS_STALE, {"patient": patient}):
            last = next(each for each in reversed(scores.by_model[0].trajectory) if not each.is_bedside_only)
            events.append(Event(f"stale-{last.id}", "risk.stale", patient, {"since": outcome.expiry}))
        self._store_states(connection, outcome)
        self._store_windows(connection, scores)
        is_whole = scores.by_model[0].checkpoint is None
        unused.count_after_the_stay(self._database, connection, patient, outcome.refused_rows, is_whole=is_whole)
        enqueue(connection, self._routes, events, now.timestamp())
        connection.execute(UPDATE_PATIENT, self._patient_columns(outcome, occasion))
        return affected

    def _settle_merges(self, connection: Connection, scores: Scores, occasion: Occasion) -> _Affected:
        """Note a linked patient's merges, and review their alerts, which those stored just before may have moved."""
        chart = scores.chart
        scores.row = row = patient_row(connection, chart.patient)
        newly_merged = _note_merges(connection, chart)
        members = merged_into(connection, row.id) if scores.linked else []
        # The store learns that a merge was undone only when that record is rescored, which may be after this one.
        unmerged = set() if chart.merged_into else set(members).difference(chart.merged_from)
        self._scorer.review_alerts(connection, scores, occasion, unmerged)
        by_merge = {*newly_merged, *unmerged, *filter(None, (chart.merged_into, row.merged_into))}
        return _Affected(by_merge, by_move=set(scores.linked).difference(chart.merged_from))

    def _store_states(self, connection: Connection, outcome: _Outcome) -> None:
        row = outcome.scores.row
        if row.revision is not None and row.indexed_with != self._scorer.settings_digest:
            # The patient was last scored with other settings, and so perhaps with other models.
            connection.execute(_DELETE_STATES, {"patient": row.id})
        connection.execute(self._database.upsert(schema.model_states, *_STATE_COLUMNS), outcome.states)

    def _store_windows(self, connection: Connection, scores: Scores) -> None:
        patient = scores.row.id
        if times := scores.collection_times:
            rows = [{"owner": patient, "key": digest, "collected": time} for digest, time in times.items()]
            connection.execute(_SET_COLLECTED, rows)
        if scores.by_model[0].checkpoint is None:
            drop_checkpoints(connection, patient)
        for own in scores.by_model:
            store_checkpoints(connection, patient, own.ward.model.name, own.new_checkpoints, after=own.start)

    def _patient_columns(self, outcome: _Outcome, occasion: Occasion) -> dict[str, Any]:
        scores = outcome.scores
        now = occasion.now
        is_news = scores.row.id in occasion.changes.patients
        open_alerts = [alert for alert in scores.alerts if alert.state == "open"]
        due = [outcome.expiry, *(alert.snoozed_until for alert in open_alerts)]
        trajectory = scores.by_model[0].trajectory
        if trajectory and trajectory[-1].bedside.unconfirmed:
            # A reading that no other follows must not wait for ever.
            changed = now.timestamp() if is_news else scores.row.changed or now.timestamp()
            due.append(datetime.fromtimestamp(changed, UTC) + CONFIRMED_AFTER)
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
            "settings_digest": self._scorer.settings_digest,
            "indexed_with": self._scorer.settings_digest if scores.is_alone else None,
            "failure": None,
        }


def _state(scores: Scores, own: ModelScores, expiry: datetime | None, now: datetime) -> dict[str, Any]:
    """Return a patient's row of `model_states` for one model."""
    trigger = own.ward.model.manifest.trigger
    summary = (
        summarize(own.chart, own.trajectory, expiry, site=own.ward.site, trigger=trigger)
        if scores.in_hospital
        else None
    )
    return {
        "patient": scores.row.id,
        "model": own.ward.model.name,
        "drives_alerts": own is scores.by_model[0],
        "stale": bool(expiry and expiry <= now),
        "summary": None if summary is None else msgspec.json.encode(summary).decode(),
        **admission_of(own.chart, own.trajectory),
    }


def _note_merges(connection: Connection, chart: Chart) -> list[str]:
    """Record the merges into a chart that the store does not know yet, and return the records that they merge."""
    if not chart.merged_from:
        return []
    query = select(_PATIENTS.id).where(_PATIENTS.id.in_(chart.merged_from), _PATIENTS.merged_into.is_(None))
    new = list(connection.scalars(query))
    for member in new:
        connection.execute(UPDATE_PATIENT, {"patient": member, "merged_into": chart.patient})
    return new

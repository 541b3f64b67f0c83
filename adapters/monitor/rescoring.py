"""Brings patients' stored assessments, alerts and summaries up to date with their records.

`prepare` does the slow work while holding no lock. `lock` then checks that nobody has changed those patients
meanwhile, and `store` writes the outcome in the same transaction as the records that caused it.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, delete, select, update
from sqlalchemy.exc import DataError, IntegrityError, SQLAlchemyError

from wardwatch.adapters.monitor import unused
from wardwatch.adapters.monitor.alert_storage import store_alerts
from wardwatch.adapters.monitor.checkpoints import drop_checkpoints, store_checkpoints
from wardwatch.adapters.monitor.drift import admission_of
from wardwatch.adapters.monitor.events import Event, Routes, enqueue
from wardwatch.adapters.monitor.recent_patients import RecentPatient, RecentPatients
from wardwatch.adapters.monitor.scores import ModelScores, Occasion, PatientRow, Scores, patient_rows
from wardwatch.adapters.monitor.scoring import Scorer
from wardwatch.adapters.monitor.stored_assessments import (
    Announcer,
    AssessmentChanges,
    changed_assessments,
    from_starts,
    write_assessments,
)
from wardwatch.adapters.monitor.stored_charts import RecordReader
from wardwatch.adapters.monitor.window_scoring import WindowScorer
from wardwatch.adapters.presentation.patient_summary import summarize
from wardwatch.adapters.store import schema
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.queries import merged_into, new_revision
from wardwatch.engine.freshness import fresh_until
from wardwatch.engine.timeline.artefacts import CONFIRMED_AFTER
from wardwatch.engine.timeline.charts import Chart

log = logging.getLogger(__name__)

_LONGEST_MERGE_CHAIN = 8
# A whole chart with more versions than this is not rebuilt while other patients' messages wait.
_QUICK_CHART = 300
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


class SlowPatientsError(Exception):
    """Some patients would hold up a round of rescoring that they share with others."""

    def __init__(self, patients: Collection[str]) -> None:
        super().__init__()
        self.patients = set(patients)


class _Affected(NamedTuple):
    """The other patients whom one patient's rescoring concerns."""

    # A merge with these, or its undoing, is not settled until they are rescored after this one.
    by_merge: Collection[str] = ()
    # A stay was moved to or from these, so they share records with this one.
    by_move: Collection[str] = ()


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
    # It is known once a linked patient has been stored.
    affected: _Affected = field(default_factory=_Affected)

    @property
    def patient(self) -> str:
        return self.scores.row.id


@dataclass
class Rescoring:
    """One round of rescoring, worked out and not yet stored."""

    occasion: Occasion
    patients: set[str]
    # These also hold the patients who are linked to the above. A failure is the name of its error.
    outcomes: dict[str, _Outcome] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


class Rescorer:
    """Works out and stores what follows from patients' records. One patient's failure costs nobody else anything."""

    def __init__(self, database: Database, scorer: Scorer, routes: Routes, announcers: Sequence[Announcer]) -> None:
        self._database = database
        self._scorer = scorer
        self._routes = routes
        self._announcers = announcers
        self._recent = RecentPatients()
        self._window_scorer = WindowScorer(scorer, self._recent)

    def prepare(self, connection: Connection, patients: Iterable[str], occasion: Occasion) -> Rescoring:
        """Score these patients, and those whom merges and moved stays tie to them. It writes nothing.

        Raises `SlowPatientsError` if the occasion is shared, and some of them would take long.
        """
        rescoring = Rescoring(occasion, set(patients))
        rows = patient_rows(connection, sorted(rescoring.patients))
        rescoring.outcomes = self._on_windows(connection, rows.values(), occasion)
        waiting = rescoring.patients - rescoring.outcomes.keys()
        if occasion.is_shared and (slow := [name for name in waiting if self._is_slow(connection, rows[name])]):
            raise SlowPatientsError(slow)
        linked: dict[str, set[str]] = {patient: set() for patient in rescoring.patients}
        while waiting:
            patient = waiting.pop()
            rows |= patient_rows(connection, {patient} - rows.keys())
            outcome = self._on_whole_chart(connection, rescoring, rows[patient], linked[patient])
            family = set(outcome.scores.revisions) if outcome else {patient}
            if occasion.is_shared and len(family) > 1:
                raise SlowPatientsError([patient])
            linked[patient] |= family - {patient}
            for member in family - {patient}:
                if member not in linked or not family - {member} <= linked[member]:
                    linked.setdefault(member, set()).update(family - {member})
                    waiting.add(member)
        return rescoring

    def _is_slow(self, connection: Connection, row: PatientRow) -> bool:
        if row.revision is None:
            return False
        may_be_linked = row.indexed_with is None
        return may_be_linked or RecordReader(connection).has_more_than(row.id, _QUICK_CHART)

    def _on_windows(
        self, connection: Connection, rows: Iterable[PatientRow], occasion: Occasion
    ) -> dict[str, _Outcome]:
        try:
            outcomes = self._outcomes(connection, self._window_scorer.score(connection, rows, occasion), occasion.now)
        except SQLAlchemyError:
            raise
        except Exception as error:
            # Scoring each whole chart by itself shows whose fault it is.
            log.warning("Some patients could not be scored together: %s", type(error).__name__)
            return {}
        return {outcome.scores.row.id: outcome for outcome in outcomes}

    def _on_whole_chart(
        self, connection: Connection, rescoring: Rescoring, row: PatientRow, others: set[str]
    ) -> _Outcome | None:
        rescoring.outcomes.pop(row.id, None)
        try:
            scores = self._scorer.score(connection, row, rescoring.occasion, others)
            (rescoring.outcomes[row.id],) = self._outcomes(connection, [scores], rescoring.occasion.now)
        except SQLAlchemyError:
            raise
        except Exception as error:
            rescoring.failures[row.id] = type(error).__name__
        return rescoring.outcomes.get(row.id)

    def _outcomes(self, connection: Connection, patients: Sequence[Scores], now: datetime) -> list[_Outcome]:
        assessments = changed_assessments(connection, patients, self._announcers, now)
        return [self._outcome(*pair, now) for pair in zip(patients, assessments, strict=True)]

    def _outcome(self, scores: Scores, assessments: AssessmentChanges, now: datetime) -> _Outcome:
        settings = self._scorer.settings
        expiries = [fresh_until(own.trajectory, settings) for own in scores.by_model]
        oldest = now - timedelta(days=settings.ward.keep_unused_days)
        is_member = scores.by_model[0].eligibility.is_member
        return _Outcome(
            scores=scores,
            assessments=assessments,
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
        alone = [own for own in rescoring.outcomes.values() if own.scores.is_alone]
        alone = sorted((own for own in alone if own.patient in rescoring.patients), key=attrgetter("patient"))
        done: set[str] = set()
        if len(alone) > 1 and not self._attempt(
            connection, partial(self._write, connection, alone, rescoring.occasion)
        ):
            done = {own.patient for own in alone}
        waiting = rescoring.patients - done
        for _ in range(_LONGEST_MERGE_CHAIN):
            done |= waiting
            affected = [self._store_or_fail(connection, rescoring, patient) for patient in sorted(waiting)]
            waiting = {other for each in affected for other in each.by_merge}
            waiting |= {other for each in affected for other in each.by_move} - done
        return done

    @staticmethod
    def _attempt(connection: Connection, write: Callable[[], None]) -> str:
        """Write all or nothing, and return the kind of error if the fault lay with what was written."""
        try:
            with connection.begin_nested():
                write()
        except Exception as error:
            if isinstance(error, SQLAlchemyError) and not isinstance(error, DataError | IntegrityError):
                raise
            # The error's message may hold patient data, so only its kind is kept.
            return type(error).__name__
        return ""

    def _store_or_fail(self, connection: Connection, rescoring: Rescoring, patient: str) -> _Affected:
        failure = rescoring.failures.get(patient, "not scored")
        if outcome := rescoring.outcomes.get(patient):
            failure = self._attempt(connection, partial(self._store_patient, connection, outcome, rescoring.occasion))
            if not failure:
                return outcome.affected
        log.error("A patient could not be rescored, and will be tried again: %s", failure)
        connection.execute(UPDATE_PATIENT, {"patient": patient, "failure": failure, "revision": new_revision()})
        drop_checkpoints(connection, patient)
        return _Affected()

    def _store_patient(self, connection: Connection, outcome: _Outcome, occasion: Occasion) -> None:
        if not outcome.scores.is_alone:
            # This must come first, since a review reads the assessments that were stored before.
            outcome.affected = self._settle_merges(connection, outcome.scores, occasion)
        self._write(connection, [outcome], occasion)
        # A patient who is part of a merge may be stored again in this transaction.
        outcome.assessments = AssessmentChanges()

    def _write(self, connection: Connection, outcomes: Sequence[_Outcome], occasion: Occasion) -> None:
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
        rows = [self._patient_columns(outcome, occasion) for outcome in outcomes]
        connection.execute(UPDATE_PATIENT, rows)
        for outcome, row in zip(outcomes, rows, strict=True):
            self._recent.put(outcome.patient, _as_recent(outcome, row["revision"]))

    def _settle_merges(self, connection: Connection, scores: Scores, occasion: Occasion) -> _Affected:
        """Note a linked patient's merges, and review their alerts, which those stored just before may have moved."""
        chart = scores.chart
        row = patient_rows(connection, [chart.patient])[chart.patient]
        # Locking has given a new record its row, which must not pass for one from before an upgrade.
        scores.row = row._replace(changed=scores.row.changed)
        newly_merged = _note_merges(connection, chart)
        members = merged_into(connection, row.id) if scores.linked else []
        # The store learns that a merge was undone only when that record is rescored, which may be after this one.
        unmerged = set() if chart.merged_into else set(members).difference(chart.merged_from)
        self._scorer.review_alerts(connection, scores, occasion, unmerged)
        by_merge = {*newly_merged, *unmerged, *filter(None, (chart.merged_into, row.merged_into))}
        return _Affected(by_merge, by_move=set(scores.linked).difference(chart.merged_from))

    def _store_states(self, connection: Connection, outcomes: Sequence[_Outcome]) -> None:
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
            after = own.start if own.window and not own.window.is_latest else None
            store_checkpoints(connection, patient, own.ward.model.name, own.new_checkpoints, after=after)

    def _patient_columns(self, outcome: _Outcome, occasion: Occasion) -> dict[str, Any]:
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


def _as_recent(outcome: _Outcome, revision: str) -> RecentPatient | None:
    """Return what the patient's next message can go on from, once the outcome is stored under a revision."""
    by_model = outcome.scores.by_model
    windows = {own.ward.model.name: own.next_window for own in by_model if own.next_window}
    if len(windows) < len(by_model):
        return None
    starts = {model: window.checkpoint.window.start for model, window in windows.items()}
    return RecentPatient(
        revision=revision,
        windows=list(windows.values()),
        alerts=outcome.scores.alerts,
        assessments=from_starts(outcome.assessments.current, starts),
    )


def _note_merges(connection: Connection, chart: Chart) -> list[str]:
    """Record the merges into a chart that the store does not know yet, and return the records that they merge."""
    if not chart.merged_from:
        return []
    query = select(_PATIENTS.id).where(_PATIENTS.id.in_(chart.merged_from), _PATIENTS.merged_into.is_(None))
    new = list(connection.scalars(query))
    for member in new:
        connection.execute(UPDATE_PATIENT, {"patient": member, "merged_into": chart.patient})
    return new

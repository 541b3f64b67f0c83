"""Brings patients' stored assessments, alerts and summaries up to date with their records.

`prepare` does the slow work while holding no lock. `lock` then checks that nobody has changed those patients
meanwhile, and `store` writes the outcome in the same transaction as the records that caused it.
"""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import Connection, select
from sqlalchemy.exc import DataError, IntegrityError, SQLAlchemyError

from wardwatch.adapters.monitor.checkpoints import drop_checkpoints
from wardwatch.adapters.monitor.events import Routes
from wardwatch.adapters.monitor.outcomes import Outcome, Outcomes
from wardwatch.adapters.monitor.scores import Occasion, PatientRow, Scores, patient_rows
from wardwatch.adapters.monitor.scoring import Scorer
from wardwatch.adapters.monitor.stored_assessments import (
    Announcer,
    AssessmentChanges,
)
from wardwatch.adapters.monitor.stored_charts import RecordReader
from wardwatch.adapters.monitor.window_scoring import WindowScorer
from wardwatch.adapters.store import schema
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.lists import is_among
from wardwatch.adapters.store.queries import UPDATE_PATIENT, merged_into, new_revision
from wardwatch.engine.timeline.charts import Chart

log = logging.getLogger(__name__)

_LONGEST_MERGE_CHAIN = 8
# A whole chart with more versions than this is not rebuilt while other patients' messages wait.
_QUICK_CHART = 300
_PATIENTS = schema.patients.c
_LOCK = (
    select(_PATIENTS.id, _PATIENTS.revision)
    .where(is_among(_PATIENTS.id, "patients"))
    .order_by(_PATIENTS.id)
    .with_for_update()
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
class Rescoring:
    """One round of rescoring, worked out and not yet stored."""

    occasion: Occasion
    patients: set[str]
    # These also hold the patients who are linked to the above. A failure is the name of its error.
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


class Rescorer:
    """Works out and stores what follows from patients' records. One patient's failure costs nobody else anything."""

    def __init__(self, database: Database, scorer: Scorer, routes: Routes, announcers: Sequence[Announcer]) -> None:
        self._database = database
        self._scorer = scorer
        self._window_scorer = WindowScorer(scorer)
        self._outcomes = Outcomes(database, scorer, routes, announcers)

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

    def _on_windows(self, connection: Connection, rows: Iterable[PatientRow], occasion: Occasion) -> dict[str, Outcome]:
        try:
            scores = self._window_scorer.score(connection, rows, occasion)
            outcomes = self._outcomes.of(connection, scores, occasion.now)
        except SQLAlchemyError:
            raise
        except Exception as error:
            # Scoring each whole chart by itself shows whose fault it is.
            log.warning("Some patients could not be scored together: %s", type(error).__name__)
            return {}
        return {outcome.patient: outcome for outcome in outcomes}

    def _on_whole_chart(
        self, connection: Connection, rescoring: Rescoring, row: PatientRow, others: set[str]
    ) -> Outcome | None:
        rescoring.outcomes.pop(row.id, None)
        try:
            scores = self._scorer.score(connection, row, rescoring.occasion, others)
            (rescoring.outcomes[row.id],) = self._outcomes.of(connection, [scores], rescoring.occasion.now)
        except SQLAlchemyError:
            raise
        except Exception as error:
            rescoring.failures[row.id] = type(error).__name__
        return rescoring.outcomes.get(row.id)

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
        done = self._store_unlinked(connection, rescoring)
        waiting = rescoring.patients - done
        for _ in range(_LONGEST_MERGE_CHAIN):
            done |= waiting
            affected = [self._store_or_fail(connection, rescoring, patient) for patient in sorted(waiting)]
            waiting = {other for each in affected for other in each.by_merge}
            waiting |= {other for each in affected for other in each.by_move} - done
        return done

    def _store_unlinked(self, connection: Connection, rescoring: Rescoring) -> set[str]:
        """Write at once for all who are tied to nobody else, and return them. After a fault, nobody is written."""
        outcomes = (rescoring.outcomes.get(patient) for patient in sorted(rescoring.patients))
        unlinked = [outcome for outcome in outcomes if outcome and outcome.scores.is_alone]
        if not unlinked:
            return set()
        try:
            with connection.begin_nested():
                self._outcomes.write(connection, unlinked, rescoring.occasion)
        except Exception as error:
            if _is_fault_of_database(error):
                raise
            return set()
        return {outcome.patient for outcome in unlinked}

    def _store_or_fail(self, connection: Connection, rescoring: Rescoring, patient: str) -> _Affected:
        failure = rescoring.failures.get(patient, "not scored")
        if outcome := rescoring.outcomes.get(patient):
            try:
                with connection.begin_nested():
                    return self._store_patient(connection, outcome, rescoring.occasion)
            except Exception as error:
                if _is_fault_of_database(error):
                    raise
                failure = type(error).__name__
        # The error's message may hold patient data, so only its kind is kept.
        log.error("A patient could not be rescored, and will be tried again: %s", failure)
        connection.execute(UPDATE_PATIENT, {"patient": patient, "failure": failure, "revision": new_revision()})
        drop_checkpoints(connection, patient)
        return _Affected()

    def _store_patient(self, connection: Connection, outcome: Outcome, occasion: Occasion) -> _Affected:
        # This must come first, since a review reads the assessments that were stored before.
        affected = _Affected() if outcome.scores.is_alone else self._settle_merges(connection, outcome.scores, occasion)
        self._outcomes.write(connection, [outcome], occasion)
        # A patient who is part of a merge may be stored again in this transaction.
        outcome.assessments = AssessmentChanges()
        return affected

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


def _is_fault_of_database(error: Exception) -> bool:
    """Say whether an error would have come whichever patient was being written."""
    return isinstance(error, SQLAlchemyError) and not isinstance(error, DataError | IntegrityError)


def _note_merges(connection: Connection, chart: Chart) -> list[str]:
    """Record the merges into a chart that the store does not know yet, and return the records that they merge."""
    if not chart.merged_from:
        return []
    query = select(_PATIENTS.id).where(_PATIENTS.id.in_(chart.merged_from), _PATIENTS.merged_into.is_(None))
    new = list(connection.scalars(query))
    for member in new:
        connection.execute(UPDATE_PATIENT, {"patient": member, "merged_into": chart.patient})
    return new

"""Scores patients on a window of their stay that starts at a checkpoint, many patients in one batch.

A patient is left out if their whole chart is needed: after a merge, a moved or changed stay, a diagnosis, new settings,
a very late result, or a correction of what raised an alert.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from sqlalchemy import Connection

from wardwatch.adapters.monitor.alert_storage import gather_alerts
from wardwatch.adapters.monitor.checkpoints import latest_checkpoint
from wardwatch.adapters.monitor.collection_times import meet_a_withdrawal
from wardwatch.adapters.monitor.page_stops import stop_in_force, with_sent_pages_held
from wardwatch.adapters.monitor.scores import (
    LoadedWindow,
    ModelScores,
    Occasion,
    PatientRow,
    Scores,
)
from wardwatch.adapters.monitor.scoring import Scorer
from wardwatch.adapters.monitor.stored_charts import RecordReader
from wardwatch.engine.alerts import Alert, Course
from wardwatch.engine.alerts.progress import EvidenceSince, Progress, review_from
from wardwatch.engine.timeline.windows import circumstances
from wardwatch.engine.times import microseconds
from wardwatch.engine.ward import Ward

# With this many results behind a patient's alerts, their whole chart is read.
_MOST_EVIDENCE = 2000


@dataclass
class _Loaded:
    """What is read of one patient, and the scores of each model as they are made."""

    row: PatientRow
    windows: list[LoadedWindow]
    alerts: list[Alert]
    by_model: list[ModelScores] = field(default_factory=list)


class _StoredEvidence:
    """A window's evidence. An alert may rest on earlier results too, which are read once a review asks for them."""

    def __init__(self, scorer: Scorer, reader: RecordReader, scores: ModelScores, progress: Progress) -> None:
        self._scorer = scorer
        self._reader = reader
        self._scores = scores
        self._progress = progress
        self._versions = scores.versions
        self._loaded: set[str] = set()
        self.current = EvidenceSince(scores.chart, progress)
        self.is_too_large = False

    def load_what_was_asked(self) -> bool:
        """Say whether the evidence has grown, so that the review must be done again."""
        sources = self.current.asked - self._loaded
        if not sources:
            return False
        self._loaded |= sources
        stored = self._reader.stored_behind(sources, most=_MOST_EVIDENCE)
        self.is_too_large = len(stored) == _MOST_EVIDENCE
        known = {version.digest for version in self._versions}
        lacking = [version for version in stored if version.digest not in known]
        if self.is_too_large or not lacking:
            return False
        self._versions = [*lacking, *self._versions]
        patient = self._scores.chart.patient
        charts = self._scorer.new_charts()
        self._reader.add(charts, self._versions)
        charts.add_draws(patient, self._scores.checkpoint.window.draws if self._scores.checkpoint else ())
        self.current = EvidenceSince(charts.chart(patient), self._progress)
        return True


class WindowScorer:
    """It only reads, and gives what `Scorer` would give from the whole chart."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    def score(self, connection: Connection, rows: Iterable[PatientRow], occasion: Occasion) -> list[Scores]:
        """Return the scores of those patients for whom a window is enough."""
        if occasion.needs_whole_charts:
            return []
        reader = RecordReader(connection, occasion.changes.versions)
        patients = [loaded for row in rows if (loaded := self._load(connection, reader, row, occasion))]
        for position, ward in enumerate(self._scorer.wards):
            self._assess(reader, patients, ward, position)
            patients = [each for each in patients if len(each.by_model) > position]
        return [scores for each in patients if (scores := self._with_alerts(reader, each, occasion))]

    def _load(
        self, connection: Connection, reader: RecordReader, row: PatientRow, occasion: Occasion
    ) -> _Loaded | None:
        earliest = occasion.changes.earliest(row.id, microseconds(occasion.now))
        if earliest is None or not row.indexed_with == row.settings_digest == self._scorer.settings_digest:
            return None
        windows = []
        for ward in self._scorer.wards:
            if not (checkpoint := latest_checkpoint(connection, row.id, ward.model, earliest)):
                return None
            windows.append(LoadedWindow(checkpoint, reader.stored_in(row.id, checkpoint.window)))
        return _Loaded(row, windows, gather_alerts(connection, [row.id], departed=(), former_survivor=None).alerts)

    def _assess(self, reader: RecordReader, patients: list[_Loaded], ward: Ward, position: int) -> None:
        """Add one model's scores to each patient whose window it can use."""
        charts = self._scorer.new_charts()
        usable = []
        for patient in patients:
            name = patient.row.id
            window = patient.windows[position]
            versions = reader.with_new(name, window.versions)
            reader.add(charts, versions)
            charts.add_draws(name, window.checkpoint.window.draws)
            if not meet_a_withdrawal(reader.unwritten[name], versions):
                usable.append((patient, window, versions))
        usable = [each for each in usable if len(charts.linked_to(each[0].row.id)) == 1]
        if not usable:
            return
        batch = charts.batch([patient.row.id for patient, _, _ in usable])
        table = ward.table(batch)
        ends = table.panels.groups.last.tolist()
        for (patient, window, versions), chart in zip(usable, batch, strict=True):
            checkpoint = window.checkpoint
            if circumstances(chart) == checkpoint.circumstances:
                # The panels before the window are there only for their values.
                rows = (row for row in table.rows_of(chart) if ends[row] >= checkpoint.window.start)
                assessments = [*checkpoint.assessments, *map(table.assessment, rows)]
                eligibility = self._scorer.eligibility(chart, assessments, patient.row, patient.row.listed)
                patient.by_model.append(ModelScores(ward, chart, versions, eligibility, window))

    def _with_alerts(self, reader: RecordReader, patient: _Loaded, occasion: Occasion) -> Scores | None:
        row = patient.row
        first = patient.by_model[0]
        progress = patient.windows[0].checkpoint.progress
        is_silent = occasion.finds_monitor_silent(row, first)
        if first.eligibility.is_member != row.scored or not progress or (is_silent and not first.recomputed):
            return None
        in_hospital = self._scorer.is_watched(first, row.listed)
        stop = stop_in_force(first.chart, [row.page_stop], occasion.now)
        evidence = _StoredEvidence(self._scorer, reader, first, progress)
        while True:
            course = Course(
                first.chart,
                first.recomputed,
                self._scorer.settings,
                evidence=evidence.current,
                past=progress.past,
                is_monitor_silent=is_silent,
            )
            alerts = review_from(
                progress,
                self._scorer.settings.alerts,
                patient.alerts,
                course,
                occasion.now,
                in_hospital=in_hospital,
                quiet=occasion.is_history,
                retracted=occasion.changes.retracted,
                paging=self._scorer.paging(first.chart, stop),
            )
            if not evidence.load_what_was_asked():
                break
        if alerts is None or evidence.is_too_large:
            return None
        scores = Scores(
            row=row,
            revisions={row.id: row.revision},
            by_model=patient.by_model,
            in_hospital=in_hospital,
            stored_alerts=patient.alerts,
            alerts=with_sent_pages_held(alerts, stop),
            page_stop=stop,
        )
        self._scorer.add_checkpoints(scores, course, occasion.now, progress)
        return scores

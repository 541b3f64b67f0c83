"""Scores one patient from their stored records. It only reads, so nobody waits for it.

A new measurement is scored on a window that starts at a checkpoint. Anything else rebuilds the whole chart: a merge,
a moved or changed stay, a diagnosis, new settings, a very late result, and any change in the patient's alerts.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from math import inf
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, bindparam, select

from wardwatch.adapters.monitor import checkpoints
from wardwatch.adapters.monitor.alert_storage import gather_alerts, judged_until
from wardwatch.adapters.monitor.checkpoints import HOUR, Checkpoint, SavedAssessment, SavedProgress
from wardwatch.adapters.monitor.drift import first_assessments
from wardwatch.adapters.monitor.new_versions import Changes, readings_of
from wardwatch.adapters.monitor.stored_charts import RecordReader, Version
from wardwatch.adapters.presentation.patient_summary import COURSE_PANELS
from wardwatch.adapters.settings import Settings
from wardwatch.adapters.store import codec, schema
from wardwatch.engine.alerts import RULES_VERSION, Alert, Course, review
from wardwatch.engine.alerts.policy import Paging
from wardwatch.engine.alerts.progress import Progress, alerts_stay_as_they_are, progress_at
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.eligibility import Cohort, Eligibility, eligibility
from wardwatch.engine.errors import SettingsError
from wardwatch.engine.models.model import Model
from wardwatch.engine.records import Entry, OrderWithdrawal, Result
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.artefacts import CONFIRMED_AFTER
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.filing import Charts
from wardwatch.engine.timeline.orders import WithdrawalIndex
from wardwatch.engine.timeline.validation import ResultValidator
from wardwatch.engine.timeline.windows import Windows, can_be_found_by_time, circumstances, collection_time
from wardwatch.engine.times import from_microseconds, microseconds
from wardwatch.engine.ward import Ward

# A checkpoint is worth writing once it spares each later message this many results.
RESULTS_PER_CHECKPOINT = 40
# The checkpoints of a rebuilt chart lie this far before its newest result, so that late results find one too.
_CHECKPOINT_AGES = (24 * HOUR, 6 * HOUR, 0)
# A window of more periods than this is no quicker than the whole chart.
_MOST_PERIODS = 100

_PATIENTS = schema.patients.c


class PatientRow(NamedTuple):
    """The columns of a patient's row that scoring depends on. The defaults are those of a new patient."""

    id: str
    revision: str | None = None
    listed: bool = False
    scored: bool = False
    merged_into: str | None = None
    settings_digest: str | None = None
    indexed_with: str | None = None
    failure: str | None = None
    # When they last had a new record.
    changed: float | None = None

    @property
    def is_from_before_upgrade(self) -> bool:
        """Whether an earlier release stored this patient, and this one has not yet tried to score them."""
        return self.changed is not None and self.settings_digest is None and self.failure is None


_ROW = select(*(_PATIENTS[name] for name in PatientRow._fields)).where(_PATIENTS.id == bindparam("patient"))


def patient_row(connection: Connection, patient: str) -> PatientRow:
    """Return a patient's row, or the row that they would start with."""
    row = connection.execute(_ROW, {"patient": patient}).first()
    return PatientRow(*row) if row else PatientRow(patient)


@dataclass
class Occasion:
    """What one round of rescoring has in common."""

    now: datetime
    # History is being loaded, so nobody is paged.
    is_history: bool = False
    changes: Changes = field(default_factory=Changes)


@dataclass
class ModelScores:
    """What one model makes of a patient's chart, or of a window of it."""

    ward: Ward
    chart: Chart
    versions: list[Version]
    eligibility: Eligibility
    # Where the window starts, or None for the whole chart.
    checkpoint: Checkpoint | None = None
    new_checkpoints: list[Checkpoint] = field(default_factory=list)

    @property
    def start(self) -> int | None:
        return self.checkpoint.window.start if self.checkpoint else None

    @property
    def trajectory(self) -> list[PanelAssessment]:
        """The assessments that count. For a window, only a few of those before it are here."""
        return self.eligibility.assessments

    @property
    def recomputed(self) -> list[PanelAssessment]:
        """Those that were worked out just now."""
        return self.trajectory[len(self.checkpoint.assessments) :] if self.checkpoint else self.trajectory


@dataclass
class Scores:
    """What the ward makes of one patient."""

    row: PatientRow
    # The revision of each patient whose records were read. The scores hold while these are unchanged.
    revisions: dict[str, str | None]
    # The first model's drive the alerts.
    by_model: list[ModelScores]
    in_hospital: bool
    # Those whom this patient's records tie them to, by a merge or a moved stay.
    linked: list[str] = field(default_factory=list)
    # As they are stored, and as they should now stand. A linked patient's are reviewed as they are stored.
    stored_alerts: list[Alert] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    # Each result's `collected` by digest, where it has been worked out afresh.
    collection_times: dict[str, int | None] = field(default_factory=dict)

    @property
    def chart(self) -> Chart:
        return self.by_model[0].chart

    @property
    def is_alone(self) -> bool:
        """Whether no other patient's records or alerts bear on this one."""
        return len(self.revisions) == 1


class Scorer:
    """It holds nothing about any patient, so memory stays flat and any replica can take any patient."""

    def __init__(self, settings: Settings, models: Sequence[Model]) -> None:
        if len({model.name for model in models}) < len(models):
            raise SettingsError("two of the ward's models have the same name")
        self.settings = settings
        self.validator = ResultValidator(settings)
        self._cohort = Cohort.of(settings.ward)
        self._wards = [
            Ward(
                model, settings, every_measurement=model is models[0], within_population=self._cohort.within_population
            )
            for model in models
        ]
        decisive = (settings.model_dump(include={*Site.model_fields, "alerts"}), self._cohort, RULES_VERSION)
        # It stands for all that stored scores were made with.
        self.settings_digest = codec.digest(repr((models, decisive)).encode())

    def _charts(self) -> Charts:
        return Charts(self.settings, self.validator)

    def chart(self, connection: Connection, patient: str) -> Chart:
        """Return a patient's whole chart."""
        charts = self._charts()
        RecordReader(connection).add_linked(charts, [patient])
        return charts.chart(patient)

    def score(self, connection: Connection, patient: str, occasion: Occasion, others: Collection[str] = ()) -> Scores:
        """Score a patient as they will be once the occasion's changes are written.

        `others` are patients who are known to be linked to this one, although the store may not say so yet.
        """
        # The revision is read first, so that it is out of date if anything else that is read is.
        row = patient_row(connection, patient)
        reader = RecordReader(connection, occasion.changes.versions)
        windowed = None if others else self._on_windows(connection, reader, row, occasion)
        return windowed or self._on_whole_chart(connection, reader, row, occasion, others)

    def _on_windows(
        self, connection: Connection, reader: RecordReader, row: PatientRow, occasion: Occasion
    ) -> Scores | None:
        """Return the scores from each model's window, or None if the whole chart is needed."""
        earliest = occasion.changes.earliest_change(row.id, microseconds(occasion.now))
        if earliest is None or row.indexed_with != self.settings_digest:
            return None
        found = [checkpoints.latest_checkpoint(connection, row.id, ward.model.name, earliest) for ward in self._wards]
        if None in found:
            return None
        alerts = gather_alerts(connection, [row.id], departed=(), former_survivor=None).alerts
        premises = checkpoints.premises_of(self.settings_digest, alerts)
        by_model = []
        for ward, checkpoint in zip(self._wards, found, strict=True):
            if not checkpoint or checkpoint.premises != premises:
                return None
            if not (own := self._on_window(reader, row, ward, checkpoint)):
                return None
            by_model.append(own)
        first = by_model[0]
        if first.eligibility.is_member != row.scored or not (first.checkpoint and first.checkpoint.progress):
            return None
        progress = first.checkpoint.progress.restored(first.ward.model, alerts)
        is_silent = _is_monitor_silent(row, occasion)
        course = Course(first.chart, first.recomputed, self.settings, past=progress.past, is_monitor_silent=is_silent)
        in_hospital = self._is_watched(first, row.listed)
        is_settled = alerts_stay_as_they_are(
            progress,
            self.settings.alerts,
            alerts,
            course,
            occasion.now,
            in_hospital=in_hospital,
            retracted=occasion.changes.retracted,
            paging=self._paging(first.chart),
        )
        if not is_settled:
            return None
        scores = Scores(row, {row.id: row.revision}, by_model, in_hospital, stored_alerts=alerts, alerts=alerts)
        self._add_checkpoints(scores, course, occasion.now, progress)
        return scores

    def _on_window(
        self, reader: RecordReader, row: PatientRow, ward: Ward, checkpoint: Checkpoint
    ) -> ModelScores | None:
        versions = reader.window(row.id, checkpoint.window)
        charts = self._charts()
        reader.add(charts, versions)
        if len(charts.linked_to(row.id)) > 1 or _meet_a_withdrawal(reader.unwritten[row.id], versions):
            return None
        charts.add_draws(row.id, checkpoint.window.draws)
        chart = charts.chart(row.id)
        if circumstances(chart) != checkpoint.circumstances:
            return None
        assessments = [each.restored(ward.model) for each in checkpoint.assessments]
        # The panels before the window are there only for their values, and are not scored.
        rows = np.flatnonzero(ward.timeline.table(chart.batch).groups.last >= checkpoint.window.start).tolist()
        assessments += (ward.table(chart.batch).assessment(row) for row in rows)
        return ModelScores(ward, chart, versions, self._eligibility(chart, assessments, row, row.listed), checkpoint)

    def _on_whole_chart(
        self, connection: Connection, reader: RecordReader, row: PatientRow, occasion: Occasion, others: Collection[str]
    ) -> Scores:
        rows = {row.id: row} | {other: patient_row(connection, other) for other in sorted(others) if other != row.id}
        while True:
            charts = self._charts()
            versions = reader.add_linked(charts, list(rows))
            if versions.keys() == rows.keys():
                break
            # The records of those who turned out to be linked must be read again, after their revisions.
            rows |= {other: patient_row(connection, other) for other in versions.keys() - rows.keys()}
        chart = charts.chart(row.id)
        # A list may go on naming a patient by the record that they had before a merge, or before their stay moved.
        names = {row.id, *chart.merged_from, *(stay.moved_from for stay in chart.stays.records)}
        is_listed = any(each.listed for each in rows.values() if each.id in names)
        by_model = [
            ModelScores(ward, chart, versions[row.id], self._eligibility(chart, ward.assess(chart), row, is_listed))
            for ward in self._wards
        ]
        scores = Scores(
            row=row,
            revisions={name: each.revision for name, each in rows.items()},
            by_model=by_model,
            in_hospital=self._is_watched(by_model[0], is_listed),
            linked=charts.linked_to(row.id)[1:],
        )
        if scores.is_alone:
            if row.revision is not None and (row.indexed_with != self.settings_digest or _is_split(versions[row.id])):
                self._index_afresh(scores)
            course = self.review_alerts(connection, scores, occasion)
            self._add_checkpoints(scores, course, occasion.now)
        return scores

    def _eligibility(
        self, chart: Chart, assessments: Sequence[PanelAssessment], row: PatientRow, is_listed: bool
    ) -> Eligibility:
        if chart.merged_into:
            return Eligibility(is_member=False, assessments=[], in_hospital=False)
        # A patient who is taken off the list keeps their scores.
        return eligibility(self._cohort, chart, assessments, is_listed=is_listed or row.scored)

    def _is_watched(self, scores: ModelScores, is_listed: bool) -> bool:
        return scores.eligibility.in_hospital and (is_listed or not self._cohort.by_list)

    def _paging(self, chart: Chart) -> Paging:
        ward, _ = chart.stays.location()
        return self.settings.alerts.paging_on(ward)

    def review_alerts(
        self, connection: Connection, scores: Scores, occasion: Occasion, unmerged: Collection[str] = ()
    ) -> Course:
        """Give the scores of a whole chart their alerts, and return the course that those were judged by.

        `unmerged` are the records whose merge into this one has just been undone.
        """
        row = scores.row
        chart = scores.chart
        trajectory = scores.by_model[0].trajectory
        course = Course(chart, trajectory, self.settings, is_monitor_silent=_is_monitor_silent(row, occasion))
        if chart.merged_into and row.merged_into in (None, chart.merged_into):
            # The survivor is rescored next, and takes the alerts over.
            scores.stored_alerts = scores.alerts = []
            return course
        held = gather_alerts(connection, [row.id, *chart.merged_from], unmerged, former_survivor=row.merged_into)
        scores.stored_alerts = held.stored
        scores.alerts = held.alerts
        if chart.merged_into:
            return course
        history_until = held.history_until
        if held.alerts and row.settings_digest != self.settings_digest:
            history_until = judged_until(connection, row.id, trajectory, held.alerts[-1], occasion.now)
        scores.alerts = review(
            self.settings.alerts,
            held.alerts,
            course,
            occasion.now,
            in_hospital=scores.in_hospital,
            quiet=occasion.is_history,
            retracted=occasion.changes.retracted,
            history_until=history_until,
            next_number=held.next_number,
            paging=self._paging(chart),
            stored_until=_stored_until(row, course, occasion),
        )
        return course

    def _index_afresh(self, scores: Scores) -> None:
        """Work out each result's collection time again, since a new time zone or map of codes may have changed it."""
        versions = scores.by_model[0].versions
        entries = [version.record for version in versions if isinstance(version.record, Entry)]
        times = dict.fromkeys(map(id, entries))
        times |= {key: collection_time(own) for key, own in readings_of(self.validator, entries).items()}
        for same_id in _by_id(entries).values():
            if not can_be_found_by_time(same_id, [times[id(each)] for each in same_id], self.validator.known_content):
                times.update(dict.fromkeys(map(id, same_id)))
        for position, version in enumerate(versions):
            if isinstance(version.record, Entry):
                time = times[id(version.record)]
                scores.collection_times[version.digest] = time
                versions[position] = version._replace(collected=time)

    def _add_checkpoints(self, scores: Scores, course: Course, now: datetime, earlier: Progress | None = None) -> None:
        if not (scores.in_hospital or scores.chart.stays.ongoing()):
            return
        for own in scores.by_model:
            is_first = own is scores.by_model[0]
            for windows, start in _worthwhile_starts(own, microseconds(now)):
                time = from_microseconds(start)
                progress = is_first and progress_at(time, self.settings.alerts, scores.alerts, course, now, earlier)
                if is_first and not progress:
                    continue
                window = windows.starting_at(start)
                if len(window.earlier) > _MOST_PERIODS:
                    continue
                before = [each for each in own.trajectory if each.time and each.time < time]
                checkpoint = Checkpoint(
                    window=window,
                    premises=checkpoints.premises_of(self.settings_digest, scores.alerts),
                    circumstances=circumstances(own.chart),
                    assessments=[SavedAssessment.of(each) for each in _worth_keeping(before)],
                    progress=SavedProgress.of(progress) if progress else None,
                )
                own.new_checkpoints.append(checkpoint)


def _is_monitor_silent(row: PatientRow, occasion: Occasion) -> bool:
    """Say whether nothing has come for so long that a monitor's last readings count without being repeated."""
    if row.changed is None or row.id in occasion.changes.patients:
        return False
    return occasion.now.timestamp() - row.changed >= CONFIRMED_AFTER.total_seconds()


def _stored_until(row: PatientRow, course: Course, occasion: Occasion) -> datetime | None:
    """Return the time of the last observation that an earlier release stored, at the first scoring since."""
    if not row.is_from_before_upgrade:
        return None
    arrived = (version.collected for patient, version in occasion.changes.versions if patient == row.id)
    first_new = min((time for time in arrived if time is not None), default=inf)
    return max((each.time for each in course.observations if microseconds(each.time) < first_new), default=None)


def _worthwhile_starts(scores: ModelScores, now: int) -> list[tuple[Windows, int]]:
    """Return the times for new checkpoints, oldest first, each with the chart's windows."""
    previous = scores.start
    collected = (version.collected for version in scores.versions if version.collected is not None)
    times = np.sort([time for time in collected if time <= now and (previous is None or time >= previous)])
    if not len(times) or times.searchsorted(times[-1]) < RESULTS_PER_CHECKPOINT:
        return []
    if any(each.time is None for each in scores.trajectory) or _has_withdrawn_draws(scores.versions):
        return []
    always_loaded = {version.record.id for version in scores.versions if version.collected is None}
    windows = Windows(scores.ward.timeline, scores.chart, always_loaded)
    starts = []
    spared = 0
    for age in _CHECKPOINT_AGES:
        start = windows.start_for(int(times[-1]) - age)
        if times.searchsorted(start) - spared >= RESULTS_PER_CHECKPOINT:
            spared = int(times.searchsorted(start))
            starts.append((windows, start))
    return starts


def _worth_keeping(assessments: Sequence[PanelAssessment]) -> list[PanelAssessment]:
    """Return the assessments that a summary or the watch on drift may use, whatever comes after them."""
    recent_risks = [each for each in assessments if each.band][-COURSE_PANELS:]
    last_of_model = [each for each in assessments if not each.is_bedside_only][-1:]
    kept = {each.id for each in (*first_assessments(assessments), *recent_risks, *last_of_model, *assessments[-1:])}
    return [each for each in assessments if each.id in kept]


def _by_id(entries: Collection[Entry]) -> dict[str, list[Entry]]:
    by_id = defaultdict(list)
    for entry in entries:
        by_id[entry.id].append(entry)
    return by_id


def _is_split(versions: Collection[Version]) -> bool:
    """Say whether a result has versions both with and without a collection time, as when a new one entangles it."""
    timeless = {each.record.id for each in versions if each.collected is None and isinstance(each.record, Entry)}
    return any(each.collected is not None and each.record.id in timeless for each in versions)


def _near_withdrawals(versions: Collection[Version], among: Collection[Version]) -> list[Result]:
    """Return the results that are found by time, and share an order number with the withdrawal of a whole order."""
    withdrawals = [each.record for each in among if isinstance(each.record, OrderWithdrawal)]
    if not withdrawals:
        return []
    index = WithdrawalIndex(withdrawals)
    by_time = (each.record for each in versions if each.collected is not None)
    return [record for record in by_time if isinstance(record, Result) and index.near(record)]


def _meet_a_withdrawal(new: Collection[Version], versions: Collection[Version]) -> bool:
    """Say whether a new result may change which draw of its order a withdrawal is about."""
    return bool(_near_withdrawals(new, versions))


def _has_withdrawn_draws(versions: Collection[Version]) -> bool:
    """Say whether a withdrawal chooses among several draws of an order, and so needs to see them all."""
    names = {result.id for result in _near_withdrawals(versions, versions)}
    return len({(each.record.id, each.collected) for each in versions if each.record.id in names}) > len(names)

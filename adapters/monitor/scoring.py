"""Scores one patient from all their stored records. It only reads, so nobody waits for it."""

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import partial
from math import inf

from sqlalchemy import Connection

from wardwatch.adapters.monitor.alert_storage import gather_alerts, judged_until
from wardwatch.adapters.monitor.collection_times import indexed_afresh, is_split
from wardwatch.adapters.monitor.new_checkpoints import add_checkpoints
from wardwatch.adapters.monitor.page_stops import PageStop, stop_in_force, with_sent_pages_held
from wardwatch.adapters.monitor.scores import ModelScores, Occasion, PatientRow, Scores, patient_rows
from wardwatch.adapters.monitor.stored_charts import RecordReader
from wardwatch.adapters.settings import Settings
from wardwatch.adapters.store import codec
from wardwatch.engine.alerts import RULES_VERSION, Course, review
from wardwatch.engine.alerts.policy import Paging
from wardwatch.engine.alerts.progress import Progress, progress_at
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.eligibility import Cohort, Eligibility, eligibility
from wardwatch.engine.errors import SettingsError
from wardwatch.engine.models.model import Model
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.filing import Charts
from wardwatch.engine.timeline.validation import ResultValidator
from wardwatch.engine.times import microseconds
from wardwatch.engine.ward import Ward


class Scorer:
    """The ward's models and rules. It holds nothing about any patient."""

    def __init__(self, settings: Settings, models: Sequence[Model]) -> None:
        if len({model.name for model in models}) < len(models):
            raise SettingsError("two of the ward's models have the same name")
        self.settings = settings
        self.validator = ResultValidator(settings)
        self._cohort = Cohort.of(settings.ward)
        self.wards = [
            Ward(
                model, settings, every_measurement=model is models[0], within_population=self._cohort.within_population
            )
            for model in models
        ]
        decisive = (settings.model_dump(include={*Site.model_fields, "alerts"}), self._cohort, RULES_VERSION)
        # It stands for all that stored scores were made with.
        self.settings_digest = codec.digest(repr((models, decisive)).encode())

    def new_charts(self) -> Charts:
        """Return charts that hold no record yet."""
        return Charts(self.settings, self.validator)

    def chart(self, connection: Connection, patient: str) -> Chart:
        """Return a patient's whole chart."""
        charts = self.new_charts()
        RecordReader(connection).add_linked(charts, [patient])
        return charts.chart(patient)

    def score(
        self, connection: Connection, row: PatientRow, occasion: Occasion, others: Collection[str] = ()
    ) -> Scores:
        """Score a patient as they will be once the occasion's changes are written.

        Their row must have been read before anything else, so that its revision is out of date if anything else is.
        `others` are patients who are known to be linked to this one, although the store may not say so yet.
        """
        reader = RecordReader(connection, occasion.changes.versions)
        rows = {row.id: row} | patient_rows(connection, sorted(set(others) - {row.id}))
        while True:
            charts = self.new_charts()
            versions = reader.add_linked(charts, list(rows))
            if versions.keys() == rows.keys():
                break
            # The records of those who turned out to be linked must be read again, after their revisions.
            rows |= patient_rows(connection, versions.keys() - rows.keys())
        chart = charts.chart(row.id)
        # A list may go on naming a patient by the record that they had before a merge, or before their stay moved.
        names = {row.id, *chart.merged_from, *(stay.moved_from for stay in chart.stays.records)}
        is_listed = any(each.listed for each in rows.values() if each.id in names)
        stops = (each.page_stop for each in rows.values() if each.id in (row.id, *chart.merged_from))
        by_model = [
            ModelScores(ward, chart, versions[row.id], self.eligibility(chart, ward.assess(chart), row, is_listed))
            for ward in self.wards
        ]
        scores = Scores(
            row=row,
            revisions={name: each.revision for name, each in rows.items()},
            by_model=by_model,
            in_hospital=self.is_watched(by_model[0], is_listed),
            linked=charts.linked_to(row.id)[1:],
            page_stop=stop_in_force(chart, stops, occasion.now),
        )
        if scores.is_alone:
            if row.revision is not None and (row.indexed_with != self.settings_digest or is_split(versions[row.id])):
                self._index_afresh(scores)
            course = self.review_alerts(connection, scores, occasion)
            self.add_checkpoints(scores, course, occasion.now)
        return scores

    def eligibility(
        self, chart: Chart, assessments: Sequence[PanelAssessment], row: PatientRow, is_listed: bool
    ) -> Eligibility:
        """Decide whether a patient is watched, and which of their assessments count."""
        if chart.merged_into:
            return Eligibility(is_member=False, assessments=[], in_hospital=False)
        # A patient who is taken off the list keeps their scores.
        return eligibility(self._cohort, chart, assessments, is_listed=is_listed or row.scored)

    def is_watched(self, scores: ModelScores, is_listed: bool) -> bool:
        """Say whether a patient is in hospital, and on the ward's list if it has one."""
        return scores.eligibility.in_hospital and (is_listed or not self._cohort.by_list)

    def paging(self, chart: Chart, stop: PageStop | None) -> Paging:
        """Return what may page for a patient, where they are now."""
        ward, _ = chart.stays.location()
        return Paging((), stop.words) if stop else self.settings.alerts.paging_on(ward)

    def review_alerts(
        self, connection: Connection, scores: Scores, occasion: Occasion, unmerged: Collection[str] = ()
    ) -> Course:
        """Give the scores of a whole chart their alerts, and return the course that those were judged by.

        `unmerged` are the records whose merge into this one has just been undone.
        """
        row = scores.row
        chart = scores.chart
        trajectory = scores.by_model[0].trajectory
        is_silent = occasion.finds_monitor_silent(row, scores.by_model[0])
        course = Course(chart, trajectory, self.settings, is_monitor_silent=is_silent)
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
            paging=self.paging(chart, scores.page_stop),
            stored_until=_stored_until(row, course, occasion),
        )
        scores.alerts = with_sent_pages_held(scores.alerts, scores.page_stop)
        return course

    def _index_afresh(self, scores: Scores) -> None:
        stored = scores.by_model[0].versions
        versions = indexed_afresh(stored, self.validator)
        # The new versions may have made the store forget the times of others with their id.
        timeless = {each.record.id for each in stored if each.collected is None}
        for new, old in zip(versions, stored, strict=True):
            if new.collected != old.collected or new.record.id in timeless:
                scores.collection_times[new.digest] = new.collected
        for own in scores.by_model:
            own.versions = versions

    def add_checkpoints(self, scores: Scores, course: Course, now: datetime, earlier: Progress | None = None) -> None:
        """Give the scores the checkpoints from which later messages go on. `earlier` is where `course` starts."""
        if not (scores.in_hospital or scores.chart.stays.ongoing()):
            return
        progress = partial(
            progress_at, policy=self.settings.alerts, alerts=scores.alerts, course=course, now=now, earlier=earlier
        )
        for own in scores.by_model:
            add_checkpoints(own, now, progress if own is scores.by_model[0] else None)


def _stored_until(row: PatientRow, course: Course, occasion: Occasion) -> datetime | None:
    """Return the time of the last observation that an earlier release stored, at the first scoring since."""
    if not row.is_from_before_upgrade:
        return None
    arrived = (version.collected for patient, version in occasion.changes.versions if patient == row.id)
    first_new = min((time for time in arrived if time is not None), default=inf)
    return max((each.time for each in course.observations if microseconds(each.time) < first_new), default=None)

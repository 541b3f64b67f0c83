"""One stay as the ward saw it from moment to moment, and the alerts that a policy raises in it."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from wardwatch.engine.alerts import Alert, AlertPolicy, Course, review
from wardwatch.engine.alerts.evidence import Evidence
from wardwatch.engine.alerts.progress import Progress, progress_at, review_from
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.times import UNDATED

# A course with up to this many assessments is kept for all policies. A longer one is reviewed from a recent point on.
_SHORT_COURSE = 32
# That point lies before all that this many of the coming views change.
_VIEWS_AHEAD = 32


class View(NamedTuple):
    """What changed for the ward when some results had just arrived."""

    now: datetime
    # No result or assessment from before this time has changed.
    changed_from: datetime
    # The trajectory is now this many of the assessments before, followed by `assessments`.
    unchanged: int
    assessments: list[PanelAssessment]
    evidence: Evidence


@dataclass(eq=False)
class ReplayedStay:
    """One patient's stay. It does not depend on the alert policy, so it can be tried under many."""

    chart: Chart
    start: datetime
    end: datetime
    died: bool
    site: Site
    views: list[View] = field(default_factory=list)
    # Every distinct score that was ever shown, with when it first was.
    shown: list[tuple[datetime, PanelAssessment]] = field(default_factory=list)

    def high_scores(self, policy: AlertPolicy) -> list[datetime]:
        """Return when each distinct high score was first shown."""
        return [now for now, assessment in self.shown if policy.is_high(assessment)]

    def paged(self, policy: AlertPolicy) -> list[Alert]:
        """Return the alerts that a policy would have sent, as they stood at the end."""
        risks = [assessment.probability or 0 for _, assessment in self.shown]
        if not risks or (max(risks) - min(risks) < policy.rise and not self.high_scores(policy)):
            return []
        alerts: list[Alert] = []
        trajectory: list[PanelAssessment] = []
        whole: Course | None = None
        progress: Progress | None = None
        for number, view in enumerate(self.views):
            trajectory[view.unchanged :] = view.assessments
            if progress and progress.time <= view.changed_from:
                recent = trajectory[bisect_left(trajectory, progress.time, key=time_of) :]
                course = Course(self.chart, recent, self.site, evidence=view.evidence, past=progress.past)
                if (reviewed := review_from(progress, policy, alerts, course, view.now)) is not None:
                    alerts = reviewed
                    settled_until = max(self._settled_until[number], progress.time)
                    progress = progress_at(settled_until, policy, alerts, course, view.now, progress)
                    continue
            whole = self._whole_course(number, trajectory, earlier=whole)
            alerts = review(policy, alerts, whole, view.now)
            progress = None
            if len(trajectory) > _SHORT_COURSE:
                progress = progress_at(self._settled_until[number], policy, alerts, whole, view.now)
        return [alert for alert in alerts if alert.paged]

    def _whole_course(self, number: int, trajectory: Sequence[PanelAssessment], earlier: Course | None) -> Course:
        if number in self._short_courses:
            return self._short_courses[number]
        course = Course(self.chart, trajectory, self.site, earlier, evidence=self.views[number].evidence)
        if len(trajectory) <= _SHORT_COURSE:
            self._short_courses[number] = course
        return course

    @cached_property
    def _short_courses(self) -> dict[int, Course]:
        return {}

    @cached_property
    def _settled_until(self) -> list[datetime]:
        """For each view, a time before which the next few views change nothing."""
        changes = [view.changed_from for view in self.views]
        return [
            min([view.now, *changes[number + 1 : number + 1 + _VIEWS_AHEAD]]) for number, view in enumerate(self.views)
        ]


def time_of(assessment: PanelAssessment) -> datetime:
    """Return an assessment's time, for sorting."""
    return assessment.time or UNDATED


def first_warning(paged: Sequence[Alert]) -> datetime | None:
    """Return when the first alert that was not withdrawn afterwards was sent."""
    return min((alert.paged for alert in paged if alert.paged and alert.state != "withdrawn"), default=None)

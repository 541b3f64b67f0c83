"""A cohort's stays as the live ward would have seen them, and what an alert policy would have done."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from statistics import median
from typing import NamedTuple

from msgspec import Struct

from wardwatch.engine.alerts import Alert, AlertPolicy, Course, review
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.drift import UnitWatch, patient_mark
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.models.model import Model
from wardwatch.engine.records import STAGES, Result
from wardwatch.engine.timeline.readings import Reading
from wardwatch.engine.timeline.validation import ResultValidator
from wardwatch.engine.times import UNDATED, Moment, span
from wardwatch.engine.ward import Ward
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.data.history import History
from wardwatch.training.local.episodes import Episode, Episodes

_DAY = timedelta(days=1)
# An update later than this after collection is a migration of the record, not its arrival.
_LATEST_ARRIVAL = timedelta(days=7)


class View(NamedTuple):
    """What the ward knew of a patient when some results had just arrived."""

    now: datetime
    trajectory: list[PanelAssessment]
    course: Course


@dataclass(frozen=True)
class ReplayedStay:
    start: datetime
    end: datetime
    died: bool
    views: list[View]
    # Every distinct score that was ever shown.
    shown: list[PanelAssessment]

    def paged(self, policy: AlertPolicy) -> list[Alert]:
        risks = [each.probability or 0 for each in self.shown]
        if not risks or (max(risks) - min(risks) < policy.rise and not any(map(policy.is_high, self.shown))):
            return []
        alerts: list[Alert] = []
        for view in self.views:
            alerts = review(policy, alerts, view.course, view.now)
        return [alert for alert in alerts if alert.paged]


def first_warning(paged: Sequence[Alert]) -> datetime | None:
    return min((alert.paged for alert in paged if alert.paged and alert.state != "withdrawn"), default=None)


class Burden(Struct):
    alerts: int
    alerts_per_100_patient_days: float
    patients_alerted: int
    alerts_per_alerted_patient: float | None
    # For each death that it warned of.
    patients_alerted_per_death: float | None
    deaths_alerted: int
    # Of those whom the model could score, and of all.
    scorable_deaths_missed: int
    deaths_missed: int
    median_lead_days: float | None


class Replay:
    def __init__(self, history: History, model: Model, delay: timedelta = timedelta(0)) -> None:
        self._history, self._delay, self._feeding = history, delay, model.feeding | {"age", "sex"}
        self._ward, self._validator = Ward(model, history.charts.site), ResultValidator(history.charts.site)
        self._arrivals: list[tuple[datetime, int, str, float | None, float]] = []
        self.results = self.without_issue_time = self.without_end = 0
        self.episodes = Episodes(history)
        self.courses = (
            [course for episode in self.episodes if (course := self._course(episode))] if history.is_timed else []
        )
        if not any(course.shown for course in self.courses):
            raise TrainingError(
                "there is nothing to replay: it needs results with their real times, and a model that can score them"
            )
        self.patient_days = sum((course.end - course.start) / _DAY for course in self.courses)
        self.deaths = [course for course in self.courses if course.died]

    def _course(self, episode: Episode) -> ReplayedStay | None:
        chart, arriving = episode.chart, defaultdict[datetime, list[Result]](list)
        for reading, time in self._timed(episode):
            arriving[time].append(reading.result)
            if reading.time != UNDATED and (sent := self._validator.as_sent(reading)):
                self._arrivals.append((time, patient_mark(chart.patient), *sent, reading.time.timestamp()))
        drawn = [each.time for each in chart.labs if each.time != UNDATED and episode.covers(each.time, each.stay)]
        start, end = (
            episode.admitted or min(drawn, default=None),
            episode.left or max([*drawn, *arriving], default=None),
        )
        if start is None or end is None or end < start:
            self.episodes.left_out["without times"] += 1
            return None
        self.without_end += episode.left is None
        # Who they are and when they left is given at once. It changes no score from before they left.
        charts, views, shown = self._history.charts.emptied(), list[View](), dict[str, list[PanelAssessment]]()
        charts.add(chart.frame)
        panel_span = timedelta(hours=charts.site.windows.panel_hours)
        for now in sorted(time for time in arriving if time <= end):
            charts.add(arriving[now])
            trajectory = []
            known = charts.chart(chart.patient)
            for each in self._ward.assess(known):
                if each.time and episode.covers(each.time, each.encounter or ""):
                    versions = shown.setdefault(each.id, [])
                    if not versions or versions[-1] != each:
                        versions.append(each)
                    trajectory.append(versions[-1])
            earlier = views[-1].course if views else None
            views.append(View(now, trajectory, Course(known, trajectory, panel_span, earlier)))
        scores = [each for versions in shown.values() for each in versions if each.band]
        return ReplayedStay(start, end, episode.died, views, scores)

    def _timed(self, episode: Episode) -> Iterator[tuple[Reading, datetime]]:
        """Every version of the results that matter, with when it became available."""
        wanted = {
            each.result.id: each.time
            for each in episode.chart.readings
            if each.analyte and each.analyte.name in self._feeding
        }
        versions = {each.result for each in episode.chart.readings if each.result.id in wanted}
        versions.update(each for each in self._history.charts.versions_of(wanted) if isinstance(each, Result))
        for reading in self._validator.read(sorted(versions, key=lambda each: each.id)):
            result, zone = reading.result, self._validator.zone
            collected = wanted[result.id] if reading.time == UNDATED else reading.time
            issued, updated = _instant(result.issued, zone), _instant(result.updated, zone)
            if STAGES.get(result.status, 0) > STAGES["final"]:  # a correction may keep its first time of issue
                issued = max(filter(None, (issued, updated)), default=None)
            elif not issued and updated and updated - collected <= _LATEST_ARRIVAL:
                issued = updated
            self.results, self.without_issue_time = self.results + 1, self.without_issue_time + (not issued)
            yield reading, max(issued or collected + self._delay, collected)

    def burden(self, policy: AlertPolicy) -> Burden:
        paged = [course.paged(policy) for course in self.courses]
        warned = list(map(first_warning, paged))
        return self._burden(list(map(len, paged)), warned)

    def burden_of_every_high_result(self, policy: AlertPolicy) -> Burden:
        counts = [sum(map(policy.is_high, course.shown)) for course in self.courses]
        warned = [
            next((v.now for v in course.views if any(map(policy.is_high, v.trajectory))), None)
            for course in self.courses
        ]
        return self._burden(counts, warned)

    def _burden(self, counts: Sequence[int], warned: Sequence[datetime | None]) -> Burden:
        leads = [
            (course.end - time) / _DAY
            for course, time in zip(self.courses, warned, strict=True)
            if course.died and time
        ]
        alerts, patients = sum(counts), sum(map(bool, counts))
        return Burden(
            alerts,
            100 * alerts / self.patient_days if self.patient_days else float("nan"),
            patients,
            alerts / patients if patients else None,
            patients / len(leads) if leads else None,
            len(leads),
            sum(bool(course.shown) for course in self.deaths) - len(leads),
            len(self.deaths) - len(leads),
            median(leads) if leads else None,
        )

    def within_budget(self, policy: AlertPolicy, budget: float) -> AlertPolicy | None:
        """The lowest threshold, to a hundredth, within so many alerts per 100 patient-days, as are all above it.

        A very low threshold can send fewer alerts than a higher one, since its episodes never end.
        """

        def lowest(policy: AlertPolicy, steps: range) -> AlertPolicy | None:
            best = None
            for step in steps:
                trial = policy.model_copy(update={"threshold": step / 100})
                if not self.burden(trial).alerts_per_100_patient_days <= budget:
                    break
                best = trial
            return best

        for rules in (policy, policy.model_copy(update={"rise": 1.0})):  # rises alone may overspend it
            if rough := lowest(rules, range(99, 0, -7)):
                start = round(100 * (rough.threshold or 0))
                return lowest(rules, range(start, max(start - 7, 0), -1))
        return None

    def unit_alarms(self) -> dict[str, datetime]:
        """When the live ward's watch on units would first have gone off."""
        watches, alarms = dict[str, UnitWatch](), dict[str, datetime]()
        for time, patient, name, value, collected in sorted(self._arrivals, key=lambda each: each[0]):
            if name not in alarms:
                watch = watches.setdefault(name, UnitWatch(name))
                watch.add(patient, value, collected)
                if watch.alarm:
                    alarms[name] = time
        return alarms


def _instant(moment: Moment | None, zone: tzinfo) -> datetime | None:
    try:
        return span(moment, zone)[1].astimezone(UTC) if moment else None
    except InvalidValueError:
        return None

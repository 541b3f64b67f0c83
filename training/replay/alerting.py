"""The alerts that policies raise in a replayed stay.

Each assessment becomes an observation once, for all policies. A policy then takes one step for each. The ward's whole
review is needed only where a result that comes later reaches back to an alert.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from wardwatch.engine.alerts import Alert, AlertPolicy, Course, review
from wardwatch.engine.alerts.alert import Source
from wardwatch.engine.alerts.concerns import calls_of
from wardwatch.engine.alerts.course import Observation, Past
from wardwatch.engine.alerts.policy import EVERYTHING_PAGES, Paging
from wardwatch.engine.alerts.progress import progress_at
from wardwatch.engine.alerts.review import concluded
from wardwatch.engine.alerts.state import AlertState, Context, reasons_to_alert
from wardwatch.engine.alerts.step import step
from wardwatch.engine.times import UNDATED
from wardwatch.training.replay.stay import ReplayedStay, View

_TIME = attrgetter("time")
_EVERY_SOURCE = AlertPolicy()


class ObservedStay:
    """A stay's observations, for the policies that measure a rise over `rise_hours`.

    Attributes:
        new: The observations of each view's assessments.
        lows: For each observation, the one that a rise is measured from.
        scored: Each observation that has a risk, with when it was first shown.
        judged_by: The sources of alerts that had anything to go by.
        raised_at_bedside: Those of NEWS2 and critical values that ever call for an alert.
    """

    def __init__(self, stay: ReplayedStay, rise_hours: float) -> None:
        self.stay = stay
        self.departures = stay.chart.stays.departures()
        self.new: list[list[Observation]] = []
        self.lows: dict[Observation, Observation] = {}
        self.scored: list[tuple[datetime, Observation]] = []
        self.judged_by: set[Source] = set()
        self.raised_at_bedside: set[Source] = set()
        # What each position in the trajectory needs to know of those before it.
        pasts = [Past()]
        for view in stay.views:
            del pasts[view.unchanged + 1 :]
            self.new.append([])
            for assessment in view.assessments:
                is_trusted = view.is_monitor_silent and assessment is view.assessments[-1]
                course = Course(stay.chart, [assessment], stay.site, past=pasts[-1], is_monitor_silent=is_trusted)
                (seen,) = course.observations
                pasts.append(course.past(seen.time + datetime.resolution, rise_hours))
                self.lows |= course.lows(rise_hours)
                self.new[-1].append(seen)
                self._note_sources(view.now, seen)

    def _note_sources(self, now: datetime, seen: Observation) -> None:
        bedside = seen.assessment.bedside
        if seen.is_scored:
            self.scored.append((now, seen))
            self.judged_by.add("risk")
        if bedside.news2:
            self.judged_by.add("news2")
        if not bedside.inputs.keys().isdisjoint(self.stay.site.bedside.critical_names):
            self.judged_by.add("critical")
        if not self.judged_by <= {"risk", *self.raised_at_bedside}:
            self.raised_at_bedside.update(call.source for call in calls_of(self.context(_EVERY_SOURCE, now), seen))

    def context(self, policy: AlertPolicy, now: datetime) -> Context:
        """Return what a step needs at some moment."""
        return Context(policy=policy, now=now, bedside=self.stay.site.bedside, lows=self.lows)

    def raised_by(self, policy: AlertPolicy) -> frozenset[Source]:
        """Return those of a policy's sources that ever call for an alert in this stay."""
        context = self.context(policy, self.stay.end)
        sources = self.raised_at_bedside.intersection(policy.raised_by)
        if any(reasons_to_alert(context, seen) for _, seen in self.scored):
            sources.add("risk")
        return frozenset(sources)

    def high_risks(self, policy: AlertPolicy) -> list[datetime]:
        """Return when each distinct high risk was first shown."""
        first_shown: dict[tuple[object, ...], datetime] = {}
        for now, seen in self.scored:
            if policy.is_high(seen.assessment):
                first_shown.setdefault((seen.assessment.id, seen.time, seen.assessment.probability), now)
        return list(first_shown.values())

    def paged(self, policy: AlertPolicy) -> list[Alert]:
        """Return the alerts that a policy would have sent, as they stood at the end."""
        return [alert for alert in _Alerting(self, policy).played() if alert.paged]


class _Settled(NamedTuple):
    """A time after the last alert, from which the observations can be stepped through without a review."""

    time: datetime
    # The position of the first observation from that time on.
    position: int
    # The state before that observation, and then the state after each.
    states: list[AlertState]


class _Alerting:
    """One policy's way through one stay."""

    def __init__(self, observed: ObservedStay, policy: AlertPolicy) -> None:
        self._observed = observed
        self._stay = observed.stay
        self._policy = policy
        self._moves = self._stay.moves if policy.units else []
        self._alerts: list[Alert] = []
        self._observations: list[Observation] = []
        self._settled: _Settled | None = _Settled(UNDATED, 0, [AlertState()])

    def played(self) -> list[Alert]:
        """Return all the alerts as they stood at the end."""
        for number, (view, new) in enumerate(zip(self._stay.views, self._observed.new, strict=True)):
            self._observations[view.unchanged :] = new
            if not self._goes_on_by_steps(number, view):
                self._review(number, view.now)
            for time in self._moves_after(number) if self._moves else ():
                self._review(number, time)
        return self._alerts

    def _goes_on_by_steps(self, number: int, view: View) -> bool:
        """Take a view without a review if that can be done, and say whether it could."""
        settled = self._settled
        if settled is None or view.changed_from < settled.time or view.now in self._observed.departures:
            return False
        context = self._observed.context(self._policy, view.now)
        if not self._steps_change_alert(settled, view.unchanged, context):
            return True
        # Only a review notes an alert's evidence against later corrections, or brings back a withdrawn alert.
        after = self._observations[-1].time + datetime.resolution
        if self._stay.final_before[number] < after or any(alert.state == "withdrawn" for alert in self._alerts):
            return False
        self._take_changed_alerts(settled.states[view.unchanged - settled.position + 1 :], context, number)
        state = replace(settled.states[-1], alert=self._alerts[-1], replaced=())
        self._settled = _Settled(after, len(self._observations), [state])
        return True

    def _steps_change_alert(self, settled: _Settled, start: int, context: Context) -> bool:
        """Step through the observations from a position on, and say whether the last alert changes on the way."""
        states = settled.states
        del states[start - settled.position + 1 :]
        has_changed = False
        for seen in self._observations[start:]:
            states.append(step(context, states[-1], seen))
            has_changed = has_changed or states[-1].alert != states[0].alert
        return has_changed

    def _take_changed_alerts(self, states: Sequence[AlertState], context: Context, number: int) -> None:
        """Take the alerts of the states that a view has led to, and page those that are due."""
        stay = self._stay
        judged = (*self._alerts, *(alert for state in states for alert in (*state.replaced, state.alert) if alert))
        course = Course(stay.chart, stay.views[number].assessments, stay.site, known=self._observed.new[number])
        by_id = {alert.id: alert for alert in judged}
        self._alerts = concluded(context, self._alerts, by_id, course, to_note=(), paging=self._paging(context.now))

    def _review(self, number: int, now: datetime) -> None:
        stay = self._stay
        observations = self._observations
        trajectory = [seen.shown for seen in observations if seen.shown]
        course = Course(stay.chart, trajectory, stay.site, known=observations, evidence=stay.views[number].evidence)
        self._alerts = review(self._policy, self._alerts, course, now, paging=self._paging(now))
        time = max(map(_last_time, self._alerts), default=UNDATED) + datetime.resolution
        # The next view needs a review in any case if it reaches back that far.
        is_of_use = number + 1 < len(stay.views) and time <= stay.views[number + 1].changed_from
        self._settled = self._settled_at(time, course, now) if is_of_use else None

    def _settled_at(self, time: datetime, course: Course, now: datetime) -> _Settled | None:
        progress = progress_at(time, self._policy, self._alerts, course, now)
        if progress is None or progress.state is None:
            return None
        next_number = max((alert.number for alert in self._alerts), default=0) + 1
        position = bisect_left(self._observations, time, key=_TIME)
        settled = _Settled(time, position, [replace(progress.state, next_number=next_number)])
        context = self._observed.context(self._policy, now)
        return None if self._steps_change_alert(settled, position, context) else settled

    def _moves_after(self, number: int) -> Iterator[datetime]:
        """Yield the times at which the patient changed wards, from one view until the next."""
        views = self._stay.views
        until = views[number + 1].now if number + 1 < len(views) else self._stay.end
        return (move.time for move in self._moves if views[number].now <= move.time < until)

    def _paging(self, now: datetime) -> Paging:
        position = bisect_right(self._moves, now, key=_TIME)
        return self._policy.paging_on(self._moves[position - 1].ward) if position else EVERYTHING_PAGES


def _last_time(alert: Alert) -> datetime:
    return max(alert.time, alert.closed_after or alert.time)


def first_warning(paged: Sequence[Alert]) -> datetime | None:
    """Return when the first alert that was not withdrawn afterwards was sent."""
    return min((alert.paged for alert in paged if alert.paged and alert.state != "withdrawn"), default=None)

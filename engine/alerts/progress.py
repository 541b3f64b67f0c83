"""Lets a review go on from a point in a patient's course, without the observations before it.

It gives what a review of the whole course would. Where that is in doubt, as after a correction of an alert's cause, it
gives nothing, and the whole course must be reviewed.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from wardwatch.engine.alerts.alert import Alert
from wardwatch.engine.alerts.corrections import change_in_cause
from wardwatch.engine.alerts.course import CLOCK_SKEW, Course, Observation, Past
from wardwatch.engine.alerts.evidence import Evidence, joined_digests
from wardwatch.engine.alerts.policy import EVERYTHING_PAGES, AlertPolicy, Paging
from wardwatch.engine.alerts.review import (
    Event,
    after_event,
    concluded,
    events_after,
    is_current,
    play,
    resumed,
    time_of,
)
from wardwatch.engine.alerts.state import AlertState, Context
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.readings import Reading
from wardwatch.engine.times import UNDATED


class Progress(NamedTuple):
    """Where a review stands once it has seen all that came before a time."""

    time: datetime
    # It is None if the patient's last alert is later, since a review starts from that.
    state: AlertState | None
    past: Past
    # The digest of the results from an open alert until this time, which its recovery would rest on.
    since_alert: str = ""


class EvidenceSince(Evidence):
    """The evidence of a chart that is whole only from the time of some progress on.

    Attributes:
        asked: The sources that were looked up. The answers hold only if the chart has every version of each.
    """

    def __init__(self, chart: Chart, progress: Progress) -> None:
        super().__init__(chart)
        self._progress = progress
        self.asked: set[str] = set()

    def of_source(self, source: str) -> Sequence[Reading]:
        self.asked.add(source)
        return super().of_source(source)

    def digest_between(self, after: datetime, until: datetime) -> str:
        progress = self._progress
        if after >= progress.time:
            return super().digest_between(after, until)
        return joined_digests(progress.since_alert, super().digest_between(progress.time - datetime.resolution, until))


class _Start(NamedTuple):
    """A state, and the events that are still to be played from it."""

    state: AlertState
    events: list[Event]


def progress_at(
    time: datetime,
    policy: AlertPolicy,
    alerts: Sequence[Alert],
    course: Course,
    now: datetime,
    earlier: Progress | None = None,
) -> Progress | None:
    """Return the progress at a time, or None if a review could not go on from there.

    `alerts` have just been reviewed. `course` is whole, or else starts at the time of `earlier`.
    """
    standing = [alert for alert in alerts if alert.state != "withdrawn"]
    last = standing[-1] if standing else None
    if course.trusts_monitor_before(time):
        # That observation is judged afresh when the next one comes.
        return None
    past = course.past(time, policy.rise_hours)
    if last and last.time >= time:
        return Progress(time, None, past) if last.start >= time else None
    if last and (earlier is None or last.time >= earlier.time) and change_in_cause(last, course, (), now) != "none":
        return None
    if last and last.closed_after and last.closed_after >= time:
        last = standing[-1] = replace(last, state="open", closed_after=None, resolved_by=None)
    context = Context.of(policy, course, now)
    if not (start := _start(context, standing, course, earlier)):
        return None
    state = start.state
    for event in start.events:
        if time_of(event) < time:
            state = after_event(context, state, event)
    if state.alert != last:
        return None
    is_open = last and last.state == "open"
    since_alert = course.evidence.digest_between(last.time, time - datetime.resolution) if last and is_open else ""
    return Progress(time, state, past._replace(cause=state.cause), since_alert)


def review_from(
    progress: Progress,
    policy: AlertPolicy,
    alerts: Sequence[Alert],
    course: Course,
    now: datetime,
    *,
    in_hospital: bool = True,
    quiet: bool = False,
    retracted: Collection[str] = (),
    paging: Paging = EVERYTHING_PAGES,
) -> list[Alert] | None:
    """Return what `review` would, given only the course from the time of `progress` on, or else None."""
    if alerts and not course.observations:
        return None
    for alert in alerts:
        if alert.time >= progress.time and change_in_cause(alert, course, retracted, now) != "none":
            return None
        has_digest = alert.baseline and alert.baseline.cause
        if not has_digest and any(source in retracted for source in alert.evidence):
            return None
    context = replace(Context.of(policy, course, now), is_loading=quiet)
    standing = [alert for alert in alerts if alert.state != "withdrawn"]
    if not (start := _start(context, standing, course, progress)):
        return None
    next_number = max((alert.number for alert in alerts), default=0) + 1
    played = play(context, replace(start.state, next_number=next_number), start.events)
    before = {alert.id: alert for alert in alerts}
    for alert in played.values():
        was = before.get(alert.id)
        if not in_hospital and alert.state == "open":
            return None
        if was is None and _may_return_instead(alerts, standing, course):
            return None
        # Whether an old alert pages when it reopens may depend on the observations before these.
        if was and was.state != "open" and alert.state == "open" and not is_current(context, alert, course):
            return None
    # The evidence of an alert from before this course is as it was noted.
    touched = {
        name: alert
        for name, alert in played.items()
        if _last_time(alert) >= progress.time or replace(alert, state=before[name].state) != before[name]
    }
    return concluded(context, alerts, before | played, course, to_note=touched.keys(), paging=paging)


def _start(context: Context, standing: Sequence[Alert], course: Course, progress: Progress | None) -> _Start | None:
    """Return where a review goes on from: the last alert if the course reaches back to it, and else the progress."""
    since = progress.time if progress else UNDATED
    alert = standing[-1] if standing else None
    recovered_at = None
    if alert and _last_time(alert) >= since:
        state = resumed(context, alert, course, "none", None)
        if not state.alert or not _has_own_panel(alert, state.cause):
            return None
        if (state.alert.closed_after or state.alert.start) >= since:
            earlier = [each for each in standing[:-1] if each.time >= since]
            if progress and not all(_has_own_panel(each, course.cause_of(each)) for each in earlier):
                return None
            if progress and alert.time > context.now + CLOCK_SKEW:
                # A review looks back from an alert that is dated ahead as far as the one before it.
                return None
            return _Start(state, events_after(context, state, course, earlier))
        alert = state.alert
        recovered_at = state.recovered_at
    if progress is None:
        return _Start(AlertState(), _events_from(UNDATED, course, context.now))
    if progress.state is None or _as_judged(progress.state.alert) != _as_judged(alert):
        return None
    state = replace(progress.state, alert=alert, recovered_at=recovered_at)
    return _Start(state, _events_from(since, course, context.now))


def _last_time(alert: Alert) -> datetime:
    return max(alert.time, alert.closed_after or alert.time)


def _as_judged(alert: Alert | None) -> Alert | None:
    """Return an alert without who has been told or has answered. Those can only keep an observation from being news."""
    return alert and replace(
        alert,
        paged=None,
        held=None,
        acknowledged_by=None,
        acknowledged_at=None,
        snoozed_until=None,
        snoozed_by=None,
        snooze_reason=None,
        reopened=0,
        baseline=alert.baseline and replace(alert.baseline, recovery=""),
    )


def _may_return_instead(alerts: Sequence[Alert], standing: Sequence[Alert], course: Course) -> bool:
    """Say whether a withdrawn alert may come back in place of a new one."""
    last_number = standing[-1].number if standing else 0
    return any(alert.number > last_number and course.cause_of(alert) for alert in alerts)


def _has_own_panel(alert: Alert, cause: Observation | None) -> bool:
    """A panel that is found in any other way than by its id may give way to a later one."""
    if cause is None or alert.baseline is None:
        return False
    is_on_its_scale = cause.model == alert.baseline.model or not alert.baseline.has_risk
    return cause.assessment.id == alert.assessment and is_on_its_scale


def _events_from(time: datetime, course: Course, now: datetime) -> list[Event]:
    departures = [departure for departure in course.departures if time <= departure <= now]
    events: list[Event] = [*course.observations, *departures]
    return sorted(events, key=time_of)

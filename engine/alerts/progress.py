"""Lets a review go on from a point in a patient's course, without the observations before it.

It can only confirm that the alerts stay as they are. Any change in them is left to a review of the whole course.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from wardwatch.engine.alerts.alert import Alert
from wardwatch.engine.alerts.course import Course, Observation, Past
from wardwatch.engine.alerts.paging import with_page
from wardwatch.engine.alerts.policy import EVERYTHING_PAGES, AlertPolicy, Paging
from wardwatch.engine.alerts.review import after_event, change_in_cause, events_after, resumed, time_of
from wardwatch.engine.alerts.state import AlertState, Context


class Progress(NamedTuple):
    """Where a review stands once it has seen all that came before a time."""

    time: datetime
    state: AlertState
    past: Past


def progress_at(
    time: datetime,
    policy: AlertPolicy,
    alerts: Sequence[Alert],
    course: Course,
    now: datetime,
    earlier: Progress | None = None,
) -> Progress | None:
    """Return the progress at a time, or None if results from then on could bear on how an alert began or ended.

    `alerts` have just been reviewed. `course` is whole, or else starts at the time of `earlier`.
    """
    context = Context.of(policy, course, now)
    standing = [alert for alert in alerts if alert.state != "withdrawn"]
    if earlier:
        state = earlier.state
        events = _events_from(earlier.time, course, now)
    elif all(_is_settled_before(time, alert, course, now) for alert in standing):
        state = resumed(context, standing[-1], course, "none", None) if standing else AlertState()
        if standing and not _has_own_panel(standing[-1], state.cause):
            return None
        events = events_after(context, state, course, standing[:-1])
    else:
        return None
    for event in events:
        if time_of(event) < time:
            state = after_event(context, state, event)
    if state.alert != (standing[-1] if standing else None):
        return None
    return Progress(time, state, course.past(time, policy.rise_hours))


def alerts_stay_as_they_are(
    progress: Progress,
    policy: AlertPolicy,
    alerts: Sequence[Alert],
    course: Course,
    now: datetime,
    *,
    in_hospital: bool,
    retracted: Collection[str],
    paging: Paging = EVERYTHING_PAGES,
) -> bool:
    """Say whether a review would change none of `alerts`, given the course from the time of `progress` on."""
    for alert in alerts:
        if alert.state == "open" and (not in_hospital or with_page(alert, paging, now, is_due=False) != alert):
            return False
        has_digest = alert.baseline and alert.baseline.cause
        if not has_digest and any(source in retracted for source in alert.evidence):
            return False
    context = Context.of(policy, course, now)
    state = progress.state
    for event in _events_from(progress.time, course, now):
        state = after_event(context, state, event)
        if state.alert != progress.state.alert:
            return False
    return True


def _is_settled_before(time: datetime, alert: Alert, course: Course, now: datetime) -> bool:
    is_before = max(alert.time, alert.closed_after or alert.time) < time
    return is_before and change_in_cause(alert, course, (), now) == "none"


def _has_own_panel(alert: Alert, cause: Observation | None) -> bool:
    """A panel that is found in any other way than by its id may give way to a later one."""
    if cause is None or alert.baseline is None:
        return False
    is_on_its_scale = cause.model == alert.baseline.model or not alert.baseline.has_risk
    return cause.assessment.id == alert.assessment and is_on_its_scale


def _events_from(time: datetime, course: Course, now: datetime) -> list[Observation | datetime]:
    departures = [departure for departure in course.departures if time <= departure <= now]
    events: list[Observation | datetime] = [*course.observations, *departures]
    return sorted(events, key=time_of)

"""Brings a patient's alerts up to date with their course."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TypeAlias

from msgspec.structs import replace

from wardwatch.engine.alerts.alert import Alert
from wardwatch.engine.alerts.carry_over import carried_over
from wardwatch.engine.alerts.concerns import calls_of
from wardwatch.engine.alerts.corrections import (
    Change,
    change_in_cause,
    noting_evidence,
    withdrawing,
    withdrawn_by_cause,
)
from wardwatch.engine.alerts.course import CLOCK_SKEW, Course, Observation
from wardwatch.engine.alerts.paging import as_untold, with_page
from wardwatch.engine.alerts.policy import EVERYTHING_PAGES, AlertPolicy, Paging
from wardwatch.engine.alerts.raising import with_concerns
from wardwatch.engine.alerts.state import AlertState, Context, reasons_to_alert
from wardwatch.engine.alerts.step import depart, step, taking_in_concerns
from wardwatch.engine.timeline.visit_events import TRANSFER_GAP
from wardwatch.engine.times import UNDATED

# An observation, or the time of a departure.
Event: TypeAlias = Observation | datetime


def review(
    policy: AlertPolicy,
    alerts: Sequence[Alert],
    course: Course,
    now: datetime,
    *,
    in_hospital: bool = True,
    quiet: bool = False,
    retracted: Collection[str] = (),
    history_until: datetime | None = None,
    next_number: int = 1,
    paging: Paging = EVERYTHING_PAGES,
    stored_until: datetime | None = None,
) -> list[Alert]:
    """Return a patient's alerts, oldest first, as they should now stand. Reviewing again changes nothing.

    With `quiet`, history is being loaded and nobody is paged. `retracted` are the sources that have just had a new
    version; only an alert without a baseline needs them. After a change of rules, `history_until` is the time of the
    last panel that was judged under the old ones. New alerts are numbered from `next_number` at least. `paging`
    says what may page. After an upgrade, the observations up to `stored_until` were stored before it, and page nobody.
    """
    context = replace(Context.of(policy, course, now), is_loading=quiet, stored_until=stored_until)
    changes = {alert.id: change_in_cause(alert, course, retracted, now) for alert in alerts}
    checked = withdrawing(context, alerts, course, changes)
    context = replace(context, withdrawn=withdrawn_by_cause(checked, course))

    standing = [alert for alert in checked if alert.state != "withdrawn"]
    state = AlertState()
    if standing:
        state = resumed(context, standing[-1], course, changes[standing[-1].id], stored_until or history_until)
        state = _with_stored_concerns(context, state, course, stored_until)
    state = replace(state, next_number=max([next_number, *(alert.number + 1 for alert in alerts)]))
    events = events_after(context, state, course, standing[:-1])
    played = play(context, state, events, left=None if in_hospital else _time_left(standing, now))
    corrected = {name for name, change in changes.items() if change == "corrected"}
    refused = {name for name, change in changes.items() if change == "refused"}
    return concluded(
        context,
        alerts,
        {alert.id: alert for alert in checked} | played,
        course,
        to_note=corrected.union(played) - refused,
        paging=paging,
    )


def concluded(
    context: Context,
    alerts: Sequence[Alert],
    judged: Mapping[str, Alert],
    course: Course,
    *,
    to_note: Collection[str],
    paging: Paging,
) -> list[Alert]:
    """Return the `judged` alerts, each with its page if one is due. `alerts` are as they were before the review.

    Those with the ids `to_note` record their evidence afresh.
    """
    quiet = context.is_loading
    before = {alert.id: alert for alert in alerts}
    # An alert that takes the place of a paged one is paged however old it is, or the first would just vanish.
    follows_page = any(alert.paged and alert.state == "open" for alert in alerts)
    replaces_page = any(alert.paged and alert.state == "open" and not alert.acknowledged_by for alert in alerts)
    reviewed = []
    for alert in judged.values():
        was = before.get(alert.id)
        if alert.state != "withdrawn" and alert.id in to_note:
            alert = noting_evidence(context.policy, alert, course)
        if was:
            alert = _noting_return(alert, was)
        if alert.state == "open":
            is_new = was is None or was.state != "open"
            is_stored = quiet or _was_stored(context, alert.time)
            is_due = is_new and not is_stored and (follows_page or is_current(context, alert, course))
            alert = with_page(alert, paging, context.now, is_due=is_due, replaces_page=is_new and replaces_page)
            if (is_new or quiet) and not (alert.paged or alert.held or alert.acknowledged_by) and course.observations:
                alert = as_untold(alert, course.observations[-1].time)
        reviewed.append(alert)
    return reviewed


def _with_stored_concerns(context: Context, state: AlertState, course: Course, until: datetime | None) -> AlertState:
    """Let an alert from before an upgrade stay open, and take in what the results that were stored by then show."""
    last = course.at(until) if until else None
    if last is None or state.alert is None or state.alert.state != "open":
        return state
    state = taking_in_concerns(context, replace(state, concerns=calls_of(context, last)), last)
    return _with_untold_concerns(state, last.time)


def _was_stored(context: Context, time: datetime) -> bool:
    return context.stored_until is not None and time <= context.stored_until


def _with_untold_concerns(state: AlertState, until: datetime) -> AlertState:
    assert state.alert
    concerns = tuple(replace(concern, untold_until=until) for concern in state.concerns)
    return replace(state, alert=as_untold(state.alert, until), concerns=concerns)


def resumed(
    context: Context, alert: Alert, course: Course, change: Change, history_until: datetime | None
) -> AlertState:
    """Return the state at the patient's last alert. Unless its recovery stands, its ending is judged afresh."""
    stays_resolved = alert.state == "resolved" and (
        _recovery_stands(context, alert, course) or _has_come_for_another_stay(alert, course)
    )
    recovered_at = alert.closed_after if alert.resolved_by == "recovery" else None
    alert = carried_over(context.policy, alert, course, history_until if alert.state == "open" else None)
    cause = course.cause_of(alert)
    if stays_resolved:
        return AlertState(alert=alert, cause=cause)
    if cause and change != "refused":
        alert = replace(alert, assessment=cause.assessment.id, time=cause.time)
    if history_until and alert.baseline and alert.baseline.concerns:
        # After a merge it holds the concerns of both records' alerts, and must list them.
        alert = with_concerns(context, alert, alert.baseline.concerns)
    return AlertState(
        alert=replace(alert, state="open", closed_after=None, resolved_by=None),
        cause=cause,
        corrected=change == "corrected",
        refused=change == "refused",
        recovered_at=recovered_at and recovered_at + course.panel_span,
        holds_risk=alert.baseline is None or alert.baseline.has_risk,
        concerns=alert.baseline.concerns if alert.baseline else (),
        best=alert.baseline.best if alert.baseline else 0.0,
        best_seen=cause if cause and cause.is_scored else None,
    )


def _recovery_stands(context: Context, alert: Alert, course: Course) -> bool:
    """Say whether the results that resolved an alert are as they were. If so, no change of rules brings it back."""
    time = alert.closed_after
    if time is None or time > context.now + CLOCK_SKEW or alert.resolved_by == "departure":
        return False
    ending = course.at(time)
    if ending is None:
        return False
    if alert.baseline and alert.baseline.recovery:
        return alert.baseline.recovery == course.evidence.digest_between(alert.time, time)
    # An alert from before there were baselines does not say why it ended.
    return ending.is_scored and context.policy.is_recovered(ending.cautious, alert)


def _has_come_for_another_stay(alert: Alert, course: Course) -> bool:
    """Say whether a new stay began well after an alert ended with the patient's leaving.

    A cancelled admission leaves no departure in the chart, so only the alert knows when it was.
    """
    if alert.resolved_by != "departure" or alert.closed_after is None:
        return False
    stays = course.chart.stays
    began = min((stay.start for stay in stays.ongoing()), default=UNDATED)
    has_own_stay = any(stay.start <= alert.closed_after for stay in stays.admissions if stay.end >= alert.start)
    return not has_own_stay and began - alert.closed_after > TRANSFER_GAP


def _time_left(standing: Sequence[Alert], now: datetime) -> datetime:
    """Return when the ward first knew that the patient was gone. It stands in where the chart has no departure."""
    closed_after = standing[-1].closed_after if standing else None
    return min(closed_after or now, now)


def play(
    context: Context, state: AlertState, events: Sequence[Event], left: datetime | None = None
) -> dict[str, Alert]:
    """Step through some events, and return each alert that had a part in them by id."""
    played: dict[str, Alert] = {}
    for event in events:
        state = after_event(context, state, event)
        played |= {alert.id: alert for alert in state.replaced}
    if left:
        state = depart(state, left)
    if state.alert:
        played[state.alert.id] = state.alert
    return played


def after_event(context: Context, state: AlertState, event: Event) -> AlertState:
    """Return the state after an observation or a departure."""
    if isinstance(event, datetime):
        return depart(state, event)
    state = step(context, state, event)
    if state.alert and state.alert.paged is None and _was_stored(context, event.time):
        # A measurement that comes with the upgrade's first message must not pass for a repeat.
        return _with_untold_concerns(state, event.time)
    return state


def events_after(context: Context, state: AlertState, course: Course, earlier: Sequence[Alert]) -> list[Event]:
    """Return the last alert's own panel if it is open, and then the observations and departures since."""
    alert = state.alert
    is_open = alert is not None and alert.state == "open"
    since = (alert.closed_after or alert.start) if alert else UNDATED
    departures = [time for time in course.departures if since <= time <= context.now]
    if alert and is_open and alert.time > context.now + CLOCK_SKEW:
        # Nobody knows where a panel that is dated ahead belongs, so it hides nothing since the alert before it.
        since = min(since, (earlier[-1].closed_after or earlier[-1].start) if earlier else UNDATED)
    causes = ((each, course.cause_of(each)) for each in earlier)
    alerted = {state.cause, *(cause for each, cause in causes if not _has_filled_in_since(each, cause))}
    later = [each for each in course.observations if each.time > since and each not in alerted]
    own = [state.cause] if is_open and state.cause else []
    if alert and alert.resolved_by == "recovery" and (ending := course.at(since)) and calls_of(context, ending):
        # A result from before the alert has come late, and still stood when the alert ended.
        own = [ending]
    events: list[Event] = [*later, *departures]
    return [*own, *sorted(events, key=time_of)]


def _has_filled_in_since(alert: Alert, cause: Observation | None) -> bool:
    """Say whether an alert's own panel now holds later results, which that alert did not tell of."""
    return cause is not None and cause.assessment.id == alert.assessment and cause.time > alert.time


def time_of(event: Event) -> datetime:
    """Return the time of an observation or a departure."""
    return event if isinstance(event, datetime) else event.time


def _noting_return(alert: Alert, was: Alert) -> Alert:
    if alert.state == "open" and was.state != "open":
        return replace(alert, reopened=was.reopened + 1)
    if alert.state == "superseded" and was.state == "resolved":
        # It never came back, since a worse one took its place at once.
        return replace(alert, state="resolved", closed_after=was.closed_after, resolved_by=was.resolved_by)
    return alert


def is_current(context: Context, alert: Alert, course: Course) -> bool:
    """Say whether the alert's own panel is recent, or a recent one still calls for it."""
    oldest = context.now - timedelta(hours=context.policy.page_within_hours)
    recent = (each for each in course.observations if each.time >= oldest)
    return alert.time >= oldest or any(reasons_to_alert(context, each) or calls_of(context, each) for each in recent)

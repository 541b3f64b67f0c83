"""Carries alerts across an upgrade, a change of model or settings, and a merge, without ending or repeating them."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from wardwatch.engine.alerts.alert import Alert, Baseline
from wardwatch.engine.alerts.course import Course
from wardwatch.engine.alerts.drivers import main_drivers
from wardwatch.engine.alerts.levels import log_odds, scale_of
from wardwatch.engine.alerts.paging import as_untold
from wardwatch.engine.alerts.policy import AlertPolicy


def carried_over(policy: AlertPolicy, alert: Alert, course: Course, history_until: datetime | None) -> Alert:
    """Return an alert whose baseline suits the course's model, with the panels up to a time as its history."""
    if alert.baseline is None and "high" not in alert.reasons and policy.is_high(alert):
        alert = replace(alert, reasons=(*alert.reasons, "high"))
    baseline = alert.baseline
    if baseline and not baseline.has_risk:
        return _with_history(alert, course, history_until) if history_until else alert
    if not course.scored:
        # It must have a baseline to hold any concerns. The levels are worked out once there is a risk again.
        unscaled = baseline or Baseline(model="", band=alert.band, told=0.0, best=0.0, known=0.0)
        return replace(alert, baseline=unscaled) if course.observations else alert
    if baseline is None or baseline.model != course.scored[0].model:
        history_until = history_until or (baseline.history_until if baseline else None)
        alert = _on_new_scale(alert, course)
    return _with_history(alert, course, history_until) if history_until else alert


def _on_new_scale(alert: Alert, course: Course) -> Alert:
    cause = course.cause_of(alert)
    is_own = bool(cause and cause.is_scored)
    # If this model cannot score the alert's own panel, the nearest that it can score stands in.
    nearest = cause if cause and is_own else min(course.scored, key=lambda each: abs(each.time - alert.time))
    assessment = nearest.assessment
    told = nearest.cautious_level
    has_odds = scale_of(assessment) == "log-odds"
    # An alert from before there were baselines still says what people were told.
    says_itself = not is_own or (alert.baseline is None and alert.model == assessment.model)
    if says_itself and has_odds and alert.probability is not None:
        told = log_odds(alert.probability)
    elif is_own:
        alert = replace(alert, model=assessment.model, probability=assessment.probability)
    if is_own:
        alert = replace(alert, drivers=main_drivers(nearest.drivers) or alert.drivers)
    best = min(told, nearest.cautious_level) if is_own else told
    earlier = alert.baseline or Baseline(model="", band=alert.band, told=told, best=best, known=best)
    baseline = replace(earlier, model=nearest.model, told=told, best=best, known=best, history_until=None)
    return replace(alert, baseline=baseline)


def _with_history(alert: Alert, course: Course, until: datetime) -> Alert:
    baseline = alert.baseline
    assert baseline
    since = baseline.history_until or alert.time
    history = [each for each in course.scored if since < each.time <= until]
    if not history:
        return alert
    baseline = replace(
        baseline,
        best=min(baseline.best, *(each.cautious_level for each in history)),
        known=max(baseline.known, *(each.level for each in history)),
        history_until=history[-1].time,
    )
    return replace(alert, baseline=baseline)


def joined(own: Sequence[Alert], arriving: Sequence[Alert], patient: str, next_number: int) -> list[Alert]:
    """Return a patient's alerts, oldest first, with those that a merge or its undoing brings to their record.

    Of two open alerts, the later stays open. It keeps its id, its acknowledgement and its snooze.
    """
    moved = [_moved(alert, patient) for alert in arriving]
    standing = [alert for alert in (*own, *moved) if alert.state != "withdrawn"]
    latest = max(standing, key=_precedence, default=None)
    # The policy goes on from a patient's last alert, so the one that takes precedence is numbered last.
    renumbered = [alert for alert in moved if alert is not latest] + ([latest] if latest else [])
    alerts = [alert for alert in own if alert is not latest]
    for alert in renumbered:
        number = max(next_number, alert.number)
        alerts.append(replace(alert, number=number))
        next_number = number + 1
    alerts = [replace(alert, state="superseded") if alert.state == "open" else alert for alert in alerts]
    if latest:
        alerts[-1] = replace(_with_concerns_of(standing, _unscaled(latest)), number=alerts[-1].number)
    return alerts


def _with_concerns_of(alerts: Sequence[Alert], alert: Alert) -> Alert:
    """Return an open alert that also holds the concerns of the other open ones, so that none pages again.

    Its acknowledgement does not answer their pages, so a concern that nobody has answered pages when next measured.
    """
    if alert.baseline is None or alert.state != "open":
        return alert
    others = [each for each in alerts if each.state == "open"]
    if alert.acknowledged_by:
        others = [each if each.acknowledged_by else as_untold(each, each.time) for each in others]
    baselines = (each.baseline for each in (*others, alert) if each.baseline)
    concerns = {concern.key: concern for baseline in baselines for concern in baseline.concerns}
    return replace(alert, baseline=replace(alert.baseline, concerns=tuple(concerns.values())))


def _precedence(alert: Alert) -> tuple[bool, datetime, bool, int]:
    return alert.state == "open", alert.start, alert.paged is not None, alert.number


def _moved(alert: Alert, patient: str) -> Alert:
    origin = alert.merged_from or alert.patient
    return replace(_unscaled(alert), patient=patient, merged_from=None if origin == patient else origin)


def _unscaled(alert: Alert) -> Alert:
    """Return an alert whose baseline must be worked out afresh, since the chart under it is another."""
    baseline = alert.baseline and replace(alert.baseline, model="", cause="", history_until=None)
    return replace(alert, baseline=baseline)

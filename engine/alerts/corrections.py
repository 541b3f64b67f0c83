"""What a correction or retraction of its results does to an alert."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from wardwatch.engine.alerts.alert import Alert
from wardwatch.engine.alerts.concerns import after_correction, last_measured
from wardwatch.engine.alerts.course import CLOCK_SKEW, Course, Observation, panel_sources
from wardwatch.engine.alerts.drivers import is_abnormal
from wardwatch.engine.alerts.policy import AlertPolicy
from wardwatch.engine.alerts.raising import with_concerns, without_risk
from wardwatch.engine.alerts.recovery import has_filled_in_lower
from wardwatch.engine.alerts.state import Context, reasons_to_alert

# What has become of the results behind an alert since it was last reviewed.
Change = Literal["none", "corrected", "refused"]


def change_in_cause(alert: Alert, course: Course, retracted: Collection[str], now: datetime) -> Change:
    """Say what has become of the results behind an alert since it was last reviewed."""
    if alert.state == "withdrawn":
        return "none"
    is_dated_ahead = alert.time > now + CLOCK_SKEW
    if alert.baseline and alert.baseline.cause:
        is_changed = alert.baseline.cause != _digest_of_cause(alert, course)
    else:
        is_gone = course.cause_of(alert) is None and (
            is_dated_ahead or not any(map(course.evidence.stands, alert.evidence))
        )
        is_changed = is_gone or any(source in retracted for source in alert.evidence)
    if not is_changed:
        return "none"
    # An alert that is dated ahead could never be resolved, so it goes with results that are refused for their date.
    return "refused" if not is_dated_ahead and any(map(course.evidence.is_refused, alert.evidence)) else "corrected"


def _digest_of_cause(alert: Alert, course: Course) -> str:
    """A concern's values may be later than the alert, if it took them in or its own panel has gone."""
    concerns = alert.baseline.concerns if alert.baseline else ()
    return course.evidence.digest_of(alert.evidence, max([alert.time, *map(last_measured, concerns)]))


def withdrawing(context: Context, alerts: Sequence[Alert], course: Course, changes: dict[str, Change]) -> list[Alert]:
    """Withdraw the alerts whose cause a correction has removed. A panel that only fills in lower withdraws nothing."""
    checked: list[Alert] = []
    is_last = True
    for alert in reversed(alerts):
        if changes[alert.id] == "corrected":
            has_cause = _still_has_cause(context, alert, course, is_last)
            alert = _as_corrected(context, alert, course) if has_cause else replace(alert, state="withdrawn")
        is_last = is_last and alert.state == "withdrawn"
        checked.append(alert)
    return checked[::-1]


def _as_corrected(context: Context, alert: Alert, course: Course) -> Alert:
    """Return an alert without those of its reasons that a correction has removed."""
    if not (alert.baseline and alert.baseline.concerns):
        return alert
    cause = course.cause_of(alert)
    concerns = after_correction(context.bedside, alert.baseline.concerns, cause, course.evidence)
    if not _risk_still_has_cause(context, alert, cause):
        alert = without_risk(alert)
    return with_concerns(context, alert, concerns)


def _still_has_cause(context: Context, alert: Alert, course: Course, is_last: bool) -> bool:
    cause = course.cause_of(alert)
    baseline = alert.baseline
    can_be_raised_again = (
        cause and baseline and baseline.model == cause.model and (cause.is_scored or baseline.concerns)
    )
    if alert.reason == "worse" and is_last and can_be_raised_again:
        # Playing on from the alert before it brings it back, if the panel is still a worsening.
        return False
    has_concern = baseline and after_correction(context.bedside, baseline.concerns, cause, course.evidence)
    return bool(has_concern) or _risk_still_has_cause(context, alert, cause)


def _risk_still_has_cause(context: Context, alert: Alert, cause: Observation | None) -> bool:
    if cause is None or (alert.baseline and not alert.baseline.has_risk):
        return False
    if not cause.is_scored:
        # An input is now missing, which ends nothing unless it was one of those that raised the alert.
        return bool(alert.drivers) and all(is_abnormal(cause.assessment, name) for name in alert.drivers)
    # A threshold that has been raised since must not turn a small correction into a retraction.
    is_no_lower = (cause.assessment.probability or 0) >= (alert.probability or 1)
    return bool(reasons_to_alert(context, cause)) or (alert.reason == "high" and is_no_lower and bool(cause.drivers))


def withdrawn_by_cause(alerts: Sequence[Alert], course: Course) -> dict[Observation, list[Alert]]:
    """Return the withdrawn alerts by the observation of their own panel."""
    by_cause = defaultdict(list)
    for alert in alerts:
        if alert.state == "withdrawn" and (cause := course.cause_of(alert)):
            by_cause[cause].append(alert)
    return by_cause


def noting_evidence(policy: AlertPolicy, alert: Alert, course: Course) -> Alert:
    """Return an alert that records its evidence as it now stands, so that the next correction can be told."""
    baseline = alert.baseline
    if baseline is None:
        return alert
    if cause := course.cause_of(alert):
        # A repeat draw that lowered the risk did not raise the alert, so its correction must not withdraw it.
        is_raising = baseline.has_risk and cause.is_scored and not has_filled_in_lower(policy, alert, cause)
        raising = cause.assessment.sources if is_raising else ()
        sources = (*raising, *filter(course.evidence.stands, alert.evidence))
        alert = replace(alert, assessment=cause.assessment.id, time=cause.time, evidence=tuple(dict.fromkeys(sources)))
        baseline = replace(baseline, panel=panel_sources(cause))
    recovery = ""
    if alert.closed_after and alert.resolved_by == "recovery":
        recovery = course.evidence.digest_between(alert.time, alert.closed_after)
    digest = _digest_of_cause(alert, course)
    return replace(alert, baseline=replace(baseline, cause=digest, recovery=recovery))

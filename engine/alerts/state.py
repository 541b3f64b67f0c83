"""What the step function takes and gives."""

from collections.abc import Mapping
from datetime import datetime

from msgspec import Struct

from wardwatch.engine.alerts.alert import Alert, Baseline, Concern, Reason
from wardwatch.engine.alerts.course import Course, Observation
from wardwatch.engine.alerts.policy import AlertPolicy
from wardwatch.engine.bedside.rules import BedsideRules
from wardwatch.engine.times import UNDATED


class Context(Struct, frozen=True):
    """What stays the same through one review."""

    policy: AlertPolicy
    now: datetime
    bedside: BedsideRules
    # For each observation, the one that a rise is measured from.
    lows: Mapping[Observation, Observation] = {}
    # Withdrawn alerts by the observation of their panel. One comes back if that observation alerts again.
    withdrawn: Mapping[Observation, list[Alert]] = {}
    # History is being loaded.
    is_loading: bool = False
    # After an upgrade, the observations up to this time were stored before it.
    stored_until: datetime | None = None

    @classmethod
    def of(cls, policy: AlertPolicy, course: Course, now: datetime) -> "Context":
        """Return the context for a review of a course."""
        return cls(policy=policy, now=now, bedside=course.bedside, lows=course.lows(policy.rise_hours))


class AlertState(Struct, frozen=True):
    """One patient's alert, as it stands after the observations so far."""

    # The latest alert, open or not.
    alert: Alert | None = None
    # The observation of its own panel.
    cause: Observation | None = None
    # Its cause was corrected since the last review.
    corrected: bool = False
    # Its cause is now refused, so risks may rest on older and better values.
    refused: bool = False
    # Its recovery is being judged again up to this time, because a result behind that has changed.
    recovered_at: datetime | None = None
    # Whether its risk has yet to recover, and its concerns that are not over.
    holds_risk: bool = False
    concerns: tuple[Concern, ...] = ()
    # The risk's best level since it was raised, and the observation that had it.
    best: float = 0.0
    best_seen: Observation | None = None
    # How many panels in a row have shown the risk's recovery, and the time of the first.
    recovered_panels: int = 0
    recovering_since: datetime | None = None
    # The alerts that gave way when the latest one was raised.
    replaced: tuple[Alert, ...] = ()
    next_number: int = 1


def baseline_of(alert: Alert) -> Baseline:
    assert alert.baseline, "a review gives an alert its baseline before the first step"
    return alert.baseline


def is_history(alert: Alert, seen: Observation) -> bool:
    return seen.time <= (baseline_of(alert).history_until or UNDATED)


def reasons_to_alert(context: Context, seen: Observation) -> tuple[Reason, ...]:
    """Return why an observation's risk calls for an alert, whatever alerts there are already."""
    if not seen.is_scored or "risk" not in context.policy.raised_by:
        return ()
    reasons: list[Reason] = []
    if context.policy.is_high(seen.assessment):
        reasons.append("high")
    if low := context.lows.get(seen):
        rise = (seen.assessment.probability or 0) - (low.cautious.probability or 0)
        if rise >= context.policy.rise:
            reasons.append("rise")
    # Age alone pages nobody.
    return tuple(reasons) if reasons and seen.drivers else ()

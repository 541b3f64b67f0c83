"""Whether an observation should alert again while an alert is open."""

from datetime import timedelta

from wardwatch.engine.alerts.alert import Alert
from wardwatch.engine.alerts.course import Observation
from wardwatch.engine.alerts.drivers import excess
from wardwatch.engine.alerts.levels import BAND_RANK, probability_at, scale_of
from wardwatch.engine.alerts.policy import AlertPolicy
from wardwatch.engine.alerts.state import AlertState, Context, baseline_of, is_history, reasons_to_alert

# Near certainty, a small change in a lab is a large one in log-odds. So these two must also gain some probability:
# a return to the risk that was paged, and a panel that fills in before anyone has answered its page.
_LEAST_RELAPSE = 0.05
_LEAST_FILLING_IN = 0.1
# A rule set jumps at its cut-offs. A relapse under one must move a measurement by this share of its value.
_LEAST_MOVE = 0.05
# No mistake about time zones puts a panel further ahead than this.
_WRONG_DATE = timedelta(hours=26)


def is_worse(context: Context, state: AlertState, seen: Observation) -> bool:
    """Say whether an observation should alert again while an alert is open."""
    alert = state.alert
    policy = context.policy
    assert alert
    if seen.time > context.now + _WRONG_DATE:
        return False
    if alert.time > context.now + _WRONG_DATE:
        # Whoever saw an alert with an impossible date may have dismissed it.
        return bool(reasons_to_alert(context, seen))
    if is_history(alert, seen) and seen is not state.cause:
        return has_worsened(context, state, seen) and bool(seen.drivers)
    if policy.is_high(seen.assessment) and not ("high" in alert.reasons or is_history(alert, seen)):
        return bool(seen.drivers)
    if policy.is_high(seen.assessment) and _is_in_higher_band(alert, seen):
        return bool(seen.drivers) and not _is_only_ageing(state, seen)
    return has_worsened(context, state, seen) and bool(seen.drivers) and not _is_same_news(policy, state, seen)


def has_worsened(context: Context, state: AlertState, seen: Observation) -> bool:
    """Say whether the level is a whole step above the best, and high enough to matter."""
    assert state.alert
    policy = context.policy
    if seen.level - _compared_with(state, seen) < policy.worsening_step(scale_of(seen.assessment)):
        return False
    # From 1% to 4% is a whole step too, and is no reason to call anyone.
    return bool(reasons_to_alert(context, seen)) or (
        scale_of(seen.assessment) == "log-odds" and _gain(state, seen) >= policy.worsening
    )


def _is_same_news(policy: AlertPolicy, state: AlertState, seen: Observation) -> bool:
    """Say whether a worsening by a whole step tells people nothing that they were not told."""
    alert = state.alert
    assert alert
    if _is_only_ageing(state, seen):
        return True
    if seen is state.cause:
        is_filling_in = bool(alert.paged) and not (state.corrected or alert.acknowledged_by or alert.snoozed_until)
        if is_filling_in and _gain(state, seen) < _LEAST_FILLING_IN:
            return True
    if is_beyond_what_was_told(policy, alert, seen):
        return False
    if is_muted(policy, alert, seen) or _gain(state, seen) < _LEAST_RELAPSE:
        return True
    return seen.assessment.rule is not None and not _has_moved(state, seen, _LEAST_MOVE)


def _compared_with(state: AlertState, seen: Observation) -> float:
    assert state.alert
    return baseline_of(state.alert).known if seen is state.cause or is_history(state.alert, seen) else state.best


def _gain(state: AlertState, seen: Observation) -> float:
    """Return the gain in probability over the best. On a scale without probabilities, no gain is too small."""
    if scale_of(seen.assessment) != "log-odds":
        return 1.0
    return probability_at(seen.level) - probability_at(_compared_with(state, seen))


def _is_in_higher_band(alert: Alert, seen: Observation) -> bool:
    return BAND_RANK[seen.assessment.band] > BAND_RANK[baseline_of(alert).band]


def is_beyond_what_was_told(policy: AlertPolicy, alert: Alert, seen: Observation) -> bool:
    step_up = policy.worsening_step(scale_of(seen.assessment))
    return _is_in_higher_band(alert, seen) or seen.level - baseline_of(alert).told >= step_up


def is_muted(policy: AlertPolicy, alert: Alert | None, seen: Observation) -> bool:
    if alert is None or alert.paged is None or alert.resolved_by == "departure":
        return False
    if alert.baseline and not alert.baseline.has_risk:
        return False
    is_soon = timedelta(0) <= seen.time - alert.time < timedelta(hours=policy.mute_hours)
    return is_soon and not is_beyond_what_was_told(policy, alert, seen)


def _is_only_ageing(state: AlertState, seen: Observation) -> bool:
    """Say whether the risk rose only because reassuring results grew too old to use."""
    return seen.has_aged_inputs and not _has_moved(state, seen, 0.0)


def _has_moved(state: AlertState, seen: Observation, share: float) -> bool:
    """Say whether a driver lies further from normal than at the best, by more than a share of its value."""
    if state.best_seen is None or state.best_seen is seen:
        return True
    before = state.best_seen.latest
    for name in seen.drivers:
        analyte = seen.analytes[name]
        given = seen.latest[name]
        if not analyte.normal or excess(analyte, given) - excess(analyte, before.get(name)) > share * given.number:
            return True
    return False

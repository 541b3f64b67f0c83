"""The alert rules as a pure step function: a state and one observation in, the next state out."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from hashlib import blake2b

from msgspec import Struct
from msgspec.structs import replace

from wardwatch.engine.alerts.alert import Alert, Baseline, Reason
from wardwatch.engine.alerts.course import CLOCK_SKEW, Observation, panel_sources
from wardwatch.engine.alerts.drivers import excess, main_drivers
from wardwatch.engine.alerts.levels import BAND_RANK, probability_at, scale_of
from wardwatch.engine.alerts.policy import AlertPolicy
from wardwatch.engine.terminology.normal_ranges import NORMAL_RANGES
from wardwatch.engine.times import UNDATED

# Near certainty, a small change in a lab is a large one in log-odds. So these two must also gain some probability:
# a return to the risk that was paged, and a panel that fills in before anyone has answered its page.
_LEAST_RELAPSE = 0.05
_LEAST_FILLING_IN = 0.1
# A rule set jumps at its cut-offs. A relapse under one must move a measurement by this share of its value.
_LEAST_MOVE = 0.05
# No mistake about time zones puts a panel further ahead than this.
_WRONG_DATE = timedelta(hours=26)


class Context(Struct, frozen=True):
    """What stays the same through one review."""

    policy: AlertPolicy
    now: datetime
    # For each observation, the one that a rise is measured from.
    lows: Mapping[Observation, Observation] = {}
    # Withdrawn alerts by the observation of their panel. One comes back if that observation alerts again.
    withdrawn: Mapping[Observation, list[Alert]] = {}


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
    # The best level since it was raised, and the observation that had it.
    best: float = 0.0
    best_seen: Observation | None = None
    # How many panels in a row have shown recovery.
    recovered_panels: int = 0
    # The alerts that gave way when the latest one was raised.
    replaced: tuple[Alert, ...] = ()
    next_number: int = 1


def step(context: Context, state: AlertState, seen: Observation) -> AlertState:
    """Return the state after one scored observation."""
    alert = state.alert
    if alert is None or alert.state != "open":
        reasons = reasons_to_alert(context, seen)
        if not reasons or _is_muted(context.policy, alert, seen):
            return state
        return _raised(context, state, seen, reasons, rose_from=context.lows.get(seen) if "rise" in reasons else None)
    if _is_worse(context, state, seen):
        if _undoes_recovery(context, state, seen):
            return _without_recovery(state, seen)
        reasons = ("worse", *reasons_to_alert(context, seen))
        return _raised(context, state, seen, reasons, rose_from=state.best_seen)
    if seen is state.cause:
        return _following_own_panel(context, state, seen)
    if not alert.time < seen.time <= context.now + CLOCK_SKEW:
        # A panel with a doubtful date can raise an alert, but is no evidence of getting better.
        return state
    return _recovering(context.policy, _with_best(state, seen), seen)


def depart(state: AlertState, time: datetime) -> AlertState:
    """Return the state after the patient has left hospital."""
    if state.alert is None or state.alert.state != "open":
        return state
    return replace(state, alert=replace(state.alert, state="resolved", closed_after=time, resolved_by="departure"))


def reasons_to_alert(context: Context, seen: Observation) -> tuple[Reason, ...]:
    """Return why an observation calls for an alert, whatever alerts there are already."""
    reasons: list[Reason] = []
    if context.policy.is_high(seen.assessment):
        reasons.append("high")
    if low := context.lows.get(seen):
        rise = (seen.assessment.probability or 0) - (low.cautious.probability or 0)
        if rise >= context.policy.rise:
            reasons.append("rise")
    # Age alone pages nobody.
    return tuple(reasons) if reasons and seen.drivers else ()


def baseline_of(alert: Alert) -> Baseline:
    assert alert.baseline, "a review gives an alert its baseline before the first step"
    return alert.baseline


def _raised(
    context: Context, state: AlertState, seen: Observation, reasons: tuple[Reason, ...], rose_from: Observation | None
) -> AlertState:
    """Return the state with a new alert, or with the withdrawn one that this panel had raised before."""
    last = state.alert
    replaced = (replace(last, state="superseded") if last.state == "open" else last,) if last else ()
    raised = AlertState(cause=seen, best_seen=seen, replaced=replaced, next_number=state.next_number)
    for alert in context.withdrawn.get(seen, ()):
        if alert.baseline and alert.baseline.model == seen.model and alert.number > (last.number if last else 0):
            back = replace(alert, state="open", time=seen.time, closed_after=None, resolved_by=None)
            # The panel may have come back worse than it was.
            after = step(context, replace(raised, alert=back, corrected=True, best=alert.baseline.best), seen)
            return after if after.replaced is replaced else replace(after, replaced=(*replaced, *after.replaced))
    alert = _new_alert(seen, reasons, rose_from, number=state.next_number, now=context.now)
    return replace(raised, alert=alert, best=seen.cautious_level, next_number=state.next_number + 1)


def _new_alert(
    seen: Observation, reasons: tuple[Reason, ...], rose_from: Observation | None, number: int, now: datetime
) -> Alert:
    assessment = seen.assessment
    assert assessment.band
    evidence = (*assessment.sources, *(rose_from.assessment.sources if rose_from else ()))
    return Alert(
        id=blake2b(f"{assessment.id}\n{number}".encode(), digest_size=16).hexdigest(),
        patient=assessment.patient,
        number=number,
        reason=reasons[0],
        reasons=reasons,
        drivers=main_drivers(seen.drivers),
        assessment=assessment.id,
        model=assessment.model,
        time=seen.time,
        band=assessment.band,
        probability=assessment.probability,
        evidence=tuple(dict.fromkeys(evidence)),
        raised=now,
        baseline=Baseline(
            model=seen.model,
            band=assessment.band,
            told=seen.level,
            best=seen.cautious_level,
            known=seen.cautious_level,
            panel=panel_sources(seen),
        ),
    )


def _is_worse(context: Context, state: AlertState, seen: Observation) -> bool:
    """Say whether an observation should alert again while an alert is open."""
    alert = state.alert
    policy = context.policy
    assert alert
    if seen.time > context.now + _WRONG_DATE:
        return False
    if alert.time > context.now + _WRONG_DATE:
        # Whoever saw an alert with an impossible date may have dismissed it.
        return bool(reasons_to_alert(context, seen))
    if _is_history(alert, seen) and seen is not state.cause:
        return _has_worsened(context, state, seen) and bool(seen.drivers)
    if policy.is_high(seen.assessment) and not ("high" in alert.reasons or _is_history(alert, seen)):
        return bool(seen.drivers)
    if policy.is_high(seen.assessment) and _is_in_higher_band(alert, seen):
        return bool(seen.drivers) and not _is_only_ageing(state, seen)
    return _has_worsened(context, state, seen) and bool(seen.drivers) and not _is_same_news(policy, state, seen)


def _has_worsened(context: Context, state: AlertState, seen: Observation) -> bool:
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
    if _is_beyond_what_was_told(policy, alert, seen):
        return False
    if _is_muted(policy, alert, seen) or _gain(state, seen) < _LEAST_RELAPSE:
        return True
    return seen.assessment.rule is not None and not _has_moved(state, seen, _LEAST_MOVE)


def _compared_with(state: AlertState, seen: Observation) -> float:
    assert state.alert
    return baseline_of(state.alert).known if seen is state.cause or _is_history(state.alert, seen) else state.best


def _gain(state: AlertState, seen: Observation) -> float:
    """Return the gain in probability over the best. On a scale without probabilities, no gain is too small."""
    if scale_of(seen.assessment) != "log-odds":
        return 1.0
    return probability_at(seen.level) - probability_at(_compared_with(state, seen))


def _is_history(alert: Alert, seen: Observation) -> bool:
    return seen.time <= (baseline_of(alert).history_until or UNDATED)


def _is_in_higher_band(alert: Alert, seen: Observation) -> bool:
    return BAND_RANK[seen.assessment.band] > BAND_RANK[baseline_of(alert).band]


def _is_beyond_what_was_told(policy: AlertPolicy, alert: Alert, seen: Observation) -> bool:
    step_up = policy.worsening_step(scale_of(seen.assessment))
    return _is_in_higher_band(alert, seen) or seen.level - baseline_of(alert).told >= step_up


def _is_muted(policy: AlertPolicy, alert: Alert | None, seen: Observation) -> bool:
    if alert is None or alert.paged is None or alert.resolved_by == "departure":
        return False
    is_soon = timedelta(0) <= seen.time - alert.time < timedelta(hours=policy.mute_hours)
    return is_soon and not _is_beyond_what_was_told(policy, alert, seen)


def _is_only_ageing(state: AlertState, seen: Observation) -> bool:
    """Say whether the risk rose only because reassuring results grew too old to use."""
    return seen.has_aged_inputs and not _has_moved(state, seen, 0.0)


def _has_moved(state: AlertState, seen: Observation, share: float) -> bool:
    """Say whether a driver lies further from normal than at the best, by more than a share of its value."""
    if state.best_seen is None or state.best_seen is seen:
        return True
    before = state.best_seen.latest
    return any(
        name not in NORMAL_RANGES
        or excess(name, seen.latest[name]) - excess(name, before.get(name)) > share * seen.latest[name].number
        for name in seen.drivers
    )


def _undoes_recovery(context: Context, state: AlertState, seen: Observation) -> bool:
    assert state.alert
    if state.recovered_at is None or seen is state.cause or seen.time > state.recovered_at:
        return False
    return not _is_beyond_what_was_told(context.policy, state.alert, seen)


def _without_recovery(state: AlertState, seen: Observation) -> AlertState:
    """Return the state when a recovery turns out not to have happened. The alert's return is the news of that."""
    assert state.alert
    baseline = baseline_of(state.alert)
    level = seen.cautious_level
    baseline = replace(baseline, best=level, known=max(level, baseline.known), history_until=seen.time)
    alert = replace(state.alert, baseline=baseline)
    return replace(state, alert=alert, best=level, best_seen=seen, recovered_panels=0)


def _following_own_panel(context: Context, state: AlertState, seen: Observation) -> AlertState:
    """Return the state when the alert's own panel has filled in or been corrected, and that is not news."""
    alert = state.alert
    assessment = seen.assessment
    assert alert
    assert assessment.band
    if state.refused:
        return state
    baseline = baseline_of(alert)
    if baseline.history_until is None:
        # A panel that filled in a whole step higher without a page must not make the next one look worse.
        level = seen.cautious_level
        best = level if _has_worsened(context, state, seen) else min(level, baseline.best)
        baseline = replace(baseline, best=best, known=best)
    if reasons_to_alert(context, seen):
        drivers = main_drivers(seen.drivers)
        alert = replace(alert, band=assessment.band, probability=assessment.probability, drivers=drivers)
    return replace(state, alert=replace(alert, baseline=baseline), best=baseline.best)


def _with_best(state: AlertState, seen: Observation) -> AlertState:
    assert state.alert
    if seen.cautious_level > state.best or (state.refused and not _is_remeasured(state.alert, seen)):
        return state
    if _is_history(state.alert, seen):
        return replace(state, best_seen=seen)
    return replace(state, best=seen.cautious_level, best_seen=seen)


def _recovering(policy: AlertPolicy, state: AlertState, seen: Observation) -> AlertState:
    """Count the panels in a row that show recovery, and resolve the alert when there are enough."""
    alert = state.alert
    assert alert
    if not policy.is_recovered(seen.cautious, alert):
        return replace(state, recovered_panels=0)
    if not _is_measured_better(state, seen):
        # A panel of unrelated labs says nothing either way.
        return state
    panels = state.recovered_panels + 1
    if panels >= policy.recovery_panels and _is_remeasured(alert, seen) and not _is_history(alert, seen):
        alert = replace(alert, state="resolved", closed_after=seen.time, resolved_by="recovery")
    return replace(state, alert=alert, recovered_panels=panels)


def _drivers_in_use(alert: Alert, seen: Observation) -> list[str]:
    return [name for name in alert.drivers if name in seen.assessment.scored_by.inputs]


def _is_remeasured(alert: Alert, seen: Observation) -> bool:
    """Say whether every main driver has been measured since the alert."""
    latest = (seen.latest.get(name) for name in _drivers_in_use(alert, seen))
    return all(given and given.time and given.time > alert.time for given in latest)


def _is_measured_better(state: AlertState, seen: Observation) -> bool:
    """Say whether this panel measures a main driver, and finds it nearer to normal than it was at the alert."""
    assert state.alert
    drivers = _drivers_in_use(state.alert, seen)
    at_alert = state.cause.latest if state.cause and not state.refused else {}
    for name in seen.measured.keys() & drivers:
        before = excess(name, at_alert.get(name))
        if before == 0 or excess(name, seen.measured[name]) < before:
            return True
    return not drivers

"""The alert rules as a pure step function: a state and one observation in, the next state out."""

from datetime import datetime
from hashlib import blake2b

from msgspec.structs import replace

from wardwatch.engine.alerts.alert import Alert, Baseline, Reason
from wardwatch.engine.alerts.course import CLOCK_SKEW, Observation, panel_sources
from wardwatch.engine.alerts.drivers import main_drivers
from wardwatch.engine.alerts.recovery import recovering, undoes_recovery, with_best, without_recovery
from wardwatch.engine.alerts.state import AlertState, Context, baseline_of, reasons_to_alert
from wardwatch.engine.alerts.worsening import has_worsened, is_muted, is_worse


def step(context: Context, state: AlertState, seen: Observation) -> AlertState:
    """Return the state after one scored observation."""
    alert = state.alert
    if alert is None or alert.state != "open":
        reasons = reasons_to_alert(context, seen)
        if not reasons or is_muted(context.policy, alert, seen):
            return state
        return _raised(context, state, seen, reasons, rose_from=context.lows.get(seen) if "rise" in reasons else None)
    if is_worse(context, state, seen):
        if undoes_recovery(context, state, seen):
            return without_recovery(state, seen)
        reasons = ("worse", *reasons_to_alert(context, seen))
        return _raised(context, state, seen, reasons, rose_from=state.best_seen)
    if seen is state.cause:
        return _following_own_panel(context, state, seen)
    if not alert.time < seen.time <= context.now + CLOCK_SKEW:
        # A panel with a doubtful date can raise an alert, but is no evidence of getting better.
        return state
    return recovering(context.policy, with_best(state, seen), seen)


def depart(state: AlertState, time: datetime) -> AlertState:
    """Return the state after the patient has left hospital."""
    if state.alert is None or state.alert.state != "open":
        return state
    return replace(state, alert=replace(state.alert, state="resolved", closed_after=time, resolved_by="departure"))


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
        best = level if has_worsened(context, state, seen) else min(level, baseline.best)
        baseline = replace(baseline, best=best, known=best)
    if reasons_to_alert(context, seen):
        drivers = main_drivers(seen.drivers)
        alert = replace(alert, band=assessment.band, probability=assessment.probability, drivers=drivers)
    return replace(state, alert=replace(alert, baseline=baseline), best=baseline.best)

"""The alert rules as a pure step function: a state and one observation in, the next state out.

An alert holds a high or rising risk, concerns about NEWS2 and critical values, or several of these. Each worsens and
recovers by itself. A worsening of any raises a new alert that holds them all, and the alert ends with the last of them.
"""

from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from wardwatch.engine.alerts import concerns as bedside
from wardwatch.engine.alerts.alert import Alert, Baseline, Concern, Source
from wardwatch.engine.alerts.course import CLOCK_SKEW, Observation
from wardwatch.engine.alerts.drivers import main_drivers
from wardwatch.engine.alerts.raising import highest_band, new_alert, with_concerns, with_risk, without_risk
from wardwatch.engine.alerts.recovery import recovering, undoes_recovery, with_best, without_recovery
from wardwatch.engine.alerts.state import AlertState, Context, baseline_of, is_history, reasons_to_alert
from wardwatch.engine.alerts.worsening import has_worsened, is_muted, is_worse
from wardwatch.engine.bedside.news2 import NEWS2
from wardwatch.engine.timeline.periods import DAY, SILENCE
from wardwatch.engine.times import UNDATED


class _Followed(NamedTuple):
    """What one observation does to the concerns of an open alert."""

    # Those that are not over, with the new ones.
    concerns: tuple[Concern, ...]
    # Those of them that are new, or worse.
    news: tuple[Concern, ...] = ()


def step(context: Context, state: AlertState, seen: Observation) -> AlertState:
    """Return the state after one observation."""
    alert = state.alert
    if alert is None or alert.state != "open":
        return _without_open_alert(context, state, seen)

    followed = _following_concerns(context, state, seen)
    is_risk_news = _is_risk_news(context, state, seen)
    if is_risk_news and state.holds_risk and undoes_recovery(context, state, seen):
        is_risk_news = False
        state = without_recovery(state, seen)
    elif is_risk_news and not state.holds_risk and _is_filling_in(state, seen):
        is_risk_news = False
        state = _taking_in_risk(context, state, seen)
    elif not is_risk_news and state.holds_risk and seen.is_scored:
        state = _following_risk(context, state, seen)
    state = replace(state, concerns=followed.concerns)

    news = [each for each in followed.news if not _is_told_already(context, state, seen, each)]
    if is_risk_news or news:
        return _raised(context, state, seen, _sources(is_risk_news, news))
    if followed.news:
        state = taking_in_concerns(context, state, seen)
    assert state.alert
    if state.holds_risk or state.concerns or seen.time <= alert.time:
        return state
    return replace(state, alert=replace(state.alert, state="resolved", closed_after=seen.time, resolved_by="recovery"))


def depart(state: AlertState, time: datetime) -> AlertState:
    """Return the state after the patient has left hospital."""
    if state.alert is None or state.alert.state != "open":
        return state
    return replace(state, alert=replace(state.alert, state="resolved", closed_after=time, resolved_by="departure"))


def _without_open_alert(context: Context, state: AlertState, seen: Observation) -> AlertState:
    is_risk_news = bool(reasons_to_alert(context, seen)) and not is_muted(context.policy, state.alert, seen)
    calls = bedside.calls_of(context, seen)
    if not (is_risk_news or calls):
        return state
    afresh = AlertState(alert=state.alert, concerns=calls, next_number=state.next_number)
    return _raised(context, afresh, seen, _sources(is_risk_news, calls))


def _sources(is_risk_news: bool, news: list[Concern] | tuple[Concern, ...]) -> tuple[Source, ...]:
    sources: list[Source] = ["risk"] if is_risk_news else []
    return tuple(dict.fromkeys((*sources, *(concern.source for concern in news))))


def _is_risk_news(context: Context, state: AlertState, seen: Observation) -> bool:
    assert state.alert
    if not seen.is_scored:
        return False
    if state.holds_risk:
        return is_worse(context, state, seen)
    return not is_history(state.alert, seen) and bool(reasons_to_alert(context, seen))


def _counts_for_recovery(context: Context, state: AlertState, seen: Observation) -> bool:
    """A panel with a doubtful date can raise an alert, but is no evidence of getting better."""
    assert state.alert
    return state.alert.time < seen.time <= context.now + CLOCK_SKEW


def _following_risk(context: Context, state: AlertState, seen: Observation) -> AlertState:
    if seen is state.cause:
        return _following_own_panel(context, state, seen)
    if not _counts_for_recovery(context, state, seen):
        return state
    return recovering(context.policy, with_best(state, seen), seen)


def _following_concerns(context: Context, state: AlertState, seen: Observation) -> _Followed:
    assert state.alert
    if seen.time < (baseline_of(state.alert).concerns_from or UNDATED):
        return _Followed(state.concerns)
    new = {call.key: call for call in bedside.calls_of(context, seen)}
    kept = []
    news = []
    for before in state.concerns:
        still_calls = new.pop(before.key, None) is not None
        if _is_from_earlier_visit(state, seen, before):
            before = replace(before, untold_until=bedside.last_measured(before))
        concern = bedside.updated(before, seen)
        measured = bedside.last_measured(concern)
        is_untold = not context.is_loading and concern.untold_until is not None and measured > concern.untold_until
        if still_calls and (is_untold or bedside.has_worsened(context, concern)):
            kept.append(concern)
            news.append(concern)
        elif not _counts_for_recovery(context, state, seen):
            kept.append(concern if seen is state.cause else before)
        elif measured <= bedside.last_measured(before) and not bedside.severity_of(context.bedside, concern).is_clear:
            kept.append(concern)
        elif counted := bedside.after_measurement(context, concern):
            kept.append(counted)
    return _Followed((*kept, *new.values()), (*news, *new.values()))


def _is_from_earlier_visit(state: AlertState, seen: Observation, concern: Concern) -> bool:
    """Say whether the patient seems to have left and come back, as when an emergency visit's end is never sent."""
    if state.cause is None or state.cause.assessment.encounter == seen.assessment.encounter:
        return False
    return seen.time - bedside.last_measured(concern) > (DAY if concern.name == NEWS2 else SILENCE)


def _is_filling_in(state: AlertState, seen: Observation) -> bool:
    """Say whether the alert's own panel is still arriving, and nobody has answered its page yet."""
    alert = state.alert
    assert alert
    is_answered = alert.acknowledged_by or alert.snoozed_until
    return seen is state.cause and bool(alert.paged) and not (state.corrected or is_answered)


def _is_told_already(context: Context, state: AlertState, seen: Observation, concern: Concern) -> bool:
    """Say whether a new or worse concern needs no page of its own."""
    assert state.alert
    told = next((each for each in baseline_of(state.alert).concerns if each.key == concern.key), None)
    if told and state.recovered_at and state.alert.time < seen.time <= state.recovered_at:
        # A recovery turns out not to have happened, and the alert's return is the news of that.
        return not bedside.is_beyond_what_was_told(context, replace(told, values=concern.values))
    if concern.name != NEWS2 or not _is_filling_in(state, seen):
        return False
    # Signs often come in a message each. Their total pages once more only when it reaches the emergency band.
    is_emergency = bedside.severity_of(context.bedside, concern).band == "very_high"
    return not is_emergency or (told is not None and told.band == "very_high")


def taking_in_concerns(context: Context, state: AlertState, seen: Observation) -> AlertState:
    """Return the state with its concerns written into the open alert, which is not raised again."""
    assert state.alert
    concerns = tuple(bedside.as_told(context.bedside, each) for each in state.concerns)
    alert = with_concerns(context, state.alert, concerns)
    if seen is not state.cause:
        alert = replace(alert, baseline=replace(baseline_of(alert), concerns_from=seen.time))
    return replace(state, alert=alert, concerns=concerns)


def _taking_in_risk(context: Context, state: AlertState, seen: Observation) -> AlertState:
    assert state.alert
    alert = with_risk(state.alert, seen, reasons_to_alert(context, seen))
    return replace(state, alert=alert, holds_risk=True, best=seen.cautious_level, best_seen=seen)


def _raised(context: Context, state: AlertState, seen: Observation, news: tuple[Source, ...]) -> AlertState:
    """Return the state with a new alert, or with the withdrawn one that this panel had raised before."""
    last = state.alert
    replaced = (replace(last, state="superseded") if last.state == "open" else last,) if last else ()
    alert = new_alert(context, state, seen, news)
    baseline = baseline_of(alert)
    raised = AlertState(
        alert=alert,
        cause=seen,
        holds_risk=baseline.has_risk,
        concerns=baseline.concerns,
        best=baseline.best,
        best_seen=seen if seen.is_scored else None,
        replaced=replaced,
        next_number=state.next_number + 1,
    )
    for earlier in context.withdrawn.get(seen, ()):
        if earlier.number > (last.number if last else 0) and _shares_a_reason(earlier, baseline, seen):
            return _brought_back(context, replace(raised, next_number=state.next_number), earlier, seen)
    return raised


def _shares_a_reason(withdrawn: Alert, new: Baseline, seen: Observation) -> bool:
    old = withdrawn.baseline
    if old is None or old.model != seen.model:
        return False
    shared = {concern.key for concern in old.concerns} & {concern.key for concern in new.concerns}
    return bool(shared) or (old.has_risk and new.has_risk)


def _brought_back(context: Context, raised: AlertState, withdrawn: Alert, seen: Observation) -> AlertState:
    """Return the state with a withdrawn alert in place of a new one. It holds nothing that the new one would not."""
    baseline = baseline_of(withdrawn)
    values = {concern.key: concern.values for concern in raised.concerns}
    concerns = tuple(replace(each, values=values[each.key]) for each in baseline.concerns if each.key in values)
    holds_risk = baseline.has_risk and raised.holds_risk
    alert = replace(withdrawn, state="open", time=seen.time, closed_after=None, resolved_by=None)
    if baseline.concerns or not holds_risk:
        alert = with_concerns(context, alert if holds_risk else without_risk(alert), concerns)
    back = replace(raised, alert=alert, corrected=True, holds_risk=holds_risk, concerns=concerns, best=baseline.best)
    # The panel may have come back worse than it was.
    after = step(context, back, seen)
    return after if after.replaced is raised.replaced else replace(after, replaced=(*raised.replaced, *after.replaced))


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
        band = highest_band(assessment.band, baseline.concerns)
        alert = replace(alert, band=band, probability=assessment.probability, drivers=main_drivers(seen.drivers))
    return replace(state, alert=replace(alert, baseline=baseline), best=baseline.best)

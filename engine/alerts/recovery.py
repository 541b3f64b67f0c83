"""Whether a patient with an open alert has been measured again and is better."""

from msgspec.structs import replace

from wardwatch.engine.alerts.alert import Alert
from wardwatch.engine.alerts.course import Observation
from wardwatch.engine.alerts.drivers import excess
from wardwatch.engine.alerts.policy import AlertPolicy
from wardwatch.engine.alerts.state import AlertState, Context, baseline_of, is_history
from wardwatch.engine.alerts.worsening import is_beyond_what_was_told


def with_best(state: AlertState, seen: Observation) -> AlertState:
    assert state.alert
    if seen.cautious_level > state.best or (state.refused and not _is_remeasured(state.alert, seen)):
        return state
    if is_history(state.alert, seen):
        return replace(state, best_seen=seen)
    return replace(state, best=seen.cautious_level, best_seen=seen)


def recovering(policy: AlertPolicy, state: AlertState, seen: Observation) -> AlertState:
    """Count the panels in a row that show recovery, and let go of the risk when that has lasted."""
    alert = state.alert
    assert alert
    if not policy.is_recovered(seen.cautious, alert):
        return replace(state, recovered_panels=0, recovering_since=None)
    if not _is_measured_better(policy, state, seen):
        # A panel of unrelated labs says nothing either way.
        return state
    panels = state.recovered_panels + 1
    since = state.recovering_since or seen.time
    has_lasted = policy.is_lasting_recovery(panels, seen.time - since)
    has_recovered = has_lasted and _is_remeasured(alert, seen) and not is_history(alert, seen)
    return replace(state, holds_risk=not has_recovered, recovered_panels=panels, recovering_since=since)


def has_filled_in_lower(policy: AlertPolicy, alert: Alert, cause: Observation) -> bool:
    """Say whether later draws within an alert's own panel have brought its risk down to that of a recovery."""
    return cause.is_scored and policy.is_recovered(cause.cautious, alert)


def _drivers_in_use(alert: Alert, seen: Observation) -> list[str]:
    return [name for name in alert.drivers if name in seen.assessment.scored_by.inputs]


def _is_remeasured(alert: Alert, seen: Observation) -> bool:
    """Say whether every main driver has been measured since the alert."""
    latest = (seen.latest.get(name) for name in _drivers_in_use(alert, seen))
    return all(given and given.time and given.time > alert.time for given in latest)


def _is_measured_better(policy: AlertPolicy, state: AlertState, seen: Observation) -> bool:
    """Say whether this panel measures a main driver, and finds it nearer to normal than it was at the alert."""
    assert state.alert
    drivers = _drivers_in_use(state.alert, seen)
    at_alert = state.cause.latest if state.cause and not state.refused else {}
    if state.cause and has_filled_in_lower(policy, state.alert, state.cause):
        # The panel no longer holds the values that raised the alert, and a recovered risk is better than those.
        at_alert = {}
    for name in seen.measured.keys() & drivers:
        before = excess(seen.analytes[name], at_alert.get(name))
        if before == 0 or excess(seen.analytes[name], seen.measured[name]) < before:
            return True
    return not drivers


def undoes_recovery(context: Context, state: AlertState, seen: Observation) -> bool:
    assert state.alert
    if state.recovered_at is None or seen is state.cause or seen.time > state.recovered_at:
        return False
    return not is_beyond_what_was_told(context.policy, state.alert, seen)


def without_recovery(state: AlertState, seen: Observation) -> AlertState:
    """Return the state when a recovery turns out not to have happened. The alert's return is the news of that."""
    assert state.alert
    baseline = baseline_of(state.alert)
    level = seen.cautious_level
    baseline = replace(baseline, best=level, known=max(level, baseline.known), history_until=seen.time)
    alert = replace(state.alert, baseline=baseline)
    return replace(state, alert=alert, best=level, best_seen=seen, recovered_panels=0, recovering_since=None)

"""Makes an alert from the risk and the concerns that it holds."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

from msgspec.structs import replace

from wardwatch.engine.alerts.alert import Alert, Baseline, Concern, Reason, Source
from wardwatch.engine.alerts.concerns import abnormal_inputs, as_told, in_words, sources_of
from wardwatch.engine.alerts.course import Observation, panel_sources
from wardwatch.engine.alerts.drivers import MAIN_DRIVERS, main_drivers
from wardwatch.engine.alerts.state import AlertState, Context, baseline_of, reasons_to_alert
from wardwatch.engine.bedside.news2 import NEWS2
from wardwatch.engine.models.manifest import BANDS, Band

_OF_RISK: tuple[Reason, ...] = ("high", "rise")
_OF_CONCERNS: tuple[Reason, ...] = ("news2", "critical")


def new_alert(context: Context, state: AlertState, seen: Observation, news: tuple[Source, ...]) -> Alert:
    """Return the alert that some news raises. It takes over all that an open alert still holds."""
    assessment = seen.assessment
    earlier = state.alert if state.alert and state.alert.state == "open" else None
    reasons: tuple[Reason, ...] = ("worse",) if earlier else ()
    alert = Alert(
        id=blake2b(f"{assessment.id}\n{state.next_number}".encode(), digest_size=16).hexdigest(),
        patient=assessment.patient,
        number=state.next_number,
        reason="worse",
        assessment=assessment.id,
        model=assessment.model,
        time=seen.time,
        band="low",
        probability=assessment.probability,
        evidence=(),
        raised=context.now,
        baseline=Baseline(model=seen.model, band="low", told=0.0, best=0.0, known=0.0, has_risk=False, news=news),
    )
    risk_reasons = reasons_to_alert(context, seen)
    if "risk" in news or (state.holds_risk and risk_reasons):
        low = context.lows.get(seen) if "rise" in risk_reasons else None
        rose_from = state.best_seen if state.holds_risk else low
        alert = with_risk(alert, seen, risk_reasons, rose_from)
        reasons += risk_reasons
    elif earlier and state.holds_risk:
        alert = _with_risk_of(earlier, alert, level=seen.cautious_level if seen.is_scored else state.best)
        reasons += tuple(reason for reason in earlier.reasons if reason in _OF_RISK)
    concerns = tuple(as_told(context.bedside, each) for each in state.concerns)
    alert = with_concerns(context, alert, concerns)
    alert = replace(alert, baseline=replace(baseline_of(alert), panel=panel_sources(seen)))
    return _with_reasons(alert, (*reasons, *(concern.source for concern in concerns)))


def with_risk(
    alert: Alert, seen: Observation, reasons: Sequence[Reason], rose_from: Observation | None = None
) -> Alert:
    """Return an alert that holds the risk of a scored observation."""
    assessment = seen.assessment
    assert assessment.band
    baseline = replace(
        baseline_of(alert),
        has_risk=True,
        model=seen.model,
        band=assessment.band,
        told=seen.level,
        best=seen.cautious_level,
        known=seen.cautious_level,
    )
    evidence = (*alert.evidence, *assessment.sources, *(rose_from.assessment.sources if rose_from else ()))
    alert = replace(
        alert,
        band=highest_band(assessment.band, baseline.concerns),
        probability=assessment.probability,
        drivers=main_drivers(seen.drivers),
        evidence=tuple(dict.fromkeys(evidence)),
        baseline=baseline,
    )
    return _with_reasons(alert, (*alert.reasons, *reasons))


def _with_risk_of(earlier: Alert, alert: Alert, level: float) -> Alert:
    """Return an alert that takes over a risk which has not recovered, and which its own observation does not show."""
    told = baseline_of(earlier)
    baseline = replace(
        baseline_of(alert), has_risk=True, model=told.model, band=told.band, told=told.told, best=level, known=level
    )
    return replace(
        alert,
        band=told.band,
        probability=earlier.probability,
        drivers=earlier.drivers,
        evidence=earlier.evidence,
        baseline=baseline,
    )


def with_concerns(context: Context, alert: Alert, concerns: tuple[Concern, ...]) -> Alert:
    """Return an alert that holds these concerns, and no others."""
    rules = context.bedside
    baseline = replace(baseline_of(alert), concerns=concerns)
    news2 = next((rules.news2(concern.values) for concern in concerns if concern.name == NEWS2), None)
    abnormal = [name for concern in concerns for name in abnormal_inputs(rules, concern)]
    alert = replace(
        alert,
        band=highest_band(baseline.band if baseline.has_risk else "low", concerns),
        news2=news2.points if news2 else None,
        critical=tuple(concern.name for concern in concerns if concern.source == "critical"),
        findings=tuple(in_words(rules, concern) for concern in concerns),
        drivers=alert.drivers if baseline.has_risk else tuple(abnormal[:MAIN_DRIVERS]),
        evidence=tuple(dict.fromkeys((*alert.evidence, *sources_of(concerns)))),
        baseline=baseline,
    )
    others = (reason for reason in alert.reasons if reason not in _OF_CONCERNS)
    return _with_reasons(alert, (*others, *(concern.source for concern in concerns)))


def without_risk(alert: Alert) -> Alert:
    """Return an alert that holds only its concerns, because the cause of its risk was retracted."""
    alert = replace(alert, baseline=replace(baseline_of(alert), has_risk=False))
    return _with_reasons(alert, (reason for reason in alert.reasons if reason not in _OF_RISK))


def highest_band(band: Band, concerns: Iterable[Concern]) -> Band:
    """Return the highest of a band and those of some concerns."""
    return max((band, *(concern.band for concern in concerns)), key=BANDS.index)


def _with_reasons(alert: Alert, reasons: Iterable[Reason]) -> Alert:
    distinct = tuple(dict.fromkeys(reasons)) or alert.reasons
    return replace(alert, reason=distinct[0], reasons=distinct)

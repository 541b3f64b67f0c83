"""An assessment as the alert policy judges it, which is not quite as it is shown."""

from collections.abc import Mapping

from msgspec.structs import asdict, replace

from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.bedside.findings import Bedside, Unconfirmed
from wardwatch.engine.bedside.news2 import News2Scorer
from wardwatch.engine.bedside.rules import BedsideRules
from wardwatch.engine.timeline.inputs import Input

_MOST_POINTS = 3
# One probe gives both, so one slip can spoil both.
_FROM_ONE_PROBE = {"heart_rate": "spo2"}


def as_judged(assessment: PanelAssessment, rules: BedsideRules, *, trusts_monitor: bool) -> PanelAssessment:
    """Return an assessment without the readings that may be artefacts, and with the band of its risk alone.

    NEWS2 and critical values are reasons of their own, so they must not count a second time as a high risk.
    """
    bedside = assessment.bedside
    if bedside.unconfirmed and not (trusts_monitor or _is_borne_out(bedside)):
        assessment = _without_artefacts(assessment, rules)
    if isinstance(assessment.scored_by.scorer, News2Scorer):
        return replace(assessment, band=None)
    if assessment.band_raised_from:
        return replace(assessment, band=assessment.band_raised_from, band_raised_from=None)
    return assessment


def _is_borne_out(bedside: Bedside) -> bool:
    """Say whether a spot check has two separate signs at their worst. No next reading is near, so it must not wait."""
    if bedside.news2 is None:
        return False
    spot_checks = (name for name, doubt in bedside.unconfirmed.items() if not doubt.is_continuous)
    worst = {_FROM_ONE_PROBE.get(name, name) for name in spot_checks if bedside.news2.signs.get(name) == _MOST_POINTS}
    return len(worst) > 1


def _without_artefacts(assessment: PanelAssessment, rules: BedsideRules) -> PanelAssessment:
    doubts = assessment.bedside.unconfirmed
    inputs = _steady(assessment.inputs, doubts)
    steady = replace(assessment, inputs=inputs, bedside=rules.findings(_steady(assessment.bedside.inputs, doubts)))
    if assessment.band is None or doubts.keys().isdisjoint(assessment.inputs):
        return steady
    rescored = assessment.scored_by.score_inputs({name: given.value for name, given in inputs.items()})
    return replace(steady, **asdict(rescored))


def _steady(inputs: Mapping[str, Input], doubts: Mapping[str, Unconfirmed]) -> dict[str, Input]:
    replaced = {name: doubts[name].steady if name in doubts else given for name, given in inputs.items()}
    return {name: given for name, given in replaced.items() if given}

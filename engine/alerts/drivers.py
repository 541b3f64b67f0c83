"""Which abnormal measurements raise a risk.

The model is asked what it would say if a measurement were normal. That works alike for formulas, rule sets and
networks. An explanation would not do: not every model has one, and it compares with a typical patient, who is ill.
"""

from collections.abc import Collection

from wardwatch.engine.alerts.levels import BAND_RANK, level_of
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.terminology.analytes import Analyte
from wardwatch.engine.timeline.inputs import Input

# A smaller effect on the level is no reason to call anyone. In log-odds, it is a tenth more on the odds.
_LEAST_EFFECT = 0.1
# A main driver is among the few strongest, and has at least this share of the strongest one's effect.
MAIN_DRIVERS = 3
_MAIN_SHARE = 0.25


def drivers_of(assessment: PanelAssessment) -> dict[str, float]:
    """Return the abnormal measurements that raise a scored risk, strongest first, each with its effect on the level."""
    abnormal = [name for name in assessment.scored_by.inputs if is_abnormal(assessment, name)]
    effects = {name: _effect(assessment, [name]) for name in abnormal}
    raising = sorted((name for name in abnormal if effects[name] >= _LEAST_EFFECT), key=lambda name: -effects[name])
    if raising or len(abnormal) < 2:
        return {name: effects[name] for name in raising}
    # In a rule set, each of two findings may be enough alone, so that neither seems to matter.
    together = _effect(assessment, abnormal)
    return dict.fromkeys(abnormal, together) if together >= _LEAST_EFFECT else {}


def is_abnormal(assessment: PanelAssessment, name: str) -> bool:
    """Say whether an assessment used an abnormal measurement for an input."""
    given = assessment.inputs.get(name)
    return given is not None and assessment.scored_by.analytes[name].is_abnormal(given.number, given.comparator)


def main_drivers(drivers: dict[str, float]) -> tuple[str, ...]:
    """Return the few strongest drivers, strongest first."""
    strongest = max(drivers.values(), default=0.0)
    return tuple(name for name, effect in drivers.items() if effect >= _MAIN_SHARE * strongest)[:MAIN_DRIVERS]


def excess(analyte: Analyte, given: Input | None) -> float:
    """Return how far a measurement lies outside its normal range. It is 0 where that is not known."""
    return analyte.normal.excess(given.number) if analyte.normal and given else 0.0


def _effect(assessment: PanelAssessment, names: Collection[str]) -> float:
    """Return how much lower the level would be if these inputs were normal. Where nobody can say, they count."""
    analytes = assessment.scored_by.analytes
    typical = {name: analytes[name].written(normal.typical) for name in names if (normal := analytes[name].normal)}
    if len(typical) < len(names):
        return _LEAST_EFFECT
    values = {name: given.value for name, given in assessment.inputs.items()}
    normalised = assessment.scored_by.score_inputs(values | typical)
    if normalised.status != "scored":
        return _LEAST_EFFECT
    effect = level_of(assessment) - level_of(normalised)
    lowers_band = BAND_RANK[normalised.band] < BAND_RANK[assessment.band]
    # A model that is certain either way has no room to show an effect.
    is_certain = (normalised.probability or 0) > 0.9999
    return max(effect, _LEAST_EFFECT) if lowers_band or is_certain else effect

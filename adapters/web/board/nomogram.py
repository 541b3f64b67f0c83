"""A nomogram for any model that adds up one term per input. Every place is from 0 to 1."""

from collections.abc import Iterable, Sequence
from math import ceil, floor, log, log10
from typing import NamedTuple

from wardwatch.adapters.presentation.wording import percent
from wardwatch.engine.assessment import Assessment
from wardwatch.engine.models.additive import AdditiveScorer
from wardwatch.engine.models.model import Model
from wardwatch.engine.models.nomogram import ChartScorer
from wardwatch.engine.models.recalibrated import RecalibratedScorer, unwrapped
from wardwatch.engine.terminology.analytes import ANALYTES, short

_RISKS = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99)
# The room that one character of a label takes.
_CHARACTER = 0.013


class Axis(NamedTuple):
    title: str
    ticks: list[tuple[float, str]]
    ends: tuple[float, float]
    mark: float
    reading: str


def nomogram(assessment: Assessment) -> list[Axis]:
    """An axis for each given input, all on one scale, and then one for their sum. Empty if the model is not a sum."""
    model, explanation = assessment.scored_by, assessment.explain()
    if explanation.scale not in ("log-odds", "points"):
        return []
    row, curves = model.filled(assessment.row), {}
    for slot, name in enumerate(model.inputs):
        if assessment.row[slot] is not None:
            curves[name] = [
                (_effect(model, row, slot, value), words) for value, words in _samples(model, slot, row[slot])
            ]
    effects = [effect for curve in curves.values() for effect, _ in curve]
    extent = min(*effects, *explanation.contributions.values()), max(*effects, *explanation.contributions.values())
    axes = []
    for name, curve in curves.items():
        effect, analyte = explanation.contributions[name], ANALYTES[name]
        reading = f"{analyte.show(explanation.values[name] or 0)}: {effect:+.{2 * (explanation.scale != 'points')}f}"
        axes.append(_axis(analyte.label, curve, effect, reading, extent))
    if isinstance(scorer := unwrapped(model.scorer), ChartScorer):
        adjusted = model.scorer.adjusted if isinstance(model.scorer, RecalibratedScorer) else float
        totals = [
            (float(points), percent(adjusted(risk))) for points, risk in sorted(scorer.chart.probabilities.items())
        ]
    else:
        totals = [(log(risk / (1 - risk)), f"{risk:.0%}") for risk in _RISKS]
    total = explanation.total
    extent = min(total, *(at for at, _ in totals)), max(total, *(at for at, _ in totals))
    return [*axes, _axis("Risk", totals, total, f"{short(round(total, 2))} {explanation.scale} in all", extent)]


def _axis(
    title: str, ticks: Iterable[tuple[float, str]], mark: float, reading: str, extent: tuple[float, float]
) -> Axis:
    def place(effect: float) -> float:
        return (effect - extent[0]) / (extent[1] - extent[0] or 1)

    placed, kept = [(place(effect), words) for effect, words in ticks], list[tuple[float, str]]()
    for at, words in placed:
        if all(abs(at - other) > _CHARACTER * (len(words + said) / 2 + 1) for other, said in kept):
            kept.append((at, words))
    reach = [place(mark), *(at for at, _ in placed)]
    return Axis(title, kept, (min(reach), max(reach)), place(mark), reading)


def _effect(model: Model, row: Sequence[float], slot: int, value: float) -> float:
    attribution = model.scorer.attribute([*row[:slot], value, *row[slot + 1 :]])
    assert attribution
    return attribution[2][slot]


def _samples(model: Model, slot: int, given: float) -> list[tuple[float, str]]:
    spec = model.manifest.inputs[slot]
    analyte, scorer = ANALYTES[spec.name], unwrapped(model.scorer)
    if analyte.choices:
        return list(zip((0.0, 1.0), analyte.choices, strict=True))
    if isinstance(scorer, ChartScorer):
        steps = scorer.chart.steps[spec.name][1:]
        later = [(step.lowest, f"{'≥' if step.above is None else '>'}{short(step.lowest)}") for step in steps]
        first = [(analyte.low, f"{'<' if each.above is None else '≤'}{short(each.lowest)}") for each in steps[:1]]
        return first + later or [(given, short(given))]
    if isinstance(scorer, AdditiveScorer):
        knots = (float(f"{knot:.2g}") for knot in scorer.curves.curves[spec.name].knots)
        return [(knot, short(knot)) for knot in knots]
    low, high = spec.training_range or (analyte.low, analyte.high)
    rough = (high - low) / 10 or 1
    step = min(each for n in (1, 2, 5, 10) if (each := n * 10.0 ** floor(log10(rough))) >= rough)
    return [(n * step, short(n * step)) for n in range(ceil(low / step), floor(high / step) + 1)] or [(low, short(low))]

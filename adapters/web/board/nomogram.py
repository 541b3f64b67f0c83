"""A nomogram for any model that adds up one term per input. Every position is from 0 to 1."""

from collections.abc import Sequence
from math import ceil, floor, log, log10
from typing import NamedTuple

from wardwatch.adapters.presentation.wording import percent
from wardwatch.engine.explanation import Explanation
from wardwatch.engine.models.additive import AdditiveScorer
from wardwatch.engine.models.model import Assessment, Model
from wardwatch.engine.models.nomogram import ChartScorer
from wardwatch.engine.models.recalibrated import RecalibratedScorer, unwrapped
from wardwatch.engine.terminology.analytes import Analyte, short

_LABELLED_RISKS = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99)
# One character of a label takes this share of the width.
_CHARACTER_WIDTH = 0.013


class Tick(NamedTuple):
    """A number, and the label that it has on an axis."""

    at: float
    label: str


class Axis(NamedTuple):
    """One line of the nomogram."""

    title: str
    # This says what the patient's value is, and what it adds.
    caption: str
    ticks: list[Tick]
    start: float
    end: float
    # The patient's own value is at this position.
    pointer: float


def nomogram(assessment: Assessment) -> list[Axis]:
    """Return an axis for each given input, all on one scale, and then one for their sum.

    There are none if the model is not a sum, or if the assessment has no score.
    """
    explanation = assessment.explain()
    if explanation.scale not in ("log-odds", "points"):
        return []
    return [*_input_axes(assessment, explanation), _total_axis(assessment.scored_by, explanation)]


def _input_axes(assessment: Assessment, explanation: Explanation) -> list[Axis]:
    model = assessment.scored_by
    row = model.filled(assessment.row)
    ticks_by_input = {
        name: _effect_ticks(model, row, column)
        for column, name in enumerate(model.inputs)
        if assessment.row[column] is not None
    }
    all_effects = [tick.at for ticks in ticks_by_input.values() for tick in ticks]
    all_effects += explanation.contributions.values()
    decimals = 0 if explanation.scale == "points" else 2
    axes = []
    for name, ticks in ticks_by_input.items():
        analyte = model.analytes[name]
        effect = explanation.contributions[name]
        caption = f"{analyte.show(explanation.values[name] or 0)}: {effect:+.{decimals}f}"
        axes.append(_axis(analyte.label, caption, ticks=ticks, pointer=effect, spanning=all_effects))
    return axes


def _total_axis(model: Model, explanation: Explanation) -> Axis:
    scorer = unwrapped(model.scorer)
    if isinstance(scorer, ChartScorer):
        adjust = model.scorer.adjusted if isinstance(model.scorer, RecalibratedScorer) else float
        risks_by_points = sorted(scorer.chart.probabilities.items())
        ticks = [Tick(float(points), percent(adjust(risk))) for points, risk in risks_by_points]
    else:
        ticks = [Tick(log(risk / (1 - risk)), f"{risk:.0%}") for risk in _LABELLED_RISKS]
    total = explanation.total
    caption = f"{short(round(total, 2))} {explanation.scale} in all"
    return _axis("Risk", caption, ticks=ticks, pointer=total, spanning=[total, *(tick.at for tick in ticks)])


def _axis(title: str, caption: str, *, ticks: list[Tick], pointer: float, spanning: list[float]) -> Axis:
    """Lay out an axis on a scale that just holds the numbers in `spanning`."""
    lowest = min(spanning)
    width = (max(spanning) - lowest) or 1
    placed = [Tick((tick.at - lowest) / width, tick.label) for tick in ticks]
    placed_pointer = (pointer - lowest) / width
    positions = [placed_pointer, *(tick.at for tick in placed)]
    return Axis(
        title=title,
        caption=caption,
        ticks=_without_overlaps(placed),
        start=min(positions),
        end=max(positions),
        pointer=placed_pointer,
    )


def _without_overlaps(ticks: list[Tick]) -> list[Tick]:
    """Leave out each tick whose label would run into an earlier one's."""
    kept: list[Tick] = []
    for tick in ticks:
        if not any(_overlap(tick, other) for other in kept):
            kept.append(tick)
    return kept


def _overlap(one: Tick, other: Tick) -> bool:
    characters_between_centres = (len(one.label) + len(other.label)) / 2 + 1
    return abs(one.at - other.at) <= _CHARACTER_WIDTH * characters_between_centres


def _effect_ticks(model: Model, row: Sequence[float], column: int) -> list[Tick]:
    """Return the effect that one input would have at some values, with the other inputs as they are."""
    ticks = []
    for value, label in _values_to_label(model, column, given=row[column]):
        changed = list(row)
        changed[column] = value
        attribution = model.scorer.attribute(changed)
        assert attribution
        _, _, effects = attribution
        ticks.append(Tick(effects[column], label))
    return ticks


def _values_to_label(model: Model, column: int, given: float) -> list[Tick]:
    spec = model.manifest.inputs[column]
    analyte = model.analytes[spec.name]
    scorer = unwrapped(model.scorer)
    if analyte.choices:
        return [Tick(float(position), word) for position, word in enumerate(analyte.choices)]
    if isinstance(scorer, ChartScorer):
        return _chart_steps(scorer, analyte) or [Tick(given, short(given))]
    if isinstance(scorer, AdditiveScorer):
        values = [float(f"{knot:.2g}") for knot in scorer.curves.curves[spec.name].knots]
    else:
        low, high = spec.training_range or (analyte.low, analyte.high)
        values = _round_numbers(low, high)
    return [Tick(value, short(value)) for value in values]


def _chart_steps(scorer: ChartScorer, analyte: Analyte) -> list[Tick]:
    """Return a value in each step of a points chart. The first step is labelled by where the second starts."""
    later_steps = scorer.chart.steps[analyte.name][1:]
    if not later_steps:
        return []
    second = later_steps[0]
    below = "<" if second.above is None else "≤"
    ticks = [Tick(analyte.low, below + short(second.lowest))]
    for step in later_steps:
        above = "≥" if step.above is None else ">"
        ticks.append(Tick(step.lowest, above + short(step.lowest)))
    return ticks


def _round_numbers(low: float, high: float) -> list[float]:
    """Return about ten numbers from low to high, at steps of 1, 2 or 5 times a power of ten."""
    smallest_step = (high - low) / 10 or 1
    power_of_ten = 10.0 ** floor(log10(smallest_step))
    step = next(factor * power_of_ten for factor in (1, 2, 5, 10) if factor * power_of_ten >= smallest_step)
    return [multiple * step for multiple in range(ceil(low / step), floor(high / step) + 1)] or [low]

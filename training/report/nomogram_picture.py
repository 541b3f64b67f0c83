"""A nomogram, drawn as rulers."""

from collections.abc import Mapping, Sequence
from math import inf

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wardwatch.engine.models.manifest import InputSpec, Manifest
from wardwatch.engine.models.nomogram import Formula
from wardwatch.engine.terminology.analytes import short
from wardwatch.training.data.arrays import logit
from wardwatch.training.pipeline.features import label_with_unit
from wardwatch.training.report.canvas import canvas, escape_dollars

_RISKS = (0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 0.999)
# At these log-odds, death is all but certain.
_CERTAIN = 7.2


def nomogram_picture(manifest: Manifest, formula: Formula) -> Figure:
    """Draw a ruler of points, one for each input, one for their total, and one for the risk."""
    figure, (axes,) = canvas(width=9.6, height=0.58 * (len(manifest.inputs) + 3.5))
    _ruler(axes, 0, "Points", ends=(0, 10), ticks={point: str(point) for point in range(11)})
    per_logit = formula.points.per_logit
    highest_total = 0.0
    for row, spec in enumerate(manifest.inputs, 1):
        highest_total += _input_ruler(axes, row, manifest, spec, slope=formula.coefficients[spec.name] * per_logit)

    # The total's ruler is as long as the others, and so has a scale of its own.
    highest_total = min(highest_total, max(formula.points.at_even_odds + _CERTAIN * per_logit, 1))
    scale = 10 / max(highest_total, 1e-9)
    row = len(manifest.inputs) + 1
    totals = [total for total in _round_values(0, highest_total, most=20) if 0 <= total <= highest_total]
    _ruler(axes, row, "Total points", ends=(0, 10), ticks={scale * total: short(total) for total in totals})
    ticks = {}
    for risk in _RISKS:
        position = scale * (formula.points.at_even_odds + per_logit * float(logit(risk)))
        if 0 <= position <= 10:
            ticks[position] = f"{100 * risk:g}%"
    ends = (min(ticks, default=0), max(ticks, default=0))
    _ruler(axes, row + 1, f"Risk of {manifest.outcome.what}", ends=ends, ticks=ticks)
    axes.set(xlim=(-2.4, 10.3), ylim=(row + 1.4, -0.7))
    axes.axis("off")
    return figure


def _input_ruler(axes: Axes, row: int, manifest: Manifest, spec: InputSpec, slope: float) -> float:
    """Draw one input's ruler, given its points per unit. Return its length."""
    analyte = manifest.analytes[spec.name]
    low, high = spec.training_range or (analyte.low, analyte.high)
    least_risky = low if slope > 0 else high
    length = abs(slope) * (high - low)
    if analyte.choices:
        labels = {float(position): choice for position, choice in enumerate(analyte.choices)}
    elif length < 1:
        labels = {low: short(low), high: short(high)}
    else:
        values = _round_values(low, high, most=max(3, int(length * 1.8)))
        labels = {value: short(value) for value in values if low - 0.005 * (high - low) <= value <= high}
    ticks = {slope * (value - least_risky): text for value, text in labels.items()}
    _ruler(axes, row, label_with_unit(spec.name, manifest.analytes), ends=(0, length), ticks=ticks)
    return length


def _round_values(low: float, high: float, most: int) -> list[float]:
    values: list[float] = np.asarray(MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high)).tolist()
    return values


def _ruler(axes: Axes, row: int, title: str, ends: Sequence[float], ticks: Mapping[float, str]) -> None:
    axes.plot(ends, [row, row], color="black", linewidth=1)
    axes.text(-0.45, row, escape_dollars(title), ha="right", va="center", fontsize=9)
    last_labelled = -inf
    for position, text in sorted(ticks.items()):
        axes.plot([position, position], [row, row - 0.12], color="black", linewidth=0.8)
        # A label that would touch the one before is left out.
        if position - last_labelled > 0.085 * len(text) + 0.08:
            axes.text(position, row - 0.17, escape_dollars(text), ha="center", va="bottom", fontsize=7.5)
            last_labelled = position

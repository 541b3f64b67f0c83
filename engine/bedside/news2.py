"""The arithmetic of the National Early Warning Score 2. Its numbers are in the folder of the model `news2`.

Each formula takes numbers or arrays, with NaN for what is missing, so that one patient and many are scored alike.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from math import inf
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from wardwatch.engine.models.folder_files import contents
from wardwatch.engine.models.manifest import Band, Manifest, Text
from wardwatch.engine.models.nomogram import Step
from wardwatch.engine.models.scorer import Attribution, Attributions, Prediction, Predictions, Rule, Scorer
from wardwatch.engine.schema import Schema

if TYPE_CHECKING:
    from wardwatch.engine.records.table import Floats

NEWS2 = "news2"
# The signs that earn points, in the order of the chart.
SIGNS = ("respiratory_rate", "spo2", "on_oxygen", "systolic_bp", "heart_rate", "consciousness", "temperature")
# It chooses the scale for SpO2.
HYPERCAPNIC = "hypercapnic"
INPUTS = (*SIGNS, HYPERCAPNIC)

# A value that lies halfway between two of the chart's rounds up, although its float may be a little lower.
_FLOAT_NOISE = 1e-9


class Row(Schema):
    """One row of the chart."""

    # A value is rounded to this before it is looked up.
    precision: float = Field(default=1, gt=0)
    steps: tuple[Step, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        edges = [step.lowest for step in self.steps]
        if edges[:1] != [-inf] or any(a >= b for a, b in pairwise(edges)):
            raise ValueError("the steps must start without a threshold, and then rise")
        return self


class Response(Schema):
    """What the ward should do from some total on."""

    at_least: int
    # A single sign with this many points calls for it too, whatever the total.
    single_sign: int | None = None
    band: Band
    text: Text
    # The longest time until the next observations.
    every_hours: float = Field(gt=0)


class News2Chart(Schema):
    """The weights of NEWS2."""

    rows: dict[str, Row]
    spo2_scale_2_on_air: Row
    spo2_scale_2_on_oxygen: Row
    # From the least urgent to the most.
    responses: tuple[Response, ...] = Field(min_length=1)


class _Lookup:
    """A row as a sum: the points of its first step, and the change at each edge that a value has reached."""

    def __init__(self, row: Row) -> None:
        rounding = row.precision / 2 + _FLOAT_NOISE
        self._changes = [(-inf, row.steps[0].points)]
        self._changes += ((step.lowest - rounding, step.points - before.points) for before, step in pairwise(row.steps))

    def points(self, value: Any) -> Any:
        """NaN reaches no edge, and so earns nothing."""
        return sum((value >= edge) * change for edge, change in self._changes)


class News2Scorer(Scorer):
    """Adds up NEWS2. A sign that is missing earns no points, so an incomplete set gives a lower bound."""

    fills_gaps = True
    gives_lower_bounds = True
    is_batch_invariant = True

    def __init__(self, manifest: Manifest, weights: bytes) -> None:
        super().__init__(manifest)
        chart = News2Chart.model_validate_json(weights)
        if manifest.input_names != INPUTS or set(chart.rows) != set(SIGNS):
            raise ValueError(f"NEWS2 takes {', '.join(INPUTS)}, in that order, and has a row for all but the last")
        self.responses = chart.responses
        self.rules = [Rule(text=response.text, band=response.band) for response in chart.responses]
        self._rows = {name: _Lookup(row) for name, row in chart.rows.items()}
        self._scale_2_on_air = _Lookup(chart.spo2_scale_2_on_air)
        self._scale_2_on_oxygen = _Lookup(chart.spo2_scale_2_on_oxygen)

    def points_by_sign(self, values: Sequence[Any]) -> list[Any]:
        """Return the points of each of `SIGNS`, from a number or a column for each of `INPUTS`."""
        given = dict(zip(INPUTS, values, strict=True))
        points = {name: self._rows[name].points(given[name]) for name in SIGNS}
        is_scale_2 = given[HYPERCAPNIC] == 1
        # Where oxygen is not known, the row for air is the lower bound.
        is_on_oxygen = given["on_oxygen"] == 1
        on_air = self._scale_2_on_air.points(given["spo2"])
        on_scale_2 = on_air + is_on_oxygen * (self._scale_2_on_oxygen.points(given["spo2"]) - on_air)
        points["spo2"] = points["spo2"] + is_scale_2 * (on_scale_2 - points["spo2"])
        return list(points.values())

    def response_to(self, points_by_sign: Sequence[Any]) -> Any:
        """Return the position of the most urgent response that some points call for."""
        total = sum(points_by_sign)
        position: Any = 0
        for candidate, response in enumerate(self.responses):
            is_called_for = total >= response.at_least
            if response.single_sign is not None:
                is_called_for = is_called_for | (sum(each >= response.single_sign for each in points_by_sign) > 0)
            position = position + is_called_for * (candidate - position)
        return position

    def predict(self, row: Sequence[float]) -> Prediction:
        points = self.points_by_sign(row)
        return None, float(sum(points)), self.rules[self.response_to(points)]

    def predict_many(self, rows: Floats) -> Predictions:
        import numpy as np

        points = self.points_by_sign(list(rows.T))
        return Predictions(np.full(len(rows), np.nan), sum(points, np.zeros(len(rows))), self.response_to(points))

    def attribute(self, row: Sequence[float]) -> Attribution:
        return "points", 0.0, [*map(float, self.points_by_sign(row)), 0.0]

    def attribute_many(self, rows: Floats) -> Attributions:
        import numpy as np

        effects = np.column_stack([*self.points_by_sign(list(rows.T)), np.zeros(len(rows))])
        return Attributions.on_scale("points", 0.0, effects)


@cache
def shipped_news2() -> News2Scorer:
    """Return the scorer of the shipped model, which gives every assessment its NEWS2."""
    manifest, weights, _ = contents(NEWS2)
    return News2Scorer(manifest, weights)

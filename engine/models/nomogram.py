"""Scores that add up one term per input: a logistic formula, or a chart of points."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import exp, inf, nan
from operator import getitem, mul, sub
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, TypeAdapter

from wardwatch.engine.models.manifest import Manifest, Threshold
from wardwatch.engine.models.scorer import Attribution, Prediction, Predictions, Scorer
from wardwatch.engine.schema import Schema

if TYPE_CHECKING:
    from wardwatch.engine.models.scorer import Floats

# Past this, exp() overflows. The probability there is zero to 300 decimals.
_LOWEST_LOGIT = -700.0


class PointsScale(Schema):
    at_even_odds: float
    per_logit: float = Field(gt=0)


class Formula(Schema):
    form: Literal["logistic"]
    intercept: float
    coefficients: dict[str, float]
    points: PointsScale


class Step(Threshold):
    points: int = Field(ge=-10_000, le=10_000)


class PointsChart(Schema):
    form: Literal["points"]
    # For each input, rising thresholds. The first step has none.
    steps: dict[str, list[Step]]
    # A total that is not listed has no probability.
    probabilities: dict[int, Annotated[float, Field(ge=0, le=1)]]


def nomogram(manifest: Manifest, weights: bytes) -> Scorer:
    adapter: TypeAdapter[Formula | PointsChart] = TypeAdapter(
        Annotated[Formula | PointsChart, Field(discriminator="form")]
    )
    parsed = adapter.validate_json(weights)
    return FormulaScorer(manifest, parsed) if isinstance(parsed, Formula) else ChartScorer(manifest, parsed)


def _check_terms(manifest: Manifest, terms: Iterable[str]) -> None:
    if differing := set(manifest.input_names).symmetric_difference(terms):
        raise ValueError(f"the weights and the manifest disagree about {', '.join(sorted(differing))}")


class FormulaScorer(Scorer):
    def __init__(self, manifest: Manifest, formula: Formula) -> None:
        super().__init__(manifest)
        _check_terms(manifest, formula.coefficients)
        self.formula = formula
        self._intercept = formula.intercept
        self._slopes = tuple(formula.coefficients[name] for name in manifest.input_names)
        self._at_even_odds, self._per_logit = formula.points.at_even_odds, formula.points.per_logit
        self._references = self.references()
        self._baseline = sum(map(mul, self._slopes, self._references), self._intercept)

    def predict(self, row: Sequence[float]) -> Prediction:
        logit = sum(map(mul, self._slopes, row), self._intercept)
        probability = 1 / (1 + exp(-logit if logit > _LOWEST_LOGIT else -_LOWEST_LOGIT))
        return probability, self._at_even_odds + self._per_logit * logit, None

    def predict_many(self, rows: Floats) -> Predictions:
        import numpy as np

        # In place, since a new array of this size costs more than the arithmetic.
        against = rows @ -np.array(self._slopes)
        against -= self._intercept
        with np.errstate(over="ignore"):
            odds = np.exp(against)
        odds += 1
        against *= -self._per_logit
        against += self._at_even_odds
        return Predictions(np.reciprocal(odds, out=odds), against)

    def attribute(self, row: Sequence[float]) -> Attribution:
        return "log-odds", self._baseline, list(map(mul, self._slopes, map(sub, row, self._references)))


class ChartScorer(Scorer):
    def __init__(self, manifest: Manifest, chart: PointsChart) -> None:
        super().__init__(manifest)
        _check_terms(manifest, chart.steps)
        self.chart = chart
        self._terms = []
        for name in manifest.input_names:
            edges = [step.lowest for step in chart.steps[name]]
            if edges[:1] != [-inf] or any(a >= b for a, b in pairwise(edges)):
                raise ValueError(f"the steps of {name} must start without a threshold, and then rise")
            self._terms.append((edges[1:], [float(step.points) for step in chart.steps[name]]))

        self._edges, self._awards = zip(*self._terms, strict=True)

    def _points(self, row: Sequence[float]) -> list[float]:
        return list(map(getitem, self._awards, map(bisect_right, self._edges, row)))

    def predict(self, row: Sequence[float]) -> Prediction:
        total = sum(self._points(row))
        return self.chart.probabilities.get(int(total)), total, None

    def predict_many(self, rows: Floats) -> Predictions:
        import numpy as np

        lowest, highest = (int(sum(pick(points) for _, points in self._terms)) for pick in (min, max))
        kind = np.min_scalar_type(lowest - highest - 1).type
        above = np.full(len(rows), sum(points[0] for _, points in self._terms) - lowest, kind)
        for (edges, points), column in zip(self._terms, rows.T, strict=True):
            for edge, (before, after) in zip(edges, pairwise(points), strict=True):
                above += (column >= edge) * kind(after - before)
        risks = np.array([self.chart.probabilities.get(total, nan) for total in range(lowest, highest + 1)])
        return Predictions(risks.take(above), np.add(above, lowest, dtype=np.float64))

    def attribute(self, row: Sequence[float]) -> Attribution:
        return "points", 0.0, self._points(row)

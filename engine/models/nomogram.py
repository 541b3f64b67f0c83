"""Scores that add up one term per input: a logistic formula, or a chart of points."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from math import exp, inf, nan
from operator import mul
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from wardwatch.engine.models.manifest import Manifest, Threshold
from wardwatch.engine.models.scorer import Attribution, Attributions, Prediction, Predictions, Scorer
from wardwatch.engine.schema import Schema

if TYPE_CHECKING:
    from wardwatch.engine.records.table import Floats

# Past this, exp() overflows. The probability there is zero to 300 decimals.
_LOWEST_LOGIT = -700.0


class PointsScale(Schema):
    """How a formula's log-odds are turned into the points of its printed nomogram."""

    at_even_odds: float
    per_logit: float = Field(gt=0)


class Formula(Schema):
    """The weights of a logistic formula."""

    form: Literal["logistic"]
    intercept: float
    coefficients: dict[str, float]
    points: PointsScale


class Step(Threshold):
    """The points that a value earns from a threshold on."""

    points: int = Field(ge=-10_000, le=10_000)


class PointsChart(Schema):
    """The weights of a chart of points."""

    form: Literal["points"]
    # For each input, rising thresholds. The first step has none.
    steps: dict[str, list[Step]]
    # A total that is not listed has no probability.
    probabilities: dict[int, Annotated[float, Field(ge=0, le=1)]]


def nomogram(manifest: Manifest, weights: bytes) -> Scorer:
    """Return the scorer for a formula or a chart, whichever the weights hold."""
    adapter: TypeAdapter[Formula | PointsChart] = TypeAdapter(
        Annotated[Formula | PointsChart, Field(discriminator="form")]
    )
    parsed = adapter.validate_json(weights)
    return FormulaScorer(manifest, parsed) if isinstance(parsed, Formula) else ChartScorer(manifest, parsed)


def _check_terms(manifest: Manifest, terms: Iterable[str]) -> None:
    if differing := set(manifest.input_names).symmetric_difference(terms):
        raise ValueError(f"the weights and the manifest disagree about {', '.join(sorted(differing))}")


class FormulaScorer(Scorer):
    """A logistic formula. It is explained in log-odds, against the reference patient."""

    is_batch_invariant = True

    def __init__(self, manifest: Manifest, formula: Formula) -> None:
        super().__init__(manifest)
        _check_terms(manifest, formula.coefficients)
        self.formula = formula
        self._slopes = tuple(formula.coefficients[name] for name in manifest.input_names)
        self._references = self.references()
        self._baseline = self._log_odds(self._references)

    def _log_odds(self, values: Iterable[Any]) -> Any:
        """Return the formula's sum, from either a number or a column for each input."""
        return sum(map(mul, self._slopes, values), self.formula.intercept)

    def _points(self, log_odds: Any) -> Any:
        scale = self.formula.points
        return scale.at_even_odds + scale.per_logit * log_odds

    def predict(self, row: Sequence[float]) -> Prediction:
        log_odds = self._log_odds(row)
        return 1 / (1 + exp(-max(log_odds, _LOWEST_LOGIT))), self._points(log_odds), None

    def predict_many(self, rows: Floats) -> Predictions:
        import numpy as np

        log_odds = self._log_odds(rows.T)
        return Predictions(1 / (1 + np.exp(-np.maximum(log_odds, _LOWEST_LOGIT))), self._points(log_odds))

    def attribute(self, row: Sequence[float]) -> Attribution:
        terms = zip(self._slopes, row, self._references, strict=True)
        return "log-odds", self._baseline, [slope * (value - reference) for slope, value, reference in terms]

    def attribute_many(self, rows: Floats) -> Attributions:
        return Attributions.on_scale("log-odds", self._baseline, (rows - self._references) * self._slopes)


class ChartScorer(Scorer):
    """A chart that gives each input some points. Those points are its explanation."""

    is_batch_invariant = True

    def __init__(self, manifest: Manifest, chart: PointsChart) -> None:
        super().__init__(manifest)
        _check_terms(manifest, chart.steps)
        self.chart = chart
        # For each input: where each step but the first starts, and the points of every step.
        self._edges: list[list[float]] = []
        self._awards: list[list[float]] = []
        for name in manifest.input_names:
            edges = [step.lowest for step in chart.steps[name]]
            if edges[:1] != [-inf] or any(a >= b for a, b in pairwise(edges)):
                raise ValueError(f"the steps of {name} must start without a threshold, and then rise")
            self._edges.append(edges[1:])
            self._awards.append([float(step.points) for step in chart.steps[name]])

    def _points(self, row: Sequence[float]) -> list[float]:
        terms = zip(self._edges, self._awards, row, strict=True)
        return [awards[bisect_right(edges, value)] for edges, awards, value in terms]

    def _points_of_columns(self, rows: Floats) -> Iterator[Floats]:
        import numpy as np

        for edges, awards, column in zip(self._edges, self._awards, rows.T, strict=True):
            # With so few steps, counting the edges that a value has reached is quicker than a search.
            steps = np.zeros(len(rows), dtype=np.min_scalar_type(len(edges)))
            for edge in edges:
                steps += column >= edge
            yield np.take(awards, steps)

    def predict(self, row: Sequence[float]) -> Prediction:
        total = sum(self._points(row))
        return self.chart.probabilities.get(int(total)), total, None

    def predict_many(self, rows: Floats) -> Predictions:
        import numpy as np

        totals = sum(self._points_of_columns(rows), np.zeros(len(rows)))
        lowest = int(totals.min(initial=0))
        highest = int(totals.max(initial=0))
        risks = np.array([self.chart.probabilities.get(total, nan) for total in range(lowest, highest + 1)])
        return Predictions(risks[totals.astype(np.intp) - lowest], totals)

    def attribute(self, row: Sequence[float]) -> Attribution:
        return "points", 0.0, self._points(row)

    def attribute_many(self, rows: Floats) -> Attributions:
        import numpy as np

        return Attributions.on_scale("points", 0.0, np.column_stack(list(self._points_of_columns(rows))))

"""One curve per input, with an interval for what the missing inputs might have shown.

The log-odds of a patient with every input are the intercept plus each input's effect times its curve. The curves'
values are taken to be jointly normal, which gives the mean and variance of the missing terms from those that are known.
So a gap is neither normal nor a sign of anything, and the score is still a sum over the known inputs.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from math import isnan, pi
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from wardwatch.engine.models.arrays import distinct_rows, objects, row_sums
from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.models.scorer import Attribution, Attributions, Prediction, Predictions, Scorer, Spread, Spreads
from wardwatch.engine.records.table import Floats, Mask, Rows
from wardwatch.engine.schema import Schema

# The normal deviate for an interval of 90%.
_DEVIATE = 1.6448536
# Each pattern of known inputs needs a matrix of its own, so these two bound the memory.
_MOST_INPUTS = 62
_PATTERNS_AT_ONCE = 2048
# Up to this many patterns, it is quicker to remember each one's weights than to solve for them together.
_FEW_PATTERNS = 64


class Curve(Schema):
    """One input's curve. It is straight between its knots and level beyond them, with a mean of 0 among patients."""

    knots: list[float] = Field(min_length=2)
    heights: list[float]
    effect: float = Field(ge=0)

    def height_at(self, value: float) -> float:
        """Return what `np.interp` would, which is slow for one value."""
        knots = self.knots
        heights = self.heights
        above = bisect_right(knots, value)
        if above == 0:
            return heights[0]
        if above == len(knots):
            return heights[-1]
        slope = (heights[above] - heights[above - 1]) / (knots[above] - knots[above - 1])
        return slope * (value - knots[above - 1]) + heights[above - 1]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.heights) != len(self.knots) or any(a >= b for a, b in pairwise(self.knots)):
            raise ValueError("a curve needs rising knots, and a height for each")
        return self


class Curves(Schema):
    """The weights of an additive model."""

    intercept: float
    curves: dict[str, Curve] = Field(max_length=_MOST_INPUTS)
    # The covariance of the curves' heights, in the order of `curves`.
    covariance: list[list[float]]
    # The variance of the log-odds that comes from having been fitted on a limited number of patients.
    fitting_variance: float = Field(ge=0)


def attenuation(variance: Floats | float) -> Floats:
    """Return about how far the mean of a risk is drawn towards even odds when its log-odds have this variance."""
    return np.asarray((1 + pi / 8 * np.asarray(variance)) ** -0.5)


class _Weighting(NamedTuple):
    """What follows from one pattern of known inputs."""

    # The weight of each input's curve, which is 0 for one that does not count.
    weights: list[float]
    # The factor that draws the log-odds towards even odds.
    shrink: float
    # Half the width of the interval, in log-odds.
    margin: float


class _Weightings(NamedTuple):
    """The same for many patterns, with an entry for each."""

    weights: Floats
    shrink: Floats
    margin: Floats


def _risk(log_odds: float) -> float:
    # The standard library's tanh may differ in the last digit, and one row must equal the same row in a batch.
    return float(_risks(np.asarray(log_odds)))


def _risks(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


class AdditiveScorer(Scorer):
    """A sum of curves, weighted by which inputs are known. It is explained in log-odds, against the average patient."""

    fills_gaps = True
    is_batch_invariant = True

    def __init__(self, manifest: Manifest, weights: bytes) -> None:
        super().__init__(manifest)
        self._weights = weights
        self.curves = Curves.model_validate_json(weights)
        self._names = manifest.input_names
        if tuple(self.curves.curves) != self._names:
            raise ValueError("the curves must be those of the manifest's inputs, in their order")
        self._curves = list(self.curves.curves.values())
        self._covariance = np.array(self.curves.covariance)
        if not _is_covariance(self._covariance, len(self._names)):
            raise ValueError("the covariance must be symmetric and positive definite, with a row per input")
        self._effects = np.array([curve.effect for curve in self._curves])
        analytes = manifest.analytes
        self._is_test = np.array([analytes[name].is_measurement for name in self._names])
        # Patients have few different patterns of known inputs.
        self._weighting = lru_cache(maxsize=4096)(self._weighting_for)
        self._next_test = lru_cache(maxsize=4096)(self._next_test_for)

    def __reduce__(self) -> tuple[type[Self], tuple[Manifest, bytes]]:
        return type(self), (self.manifest, self._weights)

    def _weigh(self, patterns: Mask) -> tuple[Floats, Floats]:
        """Return the weights for each pattern of known inputs, and the variance of the log-odds that they leave.

        A known input also speaks for the missing ones that it goes with. Where that would turn its curve upside down,
        it is left out instead, so that a worse value never lowers the risk.
        """
        # The covariance of each curve with the log-odds.
        shared = row_sums(self._covariance * self._effects)
        weights = np.zeros(patterns.shape)
        counted = patterns.copy()
        pending = np.arange(len(patterns))
        while len(pending):
            used = counted[pending]
            systems = np.where(used[:, :, None] & used[:, None, :], self._covariance, np.eye(len(shared)))
            weights[pending] = np.linalg.solve(systems, (used * shared)[:, :, None])[:, :, 0]
            is_upside_down = weights[pending] < -1e-9
            counted[pending] &= ~is_upside_down
            pending = pending[is_upside_down.any(axis=1)]
        weights = np.where(weights > 1e-9, weights, 0)
        return weights, np.maximum(row_sums((self._effects - weights) * shared), 0)

    def _solve(self, patterns: Mask) -> _Weightings:
        starts = range(0, len(patterns), _PATTERNS_AT_ONCE)
        parts = [self._weigh(patterns[start : start + _PATTERNS_AT_ONCE]) for start in starts]
        variance = np.concatenate([variance for _, variance in parts])
        return _Weightings(
            weights=np.concatenate([weights for weights, _ in parts]),
            shrink=attenuation(variance),
            margin=_DEVIATE * np.sqrt(variance + self.curves.fitting_variance),
        )

    def _weighting_for(self, pattern: tuple[bool, ...]) -> _Weighting:
        return _Weighting(*(part[0].tolist() for part in self._solve(np.array([pattern]))))

    def _next_test_for(self, pattern: tuple[bool, ...]) -> str | None:
        """Return the missing test that would leave the least variance, if any would lower it."""
        known = np.array(pattern)
        candidates = np.flatnonzero(~known & self._is_test)
        # The first pattern is this one, and each other adds one candidate.
        _, variance = self._weigh(np.vstack([known, known | np.eye(len(known), dtype=bool)[candidates]]))
        helps = len(candidates) and variance[1:].min() < variance[0] - 1e-6
        return self._names[candidates[variance[1:].argmin()]] if helps else None

    def _terms(self, row: Sequence[float]) -> tuple[_Weighting, list[float]]:
        """Return one row's weighting, and each input's weighted curve."""
        weighting = self._weighting(_pattern_of(row))
        inputs = zip(weighting.weights, self._curves, row, strict=True)
        return weighting, [weight * curve.height_at(value) if weight else 0.0 for weight, curve, value in inputs]

    def predict(self, row: Sequence[float]) -> Prediction:
        weighting, terms = self._terms(row)
        return _risk(weighting.shrink * (self.curves.intercept + sum(terms))), None, None

    def attribute(self, row: Sequence[float]) -> Attribution:
        weighting, terms = self._terms(row)
        return "log-odds", weighting.shrink * self.curves.intercept, [weighting.shrink * term for term in terms]

    def spread(self, row: Sequence[float]) -> Spread:
        weighting, terms = self._terms(row)
        log_odds = self.curves.intercept + sum(terms)
        # The interval is widened, where need be, to hold the probability itself.
        ends = log_odds - weighting.margin, log_odds + weighting.margin, weighting.shrink * log_odds
        return (_risk(min(ends)), _risk(max(ends))), self._next_test(_pattern_of(row))

    def _weightings(self, patterns: Mask) -> _Weightings:
        if len(patterns) > _FEW_PATTERNS:
            return self._solve(patterns)
        each = [self._weighting(tuple(pattern)) for pattern in patterns.tolist()]
        return _Weightings(
            weights=np.array([weighting.weights for weighting in each]).reshape(patterns.shape),
            shrink=np.array([weighting.shrink for weighting in each]),
            margin=np.array([weighting.margin for weighting in each]),
        )

    def _term_columns(self, rows: Floats, weights: Floats, pattern: Rows) -> Iterator[tuple[int, Floats]]:
        """Yield the position and the weighted curve of each input that counts in any row."""
        for slot in np.flatnonzero(weights.any(axis=0)).tolist():
            curve = self._curves[slot]
            weight = weights[:, slot][pattern]
            yield slot, np.where(weight > 0, weight * np.interp(rows[:, slot], curve.knots, curve.heights), 0.0)

    def _log_odds(self, rows: Floats, weights: Floats, pattern: Rows) -> Floats:
        terms = (term for _, term in self._term_columns(rows, weights, pattern))
        return self.curves.intercept + sum(terms, np.zeros(len(rows)))

    def predict_many(self, rows: Floats) -> Predictions:
        patterns, pattern = distinct_rows(~np.isnan(rows))
        weightings = self._weightings(patterns)
        return Predictions(_risks(weightings.shrink[pattern] * self._log_odds(rows, weightings.weights, pattern)))

    def attribute_many(self, rows: Floats) -> Attributions:
        patterns, pattern = distinct_rows(~np.isnan(rows))
        weightings = self._weightings(patterns)
        shrink = weightings.shrink[pattern]
        effects = np.zeros(rows.shape, order="F")
        for slot, term in self._term_columns(rows, weightings.weights, pattern):
            effects[:, slot] = shrink * term
        return Attributions.on_scale("log-odds", shrink * self.curves.intercept, effects)

    def spread_many(self, rows: Floats) -> Spreads:
        patterns, pattern = distinct_rows(~np.isnan(rows))
        weightings = self._weightings(patterns)
        log_odds = self._log_odds(rows, weightings.weights, pattern)
        margin = weightings.margin[pattern]
        ends = np.column_stack([log_odds - margin, log_odds + margin, weightings.shrink[pattern] * log_odds])
        interval = _risks(np.column_stack([ends.min(axis=1), ends.max(axis=1)]))
        return Spreads(interval, objects(self._next_test(tuple(each)) for each in patterns.tolist())[pattern])


def _pattern_of(row: Sequence[float]) -> tuple[bool, ...]:
    """Return whether each input of a row is known."""
    return tuple([not isnan(value) for value in row])


def _is_covariance(matrix: Floats, size: int) -> bool:
    return bool(matrix.shape == (size, size) and (matrix == matrix.T).all() and np.linalg.eigvalsh(matrix)[0] >= 1e-6)

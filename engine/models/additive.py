"""One curve per input, with an interval for what the missing inputs might have shown.

The log-odds of a patient with every input are the intercept plus each input's effect times its curve. The curves'
values are taken to be jointly normal, which gives the mean and variance of the missing terms from those that are known.
So a gap is neither normal nor a sign of anything, and the score is still a sum over the known inputs.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from math import pi, sqrt, tanh
from operator import eq
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.models.scorer import Attribution, Prediction, Predictions, Scorer, Spread
from wardwatch.engine.schema import Schema
from wardwatch.engine.terminology.analytes import ANALYTES

if TYPE_CHECKING:
    from wardwatch.engine.models.scorer import Floats

# For an interval of 90%.
_DEVIATE = 1.6448536
_MOST_INPUTS = 62  # a pattern of gaps is the bits of one integer
_PATTERNS_AT_ONCE = 2048


class Curve(Schema):
    """Straight between its knots and level beyond them. Its heights have a mean of 0 among patients."""

    knots: list[float] = Field(min_length=2)
    heights: list[float]
    effect: float = Field(ge=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.heights) != len(self.knots) or any(a >= b for a, b in pairwise(self.knots)):
            raise ValueError("a curve needs rising knots, and a height for each")
        return self


class Curves(Schema):
    intercept: float
    curves: dict[str, Curve] = Field(max_length=_MOST_INPUTS)
    # Of the curves' heights, in the order of `curves`.
    covariance: list[list[float]]
    # Of the log-odds, from having been fitted on a limited number of patients.
    fitting_variance: float = Field(ge=0)


def attenuation(variance: Floats | float) -> Floats:
    """The mean of a risk whose log-odds are uncertain lies nearer to even odds, by about this factor."""
    return np.asarray((1 + pi / 8 * np.asarray(variance)) ** -0.5)


class _Pattern(NamedTuple):
    """What follows from which inputs are known."""

    # For each known input that counts: its slot, knots, and terms at those knots.
    terms: list[tuple[int, list[float], list[float]]]
    shrink: float
    margin: float
    next_test: str | None


def _risk(log_odds: float) -> float:
    return 0.5 + 0.5 * tanh(log_odds / 2)


class AdditiveScorer(Scorer):
    fills_gaps = True

    def __init__(self, manifest: Manifest, weights: bytes) -> None:
        super().__init__(manifest)
        self._weights = weights
        self.curves = Curves.model_validate_json(weights)
        self._names = manifest.input_names
        if tuple(self.curves.curves) != self._names:
            raise ValueError("the curves must be those of the manifest's inputs, in their order")
        self._covariance = matrix = np.array(self.curves.covariance)
        if (
            matrix.shape != (len(self._names),) * 2
            or (matrix != matrix.T).any()
            or np.linalg.eigvalsh(matrix)[0] < 1e-6
        ):
            raise ValueError("the covariance must be symmetric and positive definite, with a row per input")
        self._effects = np.array([curve.effect for curve in self.curves.curves.values()])
        self._is_test = np.array([ANALYTES[name].kind in ("lab", "vital") for name in self._names])
        self._pattern = lru_cache(maxsize=4096)(self._work_out)
        # A score, its explanation and its interval are asked for close together.
        self._terms = lru_cache(maxsize=128)(self._add_up)

    def __reduce__(self) -> tuple[type[Self], tuple[Manifest, bytes]]:
        return type(self), (self.manifest, self._weights)

    def _weigh(self, known: np.ndarray) -> tuple[Floats, Floats]:
        """For each pattern of known inputs: their weights, and the variance of the log-odds that they leave.

        A known input also speaks for the missing ones that it goes with. Where that would turn its curve upside down,
        it is left out instead, so that a worse value never lowers the risk.
        """
        covariance, weights, counted = self._covariance, np.zeros(known.shape), known.copy()
        shared, pending = covariance @ self._effects, np.arange(len(known))
        while len(pending):
            used = counted[pending]
            systems = np.where(used[:, :, None] & used[:, None, :], covariance, np.eye(len(shared)))
            weights[pending] = np.linalg.solve(systems, (used * shared)[:, :, None])[:, :, 0]
            upside_down = weights[pending] < -1e-9
            counted[pending] &= ~upside_down
            pending = pending[upside_down.any(axis=1)]
        weights = np.where(weights > 1e-9, weights, 0)
        return weights, np.maximum(self._effects @ shared - weights @ shared, 0)

    def _work_out(self, known: tuple[bool, ...]) -> _Pattern:
        mask = np.array(known)
        # The first pattern is this one, and each other adds one missing test.
        candidates = np.flatnonzero(~mask & self._is_test)
        weights, variance = self._weigh(np.vstack([mask, mask | np.eye(len(mask), dtype=bool)[candidates]]))
        terms = [
            (slot, curve.knots, [weight * height for height in curve.heights])
            for slot, (curve, weight) in enumerate(zip(self.curves.curves.values(), weights[0].tolist(), strict=True))
            if weight
        ]
        helps = len(candidates) and variance[1:].min() < variance[0] - 1e-6
        next_test = self._names[candidates[variance[1:].argmin()]] if helps else None
        margin = _DEVIATE * sqrt(variance[0] + self.curves.fitting_variance)
        return _Pattern(terms, float(attenuation(variance[0])), margin, next_test)

    def _add_up(self, row: Sequence[float]) -> tuple[_Pattern, list[float]]:
        pattern, terms = self._pattern(tuple(map(eq, row, row))), [0.0] * len(row)
        for slot, knots, heights in pattern.terms:
            value = row[slot]
            above = bisect_right(knots, value)
            if above == 0 or above == len(knots):
                terms[slot] = heights[-1 if above else 0]
            else:
                share = (value - knots[above - 1]) / (knots[above] - knots[above - 1])
                terms[slot] = heights[above - 1] + share * (heights[above] - heights[above - 1])
        return pattern, terms

    def predict(self, row: Sequence[float]) -> Prediction:
        pattern, terms = self._terms(tuple(row))
        return _risk(pattern.shrink * (self.curves.intercept + sum(terms))), None, None

    def attribute(self, row: Sequence[float]) -> Attribution:
        pattern, terms = self._terms(tuple(row))
        return "log-odds", pattern.shrink * self.curves.intercept, [pattern.shrink * term for term in terms]

    def spread(self, row: Sequence[float]) -> Spread:
        pattern, terms = self._terms(tuple(row))
        log_odds = self.curves.intercept + sum(terms)
        ends = log_odds - pattern.margin, log_odds + pattern.margin, pattern.shrink * log_odds
        return (_risk(min(ends)), _risk(max(ends))), pattern.next_test

    def predict_many(self, rows: Floats) -> Predictions:
        bits = np.zeros(len(rows), dtype=np.int64)
        for slot, column in enumerate(rows.T):
            bits |= (column == column).astype(np.int64) << slot
        patterns, which = np.unique(bits, return_inverse=True)
        known = (patterns[:, None] >> np.arange(rows.shape[1]) & 1).astype(bool)
        weighed = [
            self._weigh(known[start : start + _PATTERNS_AT_ONCE]) for start in range(0, len(known), _PATTERNS_AT_ONCE)
        ]
        weights, variance = (np.concatenate(part) for part in zip(*weighed, strict=True))
        log_odds = np.full(len(rows), self.curves.intercept)
        for slot, curve in enumerate(self.curves.curves.values()):
            if weights[:, slot].any():
                log_odds += weights[:, slot][which] * np.nan_to_num(
                    np.interp(rows[:, slot], curve.knots, curve.heights), copy=False
                )
        return Predictions(0.5 + 0.5 * np.tanh(attenuation(variance)[which] * log_odds / 2))

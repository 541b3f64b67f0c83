"""A frozen model whose log-odds are shifted and stretched to fit one site."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import exp, log, nan
from typing import TYPE_CHECKING

from msgspec.structs import replace
from pydantic import Base64Bytes, Field

from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.models.scorer import (
    Attribution,
    Attributions,
    Prediction,
    Predictions,
    Rule,
    Scorer,
    Spread,
    Spreads,
)
from wardwatch.engine.schema import Schema

if TYPE_CHECKING:
    from wardwatch.engine.records.table import Floats

# A probability of 0 or 1 has no log-odds, and counts as this near to it.
NEAREST = 1e-12
_FARTHEST = -log(NEAREST)
# A smaller step in probability is too small to divide by.
_SMALLEST_STEP = 1e-9


class Recalibration(Schema):
    """The weights of a recalibrated model: a line through the original's log-odds, and the original itself."""

    intercept: float = Field(ge=-100, le=100)
    # It is positive, so that patients keep their order.
    slope: float = Field(gt=0, le=20)
    # The original is kept whole, so that the folder needs no other.
    manifest: Manifest
    weights: Base64Bytes


class RecalibratedScorer(Scorer):
    """Another scorer with its probabilities adjusted. `build` makes that scorer from its manifest and weights."""

    def __init__(self, manifest: Manifest, weights: bytes, build: Callable[[Manifest, bytes], Scorer]) -> None:
        super().__init__(manifest)
        self.recalibration = Recalibration.model_validate_json(weights)
        before = self.recalibration.manifest
        has_same_inputs = before.inputs == manifest.inputs and before.declared_inputs == manifest.declared_inputs
        if not has_same_inputs or before.scorer == manifest.scorer:
            raise ValueError("it must have the inputs of the original, which cannot itself be a recalibration")
        self.original = build(before, self.recalibration.weights)
        self.fills_gaps = self.original.fills_gaps
        self.is_batch_invariant = self.original.is_batch_invariant
        self.block_size = self.original.block_size
        self._intercept = self.recalibration.intercept
        self._slope = self.recalibration.slope
        self._restated = {rule: self._restate(rule) for rule in self.original.rules}
        self.rules = [self._restated[rule] for rule in self.original.rules]

    def adjusted(self, probability: float) -> float:
        """Return one of the original's probabilities as it is after recalibration."""
        bounded = min(max(probability, NEAREST), 1 - NEAREST)
        return 1 / (1 + exp(-self._intercept - self._slope * log(bounded / (1 - bounded))))

    def _adjusted_many(self, probabilities: Floats) -> Floats:
        import numpy as np

        bounded = np.clip(probabilities, NEAREST, 1 - NEAREST)
        return np.asarray(1 / (1 + np.exp(-self._intercept - self._slope * np.log(bounded / (1 - bounded)))))

    def _restate(self, rule: Rule) -> Rule:
        if rule.probability is None:
            return rule
        probability = self.adjusted(rule.probability)
        text = f"{rule.when}: {self.manifest.outcome.risk_in_words(probability)}"
        return Rule(text=text, when=rule.when, probability=probability)

    def predict(self, row: Sequence[float]) -> Prediction:
        probability, points, rule = self.original.predict(row)
        adjusted = self.adjusted(probability) if probability is not None and 0 <= probability <= 1 else None
        return adjusted, points, rule and self._restated[rule]

    def predict_many(self, rows: Floats) -> Predictions:
        answers = self.original.predict_many(rows)
        adjusted = self._adjusted_many(answers.probability)
        adjusted[(answers.probability < 0) | (answers.probability > 1)] = nan
        return replace(answers, probability=adjusted)

    def attribute(self, row: Sequence[float]) -> Attribution | None:
        return self._rescaled(Attributions.of([self.original.attribute(row)], inputs=len(row))).at(0)

    def attribute_many(self, rows: Floats) -> Attributions:
        return self._rescaled(self.original.attribute_many(rows))

    def _rescaled(self, original: Attributions) -> Attributions:
        """Stretch the original's effects, so that each input keeps its share of the step from the baseline."""
        import numpy as np

        from wardwatch.engine.models.arrays import row_sums

        # Points stay as they are.
        baseline = original.baseline.copy()
        stretch = np.ones(len(baseline))
        steps = row_sums(original.effects)

        rows = original.scale == "log-odds"
        start = original.baseline[rows]
        step = steps[rows]
        # `adjusted` holds the log-odds within these bounds, so the step must stop there too.
        held_step = np.clip(start + step, -_FARTHEST, _FARTHEST) - start
        is_held = (step != 0) & (np.abs(start + step) > _FARTHEST)
        baseline[rows] = self._intercept + self._slope * start
        stretch[rows] = self._slope * np.divide(held_step, step, out=np.ones(len(step)), where=is_held)

        rows = original.scale == "probability"
        start = original.baseline[rows]
        step = np.where(np.abs(steps[rows]) > _SMALLEST_STEP, steps[rows], _SMALLEST_STEP)
        baseline[rows] = self._adjusted_many(start)
        stretch[rows] = (self._adjusted_many(start + step) - baseline[rows]) / step
        return Attributions(original.scale, baseline, stretch[:, None] * original.effects)

    def spread(self, row: Sequence[float]) -> Spread:
        ends, next_test = self.original.spread(row)
        return ends and (self.adjusted(ends[0]), self.adjusted(ends[1])), next_test

    def spread_many(self, rows: Floats) -> Spreads:
        spreads = self.original.spread_many(rows)
        return replace(spreads, interval=self._adjusted_many(spreads.interval))


def unwrapped(scorer: Scorer) -> Scorer:
    """Return the original of a recalibrated scorer, and any other scorer as it is."""
    return scorer.original if isinstance(scorer, RecalibratedScorer) else scorer

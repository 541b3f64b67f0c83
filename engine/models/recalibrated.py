"""A frozen model whose log-odds are shifted and stretched to fit one site."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import exp, log
from typing import TYPE_CHECKING

from msgspec.structs import replace
from pydantic import Base64Bytes, Field

from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.models.scorer import Attribution, Prediction, Predictions, Rule, Scorer, Spread
from wardwatch.engine.schema import Schema

if TYPE_CHECKING:
    from wardwatch.engine.models.scorer import Floats

# A probability of 0 or 1 has no log-odds, and counts as this near to it.
NEAREST = 1e-12
_FARTHEST = -log(NEAREST)


class Recalibration(Schema):
    intercept: float = Field(ge=-100, le=100)
    # Positive, so that patients keep their order.
    slope: float = Field(gt=0, le=20)
    # The original, whole, so that the folder needs no other.
    manifest: Manifest
    weights: Base64Bytes


class RecalibratedScorer(Scorer):
    def __init__(self, manifest: Manifest, weights: bytes, build: Callable[[Manifest, bytes], Scorer]) -> None:
        super().__init__(manifest)
        self.recalibration = fit = Recalibration.model_validate_json(weights)
        if fit.manifest.inputs != manifest.inputs or fit.manifest.scorer == manifest.scorer:
            raise ValueError("it must have the inputs of the original, which cannot itself be a recalibration")
        self.original = build(fit.manifest, fit.weights)
        self.fills_gaps, self._intercept, self._slope = self.original.fills_gaps, fit.intercept, fit.slope
        self._restated = {rule: self._restate(rule) for rule in self.original.rules}
        self.rules = [self._restated[rule] for rule in self.original.rules]

    def adjusted(self, probability: float) -> float:
        bounded = min(max(probability, NEAREST), 1 - NEAREST)
        return 1 / (1 + exp(-self._intercept - self._slope * log(bounded / (1 - bounded))))

    def _restate(self, rule: Rule) -> Rule:
        if rule.probability is None:
            return rule
        probability = self.adjusted(rule.probability)
        return Rule(f"{rule.when}: risk of death {probability:.1%}", None, rule.when, probability)

    def predict(self, row: Sequence[float]) -> Prediction:
        probability, points, rule = self.original.predict(row)
        valid = probability is not None and 0 <= probability <= 1
        return self.adjusted(probability or 0) if valid else None, points, rule and self._restated[rule]

    def predict_many(self, rows: Floats) -> Predictions:
        import numpy as np

        answers = self.original.predict_many(rows)
        bounded = answers.probability.clip(NEAREST, 1 - NEAREST)
        bounded[(answers.probability < 0) | (answers.probability > 1)] = np.nan
        return replace(
            answers, probability=1 / (1 + np.exp(-self._intercept - self._slope * np.log(bounded / (1 - bounded))))
        )

    def attribute(self, row: Sequence[float]) -> Attribution | None:
        attribution = self.original.attribute(row)
        if attribution is None or attribution[0] == "points":
            return attribution
        scale, baseline, effects = attribution
        if scale == "log-odds":
            step = sum(effects)
            held = min(max(baseline + step, -_FARTHEST), _FARTHEST) - baseline  # as `adjusted` holds it
            stretch = self._slope * (held / step if step and abs(baseline + step) > _FARTHEST else 1)
            return scale, self._intercept + self._slope * baseline, [stretch * effect for effect in effects]
        # Each input keeps its share of the step from the baseline.
        step = sum(effects) if abs(sum(effects)) > 1e-9 else 1e-9
        stretch = (self.adjusted(baseline + step) - self.adjusted(baseline)) / step
        return scale, self.adjusted(baseline), [stretch * effect for effect in effects]

    def spread(self, row: Sequence[float]) -> Spread:
        ends, next_test = self.original.spread(row)
        return ends and (self.adjusted(ends[0]), self.adjusted(ends[1])), next_test


def unwrapped(scorer: Scorer) -> Scorer:
    return scorer.original if isinstance(scorer, RecalibratedScorer) else scorer

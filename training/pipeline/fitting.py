"""One whole fit: selection, preparation, weights, the learner and its calibration, all from training rows alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np
from imblearn.over_sampling import SMOTE
from sklearn.model_selection import StratifiedKFold

from wardwatch.training.data.arrays import Floats, Mask, expit, logit
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.evaluation.metrics import best_threshold, recalibration
from wardwatch.training.learners import Learner
from wardwatch.training.learners.tree import TreeLearner
from wardwatch.training.pipeline.checks import check_events
from wardwatch.training.pipeline.features import complete_cases, feature_matrix, inputs_of
from wardwatch.training.pipeline.pooling import lone_site_ranges, masked, site_weights, with_drawn_ages
from wardwatch.training.pipeline.preparation import Missing, Preparation, Scale

Imbalance = Literal["none", "weights", "smote"]
# In a training fold. A recipe asks for more in the whole cohort.
_FEWEST_EVENTS = 10


@dataclass(frozen=True)
class Selection:
    # Best first.
    features: tuple[str, ...]
    scores: dict[str, float]


class Selector(Protocol):
    def __call__(self, data: Dataset, seed: int) -> Selection: ...


@dataclass(frozen=True)
class Method:
    label: str
    # Takes a seed.
    learner: Callable[[int], Learner]
    features: tuple[str, ...] | Selector
    # Keeps only the best of those selected.
    top: int | None = None
    scale: Scale = "standard"
    missing: Missing = "mean"
    imbalance: Imbalance = "none"
    # Deaths per survivor, after SMOTE.
    smote_ratio: float = 1.0
    masking: bool = False
    # How much more sensitivity counts than specificity, in choosing the threshold.
    sensitivity_weight: float = 1.0


@dataclass(frozen=True)
class Fitted:
    preparation: Preparation
    learner: Learner
    selection: Selection
    # Calibration: log-odds = intercept + slope × the learner's.
    intercept: float = 0.0
    slope: float = 1.0
    threshold: float = 0.5

    @property
    def features(self) -> tuple[str, ...]:
        return self.preparation.features

    @property
    def inputs(self) -> tuple[str, ...]:
        return inputs_of(self.features)

    def prepared(self, data: Dataset) -> Floats:
        return self.preparation.apply(feature_matrix(data, self.features))

    def calibrated(self, probability: Floats | float) -> Floats:
        return expit(self.intercept + self.slope * logit(probability))

    def predict(self, data: Dataset) -> Floats:
        """NaN for a row that a complete-case method cannot take."""
        rows, probability = self.prepared(data), np.full(len(data), np.nan)
        usable = ~np.isnan(rows).any(axis=1) | (self.preparation.missing != "complete")
        if usable.any():
            probability[usable] = self.calibrated(self.learner.predict(rows[usable]))
        return probability


class Fitter:
    """Fits methods on one set of training rows. Those that share a selector run it once."""

    def __init__(self, data: Dataset, seed: int) -> None:
        self._data, self._seed = with_drawn_ages(data, np.random.default_rng(seed)), seed
        self._selections: dict[Selector, Selection] = {}

    def fit(self, method: Method) -> Fitted:
        data, selection = self._data, self._select(method.features)
        features = selection.features[: method.top]
        if method.missing == "complete":
            data = complete_cases(data, features)
        check_events(
            data.died, _FEWEST_EVENTS, "a training fold" + " of complete cases" * (method.missing == "complete")
        )
        weights = site_weights(data, features)
        fitted = Fitted(*self._learn(method, data, features, weights), selection)
        if method.imbalance == "none":
            return fitted
        # Weights and SMOTE inflate probabilities, so those are put right on rows that the learner did not see.
        held_out = np.empty(len(data))
        for inside, outside in StratifiedKFold(3, shuffle=True, random_state=self._seed).split(held_out, data.died):
            inner = Fitted(*self._learn(method, data.take(inside), features, weights[inside]), selection)
            held_out[outside] = inner.predict(data.take(outside))
        intercept, slope = recalibration(data.died, held_out, weights)
        if not slope > 0:  # it found nothing, and must not be turned upside down
            intercept, slope = float(logit(np.average(data.died, weights=weights))), 1e-3
        fitted = replace(fitted, intercept=intercept, slope=slope)
        return replace(
            fitted, threshold=best_threshold(data.died, fitted.calibrated(held_out), method.sensitivity_weight)
        )

    def _select(self, features: tuple[str, ...] | Selector) -> Selection:
        if isinstance(features, tuple):
            return Selection(features, {})
        if features not in self._selections:
            self._selections[features] = features(self._data, self._seed)
        return self._selections[features]

    def _learn(
        self, method: Method, data: Dataset, features: tuple[str, ...], weights: Floats
    ) -> tuple[Preparation, Learner]:
        random = np.random.default_rng(self._seed)
        raw, died = feature_matrix(data, features), data.died
        alike = lone_site_ranges(data, features) if method.masking else None
        preparation = Preparation(raw, features, method.scale, method.missing, self._seed, alike)
        if method.masking and method.missing != "complete":
            copies = feature_matrix(masked(data, inputs_of(features), random), features)
            raw = np.stack([raw, copies], axis=1).reshape(-1, len(features))
            died, weights = died.repeat(2), weights.repeat(2) / 2
        learner = method.learner(self._seed)
        learner.fit(*_balanced(method, preparation.apply(raw, random), died, weights, self._seed))
        if isinstance(learner, TreeLearner) and method.missing == "draw":
            learner.count(preparation.apply(raw), died, weights)
        return preparation, learner


def _balanced(method: Method, rows: Floats, died: Mask, weights: Floats, seed: int) -> tuple[Floats, Mask, Floats]:
    if method.imbalance == "weights":
        share = np.average(died, weights=weights)
        return rows, died, weights * np.where(died, 0.5 / share, 0.5 / (1 - share))
    wanted = int(method.smote_ratio * (~died).sum())
    if method.imbalance == "none" or wanted <= died.sum():
        return rows, died, weights
    # SMOTE takes neither gaps nor weights, so both ride along as columns too small to count in its distances.
    gaps, tiny = np.isnan(rows), 1e-9
    centre = np.nansum(rows, axis=0) / np.maximum((~gaps).sum(axis=0), 1)
    packed = np.column_stack([np.where(gaps, centre, rows), gaps * tiny, weights * tiny])
    packed, outcome = SMOTE(sampling_strategy={1: wanted}, random_state=seed).fit_resample(packed, died.astype(int))
    width = rows.shape[1]
    return np.where(packed[:, width:-1] > tiny / 2, np.nan, packed[:, :width]), outcome == 1, packed[:, -1] / tiny

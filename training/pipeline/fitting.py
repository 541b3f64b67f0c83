"""One whole fit: selection, preparation, weights, the learner and its calibration, all from training rows alone."""

from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np
from imblearn.over_sampling import SMOTE
from sklearn.model_selection import StratifiedKFold

from wardwatch.training.data.arrays import Floats, expit, logit
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.evaluation.metrics import best_threshold, calibration_line
from wardwatch.training.learners import Learner, LearnerFactory
from wardwatch.training.learners.tree import Sample, TreeLearner
from wardwatch.training.pipeline.checks import check_events
from wardwatch.training.pipeline.features import complete_cases, feature_matrix, inputs_of
from wardwatch.training.pipeline.pooling import lone_site_ranges, masked, site_weights, with_drawn_ages
from wardwatch.training.pipeline.preparation import Missing, Preparation, Scale

Imbalance = Literal["none", "weights", "smote"]
# This many deaths and survivors are needed in a training fold. A recipe asks for more in the whole cohort.
FEWEST_EVENTS = 10


@dataclass(frozen=True)
class Selection:
    """The features that were chosen, best first, and the score of every candidate."""

    features: tuple[str, ...]
    scores: dict[str, float]


class Selector(Protocol):
    """A way to choose features."""

    def __call__(self, data: Dataset, seed: int) -> Selection: ...


@dataclass(frozen=True)
class Method:
    """All the choices that turn patients into a fitted model."""

    label: str
    learner: LearnerFactory
    features: tuple[str, ...] | Selector
    # Only this many of the selected features are kept.
    top: int | None = None
    scale: Scale = "standard"
    missing: Missing = "mean"
    imbalance: Imbalance = "none"
    # Deaths per survivor, after SMOTE.
    smote_ratio: float = 1.0
    # Each patient is also shown with some values hidden, so that the learner gets used to gaps.
    masking: bool = False
    # How much more sensitivity counts than specificity, in choosing the threshold.
    sensitivity_weight: float = 1.0


@dataclass(frozen=True)
class Fitted:
    """A method after fitting."""

    preparation: Preparation
    learner: Learner
    selection: Selection
    # The calibrated log-odds are the intercept plus the slope times the learner's.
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
        """Return some patients as the learner sees them."""
        return self.preparation.apply(feature_matrix(data, self.features))

    def calibrated(self, probability: Floats | float) -> Floats:
        """Return the risk that one of the learner's probabilities stands for."""
        return expit(self.intercept + self.slope * logit(probability))

    def predict(self, data: Dataset) -> Floats:
        """Return each patient's risk. It is NaN for one with gaps, if the method takes only complete cases."""
        rows = self.prepared(data)
        is_usable = ~np.isnan(rows).any(axis=1) | (self.preparation.missing != "complete")
        risk = np.full(len(data), np.nan)
        if is_usable.any():
            risk[is_usable] = self.calibrated(self.learner.predict(rows[is_usable]))
        return risk


class Fitter:
    """Fits methods on one set of training rows. Those that share a selector run it once."""

    def __init__(self, data: Dataset, seed: int) -> None:
        self._data = with_drawn_ages(data, np.random.default_rng(seed))
        self._seed = seed
        self._selections: dict[Selector, Selection] = {}

    def fit(self, method: Method) -> Fitted:
        """Fit one method. Raises `TrainingError` if too few of the patients died, or too few survived."""
        selection = self._select(method.features)
        features = selection.features[: method.top]
        data = self._data
        needed_by = "a training fold"
        if method.missing == "complete":
            data = complete_cases(data, features)
            needed_by += " of complete cases"
        check_events(data.died, FEWEST_EVENTS, needed_by)
        weights = site_weights(data, features)
        fitted = self._learn(method, data, selection, weights)
        if method.imbalance == "none":
            return fitted
        return self._recalibrated(fitted, method, data, weights)

    def _select(self, features: tuple[str, ...] | Selector) -> Selection:
        if isinstance(features, tuple):
            return Selection(features, scores={})
        if features not in self._selections:
            self._selections[features] = features(self._data, self._seed)
        return self._selections[features]

    def _learn(self, method: Method, data: Dataset, selection: Selection, weights: Floats) -> Fitted:
        random = np.random.default_rng(self._seed)
        features = selection.features[: method.top]
        raw = feature_matrix(data, features)
        died = data.died
        preparation = Preparation(
            data,
            features,
            scale=method.scale,
            missing=method.missing,
            seed=self._seed,
            merged_ranges=lone_site_ranges(data, features) if method.masking else None,
        )
        if method.masking and method.missing != "complete":
            # Each patient's row is followed by its masked copy, and the two share the patient's weight.
            copies = feature_matrix(masked(data, inputs_of(features), random), features)
            raw = np.stack([raw, copies], axis=1).reshape(-1, len(features))
            died = died.repeat(2)
            weights = weights.repeat(2) / 2
        learner = method.learner(self._seed)
        learner.fit(*_balanced(method, Sample(preparation.apply(raw, random), died, weights), self._seed))
        if isinstance(learner, TreeLearner) and method.missing == "draw":
            # The tree was grown with random values in the gaps, but its risks come from real values alone.
            learner.set_risks(preparation.apply(raw), died, weights)
        return Fitted(preparation, learner, selection)

    def _recalibrated(self, fitted: Fitted, method: Method, data: Dataset, weights: Floats) -> Fitted:
        """Undo the inflation of risks by weights or SMOTE, going by rows that the learner did not see."""
        held_out = np.empty(len(data))
        for training, test in StratifiedKFold(3, shuffle=True, random_state=self._seed).split(held_out, data.died):
            inner = self._learn(method, data.take(training), fitted.selection, weights[training])
            held_out[test] = inner.predict(data.take(test))
        intercept, slope = calibration_line(data.died, held_out, weights)
        if not slope > 0:
            # The learner found nothing. Everyone gets about the mean risk, and the ranking is not turned upside down.
            intercept = float(logit(np.average(data.died, weights=weights)))
            slope = 1e-3
        fitted = replace(fitted, intercept=intercept, slope=slope)
        threshold = best_threshold(data.died, fitted.calibrated(held_out), method.sensitivity_weight)
        return replace(fitted, threshold=threshold)


def _balanced(method: Method, sample: Sample, seed: int) -> Sample:
    """Return a sample after the method's treatment of rare deaths."""
    rows, died, weights = sample
    if method.imbalance == "weights":
        mortality = np.average(died, weights=weights)
        return Sample(rows, died, weights * np.where(died, 0.5 / mortality, 0.5 / (1 - mortality)))
    deaths_wanted = int(method.smote_ratio * (~died).sum())
    if method.imbalance == "none" or deaths_wanted <= died.sum():
        return sample
    return _oversampled(sample, deaths_wanted, seed)


def _oversampled(sample: Sample, deaths_wanted: int, seed: int) -> Sample:
    rows, died, weights = sample
    # SMOTE takes neither gaps nor weights, so both are added as columns too small to count in its distances.
    tiny = 1e-9
    gaps = np.isnan(rows)
    means = np.nansum(rows, axis=0) / np.maximum((~gaps).sum(axis=0), 1)
    widened = np.column_stack([np.where(gaps, means, rows), gaps * tiny, weights * tiny])
    smote = SMOTE(sampling_strategy={1: deaths_wanted}, random_state=seed)
    widened, outcomes = smote.fit_resample(widened, died.astype(int))
    width = rows.shape[1]
    gaps = widened[:, width:-1] > tiny / 2
    return Sample(rows=np.where(gaps, np.nan, widened[:, :width]), died=outcomes == 1, weights=widened[:, -1] / tiny)

"""Measures of predictions. Death is the positive class throughout. A measure that is undefined is NaN."""

from dataclasses import dataclass
from math import nan, sqrt
from typing import Any

import numpy as np

from wardwatch.training.data.arrays import Floats, Mask, expit, logit, smaller_class

# A 95% interval reaches this many standard errors to each side.
Z_95 = 1.959964
_NEWTON_STEPS = 50
_BISECTIONS = 45


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else nan


def share_below(values: Floats, others: Floats) -> Floats:
    """Return, for each value, the share of the others that are lower. A tie counts half."""
    others = np.sort(others)
    # A search is several times quicker for values that are in order.
    order = np.argsort(values)
    lower = np.searchsorted(others, values[order], "left")
    lower_or_equal = np.searchsorted(others, values[order], "right")
    shares = np.empty(len(values))
    shares[order] = (lower + lower_or_equal) / (2 * len(others))
    return shares


def auroc(died: Mask, score: Floats) -> float:
    """Return the chance that a patient who died has a higher score than one who survived."""
    if not smaller_class(died):
        return nan
    return float(share_below(score[died], score[~died]).mean())


def auroc_interval(died: Mask, score: Floats) -> tuple[float, float]:
    """Return the 95% interval of the AUROC, by DeLong's method."""
    if smaller_class(died) < 2:
        return nan, nan
    deaths = score[died]
    survivors = score[~died]
    placements = (share_below(deaths, survivors), share_below(survivors, deaths))
    margin = Z_95 * sqrt(sum(each.var(ddof=1) / len(each) for each in placements))
    area = auroc(died, score)
    return max(area - margin, 0), min(area + margin, 1)


def _count_below(score: Floats, thresholds: Floats) -> Any:
    return np.searchsorted(np.sort(score), thresholds)


def roc(died: Mask, score: Floats) -> tuple[Floats, Floats, Floats]:
    """Return rising thresholds, with the sensitivity and specificity of predicting death from each one up."""
    thresholds = np.unique(score)
    sensitivity = 1 - _count_below(score[died], thresholds) / died.sum()
    specificity = _count_below(score[~died], thresholds) / (~died).sum()
    return thresholds, sensitivity, specificity


def best_threshold(died: Mask, score: Floats, sensitivity_weight: float = 1.0) -> float:
    """Return the threshold with the highest weighted accuracy. At a weight of 1, that is Youden's."""
    if not smaller_class(died):
        return 0.5
    thresholds, sensitivity, specificity = roc(died, score)
    return float(thresholds[(sensitivity_weight * sensitivity + specificity).argmax()])


def calibration_line(died: Mask, risk: Floats, weights: Floats | None = None) -> tuple[float, float]:
    """Return the intercept and slope of a logistic regression of the outcome on the predicted log-odds."""
    (intercept, slope), _ = logistic_line(died, logit(risk), weights)
    return float(intercept), float(slope)


def logistic_line(died: Mask, log_odds: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Fit the outcome on some log-odds by Newton's method. Return the intercept and slope, and their errors."""
    if not smaller_class(died) or np.ptp(log_odds) < 1e-9:
        return np.full(2, nan), np.full(2, nan)
    if weights is None:
        weights = np.ones(len(log_odds))
    design = np.column_stack([np.ones(len(log_odds)), log_odds])
    coefficients = np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        expected = expit(design @ coefficients)
        information = design.T * (weights * expected * (1 - expected)) @ design + 1e-9 * np.eye(2)
        step = np.linalg.solve(information, design.T @ (weights * (died - expected)))
        coefficients += step
        if np.abs(step).max() < 1e-9:
            break
    standard_errors = np.sqrt(np.abs(np.linalg.inv(information).diagonal()))
    return coefficients, standard_errors


def calibration_intercept(log_odds: Floats, died: Mask, weights: Floats, shrinkage: Floats | float = 1.0) -> float:
    """Return what to add to the log-odds so that as many deaths are expected as were seen."""
    low = -30.0
    high = 30.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        excess_deaths = weights @ (expit(shrinkage * (log_odds + middle)) - died)
        if excess_deaths < 0:
            low = middle
        else:
            high = middle
    return low


def wilson(share: Any, count: Any) -> tuple[Any, Any]:
    """Return Wilson's 95% interval of a share, which stays wide where nobody died."""
    centre = (share + 1.92 / count) / (1 + 3.84 / count)
    margin = 1.96 * np.sqrt(share * (1 - share) / count + 0.96 / count**2) / (1 + 3.84 / count)
    return centre - margin, centre + margin


def net_benefit(died: Mask, risk: Floats, thresholds: Floats) -> Floats:
    """Return the true positives per patient, less the false positives weighed by the odds of each threshold."""
    true_positives = died.sum() - _count_below(risk[died], thresholds)
    false_positives = (~died).sum() - _count_below(risk[~died], thresholds)
    return np.asarray((true_positives - false_positives * thresholds / (1 - thresholds)) / len(died))


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix."""

    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int

    @property
    def sensitivity(self) -> float:
        return _ratio(self.true_positives, self.true_positives + self.false_negatives)

    @property
    def specificity(self) -> float:
        return _ratio(self.true_negatives, self.true_negatives + self.false_positives)

    def weighted_accuracy(self, sensitivity_weight: float = 1.0) -> float:
        """Return the weighted mean of sensitivity and specificity. At a weight of 1, it is the balanced accuracy."""
        return (sensitivity_weight * self.sensitivity + self.specificity) / (sensitivity_weight + 1)

    def measures(self) -> dict[str, float]:
        """Return every measure that follows from the matrix, by its title in a report."""
        right = self.true_positives + self.true_negatives
        wrong = self.false_negatives + self.false_positives
        return {
            "Sensitivity": self.sensitivity,
            "Specificity": self.specificity,
            "PPV": _ratio(self.true_positives, self.true_positives + self.false_positives),
            "NPV": _ratio(self.true_negatives, self.true_negatives + self.false_negatives),
            "F1": _ratio(2 * self.true_positives, 2 * self.true_positives + wrong),
            "LR+": _ratio(self.sensitivity, 1 - self.specificity),
            "LR-": _ratio(1 - self.sensitivity, self.specificity),
            "Accuracy": _ratio(right, right + wrong),
            "Balanced accuracy": self.weighted_accuracy(),
            "Weighted accuracy": self.weighted_accuracy(2),
        }


def at_threshold(died: Mask, risk: Floats, threshold: Floats | float) -> Confusion:
    """Return the confusion matrix of predicting death from a threshold up."""
    is_positive = risk >= threshold
    return Confusion(
        true_positives=int((is_positive & died).sum()),
        false_negatives=int((~is_positive & died).sum()),
        false_positives=int((is_positive & ~died).sum()),
        true_negatives=int((~is_positive & ~died).sum()),
    )


@dataclass(frozen=True)
class Performance:
    """How well some risks did. All but `patients` are about those who were scored."""

    patients: int
    scored: int
    deaths: int
    auroc: float
    interval: tuple[float, float]
    # The AUROC of age, on those of the same patients who have one.
    age_alone: float
    brier: float
    slope: float
    observed_over_expected: float


def performance(died: Mask, risk: Floats, age: Floats) -> Performance:
    """Return the discrimination and calibration of some risks. `risk` is NaN for a patient who was not scored."""
    is_scored = ~np.isnan(risk)
    died = died[is_scored]
    risk = risk[is_scored]
    age = age[is_scored]
    has_age = ~np.isnan(age)
    _, slope = calibration_line(died, risk)
    return Performance(
        patients=len(is_scored),
        scored=len(died),
        deaths=int(died.sum()),
        auroc=auroc(died, risk),
        interval=auroc_interval(died, risk),
        age_alone=auroc(died[has_age], age[has_age]),
        brier=_ratio(float(((risk - died) ** 2).sum()), len(died)),
        slope=slope,
        observed_over_expected=_ratio(int(died.sum()), float(risk.sum())),
    )

"""Measures of predictions. Death is the positive class throughout. A measure that is undefined is NaN."""

from dataclasses import dataclass
from math import nan, sqrt
from typing import Any

import numpy as np

from wardwatch.training.data.arrays import Floats, Mask, expit, logit


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else nan


def share_below(values: Floats, others: Floats) -> Floats:
    """For each value, the share of the others that are lower, with ties counting half."""
    others = np.sort(others)
    return np.asarray(
        (np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")) / (2 * len(others))
    )


def auroc(died: Mask, score: Floats) -> float:
    return float(share_below(score[died], score[~died]).mean()) if 0 < died.sum() < len(died) else nan


def auroc_interval(died: Mask, score: Floats) -> tuple[float, float]:
    """DeLong's, at 95%."""
    deaths, survivors = score[died], score[~died]
    if min(len(deaths), len(survivors)) < 2:
        return nan, nan
    placements = share_below(deaths, survivors), share_below(survivors, deaths)
    area, margin = auroc(died, score), 1.959964 * sqrt(sum(each.var(ddof=1) / len(each) for each in placements))
    return max(area - margin, 0), min(area + margin, 1)


def roc(died: Mask, score: Floats) -> tuple[Floats, Floats, Floats]:
    """Rising thresholds, and the sensitivity and specificity of calling each and above a death."""
    thresholds = np.unique(score)
    missed, cleared = (np.searchsorted(np.sort(score[group]), thresholds) / group.sum() for group in (died, ~died))
    return thresholds, 1 - missed, cleared


def best_threshold(died: Mask, score: Floats, sensitivity_weight: float = 1.0) -> float:
    """At a weight of 1, Youden's."""
    if not 0 < died.sum() < len(died):
        return 0.5
    thresholds, sensitivity, specificity = roc(died, score)
    return float(thresholds[(sensitivity_weight * sensitivity + specificity).argmax()])


def recalibration(died: Mask, risk: Floats, weights: Floats | None = None) -> tuple[float, float]:
    """The intercept and slope of a logistic regression of the outcome on the predicted log-odds."""
    (intercept, slope), _ = logistic_line(died, logit(risk), weights)
    return float(intercept), float(slope)


def logistic_line(died: Mask, log_odds: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """The intercept and slope, and their standard errors."""
    design = np.column_stack([np.ones(len(log_odds)), log_odds])
    if not 0 < died.sum() < len(died) or np.ptp(log_odds) < 1e-9:
        return np.full(2, nan), np.full(2, nan)
    weights, fit = np.ones(len(log_odds)) if weights is None else weights, np.zeros(2)
    for _ in range(50):
        expected = expit(design @ fit)
        curvature = design.T * (weights * expected * (1 - expected)) @ design + 1e-9 * np.eye(2)
        step = np.linalg.solve(curvature, design.T @ (weights * (died - expected)))
        fit += step
        if np.abs(step).max() < 1e-9:
            break
    return fit, np.sqrt(np.abs(np.linalg.inv(curvature).diagonal()))


def level(log_odds: Floats, died: Mask, weights: Floats, shrink: Floats | float = 1.0) -> float:
    """What to add to the log-odds so that as many deaths are expected as were seen."""
    low, high = -30.0, 30.0
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if weights @ (expit(shrink * (log_odds + middle)) - died) < 0 else (low, middle)
    return low


def wilson(share: Any, count: Any) -> tuple[Any, Any]:
    """A share's 95% interval, which stays wide where nobody died."""
    centre = (share + 1.92 / count) / (1 + 3.84 / count)
    margin = 1.96 * np.sqrt(share * (1 - share) / count + 0.96 / count**2) / (1 + 3.84 / count)
    return centre - margin, centre + margin


def net_benefit(died: Mask, risk: Floats, thresholds: Floats) -> Floats:
    """Deaths found per patient, less false alarms at the exchange rate that each threshold implies."""
    found, false = (group.sum() - np.searchsorted(np.sort(risk[group]), thresholds) for group in (died, ~died))
    return np.asarray((found - false * thresholds / (1 - thresholds)) / len(died))


@dataclass(frozen=True)
class Confusion:
    found: int
    missed: int
    false_alarms: int
    cleared: int

    @property
    def sensitivity(self) -> float:
        return _ratio(self.found, self.found + self.missed)

    @property
    def specificity(self) -> float:
        return _ratio(self.cleared, self.cleared + self.false_alarms)

    def weighted_accuracy(self, sensitivity_weight: float = 1.0) -> float:
        """At a weight of 1, balanced accuracy."""
        return (sensitivity_weight * self.sensitivity + self.specificity) / (sensitivity_weight + 1)

    def measures(self) -> dict[str, float]:
        errors = self.missed + self.false_alarms
        return {
            "Sensitivity": self.sensitivity,
            "Specificity": self.specificity,
            "PPV": _ratio(self.found, self.found + self.false_alarms),
            "NPV": _ratio(self.cleared, self.cleared + self.missed),
            "F1": _ratio(2 * self.found, 2 * self.found + errors),
            "LR+": _ratio(self.sensitivity, 1 - self.specificity),
            "LR-": _ratio(1 - self.sensitivity, self.specificity),
            "Accuracy": _ratio(self.found + self.cleared, self.found + self.cleared + errors),
            "Balanced accuracy": self.weighted_accuracy(),
            "Weighted accuracy": self.weighted_accuracy(2),
        }


def at_threshold(died: Mask, risk: Floats, threshold: Floats | float) -> Confusion:
    called = risk >= threshold
    return Confusion(*(int(cell.sum()) for cell in (called & died, ~called & died, called & ~died, ~called & ~died)))


@dataclass(frozen=True)
class Performance:
    """On the patients who were scored."""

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
    """`risk` is NaN for a patient who was not scored."""
    scored = ~np.isnan(risk)
    died, risk, age = died[scored], risk[scored], age[scored]
    aged = ~np.isnan(age)
    return Performance(
        len(scored),
        len(died),
        int(died.sum()),
        auroc(died, risk),
        auroc_interval(died, risk),
        auroc(died[aged], age[aged]),
        _ratio(float(((risk - died) ** 2).sum()), len(died)),
        recalibration(died, risk)[1],
        _ratio(int(died.sum()), float(risk.sum())),
    )

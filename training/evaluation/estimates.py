"""Measures with their 95% intervals. One that is undefined is NaN throughout."""

from math import exp, nan, sqrt
from typing import NamedTuple

import numpy as np

from wardwatch.engine.models.recalibrated import NEAREST
from wardwatch.training.data.arrays import Floats, Mask, expit, logit
from wardwatch.training.evaluation import metrics

_Z = 1.959964
_RESAMPLES = 400


class Estimate(NamedTuple):
    value: float = nan
    low: float = nan
    high: float = nan

    def words(self, form: str = ".2f") -> str:
        if np.isnan(self.low):
            return "-" if np.isnan(self.value) else f"{self.value:{form}}"
        return f"{self.value:{form}} ({self.low:{form}} to {self.high:{form}})"


def _around(value: float, error: float) -> Estimate:
    return Estimate(float(value), float(value - _Z * error), float(value + _Z * error))


def mean(values: Floats) -> Estimate:
    return (
        _around(float(values.mean()), float(values.std(ddof=1)) / sqrt(len(values))) if len(values) > 1 else Estimate()
    )


def mortality(died: Mask) -> Estimate:
    if not len(died):
        return Estimate()
    low, high = metrics.wilson(died.mean(), len(died))
    return Estimate(float(died.mean()), max(float(low), 0), min(float(high), 1))


def auroc(died: Mask, score: Floats) -> Estimate:
    area, (low, high) = metrics.auroc(died, score), metrics.auroc_interval(died, score)
    return Estimate(area, low, high) if low < high else Estimate(area)  # a few patients in perfect order prove little


def auroc_gain(died: Mask, score: Floats, other: Floats) -> Estimate:
    """By DeLong's method for two scores of the same patients."""
    if min(died.sum(), (~died).sum()) < 2:
        return Estimate()
    gaps = [
        metrics.share_below(score[group], score[~group]) - metrics.share_below(other[group], other[~group])
        for group in (died, ~died)
    ]
    return _around(gaps[0].mean(), sqrt(sum(each.var(ddof=1) / len(each) for each in gaps)))


def auprc(died: Mask, score: Floats) -> Estimate:
    """Average precision, with a Poisson bootstrap. Only the counts at and between the deaths' scores matter."""
    if not 0 < died.sum() < len(died):
        return Estimate()
    levels, deaths = np.unique(-score[died], return_counts=True)
    survivors = np.bincount(np.searchsorted(levels, -score[~died]), minlength=len(levels) + 1)[:-1]

    def area(found: Floats, false: Floats) -> float:
        return float(found @ (found.cumsum() / np.maximum((found + false).cumsum(), 1)) / max(found.sum(), 1))

    draw = np.random.default_rng(0).poisson
    low, high = np.quantile([area(draw(deaths), draw(survivors)) for _ in range(_RESAMPLES)], [0.025, 0.975])  # type: ignore[arg-type]
    return Estimate(area(deaths, survivors), float(low), float(high))  # type: ignore[arg-type]


def observed_over_expected(died: Mask, risk: Floats) -> Estimate:
    observed, expected = int(died.sum()), float(risk.sum())
    if not expected:
        return Estimate()
    if not observed:
        return Estimate(0.0, 0.0, 3.69 / expected)  # Poisson's exact limit
    ratio, margin = observed / expected, exp(_Z * sqrt((1 - observed / len(died)) / observed))
    return Estimate(ratio, ratio / margin, ratio * margin)


def calibration(died: Mask, risk: Floats) -> dict[str, Estimate]:
    """The calibration line, and the intercept with the slope held at 1."""
    log_odds, in_the_large = logit(risk, NEAREST), Estimate()
    fit, errors = metrics.logistic_line(died, log_odds)
    if 0 < died.sum() < len(died):
        shift = metrics.level(log_odds, died, np.ones(len(died)))
        expected = expit(log_odds + shift)
        in_the_large = _around(shift, 1 / sqrt(float(expected @ (1 - expected)) or 1e-12))
    return {"intercept": _around(fit[0], errors[0]), "slope": _around(fit[1], errors[1]), "in_the_large": in_the_large}


def net_benefit(died: Mask, risk: Floats, threshold: float) -> Estimate:
    return mean(np.where(risk >= threshold, np.where(died, 1.0, -threshold / (1 - threshold)), 0.0))

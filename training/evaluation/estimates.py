"""Measures with their 95% intervals. One that is undefined is NaN throughout."""

from math import exp, nan, sqrt
from typing import NamedTuple

import numpy as np

from wardwatch.engine.models.recalibrated import NEAREST
from wardwatch.training.data.arrays import Floats, Mask, Rows, expit, logit, smaller_class
from wardwatch.training.evaluation import metrics

_RESAMPLES = 400
# The upper end of the exact 95% interval of a Poisson count of zero.
_POISSON_LIMIT = 3.69


class Estimate(NamedTuple):
    """A value with the ends of its 95% interval."""

    value: float = nan
    low: float = nan
    high: float = nan

    def as_text(self, form: str = ".2f") -> str:
        """Return it for a report, with each number in the format `form`."""
        if np.isnan(self.value) and np.isnan(self.low):
            return "-"
        if np.isnan(self.low):
            return f"{self.value:{form}}"
        return f"{self.value:{form}} ({self.low:{form}} to {self.high:{form}})"


def _with_error(value: float, standard_error: float) -> Estimate:
    margin = metrics.Z_95 * standard_error
    return Estimate(float(value), float(value - margin), float(value + margin))


def mean(values: Floats) -> Estimate:
    """Return the mean of two or more values."""
    if len(values) < 2:
        return Estimate()
    return _with_error(float(values.mean()), float(values.std(ddof=1)) / sqrt(len(values)))


def mortality(died: Mask) -> Estimate:
    """Return the share who died."""
    if not len(died):
        return Estimate()
    low, high = metrics.wilson(died.mean(), len(died))
    return Estimate(float(died.mean()), max(float(low), 0), min(float(high), 1))


def auroc(died: Mask, score: Floats) -> Estimate:
    """Return the AUROC. An interval of no width is left out, because a few patients in perfect order prove little."""
    area = metrics.auroc(died, score)
    low, high = metrics.auroc_interval(died, score)
    return Estimate(area, low, high) if low < high else Estimate(area)


def auroc_gain(died: Mask, score: Floats, other: Floats) -> Estimate:
    """Return how far the AUROC of `score` exceeds that of `other` on the same patients, by DeLong's method."""
    if smaller_class(died) < 2:
        return Estimate()

    def differences(group: Mask) -> Floats:
        return metrics.share_below(score[group], score[~group]) - metrics.share_below(other[group], other[~group])

    of_deaths = differences(died)
    of_survivors = differences(~died)
    variance = sum(each.var(ddof=1) / len(each) for each in (of_deaths, of_survivors))
    return _with_error(of_deaths.mean(), sqrt(variance))


def auprc(died: Mask, score: Floats) -> Estimate:
    """Return the average precision, with an interval from a Poisson bootstrap."""
    if not smaller_class(died):
        return Estimate()
    # Only the counts at and between the deaths' scores matter, so those are resampled instead of the patients.
    levels, deaths = np.unique(-score[died], return_counts=True)
    survivors = np.bincount(np.searchsorted(levels, -score[~died]), minlength=len(levels) + 1)[:-1]
    random = np.random.default_rng(0)
    resampled = [_average_precision(random.poisson(deaths), random.poisson(survivors)) for _ in range(_RESAMPLES)]
    low, high = np.quantile(resampled, [0.025, 0.975])
    return Estimate(_average_precision(deaths, survivors), float(low), float(high))


def _average_precision(deaths: Rows, survivors: Rows) -> float:
    """Return the average precision, given how many patients each lower threshold adds."""
    precision = deaths.cumsum() / np.maximum((deaths + survivors).cumsum(), 1)
    # A dot product would wake the threads of BLAS for each resample, which costs more than it saves.
    return float((deaths * precision).sum() / max(deaths.sum(), 1))


def observed_over_expected(died: Mask, risk: Floats) -> Estimate:
    """Return the number of deaths over the number that the risks predict."""
    observed = int(died.sum())
    expected = float(risk.sum())
    if not expected:
        return Estimate()
    if not observed:
        return Estimate(0.0, 0.0, _POISSON_LIMIT / expected)
    ratio = observed / expected
    factor = exp(metrics.Z_95 * sqrt((1 - observed / len(died)) / observed))
    return Estimate(ratio, ratio / factor, ratio * factor)


def calibration(died: Mask, risk: Floats) -> dict[str, Estimate]:
    """Return the calibration line's `intercept` and `slope`, and `in_the_large`: the intercept at a slope of 1."""
    log_odds = logit(risk, NEAREST)
    coefficients, errors = metrics.logistic_line(died, log_odds)
    in_the_large = Estimate()
    if smaller_class(died):
        shift = metrics.calibration_intercept(log_odds, died, np.ones(len(died)))
        expected = expit(log_odds + shift)
        information = float(expected @ (1 - expected)) or 1e-12
        in_the_large = _with_error(shift, 1 / sqrt(information))
    return {
        "intercept": _with_error(coefficients[0], errors[0]),
        "slope": _with_error(coefficients[1], errors[1]),
        "in_the_large": in_the_large,
    }


def net_benefit(died: Mask, risk: Floats, threshold: float) -> Estimate:
    """Return the net benefit of acting on everyone from a threshold up."""
    worth_of_acting = np.where(died, 1.0, -threshold / (1 - threshold))
    return mean(np.where(risk >= threshold, worth_of_acting, 0.0))

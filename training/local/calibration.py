"""Chooses and fits the line that takes a model's log-odds to those of a site's own patients."""

from dataclasses import dataclass

import numpy as np

from wardwatch.engine.models.recalibrated import NEAREST
from wardwatch.training.data.arrays import Floats, Mask, expit, logit, smaller_class
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.evaluation import metrics
from wardwatch.training.local.verdict import ENOUGH_EVENTS

# The methods, by their titles in the report.
ORIGINAL = "Original"
INTERCEPT = "Intercept"
INTERCEPT_AND_SLOPE = "Intercept and slope"
FOLDS = 10
_REPEATS = 5
_FEWEST_EVENTS = 10
_STEEPEST_SLOPE = 20


@dataclass(frozen=True)
class Calibration:
    """The chosen method and its line."""

    method: str
    intercept: float
    slope: float
    # By method, each patient's risk from a fit that left them out, and the log loss of such risks.
    held_out: dict[str, Floats]
    log_loss: dict[str, float]


def choose(died: Mask, risk: Floats) -> Calibration:
    """Fit a new intercept, and a slope too if there are enough events and it does better on unseen patients.

    Raises `TrainingError` if there are too few events for either, or the risks rank no better than chance.
    """
    if smaller_class(died) < _FEWEST_EVENTS:
        raise TrainingError(
            f"the model scores {died.sum():,} who died and {(~died).sum():,} who did not; recalibration "
            f"needs {_FEWEST_EVENTS} of each"
        )
    if metrics.auroc(died, risk) <= 0.5:
        raise TrainingError("the model ranks these patients no better than chance, which recalibration cannot mend")
    log_odds = logit(risk, NEAREST)
    candidates = [INTERCEPT]
    if smaller_class(died) >= ENOUGH_EVENTS:
        _, slope = _fit(INTERCEPT_AND_SLOPE, died, log_odds)
        if 0 < slope <= _STEEPEST_SLOPE:
            candidates.append(INTERCEPT_AND_SLOPE)
    held_out = _cross_validated([ORIGINAL, *candidates], died, log_odds)
    losses = {method: float(np.logaddexp(0, np.where(died, -each, each)).mean()) for method, each in held_out.items()}
    best = min(candidates, key=lambda method: losses[method])
    intercept, slope = _fit(best, died, log_odds)
    first_repeat = {method: expit(each[0]) for method, each in held_out.items()}
    return Calibration(method=best, intercept=intercept, slope=slope, held_out=first_repeat, log_loss=losses)


def _fit(method: str, died: Mask, log_odds: Floats) -> tuple[float, float]:
    """Return a method's intercept and slope."""
    if method == ORIGINAL:
        return 0.0, 1.0
    if method == INTERCEPT:
        return metrics.calibration_intercept(log_odds, died, np.ones(len(died))), 1.0
    (intercept, slope), _ = metrics.logistic_line(died, log_odds)
    return float(intercept), float(slope)


def _cross_validated(methods: list[str], died: Mask, log_odds: Floats) -> dict[str, Floats]:
    """Return each method's held-out log-odds, with a row for each repeat of a stratified cross-validation."""
    random = np.random.default_rng(0)
    held_out: dict[str, Floats] = {method: np.zeros((_REPEATS, len(died))) for method in methods}
    for repeat in range(_REPEATS):
        fold = np.empty(len(died), dtype=int)
        fold[np.lexsort((random.random(len(died)), died))] = np.arange(len(died)) % FOLDS
        for number in range(FOLDS):
            test = fold == number
            for method in methods:
                intercept, slope = _fit(method, died[~test], log_odds[~test])
                held_out[method][repeat, test] = intercept + slope * log_odds[test]
    return held_out

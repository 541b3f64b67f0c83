"""The fitted curves as a model, and such models for patients who were held out of the fit."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from wardwatch.engine.models.additive import Curves
from wardwatch.engine.models.model import Model
from wardwatch.training.data.arrays import Floats, logit
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.evaluation.validation import Split
from wardwatch.training.export.artifact import Artifact, artifact_of
from wardwatch.training.pipeline.parallel import Progress, map_in_parallel
from wardwatch.training.pipeline.pooling import with_drawn_ages
from wardwatch.training.pooled.curves import fit_curves
from wardwatch.training.report.card import risks

# The model gives the mortality of these two ordinary wards. At Tongji 46% died, and Mangalore is case-control.
TYPICAL_SITES = ("montefiore", "stonybrook")
FEWEST_LABS = 2
ABOUT = {
    "name": "covid-pooled",
    "title": "Additive model from four hospitals",
    "bands": [{"name": "low"}],
    "source": {"citation": "wardwatch's own model", "patients": "Tongji, Montefiore, Stony Brook and Mangalore"},
    "caution": "Its patients are from 2020, before vaccines and current treatment: recalibrate its risks locally.",
}


def fit(data: Dataset, seed: int, resampled: bool = False) -> Curves:
    """Fit the curves. With `resampled`, the patients get the random weights of a Bayesian bootstrap."""
    random = np.random.default_rng(seed)
    weights = random.exponential(size=len(data)) if resampled else None
    return fit_curves(with_drawn_ages(data, random), TYPICAL_SITES, weights)


def as_artifact(curves: Curves, data: Dataset, about: Mapping[str, Any] = ABOUT) -> Artifact:
    """Return curves that were fitted on some patients as a model."""
    weights = (curves.model_dump_json() + "\n").encode()
    inputs = list(curves.curves)
    fields = {**about, "scorer": "additive", "max_missing": len(data.labs_among(inputs)) - FEWEST_LABS}
    return artifact_of(weights, fields, data, inputs=inputs, required={"age"})


def _fit_split(data: Dataset, task: tuple[int, Split]) -> Curves:
    seed, (training, _) = task
    return fit(data.take(training), seed)


class HeldOut:
    """A model for each split, so that any copy of the patients can be scored by models that never saw them."""

    def __init__(self, data: Dataset, splits: Sequence[Split], seed: int, progress: Progress) -> None:
        fits = map_in_parallel(partial(_fit_split, data), list(enumerate(splits, seed)), "Validating", progress)
        self._models_and_rows = [
            (as_artifact(curves, data.take(training)).model, test)
            for curves, (training, test) in zip(fits, splits, strict=True)
        ]

    def risks(self, data: Dataset) -> Floats:
        """Return each patient's held-out risk."""
        risk = np.full(len(data), np.nan)
        for model, rows in self._models_and_rows:
            risk[rows] = risks(model, data.take(rows))
        return risk

    def intervals(self, data: Dataset) -> Floats:
        """Return the two ends of each patient's held-out interval."""
        ends = np.full((len(data), 2), np.nan)
        for model, rows in self._models_and_rows:
            ends[rows] = model.score_many(data.take(rows).named_columns(model.inputs)).interval
        return ends

    def without(self, data: Dataset, site: str) -> Model:
        """Return the model that was fitted without one site."""
        return next(model for model, rows in self._models_and_rows if set(data.site[rows]) == {site})


def fitting_variance(data: Dataset, seed: int, repeats: int, progress: Progress) -> float:
    """Return how much a patient's log-odds vary between fits on resampled patients, on average."""
    seeds = range(seed + 1, seed + 1 + repeats)
    fits = map_in_parallel(partial(fit, data, resampled=True), seeds, "Resampling", progress)
    log_odds = np.array([logit(risks(as_artifact(curves, data).model, data)) for curves in fits])
    return round(float(np.nanmean(log_odds.var(axis=0, ddof=1))), 4)

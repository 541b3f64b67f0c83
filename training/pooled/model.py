"""Fitted curves as a model that the engine loads."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from wardwatch.engine.models.additive import Curves
from wardwatch.engine.models.folder import assemble
from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.models.model import Model
from wardwatch.training.data.arrays import Floats, logit
from wardwatch.training.data.dataset import Dataset, labs_among
from wardwatch.training.evaluation.validation import Split
from wardwatch.training.export.artifact import Artifact, input_spec
from wardwatch.training.export.version import version_of
from wardwatch.training.pipeline.parallel import Progress, each
from wardwatch.training.pipeline.pooling import with_drawn_ages
from wardwatch.training.pooled.curves import fit_curves
from wardwatch.training.report.card import risks

# The two sites with an ordinary ward's mortality. At Tongji 46% died, and Mangalore is case-control.
LEVEL_OF = ("montefiore", "stonybrook")
FEWEST_LABS = 2
ABOUT = {
    "name": "covid-pooled",
    "title": "Additive model from four hospitals",
    "bands": [{"name": "low"}],
    "population": {"description": "Adults in hospital with COVID-19"},
    "source": {"citation": "wardwatch's own model", "patients": "Tongji, Montefiore, Stony Brook and Mangalore"},
    "caution": "Its patients are from 2020, before vaccines and current treatment: recalibrate its risks locally.",
}


def fit(data: Dataset, seed: int, resampled: bool = False) -> Curves:
    random = np.random.default_rng(seed)
    weights = random.exponential(size=len(data)) if resampled else None
    return fit_curves(with_drawn_ages(data, random), LEVEL_OF, weights)


def as_artifact(curves: Curves, data: Dataset, about: Mapping[str, Any] = ABOUT) -> Artifact:
    weights, names = (curves.model_dump_json() + "\n").encode(), list(curves.curves)
    fields = {**about, "scorer": "additive", "inputs": [input_spec(name, data, name == "age") for name in names]}
    fields["max_missing"] = len(labs_among(names)) - FEWEST_LABS
    return Artifact(
        assemble(Manifest.model_validate(fields | {"version": version_of(weights, fields)}), weights), weights
    )


def _fit_part(data: Dataset, task: tuple[int, Split]) -> Curves:
    return fit(data.take(task[1][0]), task[0])


class HeldOut:
    """A model for each split, so that any copy of the patients can be scored by models that never saw them."""

    def __init__(self, data: Dataset, splits: Sequence[Split], seed: int, progress: Progress) -> None:
        fits = each(partial(_fit_part, data), list(enumerate(splits, seed)), "Validating", progress)
        self.parts = [
            (as_artifact(curves, data.take(inside)).model, outside)
            for curves, (inside, outside) in zip(fits, splits, strict=True)
        ]

    def risks(self, data: Dataset) -> Floats:
        risk = np.full(len(data), np.nan)
        for model, rows in self.parts:
            risk[rows] = risks(model, data.take(rows))
        return risk

    def intervals(self, data: Dataset) -> Floats:
        ends = np.full((len(data), 2), np.nan)
        for model, rows in self.parts:
            ends[rows] = model.score_many(data.take(rows).named_columns(model.inputs)).interval
        return ends

    def without(self, data: Dataset, site: str) -> Model:
        return next(model for model, rows in self.parts if set(data.site[rows]) == {site})


def fitting_variance(data: Dataset, seed: int, repeats: int, progress: Progress) -> float:
    """How much a patient's log-odds vary between fits on resampled patients, on average."""
    fits = each(partial(fit, data, resampled=True), range(seed + 1, seed + 1 + repeats), "Resampling", progress)
    log_odds = np.array([logit(risks(as_artifact(curves, data).model, data)) for curves in fits])
    return round(float(np.nanmean(log_odds.var(axis=0, ddof=1))), 4)

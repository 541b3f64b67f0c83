"""Splits of the patients, and methods fitted on one side of each and tried on the other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit

from wardwatch.training.data.arrays import Floats, Rows
from wardwatch.training.data.dataset import Dataset, TrainingError
from wardwatch.training.pipeline.fitting import Fitted, Fitter, Method
from wardwatch.training.pipeline.parallel import Progress, each

# Training rows and test rows. A row is a patient, so no patient is on both sides.
Split: TypeAlias = tuple[Rows, Rows]


def repeated_splits(data: Dataset, count: int, seed: int) -> list[Split]:
    return list(StratifiedShuffleSplit(count, test_size=0.3, random_state=seed).split(data.died, data.died))


def folds(data: Dataset, seed: int, among: Rows | None = None, count: int = 5) -> list[Split]:
    rows = np.arange(len(data)) if among is None else among
    splits = StratifiedKFold(count, shuffle=True, random_state=seed).split(rows, data.died[rows])
    return [(rows[inside], rows[outside]) for inside, outside in splits]


def leave_one_site_out(data: Dataset) -> list[Split]:
    sites = data.sites if len(data.sites) > 1 else []
    return [(np.flatnonzero(data.site != site), np.flatnonzero(data.site == site)) for site in sites]


@dataclass(frozen=True)
class Trial:
    """One method on one split."""

    rows: Rows
    # All NaN if the method could not be fitted, and then `failure` says why.
    risk: Floats
    threshold: float = 0.5
    features: tuple[str, ...] = ()
    failure: str = ""
    # The risks of the same patients in each altered copy of the data.
    altered: dict[str, Floats] = field(default_factory=dict)
    fitted: Fitted | None = None


def _try(
    methods: Sequence[Method], data: Dataset, altered: Mapping[str, Dataset], keep: bool, task: tuple[int, Split]
) -> list[Trial]:
    seed, (inside, outside) = task
    fitter, trials = Fitter(data.take(inside), seed), []
    for method in methods:
        try:
            fitted = fitter.fit(method)
        except TrainingError as error:
            trials.append(Trial(outside, np.full(len(outside), np.nan), failure=str(error)))
            continue
        risks = {name: fitted.predict(copy.take(outside)) for name, copy in altered.items()}
        risk = fitted.predict(data.take(outside))
        trials.append(Trial(outside, risk, fitted.threshold, fitted.features, "", risks, fitted if keep else None))
    return trials


def compare(
    methods: Sequence[Method],
    data: Dataset,
    splits: Sequence[Split],
    seed: int,
    progress: Progress | None = None,
    *,
    doing: str = "Comparing",
    altered: Mapping[str, Dataset] | None = None,
    keep: bool = False,
) -> dict[str, list[Trial]]:
    """By label, a trial per split. Everything that is fitted sees only the split's training rows."""
    by_split = each(partial(_try, methods, data, altered or {}, keep), list(enumerate(splits, seed)), doing, progress)
    return {method.label: [trials[index] for trials in by_split] for index, method in enumerate(methods)}


def held_out_risk(trials: Sequence[Trial], size: int) -> Floats:
    """Each patient's risk from the trial that left them out."""
    risk = np.full(size, np.nan)
    for trial in trials:
        risk[trial.rows] = trial.risk
    return risk

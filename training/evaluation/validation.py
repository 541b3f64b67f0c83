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
from wardwatch.training.pipeline.parallel import Progress, map_in_parallel

# Training rows and test rows. A row is a patient, so no patient is on both sides.
Split: TypeAlias = tuple[Rows, Rows]


def repeated_splits(data: Dataset, count: int, seed: int) -> list[Split]:
    """Return random splits of 70% to 30%, with the same mortality on both sides."""
    return list(StratifiedShuffleSplit(count, test_size=0.3, random_state=seed).split(data.died, data.died))


def folds(data: Dataset, seed: int, among: Rows | None = None, count: int = 5) -> list[Split]:
    """Return the splits of a stratified cross-validation, of all patients or of the rows `among`."""
    rows = np.arange(len(data)) if among is None else among
    splits = StratifiedKFold(count, shuffle=True, random_state=seed).split(rows, data.died[rows])
    return [(rows[training], rows[test]) for training, test in splits]


def leave_one_site_out(data: Dataset) -> list[Split]:
    """Return a split that tests on each site, or none if there is only one site."""
    if len(data.sites) < 2:
        return []
    return [(np.flatnonzero(data.site != site), np.flatnonzero(data.site == site)) for site in data.sites]


@dataclass(frozen=True)
class Trial:
    """One method on one split."""

    # The test rows.
    rows: Rows
    # All NaN if the method could not be fitted, and then `failure` says why.
    risk: Floats
    threshold: float = 0.5
    features: tuple[str, ...] = ()
    failure: str = ""
    # The risks of the same patients in each altered copy of the data.
    altered: dict[str, Floats] = field(default_factory=dict)
    fitted: Fitted | None = None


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
    """Return each method's trial on each split, by its label. All that is fitted sees only the training rows.

    `altered` names copies of the data whose test rows are scored too. With `keep`, each trial keeps its fit.
    """
    try_split = partial(_try_split, methods, data, altered or {}, keep)
    by_split = map_in_parallel(try_split, list(enumerate(splits, seed)), doing, progress)
    return {method.label: [trials[index] for trials in by_split] for index, method in enumerate(methods)}


def _try_split(
    methods: Sequence[Method], data: Dataset, altered: Mapping[str, Dataset], keep: bool, task: tuple[int, Split]
) -> list[Trial]:
    seed, (training, test) = task
    fitter = Fitter(data.take(training), seed)
    trials = []
    for method in methods:
        try:
            fitted = fitter.fit(method)
        except TrainingError as error:
            trials.append(Trial(rows=test, risk=np.full(len(test), np.nan), failure=str(error)))
            continue
        trial = Trial(
            rows=test,
            risk=fitted.predict(data.take(test)),
            threshold=fitted.threshold,
            features=fitted.features,
            altered={name: fitted.predict(copy.take(test)) for name, copy in altered.items()},
            fitted=fitted if keep else None,
        )
        trials.append(trial)
    return trials


def first_failure(trials: Sequence[Trial]) -> str:
    """Return why the first of these trials that failed did so, or nothing if none did."""
    return next((trial.failure for trial in trials if trial.failure), "")


def held_out_risk(trials: Sequence[Trial], size: int) -> Floats:
    """Return each of `size` patients' risk from the trial that left them out."""
    risk = np.full(size, np.nan)
    for trial in trials:
        risk[trial.rows] = trial.risk
    return risk

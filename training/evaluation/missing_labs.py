"""How a model does as labs go missing, and so how many it may do without."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from wardwatch.training.data.arrays import Floats, smaller_class
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.evaluation.metrics import auroc
from wardwatch.training.evaluation.validation import Trial, held_out_risk

# Gaps are safe if they cost at most this much AUROC, or leave this share of what the labs add.
TOLERATED_LOSS = 0.03
KEPT_SHARE = 2 / 3
_FEWEST_EVENTS = 10


def hide_labs(
    data: Dataset,
    labs: Sequence[str],
    seed: int,
    *,
    drop: int = 0,
    keep: int | None = None,
    first: Collection[str] = (),
) -> Dataset:
    """Hide `drop` of each patient's labs at random, or all but `keep`. Those in `first` are the first to be kept."""
    values = data.matrix(labs)
    is_known = ~np.isnan(values)
    # The lowest numbers are kept. Those of `first` are below zero, and a missing lab's is above all others.
    numbers = np.random.default_rng(seed).random(values.shape) - [name in first for name in labs]
    rank = np.where(is_known, numbers, 2).argsort(axis=1).argsort(axis=1)
    kept = is_known.sum(axis=1, keepdims=True) - drop if keep is None else keep
    return data.with_columns(labs, np.where(rank < kept, values, np.nan))


@dataclass(frozen=True)
class FewerLabs:
    """What happened when patients were left with only `kept` labs."""

    kept: int
    # Those who have more labs than that, and their AUROC with all of them, with that many, and with none.
    patients: int
    with_all: float
    with_fewer: float
    with_none: float

    @property
    def is_safe(self) -> bool:
        worth_of_labs = self.with_all - self.with_none
        return self.with_all - self.with_fewer <= max(TOLERATED_LOSS, (1 - KEPT_SHARE) * worth_of_labs)


def fewer_labs(
    data: Dataset, inputs: Sequence[str], trials: Sequence[Trial], seed: int, required: Collection[str] = ()
) -> list[FewerLabs]:
    """Try each number of labs on the trials' held-out patients, from all but one down to a single lab."""
    labs = data.labs_among(inputs)
    if not labs:
        return []

    def risk_with(kept: int) -> Floats:
        thinned = hide_labs(data, labs, seed, keep=kept, first=required)
        risk = np.full(len(data), np.nan)
        for trial in trials:
            if trial.fitted:
                risk[trial.rows] = trial.fitted.predict(thinned.take(trial.rows))
        return risk

    labs_measured = (~np.isnan(data.matrix(labs))).sum(axis=1)
    with_all = held_out_risk(trials, len(data))
    with_none = risk_with(0)
    tests = []
    for kept in range(len(labs) - 1, 0, -1):
        with_fewer = risk_with(kept)
        is_tested = (labs_measured > kept) & ~np.isnan(with_all + with_fewer)
        died = data.died[is_tested]
        if smaller_class(died) >= _FEWEST_EVENTS:
            test = FewerLabs(
                kept=kept,
                patients=len(died),
                with_all=auroc(died, with_all[is_tested]),
                with_fewer=auroc(died, with_fewer[is_tested]),
                with_none=auroc(died, with_none[is_tested]),
            )
            tests.append(test)
    return tests


def fewest_labs(tests: Sequence[FewerLabs], labs: int) -> int:
    """Return how many of its `labs` a model needs. The count goes down until the first test that is not safe."""
    fewest = labs
    for test in tests:
        if not test.is_safe:
            return min(fewest, test.kept + 1)
        fewest = test.kept
    return fewest

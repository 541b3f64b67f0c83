"""How a model does as labs go missing, and so how many it may do without."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from wardwatch.training.data.arrays import Floats
from wardwatch.training.data.dataset import Dataset, labs_among
from wardwatch.training.evaluation.metrics import auroc
from wardwatch.training.evaluation.validation import Trial, held_out_risk

# Gaps are safe if they cost at most this much AUROC, or leave this share of what the labs add.
TOLERATED_LOSS, KEPT_SHARE = 0.03, 2 / 3


def hide_labs(
    data: Dataset,
    labs: Sequence[str],
    seed: int,
    *,
    drop: int = 0,
    keep: int | None = None,
    first: Collection[str] = (),
) -> Dataset:
    """Hides `drop` of each patient's labs at random, or all but `keep`. Those in `first` are the first to be kept."""
    values = data.matrix(labs)
    known = ~np.isnan(values)
    lots = np.random.default_rng(seed).random(values.shape) - [name in first for name in labs]
    turn = np.where(known, lots, 2).argsort(axis=1).argsort(axis=1)
    kept = known.sum(axis=1, keepdims=True) - drop if keep is None else keep
    return data.with_columns(labs, np.where(turn < kept, values, np.nan))


@dataclass(frozen=True)
class FewerLabs:
    kept: int
    # Those who have more labs than that, and their AUROC with all of them, with that many, and with none.
    patients: int
    with_all: float
    with_fewer: float
    with_none: float

    @property
    def safe(self) -> bool:
        return self.with_all - self.with_fewer <= max(
            TOLERATED_LOSS, (1 - KEPT_SHARE) * (self.with_all - self.with_none)
        )


def fewer_labs(
    data: Dataset, inputs: Sequence[str], trials: Sequence[Trial], seed: int, required: Collection[str] = ()
) -> list[FewerLabs]:
    """On held-out patients, from all labs but one down to a single lab."""
    labs = labs_among(inputs)

    def risk_with(kept: int) -> Floats:
        thinned, risk = hide_labs(data, labs, seed, keep=kept, first=required), np.full(len(data), np.nan)
        for trial in trials:
            if trial.fitted:
                risk[trial.rows] = trial.fitted.predict(thinned.take(trial.rows))
        return risk

    have, found = (~np.isnan(data.matrix(labs))).sum(axis=1), []
    whole, none = held_out_risk(trials, len(data)), risk_with(0)
    for kept in range(len(labs) - 1, 0, -1):
        fewer = risk_with(kept)
        tested = (have > kept) & ~np.isnan(whole + fewer)
        died = data.died[tested]
        if min(died.sum(), (~died).sum()) >= 10:
            found.append(FewerLabs(kept, len(died), *(auroc(died, risk[tested]) for risk in (whole, fewer, none))))
    return found


def fewest_labs(tests: Sequence[FewerLabs], labs: int) -> int:
    """It stops at the first number that is not safe."""
    fewest = labs
    for test in tests:
        if not test.safe:
            return min(fewest, test.kept + 1)
        fewest = test.kept
    return fewest

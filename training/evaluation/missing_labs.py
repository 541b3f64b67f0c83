"""How a model does as labs go missing, and so how many it may do without."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wardwatch.training.dataset import Dataset, labs_among
from wardwatch.training.evaluation.metrics import auroc
from wardwatch.training.evaluation.validation import Trial

# The most AUROC that gaps may cost a patient who is still scored.
TOLERATED_LOSS = 0.03


def hide_labs(data: Dataset, labs: Sequence[str], seed: int, *, drop: int = 0, keep: int | None = None) -> Dataset:
    """Hides `drop` of each patient's labs at random, or all but `keep`."""
    values = data.matrix(labs)
    known = ~np.isnan(values)
    turn = np.where(known, np.random.default_rng(seed).random(values.shape), 2).argsort(axis=1).argsort(axis=1)
    kept = known.sum(axis=1, keepdims=True) - drop if keep is None else keep
    return data.with_columns(labs, np.where(turn < kept, values, np.nan))


@dataclass(frozen=True)
class FewerLabs:
    kept: int
    # Those who have more labs than that, and their AUROC with all of them and with only that many.
    patients: int
    with_all: float
    with_fewer: float

    @property
    def safe(self) -> bool:
        return self.with_all - self.with_fewer <= TOLERATED_LOSS


def fewer_labs(data: Dataset, inputs: Sequence[str], trials: Sequence[Trial], seed: int) -> list[FewerLabs]:
    """On held-out patients, from all labs but one down to a single lab."""
    labs = labs_among(inputs)
    have, found = (~np.isnan(data.matrix(labs))).sum(axis=1), []
    for kept in range(len(labs) - 1, 0, -1):
        thinned = hide_labs(data, labs, seed, keep=kept)
        whole, fewer = np.full(len(data), np.nan), np.full(len(data), np.nan)
        for trial in trials:
            if trial.fitted:
                whole[trial.rows], fewer[trial.rows] = trial.risk, trial.fitted.predict(thinned.take(trial.rows))
        tested = (have > kept) & ~np.isnan(whole + fewer)
        died = data.died[tested]
        if min(died.sum(), (~died).sum()) >= 10:
            found.append(FewerLabs(kept, len(died), auroc(died, whole[tested]), auroc(died, fewer[tested])))
    return found


def fewest_labs(tests: Sequence[FewerLabs], labs: int) -> int:
    """It stops at the first number that is not safe."""
    fewest = labs
    for test in tests:
        if not test.safe:
            return min(fewest, test.kept + 1)
        fewest = test.kept
    return fewest

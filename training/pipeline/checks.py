"""Reasons not to train, found before any fitting."""

from collections.abc import Sequence

import numpy as np

from wardwatch.training.data.arrays import Mask
from wardwatch.training.data.dataset import Dataset, TrainingError
from wardwatch.training.evaluation.metrics import auroc

# The best single test in any public cohort, LDH at Tongji, reaches 0.93.
_TOO_GOOD = 0.97
_TOO_TELLING_A_GAP = 0.9


def check_events(died: Mask, fewest: int, learner: str) -> None:
    deaths, survivors = int(died.sum()), int((~died).sum())
    if len(died) and not (deaths and survivors):
        raise TrainingError(f"only one class: all {len(died):,} patients {'died' if deaths else 'survived'}")
    if min(deaths, survivors) < fewest:
        raise TrainingError(
            f"too few events: {learner} needs at least {fewest} deaths and {fewest} survivors, "
            f"and there are {deaths:,} and {survivors:,}"
        )


def check_leaks(data: Dataset, names: Sequence[str]) -> None:
    for name in names:
        values = data.column(name)
        known = ~np.isnan(values)
        advice = f"so it probably leaks the outcome; if it is not from admission, pass --exclude {name}"
        if min(data.died[known].sum(), (~data.died[known]).sum()) >= 10:
            area = auroc(data.died[known], values[known])
            if max(area, 1 - area) >= _TOO_GOOD:
                raise TrainingError(f"{name} alone tells who died (AUROC {max(area, 1 - area):.2f}), {advice}")
        area = auroc(data.died, known.astype(float))
        if max(area, 1 - area) >= _TOO_TELLING_A_GAP:
            raise TrainingError(
                f"whether {name} was recorded tells who died (AUROC {max(area, 1 - area):.2f}), {advice}"
            )

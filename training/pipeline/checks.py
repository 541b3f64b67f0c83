"""Reasons not to train, which can be found before any fitting."""

from collections.abc import Sequence

import numpy as np

from wardwatch.training.data.arrays import Floats, Mask, smaller_class
from wardwatch.training.data.dataset import Dataset, TrainingError
from wardwatch.training.evaluation.metrics import auroc

# The best single test in any public cohort, LDH at Tongji, reaches an AUROC of 0.93.
_LEAKING_VALUE = 0.97
# This is the AUROC from which merely having a test gives the outcome away.
_LEAKING_PRESENCE = 0.9
_FEWEST_EVENTS = 10


def check_events(died: Mask, fewest: int, needed_by: str) -> None:
    """Raise `TrainingError` unless there are at least `fewest` deaths and as many survivors."""
    deaths = int(died.sum())
    survivors = int((~died).sum())
    if len(died) and not (deaths and survivors):
        raise TrainingError(f"only one class: all {len(died):,} patients {'died' if deaths else 'survived'}")
    if min(deaths, survivors) < fewest:
        raise TrainingError(
            f"too few events: {needed_by} needs at least {fewest} deaths and {fewest} survivors, "
            f"and there are {deaths:,} and {survivors:,}"
        )


def check_leaks(data: Dataset, names: Sequence[str]) -> None:
    """Raise `TrainingError` if an input, or whether it was recorded, predicts death too well to be from admission."""
    for name in names:
        values = data.column(name)
        is_known = ~np.isnan(values)
        advice = f"so it probably leaks the outcome; if it is not from admission, pass --exclude {name}"
        if smaller_class(data.died[is_known]) >= _FEWEST_EVENTS:
            area = _auroc_either_way(data.died[is_known], values[is_known])
            if area >= _LEAKING_VALUE:
                raise TrainingError(f"{name} alone tells who died (AUROC {area:.2f}), {advice}")
        area = _auroc_either_way(data.died, is_known.astype(float))
        if area >= _LEAKING_PRESENCE:
            raise TrainingError(f"whether {name} was recorded tells who died (AUROC {area:.2f}), {advice}")


def _auroc_either_way(died: Mask, score: Floats) -> float:
    area = auroc(died, score)
    return max(area, 1 - area)

"""Contributions for a scorer that is not a sum of terms."""

from collections.abc import Callable, Sequence
from functools import cache
from random import Random

import numpy as np
from numpy.typing import NDArray

from wardwatch.engine.records.table import Floats

_ORDERS = 16


@cache
def _turns(inputs: int) -> NDArray[np.intp]:
    """Return when each input takes its turn, in fixed orders. With their reverses, two-way effects are exact."""
    random = Random(0)
    turns = np.array([random.sample(range(inputs), inputs) for _ in range(_ORDERS)], dtype=np.intp)
    return np.concatenate([turns, inputs - 1 - turns])


def shapley(
    predict: Callable[[Floats], Floats], row: Sequence[float], reference: Sequence[float]
) -> tuple[float, list[float]]:
    """Return the reference's score, and each input's mean effect as they change to the row's values one by one."""
    inputs = len(row)
    turns = _turns(inputs)
    changed = turns[:, None, :] < np.arange(inputs + 1)[None, :, None]
    scores = predict(np.where(changed, row, reference).reshape(-1, inputs)).reshape(len(turns), inputs + 1)
    effects = np.take_along_axis(np.diff(scores, axis=1), turns, axis=1)
    return float(scores[0, 0]), effects.mean(axis=0).tolist()

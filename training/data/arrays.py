"""Array types, and the two functions that everything here shares."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = NDArray[Any]


def logit(probability: Floats | float, nearest: float = 1e-6) -> Floats:
    bounded = np.clip(probability, nearest, 1 - nearest)
    return np.asarray(np.log(bounded / (1 - bounded)))


def expit(log_odds: Floats | float) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(np.asarray(log_odds) / 2))

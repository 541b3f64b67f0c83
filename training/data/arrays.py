"""The array types of training, and the conversion between probabilities and log-odds."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = NDArray[Any]


def logit(probability: Floats | float, nearest: float = 1e-6) -> Floats:
    """Return the log-odds of a probability, which is first kept `nearest` away from 0 and 1."""
    bounded = np.clip(probability, nearest, 1 - nearest)
    return np.asarray(np.log(bounded / (1 - bounded)))


def expit(log_odds: Floats | float) -> Floats:
    """Return the probability that has these log-odds. This form cannot overflow."""
    return np.asarray(0.5 + 0.5 * np.tanh(np.asarray(log_odds) / 2))


def known(values: Floats) -> Floats:
    """Return the values that are not NaN."""
    return values[~np.isnan(values)]


def smaller_class(died: Mask) -> int:
    """Return the number of deaths or of survivors, whichever is smaller."""
    return int(min(died.sum(), (~died).sum()))

"""Learners, behind one small interface."""

from collections.abc import Callable
from typing import Protocol, TypeAlias, runtime_checkable

from wardwatch.training.data.arrays import Floats, Mask


class Learner(Protocol):
    """Anything that learns the risk of death from a matrix with a row for each patient."""

    def fit(self, rows: Floats, died: Mask, weights: Floats) -> None:
        """Learn from some patients, each of whom counts as much as their weight."""

    def predict(self, rows: Floats) -> Floats:
        """Return each row's probability of death."""


# It makes an unfitted learner from a seed.
LearnerFactory: TypeAlias = Callable[[int], Learner]


@runtime_checkable
class Additive(Protocol):
    """A learner whose log-odds are `bias` plus one term for each column."""

    bias: float

    def terms(self, rows: Floats) -> Floats:
        """Return the term of each value of `rows`."""

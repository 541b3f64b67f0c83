"""Learners, behind one small interface. Each is made from a seed."""

from typing import Protocol, runtime_checkable

from wardwatch.training.data.arrays import Floats, Mask


class Learner(Protocol):
    def fit(self, rows: Floats, died: Mask, weights: Floats) -> None: ...

    def predict(self, rows: Floats) -> Floats:
        """The probability of death."""


@runtime_checkable
class Additive(Protocol):
    """Its log-odds are `bias` plus one term per column."""

    bias: float

    def terms(self, rows: Floats) -> Floats: ...

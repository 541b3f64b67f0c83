"""The arithmetic of a model. Units, checks, missing inputs and bands are `Model`'s job, not a scorer's."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import isnan
from typing import TYPE_CHECKING, Any, TypeAlias

from msgspec import Struct

from wardwatch.engine.assessment import Band
from wardwatch.engine.errors import ModelError
from wardwatch.engine.explanation import EffectScale
from wardwatch.engine.models.manifest import Manifest

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Floats: TypeAlias = NDArray[np.float64]


class Rule(Struct, frozen=True):
    text: str
    band: Band | None = None
    # Its conditions alone, and its answer.
    when: str = ""
    probability: float | None = None


# Probability, points, and the rule that fired: whichever the model has.
Prediction: TypeAlias = tuple[float | None, float | None, Rule | None]
# The scale, the baseline, and each input's effect.
Attribution: TypeAlias = tuple[EffectScale, float, Sequence[float]]
# The interval around the probability, and the missing test that would narrow it most.
Spread: TypeAlias = tuple[tuple[float, float] | None, str | None]


class Predictions(Struct, frozen=True):
    """One entry a row. NaN, or -1 for `rule`, where there is none."""

    probability: Floats
    points: Floats | None = None
    # Positions in `Scorer.rules`.
    rule: NDArray[Any] | None = None


class Scorer(ABC):
    """Subclass this and write `predict_many`. Rows are canonical, in the manifest's order; male and yes are 1."""

    # It takes NaN for an input that is not required and has no `fill`.
    fills_gaps = False
    rules: Sequence[Rule] = ()

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    @abstractmethod
    def predict_many(self, rows: Floats) -> Predictions: ...

    def predict(self, row: Sequence[float]) -> Prediction:
        import numpy as np

        many = self.predict_many(np.array([row], dtype=np.float64))
        probability, points = (
            None if a is None or isnan(a[0]) else float(a[0]) for a in (many.probability, many.points)
        )
        return probability, points, None if many.rule is None or many.rule[0] < 0 else self.rules[many.rule[0]]

    def attribute(self, row: Sequence[float]) -> Attribution | None:
        """Shares out the difference in probability from the reference patient, by Shapley values."""
        from wardwatch.engine.models.shapley import shapley

        return "probability", *shapley(lambda rows: self.predict_many(rows).probability, row, self.references())

    def spread(self, row: Sequence[float]) -> Spread:
        return None, None

    def references(self) -> list[float]:
        if lacking := [spec.name for spec in self.manifest.inputs if spec.reference is None]:
            raise ModelError(f"explanations need a reference value for {', '.join(lacking)}")
        return [spec.reference for spec in self.manifest.inputs if spec.reference is not None]

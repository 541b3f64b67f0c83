"""The arithmetic of a model. Units, checks, missing inputs and bands are `Model`'s job, not a scorer's."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import isnan, nan
from typing import TYPE_CHECKING, Any, TypeAlias

from msgspec import Struct

from wardwatch.engine.errors import ModelError
from wardwatch.engine.explanation import EffectScale
from wardwatch.engine.models.manifest import Band, Manifest

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from wardwatch.engine.records.table import Floats


class Rule(Struct, frozen=True):
    """One rule of a list, or one path through a tree."""

    # Its conditions and its answer, in words.
    text: str
    band: Band | None = None
    # Its conditions alone.
    when: str = ""
    probability: float | None = None


# Probability, points, and the rule that fired: whichever the model has.
Prediction: TypeAlias = tuple[float | None, float | None, Rule | None]
# The scale, the baseline, and each input's effect.
Attribution: TypeAlias = tuple[EffectScale, float, Sequence[float]]
# The interval around the probability, and the missing test that would narrow it most.
Spread: TypeAlias = tuple[tuple[float, float] | None, str | None]


class Predictions(Struct, frozen=True):
    """What `Scorer.predict_many` returns: arrays with an entry for each row.

    `probability` and `points` are NaN for a row that has none. `rule` holds positions in `Scorer.rules`, and -1 where
    no rule fired. Leave out an array that the model never gives.
    """

    probability: Floats
    points: Floats | None = None
    rule: NDArray[Any] | None = None


class Attributions(Struct, frozen=True):
    """The attributions of many rows. A row that has none has the scale None, and NaN for its numbers."""

    scale: NDArray[Any]
    baseline: Floats
    # It has a column for each input.
    effects: Floats

    @staticmethod
    def on_scale(scale: EffectScale, baseline: Floats | float, effects: Floats) -> Attributions:
        """Return the attributions of rows that all have one scale."""
        import numpy as np

        return Attributions(np.full(len(effects), scale, dtype=object), np.full(len(effects), baseline), effects)

    @staticmethod
    def of(attributions: Sequence[Attribution | None], inputs: int) -> Attributions:
        """Return the attributions of single rows as arrays."""
        import numpy as np

        rows = [(None, nan, [nan] * inputs) if each is None else each for each in attributions]
        return Attributions(
            scale=np.array([scale for scale, _, _ in rows], dtype=object),
            baseline=np.array([baseline for _, baseline, _ in rows], dtype=float),
            effects=np.array([effects for _, _, effects in rows], dtype=float).reshape(-1, inputs),
        )

    def take(self, rows: NDArray[Any]) -> Attributions:
        """Return the attributions at some positions."""
        return Attributions(self.scale[rows], self.baseline[rows], self.effects[rows])

    def at(self, row: int) -> Attribution | None:
        """Return one row's attribution."""
        if self.scale[row] is None:
            return None
        return self.scale[row], float(self.baseline[row]), self.effects[row].tolist()


class Spreads(Struct, frozen=True):
    """The spreads of many rows, with NaN and None where a row has none."""

    # It has a column of lower ends and one of upper ends.
    interval: Floats
    next_test: NDArray[Any]


class Scorer(ABC):
    """The arithmetic of one kind of model. Subclass it, write `predict_many`, and give an instance to `Model`.

    It takes the model's manifest. A row holds canonical values in the order of the manifest's inputs. A choice is the
    position of its word, so male and yes are 1. Every other method has a default that builds on `predict_many`.
    """

    # Whether it takes NaN for an input that is not required and has no `fill`.
    fills_gaps = False
    # Whether each row's answer is the same to the last bit in any batch.
    is_batch_invariant = False
    # If it is not, a ward asks about exactly this many rows at a time, and pads a smaller batch.
    block_size = 1
    # Whether a gap earns no points, so that a score with gaps is a lower bound. That is never given the lowest band.
    gives_lower_bounds = False
    rules: Sequence[Rule] = ()

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    @abstractmethod
    def predict_many(self, rows: Floats) -> Predictions:
        """Return the predictions for a matrix with a row for each patient. Each must depend on its own row alone."""

    def predict(self, row: Sequence[float]) -> Prediction:
        """Return one row's probability, points and rule, each of which may be None."""
        import numpy as np

        many = self.predict_many(np.array([row], dtype=np.float64))
        rule = None if many.rule is None or many.rule[0] < 0 else self.rules[many.rule[0]]
        return _first_number(many.probability), _first_number(many.points), rule

    def attribute(self, row: Sequence[float]) -> Attribution | None:
        """Share out one row's difference in probability from the reference patient, by Shapley values.

        Raises ModelError if the manifest does not give each input a `reference`.
        """
        from wardwatch.engine.models.shapley import shapley

        baseline, effects = shapley(lambda rows: self.predict_many(rows).probability, row, self.references())
        return "probability", baseline, effects

    def attribute_many(self, rows: Floats) -> Attributions:
        """Return what `attribute` gives for each row of a matrix."""
        return Attributions.of([self.attribute(row) for row in rows.tolist()], inputs=rows.shape[1])

    def spread(self, row: Sequence[float]) -> Spread:
        """Return one row's interval and next test. By default there are none."""
        return None, None

    def spread_many(self, rows: Floats) -> Spreads:
        """Return what `spread` gives for each row of a matrix."""
        import numpy as np

        spreads = Spreads(np.full((len(rows), 2), nan), np.full(len(rows), None))
        # Most scorers have no spread, and need no loop to say so.
        if type(self).spread is not Scorer.spread:
            for position, row in enumerate(rows.tolist()):
                interval, next_test = self.spread(row)
                spreads.interval[position] = nan if interval is None else interval
                spreads.next_test[position] = next_test
        return spreads

    def references(self) -> list[float]:
        """Return the reference patient's row. Raises ModelError if an input has no `reference`."""
        if lacking := [spec.name for spec in self.manifest.inputs if spec.reference is None]:
            raise ModelError(f"explanations need a reference value for {', '.join(lacking)}")
        return [spec.reference for spec in self.manifest.inputs if spec.reference is not None]


def _first_number(numbers: Floats | None) -> float | None:
    return None if numbers is None or isnan(numbers[0]) else float(numbers[0])

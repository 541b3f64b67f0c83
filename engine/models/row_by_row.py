"""Makes a scorer's answers independent of their batch, by asking it about one row at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from wardwatch.engine.models.scorer import Attribution, Predictions, Scorer, Spread

if TYPE_CHECKING:
    from wardwatch.engine.records.table import Floats


class RowByRow(Scorer):
    """Wraps a scorer that is not batch invariant.

    BLAS and ONNX Runtime choose the order of a sum by the size of a matrix, and even by where a row lies in memory.
    A ward compares today's assessments with yesterday's, so it would take those last digits for a change.
    """

    is_batch_invariant = True

    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer.manifest)
        self._scorer = scorer
        self.fills_gaps = scorer.fills_gaps
        self.rules = scorer.rules

    def predict_many(self, rows: Floats) -> Predictions:
        import numpy as np

        answers = [self._scorer.predict(row) for row in rows.tolist()]
        return Predictions(
            probability=np.array([probability for probability, _, _ in answers], dtype=float),
            points=np.array([points for _, points, _ in answers], dtype=float),
            rule=np.array([self.rules.index(rule) if rule else -1 for _, _, rule in answers], dtype=np.intp),
        )

    def attribute(self, row: Sequence[float]) -> Attribution | None:
        return self._scorer.attribute(row)

    def spread(self, row: Sequence[float]) -> Spread:
        return self._scorer.spread(row)

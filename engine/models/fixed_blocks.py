"""Makes a scorer's answers independent of their batch, by asking it about blocks of one fixed size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from zlib import crc32

from wardwatch.engine.models.scorer import Attribution, Predictions, Scorer, Spread

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from wardwatch.engine.records.table import Floats, Rows


class FixedBlocks(Scorer):
    """Wraps a scorer that is not batch invariant.

    BLAS and ONNX Runtime choose the order of a sum by the size of a matrix, and even by where a row lies in it. A ward
    compares today's assessments with yesterday's, so it would take those last digits for a change. So every matrix has
    `block_size` rows, and a row's own values decide where in it the row lies.
    """

    is_batch_invariant = True

    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer.manifest)
        self._scorer = scorer
        self.fills_gaps = scorer.fills_gaps
        self.rules = scorer.rules

    def predict_many(self, rows: Floats) -> Predictions:
        import numpy as np

        size = self._scorer.block_size
        # There are many ways to write NaN, and two to write zero. Equal rows must have equal bytes.
        rows = np.ascontiguousarray(np.where(np.isnan(rows), np.nan, rows + 0.0))
        places = _places(rows, size)
        # The first row fills the places that no other takes.
        padded = np.tile(rows[0], ((places.max() // size + 1) * size, 1))
        padded[places] = rows
        # Each block is a copy, so that where it lies in memory does not follow from the blocks before it.
        blocks = [self._scorer.predict_many(block.copy()) for block in padded.reshape(-1, size, rows.shape[1])]

        def answers(parts: Sequence[NDArray[Any] | None], blank: float) -> NDArray[Any]:
            return np.concatenate([np.full(size, blank) if part is None else part for part in parts])[places]

        return Predictions(
            probability=answers([block.probability for block in blocks], blank=np.nan),
            points=answers([block.points for block in blocks], blank=np.nan),
            rule=answers([block.rule for block in blocks], blank=-1),
        )

    def attribute(self, row: Sequence[float]) -> Attribution | None:
        return self._scorer.attribute(row)

    def spread(self, row: Sequence[float]) -> Spread:
        return self._scorer.spread(row)


def _places(rows: Floats, size: int) -> Rows:
    """Return each row's place in a run of blocks: the first block in which its own position is free.

    Equal rows share a place, or each would need a block of its own.
    """
    import numpy as np

    contents = [row.tobytes() for row in rows]
    blocks_taken = [0] * size
    place_of = {}
    for content in dict.fromkeys(contents):
        position = crc32(content) % size
        place_of[content] = blocks_taken[position] * size + position
        blocks_taken[position] += 1
    return np.array([place_of[content] for content in contents], dtype=np.intp)

"""Small jobs on arrays that scoring needs in several places."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wardwatch.engine.records.table import Floats, Mask, Rows

Objects: TypeAlias = NDArray[np.object_]


def objects(items: Iterable[Any]) -> Objects:
    """Return an array with one entry for each item, even where the items are tuples."""
    return np.fromiter(items, dtype=object)


def words_at(words: Iterable[str], positions: NDArray[Any]) -> Objects:
    """Return the word at each position, and None for the position -1."""
    return objects([*words, None]).take(positions)


def row_sums(matrix: Floats) -> Floats:
    """Return the sum of each row, added from left to right.

    `sum` and `@` choose their order by the shape of the matrix, so a row's last digits would depend on its batch.
    """
    return np.cumsum(matrix, axis=1)[:, -1]


def distinct_rows(marks: Mask) -> tuple[Mask, Rows]:
    """Return the distinct rows of a boolean matrix, and the position of each row among them."""
    if (marks == marks[:1]).all():
        return marks[:1], np.zeros(len(marks), dtype=np.intp)
    # As one string of bytes, a row sorts many times faster than with `np.unique(axis=0)`.
    packed = np.ascontiguousarray(np.packbits(marks, axis=1))
    keys = packed.view(np.uint8 if packed.shape[1] == 1 else f"S{packed.shape[1]}").ravel()
    _, firsts, positions = np.unique(keys, return_index=True, return_inverse=True)
    return marks[firsts], positions

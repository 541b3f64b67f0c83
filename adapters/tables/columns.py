"""A column as its distinct values, so that each is read once however many rows hold it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate, count
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from wardwatch.engine.records.table import Mask, Rows

Value = TypeVar("Value", covariant=True)
Other = TypeVar("Other")
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Column(Generic[Value]):
    """Some values, and for each row the position of its value among them."""

    values: Sequence[Value]
    index: Rows

    @staticmethod
    def of(cells: Sequence[Key]) -> "Column[Key]":
        """Return a column in which equal cells share one value."""
        positions: defaultdict[Key, int] = defaultdict(count().__next__)
        index = np.fromiter(map(positions.__getitem__, cells), np.intp, len(cells))
        return Column(list(positions), index)

    @staticmethod
    def unshared(cells: Sequence[Other]) -> "Column[Other]":
        """Return a column with a value for each cell, for cells that never repeat or that cannot be compared."""
        return Column(cells, np.arange(len(cells)))

    @staticmethod
    def constant(value: Other, rows: int) -> "Column[Other]":
        """Return a column with one value in every row."""
        return Column([value], np.zeros(rows, np.intp))

    @staticmethod
    def joined(columns: "Sequence[Column[Other]]") -> "Column[Other]":
        """Return the rows of several columns, one after another."""
        offsets = accumulate((len(column.values) for column in columns), initial=0)
        indexes = [column.index + offset for column, offset in zip(columns, offsets, strict=False)]
        return Column([value for column in columns for value in column.values], np.concatenate(indexes))

    def __reduce__(self) -> tuple[Any, ...]:
        # Most indexes fit in one or two bytes, which makes a spooled table several times smaller.
        return _unpickled, (self.values, self.index.astype(np.min_scalar_type(len(self.values))))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, row: int) -> Value:
        value: Value = self.values[self.index[row]]
        return value

    def array(self) -> NDArray[np.object_]:
        """Return each row's value, in an array."""
        return np.fromiter(self.values, object, len(self.values))[self.index]

    def cells(self) -> list[Value]:
        """Return each row's value, in a list."""
        cells: list[Value] = self.array().tolist()
        return cells

    def counts(self) -> list[int]:
        """Return how many rows hold each value."""
        counts: list[int] = np.bincount(self.index, minlength=len(self.values)).tolist()
        return counts

    def map(self, function: Callable[[Value], Other]) -> "Column[Other]":
        """Call a function once for each value."""
        return Column(list(map(function, self.values)), self.index)

    def where(self, condition: Callable[[Value], object]) -> Mask:
        """Say for each row whether its value meets a condition."""
        return np.fromiter(map(condition, self.values), bool, len(self.values))[self.index]

    def at(self, rows: Rows) -> "Column[Value]":
        """Return some of the rows. The values of the others stay in the list."""
        return Column(self.values, self.index[rows])

    def pruned(self) -> "Column[Value]":
        """Return the same rows, without the values that none of them holds."""
        used, index = np.unique(self.index, return_inverse=True)
        return Column(Column(self.values, used).cells(), index)

    def merged(self) -> "Column[Value]":
        """Return the same rows, with equal values shared."""
        return Column.of(self.values).at(self.index)


def _unpickled(values: Sequence[Other], index: Rows) -> Column[Other]:
    return Column(values, index.astype(np.intp))


def first_rows(*columns: Column[Any]) -> tuple[Rows, Rows]:
    """Return the first row with each combination of the columns' values, and each row's position among those."""
    key = np.zeros(len(columns[0]), np.intp)
    combinations = 1
    for column in columns:
        if combinations > 2**32:
            # Renumbering keeps the next product within 64 bits.
            key = np.unique(key, return_inverse=True)[1]
            combinations = len(key)
        key = key * len(column.values) + column.index
        combinations *= len(column.values)
    _, firsts, index = np.unique(key, return_index=True, return_inverse=True)
    return firsts, index


def combine(function: Callable[..., Other], *columns: Column[Any]) -> Column[Other]:
    """Call a function once for each combination of the columns' values that some row holds."""
    firsts, index = first_rows(*columns)
    return Column(list(map(function, *(column.at(firsts).cells() for column in columns))), index)

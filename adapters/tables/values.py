"""A column of measured values, before and after the table has shown its decimal mark."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import isnan, nan
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from wardwatch.adapters.tables.cells import clean, texts_of
from wardwatch.adapters.tables.columns import Column
from wardwatch.adapters.tables.numbers import Numbers, mark_shown, patterns_of, read_bare_numbers
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records.table import Floats, Mask, Rows


class TextValue(NamedTuple):
    """A value that is no plain number, such as `>160` or `male`."""

    text: str | None = None
    # Why it cannot be used.
    problem: str = ""


_NO_TEXT = TextValue()


class Values(NamedTuple):
    """A column once it is read. A row has a number or a text, or neither if its value is missing."""

    number: Floats
    text: Column[TextValue]

    def is_present(self) -> Mask:
        is_present: Mask = ~np.isnan(self.number) | (self.text.index != 0)
        return is_present


@dataclass(frozen=True, eq=False)
class ValueCells:
    """A column's distinct cells. Each has a number if the file stores it as one, and otherwise a text."""

    numbers: Floats
    texts: list[str]
    # The pattern of each text.
    patterns: Column[str]
    # For each row, the position of its cell in the three above.
    index: Rows

    @classmethod
    def of(cls, column: Column[Any]) -> "ValueCells":
        kinds = set(map(type, column.values))
        if kinds <= {str, NoneType}:
            numbers = np.full(len(column.values), nan)
            texts = texts_of(column.values)
        elif kinds <= {float, int, NoneType}:
            numbers = np.array(column.values, np.float64)
            texts = [""] * len(numbers)
        else:
            cells = list(map(clean, column.values))
            numbers = np.array([cell if isinstance(cell, float) else nan for cell in cells])
            texts = [cell if isinstance(cell, str) else "" for cell in cells]
        return cls(numbers=numbers, texts=texts, patterns=Column.of(patterns_of(texts)), index=column.index)

    def marks_shown(self) -> Iterable[str]:
        return map(mark_shown, self.patterns.values)

    def counted(self) -> dict[float | str, int]:
        """Return how many rows hold each cell."""
        pairs = zip(self.numbers.tolist(), self.texts, strict=True)
        cells = Column([text if isnan(number) else number for number, text in pairs], self.index).merged()
        return dict(zip(cells.values, cells.counts(), strict=True))

    def read(self, reader: Numbers) -> Values:
        """Read the bare numbers all at once, and the other texts one by one."""
        numbers = self.numbers.copy()
        is_unread = self.patterns.where(clean)
        marks = self.patterns.map(reader.mark_of_bare_number)
        for mark in set(marks.values) - {""}:
            cells = np.flatnonzero(marks.where(mark.__eq__))
            numbers[cells] = read_bare_numbers(Column(self.texts, cells).cells(), mark)
            is_unread[cells] = False
        text_values = [_NO_TEXT]
        positions = np.zeros(len(numbers), np.intp)
        for cell in np.flatnonzero(is_unread).tolist():
            value = _read_text(self.texts[cell], reader)
            if isinstance(value, float):
                numbers[cell] = value
            else:
                positions[cell] = len(text_values)
                text_values.append(value)
        return Values(numbers[self.index], Column(text_values, positions[self.index]))


def _read_text(text: str, reader: Numbers) -> float | TextValue:
    try:
        value = reader.read(text)
    except InvalidValueError as error:
        return TextValue(text, str(error))
    return value if isinstance(value, float) else TextValue(value)

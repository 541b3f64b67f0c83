"""A column of measured values, before and after the table has shown its decimal mark."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from math import nan
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from wardwatch.adapters.tables.cells import clean, text_of, texts_of
from wardwatch.adapters.tables.columns import Column
from wardwatch.adapters.tables.numbers import Numbers, mark_shown, patterns_of, read_bare_numbers
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records.table import Floats, Mask


class TextValue(NamedTuple):
    """A value that is no plain number, such as `>160`, `male` or `NA`."""

    text: str | None = None
    # Why it cannot be used.
    problem: str = ""


_NO_TEXT = TextValue()
# It knows no table's decimal mark, so it leaves every ambiguous number unread.
_WITHOUT_TABLE = Numbers((), default_mark=None)


class Values(NamedTuple):
    """A column once it is read. A row has a number or a text, or neither if its cell is empty."""

    number: Floats
    text: Column[TextValue]


@dataclass(frozen=True, eq=False)
class ValueCells:
    """A column in which only the numbers that are clear by themselves have been read."""

    # For each row: its number or NaN, and its text or "" where it needs no more reading.
    numbers: Floats
    texts: Column[str]
    # The decimal marks that its cells show.
    marks: set[str]

    @classmethod
    def of(cls, column: Column[Any]) -> "ValueCells":
        """Read what can be read of a column of cells from any format."""
        kinds = set(map(type, column.values))
        if kinds <= {float, int, NoneType}:
            return cls(np.array(column.values, np.float64)[column.index], Column.constant("", len(column)), set())
        if kinds <= {str, NoneType}:
            numbers = np.full(len(column.values), nan)
            texts = texts_of(column.values)
        else:
            cells = list(map(clean, column.values))
            numbers = np.array([cell if isinstance(cell, float) else nan for cell in cells])
            texts = [
                "" if isinstance(cell, float) else text_of(raw) for cell, raw in zip(cells, column.values, strict=True)
            ]
        patterns = Column.of(patterns_of(texts))
        is_unread = _read_bare_numbers(texts, patterns, _WITHOUT_TABLE, into=numbers)
        unread = Column.of(["", *compress(texts, is_unread.tolist())]).at(np.where(is_unread, np.cumsum(is_unread), 0))
        return cls(numbers[column.index], unread.at(column.index), set(map(mark_shown, patterns.values)))

    def read(self, reader: Numbers) -> Values:
        """Read the remaining texts, now that the table's decimal mark is known."""
        texts = self.texts.values
        numbers = np.full(len(texts), nan)
        is_unread = _read_bare_numbers(texts, Column.of(patterns_of(texts)), reader, into=numbers)
        text_values = [_NO_TEXT]
        positions = np.zeros(len(texts), np.intp)
        for cell in np.flatnonzero(is_unread).tolist():
            value = _read_text(texts[cell], reader)
            if isinstance(value, float):
                numbers[cell] = value
            else:
                positions[cell] = len(text_values)
                text_values.append(value)
        index = self.texts.index
        return Values(np.where(index == 0, self.numbers, numbers[index]), Column(text_values, positions[index]))


def _read_bare_numbers(texts: Sequence[str], patterns: Column[str], reader: Numbers, *, into: Floats) -> Mask:
    """Read all at once the texts that are just a number, and return which others are not empty."""
    is_unread = patterns.where(bool)
    marks = patterns.map(reader.mark_of_bare_number)
    for mark in set(marks.values) - {""}:
        is_bare = marks.where(mark.__eq__)
        into[is_bare] = read_bare_numbers(list(compress(texts, is_bare.tolist())), mark)
        is_unread &= ~is_bare
    return is_unread


def _read_text(text: str, reader: Numbers) -> float | TextValue:
    try:
        value = reader.read(text)
    except InvalidValueError as error:
        return TextValue(text, str(error))
    return value if isinstance(value, float) else TextValue(value)

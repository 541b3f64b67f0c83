"""Numbered rows of cells, whatever kind of file they come from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from wardwatch.adapters.files.report import UnreadableError
from wardwatch.adapters.tables.limits import MAX_CELLS, MAX_EMPTY_ROWS, too_many_cells

Row: TypeAlias = tuple[int, Sequence[Any]]


@dataclass
class Sheet:
    name: str
    # It can be gone through more than once.
    rows: Iterable[Row]
    # "line" or "row"
    counted_in: str = "row"
    delimiter: str = ""


def filled_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """Leave out the empty rows, and raise UnreadableError past the limits on cells and on empty rows."""
    cells = 0
    empty_rows = 0
    for row in rows:
        cells += len(row[1]) or 1
        if cells > MAX_CELLS:
            raise too_many_cells()
        for cell in row[1]:
            if cell is not None and (type(cell) is not str or cell.strip()):
                yield row
                break
        else:
            empty_rows += 1
            if empty_rows > MAX_EMPTY_ROWS:
                raise UnreadableError(f"over the limit of {MAX_EMPTY_ROWS:,} empty rows; remove them")

"""What the three formats have in common: a sheet of numbered rows, which is read in blocks of columns."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeAlias

from wardwatch.adapters.files.report import UnreadableError
from wardwatch.adapters.tables.cells import text_of
from wardwatch.adapters.tables.columns import Column
from wardwatch.adapters.tables.limits import MAX_CELLS, MAX_EMPTY_ROWS, too_many_cells
from wardwatch.engine.records.table import Rows

# A row's number in its file, and its cells.
Row: TypeAlias = tuple[int, Sequence[Any]]

_BLOCK_CELLS = 2**17
_FEWEST_BLOCK_ROWS = 256


class Block(Protocol):
    """Some rows of a sheet, none of them empty, with a cell under each title."""

    @property
    def numbers(self) -> Rows:
        """The rows' numbers in their file."""

    @property
    def width(self) -> int:
        """The number of columns."""

    def column(self, index: int) -> Column[Any]:
        """Return a column whose cells may repeat."""

    def cells(self, index: int) -> Sequence[Any]:
        """Return a column's cells one by one."""

    def row(self, position: int) -> Sequence[Any]:
        """Return the cells of the row at a position in the block."""


class Sheet(Protocol):
    """A CSV file, a Parquet file, or one sheet of a workbook."""

    @property
    def name(self) -> str:
        """What messages call it."""

    @property
    def delimiter(self) -> str:
        """Empty unless it is text."""

    @property
    def rows(self) -> Iterator[Row]:
        """The rows that are not empty, from the top. This is the slow way, for finding the header."""

    def blocks(self, titles: Sequence[Any], after: int) -> Iterator[Block]:
        """Yield the rows whose numbers are above `after`, and report those that do not fit the titles."""


def counted_in(sheet: Sheet) -> str:
    """Return the word that goes before a row's number."""
    return "line" if sheet.delimiter else "row"


def rows_per_block(width: int) -> int:
    """Return how many rows of a width make a block."""
    return max(_BLOCK_CELLS // max(width, 1), _FEWEST_BLOCK_ROWS)


def titled_width(titles: Sequence[Any]) -> int:
    """Return the number of columns up to the last that has a title."""
    return max(index for index, title in enumerate(titles) if text_of(title)) + 1


class SheetSize:
    """Counts a sheet's cells and empty rows as they are read."""

    def __init__(self) -> None:
        self._cells = 0
        self._empty_rows = 0

    def add(self, *, cells: int, empty_rows: int) -> None:
        """Raise UnreadableError once either is past its limit."""
        self._cells += cells
        self._empty_rows += empty_rows
        if self._cells > MAX_CELLS:
            raise too_many_cells()
        if self._empty_rows > MAX_EMPTY_ROWS:
            raise UnreadableError(f"over the limit of {MAX_EMPTY_ROWS:,} empty rows; remove them")

"""Reads CSV and TSV."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain, islice
from operator import iadd, itemgetter
from typing import Any

import numpy as np

from wardwatch.adapters.files.opening import BLOCK_BYTES, Portion
from wardwatch.adapters.files.report import Report, UnreadableError
from wardwatch.adapters.tables.columns import Column
from wardwatch.adapters.tables.csv_rows import Chunk, Lines, TextFile, parse
from wardwatch.adapters.tables.limits import MAX_CELLS, MAX_COLUMNS, MAX_EMPTY_ROWS, MAX_TITLE_ROWS, too_many_cells
from wardwatch.adapters.tables.sheets import Block, Row, SheetSize, rows_per_block, titled_width
from wardwatch.engine.records.table import Rows

_DELIMITERS = ",;\t|"
_NOT_SEPARATORS = bytes(set(range(256)) - set(f"{_DELIMITERS}\n".encode()))
_LINE_BREAK = re.compile(rb"[\r\n]")
# This bounds the memory of a block whose cells are long.
_MOST_CHUNKS_IN_A_BLOCK = 256


class TextLimits:
    """Checks a file's bytes as they are unpacked, before any are parsed."""

    def __init__(self) -> None:
        self._separators = 0

    def check(self, data: bytes) -> None:
        """Raise UnreadableError if the file is past a limit with these next bytes."""
        if len(data) == BLOCK_BYTES and not _LINE_BREAK.search(data):
            raise UnreadableError("a line is over the limit of 1 MiB")
        self._separators += len(data.translate(None, _NOT_SEPARATORS))
        # Some are inside cells, as decimal commas are. The cells are counted exactly when they are parsed.
        if self._separators > 2 * MAX_CELLS:
            raise too_many_cells()


@dataclass(frozen=True)
class _TextBlock:
    numbers: Rows
    width: int
    # The cells of one row after those of another.
    all_cells: list[str]

    def column(self, index: int) -> Column[str]:
        cells = self.cells(index)
        sample = cells[::16]
        # Looking for repeats where there are hardly any would cost more than it saves.
        return Column.unshared(cells) if len(set(sample)) > 0.95 * len(sample) else Column.of(cells)

    def cells(self, index: int) -> list[str]:
        return self.all_cells[index :: self.width]

    def row(self, position: int) -> list[str]:
        return self.all_cells[position * self.width : (position + 1) * self.width]


class CsvSheet:
    """A file of delimited text, whose `blocks` are those of one stripe.

    Its delimiter is the first that gives a row for which `is_header` is true.
    """

    def __init__(
        self, portion: Portion, file: TextFile, is_header: Callable[[Sequence[Any]], bool], report: Report
    ) -> None:
        self.name = portion.path
        self._portion = portion
        self._file = file
        self._report = report
        self.delimiter = _find_delimiter(chain.from_iterable(file.lines().lists), is_header)

    @property
    def rows(self) -> Iterator[Row]:
        for chunk in self._chunks(self._file.lines(), after=0):
            yield from zip(chunk.numbers, chunk.rows, strict=True)

    def blocks(self, titles: Sequence[Any], after: int) -> Iterator[Block]:
        width = len(titles)
        chunks = self._fitted_chunks(titles, after)
        while True:
            numbers: list[int] = []
            cells: list[str] = []
            for chunk in islice(chunks, _MOST_CHUNKS_IN_A_BLOCK):
                numbers += chunk.numbers
                # This adds each row to `cells` without a loop in Python.
                reduce(iadd, chunk.rows, cells)
                if len(numbers) >= rows_per_block(width):
                    break
            if not numbers:
                return
            yield _TextBlock(np.fromiter(numbers, np.intp), width, cells)

    def _chunks(self, lines: Lines, after: int, stripes: int = 1) -> Iterator[Chunk]:
        """Yield the rows that are not empty and whose numbers are above `after`."""
        size = SheetSize()
        for chunk in parse(lines, self.delimiter, self.name, self._report):
            filled = _without_empty_rows(chunk)
            cells = sum(map(len, chunk.rows)) + chunk.rows.count([])
            # A stripe has only its share of each limit.
            size.add(cells=stripes * cells, empty_rows=stripes * (len(chunk.rows) - len(filled.rows)))
            yield filled if chunk.numbers[0] > after else filled.only([number > after for number in filled.numbers])

    def _fitted_chunks(self, titles: Sequence[Any], after: int) -> Iterator[Chunk]:
        """Yield the rows whose cells can be trusted to lie under their titles, with one cell for each title."""
        fitter = _RowFitter(self, titles, self._chunks(self._file.lines(), after), self._report)
        for chunk in self._chunks(self._file.lines_of(self._portion), after, self._portion.stripes):
            fitted = chunk if set(map(len, chunk.rows)) == {len(titles)} else fitter.fit(chunk)
            if fitted.rows:
                yield fitted


class _RowFitter:
    """Deals with rows that have more or fewer cells than there are titles."""

    def __init__(self, sheet: CsvSheet, titles: Sequence[Any], every_chunk: Iterator[Chunk], report: Report) -> None:
        self._sheet = sheet
        self._titles = len(titles)
        self._fewest_cells = titled_width(titles)
        self._every_chunk = every_chunk
        self._report = report

    def fit(self, chunk: Chunk) -> Chunk:
        """Return the rows that can be trusted, cut or padded to the titles. Report the others."""
        numbers, rows = chunk.only(list(map(self._is_trusted, chunk.numbers, chunk.rows)))
        padding = [""] * (self._titles - self._fewest_cells)
        return Chunk(numbers, [(cells + padding)[: self._titles] for cells in rows])

    def _is_trusted(self, number: int, cells: list[str]) -> bool:
        if len(cells) == self._titles:
            return True
        if len(cells) == 1 and self._sheet.delimiter not in cells[0] and not re.search(r"[,;\t]\d", cells[0]):
            self._report.skip(f"{self._sheet.name} line {number}", "a note, not a row")
            return False
        # Past the titles, even an empty cell may mean that a decimal comma pushed the others along.
        if len(cells) < self._fewest_cells or (len(cells) > self._titles and not self._all_end_in_blanks):
            reason = f"{len(cells)} cells under {self._titles} titles"
            self._report.cannot_read(f"{self._sheet.name} line {number}", reason)
            return False
        return True

    @cached_property
    def _all_end_in_blanks(self) -> bool:
        """Look ahead to see whether the program that wrote the file ends every row with a delimiter."""
        lengths: set[int] = set()
        for chunk in self._every_chunk:
            rows = [cells for cells in chunk.rows if len(cells) > 1]
            lengths.update(map(len, rows))
            if len(lengths) > 1 or any(map(itemgetter(-1), rows)):
                return False
        return True


def _without_empty_rows(chunk: Chunk) -> Chunk:
    # The first cells nearly always settle it.
    if all(chunk.rows) and all(map(str.strip, map(itemgetter(0), chunk.rows))):
        return chunk
    return chunk.only(list(map(str.strip, map("".join, chunk.rows))))


def _find_delimiter(lines: Iterator[str], is_header: Callable[[Sequence[Any]], bool]) -> str:
    filled = (line for line in islice(lines, MAX_EMPTY_ROWS + MAX_TITLE_ROWS) if not line.isspace())
    opening = list(islice(filled, MAX_TITLE_ROWS))
    for delimiter in _DELIMITERS:
        chunks = parse(Lines(iter([opening.copy()])), delimiter, "", Report())
        if any(len(cells) <= MAX_COLUMNS and is_header(cells) for chunk in chunks for cells in chunk.rows):
            return delimiter
    return max(_DELIMITERS, key="".join(opening).count)

"""Reads CSV and TSV."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, chain, compress, islice
from operator import iadd, itemgetter
from typing import IO, Any, NamedTuple

import numpy as np

from wardwatch.adapters.files.opening import BLOCK_BYTES
from wardwatch.adapters.files.report import Report, UnreadableError
from wardwatch.adapters.tables.columns import Column
from wardwatch.adapters.tables.limits import MAX_CELLS, MAX_COLUMNS, MAX_EMPTY_ROWS, MAX_TITLE_ROWS, too_many_cells
from wardwatch.adapters.tables.sheets import Block, Row, SheetSize, rows_per_block, titled_width
from wardwatch.engine.records.table import Rows

_DELIMITERS = ",;\t|"
_MOST_LINES_IN_A_ROW = 200_000
_NOT_SEPARATORS = bytes(set(range(256)) - set(f"{_DELIMITERS}\n".encode()))
_LINE_BREAK = re.compile(rb"[\r\n]")
_CHUNK_CHARACTERS = 2**15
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


class _Chunk(NamedTuple):
    """A few hundred rows as they were parsed, each with the number of its first line."""

    numbers: Sequence[int]
    rows: list[list[str]]

    def only(self, keep: Sequence[object]) -> "_Chunk":
        return _Chunk(list(compress(self.numbers, keep)), list(compress(self.rows, keep)))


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
    """A file of delimited text. Its delimiter is the first that gives a row for which `is_header` is true."""

    def __init__(
        self, name: str, file: IO[bytes], encoding: str, is_header: Callable[[Sequence[Any]], bool], report: Report
    ) -> None:
        self.name = name
        self._text = io.TextIOWrapper(file, encoding, newline="")
        self._encoding = encoding
        self._report = report
        self.delimiter = _find_delimiter(chain.from_iterable(self._lines()), is_header)

    @property
    def rows(self) -> Iterator[Row]:
        for chunk in self._chunks():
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

    def _lines(self) -> Iterator[list[str]]:
        """Yield the lines from the top, some at a time. Each call keeps its own place in the file."""
        place = 0
        try:
            while True:
                self._text.seek(place)
                text = self._text.read(_CHUNK_CHARACTERS) + self._text.readline()
                if not place:
                    text = text.removeprefix("\ufeff")
                if not text:
                    return
                place = self._text.tell()
                yield io.StringIO(text, newline="").readlines()
        except UnicodeError:
            raise UnreadableError(
                f"not {self._encoding} text; save it as CSV UTF-8, or name its encoding, such as --encoding "
                "cp1252 or utf-16"
            ) from None

    def _chunks(self) -> Iterator[_Chunk]:
        """Yield the rows that are not empty."""
        size = SheetSize()
        for chunk in _parse(self._lines(), self.delimiter, self.name, self._report):
            filled = _without_empty_rows(chunk)
            cells = sum(map(len, chunk.rows)) + chunk.rows.count([])
            size.add(cells=cells, empty_rows=len(chunk.rows) - len(filled.rows))
            yield filled

    def _chunks_after(self, after: int) -> Iterator[_Chunk]:
        for chunk in self._chunks():
            is_whole = chunk.numbers and chunk.numbers[0] > after
            yield chunk if is_whole else chunk.only([number > after for number in chunk.numbers])

    def _fitted_chunks(self, titles: Sequence[Any], after: int) -> Iterator[_Chunk]:
        """Yield the rows whose cells can be trusted to lie under their titles, with one cell for each title."""
        fitter = _RowFitter(self, titles, self._chunks_after(after), self._report)
        for chunk in self._chunks_after(after):
            fitted = chunk if set(map(len, chunk.rows)) == {len(titles)} else fitter.fit(chunk)
            if fitted.rows:
                yield fitted


class _RowFitter:
    """Deals with rows that have more or fewer cells than there are titles."""

    def __init__(self, sheet: CsvSheet, titles: Sequence[Any], every_chunk: Iterator[_Chunk], report: Report) -> None:
        self._sheet = sheet
        self._titles = len(titles)
        self._fewest_cells = titled_width(titles)
        self._every_chunk = every_chunk
        self._report = report

    def fit(self, chunk: _Chunk) -> _Chunk:
        """Return the rows that can be trusted, cut or padded to the titles. Report the others."""
        numbers, rows = chunk.only(list(map(self._is_trusted, chunk.numbers, chunk.rows)))
        padding = [""] * (self._titles - self._fewest_cells)
        return _Chunk(numbers, [(cells + padding)[: self._titles] for cells in rows])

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


def _without_empty_rows(chunk: _Chunk) -> _Chunk:
    # The first cells nearly always settle it.
    if all(chunk.rows) and all(map(str.strip, map(itemgetter(0), chunk.rows))):
        return chunk
    return chunk.only(list(map(str.strip, map("".join, chunk.rows))))


def _find_delimiter(lines: Iterator[str], is_header: Callable[[Sequence[Any]], bool]) -> str:
    filled = (line for line in islice(lines, MAX_EMPTY_ROWS + MAX_TITLE_ROWS) if not line.isspace())
    opening = list(islice(filled, MAX_TITLE_ROWS))
    for delimiter in _DELIMITERS:
        chunks = _parse(iter([opening.copy()]), delimiter, "", Report())
        if any(len(cells) <= MAX_COLUMNS and is_header(cells) for chunk in chunks for cells in chunk.rows):
            return delimiter
    return max(_DELIMITERS, key="".join(opening).count)


def _parse(source: Iterator[list[str]], delimiter: str, name: str, report: Report) -> Iterator[_Chunk]:
    """Yield the rows of the lines that `source` gives, and report the lines that cannot be parsed."""
    # The lines that are in hand, and the number of the first.
    lines: list[str] = []
    first_number = 1
    while lines := lines or next(source, []):
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        rows: list[list[str]] = []
        problem = ""
        try:
            rows.extend(reader)
        except csv.Error as error:
            problem = f"a stray quote or an overlong cell ({error})"
        numbers: Sequence[int] = range(first_number, first_number + len(rows) + 1)
        if reader.line_num != len(rows):
            numbers = list(accumulate(map(_count_lines, rows), initial=first_number))
        if rows:
            yield _Chunk(numbers[:-1], rows)
        reached_end = reader.line_num == len(lines)
        del lines[: numbers[-1] - first_number]
        first_number = numbers[-1]
        # A quoted cell may just go on past the lines in hand.
        if problem and not (reached_end and _add_lines(lines, source)):
            report.cannot_read(f"{name} line {first_number}", problem)
            # An unclosed quote swallows the lines after it, so go on from the very next one.
            del lines[0]
            first_number += 1


def _count_lines(cells: list[str]) -> int:
    """Return how many lines a row took. A quoted cell keeps its line breaks as they were."""
    text = " ".join(cells)
    return 1 + text.count("\n") + text.count("\r") - text.count("\r\n")


def _add_lines(lines: list[str], source: Iterator[list[str]]) -> bool:
    """Add to the lines of an unfinished row, and say whether there were any more."""
    before = len(lines)
    if before > _MOST_LINES_IN_A_ROW:
        raise UnreadableError(f"a row is over the limit of {_MOST_LINES_IN_A_ROW:,} lines")
    for more in source:
        lines += more
        # With twice as many each time, a long row is not parsed over and over.
        if len(lines) > min(2 * before, _MOST_LINES_IN_A_ROW):
            break
    return len(lines) > before

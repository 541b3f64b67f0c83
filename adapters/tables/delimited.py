"""Reads CSV and TSV as rows of cells."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from wardwatch.adapters.files.opening import BLOCK_BYTES
from wardwatch.adapters.files.report import Report, UnreadableError
from wardwatch.adapters.tables.limits import MAX_CELLS, MAX_COLUMNS, MAX_EMPTY_ROWS, MAX_TITLE_ROWS, too_many_cells
from wardwatch.adapters.tables.sheets import Row, Sheet, filled_rows

_DELIMITERS = ",;\t|"
_MOST_LINES_IN_A_ROW = 200_000
_NOT_SEPARATORS = bytes(set(range(256)) - set(f"{_DELIMITERS}\n".encode()))
_LINE_BREAK = re.compile(rb"[\r\n]")


class TextLimits:
    """Checks a file's blocks as they are unpacked, before it is held whole."""

    def __init__(self) -> None:
        self._separators = 0

    def check(self, block: bytes) -> None:
        if len(block) == BLOCK_BYTES and not _LINE_BREAK.search(block):
            raise UnreadableError("a line is over the limit of 1 MiB")
        self._separators += len(block.translate(None, _NOT_SEPARATORS))
        # Some are inside cells, as decimal commas are. The cells are counted exactly when they are parsed.
        if self._separators > 2 * MAX_CELLS:
            raise too_many_cells()


@dataclass
class _Csv:
    """Parsed anew each time, since its rows would take fifteen times the memory of its bytes."""

    name: str
    data: bytes
    encoding: str
    report: Report
    delimiter: str = ","

    def lines(self) -> Iterator[str]:
        text = io.TextIOWrapper(io.BytesIO(self.data), self.encoding, newline="")
        try:
            yield text.readline().removeprefix("\ufeff")
            yield from text
        except UnicodeError:
            raise UnreadableError(
                f"not {self.encoding} text; save it as CSV UTF-8, or name its encoding, such as --encoding "
                "cp1252 or utf-16"
            ) from None

    def __iter__(self) -> Iterator[Row]:
        return filled_rows(_csv_rows(self.lines(), self.delimiter, self.name, self.report))


def csv_sheet(
    name: str, data: bytes, encoding: str, is_header: Callable[[Sequence[Any]], bool], report: Report
) -> Sheet:
    rows = _Csv(name, data, encoding, report)
    rows.delimiter = _delimiter(rows.lines(), is_header)
    return Sheet(name, rows, "line", rows.delimiter)


def _delimiter(lines: Iterable[str], is_header: Callable[[Sequence[Any]], bool]) -> str:
    """The one that gives a header."""
    filled = (line for line in islice(lines, MAX_EMPTY_ROWS + MAX_TITLE_ROWS) if not line.isspace())
    opening = list(islice(filled, MAX_TITLE_ROWS))
    for delimiter in _DELIMITERS:
        rows = _csv_rows(iter(opening), delimiter, "", Report())
        if any(len(cells) <= MAX_COLUMNS and is_header(cells) for _, cells in rows):
            return delimiter
    return max(_DELIMITERS, key="".join(opening).count)


def _csv_rows(lines: Iterator[str], delimiter: str, name: str, report: Report) -> Iterator[Row]:
    done = 0
    # The lines of the row that is being parsed, and lines that must be parsed a second time.
    in_hand: list[str] = []
    again: deque[str] = deque()

    def following() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            in_hand.append(line)
            if len(in_hand) > _MOST_LINES_IN_A_ROW:
                raise UnreadableError(f"a row is over the limit of {_MOST_LINES_IN_A_ROW:,} lines")
            yield line

    while True:
        try:
            for cells in csv.reader(following(), delimiter=delimiter, skipinitialspace=True, strict=True):
                yield done + 1, cells
                done += len(in_hand)
                in_hand.clear()
            return
        except csv.Error as error:
            # An unclosed quote swallows the lines after it, so go on from the very next one.
            done += 1
            report.cannot_read(f"{name} line {done}", f"a stray quote or an overlong cell ({error})")
            again.extendleft(reversed(in_hand[1:]))
            in_hand.clear()

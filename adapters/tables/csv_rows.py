"""From the bytes of delimited text to its lines, and from those to numbered rows."""

import csv
import io
import os
from collections.abc import Iterator, Sequence
from itertools import accumulate, compress, islice
from typing import IO, NamedTuple

from wardwatch.adapters.files.opening import Portion
from wardwatch.adapters.files.report import Report, UnreadableError

_CHUNK_CHARACTERS = 2**15
_MOST_LINES_IN_A_ROW = 200_000


class Chunk(NamedTuple):
    """A few hundred rows as they were parsed, each with the number of its first line."""

    numbers: Sequence[int]
    rows: list[list[str]]

    def only(self, keep: Sequence[object]) -> "Chunk":
        """Return the rows for which `keep` has a true value."""
        return Chunk(list(compress(self.numbers, keep)), list(compress(self.rows, keep)))


class Lines(NamedTuple):
    """Consecutive lines of a file."""

    # Each list holds a few hundred.
    lists: Iterator[list[str]]
    first_number: int = 1
    # The file goes on after them.
    is_cut: bool = False


class TextFile:
    """A file whose lines can be gone through several times at once."""

    def __init__(self, file: IO[bytes], encoding: str) -> None:
        self._size = file.seek(0, os.SEEK_END)
        file.seek(0)
        self._text = io.TextIOWrapper(file, encoding, newline="")
        self._encoding = encoding

    def close(self) -> None:
        self._text.close()

    def lines(self) -> Lines:
        """Return all the lines. Going through them raises UnreadableError if the encoding is wrong."""
        return Lines(self._lists())

    def lines_of(self, portion: Portion) -> Lines:
        """Return the lines of one stripe. The stripes follow each other, and the last takes all that is left."""
        lists = self._lists()
        share = self._size // (_CHUNK_CHARACTERS * portion.stripes) + 1
        first_number = 1 + sum(map(len, islice(lists, share * portion.stripe)))
        if portion.stripe == portion.stripes - 1:
            return Lines(lists, first_number)
        return Lines(islice(lists, share), first_number, is_cut=True)

    def _lists(self) -> Iterator[list[str]]:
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


def parse(source: Lines, delimiter: str, name: str, report: Report) -> Iterator[Chunk]:
    """Yield the rows of some lines, and report the lines that cannot be parsed.

    Raises UnreadableError if a row has too many lines, or if the lines are cut within a row.
    """
    # The lines that are in hand, and the number of the first.
    lines: list[str] = []
    first_number = source.first_number
    while lines := lines or next(source.lists, []):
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
            yield Chunk(numbers[:-1], rows)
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


def _add_lines(lines: list[str], source: Lines) -> bool:
    """Add to the lines of an unfinished row, and say whether there were any more."""
    before = len(lines)
    if before > _MOST_LINES_IN_A_ROW:
        raise UnreadableError(f"a row is over the limit of {_MOST_LINES_IN_A_ROW:,} lines")
    for more in source.lists:
        lines += more
        # With twice as many each time, a long row is not parsed over and over.
        if len(lines) > min(2 * before, _MOST_LINES_IN_A_ROW):
            break
    if len(lines) == before and source.is_cut:
        raise UnreadableError("a stripe ends within a quoted cell")
    return len(lines) > before

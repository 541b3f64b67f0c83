"""What a reader could not use, so that nothing is dropped silently."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TypeVar

from wardwatch.engine.errors import InputError
from wardwatch.engine.records import Record

MAX_PROBLEMS_KEPT = 100_000
MAX_PROBLEMS_IN_A_ROW = 250_000

Batch = TypeVar("Batch")

_IN_BLOCK = re.compile(r"(.*) line\0(\d+) (\d+)(.*)", re.DOTALL)


def block_origin(name: str, block: int) -> str:
    """Return the origin of lines that are counted from the start of a block, since another reader has the rest."""
    return f"{name} line\0{block:010}"


class UnreadableError(InputError):
    """A file, or the rest of it, cannot be read."""


class TooManyProblemsError(Exception):
    """Ends the reading of a file. It is no InputError, so that a reader does not take it for one more problem."""


@dataclass(frozen=True, slots=True)
class Problem:
    """Something in the input that was not used: where it is, and why not."""

    place: str
    reason: str

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"


@dataclass
class Report:
    """What one or more readers have read, and what they could not."""

    # Each of these could have held an input.
    unreadable: list[Problem] = field(default_factory=list)
    # Files, sheets and columns that hold nothing that wardwatch knows.
    skipped: list[Problem] = field(default_factory=list)
    records: int = 0
    # Bundles and tables that were understood, though they may have been empty.
    documents: int = 0
    # FHIR resources of other types.
    other_resources: Counter[str] = field(default_factory=Counter)
    # For each file that was read in blocks: the lines in each.
    block_lines: dict[str, dict[int, int]] = field(default_factory=dict)
    # How the last table was read, if to its end. The stripes of one table must agree on it.
    table_rules: Hashable = None
    # How many problems of each kind are kept, and whether there were more.
    most: int = MAX_PROBLEMS_KEPT
    is_cut_short: bool = False
    _noted: set[Problem] = field(default_factory=set)
    _lines_before: dict[str, list[int]] = field(default_factory=dict)
    # The problems since the last records. None while no file is being read.
    _problems_in_a_row: int | None = None

    def while_readable(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Pass on a file's batches. Raise TooManyProblemsError if it holds nothing but problems for too long."""
        self._problems_in_a_row = 0
        try:
            for batch in batches:
                if batch:
                    self._problems_in_a_row = 0
                yield batch
        finally:
            self._problems_in_a_row = None

    def cannot_read(self, place: str, reason: object) -> None:
        """Note something that could have held an input."""
        self._note(self.unreadable, Problem(place, str(reason)))

    def cannot_finish(self, name: str, reason: object) -> None:
        """Note why the rest of a file was not read. It is kept however many problems there already are."""
        self.unreadable.append(Problem(name, str(reason)))

    def skip(self, place: str, reason: str) -> None:
        """Note something that holds nothing that wardwatch knows."""
        self._note(self.skipped, Problem(place, reason))

    def _note(self, problems: list[Problem], problem: Problem) -> None:
        if len(problems) >= self.most:
            self.is_cut_short = True
        elif problem not in self._noted:
            self._noted.add(problem)
            problems.append(problem)
        if self._problems_in_a_row is None:
            return
        self._problems_in_a_row += 1
        if self._problems_in_a_row > MAX_PROBLEMS_IN_A_ROW:
            raise TooManyProblemsError(
                f"over the limit of {MAX_PROBLEMS_IN_A_ROW:,} lines or messages in a row that cannot be used; "
                "the rest was not read"
            )

    def absorb(self, others: Iterable["Report"]) -> None:
        """Add the reports of the readers that shared the input."""
        for other in others:
            self.unreadable += other.unreadable
            self.skipped += other.skipped
            self.is_cut_short |= other.is_cut_short
            self.records += other.records
            self.documents += other.documents
            self.other_resources += other.other_resources
            for name, counts in other.block_lines.items():
                self.block_lines.setdefault(name, {}).update(counts)
        self.unreadable = [Problem(self.located(each.place), each.reason) for each in self.unreadable]
        self.skipped = [Problem(self.located(each.place), each.reason) for each in self.skipped]

    def located(self, place: str) -> str:
        """Return a place, with any line of a block given as a line of its file."""
        if not (match := _IN_BLOCK.fullmatch(place)):
            return place
        name, block, line, rest = match.groups()
        if name not in self._lines_before:
            counts = self.block_lines[name]
            self._lines_before[name] = [0, *accumulate(counts.get(each, 0) for each in range(max(counts) + 1))]
        return f"{name} line {self._lines_before[name][int(block)] + int(line)}{rest}"


@dataclass(frozen=True)
class Received:
    """The records that were read from some input, and its problems. Pass it to `Ward.add`."""

    records: list[Record]
    # What could not be read. The rest is in `records`.
    problems: list[Problem]

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)


def in_order(problems: Iterable[Problem]) -> list[Problem]:
    """Return each problem once, by file and line."""
    return sorted(dict.fromkeys(problems), key=_sortable_place)


def _sortable_place(problem: Problem) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), problem.place)

"""What a reader could not use, so that nothing is dropped silently."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from wardwatch.engine.errors import InputError
from wardwatch.engine.records import Record


class UnreadableError(InputError):
    """A file, or the rest of it, cannot be read."""


@dataclass(frozen=True, slots=True)
class Problem:
    place: str
    reason: str

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"


@dataclass
class Report:
    # Could have held an input.
    unreadable: list[Problem] = field(default_factory=list)
    # Files, sheets and columns that hold nothing that wardwatch knows.
    skipped: list[Problem] = field(default_factory=list)
    records: int = 0
    # Bundles and tables that were understood, though they may have been empty.
    documents: int = 0
    # FHIR resources of other types.
    other_resources: Counter[str] = field(default_factory=Counter)

    def cannot_read(self, place: str, reason: object) -> None:
        self.unreadable.append(Problem(place, str(reason)))

    def skip(self, place: str, reason: str) -> None:
        self.skipped.append(Problem(place, reason))

    def absorb(self, others: Iterable["Report"]) -> None:
        for other in others:
            self.unreadable += other.unreadable
            self.skipped += other.skipped
            self.records += other.records
            self.documents += other.documents
            self.other_resources += other.other_resources


@dataclass(frozen=True)
class Received:
    """Pass it to `Ward.add`."""

    records: list[Record]
    # What could not be read. The rest is in `records`.
    problems: list[Problem]

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)


def in_order(problems: Iterable[Problem]) -> list[Problem]:
    """Each once, by file and line."""
    return sorted(dict.fromkeys(problems), key=lambda p: re.sub(r"\d+", lambda digits: digits[0].zfill(12), p.place))

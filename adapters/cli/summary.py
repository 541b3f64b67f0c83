"""The account on standard error of what was not used."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from wardwatch.adapters.cli.terminal import note
from wardwatch.adapters.files.report import Report, in_order
from wardwatch.engine.records import place
from wardwatch.engine.records.table import Rows
from wardwatch.engine.timeline.readings import ReadingTable, Verdict, show_code
from wardwatch.engine.timeline.refusals import RefusalKind

_MOST_LINES = 12
_MOST_IGNORED_LINES = 3
_MOST_UNREADABLE_LINES = 48
_MOST_RESOURCE_TYPES = 5
# These are routine. Listed for each input, they would bury the refusals that need someone's attention.
_ABOUT_TIME = (RefusalKind.AFTER_DISCHARGE, RefusalKind.AFTER_DEATH, RefusalKind.IN_THE_FUTURE)
_LOOK_ALIKES = "another specimen or quantity than a model's input, such as urine sodium"


class _Reason(NamedTuple):
    """One line of the summary."""

    verdict: Verdict
    heading: str


class _Place(NamedTuple):
    """Where a result was read."""

    origin: str
    position: int
    # Its row among the readings, which orders the results of one line.
    row: int


@dataclass
class Tally:
    """The counts behind a summary. Each process keeps its own, and they are added up at the end."""

    results: int = 0
    panels: int = 0
    scored: int = 0
    # Those who have a panel.
    patients: int = 0
    unused: Counter[_Reason] = field(default_factory=Counter)
    first_unused: dict[_Reason, _Place] = field(default_factory=dict)

    def add(self, other: "Tally") -> None:
        """Add another's counts to these."""
        self.results += other.results
        self.panels += other.panels
        self.scored += other.scored
        self.patients += other.patients
        for reason, count in other.unused.items():
            self._count_unused(reason, count, other.first_unused[reason])

    def count_readings(self, table: ReadingTable) -> None:
        """Count a table's readings, and the unused ones by their reason."""
        self.results += len(table)
        rows = np.flatnonzero(table.refusal)
        if not len(rows):
            return
        results = table.results
        rows = _in_order_of_input(table, rows)
        columns = (results.test[table.result[rows]], table.analyte[rows], table.refusal[rows])
        kind = np.ravel_multi_index(columns, (len(results.tests), len(table.analytes), len(table.refusals)))
        _, firsts, counts = np.unique(kind, return_index=True, return_counts=True)
        for row, count in zip(rows[firsts].tolist(), counts.tolist(), strict=True):
            origin = results.collections[table.collection[row]].origin
            first = _Place(origin, int(results.position[table.result[row]]), row)
            self._count_unused(_reason(table, row), count, first)

    def _count_unused(self, reason: _Reason, count: int, first: _Place) -> None:
        self.unused[reason] += count
        self.first_unused[reason] = min(first, self.first_unused.get(reason, first))


def _in_order_of_input(table: ReadingTable, rows: Rows) -> Rows:
    origins = [each.origin for each in table.results.collections]
    rank_of = {origin: rank for rank, origin in enumerate(sorted(set(origins)))}
    ranks = np.array([rank_of[origin] for origin in origins])
    return rows[np.lexsort((table.results.position[table.result[rows]], ranks[table.collection[rows]]))]


def _reason(table: ReadingTable, row: int) -> _Reason:
    analyte = table.analytes[table.analyte[row]]
    refusal = table.refusals[table.refusal[row]]
    assert refusal is not None
    if analyte is None:
        code = table.results.tests[table.results.test[table.result[row]]].code
        return _Reason("ignored", f"{show_code(code)[:100]} {refusal.text}".strip())
    if refusal.kind is RefusalKind.LOOK_ALIKE:
        return _Reason("refused", _LOOK_ALIKES)
    return _Reason("refused", refusal.text if refusal.kind in _ABOUT_TIME else f"{analyte.name}: {refusal.text}")


class Summary:
    """What a command has read and scored, and what it could not."""

    def __init__(self) -> None:
        self.report = Report()
        self.tally = Tally()

    def print_scored(self, model: str) -> None:
        """Say how many panels there were, and how many of them a model scored."""
        tally = self.tally
        note(f"{tally.panels:,} panels of {tally.patients:,} patients: {tally.scored:,} scored by {model}.")

    def print_unused(self, *, in_full: bool = False, write: Callable[[str], None] = note) -> None:
        """Say what was refused, ignored, skipped or unreadable. Long lists are cut short, unless `in_full`."""

        def section(title: str, lines: Sequence[object], most: int) -> None:
            if lines:
                write(f"{title}:")
            for line in lines if in_full else lines[:most]:
                write(f"  {line}")
            if not in_full and len(lines) > most:
                write(f"  and {len(lines) - most:,} more; `wardwatch inspect` lists all")

        tally = self.tally
        report = self.report
        refused = sum(count for reason, count in tally.unused.items() if reason.verdict == "refused")
        ignored = tally.unused.total() - refused
        used = tally.results - refused - ignored
        write(f"{tally.results:,} results: {used:,} used, {refused:,} refused, {ignored:,} ignored.")
        section("Refused", self._lines("refused"), _MOST_LINES)
        section("Ignored", self._lines("ignored"), _MOST_IGNORED_LINES)
        section("Skipped", in_order(report.skipped), _MOST_LINES)
        if others := sorted(report.other_resources.items(), key=lambda item: (-item[1], item[0])):
            kinds = ", ".join(f"{count:,} {kind[:40]}" for kind, count in others[:_MOST_RESOURCE_TYPES])
            write(f"Other resources, not read: {kinds}{', ...' if len(others) > _MOST_RESOURCE_TYPES else ''}")
        unreadable = in_order(report.unreadable)
        at_least = "at least " if report.is_cut_short else ""
        section(f"Unreadable ({at_least}{len(unreadable):,})", unreadable, _MOST_UNREADABLE_LINES)

    def _lines(self, verdict: Verdict) -> list[str]:
        """Return a line for each reason, the most common first, and then in the order of the input."""
        counts = self.tally.unused
        firsts = self.tally.first_unused
        lines = []
        for reason in sorted(counts, key=lambda each: (-counts[each], firsts[each], each)):
            if reason.verdict == verdict:
                where = self.report.located(place(firsts[reason].origin, firsts[reason].position))
                lines.append(f"{counts[reason]:,} × {reason.heading} (first at {where})")
        return lines

"""The account on standard error of what was not used."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from wardwatch.adapters.cli.terminal import note
from wardwatch.adapters.files.report import Report, in_order
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.records import place
from wardwatch.engine.timeline.readings import Reading, show_code

Piece = TypeVar("Piece")

_MOST_LINES = 12


class Tally(NamedTuple):
    """One patient's part of the summary."""

    results: int
    panels: int
    scored: int
    # By verdict and reason: how many, and where the first was.
    unused: dict[tuple[str, str], tuple[int, tuple[str, int]]]


def tally(readings: Sequence[Reading], assessments: Sequence[PanelAssessment] = ()) -> Tally:
    results = len(readings)
    unused: dict[tuple[str, str], tuple[int, tuple[str, int]]] = {}
    for reading in [reading for reading in readings if reading.reason]:
        if reading.result.is_placeholder:
            results -= 1
            continue
        key, where = (reading.verdict, _heading(reading)), (reading.result.origin, reading.result.position)
        count, first = unused.get(key, (0, where))
        unused[key] = count + 1, min(first, where)
    return Tally(results, len(assessments), [each.status for each in assessments].count("scored"), unused)


def _heading(reading: Reading) -> str:
    if reading.analyte is None:
        return f"{show_code(reading.result.code)[:100]} {reading.reason}".strip()
    # These are routine, and by analyte they would bury the refusals that need someone's attention.
    if reading.look_alike:
        return "another specimen or quantity than a model's input, such as urine sodium"
    return reading.reason if reading.reason.startswith("collected") else f"{reading.analyte.name}: {reading.reason}"


class Summary:
    def __init__(self) -> None:
        self.report = Report()
        self._results = self._panels = self._scored = self._patients = 0
        self._counts: dict[str, Counter[str]] = {"refused": Counter(), "ignored": Counter()}
        self._firsts: dict[str, tuple[str, int]] = {}

    def adding(self, pieces: Iterable[tuple[Piece, Tally]]) -> Iterator[Piece]:
        for piece, (results, panels, scored, unused) in pieces:
            self._results += results
            self._panels += panels
            self._scored += scored
            self._patients += bool(panels)
            for (verdict, heading), (count, first) in unused.items():
                self._counts[verdict][heading] += count
                self._firsts[heading] = min(first, self._firsts.get(heading, first))
            yield piece

    def print_scored(self, model: str) -> None:
        note(f"{self._panels:,} panels of {self._patients:,} patients: {self._scored:,} scored by {model}.")

    def print_unused(self, *, in_full: bool = False, write: Callable[[str], None] = note) -> None:
        report = self.report
        refused, ignored = (self._counts[verdict].total() for verdict in ("refused", "ignored"))
        used = self._results - refused - ignored
        write(f"{self._results:,} results: {used:,} used, {refused:,} refused, {ignored:,} ignored.")
        for verdict, most in (("refused", _MOST_LINES), ("ignored", 3)):
            counts = self._counts[verdict].most_common()
            lines = [
                f"{count:,} × {heading} (first at {report.located(place(*self._firsts[heading]))})"
                for heading, count in counts
            ]
            _section(write, verdict.capitalize(), lines, None if in_full else most)
        _section(write, "Skipped", in_order(report.skipped), None if in_full else _MOST_LINES)
        if others := sorted(report.other_resources.items(), key=lambda item: (-item[1], item[0])):
            kinds = ", ".join(f"{count:,} {kind[:40]}" for kind, count in others[:5])
            write(f"Other resources, not read: {kinds}{', ...' if len(others) > 5 else ''}")
        unreadable = in_order(report.unreadable)
        _section(
            write,
            f"Unreadable ({'at least ' * report.is_cut_short}{len(unreadable):,})",
            unreadable,
            None if in_full else 4 * _MOST_LINES,
        )


def _section(write: Callable[[str], None], title: str, lines: Sequence[object], most: int | None) -> None:
    if lines:
        write(f"{title}:")
    for line in lines[:most]:
        write(f"  {line}")
    if most and len(lines) > most:
        write(f"  and {len(lines) - most:,} more; `wardwatch inspect` lists all")

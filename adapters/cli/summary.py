"""The account on standard error of what was not used."""

from collections import Counter
from collections.abc import Iterable

from wardwatch.adapters.cli.terminal import note
from wardwatch.adapters.report import Problem, Report
from wardwatch.engine.records import Result
from wardwatch.engine.timeline.readings import Reading, show_code

_MOST_LINES = 12


class Summary:
    def __init__(self, report: Report) -> None:
        self._report = report
        self.results = 0
        self._counts: dict[str, Counter[str]] = {"refused": Counter(), "ignored": Counter()}
        self._firsts: dict[str, Result] = {}

    def count(self, readings: list[Reading]) -> None:
        self.results += len(readings)
        for reading in readings:
            if not reading.reason:
                continue
            result = reading.result
            if result.is_placeholder:
                self.results -= 1
                continue
            what = reading.analyte.name if reading.analyte else show_code(result.code)[:100]
            key = f"{what}: {reading.reason}" if what else reading.reason
            self._counts[reading.verdict][key] += 1
            first = self._firsts.setdefault(key, result)
            if (result.origin, result.position) < (first.origin, first.position):
                self._firsts[key] = result

    def print(self, *, in_full: bool = False) -> None:
        report = self._report
        refused, ignored = (self._counts[verdict].total() for verdict in ("refused", "ignored"))
        used = self.results - refused - ignored
        note(f"{self.results:,} results: {used:,} used, {refused:,} refused, {ignored:,} ignored.")
        for verdict, most in (("refused", _MOST_LINES), ("ignored", 3)):
            counts = self._counts[verdict].most_common()
            lines = [f"{count:,} × {key} (first at {self._firsts[key].place})" for key, count in counts]
            _section(verdict.capitalize(), lines, None if in_full else most)
        _section("Skipped", _once(report.skipped), None if in_full else _MOST_LINES)
        if report.other_resources:
            kinds = ", ".join(f"{count:,} {kind[:40]}" for kind, count in report.other_resources.most_common(5))
            note(f"Other resources, not read: {kinds}{', ...' if len(report.other_resources) > 5 else ''}")
        title = f"Unreadable ({len(report.unreadable):,})"
        _section(title, list(map(str, report.unreadable)), None if in_full else 4 * _MOST_LINES)


def _once(problems: Iterable[Problem]) -> list[str]:
    return list(map(str, dict.fromkeys(problems)))


def _section(title: str, lines: list[str], most: int | None) -> None:
    if lines:
        note(f"{title}:")
    for line in lines[:most]:
        note(f"  {line}")
    if most and len(lines) > most:
        note(f"  and {len(lines) - most:,} more; `wardwatch inspect` lists all")

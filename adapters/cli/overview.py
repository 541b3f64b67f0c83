"""The table for people: each patient's latest risk, highest first."""

from collections.abc import Iterable
from datetime import datetime, tzinfo
from typing import NamedTuple

from wardwatch.adapters.cli import terminal
from wardwatch.adapters.presentation.patient_summary import summarize
from wardwatch.adapters.presentation.wording import band_label, local_time, percent_range
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.models.model import Model
from wardwatch.engine.timeline.charts import Chart

_COLOURS = {"moderate": "yellow", "high": "red", "very_high": "bright_red"}


class _Line(NamedTuple):
    # Of the last assessment that was scored.
    rank: tuple[int, float, float]
    colour: str | None
    # Only a name and a reason if the latest is not scored.
    cells: tuple[str, ...]
    remarks: str = ""


class Overview:
    def __init__(self, model: Model, zone: tzinfo) -> None:
        self._model, self._zone = model, zone

    def piece(self, chart: Chart, assessments: list[PanelAssessment]) -> _Line | None:
        if chart.merged_into or not chart.patient:
            return None
        seen = summarize(chart, assessments)
        outcome = chart.stays.outcome(assessments[-1].encounter or "") if assessments else ""
        name, risk = f"{chart.patient} ({outcome})" if outcome else chart.patient, seen.risk
        remarks = [*seen.conflicts, *seen.remarks]
        if seen.why_unscored or not risk:
            earlier = [f"last scored {risk.words} at {self._when(risk.time)}"] if risk else []
            return _Line(seen.rank, None, (name, "; ".join((seen.why_unscored, *remarks, *earlier))))
        figure = ("-" if risk.probability is None else risk.words) + "*" * bool(remarks)
        interval = percent_range(seen.interval) if seen.interval else ""
        cells = (name, figure, interval, band_label(risk.band), seen.trend, self._when(risk.time), seen.next_test)
        return _Line(seen.rank, _COLOURS.get(risk.band), (*cells, seen.drivers), "; ".join(remarks))

    def print(self, pieces: Iterable[_Line | None]) -> None:
        lines = sorted(filter(None, pieces), key=lambda line: line.rank, reverse=True)
        manifest = self._model.manifest
        terminal.say(f"Risk of death in hospital, by {manifest.name} {manifest.version}: {manifest.title}", bold=True)
        for caution in filter(None, (manifest.caution, *manifest.assumptions)):
            terminal.say(caution[0].upper() + caution[1:])
        scored = [line for line in lines if len(line.cells) > 2]
        titles = (
            "Patient",
            "Risk",
            "Interval",
            "Band",
            "Trend",
            f"Latest panel ({self._zone})",
            "Next test",
            "Main drivers",
        )
        for heads, rows, colours in (
            (titles, [line.cells for line in scored], [line.colour for line in scored]),
            (("Cannot score", "Because"), [line.cells for line in lines if len(line.cells) == 2], []),
            (("* Take care", "Because"), [(line.cells[0], line.remarks) for line in scored if line.remarks], []),
        ):
            if rows:
                terminal.say()
                terminal.table(heads, rows, colours)
        terminal.say()

    def _when(self, time: datetime | None) -> str:
        return local_time(time, self._zone) if time else "-"

"""The table for people: each patient's latest risk, highest first."""

from collections.abc import Iterable
from datetime import tzinfo
from typing import NamedTuple, get_args

from wardwatch.adapters.cli import terminal
from wardwatch.adapters.wording import band_label, percent, percent_range
from wardwatch.engine.assessment import Band, PanelAssessment
from wardwatch.engine.models.model import Model
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.timeline.charts import Chart

_COLOURS = {"moderate": "yellow", "high": "red", "very_high": "bright_red"}
# Smaller changes of probability are shown as steady.
_STEADY = 0.02
_UNRANKED = (-1, 0.0, 0.0)


class _Line(NamedTuple):
    # Of the last assessment that was scored.
    rank: tuple[int, float, float]
    colour: str | None
    # Only a name and a reason if the latest is not scored.
    cells: tuple[str, ...]
    remarks: str = ""


def _rank(assessment: PanelAssessment) -> tuple[int, float, float]:
    return get_args(Band).index(assessment.band), assessment.probability or 0, assessment.points or 0


def _risk(assessment: PanelAssessment) -> str:
    return "-" if assessment.probability is None else percent(assessment.probability)


def _level(assessment: PanelAssessment) -> str:
    return band_label(assessment.band or "") if assessment.probability is None else percent(assessment.probability)


def _trend(scored: list[PanelAssessment]) -> str:
    if len(scored) < 2:
        return "first"
    before, now = scored[-2:]
    change = None if before.probability is None or now.probability is None else now.probability - before.probability
    if before.band == now.band and (change is None or abs(change) < _STEADY):
        return "steady"
    return f"{'up' if _rank(now) > _rank(before) else 'down'} from {_level(before)}"


class Overview:
    def __init__(self, model: Model, zone: tzinfo) -> None:
        self._model, self._zone = model, zone

    def piece(self, chart: Chart, assessments: list[PanelAssessment]) -> _Line | None:
        if not assessments:
            reason = "no usable panel holds a lab that this model takes"
            return _Line(_UNRANKED, None, (chart.patient, reason)) if chart.patient else None
        latest, scored = assessments[-1], [each for each in assessments if each.status == "scored"]
        outcome = chart.stays.outcome(latest.encounter or "")
        name = f"{chart.patient} ({outcome})" if outcome else chart.patient
        remarks = [warning for warning in latest.warnings if warning not in self._model.manifest.assumptions]
        if latest.status != "scored":
            earlier = [f"last scored {_level(each)} at {self._when(each)}" for each in scored[-1:]]
            because = "; ".join((latest.reason or "", *remarks, *earlier))
            return _Line(_rank(scored[-1]) if scored else _UNRANKED, None, (name, because))
        drivers = latest.rule or ", ".join(latest.explain().drivers()) or "nothing stands out"
        risk, band = _risk(latest) + "*" * bool(remarks), latest.band or ""
        interval, next_test = latest.spread()
        doubt = (percent_range(interval) if interval else "", ANALYTES[next_test].label if next_test else "")
        cells = (name, risk, doubt[0], band_label(band), _trend(scored), self._when(latest), doubt[1], drivers)
        return _Line(_rank(latest), _COLOURS.get(band), cells, "; ".join(remarks))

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

    def _when(self, assessment: PanelAssessment) -> str:
        return f"{assessment.time.astimezone(self._zone):%Y-%m-%d %H:%M}" if assessment.time else "-"

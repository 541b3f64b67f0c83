"""The table for people: each patient's latest risk, highest first."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import get_args

from wardwatch.adapters.cli import terminal
from wardwatch.adapters.wording import band_label, percent
from wardwatch.engine.assessment import Band, PanelAssessment
from wardwatch.engine.models.model import Model
from wardwatch.engine.timeline.charts import Chart

_COLOURS = {"moderate": "yellow", "high": "red", "very_high": "bright_red"}
# Smaller changes of probability are shown as steady.
_STEADY = 0.02


@dataclass(frozen=True)
class _Line:
    patient: str
    outcome: str
    latest: PanelAssessment | None
    # The last two that were scored.
    scored: list[PanelAssessment]


def _rank(assessment: PanelAssessment) -> tuple[int, float, float]:
    return get_args(Band).index(assessment.band), assessment.probability or 0, assessment.points or 0


def _risk(assessment: PanelAssessment) -> str:
    return "-" if assessment.probability is None else percent(assessment.probability)


def _level(assessment: PanelAssessment) -> str:
    return band_label(assessment.band or "") if assessment.probability is None else percent(assessment.probability)


def _trend(scored: list[PanelAssessment]) -> str:
    if len(scored) < 2:
        return "first"
    before, now = scored
    change = None if before.probability is None or now.probability is None else now.probability - before.probability
    if before.band == now.band and (change is None or abs(change) < _STEADY):
        return "steady"
    return f"{'up' if _rank(now) > _rank(before) else 'down'} from {_level(before)}"


class Overview:
    def __init__(self, model: Model, zone: tzinfo) -> None:
        self._model, self._zone = model, zone
        self._lines: list[_Line] = []

    def add(self, chart: Chart, assessments: list[PanelAssessment]) -> None:
        latest = assessments[-1] if assessments else None
        scored = [each for each in assessments if each.status == "scored"]
        outcome = chart.stays.outcome((latest and latest.encounter) or "")
        self._lines.append(_Line(chart.patient, outcome, latest, scored[-2:]))

    def print(self) -> None:
        manifest = self._model.manifest
        terminal.say(f"Risk of death in hospital, by {manifest.name} {manifest.version}: {manifest.title}", bold=True)
        for caution in filter(None, (manifest.caution, *manifest.assumptions)):
            terminal.say(caution[0].upper() + caution[1:])
        lines = sorted(self._lines, key=lambda line: _rank(line.scored[-1]) if line.scored else (-1,), reverse=True)
        scored = [(line, line.latest) for line in lines if line.latest and line.latest.status == "scored"]
        if scored:
            terminal.say()
            titles = ("Patient", "Risk", "Band", "Trend", f"Latest panel ({self._zone})", "Main drivers")
            colours = [_COLOURS.get(latest.band or "") for _, latest in scored]
            terminal.table(titles, [self._scored_row(line, latest) for line, latest in scored], colours)
        if unscored := [line for line in lines if not line.latest or line.latest.status != "scored"]:
            terminal.say()
            terminal.table(("Cannot score", "Because"), [(_name(line), self._because(line)) for line in unscored])
        if remarks := [(line.patient, "; ".join(said)) for line, latest in scored if (said := self._remarks(latest))]:
            terminal.say()
            terminal.table(("Take care", "Because"), remarks)

    def _scored_row(self, line: _Line, latest: PanelAssessment) -> tuple[str, ...]:
        drivers = latest.rule or ", ".join(latest.explain().drivers()) or "nothing stands out"
        risk = _risk(latest) + ("*" if self._remarks(latest) else "")
        return _name(line), risk, band_label(latest.band or ""), _trend(line.scored), self._when(latest), drivers

    def _remarks(self, assessment: PanelAssessment) -> list[str]:
        return [warning for warning in assessment.warnings if warning not in self._model.manifest.assumptions]

    def _because(self, line: _Line) -> str:
        if line.latest is None:
            return "no usable panel holds a lab that this model takes"
        earlier = [f"last scored {_level(each)} at {self._when(each)}" for each in line.scored[-1:]]
        return "; ".join((line.latest.reason or "", *line.latest.warnings, *earlier))

    def _when(self, assessment: PanelAssessment) -> str:
        return f"{assessment.time.astimezone(self._zone):%Y-%m-%d %H:%M}" if assessment.time else "-"


def _name(line: _Line) -> str:
    return f"{line.patient} ({line.outcome})" if line.outcome else line.patient

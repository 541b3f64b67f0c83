"""The table for people: each patient's latest risk, highest first."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from wardwatch.adapters.cli import terminal
from wardwatch.adapters.presentation.patient_summary import summarize
from wardwatch.adapters.presentation.wording import local_time, percent_range
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.assessment_table import AssessmentTable
from wardwatch.engine.models.model import Model
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.charts import Chart

_COLOURS = {"moderate": "yellow", "high": "red", "very_high": "bright_red"}


class _Line(NamedTuple):
    """What is shown of one patient."""

    name: str
    # That of the last assessment that was scored.
    rank: tuple[int, float, float]
    # Why the latest is not scored, or else what to take care of.
    remarks: str
    # The rest of the row. It is empty if the latest is not scored.
    cells: tuple[str, ...] = ()
    colour: str | None = None


class Overview:
    """The output `--format table`."""

    def __init__(self, model: Model, site: Site) -> None:
        self._manifest = model.manifest
        self._site = site
        self._zone = site.zone

    def pieces(self, table: AssessmentTable) -> Iterator[tuple[str, _Line]]:
        """Yield a line for each patient, even one who has no assessment."""
        for chart in table.batch:
            if chart.patient and not chart.merged_into:
                yield chart.patient, self._line(chart, list(map(table.assessment, table.rows_of(chart))))

    def _line(self, chart: Chart, assessments: list[PanelAssessment]) -> _Line:
        summary = summarize(chart, assessments, site=self._site, trigger=self._manifest.trigger)
        outcome = chart.stays.outcome(assessments[-1].encounter or "") if assessments else ""
        name = f"{chart.patient} ({outcome})" if outcome else chart.patient
        risk = summary.risk
        remarks = [*summary.conflicts, *summary.remarks]
        if summary.why_unscored or not risk:
            earlier = [f"last scored {risk.words} at {self._when(risk.time)}"] if risk else []
            return _Line(name, summary.rank, remarks="; ".join((summary.why_unscored, *remarks, *earlier)))
        figure = "-" if risk.probability is None else risk.words
        cells = (
            f"{figure}*" if remarks else figure,
            percent_range(summary.interval) if summary.interval else "",
            self._manifest.band_label(risk.band),
            summary.trend,
            self._when(risk.time),
            summary.next_test,
            summary.drivers,
        )
        return _Line(name, summary.rank, remarks="; ".join(remarks), cells=cells, colour=_COLOURS.get(risk.band))

    def print(self, pieces: Iterable[_Line]) -> None:
        """Print the scored patients, then those who cannot be scored, and then the remarks on the first."""
        lines = sorted(pieces, key=lambda line: line.rank, reverse=True)
        manifest = self._manifest
        terminal.say(f"{manifest.risk_title}, by {manifest.name} {manifest.version}: {manifest.title}", bold=True)
        for caution in filter(None, (manifest.caution, *manifest.assumptions)):
            terminal.say(caution[0].upper() + caution[1:])
        scored = [line for line in lines if line.cells]
        latest = f"Latest panel ({self._zone})"
        _section(
            titles=("Patient", "Risk", "Interval", "Band", "Trend", latest, "Next test", "Main drivers"),
            rows=[(line.name, *line.cells) for line in scored],
            colours=[line.colour for line in scored],
        )
        _section(("Cannot score", "Because"), [(line.name, line.remarks) for line in lines if not line.cells])
        _section(("* Take care", "Because"), [(line.name, line.remarks) for line in scored if line.remarks])
        terminal.say()

    def _when(self, time: datetime | None) -> str:
        return local_time(time, self._zone) if time else "-"


def _section(titles: Sequence[str], rows: Sequence[Sequence[str]], colours: Sequence[str | None] = ()) -> None:
    if rows:
        terminal.say()
        terminal.table(titles, rows, colours)

"""The table for people: each patient's latest NEWS2, critical values and risk, the most urgent first."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from wardwatch.adapters.cli import terminal
from wardwatch.adapters.presentation.bedside import NO_RISK_MODEL, is_news2, is_overdue, news2_cautions, news2_figure
from wardwatch.adapters.presentation.patient_summary import PatientSummary, summarize
from wardwatch.adapters.presentation.urgency import Urgency, urgency
from wardwatch.adapters.presentation.wording import capitalized, local_time, percent_range
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.assessment_table import AssessmentTable
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.ward import Ward

_COLOURS = {"moderate": "yellow", "high": "red", "very_high": "bright_red"}
_MOST_DRIVERS = 3
_TITLES = ("NEWS2", "Critical", "Risk", "Interval", "Band", "Trend", "Latest panel", "Next test", "Main drivers")


class _Line(NamedTuple):
    """What is shown of one patient."""

    name: str
    urgency: Urgency
    # Why the latest is not scored, and what to take care of.
    remarks: str
    # The rest of the row, by title. It is empty if there is no risk, NEWS2 or critical value to show.
    cells: dict[str, str]
    # What a NEWS2 calls for and the signs behind it, unless it is low.
    response: tuple[str, ...]


class Overview:
    """The output `--format table`. Its ward must assess every measurement."""

    def __init__(self, ward: Ward) -> None:
        self._ward = ward
        self._manifest = ward.model.manifest
        self._zone = ward.site.zone

    def pieces(self, table: AssessmentTable) -> Iterator[tuple[str, _Line]]:
        """Yield a line for each patient, even one who has no assessment."""
        for chart in table.batch:
            if chart.patient and not chart.merged_into:
                yield chart.patient, self._line(chart, list(map(table.assessment, table.rows_of(chart))))

    def _line(self, chart: Chart, assessments: list[PanelAssessment]) -> _Line:
        summary = summarize(chart, assessments, ward=self._ward)
        outcome = chart.stays.outcome(assessments[-1].encounter or "") if assessments else ""
        own = urgency(summary)
        news2 = summary.news2
        latest = assessments[-1].time if assessments else None
        signs = summary.vital_signs.scoring
        remarks = self._remarks(summary, latest)
        cells = self._risk_cells(summary, own)
        if news2 or summary.critical:
            cells = {
                "NEWS2": news2_figure(news2, own.label(news2.band, news2.label)) if news2 else "",
                "Critical": ", ".join(summary.critical),
                "Latest panel": self._when(latest),
                "Main drivers": ", ".join(signs[:_MOST_DRIVERS]),
                **(cells or self._cells_without_risk(summary)),
            }
        if cells and remarks:
            cells[next(title for title in ("Risk", "NEWS2", "Critical") if cells.get(title))] += "*"
        return _Line(
            name=f"{chart.patient} ({outcome})" if outcome else chart.patient,
            urgency=own,
            remarks="; ".join(remarks) or ("" if cells else f"no NEWS2, and {NO_RISK_MODEL}"),
            cells=cells,
            response=(news2.response, ", ".join(signs)) if news2 and news2.calls_for_response else (),
        )

    def _risk_cells(self, summary: PatientSummary, own: Urgency) -> dict[str, str]:
        risk = summary.risk
        if summary.why_unscored or not risk:
            return {}
        if is_news2(self._manifest):
            return {"Trend": summary.trend}
        return {
            "Risk": "-" if risk.probability is None else risk.words,
            "Interval": percent_range(summary.interval) if summary.interval else "",
            "Band": own.risk_label(risk.band, risk.band_label),
            "Trend": summary.trend,
            "Latest panel": self._when(risk.time),
            "Next test": summary.next_test,
            "Main drivers": summary.drivers,
        }

    def _cells_without_risk(self, summary: PatientSummary) -> dict[str, str]:
        if is_news2(self._manifest):
            return {}
        return {"Risk": "no model" if summary.is_outside_population else "none"}

    def _remarks(self, summary: PatientSummary, latest: datetime | None) -> list[str]:
        """A file may be of any age, so observations are overdue only if they were by the patient's latest result."""
        news2 = summary.news2
        remarks = [*summary.conflicts, *summary.remarks, *news2_cautions(news2, summary.vital_signs)]
        if news2 and latest and is_overdue(news2, latest):
            remarks.append(f"observations are overdue since {self._when(news2.due)}")
        is_told_by_news2 = news2 and is_news2(self._manifest)
        if not summary.why_unscored or summary.is_outside_population or is_told_by_news2:
            return remarks
        risk = summary.risk
        earlier = [f"last scored {risk.words} at {self._when(risk.time)}"] if risk else []
        return [summary.why_unscored, *remarks, *earlier]

    def print(self, pieces: Iterable[_Line]) -> None:
        """Print those who have a score and the responses that they need, then the others, and then the remarks."""
        lines = sorted(pieces, key=lambda line: line.urgency.rank, reverse=True)
        manifest = self._manifest
        terminal.say(f"{manifest.risk_title}, by {manifest.name} {manifest.version}: {manifest.title}", bold=True)
        for caution in filter(None, (manifest.caution, *manifest.assumptions)):
            terminal.say(capitalized(caution))
        scored = [line for line in lines if line.cells]
        _section(
            titles=("Patient", *(f"{title} ({self._zone})" if title == "Latest panel" else title for title in _TITLES)),
            rows=[(line.name, *(line.cells.get(title, "") for title in _TITLES)) for line in scored],
            colours=[_COLOURS.get(line.urgency.band or "") for line in scored],
        )
        responses = [(line.name, *line.response) for line in scored if line.response]
        _section(("Patient", "Response to NEWS2", "Signs that score"), responses)
        _section(("Cannot score", "Because"), [(line.name, line.remarks) for line in lines if not line.cells])
        _section(("* Take care", "Because"), [(line.name, line.remarks) for line in scored if line.remarks])
        terminal.say()

    def _when(self, time: datetime | None) -> str:
        return local_time(time, self._zone) if time else "-"


def _section(titles: Sequence[str], rows: Sequence[Sequence[str]], colours: Sequence[str | None] = ()) -> None:
    if rows:
        terminal.say()
        terminal.table(titles, rows, colours)

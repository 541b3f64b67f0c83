"""Records go in, and one assessment for each panel comes out."""

from __future__ import annotations

from collections.abc import Iterable
from os import PathLike
from typing import TYPE_CHECKING

from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.errors import ModelError
from wardwatch.engine.models.folder import DEFAULT_MODEL, load
from wardwatch.engine.models.model import Model
from wardwatch.engine.records import Record
from wardwatch.engine.site import Site

if TYPE_CHECKING:
    from wardwatch.engine.assessment_table import AssessmentTable
    from wardwatch.engine.timeline.charts import Chart, ChartBatch


class Ward:
    """Applies the timeline's rules and one model to patients' records.

    It takes a model, a shipped model's name or a model's folder, and the site's settings. It raises ModelError if the
    model cannot be loaded or takes no measurement, and SettingsError if the model and the site disagree about an
    input. It holds every record that it is given in memory. Use it from one thread at a time.

    With `every_measurement`, a vital sign or a lab with a critical limit starts an assessment even if the model does
    not take it. Such an assessment has no risk, and is there for its NEWS2 and critical values. With
    `within_population`, a stay gets no risk unless it has the condition that the model is for.

    Attributes:
        model: The model.
        site: The site's settings, with the inputs that the model declares.
        condition: What a stay must have in order to get a risk, or None if every stay gets one.
        charts: The records, filed by patient. `charts.chart(patient)` gives one patient's `Chart`.
        timeline: What finds the model's panels in a chart.
    """

    def __init__(
        self,
        model: Model | str | PathLike[str] = DEFAULT_MODEL,
        site: Site | None = None,
        *,
        every_measurement: bool = False,
        within_population: bool = False,
    ) -> None:
        # These load numpy, which importing the engine must not.
        from wardwatch.engine.timeline.filing import Charts
        from wardwatch.engine.timeline.panels import Timeline

        self.model = model if isinstance(model, Model) else load(model)
        if not self.model.manifest.takes_measurements:
            raise ModelError(f"{self.model.name} takes no lab or vital sign, so nothing would start an assessment")
        self.site = (site or Site()).with_inputs(self.model.analytes.declarations)
        self.condition = self.model.manifest.population.condition if within_population else None
        self.charts = Charts(self.site)
        # Age is always looked up, so that a model without it still declines children.
        names = list(dict.fromkeys(("age", *self.model.inputs)))
        self.timeline = Timeline(
            names,
            self.site,
            trigger=self.model.manifest.trigger,
            beside=self.site.bedside.names,
            beside_starts=every_measurement or self.model.manifest.bedside_floor,
        )

    def add(self, records: Iterable[Record]) -> dict[str, list[PanelAssessment]]:
        """Take in records, and return all current assessments of each patient whom they bear on, oldest first.

        Each list replaces the patient's earlier one: a correction or retraction can change or remove assessments.
        A bad result raises nothing. The patient's chart says why it was refused.
        """
        records = list(records)
        self.charts.add(records)
        touched = self.charts.touched_by(records)
        return {chart.patient: self.assess(chart) for chart in self.charts.each(sorted(touched))}

    def assessments(self, patient: str | None = None) -> list[PanelAssessment]:
        """Return one patient's assessments or everyone's, by patient and time."""
        patients = self.charts.patients() if patient is None else [patient]
        return [assessment for chart in self.charts.each(patients) for assessment in self.assess(chart)]

    def assess(self, chart: Chart) -> list[PanelAssessment]:
        """Return the assessments of a chart, oldest first. It need not be one of this ward's own."""
        table = self.table(chart.batch)
        return [table.assessment(row) for row in table.rows_of(chart)]

    def table(self, batch: ChartBatch) -> AssessmentTable:
        """Return the assessments of all the charts of a batch, as columns. The batch keeps the table."""
        from wardwatch.engine.assessment_table import AssessmentTable

        if self not in batch.panels:
            batch.panels[self] = AssessmentTable(
                self.model, self.timeline.table(batch), batch, bedside=self.site.bedside, condition=self.condition
            )
        table: AssessmentTable = batch.panels[self]
        return table

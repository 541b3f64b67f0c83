"""Records in, one assessment per panel out."""

from __future__ import annotations

from collections.abc import Iterable
from hashlib import blake2b
from os import PathLike
from typing import TYPE_CHECKING, Any

from msgspec.structs import astuple, replace

from wardwatch.engine.assessment import Assessment, PanelAssessment
from wardwatch.engine.models.folder import DEFAULT_MODEL, load
from wardwatch.engine.models.model import Model
from wardwatch.engine.records import Record
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.timeline.inputs import is_abnormal
from wardwatch.engine.times import dated

if TYPE_CHECKING:
    from wardwatch.engine.timeline.charts import Chart
    from wardwatch.engine.timeline.panels import Panel


class Ward:
    """Holds every record that it is given, in memory. Use it from one thread at a time."""

    def __init__(self, model: Model | str | PathLike[str] = DEFAULT_MODEL, site: Site | None = None) -> None:
        # These load numpy, which importing the engine must not.
        from wardwatch.engine.timeline.filing import Charts
        from wardwatch.engine.timeline.panels import Timeline

        self.model = model if isinstance(model, Model) else load(model)
        self.charts = Charts(site)
        # Age is always looked up, so that a model without it still declines children.
        self._timeline = Timeline(list(dict.fromkeys(("age", *self.model.inputs))), self.charts.site)

    def add(self, records: Iterable[Record]) -> dict[str, list[PanelAssessment]]:
        """Takes in records, and gives all current assessments of each patient whom they bear on, oldest first.

        Each list replaces the patient's earlier one: a correction or retraction can change or remove assessments.
        """
        records = list(records)
        self.charts.add(records)
        touched = self.charts.touched_by(records)
        return {chart.patient: self.assess(chart) for chart in self.charts.each(sorted(touched))}

    def assessments(self, patient: str | None = None) -> list[PanelAssessment]:
        """One patient's assessments or everyone's, by patient and time."""
        patients = self.charts.patients() if patient is None else [patient]
        return [assessment for chart in self.charts.each(patients) for assessment in self.assess(chart)]

    def assess(self, chart: Chart) -> list[PanelAssessment]:
        return [self._assess(chart, panel) for panel in self._timeline.panels(chart)]

    def _assess(self, chart: Chart, panel: Panel) -> PanelAssessment:
        model = self.model
        answer = model.score_inputs({name: given.value for name, given in panel.inputs.items()})
        if chart.stays.is_outpatient(panel.stay):
            answer = Assessment(model, answer.row, "not_applicable", reason="collected at an outpatient visit")
        for name, last in panel.stale.items():
            if name in answer.missing:
                panel.warnings.append(f"the last {name} is too old to use")
            elif name in answer.imputed and last and is_abnormal(name, last):
                shown = ANALYTES[name].show(last.number)
                panel.warnings.append(
                    f"the last {name} is too old to use; it was abnormal ({shown}), so the risk may be too low"
                )
        if panel.warnings:
            answer = replace(answer, warnings=(*panel.warnings, *answer.warnings))
        # From the panel's first result, so that the id stays while the panel fills and when a value is corrected.
        key = f"{model.name}\n{model.version}\n{panel.first.timestamp()}\n{chart.patient}"
        name = blake2b(key.encode(errors="surrogatepass"), digest_size=16).hexdigest()
        fields: Any = (*astuple(answer), name, chart.patient, panel.stay or None, dated(panel.last), panel.inputs)
        return PanelAssessment(*fields)

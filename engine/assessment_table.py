"""The assessments of a batch of charts, as columns."""

from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b
from math import isnan

import numpy as np
from numpy.typing import NDArray

from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.bedside.columns import BedsideColumns
from wardwatch.engine.bedside.rules import BedsideRules
from wardwatch.engine.eligibility import periods_with
from wardwatch.engine.models.arrays import Objects, objects
from wardwatch.engine.models.model import Model
from wardwatch.engine.records.table import Floats, Mask, Rows
from wardwatch.engine.timeline.charts import Chart, ChartBatch
from wardwatch.engine.timeline.inputs import Input
from wardwatch.engine.timeline.panels import PanelTable
from wardwatch.engine.times import UNDATED, dated, microseconds

_OUTPATIENT = "collected at an outpatient visit"
_BEDSIDE_ONLY = "nothing that the model takes was measured"


class AssessmentTable:
    """One model's assessments of a batch of charts, as `Ward.table` returns them.

    Each array has an entry for each panel, in the order of the charts and then of time. It holds what the field of
    that name does in a `PanelAssessment` or its `Explanation`, with NaN or NaT in place of None among numbers and
    times. `values` and `contributions` have a column for each of the model's inputs. `bedside` has the columns of
    NEWS2 and the critical values.
    """

    def __init__(
        self,
        model: Model,
        panels: PanelTable,
        batch: ChartBatch,
        *,
        bedside: BedsideRules,
        condition: str | None = None,
    ) -> None:
        """With a `condition`, only the stays that have it get a risk."""
        self.model = model
        self.panels = panels
        self.batch = batch
        # The position of each row's chart in the batch.
        self.chart: Rows = panels.groups.patient
        self.values: Floats = np.column_stack([panels.column(name) for name in model.inputs])
        self.trigger: Objects = panels.triggers
        is_outpatient = self._is_outpatient()
        self.bedside = BedsideColumns(bedside, panels, excluded=is_outpatient)
        # A model with a floor takes the bedside inputs, in that its band depends on them.
        has_floor = model.manifest.bedside_floor
        self.is_bedside_only: Mask = ~(panels.is_wanted | has_floor)
        excluded = {_OUTPATIENT: is_outpatient}
        self.is_outside_population: Mask = np.zeros(len(self), dtype=bool)
        if condition:
            self.is_outside_population = self._lacks(condition)
            excluded[f"the model is for patients with {model.analytes[condition].label}"] = self.is_outside_population
        self._scores = scores = model.score_rows(
            self.values,
            age=panels.column("age"),
            excluded=excluded | {_BEDSIDE_ONLY: self.is_bedside_only},
            floor=self.bedside.floor if has_floor else None,
        )
        self.status: Objects = scores.status
        self.reason: Objects = scores.reason
        self.probability: Floats = scores.probability
        self.band: Objects = scores.band
        self.band_raised_from: Objects = scores.band_raised_from
        self.points: Floats = scores.points
        self.rule: Objects = scores.rule
        self.missing: Objects = scores.missing_names
        self.imputed: Objects = scores.imputed_names

    def __len__(self) -> int:
        return len(self.chart)

    def _is_outpatient(self) -> Mask:
        """Mark the panels of outpatient visits. Each run of panels in one stay is looked up once."""
        stay = self.panels.groups.stay
        starts_run = np.ones(len(self), dtype=bool)
        starts_run[1:] = (self.chart[1:] != self.chart[:-1]) | (stay[1:] != stay[:-1])
        runs = zip(self.chart[starts_run].tolist(), stay[starts_run], strict=True)
        by_run = np.array([self.batch.charts[chart].stays.is_outpatient(name) for chart, name in runs], dtype=bool)
        return np.asarray(by_run[np.cumsum(starts_run) - 1])

    def _lacks(self, condition: str) -> Mask:
        """Mark the panels that are not of a stay with a condition."""
        lacks = np.ones(len(self), dtype=bool)
        times = self.panels.groups.last
        for chart in self.batch.charts:
            rows = self.rows_of(chart)
            own = slice(rows.start, rows.stop)
            for first, last in periods_with(condition, chart) if rows else ():
                lacks[own] &= (times[own] < first) | (times[own] > last)
        return lacks

    @cached_property
    def id(self) -> Objects:
        """The ids. Each follows from its panel's first result, so it stays while the panel fills or is corrected."""
        prefix = f"{self.model.name}\n{self.model.version}\n"
        ids = []
        # Panels of different kinds may start at the same instant.
        kinds = np.where(self.trigger == "vitals", " vitals", np.where(self.panels.is_wanted, "", " other labs"))
        for first, kind, patient in zip(self.panels.groups.first.tolist(), kinds.tolist(), self.patient, strict=True):
            key = f"{prefix}{first / 1_000_000}{kind}\n{patient}"
            ids.append(blake2b(key.encode(errors="surrogatepass"), digest_size=16).hexdigest())
        return objects(ids)

    @cached_property
    def patient(self) -> Objects:
        """The patients' ids."""
        return objects(chart.patient for chart in self.batch.charts)[self.chart]

    @cached_property
    def encounter(self) -> Objects:
        """The stays' ids, where they are known."""
        stays = self.panels.groups.stay.copy()
        stays[stays == ""] = None
        return stays

    @cached_property
    def time(self) -> NDArray[np.datetime64]:
        """When each panel's last result was collected, in UTC."""
        last = self.panels.groups.last
        return np.where(last == microseconds(UNDATED), np.datetime64("NaT", "us"), last.astype("datetime64[us]"))

    @cached_property
    def warnings(self) -> Objects:
        """Each row's tuple of warnings: the timeline's, then those about old values, then the model's."""
        warnings = self._scores.warnings.copy()
        for row in np.flatnonzero(self._may_have_warnings).tolist():
            warnings[row] = self._warnings_at(row)
        return warnings

    @cached_property
    def _may_have_warnings(self) -> Mask:
        return self.panels.may_have_warnings()

    def _warnings_at(self, row: int) -> tuple[str, ...]:
        own: tuple[str, ...] = self._scores.warnings[row]
        if not self._may_have_warnings.item(row):
            return own
        return (*self.panels.warnings(row), *self._about_old_values(row), *own)

    def _about_old_values(self, row: int) -> list[str]:
        """Return a warning for each value whose age stops the score, or may have lowered it."""
        warnings = []
        for name, last in self.panels.stale_inputs(row).items():
            analyte = self.model.analytes[name]
            too_old = f"the last {name} is too old to use"
            if name in self.missing[row]:
                warnings.append(too_old)
            elif name in self.imputed[row] and last and analyte.is_abnormal(last.number, last.comparator):
                warnings.append(f"{too_old}; it was abnormal ({analyte.show(last.number)}), so the risk may be too low")
        return warnings

    @property
    def interval(self) -> Floats:
        """A column of lower ends and one of upper ends."""
        return self._scores.interval

    @property
    def next_test(self) -> Objects:
        """The missing input that would narrow each interval most."""
        return self._scores.next_test

    @property
    def scale(self) -> Objects:
        """The scale of each row's baseline and contributions."""
        return self._scores.scale

    @property
    def baseline(self) -> Floats:
        """The reference patient's score."""
        return self._scores.baseline

    @property
    def contributions(self) -> Floats:
        """Each input's effect."""
        return self._scores.contributions

    def drivers(self, most: int = 3) -> Objects:
        """Return each row's tuple of the measured inputs that raise its risk most, in a clinician's words."""
        return self._scores.drivers(most)

    def rows_of(self, chart: Chart) -> range:
        """Return the rows of one of the batch's charts."""
        return self.panels.rows_of(chart)

    def inputs(self, row: int) -> dict[str, Input]:
        """Return the values that stood at one row's time, each with where it came from."""
        return self.panels.inputs(row)

    def assessment(self, row: int) -> PanelAssessment:
        """Return one row as an object."""
        probability, points = _with_none([self.probability.item(row), self.points.item(row)])
        inputs = self.inputs(row)
        return PanelAssessment(
            scored_by=self.model,
            row=_with_none(self.values[row].tolist()),
            status=self.status[row],
            probability=probability,
            band=self.band[row],
            points=points,
            rule=self.rule[row],
            missing=self.missing[row],
            imputed=self.imputed[row],
            warnings=self._warnings_at(row),
            reason=self.reason[row],
            band_raised_from=self.band_raised_from[row],
            id=self.id[row],
            patient=self.patient[row],
            encounter=self.encounter[row],
            time=dated(self.batch.table.times[self.panels.groups.last_collection.item(row)]),
            inputs=inputs,
            trigger=self.trigger[row],
            bedside=self.bedside.findings(row, inputs),
            is_outside_population=self.is_outside_population.item(row),
            is_bedside_only=self.is_bedside_only.item(row),
        )


def _with_none(numbers: Sequence[float]) -> list[float | None]:
    return [None if isnan(number) else number for number in numbers]

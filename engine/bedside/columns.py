"""NEWS2 and the critical values of many panels, as columns."""

from functools import cached_property

import numpy as np

from wardwatch.engine.bedside.findings import NO_FINDINGS, Bedside
from wardwatch.engine.bedside.news2 import INPUTS, SIGNS
from wardwatch.engine.bedside.rules import BedsideRules, Floor
from wardwatch.engine.models.arrays import Objects, distinct_rows, objects, words_at
from wardwatch.engine.records.table import Floats, Mask
from wardwatch.engine.timeline.inputs import Input
from wardwatch.engine.timeline.panels import PanelTable


class BedsideColumns:
    """Each array has an entry for each panel, and holds what the field of a `Bedside` or its `News2` does.

    The panels must have the rules' inputs beside their own. Children's panels, and the `excluded`, show nothing.
    """

    def __init__(self, rules: BedsideRules, panels: PanelTable, excluded: Mask) -> None:
        self._rules = rules
        self._panels = panels
        self._applies = ~(excluded | rules.excludes_age(panels.column("age")))

    @cached_property
    def floor(self) -> Floor:
        """The floor under each panel's band."""
        values = {name: self._panels.column(name) for name in self._rules.names}
        return self._rules.floor(values, {name: self._panels.bounds(name) for name in self._rules.critical_names})

    @cached_property
    def _is_unknown(self) -> Mask:
        return np.isnan(np.column_stack([self._panels.column(name) for name in SIGNS]))

    @cached_property
    def _is_missing(self) -> Mask:
        """A sign whose newest value cannot be read keeps its older points, but must not make the patient look well."""
        if not self._has_news2.any():
            return self._is_unknown
        return self._is_unknown | np.column_stack([self._panels.has_newer_refusal(name) for name in SIGNS])

    @cached_property
    def _has_news2(self) -> Mask:
        return np.asarray(self._applies & ~self._is_unknown.all(axis=1))

    @cached_property
    def news2(self) -> Floats:
        """The points, with NaN where there are none."""
        return np.where(self._has_news2, self.floor.news2_points, np.nan)

    @cached_property
    def news2_band(self) -> Objects:
        """The band of NEWS2, which is None for a lower bound that calls for no response."""
        bands = words_at((response.band for response in self._rules.chart.responses), self.floor.news2_response)
        bands[~self._has_news2 | (self._is_missing.any(axis=1) & (bands == "low"))] = None
        return bands

    @cached_property
    def news2_missing(self) -> Objects:
        """The tuple of the signs whose lack makes NEWS2 a lower bound."""
        return _marked_names(SIGNS, self._is_missing & self._has_news2[:, None])

    @cached_property
    def critical(self) -> Objects:
        """The tuple of the inputs that are past a critical limit."""
        names = tuple(limit.name for limit in self._rules.limits)
        is_passed = np.array(self.floor.passed, dtype=bool).reshape(len(names), len(self._panels)).T
        return _marked_names(names, is_passed & self._applies[:, None])

    def findings(self, row: int, model_inputs: dict[str, Input]) -> Bedside:
        """Return one row as an object. The model's own inputs may be artefacts too."""
        if not self._applies.item(row):
            return NO_FINDINGS
        critical = self.critical[row]
        has_news2 = self._has_news2.item(row)
        # Only an alert needs a lab that is inside its limits, to see a recovery. Most files would pay for nothing.
        labs = self._rules.critical_names if self._panels.beside_starts else critical
        # A live ward shows the chosen SpO2 scale even before there are vital signs.
        names = (*INPUTS, *labs) if has_news2 or self._panels.beside_starts else labs
        inputs = self._panels.inputs_named(row, names) if names else {}
        unconfirmed = self._panels.unconfirmed(row, model_inputs | inputs)
        news2 = self._rules.news2(inputs, self.news2_missing[row]) if has_news2 else None
        return Bedside(news2=news2, critical=critical, inputs=inputs, unconfirmed=unconfirmed)


def _marked_names(names: tuple[str, ...], marks: Mask) -> Objects:
    patterns, positions = distinct_rows(marks)
    by_pattern = (tuple(name for name, is_marked in zip(names, each, strict=True) if is_marked) for each in patterns)
    return objects(by_pattern)[positions]

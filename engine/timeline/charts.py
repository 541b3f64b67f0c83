"""Each patient's checked view of what has been received. No model is involved yet."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np

from wardwatch.engine.records import Patient, Stay
from wardwatch.engine.records.table import Mask, Rows
from wardwatch.engine.timeline.periods import Draws
from wardwatch.engine.timeline.readings import Reading, ReadingTable
from wardwatch.engine.timeline.stays import Stays
from wardwatch.engine.times import UNDATED


@dataclass(eq=False)
class ChartBatch:
    """The charts of some patients, who share one table of readings so that they are checked and scored together."""

    table: ReadingTable
    # For each reading, its patient's position in `charts`.
    patient: Rows
    charts: list["Chart"] = field(default_factory=list)
    # What each timeline has made of the whole batch, so that the charts can be asked for their panels one by one.
    panels: dict[object, Any] = field(default_factory=dict)

    def __iter__(self) -> Iterator["Chart"]:
        return iter(self.charts)

    @cached_property
    def _by_patient(self) -> tuple[Rows, Rows]:
        order = np.argsort(self.patient, kind="stable")
        return order, np.concatenate(([0], np.cumsum(np.bincount(self.patient))))

    @cached_property
    def is_lab(self) -> Mask:
        return self.table.of_kind("lab")

    @cached_property
    def _lab_collections(self) -> list[list[int]]:
        """For each chart, the collections that have a lab on the timeline, oldest first."""
        rows = np.flatnonzero(self.is_lab & self.table.on_timeline())
        rows = rows[np.argsort(self.table.time[rows], kind="stable")]
        collections = self.table.collection[rows]
        firsts = np.sort(np.unique(collections, return_index=True)[1])
        by_chart: list[list[int]] = [[] for _ in self.charts]
        for patient, collection in zip(self.patient[rows[firsts]].tolist(), collections[firsts].tolist(), strict=True):
            by_chart[patient].append(collection)
        return by_chart

    def lab_draws_of(self, patient: int) -> list[tuple[datetime, str]]:
        """Return when a patient's labs were collected, oldest first, each time with the stay that it lies in."""
        return [(self.table.times[each], self.table.stays[each]) for each in self._lab_collections[patient]]

    @cached_property
    def is_measurement(self) -> Mask:
        return self.table.of_kind("lab", "vital")

    def rows_of(self, patient: int) -> Rows:
        """Return the rows of the patient at a position in `charts`."""
        order, starts = self._by_patient
        return order[starts[patient] : starts[patient + 1]] if patient + 1 < len(starts) else order[:0]

    def draws_of(self, patient: int, usable: Mask) -> set[tuple[datetime, str]]:
        """Return the time of each of a patient's usable measurements, with the stay that it names."""
        rows = self.rows_of(patient)
        table = self.table
        collections = set(table.collection[rows[usable[rows]]].tolist())
        draws = {(table.times[each], table.results.collections[each].encounter) for each in collections}
        return {draw for draw in draws if draw[0] != UNDATED}


@dataclass(eq=False)
class Chart:
    """All that is known of one patient. Its readings become objects only when they are asked for."""

    batch: ChartBatch
    # Its position in the batch.
    position: int
    patient: str
    # More than one only if the feed gave different details and no way to tell which are later.
    details: list[Patient]
    stays: Stays
    # When its measurements were collected.
    draws: Draws = field(default_factory=Draws)
    # The patient whose chart now holds this one's results and stays.
    merged_into: str = ""
    # The records that were merged into this one, directly or not.
    merged_from: tuple[str, ...] = ()
    # Where the feed contradicts itself about who this is, or whether they are here.
    conflicts: list[str] = field(default_factory=list)

    @cached_property
    def readings(self) -> list[Reading]:
        """Every version of every result, with its verdict."""
        return self.batch.table.readings(self.batch.rows_of(self.position))

    @cached_property
    def labs(self) -> list[Reading]:
        """The labs on the timeline, oldest first."""
        return [each for each in self._timeline if each.analyte and each.analyte.kind == "lab"]

    @cached_property
    def others(self) -> list[Reading]:
        """The vital signs, conditions and other readings on the timeline, oldest first."""
        return [each for each in self._timeline if each.analyte and each.analyte.kind != "lab"]

    @cached_property
    def _timeline(self) -> list[Reading]:
        return sorted((each for each in self.readings if each.on_timeline), key=lambda each: each.time)

    def readings_of(self, name: str) -> list[Reading]:
        """Return every version of one input's results."""
        table = self.batch.table
        rows = self.batch.rows_of(self.position)
        is_named = np.array([each is not None and each.name == name for each in table.analytes], dtype=bool)
        return table.readings(rows[is_named[table.analyte[rows]]])

    @property
    def frame(self) -> list[Patient | Stay]:
        """Its records other than results."""
        return [*self.details, *self.stays.records]

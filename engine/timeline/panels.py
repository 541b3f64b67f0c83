"""The timeline: finds each patient's panels of labs or sets of vital signs, and the inputs that stood at each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from math import isnan
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from wardwatch.engine.bedside.findings import Unconfirmed
from wardwatch.engine.models.arrays import objects
from wardwatch.engine.records.table import Floats, Mask, Rows
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.artefacts import doubt_about
from wardwatch.engine.timeline.charts import Chart, ChartBatch
from wardwatch.engine.timeline.derived_labs import add_derived_labs
from wardwatch.engine.timeline.inputs import Input
from wardwatch.engine.timeline.lookup import Lookup
from wardwatch.engine.timeline.series import NONE, Series
from wardwatch.engine.timeline.slots import FOR_EVER, Slots, in_microseconds
from wardwatch.engine.timeline.traits import Traits
from wardwatch.engine.timeline.triggers import Trigger, group_series, starting_panels
from wardwatch.engine.times import UNDATED, microseconds


class Panel(Struct, gc=False):
    """One panel of labs or set of vital signs, with the inputs that stood at its time."""

    # The times of its first and last result. With the patient and the trigger, `first` identifies it.
    first: datetime
    last: datetime
    trigger: Literal["labs", "vitals"]
    stay: str
    inputs: dict[str, Input]
    warnings: list[str]
    # The inputs whose last value is too old to use, each with the last that a panel did use, if any.
    stale: dict[str, Input | None]
    # The labs or vital signs that this panel itself holds, even if refused.
    drawn: list[str]


class Timeline:
    """Finds the moments at which to assess a patient, each with whichever of the inputs `names` are known by then.

    `trigger` says what starts an assessment: a panel with a lab among `names`, a set with a vital sign among them, or
    both. The inputs `beside` are looked up as well, and with `beside_starts` each of their measurements is in a panel.
    Raises UnknownInputError if the site does not know one of the names.
    """

    def __init__(
        self,
        names: Sequence[str],
        site: Site,
        trigger: Trigger = "labs",
        *,
        beside: Sequence[str] = (),
        beside_starts: bool = False,
    ) -> None:
        self.site = site
        self.trigger = trigger
        self.slots = Slots(names, site, beside)
        self.beside_starts = beside_starts
        self.names = self.slots.wanted
        # In microseconds.
        self.panel_span = in_microseconds(site.windows.panel_hours)

    def table(self, batch: ChartBatch) -> "PanelTable":
        """Return the panels of all the charts of a batch."""
        if self not in batch.panels:
            batch.panels[self] = PanelTable(self, batch)
        table: PanelTable = batch.panels[self]
        return table

    def panels(self, chart: Chart) -> Iterator[Panel]:
        """Yield one chart's panels, oldest first."""
        table = self.table(chart.batch)
        return map(table.panel, table.rows_of(chart))


class PanelTable:
    """The panels of a batch, in order of patient and time. A matrix has a row for each, and a column for each slot."""

    def __init__(self, timeline: Timeline, batch: ChartBatch) -> None:
        self._batch = batch
        self.beside_starts = timeline.beside_starts
        self._slots = slots = timeline.slots
        self.series = series = Series(batch, slots)
        self.groupings = group_series(series, slots, batch.table, panel_span=timeline.panel_span)
        series.keep_preferred()
        add_derived_labs(series, self.groupings, slots)
        started = starting_panels(self.groupings, series, slots, timeline.trigger, beside_starts=timeline.beside_starts)
        self.groups = started.groups
        self.drawn = started.drawn
        # Whether the wanted inputs start each panel, and not only those beside them.
        self.is_wanted = started.is_wanted
        self._is_of_vitals = started.is_of_vitals
        self._lookup = Lookup(series, self.groups, slots, timeline.site.zone)
        # In canonical units, with NaN for what is not known.
        self.values: Floats = series.at(series.rows.value, self._lookup.used, default=np.nan)
        self._traits = Traits(
            values=self.values,
            used=self._lookup.used,
            series=series,
            panels=self.groups,
            slots=slots,
            batch=batch,
            site=timeline.site,
        )
        # The panels whose inputs have been made, each with an entry for each slot.
        self._inputs: dict[int, list[Input | None]] = {}

    def __len__(self) -> int:
        return len(self.groups)

    @property
    def stale(self) -> Mask:
        """Mark the labs and vital signs whose last value is too old to use."""
        return self._lookup.stale

    @cached_property
    def triggers(self) -> NDArray[np.object_]:
        """What started each panel: `labs` or `vitals`."""
        return np.array(["labs", "vitals"], dtype=object)[self._is_of_vitals.astype(np.intp)]

    def column(self, name: str) -> Floats:
        """Return one input's value at each panel."""
        return self.values[:, self._slots.of[name]]

    def bounds(self, name: str) -> Rows:
        """Return the direction of one input's value at each panel, which is 0 unless it is a bound."""
        return self.series.at(self.series.rows.direction, self._lookup.used[:, self._slots.of[name]], default=0)

    def has_newer_refusal(self, name: str) -> Mask:
        """Mark the panels at which one input's newest value was refused, so that any value in use is an older one."""
        slot = self._slots.of[name]
        times = self.series.rows.time
        refused_at = self.series.at(times, self._lookup.refused[:, slot], default=-FOR_EVER)
        return np.asarray(refused_at > self.series.at(times, self._lookup.newest[:, slot], default=-FOR_EVER))

    def rows_of(self, chart: Chart) -> range:
        """Return the rows of one of the batch's charts."""
        return range(self._first_rows[chart.position], self._first_rows[chart.position + 1])

    @cached_property
    def _first_rows(self) -> list[int]:
        first_rows: list[int] = self.groups.patient.searchsorted(np.arange(len(self._batch.charts) + 1)).tolist()
        return first_rows

    def panel(self, row: int) -> Panel:
        """Return one row as an object."""
        times = self._batch.table.times
        return Panel(
            first=times[self.groups.first_collection.item(row)],
            last=times[self.groups.last_collection.item(row)],
            trigger=self.triggers[row],
            stay=self.groups.stay[row],
            inputs=self.inputs(row),
            warnings=self.warnings(row),
            stale=self.stale_inputs(row),
            drawn=[self._slots.analytes[slot].name for slot in _marked(self.drawn[row])],
        )

    def inputs(self, row: int) -> dict[str, Input]:
        """Return the wanted inputs that are known at a panel."""
        return {name: given for name, given in zip(self._slots.wanted, self._inputs_at(row), strict=False) if given}

    def inputs_named(self, row: int, names: Iterable[str]) -> dict[str, Input]:
        """Return those of some inputs, wanted or beside them, that are known at a panel."""
        made = self._inputs_at(row)
        values = self.values[row].tolist()
        slots = ((name, self._slots.of[name]) for name in names)
        return {name: made[slot] or self.input(row, slot) for name, slot in slots if not isnan(values[slot])}

    def _inputs_at(self, row: int) -> list[Input | None]:
        if row not in self._inputs:
            # Whoever asks for one of a patient's panels nearly always goes on to the later ones.
            self.make_inputs(range(row, self._first_rows[self.groups.patient.item(row) + 1]))
        return self._inputs[row]

    def make_inputs(self, rows: range) -> None:
        """Make the inputs of a run of panels at once, which is quicker than one panel at a time."""
        own = slice(rows.start, rows.stop)
        used = self._lookup.used[own]
        is_known = ~np.isnan(self.values[own]) & (
            self._slots.is_wanted | (self._slots.is_beside & self._slots.is_vital)
        )
        is_newest_measurement = is_known & self._slots.is_measurement & (used == self._lookup.newest[own])
        inputs = np.full(used.shape, None, dtype=object)
        inputs[is_newest_measurement] = objects(self.series.inputs(used[is_newest_measurement].tolist()))
        positions, slots = (is_known & ~is_newest_measurement).nonzero()
        for position, slot in zip(positions.tolist(), slots.tolist(), strict=True):
            inputs[position, slot] = self.input(rows[position], slot)
        self._inputs.update(zip(rows, inputs.tolist(), strict=True))

    def unconfirmed(self, row: int, inputs: Mapping[str, Input]) -> dict[str, Unconfirmed]:
        """Return those of a panel's inputs that may be a monitor's artefacts."""
        found = {}
        for name in (name for name, given in inputs.items() if given.preliminary):
            slot = self._slots.of[name]
            used = self._lookup.used.item(row, slot)
            oldest = self._lookup.oldest(row, slot)
            analyte = self._slots.analytes[slot]
            if doubt := doubt_about(self.series, used, analyte, oldest=oldest, at=self.groups.last.item(row)):
                found[name] = doubt
        return found

    def input(self, row: int, slot: int) -> Input:
        """Return a known value with where it came from."""
        if not self._slots.is_measurement.item(slot):
            return self._traits.input(row, slot)
        used = self._lookup.used.item(row, slot)
        newest = self._lookup.newest.item(row, slot)
        return self.series.input(used) if used == newest else self.series.kept_input(used, newest)

    def stale_inputs(self, row: int) -> dict[str, Input | None]:
        """Return the inputs that are too old for a panel, each with the last value that a panel did use."""
        names = self._slots.wanted
        stale = {}
        for slot in _marked(self.stale[row, : len(names)]):
            last_use = self._lookup.last_use(row, slot)
            stale[names[slot]] = None if last_use is None else self.input(last_use, slot)
        return stale

    def may_have_warnings(self) -> Mask:
        """Mark the panels for which `warnings` or `stale_inputs` may give anything."""
        pairs = zip(self._batch.charts, self._traits.people, strict=True)
        by_patient = np.array([bool(chart.conflicts or person.warnings) for chart, person in pairs], dtype=bool)
        return np.asarray(self._may_need_warning.any(axis=1) | by_patient[self.groups.patient])

    def warnings(self, row: int) -> list[str]:
        """Return what a reader should know about a panel's patient and inputs."""
        patient = self.groups.patient.item(row)
        warnings = [*self._batch.charts[patient].conflicts, *self._traits.people[patient].warnings]
        for slot in _marked(self._may_need_warning[row]):
            given = None if isnan(self.values.item(row, slot)) else self.input(row, slot)
            if given:
                warnings += (note for note in given.notes if note not in warnings)
            if refusal := self._about_refusal(row, slot, given):
                warnings.append(refusal)
        return warnings

    @cached_property
    def _may_need_warning(self) -> Mask:
        """Mark the wanted inputs that may have a note, a refusal or an old value to tell of."""
        slots = self._slots
        lookup = self._lookup
        marked = self.series.at(self.series.with_notes(), lookup.used, default=False)
        marked |= (lookup.refused != NONE) | (lookup.used != lookup.newest)
        for derivation in slots.other_derivations:
            sources = [slots.of[name] for name in derivation.sources]
            marked[:, slots.of[derivation.target]] |= marked[:, sources].any(axis=1)
        return np.asarray(marked[:, : len(slots.wanted)])

    def _about_refusal(self, row: int, slot: int, given: Input | None) -> str:
        """Return the warning about an input's newest refused value, or "" if there is none that matters."""
        refused = self._lookup.refused.item(row, slot)
        if refused == NONE:
            return ""
        refused_at = self.series.rows.time.item(refused)
        warning = f"{self._slots.wanted[slot]} was refused: {self.series.why_refused(refused)}"
        if given is None:
            is_too_old = self._slots.is_measurement[slot] and refused_at < self._lookup.oldest(row, slot)
            return "" if is_too_old else warning
        used_at = microseconds(given.time or UNDATED)
        if refused_at < used_at:
            return ""
        return f"a newer {warning}" if refused_at > used_at else f"another {warning}"


def _marked(mask: Mask) -> list[int]:
    positions: list[int] = mask.nonzero()[0].tolist()
    return positions

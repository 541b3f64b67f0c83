"""The timeline: groups each patient's labs into panels, and looks up the inputs that stood at each."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
from msgspec import Struct

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records.table import Floats, Mask, Rows
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.derivations import DERIVATIONS
from wardwatch.engine.timeline.charts import Chart, ChartBatch
from wardwatch.engine.timeline.demographics import day_number, demographics_of
from wardwatch.engine.timeline.grouping import Groups, PanelDerivations, group_into_panels
from wardwatch.engine.timeline.inputs import Input, derived, stated
from wardwatch.engine.timeline.series import NONE, Series
from wardwatch.engine.times import UNDATED, dated, microseconds, span

# Longer than any two times lie apart.
_FOR_EVER = 2**60
_YEARS_IN_DAY_NUMBER = 10_000


class Panel(Struct, gc=False):
    """One panel, with the inputs that stood at its time."""

    first: datetime
    last: datetime
    stay: str
    inputs: dict[str, Input]
    warnings: list[str]
    # The inputs whose last value is too old to use, each with the last that a panel did use, if any.
    stale: dict[str, Input | None]
    # The labs that this panel itself holds, even if refused.
    drawn: list[str]


class Timeline:
    """Finds the panels that hold any of the labs among `names`, each with whichever of `names` are known by then."""

    def __init__(self, names: Sequence[str], site: Site) -> None:
        self.site = site
        # The labs come last, so that a panel's warnings start with those about the person.
        self.names = sorted(names, key=lambda name: site.analytes[name].kind == "lab")
        self.derivations = [DERIVATIONS[name] for name in self.names if name in DERIVATIONS]
        sources = (source for derivation in self.derivations for source in derivation.sources)
        # A position in this list is called a slot. The first are those of `names`.
        self.analytes = [site.analytes[name] for name in dict.fromkeys((*self.names, *sources))]
        self.slots = {analyte.name: slot for slot, analyte in enumerate(self.analytes)}
        self.panel_span = _in_microseconds(site.windows.panel_hours)
        self.lifetimes = np.array(
            [_FOR_EVER if hours is None else _in_microseconds(hours) for hours in map(site.window_hours, self.analytes)]
        )
        self.is_lab = self._of_kind("lab")
        self.is_measurement = self._of_kind("lab", "vital")
        self.is_condition = self._of_kind("condition")
        self.is_flag = self._of_kind("condition", "symptom")

    def _of_kind(self, *kinds: str) -> Mask:
        return np.array([analyte.kind in kinds for analyte in self.analytes])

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
    """The panels of a batch, in order of patient and time. Each matrix has a row a panel, and a column a slot."""

    def __init__(self, timeline: Timeline, batch: ChartBatch) -> None:
        self._timeline = timeline
        self._batch = batch
        self._series = series = Series(batch, timeline.analytes)
        groups = group_into_panels(
            series.rows.take(timeline.is_lab[series.rows.slot]), timeline.panel_span, batch.table
        )
        series.keep_preferred()
        self._derive_labs(groups)
        self.groups, self.drawn, self._newest, self._refused = self._look_up(groups)
        self._oldest = self.groups.last[:, None] - timeline.lifetimes
        # The series' row behind each input.
        self._used = self._usable()
        self.stale: Mask = (self._newest != NONE) & (self._used == NONE) & timeline.is_measurement
        self.stale &= ~self._is_recent(self._refused)
        # In canonical units, with NaN for what is not known.
        self.values: Floats = np.append(series.rows.value, np.nan)[self._used]
        self._people = [demographics_of(chart.details, timeline.site.zone) for chart in batch.charts]
        self._fill_in_age()
        self._fill_in_sex()
        self._fill_in_conditions()

    def __len__(self) -> int:
        return len(self.groups)

    def _derive_labs(self, groups: Groups) -> None:
        labs = [each for each in self._timeline.derivations if ANALYTES[each.target].kind == "lab"]
        if labs and len(groups):
            derivations = PanelDerivations(self._series, groups)
            if parts := [part for each in labs for part in derivations.rows_for(each) if len(part.time)]:
                self._series.add_derived(parts)

    def _look_up(self, groups: Groups) -> tuple[Groups, Mask, Rows, Rows]:
        """Return the panels that hold a wanted lab, the labs that each holds, and its newest valid and refused rows."""
        timeline, rows = self._timeline, self._series.rows
        panel = groups.first_at_or_after(rows)
        is_valid = ~np.isnan(rows.value)
        valid = groups.newest(panel, rows, is_valid, len(timeline.analytes))
        refused = groups.newest(panel, rows, ~is_valid, len(timeline.analytes))
        drawn = ((valid != NONE) | (refused != NONE)) & timeline.is_lab
        drawn[:, len(timeline.names) :] = False
        kept = np.flatnonzero(drawn.any(axis=1))
        own_rows_start = np.searchsorted(rows.patient, groups.patient[kept])[:, None]

        def as_of(newest: Rows) -> Rows:
            """The rows are in order, so the newest up to a panel is the highest, unless it is an earlier patient's."""
            so_far = np.maximum.accumulate(newest, axis=0)[kept]
            return np.where(so_far >= own_rows_start, so_far, NONE)

        return groups.take(kept), drawn[kept], as_of(valid), as_of(refused)

    def _is_recent(self, rows: Rows) -> Mask:
        times = np.append(self._series.rows.time, -2 * _FOR_EVER)[rows]
        return np.asarray(times >= self._oldest)

    def _usable(self) -> Rows:
        """Return the newest rows, without those that are too old or have ended, and with bounds giving way."""
        series, timeline = self._series, self._timeline
        used = np.where(self._is_recent(self._newest), self._newest, NONE)
        is_bound = np.append(series.rows.direction != 0, False)[used] & timeline.is_measurement
        for panel, slot in np.argwhere(is_bound).tolist():
            used[panel, slot] = series.most_telling(used[panel, slot], self._oldest[panel, slot])
        if timeline.is_flag.any():
            may_have_ended = np.append(series.marked("until"), False)[used] & timeline.is_flag
            for panel, slot in np.argwhere(may_have_ended).tolist():
                used[panel, slot] = self._not_ended(used[panel, slot], panel, self._oldest[panel, slot])
        return used

    def _not_ended(self, row: int, panel: int, oldest: int) -> int:
        series = self._series
        while row != NONE and series.rows.time[row] >= oldest:
            until = series.test_of(series.rows.reading[row]).until
            try:
                if not until or microseconds(span(str(until), self._timeline.site.zone)[1]) >= self.groups.last[panel]:
                    return row
            except InvalidValueError:
                pass
            row = series.earlier[row]
        return NONE

    def _fill_in_age(self) -> None:
        """Take the age from the date of birth, or else from the age that was last given and the years since."""
        slot = self._timeline.slots.get("age")
        if slot is None:
            return
        analyte, patient, zone = ANALYTES["age"], self.groups.patient, self._timeline.site.zone
        given = self._used[:, slot]
        age = self.values[:, slot]
        if (given != NONE).any():
            given_on = _day_numbers(self._series.rows.time[given])
            years_since = (_day_numbers(self.groups.last) - given_on) // _YEARS_IN_DAY_NUMBER
            is_dated = self._series.rows.time[given] != microseconds(UNDATED)
            age = np.minimum(age + years_since * is_dated, analyte.high)
        age[np.array([person.is_contradictory for person in self._people], dtype=bool)[patient]] = np.nan
        born = np.array([day_number(person.born) if person.born else 0 for person in self._people], dtype=int)[patient]
        self._has_birth_date = (born != 0) & (self.groups.last != microseconds(UNDATED))
        if len(rows := np.flatnonzero(self._has_birth_date)):
            times = self._batch.table.times
            days = [day_number(times[each].astimezone(zone)) for each in self.groups.last_collection[rows].tolist()]
            years = (np.array(days) - born[rows]) // _YEARS_IN_DAY_NUMBER
            age[rows] = np.where((analyte.low <= years) & (years <= analyte.high), years, np.nan)
        self.values[:, slot] = age

    def _fill_in_sex(self) -> None:
        slot = self._timeline.slots.get("sex")
        if slot is None:
            return
        people, patient = self._people, self.groups.patient
        is_settled = np.array([each.sex is not None or each.is_contradictory for each in people], dtype=bool)[patient]
        registered = np.array([each.sex for each in people], dtype=float)[patient]
        self.values[is_settled, slot] = registered[is_settled]
        self._used[is_settled, slot] = NONE

    def _fill_in_conditions(self) -> None:
        timeline = self._timeline
        if timeline.site.complete_problem_list:
            self.values[np.isnan(self.values) & timeline.is_condition] = 0
        for derivation in timeline.derivations:
            slot = timeline.slots[derivation.target]
            if not timeline.is_lab[slot]:
                count, is_settled = derivation.apply(
                    *(self.values[:, timeline.slots[name]] for name in derivation.sources)
                )
                self.values[:, slot] = np.where((self._used[:, slot] == NONE) & is_settled, count, self.values[:, slot])

    def column(self, name: str) -> Floats:
        """Return one input's value at each panel."""
        return self.values[:, self._timeline.slots[name]]

    def rows_of(self, chart: Chart) -> range:
        return range(self._starts[chart.position], self._starts[chart.position + 1])

    @cached_property
    def _starts(self) -> list[int]:
        starts: list[int] = np.searchsorted(self.groups.patient, np.arange(len(self._batch.charts) + 1)).tolist()
        return starts

    @cached_property
    def _needs_words(self) -> Mask:
        """Mark the inputs that may have a note or a refusal to tell of."""
        has_notes = np.append(self._series.with_notes(), False)
        needs_words = has_notes[self._used] | (self._refused != NONE) | (self._used != self._newest)
        for derivation in self._timeline.derivations:
            slots = self._timeline.slots
            if not self._timeline.is_lab[slots[derivation.target]]:
                of_sources = needs_words[:, [slots[name] for name in derivation.sources]]
                needs_words[:, slots[derivation.target]] |= of_sources.any(axis=1)
        return np.asarray(needs_words[:, : len(self._timeline.names)])

    def may_have_warnings(self) -> Mask:
        """Mark the panels for which `warnings` or `stale_inputs` may give anything."""
        pairs = zip(self._batch.charts, self._people, strict=True)
        by_patient = np.array([bool(chart.conflicts or person.warnings) for chart, person in pairs], dtype=bool)
        return np.asarray(self._needs_words.any(axis=1) | by_patient[self.groups.patient])

    def panel(self, row: int) -> Panel:
        """Return one row as an object."""
        names = self._timeline.names
        times = self._batch.table.times
        known = [slot for slot, value in enumerate(self.values[row, : len(names)].tolist()) if value == value]
        return Panel(
            first=times[self.groups.first_collection[row]],
            last=times[self.groups.last_collection[row]],
            stay=self.groups.stay[row],
            inputs={names[slot]: self.input(row, slot) for slot in known},
            warnings=self.warnings(row),
            stale=self.stale_inputs(row),
            drawn=[names[slot] for slot in self.drawn[row].nonzero()[0].tolist()],
        )

    def input(self, row: int, slot: int) -> Input:
        """Return a known value with where it came from."""
        analyte = self._timeline.analytes[slot]
        used = self._used.item(row, slot)
        if analyte.kind in ("lab", "vital"):
            newest = self._newest.item(row, slot)
            return self._series.input(used) if used == newest else self._series.kept_input(used, newest)
        value = self.values.item(row, slot)
        from_patient = f"Patient/{self._batch.charts[self.groups.patient[row]].patient}"
        if analyte.name == "age" and self._has_birth_date[row]:
            return stated(
                analyte, value, dated(self._batch.table.times[self.groups.last_collection[row]]), from_patient
            )
        if analyte.name == "age":
            given = self._series.input(used)
            return Input(value, analyte.unit, given.time, given.source, given.comparator)
        if used != NONE:
            return self._series.input(used)
        if analyte.name in DERIVATIONS:
            derivation = DERIVATIONS[analyte.name]
            slots = (self._timeline.slots[name] for name in derivation.sources)
            return derived(derivation, value, [self.input(row, each) for each in slots if self.values[row, each] >= 0])
        return stated(analyte, value, None, from_patient if analyte.name == "sex" else "not on the problem list")

    def warnings(self, row: int) -> list[str]:
        """Return what a reader should know about a panel's patient and inputs."""
        patient = self.groups.patient[row]
        warnings = [*self._batch.charts[patient].conflicts, *self._people[patient].warnings]
        for slot in self._needs_words[row].nonzero()[0].tolist():
            given = self.input(row, slot) if self.values[row, slot] == self.values[row, slot] else None
            warnings += (note for note in (given.notes if given else ()) if note not in warnings)
            if self._refused[row, slot] != NONE:
                warnings += self._about_refusal(row, slot, given)
        return warnings

    def _about_refusal(self, row: int, slot: int, given: Input | None) -> list[str]:
        refused = self._refused[row, slot]
        refused_at = self._series.rows.time[refused]
        said = f"{self._timeline.names[slot]} was refused: {self._series.why_refused(refused)}"
        if given is None:
            is_too_old = self._timeline.is_measurement[slot] and refused_at < self._oldest[row, slot]
            return [] if is_too_old else [said]
        used_at = microseconds(given.time or UNDATED)
        return [] if refused_at < used_at else [f"{'a newer' if refused_at > used_at else 'another'} {said}"]

    def stale_inputs(self, row: int) -> dict[str, Input | None]:
        """Return the inputs that are too old for a panel, each with the last value that a panel did use."""
        names = self._timeline.names
        stale = {}
        for slot in self.stale[row, : len(names)].nonzero()[0].tolist():
            last = self._last_used[row, slot]
            is_own = last != NONE and self.groups.patient[last] == self.groups.patient[row]
            stale[names[slot]] = self.input(last, slot) if is_own else None
        return stale

    @cached_property
    def _last_used(self) -> Rows:
        """For each input, the last panel so far that had a value for it."""
        return np.maximum.accumulate(np.where(self._used != NONE, np.arange(len(self))[:, None], NONE), axis=0)


def _in_microseconds(hours: float) -> int:
    return timedelta(hours=hours) // timedelta.resolution


def _day_numbers(times: np.ndarray) -> Rows:
    """Return `day_number` of each time's date in UTC."""
    days = times.astype("datetime64[us]").astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    years, month = np.divmod(months.astype(np.intp), 12)
    return np.asarray((years + 1970) * 10_000 + (month + 1) * 100 + (days - months).astype(np.intp) + 1)

"""Finds the value of each input that stands at each panel: the newest valid one, unless it is too old or has ended."""

from datetime import tzinfo
from functools import cached_property

import numpy as np

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records.table import Mask, Rows
from wardwatch.engine.timeline.grouping import Groups
from wardwatch.engine.timeline.series import NONE, Series
from wardwatch.engine.timeline.slots import FOR_EVER, Slots
from wardwatch.engine.times import from_microseconds, microseconds, span


class Lookup:
    """Matrices with a row for each panel and a column for each slot. They hold rows of the series, or NONE."""

    def __init__(self, series: Series, panels: Groups, slots: Slots, zone: tzinfo) -> None:
        self._series = series
        self._panels = panels
        self._slots = slots
        self._zone = zone
        is_refused = np.isnan(series.rows.value)
        # The newest valid and the newest refused value up to the panel's time, however old.
        self.newest = self._as_of(~is_refused)
        self.refused = self._as_of(is_refused)
        for slot, analyte in enumerate(slots.analytes):
            if analyte.ends_with_stay:
                self._forget_earlier_stays(self.newest[:, slot])
                self._forget_earlier_stays(self.refused[:, slot])
        # The value that an assessment uses.
        self.used = np.where(self._is_recent(self.newest), self.newest, NONE)
        self._keep_values_that_bounds_agree_with()
        self._pass_over_ended_conditions()

    def oldest(self, panel: int, slot: int) -> int:
        """Return the earliest time of a value that a panel may use."""
        return int(self._panels.last[panel] - self._slots.windows[slot])

    @cached_property
    def stale(self) -> Mask:
        """Mark the measurements whose last value is too old, with no recent refusal to tell of in its place."""
        is_stale = (self.newest != self.used) & (self.used == NONE) & self._slots.is_measurement
        return np.asarray(is_stale & ~self._is_recent(self.refused) if is_stale.any() else is_stale)

    def last_use(self, panel: int, slot: int) -> int | None:
        """Return the patient's last panel so far that had a value for an input, or None if none had."""
        last = self._last_uses.item(panel, slot)
        return last if last != NONE and self._panels.patient[last] == self._panels.patient[panel] else None

    @cached_property
    def _last_uses(self) -> Rows:
        panels = np.arange(len(self._panels))[:, None]
        return np.maximum.accumulate(np.where(self.used != NONE, panels, NONE), axis=0)

    def _as_of(self, among: Mask) -> Rows:
        """Return the newest of the marked rows up to each panel."""
        rows = self._series.rows
        if not among.any():
            return np.broadcast_to(NONE, (len(self._panels), len(self._slots)))
        # The rows are in order, so the newest is the highest so far, unless that is an earlier patient's.
        newest = self._panels.newest(rows, among, len(self._slots))
        np.maximum.accumulate(newest, axis=0, out=newest)
        first_own_row = rows.patient.searchsorted(self._panels.patient)
        newest[newest < first_own_row[:, None]] = NONE
        return newest

    def _forget_earlier_stays(self, rows: Rows) -> None:
        """Take out of one input's column the rows that are from before the patient last left hospital."""
        panels = self._panels
        for panel in np.flatnonzero(rows != NONE).tolist():
            time = from_microseconds(panels.last.item(panel))
            if not self._series.is_in_stay(rows.item(panel), panels.stay[panel], time):
                rows[panel] = NONE

    def _is_recent(self, rows: Rows) -> Mask:
        usable_until = self._series.rows.time + self._slots.windows[self._series.rows.slot]
        return np.asarray(self._series.at(usable_until, rows, default=-FOR_EVER) >= self._panels.last[:, None])

    def _entries_using(self, marked: Mask) -> list[list[int]]:
        """Return the panel and slot of each entry of `used` that holds one of the marked rows."""
        if not marked.any():
            return []
        entries: list[list[int]] = np.argwhere(self._series.at(marked, self.used, default=False)).tolist()
        return entries

    def _keep_values_that_bounds_agree_with(self) -> None:
        rows = self._series.rows
        for panel, slot in self._entries_using((rows.direction != 0) & self._slots.is_measurement[rows.slot]):
            self.used[panel, slot] = self._series.most_telling(self.used[panel, slot], self.oldest(panel, slot))

    def _pass_over_ended_conditions(self) -> None:
        series = self._series
        can_end = self._slots.can_end[series.rows.slot]
        if not can_end.any():
            return
        for panel, slot in self._entries_using(can_end & series.with_end()):
            self.used[panel, slot] = self._not_ended(self.used[panel, slot], panel, self.oldest(panel, slot))

    def _not_ended(self, row: int, panel: int, oldest: int) -> int:
        """Return a row, or else the newest before it, that has not ended by the time of a panel."""
        series = self._series
        while row != NONE and series.rows.time[row] >= oldest:
            if self._lasts_until(row, self._panels.last[panel]):
                return row
            row = series.earlier[row]
        return NONE

    def _lasts_until(self, row: int, time: int) -> bool:
        end = self._series.end_of(row)
        try:
            return not end or bool(microseconds(span(str(end), self._zone)[1]) >= time)
        except InvalidValueError:
            return False

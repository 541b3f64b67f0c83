"""Which results a chart needs in order to give the same panels from some time on as it would with all its results.

Times here are in microseconds since 1970, as in the timeline's columns.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from wardwatch.engine.records import Entry, Result
from wardwatch.engine.records.table import Mask, Rows
from wardwatch.engine.timeline.artefacts import compared_with
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.comments import KnownContent
from wardwatch.engine.timeline.orders import draws_are_independent
from wardwatch.engine.timeline.panels import Timeline
from wardwatch.engine.timeline.periods import UNKNOWN_START
from wardwatch.engine.timeline.readings import Reading
from wardwatch.engine.timeline.series import NONE
from wardwatch.engine.timeline.triggers import Grouping
from wardwatch.engine.times import UNDATED, from_microseconds, microseconds


class Window(NamedTuple):
    """The results from `start` on, those of a few earlier times, and every record that has no collection time."""

    # No set of vital signs lies across it.
    start: int
    # A panel of labs may still be open at the start. The window then serves only for changes in labs from this time on.
    labs_from: int
    # The times of the values that later panels may use or speak of, and of those that decide how these are grouped.
    earlier: frozenset[int]
    # As much as the rules on stays ask about the measurements before `start`. See `Draws.summary`.
    draws: tuple[tuple[datetime, str], ...]


def collection_time(readings: Sequence[Reading]) -> int | None:
    """Return the time by which a window finds the result behind some readings, or None if every window needs it."""
    is_measurement = all(each.analyte is None or each.analyte.kind in ("lab", "vital") for each in readings)
    if not is_measurement or readings[0].time == UNDATED:
        return None
    return microseconds(readings[0].time)


def can_be_found_by_time(versions: Sequence[Entry], times: Collection[int | None], known_content: KnownContent) -> bool:
    """Say whether each version of one id stands or falls without those that were collected at other times.

    `times` has the `collection_time` of each.
    """
    results = [each for each in versions if isinstance(each, Result)]
    if len(results) < len(versions) or None in times or len({(each.patient, each.recurs) for each in versions}) > 1:
        return False
    return draws_are_independent(results, known_content) if versions[0].recurs else len(set(times)) == 1


def circumstances(chart: Chart) -> str:
    """Return a digest of all that a chart's assessments and alerts depend on, other than its results."""
    stays = chart.stays
    people = sorted(f"{each.birth_date} {each.sex}" for each in chart.details)
    periods = [replace(each, ward="", bed="", places=(), last_seen=UNKNOWN_START) for each in stays.periods]
    facts = (people, sorted(map(repr, periods)), stays.departures(), stays.has_died, stays.leaving(""), chart.conflicts)
    return blake2b(repr(facts).encode(errors="surrogatepass"), digest_size=12).hexdigest()


class _Block(NamedTuple):
    """A set of vital signs, a panel of labs, or several panels that overlap."""

    first: int
    last: int
    # A result up to this time would join it.
    closes_at: int


class Windows:
    """The windows of one chart. The chart may itself hold only a window."""

    def __init__(self, timeline: Timeline, chart: Chart, always_loaded: Collection[str]) -> None:
        """`always_loaded` has the ids of the results that cannot be found by time."""
        self._chart = chart
        self._slots = slots = timeline.slots
        self._panels = panels = timeline.table(chart.batch)
        self._series = panels.series
        own = self._own(self._series.rows.patient)
        self._first_row = own.start
        self._rows = rows = self._series.rows.take(own)
        labs, labs_beside, vitals = panels.groupings
        self._lab_blocks = self._blocks_of(labs, labs_beside)
        self._sets = self._blocks_of(vitals)
        self._lab_times = set(rows.time[slots.is_lab[rows.slot]].tolist())
        self._vital_times = set(rows.time[slots.is_vital[rows.slot]].tolist())
        self._always_loaded: list[int] = []
        if always_loaded:
            table = chart.batch.table
            ids = (table.results.ids[result] for result in table.result[rows.reading].tolist())
            pairs = zip(rows.time.tolist(), ids, strict=True)
            self._always_loaded = [time for time, name in pairs if name in always_loaded]

    def _own(self, patients: Rows) -> slice:
        """Return the chart's part of a column that is in order of patient."""
        position = self._chart.position
        return slice(*patients.searchsorted((position, position + 1)).tolist())

    def _blocks_of(self, *groupings: Grouping) -> list[_Block]:
        panels: list[_Block] = []
        for groups, span in groupings:
            own = self._own(groups.patient)
            bounds = zip(groups.first[own].tolist(), groups.last[own].tolist(), strict=True)
            panels += (_Block(first, last, first + span) for first, last in bounds)
        blocks: list[_Block] = []
        for panel in sorted(panels):
            if blocks and panel.first <= blocks[-1].closes_at:
                before = blocks.pop()
                blocks.append(
                    _Block(before.first, max(before.last, panel.last), max(before.closes_at, panel.closes_at))
                )
            else:
                blocks.append(panel)
        return blocks

    def start_for(self, time: int) -> int:
        """Return the latest time at which a window that holds `time` should start."""
        if not _block_at(self._sets, time) and (labs := _block_at(self._lab_blocks, time)):
            time = labs.first
        return self.start_of_set(time)

    def start_of_set(self, time: int) -> int:
        """Return the first time of the set of vital signs that is open at a time, or else that time."""
        vitals = _block_at(self._sets, time)
        return vitals.first if vitals else time

    def starting_at(self, start: int) -> Window:
        """Return the window from a time that `start_for` gave."""
        needed = {
            *self._standing_at(start - 1, self._slots.is_measurement),
            *self._last_uses(start),
            *(time for time in self._always_loaded if time < start),
        }
        labs_from = start
        if (open_labs := _block_at(self._lab_blocks, start)) and open_labs.first < start:
            labs_from = open_labs.closes_at + 1
            needed.add(open_labs.first)
        return Window(
            start=start,
            labs_from=labs_from,
            earlier=frozenset(time for time in self._grouped_alike(needed) if time < start),
            draws=self._chart.draws.summary(before=from_microseconds(start)),
        )

    def decisive_times(self) -> set[int]:
        """Return the times of the results without which the chart would give other assessments."""
        needed = {each.first for each in self._sets}
        for end in {*self._lab_times, *(each.last for each in self._sets)}:
            needed.update((end, *self._standing_at(end, self._slots.is_vital)))
        return self._grouped_alike(needed)

    def _last_uses(self, before: int) -> Iterator[int]:
        """Yield the times behind the last panel that used each input, which a warning about an old value quotes."""
        own = self._own(self._panels.groups.patient)
        ends = self._panels.groups.last[own]
        has_value = ~np.isnan(self._panels.values[own][: ends.searchsorted(before)]) & self._slots.is_measurement
        last_use = (has_value * np.arange(1, len(has_value) + 1)[:, None]).max(axis=0, initial=0) - 1
        for panel in set(last_use.tolist()) - {NONE}:
            yield ends.item(panel)
            # Without what was drawn for it, the panel would start no assessment.
            yield from self._standing_at(ends.item(panel), (last_use == panel) | self._panels.drawn[own][panel])

    def _standing_at(self, time: int, slots: Mask) -> Iterator[int]:
        """Yield the times of the values that decide the marked inputs at a time: the newest, valid or refused.

        Behind a bound such as >10, so do the earlier values back to an exact one. Behind a reading that nobody has
        validated, so do those that it is compared with.
        """
        rows = self._rows
        past = np.flatnonzero(slots[rows.slot[: rows.time.searchsorted(time, side="right")]])
        is_refused = np.isnan(rows.value[past])
        refused = self._newest(past[is_refused])
        rows = self._series.rows
        yield from map(rows.time.item, refused)
        for row in self._newest(past[~is_refused]):
            slot = rows.slot.item(row)
            if self._slots.is_vital.item(slot):
                yield from map(rows.time.item, compared_with(self._series, row))
            while row != NONE:
                yield rows.time.item(row)
                is_usable_bound = rows.direction.item(row) and time - rows.time[row] <= self._slots.windows[slot]
                row = self._series.earlier[row] if is_usable_bound else NONE

    def _newest(self, own_rows: Rows) -> list[int]:
        """Return the last of some of the chart's rows for each input, as rows of the whole series."""
        newest = np.full(len(self._slots), NONE)
        # Where an entry is assigned several times, the last value stays.
        newest[self._rows.slot[own_rows]] = own_rows
        return [self._first_row + row for row in newest.tolist() if row != NONE]

    def _grouped_alike(self, times: Iterable[int]) -> set[int]:
        """Add the times that keep each result in its panel: a set's first and last, and all of a panel of labs."""
        kept: set[int] = set()
        waiting = list(times)
        while waiting:
            time = waiting.pop()
            if time in kept:
                continue
            kept.add(time)
            if time in self._vital_times and (vitals := _block_at(self._sets, time)):
                waiting += (vitals.first, vitals.last)
            if time in self._lab_times and (labs := _block_at(self._lab_blocks, time)):
                waiting += (each for each in self._lab_times if labs.first <= each <= labs.last)
        return kept


def _block_at(blocks: Sequence[_Block], time: int) -> _Block | None:
    position = bisect_right(blocks, time, key=lambda block: block.first)
    return blocks[position - 1] if position and time <= blocks[position - 1].closes_at else None

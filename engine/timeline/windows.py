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
from wardwatch.engine.timeline.artefacts import compared_with
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.comments import KnownContent
from wardwatch.engine.timeline.orders import draws_are_independent
from wardwatch.engine.timeline.panels import Timeline
from wardwatch.engine.timeline.periods import UNKNOWN_START
from wardwatch.engine.timeline.readings import Reading
from wardwatch.engine.timeline.series import NONE
from wardwatch.engine.times import UNDATED, from_microseconds, microseconds


class Window(NamedTuple):
    """The results from `start` on, those of a few earlier periods, and every record that has no collection time."""

    # No panel lies across it.
    start: int
    # The first and last time of each period that holds a value that later panels may use or speak of.
    earlier: tuple[tuple[int, int], ...]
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
    """One panel, or several that overlap. A part of one would be grouped differently, so it is loaded whole."""

    first: int
    last: int
    # A result up to this time would join it.
    closes_at: int


class Windows:
    """The windows of one chart, which is alone in its batch. The chart may itself hold only a window."""

    def __init__(self, timeline: Timeline, chart: Chart, always_loaded: Collection[str]) -> None:
        """`always_loaded` has the ids of the results that cannot be found by time."""
        self._chart = chart
        self._slots = timeline.slots
        self._panels = timeline.table(chart.batch)
        self._series = self._panels.series
        self._blocks = self._find_blocks()
        table = chart.batch.table
        is_always_loaded = np.array([name in always_loaded for name in table.results.ids], dtype=bool)
        rows = self._series.rows
        self._always_loaded: list[int] = rows.time[is_always_loaded[table.result[rows.reading]]].tolist()

    def _find_blocks(self) -> list[_Block]:
        panels: list[_Block] = []
        for groups, span in self._panels.groupings:
            panels += map(_Block, groups.first.tolist(), groups.last.tolist(), (groups.first + span).tolist())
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

    def _block_at(self, time: int) -> _Block | None:
        position = bisect_right(self._blocks, time, key=lambda block: block.first)
        return self._blocks[position - 1] if position and time <= self._blocks[position - 1].closes_at else None

    def start_for(self, time: int) -> int:
        """Return the latest time at which a window that holds `time` can start."""
        block = self._block_at(time)
        return block.first if block else time

    def starting_at(self, start: int) -> Window:
        """Return the window from a time that `start_for` gave."""
        needed = set(self._standing_at(start - 1, range(len(self._slots))))
        # A warning about a value that has grown old quotes the last one that a panel used.
        ends = self._panels.groups.last
        has_value = ~np.isnan(self._panels.values) & (ends < start)[:, None]
        for slot in np.flatnonzero(has_value.any(axis=0) & self._slots.is_measurement).tolist():
            last_use = int(ends[has_value[:, slot]][-1])
            needed.update((last_use, *self._standing_at(last_use, [slot])))
        needed.update(time for time in self._always_loaded if time < start)
        periods = set()
        for time in needed:
            block = self._block_at(time)
            periods.add((block.first, block.last) if block and time <= block.last else (time, time))
        return Window(start, tuple(sorted(periods)), self._chart.draws.summary(before=from_microseconds(start)))

    def _standing_at(self, time: int, slots: Iterable[int]) -> Iterator[int]:
        """Yield the times of the values that decide some inputs at a time: the newest, valid or refused.

        Behind a bound such as >10, so do the earlier values back to an exact one. Behind a reading that nobody has
        validated, so do those that it is compared with.
        """
        rows = self._series.rows
        is_refused = np.isnan(rows.value)
        is_past = (rows.time <= time) & self._slots.is_measurement[rows.slot]
        for slot in slots:
            is_own = is_past & (rows.slot == slot)
            yield from rows.time[is_own & is_refused][-1:].tolist()
            valid = np.flatnonzero(is_own & ~is_refused)
            row = int(valid[-1]) if len(valid) else NONE
            if row != NONE and self._slots.is_vital[slot]:
                yield from rows.time[compared_with(self._series, row)].tolist()
            while row != NONE:
                yield rows.time.item(row)
                is_usable_bound = rows.direction[row] and time - rows.time[row] <= self._slots.windows[slot]
                row = self._series.earlier[row] if is_usable_bound else NONE

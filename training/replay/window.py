"""The results that are needed to assess a patient's latest panels, however long the stay has been."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property

from wardwatch.engine.records import Entry
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.panels import Timeline
from wardwatch.engine.timeline.slots import in_microseconds
from wardwatch.engine.timeline.windows import Window, Windows
from wardwatch.engine.times import microseconds
from wardwatch.training.replay.arrivals import Arrival

# One window serves all the steps of a period of this length, since finding it reads the whole chart.
_REUSED_FOR = in_microseconds(hours=1)


class Arrived:
    """The results of one patient that have arrived so far. Their final chart says which of them a window needs."""

    def __init__(self, timeline: Timeline, chart: Chart, arrivals: Sequence[Arrival]) -> None:
        """`arrivals` are all that will come."""
        self._timeline = timeline
        self._chart = chart
        self._always_needed_ids = {each.entry.id for each in arrivals if not _can_be_found_by_time(each)}
        self._always_needed: list[Entry] = []
        # By time of collection, in microseconds.
        self._at: defaultdict[int, list[Entry]] = defaultdict(list)
        self._times: list[int] = []
        self._last_window: tuple[int, Window] | None = None

    def add(self, arrival: Arrival) -> None:
        if arrival.entry.id in self._always_needed_ids:
            self._always_needed.append(arrival.entry)
            return
        time = microseconds(arrival.last_collected)
        if time not in self._at:
            insort(self._times, time)
        self._at[time].append(arrival.entry)

    def window_for(self, time: datetime) -> Window:
        """Return a window that gives the panels from some time on. All that was collected up to then must be final."""
        start = microseconds(time) // _REUSED_FOR * _REUSED_FOR
        if self._last_window is None or self._last_window[0] != start:
            self._last_window = start, self._windows.starting_at(self._windows.start_for(start))
        return self._last_window[1]

    def within(self, window: Window) -> Iterator[Entry]:
        """Yield the results that a window holds."""
        yield from self._always_needed
        for time in (*sorted(window.earlier), *self._times[bisect_left(self._times, window.start) :]):
            yield from self._at.get(time, ())

    @cached_property
    def _windows(self) -> Windows:
        return Windows(self._timeline, self._chart, self._always_needed_ids)


def _can_be_found_by_time(arrival: Arrival) -> bool:
    """A withdrawal, a diagnosis and a version that moves a result to another time cannot."""
    is_measurement = arrival.analyte is not None and arrival.analyte.is_measurement
    return is_measurement and arrival.first_collected == arrival.last_collected

"""The results that are needed to assess a patient's latest panels, however long the stay has been."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from operator import attrgetter, itemgetter

import numpy as np

from wardwatch.engine.records import Entry
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.panels import PanelTable, Timeline
from wardwatch.engine.timeline.triggers import VITAL_SIGNS_SPAN
from wardwatch.training.replay.arrivals import Arrival

EARLIEST = datetime.min.replace(tzinfo=UTC)
LATEST = datetime.max.replace(tzinfo=UTC)
# The kind of input that each of a timeline's groupings is made of.
_KINDS = {"labs": "lab", "labs_beside": "lab", "vitals": "vital"}
_LAST_COLLECTED = attrgetter("last_collected")


def before(time: datetime, length: timedelta) -> datetime:
    """Return the time that lies `length` earlier, or the earliest that there is."""
    return time - length if time - EARLIEST > length else EARLIEST


def _lifetimes(timeline: Timeline) -> dict[str, timedelta]:
    """Return how long a value of each kind can be used. A kind whose values may last for ever is left out."""
    hours: dict[str, list[float | None]] = {}
    for analyte in timeline.slots.analytes:
        if not analyte.ends_with_stay:
            hours.setdefault(analyte.kind, []).append(timeline.site.window_hours(analyte))
    return {kind: timedelta(hours=max(filter(None, own), default=0)) for kind, own in hours.items() if None not in own}


class PanelSpans:
    """The first and last time of those of a patient's panels that were not collected at one instant."""

    def __init__(self) -> None:
        self._by_grouping: dict[str, list[tuple[datetime, datetime]]] = {name: [] for name in _KINDS}

    @classmethod
    def of(cls, panels: PanelTable, chart: Chart) -> "PanelSpans":
        """Return those of one chart, whether or not they start an assessment."""
        spans = cls()
        times = chart.batch.table.times
        for name, (groups, _) in panels.groupings._asdict().items():
            start, stop = groups.patient.searchsorted([chart.position, chart.position + 1]).tolist()
            rows = start + np.flatnonzero(groups.first[start:stop] < groups.last[start:stop])
            ends = zip(groups.first_collection[rows].tolist(), groups.last_collection[rows].tolist(), strict=True)
            spans._by_grouping[name] = [(times[first], times[last]) for first, last in ends]
        return spans

    def update(self, newer: "PanelSpans", since: datetime, until: datetime = LATEST) -> None:
        """Take the panels that end in a period from a newer chart, in place of all that end from its start on."""
        for name, spans in self._by_grouping.items():
            new = newer._by_grouping[name]
            taken = new[bisect_left(new, since, key=itemgetter(1)) : bisect_right(new, until, key=itemgetter(1))]
            spans[bisect_left(spans, since, key=itemgetter(1)) :] = taken

    def starts_across(self, time: datetime, kind: str | None = None) -> Iterator[datetime]:
        """Yield the start of each panel, of one kind or of any, that has results both up to a time and after it."""
        for name, spans in self._by_grouping.items():
            position = bisect_right(spans, time, key=itemgetter(1))
            if kind in (None, _KINDS[name]) and position < len(spans) and spans[position][0] <= time:
                yield spans[position][0]


class Window:
    """The results of one patient that have arrived so far, in order of collection, and the panels that they make."""

    def __init__(self, timeline: Timeline) -> None:
        self.panels = PanelSpans()
        self._lifetimes = _lifetimes(timeline)
        self._spans = {
            "lab": timedelta(microseconds=timeline.panel_span),
            "vital": timedelta(microseconds=VITAL_SIGNS_SPAN),
        }
        self.longest_panel = max(self._spans.values())
        self._by_kind: dict[str, list[Arrival]] = {}
        # The withdrawals, and the values that last for the whole stay, are in every window.
        self._lasting: list[Arrival] = []
        # The arrivals that bear on more than one time of collection.
        self._spanning: list[Arrival] = []

    def add(self, arrival: Arrival) -> None:
        if arrival.analyte is None or arrival.analyte.ends_with_stay:
            self._lasting.append(arrival)
        else:
            insort(self._by_kind.setdefault(arrival.analyte.kind, []), arrival, key=_LAST_COLLECTED)
        if arrival.first_collected < arrival.last_collected:
            self._spanning.append(arrival)

    def results_for(self, since: datetime) -> Iterator[Entry]:
        """Yield the results that the panels which start from `since` on can depend on."""
        yield from (arrival.entry for arrival in self._lasting)
        for kind, arrivals in self._by_kind.items():
            start = bisect_right(arrivals, self._cut(kind, since), key=_LAST_COLLECTED)
            yield from (arrival.entry for arrival in arrivals[start:])

    def _cut(self, kind: str, since: datetime) -> datetime:
        """Return the time up to which the results of one kind can be left out."""
        if kind not in self._lifetimes:
            return EARLIEST
        cut = before(since, self._lifetimes[kind] + timedelta.resolution)
        span = self._spans.get(kind, timedelta(0))
        lasting = [each for each in self._lasting if each.analyte and each.analyte.kind == kind]
        while True:
            # A part of a panel would be grouped differently, and would move the panels after it.
            starts = list(self.panels.starts_across(cut, kind))
            # Nor is a result parted from a version that moves it to another time.
            starts += (
                each.first_collected for each in self._spanning if each.first_collected <= cut < each.last_collected
            )
            # A lasting value from just before the window would start a panel that reaches into it.
            starts += (each.first_collected for each in lasting if timedelta(0) <= cut - each.last_collected < span)
            if not starts:
                return cut
            cut = min(starts) - timedelta.resolution

"""The results that are needed to assess a patient's latest panels, however long the stay has been."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from wardwatch.engine.models.model import Model
from wardwatch.engine.records import Entry
from wardwatch.engine.site import Site
from wardwatch.training.replay.arrivals import Arrival

# The kind of input that a panel with each trigger is made of.
_KINDS = {"labs": "lab", "vitals": "vital"}
EARLIEST = datetime.min.replace(tzinfo=UTC)


def before(time: datetime, length: timedelta) -> datetime:
    """Return the time that lies `length` earlier, or the earliest that there is."""
    return time - length if time - EARLIEST > length else EARLIEST


def trigger_kinds(model: Model) -> set[str]:
    """Return the kinds of input that start a model's assessments."""
    return {kind for trigger, kind in _KINDS.items() if model.manifest.trigger in (trigger, "both")}


def lifetimes(model: Model, site: Site) -> dict[str, timedelta]:
    """Return how long a model can use a value of each kind. A kind whose values may last for ever is left out."""
    hours: dict[str, list[float | None]] = {}
    for analyte in (site.analytes[name] for name in model.feeding):
        hours.setdefault(analyte.kind, []).append(site.window_hours(analyte))
    return {kind: timedelta(hours=max(filter(None, own), default=0)) for kind, own in hours.items() if None not in own}


class Window:
    """The results of one patient that have arrived so far, in order of collection."""

    def __init__(self, lifetimes: dict[str, timedelta], triggers: set[str]) -> None:
        self._lifetimes = lifetimes
        self._by_kind: dict[str, list[Arrival]] = {}
        # The arrivals that bear on more than one time of collection.
        self._spanning: list[Arrival] = []
        # When the panels so far have ended. Labs form panels even where they start no assessment.
        self._panel_ends: dict[str, list[datetime]] = {kind: [] for kind in {"lab", *triggers}}

    def add(self, arrival: Arrival) -> None:
        insort(self._by_kind.setdefault(arrival.kind, []), arrival, key=_last_collected)
        if arrival.first_collected < arrival.last_collected:
            self._spanning.append(arrival)

    def set_panels(self, since: datetime, panels: Iterable[tuple[str, datetime]]) -> None:
        """Take the trigger and time of each panel from `since` on, in place of those that were known."""
        for ends in self._panel_ends.values():
            del ends[bisect_left(ends, since) :]
        for trigger, time in panels:
            self._panel_ends[_KINDS[trigger]].append(time)

    def results_for(self, since: datetime) -> Iterator[Entry]:
        """Yield the results that the panels which start from `since` on can depend on."""
        for kind, arrivals in self._by_kind.items():
            start = bisect_right(arrivals, self._cut(kind, since), key=_last_collected)
            yield from (arrival.entry for arrival in arrivals[start:])

    def _cut(self, kind: str, since: datetime) -> datetime:
        """Return the time up to which the results of one kind can be left out."""
        if kind not in self._lifetimes:
            return EARLIEST
        cut = before(since, self._lifetimes[kind] + timedelta.resolution)
        while True:
            if kind in self._panel_ends:
                # Where a panel starts depends on where the one before it did, so a window starts after a whole panel.
                ends = self._panel_ends[kind]
                position = bisect_right(ends, cut)
                cut = ends[position - 1] if position else EARLIEST
            # A result is not parted from a version that moves it to another time.
            parted = [each for each in self._spanning if each.first_collected <= cut < each.last_collected]
            if not parted or cut == EARLIEST:
                return cut
            cut = before(min(each.first_collected for each in parted), timedelta.resolution)


def _last_collected(arrival: Arrival) -> datetime:
    return arrival.last_collected

"""The results behind an alert, as they stood at each moment of a replayed stay."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from wardwatch.engine.alerts.evidence import Evidence
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.readings import Reading


class ReadingLog:
    """What a patient's readings have been after each update of their chart. Updates are numbered from 0."""

    def __init__(self) -> None:
        # For each update, the earliest time of collection that it may have changed.
        self.changed_from: list[datetime] = []
        # The digest of a period after an update. It is asked for at every later review, under every policy.
        self.digests: dict[tuple[datetime, datetime, int], str] = {}
        # By source and time of collection: each update that changed those readings, with what they became.
        self._changes: defaultdict[str, dict[datetime, list[tuple[int, list[Reading]]]]] = defaultdict(dict)
        self._sources_at: defaultdict[datetime, list[str]] = defaultdict(list)
        self._times: list[datetime] = []

    def update(self, since: datetime, readings: Iterable[Reading]) -> int:
        """Take all the readings that were collected from `since` on, and return the number of this update."""
        number = len(self.changed_from)
        self.changed_from.append(since)
        grouped = defaultdict(list)
        for reading in readings:
            grouped[reading.result.source, reading.time].append(reading)
        for (source, time), versions in grouped.items():
            changes = self._changes[source].setdefault(time, [])
            if not changes:
                if time not in self._sources_at:
                    insort(self._times, time)
                self._sources_at[time].append(source)
            if not changes or changes[-1][1] != versions:
                changes.append((number, versions))
        return number

    def of_source(self, source: str, update: int) -> list[Reading]:
        """Return the readings of one source, as they were after an update."""
        return [reading for time in self._changes.get(source, ()) for reading in self._at(source, time, update)]

    def between(self, after: datetime, until: datetime, update: int) -> Iterator[Reading]:
        """Yield the readings that were collected in a period, as they were after an update."""
        for time in self._times[bisect_right(self._times, after) : bisect_right(self._times, until)]:
            for source in self._sources_at[time]:
                yield from self._at(source, time, update)

    def _at(self, source: str, time: datetime, update: int) -> list[Reading]:
        changes = self._changes[source][time]
        position = bisect_left(changes, update + 1, key=lambda change: change[0])
        return changes[position - 1][1] if position else []


class PastEvidence(Evidence):
    """The evidence that the ward had after one update. It takes only the stays and details from the whole chart."""

    def __init__(self, chart: Chart, log: ReadingLog, update: int) -> None:
        super().__init__(chart)
        self._log = log
        self._update = update
        # Every policy that is replayed asks for the same digests.
        self._digests: dict[tuple[tuple[str, ...], datetime], str] = {}

    def of_source(self, source: str) -> Sequence[Reading]:
        return self._log.of_source(source, self._update)

    def between(self, after: datetime, until: datetime) -> Iterable[Reading]:
        return (reading for reading in self._log.between(after, until, self._update) if reading.on_timeline)

    def digest_of(self, sources: Iterable[str], until: datetime) -> str:
        key = (tuple(sources), until)
        if key not in self._digests:
            self._digests[key] = super().digest_of(*key)
        return self._digests[key]

    def digest_between(self, after: datetime, until: datetime) -> str:
        last_change = self._update
        while last_change and self._log.changed_from[last_change] > until:
            last_change -= 1
        key = (after, until, last_change)
        if key not in self._log.digests:
            self._log.digests[key] = super().digest_between(after, until)
        return self._log.digests[key]

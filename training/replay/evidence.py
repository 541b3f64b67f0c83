"""The results behind an alert, as they stood at each moment of a replayed stay."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from operator import attrgetter

from wardwatch.engine.alerts.evidence import Evidence
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.readings import Reading

_TIME = attrgetter("time")


class ReadingLog:
    """What a patient's readings were while they could still change. Updates are numbered from 1."""

    def __init__(self) -> None:
        self.updates = 0
        # By source and time of collection: each update that changed those readings, with what they became.
        self._changes: defaultdict[str, dict[datetime, list[tuple[int, list[Reading]]]]] = defaultdict(dict)
        self._sources_at: defaultdict[datetime, list[str]] = defaultdict(list)
        self._times: list[datetime] = []

    def update(self, readings: Iterable[Reading]) -> None:
        """Take all the readings that may have changed."""
        self.updates += 1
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
                changes.append((self.updates, versions))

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


class FinalEvidence(Evidence):
    """The evidence of the results that are replayed, once they have all arrived."""

    def __init__(self, chart: Chart, replayed: set[str]) -> None:
        """`replayed` has the ids of those results."""
        super().__init__(chart)
        self.chart = chart
        self._replayed = replayed
        # Every later review asks for the same digests, under every policy.
        self._digests: dict[tuple[tuple[str, ...] | datetime, datetime], str] = {}

    @cached_property
    def _timeline(self) -> list[Reading]:
        own = (each for each in self.chart.readings if each.result.id in self._replayed)
        return sorted((each for each in own if each.on_timeline), key=_TIME)

    def between(self, after: datetime, until: datetime) -> Iterable[Reading]:
        timeline = self._timeline
        return timeline[bisect_right(timeline, after, key=_TIME) : bisect_right(timeline, until, key=_TIME)]

    def digest_of(self, sources: Iterable[str], until: datetime) -> str:
        key = (tuple(sources), until)
        if key not in self._digests:
            self._digests[key] = super().digest_of(*key)
        return self._digests[key]

    def digest_between(self, after: datetime, until: datetime) -> str:
        if (after, until) not in self._digests:
            self._digests[after, until] = super().digest_between(after, until)
        return self._digests[after, until]


class PastEvidence(Evidence):
    """The evidence that the ward had at one moment. What was collected before `final_before` never changed again."""

    def __init__(self, final: FinalEvidence, log: ReadingLog, final_before: datetime) -> None:
        super().__init__(final.chart)
        self._final = final
        self._final_before = final_before
        self._log = log
        self._update = log.updates

    def of_source(self, source: str) -> Sequence[Reading]:
        readings = [each for each in self._final.of_source(source) if each.time < self._final_before]
        if self._update:
            readings += (each for each in self._log.of_source(source, self._update) if each.time >= self._final_before)
        return readings

    def between(self, after: datetime, until: datetime) -> Iterator[Reading]:
        last_final = self._final_before - datetime.resolution
        yield from self._final.between(after, min(until, last_final))
        logged = self._log.between(max(after, last_final), until, self._update)
        yield from (reading for reading in logged if reading.on_timeline)

    def digest_of(self, sources: Iterable[str], until: datetime) -> str:
        if until < self._final_before:
            return self._final.digest_of(sources, until)
        return super().digest_of(sources, until)

    def digest_between(self, after: datetime, until: datetime) -> str:
        if until < self._final_before:
            return self._final.digest_between(after, until)
        return super().digest_between(after, until)

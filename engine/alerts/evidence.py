"""Whether the results behind an alert, or behind its ending, still say what they said."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property
from hashlib import blake2b

from wardwatch.engine.records import WITHDRAWN
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.inputs import Input
from wardwatch.engine.timeline.readings import Reading
from wardwatch.engine.timeline.refusals import SUPERSEDED


class Evidence:
    """A chart's results, by source and by time.

    Most patients have no alert, so nothing is indexed until it is asked for. A caller that keeps an index of its own
    can override `of_source` and `between`, and then needs only the stays and details of the chart.
    """

    def __init__(self, chart: Chart) -> None:
        self._chart = chart

    @cached_property
    def _by_source(self) -> dict[str, list[Reading]]:
        by_source = defaultdict(list)
        for reading in self._chart.readings:
            by_source[reading.result.source].append(reading)
        return dict(by_source)

    def of_source(self, source: str) -> Sequence[Reading]:
        """Return the readings of every version of one result."""
        return self._by_source.get(source, ())

    def between(self, after: datetime, until: datetime) -> Iterable[Reading]:
        """Return the readings on the timeline that were collected in a period."""
        return (reading for reading in (*self._chart.labs, *self._chart.others) if after < reading.time <= until)

    def stands(self, source: str) -> bool:
        """Say whether a result is in the chart with a usable value."""
        return any(reading.value is not None for reading in self.of_source(source))

    def still_says(self, name: str, given: Input) -> bool:
        """Say whether the result behind a measured input still has that value, at that time."""
        return any(
            reading.analyte
            and reading.analyte.name == name
            and (reading.time, reading.value) == (given.time, reading.analyte.number(given.value))
            for reading in self.of_source(given.source)
        )

    def is_refused(self, source: str) -> bool:
        """Say whether a result cannot be used although its sender has not taken it back."""
        readings = self.of_source(source)
        is_unmapped = all(reading.analyte is None and reading.result.status not in WITHDRAWN for reading in readings)
        return bool(readings) and (is_unmapped or any(map(self._is_unusable, readings)))

    def _is_unusable(self, reading: Reading) -> bool:
        if reading.verdict != "refused" or reading.refusal == SUPERSEDED or reading.result.status in WITHDRAWN:
            return False
        # A result that turns out to be of another fluid, or from outside the stay, never was a cause for alarm.
        _, outside_the_stay = self._chart.stays.place(reading.time, reading.result.encounter)
        return not (reading.look_alike or outside_the_stay)

    def digest_of(self, sources: Iterable[str], until: datetime) -> str:
        """Return a digest of these results up to a time, and of the patient's birth date and sex."""
        readings = (reading for source in sources for reading in self.of_source(source))
        details = {f"{each.birth_date} {each.sex}" for each in self._chart.details}
        text = "\n".join(sorted(_lines(reading for reading in readings if reading.time <= until) | details))
        return _hash(text).hex()

    def digest_between(self, after: datetime, until: datetime) -> str:
        """Return a digest of all the results of a period. It is a sum, so that those of two periods can be joined."""
        return _as_digest(sum(int.from_bytes(_hash(line)) for line in _lines(self.between(after, until))))


def joined_digests(first: str, second: str) -> str:
    """Return the digest of a period from those of its two parts."""
    return _as_digest(int(first, 16) + int(second, 16))


def _as_digest(total: int) -> str:
    return f"{total % 2**64:016x}"


def _lines(readings: Iterable[Reading]) -> set[str]:
    return {
        f"{reading.analyte.name} {reading.time.isoformat()} {reading.value}"
        for reading in readings
        if reading.analyte and reading.value is not None
    }


def _hash(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()

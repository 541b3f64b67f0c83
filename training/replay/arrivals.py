"""When each version of a patient's results became available, and which times of collection it bears on."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import (
    STAGES,
    Diagnosis,
    DiagnosisWithdrawal,
    Entry,
    OrderWithdrawal,
    Record,
    Result,
    Specimen,
    Withdrawal,
)
from wardwatch.engine.terminology.analytes import Analyte
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.filing import Charts
from wardwatch.engine.timeline.orders import WithdrawalIndex
from wardwatch.engine.timeline.readings import Reading
from wardwatch.engine.timeline.refusals import SUPERSEDED
from wardwatch.engine.timeline.validation import ResultValidator
from wardwatch.engine.times import UNDATED, Moment, span

# An update later than this after collection is a migration of the record, not its arrival.
_LATEST_ARRIVAL = timedelta(days=7)


class Arrival(NamedTuple):
    """One entry of a chart, as it reaches the ward."""

    time: datetime
    entry: Entry
    # A deletion or a withdrawal has none.
    reading: Reading | None
    # The input that it is for. A withdrawal has none.
    analyte: Analyte | None
    # The earliest and latest time of collection that it bears on. They differ where a correction changes the time.
    first_collected: datetime
    last_collected: datetime
    has_issue_time: bool


class Feed(NamedTuple):
    """All that the ward is sent about one patient."""

    # Who they are and when they left. These are given at once, because they change no score from before they left.
    background: list[Record]
    # In order of time.
    arrivals: list[Arrival]
    # Whether the records name no other patient, so that they can be filed beside anyone else's.
    stands_alone: bool


class FeedReader:
    """Works out the feeds of a cohort's patients, with the results of some inputs only."""

    def __init__(self, charts: Charts, inputs: Collection[str], delay: timedelta) -> None:
        """A result that does not say when it was issued arrives `delay` after its collection."""
        self.validator = ResultValidator(charts.site)
        self._charts = charts
        self._inputs = inputs
        self._delay = delay
        self._unowned_specimens = {each.id: each for each in charts.records_of("") if isinstance(each, Specimen)}

    def feed(self, chart: Chart) -> Feed:
        """Return the feed behind one of the cohort's charts."""
        linked = self._charts.linked_to(chart.patient)
        records = list(dict.fromkeys(record for patient in linked for record in self._charts.records_of(patient)))
        background: list[Record] = [each for each in records if not isinstance(each, Entry)]
        entries = [each for each in records if isinstance(each, Entry)]
        referred_to = {each.specimen_id for each in records if isinstance(each, Result | Specimen)}
        specimens = self._unowned_specimens.keys() & referred_to
        background += (self._unowned_specimens[name] for name in specimens)
        arrivals = sorted(self._arrivals(chart, entries), key=lambda each: (each.time, each.entry.id))
        stands_alone = len(linked) == 1 and all(each.patient in (chart.patient, "") for each in records)
        return Feed(background, arrivals, stands_alone)

    def _arrivals(self, chart: Chart, entries: list[Entry]) -> Iterator[Arrival]:
        analytes: dict[str, Analyte] = {}
        # The chart knows the time of a version that leaves it to its specimen or to an earlier version.
        times: defaultdict[str, list[datetime]] = defaultdict(list)
        for reading in chart.readings:
            if reading.analyte and reading.analyte.name in self._inputs:
                analytes[reading.result.id] = reading.analyte
                times[reading.result.id].append(reading.time)
        versions = [each for each in entries if each.id in analytes and not isinstance(each, Withdrawal)]
        readable = [each for each in versions if isinstance(each, Result | Diagnosis)]
        readings = dict(zip(map(id, readable), self.validator.first_readings(readable), strict=True))
        vacated = _vacated_times(chart)
        for version in versions:
            time = self.validator.instant_of(version.time)
            own_times = times[version.id] if time == UNDATED else [time]
            yield self._arrival(
                version,
                reading=readings.get(id(version)),
                analyte=analytes[version.id],
                collected=max(own_times),
                bears_on=[*own_times, *vacated.get(version.id, ())],
            )

        for withdrawal, names in _within_reach(entries, versions).items():
            bears_on = [time for name in names for time in times[name]]
            time = self.validator.instant_of(withdrawal.time)
            collected = min(bears_on) if time == UNDATED else time
            yield self._arrival(withdrawal, reading=None, analyte=None, collected=collected, bears_on=bears_on)

    def _arrival(
        self,
        entry: Entry,
        *,
        reading: Reading | None,
        analyte: Analyte | None,
        collected: datetime,
        bears_on: list[datetime],
    ) -> Arrival:
        issued = _issued(entry, collected, self.validator.zone)
        return Arrival(
            time=max(issued or collected + self._delay, collected),
            entry=entry,
            reading=reading,
            analyte=analyte,
            first_collected=min(bears_on),
            last_collected=max(bears_on),
            has_issue_time=issued is not None,
        )


def _within_reach(entries: list[Entry], versions: Sequence[Entry]) -> dict[Withdrawal, set[str]]:
    """Return the withdrawals among some entries, each with the ids of the versions that it may be about."""
    of_orders = WithdrawalIndex(each for each in entries if isinstance(each, OrderWithdrawal))
    of_diagnoses = [each for each in entries if isinstance(each, DiagnosisWithdrawal)]
    reached: defaultdict[Withdrawal, set[str]] = defaultdict(set)
    for version in versions:
        near: Sequence[Withdrawal] = ()
        if isinstance(version, Result):
            near = of_orders.near(version)
        elif isinstance(version, Diagnosis) and version.recurs:
            near = of_diagnoses
        for withdrawal in near:
            reached[withdrawal].add(version.id)
    return reached


def _vacated_times(chart: Chart) -> dict[str, list[datetime]]:
    """Return, by a result's id, the times of collection at which every version of it was replaced in the end."""
    superseded = {(each.result.id, each.time) for each in chart.readings if each.refusal == SUPERSEDED}
    if superseded:
        superseded -= {(each.result.id, each.time) for each in chart.readings if each.refusal != SUPERSEDED}
    vacated = defaultdict(list)
    for name, time in superseded:
        if time != UNDATED:
            vacated[name].append(time)
    return vacated


def _issued(entry: Entry, collected: datetime, zone: tzinfo) -> datetime | None:
    """Return when a version says that it was issued, if it does."""
    issued = instant(entry.issued, zone)
    updated = instant(entry.updated, zone)
    if STAGES.get(entry.status, 0) > STAGES["final"]:
        # A correction may keep its first time of issue.
        return max(filter(None, (issued, updated)), default=None)
    if not issued and updated and updated - collected <= _LATEST_ARRIVAL:
        return updated
    return issued


def instant(moment: Moment | None, zone: tzinfo) -> datetime | None:
    """Return the last instant that a time may stand for, or None if there is none or it cannot be read."""
    try:
        return span(moment, zone)[1].astimezone(UTC) if moment else None
    except InvalidValueError:
        return None

"""Which of a patient's stays are with COVID-19."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import WITHDRAWN
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.periods import OPEN_END, UNKNOWN_START, Period
from wardwatch.engine.timeline.readings import Reading
from wardwatch.engine.timeline.refusals import RefusalKind
from wardwatch.engine.times import UNDATED, Moment, span

# How long before admission a diagnosis or positive test still counts.
_INFECTION = timedelta(days=21)
# A diagnosis that is recorded now and still active counts, unless it began this long before the admission.
_LONG_PAST = timedelta(days=90)
# Labs from the emergency department may precede the admission by this much.
LEAD_IN = timedelta(hours=72)


class _Infection(NamedTuple):
    # When it was diagnosed or detected. None where that is not known.
    found: datetime | None
    began: datetime | None
    ended: datetime | None
    is_over: bool

    def is_part_of(self, stay: Period) -> bool:
        if self.found and self.found > stay.end:
            return False
        if stay.start == UNKNOWN_START:
            return True
        if self.began and stay.start - self.began > (_INFECTION if self.is_over else _LONG_PAST):
            # An illness that began long ago counts only if it is known to have lasted into the stay.
            return self.ended is not None and self.ended >= stay.start
        if self.ended and stay.start - self.ended > (_INFECTION if self.found else timedelta(0)):
            return False
        return self.found is None or stay.start - self.found <= _INFECTION


def infected_stays(chart: Chart) -> list[Period]:
    """Return the admissions with a diagnosis or a positive test, and those that continue one."""
    readings = chart.readings_of("covid")
    infections = [infection for reading in readings if (infection := _infection(reading, readings))]
    infected: list[Period] = []
    for stay in chart.stays.admissions:
        # A transfer may open a new encounter.
        continues = any(not each.lapsed and stay.start - each.end <= LEAD_IN for each in infected)
        if continues or any(infection.is_part_of(stay) for infection in infections):
            infected.append(stay)
    return infected


def _infection(reading: Reading, readings: list[Reading]) -> _Infection | None:
    result = reading.result
    has_ended = reading.refusal is not None and reading.refusal.kind is RefusalKind.ENDED
    if reading.value != 1 and not has_ended:
        return None
    found = None if reading.time == UNDATED else reading.time
    began = _latest_instant(reading.diagnosis.onset) if reading.diagnosis else None
    ended = _latest_instant(reading.diagnosis.until) if reading.diagnosis else None
    is_over = has_ended or ended is not None
    if is_over and not found and not ended:
        # With no date at all, it is an entry in the history, unless the ward has seen it while it was active.
        was_active = any(each.result.id == result.id and each.result.status not in WITHDRAWN for each in readings)
        if not was_active:
            return None
        ended = _latest_instant(result.updated or result.received) or OPEN_END
    return _Infection(found, began, ended, is_over)


def _latest_instant(moment: Moment | None) -> datetime | None:
    """Return the last instant of a moment. The windows are weeks long, so the zone does not matter."""
    try:
        return span(moment, UTC)[1] if moment else None
    except InvalidValueError:
        return None

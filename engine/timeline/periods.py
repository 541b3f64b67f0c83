"""One stay with its times checked, and how firmly the feed has established it."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Container, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from enum import IntEnum
from functools import cached_property

from msgspec import Struct

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import WITHDRAWN, Entry, Patient, Setting, Stay
from wardwatch.engine.terminology.patient_classes import PatientClasses
from wardwatch.engine.times import span

UNKNOWN_START = datetime.min.replace(tzinfo=UTC)
OPEN_END = datetime.max.replace(tzinfo=UTC)
# Two systems' clocks may differ by a clock change and a little more.
CLOCK_SKEW = timedelta(minutes=65)
# A stay with no event or result for this long may have ended without a word.
SILENCE = timedelta(hours=72)
DAY = timedelta(days=1)
# Some systems never change a stay's status. An end that is this far in the past is believed over it.
_FORGOTTEN_STATUS = timedelta(days=7)
# A stay's own results cannot precede it by this much, unless its year is mistyped.
_MISTYPED = timedelta(days=180)

START_IN_FUTURE = "the admission is dated in the future"
CLASS_IS_OUTPATIENT = "the class is now outpatient, but no discharge has been sent"
END_HAS_PASSED = "the stay's end date has passed, but no discharge has been sent"


class Evidence(IntEnum):
    """How a stay is known. A stay that is only mentioned gives way to one that the registry has established."""

    RESULT = 0
    UPDATE = 1
    REGISTRY = 2


class Period(Struct, kw_only=True):
    """A stay as the timeline sees it."""

    id: str
    setting: Setting = "unknown"
    start: datetime = UNKNOWN_START
    end: datetime = OPEN_END
    # It is over, whether or not `end` says when.
    finished: bool = False
    # It was entered in error. `end` is when that was said, if known.
    cancelled: bool = False
    died: bool = False
    part_of: str = ""
    ward: str = ""
    bed: str = ""
    places: tuple[str, ...] = ()
    evidence: Evidence = Evidence.REGISTRY
    # The last time at which the registry showed the patient to be there.
    last_seen: datetime = UNKNOWN_START
    # When its discharge was last cancelled.
    reinstated: datetime = UNKNOWN_START
    # It ended without a discharge being sent, so its outcome is not known.
    lapsed: bool = False
    # It is a pre-admission, which has not begun.
    is_planned: bool = False
    # The ids by which results may name it, beside its own.
    other_ids: tuple[str, ...] = ()
    # Why it is taken to go on, although some of the feed says otherwise.
    conflict: str = ""

    @property
    def ids(self) -> tuple[str, ...]:
        return (self.id, *self.other_ids)

    @property
    def is_open(self) -> bool:
        return not (self.finished or self.cancelled)

    @property
    def is_bounded(self) -> bool:
        """Whether its start and end are known well enough to claim results that do not name it."""
        return self.start != UNKNOWN_START and (self.end != OPEN_END or not self.finished)

    def close(self, end: datetime) -> None:
        self.end = end
        self.finished = True

    def reopen(self, conflict: str = "") -> None:
        self.end = OPEN_END
        self.finished = False
        self.cancelled = False
        self.died = False
        self.conflict = conflict

    def assume_inpatient_if_in_a_bed(self) -> None:
        """Watch a patient whose class is not known, rather than lose one."""
        if self.bed:
            self.setting = "inpatient"
            self.conflict = self.conflict or "the patient class is not known, so the bed is taken as an admission"


class Draws:
    """When a patient's measurements were collected. They show that the patient was in hospital then.

    `find` gives each one's time and the stay that it names. Most stays raise no doubt, so it is called only at need.
    """

    def __init__(
        self,
        find: Callable[[], Collection[tuple[datetime, str]]] = tuple,
        more: Collection[tuple[datetime, str]] = (),
    ) -> None:
        self._find = find
        self._more = more

    @cached_property
    def _all(self) -> Sequence[tuple[datetime, str]]:
        return sorted({*self._find(), *self._more})

    def naming(self, period: Period) -> list[datetime]:
        """Return the times of the results that name a stay, oldest first."""
        return [time for time, encounter in self._all if encounter in period.ids]

    def after(self, moment: datetime) -> list[datetime]:
        """Return the times of all results after a moment, oldest first."""
        start = bisect_right(self._all, moment, key=lambda draw: draw[0])
        return [time for time, _ in self._all[start:]]

    def summary(self, before: datetime) -> tuple[tuple[datetime, str], ...]:
        """Return a few of the draws before a time, which answer every question about a stay as all of them would.

        For each stay that they name, these are the first, the last, and enough others to show each long silence.
        """
        by_stay: dict[str, list[datetime]] = {}
        for time, encounter in self._all:
            if time < before:
                kept = by_stay.setdefault(encounter, [])
                if len(kept) > 1 and time - kept[-2] <= SILENCE:
                    kept.pop()
                kept.append(time)
        return tuple((time, encounter) for encounter, times in by_stay.items() for time in times)

    def last_sign(self, period: Period, since: datetime, other_stays: Container[str] = ()) -> datetime:
        """Return the last result that names a stay, or that follows `since` without a long silence.

        A result that names one of `other_stays` is no sign of this one.
        """
        for time, encounter in self._all:
            follows = encounter not in other_stays and time - since <= SILENCE
            if time > since and (encounter in period.ids or follows):
                since = time
        return since


def written_at(record: Entry | Stay | Patient, zone: tzinfo) -> datetime | None:
    """Return the latest time at which a record can have been written, if that is known."""
    moment = record.updated or record.received
    try:
        return span(moment, zone)[1] if moment else None
    except InvalidValueError:
        return None


def period_of(stay: Stay, zone: tzinfo, classes: PatientClasses, draws: Draws, was_planned: bool = False) -> Period:
    """Return the period of a record that holds all that is known of its stay.

    `was_planned` says that an earlier version gave the same end, before it had come.
    """
    written = written_at(stay, zone)
    setting = classes.setting(stay) if stay.status != "registered" else "unknown"
    period = Period(
        id=stay.id,
        setting=setting or "unknown",
        start=span(stay.start, zone)[0] if stay.start else UNKNOWN_START,
        end=span(stay.end, zone)[1] if stay.end else OPEN_END,
        died=stay.died,
        part_of=stay.part_of,
        ward=stay.ward,
        bed=stay.bed,
        places=stay.places,
        is_planned=stay.status == "registered",
    )
    # Systems write the year 9999 for "none".
    if period.end.year == OPEN_END.year:
        period.end = OPEN_END
    period.finished = stay.finished or period.end != OPEN_END
    if setting is None:
        period.assume_inpatient_if_in_a_bed()
    if period.start != UNKNOWN_START:
        _check_start(period, written, draws)
    if period.end < period.start:
        period.end = max(written, period.start) if written and stay.finished else OPEN_END
        period.finished = stay.finished
    if period.end != OPEN_END and not stay.finished:
        _check_end(period, written, draws, said_to_go_on=stay.ongoing, was_planned=was_planned)
    period.last_seen = period.start
    if stay.ongoing and stay.updated and written:
        period.last_seen = max(period.start, written)
    if stay.status in WITHDRAWN:
        period.cancelled = True
        period.end = written or OPEN_END
    return period


def _check_start(period: Period, written: datetime | None, draws: Draws) -> None:
    """Move a start with a mistyped date back to the first sign of the stay."""
    if written and period.start - written > DAY:
        period.start = min([written, period.end, *draws.naming(period)])
    elif not written and (period.is_open or period.end < period.start):
        first = min(draws.naming(period), default=period.start)
        if period.start - first <= _MISTYPED:
            return
        period.start = first
    else:
        return
    period.conflict = START_IN_FUTURE


def _check_end(
    period: Period, written: datetime | None, draws: Draws, *, said_to_go_on: bool, was_planned: bool
) -> None:
    """Keep a stay open whose end is only a plan, or is contradicted by its status and by what followed."""
    end = period.end
    if written and end - written > (timedelta(0) if said_to_go_on else DAY):
        period.reopen(period.conflict)
    elif said_to_go_on and written:
        if was_planned or written - end <= _FORGOTTEN_STATUS or draws.last_sign(period, end) > end:
            period.reopen(END_HAS_PASSED)
    elif said_to_go_on:
        # Nothing says whether the end had come when this was written, so it bounds the stay and gives no outcome.
        period.finished = False
        if draws.last_sign(period, end) > end:
            period.reopen(END_HAS_PASSED)

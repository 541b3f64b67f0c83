"""Rule 8's second half: which stay a result belongs to, and whether it came after discharge or death."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal

from msgspec import Struct

from wardwatch.engine.records import Patient, Setting, Stay
from wardwatch.engine.times import span

_DAWN = datetime.min.replace(tzinfo=UTC)
_OPEN = datetime.max.replace(tzinfo=UTC)
# A stay that starts this soon after another ends is the same time in hospital, as after a move to intensive care.
_TRANSFER = timedelta(hours=24)


class Period(Struct):
    id: str
    setting: Setting
    start: datetime
    end: datetime
    part_of: str
    # Its start and end are known well enough to claim results that do not name it.
    bounded: bool
    finished: bool
    died: bool
    # The ward and the bed.
    location: tuple[str, str]


class Stays:
    """One patient's stays and death."""

    def __init__(self, stays: Sequence[Stay], patients: Iterable[Patient], zone: tzinfo) -> None:
        self.records = stays
        deaths = [span(patient.died, zone)[1] for patient in patients if patient.died]
        periods = []
        for stay in stays:
            start = span(stay.start, zone)[0] if stay.start else _DAWN
            end = span(stay.end, zone)[1] if stay.end else _OPEN
            bounded = bool(stay.start and (stay.end or not stay.finished))
            finished, location = stay.finished or end != _OPEN, (stay.ward, stay.bed)
            periods.append(
                Period(stay.id, stay.setting, start, end, stay.part_of, bounded, finished, stay.died, location)
            )
            if stay.died:
                deaths.append(end)
        self._death = min(deaths, default=_OPEN)
        # Between copies of a stay that carry no version, the one that has ended comes last and so wins.
        periods.sort(
            key=lambda p: (p.end, p.start, p.setting, p.part_of, p.bounded, not p.finished, not p.died, p.location),
            reverse=True,
        )
        self._periods = {period.id: period for period in periods}
        whole = [period for period in self._periods.values() if not period.part_of]
        self.admissions = [period for period in whole if period.setting == "inpatient"]
        visits = [period for period in whole if period.setting == "emergency"]
        for visit in visits:
            if visit.end == _OPEN:  # often never closed when the patient is admitted
                visit.end = min((stay.start for stay in self.admissions if stay.start >= visit.start), default=_OPEN)
        self._in_hospital = sorted(
            (period for period in self.admissions + visits if period.bounded),
            key=lambda period: (period.setting == "inpatient", period.start, period.id),
            reverse=True,
        )

    def place(self, time: datetime, encounter: str) -> tuple[str, str]:
        """The stay of a result collected at `time`, and why it must not be scored, if so."""
        if time > self._death:
            return encounter, "collected after death"
        own = self._periods.get(encounter)
        if own and own.part_of:
            encounter, own = own.part_of, self._periods.get(own.part_of)
        if own and own.setting == "inpatient" and time <= own.end:
            return own.id, ""
        for period in self._in_hospital:
            if period.start <= time <= period.end:
                return period.id, ""
        if own and own.setting != "outpatient":
            discharged = time > own.end
        elif encounter and not own:  # a stay that the feed has not described
            discharged = False
        else:
            discharged = any(stay.end < time for stay in self.admissions)
        return encounter, "collected after discharge" if discharged else ""

    @property
    def has_died(self) -> bool:
        return self._death != _OPEN or any(period.died for period in self._periods.values())

    def ongoing(self) -> list[Period]:
        return [] if self.has_died else [stay for stay in self.admissions if not stay.finished]

    def departures(self) -> list[datetime]:
        """Return the times at which the patient left hospital, oldest first. A transfer is not among them."""
        ends = {stay.end for stay in self.admissions if stay.end != _OPEN}
        return sorted(
            end
            for end in ends
            if not any(stay.start - end <= timedelta(hours=6) and stay.end > end for stay in self.admissions)
        )

    def location(self) -> tuple[str, str]:
        """The ward and bed of the latest stay, or leg of one, that has not ended and says."""
        known = [(p.start, p.location) for p in self._periods.values() if not p.finished and any(p.location)]
        return max(known)[1] if known else ("", "")

    def knows(self, encounter: str) -> bool:
        """False only for a stay that a result names and the feed has not described."""
        return not encounter or encounter in self._periods

    def is_outpatient(self, encounter: str) -> bool:
        return encounter in self._periods and self._periods[encounter].setting == "outpatient"

    def outcome(self, encounter: str) -> Literal["died", "discharged", ""]:
        """How the time in hospital that includes a stay ended. Empty if it has not, or the feed does not say."""
        period = self._periods.get(encounter)
        if period is None or period.setting == "outpatient":
            return "died" if self._death != _OPEN and not self.admissions else ""
        period = self._last_leg(period)
        if period.died or (self._death != _OPEN and self._death - period.end <= _TRANSFER):
            return "died"
        return "discharged" if period.finished and period.setting != "emergency" else ""

    def died(self, encounter: str) -> bool | None:
        """None where there is no outcome."""
        return {"died": True, "discharged": False}.get(self.outcome(encounter))

    def leaving(self, encounter: str) -> datetime | None:
        """When the time in hospital that includes a stay ended, if that is known."""
        period = self._periods.get(encounter)
        end = min(self._last_leg(period).end if period else _OPEN, self._death)
        return None if end == _OPEN else end

    def _last_leg(self, period: Period) -> Period:
        for later in sorted(self.admissions, key=lambda stay: (stay.start, stay.end, stay.id)):
            if later.start >= period.start and period.end != _OPEN and later.start - period.end <= _TRANSFER:
                period = later if later.end >= period.end else period
        return period

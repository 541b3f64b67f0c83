"""One patient's times in hospital: which stay a result belongs to, whether they are still there, and how it ended."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal

from wardwatch.engine.records import Stay
from wardwatch.engine.timeline.periods import DAY, OPEN_END, SILENCE, UNKNOWN_START, Evidence, Period
from wardwatch.engine.timeline.person import Death
from wardwatch.engine.timeline.places import Locations
from wardwatch.engine.timeline.refusals import AFTER_DEATH, AFTER_DISCHARGE, Refusal
from wardwatch.engine.timeline.visit_events import TRANSFER_GAP

# A death or a new admission this soon after a discharge decides the outcome of the stay before it.
_SAME_OUTCOME = DAY
_PRECEDENCE = {"inpatient": 2, "emergency": 1, "unknown": 0}


class Stays:
    """One patient's stays and death, after their contradictions have been settled."""

    def __init__(
        self,
        periods: Sequence[Period] = (),
        death: Death | None = None,
        records: Sequence[Stay] = (),
        locations: Locations | None = None,
    ) -> None:
        self._locations = locations
        # What the periods were made from.
        self.records = records
        self.periods = periods
        self._death = death or Death()
        self._cancelled = [period for period in periods if period.cancelled]
        self._standing = sorted(
            (period for period in periods if not period.cancelled), key=lambda period: (period.start, period.id)
        )
        self._by_id: dict[str, list[Period]] = {}
        for period in self._standing:
            for name in period.ids:
                self._by_id.setdefault(name, []).append(period)
        whole = [period for period in self._standing if not period.part_of]
        self.admissions = [period for period in whole if period.setting == "inpatient"]
        self.emergency_visits = [period for period in whole if period.setting == "emergency"]
        # The latest admission has the first claim on a result, and an emergency visit the last.
        self._claimants = [period for period in reversed(self.emergency_visits + self.admissions) if period.is_bounded]

    @property
    def has_died(self) -> bool:
        return self._death.has_died

    def place(self, time: datetime, encounter: str) -> tuple[str, Refusal | None]:
        """Return the stay of a result collected at `time`, and why it must not be scored, if so."""
        if time > self._death.time:
            return encounter, AFTER_DEATH
        own = self._named(encounter, time)
        if own and own.part_of:
            encounter = own.part_of
            own = self._named(encounter, time)
        is_own_id = own is not None and own.id == encounter
        if own and is_own_id and own.setting == "inpatient" and time <= own.end:
            return own.id, None
        for period in self._claimants:
            if period.start <= time <= period.end:
                return period.id, None
        if own and own.setting != "outpatient":
            encounter = own.id
            is_after_discharge = time > own.end
        elif encounter and not own:
            # The feed has not described this stay, so it may be a new one.
            is_after_discharge = False
        else:
            is_after_discharge = any(stay.end < time for stay in self.admissions)
        if not is_after_discharge:
            return encounter, None
        for stay in self.admissions:
            # Blood is drawn on the way in, and between the two halves of a transfer.
            if timedelta(0) <= stay.start - time <= DAY:
                return stay.id, None
        for stay in self.ongoing():
            if stay.start == UNKNOWN_START:
                return stay.id, None
        return encounter, AFTER_DISCHARGE

    def _named(self, encounter: str, time: datetime = OPEN_END) -> Period | None:
        """Return the stay with an id. Where an id was used for several, it is the one that had begun by `time`."""
        named = self._by_id.get(encounter)
        if not named:
            return None
        return next((period for period in reversed(named) if period.start <= time), named[0])

    def ongoing(self) -> list[Period]:
        """Return the admissions that have not ended."""
        return [] if self.has_died else [stay for stay in self.admissions if not stay.finished]

    def has_left(self, last_result: datetime | None, encounter: str) -> bool:
        """Say whether the feed shows that the patient is not in hospital, given their last result and its stay."""
        if self.has_died or self.ongoing():
            return self.has_died
        visits = [*self.admissions, *self.emergency_visits, *self._cancelled]
        ended = [visit for visit in visits if not visit.is_open and visit.setting != "outpatient"]
        last_end = max((visit.end for visit in ended), default=UNKNOWN_START)
        for period in self._standing:
            if period.is_open and _may_be_in_hospital(period) and (period.start >= last_end or not ended):
                return self.is_outpatient(encounter) and period.setting != "emergency"
        named = self._named(encounter)
        if self.is_outpatient(encounter) or (ended and named and named.is_open and not _may_be_in_hospital(named)):
            return True
        is_described = encounter in self._by_id or any(encounter in period.ids for period in self._cancelled)
        is_later = last_result is not None and last_result > last_end
        return bool(ended) and not is_later and (is_described or not encounter or last_end != OPEN_END)

    def departures(self) -> list[datetime]:
        """Return the times at which the patient left hospital, oldest first. A transfer is not among them."""
        times = set()
        for stay in (*self.admissions, *self.emergency_visits):
            end = max(stay.start, stay.last_seen) if stay.lapsed else stay.end
            if stay.finished and end == OPEN_END:
                # It is not known when it ended, except that it was before the next one began.
                following = (other.start - TRANSFER_GAP for other in self.admissions if other.start > stay.start)
                end = max(min(following, default=OPEN_END), stay.start)
            others = (other for other in (*self.admissions, *self.emergency_visits) if other is not stay)
            is_transfer = any(
                other.start - end < TRANSFER_GAP and other.end > end and other.is_bounded for other in others
            )
            if stay.setting == "emergency" and any(other.start == UNKNOWN_START for other in self.ongoing()):
                # An admission that does not say when it began may have followed at once.
                continue
            if stay.finished and end != OPEN_END and not is_transfer:
                times.add(end)
        return sorted(times)

    def is_one_stay(self, earlier: tuple[datetime, str], later: tuple[datetime, str]) -> bool:
        """Say whether two results, each given by its time and stay, are from one time in hospital."""
        first_time, first_id = earlier
        last_time, last_id = later
        if first_id and first_id == last_id and len(self._by_id.get(first_id, ())) < 2:
            return True
        if any(first_time <= departure < last_time for departure in self.departures()):
            return False
        first = self._named(first_id, first_time)
        admitted = [stay.start for stay in self.admissions if stay.start <= last_time and first_time <= stay.end]
        if not admitted:
            # Where the feed describes no stay, only another visit number shows that one is over.
            return first is None and not (first_id and last_id)
        # The end of an emergency visit is no departure, and may never be sent, so the admission must follow closely.
        seen_until = min(first.end, first_time + SILENCE) if first else first_time
        return min(admitted) - seen_until <= DAY

    def location(self) -> tuple[str, str]:
        """Return the patient's ward and bed. An admission's outranks that of a clinic visit made during it."""
        ended = {name for period in self._standing if period.finished for name in period.ids}
        located = [
            period
            for period in self._standing
            if not period.finished and period.part_of not in ended and (period.ward or period.bed or period.places)
        ]

        def precedence(period: Period) -> tuple[object, ...]:
            return _PRECEDENCE.get(period.setting, -1), period.evidence, period.start, bool(period.part_of)

        if not located:
            return "", ""
        current = max(located, key=precedence)
        return self._locations.ward_and_bed(current) if self._locations else (current.ward, current.bed)

    def conflicts(self) -> list[str]:
        """Return what the feed has said against the patient's being here, and was not believed."""
        if self.has_died:
            return []
        present = [period for period in self._standing if period.is_open and period.setting != "outpatient"]
        said = [period.conflict for period in present]
        if present or not self.admissions:
            said.append(self._death.conflict)
        return list(dict.fromkeys(filter(None, said)))

    def is_outpatient(self, encounter: str) -> bool:
        named = self._by_id.get(encounter)
        return named is not None and named[-1].setting == "outpatient"

    def outcome(self, encounter: str) -> Literal["died", "discharged", ""]:
        """Return how the time in hospital that includes a stay ended. It is empty if it has not, or is not known."""
        period = self._named(encounter)
        death = self._death.time
        if period is None or period.setting == "outpatient":
            return "died" if death != OPEN_END and not self.admissions else ""
        period = self._last_leg(period)
        if (period.died and self.has_died) or (death != OPEN_END and death - period.end <= _SAME_OUTCOME):
            return "died"
        is_clear = period.finished and not (period.lapsed or period.died)
        return "discharged" if is_clear and period.setting != "emergency" else ""

    def died(self, encounter: str) -> bool | None:
        """Return whether a stay ended in death, or None where there is no outcome."""
        return {"died": True, "discharged": False}.get(self.outcome(encounter))

    def leaving(self, encounter: str) -> datetime | None:
        """Return when the time in hospital that includes a stay ended, if that is known."""
        period = self._named(encounter)
        end = min(self._last_leg(period).end if period else OPEN_END, self._death.time)
        return None if end == OPEN_END else end

    def _last_leg(self, period: Period) -> Period:
        for later in self.admissions:
            follows = period.end != OPEN_END and not period.lapsed and later.start - period.end <= _SAME_OUTCOME
            if follows and later.start >= period.start and later.end >= period.end:
                period = later
        return period


def _may_be_in_hospital(period: Period) -> bool:
    """A visit of an unknown class may be a stay, unless it is only planned or only a laboratory has mentioned it."""
    if period.part_of or period.setting == "outpatient":
        return False
    return period.setting != "unknown" or not (period.is_planned or period.evidence == Evidence.RESULT)

"""Plays the events of an admissions feed in the order in which they were recorded, and gives the stays that result."""

from collections.abc import Iterable
from datetime import datetime, timedelta, tzinfo

from msgspec.structs import replace

from wardwatch.engine.records import Setting, Stay, own_id
from wardwatch.engine.terminology.patient_classes import PatientClasses
from wardwatch.engine.timeline.periods import (
    CLASS_IS_OUTPATIENT,
    CLOCK_SKEW,
    DAY,
    END_HAS_PASSED,
    OPEN_END,
    START_IN_FUTURE,
    UNKNOWN_START,
    Draws,
    Evidence,
    Period,
    written_at,
)
from wardwatch.engine.times import span

# The visit of an event that gives neither a visit number nor an account.
UNNUMBERED = "stay"
# An admission this soon after a discharge is a transfer, and the same time in hospital.
TRANSFER_GAP = timedelta(hours=6)


def in_recorded_order(events: Iterable[Stay]) -> list[Stay]:
    """Return events by their versions, which are the second of their recording and then one digit of rank."""
    ordered = sorted(events, key=lambda event: (int(event.version or 0), str(event.updated or ""), repr(event)))
    first_arrival: dict[str, int] = {}
    for event in ordered:
        if event.event in ("admit", "register"):
            first_arrival.setdefault(event.id, _second_of(event))

    def is_readmission(event: Stay) -> bool:
        return event.event == "admit" and first_arrival[event.id] < _second_of(event)

    # A readmission follows a discharge of the same second, since it is what undoes it.
    return sorted(ordered, key=lambda event: (_second_of(event), is_readmission(event)))


def _second_of(event: Stay) -> int:
    return int(event.version or 0) // 10


class _Visit:
    """One stay, while its events are played."""

    def __init__(self, name: str) -> None:
        self.period = Period(id=name, evidence=Evidence.RESULT)
        self.account = ""
        # The class as last stated. It is None while no known class has been.
        self.stated_setting: Setting | None = None
        self.is_admitted = False
        self.is_discharged = False
        # Ends that were given as a plan, or cancelled. Later messages often go on repeating them.
        self.doubtful_ends: set[datetime] = set()
        # When it was first admitted, and when again.
        self.admissions: list[datetime] = []
        self.earlier_beds: list[tuple[str, str]] = []


class VisitEvents:
    """The stays of one patient."""

    def __init__(self, patient: str, zone: tzinfo, classes: PatientClasses) -> None:
        self._zone = zone
        self._classes = classes
        self._unnumbered = own_id(patient, UNNUMBERED)
        self._patient = patient
        self._visits: list[_Visit] = []
        self._by_id: dict[str, _Visit] = {}
        # Visits that were merged into another. What is then said of them, such as a cancellation, is only tidying up.
        self._merged_away: set[str] = set()
        # The cancellation of a number that was replaced is only tidying up too.
        self._replaced_numbers: set[str] = set()

    def play(self, events: Iterable[Stay], draws: Draws) -> list[Period]:
        """Return the stays after these events, whatever order they arrived in."""
        ordered = in_recorded_order(events)
        registered = {event.id for event in ordered if event.event != "result"}
        for event in ordered:
            if event.event == "result" and event.id in registered:
                # Only the registry ends a visit that it knows.
                event = replace(event, end=None, died=False)
            time = written_at(event, self._zone) or UNKNOWN_START
            if event.event == "delete person":
                for visit in self._visits:
                    if visit.period.is_open:
                        _cancel(visit, time)
            elif event.event == "cancel visit" and event.id in self._replaced_numbers:
                continue
            elif event.event != "move away" and event.id not in self._merged_away:
                self._renumber(event)
                self._apply(self._visit_of(event, time), event, time)
        return [_settled(visit, draws) for visit in self._visits]

    def _renumber(self, event: Stay) -> None:
        """Let the visits that an event gives a new number or account be found under both."""
        if event.earlier_id:
            named = [self._by_id[event.earlier_id]] if event.earlier_id in self._by_id else []
        else:
            named = self._of_account(event.earlier_account)
        for visit in named:
            visit.account = event.account or visit.account
        is_numbered = event.id not in (self._unnumbered, own_id(self._patient, event.account))
        if not event.earlier_id and is_numbered:
            return
        target = self._by_id.get(event.id)
        known_by_account = own_id(self._patient, event.earlier_account)
        for visit in named:
            if visit is target or not (event.earlier_id or visit.period.id == known_by_account):
                continue
            if target and target.period.evidence == Evidence.REGISTRY:
                self._merged_away.update(visit.period.ids)
                self._absorb(visit, into=target)
            else:
                if target:
                    self._absorb(target, into=visit)
                self._rename(visit, event.id)
                target = visit
        if event.earlier_id and not named:
            self._alias(self._by_id.get(event.id) or self._new_visit(event.id), event.earlier_id)

    def _of_account(self, account: str) -> list[_Visit]:
        by_account = own_id(self._patient, account)
        return [
            visit for visit in self._visits if account and (visit.account == account or by_account in visit.period.ids)
        ]

    def _absorb(self, visit: _Visit, into: _Visit) -> None:
        self._visits.remove(visit)
        for name in visit.period.ids:
            self._alias(into, name)
        starts = {visit.period.start, into.period.start} - {UNKNOWN_START}
        into.period.start = min(starts, default=UNKNOWN_START)
        if visit.is_admitted and visit.period.is_open and not into.period.is_open:
            into.period.reopen("an open visit was merged into one that had ended")
        into.is_admitted |= visit.is_admitted

    def _alias(self, visit: _Visit, name: str) -> None:
        self._by_id[name] = visit
        if name not in visit.period.ids:
            visit.period.other_ids += (name,)

    def _rename(self, visit: _Visit, name: str) -> None:
        period = visit.period
        period.other_ids = tuple(each for each in period.ids if each != name)
        period.id = name
        self._replaced_numbers = (self._replaced_numbers | set(period.other_ids)) - {name}
        self._by_id[name] = visit

    def _new_visit(self, name: str) -> _Visit:
        self._replaced_numbers.discard(name)
        visit = self._by_id[name] = _Visit(name)
        self._visits.append(visit)
        return visit

    def _visit_of(self, event: Stay, time: datetime) -> _Visit:
        visit = self._by_id.get(event.id)
        if event.event not in ("admit", "register", "result"):
            return self._under_another_number(event, visit) or visit or self._first_mentioned(event, time)
        if visit is None:
            return self._new_visit(event.id)
        period = visit.period
        start = span(event.start, self._zone)[0] if event.start else time
        if event.event != "result" and period.finished and start - period.end > TRANSFER_GAP:
            # The number is used again for another time in hospital. The earlier one is then known by its end.
            period.other_ids = period.ids
            period.id = f"{period.id}@{period.end:%Y-%m-%dT%H:%M:%SZ}"
            return self._new_visit(event.id)
        return visit

    def _first_mentioned(self, event: Stay, time: datetime) -> _Visit:
        """Start a visit whose admission was not sent. A transfer just after another visit's end is its beginning."""
        follows_another = any(timedelta(0) <= time - each.period.end <= TRANSFER_GAP for each in self._visits)
        visit = self._new_visit(event.id)
        if event.event == "transfer" and follows_another:
            visit.period.start = time
        return visit

    def _under_another_number(self, event: Stay, named: _Visit | None) -> _Visit | None:
        """Find the visit of an event that leaves out a number which its admission gave, or gives one that it lacked."""
        if named and named.period.evidence == Evidence.REGISTRY and named.period.is_open:
            return None
        by_account = own_id(self._patient, event.account)
        inpatient = [each for each in self._visits if each.is_admitted or each.stated_setting == "inpatient"]
        current = [each for each in inpatient if each.period.is_open and each.period.evidence > Evidence.RESULT]
        if event.id == self._unnumbered:
            found = current or ([] if named else inpatient)
        elif event.id == by_account and not named and (same_account := self._of_account(event.account)):
            found = [each for each in same_account if each in current] or same_account
        elif named and named.period.evidence > Evidence.RESULT:
            found = []
        else:
            # An update may be about any old account, so it adopts a visit only by that visit's account.
            lacking = (by_account,) if event.event == "update" else (by_account, self._unnumbered)
            # Some systems give a transfer a new number, and a patient has only one bed to be moved from.
            found = [each for each in current if each.period.id in lacking or event.event == "transfer"]
            if found and self._classes.setting(event) != "outpatient":
                if named:
                    self._absorb(named, into=found[-1])
                self._alias(found[-1], event.id)
            else:
                found = []
        return found[-1] if found else None

    def _apply(self, visit: _Visit, event: Stay, time: datetime) -> None:
        period = visit.period
        kind = event.event
        visit.account = event.account or visit.account
        if kind == "renumber" and period.evidence > Evidence.RESULT:
            return
        if kind == "result":
            evidence = Evidence.RESULT
        else:
            evidence = Evidence.UPDATE if kind in ("update", "renumber") else Evidence.REGISTRY
        period.evidence = max(period.evidence, evidence)
        setting = self._classes.setting(event)
        if visit.is_admitted and period.is_open and self._is_about_another_visit(visit, event, setting):
            return
        if kind == "discharge" and (doubt := _doubt_about_discharge(visit, event, setting, time)):
            period.conflict = doubt
            return
        if kind == "admit":
            visit.admissions.append(time)
        elif kind == "cancel discharge":
            period.reinstated = time
        if kind in ("admit", "cancel discharge") or (kind == "register" and not period.finished):
            if period.finished:
                visit.doubtful_ends.add(period.end)
            period.reopen()
            visit.is_discharged = False
        if kind == "transfer" and _contradicts_discharge(period, event, time):
            period.reopen("a transfer was sent after the discharge")
            visit.is_discharged = False
        self._take_class(visit, event, setting)
        self._take_bed(visit, event)
        self._take_start(visit, event, time)
        if "died" in event.states and kind != "cancel discharge":
            period.died = event.died
        if kind == "discharge":
            self._discharge(visit, event, time)
        elif kind == "change to outpatient":
            self._change_to_outpatient(visit, setting, time)
        elif kind == "cancel visit":
            _cancel(visit, time)
        else:
            self._take_end(visit, event, time)
        if evidence == Evidence.REGISTRY and period.is_open:
            period.last_seen = max(period.last_seen, time)

    def _is_about_another_visit(self, visit: _Visit, event: Stay, setting: Setting | None) -> bool:
        """Say whether an event that has found an open admission by its number, or for lack of one, cannot be its."""
        if event.event in ("register", "cancel visit") and setting in ("outpatient", "unknown"):
            return visit.stated_setting != setting
        if event.event == "admit" or not (event.start and event.end):
            return False
        # Both of its times lie before this stay began.
        return span(event.start, self._zone)[0] <= span(event.end, self._zone)[1] < visit.period.start

    def _take_class(self, visit: _Visit, event: Stay, setting: Setting | None) -> None:
        """An admission makes an inpatient, unless its class is an outpatient's or the site's map says otherwise."""
        if event.event == "admit":
            visit.is_admitted = (self._classes.local_setting(event) or setting) != "outpatient"
            visit.is_admitted &= self._classes.local_setting(event) != "emergency"
        elif setting == "inpatient" and event.event != "result":
            visit.is_admitted = True
        elif setting == "outpatient" and visit.is_admitted and event.event in ("update", "transfer"):
            visit.period.conflict = CLASS_IS_OUTPATIENT
        visit.stated_setting = setting or visit.stated_setting

    def _take_bed(self, visit: _Visit, event: Stay) -> None:
        period = visit.period
        held = (period.ward, period.bed)
        if event.event == "cancel transfer" and visit.earlier_beds:
            period.ward, period.bed = visit.earlier_beds.pop()
        if "ward" in event.states:
            period.ward = event.ward
            period.bed = event.bed
        if event.event == "transfer" and held != (period.ward, period.bed):
            visit.earlier_beds.append(held)

    def _take_start(self, visit: _Visit, event: Stay, time: datetime) -> None:
        period = visit.period
        if not event.start:
            return
        start = span(event.start, self._zone)[0]
        if time == UNKNOWN_START or start - time <= DAY:
            period.start = start
            if period.conflict == START_IN_FUTURE:
                period.conflict = ""
        elif period.start == UNKNOWN_START or event.event == "admit":
            period.start = time
            period.conflict = START_IN_FUTURE

    def _discharge(self, visit: _Visit, event: Stay, time: datetime) -> None:
        """A discharge is believed even where its time cannot be."""
        end = span(event.end, self._zone)[1] if event.end else time
        if end - time > DAY or end < visit.period.start <= time:
            end = time
        visit.period.close(end)
        visit.period.conflict = ""
        visit.is_discharged = True

    def _change_to_outpatient(self, visit: _Visit, setting: Setting | None, time: datetime) -> None:
        if setting == "inpatient":
            visit.period.conflict = "a change to outpatient was sent with an inpatient's class"
        elif not visit.is_admitted:
            visit.stated_setting = setting or "outpatient"
        elif setting != "emergency" and visit.period.is_open:
            visit.period.close(time)
            visit.is_discharged = True

    def _take_end(self, visit: _Visit, event: Stay, time: datetime) -> None:
        """Take the discharge time of an event that is no discharge."""
        period = visit.period
        if not event.end:
            if "end" in event.states and period.finished and not visit.is_discharged:
                period.reopen()
            return
        end = span(event.end, self._zone)[1]
        if event.ongoing or event.event == "cancel discharge":
            visit.doubtful_ends.add(end)
            if period.finished and not visit.is_discharged:
                period.reopen()
        elif end < period.start or period.cancelled:
            return
        elif period.finished:
            period.end = end
        elif end in visit.doubtful_ends or event.event == "transfer":
            period.conflict = END_HAS_PASSED
        else:
            period.close(end)


def _doubt_about_discharge(visit: _Visit, event: Stay, setting: Setting | None, time: datetime) -> str:
    """Return why a discharge may only be that of a department which the inpatient has passed through."""
    period = visit.period
    if event.died or not (visit.is_admitted and period.is_open):
        return ""
    is_elsewhere = bool(event.ward and period.ward) and event.ward != period.ward
    since_admission = time - visit.admissions[-1] if visit.admissions else timedelta.max
    if visit.stated_setting == "inpatient":
        if setting == "emergency" and (is_elsewhere or since_admission < DAY):
            return "the emergency department has discharged a visit that was admitted"
        if setting == "outpatient" and is_elsewhere:
            return "a clinic has discharged a visit that was admitted"
    if is_elsewhere and len(visit.admissions) > 1 and since_admission <= CLOCK_SKEW:
        return "one ward has discharged the patient just after another admitted them"
    return ""


def _contradicts_discharge(period: Period, transfer: Stay, time: datetime) -> bool:
    """A transfer to the place of the discharge, at about its time, may only have been recorded by a different clock."""
    if transfer.end or not period.finished:
        return False
    is_elsewhere = bool(transfer.ward) and (transfer.ward, transfer.bed) != (period.ward, period.bed)
    return time - period.end > (timedelta(0) if is_elsewhere else CLOCK_SKEW)


def _cancel(visit: _Visit, time: datetime) -> None:
    visit.period.cancelled = True
    visit.period.end = time
    visit.is_discharged = True


def _settled(visit: _Visit, draws: Draws) -> Period:
    period = visit.period
    period.setting = "inpatient" if visit.is_admitted else visit.stated_setting or "unknown"
    period.is_planned = not visit.is_admitted and visit.stated_setting == "unknown"
    if (
        period.finished
        and not visit.is_discharged
        and any(time - period.end > CLOCK_SKEW for time in draws.naming(period))
    ):
        period.reopen(END_HAS_PASSED)
    if not visit.is_admitted and visit.stated_setting is None:
        period.assume_inpatient_if_in_a_bed()
    period.start = min(period.start, period.end)
    if period.end.year == OPEN_END.year:
        period.end = OPEN_END
    return period

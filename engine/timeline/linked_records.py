"""Refiles records under the right patient, after records have been merged or a stay has been moved."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from typing import NamedTuple, TypeAlias, TypeVar

from msgspec.structs import replace

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import Diagnosis, Entry, Patient, Result, Stay, Withdrawal, own_id
from wardwatch.engine.timeline.periods import OPEN_END, UNKNOWN_START, Period, written_at
from wardwatch.engine.timeline.person import Person
from wardwatch.engine.timeline.versions import Versions
from wardwatch.engine.times import span

Filed: TypeAlias = Entry | Stay
Kind = TypeVar("Kind", bound=Filed)

# The fields that hold ids, for the kinds of record that have more than their own.
_ID_FIELDS: dict[type, tuple[str, ...]] = {Result: ("id", "encounter"), Stay: ("id", "part_of", "earlier_id")}


class _Merge(NamedTuple):
    """When a record was merged away, and when its number was given to another person."""

    time: datetime = OPEN_END
    reused: datetime = OPEN_END


class LinkedPatients:
    """Some patients whom merges or moved stays have tied together, and which of those merges stand."""

    def __init__(self, people: dict[str, Person], records: Versions[Patient], zone: tzinfo) -> None:
        self.people = people
        # For each merged record, the one that it was merged into.
        self.into = _survivors(details for person in people.values() for details in person.details)
        self.merges = {
            patient: _merge_of(list(records.versions_of(patient)), list(records.versions_of(survivor)), zone)
            for patient, survivor in self.into.items()
        }

    def is_merged_away(self, patient: str) -> bool:
        return patient in self.into and self.merges[patient].reused == OPEN_END

    def last_survivor(self, patient: str) -> str:
        while patient in self.into:
            patient = self.into[patient]
        return patient

    def merged_into(self, survivor: str) -> list[str]:
        """Return the records that are now part of this one."""
        merged = (each for each in self.into if each in self.people and self.is_merged_away(each))
        return [each for each in merged if self.last_survivor(each) == survivor]


def _merge_of(versions: Collection[Patient], survivor: Collection[Patient], zone: tzinfo) -> _Merge:
    """A temporary number is used again, which shows in a new date of birth that is not the survivor's either."""
    registry = (each for each in versions if each.states and not each.from_result)
    timed = [(written_at(each, zone) or UNKNOWN_START, each) for each in registry]
    merged_at = max((time for time, each in timed if each.replaced_by), default=OPEN_END)
    if not any(version.id in each.replaces for each in survivor for version in versions):
        # Nothing would lead from the survivor to its earlier results, if the two records were parted.
        return _Merge(merged_at)
    before = [each for time, each in timed if time <= merged_at]
    known = {None, *(each.birth_date for each in (*survivor, *before))}
    strangers = (time for time, each in timed if each.birth_date not in known)
    return _Merge(merged_at, min(strangers, default=OPEN_END))


def _survivors(details: Iterable[Patient]) -> dict[str, str]:
    """Return, for each merged record, the one that it was merged into. Records merged in a circle stay apart."""
    into: dict[str, str] = {}
    details = sorted(details, key=lambda each: (each.id, each.replaced_by))
    for each in details:
        into |= dict.fromkeys(each.replaces, each.id)
    into |= {each.id: each.replaced_by for each in details if each.replaced_by}
    return {patient: later for patient, later in into.items() if not _is_in_circle(patient, into)}


def _is_in_circle(patient: str, into: Mapping[str, str]) -> bool:
    path = [patient]
    while (later := into.get(path[-1])) and later not in path:
        path.append(later)
    return later == patient


def refiled(record: Kind, patient: str) -> Kind:
    """Return the record as if it had been sent for another patient."""
    if record.patient == patient or not record.patient:
        return record
    old = own_id(record.patient, "")
    new = own_id(patient, "")
    ids = {field: getattr(record, field) for field in _ID_FIELDS.get(type(record), ("id",))}
    renamed = {field: new + name.removeprefix(old) for field, name in ids.items() if name.startswith(old)}
    return replace(record, patient=patient, **renamed)


def after_merges(records: Sequence[Filed], links: LinkedPatients, zone: tzinfo) -> dict[Filed, Filed]:
    """Map each record to itself under its last survivor, leaving out what only tidies a duplicate record away."""
    admitted = {each.id: each for each in records if isinstance(each, Stay) and each.event == "admit"}
    merged = {}
    for record in records:
        merge = links.merges.get(record.patient)
        sent = written_at(record, zone) or UNKNOWN_START
        if merge is None or sent >= merge.reused:
            merged[record] = record
            continue
        own = refiled(record, links.last_survivor(record.patient))
        if isinstance(own, Stay):
            twin = admitted.get(own.id)
            has_twin = twin is not None and (written_at(twin, zone) or UNKNOWN_START) <= sent
            is_cancellation = own.event == "cancel visit" and (has_twin or sent >= merge.time)
            is_discharge = own.event == "discharge" and has_twin and sent <= merge.time
            if is_cancellation or is_discharge or own.event == "delete person":
                continue
        merged[record] = own
    return merged


def after_move(
    records: Sequence[Filed], move: Stay, source: str, periods: Collection[Period], zone: tzinfo
) -> list[Filed]:
    """Return the records after a stay has gone to `move.patient`. `periods` are the stays that `source` had."""
    wanted = _ids_under(source, move, records)
    moved = [period for period in periods if not wanted.isdisjoint(period.ids)]
    visits = wanted.union(*(period.ids for period in moved))
    moved_at = written_at(move, zone) or OPEN_END

    def is_of_the_stay(result: Result | Diagnosis) -> bool:
        """A diagnosis goes by its time, as does a result that names no visit or a laboratory's own."""
        encounter = result.encounter if isinstance(result, Result) else ""
        if encounter in visits:
            return True
        if any(encounter in period.ids for period in periods) or not result.time:
            return False
        try:
            first, last = span(result.time, zone)
        except InvalidValueError:
            return False
        return any(UNKNOWN_START < each.start <= last and first <= min(each.end, moved_at) for each in moved)

    own = (each for each in records if isinstance(each, Result | Diagnosis) and each.patient == source)
    results = {each.id for each in own if is_of_the_stay(each)}

    def goes(record: Filed) -> bool:
        is_ending = isinstance(record, Stay) and record.event in ("cancel visit", "discharge")
        if is_ending and (written_at(record, zone) or UNKNOWN_START) >= moved_at:
            # Ending the visit under its first patient afterwards is only tidying up.
            return False
        names = visits if isinstance(record, Stay) else results
        return record.patient == source and record.id in names

    # A withdrawal names no visit, and may be about the records on either side.
    withdrawals = [each for each in records if isinstance(each, Withdrawal) and each.patient == source]
    kept_or_moved = [refiled(each, move.patient) if goes(each) else each for each in records]
    return kept_or_moved + [refiled(each, move.patient) for each in withdrawals]


def _ids_under(source: str, move: Stay, records: Iterable[Filed]) -> set[str]:
    """Return the ids that the moved visit, or the visits of the moved account, had under their first patient."""
    if move.earlier_account and not move.earlier_id:
        stays = (each for each in records if isinstance(each, Stay) and each.patient == source)
        of_account = {each.id for each in stays if each.account == move.earlier_account}
        numbers = [move.earlier_account, move.id.removeprefix(own_id(move.patient, ""))]
        return of_account | {own_id(source, number) for number in numbers}
    return {own_id(source, (move.earlier_id or move.id).removeprefix(own_id(move.patient, "")))}

"""Refiles records under the right patient, after records have been merged or a stay has been moved."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import tzinfo
from typing import TypeAlias, TypeVar

from msgspec.structs import replace

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import Patient, Result, Stay, own_id
from wardwatch.engine.timeline.periods import OPEN_END, UNKNOWN_START, Period, written_at
from wardwatch.engine.times import span

Filed: TypeAlias = Result | Stay
Kind = TypeVar("Kind", bound=Filed)

_ID_FIELDS: dict[type, tuple[str, ...]] = {Result: ("id", "encounter"), Stay: ("id", "part_of", "earlier_id")}


def survivors(details: Iterable[Patient]) -> dict[str, str]:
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


def last_survivor(patient: str, into: Mapping[str, str]) -> str:
    while patient in into:
        patient = into[patient]
    return patient


def refiled(record: Kind, patient: str) -> Kind:
    """Return the record as if it had been sent for another patient."""
    if record.patient == patient or not record.patient:
        return record
    old, new = own_id(record.patient, ""), own_id(patient, "")
    ids = {field: getattr(record, field) for field in _ID_FIELDS[type(record)]}
    renamed = {field: new + name.removeprefix(old) for field, name in ids.items() if name.startswith(old)}
    return replace(record, patient=patient, **renamed)


def after_move(
    records: Sequence[Filed], move: Stay, source: str, periods: Collection[Period], zone: tzinfo
) -> list[Filed]:
    """Return the records after a stay has gone to `move.patient`. `periods` are the stays that `source` had."""
    wanted = _ids_under(source, move, records)
    moved = [period for period in periods if not wanted.isdisjoint(period.ids)]
    visits = wanted.union(*(period.ids for period in moved))
    moved_at = written_at(move, zone) or OPEN_END

    def is_of_the_stay(result: Result) -> bool:
        """A result that names no visit, or a laboratory's own, goes by its time."""
        if result.encounter in visits:
            return True
        if any(result.encounter in period.ids for period in periods) or not result.time:
            return False
        try:
            first, last = span(result.time, zone)
        except InvalidValueError:
            return False
        return any(UNKNOWN_START < each.start <= last and first <= min(each.end, moved_at) for each in moved)

    results = {
        each.id for each in records if isinstance(each, Result) and each.patient == source and is_of_the_stay(each)
    }

    def goes(record: Filed) -> bool:
        names = results if isinstance(record, Result) else visits
        return record.patient == source and record.id in names

    # The withdrawal of a whole order names no visit, and may be about the results on either side.
    withdrawals = [each for each in records if isinstance(each, Result) and each.whole_order and each.patient == source]
    kept_or_moved = [
        refiled(each, move.patient) if goes(each) and each not in withdrawals else each for each in records
    ]
    return kept_or_moved + [refiled(each, move.patient) for each in withdrawals]


def _ids_under(source: str, move: Stay, records: Iterable[Filed]) -> set[str]:
    """Return the ids that the moved visit, or the visits of the moved account, had under their first patient."""
    if move.earlier_account and not move.earlier_id:
        stays = (each for each in records if isinstance(each, Stay) and each.patient == source)
        of_account = {each.id for each in stays if each.account == move.earlier_account}
        numbers = [move.earlier_account, move.id.removeprefix(own_id(move.patient, ""))]
        return of_account | {own_id(source, number) for number in numbers}
    return {own_id(source, (move.earlier_id or move.id).removeprefix(own_id(move.patient, "")))}

"""Rule 3: the latest version of a record wins, whatever the order of arrival."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from itertools import chain
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import PRELIMINARY, STAGES, WITHDRAWN, Patient, Result, Specimen, Stay
from wardwatch.engine.times import UNDATED, Moment, span

Versioned = TypeVar("Versioned", Result, Specimen, Patient, Stay)


class Versions(Generic[Versioned]):
    """Every distinct version of one kind of record. A later version may belong to another patient."""

    def __init__(self) -> None:
        self._first: dict[str, Versioned] = {}
        # Only for ids that came more than once, keyed by content.
        self._rivals: dict[str, dict[Versioned, Versioned]] = {}
        # Each standing version, and the same with the fields that it does not state.
        self._winners: dict[str, dict[Versioned, Versioned]] = {}
        self.by_patient: defaultdict[str, list[Versioned]] = defaultdict(list)

    def add(self, records: Iterable[Versioned]) -> None:
        firsts, by_patient = self._first, self.by_patient
        for record in records:
            if record.id not in firsts:
                firsts[record.id] = record
            elif not self._add_rival(record, firsts[record.id]):
                continue
            by_patient[record.patient].append(record)

    def _add_rival(self, record: Versioned, first: Versioned) -> bool:
        content, first_content = _content(record), _content(first)
        if content == first_content or content in self._rivals.get(record.id, ()):
            return False
        self._rivals.setdefault(record.id, {first_content: first})[content] = record
        self._winners.pop(record.id, None)
        return True

    def versions_of(self, name: str) -> Iterable[Versioned]:
        if name in self._rivals:
            return self._rivals[name].values()
        return (self._first[name],) if name in self._first else ()

    def of(self, patient: str) -> tuple[list[Versioned], list[list[Versioned]], list[Versioned]]:
        """A patient's records: the undisputed, groups that share an id and are equally late, and the superseded."""
        records = self.by_patient.get(patient, [])
        if not self._rivals:
            return records, [], []
        undisputed, superseded = list[Versioned](), list[Versioned]()
        ties: defaultdict[object, list[Versioned]] = defaultdict(list)
        for record in records:
            if record.id not in self._rivals:
                undisputed.append(record)
                continue
            if record.id not in self._winners:
                self._winners[record.id] = _standing(self._rivals[record.id].values())
            if winner := self._winners[record.id].get(record):
                ties[record.id, isinstance(record, Result) and record.recurs and record.time].append(winner)
            else:
                superseded.append(record)
        return undisputed, list(ties.values()), superseded

    def current(self, patient: str) -> list[Versioned]:
        held = self.of(patient)
        records = chain(held[0], *held[1])
        return [record for record in records if record.status not in WITHDRAWN]


def _content(record: Versioned) -> Versioned:
    if isinstance(record, Result):
        # NaN is unequal to itself, so each copy would look new.
        return replace(
            record, origin="", position=0, label="", value=record.value if record.value == record.value else None
        )
    return record


def _number(version: str) -> int | None:
    return int(version) if version.isdecimal() and len(version) < 100 else None


def _instant(moment: Moment | None) -> datetime | None:
    try:
        return span(moment, UTC)[0] if moment else None
    except InvalidValueError:
        return None


_CLUES: tuple[Callable[[Any], Any], ...] = (
    lambda record: _number(str(record.version)),
    lambda record: _instant(record.updated),
    lambda record: _instant(getattr(record, "issued", None)),
    lambda record: _instant(record.received) or UNDATED,
)


def _standing(versions: Collection[Any]) -> dict[Any, Any]:
    """An order that is filled again gives a result for each time. A correction may also correct the time."""
    if not getattr(next(iter(versions)), "recurs", False):
        return {each: _completed(each, versions) for each in latest(versions)}
    by_time = defaultdict(list)
    for each in versions:
        by_time[each.time].append(each)
    measured = {each.time for each in versions if _is_measurement(each)}
    # These match no measurement's time, so they may be about any of them.
    loose = _one_of_each(latest([each for each in versions if each.time not in measured and _is_correction(each)]))
    finals = _one_of_each(latest([each for each in versions if _is_measurement(each) and each.status == "final"]))
    standing: dict[Result, Result] = {}
    for time, own in by_time.items():
        rivals = loose if any(each.status == "final" for each in own) else loose + finals
        standing |= {each: _completed(each, own) for each in latest({*own, *rivals}) if each.time == time}
    return standing


def _one_of_each(equally_late: list[Result]) -> list[Result]:
    return list({(each.version, each.updated, each.issued, each.status): each for each in equally_late}.values())


def _is_measurement(result: Result) -> bool:
    return not result.states and 0 < STAGES.get(result.status, 0) <= STAGES["final"]


def _is_correction(result: Result) -> bool:
    return STAGES.get(result.status, 0) > STAGES["final"]


def _completed(record: Any, versions: Collection[Any]) -> Any:
    """Takes each field that a version does not state from the latest that does."""
    if not record.states:
        return record
    if isinstance(record, Result):  # it says only that an earlier value is now final
        earlier = latest([each for each in versions if not each.states])
        if len(earlier) != 1:
            return record
        return replace(earlier[0], status=record.status) if earlier[0].status in PRELIMINARY else earlier[0]
    fields = {}
    for name in set(record.__struct_fields__) - {"id", "patient", "version", "updated", "states", *record.states}:
        if stating := [each for each in versions if not each.states or name in each.states]:
            fields[name] = max((getattr(each, name) for each in latest(stating)), key=str)
    return replace(record, **fields)


def latest(versions: Collection[Any]) -> list[Any]:
    """Each clue in turn rules out versions that it shows to be older. One that lacks the clue stays in."""
    left = list(versions)
    if len(left) < 2:
        return left
    for clue in _CLUES:
        ranks = [clue(record) for record in left]
        top = max((rank for rank in ranks if rank is not None), default=None)
        left = [record for record, rank in zip(left, ranks, strict=True) if rank is None or rank == top]
    stages = [(getattr(record, "part", ""), STAGES.get(record.status, 0)) for record in left]
    reached: defaultdict[str, int] = defaultdict(int)
    for part, stage in stages:
        reached[part] = max(reached[part], stage)
    withdrawn_whole = reached[""] == STAGES["deleted"]
    return [
        record
        for record, (part, stage) in zip(left, stages, strict=True)
        if stage == reached["" if withdrawn_whole else part]
    ]

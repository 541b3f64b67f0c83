"""The latest version of a record wins, whatever the order of arrival."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from wardwatch.engine.records import WITHDRAWN, Location, Patient, Result, Specimen, Stay
from wardwatch.engine.timeline import orders
from wardwatch.engine.timeline.comments import KnownContent, no_known_content
from wardwatch.engine.timeline.recency import latest as latest

Versioned = TypeVar("Versioned", Result, Specimen, Patient, Stay, Location)


class Versions(Generic[Versioned]):
    """Every distinct version of one kind of record. A later version may belong to another patient."""

    def __init__(self, known_content: KnownContent = no_known_content) -> None:
        self._known_content = known_content
        self._first: dict[str, Versioned] = {}
        # Only for ids that came more than once, keyed by content.
        self._rivals: dict[str, dict[Versioned, Versioned]] = {}
        # For each version that stands: which of its id's results it is, and the same with all its fields filled in.
        self._winners: dict[str, dict[Versioned, tuple[int, Versioned]]] = {}
        # For each patient, the withdrawals of whole orders.
        self._withdrawals: dict[str, list[Result]] = {}
        self.by_patient: defaultdict[str, list[Versioned]] = defaultdict(list)

    def add(self, records: Iterable[Versioned]) -> None:
        firsts = self._first
        for record in records:
            if record.id not in firsts:
                firsts[record.id] = record
            elif not self._add_rival(record, firsts[record.id]):
                continue
            self.by_patient[record.patient].append(record)
            if isinstance(record, Result) and record.whole_order:
                self._withdrawals.setdefault(record.patient, []).append(record)
                for each in self.by_patient[record.patient]:
                    self._winners.pop(each.id, None)

    def _add_rival(self, record: Versioned, first: Versioned) -> bool:
        content = _content(record)
        first_content = _content(first)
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
        """Return a patient's records: the undisputed, groups of equally late versions, and the superseded."""
        records = self.by_patient.get(patient, [])
        withdrawals = self._withdrawals.get(patient, [])
        if not self._rivals and not withdrawals:
            return records, [], []
        undisputed: list[Versioned] = []
        superseded: list[Versioned] = []
        ties: defaultdict[tuple[str, int], list[Versioned]] = defaultdict(list)
        index = orders.WithdrawalIndex(withdrawals)
        for record in records:
            own_withdrawals = []
            if withdrawals and isinstance(record, Result):
                if record.whole_order:
                    continue
                own_withdrawals = index.near(record)
            if record.id not in self._rivals and not own_withdrawals:
                undisputed.append(record)
                continue
            if record.id not in self._winners:
                self._winners[record.id] = _standing(list(self.versions_of(record.id)), index, self._known_content)
            if winner := self._winners[record.id].get(record):
                number, completed = winner
                ties[record.id, number].append(completed)
            else:
                superseded.append(record)
        return undisputed, list(ties.values()), superseded

    def current(self, patient: str) -> list[Versioned]:
        """Return a patient's records that stand and are not withdrawn."""
        undisputed, ties, _ = self.of(patient)
        return [record for record in chain(undisputed, *ties) if record.status not in WITHDRAWN]


def _content(record: Versioned) -> Versioned:
    if isinstance(record, Result):
        # NaN is unequal to itself, so each copy would look new.
        return replace(
            record, origin="", position=0, label="", value=record.value if record.value == record.value else None
        )
    return record


def _standing(
    versions: list[Any], withdrawals: orders.WithdrawalIndex, known_content: KnownContent
) -> dict[Any, tuple[int, Any]]:
    """Return the versions of one id that stand, in the form of `Versions._winners`."""
    if not any(isinstance(each, Result) and each.recurs for each in versions):
        return {each: (0, _completed(each, versions)) for each in latest(versions)}
    return orders.standing(versions, withdrawals, known_content)


def _completed(record: Any, versions: Collection[Any]) -> Any:
    """Take each field that a version does not state from the latest version that does."""
    if not record.states:
        return record
    if isinstance(record, Result):
        return orders.completed(record, versions)
    fields = {}
    for name in set(record.__struct_fields__) - {"id", "patient", "version", "updated", "states", *record.states}:
        if stating := [each for each in versions if not each.states or name in each.states]:
            fields[name] = max((getattr(each, name) for each in latest(stating)), key=str)
    return replace(record, **fields)

"""The latest version of a record wins, whatever the order of arrival."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from wardwatch.engine.records import (
    WITHDRAWN,
    Diagnosis,
    DiagnosisWithdrawal,
    Entry,
    Location,
    OrderWithdrawal,
    Patient,
    Result,
    Specimen,
    Stay,
    Withdrawal,
)
from wardwatch.engine.timeline import diagnoses, orders
from wardwatch.engine.timeline.comments import KnownContent, no_known_content
from wardwatch.engine.timeline.recency import latest as latest

Versioned = TypeVar("Versioned", bound=Entry | Specimen | Patient | Stay | Location)


class Versions(Generic[Versioned]):
    """Every distinct version of one kind of record. A later version may belong to another patient."""

    def __init__(self, known_content: KnownContent = no_known_content) -> None:
        self._known_content = known_content
        self._first: dict[str, Versioned] = {}
        # Only for ids that came more than once, keyed by content.
        self._rivals: dict[str, dict[Versioned, Versioned]] = {}
        # For each version that stands: which of its id's results it is, and the same with all its fields filled in.
        self._winners: dict[str, dict[Versioned, tuple[int, Versioned]]] = {}
        # For each patient, the withdrawals of orders and of diagnoses.
        self.withdrawals: dict[str, list[Withdrawal]] = {}
        self.by_patient: defaultdict[str, list[Versioned]] = defaultdict(list)

    def add(self, records: Iterable[Versioned]) -> None:
        firsts = self._first
        for record in records:
            if record.id not in firsts:
                firsts[record.id] = record
            elif not self._add_rival(record, firsts[record.id]):
                continue
            self.by_patient[record.patient].append(record)
            if isinstance(record, Withdrawal):
                self.withdrawals.setdefault(record.patient, []).append(record)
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
        withdrawals = self.withdrawals.get(patient, [])
        if not self._rivals and not withdrawals:
            return records, [], []
        undisputed: list[Versioned] = []
        superseded: list[Versioned] = []
        ties: defaultdict[tuple[str, int], list[Versioned]] = defaultdict(list)
        of_orders = orders.WithdrawalIndex(each for each in withdrawals if isinstance(each, OrderWithdrawal))
        of_diagnoses = [each for each in withdrawals if isinstance(each, DiagnosisWithdrawal)]
        for record in records:
            may_be_withdrawn = False
            if withdrawals:
                if isinstance(record, Withdrawal):
                    continue
                if isinstance(record, Result):
                    may_be_withdrawn = bool(of_orders.near(record))
                elif isinstance(record, Diagnosis):
                    may_be_withdrawn = bool(of_diagnoses)
            if record.id not in self._rivals and not may_be_withdrawn:
                undisputed.append(record)
                continue
            if record.id not in self._winners:
                self._winners[record.id] = self._standing(record.id, of_orders, of_diagnoses)
            if winner := self._winners[record.id].get(record):
                number, completed = winner
                ties[record.id, number].append(completed)
            else:
                superseded.append(record)
        return undisputed, list(ties.values()), superseded

    def _standing(
        self, name: str, of_orders: orders.WithdrawalIndex, of_diagnoses: list[DiagnosisWithdrawal]
    ) -> dict[Any, tuple[int, Any]]:
        """Return the versions of one id that stand, in the form of `_winners`."""
        versions: list[Any] = list(self.versions_of(name))
        if any(isinstance(each, Entry) and each.recurs for each in versions):
            if all(isinstance(each, Result) for each in versions):
                return orders.standing(versions, of_orders, self._known_content)
            if all(isinstance(each, Diagnosis) for each in versions):
                return diagnoses.standing(versions, of_diagnoses)
        return {each: (0, _completed(each, versions)) for each in latest(versions)}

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
    if isinstance(record, Diagnosis):
        return replace(record, origin="", position=0, label="")
    return record


def _completed(record: Any, versions: Collection[Any]) -> Any:
    """Take each field that a version does not state from the latest version that does."""
    if not record.states:
        return record
    if isinstance(record, Result):
        return orders.completed(record, [each for each in versions if isinstance(each, Result)])
    fields = {}
    for name in set(record.__struct_fields__) - {"id", "patient", "version", "updated", "states", *record.states}:
        if stating := [each for each in versions if not each.states or name in each.states]:
            fields[name] = max((getattr(each, name) for each in latest(stating)), key=str)
    return replace(record, **fields)

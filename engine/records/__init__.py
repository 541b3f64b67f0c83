"""What a feed says, in the ward's words and before any check. Adapters translate into these."""

from typing import TypeAlias

from wardwatch.engine.records.entries import (
    Deletion,
    Diagnosis,
    DiagnosisWithdrawal,
    Entry,
    OrderWithdrawal,
    Withdrawal,
)
from wardwatch.engine.records.people import (
    Location,
    Outcome,
    Patient,
    Registration,
    Setting,
    Stay,
    VisitEvent,
    linked_patients,
    own_id,
)
from wardwatch.engine.records.results import Codes, Result, Specimen, place
from wardwatch.engine.records.statuses import ENDED, PRELIMINARY, STAGES, WITHDRAWN

Record: TypeAlias = Entry | Specimen | Patient | Stay | Location | Registration | Outcome

__all__ = [
    "ENDED",
    "PRELIMINARY",
    "STAGES",
    "WITHDRAWN",
    "Codes",
    "Deletion",
    "Diagnosis",
    "DiagnosisWithdrawal",
    "Entry",
    "Location",
    "OrderWithdrawal",
    "Outcome",
    "Patient",
    "Record",
    "Registration",
    "Result",
    "Setting",
    "Specimen",
    "Stay",
    "VisitEvent",
    "Withdrawal",
    "linked_patients",
    "own_id",
    "place",
]

"""What a feed says, in the ward's words and before any check. Adapters translate into these."""

from typing import TypeAlias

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

Record: TypeAlias = Result | Specimen | Patient | Stay | Location | Registration | Outcome

__all__ = [
    "ENDED",
    "PRELIMINARY",
    "STAGES",
    "WITHDRAWN",
    "Codes",
    "Location",
    "Outcome",
    "Patient",
    "Record",
    "Registration",
    "Result",
    "Setting",
    "Specimen",
    "Stay",
    "VisitEvent",
    "linked_patients",
    "own_id",
    "place",
]

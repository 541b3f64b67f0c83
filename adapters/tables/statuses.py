"""Reads the column `status`."""

from wardwatch.adapters.tables.cells import narrow
from wardwatch.engine.records import STAGES

_WORDS = {status: status for status in STAGES} | {"canceled": "cancelled"}
_HL7_LETTERS = {
    "f": "final",
    "p": "preliminary",
    "c": "corrected",
    "x": "cancelled",
    "d": "deleted",
    "w": "entered-in-error",
}
_STATUSES = _WORDS | _HL7_LETTERS | {"": "final"}


def read_status(text: str) -> str:
    """Return FHIR's word for a status. An unknown one is returned as it is, for the engine to refuse."""
    return _STATUSES.get(narrow(text).lower(), text)


def is_result_status(text: str) -> bool:
    """Say whether a text can only be the status of a result, and not that of a patient."""
    return text.lower() in _WORDS and text.lower() != "unknown"

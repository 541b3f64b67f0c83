"""Keeps in memory the windows of the patients who were scored last, so that their next message need not read them.

An entry is used only while the patient's row has its revision. So the store stays the only truth, whichever replica
wrote last, and whether or not the transaction that made the entry was committed.
"""

import threading
from collections import OrderedDict
from typing import NamedTuple

from wardwatch.adapters.monitor.scores import LoadedWindow, PatientRow, StoredAssessment
from wardwatch.engine.alerts import Alert

_MOST_PATIENTS = 2000
# A larger window is left to be read again, so that the memory in use has a limit.
_MOST_VERSIONS = 500


class RecentPatient(NamedTuple):
    """A patient as the store has them at one revision. Nothing in it is ever changed."""

    revision: str
    # One for each model.
    windows: list[LoadedWindow]
    alerts: list[Alert]
    # The current ones from the windows' starts on, by id.
    assessments: dict[str, StoredAssessment]


class RecentPatients:
    """It is safe to use from any thread."""

    def __init__(self) -> None:
        self._entries: OrderedDict[str, RecentPatient] = OrderedDict()
        self._changing = threading.Lock()

    def get(self, row: PatientRow) -> RecentPatient | None:
        """Return a patient's entry, if it is as new as their row."""
        entry = self._entries.get(row.id)
        return entry if entry and entry.revision == row.revision else None

    def put(self, patient: str, entry: RecentPatient | None) -> None:
        """Replace a patient's entry, or forget them. The patient who has been quiet longest makes room."""
        with self._changing:
            self._entries.pop(patient, None)
            if entry and all(len(window.versions) <= _MOST_VERSIONS for window in entry.windows):
                self._entries[patient] = entry
            if len(self._entries) > _MOST_PATIENTS:
                self._entries.popitem(last=False)

"""Results that no other record bears on. They are most of any large input, and stay in their columns."""

from collections.abc import Iterable

import numpy as np

from wardwatch.engine.records import Result
from wardwatch.engine.records.table import ResultTable


class UndisputedResults:
    """A table of results that can be looked up by patient."""

    def __init__(self, table: ResultTable) -> None:
        self.table = table
        # Each patient's position among all of them.
        self.patients: dict[str, int] = {}
        owners = [self.patients.setdefault(each.patient, len(self.patients)) for each in table.collections]
        owner = np.array(owners, dtype=np.intp)[table.collection]
        self._by_patient = np.argsort(owner, kind="stable")
        self._starts: list[int] = [0, *np.bincount(owner, minlength=len(self.patients)).cumsum().tolist()]

    def of(self, patients: Iterable[str]) -> ResultTable:
        """Return the results of some patients, in the order in which they came."""
        rows = [self._by_patient[self._span(patient)] for patient in patients]
        return self.table.take(np.sort(np.concatenate([self._by_patient[:0], *rows])))

    def results_of(self, patient: str) -> list[Result]:
        """Return one patient's results as objects."""
        return list(map(self.table.result, self._by_patient[self._span(patient)].tolist()))

    def _span(self, patient: str) -> slice:
        position = self.patients.get(patient)
        return slice(0) if position is None else slice(self._starts[position], self._starts[position + 1])

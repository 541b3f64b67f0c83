"""One time in hospital for each patient, with its outcome and its panels."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wardwatch.engine.timeline.charts import Chart, ChartBatch
from wardwatch.engine.timeline.index_stay import IndexStay, index_stay
from wardwatch.engine.timeline.refusals import RefusalKind
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.data.history import History


class Episode(NamedTuple):
    """A patient's index stay, and how it ended."""

    chart: Chart
    stay: IndexStay
    died: bool


def refusals_by_input(batch: ChartBatch) -> Counter[str]:
    """Count the results of each input that were refused. One that only resembles an input is not counted."""
    table = batch.table
    rows = np.flatnonzero((table.refusal != 0) & ~table.refused_as(RefusalKind.LOOK_ALIKE))
    rows = rows[np.argsort(batch.patient[rows], kind="stable")]
    analytes = (table.analytes[position] for position in table.analyte[rows].tolist())
    return Counter(analyte.name for analyte in analytes if analyte)


def describe_refusals(refused: Counter[str]) -> str:
    """Return the number of refusals, and the inputs that have most."""
    most = ", ".join(f"{count:,} {name}" for name, count in refused.most_common(4))
    return f"{refused.total():,}; most often {most}"


class Episodes:
    """Each patient's index stay, if its outcome is known. The counts and notes fill as it is read."""

    def __init__(self, history: History, condition: str | None = None) -> None:
        """`condition` is the one that the model is meant for. The notes say if only some patients have it."""
        self._history = history
        self._condition = condition
        self.left_out: Counter[str] = Counter()
        self._refused: Counter[str] = Counter()
        self._count = 0
        self._with_condition = 0

    def __iter__(self) -> Iterator[Episode]:
        """Yield the episodes, with those of one batch of charts together. Raises `TrainingError` if there are none."""
        for batch in self._history.batches():
            self._refused += refusals_by_input(batch)
            looks_for_condition = self._condition == self._history.condition or _is_recorded(batch, self._condition)
            for chart in batch:
                if chart.merged_into:
                    continue
                stay = index_stay(chart)
                died = self._history.died(chart, stay)
                if died is None:
                    self.left_out["still in hospital" if chart.stays.ongoing() else "without a known outcome"] += 1
                    continue
                self._count += 1
                if self._condition and looks_for_condition:
                    self._with_condition += self._history.has_condition(self._condition, chart, stay)
                yield Episode(chart, stay, died)
        if not self._count:
            counts = "".join(f"{count:,} are {why}; " for why, count in self.left_out.items())
            raise TrainingError(
                f"no patient has an outcome: {counts}a cohort needs a 'died' column, or stays that have ended"
            )

    @property
    def all_have_condition(self) -> bool:
        return self._with_condition == self._count

    @property
    def notes(self) -> list[str]:
        """What a report should say about these patients."""
        notes = [f"{note[0].upper()}{note[1:]}." for note in self._history.notes]
        if 0 < self._with_condition < self._count:
            lacking = "COVID-19 diagnosis or positive test" if self._condition == "covid" else self._condition
            notes.append(
                f"{self._count - self._with_condition:,} of these patients have no {lacking} in the data. "
                "They are counted too; the models are not meant for patients without it."
            )
        if self._refused:
            notes.append(f"Results refused: {describe_refusals(self._refused)}. `wardwatch inspect` says why.")
        if self._history.credit:
            notes.append(f"Patients: {self._history.credit}.")
        return notes


def _is_recorded(batch: ChartBatch, name: str | None) -> bool:
    """Say whether anyone in a batch has a result for an input. It saves asking each chart."""
    return any(analyte and analyte.name == name for analyte in batch.table.analytes)

"""One time in hospital for each patient, with its outcome."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.index_stay import IndexStay, index_stay
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.data.history import History


class Episode(NamedTuple):
    chart: Chart
    stay: IndexStay
    died: bool

    @property
    def admitted(self) -> datetime | None:
        return self.stay.admitted

    @property
    def left(self) -> datetime | None:
        return self.stay.left

    def covers(self, time: datetime, encounter: str = "") -> bool:
        return self.stay.covers(time, encounter)


class Episodes:
    """Each patient's index stay, if its outcome is known. The counts fill as it is read."""

    def __init__(self, history: History) -> None:
        self._history = history
        self.left_out: Counter[str] = Counter()
        self._refused: Counter[str] = Counter()
        self._kept = self._infected = 0

    def __iter__(self) -> Iterator[Episode]:
        for chart in self._history.charts.each(self._history.patients):
            if chart.merged_into:
                continue
            stay = index_stay(chart)
            died = self._history.died(chart, stay)
            if died is None:
                self.left_out["still in hospital" if chart.stays.ongoing() else "without a known outcome"] += 1
                continue
            self._kept += 1
            self._infected += stay.has_covid
            self._refused.update(r.analyte.name for r in chart.readings if r.reason and r.analyte and not r.look_alike)
            yield Episode(chart, stay, died)
        if not self._kept:
            counts = "".join(f"{count:,} are {why}; " for why, count in self.left_out.items())
            raise TrainingError(
                f"no patient has an outcome: {counts}a cohort needs a 'died' column, or stays that have ended"
            )

    @property
    def notes(self) -> list[str]:
        notes = [f"{note[0].upper()}{note[1:]}." for note in self._history.notes]
        if 0 < self._infected < self._kept:
            notes.append(
                f"{self._kept - self._infected:,} of these patients have no COVID-19 diagnosis or positive test in the "
                "data. They are counted too; the models are not meant for patients without it."
            )
        if self._refused:
            most = ", ".join(f"{count:,} {name}" for name, count in self._refused.most_common(4))
            notes.append(
                f"Results refused: {self._refused.total():,}; most often {most}. `wardwatch inspect` says why."
            )
        return notes + ([f"Patients: {self._history.credit}."] if self._history.credit else [])

"""Results after their checks: one as an object, and many as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from wardwatch.engine.records import Codes, Diagnosis, Result
from wardwatch.engine.records.table import Floats, Mask, ResultTable, Rows
from wardwatch.engine.terminology.analytes import Analyte
from wardwatch.engine.timeline.refusals import Refusal, RefusalKind
from wardwatch.engine.times import UNDATED

Verdict = Literal["used", "refused", "ignored"]

# What the numbers in the column `comparator` stand for.
COMPARATOR_WORDS = ("", "<", "<=", ">", ">=")


class Reading(Struct, frozen=True, gc=False):
    """A result after its checks. A diagnosis that names several conditions has a reading for each."""

    # As it was sent, or what `Diagnosis.as_result` gives.
    result: Result
    # The input that it is, or resembles. None if its code is not known.
    analyte: Analyte | None
    # When it was collected, in UTC.
    time: datetime = UNDATED
    # In the input's canonical unit. None if it is not used.
    value: float | None = None
    comparator: str = ""
    date_only: bool = False
    refusal: Refusal | None = None
    # The id of the stay that a measurement belongs to.
    stay: str = ""
    # The diagnosis that it was made from, if it was.
    diagnosis: Diagnosis | None = None

    @property
    def record(self) -> Result | Diagnosis:
        """The record that was sent."""
        return self.diagnosis or self.result

    @property
    def verdict(self) -> Verdict:
        """Whether it is used, refused, or ignored because its code is not known."""
        if self.analyte is None:
            return "ignored"
        return "refused" if self.refusal else "used"

    @property
    def reason(self) -> str:
        """Why it is refused or ignored, in words. It is empty for a reading that is used."""
        return self.refusal.text if self.refusal else ""

    @property
    def on_timeline(self) -> bool:
        """Whether it is a current result for its input at a known time, even if its value was refused."""
        return self.refusal is None or self.refusal.is_on_timeline

    @property
    def look_alike(self) -> bool:
        """Whether it only resembles its input."""
        return self.refusal is not None and self.refusal.kind is RefusalKind.LOOK_ALIKE


@dataclass(eq=False)
class ReadingTable:
    """Readings as columns. A column of whole numbers holds positions in the list that has its name in the plural."""

    results: ResultTable
    analytes: Sequence[Analyte | None]
    # For each of the results' collections: its time, whether only its date is known, and its stay.
    times: Sequence[datetime]
    dates_only: Mask
    stays: list[str]

    result: Rows
    collection: Rows
    analyte: Rows
    # In microseconds since 1970.
    time: NDArray[np.int64]
    # NaN for a reading that is refused.
    value: Floats
    comparator: NDArray[np.int8]
    refusal: Rows
    # The first stands for no refusal.
    refusals: list[Refusal | None] = field(default_factory=lambda: [None])
    # The diagnoses behind some of the results, by their rows in `results`.
    diagnoses: Mapping[int, Diagnosis] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.result)

    def position_of(self, refusal: Refusal | None) -> int:
        """Return the number that stands for a refusal in the column `refusal`."""
        if refusal not in self.refusals:
            self.refusals.append(refusal)
        return self.refusals.index(refusal)

    def refuse(self, rows: Mask | Rows | list[int], refusal: Refusal) -> None:
        """Refuse some rows, and take their values away."""
        self.refusal[rows] = self.position_of(refusal)
        self.value[rows] = np.nan

    def on_timeline(self) -> Mask:
        """Mark the readings for which `Reading.on_timeline` holds."""
        return np.array([each is None or each.is_on_timeline for each in self.refusals])[self.refusal]

    def refused_as(self, *kinds: RefusalKind) -> Mask:
        """Mark the readings that are refused for some kinds of reason."""
        return np.array([each is not None and each.kind in kinds for each in self.refusals])[self.refusal]

    def of_kind(self, *kinds: str) -> Mask:
        """Mark the readings of some kinds of input, such as `lab`."""
        return np.array([each is not None and each.kind in kinds for each in self.analytes], dtype=bool)[self.analyte]

    def readings(self, rows: Rows | slice = slice(None)) -> list[Reading]:
        """Return some of the rows as objects."""
        columns = (self.result, self.collection, self.analyte, self.value, self.comparator, self.refusal)
        dates_only = self.dates_only[self.collection[rows]].tolist()
        readings = []
        for result, collection, position, value, comparator, refused, date_only in zip(
            *(column[rows].tolist() for column in columns), dates_only, strict=True
        ):
            analyte = self.analytes[position]
            refusal = self.refusals[refused]
            is_placed = analyte and analyte.is_measurement and (not refusal or refusal.is_on_timeline)
            reading = Reading(
                result=self.results.result(result),
                analyte=analyte,
                time=self.times[collection],
                value=None if refusal else value,
                comparator=COMPARATOR_WORDS[comparator],
                date_only=date_only,
                refusal=refusal,
                stay=self.stays[collection] if is_placed else "",
                diagnosis=self.diagnoses.get(result),
            )
            readings.append(reading)
        return readings


def show_code(code: str | Codes) -> str:
    """Return a result's name or codings as text."""
    if isinstance(code, str):
        return code
    return " ".join(f"{system}|{value}" if system else value for system, value in code)

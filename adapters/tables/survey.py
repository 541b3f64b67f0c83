"""What a table's cells show about each other. All of a table is surveyed before any of it is interpreted."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from wardwatch.adapters.files.report import UnreadableError
from wardwatch.adapters.tables.body import BodyPart
from wardwatch.adapters.tables.dates import days_in_doubt
from wardwatch.adapters.tables.header import LIFE_DATES, Header
from wardwatch.adapters.tables.limits import MAX_RESULTS_PER_PATIENT
from wardwatch.adapters.tables.numbers import Numbers
from wardwatch.adapters.tables.statuses import is_result_status
from wardwatch.adapters.tables.values import ValueCells
from wardwatch.engine.errors import InvalidValueError

_DIFFERENTIAL = ("neutrophils_pct", "lymphocytes_pct", "monocytes_pct")
_ENOUGH_DISTINCT_VALUES = 10_000
_MOST_PATIENTS_COUNTED = 100_000


@dataclass
class _Extent:
    """The highest number in a column, and how many numbers it has."""

    highest: float = 0.0
    count: int = 0
    # The texts that cannot be read before the table's decimal mark is known.
    texts: Counter[str] = field(default_factory=Counter)

    def add(self, cells: ValueCells) -> None:
        numbers = cells.numbers[~np.isnan(cells.numbers)]
        self.highest = max(self.highest, numbers.max(initial=0))
        self.count += len(numbers)
        if self.highest <= 1 and len(self.texts) < _ENOUGH_DISTINCT_VALUES:
            self.texts.update(filter(None, cells.texts.cells()))

    def highest_and_count(self, numbers: Numbers) -> tuple[float, int]:
        highest = self.highest
        count = self.count
        for text, times in self.texts.items():
            with suppress(InvalidValueError):
                value = numbers.read(text)
                if isinstance(value, float):
                    highest = max(highest, value)
                    count += times
        return highest, count


class Survey:
    """Takes each part of a table with `add`. Then `check` says whether the table can be read.

    Where it sees only one of several `stripes`, it refuses whatever the others might make a reason to refuse.
    """

    def __init__(self, header: Header, stripes: int) -> None:
        self._header = header
        self._stripes = stripes
        # The decimal marks that numbers show, and the dates that may have either the day or the month first.
        self.marks: set[str] = set()
        self.days: set[str] = set()
        # Beside a panel, a column named `status` may instead be the patient's, such as "alive".
        self.has_result_statuses = header.row_per_result
        self._row_counts: Counter[str] = Counter()
        # A table without times may have one row for each stay. These find the patients with several stays in it.
        self.readmitted: set[str] = set()
        self._stay_roles = _roles_that_tell_stays_apart(header)
        self._first_stays: dict[str, int] = {}
        self._rows_by_stay: dict[int, int] = {}
        self._repeats_stays = header.row_per_result
        # Percentages without a unit might be fractions, so their size is noted.
        self._unitless = [
            column
            for column in header.inputs
            if column.code in _DIFFERENTIAL and not column.unit and column.unit_index is None
        ]
        self._extents = {column.index: _Extent() for column in self._unitless}

    def add(self, part: BodyPart) -> BodyPart:
        """Take note of a part, and return it. Raises UnreadableError if one patient has too many results."""
        self.has_result_statuses = self.has_result_statuses or any(map(is_result_status, part.role("status").values))
        for role in part.roles.keys() & {"time", "date", *LIFE_DATES}:
            self.days |= days_in_doubt(part.roles[role].values)
        for cells in part.values.values():
            self.marks.update(cells.marks)
        for index, extent in self._extents.items():
            extent.add(part.values[index])
        self._count_rows(part)
        if not (self._header.is_timed or self._repeats_stays):
            self._note_stays(part)
        return part

    def check(self, numbers: Numbers) -> None:
        """Raise UnreadableError if the table leaves a doubt about when or in what unit its values were measured."""
        if self._repeats_stays and not self._header.is_timed:
            raise UnreadableError(
                "a patient has several rows, but no column says when; name one 'time', "
                "or 'admission_time' if each row is a stay"
            )
        for column in self._unitless:
            highest, count = self._extents[column.index].highest_and_count(numbers)
            # One low count is a sick patient. A neutrophil share under 1%, or a column of such shares, is a doubt.
            fewest = 1 if column.code == "neutrophils_pct" or self._stripes > 1 else 3
            if count >= fewest and 0 < highest <= 1:
                raise UnreadableError(
                    f"the column {column.title!r} has no value above 1; name it '{column.code} (fraction)' "
                    f"if it holds fractions, or '{column.code} (%)' if they are percentages"
                )

    def _count_rows(self, part: BodyPart) -> None:
        # A table of so many patients is not one row that has been repeated.
        if len(self._row_counts) > _MOST_PATIENTS_COUNTED:
            self._row_counts.clear()
        patients = part.roles["patient"]
        self._row_counts.update(dict(zip(patients.values, patients.counts(), strict=True)))
        del self._row_counts[""]
        # In a table with a row for each panel, most cells may be empty, so only a few columns count.
        results_per_row = min(max(len(part.values), 1), 4)
        most_rows = max(map(self._row_counts.__getitem__, patients.values))
        if most_rows * results_per_row * self._stripes > MAX_RESULTS_PER_PATIENT:
            raise UnreadableError(f"over the limit of {MAX_RESULTS_PER_PATIENT:,} results for one patient")

    def _note_stays(self, part: BodyPart) -> None:
        patients = part.roles["patient"].cells()
        stays = map(hash, zip(patients, *(part.roles[role].cells() for role in self._stay_roles), strict=True))
        for patient, stay, row in zip(patients, stays, part.row_hashes, strict=True):
            if not patient:
                continue
            if self._rows_by_stay.setdefault(stay, row) != row:
                self._repeats_stays = True
            if self._first_stays.setdefault(patient, stay) != stay:
                self.readmitted.add(patient)


def _roles_that_tell_stays_apart(header: Header) -> list[str]:
    """Measurements from several stays can be told apart only by the times of admission."""
    has_measurements = any(column.kind in ("lab", "vital") for column in header.inputs)
    roles = ["admitted"] if has_measurements else ["encounter", "admitted", "discharged"]
    return [role for role in roles if role in header.roles]

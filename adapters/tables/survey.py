"""What a table's cells show about each other. It is gathered before any is read, a batch of rows at a time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

from wardwatch.adapters.files.report import UnreadableError
from wardwatch.adapters.tables.cells import clean, text_of
from wardwatch.adapters.tables.dates import days_in_doubt
from wardwatch.adapters.tables.header import Header
from wardwatch.adapters.tables.limits import MAX_RESULTS_PER_PATIENT
from wardwatch.adapters.tables.numbers import Numbers, mark_shown
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.terminology.analytes import ANALYTES

LIFE_DATES = ("birth", "admitted", "discharged", "death")

_SHARES = ("neutrophils_pct", "lymphocytes_pct", "monocytes_pct")
_ENOUGH_TO_TELL = 10_000
_MOST_PATIENTS_COUNTED = 100_000


class Survey:
    def __init__(self, header: Header) -> None:
        self._header, roles = header, header.roles
        self.marks, self.days, self.statuses = set[str](), set[str](), set[str]()
        self._valued = [
            *(column.index for column in header.inputs),
            *([roles["value"]] if header.row_per_result else []),
        ]
        self._is_timed = "time" in roles or "date" in roles
        self._row_counts: Counter[str] = Counter()
        # These four serve a table without times, which may have one row for each stay.
        self._stay_roles = _roles_that_tell_stays_apart(header)
        self._first_stays: dict[str, int] = {}
        self._rows_by_stay: dict[int, int] = {}
        self._repeats_stays = header.row_per_result
        # The patients who have several stays in such a table.
        self.readmitted: set[str] = set()
        # Percentages without a unit, which might be fractions: how often each distinct cell comes.
        self._bare = [
            each for each in header.inputs if each.code in _SHARES and not each.unit and each.unit_index is None
        ]
        self._shares: dict[int, Counter[Any]] = {each.index: Counter() for each in self._bare}

    def add(self, rows: list[Sequence[Any]]) -> None:
        roles = self._header.roles

        def texts(role: str) -> Iterable[str]:
            return map(text_of, map(itemgetter(roles[role]), rows)) if role in roles else ()

        self.statuses.update(text.lower()[:40] for text in texts("status"))
        self.days |= days_in_doubt({text for role in ("time", "date", *LIFE_DATES) for text in texts(role)})
        self.marks.update(map(mark_shown, {cell for row in rows for i in self._valued if type(cell := row[i]) is str}))
        for index, seen in self._shares.items():
            if len(seen) < _ENOUGH_TO_TELL:
                seen.update(clean(row[index]) for row in rows)
        patients = list(texts("patient"))
        self._count_rows(patients)
        if not self._is_timed:
            for patient, row in zip(patients, rows, strict=True):
                if patient:
                    self._note_stay(patient, row)

    def _count_rows(self, patients: list[str]) -> None:
        if len(self._row_counts) > _MOST_PATIENTS_COUNTED:  # A table of so many patients is no repeated row.
            self._row_counts.clear()
        self._row_counts.update(filter(None, patients))
        # In a table with a row for each panel, most cells may be empty, so only a few columns count.
        results_per_row = min(max(len(self._valued), 1), 4)
        if max(map(self._row_counts.__getitem__, patients)) * results_per_row > MAX_RESULTS_PER_PATIENT:
            raise UnreadableError(f"over the limit of {MAX_RESULTS_PER_PATIENT:,} results for one patient")

    def _note_stay(self, patient: str, row: Sequence[Any]) -> None:
        stay = hash((patient, *(text_of(row[self._header.roles[role]]) for role in self._stay_roles)))
        content = hash(tuple(map(text_of, row)))
        if self._rows_by_stay.setdefault(stay, content) != content:
            self._repeats_stays = True
        if self._first_stays.setdefault(patient, stay) != stay:
            self.readmitted.add(patient)

    def check(self, numbers: Numbers) -> None:
        if self._repeats_stays and not self._is_timed:
            raise UnreadableError(
                "a patient has several rows, but no column says when; name one 'time', "
                "or 'admission_time' if each row is a stay"
            )
        for column in self._bare:
            highest, count = 0.0, 0
            for cell, times in self._shares[column.index].items():
                with suppress(InvalidValueError):
                    if type(value := numbers.read(cell) if isinstance(cell, str) else cell) is float:
                        highest, count = max(highest, value), count + times
            # One low count is a sick patient. A neutrophil share under 1%, or a column of such shares, is a doubt.
            if count >= (1 if column.code == "neutrophils_pct" else 3) and 0 < highest <= 1:
                raise UnreadableError(
                    f"the column {column.title!r} has no value above 1; name it '{column.code} (fraction)' "
                    f"if it holds fractions, or '{column.code} (%)' if they are percentages"
                )


def _roles_that_tell_stays_apart(header: Header) -> list[str]:
    """Measurements from several stays can be told apart only by the times of admission."""
    kinds = {ANALYTES[column.code].kind if isinstance(column.code, str) else "lab" for column in header.inputs}
    if kinds & {"lab", "vital"}:
        return ["admitted"] if "admitted" in header.roles else []
    return [role for role in ("encounter", "admitted", "discharged") if role in header.roles]

"""What a table's cells show about each other. It is gathered before any is read, a batch of rows at a time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

from wardwatch.adapters.report import UnreadableError
from wardwatch.adapters.tables.cells import clean, text_of
from wardwatch.adapters.tables.dates import days_in_doubt
from wardwatch.adapters.tables.header import Header
from wardwatch.adapters.tables.numbers import Numbers, mark_shown
from wardwatch.engine.errors import InvalidValueError

LIFE_DATES = ("birth", "admitted", "discharged", "death")

_SHARES = ("neutrophils_pct", "lymphocytes_pct", "monocytes_pct")
_ENOUGH_TO_TELL = 10_000


class Survey:
    def __init__(self, header: Header) -> None:
        self._header, roles = header, header.roles
        self.marks, self.days, self.statuses = set[str](), set[str](), set[str]()
        self._valued = [
            *(column.index for column in header.inputs),
            *([roles["value"]] if header.row_per_result else []),
        ]
        self._is_timed = "time" in roles or "date" in roles
        self._rows_by_patient: dict[str, int] = {}
        self._repeats_patients = header.row_per_result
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
        for patient, row in () if self._is_timed else zip(texts("patient"), rows, strict=True):
            content = hash(tuple(map(text_of, row)))
            self._repeats_patients |= bool(patient) and self._rows_by_patient.setdefault(patient, content) != content

    def check(self, numbers: Numbers) -> None:
        if self._repeats_patients and not self._is_timed:
            raise UnreadableError("a patient has several rows, but no column says when; name one 'time'")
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

"""What a row says of its patient, their stay and its outcome."""

import re
from collections.abc import Collection
from functools import lru_cache

import numpy as np
from msgspec import Struct

from wardwatch.adapters.tables.body import BodyPart
from wardwatch.adapters.tables.cells import BLANKS, clean
from wardwatch.adapters.tables.columns import Column, combine, first_rows
from wardwatch.adapters.tables.dates import Dates
from wardwatch.adapters.tables.died import read_died
from wardwatch.adapters.tables.header import LIFE_DATES, Header
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import Outcome, Patient, Record, Stay
from wardwatch.engine.records.table import Mask
from wardwatch.engine.timeline.index_stay import StayOutcome

_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_DIED_AS_TEXT = {True: "1", False: "0", None: ""}
_MOST_RECORDS_REMEMBERED = 100_000


class RowPatient(Struct, frozen=True, gc=False):
    """Whose a row is."""

    # It is empty if the row cannot be used.
    id: str
    encounter: str = ""
    records: tuple[Record, ...] = ()
    # The stay that dates the row's values, where they have no time and would contradict those of another stay.
    dated_by: Stay | None = None
    problems: tuple[str, ...] = ()


class PatientReader:
    """Reads the columns about patients and stays. `readmitted` have several stays in a table without times."""

    def __init__(self, header: Header, dates: Dates, readmitted: Collection[str]) -> None:
        self._roles = [role for role in ("encounter", "died", "hospital", *LIFE_DATES) if role in header.roles]
        self._dates = dates
        self._readmitted = readmitted
        self._read_once = lru_cache(maxsize=2**16)(self._read_row)
        self._given: set[Record] = set()

    def read(self, part: BodyPart) -> Column[RowPatient]:
        """Return the patient of each row."""
        return combine(self._read_once, *(part.roles[role] for role in ("patient", *self._roles)))

    def new_records(self, patients: Column[RowPatient], is_usable: Mask) -> list[Record]:
        """Return the records of the usable rows in their order, apart from those that were given lately."""
        if len(self._given) > _MOST_RECORDS_REMEMBERED:
            self._given.clear()
        usable = patients.at(np.flatnonzero(is_usable))
        distinct = usable.at(np.sort(first_rows(usable)[0])).cells()
        records = [record for patient in distinct for record in patient.records if record not in self._given]
        self._given.update(records)
        return records

    def _read_row(self, patient: str, *texts: str) -> RowPatient:
        if patient.lower() in BLANKS:
            return RowPatient("", problems=("no patient in this row",))
        if _ROUNDED_ID.fullmatch(patient):
            return RowPatient("", problems=("a spreadsheet has rounded the patient's id; format that column as text",))
        if not texts:
            return RowPatient(patient)
        cells = dict(zip(self._roles, texts, strict=True))
        problems: tuple[str, ...] = ()
        try:
            died = read_died(cells.get("died", ""))
        except InvalidValueError as error:
            # An unclear outcome does not cost the row's results.
            died = None
            problems = (str(error),)
        try:
            return self._with_records(patient, cells, died, problems)
        except InvalidValueError as error:
            return RowPatient("", problems=(*problems, str(error)))

    def _with_records(
        self, patient: str, cells: dict[str, str], died: bool | None, problems: tuple[str, ...]
    ) -> RowPatient:
        dates = {
            role: self._dates.read(cells[role], birth=role == "birth")
            for role in LIFE_DATES
            if role in cells and clean(cells[role])
        }
        # A word such as NA is no encounter, or all stays that have it would be one.
        encounter = cells["encounter"] if clean(cells.get("encounter")) else ""
        records: list[Record] = []
        if "birth" in dates or "death" in dates:
            records.append(Patient(patient, birth_date=dates.get("birth"), died=dates.get("death")))
        stay = None
        if moment := dates.get("admitted") or dates.get("discharged"):
            encounter = encounter or f"{patient}:{moment}"
            stay = Stay(encounter, patient, start=dates.get("admitted"), end=dates.get("discharged"), died=bool(died))
            records.append(stay)
        hospital = cells.get("hospital", "")
        if "died" in cells and encounter:
            records.append(StayOutcome(patient, _DIED_AS_TEXT[died], hospital, encounter))
        elif died is not None:
            records.append(Outcome(patient, _DIED_AS_TEXT[died], hospital))
        return RowPatient(
            id=patient,
            encounter=encounter,
            records=tuple(records),
            dated_by=stay if patient in self._readmitted else None,
            problems=problems,
        )

"""Patients with known outcomes."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

from msgspec import structs

from wardwatch.adapters.files.report import Report
from wardwatch.adapters.tables.excel import excel_sheets
from wardwatch.engine.records import Patient, Result, Stay
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.validation import ResultValidator

# Stands in for the time of admission in cohorts that publish no dates.
_ADMISSION = datetime(2020, 4, 1, 12, tzinfo=UTC)


def rows_of(path: Path, sheet: str | None = None) -> list[dict[str, Any]]:
    """Read a CSV file or a workbook's sheet. Return each row's cells that are not empty, by title."""
    if path.suffix in (".csv", ".txt"):
        with path.open(encoding="utf-8", newline="") as file:
            titles, *rows = list[Any](csv.reader(file))
    else:
        titles, *rows = (cells for _, cells in excel_sheets(path.name, path.read_bytes(), Report(), sheet)[0].rows)
    names = [str(title).strip() for title in titles]
    return [{k: cell for k, cell in zip(names, row, strict=False) if cell not in (None, "", "NA")} for row in rows]


def stand_in_birth(age: float, admitted: datetime) -> date:
    """Return a date of birth that gives a published age throughout a stay in the first half of the year."""
    return date(admitted.year - int(age) - 1, 7, 1)


@dataclass(frozen=True)
class AgeBand:
    """A range of ages that a cohort gives in place of an exact one."""

    low: int
    high: int
    # The mean age of Montefiore's patients in this band.
    typical: int


@dataclass(frozen=True)
class Cohort:
    """A published cohort as records, with the credit that its licence asks for."""

    credit: str
    patients: list[Patient] = field(default_factory=list)
    # Each patient has one stay, whose `died` is the outcome.
    stays: list[Stay] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    # By patient, where the cohort has them.
    hospitals: dict[str, str] = field(default_factory=dict)
    age_bands: dict[str, AgeBand] = field(default_factory=dict)
    # How long after admission its results stop, if that is before the stays end.
    observed_for: timedelta | None = None
    # What a reader of any figure about these patients must know.
    caution: str = ""

    def admit(
        self, name: str, died: bool, age: float | AgeBand | None, sex: str | None, values: Mapping[str, Any]
    ) -> None:
        """Add a patient who has one set of values, from admission. Each is a value or a `(value, unit)` pair."""
        if isinstance(age, AgeBand):
            self.age_bands[name] = age
            age = age.typical
        self.patients.append(Patient(name, None if age is None else stand_in_birth(age, _ADMISSION), sex))
        stay = Stay(f"{name}-stay", name, _ADMISSION, _ADMISSION + timedelta(days=1), died=died, finished=True)
        self.stays.append(stay)
        for analyte, given in values.items():
            value, unit = given if isinstance(given, tuple) else (given, None)
            if value is None:
                continue
            value = ("yes" if value else "no") if isinstance(value, bool) else float(value)
            source = f"{name}-{analyte.replace('_', '-')}"
            self.results.append(Result(name, _ADMISSION, analyte, value, unit=unit, id=source, encounter=stay.id))

    @property
    def is_timed(self) -> bool:
        """Whether its times are real ones."""
        return any(stay.start != _ADMISSION for stay in self.stays)

    def records(self, absences: bool = True) -> list[Patient | Stay | Result]:
        """Return all its records. `absences` keeps the conditions that a patient lacks, which FHIR cannot state."""
        results = [result for result in self.results if absences or result.value != "no"]
        return [*self.patients, *self.stays, *results]

    def first_values(self) -> "Cohort":
        """Return only each patient's first valid value of each input, moved to admission so as to form one panel.

        This is how papers build an admission table. It ignores when the values were drawn, even if after death.
        """
        admitted = {stay.patient: stay.start for stay in self.stays}
        firsts: dict[tuple[str, object], Result] = {}
        for reading in sorted(ResultValidator(Site()).read(self.results), key=lambda reading: reading.time):
            if reading.verdict == "used":
                firsts.setdefault((reading.result.patient, reading.analyte), reading.result)
        moved = [structs.replace(result, time=admitted[result.patient]) for result in firsts.values()]
        return replace(self, results=moved)

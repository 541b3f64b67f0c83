"""The results in some rows, as one `ResultTable`. Both layouts come this way: each column of values gives results."""

import re
from collections.abc import Iterator
from datetime import date
from functools import lru_cache, partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wardwatch.adapters.tables.body import BodyPart
from wardwatch.adapters.tables.cells import BLANKS
from wardwatch.adapters.tables.columns import Column, combine, first_rows
from wardwatch.adapters.tables.header import Header, InputColumn
from wardwatch.adapters.tables.names import Names
from wardwatch.adapters.tables.numbers import Numbers
from wardwatch.adapters.tables.patients import RowPatient
from wardwatch.adapters.tables.statuses import read_status
from wardwatch.adapters.tables.times import RowTime
from wardwatch.adapters.tables.values import TextValue
from wardwatch.engine.records import Codes, Result, Stay, own_id
from wardwatch.engine.records.table import Floats, Mask, ResultTable, Rows
from wardwatch.engine.terminology.codes import LOINC
from wardwatch.engine.timeline.infection import LEAD_IN
from wardwatch.engine.timeline.readings import show_code

_BLOOD = re.compile(r"((whole|venous|arterial|capillary|edta|serum|plasma|blood|ser|plas|bld|or)\b\W*)*")


class RowContext(NamedTuple):
    """What all the results of a row share."""

    patients: Column[RowPatient]
    times: Column[RowTime]
    is_usable: Mask


class _Name(NamedTuple):
    """What was measured, and in what unit."""

    code: str | Codes
    unit: str | None
    # The unit as the title or the row states it.
    unit_text: str


class _ColumnResults(NamedTuple):
    """The results that one column of values gives."""

    rows: Rows
    tests: Column[Result]
    number: Floats
    ids: NDArray[np.object_]
    versions: Column[str]
    # The rows whose value cannot be used, each with the reason.
    problems: list[tuple[int, str]]


class ResultReader:
    """Reads the results of one table. `origin` says where they are, such as "labs.csv line"."""

    def __init__(self, header: Header, names: Names, numbers: Numbers, *, origin: str, has_statuses: bool) -> None:
        self._header = header
        self._names = names
        self._numbers = numbers
        self._origin = origin
        self._has_statuses = has_statuses
        self._name_in_row = lru_cache(maxsize=2**16)(self._read_name)

    def read(self, part: BodyPart, context: RowContext) -> tuple[ResultTable | None, list[tuple[int, str]]]:
        """Return the results of the usable rows in their order, if any, and each row that has a problem with it."""
        by_column = list(self._by_column(part, context))
        if not any(len(each.rows) for each in by_column):
            return None, []
        rows = np.concatenate([each.rows for each in by_column])
        order = np.argsort(rows, kind="stable")
        rows = rows[order]
        tests = Column.joined([each.tests for each in by_column]).at(order)
        versions = Column.joined([each.versions for each in by_column]).merged().at(order)
        starts_early = Column.constant(False, len(rows))
        if any(map(attrgetter("dated_by"), context.patients.values)):
            starts_early = tests.map(self._holds_before_admission).merged()
        collections = combine(
            self._collection, context.patients.at(rows), context.times.at(rows), versions, starts_early
        )
        ids = np.concatenate([each.ids for each in by_column])
        table = ResultTable(
            tests=tests.values,
            collections=collections.values,
            test=tests.index,
            collection=collections.index,
            number=np.concatenate([each.number for each in by_column])[order],
            ids=ids[order].tolist(),
            position=part.numbers[rows],
        )
        return table, [problem for each in by_column for problem in each.problems]

    def _by_column(self, part: BodyPart, context: RowContext) -> Iterator[_ColumnResults]:
        final = Column.constant("final", len(part.numbers))
        statuses = part.role("status").map(read_status) if self._has_statuses else final
        for column in self._header.inputs:
            # A result's status says nothing about the age and sex beside it.
            yield self._under_title(column, part, context, final if self._header.row_per_result else statuses)
        if self._header.row_per_result:
            yield self._named_in_rows(part, context, statuses)

    def _under_title(
        self, column: InputColumn, part: BodyPart, context: RowContext, statuses: Column[str]
    ) -> _ColumnResults:
        """Return the results of a column whose title names the input."""
        values = part.values[column.index].read(self._numbers)
        has_value = ~np.isnan(values.number) | values.text.where(partial(self._stated_text, column.code))
        rows = np.flatnonzero(context.is_usable & has_value)
        problems = _problems(values.text, rows)
        units: Column[str | None] = Column.constant(None, len(part.numbers))
        if column.index in part.units:
            units = part.units[column.index]
        described_by = (units.map(partial(_name_under_title, column)), values.text, statuses, part.role("specimen"))
        if self._header.row_per_result:
            # An age is repeated beside each result of a panel, and the engine would keep only the first copy.
            numbers, index = np.unique(values.number, return_inverse=True)
            content = (*described_by, context.patients, context.times, Column(numbers.tolist(), index))
            rows = rows[np.sort(first_rows(*(each.at(rows) for each in content))[0])]
        return _ColumnResults(
            rows=rows,
            tests=combine(self._test, *(each.at(rows) for each in described_by)),
            number=values.number[rows],
            ids=np.full(len(rows), "", object),
            versions=Column.constant("", len(rows)),
            problems=problems,
        )

    def _named_in_rows(self, part: BodyPart, context: RowContext, statuses: Column[str]) -> _ColumnResults:
        """Return the results of the column `value`. One with a blank value counts, since it may withdraw another."""
        values = part.values[self._header.roles["value"]].read(self._numbers)
        rows = np.flatnonzero(context.is_usable)
        names = combine(self._name_in_row, *map(part.role, ("loinc", "code", "test", "system", "unit")))
        described_by = (names, values.text, statuses, part.role("specimen"), part.role("comparator"))
        return _ColumnResults(
            rows=rows,
            tests=combine(self._test, *(each.at(rows) for each in described_by)),
            number=values.number[rows],
            ids=_result_ids(part)[rows],
            versions=part.role("version").at(rows),
            problems=_problems(values.text, rows),
        )

    def _read_name(self, loinc: str, code: str, test: str, system: str, unit: str) -> _Name:
        name = loinc or code or test
        if loinc or system.lower() in ("loinc", "ln"):
            system = LOINC
        if system:
            return _Name(((system, name),), unit, unit)
        known, own_unit = self._names.titled(name, unit)
        unknown = (("", name),) if name else ()
        return _Name(known or unknown, own_unit or "", unit)

    def _test(self, name: _Name, value: TextValue, status: str, specimen: str, comparator: str = "") -> Result:
        code = name.code
        if specimen and self._names.kind(code) == "lab" and not _BLOOD.fullmatch(specimen[:40].lower()):
            code = (("", f"{show_code(code)} in {specimen}"),)
        return Result(
            patient="",
            time=None,
            code=code,
            value=self._stated_text(name.code, value),
            unit=name.unit,
            status=status,
            comparator=comparator,
            unit_text=name.unit_text,
            fault="ambiguous number" if value.problem else "",
        )

    def _stated_text(self, code: str | Codes, value: TextValue) -> str | None:
        """Return None for a word that means a missing value, unless it is one of the input's choices."""
        text = value.text
        return None if text and text.lower() in BLANKS and not self._names.is_choice(code, text) else text

    def _holds_before_admission(self, test: Result) -> bool:
        """Say whether it is an age, sex or condition, which also holds for the labs from just before admission."""
        return self._names.kind(test.code) not in ("lab", "vital", "symptom")

    def _collection(self, patient: RowPatient, time: RowTime, version: str, starts_early: bool) -> Result:
        moment = time.moment
        if stay := patient.dated_by:
            moment = _before_admission(stay) if starts_early else stay.start or stay.end
        return Result(patient.id, moment, "", None, encounter=patient.encounter, version=version, origin=self._origin)


def _name_under_title(column: InputColumn, unit_in_row: str | None) -> _Name:
    """`unit_in_row` is None where the input has no column of units."""
    unit = column.unit if unit_in_row is None else unit_in_row or column.unit or ""
    return _Name(column.code, unit, column.unit or "")


def _result_ids(part: BodyPart) -> NDArray[np.object_]:
    """Return each row's id within its patient's record, or "" where it has none."""
    given = part.role("result_id").array()
    if "result_id" not in part.roles:
        return given
    prefixes = part.roles["patient"].map(lambda patient: own_id(patient, "")).array()
    return np.where(given.astype(bool), prefixes + given, given)


def _problems(texts: Column[TextValue], rows: Rows) -> list[tuple[int, str]]:
    has_problem = texts.where(attrgetter("problem"))
    return [(row, texts[row].problem) for row in rows[has_problem[rows]].tolist()]


def _before_admission(stay: Stay) -> str:
    admitted = date.fromisoformat(str(stay.start or stay.end)[:10])
    day = max(admitted, date.min + LEAD_IN) - LEAD_IN
    return f"{day}T00:00:00"

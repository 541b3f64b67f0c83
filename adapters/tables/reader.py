"""From a table with a row per panel, or a row per result, to records."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cache, cached_property, lru_cache
from itertools import islice
from typing import Any, TypeAlias

from wardwatch.adapters.files.opening import Portion, Source, blocks_of, gather
from wardwatch.adapters.files.report import Report, UnreadableError
from wardwatch.adapters.tables.cells import BLANKS, clean, text_of
from wardwatch.adapters.tables.dates import Dates, has_clock, has_day
from wardwatch.adapters.tables.delimited import TextLimits, csv_sheet
from wardwatch.adapters.tables.died import read_died
from wardwatch.adapters.tables.excel import excel_sheets
from wardwatch.adapters.tables.header import Names, check_header, is_unit, read_header, why_ignored
from wardwatch.adapters.tables.limits import MAX_COLUMNS, MAX_TITLE_ROWS, too_many_columns
from wardwatch.adapters.tables.numbers import Numbers, narrow
from wardwatch.adapters.tables.parquet import parquet_sheet
from wardwatch.adapters.tables.sheets import Row, Sheet
from wardwatch.adapters.tables.survey import LIFE_DATES, Survey
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import STAGES, Codes, Outcome, Patient, Record, Result, Stay
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.codes import LOINC
from wardwatch.engine.timeline.index_stay import StayOutcome
from wardwatch.engine.timeline.infection import LEAD_IN
from wardwatch.engine.timeline.readings import show_code
from wardwatch.engine.times import UNDATED, Moment

_STATUSES = {status: status for status in STAGES} | {"": "final", "canceled": "cancelled"}
_STATUSES |= {
    "f": "final",
    "p": "preliminary",
    "c": "corrected",
    "x": "cancelled",
    "d": "deleted",
    "w": "entered-in-error",
}
_STATUS_WORDS = {word for word in _STATUSES if len(word) > 1} - {"unknown"}
_BLOOD = re.compile(r"((whole|venous|arterial|capillary|edta|serum|plasma|blood|ser|plas|bld|or)\b\W*)*")
_NO_HEADER = (
    "found no header: it needs a 'patient' column, and either inputs by name (such as 'age', 'CRP (mg/dL)') "
    "or 'code', 'value' and 'unit'"
)
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_BATCH = 256
_DIED_AS_TEXT = {True: "1", False: "0", None: ""}

# Code, value and fault, unit, the unit again, status, id, version, comparator.
_Entry: TypeAlias = tuple[str | Codes, tuple[float | str | None, str], str | None, str, str, str, str, str]


def read_table(
    source: Source, site: Site, report: Report, encoding: str, day_first: bool | None
) -> Iterator[list[Record]]:
    names = Names(site)

    def is_header(cells: Sequence[Any]) -> bool:
        if len(cells) > MAX_COLUMNS:
            raise too_many_columns()
        return read_header(cells, names).usable

    blocks = blocks_of(source.stream)
    if source.head.startswith(b"PK\x03\x04"):
        sheets = excel_sheets(source.name, gather(blocks), report)
    elif source.head.startswith(b"PAR1"):
        sheets = [parquet_sheet(source.name, gather(blocks))]
    else:
        data = gather(blocks, TextLimits().check)
        sheets = [csv_sheet(source.name, data, encoding, is_header, report)]
    starts = [
        next((n for n, row in enumerate(islice(s.rows, MAX_TITLE_ROWS)) if is_header(row[1])), None) for s in sheets
    ]
    if all(start is None for start in starts):
        raise UnreadableError(_NO_HEADER)
    for sheet, start in zip(sheets, starts, strict=True):
        if start is None:
            report.skip(sheet.name, "no header with a patient and inputs")
            continue
        try:
            yield from _Table(sheet, start, names, report, day_first).records(source.portion)
            report.documents += 1
        except UnreadableError as error:
            report.cannot_finish(sheet.name, error)


def _is_unit_row(cells: Sequence[Any], patient: int) -> bool:
    """Overlooking one would put every value in the wrong unit, so units that are unknown count too."""
    texts = [text_of(cell) for cell in cells]
    if len(texts) < 2 or any(re.fullmatch(r"[\d.,]+", text) and text != "1" for text in texts):
        return False
    if not "".join(texts[patient : patient + 1]):
        return True
    # Dates and values with their units are data, as is the F of a sex.
    return any(len(text) > 1 and is_unit(text) for text in texts) and not any(
        re.match(r"[<>\d]", t) and not is_unit(t) for t in texts
    )


def _time_in_stay(stay: Stay, code: str | Codes) -> Moment | None:
    """Date a value by its stay. Age, sex and conditions also hold for the labs from just before admission."""
    moment = stay.start or stay.end
    if not isinstance(code, str) or ANALYTES[code].kind in ("lab", "vital", "symptom"):
        return moment
    day = max(date.fromisoformat(str(moment)[:10]), date.min + LEAD_IN) - LEAD_IN
    return f"{day}T00:00:00"


class _Table:
    def __init__(self, sheet: Sheet, start: int, names: Names, report: Report, day_first: bool | None) -> None:
        self._sheet, self._names, self._report = sheet, names, report
        self._origin = f"{sheet.name} {sheet.counted_in}"
        self._titles, *below = (cells for _, cells in islice(sheet.rows, start, start + 2))
        has_unit_row = bool(below) and _is_unit_row(below[0], read_header(self._titles, names).roles["patient"])
        self._header = header = read_header(self._titles, names, below[0] if has_unit_row else ())
        check_header(header, self._titles)
        self._roles, self._first_row = header.roles, start + 1 + has_unit_row
        survey = Survey(header)
        for rows in self._batches():
            survey.add([cells for _, cells in rows])
        if not header.row_per_result and not survey.statuses & _STATUS_WORDS:
            self._roles.pop("status", None)  # the patient's, such as "alive"
        for title, key in header.ignored:
            report.skip(f"{sheet.name} column {title[:60]!r}", why_ignored(key))
        self._numbers = Numbers(survey.marks, "." if sheet.delimiter in (",", "") else None)
        self._read_date = lru_cache(maxsize=2**16)(Dates(survey.days, day_first).read)
        self._read = lru_cache(maxsize=2**16)(self._value) if sheet.delimiter else self._value
        self._code = cache(self._code_of)
        self._readmitted = survey.readmitted
        survey.check(self._numbers)

    def _body(self) -> Iterator[Row]:
        return islice(self._sheet.rows, self._first_row, None)

    def _batches(self) -> Iterator[list[Row]]:
        rows = self._aligned(self._titles)
        return iter(lambda: list(islice(rows, _BATCH)), [])

    def _aligned(self, titles: Sequence[Any]) -> Iterator[Row]:
        """The rows whose cells can be trusted to lie under their titles."""
        width = max(index for index, title in enumerate(titles) if text_of(title)) + 1
        patient, delimited = self._header.roles["patient"], bool(self._sheet.delimiter)
        for number, cells in self._body():
            if delimited and len(cells) != len(titles):
                place = f"{self._origin} {number}"
                if len(cells) == 1 and self._sheet.delimiter not in cells[0] and not re.search(r"[,;\t]\d", cells[0]):
                    self._report.skip(place, "a note, not a row")
                    continue
                # Past the header, even an empty cell may mean that a decimal comma pushed the others along.
                if len(cells) < width or (len(cells) > len(titles) and not self._all_end_in_blanks):
                    self._report.cannot_read(place, f"{len(cells)} cells under {len(titles)} titles")
                    continue
            if len(cells) < width:
                cells = [*cells, *[None] * (width - len(cells))]
            if text_of(cells[patient]).removeprefix("\ufeff") != text_of(titles[patient]):
                yield number, cells
            elif list(cells[1:width]) != list(titles[1:width]):
                raise UnreadableError(
                    f"a second, different header at {self._sheet.counted_in} {number}; split the file"
                )

    @cached_property
    def _all_end_in_blanks(self) -> bool:
        shapes = {(len(cells), bool(cells[-1])) for _, cells in self._body() if len(cells) > 1}
        return [filled for _, filled in shapes] == [False]

    def _value(self, cell: Any) -> tuple[float | str | None, str]:
        """A cell's value, and why it cannot be used."""
        value = clean(cell)
        try:
            return self._numbers.read(value) if isinstance(value, str) else value, ""
        except InvalidValueError as error:
            return value, str(error)

    def records(self, portion: Portion) -> Iterator[list[Record]]:
        for rows in islice(self._batches(), portion.stripe, None, portion.stripes):
            batch: list[Record] = []
            for number, cells in rows:
                try:
                    batch += self._row(number, cells)
                except InvalidValueError as error:
                    self._report.cannot_read(f"{self._origin} {number}", error)
            yield batch

    def _row(self, number: int, cells: Sequence[Any]) -> list[Record]:
        said = {role: text_of(cells[index]) for role, index in self._roles.items()}
        # A program that took the ids for numbers writes 12 as 12.0.
        patient = said["patient"] = re.sub(r"^(\d+)\.0$", r"\1", said["patient"])
        if said.get("encounter", "").lower() in BLANKS:  # Or all stays whose encounter is NA would be one.
            said["encounter"] = ""
        if patient.lower() in BLANKS:
            raise InvalidValueError("no patient in this row")
        if _ROUNDED_ID.fullmatch(patient):
            raise InvalidValueError("a spreadsheet has rounded the patient's id; format that column as text")
        died = self._died(said, number)
        records = self._patient_and_stay(said, died=bool(died))
        stay = records[-1] if records and isinstance(records[-1], Stay) else None
        encounter = stay.id if stay else said.get("encounter", "")
        time = self._time(said)
        # Without a time, the values of one stay would contradict those of another.
        dated_by = stay if said["patient"] in self._readmitted else None
        if "died" in said and (encounter or died is not None):
            answer = _DIED_AS_TEXT[died]
            hospital = said.get("hospital", "")
            records.append(
                StayOutcome(patient, answer, hospital, encounter) if encounter else Outcome(patient, answer, hospital)
            )
        status = _STATUSES.get(narrow(said.get("status", "")).lower()) or said["status"]
        specimen = "" if _BLOOD.fullmatch(said.get("specimen", "")[:40].lower()) else said["specimen"]
        for entry in self._entries(said, cells, status):
            code, (value, fault), unit, unit_text, status, name, version, comparator = entry
            if fault:
                self._report.cannot_read(f"{self._origin} {number}", fault)
            if specimen and not (isinstance(code, str) and ANALYTES[code].kind != "lab"):
                code = (("", f"{show_code(code)} in {specimen}"),)
            records.append(
                Result(
                    patient,
                    _time_in_stay(dated_by, code) if dated_by else time,
                    code,
                    value,
                    unit,
                    name,
                    status,
                    encounter,
                    version,
                    None,
                    None,
                    comparator,
                    unit_text,
                    self._origin,
                    number,
                    fault and "ambiguous number",
                )
            )
        return records

    def _entries(self, said: dict[str, str], cells: Sequence[Any], status: str) -> Iterator[_Entry]:
        per_result = self._header.row_per_result
        for column in self._header.inputs:
            if (cell := self._read(cells[column.index]))[0] is not None:
                unit = (
                    column.unit if column.unit_index is None else text_of(cells[column.unit_index]) or column.unit or ""
                )
                # A result's status says nothing about the age and sex beside it.
                yield column.code, cell, unit, column.unit or "", "final" if per_result else status, "", "", ""
        if per_result:
            test, stated_unit = said.get("loinc") or said.get("code") or said.get("test", ""), said.get("unit", "")
            code, unit = self._code(test, LOINC if said.get("loinc") else said.get("system", ""), stated_unit)
            name = f"{said['patient']}:{said['result_id']}" if said.get("result_id") else ""
            cell = self._read(cells[self._roles["value"]])
            yield code, cell, unit, stated_unit, status, name, said.get("version", ""), said.get("comparator", "")

    def _died(self, said: dict[str, str], number: int) -> bool | None:
        """An unclear cell is reported, and does not cost the row's results."""
        try:
            return read_died(said.get("died", ""))
        except InvalidValueError as error:
            self._report.cannot_read(f"{self._origin} {number}", error)
            return None

    def _patient_and_stay(self, said: dict[str, str], *, died: bool) -> list[Record]:
        dates = {
            role: self._read_date(said[role], birth=role == "birth")
            for role in LIFE_DATES
            if role in said and clean(said[role])
        }
        patient = said["patient"]
        records: list[Record] = []
        if "birth" in dates or "death" in dates:
            records.append(Patient(patient, dates.get("birth"), died=dates.get("death")))
        if moment := dates.get("admitted") or dates.get("discharged"):
            name = said.get("encounter") or f"{patient}:{moment}"
            records.append(Stay(name, patient, dates.get("admitted"), dates.get("discharged"), died=died))
        return records

    def _code_of(self, name: str, system: str, unit: str) -> tuple[str | Codes, str]:
        if system:
            return ((LOINC if system.lower() in ("loinc", "ln") else system, name),), unit
        code, own_unit = self._names.titled(name, unit)
        return code or ((("", name),) if name else ()), own_unit or ""

    def _time(self, said: dict[str, str]) -> Moment | None:
        if "time" not in said and "date" not in said:
            return UNDATED
        day, clock = (said.get(role, "") if clean(said.get(role)) else "" for role in ("date", "time"))
        if not (day or clock):
            return None
        text = clock if has_day(clock) else f"{day.removesuffix(' 00:00:00')} {clock}".strip()
        moment = self._read_date(text)
        in_utc = self._header.times_in_utc and has_clock(text) and not re.search(r"T.*[-+Z]", moment)
        return f"{moment}Z" if in_utc else moment

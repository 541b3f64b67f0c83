"""From a table with a row per panel, or a row per result, to records."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import Any, TypeAlias

from wardwatch.adapters.files import Source
from wardwatch.adapters.report import Report, UnreadableError
from wardwatch.adapters.tables.dates import Dates, has_clock, has_day
from wardwatch.adapters.tables.header import InputColumn, Names, check_header, is_unit, read_header, why_ignored
from wardwatch.adapters.tables.numbers import Numbers, narrow
from wardwatch.adapters.tables.sheets import MAX_TITLE_ROWS, Row, Sheet, csv_sheet, excel_sheets, parquet_sheet
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import STAGES, Codes, Outcome, Patient, Record, Result, Stay
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.codes import LOINC
from wardwatch.engine.timeline.readings import show_code
from wardwatch.engine.times import UNDATED, Moment

_BLANKS = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "--", ".", "?", "nat"))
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
_LIFE_DATES = ("birth", "admitted", "discharged", "death")
_BATCH = 4096

# Code, value, unit, the unit again, status, id, version, comparator.
_Entry: TypeAlias = tuple[str | Codes, float | str | None, str | None, str, str, str, str, str]


def read_table(
    source: Source, site: Site, report: Report, encoding: str, day_first: bool | None
) -> Iterator[list[Record]]:
    names, data = Names(site), source.whole()

    def is_header(cells: Sequence[Any]) -> bool:
        return read_header(cells, names).usable

    if data.startswith(b"PK\x03\x04"):
        sheets = excel_sheets(source.name, data, report)
    elif data.startswith(b"PAR1"):
        sheets = [parquet_sheet(source.name, data)]
    else:
        sheets = [csv_sheet(source.name, data, encoding, is_header, report)]
    starts = [next((n for n, row in enumerate(s.rows[:MAX_TITLE_ROWS]) if is_header(row[1])), None) for s in sheets]
    if all(start is None for start in starts):
        raise UnreadableError(_NO_HEADER)
    for sheet, start in zip(sheets, starts, strict=True):
        if start is None:
            report.skip(sheet.name, "no header with a patient and inputs")
            continue
        try:
            yield from _Table(sheet, start, names, report, day_first).records()
            report.documents += 1
        except UnreadableError as error:
            report.cannot_read(sheet.name, error)


def _clean(cell: Any) -> float | str | None:
    """A number, stripped text, or None for a blank."""
    if type(cell) in (float, int, Decimal):
        return float(cell) if cell == cell else None
    text = "" if cell is None else str(cell).strip()
    return None if text.lower() in _BLANKS else text


def _text(cell: Any) -> str:
    """Ids and codes: a spreadsheet turns 12 into 12.0, and back."""
    if isinstance(cell, float):
        return "" if cell != cell else str(cell).removesuffix(".0")
    return "" if cell is None else str(cell).strip()


def _is_unit_row(cells: Sequence[Any], patient: int) -> bool:
    """Overlooking one would put every value in the wrong unit, so units that are unknown count too."""
    texts = [_text(cell) for cell in cells]
    if len(texts) < 2 or any(re.fullmatch(r"[\d.,]+", text) and text != "1" for text in texts):
        return False
    if not "".join(texts[patient : patient + 1]):
        return True
    # Dates and values with their units are data, as is the F of a sex.
    return any(len(text) > 1 and is_unit(text) for text in texts) and not any(
        re.match(r"[<>\d]", t) and not is_unit(t) for t in texts
    )


class _Table:
    def __init__(self, sheet: Sheet, start: int, names: Names, report: Report, day_first: bool | None) -> None:
        self._sheet, self._names, self._report = sheet, names, report
        self._origin = f"{sheet.name} {sheet.counted_in}"
        titles, body = sheet.rows[start][1], sheet.rows[start + 1 :]
        has_unit_row = bool(body) and _is_unit_row(body[0][1], read_header(titles, names).roles["patient"])
        self._header = header = read_header(titles, names, body.pop(0)[1] if has_unit_row else ())
        check_header(header, titles)
        self._rows = list(self._aligned(body, titles))
        self._roles = header.roles
        if not header.row_per_result and not {text.lower() for text in self._column("status")} & _STATUS_WORDS:
            self._roles.pop("status", None)  # the patient's, such as "alive"
        for title, key in header.ignored:
            report.skip(f"{sheet.name} column {title[:60]!r}", why_ignored(key))
        valued = [
            *(column.index for column in header.inputs),
            *([self._roles["value"]] if header.row_per_result else []),
        ]
        texts = {cell.strip() for _, cells in self._rows for index in valued if type(cell := cells[index]) is str}
        self._numbers = Numbers(texts, "." if sheet.delimiter in (",", "") else None)
        dated = ("time", "date", *_LIFE_DATES)
        self._dates = Dates({text for role in dated for text in self._column(role)}, day_first)
        self._read_number, self._read_date = cache(self._numbers.read), cache(self._dates.read)
        self._code = cache(self._code_of)
        self._check_times()
        for column in header.inputs:
            self._check_not_fractions(column)

    def _column(self, role: str) -> set[str]:
        return {_text(cells[self._roles[role]]) for _, cells in self._rows} if role in self._roles else set()

    def _aligned(self, body: list[Row], titles: Sequence[Any]) -> Iterator[Row]:
        """The rows whose cells can be trusted to lie under their titles."""
        width = max(index for index, title in enumerate(titles) if _text(title)) + 1
        patient, delimited = self._header.roles["patient"], bool(self._sheet.delimiter)
        for number, cells in body:
            place = f"{self._origin} {number}"
            if delimited and len(cells) != len(titles):
                if len(cells) == 1 and self._sheet.delimiter not in cells[0] and not re.search(r"[,;\t]\d", cells[0]):
                    self._report.skip(place, "a note, not a row")
                    continue
                # Past the header, even an empty cell may mean that a decimal comma pushed the others along.
                if len(cells) < width or (len(cells) > len(titles) and not self._all_end_in_blanks(body)):
                    self._report.cannot_read(place, f"{len(cells)} cells under {len(titles)} titles")
                    continue
            if len(cells) < width:
                cells = [*cells, *[None] * (width - len(cells))]
            if _text(cells[patient]).removeprefix("\ufeff") != _text(titles[patient]):
                yield number, cells
            elif list(cells[1:width]) != list(titles[1:width]):
                raise UnreadableError(
                    f"a second, different header at {self._sheet.counted_in} {number}; split the file"
                )

    def _all_end_in_blanks(self, body: list[Row]) -> bool:
        if self._trailing_delimiter is None:
            rows = [cells for _, cells in body if len(cells) > 1]
            self._trailing_delimiter = len({len(cells) for cells in rows}) == 1 and not any(cells[-1] for cells in rows)
        return self._trailing_delimiter

    _trailing_delimiter: bool | None = None

    def _check_times(self) -> None:
        if "time" in self._roles or "date" in self._roles:
            return
        distinct = {tuple(map(_text, cells)) for _, cells in self._rows if _text(cells[self._roles["patient"]])}
        if self._header.row_per_result or len(distinct) > len(self._column("patient") - {""}):
            raise UnreadableError("a patient has several rows, but no column says when; name one 'time'")

    def _check_not_fractions(self, column: InputColumn) -> None:
        analyte = ANALYTES.get(column.code) if isinstance(column.code, str) else None
        if analyte and analyte.name in ("neutrophils_pct", "lymphocytes_pct", "monocytes_pct") and not column.unit:
            values = [
                value for _, cells in self._rows if type(value := self._value(_clean(cells[column.index]))[0]) is float
            ]
            # One low count is a sick patient. A neutrophil share under 1%, or a column of such shares, is a doubt.
            enough = len(values) >= (1 if analyte.name == "neutrophils_pct" else 3)
            if enough and 0 < max(values) <= 1 and column.unit_index is None:
                raise UnreadableError(
                    f"the column {column.title!r} has no value above 1; name it '{analyte.name} (fraction)' "
                    f"if it holds fractions, or '{analyte.name} (%)' if they are percentages"
                )

    def _value(self, value: float | str | None) -> tuple[float | str | None, str]:
        """A cleaned cell's value, and why it cannot be used."""
        try:
            return self._read_number(value) if isinstance(value, str) else value, ""
        except InvalidValueError as error:
            return value, str(error)

    def records(self) -> Iterator[list[Record]]:
        for start in range(0, len(self._rows), _BATCH):
            batch: list[Record] = []
            for number, cells in self._rows[start : start + _BATCH]:
                try:
                    batch += self._row(number, cells)
                except InvalidValueError as error:
                    self._report.cannot_read(f"{self._origin} {number}", error)
            yield batch

    def _row(self, number: int, cells: Sequence[Any]) -> list[Record]:
        said = {role: _text(cells[index]) for role, index in self._roles.items()}
        # A program that took the ids for numbers writes 12 as 12.0.
        patient = said["patient"] = re.sub(r"^(\d+)\.0$", r"\1", said["patient"])
        if patient.lower() in _BLANKS:
            raise InvalidValueError("no patient in this row")
        if _ROUNDED_ID.fullmatch(patient):
            raise InvalidValueError("a spreadsheet has rounded the patient's id; format that column as text")
        time, records = self._time(said), self._patient_and_stay(said)
        encounter = records[-1].id if records and isinstance(records[-1], Stay) else said.get("encounter", "")
        status = _STATUSES.get(narrow(said.get("status", "")).lower()) or said["status"]
        specimen = "" if _BLOOD.fullmatch(said.get("specimen", "")[:40].lower()) else said["specimen"]
        for entry in self._entries(said, cells, status):
            code, cell, unit, unit_text, status, name, version, comparator = entry
            value, fault = self._value(cell)
            if fault:
                self._report.cannot_read(f"{self._origin} {number}", fault)
            if specimen and not (isinstance(code, str) and ANALYTES[code].kind != "lab"):
                code = (("", f"{show_code(code)} in {specimen}"),)
            records.append(
                Result(
                    patient,
                    time,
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
            if (cell := _clean(cells[column.index])) is not None:
                unit = (
                    column.unit if column.unit_index is None else _text(cells[column.unit_index]) or column.unit or ""
                )
                # A result's status says nothing about the age and sex beside it.
                yield column.code, cell, unit, column.unit or "", "final" if per_result else status, "", "", ""
        if per_result:
            test, stated_unit = said.get("loinc") or said.get("code") or said.get("test", ""), said.get("unit", "")
            code, unit = self._code(test, LOINC if said.get("loinc") else said.get("system", ""), stated_unit)
            name = f"{said['patient']}:{said['result_id']}" if said.get("result_id") else ""
            cell = _clean(cells[self._roles["value"]])
            yield code, cell, unit, stated_unit, status, name, said.get("version", ""), said.get("comparator", "")

    def _patient_and_stay(self, said: dict[str, str]) -> list[Record]:
        dates = {
            role: self._read_date(said[role], birth=role == "birth")
            for role in _LIFE_DATES
            if role in said and _clean(said[role])
        }
        patient, records = said["patient"], list[Record]()
        if _clean(said.get("died")) is not None:
            records.append(Outcome(patient, said["died"], said.get("hospital", "")))
        if "birth" in dates or "death" in dates:
            records.append(Patient(patient, dates.get("birth"), died=dates.get("death")))
        if moment := dates.get("admitted") or dates.get("discharged"):
            name, died = (
                said.get("encounter") or f"{patient}:{moment}",
                said.get("died", "").lower() in ("1", "yes", "y", "true"),
            )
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
        day, clock = (said.get(role, "") if _clean(said.get(role)) else "" for role in ("date", "time"))
        if not (day or clock):
            return None
        text = clock if has_day(clock) else f"{day.removesuffix(' 00:00:00')} {clock}".strip()
        moment = self._read_date(text)
        in_utc = self._header.times_in_utc and has_clock(text) and not re.search(r"T.*[-+Z]", moment)
        return f"{moment}Z" if in_utc else moment

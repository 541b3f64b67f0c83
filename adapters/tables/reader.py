"""From a table with a row per panel, or a row per result, to records.

1. `delimited`, `excel` or `parquet` opens the file as sheets, and `header` says what each column holds.
2. `body` parses the rows, once, into parts that hold each column's distinct cells.
3. `survey` learns from all the parts what no single cell shows, such as the decimal mark. Meanwhile they are spooled.
4. `patients`, `times` and `results` then read each part, with one call for each distinct cell.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np

from wardwatch.adapters.files.opening import Source, blocks_of, gather
from wardwatch.adapters.files.report import Report, UnreadableError
from wardwatch.adapters.tables.body import BodyPart, body_parts
from wardwatch.adapters.tables.csv_rows import TextFile
from wardwatch.adapters.tables.dates import Dates
from wardwatch.adapters.tables.delimited import CsvSheet, TextLimits
from wardwatch.adapters.tables.excel import excel_sheets
from wardwatch.adapters.tables.header import check_header, is_header, is_unit_row, read_header
from wardwatch.adapters.tables.limits import MAX_TITLE_ROWS
from wardwatch.adapters.tables.names import Names
from wardwatch.adapters.tables.numbers import Numbers
from wardwatch.adapters.tables.parquet import ParquetSheet
from wardwatch.adapters.tables.patients import PatientReader
from wardwatch.adapters.tables.results import ResultReader, RowContext
from wardwatch.adapters.tables.sheets import Sheet, counted_in
from wardwatch.adapters.tables.spooling import seekable_file, spooled_items
from wardwatch.adapters.tables.stripes import TableRules
from wardwatch.adapters.tables.survey import Survey
from wardwatch.adapters.tables.times import TimeReader
from wardwatch.engine.records.batches import RecordBatch
from wardwatch.engine.site import Site

_NO_HEADER = (
    "found no header: it needs a 'patient' column, and either inputs by name (such as 'age', 'CRP (mg/dL)') "
    "or 'code', 'value' and 'unit'"
)


class _Heading(NamedTuple):
    titles: Sequence[Any]
    # The row of units under the titles, if there is one.
    units: Sequence[Any]
    last_number: int


def read_table(
    source: Source, site: Site, report: Report, encoding: str, day_first: bool | None
) -> Iterator[RecordBatch]:
    """Yield the records of a CSV, Excel or Parquet file in batches, with each batch's results as one table.

    `encoding` is that of a text file. `day_first` is the order of its dates, or None to let the dates show it.
    The rows, columns and sheets that cannot be used are noted in `report`. Raises UnreadableError if the file cannot
    be opened as a table or has no header. What one stripe of a file gives counts only if `stripes.agree`.
    """
    names = Names(site)
    with _sheets(source, names, report, encoding) as sheets:
        headings = [_heading(sheet, names) for sheet in sheets]
        if not any(headings):
            raise UnreadableError(_NO_HEADER)
        for sheet, heading in zip(sheets, headings, strict=True):
            if not heading:
                report.skip(sheet.name, "no header with a patient and inputs")
                continue
            try:
                yield from _read_sheet(
                    sheet, heading, names=names, report=report, day_first=day_first, stripes=source.portion.stripes
                )
                report.documents += 1
            except UnreadableError as error:
                report.cannot_finish(sheet.name, error)


@contextmanager
def _sheets(source: Source, names: Names, report: Report, encoding: str) -> Iterator[Sequence[Sheet]]:
    if source.head.startswith(b"PK\x03\x04"):
        yield excel_sheets(source.name, gather(blocks_of(source.stream)), report)
    elif source.head.startswith(b"PAR1"):
        with seekable_file(source.stream) as file:
            yield [ParquetSheet(source.name, file)]
    else:
        with seekable_file(source.stream, TextLimits().check) as file, closing(TextFile(file, encoding)) as text:
            yield [CsvSheet(source.portion, text, partial(is_header, names=names), report)]


def _heading(sheet: Sheet, names: Names) -> _Heading | None:
    """Return the row of titles and any row of units under it, or None if the sheet has no header."""
    rows = sheet.rows
    for number, titles in islice(rows, MAX_TITLE_ROWS):
        if is_header(titles, names):
            below = next(rows, None)
            if below and is_unit_row(below[1], titles, names):
                return _Heading(titles, units=below[1], last_number=below[0])
            return _Heading(titles, units=(), last_number=number)
    return None


def _read_sheet(
    sheet: Sheet, heading: _Heading, *, names: Names, report: Report, day_first: bool | None, stripes: int
) -> Iterator[RecordBatch]:
    header = read_header(heading.titles, names, heading.units)
    check_header(header, heading.titles)
    if stripes > 1 and not (sheet.delimiter and header.is_timed):
        raise UnreadableError("only text with times can be read in stripes")
    survey = Survey(header, stripes)
    origin = f"{sheet.name} {counted_in(sheet)}"
    with spooled_items(map(survey.add, body_parts(sheet, header, heading.titles, after=heading.last_number))) as parts:
        for title, key in header.ignored:
            report.skip(f"{sheet.name} column {title[:60]!r}", names.why_unknown(key))
        # Where commas divide the cells, or the file is no text, a point is the likelier decimal mark.
        numbers = Numbers(survey.marks, default_mark="." if sheet.delimiter in (",", "") else None)
        dates = Dates(survey.days, day_first)
        survey.check(numbers)
        patients = PatientReader(header, dates, survey.readmitted)
        times = TimeReader(header, dates)
        results = ResultReader(header, names, numbers, origin=origin, has_statuses=survey.has_result_statuses)
        for part in parts:
            batch, problems = _read_part(part, patients, times, results)
            for row, reason in sorted(problems, key=itemgetter(0)):
                report.cannot_read(f"{origin} {part.numbers[row]}", reason)
            yield batch
    report.table_rules = TableRules(numbers.table_mark, dates.day_first, survey.has_result_statuses)


def _read_part(
    part: BodyPart, patient_reader: PatientReader, time_reader: TimeReader, result_reader: ResultReader
) -> tuple[RecordBatch, list[tuple[int, str]]]:
    """Return a part's records, and the position of each row that has a problem, with the reason."""
    patients = patient_reader.read(part)
    times = time_reader.read(part)
    has_patient = patients.where(attrgetter("id"))
    has_bad_time = has_patient & times.where(attrgetter("problem"))
    is_usable = has_patient & ~has_bad_time
    table, value_problems = result_reader.read(part, RowContext(patients, times, is_usable))

    rows = np.flatnonzero(patients.where(attrgetter("problems"))).tolist()
    problems = [(row, reason) for row in rows for reason in patients[row].problems]
    problems += [(row, times[row].problem) for row in np.flatnonzero(has_bad_time).tolist()]
    problems += value_problems

    records = patient_reader.new_records(patients, is_usable)
    return [*records, table] if table else records, problems

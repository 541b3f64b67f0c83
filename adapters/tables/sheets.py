"""From a file to numbered rows of cells."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice
from typing import Any, TypeAlias

from wardwatch.adapters import files
from wardwatch.adapters.report import Report, UnreadableError
from wardwatch.engine.errors import MissingExtraError

Row: TypeAlias = tuple[int, Sequence[Any]]

MAX_CELLS = 50_000_000
# How far down the header may be.
MAX_TITLE_ROWS = 100


@dataclass
class Sheet:
    name: str
    rows: list[Row]
    # "line" or "row"
    counted_in: str = "row"
    delimiter: str = ""


def _limited(rows: Iterable[Row]) -> list[Row]:
    kept, cells = [], 0
    for row in rows:
        cells += len(row[1]) or 1
        if cells > MAX_CELLS:
            raise UnreadableError(_too_many())
        if any(cell is not None and (type(cell) is not str or cell.strip()) for cell in row[1]):
            kept.append(row)
    return kept


def _too_many() -> str:
    return f"over the limit of {MAX_CELLS:,} cells; split it"


def csv_sheet(
    name: str, data: bytes, encoding: str, is_header: Callable[[Sequence[Any]], bool], report: Report
) -> Sheet:
    try:
        lines = io.StringIO(data.decode(encoding).removeprefix("\ufeff"), newline="").readlines()
    except UnicodeError:
        raise UnreadableError(
            f"not {encoding} text; save it as CSV UTF-8, or name its encoding, such as --encoding cp1252 or utf-16"
        ) from None
    delimiter = _delimiter(lines, is_header)
    return Sheet(name, _limited(_csv_rows(lines, delimiter, name, report)), "line", delimiter)


def _delimiter(lines: list[str], is_header: Callable[[Sequence[Any]], bool]) -> str:
    """The one that gives a header."""
    opening = list(islice((line for line in lines if not line.isspace()), MAX_TITLE_ROWS))
    for delimiter in ",;\t|":
        if any(is_header(cells) for _, cells in _csv_rows(opening, delimiter, "", Report())):
            return delimiter
    return max(",;\t|", key="".join(opening).count)


def _csv_rows(lines: list[str], delimiter: str, name: str, report: Report) -> Iterator[Row]:
    done = 0
    while done < len(lines):
        start = done
        rest = (lines[index] for index in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                yield done + 1, cells
                done = start + reader.line_num
        except csv.Error as error:
            # An unclosed quote swallows the lines after it, so go on from the very next one.
            done += 1
            report.cannot_read(f"{name} line {done}", f"a stray quote or an overlong cell ({error})")


def excel_sheets(name: str, data: bytes, report: Report, only: str | None = None) -> list[Sheet]:
    try:
        import openpyxl
    except ImportError:
        raise UnreadableError(MissingExtraError("Reading Excel", "tables")) from None
    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()) > files.MAX_BYTES:
            raise UnreadableError(files.too_large())
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = []
            for sheet in [book[only]] if only else book.worksheets:
                if sheet.sheet_state != "visible":
                    report.skip(f"{name} sheet {sheet.title}", "hidden")
                    continue
                sheet.reset_dimensions()  # some writers state too small a size
                rows = ([_excel_value(cell) for cell in row] for row in sheet.iter_rows())
                sheets.append(Sheet(f"{name} sheet {sheet.title}", _limited(enumerate(rows, 1))))
            return sheets
    except UnreadableError:
        raise
    except Exception as error:  # a damaged workbook fails in many ways
        raise UnreadableError(f"not a readable .xlsx workbook ({type(error).__name__})") from None


def _excel_value(cell: Any) -> Any:
    """The value as the sheet shows it: a cell that reads 12% holds 0.12."""
    value = cell.value
    if type(value) in (float, int) and "%" in cell.number_format:
        if "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
            return f"{100 * value:.10f}%"
    elif isinstance(value, datetime) and value.time() == time.min and "h" not in cell.number_format.lower():
        return value.date()
    return value


def parquet_sheet(name: str, data: bytes) -> Sheet:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise UnreadableError(MissingExtraError("Reading Parquet", "tables")) from None
    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        if file.metadata.num_rows * file.metadata.num_columns > MAX_CELLS:
            raise UnreadableError(_too_many())
        table = file.read()
        columns = []
        for column in table.columns:
            if pyarrow.types.is_timestamp(column.type):
                column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
            elif pyarrow.types.is_float32(column.type):  # by its shortest digits, or 14.7 would be 14.69999981
                column = column.cast(pyarrow.string()).cast(pyarrow.float64())
            columns.append(column.to_pylist())
    except (pyarrow.ArrowException, OSError, OverflowError, UnicodeError) as error:
        raise UnreadableError(f"not a readable Parquet file ({type(error).__name__})") from None
    return Sheet(name, [(0, table.column_names), *_limited(enumerate(zip(*columns, strict=True), 1))])

"""From a file to numbered rows of cells."""

import csv
import io
import re
import warnings
import zipfile
from collections import deque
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
    # It can be gone through more than once.
    rows: Iterable[Row]
    # "line" or "row"
    counted_in: str = "row"
    delimiter: str = ""


def _limited(rows: Iterable[Row]) -> Iterator[Row]:
    cells = 0
    for row in rows:
        cells += len(row[1]) or 1
        if cells > MAX_CELLS:
            raise UnreadableError(_too_many())
        for cell in row[1]:
            if cell is not None and (type(cell) is not str or cell.strip()):
                yield row
                break


def _too_many() -> str:
    return f"over the limit of {MAX_CELLS:,} cells; split it"


@dataclass
class _Csv:
    """Parsed anew each time, since its rows would take fifteen times the memory of its bytes."""

    name: str
    data: bytes
    encoding: str
    report: Report
    delimiter: str = ","

    def lines(self) -> Iterator[str]:
        text = io.TextIOWrapper(io.BytesIO(self.data), self.encoding, newline="")
        try:
            yield text.readline().removeprefix("\ufeff")
            yield from text
        except UnicodeError:
            raise UnreadableError(
                f"not {self.encoding} text; save it as CSV UTF-8, or name its encoding, such as --encoding "
                "cp1252 or utf-16"
            ) from None

    def __iter__(self) -> Iterator[Row]:
        return _limited(_csv_rows(self.lines(), self.delimiter, self.name, self.report))


def csv_sheet(
    name: str, data: bytes, encoding: str, is_header: Callable[[Sequence[Any]], bool], report: Report
) -> Sheet:
    rows = _Csv(name, data, encoding, report)
    rows.delimiter = _delimiter(rows.lines(), is_header)
    return Sheet(name, rows, "line", rows.delimiter)


def _delimiter(lines: Iterable[str], is_header: Callable[[Sequence[Any]], bool]) -> str:
    """The one that gives a header."""
    opening = list(islice((line for line in lines if not line.isspace()), MAX_TITLE_ROWS))
    for delimiter in ",;\t|":
        if any(is_header(cells) for _, cells in _csv_rows(iter(opening), delimiter, "", Report())):
            return delimiter
    return max(",;\t|", key="".join(opening).count)


def _csv_rows(lines: Iterator[str], delimiter: str, name: str, report: Report) -> Iterator[Row]:
    done, in_hand, again = 0, list[str](), deque[str]()

    def following() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            in_hand.append(line)
            yield line

    while True:
        try:
            for cells in csv.reader(following(), delimiter=delimiter, skipinitialspace=True, strict=True):
                yield done + 1, cells
                done += len(in_hand)
                in_hand.clear()
            return
        except csv.Error as error:
            # An unclosed quote swallows the lines after it, so go on from the very next one.
            done += 1
            report.cannot_read(f"{name} line {done}", f"a stray quote or an overlong cell ({error})")
            again.extendleft(reversed(in_hand[1:]))
            in_hand.clear()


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
                sheets.append(Sheet(f"{name} sheet {sheet.title}", list(_limited(enumerate(rows, 1)))))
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


@dataclass
class _Parquet:
    data: bytes

    def __iter__(self) -> Iterator[Row]:
        return _limited(enumerate(self._rows()))

    def _rows(self) -> Iterator[Sequence[Any]]:
        try:
            import pyarrow
            import pyarrow.parquet
        except ImportError:
            raise UnreadableError(MissingExtraError("Reading Parquet", "tables")) from None
        try:
            file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(self.data))
            if file.metadata.num_rows * file.metadata.num_columns > MAX_CELLS:
                raise UnreadableError(_too_many())
            yield file.schema_arrow.names
            for batch in file.iter_batches(4096, use_threads=False):
                columns = []
                for column in batch.columns:
                    if pyarrow.types.is_timestamp(column.type):
                        column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
                    elif pyarrow.types.is_float32(column.type):  # by its shortest digits, or 14.7 would be 14.69999981
                        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
                    columns.append(column.to_pylist())
                yield from zip(*columns, strict=True)
        except (pyarrow.ArrowException, OSError, OverflowError, UnicodeError) as error:
            raise UnreadableError(f"not a readable Parquet file ({type(error).__name__})") from None


def parquet_sheet(name: str, data: bytes) -> Sheet:
    return Sheet(name, _Parquet(data))

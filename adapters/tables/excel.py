"""Reads an Excel workbook as sheets."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice
from typing import IO, Any

import numpy as np

from wardwatch.adapters.files import opening
from wardwatch.adapters.files.report import Report, UnreadableError
from wardwatch.adapters.tables.cells import is_empty
from wardwatch.adapters.tables.columns import Column
from wardwatch.adapters.tables.limits import check_text, too_repetitive
from wardwatch.adapters.tables.sheets import Block, Row, Sheet, SheetSize, rows_per_block, titled_width
from wardwatch.engine.errors import MissingExtraError
from wardwatch.engine.records.table import Rows

# A part under this size is read however well it is packed. Real sheets unpack to under 50 times their size.
_SMALL_PART_BYTES = 2**22
_MOST_INFLATION = 100
# openpyxl lets go of each row and each shared string as it ends, and holds all other XML whole.
_RELEASED = re.compile(rb"</(?:\w{1,20}:)?(?:row|si)>")
_MOST_HELD_TAGS = 500_000
_MOST_HELD_BYTES = 2**25
# An empty cell before a filled one takes memory, though it takes nothing in the file.
_FREE_CELLS = 5_000_000
_MOST_CELLS_PER_BYTE = 20


@dataclass(frozen=True)
class _ExcelSheet:
    name: str
    filled_rows: list[Row]
    delimiter: str = ""

    @property
    def rows(self) -> Iterator[Row]:
        return iter(self.filled_rows)

    def blocks(self, titles: Sequence[Any], after: int) -> Iterator[Block]:
        width = titled_width(titles)
        remaining = (row for row in self.filled_rows if row[0] > after)
        while rows := list(islice(remaining, rows_per_block(width))):
            numbers = np.array([number for number, _ in rows], np.intp)
            # A row ends at its last filled cell.
            yield _ExcelBlock(numbers, width, [[*cells, *[None] * (width - len(cells))] for _, cells in rows])


@dataclass(frozen=True)
class _ExcelBlock:
    numbers: Rows
    width: int
    rows: list[list[Any]]

    def column(self, index: int) -> Column[Any]:
        cells = self.cells(index)
        # TRUE is equal to 1, and must not be taken for it.
        return Column.unshared(cells) if bool in map(type, cells) else Column.of(cells)

    def cells(self, index: int) -> list[Any]:
        return [row[index] for row in self.rows]

    def row(self, position: int) -> list[Any]:
        return self.rows[position]


class _CheckedArchive(zipfile.ZipFile):
    """Checks each part that is opened. Pictures and other parts that are never read may be of any kind."""

    def open(self, name: Any, *arguments: Any, **options: Any) -> IO[bytes]:
        part = name if isinstance(name, zipfile.ZipInfo) else self.getinfo(name)
        if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UnreadableError("not packed as Excel packs a workbook; save it again as .xlsx")
        if part.file_size > max(_SMALL_PART_BYTES, _MOST_INFLATION * part.compress_size):
            raise too_repetitive("what it unpacks to")
        with super().open(part) as xml:
            _check_xml(xml)
        return super().open(part, *arguments, **options)


def _check_xml(xml: IO[bytes]) -> None:
    tags = 0
    size = 0
    for block in opening.blocks_of(xml):
        if b"<!ENTITY" in block:
            raise UnreadableError("it defines XML entities, which Excel never does; save it again as .xlsx")
        if _RELEASED.search(block):
            tags = 0
            size = 0
        tags += block.count(b"<")
        size += len(block)
        if tags > _MOST_HELD_TAGS or size > _MOST_HELD_BYTES:
            raise UnreadableError("a row, a text or its styles are over the limit; save it as CSV")


def excel_sheets(name: str, data: bytes, report: Report, only: str | None = None) -> list[Sheet]:
    """Return every visible sheet, or only the one that is named. Raises UnreadableError if the workbook is damaged."""
    try:
        from openpyxl.reader.excel import ExcelReader
    except ImportError:
        raise UnreadableError(MissingExtraError("Reading Excel", "tables")) from None
    try:
        archive = _CheckedArchive(io.BytesIO(data))
        if sum(part.file_size for part in archive.infolist()) > opening.MAX_BYTES:
            raise UnreadableError(opening.too_large())
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions, which are not read.
            reader: Any = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            reader.archive = archive
            reader.read()
            contents = _Contents(len(data))
            sheets: list[Sheet] = []
            for sheet in [reader.wb[only]] if only else reader.wb.worksheets:
                if sheet.sheet_state == "visible":
                    sheets.append(_ExcelSheet(f"{name} sheet {sheet.title}", list(contents.rows(sheet))))
                else:
                    report.skip(f"{name} sheet {sheet.title}", "hidden")
            return sheets
    except Exception as error:  # A damaged workbook fails in many ways.
        # openpyxl wraps a ValueError in one of its own.
        for cause in (error, error.__cause__):
            if isinstance(cause, UnreadableError):
                raise cause from None
        raise UnreadableError(f"not a readable .xlsx workbook ({type(error).__name__})") from None


class _Contents:
    """Counts cells and text over all of a workbook's sheets, since they are held together."""

    def __init__(self, file_bytes: int) -> None:
        self._file_bytes = file_bytes
        self._cells = 0
        self._characters = 0

    def rows(self, sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # Some writers state too small a size.
        size = SheetSize()
        for number, cells in enumerate(map(self._values, sheet.iter_rows()), 1):
            is_filled = not all(map(is_empty, cells))
            size.add(cells=len(cells) or 1, empty_rows=0 if is_filled else 1)
            if is_filled:
                yield number, cells

    def _values(self, row: Any) -> list[Any]:
        values = [_excel_value(cell) for cell in row]
        self._cells += len(values)
        self._characters += sum([len(value) for value in values if type(value) is str])
        if self._cells > _FREE_CELLS + _MOST_CELLS_PER_BYTE * self._file_bytes:
            raise too_repetitive("cells")
        check_text(characters=self._characters, cells=self._cells, file_bytes=self._file_bytes)
        return values


def _excel_value(cell: Any) -> Any:
    """Return a value as the sheet shows it, since a cell that reads 12% holds 0.12."""
    value = cell.value
    if type(value) in (float, int) and "%" in cell.number_format:
        if "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
            return f"{100 * value:.10f}%"
    elif isinstance(value, datetime) and value.time() == time.min and "h" not in cell.number_format.lower():
        return value.date()
    return value

"""The rows under a header, as the columns that are used."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wardwatch.adapters.files.report import UnreadableError
from wardwatch.adapters.tables.cells import text_of, texts_of
from wardwatch.adapters.tables.columns import Column
from wardwatch.adapters.tables.header import Header
from wardwatch.adapters.tables.sheets import Block, Sheet, counted_in, titled_width
from wardwatch.adapters.tables.values import ValueCells
from wardwatch.engine.records.table import Rows


@dataclass(frozen=True, eq=False)
class BodyPart:
    """Some rows of a table, parsed but not yet interpreted."""

    # The rows' numbers in their file.
    numbers: Rows
    # The text of each role but `value`, by the role's name.
    roles: dict[str, Column[str]]
    # The values, and the units of those that have a column for them, by the column's position.
    values: dict[int, ValueCells]
    units: dict[int, Column[str]]
    # A hash of all the cells of each row. Only a table without times needs them, to find a patient's differing rows.
    row_hashes: list[int]

    def role(self, name: str) -> Column[str]:
        """Return a role's column, which is blank if the table has none."""
        return self.roles.get(name) or Column.constant("", len(self.numbers))


def body_parts(sheet: Sheet, header: Header, titles: Sequence[Any], after: int) -> Iterator[BodyPart]:
    """Yield the rows whose numbers are above `after`, without any repeats of the header.

    Raises UnreadableError at a second header that differs from the first.
    """
    for block in sheet.blocks(titles, after):
        patients = _as_text(block.column(header.roles["patient"])).merged()
        rows = _rows_of_data(sheet, block, patients, titles, header.roles["patient"])
        if len(rows):
            yield _body_part(block, rows, patients, header)


def _rows_of_data(sheet: Sheet, block: Block, patients: Column[str], titles: Sequence[Any], patient: int) -> Rows:
    title = text_of(titles[patient])
    # Files that were joined end to end each bring their header, and perhaps a byte-order mark.
    is_header = patients.where({title, f"\ufeff{title}"}.__contains__)
    width = titled_width(titles)
    for row in np.flatnonzero(is_header).tolist():
        if list(block.row(row)[1:width]) != list(titles[1:width]):
            place = f"{counted_in(sheet)} {block.numbers[row]}"
            raise UnreadableError(f"a second, different header at {place}; split the file")
    return np.flatnonzero(~is_header)


def _body_part(block: Block, rows: Rows, patients: Column[str], header: Header) -> BodyPart:
    def kept(column: Column[Any]) -> Column[Any]:
        return column if len(rows) == len(column) else column.at(rows).pruned()

    def texts(index: int) -> Column[str]:
        return kept(_as_text(block.column(index)).merged())

    roles = {"patient": kept(patients).map(_patient_id).merged()}
    for role, index in header.roles.items():
        if role == "result_id":
            roles[role] = kept(_as_text(Column.unshared(block.cells(index))))
        elif role not in ("patient", "value"):
            roles[role] = texts(index)
    row_hashes: list[int] = []
    if not header.is_timed:
        every_column = (texts(index).cells() for index in range(block.width))
        row_hashes = list(map(hash, zip(*every_column, strict=True)))
    return BodyPart(
        numbers=block.numbers[rows],
        roles=roles,
        values={index: ValueCells.of(kept(block.column(index))) for index in header.value_columns},
        units={column.index: texts(column.unit_index) for column in header.inputs if column.unit_index is not None},
        row_hashes=row_hashes,
    )


def _as_text(column: Column[Any]) -> Column[str]:
    return Column(texts_of(column.values), column.index)


def _patient_id(text: str) -> str:
    """Return 12 for the 12.0 of a program that took the ids for numbers."""
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text

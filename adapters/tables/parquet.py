"""Reads Parquet."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any

import numpy as np

from wardwatch.adapters.files.report import UnreadableError
from wardwatch.adapters.tables.cells import is_empty
from wardwatch.adapters.tables.columns import Column
from wardwatch.adapters.tables.parquet_limits import safe_batch_rows
from wardwatch.adapters.tables.sheets import Block, Row, SheetSize
from wardwatch.engine.errors import MissingExtraError
from wardwatch.engine.records.table import Rows

_BUFFER_BYTES = 2**16


class ParquetSheet:
    """A Parquet file. The names of its columns are row 0."""

    delimiter = ""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self.name = name
        self._file = file

    @property
    def rows(self) -> Iterator[Row]:
        with _arrow_errors():
            # The limits come before anything is read.
            batch_rows = self._batch_rows
            titles = self._open().schema_arrow.names
        if not all(map(is_empty, titles)):
            yield 0, titles
        for block in self._blocks(batch_rows, after=0):
            for position, number in enumerate(block.numbers.tolist()):
                yield number, block.row(position)

    def blocks(self, titles: Sequence[Any], after: int) -> Iterator[Block]:
        return self._blocks(self._batch_rows, after)

    def _blocks(self, batch_rows: int, after: int) -> Iterator[Block]:
        size = SheetSize()
        first_number = 1
        with _arrow_errors():
            for batch in self._open().iter_batches(batch_rows, use_threads=False):
                empty = _empty_rows(batch)
                size.add(cells=batch.num_rows * batch.num_columns, empty_rows=len(empty))
                rows = np.delete(np.arange(batch.num_rows), empty)
                rows = rows[first_number + rows > after]
                if len(rows):
                    yield _ArrowBlock(first_number + rows, _take(batch, rows))
                first_number += batch.num_rows

    def _open(self, **options: Any) -> Any:
        import pyarrow.parquet

        return pyarrow.parquet.ParquetFile(self._file, pre_buffer=False, buffer_size=_BUFFER_BYTES, **options)

    @cached_property
    def _batch_rows(self) -> int:
        return safe_batch_rows(self._open, file_bytes=self._file.seek(0, os.SEEK_END))


@dataclass(frozen=True)
class _ArrowBlock:
    numbers: Rows
    batch: Any

    @property
    def width(self) -> int:
        return int(self.batch.num_columns)

    def column(self, index: int) -> Column[Any]:
        with _arrow_errors():
            return _column(self.batch.column(index))

    def cells(self, index: int) -> list[Any]:
        with _arrow_errors():
            return _cells(self.batch.column(index))

    def row(self, position: int) -> list[Any]:
        with _arrow_errors():
            return [_cells(array.slice(position, 1))[0] for array in self.batch.columns]


@contextmanager
def _arrow_errors() -> Iterator[None]:
    """Raise UnreadableError if pyarrow is missing, or if it fails on the file."""
    try:
        import pyarrow
    except ImportError:
        raise UnreadableError(MissingExtraError("Reading Parquet", "tables")) from None
    try:
        yield
    except (pyarrow.ArrowException, OSError, OverflowError, UnicodeError) as error:
        raise UnreadableError(f"not a readable Parquet file ({type(error).__name__})") from None


def _empty_rows(batch: Any) -> Rows:
    import pyarrow

    rows = np.arange(batch.num_rows)
    # A column of numbers without gaps settles it at once.
    if any(pyarrow.types.is_primitive(array.type) and not array.null_count for array in batch.columns):
        return rows[:0]
    for array in batch.columns:
        if len(rows):
            rows = rows[_column(_take(array, rows)).where(is_empty)]
    return rows


def _take(data: Any, rows: Rows) -> Any:
    """Return some rows of a batch or an array, given in rising order."""
    import pyarrow

    if rows[-1] - rows[0] + 1 == len(rows):
        return data.slice(rows[0], len(rows))
    # Given a numpy array, pyarrow would import pandas, which takes longer than reading most files.
    positions = pyarrow.py_buffer(rows.astype(np.int64))
    return data.take(pyarrow.Array.from_buffers(pyarrow.int64(), len(rows), [None, positions]))


def _column(array: Any) -> Column[Any]:
    import pyarrow

    if pyarrow.types.is_dictionary(array.type):
        # Its dictionary may have values that no row holds, and those must not be surveyed.
        array = array.dictionary_decode()
    try:
        encoded = array.dictionary_encode(null_encoding="encode")
    except pyarrow.ArrowNotImplementedError:
        return Column.unshared(_cells(array))
    if encoded.indices.null_count:
        return Column.unshared(_cells(array))
    return Column(_cells(encoded.dictionary), np.from_dlpack(encoded.indices).astype(np.intp))


def _cells(array: Any) -> list[Any]:
    import pyarrow

    if pyarrow.types.is_timestamp(array.type):
        array = array.cast(pyarrow.timestamp("us", array.type.tz), safe=False)
    elif pyarrow.types.is_float32(array.type):
        # It goes by its shortest digits, or 14.7 would be 14.69999981.
        array = array.cast(pyarrow.string()).cast(pyarrow.float64())
    cells: list[Any] = array.to_pylist()
    return cells

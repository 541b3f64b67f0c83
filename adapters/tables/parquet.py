"""Reads Parquet as rows of cells. What a file would unpack to is measured first, with its repeats still packed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from wardwatch.adapters.files.report import UnreadableError
from wardwatch.adapters.tables import limits
from wardwatch.adapters.tables.sheets import Row, Sheet, filled_rows
from wardwatch.engine.errors import MissingExtraError

# How much is unpacked at once.
_BATCH_ROWS = 4096
_BATCH_CELLS = 2**19
_BATCH_BYTES = 2**26
# A column may hold this many values, and this many more for each byte of the file.
_FREE_VALUES = 250_000
_MOST_VALUES_PER_BYTE = 10
# The same for the bytes of a column within a row group, once they are decompressed.
_FREE_BYTES = 2**25
_MOST_INFLATION = 100


def parquet_sheet(name: str, data: bytes) -> Sheet:
    return Sheet(name, _Parquet(data))


@dataclass
class _Parquet:
    data: bytes

    def __iter__(self) -> Iterator[Row]:
        return filled_rows(enumerate(self._rows()))

    def _rows(self) -> Iterator[Sequence[Any]]:
        try:
            import pyarrow
        except ImportError:
            raise UnreadableError(MissingExtraError("Reading Parquet", "tables")) from None
        try:
            batch_rows = self._batch_rows
            file = self._open()
            yield file.schema_arrow.names
            for batch in file.iter_batches(batch_rows, use_threads=False):
                yield from zip(*map(_cells, batch.columns), strict=True)
        except (pyarrow.ArrowException, OSError, OverflowError, UnicodeError) as error:
            raise UnreadableError(f"not a readable Parquet file ({type(error).__name__})") from None

    def _open(self, **options: Any) -> Any:
        import pyarrow.parquet

        return pyarrow.parquet.ParquetFile(pyarrow.BufferReader(self.data), **options)

    @cached_property
    def _batch_rows(self) -> int:
        """Check the limits, and return how many rows may be unpacked at once."""
        metadata = self._open().metadata
        if metadata.num_columns > limits.MAX_COLUMNS:
            raise limits.too_many_columns()
        cells = metadata.num_rows * metadata.num_columns
        if cells > limits.MAX_CELLS:
            raise limits.too_many_cells()
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        columns = [[group.column(index) for group in groups] for index in range(metadata.num_columns)]
        self._check_stated_sizes(columns, metadata.num_rows)
        characters = 0
        widest_row = 1
        for index, chunks in enumerate(columns):
            longest = 0
            for total, most in self._text_lengths(metadata, index, chunks):
                characters += total
                longest = max(longest, most)
                limits.check_text(characters=characters, cells=cells, file_bytes=len(self.data))
            widest_row += longest
        return int(max(1, min(_BATCH_ROWS, _BATCH_CELLS // max(len(columns), 1), _BATCH_BYTES // widest_row)))

    def _check_stated_sizes(self, columns: list[list[Any]], rows: int) -> None:
        """Each column is a list of its chunks' metadata, with one chunk for each row group."""
        values = sum(chunk.num_values for chunks in columns for chunk in chunks)
        values_in_lists = values - rows * len(columns)
        if values > limits.MAX_CELLS:
            raise limits.too_many_cells()
        if rows + values_in_lists > _FREE_VALUES + _MOST_VALUES_PER_BYTE * len(self.data):
            raise limits.too_repetitive("rows and list items")
        unpacked = sum(max((chunk.total_uncompressed_size for chunk in chunks), default=0) for chunks in columns)
        if unpacked > _FREE_BYTES + _MOST_INFLATION * len(self.data):
            raise limits.too_repetitive("what it unpacks to")

    def _text_lengths(self, metadata: Any, index: int, chunks: list[Any]) -> Iterator[tuple[int, int]]:
        """Give the bytes of all values in a column, and of the longest, for some rows at a time."""
        column = metadata.schema.column(index)
        if column.physical_type == "FIXED_LEN_BYTE_ARRAY":
            yield column.length * sum(chunk.num_values for chunk in chunks), column.length
        if column.physical_type != "BYTE_ARRAY" or not chunks:
            return
        if any(encoding.startswith("DELTA") for chunk in chunks for encoding in chunk.encodings):
            # It cannot be read as a dictionary, and each value may repeat nearly all of its chunk.
            file = self._open(metadata=metadata)
            rows = max(1, 2 * _BATCH_BYTES // max(1, *(chunk.total_uncompressed_size for chunk in chunks)))
        else:
            file = self._open(metadata=metadata, read_dictionary=[column.path])
            rows = 2**16
        for group in range(len(chunks)):
            for batch in file.reader.iter_batches(rows, [group], column_indices=[index], use_threads=False):
                yield _lengths(batch.column(0))


def _lengths(array: Any) -> tuple[int, int]:
    """Return the bytes of all values and of the longest, in text that may lie within lists and structures."""
    import pyarrow
    import pyarrow.compute

    if isinstance(array, pyarrow.ExtensionArray):
        return _lengths(array.storage)
    if pyarrow.types.is_struct(array.type):
        return _lengths(array.field(0))
    if pyarrow.types.is_nested(array.type):
        return _lengths(array.values)
    is_dictionary = pyarrow.types.is_dictionary(array.type)
    values = array.dictionary if is_dictionary else array
    if pyarrow.types.is_decimal(values.type):
        return 0, 0
    lengths = pyarrow.compute.binary_length(values.cast(pyarrow.large_binary()))
    if is_dictionary:
        lengths = lengths.take(array.indices)
    return pyarrow.compute.sum(lengths).as_py() or 0, pyarrow.compute.max(lengths).as_py() or 0


def _cells(column: Any) -> list[Any]:
    import pyarrow

    if pyarrow.types.is_timestamp(column.type):
        column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
    elif pyarrow.types.is_float32(column.type):  # By its shortest digits, or 14.7 would be 14.69999981.
        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
    cells: list[Any] = column.to_pylist()
    return cells

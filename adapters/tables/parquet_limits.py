"""Measures what a Parquet file would unpack to, while its repeats are still packed."""

from collections.abc import Callable, Iterator
from typing import Any

from wardwatch.adapters.tables import limits
from wardwatch.adapters.tables.sheets import rows_per_block

# How much text is unpacked at once.
_BATCH_BYTES = 2**26
_BATCH_CELLS = 2**19
# A column may hold this many values, and this many more for each byte of the file.
_FREE_VALUES = 250_000
_MOST_VALUES_PER_BYTE = 10
# The same for the bytes of a column within a row group, once they are decompressed.
_FREE_BYTES = 2**25
_MOST_INFLATION = 100


def safe_batch_rows(open_file: Callable[..., Any], file_bytes: int) -> int:
    """Return how many rows may be unpacked at once. `open_file` takes the options of a ParquetFile, and gives one.

    Raises UnreadableError if the file is past a limit.
    """
    file = open_file()
    metadata = file.metadata
    if metadata.num_columns > limits.MAX_COLUMNS:
        raise limits.too_many_columns()
    cells = metadata.num_rows * metadata.num_columns
    if cells > limits.MAX_CELLS:
        raise limits.too_many_cells()
    _check_metadata(file)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    columns = [[group.column(index) for group in groups] for index in range(metadata.num_columns)]
    _check_stated_sizes(columns, metadata.num_rows, file_bytes)
    characters = 0
    widest_row = 1
    for index, chunks in enumerate(columns):
        longest = 0
        for total, most in _text_lengths(open_file, metadata, index, chunks):
            characters += total
            longest = max(longest, most)
            limits.check_text(characters=characters, cells=cells, file_bytes=file_bytes)
        widest_row += longest
    width = max(len(columns), 1)
    return max(1, min(rows_per_block(width), _BATCH_CELLS // width, _BATCH_BYTES // widest_row))


def _check_metadata(file: Any) -> None:
    """Read no rows from each row group, which raises OSError if the metadata of one of its columns is damaged.

    If that metadata were asked for directly, pyarrow would abort the whole process.
    """
    for group in range(file.num_row_groups if file.metadata.num_columns else 0):
        next(file.reader.iter_batches(0, [group], use_threads=False), None)


def _check_stated_sizes(columns: list[list[Any]], rows: int, file_bytes: int) -> None:
    """Each column is a list of its chunks' metadata, with one chunk for each row group."""
    values = sum(chunk.num_values for chunks in columns for chunk in chunks)
    values_in_lists = values - rows * len(columns)
    if values > limits.MAX_CELLS:
        raise limits.too_many_cells()
    if rows + values_in_lists > _FREE_VALUES + _MOST_VALUES_PER_BYTE * file_bytes:
        raise limits.too_repetitive("rows and list items")
    unpacked = sum(max((chunk.total_uncompressed_size for chunk in chunks), default=0) for chunks in columns)
    if unpacked > _FREE_BYTES + _MOST_INFLATION * file_bytes:
        raise limits.too_repetitive("what it unpacks to")


def _text_lengths(
    open_file: Callable[..., Any], metadata: Any, index: int, chunks: list[Any]
) -> Iterator[tuple[int, int]]:
    """Yield the bytes of all values in a column, and of the longest, for some rows at a time."""
    column = metadata.schema.column(index)
    if column.physical_type == "FIXED_LEN_BYTE_ARRAY":
        yield column.length * sum(chunk.num_values for chunk in chunks), column.length
    if column.physical_type != "BYTE_ARRAY" or not chunks:
        return
    if any(encoding.startswith("DELTA") for chunk in chunks for encoding in chunk.encodings):
        # It cannot be read as a dictionary, and each value may repeat nearly all of its chunk.
        file = open_file(metadata=metadata)
        rows = max(1, 2 * _BATCH_BYTES // max(1, *(chunk.total_uncompressed_size for chunk in chunks)))
    else:
        file = open_file(metadata=metadata, read_dictionary=[column.path])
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

"""Assessments as a table: CSV that a spreadsheet opens safely, or Parquet."""

import csv
from collections.abc import Iterable, Sequence
from datetime import UTC
from functools import cache
from types import SimpleNamespace
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wardwatch.adapters.presentation.wording import iso_time, printable
from wardwatch.engine.assessment_table import AssessmentTable
from wardwatch.engine.records.table import Floats, Mask
from wardwatch.engine.terminology.analytes import Analyte

# Numbers and times are arrays, with NaN and NaT for none. Text is a list, with None for none.
Column: TypeAlias = NDArray[Any] | list[str | None]

# The inputs' columns follow these.
_NAMES = (
    *("id", "patient", "encounter", "time", "model", "model_version", "status", "probability", "band", "points"),
    *("drivers", "reason", "interval_low", "interval_high", "next_test", "missing", "imputed", "warnings"),
)
# These follow the inputs, so that the columns of earlier releases keep their places.
_LAST_NAMES = ("trigger", "outcome", "news2", "news2_band", "news2_missing", "critical")


def _names(inputs: Sequence[str]) -> list[str]:
    return [*_NAMES, *inputs, *_LAST_NAMES]


def _columns(table: AssessmentTable) -> list[Column]:
    """Return the columns in the order of `_names`."""
    model = table.model
    rules = table.rule.tolist()
    columns: dict[str, Column] = {
        "id": table.id.tolist(),
        "patient": table.patient.tolist(),
        "encounter": table.encounter.tolist(),
        "time": table.time,
        "model": [model.name] * len(table),
        "model_version": [model.version] * len(table),
        "status": table.status.tolist(),
        "probability": table.probability,
        "band": table.band.tolist(),
        "points": table.points,
        "drivers": [rule or drivers for rule, drivers in zip(rules, _joined(table.drivers(), ", "), strict=True)],
        "reason": table.reason.tolist(),
        "interval_low": table.interval[:, 0],
        "interval_high": table.interval[:, 1],
        "next_test": table.next_test.tolist(),
        "missing": _joined(table.missing, " "),
        "imputed": _joined(table.imputed, " "),
        "warnings": _joined(table.warnings, " | "),
        "trigger": table.trigger.tolist(),
        "outcome": [model.manifest.outcome.words] * len(table),
        "news2": table.bedside.news2,
        "news2_band": table.bedside.news2_band.tolist(),
        "news2_missing": _joined(table.bedside.news2_missing, " "),
        "critical": _joined(table.bedside.critical, " "),
    }
    inputs = zip(model.inputs, table.values.T, strict=True)
    return [
        *(columns[name] for name in _NAMES),
        *(_input(model.analytes[name], values) for name, values in inputs),
        *(columns[name] for name in _LAST_NAMES),
    ]


def _joined(texts: Iterable[tuple[str, ...]], separator: str) -> list[str | None]:
    return list(map(separator.join, texts))


def _input(analyte: Analyte, values: Floats) -> Column:
    if not analyte.choices:
        return values
    words = np.array([*analyte.choices, None], dtype=object)
    return list(words[np.nan_to_num(values, nan=-1).astype(np.intp)])


def csv_header(inputs: Sequence[str]) -> bytes:
    """Return the first line of the CSV for a model with some inputs."""
    return f"{','.join(_names(inputs))}\n".encode()


def csv_lines(table: AssessmentTable) -> list[str]:
    """Return a line of CSV for each assessment."""
    lines: list[str] = []
    # Text is quoted, because a spreadsheet set to semicolons would otherwise start a new cell in the middle of it.
    writer = csv.writer(SimpleNamespace(write=lines.append), lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(zip(*map(_cells, _columns(table)), strict=True))
    return lines


def _cells(column: Column) -> list[Any]:
    if isinstance(column, list):
        return list(map(cache(_inert), column))
    if column.dtype.kind == "M":
        return [iso_time(time and time.replace(tzinfo=UTC)) for time in column.tolist()]
    cells = column.astype(object)
    cells[np.isnan(column)] = None
    return list(cells)


def _inert(text: str | None) -> str:
    """Return text that a spreadsheet will not run as a formula, by means of a leading apostrophe."""
    text = printable(text or "")
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def as_arrow(table: AssessmentTable) -> Any:
    """Return the assessments as a `pyarrow.RecordBatch`."""
    import pyarrow

    return pyarrow.RecordBatch.from_arrays(list(map(_arrow_array, _columns(table))), _names(table.model.inputs))


def _arrow_array(column: Column) -> Any:
    """Make an array from its buffers. `pyarrow.array` would first import pandas, which costs more than the writing."""
    import pyarrow

    is_valid: Mask
    if isinstance(column, list):
        kind = pyarrow.string()
        texts = [text.encode() if text else b"" for text in column]
        is_valid = np.array([text is not None for text in column], dtype=bool)
        buffers = [np.cumsum([0, *map(len, texts)], dtype=np.int32).tobytes(), b"".join(texts)]
    else:
        kind = pyarrow.timestamp("us", "UTC") if column.dtype.kind == "M" else pyarrow.float64()
        is_valid = ~np.isnan(column)
        buffers = [column.tobytes()]
    validity = np.packbits(is_valid, bitorder="little").tobytes()
    return pyarrow.Array.from_buffers(kind, len(column), list(map(pyarrow.py_buffer, (validity, *buffers))))


def write_parquet(batches: Sequence[Any], file: IO[bytes]) -> None:
    """Write one or more batches from `as_arrow` as one file of Parquet."""
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_batches(batches), file, compression="zstd")

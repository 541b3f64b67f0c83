"""Assessments as a table: CSV that a spreadsheet opens safely, or Parquet."""

import csv
import io
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import IO, Any

from wardwatch.adapters.presentation.wording import iso_time, printable
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.terminology.analytes import ANALYTES

_COLUMNS = (
    "id,patient,encounter,time,model,model_version,status,probability,band,points,"
    "drivers,reason,interval_low,interval_high,next_test,missing,imputed,warnings"
)


def _inert(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if not isinstance(cell, str):
        return iso_time(cell) if isinstance(cell, datetime) else cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def csv_header(inputs: Sequence[str]) -> bytes:
    return f"{_COLUMNS},{','.join(inputs)}\n".encode()


def flat(each: PanelAssessment) -> list[Any]:
    interval, next_test = each.spread()
    return [
        *(each.id, each.patient, each.encounter, each.time, each.model, each.model_version, each.status),
        *(each.probability, each.band, each.points, each.rule or ", ".join(each.explain().drivers()), each.reason),
        *(*(interval or (None, None)), next_test),
        *(" ".join(each.missing), " ".join(each.imputed), " | ".join(each.warnings)),
        *(each.inputs[name].value if name in each.inputs else None for name in each.scored_by.inputs),
    ]


def csv_rows(assessments: Iterable[PanelAssessment]) -> bytes:
    buffer = io.StringIO()
    # Quoted, because a spreadsheet set to semicolons would otherwise start a new cell in the middle of a text.
    writer = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_inert, flat(each)) for each in assessments)
    return buffer.getvalue().encode()


def write_parquet(rows: Sequence[Sequence[Any]], inputs: Sequence[str], file: IO[bytes]) -> None:
    import pyarrow
    import pyarrow.parquet

    numbers = {"probability", "points", "interval_low", "interval_high"}
    numbers.update(name for name in inputs if not ANALYTES[name].choices)
    kinds = dict.fromkeys(numbers, pyarrow.float64()) | {"time": pyarrow.timestamp("us", "UTC")}
    schema = pyarrow.schema((name, kinds.get(name, pyarrow.string())) for name in (*_COLUMNS.split(","), *inputs))
    columns = list(zip(*rows, strict=True)) or [()] * len(schema)
    pyarrow.parquet.write_table(pyarrow.table(list(map(list, columns)), schema=schema), file, compression="zstd")

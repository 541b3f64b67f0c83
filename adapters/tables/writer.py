"""Assessments as CSV that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Iterable, Sequence

from wardwatch.adapters.wording import iso_time, printable
from wardwatch.engine.assessment import PanelAssessment

_COLUMNS = (
    "id,patient,encounter,time,model,model_version,status,probability,band,points,"
    "drivers,reason,interval_low,interval_high,next_test,missing,imputed,warnings"
)


def _inert(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def csv_header(inputs: Sequence[str]) -> bytes:
    return f"{_COLUMNS},{','.join(inputs)}\n".encode()


def csv_rows(assessments: Iterable[PanelAssessment], inputs: Sequence[str]) -> bytes:
    buffer = io.StringIO()
    # Quoted, because a spreadsheet set to semicolons would otherwise start a new cell in the middle of a text.
    writer = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for each in assessments:
        interval, next_test = each.spread()
        cells = [
            *(each.id, each.patient, each.encounter, iso_time(each.time), each.model, each.model_version, each.status),
            *(each.probability, each.band, each.points, each.rule or ", ".join(each.explain().drivers()), each.reason),
            *(*(interval or (None, None)), next_test),
            *(" ".join(each.missing), " ".join(each.imputed), " | ".join(each.warnings)),
            *(each.inputs[name].value if name in each.inputs else None for name in inputs),
        ]
        writer.writerow(map(_inert, cells))
    return buffer.getvalue().encode()

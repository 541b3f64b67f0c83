"""The printed outputs of `score`. Each makes a piece for each patient, perhaps in another process, and prints all."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from itertools import chain, islice
from typing import Any, Protocol

import msgspec

from wardwatch.adapters.cli import terminal
from wardwatch.adapters.cli.explained import explained
from wardwatch.adapters.cli.overview import Overview
from wardwatch.adapters.fhir.risk_assessment import batch_bundle, bundle_entry
from wardwatch.adapters.presentation.jsonl import as_json
from wardwatch.adapters.tables.writer import csv_header, csv_lines
from wardwatch.engine.assessment_table import AssessmentTable
from wardwatch.engine.ward import Ward


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"
    FHIR = "fhir"
    PARQUET = "parquet"


class Output(Protocol):
    """A format that is one stream of text."""

    def pieces(self, table: AssessmentTable) -> Iterator[tuple[str, Any]]:
        """Yield, in the table's order, each patient of whom there is something to print, with their piece."""

    def print(self, pieces: Iterable[Any]) -> None:
        """Print the whole output, from all the pieces in order of patient."""


def _by_patient(table: AssessmentTable) -> Iterator[tuple[str, range]]:
    """Yield each patient who has an assessment, with their rows."""
    for chart in table.batch:
        if rows := table.rows_of(chart):
            yield chart.patient, rows


class _JsonLines:
    def pieces(self, table: AssessmentTable) -> Iterator[tuple[str, bytes]]:
        encode = msgspec.json.Encoder().encode_lines
        assessments = explained(table)
        for patient, rows in _by_patient(table):
            yield patient, encode(map(as_json, islice(assessments, len(rows))))

    def print(self, pieces: Iterable[bytes]) -> None:
        terminal.write(pieces)


class _Csv:
    def __init__(self, inputs: tuple[str, ...]) -> None:
        self._inputs = inputs

    def pieces(self, table: AssessmentTable) -> Iterator[tuple[str, bytes]]:
        lines = csv_lines(table)
        for patient, rows in _by_patient(table):
            yield patient, "".join(lines[rows.start : rows.stop]).encode()

    def print(self, pieces: Iterable[bytes]) -> None:
        terminal.write(chain([csv_header(self._inputs)], pieces))


class _Fhir:
    def pieces(self, table: AssessmentTable) -> Iterator[tuple[str, list[bytes]]]:
        assessments = explained(table)
        for patient, rows in _by_patient(table):
            yield patient, list(map(bundle_entry, islice(assessments, len(rows))))

    def print(self, pieces: Iterable[list[bytes]]) -> None:
        terminal.write(batch_bundle(chain.from_iterable(pieces)))


def output_for(chosen: Format, ward: Ward) -> Output:
    """Return the output of any format but Parquet, which is a folder that the workers write."""
    outputs: dict[Format, Output] = {
        Format.TABLE: Overview(ward),
        Format.JSONL: _JsonLines(),
        Format.CSV: _Csv(ward.model.inputs),
        Format.FHIR: _Fhir(),
    }
    return outputs[chosen]


def print_assessments(chosen: Format, ward: Ward) -> None:
    """Print the assessments of everyone on a ward that is small enough to score at once."""
    output = output_for(chosen, ward)
    table = ward.table(ward.charts.batch(ward.charts.patients()))
    output.print(piece for _, piece in output.pieces(table))

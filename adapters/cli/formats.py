"""The outputs of `score`. Each makes a piece per patient, perhaps in another process, and then prints them all."""

from collections import deque
from collections.abc import Iterable
from enum import StrEnum
from itertools import chain
from typing import Any, Protocol

import msgspec

from wardwatch.adapters.cli import terminal
from wardwatch.adapters.cli.overview import Overview
from wardwatch.adapters.fhir.risk_assessment import batch_bundle, bundle_entry
from wardwatch.adapters.presentation.jsonl import as_json
from wardwatch.adapters.tables.writer import csv_header, csv_rows, flat
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.ward import Ward


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"
    FHIR = "fhir"
    PARQUET = "parquet"


class Output(Protocol):
    def piece(self, chart: Chart, assessments: list[PanelAssessment]) -> Any: ...

    def print(self, pieces: Iterable[Any]) -> None: ...


class _JsonLines:
    _encode = msgspec.json.Encoder().encode_lines

    def piece(self, chart: Chart, assessments: list[PanelAssessment]) -> bytes:
        return self._encode(map(as_json, assessments))

    def print(self, pieces: Iterable[bytes]) -> None:
        terminal.write(pieces)


class _Csv:
    def __init__(self, inputs: tuple[str, ...]) -> None:
        self._inputs = inputs

    def piece(self, chart: Chart, assessments: list[PanelAssessment]) -> bytes:
        return csv_rows(assessments)

    def print(self, pieces: Iterable[bytes]) -> None:
        terminal.write(chain([csv_header(self._inputs)], pieces))


class _Fhir:
    def piece(self, chart: Chart, assessments: list[PanelAssessment]) -> list[bytes]:
        return list(map(bundle_entry, assessments))

    def print(self, pieces: Iterable[list[bytes]]) -> None:
        terminal.write(batch_bundle(chain.from_iterable(pieces)))


class _Rows:
    """For Parquet, which each worker writes itself."""

    def piece(self, chart: Chart, assessments: list[PanelAssessment]) -> list[list[Any]]:
        return list(map(flat, assessments))

    def print(self, pieces: Iterable[None]) -> None:
        deque(pieces, maxlen=0)


def output_for(chosen: Format, ward: Ward) -> Output:
    outputs: dict[Format, Output] = {
        Format.TABLE: Overview(ward.model, ward.charts.site.zone),
        Format.JSONL: _JsonLines(),
        Format.CSV: _Csv(ward.model.inputs),
        Format.FHIR: _Fhir(),
        Format.PARQUET: _Rows(),
    }
    return outputs[chosen]

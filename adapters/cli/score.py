"""`wardwatch score` and `wardwatch demo`."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from wardwatch.adapters import fhir
from wardwatch.adapters.cli import intake, terminal
from wardwatch.adapters.cli.overview import Overview
from wardwatch.adapters.cli.summary import Summary
from wardwatch.adapters.demo import synthetic_ward
from wardwatch.adapters.fhir.export import write_ndjson
from wardwatch.adapters.fhir.risk_assessment import batch_bundle
from wardwatch.adapters.jsonl import as_json
from wardwatch.adapters.report import Report
from wardwatch.adapters.tables.writer import csv_lines
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.models.folder import DEFAULT_MODEL
from wardwatch.engine.ward import Ward


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"
    FHIR = "fhir"


ModelOption = Annotated[str, typer.Option(help="A shipped model's name, or a model's folder")]
FormatOption = Annotated[Format, typer.Option("--format", help="table: each patient's latest; the others: every panel")]


def score(
    paths: intake.Paths,
    model: ModelOption = DEFAULT_MODEL,
    output: FormatOption = Format.TABLE,
    config: intake.Config = None,
    timezone: intake.Timezone = None,
    encoding: intake.Encoding = "utf-8",
    date_order: intake.DateOrder = None,
    strict: intake.Strict = False,
) -> None:
    """Give one assessment per blood panel, by patient and time."""
    ward = Ward(model, intake.site_from(config, timezone))
    report = intake.read_into(ward.charts, paths, strict, encoding, date_order)
    _print_assessments(ward, output, report)
    intake.finish(report)


def demo(
    model: ModelOption = DEFAULT_MODEL,
    output: FormatOption = Format.TABLE,
    out: Annotated[Path | None, typer.Option(help="Also write the ward to this folder, as FHIR NDJSON")] = None,
) -> None:
    """Score a synthetic ward."""
    ward, resources = Ward(model), synthetic_ward()
    if out:
        write_ndjson(resources, out)
    ward.charts.add(fhir.read(resources))
    label = "SYNTHETIC WARD: these patients are generated. wardwatch is not a certified medical device."
    (terminal.say if output is Format.TABLE else terminal.note)(label)
    _print_assessments(ward, output, Report())


def _print_assessments(ward: Ward, output: Format, report: Report) -> None:
    summary, overview = Summary(report), Overview(ward.model, ward.charts.site.zone)
    panels = scored = patients = 0

    def trajectories() -> Iterator[list[PanelAssessment]]:
        nonlocal panels, scored, patients
        for patient in terminal.Progress().through(ward.charts.patients(), "Scoring patients"):
            chart = ward.charts.chart(patient)
            assessments = ward.assess(chart)
            summary.count(chart.readings)
            if patient and output is Format.TABLE:
                overview.add(chart, assessments)
            panels += len(assessments)
            scored += [each.status for each in assessments].count("scored")
            patients += bool(assessments)
            yield assessments

    if output is Format.JSONL:
        encode = msgspec.json.Encoder().encode_lines
        terminal.write(encode(map(as_json, assessments)) for assessments in trajectories())
    elif output is Format.CSV:
        terminal.write(csv_lines(chain.from_iterable(trajectories()), ward.model.inputs))
    elif output is Format.FHIR:
        terminal.write(batch_bundle(chain.from_iterable(trajectories())))
    else:
        for _ in trajectories():
            pass
        overview.print()
        terminal.say()
    terminal.note(f"{panels:,} panels of {patients:,} patients: {scored:,} scored by {ward.model.name}.")
    summary.print()

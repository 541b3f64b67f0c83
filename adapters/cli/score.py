"""`wardwatch score` and `wardwatch demo`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from wardwatch.adapters import fhir
from wardwatch.adapters.cli import intake, terminal
from wardwatch.adapters.cli.formats import Format, Output, output_for
from wardwatch.adapters.cli.summary import Summary, Tally, tally
from wardwatch.adapters.demo import synthetic_ward
from wardwatch.adapters.fhir.export import write_ndjson
from wardwatch.engine.models.folder import DEFAULT_MODEL
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.ward import Ward

ModelOption = Annotated[str, typer.Option(help="A shipped model's name, or a model's folder")]
FormatOption = Annotated[Format, typer.Option("--format", help="table: each patient's latest; the others: every panel")]


def score(
    paths: intake.Paths,
    model: ModelOption = DEFAULT_MODEL,
    chosen: FormatOption = Format.TABLE,
    config: intake.Config = None,
    timezone: intake.Timezone = None,
    encoding: intake.Encoding = "utf-8",
    date_order: intake.DateOrder = None,
    strict: intake.Strict = False,
    jobs: intake.Jobs = None,
) -> None:
    """Give one assessment per blood panel, by patient and time."""
    ward, summary = Ward(model, intake.site_from(config, timezone)), Summary()
    output, options = output_for(chosen, ward), intake.options_from(encoding, date_order, strict)
    output.print(intake.each_patient(paths, ward.charts, options, partial(_assess, ward, output), summary, jobs))
    summary.print_scored(ward.model.name)
    summary.print_unused()
    intake.finish(summary)


def demo(
    model: ModelOption = DEFAULT_MODEL,
    chosen: FormatOption = Format.TABLE,
    out: Annotated[Path | None, typer.Option(help="Also write the ward to this folder, as FHIR NDJSON")] = None,
) -> None:
    """Score a synthetic ward."""
    ward, resources = Ward(model), synthetic_ward()
    if out:
        write_ndjson(resources, out)
    ward.charts.add(fhir.read(resources))
    label = "SYNTHETIC WARD: these patients are generated. wardwatch is not a certified medical device."
    (terminal.say if chosen is Format.TABLE else terminal.note)(label)
    output, charts = output_for(chosen, ward), map(ward.charts.chart, ward.charts.patients())
    output.print(output.piece(chart, ward.assess(chart)) for chart in charts)


def _assess(ward: Ward, output: Output, chart: Chart) -> tuple[Any, Tally]:
    assessments = ward.assess(chart)
    return output.piece(chart, assessments), tally(chart.readings, assessments)

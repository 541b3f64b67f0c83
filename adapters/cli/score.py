"""`wardwatch score`."""

from functools import partial
from typing import Annotated, Any

import typer

from wardwatch.adapters.cli import intake
from wardwatch.adapters.cli.formats import Format, Output, output_for
from wardwatch.adapters.cli.summary import Summary, Tally, tally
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
    encoding: intake.Encoding = None,
    date_order: intake.DateOrder = None,
    strict: intake.Strict = False,
    jobs: intake.Jobs = None,
) -> None:
    """Give one assessment per blood panel, by patient and time."""
    site = intake.site_from(config, timezone)
    ward, summary = Ward(model, site), Summary()
    output, options = output_for(chosen, ward), intake.options_from(site, encoding, date_order, strict)
    output.print(intake.each_patient(paths, ward.charts, options, partial(_assess, ward, output), summary, jobs))
    summary.print_scored(ward.model.name)
    summary.print_unused()
    intake.finish(summary)


def _assess(ward: Ward, output: Output, chart: Chart) -> tuple[Any, Tally]:
    assessments = ward.assess(chart)
    return output.piece(chart, assessments), tally(chart.readings, assessments)

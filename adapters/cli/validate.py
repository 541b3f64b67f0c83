"""`wardwatch validate`."""

from typing import Annotated

import typer

from wardwatch.adapters.cli import options, reading
from wardwatch.adapters.cli.destinations import report_destination
from wardwatch.adapters.cli.live_ward import with_inputs_of
from wardwatch.adapters.cli.reports import read_history, report_settings, write_report
from wardwatch.engine.errors import InputError
from wardwatch.engine.models.folder import load, shipped_models
from wardwatch.engine.models.model import Model


def validate(
    cohort: options.Cohort,
    model: Annotated[
        list[str] | None, typer.Option(help="A name, a folder, or all. Repeat it to compare", show_default="the ward's")
    ] = None,
    day: Annotated[
        int | None, typer.Option(min=0, max=365, help="Score on this day of the stay", show_default="admission")
    ] = None,
    out: options.ReportPath = None,
    printed: options.Printed = options.ReportFormat.TEXT,
    data: options.Data = None,
    config: options.Config = None,
    timezone: reading.Timezone = None,
    encoding: reading.Encoding = None,
    date_order: reading.DateOrder = None,
) -> None:
    """Report how well a model does on your own patients."""
    settings = report_settings(config, timezone)
    destination = report_destination(out, "validation")
    from wardwatch.training.local.validation_report import validation_report

    models = _load_models(model or [settings.ward.model])
    settings = with_inputs_of(models, settings)
    history = read_history(cohort, data=data, settings=settings, encoding=encoding, date_order=date_order)
    write_report(validation_report(history, models, day), destination, printed)


def _load_models(requested: list[str]) -> list[Model]:
    """Load each model once. The name "all" stands for every shipped model."""
    names: list[str] = []
    for name in requested:
        names += shipped_models() if name == "all" else [name]
    models = list(dict.fromkeys(map(load, names)))
    if len({model.name for model in models}) < len(models):
        raise InputError("two of these models have the same name")
    return models

"""`wardwatch recalibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from wardwatch.adapters.cli import options, reading
from wardwatch.adapters.cli.destinations import check_model_name, check_new_folder
from wardwatch.adapters.cli.live_ward import with_inputs_of
from wardwatch.adapters.cli.reports import REPORT_PAGE, print_findings, read_history, report_settings
from wardwatch.adapters.files.outputs import new_folder
from wardwatch.engine.models.folder import load, save


def recalibrate(
    cohort: options.Cohort,
    out: Annotated[Path, typer.Option(help="A new or empty folder, for the model and its report")],
    model: options.OneModel = None,
    name: Annotated[str | None, typer.Option(help="The new model's name", show_default="MODEL-local")] = None,
    printed: options.Printed = options.ReportFormat.TEXT,
    data: options.Data = None,
    config: options.Config = None,
    timezone: reading.Timezone = None,
    encoding: reading.Encoding = None,
    date_order: reading.DateOrder = None,
) -> None:
    """Fit a model's risks to your own patients. Writes a new model's folder."""
    settings = report_settings(config, timezone)
    check_new_folder(out)
    check_model_name(name)
    from wardwatch.training.local.recalibration import recalibrated

    original = model or settings.ward.model
    settings = with_inputs_of([load(original)], settings)
    history = read_history(cohort, data=data, settings=settings, encoding=encoding, date_order=date_order)
    new_model, weights, report = recalibrated(history, original, name)
    with new_folder(out) as folder:
        save(folder, new_model.manifest, weights, new_model.card)
        report.write(Path(folder, REPORT_PAGE))
    print_findings(report, out / REPORT_PAGE, printed)

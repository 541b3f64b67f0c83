"""`wardwatch replay`."""

from datetime import timedelta
from typing import Annotated

import typer

from wardwatch.adapters.cli import options, reading
from wardwatch.adapters.cli.destinations import report_destination
from wardwatch.adapters.cli.live_ward import with_inputs_of
from wardwatch.adapters.cli.reports import read_history, report_settings, write_report
from wardwatch.engine.models.folder import load


def replay(
    cohort: options.Cohort,
    model: options.OneModel = None,
    threshold: Annotated[
        float | None, typer.Option(min=0.001, max=1, help="The risk that alerts, in place of the settings' own")
    ] = None,
    budget: Annotated[
        float | None, typer.Option(min=0.001, help="Find the threshold of risk for so many alerts per 100 patient-days")
    ] = None,
    delay: Annotated[
        int, typer.Option(min=0, max=10_000, help="Minutes until a result is known, where its issue time is not")
    ] = 0,
    out: options.ReportPath = None,
    printed: options.Printed = options.ReportFormat.TEXT,
    data: options.Data = None,
    config: options.Config = None,
    timezone: reading.Timezone = None,
    encoding: reading.Encoding = None,
    date_order: reading.DateOrder = None,
) -> None:
    """Play past stays through the alert policy: how many alerts, how early, and which deaths are missed."""
    settings = report_settings(config, timezone)
    destination = report_destination(out, "replay")
    from wardwatch.training.replay.report import replay_report

    replayed_model = load(model or settings.ward.model)
    settings = with_inputs_of([replayed_model], settings)
    policy = settings.alerts
    if threshold:
        policy = policy.model_copy(update={"threshold": threshold})
    history = read_history(cohort, data=data, settings=settings, encoding=encoding, date_order=date_order)
    report = replay_report(history, replayed_model, policy, budget, timedelta(minutes=delay))
    write_report(report, destination, printed)

"""`wardwatch alerts`. It works on the live ward's database, whether or not that is being served."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wardwatch.adapters.cli import options, terminal
from wardwatch.adapters.cli.live_ward import existing_database, ward_settings
from wardwatch.adapters.presentation.wording import band_label, iso_time, percent

if TYPE_CHECKING:
    from wardwatch.adapters.monitor.alert_actions import AlertActions

alerts = typer.Typer(no_args_is_help=True, help="List, acknowledge and snooze the live ward's alerts.")

By = Annotated[str, typer.Option(help="Who does this")]


@contextmanager
def _alert_actions(config: Path | None, db: str | None) -> Iterator["AlertActions"]:
    settings = ward_settings(config, ward={"database": db})
    from wardwatch.adapters.monitor.alert_actions import AlertActions
    from wardwatch.adapters.monitor.sinks import configured_routes

    with existing_database(settings) as database:
        yield AlertActions(database, configured_routes(settings), lambda: datetime.now(UTC))


@alerts.command("list")
def list_alerts(config: options.Config = None, db: options.Db = None) -> None:
    """Show the open alerts."""
    with _alert_actions(config, db) as actions:
        rows = [
            (
                alert.id,
                alert.patient,
                iso_time(alert.time),
                band_label(alert.band),
                percent(alert.probability) if alert.probability else "",
                alert.reason,
                alert.acknowledged_by or "",
                iso_time(alert.snoozed_until),
            )
            for alert in actions.alerts()
        ]
    terminal.table(("Alert", "Patient", "Panel", "Band", "Risk", "Reason", "Acknowledged by", "Snoozed until"), rows)


@alerts.command()
def acknowledge(alert: str, by: By, config: options.Config = None, db: options.Db = None) -> None:
    """Record that someone has seen an alert."""
    with _alert_actions(config, db) as actions:
        actions.acknowledge(alert, by)


@alerts.command()
def snooze(
    alert: str,
    by: By,
    reason: Annotated[str, typer.Option()],
    hours: Annotated[int, typer.Option(min=1, max=24)] = 4,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Silence an alert for a while. It pages again afterwards, unless it is acknowledged or over."""
    with _alert_actions(config, db) as actions:
        actions.snooze(alert, by, reason, timedelta(hours=hours))

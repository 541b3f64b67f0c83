"""`wardwatch alerts`. It works on the live ward's database, whether or not that is being served."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from wardwatch.adapters.cli import options, terminal
from wardwatch.adapters.cli.live_ward import existing_database, ward_models, ward_settings
from wardwatch.adapters.presentation.wording import band_label, iso_time, percent
from wardwatch.adapters.settings import Settings
from wardwatch.engine.alerts import Alert
from wardwatch.engine.errors import WardwatchError
from wardwatch.engine.models.manifest import Manifest

if TYPE_CHECKING:
    from wardwatch.adapters.monitor.alert_actions import AlertActions

alerts = typer.Typer(no_args_is_help=True, help="List, acknowledge and snooze the live ward's alerts.")

By = Annotated[str, typer.Option(help="Who does this")]


@contextmanager
def _alert_actions(settings: Settings) -> Iterator["AlertActions"]:
    from wardwatch.adapters.monitor.alert_actions import AlertActions
    from wardwatch.adapters.monitor.sinks import configured_routes

    with existing_database(settings) as database:
        yield AlertActions(database, configured_routes(settings), lambda: datetime.now(UTC))


def _band_of(alert: Alert, manifests: dict[str, Manifest]) -> str:
    manifest = manifests.get(alert.model)
    return manifest.band_label(alert.band) if manifest else band_label(alert.band)


@alerts.command("list")
def list_alerts(config: options.Config = None, db: options.Db = None) -> None:
    """Show the open alerts."""
    settings = ward_settings(config, ward={"database": db})
    manifests: dict[str, Manifest] = {}
    # Open alerts must be listed even if a model's folder cannot be read from here.
    with suppress(WardwatchError):
        manifests = {model.name: model.manifest for model in ward_models(settings)}
    with _alert_actions(settings) as actions:
        rows = [
            (
                alert.id,
                alert.patient,
                iso_time(alert.time),
                _band_of(alert, manifests),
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
    settings = ward_settings(config, ward={"database": db})
    with _alert_actions(settings) as actions:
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
    settings = ward_settings(config, ward={"database": db})
    with _alert_actions(settings) as actions:
        actions.snooze(alert, by, reason, timedelta(hours=hours))

"""`wardwatch alerts`. It works on the live ward's database, whether or not that is being served."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from wardwatch.adapters.cli import options, terminal
from wardwatch.adapters.cli.live_ward import existing_database, ward_models, ward_settings
from wardwatch.adapters.presentation.wording import band_label, iso_time, percent
from wardwatch.adapters.settings import Settings
from wardwatch.engine.alerts import Alert
from wardwatch.engine.bedside.news2 import shipped_news2
from wardwatch.engine.errors import WardwatchError
from wardwatch.engine.models.manifest import Manifest

if TYPE_CHECKING:
    from wardwatch.adapters.monitor.alert_actions import AlertActions
    from wardwatch.adapters.store.database import Database

alerts = typer.Typer(
    no_args_is_help=True, help="List, acknowledge and snooze the live ward's alerts, or stop a patient's pages."
)

By = Annotated[str, typer.Option(help="Who does this")]


_TITLES = (
    *("Alert", "Patient", "Panel", "Band", "Risk", "Reason"),
    *("Acknowledged by", "Snoozed until", "Page held", "Findings"),
)


def _now() -> datetime:
    return datetime.now(UTC)


def _alert_actions(database: "Database", settings: Settings) -> "AlertActions":
    from wardwatch.adapters.monitor.alert_actions import AlertActions
    from wardwatch.adapters.monitor.sinks import configured_routes

    return AlertActions(database, configured_routes(settings), _now)


def _band_of(alert: Alert, manifests: dict[str, Manifest]) -> str:
    """Return the band in the words of what gave it: the College's for NEWS2, and else the model's."""
    if alert.findings and not (alert.baseline and alert.baseline.has_risk):
        return "critical" if alert.critical else shipped_news2().manifest.band_label(alert.band)
    manifest = manifests.get(alert.model)
    return manifest.band_label(alert.band) if manifest else band_label(alert.band)


@alerts.command("list")
def list_alerts(config: options.Config = None, db: options.Db = None) -> None:
    """Show the open alerts, the most urgent first."""
    from wardwatch.adapters.presentation.urgency import ranked
    from wardwatch.adapters.store.queries import patient_summaries

    settings = ward_settings(config, ward={"database": db})
    manifests: dict[str, Manifest] = {}
    # Open alerts must be listed even if a model's folder cannot be read from here.
    with suppress(WardwatchError):
        manifests = {model.name: model.manifest for model in ward_models(settings)}
    with existing_database(settings) as database:
        open_alerts = _alert_actions(database, settings).alerts()
        watched = ranked(patient_summaries(database), open_alerts)
        places = {patient.id: place for place, patient in enumerate(watched)}
        open_alerts.sort(key=lambda alert: places.get(alert.patient, len(places)))
        rows = [
            (
                alert.id,
                alert.patient,
                iso_time(alert.time),
                _band_of(alert, manifests),
                percent(alert.probability) if alert.probability else "",
                ", ".join(alert.reasons),
                alert.acknowledged_by or "",
                iso_time(alert.snoozed_until),
                alert.held or "",
                "; ".join(alert.findings),
            )
            for alert in open_alerts
        ]
    terminal.table(_TITLES, rows)


@alerts.command()
def acknowledge(alert: str, by: By, config: options.Config = None, db: options.Db = None) -> None:
    """Record that someone has seen an alert."""
    settings = ward_settings(config, ward={"database": db})
    with existing_database(settings) as database:
        _alert_actions(database, settings).acknowledge(alert, by)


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
    with existing_database(settings) as database:
        _alert_actions(database, settings).snooze(alert, by, reason, timedelta(hours=hours))


@alerts.command("stop-pages")
def stop_pages(
    patient: str,
    by: By,
    reason: Annotated[str, typer.Option(help="Such as comfort care")],
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Page nobody for the rest of a patient's stay. Their alerts are still raised and shown."""
    from wardwatch.adapters.monitor.patient_actions import PatientActions

    settings = ward_settings(config, ward={"database": db})
    with existing_database(settings) as database:
        PatientActions(database, settings, _now).stop_pages(patient, by, reason)


@alerts.command("resume-pages")
def resume_pages(patient: str, by: By, config: options.Config = None, db: options.Db = None) -> None:
    """Let a patient's alerts page again, from the running ward's next sweep."""
    from wardwatch.adapters.monitor.patient_actions import PatientActions

    settings = ward_settings(config, ward={"database": db})
    with existing_database(settings) as database:
        PatientActions(database, settings, _now).resume_pages(patient, by)

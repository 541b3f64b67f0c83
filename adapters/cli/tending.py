"""`wardwatch alerts` and `wardwatch store`: work on the live ward's database, whether or not it is being served."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from wardwatch.adapters.cli import terminal
from wardwatch.adapters.cli.serve import Config, Db, ward_settings
from wardwatch.adapters.presentation.wording import band_label, iso_time, percent
from wardwatch.adapters.settings import Settings
from wardwatch.engine.errors import InputError
from wardwatch.engine.terminology.analytes import analyte_named

alerts = typer.Typer(no_args_is_help=True, help="List, acknowledge and snooze the live ward's alerts.")
store = typer.Typer(
    no_args_is_help=True, help="Audit, back up, prune and erase from the live ward's database, and resend its events."
)

By = Annotated[str, typer.Option(help="Who does this")]
EventNumbers = Annotated[
    list[int] | None, typer.Argument(min=1, max=2**62, help="From `store events`", show_default="all")
]


@contextmanager
def _database(settings: Settings) -> Iterator[Any]:
    from wardwatch.adapters.store.database import Database

    database = Database(settings.ward.database, create=False)
    try:
        yield database
    finally:
        database.close()


@contextmanager
def _alert_actions(config: Path | None, db: str | None) -> Iterator[Any]:
    settings = ward_settings(config, ward={"database": db})
    with _database(settings) as database:
        from wardwatch.adapters.monitor.alert_actions import AlertActions
        from wardwatch.adapters.monitor.sinks import configured_routes

        yield AlertActions(database, configured_routes(settings), lambda: datetime.now(UTC))


@alerts.command("list")
def list_alerts(config: Config = None, db: Db = None) -> None:
    """Show the open alerts."""
    with _alert_actions(config, db) as actions:
        rows = [
            (
                a.id,
                a.patient,
                iso_time(a.time),
                band_label(a.band),
                percent(a.probability) if a.probability else "",
                a.reason,
                a.acknowledged_by or "",
                iso_time(a.snoozed_until),
            )
            for a in actions.alerts()
        ]
    terminal.table(("Alert", "Patient", "Panel", "Band", "Risk", "Reason", "Acknowledged by", "Snoozed until"), rows)


@alerts.command()
def acknowledge(alert: str, by: By, config: Config = None, db: Db = None) -> None:
    """Record that someone has seen an alert."""
    with _alert_actions(config, db) as actions:
        actions.acknowledge(alert, by)


@alerts.command()
def snooze(
    alert: str,
    by: By,
    reason: Annotated[str, typer.Option()],
    hours: Annotated[int, typer.Option(min=1, max=24)] = 4,
    config: Config = None,
    db: Db = None,
) -> None:
    """Silence an alert for a while. It pages again afterwards, unless it is acknowledged or over."""
    with _alert_actions(config, db) as actions:
        actions.snooze(alert, by, reason, timedelta(hours=hours))


@store.command()
def audit(
    patient: Annotated[str | None, typer.Option()] = None,
    days: Annotated[int, typer.Option(min=1, max=36500)] = 30,
    config: Config = None,
    db: Db = None,
) -> None:
    """Show who viewed, acknowledged and snoozed."""
    with _database(ward_settings(config, ward={"database": db})) as database:
        from wardwatch.adapters.store.audit import entries

        rows = [
            (
                iso_time(datetime.fromtimestamp(int(each.time), UTC)),
                each.who,
                each.action,
                each.patient,
                each.alert or "",
            )
            for each in entries(database, (datetime.now(UTC) - timedelta(days=days)).timestamp(), patient)
        ]
    terminal.table(("Time", "Who", "Did", "Patient", "Alert"), rows)


@store.command()
def baseline(
    only: Annotated[str | None, typer.Option("--input", help="Only this input's")] = None,
    config: Config = None,
    db: Db = None,
) -> None:
    """Forget the baseline that drift is measured against. What arrives from now on becomes the new one."""
    with _database(ward_settings(config, ward={"database": db})) as database:
        from wardwatch.adapters.monitor.drift import start_afresh

        start_afresh(database, datetime.now(UTC).timestamp(), only and analyte_named(only).name)


@store.command()
def backup(target: Path, config: Config = None, db: Db = None) -> None:
    """Copy a SQLite database to a new file, safely while it is in use."""
    with _database(ward_settings(config, ward={"database": db})) as database:
        database.backup(target)


@store.command()
def prune(days: Annotated[int, typer.Option(min=1, max=36500)], config: Config = None, db: Db = None) -> None:
    """Erase the patients who are not in hospital and have had no news for this many days."""
    with _database(ward_settings(config, ward={"database": db})) as database:
        from wardwatch.adapters.store import erasure, queries, schema

        erased = erasure.prune(database, (datetime.now(UTC) - timedelta(days=days)).timestamp())
        terminal.say(f"Patients erased: {erased:,}")
        if unreviewed := queries.patients_where(database, schema.patients.c.recipe.is_(None)):
            terminal.note(f"Patients kept until `wardwatch serve` has reviewed them: {len(unreviewed):,}")


@store.command()
def erase(patient: str, config: Config = None, db: Db = None) -> None:
    """Erase all that is kept about one patient. It cannot be undone."""
    with _database(ward_settings(config, ward={"database": db})) as database:
        from wardwatch.adapters.store import erasure

        if not erasure.erase(database, [patient]):
            raise InputError("this patient is not in the database")


@store.command()
def events(config: Config = None, db: Db = None) -> None:
    """Show the events that a sink has refused, or that have failed so far."""
    with _database(ward_settings(config, ward={"database": db})) as database:
        from wardwatch.adapters.store.outbox import failed_events

        rows = [
            (
                str(row.position),
                row.sink,
                json.loads(row.body)["type"],
                row.patient,
                row.state,
                str(row.attempts),
                row.error or "",
            )
            for row in failed_events(database)
        ]
    terminal.table(("Number", "Sink", "Event", "Patient", "State", "Attempts", "Last answer"), rows)


@store.command()
def resend(numbers: EventNumbers = None, config: Config = None, db: Db = None) -> None:
    """Have the running ward send refused or failed events again."""
    with _database(ward_settings(config, ward={"database": db})) as database:
        from wardwatch.adapters.store import outbox

        count = outbox.resend(database, numbers or ())
    if numbers and not count:
        raise InputError("there is no such event; `wardwatch store events` lists them")
    terminal.say(f"Events to be sent again: {count:,}")


@store.command()
def discard(
    numbers: Annotated[list[int] | None, typer.Argument(min=1, max=2**62, help="From `store events`")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every event that is set aside")] = False,
    config: Config = None,
    db: Db = None,
) -> None:
    """Give up events that were set aside. It cannot be undone."""
    if bool(numbers) == everything:
        raise InputError("give either the events' numbers or --all")
    with _database(ward_settings(config, ward={"database": db})) as database:
        from wardwatch.adapters.store import outbox

        count = outbox.discard(database, numbers or ())
    if numbers and not count:
        raise InputError("no such event is set aside; `wardwatch store events` lists them")
    terminal.say(f"Events discarded: {count:,}")

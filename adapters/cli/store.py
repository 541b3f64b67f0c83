"""`wardwatch store`. It works on the live ward's database, whether or not that is being served."""

import json
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wardwatch.adapters.cli import options, terminal
from wardwatch.adapters.cli.live_ward import existing_database, ward_models, ward_settings, with_inputs_of
from wardwatch.adapters.presentation.wording import iso_time
from wardwatch.engine.errors import InputError

if TYPE_CHECKING:
    from wardwatch.adapters.store.database import Database

store = typer.Typer(
    no_args_is_help=True, help="Audit, back up, prune and erase from the live ward's database, and resend its events."
)

EventNumbers = Annotated[
    list[int] | None, typer.Argument(min=1, max=2**62, help="From `store events`", show_default="all")
]


def _database(config: Path | None, db: str | None) -> AbstractContextManager["Database"]:
    return existing_database(ward_settings(config, ward={"database": db}))


def _days_ago(days: int) -> float:
    """Return the time as the database keeps it, in seconds since 1970."""
    return (datetime.now(UTC) - timedelta(days=days)).timestamp()


@store.command()
def audit(
    patient: Annotated[str | None, typer.Option()] = None,
    days: Annotated[int, typer.Option(min=1, max=36500)] = 30,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Show who viewed, acknowledged and snoozed."""
    with _database(config, db) as database:
        from wardwatch.adapters.store.audit import entries

        rows = [
            (
                iso_time(datetime.fromtimestamp(int(entry.time), UTC)),
                entry.who,
                entry.action,
                entry.patient,
                entry.alert or "",
            )
            for entry in entries(database, _days_ago(days), patient)
        ]
    terminal.table(("Time", "Who", "Did", "Patient", "Alert"), rows)


@store.command()
def baseline(
    only: Annotated[str | None, typer.Option("--input", help="Only this input's")] = None,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Forget the baseline that drift is measured against. What arrives from now on becomes the new one."""
    settings = ward_settings(config, ward={"database": db})
    with existing_database(settings) as database:
        from wardwatch.adapters.monitor.drift import start_afresh

        input_name = with_inputs_of(ward_models(settings), settings).analytes.named(only).name if only else None
        start_afresh(database, datetime.now(UTC).timestamp(), input_name)


@store.command()
def backup(target: Path, config: options.Config = None, db: options.Db = None) -> None:
    """Copy a SQLite database to a new file, safely while it is in use."""
    with _database(config, db) as database:
        database.backup(target)


@store.command()
def prune(
    days: Annotated[int, typer.Option(min=1, max=36500)], config: options.Config = None, db: options.Db = None
) -> None:
    """Erase the patients who are not in hospital and have had no news for this many days."""
    with _database(config, db) as database:
        from wardwatch.adapters.store import erasure, queries, schema

        erased = erasure.prune(database, _days_ago(days))
        terminal.say(f"Patients erased: {erased:,}")
        if unreviewed := queries.patients_where(database, schema.patients.c.settings_digest.is_(None)):
            terminal.note(f"Patients kept until `wardwatch serve` has reviewed them: {len(unreviewed):,}")


@store.command()
def erase(patient: str, config: options.Config = None, db: options.Db = None) -> None:
    """Erase all that is kept about one patient. It cannot be undone."""
    with _database(config, db) as database:
        from wardwatch.adapters.store import erasure

        if not erasure.erase(database, [patient]):
            raise InputError("this patient is not in the database")


@store.command()
def events(config: options.Config = None, db: options.Db = None) -> None:
    """Show the events that a sink has refused, or that have failed so far."""
    with _database(config, db) as database:
        from wardwatch.adapters.store.outbox import failed_events

        rows = [
            (
                str(event.position),
                event.sink,
                json.loads(event.body)["type"],
                event.patient,
                event.state,
                str(event.attempts),
                event.error or "",
            )
            for event in failed_events(database)
        ]
    terminal.table(("Number", "Sink", "Event", "Patient", "State", "Attempts", "Last answer"), rows)


@store.command()
def resend(numbers: EventNumbers = None, config: options.Config = None, db: options.Db = None) -> None:
    """Have the running ward send refused or failed events again."""
    with _database(config, db) as database:
        from wardwatch.adapters.store import outbox

        count = outbox.resend(database, numbers or ())
    if numbers and not count:
        raise InputError("there is no such event; `wardwatch store events` lists them")
    terminal.say(f"Events to be sent again: {count:,}")


@store.command()
def discard(
    numbers: Annotated[list[int] | None, typer.Argument(min=1, max=2**62, help="From `store events`")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every event that is set aside")] = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Give up events that were set aside. It cannot be undone."""
    if bool(numbers) == everything:
        raise InputError("give either the events' numbers or --all")
    with _database(config, db) as database:
        from wardwatch.adapters.store import outbox

        count = outbox.discard(database, numbers or ())
    if numbers and not count:
        raise InputError("no such event is set aside; `wardwatch store events` lists them")
    terminal.say(f"Events discarded: {count:,}")

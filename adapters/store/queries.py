"""Queries that several parts of the live ward share."""

import random
import secrets
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, delete, select, tuple_, update

from wardwatch.adapters.presentation.patient_summary import PatientSummary
from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.database import Database
from wardwatch.engine.alerts import Alert
from wardwatch.engine.records import Location

decode_alert = msgspec.json.Decoder(Alert).decode
_SUMMARY = msgspec.json.Decoder(PatientSummary)
_STATES = schema.model_states.c
UPDATE_PATIENT = update(schema.patients).where(schema.patients.c.id == bindparam("patient"))
_MERGED = select(schema.patients.c.id).where(schema.patients.c.merged_into == bindparam("patient"))


def new_revision() -> str:
    """Return a revision for a patient's row. It is random, so that one who is erased and returns never repeats one."""
    return secrets.token_hex(8)


def assessments_of(
    database: Database, patient: str, model: str, superseded: bool = False
) -> list[dict[str, Any]] | None:
    """Return a patient's assessments as JSON, oldest first, or None for a patient who is not known."""
    table = schema.assessments.c
    query = select(table.body, table.revision, table.superseded).where(table.patient == patient, table.model == model)
    query = query if superseded else query.where(table.superseded.is_(None))
    with database.reading() as connection:
        if connection.scalar(select(schema.patients.c.id).where(schema.patients.c.id == patient)) is None:
            return None
        own = (_STATES.patient == patient, _STATES.model.in_((model, "")))
        stale = bool(connection.scalar(select(_STATES.stale).where(*own)))
        rows = connection.execute(query.order_by(table.time, table.made, table.revision)).all()
    extra = (
        {"revision": row.revision, "superseded": row.superseded is not None} if superseded else {"stale": stale}
        for row in rows
    )
    return [msgspec.json.decode(row.body) | more for row, more in zip(rows, extra, strict=True)]


def alerts_where(connection: Connection, *conditions: Any) -> list[Alert]:
    table = schema.alerts.c
    return list(
        map(
            decode_alert,
            connection.scalars(select(table.body).where(*conditions).order_by(table.patient, table.number)),
        )
    )


def alerts_page(database: Database, patient: str | None, after: str | None, most: int) -> list[Alert] | None:
    """Return open and closed alerts by patient and number, after the one with this id. None if that one is gone."""
    table = schema.alerts.c
    query = select(table.body).order_by(table.patient, table.number).limit(most)
    if patient is not None:
        query = query.where(table.patient == patient)
    with database.reading() as connection:
        if after is not None:
            last = connection.execute(select(table.patient, table.number).where(table.id == after)).first()
            if last is None:
                return None
            query = query.where(tuple_(table.patient, table.number) > tuple(last))
        return [decode_alert(body) for body in connection.scalars(query)]


def read_feed_state(database: Database) -> dict[str, float]:
    """Return the cursors, and when each feed was last heard, by name."""
    with database.reading() as connection:
        return {row.name: row.value for row in connection.execute(select(schema.feed_state))}


def write_feed_state(database: Database, connection: Connection, feed_state: Mapping[str, float]) -> None:
    if feed_state:
        rows = [{"name": name, "value": value} for name, value in sorted(feed_state.items())]
        connection.execute(database.upsert(schema.feed_state, "value"), rows)


def request(database: Database, connection: Connection, work: str) -> None:
    """Ask the running ward for some work. The random value tells this request from the next."""
    write_feed_state(database, connection, {work: random.random()})


def complete_request(database: Database, work: str, value: float) -> None:
    """Take a request back, unless it was made again while the work was being done."""
    table = schema.feed_state.c
    with database.writing() as connection:
        connection.execute(delete(schema.feed_state).where(table.name == work, table.value == value))


def patients_where(database: Database, *conditions: Any) -> list[str]:
    with database.reading() as connection:
        return list(connection.scalars(select(schema.patients.c.id).where(*conditions).order_by(schema.patients.c.id)))


def patient_summaries(
    database: Database, patient: str | None = None, model: str | None = None
) -> dict[str, PatientSummary]:
    """Return what to show of those who are watched and in hospital, and of those who could not be rescored.

    Without the name of a `model`, it is as the model that drives the alerts sees them.
    """
    table = schema.patients.c
    is_own_state = (_STATES.patient == table.id) & (_STATES.model == model if model else _STATES.drives_alerts)
    is_shown = (table.in_hospital & _STATES.summary.is_not(None)) | table.failure.is_not(None)
    query = select(table.id, _STATES.summary, table.failure).outerjoin(schema.model_states, is_own_state)
    query = query.where(is_shown)
    with database.reading() as connection:
        rows = connection.execute(query if patient is None else query.where(table.id == patient)).all()
    shown = {name: _SUMMARY.decode(body) if body else PatientSummary([]) for name, body, _ in rows}
    for name in (row.id for row in rows if row.failure):
        shown[name] = replace(
            shown[name],
            why_unscored="wardwatch failed on this patient's latest records",
            has_failed=True,
            is_outside_population=False,
        )
    return shown


def watched_records(database: Database) -> Iterator[list[codec.Kept]]:
    """Yield, in batches, the records of everyone who has ever been watched or merged."""
    table = schema.patients.c
    records = schema.records.c
    query = select(records.body).join(schema.patients, table.id == records.patient)
    with database.reading() as connection:
        bodies = connection.execution_options(yield_per=10_000).scalars(
            query.where(table.scored | table.merged_into.is_not(None))
        )
        yield from (codec.decode(list(some)) for some in bodies.partitions())


def locations(connection: Connection, ids: Iterable[str]) -> list[Location]:
    """Return every stored version of these locations, and of those that they are part of."""
    table = schema.records.c
    found: list[Location] = []
    asked = {""}
    wanted = set(ids) - asked
    while wanted:
        asked |= wanted
        names = [codec.name_of(Location(each)) for each in wanted if "\0" not in each]
        bodies = connection.scalars(select(table.body).where(table.name.in_(names)))
        found += (each for each in codec.decode(list(bodies)) if isinstance(each, Location))
        wanted = {each.part_of for each in found} - asked
    return found


def merged_into(connection: Connection, patient: str) -> list[str]:
    """Return the records that were merged into a patient's, directly or through other merges."""
    family = [patient]
    for member in family:
        family += [each for each in connection.scalars(_MERGED, {"patient": member}) if each not in family]
    return family[1:]

"""Removes all that is kept about a patient, and nothing that is another's."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, delete, exists, func, select, union, update

from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.database import Database, StoreError
from wardwatch.adapters.store.moved_stays import settle_moves
from wardwatch.adapters.store.queries import (
    complete_request,
    merged_into,
    new_revision,
    patients_where,
    read_feed_state,
    request,
)
from wardwatch.engine.records import Deletion, Entry, Patient, linked_patients, own_id
from wardwatch.engine.timeline.versions import latest

_PATIENTS = schema.patients.c
_RECORDS = schema.records.c
_ASSESSMENTS = schema.assessments.c
_OWN_TABLES = (
    schema.records,
    schema.unused_results,
    schema.specimen_references,
    schema.assessments,
    schema.model_states,
    schema.checkpoints,
    schema.alerts,
    schema.outbox,
    schema.audit,
    schema.arrivals,
)
_EMPTY_THE_LOG = "empty the log"
_READER_WAIT_SECONDS = 10


def erase(database: Database, patients: Iterable[str]) -> int:
    """Erase these patients and the records that were merged into theirs. Return how many there were."""
    erased = 0
    for patient in filter(None, patients):
        mentions = _undone_merges_into(database, patient)
        with database.writing() as connection:
            family = _lock_family(database, connection, patient)
            for owner, digest in mentions:
                connection.execute(delete(schema.records).where(_RECORDS.patient == owner, _RECORDS.digest == digest))
            erased += _erase_family(database, connection, family)
    _wait_for_empty_log(database)
    return erased


def prune(database: Database, before: float) -> int:
    """Erase all whom `erase_idle` finds, also from the database's files. Return how many there were."""
    erased = sum(erase_idle(database, before))
    _wait_for_empty_log(database)
    return erased


def erase_idle(database: Database, before: float) -> Iterator[int]:
    """Erase those who are not in hospital, have nothing undelivered, and have had no news since `before`.

    It takes one patient at a time, and then yields how many records that erased, with those merged into theirs.
    """
    undelivered = exists().where(schema.outbox.c.patient == _PATIENTS.id, schema.outbox.c.state != "dropped")
    unused = schema.unused_results.c
    has_unused_news = exists().where(unused.patient == _PATIENTS.id, unused.arrived >= before)
    is_idle = (
        ~_PATIENTS.in_hospital
        # An inpatient who is not watched may yet get a diagnosis.
        & ~_PATIENTS.admitted
        & (_PATIENTS.changed < before)
        & ~has_unused_news
        & ~undelivered
        # Otherwise the flags above may be out of date.
        & _PATIENTS.settings_digest.is_not(None)
        & _PATIENTS.failure.is_(None)
    )
    is_survivor = _PATIENTS.merged_into.is_(None)
    for patient in patients_where(database, is_idle, is_survivor):
        with database.writing() as connection:
            family = _lock_family(database, connection, patient)
            # News may have come since the list was made. None can come now, because the rows are locked.
            still_idle = (_PATIENTS.id.in_(family), is_idle, is_survivor | (_PATIENTS.id != patient))
            is_due = connection.scalar(select(func.count()).where(*still_idle)) == len(family)
            erased = _erase_family(database, connection, family) if is_due else 0
        yield erased


def finish_erasing(database: Database) -> bool:
    """Empty the write-ahead log if an erasure has asked for that. Return False if a reader is still in the way."""
    asked = read_feed_state(database).get(_EMPTY_THE_LOG)
    if asked is None:
        return True
    if not database.empty_log():
        return False
    complete_request(database, _EMPTY_THE_LOG, asked)
    return True


def _wait_for_empty_log(database: Database) -> None:
    deadline = time.monotonic() + _READER_WAIT_SECONDS
    while not finish_erasing(database):
        if time.monotonic() > deadline:
            raise StoreError(
                "the rows are deleted, but another program is reading the database, so its files still hold them; "
                "a running ward wipes them when that program is done, and so does running this command again"
            )
        time.sleep(0.25)


def _lock_family(database: Database, connection: Connection, patient: str) -> list[str]:
    """Lock the records' names and then the patients, in the order that intake does."""
    family = [patient, *merged_into(connection, patient)]
    database.lock(connection, list(connection.scalars(select(_RECORDS.name).where(_RECORDS.patient.in_(family)))))
    connection.execute(select(_PATIENTS.id).where(_PATIENTS.id.in_(family)).order_by(_PATIENTS.id).with_for_update())
    return [patient, *merged_into(connection, patient)]


def _undone_merges_into(database: Database, patient: str) -> list[tuple[str, str]]:
    """Return the keys of other patients' old versions that name this one. It is slow, so it takes no lock."""
    query = select(schema.records).where(_RECORDS.name.startswith("Patient/"), _RECORDS.body.contains('"replaced_by"'))
    with database.reading() as connection:
        rows = connection.execute(query).all()
    return [
        (row.patient, row.digest)
        for row, record in zip(rows, codec.decode([row.body for row in rows]), strict=True)
        if isinstance(record, Patient) and record.replaced_by == patient
    ]


def _erase_family(database: Database, connection: Connection, family: list[str]) -> int:
    holders = (select(table.c.patient).where(table.c.patient.in_(family)) for table in _OWN_TABLES)
    known = connection.scalars(union(select(_PATIENTS.id).where(_PATIENTS.id.in_(family)), *holders)).all()
    if not known:
        return 0
    # A merge or a move has no collection time, so a long stay's measurements need not be read to find one.
    timeless = select(_RECORDS.body).where(_RECORDS.patient.in_(family), _RECORDS.collected.is_(None))
    if any(map(linked_patients, codec.decode(list(connection.scalars(timeless))))):
        _erase_from_linked(connection, family)
    _erase_copies(connection, family)
    unused = schema.unused_results.c
    own_unused = select(unused.name).where(unused.patient.in_(family))
    connection.execute(delete(schema.unused_results).where(unused.name.in_(own_unused)))
    for table in _OWN_TABLES:
        connection.execute(delete(table).where(table.c.patient.in_(family)))
    connection.execute(delete(schema.patients).where(_PATIENTS.id.in_(family)))
    if database.path:
        request(database, connection, _EMPTY_THE_LOG)
    return len(known)


def _erase_from_linked(connection: Connection, family: list[str]) -> None:
    """Remove what merges and moved stays have left of a family under other patients."""
    for other, sources in settle_moves(connection, family).items():
        _forget_results(connection, other, sources, also_current=False)
    own = codec.decode(list(connection.scalars(select(_RECORDS.body).where(_RECORDS.patient.in_(family)))))
    survivors = {other for record in own for other in linked_patients(record)}.difference(family)
    for survivor in sorted(survivors):
        _forget_results(connection, survivor, _sources(own, family, survivor), also_current=True)
        for member in family:
            _rewrite_alerts(connection, survivor, f'"merged_from":{_quoted(member)}', '"merged_from":null')


def _sources(records: Iterable[codec.Kept], family: Sequence[str], survivor: str) -> set[str]:
    """Return the ids of the family's results, as a survivor's assessments cite them."""
    sources = set()
    for record in records:
        if isinstance(record, Entry) and record.patient in family:
            prefix = own_id(record.patient, "")
            is_renamed = record.id.startswith(prefix)
            sources.add(own_id(survivor, record.source.removeprefix(prefix)) if is_renamed else record.source)
    return sources


def _erase_copies(connection: Connection, family: list[str]) -> None:
    """Erase the family's versions of records that moved between patients, which each of those patients holds."""
    own_names = select(_RECORDS.name).where(_RECORDS.patient.in_(family))
    elsewhere = (_RECORDS.name.in_(own_names), _RECORDS.patient.not_in(family))
    for owner, name in connection.execute(select(_RECORDS.patient, _RECORDS.name).where(*elsewhere).distinct()).all():
        held = (_RECORDS.patient == owner, _RECORDS.name == name)
        rows = connection.execute(select(_RECORDS.digest, _RECORDS.body).where(*held)).all()
        versions = dict(zip((row.digest for row in rows), codec.decode([row.body for row in rows]), strict=True))
        if not owner or all(version.patient != owner for version in versions.values()):
            connection.execute(delete(schema.records).where(*held))
            continue
        standing = latest(versions.values())
        for digest, version in versions.items():
            if version.patient not in family:
                continue
            connection.execute(delete(schema.records).where(*held, _RECORDS.digest == digest))
            if version in standing:
                # Without this, the record would go back to the patient whom it was wrongly filed under.
                deletion = _deletion(version)
                row = {"patient": owner, "digest": digest, "name": name, "body": codec.encode(deletion).decode()}
                connection.execute(schema.records.insert(), row)
        moved_away = [each.source for each in standing if isinstance(each, Entry) and each.patient in family]
        _forget_results(connection, owner, moved_away, also_current=False)


def _deletion(version: codec.Kept) -> codec.Kept:
    """Return a deletion that is as late as this version, and says nothing else."""
    order: dict[str, Any] = {"version": version.version, "updated": version.updated, "received": version.received}
    if isinstance(version, Entry):
        return Deletion(id=version.id, issued=version.issued, **order)
    return type(version)(version.id, "", status="deleted", **order)


def _forget_results(connection: Connection, patient: str, sources: Iterable[str], also_current: bool) -> None:
    """Delete what was made of erased results for another patient, and have the sweep rescore that patient."""
    outdated = {"review_at": 0, "revision": new_revision(), "indexed_with": None}
    connection.execute(update(schema.patients).where(_PATIENTS.id == patient).values(outdated))
    connection.execute(delete(schema.checkpoints).where(schema.checkpoints.c.patient == patient))
    cited = [_quoted(source) for source in sources]
    query = select(_ASSESSMENTS.id, _ASSESSMENTS.revision, _ASSESSMENTS.body).where(_ASSESSMENTS.patient == patient)
    if not also_current:
        query = query.where(_ASSESSMENTS.superseded.is_not(None))
    for row in connection.execute(query).all():
        if any(source in row.body for source in cited):
            own = (_ASSESSMENTS.id == row.id, _ASSESSMENTS.revision == row.revision)
            connection.execute(delete(schema.assessments).where(*own))
    # The alerts stay, because their endings must still reach whoever was paged.
    tables = (schema.alerts, schema.outbox)
    bodies = "".join(
        connection.scalars(union(*(select(each.c.body).where(each.c.patient == patient) for each in tables)))
    )
    for source in cited:
        if source in bodies:
            _rewrite_alerts(connection, patient, source, _quoted("removed"))
    outbox = schema.outbox.c
    for position, body in connection.execute(
        select(outbox.position, outbox.body).where(outbox.patient == patient)
    ).all():
        if any(source in body for source in cited):
            connection.execute(delete(schema.outbox).where(outbox.position == position))


def _rewrite_alerts(connection: Connection, patient: str, old: str, new: str) -> None:
    """Replace some JSON in a patient's alerts, and in the undelivered events about them."""
    alerts = schema.alerts.c
    outbox = schema.outbox.c
    own_alerts = select(alerts.id).where(alerts.patient == patient)
    for table, own in ((schema.alerts, alerts.patient == patient), (schema.outbox, outbox.subject.in_(own_alerts))):
        connection.execute(update(table).where(own).values(body=func.replace(table.c.body, old, new)))


def _quoted(text: str) -> str:
    return msgspec.json.encode(text).decode()

"""Makes the move of a stay between two patients permanent, so that either can be erased without the other."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace
from sqlalchemy import Connection, delete, select, update

from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.queries import merged_into
from wardwatch.engine.records import Entry, Stay, linked_patients
from wardwatch.engine.timeline.filing import Charts

_RECORDS = schema.records.c


def settle_moves(connection: Connection, family: Sequence[str]) -> dict[str, set[str]]:
    """Store each moved record under its present owner, and remove the mentions of the moves.

    Return each other patient who had a part in a move, with the sources of the results that left them.
    """
    rows = _linked_rows(connection, family)
    moves = [record for record in rows.values() if isinstance(record, Stay) and linked_patients(record)]
    if not moves:
        return {}
    members = sorted({owner for owner, _ in rows})
    patients = schema.patients.c
    connection.execute(select(patients.id).where(patients.id.in_(members)).order_by(patients.id).with_for_update())
    charts = Charts()
    charts.add(rows.values())
    left, arrived = charts.moved_records(moves[0].patient)

    lost_sources: dict[str, set[str]] = {member: set() for member in members}
    for (owner, digest), record in rows.items():
        own = (_RECORDS.patient == owner, _RECORDS.digest == digest)
        if record in left or (isinstance(record, Stay) and record.event == "move away"):
            connection.execute(delete(schema.records).where(*own))
            if isinstance(record, Entry):
                lost_sources[owner].add(record.source)
        elif isinstance(record, Stay) and record in moves:
            connection.execute(update(schema.records).where(*own).values(body=_body(record)))
    for moved in arrived:
        digest = codec.digest_of(moved)
        is_mention = isinstance(moved, Stay) and moved.event == "move away"
        if not is_mention and (moved.patient, digest) not in rows:
            row = {"patient": moved.patient, "digest": digest, "name": codec.name_of(moved), "body": _body(moved)}
            connection.execute(schema.records.insert(), row)
            rows[moved.patient, digest] = moved
    return {member: sources for member, sources in lost_sources.items() if member not in family}


def _linked_rows(connection: Connection, family: Collection[str]) -> dict[tuple[str, str], codec.Kept]:
    """Return the records of all whom merges and moves tie to a family, by owner and digest."""
    found: dict[tuple[str, str], codec.Kept] = {}
    members = list(family)
    for member in members:
        rows = connection.execute(select(_RECORDS.digest, _RECORDS.body).where(_RECORDS.patient == member)).all()
        records = codec.decode([row.body for row in rows])
        found |= {(member, row.digest): record for row, record in zip(rows, records, strict=True)}
        linked = {other for record in records for other in linked_patients(record)}
        members += sorted(linked.union(merged_into(connection, member)).difference(members))
    return found


def _body(record: Entry | Stay) -> str:
    if isinstance(record, Stay):
        record = replace(record, moved_from="", moved_to="")
    return codec.encode(record).decode()

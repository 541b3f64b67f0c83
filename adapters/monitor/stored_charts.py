"""Loads a patient's chart from the store, with the records that merges and moved stays tie to it."""

from sqlalchemy import Connection, bindparam, or_, select

from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.queries import locations
from wardwatch.engine.records import Stay
from wardwatch.engine.timeline.filing import Charts

_PATIENTS = schema.patients.c
_BODIES = select(schema.records.c.body).where(schema.records.c.patient == bindparam("patient"))
# A merge may be stated in either record, so only the store knows both of its ends.
_MERGES = select(_PATIENTS.id, _PATIENTS.merged_into).where(
    or_(_PATIENTS.merged_into == bindparam("patient"), _PATIENTS.id == bindparam("patient")),
    _PATIENTS.merged_into.is_not(None),
)


def stored_records(connection: Connection, patient: str) -> list[codec.Kept]:
    return codec.decode(list(connection.scalars(_BODIES, {"patient": patient})))


def load_linked_records(connection: Connection, patient: str, charts: Charts) -> Charts:
    """Add to some empty charts all that a patient's chart is made from, and return them."""
    linked = [patient]
    places: set[str] = set()
    for member in linked:
        records = stored_records(connection, member)
        charts.add(records)
        places.update(place for record in records if isinstance(record, Stay) for place in record.places)
        merged = (name for merge in connection.execute(_MERGES, {"patient": member}) for name in merge)
        linked += sorted({*charts.linked_to(member), *merged}.difference(linked))
    if places:
        charts.add(locations(connection, places))
    return charts

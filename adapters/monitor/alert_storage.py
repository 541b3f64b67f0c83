"""Reads and writes a patient's alerts, and turns their changes into events."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, select, update

from wardwatch.adapters.monitor.events import Event
from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.queries import decode_alert
from wardwatch.engine.alerts import Alert
from wardwatch.engine.alerts.carry_over import joined
from wardwatch.engine.alerts.drivers import is_abnormal
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.timeline.inputs import Input

_ALERTS = (
    select(schema.alerts.c.body)
    .where(schema.alerts.c.patient.in_(bindparam("patients", expanding=True)))
    .order_by(schema.alerts.c.patient, schema.alerts.c.number)
)
_SURVIVOR = select(schema.patients.c.merged_into).where(schema.patients.c.id == bindparam("patient"))


class _StoredInputs(msgspec.Struct):
    """The part of a stored assessment that says what it was made from."""

    model: str
    model_version: str
    inputs: dict[str, Input]


_STORED_INPUTS = msgspec.json.Decoder(_StoredInputs)


class HeldAlerts(NamedTuple):
    """The alerts that belong to one patient's record."""

    # As they are in the store, and as they are once a merge or its undoing has moved them here.
    stored: list[Alert]
    alerts: list[Alert]
    # No alert under this record has this number or a later one.
    next_number: int
    # After a move, the time of the last panel that raised any of them.
    history_until: datetime | None = None


def gather_alerts(
    connection: Connection, family: Sequence[str], departed: Collection[str], former_survivor: str | None
) -> HeldAlerts:
    """Return the alerts of the first of `family`, with those of the records that are merged into theirs.

    `departed` are the records whose merge into this one has just been undone. Their alerts are left for them to take.
    `former_survivor` is the record that this one was merged into until now.
    """
    patient = family[0]
    holders = [*family, *_survivors_from(connection, former_survivor)]
    if len(holders) > 1:
        # An acknowledgement locks the patient whom its alert is under, so this keeps one from being overwritten.
        patients = schema.patients.c
        connection.execute(select(patients.id).where(patients.id.in_(holders)).order_by(patients.id).with_for_update())
    found = [decode_alert(body) for body in connection.scalars(_ALERTS, {"patients": holders})]
    here = [alert for alert in found if alert.patient == patient]
    next_number = max((alert.number for alert in here), default=0) + 1
    own = [alert for alert in here if alert.merged_from not in departed]
    arriving = [alert for alert in found if alert.patient != patient and (alert.merged_from or alert.patient) in family]
    if not arriving:
        return HeldAlerts(stored=own, alerts=own, next_number=next_number)
    stored = own + arriving
    return HeldAlerts(
        stored=stored,
        alerts=joined(own, arriving, patient, next_number),
        next_number=next_number,
        history_until=max(alert.start for alert in stored),
    )


def _survivors_from(connection: Connection, survivor: str | None) -> list[str]:
    """Return a surviving record, and those that it was merged into in turn."""
    chain: list[str] = []
    while survivor and survivor not in chain:
        chain.append(survivor)
        survivor = connection.scalar(_SURVIVOR, {"patient": survivor})
    return chain


def judged_until(
    connection: Connection, patient: str, trajectory: Sequence[PanelAssessment], alert: Alert, now: datetime
) -> datetime | None:
    """Return the time of the last panel that was judged under the settings before these.

    A panel since `alert` that has gained a result, as when a code is mapped, has not been judged as it now stands.
    """
    table = schema.assessments.c
    is_past = (table.patient == patient, table.superseded.is_(None), table.time <= now.timestamp())
    rows = connection.execute(select(table.time, table.body).where(*is_past)).all()
    times = [datetime.fromtimestamp(row.time, UTC) for row in rows]
    stored = [_STORED_INPUTS.decode(row.body) for row in rows]
    models = {(each.model, each.model_version) for each in stored}
    judged = {(name, given.time) for each in stored for name, given in each.inputs.items()}
    for each in trajectory:
        if each.time and each.time >= alert.time and (each.model, each.model_version) in models:
            abnormal = {(name, given.time) for name, given in each.inputs.items() if is_abnormal(each, name)}
            if not abnormal <= judged:
                return max((time for time in times if time < each.time), default=None)
    return max(times, default=None)


def store_alerts(connection: Connection, before: Sequence[Alert], after: Sequence[Alert]) -> list[Event]:
    """Write the alerts that have changed, and return the events that tell of it."""
    stored = {alert.id: alert for alert in before}
    events = []
    for alert in after:
        was = stored.get(alert.id)
        if alert == was:
            continue
        body = msgspec.json.encode(alert)
        row = {
            "id": alert.id,
            "patient": alert.patient,
            "number": alert.number,
            "state": alert.state,
            "body": body.decode(),
        }
        statement = update(schema.alerts).where(schema.alerts.c.id == alert.id) if was else schema.alerts.insert()
        connection.execute(statement, row)
        # Nobody hears of the fate of an alert that they were never told of.
        if kind := alert.paged and _news(was, alert):
            name = alert.id if kind == "raised" else f"{alert.id}-{codec.digest(body)}"
            data = msgspec.json.decode(body)
            del data["baseline"]
            events.append(Event(name, f"alert.{kind}", alert.patient, data))
    return events


def _news(was: Alert | None, alert: Alert) -> str | None:
    if was is None or was.paged is None:
        return "raised"
    if alert.state != was.state:
        return "reopened" if alert.state == "open" else alert.state
    if alert.paged != was.paged:
        return "reminder"
    if alert.patient != was.patient and alert.state == "open":
        return "moved"
    if alert.acknowledged_by != was.acknowledged_by:
        return "acknowledged"
    return "snoozed" if alert.snoozed_until not in (None, was.snoozed_until) else None

"""What people do with alerts. It needs no model, so a command can do it beside a running ward."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

import msgspec
from sqlalchemy import Connection, update

from wardwatch.adapters.monitor.events import Event, Routes, enqueue
from wardwatch.adapters.store import audit, codec, schema
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.queries import alerts_where
from wardwatch.engine.alerts import Alert
from wardwatch.engine.errors import InputError


class UnknownAlertError(InputError):
    pass


class AlertDesk:
    def __init__(self, database: Database, routes: Routes, clock: Callable[[], datetime]) -> None:
        self._database, self._routes, self.clock = database, routes, clock

    def alerts(self, *, closed: bool = False, patient: str | None = None) -> list[Alert]:
        conditions = [] if closed else [schema.alerts.c.state == "open"]
        conditions += [] if patient is None else [schema.alerts.c.patient == patient]
        with self._database.reading() as connection:
            return alerts_where(connection, *conditions)

    def acknowledge(self, alert: str, by: str, *, via: str = "") -> Alert:
        """`via` names the credential that was used, for the audit record."""
        return self._change(alert, lambda was: was.acknowledged(by), "acknowledged", audit.who(by, via))

    def snooze(
        self, alert: str, by: str, reason: str, duration: timedelta = timedelta(hours=4), *, via: str = ""
    ) -> Alert:
        return self._change(
            alert, lambda was: was.snoozed(by, reason, duration, self.clock()), "snoozed", audit.who(by, via)
        )

    def _change(self, name: str, change: Callable[[Alert], Alert], action: str, who: str) -> Alert:
        with self._database.writing() as connection:
            now, own = self.clock().timestamp(), schema.alerts.c.id == name
            found = [] if "\0" in name else alerts_where(connection, own)
            if not found:
                raise UnknownAlertError("there is no such alert")
            # This locks the patient, and has the next sweep note when a snooze ends.
            connection.execute(
                update(schema.patients).where(schema.patients.c.id == found[0].patient).values(review_at=now)
            )
            before = alerts_where(connection, own)
            after = change(before[0])
            enqueue(connection, self._routes, store_alerts(connection, before, [after]), now)
            audit.write(connection, now, who, action, after.patient, name)
        return after


def store_alerts(connection: Connection, before: Sequence[Alert], after: Sequence[Alert]) -> list[Event]:
    old, events = {alert.id: alert for alert in before}, []
    for alert in after:
        was = old.get(alert.id)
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
        connection.execute(
            update(schema.alerts).where(schema.alerts.c.id == alert.id) if was else schema.alerts.insert(), row
        )
        # Nobody hears of the fate of an alert that they were never told of.
        if kind := alert.paged and _news(was, alert):
            name = alert.id if kind == "raised" else f"{alert.id}-{codec.digest(body)}"
            events.append(Event(name, f"alert.{kind}", alert.patient, msgspec.json.decode(body)))
    return events


def _news(was: Alert | None, alert: Alert) -> str | None:
    if was is None or was.paged is None:
        return "raised"
    if alert.state != was.state:
        return "reopened" if alert.state == "open" else alert.state
    if alert.paged != was.paged:
        return "reminder"
    if alert.acknowledged_by != was.acknowledged_by:
        return "acknowledged"
    return "snoozed" if alert.snoozed_until not in (None, was.snoozed_until) else None

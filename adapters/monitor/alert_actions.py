"""What people do with alerts. It needs no model, so a command can do it beside a running ward."""

from collections.abc import Callable
from datetime import datetime, timedelta

from sqlalchemy import update

from wardwatch.adapters.monitor.alert_storage import store_alerts
from wardwatch.adapters.monitor.events import Routes, enqueue
from wardwatch.adapters.store import audit, schema
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.queries import alerts_where, new_revision
from wardwatch.engine.alerts import Alert
from wardwatch.engine.errors import InputError


class UnknownAlertError(InputError):
    """No alert has this id."""


class AlertActions:
    """Lists, acknowledges and snoozes the alerts in a store."""

    def __init__(self, database: Database, routes: Routes, clock: Callable[[], datetime]) -> None:
        self._database = database
        self._routes = routes
        self.clock = clock

    def alerts(self, *, closed: bool = False, patient: str | None = None) -> list[Alert]:
        """Return the open alerts of one patient or of all, oldest first. With `closed`, the others come too."""
        conditions = [] if closed else [schema.alerts.c.state == "open"]
        conditions += [] if patient is None else [schema.alerts.c.patient == patient]
        with self._database.reading() as connection:
            return alerts_where(connection, *conditions)

    def acknowledge(self, alert: str, by: str, *, via: str = "") -> Alert:
        """Record that someone has seen the alert with this id, and return it.

        `via` names the credential that was used, for the audit record. Raises `InputError` if there is no such alert,
        or `by` is empty.
        """
        return self._change(alert, lambda was: was.acknowledged(by, self.clock()), "acknowledged", audit.who(by, via))

    def snooze(
        self, alert: str, by: str, reason: str, duration: timedelta = timedelta(hours=4), *, via: str = ""
    ) -> Alert:
        """Have an open alert page again after `duration`, unless it is acknowledged or ends first, and return it.

        Raises `InputError` if there is no such open alert, without a name and a reason, or for more than 24 hours.
        """
        return self._change(
            alert, lambda was: was.snoozed(by, reason, duration, self.clock()), "snoozed", audit.who(by, via)
        )

    def _change(self, name: str, change: Callable[[Alert], Alert], action: str, who: str) -> Alert:
        with self._database.writing() as connection:
            now = self.clock().timestamp()
            own = schema.alerts.c.id == name
            found = [] if "\0" in name else alerts_where(connection, own)
            if not found:
                raise UnknownAlertError("there is no such alert")
            # This locks the patient, and has the next sweep note when a snooze ends.
            connection.execute(
                update(schema.patients)
                .where(schema.patients.c.id == found[0].patient)
                .values(review_at=now, revision=new_revision())
            )
            before = alerts_where(connection, own)
            after = change(before[0])
            enqueue(connection, self._routes, store_alerts(connection, before, [after]), now)
            audit.write(connection, now, who, action, after.patient, name)
        return after

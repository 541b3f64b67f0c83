"""The record of who viewed, acknowledged and snoozed."""

import threading
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, select

from wardwatch.adapters.presentation.wording import printable
from wardwatch.adapters.store import schema
from wardwatch.adapters.store.database import Database

# A page that refreshes itself is one view for this long.
_SAME_VIEW_SECONDS = 300
_AUDIT = schema.audit.c
_INSERT = schema.audit.insert()


def who(name: str, credential: str) -> str:
    return f"{name} ({credential})" if name and credential not in ("", name) else name or credential


def write(
    connection: Connection,
    time: float,
    person: str,
    action: str,
    patient: str,
    alert: str | None = None,
    card: str | None = None,
) -> None:
    row = {"time": time, "who": printable(person), "action": action, "patient": patient, "alert": alert, "card": card}
    connection.execute(_INSERT, row)


def entries(database: Database, since: float, patient: str | None) -> Iterator[Row[Any]]:
    query = select(schema.audit).where(_AUDIT.time >= since).order_by(_AUDIT.position)
    with database.reading() as connection:
        yield from connection.execute(query if patient is None else query.where(_AUDIT.patient == patient))


class Views:
    """Records who viewed what. Nothing is shown unless its view has been recorded."""

    def __init__(self, database: Database, clock: Callable[[], datetime]) -> None:
        self._database = database
        self._clock = clock
        self._lock = threading.Lock()
        self._period = 0.0
        self._recorded: set[tuple[str, str, str]] = set()

    def record(self, person: str, what: str, patient: str = "") -> None:
        now = self._clock().timestamp()
        view = (person, what, patient)
        with self._lock:
            if now // _SAME_VIEW_SECONDS != self._period:
                self._period = now // _SAME_VIEW_SECONDS
                self._recorded = set()
        if view not in self._recorded:
            with self._database.writing() as connection:
                write(connection, now, person, f"viewed {what}", patient)
            self._recorded.add(view)

    def record_card(self, person: str, patient: str, alert: str | None, card: str) -> None:
        with self._database.writing() as connection:
            write(connection, self._clock().timestamp(), person, "viewed card", patient, alert=alert, card=card)

    def card(self, name: str) -> Row[Any, Any] | None:
        """Return who saw a card, and the alert that it showed."""
        with self._database.reading() as connection:
            return connection.execute(select(_AUDIT.who, _AUDIT.alert).where(_AUDIT.card == name)).first()

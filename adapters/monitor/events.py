"""What the ward tells its sinks."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeAlias

import msgspec
from sqlalchemy import Connection

from wardwatch.adapters.store import schema

# For each sink, the kinds of event that it gets.
Routes: TypeAlias = Mapping[str, tuple[str, ...]]


class Event(msgspec.Struct, frozen=True):
    # The same on every delivery, so that a receiver can drop repeats.
    id: str
    # Such as `alert.raised`. The part before the dot says what `data` is.
    type: str
    # Empty for news of the feed.
    patient: str
    data: dict[str, Any]


class Sink(Protocol):
    def send(self, event: Event) -> None:
        """Raises unless the event has been accepted."""


def enqueue(connection: Connection, routes: Routes, events: Iterable[Event], now: float) -> None:
    rows = [
        {
            "sink": name,
            "patient": event.patient,
            "subject": event.data.get("id", event.patient),
            "due": now,
            "body": msgspec.json.encode(event).decode(),
        }
        for event in events
        for name, kinds in routes.items()
        if event.type.partition(".")[0] in kinds
    ]
    if rows:
        connection.execute(schema.outbox.insert(), rows)

"""What the ward tells its sinks."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any, Protocol, TypeAlias

import msgspec
from sqlalchemy import Connection, update

from wardwatch.adapters.store.schema import outbox

# For each sink, the kinds of event that it gets.
Routes: TypeAlias = Mapping[str, tuple[str, ...]]

# The events that call someone to a patient, and those that say that the call is over.
PAGES = frozenset(("alert.raised", "alert.reminder", "alert.reopened"))
ENDINGS = frozenset(("alert.resolved", "alert.superseded", "alert.withdrawn"))


class Event(msgspec.Struct, frozen=True):
    """News of an assessment, an alert, a stale risk, the feed or drift. It is delivered at least once."""

    # The same on every delivery, so that a receiver can drop repeats.
    id: str
    # Such as `alert.raised`. The part before the dot says what `data` is.
    type: str
    # Empty for news of the feed.
    patient: str
    data: dict[str, Any]


class Sink(Protocol):
    def send(self, event: Event) -> None:
        """Raise unless the event has been accepted. An alert may be sent while another event is under way."""


class Priority(IntEnum):
    """The lowest goes first. These numbers are stored."""

    PAGE = 0
    OTHER_ALERT = 1
    WHOLE_WARD = 2
    SCORE = 3


def enqueue(connection: Connection, routes: Routes, events: Iterable[Event], now: float) -> None:
    """Put each event in the outbox of every sink that takes its kind."""
    routed = [
        (event, sink) for event in events for sink, kinds in routes.items() if event.type.partition(".")[0] in kinds
    ]
    if not routed:
        return
    rows = [
        {
            "sink": sink,
            "patient": event.patient,
            "subject": _subject(event),
            "priority": _priority(event).value,
            "due": now,
            "body": msgspec.json.encode(event).decode(),
        }
        for event, sink in routed
    ]
    connection.execute(outbox.insert(), rows)
    # A patient's earlier alert events go with a page, so that they neither delay it nor arrive after it.
    if paged := {event.patient for event, _ in routed if event.type in PAGES}:
        earlier = update(outbox).where(outbox.c.patient.in_(paged), outbox.c.priority <= Priority.OTHER_ALERT.value)
        connection.execute(earlier.values(priority=Priority.PAGE.value, due=now))


def _subject(event: Event) -> str:
    """Return what the event gives the latest state of: an alert, an assessment, a patient, an input or the feed."""
    if event.type.startswith("drift."):
        return f"drift {event.data.get('input')}"
    return str(event.data.get("id", event.patient))


def _priority(event: Event) -> Priority:
    if event.type.startswith("alert."):
        return Priority.PAGE if event.type in PAGES else Priority.OTHER_ALERT
    return Priority.SCORE if event.patient else Priority.WHOLE_WARD

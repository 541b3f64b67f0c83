"""Empties the outbox: at least once, pages first, and in order for each alert or assessment."""

import logging
import threading
from collections.abc import Callable
from typing import Any

import httpx
import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, Row, bindparam, delete, exists, select, update

from wardwatch.adapters.fhir.http import ServerError
from wardwatch.adapters.monitor.events import ENDINGS, PAGES, Event, Priority, Sink
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.outbox import DROPPED, SET_ASIDE, WAITING
from wardwatch.adapters.store.queries import alerts_where
from wardwatch.adapters.store.schema import alerts, outbox

log = logging.getLogger(__name__)

# Each sink has a queue for each of these, so that no other event can keep an alert waiting.
ALERT_EVENTS = (Priority.PAGE, Priority.OTHER_ALERT)
OTHER_EVENTS = (Priority.WHOLE_WARD, Priority.SCORE)

_LONGEST_WAIT = 300
# After this many failures in a row the sink is taken to be down, and the rest wait for the next run.
_PATIENCE = 3
# These find fault with the event. A bad credential (401, 403) or address (404, 405) would fail any event.
_REFUSALS = frozenset((400, 406, 409, 410, 412, 413, 414, 415, 422))
# With these, or with no answer at all, the receiver may have acted before it failed.
_UNCLEAR = frozenset((0, 500, 502, 504))

_decode = msgspec.json.Decoder(Event).decode
_EARLIER = outbox.alias()
_READY = select(outbox).where(
    outbox.c.sink == bindparam("sink"),
    outbox.c.state == WAITING,
    outbox.c.priority == bindparam("priority"),
    outbox.c.due <= bindparam("now"),
    ~exists().where(
        _EARLIER.c.sink == outbox.c.sink,
        _EARLIER.c.subject == outbox.c.subject,
        _EARLIER.c.position < outbox.c.position,
        # Written so that SQLite looks the subject up, and does not scan all that is waiting.
        _EARLIER.c.state.not_in((SET_ASIDE, DROPPED)),
    ),
)
_OLDEST = _READY.order_by(outbox.c.position).limit(1)
_NEWEST_UNTRIED = _READY.where(outbox.c.attempts == 0).order_by(outbox.c.position.desc()).limit(1)


class DeliveryQueue:
    """Delivers one sink's events of some priorities."""

    def __init__(
        self,
        database: Database,
        name: str,
        sink: Sink,
        priorities: tuple[Priority, ...],
        *,
        now: Callable[[], float],
        stopping: threading.Event,
    ) -> None:
        self._database = database
        self._name = name
        self._sink = sink
        self._priorities = priorities
        self._now = now
        self._stopping = stopping
        self._job = f"delivery {name} {priorities[0].name}"
        self._last_error = ""

    def deliver(self) -> None:
        """Send what is due, until nothing is or the sink seems to be down."""
        if self._next(newest=False) is None:
            return
        failures = 0
        is_failing = False
        with self._database.try_lock(self._job) as ours:
            while ours and not self._stopping.is_set() and not self._database.has_lost_lock(self._job):
                # After a failure the newest goes next, so that it does not wait behind a run of events that fail.
                row = self._next(newest=is_failing)
                if row is None:
                    return
                event = self._to_send(row)
                if event is None:
                    continue
                error = self._send(row, event)
                is_failing = error is not None
                failures = 0 if error is None or _is_refusal(error) else failures + 1
                if failures >= _PATIENCE or (error and _retry_after(error) > 0):
                    return

    def _next(self, newest: bool) -> Row[Any] | None:
        with self._database.reading() as connection:
            for priority in self._priorities:
                parameters = {"sink": self._name, "priority": priority.value, "now": self._now()}
                for query in (_NEWEST_UNTRIED, _OLDEST) if newest else (_OLDEST,):
                    if row := connection.execute(query, parameters).first():
                        return row
        return None

    def _to_send(self, row: Row[Any]) -> Event | None:
        """Return the event that the receiver should get for this row, or None if the row has been settled here."""
        event = _decode(row.body)
        if not event.type.startswith("alert."):
            return event
        own = outbox.c.position == row.position
        with self._database.writing() as connection:
            if event.type in PAGES and (_is_over(connection, row) or _is_held(connection, row)):
                # A first page is remembered, because it must go out after all if the alert is reopened or released.
                is_first = event.type == "alert.raised"
                connection.execute((update(outbox).values(state=DROPPED) if is_first else delete(outbox)).where(own))
                return None
            dropped = connection.execute(select(outbox).where(*_same_subject(row), outbox.c.state == DROPPED)).first()
            if event.type not in PAGES:
                if dropped and not dropped.maybe_received:
                    # The receiver has never heard of this alert.
                    connection.execute(delete(outbox).where(own))
                    return None
                return event
            if dropped:
                # A receiver that did get the first page would take one with the same id for a repeat.
                event_id = event.id if dropped.maybe_received else _decode(dropped.body).id
                event = replace(event, id=event_id, type="alert.raised")
                connection.execute(delete(outbox).where(outbox.c.position == dropped.position))
            # This is written first, in case the process dies between sending the page and recording that.
            body = msgspec.json.encode(event).decode()
            connection.execute(update(outbox).where(own).values(body=body, maybe_received=True))
        return event

    def _send(self, row: Row[Any], event: Event) -> Exception | None:
        try:
            self._sink.send(event)
        except Exception as error:  # A host's callback may raise anything.
            self._note_failure(row, event, error)
            return error
        self._last_error = ""
        # Resending an earlier event that was set aside would now put the receiver back in an older state.
        overtaken = (outbox.c.position < row.position) & (outbox.c.state == SET_ASIDE)
        with self._database.writing() as connection:
            connection.execute(
                delete(outbox).where(*_same_subject(row), (outbox.c.position == row.position) | overtaken)
            )
        return None

    def _note_failure(self, row: Row[Any], event: Event, error: Exception) -> None:
        # Only wardwatch's own messages are sure to hold no patient data.
        reason = str(error) if isinstance(error, ServerError) else type(error).__name__
        if reason != self._last_error:
            log.warning("Delivery to %s failed: %s", self._name, reason)
        self._last_error = reason
        wait = max(min(2 ** min(row.attempts, 20), _LONGEST_WAIT), _retry_after(error))
        outcome = {
            # A page is never given up while its alert is open.
            "state": SET_ASIDE if _is_refusal(error) and event.type not in PAGES else WAITING,
            "attempts": row.attempts + 1,
            "due": self._now() + wait,
            "error": reason,
            "refused": _is_refusal(error),
            "maybe_received": row.maybe_received or _may_have_arrived(error),
        }
        with self._database.writing() as connection:
            connection.execute(update(outbox).where(outbox.c.position == row.position).values(outcome))


def _is_refusal(error: Exception) -> bool:
    return isinstance(error, ServerError) and error.status in _REFUSALS


def _retry_after(error: Exception) -> float:
    return float(getattr(error, "retry_after", 0))


def _may_have_arrived(error: Exception) -> bool:
    never_connected = isinstance(error.__context__, httpx.ConnectError | httpx.ConnectTimeout)
    return getattr(error, "status", 0) in _UNCLEAR and not never_connected


def _same_subject(row: Row[Any]) -> tuple[Any, Any]:
    return outbox.c.sink == row.sink, outbox.c.subject == row.subject


def _is_held(connection: Connection, page: Row[Any]) -> bool:
    """Say whether the alert's pages have been held back since this one was queued."""
    return any(alert.held for alert in alerts_where(connection, alerts.c.id == page.subject))


def _is_over(connection: Connection, page: Row[Any]) -> bool:
    """Say whether the alert has ended since this page was due. If it was reopened too, that event is the page."""
    if connection.scalar(select(alerts.c.state).where(alerts.c.id == page.subject)) not in ("open", None):
        return True
    later = select(outbox.c.body).where(*_same_subject(page), outbox.c.position > page.position)
    types = [_decode(body).type for body in connection.scalars(later)]
    return not ENDINGS.isdisjoint(types) and not PAGES.isdisjoint(types)

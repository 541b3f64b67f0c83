"""Empties the outbox: at least once, and in order for each alert or assessment."""

import logging
import threading
from collections.abc import Callable

import msgspec
from sqlalchemy import delete, exists, select, update

from wardwatch.adapters.fhir.http import ServerError
from wardwatch.adapters.monitor.events import Event, Sink
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.schema import outbox

log = logging.getLogger(__name__)

_BATCH = 100
_LONGEST_WAIT = 300
# After this many failures in a row the sink is taken to be down, and the rest wait for the next run.
_PATIENCE = 3


def deliver(database: Database, name: str, sink: Sink, now: Callable[[], float], stopping: threading.Event) -> None:
    earlier = outbox.alias()
    waiting_behind = exists().where(
        earlier.c.sink == name, earlier.c.subject == outbox.c.subject, earlier.c.position < outbox.c.position
    )
    failures = 0
    with database.turn(f"delivery {name}") as ours:
        while ours and not stopping.is_set():
            ready = select(outbox).where(outbox.c.sink == name, outbox.c.due <= now(), ~waiting_behind)
            with database.reading() as connection:
                rows = connection.execute(ready.order_by(outbox.c.position).limit(_BATCH)).all()
            if not rows:
                return
            for row in rows:
                own = outbox.c.position == row.position
                try:
                    sink.send(msgspec.json.decode(row.body, type=Event))
                except Exception as error:  # a host's callback may raise anything, with anything in its message
                    log.warning(
                        "Delivery to %s failed: %s",
                        name,
                        error if isinstance(error, ServerError) else type(error).__name__,
                    )
                    wait = max(min(2 ** min(row.attempts, 20), _LONGEST_WAIT), getattr(error, "retry_after", 0))
                    failures += 1
                    with database.writing() as connection:
                        connection.execute(
                            update(outbox).where(own).values(attempts=row.attempts + 1, due=now() + wait)
                        )
                else:
                    failures = 0
                    with database.writing() as connection:
                        connection.execute(delete(outbox).where(own))
                if failures >= _PATIENCE or stopping.is_set():
                    return

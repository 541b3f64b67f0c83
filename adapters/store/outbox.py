"""What an operator sees of the events that wait for a sink, and does with those that it refused."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row, delete, func, select, update

from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.schema import outbox

WAITING = "waiting"
SET_ASIDE = "set aside"
DROPPED = "dropped"


class Backlog(NamedTuple):
    waiting: int
    # Of those that are waiting.
    failing: int
    refused_pages: int
    set_aside: int


def backlog(database: Database, sinks: Iterable[str]) -> Backlog:
    is_waiting = outbox.c.state == WAITING
    query = select(
        func.count().filter(is_waiting),
        func.count().filter(is_waiting, outbox.c.attempts > 0),
        func.count().filter(is_waiting, outbox.c.refused),
        func.count().filter(outbox.c.state == SET_ASIDE),
    )
    with database.reading() as connection:
        return Backlog(*connection.execute(query.where(outbox.c.sink.in_(list(sinks)))).one())


def failed_events(database: Database) -> Sequence[Row[Any]]:
    """Return the events that are set aside or being retried, the most urgent first."""
    query = select(outbox).where(outbox.c.state != DROPPED, outbox.c.attempts > 0)
    with database.reading() as connection:
        return connection.execute(query.order_by(outbox.c.priority, outbox.c.position)).all()


def resend(database: Database, positions: Sequence[int] = ()) -> int:
    """Have these failed events, or all of them, tried again at once. Return how many there were."""
    statement = update(outbox).where(outbox.c.state != DROPPED, outbox.c.attempts > 0)
    if positions:
        statement = statement.where(outbox.c.position.in_(positions))
    with database.writing() as connection:
        return connection.execute(statement.values(state=WAITING, due=0, attempts=0, refused=False)).rowcount


def discard(database: Database, positions: Sequence[int] = ()) -> int:
    """Give up these events that are set aside, or all of them. Return how many there were."""
    statement = delete(outbox).where(outbox.c.state == SET_ASIDE)
    if positions:
        statement = statement.where(outbox.c.position.in_(positions))
    with database.writing() as connection:
        return connection.execute(statement).rowcount

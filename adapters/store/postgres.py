"""PostgreSQL sessions, set up so that a frozen replica cannot hold up the others.

The kernel of a frozen process keeps its connections open. So the server is told to end a transaction that falls
silent, and a replica that is merely busy keeps talking.
"""

import threading
import time
from contextlib import suppress
from typing import Any, Self

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url, text
from sqlalchemy.exc import SQLAlchemyError

from wardwatch.engine.errors import SettingsError

_SILENT_SECONDS = 10
_PING_SECONDS = 2
# These are set for each session, whatever the server, the database or the role has as its default.
_SESSION = {
    "application_name": "wardwatch",
    "idle_in_transaction_session_timeout": f"{_SILENT_SECONDS}s",
    # This is longer, so that a wait for a frozen replica's lock ends in success.
    "lock_timeout": "25s",
    "statement_timeout": "120s",
}
_LOCK_KEYS = text("SELECT pg_advisory_xact_lock(unnest(CAST(:keys AS bigint[])))")
_END_FROZEN = text(f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND application_name = 'wardwatch'
      AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
      AND query_start < clock_timestamp() - interval '{_SILENT_SECONDS} seconds'
      AND EXISTS (SELECT FROM pg_stat_activity AS other WHERE pg_stat_activity.pid = ANY(pg_blocking_pids(other.pid)))
""")


def engine(address: str) -> Engine:
    pool = create_engine(
        _url(address),
        hide_parameters=True,
        pool_pre_ping=True,
        pool_size=12,
        max_overflow=20,
        # After waiting for a lock, a statement must see what the lock's holder wrote.
        isolation_level="READ COMMITTED",
        connect_args={"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 30_000},
    )
    event.listen(pool, "connect", _set_up_session)
    return pool


def _url(address: str) -> URL:
    # A second @ would make part of the password a host name, which errors then show.
    with suppress(ValueError, SQLAlchemyError):
        if address.partition("?")[0].count("@") <= 1:
            return make_url(address).set(drivername="postgresql+psycopg")
    raise SettingsError("the database's URL cannot be read; percent-encode its password, and check its port")


def _set_up_session(connection: Any, _: object) -> None:
    for name, value in _SESSION.items():
        connection.execute("SELECT set_config(%s, %s, false)", (name, value))
    connection.commit()


def lift_time_limits(connection: Connection) -> None:
    """Let this transaction's statements take as long as they need, as a migration's may."""
    connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
    connection.exec_driver_sql("SET LOCAL statement_timeout = 0")


def end_frozen_sessions(connection: Connection) -> None:
    """End this ward's sessions that froze in the middle of a statement and block another. No time-out covers those."""
    connection.execute(_END_FROZEN)


def lock_keys(connection: Connection, keys: list[int]) -> None:
    """Take some advisory locks, in this order, until the transaction ends."""
    connection.execute(_LOCK_KEYS, {"keys": keys})


def keep_alive(connection: Connection) -> "KeepAlive":
    """Return a session's keep-alive. It lasts as long as the session, since a thread is slow to start."""
    if "keep alive" not in connection.info:
        connection.info["keep alive"] = KeepAlive(connection.connection.driver_connection)
    own: KeepAlive = connection.info["keep alive"]
    return own


class KeepAlive:
    """Inside `with`, it keeps a transaction from falling silent for as long as this process is running."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._last_heard = time.monotonic()
        self._is_needed = False
        self._pinging = threading.Lock()
        threading.Thread(target=self._ping, name="wardwatch keep-alive", daemon=True).start()

    @property
    def has_lapsed(self) -> bool:
        return time.monotonic() - self._last_heard > _SILENT_SECONDS

    def __enter__(self) -> Self:
        self._last_heard = time.monotonic()
        self._is_needed = True
        return self

    def __exit__(self, *_: object) -> None:
        with self._pinging:
            self._is_needed = False

    def _ping(self) -> None:
        import psycopg  # A ward on SQLite need not pay for this import.

        while not self._session.closed:
            time.sleep(_PING_SECONDS)
            # The transaction's own next statement reports a session that has ended.
            with self._pinging, suppress(psycopg.Error):
                if self._is_needed:
                    self._session.execute("SELECT 1", prepare=False)
                    self._last_heard = time.monotonic()

"""Connections, transactions and locks: all that differs between SQLite and PostgreSQL."""

import os
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import Any

import alembic.command
import alembic.config
import alembic.util
from sqlalchemy import URL, Connection, Table, create_engine, event, func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import SQLAlchemyError

from wardwatch.adapters.settings import secret
from wardwatch.adapters.store import postgres
from wardwatch.adapters.store.schema import records
from wardwatch.engine.errors import SettingsError, WardwatchError

# How long a write waits for SQLite's lock before it fails, and before health says so.
_BUSY_SECONDS = 30
_LOCKED_AFTER_SECONDS = 3
_PROBE_BYTES_AFTER_FAILURE = 2**17


class StoreError(WardwatchError):
    """The database cannot be used just now. Nothing of the failed step was kept."""


def _owner_only(path: Path, exclusive: bool = False) -> None:
    os.close(os.open(path, os.O_CREAT | os.O_WRONLY | (os.O_EXCL if exclusive else 0), 0o600))


def _set_up_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # transactions are begun by hand, so that they can be IMMEDIATE
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON", "journal_size_limit=67108864"):
        connection.execute(f"PRAGMA {pragma}")


class Database:
    """An open store, migrated to today's schema. `where` is a path, a PostgreSQL URL, or a secret with one."""

    def __init__(self, where: str, create: bool = True) -> None:
        where = secret(where) if where.startswith(("env:", "file:")) else where
        self.path: Path | None = None
        if where.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
            self._engine = postgres.engine(where)
        elif "://" in where and not where.startswith("sqlite:///"):
            raise SettingsError("the database is a file's path, or a URL that starts with postgresql://")
        else:
            self.path = Path(where.removeprefix("sqlite:///")).absolute()
            if not self.path.exists():  # and only then: closing any handle would drop this process's locks on it
                if not create:
                    raise SettingsError(f"there is no database at {self.path}; name it with --db or --config")
                _owner_only(self.path)
            url = URL.create("sqlite", database=str(self.path))
            self._engine = create_engine(
                url, hide_parameters=True, max_overflow=30, connect_args={"timeout": _BUSY_SECONDS}
            )
            event.listen(self._engine, "connect", _set_up_sqlite)
        self._writer = threading.Lock()
        self._waiting_since: float | None = None
        self._write_error = ""
        self._jobs_held: dict[str, object] = {}
        self._upserts: dict[tuple[Table, tuple[str, ...]], Any] = {}
        self._migrate()

    def _migrate(self) -> None:
        config = alembic.config.Config()
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        with self.writing() as connection:
            if not self.path:
                postgres.lift_time_limits(connection)
                connection.execute(select(func.pg_advisory_xact_lock(_key("migration"))))
            config.attributes["connection"] = connection
            try:
                alembic.command.upgrade(config, "head")
            except alembic.util.CommandError:
                raise SettingsError("this database is from a newer wardwatch, or from another program") from None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (SQLAlchemyError, sqlite3.Error) as error:
            cause = getattr(error, "orig", None) or error
            # Only an operational error's first line is sure to hold no value from a row.
            said = (
                str(cause).split("\n")[0]
                if type(error).__name__ in ("OperationalError", "DatabaseError")
                else type(cause).__name__
            )
            raise StoreError(f"the database cannot be used: {said}") from None

    @contextmanager
    def reading_slowly(self) -> Iterator[Connection]:
        """Read outside any transaction, since PostgreSQL is told to end one that falls silent."""
        with self.reading() as connection:
            yield connection if self.path else connection.execution_options(isolation_level="AUTOCOMMIT")

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Run one transaction. A failure is remembered until `note_write` is called."""
        try:
            with self._only_writer(), self.reading() as connection:
                if self.path:
                    self._begin_immediate(connection)
                    yield connection
                else:
                    with postgres.keep_alive(connection):
                        yield connection
                connection.commit()
        except StoreError as error:
            self._write_error = str(error)
            raise

    @contextmanager
    def _only_writer(self) -> Iterator[None]:
        """SQLite has one writer. Queueing here is fairer than its own retries."""
        if not self.path:
            yield
            return
        if not self._writer.acquire(timeout=2 * _BUSY_SECONDS):
            raise StoreError("the database cannot be used: too many writes are waiting")
        try:
            yield
        finally:
            self._writer.release()

    def _begin_immediate(self, connection: Connection) -> None:
        self._waiting_since = time.monotonic()
        try:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        finally:
            self._waiting_since = None

    @property
    def write_fault(self) -> str:
        """Why this process cannot write just now, or "" if it can."""
        waiting_since = self._waiting_since
        if waiting_since is not None and time.monotonic() - waiting_since > _LOCKED_AFTER_SECONDS:
            return "the database cannot be written: another program has locked it"
        return self._write_error

    def note_write(self) -> None:
        """Record that rows were committed. A transaction that changes nothing succeeds even on a full disk."""
        self._write_error = ""

    def probe(self) -> None:
        """Write a row and take it back, so that `write_fault` is true also while no feed is sending."""
        if not self.path:
            with self.reading() as connection:
                postgres.end_frozen_sessions(connection)
        # After a failure, room for a few bytes does not show that there is room for a message.
        size = _PROBE_BYTES_AFTER_FAILURE if self._write_error else 1
        row = {"patient": "", "digest": secrets.token_hex(12), "name": "", "body": secrets.token_hex(size)}
        with self.writing() as connection:
            connection.execute(records.insert(), row)
            connection.execute(records.delete().where(records.c.patient == "", records.c.digest == row["digest"]))
        self.note_write()

    @contextmanager
    def try_lock(self, job: str) -> Iterator[bool]:
        """Say whether this thread of this replica may do a job now. A replica that dies or freezes loses the lock."""
        holder = object()
        if self._jobs_held.setdefault(job, holder) is not holder:
            yield False
            return
        try:
            if self.path:
                yield True
                return
            with self.reading() as connection:
                is_ours = bool(connection.scalar(select(func.pg_try_advisory_xact_lock(_key(job)))))
                with postgres.keep_alive(connection) as keep_alive:
                    self._jobs_held[job] = keep_alive
                    yield is_ours
        finally:
            del self._jobs_held[job]

    def has_lost_lock(self, job: str) -> bool:
        """Say whether this replica was frozen during a job for so long that another may have taken the job."""
        holder = self._jobs_held.get(job)
        return isinstance(holder, postgres.KeepAlive) and holder.has_lapsed

    def lock(self, connection: Connection, names: list[str]) -> None:
        """Lock some names until the transaction ends. They go in order, so two replicas cannot deadlock."""
        if not self.path and names:
            postgres.lock_keys(connection, sorted({_key(f"name {name}") % 1024 for name in names}))

    def upsert(self, table: Table, *columns: str) -> Any:
        """Return an insert that sets these columns of a row that is already there."""
        if (table, columns) not in self._upserts:
            insert = (sqlite if self.path else postgresql).insert(table)
            self._upserts[table, columns] = insert.on_conflict_do_update(
                index_elements=table.primary_key.columns, set_={column: insert.excluded[column] for column in columns}
            )
        return self._upserts[table, columns]

    def empty_log(self) -> bool:
        """Empty SQLite's write-ahead log, where deleted rows linger. Return False if a reader still needs it."""
        if not self.path:
            return True
        with self._only_writer(), self.reading() as connection:
            # A checkpoint that waits for a reader keeps every writer out meanwhile.
            connection.exec_driver_sql("PRAGMA busy_timeout=20")
            try:
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout={1000 * _BUSY_SECONDS}")

    def backup(self, target: Path) -> None:
        if not self.path:
            raise SettingsError("back PostgreSQL up with its own pg_dump")
        _owner_only(target, exclusive=True)
        try:
            with self.reading() as connection, closing(sqlite3.connect(target)) as copy:
                connection.connection.driver_connection.backup(copy)  # type: ignore[union-attr]
        except StoreError:
            target.unlink()
            raise

    def close(self) -> None:
        self._engine.dispose()


def _key(name: str) -> int:
    return int.from_bytes(blake2b(f"wardwatch {name}".encode(), digest_size=8).digest(), signed=True)

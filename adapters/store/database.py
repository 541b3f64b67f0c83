"""Connections, transactions and locks: all that differs between SQLite and PostgreSQL."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

import alembic.command
import alembic.config
import alembic.util
from sqlalchemy import URL, Connection, Table, create_engine, event, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import SQLAlchemyError

from wardwatch.adapters.settings import secret
from wardwatch.engine.errors import SettingsError, WardwatchError


class StoreError(WardwatchError):
    """The database cannot be used just now. Nothing of the failed step was kept."""


def _owner_only(path: Path, exclusive: bool = False) -> None:
    os.close(os.open(path, os.O_CREAT | os.O_WRONLY | (os.O_EXCL if exclusive else 0), 0o600))


def _set_up_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # transactions are begun by hand, so that they can be IMMEDIATE
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON", "journal_size_limit=67108864"):
        connection.execute(f"PRAGMA {pragma}")


def _postgres_url(text: str) -> URL:
    # A second @ would make part of the password a host name, which errors then show.
    with suppress(ValueError, SQLAlchemyError):
        if text.partition("?")[0].count("@") <= 1:
            return make_url(text).set(drivername="postgresql+psycopg")
    raise SettingsError("the database's URL cannot be read; percent-encode its password, and check its port")


class Database:
    def __init__(self, where: str, create: bool = True) -> None:
        where = secret(where) if where.startswith(("env:", "file:")) else where
        self.path: Path | None = None
        if where.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
            url = _postgres_url(where)
            keep_alive = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 30_000}
            self._engine = create_engine(
                url, hide_parameters=True, pool_pre_ping=True, pool_size=12, connect_args=keep_alive
            )
        elif "://" in where and not where.startswith("sqlite:///"):
            raise SettingsError("the database is a file's path, or a URL that starts with postgresql://")
        else:
            self.path = Path(where.removeprefix("sqlite:///")).absolute()
            if not self.path.exists():  # and only then: closing any handle would drop this process's locks on it
                if not create:
                    raise SettingsError(f"there is no database at {self.path}; name it with --db or --config")
                _owner_only(self.path)
            url = URL.create("sqlite", database=str(self.path))
            self._engine = create_engine(url, hide_parameters=True, connect_args={"timeout": 30})
            event.listen(self._engine, "connect", _set_up_sqlite)
        # SQLite has one writer. Queueing here is fairer than its own retries.
        self._writer = threading.Lock() if self.path else nullcontext()
        self._turns: dict[str, object] = {}
        self._upserts: dict[tuple[Table, str], Any] = {}
        self._migrate()

    def _migrate(self) -> None:
        config = alembic.config.Config()
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        with self.writing() as connection:
            if not self.path:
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
    def writing(self) -> Iterator[Connection]:
        """One transaction."""
        with self._writer, self.reading() as connection:
            if self.path:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    @contextmanager
    def turn(self, job: str) -> Iterator[bool]:
        """Whether this thread of this replica may do a job now. PostgreSQL frees the turn if the replica dies."""
        if self.path:
            holder = object()
            ours = self._turns.setdefault(job, holder) is holder
            try:
                yield ours
            finally:
                if ours:
                    del self._turns[job]
            return
        with self.reading() as connection:
            yield bool(connection.scalar(select(func.pg_try_advisory_xact_lock(_key(job)))))

    def lock(self, connection: Connection, names: list[str]) -> None:
        """Until the transaction ends. In order, so that two replicas cannot wait for each other."""
        if not self.path and names:
            keys = postgresql.array(sorted({_key(f"name {name}") % 1024 for name in names}))
            connection.execute(select(func.pg_advisory_xact_lock(func.unnest(keys))))

    def upsert(self, table: Table, column: str) -> Any:
        """An insert that sets `column` of a row that is already there."""
        if (table, column) not in self._upserts:
            insert = (sqlite if self.path else postgresql).insert(table)
            self._upserts[table, column] = insert.on_conflict_do_update(
                index_elements=table.primary_key.columns, set_={column: insert.excluded[column]}
            )
        return self._upserts[table, column]

    def scrub(self) -> None:
        """Deleted rows linger in SQLite's log until it is emptied."""
        if self.path:
            with self._writer, self.reading() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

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

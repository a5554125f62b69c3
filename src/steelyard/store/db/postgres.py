"""PostgreSQL: what it spells differently, and how each statement finds its project's schema."""

import os
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from steelyard.core.errors import BadInput, StoreError
from steelyard.store.db import folder
from steelyard.store.db.connection import MOST_ROWS, Busy, Connection, P, Place, Row
from steelyard.store.db.pool import OPTIONS, SESSIONS, Session

__all__ = ["SESSIONS", "Postgres"]

FEWEST_TO_COPY = 16
STREAMED_ROWS = 512
VACUUM_BYTES, VACUUM_SHARE = 256 << 10, 0.05
"""A table is vacuumed after so much is deleted, for at most this share of a connection's time."""

_make_private_once = cache(folder.make_private)


def address(url: str) -> str:
    scheme, _, rest = url.partition("://")
    if scheme.partition("+")[0] not in ("postgres", "postgresql"):
        raise BadInput("STEELYARD_DATABASE_URL must begin with postgresql://.")
    return f"postgresql://{rest}"


def search_path(location: Place) -> str:
    return f'"{location.schema}"' if location.schema else "DEFAULT"


class Postgres(Connection[P]):
    """A pooler may give each transaction another session. So behind one, every transaction sets
    the search path for itself alone, and a statement outside a transaction counts as one.
    """

    clock = "CAST(extract(epoch FROM clock_timestamp()) AS DOUBLE PRECISION)"
    _failure = psycopg.Error
    _types = {"key": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "bytes": "BYTEA"}
    _begin = "BEGIN"

    def __init__(self, location: P) -> None:
        self.location, self._url = location, address(location.url or "")
        _make_private_once(location.root)  # it holds the cache
        self._holding = 0
        """Locks and cursors, which must not pass to the connection's next user."""
        self._vacated: Counter[str] = Counter()
        self._next_vacuum = 0.0
        try:
            self._pool, session = SESSIONS.take(self._url, search_path(location))
        except psycopg.ProgrammingError:  # its message would repeat the password
            raise BadInput("STEELYARD_DATABASE_URL is not a valid PostgreSQL URL.") from None
        except psycopg.Error as error:
            raise self._failed(error) from None
        self._session: Session | None = session
        self.pooled = not session.direct

    def parameters(self) -> dict[str, Any]:
        """The options that it was opened with, and the database's name, which may be a default."""
        return {**OPTIONS, **conninfo_to_dict(self._url, dbname=self._connection.info.dbname)}

    @property
    def _connection(self) -> Session:
        if self._session is None:
            raise psycopg.OperationalError("the connection is closed")
        return self._session

    def close(self) -> None:
        session, self._session = self._session, None
        if session is None:
            return
        if self._holding or session.info.transaction_status != TransactionStatus.IDLE:
            session.close()
        self._pool.give_back(session)

    def begin_snapshot(self) -> None:
        begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        self._without_path(f"{begin}; SET LOCAL search_path TO {search_path(self.location)}")
        self.query("SELECT max(version) FROM formats")

    def erase_old_values(self, columns: Sequence[tuple[str, str]]) -> None:
        """Its write-ahead log keeps them until the server writes over those segments."""
        kind = "SELECT format_type(atttypid, NULL) FROM pg_attribute WHERE attrelid = ?::regclass"
        for table, column in columns:
            ((type,),) = self.query(f"{kind} AND attname = ?", [table, column])
            # Unlike VACUUM FULL, this rewrite drops rows that an old snapshot could still see.
            self.query(f"ALTER TABLE {table} ALTER {column} TYPE {type} USING {column} || ''")
        # The planner's samples of the column. All but the database's owner just get a warning.
        self._without_path("VACUUM (FULL, SKIP_LOCKED) pg_catalog.pg_statistic")

    def vacated(self, table: str, size: int) -> None:
        self._vacated[table] += size

    def _ended(self) -> None:
        """Autovacuum looks once a minute, in which a run writes and deletes many megabytes."""
        if self._vacated.total() < VACUUM_BYTES or (began := time.monotonic()) < self._next_vacuum:
            return
        schema = f'"{self.location.schema}".' if self.location.schema else ""
        tables, self._vacated = ", ".join(schema + table for table in self._vacated), Counter()
        with suppress(StoreError):  # the rows are committed, and autovacuum will come
            self._without_path(f"VACUUM (SKIP_LOCKED, TRUNCATE false) {tables}")
        self._next_vacuum = began + (time.monotonic() - began) / VACUUM_SHARE

    def _without_path(self, sql: str) -> None:
        """For what no other statement may precede in its transaction."""
        try:
            self._connection.execute(sql, prepare=False)
        except psycopg.Error as error:
            raise self._failed(error) from None

    def stream(self, sql: str, parameters: Sequence[Any]) -> Iterator[Row]:
        """The rows wait on the server, and the connection is free for queries between them."""
        name = f"rows_{os.urandom(4).hex()}"
        try:
            with self._held(), self._connection.cursor(name, withhold=True) as cursor:
                cursor.itersize = STREAMED_ROWS
                with self._in_schema():
                    cursor.execute(self._native(sql), parameters)
                yield from cursor
        except psycopg.Error as error:
            raise self._failed(error) from None

    def insert(
        self, into: str, rows: Sequence[Row], then: str = "", most: int = MOST_ROWS
    ) -> list[Row]:
        if then or len(rows) < FEWEST_TO_COPY:
            return super().insert(into, rows, then, most)
        try:
            with (
                self._in_schema(),
                self._connection.cursor().copy(f"COPY {into} FROM STDIN") as copy,
            ):
                for row in rows:
                    copy.write_row(row)
        except psycopg.Error as error:
            raise self._failed(error) from None
        return []

    def among(
        self, sql: str, given: Sequence[Any], values: Collection[int] | Collection[str]
    ) -> tuple[str, list[Any]]:
        """The statistics never know a new run, so for IN the planner would read all of its rows.

        OFFSET keeps the subquery from being merged into a join, which it could plan as badly.
        """
        if not (values and sql.lstrip().startswith("SELECT")):
            return f"{sql} = ANY(?)", [*given, [*values]]
        distinct = [*dict.fromkeys(values)]
        kind = "TEXT" if isinstance(distinct[0], str) else "BIGINT"
        # psycopg would adapt a list in Python, an element at a time.
        listed = distinct if kind == "TEXT" else f"{{{','.join(map(str, distinct))}}}"
        wanted = f"unnest(CAST(? AS {kind}[])) AS wanted"
        found = f"LATERAL ({sql} = wanted OFFSET 0) AS found"
        return f"SELECT found.* FROM {wanted}, {found}", [listed, *given]

    @contextmanager
    def lock(self, name: str, *, wait: bool, shared: bool = False) -> Iterator[None]:
        key = [f"{self.location.project}/{name}"]  # advisory locks span the schemas
        on = f"{'_shared' * shared}(hashtextextended(?, 0))"
        if self.query(f"SELECT pg_{'try_' * (not wait)}advisory_lock{on}", key)[0][0] is False:
            raise Busy
        self._holding += 1
        try:
            yield
        finally:
            self.query(f"SELECT pg_advisory_unlock{on}", key)
            self._holding -= 1

    def _execute(self, sql: str, parameters: Sequence[Any]) -> Any:
        if not self._lacks_path():
            return super()._execute(sql, parameters)
        with self._connection.pipeline():  # one transaction, and one round trip
            self._set_path()
            return super()._execute(sql, parameters)

    @contextmanager
    def _in_schema(self) -> Iterator[None]:
        """For cursors and COPY, which a pipeline does not take."""
        if not self._lacks_path():
            yield
            return
        with self._connection.transaction():
            self._set_path()
            yield

    def _lacks_path(self) -> bool:
        return self.pooled and self._connection.info.transaction_status == TransactionStatus.IDLE

    def _set_path(self) -> None:
        """Until the transaction ends. NULL is the default path."""
        path = self.location.schema and search_path(self.location)
        self._connection.execute("SELECT set_config('search_path', %s, true)", [path])

    @contextmanager
    def _held(self) -> Iterator[None]:
        self._holding += 1
        try:
            yield
        finally:
            self._holding -= 1

    def _native(self, sql: str) -> str:
        return sql.replace("?", "%s")

    def _configure(self) -> None:
        if self.location.schema:
            self.query(f'CREATE SCHEMA IF NOT EXISTS "{self.location.schema}"')

    def _has_tables(self) -> bool:
        return self.query("SELECT to_regclass('formats')")[0][0] is not None

    def _name(self) -> str:
        return "The PostgreSQL workspace"

"""PostgreSQL: what it spells differently, and connections that are used again."""

import atexit
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from steelyard.core.errors import BadInput
from steelyard.store.database import Busy, Database, Location, Row

CONNECT_TIMEOUT = 10
"""Seconds, unless the URL has a `connect_timeout`."""
MOST_IDLE = 6
FEWEST_TO_COPY = 16
STREAMED_ROWS = 512


class Sessions:
    """This process's idle connections. Unlike a pool it never makes a caller wait, since a use
    case may hold several at once; the threads that there are bound how many are open.
    """

    def __init__(self) -> None:
        self.name = "steelyard"
        """As the server lists them. A worker's are found by it, and ended, if it freezes."""
        self._idle: list[tuple[str, psycopg.Connection[Row]]] = []
        self._lock = threading.Lock()
        atexit.register(self.close)

    def take(self, url: str, schema: str | None) -> psycopg.Connection[Row]:
        while idle := self._pop(url):
            with suppress(psycopg.Error):  # the server has ended it since
                return self._enter(idle, schema)
        given = psycopg.conninfo.conninfo_to_dict(url)
        options: dict[str, Any] = {"connect_timeout": CONNECT_TIMEOUT, **given}
        return self._enter(psycopg.connect(autocommit=True, **options), schema)

    def give_back(self, url: str, connection: psycopg.Connection[Row]) -> None:
        with self._lock:
            self._idle.append((url, connection))
            surplus, self._idle = self._idle[:-MOST_IDLE], self._idle[-MOST_IDLE:]
        for _, oldest in surplus:
            oldest.close()

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop()[1].close()

    def _pop(self, url: str) -> psycopg.Connection[Row] | None:
        with self._lock:
            places = [place for place, (to, _) in enumerate(self._idle) if to == url]
            return self._idle.pop(places[-1])[1] if places else None

    def _enter(
        self, connection: psycopg.Connection[Row], schema: str | None
    ) -> psycopg.Connection[Row]:
        path = f'"{schema}"' if schema else "DEFAULT"
        try:
            connection.execute(f"SET search_path TO {path}; SET application_name TO '{self.name}'")
        except BaseException:
            connection.close()
            raise
        return connection


SESSIONS = Sessions()


def address(url: str) -> str:
    scheme, _, rest = url.partition("://")
    if scheme.partition("+")[0] not in ("postgres", "postgresql"):
        raise BadInput("STEELYARD_DATABASE_URL must begin with postgresql://.")
    return f"postgresql://{rest}"


class Postgres(Database):
    clock = "CAST(extract(epoch FROM clock_timestamp()) AS DOUBLE PRECISION)"
    _failure = psycopg.Error
    _types = {"key": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "bytes": "BYTEA"}
    _begin = "BEGIN"

    def __init__(self, location: Location) -> None:
        self.location, self._url = location, address(location.url or "")
        self._holding = 0
        """Locks and cursors, which must not pass to the connection's next user."""
        try:
            self._session: psycopg.Connection[Row] | None = SESSIONS.take(
                self._url, location.schema
            )
        except psycopg.ProgrammingError:  # its message would repeat the password
            raise BadInput("STEELYARD_DATABASE_URL is not a valid PostgreSQL URL.") from None
        except psycopg.Error as error:
            raise self._failed(error) from None

    def parameters(self) -> dict[str, Any]:
        """What the URL says, and the database's name, which it may leave to a default."""
        return conninfo_to_dict(self._url, dbname=self._connection.info.dbname)

    @property
    def _connection(self) -> psycopg.Connection[Row]:
        if self._session is None:
            raise psycopg.OperationalError("the connection is closed")
        return self._session

    def close(self) -> None:
        session, self._session = self._session, None
        if session is None:
            return
        if self._holding or session.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            session.close()
        else:
            SESSIONS.give_back(self._url, session)

    def stream(self, sql: str, parameters: Sequence[Any]) -> Iterator[Row]:
        """The rows wait on the server, and the connection is free for queries between them."""
        name = f"rows_{os.urandom(4).hex()}"
        try:
            with self._held(), self._connection.cursor(name, withhold=True) as cursor:
                cursor.itersize = STREAMED_ROWS
                yield from cursor.execute(self._native(sql), parameters)
        except psycopg.Error as error:
            raise self._failed(error) from None

    def insert(self, into: str, rows: Sequence[Row], then: str = "") -> list[Row]:
        if then or len(rows) < FEWEST_TO_COPY:
            return super().insert(into, rows, then)
        try:
            with self._connection.cursor().copy(f"COPY {into} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        except psycopg.Error as error:
            raise self._failed(error) from None
        return []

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

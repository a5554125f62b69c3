"""This process's connections to PostgreSQL, and whether a pooler on the way can serve them."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from steelyard.core.errors import BadInput
from steelyard.store.db.connection import Row

OPTIONS = {
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}
"""Unless the URL has its own. A connection to a machine that has gone silent fails after a minute,
where the system would wait for 15 minutes or 2 hours.
"""
_PROBE_CLIENT = """
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3
"""
"""So that PostgreSQL frees the locks of a client that has gone silent."""
LONGEST_WAIT = 60
"""Seconds for a connection, when an attempt neither fails nor ends: a pooler has none free."""
MOST_CONNECTIONS = 10_000
"""No limit of our own: a use case may hold several, so callers who waited could deadlock."""
MOST_DATABASES = 4
PROBES = 8
_NAME = "steelyard-pool"

# The caller is given each failure, so the pool need not report it too.
_log = logging.getLogger("psycopg.pool")
_log.addHandler(logging.NullHandler())
_log.addFilter(lambda record: not (record.threadName or "").startswith(_NAME))


class Session(psycopg.Connection[Row]):
    direct: bool
    """No pooler stands between it and the server, so no other client can share its settings."""

    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        """The pool connects on a thread of its own, and would keep the cause of a failure there."""
        failed: Callable[[psycopg.Error], None] = options.pop("failed")
        session = None
        try:
            session = super().connect(conninfo, **options)
            # A pooler makes up the process id that it tells its client.
            session.direct = session.server_process() == session.info.backend_pid
            if session.direct:
                session.execute(_PROBE_CLIENT, prepare=False)
        except psycopg.Error as error:
            if session:
                session.close()
            failed(error)
            raise
        if not session.direct:
            session.prepare_threshold = None  # another client's statement could have the same name
        return session

    def server_process(self) -> int:
        process: int = self.execute("SELECT pg_backend_pid()", prepare=False).fetchall()[0][0]
        return process


class Pool:
    def __init__(self, url: str) -> None:
        options = {**OPTIONS, **conninfo_to_dict(url)}
        self._failure: psycopg.Error | None = None
        self._checked = False
        self._pool = ConnectionPool(
            connection_class=Session,
            kwargs=options | {"autocommit": True, "failed": self._failed},
            name=_NAME,
            min_size=0,
            max_size=MOST_CONNECTIONS,
            max_idle=5,
            reconnect_timeout=0,
            num_workers=2,
            open=True,
        )

    def take(self, settings: Callable[[Session], str]) -> Session:
        """`settings` gives SQL to run first, which also shows that the connection is alive."""
        try:
            session = self._prepared(self._next(), settings)
        except _Ended:  # and so have the other idle ones, if the server was restarted
            self._pool.drain()
            session = self._prepared(self._next(), settings)
        if not self._checked:
            try:
                self._require_own_sessions(session, settings)
            except BaseException:
                self.give_back(session)
                raise
            self._checked = True
            self._pool.resize(1, MOST_CONNECTIONS)
        return session

    def give_back(self, session: Session) -> None:
        """One that was closed is replaced."""
        self._pool.putconn(session)

    def close(self) -> None:
        self._pool.close(timeout=1)

    def _failed(self, error: psycopg.Error) -> None:
        self._failure = error

    def _next(self) -> Session:
        earlier, deadline = self._failure, time.monotonic() + LONGEST_WAIT
        while time.monotonic() < deadline:
            with suppress(PoolTimeout):
                return self._pool.getconn(timeout=0.05)
            if self._failure is not earlier:
                raise psycopg.OperationalError(str(self._failure))
        raise psycopg.OperationalError(
            f"no connection came free in {LONGEST_WAIT} seconds. Raise the pooler's pool size."
        )

    def _prepared(self, session: Session, settings: Callable[[Session], str]) -> Session:
        try:
            session.execute(settings(session), prepare=False)
        except BaseException as error:
            session.close()
            self.give_back(session)
            if isinstance(error, psycopg.Error):
                raise _Ended(str(error)) from None
            raise
        return session

    def _require_own_sessions(self, first: Session, settings: Callable[[Session], str]) -> None:
        """Each of two connections must keep one server process, which the other never gets."""
        if first.direct:
            return
        second = self._prepared(self._next(), settings)
        try:
            turns = (first, first, second, second) * PROBES
            seen = {(session is first, session.server_process()) for session in turns}
        finally:
            self.give_back(second)
        if len(seen) != 2 or len({process for _, process in seen}) != 2:
            raise BadInput(
                "The PostgreSQL URL leads to a pooler in transaction or statement mode. Runs and"
                " workers hold session locks, which such a pooler hands to other clients. Use the"
                " database's direct address, or a pooler in session mode."
            )


class _Ended(psycopg.OperationalError):
    """The server has ended an idle connection."""


class Sessions:
    """A pool for each of the databases that were used last."""

    def __init__(self) -> None:
        self.name = "steelyard"
        """As the server lists them. A worker's are found by it, and ended, if it freezes."""
        self._pools: dict[str, Pool] = {}
        self._inherited: list[Pool] = []
        self._lock = threading.Lock()
        atexit.register(self.close)
        os.register_at_fork(after_in_child=self._leave_to_parent)

    def take(self, url: str, search_path: str) -> tuple[Pool, Session]:
        """Only a direct connection is given the search path. A pooler could hand it on."""

        def settings(session: Session) -> str:
            named = f"SET application_name TO '{self.name}'"
            return f"{named}; SET search_path TO {search_path}" if session.direct else named

        while True:
            with suppress(PoolClosed):  # by another thread, just now
                return (pool := self._pool(url)), pool.take(settings)

    def close(self) -> None:
        with self._lock:
            while self._pools:
                self._pools.popitem()[1].close()

    def _pool(self, url: str) -> Pool:
        with self._lock:
            self._pools[url] = self._pools.pop(url) if url in self._pools else Pool(url)
            if len(self._pools) > MOST_DATABASES:
                self._pools.pop(next(iter(self._pools))).close()
            return self._pools[url]

    def _leave_to_parent(self) -> None:
        """A forked process must neither use its parent's connections nor close them."""
        self._inherited += self._pools.values()
        self._pools, self._lock = {}, threading.Lock()


SESSIONS = Sessions()

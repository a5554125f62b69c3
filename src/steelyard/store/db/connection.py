"""A connection to the workspace. With postgres.py, all that differs between the two databases."""

import asyncio
import os
import re
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from itertools import chain
from pathlib import Path
from threading import Thread
from typing import Any, Generic, Protocol, Self, TypeVar

from filelock import FileLock, Timeout
from msgspec import Struct, json

from steelyard.core.errors import BadInput, StoreError
from steelyard.store.db import folder
from steelyard.store.migrations.scripts import MIGRATIONS, TEAM_MIGRATIONS

Row = tuple[Any, ...]
DEFAULT, TEAM = "default", "(team)"
MOST_ROWS = 2048
"""In one statement. Both databases take 32,000 parameters or more."""
FEW_ROWS = 32
"""So many always go in one statement, since live calls wait for such commits."""


def scripts_of(project: str) -> tuple[str, ...]:
    return TEAM_MIGRATIONS if project == TEAM else MIGRATIONS


class Lease(Protocol):
    """A worker's right to the work in hand, which it can lose at any moment."""

    def fence(self, db: "Connection[Any]") -> None:
        """Begins each transaction. Raises if the work is another's, or holds it until the end."""

    async def confirm(self) -> None:
        """Precedes each paid call. Waits while in doubt, and raises `Stop` to forbid it."""

    def interrupting(self, task: asyncio.Task[Any]) -> AbstractContextManager[None]:
        """Cancel the task if the work is cancelled or lost meanwhile."""


LEASE: ContextVar[Lease | None] = ContextVar("lease", default=None)
"""Set for all that a worker does in a job's name, so that no use case need pass it on."""


class Busy(Exception):
    """Another process holds the lock."""


class Place(Struct, frozen=True):
    """One project's workspace. Projects share no table, so no query can cross from one to another.

    The default project is the workspace itself. Each other one has a folder, and on PostgreSQL a
    schema. So does the team: its accounts, and all else that belongs to no one project.

    `Location` adds the opening, which needs the drivers and upgrades that are built on this.
    """

    root: Path
    url: str | None = None
    project: str = DEFAULT

    @classmethod
    def find(cls, home: str | os.PathLike[str] | None = None, url: str | None = None) -> Self:
        if home is None:
            home = os.environ.get("STEELYARD_HOME") or ".steelyard"
            url = url or os.environ.get("STEELYARD_DATABASE_URL") or None
        return cls(Path(home).expanduser().absolute(), url)

    @property
    def home(self) -> Path:
        if self.project == TEAM:
            return self.root / "team"
        return self.root if self.project == DEFAULT else self.root / "projects" / self.project

    @property
    def schema(self) -> str | None:
        if self.project == TEAM:
            return "steelyard_team"
        return None if self.project == DEFAULT else f"steelyard_project_{self.project}"

    @property
    def team(self) -> Self:
        return type(self)(self.root, self.url, TEAM)

    def of_project(self, name: str) -> Self:
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name):
            raise BadInput(
                f"{name[:60]!r} cannot name a project. Use up to 40 small letters, digits, - and _."
            )
        return type(self)(self.root, self.url, name)

    def exists(self) -> bool:
        if self.url:
            return True
        folder.finish_restoring(self.root)
        return (self.home / folder.DATABASE).exists()

    def open(self) -> "Connection[Self]":
        """In whatever format it has. All but an upgrade use `connect`."""
        raise NotImplementedError

    def connect(self) -> "Connection[Self]":
        """Upgraded to today's format."""
        raise NotImplementedError


P = TypeVar("P", bound=Place)


class Connection(Generic[P]):
    """One connection, for one thread at a time. Queries mark their parameters with `?`."""

    location: P
    clock: str
    """SQL for the time, in seconds since 1970."""
    pooled = False
    """A connection pooler stands between this process and the server."""
    _connection: Any
    _failure: type[Exception]
    _types: dict[str, str]
    _begin: str
    _insert = "INSERT INTO"
    _depth = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        try:
            cursor = self._execute(sql, parameters)
            return cursor.fetchall() if cursor.description else []
        except self._failure as error:
            raise self._failed(error) from None

    def stream(self, sql: str, parameters: Sequence[Any]) -> Iterator[Row]:
        try:
            yield from self._execute(sql, parameters)
        except self._failure as error:
            raise self._failed(error) from None

    def insert(
        self, into: str, rows: Sequence[Row], then: str = "", most: int = MOST_ROWS
    ) -> list[Row]:
        """Many rows a statement, which spares a round trip or a lock handoff for each."""
        returned: list[Row] = []
        done = 0
        while done < len(rows):
            # Few distinct sizes, so that the statements stay compiled.
            left = len(rows) - done
            size = left if left <= FEW_ROWS else min(most, 1 << left.bit_length() - 1)
            values = ",".join([f"({marks(rows[0])})"] * size)
            parameters = list(chain.from_iterable(rows[done : done + size]))
            returned += self.query(f"{self._insert} {into} VALUES {values} {then}", parameters)
            done += size
        return returned

    def among(
        self, sql: str, given: Sequence[Any], values: Collection[int] | Collection[str]
    ) -> tuple[str, list[Any]]:
        """A statement and its parameters, which look up any number of values in an index.

        `sql` ends with the column that holds them. An ORDER BY of its results may follow.
        """
        return f"{sql} IN (SELECT value FROM json_each(?))", [
            *given,
            json.encode([*values]).decode(),
        ]

    @contextmanager
    def transaction(self, *, keep: bool = True) -> Iterator[None]:
        """All or nothing; without `keep`, nothing. One inside another is part of the outer."""
        self._depth += 1
        try:
            if self._depth == 1:
                self.query(self._begin)
                if lease := LEASE.get():
                    lease.fence(self)
            yield
            if self._depth == 1:
                self.query("COMMIT" if keep else "ROLLBACK")
                self._ended()
        except BaseException:
            if self._depth == 1:
                with suppress(self._failure):  # a lost connection has rolled back already
                    self._connection.rollback()
            raise
        finally:
            self._depth -= 1

    def large_transaction(self) -> AbstractContextManager[None]:
        """One of many megabytes, after which there is more to write."""
        return self.transaction()

    def begin_snapshot(self) -> None:
        """Until it is closed, it reads the rows as they are now."""
        self.query("BEGIN")
        self.query("SELECT max(version) FROM formats")

    def lock(self, name: str, *, wait: bool, shared: bool = False) -> AbstractContextManager[None]:
        """Held across processes, and freed if the holder dies. Raises `Busy` unless it may wait.

        On PostgreSQL several may hold it `shared`. SQLite has no use for that.
        """
        raise NotImplementedError

    def erase_old_values(self, columns: Sequence[tuple[str, str]]) -> None:
        """Remove from the files what each (table, column) held in replaced and deleted rows."""
        raise NotImplementedError

    def erase_on_delete(self) -> None:
        """From now on, leave nothing of deleted rows in SQLite's free pages."""

    def cache_little(self) -> None:
        """For a connection that mostly appends, and so seldom needs a page again."""

    def vacated(self, table: str, size: int) -> None:
        """This transaction deleted so many bytes, and new rows should take their room.

        SQLite needs no telling.
        """

    def migrate(self) -> None:
        scripts = scripts_of(self.location.project)
        with self.lock("format", wait=True):
            version = self.format()
            if version > len(scripts):
                raise BadInput(
                    f"{self._name()} has format {version}, and this Steelyard knows up to"
                    f" {len(scripts)}. Upgrade Steelyard; the workspace is untouched."
                )
            self._configure()
            with self.transaction():
                for number, script in enumerate(scripts[version:], version + 1):
                    for statement in script.format(**self._types).split(";")[:-1]:
                        self.query(statement)
                    self.query("INSERT INTO formats VALUES (?)", [number])

    def format(self) -> int:
        return self.query("SELECT max(version) FROM formats")[0][0] if self._has_tables() else 0

    def _failed(self, error: Exception) -> StoreError:
        return StoreError(f"{self._name()} cannot be used: {str(error).strip()}")

    def _execute(self, sql: str, parameters: Sequence[Any]) -> Any:
        return self._connection.execute(self._native(sql), parameters)

    def _native(self, sql: str) -> str:
        return sql

    def _ended(self) -> None:
        """Follows each transaction that raised nothing."""

    def _configure(self) -> None:
        """Settings that a new database keeps."""

    def _has_tables(self) -> bool:
        raise NotImplementedError

    def _name(self) -> str:
        raise NotImplementedError


def marks(values: Sequence[Any]) -> str:
    return ",".join("?" * len(values))


class Sqlite(Connection[P]):
    clock = "((julianday('now') - 2440587.5) * 86400)"
    _failure = sqlite3.Error
    _types = {"key": "INTEGER PRIMARY KEY", "bytes": "BLOB"}
    _begin = "BEGIN IMMEDIATE"
    # A failure undoes the whole transaction, so a statement need not journal the pages it touches.
    _insert = "INSERT OR FAIL INTO"
    _checkpoint: Thread | None = None

    def __init__(self, location: P) -> None:
        self.location = location
        file = location.home / folder.DATABASE
        folder.finish_restoring(location.root)
        try:
            if not (location.home / "locks").exists():
                folder.make(location.root)
                location.home.mkdir(0o700, parents=True, exist_ok=True)
                (location.home / "locks").mkdir(0o700, exist_ok=True)
            self._connection = sqlite3.connect(
                file,
                timeout=600,
                isolation_level=None,
                check_same_thread=False,
                cached_statements=256,
            )
            if file.stat().st_mode & 0o077:  # SQLite gives its log the same mode
                folder.make_private(location.root)
        except (OSError, sqlite3.Error) as error:
            raise self._failed(error) from None
        try:
            self.query("PRAGMA synchronous = FULL")  # a commit survives a power cut too
            self.query("PRAGMA cache_size = 2048")  # pages: 32 MB
            self.query("PRAGMA journal_size_limit = 67108864")
        except StoreError:
            self.close()
            raise

    def close(self) -> None:
        if self._checkpoint:
            self._checkpoint.join()
        super().close()

    @contextmanager
    def large_transaction(self) -> Iterator[None]:
        """It is as durable. Only the copy from the log to the database is left to a thread."""

        def checkpoint() -> None:
            with suppress(StoreError), Sqlite(self.location) as other:  # or a later commit does it
                other.query("PRAGMA wal_checkpoint(PASSIVE)")

        ((pages,),) = self.query("PRAGMA wal_autocheckpoint")
        self.query("PRAGMA wal_autocheckpoint = 0")
        try:
            with self.transaction():
                yield
        finally:
            self.query(f"PRAGMA wal_autocheckpoint = {pages}")
        self.query("PRAGMA shrink_memory")
        self._checkpoint = Thread(target=checkpoint, name="steelyard-checkpoint")
        self._checkpoint.start()

    @contextmanager
    def lock(self, name: str, *, wait: bool, shared: bool = False) -> Iterator[None]:
        lock = FileLock(self.location.home / "locks" / name, thread_local=False)
        try:
            lock.acquire(blocking=wait)
        except Timeout:
            raise Busy from None
        try:
            yield
        finally:
            lock.release()

    def erase_old_values(self, columns: Sequence[tuple[str, str]]) -> None:
        self.query("VACUUM")
        if self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise self._failed(Exception("another process keeps reading it. Stop that one."))

    def cache_little(self) -> None:
        self.query("PRAGMA cache_size = 256")

    def erase_on_delete(self) -> None:
        self.query("PRAGMA secure_delete = ON")

    def _failed(self, error: Exception) -> StoreError:
        """SQLite calls a full disk an I/O error, if it is a file beside the database that grew."""
        from shutil import disk_usage

        with suppress(OSError):
            if disk_usage(self.location.home).free < 1 << 20:
                cure = "Free some space; what was stored is safe, and --resume goes on from it."
                return super()._failed(Exception(f"its disk is full. {cure}"))
        return super()._failed(error)

    def _configure(self) -> None:
        self.query("PRAGMA page_size = 16384")
        self.query("PRAGMA journal_mode = WAL")

    def _has_tables(self) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = 'formats'"))

    def _name(self) -> str:
        return f"The workspace {self.location.home}"

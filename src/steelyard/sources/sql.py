"""Cases from a table or a query, through SQLAlchemy."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec

from steelyard.clients.http import credentials
from steelyard.core.errors import BadInput, closest
from steelyard.core.plugins import Host
from steelyard.core.values import Case, excerpt
from steelyard.formats.typed import textual
from steelyard.sources.base import RowSource
from steelyard.sources.cells import typed_cell
from steelyard.sources.datafile import MAX_ROW, ROW_TOO_LONG
from steelyard.sources.values import Row, plain

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

_BATCH = 256
_READ_ONLY = {
    "sqlite": "PRAGMA query_only = ON",
    "postgresql": "SET TRANSACTION READ ONLY",
    "mysql": "START TRANSACTION READ ONLY",
    "mariadb": "START TRANSACTION READ ONLY",
    "oracle": "SET TRANSACTION READ ONLY",
}


class Sql(RowSource):
    """The rows are streamed, in a transaction that is never committed.

    A SQLite path is relative to the YAML file. A table is read in the order of its primary key.
    Dates, times, decimals and UUIDs become text. Streaming needs a driver with server-side cursors.

    | Database | Read-only by | `timeout` applies to |
    |---|---|---|
    | SQLite | `mode=ro` and `query_only` | Each row |
    | PostgreSQL | A read-only transaction | Connecting, and each fetch |
    | MySQL, MariaDB, Oracle | A read-only transaction | Nothing |
    | Any other, such as MaxCompute | Nothing: use a read-only account | Nothing |
    """

    url: str | None = None
    """A SQLAlchemy URL. A database other than SQLite or PostgreSQL needs its driver."""
    url_env: str | None = None
    """In place of `url`: the environment variable that holds it."""
    table: str | None = None
    """A table, or schema.table."""
    query: str | None = None
    """In place of `table`: a query."""
    json: list[str] = []
    """Text columns that hold JSON."""

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        if (self.table is None) == (self.query is None):
            raise BadInput("give either a table or a query.", "table")
        if (self.url is None) == (self.url_env is None):
            raise BadInput("give either url, or url_env to name a variable that holds it.", "url")
        self._url = self._address()

    def cases(self) -> Iterator[tuple[int, Case]]:
        return self.reader().read(self._rows(), self.place)

    def place(self, line: int) -> str:
        return f"row {line} of {self.table or 'the query'}"

    def _address(self) -> "URL":
        host = self._host
        if self.url_env is not None:
            url = _parsed(credentials.secret(host, self.url_env, ("url_env",)))
            if url.password:
                host.hide(url.password, "password")
        else:
            typed = _parsed(credentials.ENV.sub("", self.url or ""))
            named = (key for key, value in typed.query.items() if value)
            if typed.password or any(map(credentials.is_credential, named)):
                raise BadInput(
                    "this URL holds a credential. Write ${env:NAME} in its place, or use url_env.",
                    "url",
                )
            url = _parsed(
                credentials.ENV.sub(
                    lambda found: credentials.escape(credentials.secret(host, found[1], ("url",))),
                    self.url or "",
                )
            )
        if url.get_backend_name() == "sqlite" and url.database and "uri" not in url.query:
            path = (host.folder / url.database).absolute()
            if not path.is_file():  # SQLite would make an empty one
                raise BadInput(f"there is no database file {url.database}.", "url")
            options = {**url.query, "mode": "ro", "uri": "true"}
            return url.set(database=f"file:{quote(str(path))}", query=options)
        return url.set(drivername="postgresql") if url.drivername == "postgres" else url

    def _rows(self) -> Iterator[tuple[int, Row]]:
        with self._connection() as connection:
            self._renew()
            streaming = connection.execution_options(yield_per=_BATCH, no_parameters=True)
            with streaming.exec_driver_sql(self.query or self._select(connection)) as result:
                if not result.returns_rows:
                    raise BadInput("the query returns no rows. Write a SELECT.", "query")
                names = self._checked(list(result.keys()))
                for line, values in enumerate(result, 1):
                    try:
                        yield line, self._row(dict(zip(names, values, strict=True)))
                    except BadInput as error:
                        raise BadInput(f"{self.place(line)}: {error}") from None
                    self._renew()

    def _renew(self) -> None:
        self._deadline = time.monotonic() + self._host.timeout

    @contextmanager
    def _connection(self) -> Iterator["Connection"]:
        from sqlalchemy import NullPool, create_engine, exc

        backend, timeout = self._url.get_backend_name(), self._host.timeout
        waits = {"postgresql": {"connect_timeout": max(2, int(timeout))}}
        known = self._url.drivername in ("postgresql", "postgresql+psycopg", "postgresql+psycopg2")
        try:
            options = waits[backend] if known else {}
            engine = create_engine(self._url, poolclass=NullPool, connect_args=options)
        except (ImportError, exc.ArgumentError) as error:
            cure = "Install its SQLAlchemy dialect and driver."
            raise BadInput(f"{self._url.drivername} cannot be used ({error}). {cure}") from None
        try:
            with engine.connect() as connection:
                self._renew()
                if backend in _READ_ONLY:
                    connection.exec_driver_sql(_READ_ONLY[backend])
                if backend == "postgresql":
                    connection.exec_driver_sql(f"SET LOCAL statement_timeout = {timeout * 1e3:.0f}")
                elif backend == "sqlite":
                    driver: Any = connection.connection.driver_connection
                    driver.set_progress_handler(lambda: time.monotonic() > self._deadline, 100_000)
                yield connection
        except exc.SQLAlchemyError as error:
            said = " ".join(str(getattr(error, "orig", None) or error).split())
            said = f"no row came within {timeout:g} s" if said == "interrupted" else said
            raise BadInput(f"the database could not be read: {said[:1000]}") from None

    def _select(self, connection: "Connection") -> str:
        """By primary key, so that unchanged rows come in an unchanged order."""
        from sqlalchemy import inspect

        schema, _, name = (self.table or "").rpartition(".")
        catalog = inspect(connection)
        if not catalog.has_table(name, schema or None):
            near = closest(name, catalog.get_table_names(schema or None))
            raise BadInput(f"there is no table {excerpt(self.table)}. {near}", "table")
        quoted = connection.dialect.identifier_preparer.quote
        keys = catalog.get_pk_constraint(name, schema or None)["constrained_columns"]
        order = f" ORDER BY {', '.join(map(quoted, keys))}" if keys else ""
        return f"SELECT * FROM {'.'.join(map(quoted, filter(None, (schema, name))))}{order}"

    def _checked(self, names: list[str]) -> list[str]:
        for name in {name for name in names if names.count(name) > 1}:
            raise BadInput(f"two columns are called {excerpt(name)}. Rename one with AS.", "query")
        for name in self.json:
            if name not in names:
                message = f"no column is called {excerpt(name)}. {closest(name, names)}"
                raise BadInput(message, "json")
        return names

    def _row(self, row: Row) -> Row:
        for name, value in row.items():
            if type(value) is not str:
                row[name] = plain(textual(value), name, 1)
        if len(msgspec.json.encode(row)) > MAX_ROW:
            raise BadInput(ROW_TOO_LONG)
        for name in self.json:
            if isinstance(text := row[name], str):
                row[name] = typed_cell(text) if text.strip() else None
        return row


def _parsed(url: str) -> "URL":
    from sqlalchemy import exc, make_url

    try:
        return make_url(url)
    except (exc.ArgumentError, ValueError):  # its message could repeat the password
        cure = "Write it like postgresql://user:${env:PASSWORD}@host/database."
        raise BadInput(f"this is not a database URL. {cure}", "url") from None

"""A whole workspace as a stream of rows, out of one database and into another."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, partial
from typing import Any

from msgspec import Struct, structs

from steelyard.core.errors import BadInput
from steelyard.store.datasets.cases import BATCH_BYTES
from steelyard.store.db import encryption, folder, layout
from steelyard.store.db.database import TEAM, Database, Location, Row
from steelyard.store.db.layout import Table
from steelyard.store.db.objects import Objects
from steelyard.store.migrations.query_keys import Keys
from steelyard.store.online import changes
from steelyard.store.runs.attachments import streamed

BATCH_ROWS = 512
_FILE_STORE = ("stored_files", "discarded_files")

Visit = Callable[[str], Database]
"""Returns the connection for a part. It is valid until the next call."""


class Rows(Struct, array_like=True):
    part: str
    """A project, or the team."""
    table: str
    columns: list[str]
    rows: list[Row]


@contextmanager
def reading(source: Location, parts: Sequence[str], *, files: bool) -> Iterator[Iterator[Rows]]:
    """The rows as they are now, whatever is written meanwhile.

    With `files`, those in the file store come along as if they had never left the database.
    """
    with _opened(source, parts) as (visit, connections):
        # The team first: a job that is older than its run only repeats finished work.
        for db in connections:
            db.begin_snapshot()
        with closing(_read(visit, parts, files)) as batches:
            yield batches


def _read(visit: Visit, parts: Sequence[str], files: bool) -> Generator[Rows, None, None]:
    for part in parts:
        yield from _read_part(visit(part), part, files)


def _read_part(db: Database, part: str, files: bool) -> Iterator[Rows]:
    for table in layout.tables(part).values():
        if files and table.name in _FILE_STORE:
            continue
        order = f"ORDER BY {table.counter}" if table.counter else ""
        sql = f"SELECT {', '.join(table.columns)} FROM {table.name} {order}"
        with streamed(db, sql, []) as rows:
            inlined = files and table.name == "attachments"
            for batch in _batches(_with_files(db, part, table, rows) if inlined else rows):
                yield Rows(part, table.name, table.columns, batch)


def _with_files(db: Database, part: str, table: Table, rows: Iterable[Row]) -> Iterator[Row]:
    hashes: dict[int, str] = dict(db.query("SELECT attachment, hash FROM stored_files"))
    store = cache(partial(Objects, part))
    for row in rows:
        named = dict(zip(table.columns, row, strict=True))
        if hash := hashes.get(named["key"]):
            named["body"] = store().get(hash, named["name"])
        yield tuple(named.values())


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += sum(len(one) for one in row if isinstance(one, bytes | str))
        if size > BATCH_BYTES or len(batch) == BATCH_ROWS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def decrypted(source: Location, batches: Iterable[Rows]) -> Iterator[Rows]:
    """For `write` to encrypt under another key. A secret whose key is missing stays as it is."""

    def change(_: encryption.Column, value: Any) -> Any:
        with suppress(encryption.KeyMissing):
            return encryption.decrypt(source, value)
        return value

    return (_with_secrets(one, change) for one in batches)


def with_markers(keys: Keys, parts: Sequence[str], batches: Iterable[Rows]) -> Iterator[Rows]:
    """The rows without the keys of format 1's queries, which follow for `write` to encrypt."""
    for one in batches:
        rows = list(keys.marked_rows(one.table, one.columns, one.rows)) if keys else one.rows
        yield structs.replace(one, rows=rows)
    for part in keys.by_project.keys() & parts:
        yield Rows(part, "query_keys", ["name", "value"], list(keys.by_project[part].items()))


def write(destination: Location, parts: Sequence[str], batches: Iterable[Rows]) -> int:
    """All of them or none, into an empty workspace. Returns how many rows there were.

    No secret reaches the database in plain text.
    """

    def change(column: encryption.Column, value: Any) -> Any:
        return encryption.encrypt(destination, value) if column.needs_encrypting(value) else value

    batches = (_with_secrets(one, change) for one in batches)
    encryption.has_key(destination)  # refuses one that is malformed
    _require_empty(destination)
    if destination.url:
        return _fill(destination, parts, batches)
    with folder.restoring(destination.root) as draft:
        count = _fill(Location(draft), parts, batches)
        _require_empty(destination)  # that may have taken long
    return count


def _with_secrets(batch: Rows, change: Callable[[encryption.Column, Any], Any]) -> Rows:
    for column in encryption.columns(batch.part):
        if column.table == batch.table and column.name in batch.columns:
            at = batch.columns.index(column.name)
            rows = [(*r[:at], r[at] and change(column, r[at]), *r[at + 1 :]) for r in batch.rows]
            batch = structs.replace(batch, rows=rows)
    return batch


def _fill(destination: Location, parts: Sequence[str], batches: Iterable[Rows]) -> int:
    count = 0
    with _opened(destination, parts) as (visit, connections), ExitStack() as transactions:
        for db in connections:
            transactions.enter_context(db.transaction())
        for one in batches:
            db, into = visit(one.part), f"{one.table} ({', '.join(one.columns)})"
            if destination.url:
                # The keys are explicit, and a trailing clause forces an INSERT instead of a COPY.
                db.insert(f"{into} OVERRIDING SYSTEM VALUE", one.rows, " ")
            else:
                db.insert(into, one.rows)
            count += len(one.rows)
        for part in parts if destination.url else ():
            _continue_counting(visit(part), part)
        for part in (part for part in parts if part != TEAM):
            changes.note_unsummarized(visit(part))
        if TEAM in parts:
            _forget_workers(visit(TEAM))
    return count


def _require_empty(destination: Location) -> None:
    for part in layout.parts(destination):
        with layout.part(destination, part).connect() as db:
            for name in layout.tables(part):
                if db.query(f"SELECT 1 FROM {name} LIMIT 1"):
                    whose = "the team" if part == TEAM else f"the project {part}"
                    raise BadInput(
                        f"The destination is not empty: {whose} has {name.replace('_', ' ')}."
                        " Name a new folder or a new database. Nothing was changed."
                    )


def _continue_counting(db: Database, part: str) -> None:
    for table in layout.tables(part).values():
        if column := table.counter:
            sequence = f"pg_get_serial_sequence('{table.name}', '{column}')"
            db.query(f"SELECT setval({sequence}, max({column})) FROM {table.name}")


def _forget_workers(db: Database) -> None:
    """Workers and their queues are not copied, so the work that they held is queued again."""
    db.query("DELETE FROM workers")
    db.query("UPDATE job_steps SET worker = NULL, handed = 0")


@contextmanager
def _opened(location: Location, parts: Sequence[str]) -> Iterator[tuple[Visit, list[Database]]]:
    """On PostgreSQL one connection serves every part, so that one transaction covers them all."""
    with ExitStack() as held:
        if not location.url:
            own = {
                part: held.enter_context(layout.part(location, part).connect()) for part in parts
            }
            yield own.__getitem__, list(own.values())
            return
        from steelyard.store.db.postgres import search_path

        for part in parts:
            layout.part(location, part).connect().close()  # brings its tables up to date
        db = held.enter_context(layout.part(location, parts[0]).connect())

        def visit(part: str) -> Database:
            db.query(f"SET LOCAL search_path TO {search_path(layout.part(location, part))}")
            return db

        yield visit, [db]

"""The issues and report files that come with the decision that ends a run.

A file is committed with its decision, and only then moved to the file store, if there is one. So a
store that is down loses nothing.
"""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, cast

from steelyard.core.errors import StoreError
from steelyard.store.db.database import Busy, Database, Row
from steelyard.store.db.folder import FILES_SETTING
from steelyard.store.runs.runs import MEASURED, RunInfo
from steelyard.store.upkeep import upkeep

if TYPE_CHECKING:
    from steelyard.store.db.objects import Objects

Kind = Literal["issue", "file"]
LOCK = "files"
"""Held while the file store changes, since attachments share the objects that are equal."""
_LATEST = "(SELECT max(key) FROM decisions WHERE run = ? AND own = 1)"
WITH_FILES = f"""(
    SELECT max(key) FROM decisions WHERE run = ? AND {MEASURED} AND (own = 1
        OR EXISTS (SELECT 1 FROM attachments WHERE decision = decisions.key AND kind = 'file'))
)"""
"""The decision whose files are the run's: the one that ended it, unless a review changed them."""
_WITH_HASH = "attachments LEFT JOIN stored_files ON attachment = key"


def add(db: Database, run: RunInfo, kind: Kind, named: Iterable[tuple[str, bytes]]) -> None:
    ((decision,),) = db.query(f"SELECT {_LATEST}", [run.key])
    rows = [(decision, kind, name, body) for name, body in named]
    db.insert("attachments (decision, kind, name, body)", rows)


def revise_files(db: Database, run: RunInfo, files: Mapping[str, bytes]) -> None:
    """Attach them to the decision just recorded, if they are not the run's files already."""
    if files != dict(read(db, run, "file")):
        ((decision,),) = db.query("SELECT max(key) FROM decisions WHERE run = ?", [run.key])
        rows = [(decision, "file", name, body) for name, body in files.items()]
        db.insert("attachments (decision, kind, name, body)", rows)


def read(db: Database, run: RunInfo, kind: Kind) -> Iterator[tuple[str, bytes]]:
    decision = WITH_FILES if kind == "file" else _LATEST
    sql = f"SELECT name, body, hash FROM {_WITH_HASH} WHERE decision = {decision} AND kind = ?"
    store = cache(lambda: objects(db))
    with streamed(db, f"{sql} ORDER BY key", [run.key, kind]) as rows:
        for name, body, hash in rows:
            yield name, store().get(hash, name) if hash else body
    if kind == "file":
        upkeep.require_evidence(db, run)


def offload(db: Database, run: RunInfo | None = None, *, wait: bool) -> int:
    """Move files to the file store. Returns how many."""
    if not os.environ.get(FILES_SETTING):
        return 0
    own, keys = (f"AND decision = {_LATEST}", [run.key]) if run else ("", [])
    sql = f"SELECT key FROM {_WITH_HASH} WHERE kind = 'file' AND hash IS NULL {own}"
    with db.lock(LOCK, wait=wait):
        store, waiting = objects(db), db.query(sql, keys)
        for (key,) in waiting:
            hash = store.put(db.query("SELECT body FROM attachments WHERE key = ?", [key])[0][0])
            with db.transaction():
                db.insert("stored_files", [(key, hash)])
                db.query("UPDATE attachments SET body = ? WHERE key = ?", [b"", key])
    return len(waiting)


def try_offload(db: Database, run: RunInfo) -> None:
    """What cannot be moved now stays in the database, until the next upkeep."""
    with suppress(StoreError, Busy):
        offload(db, run, wait=False)


def remove_files(db: Database, run: RunInfo) -> None:
    """Call it in a transaction, with `LOCK` held. Their objects wait for `discard`."""
    own = "kind = 'file' AND decision IN (SELECT key FROM decisions WHERE run = ?)"
    stored = f"attachment IN (SELECT key FROM attachments WHERE {own})"
    hashes = db.query(f"DELETE FROM stored_files WHERE {stored} RETURNING hash", [run.key])
    db.query(f"DELETE FROM attachments WHERE {own}", [run.key])
    db.insert("discarded_files", hashes, "ON CONFLICT DO NOTHING")


def discard(db: Database) -> None:
    """Delete the objects that removed files have left, unless another file is the same."""
    store = cache(lambda: objects(db))
    with db.lock(LOCK, wait=True):
        for row in db.query("SELECT hash FROM discarded_files"):
            if not db.query("SELECT 1 FROM stored_files WHERE hash = ? LIMIT 1", row):
                store().delete(row[0])
            db.query("DELETE FROM discarded_files WHERE hash = ?", row)


def count_files(db: Database) -> tuple[int, int]:
    """How many there are, and how many of those are in the file store."""
    return db.query(f"SELECT count(*), count(hash) FROM {_WITH_HASH} WHERE kind = 'file'")[0]


def fault(db: Database) -> str | None:
    """Why the file store cannot be used, if it cannot."""
    try:
        objects(db).probe()
    except StoreError as error:
        return str(error)
    return None


def streamed(
    db: Database, sql: str, values: Sequence[Any]
) -> AbstractContextManager[Iterator[Row]]:
    """A traceback would otherwise keep the cursor until after its connection has closed."""
    return closing(cast(Generator[Row, None, None], db.stream(sql, values)))


def objects(db: Database) -> "Objects":
    from steelyard.store.db.objects import Objects

    return Objects(db.location.project)

"""Images and PDFs, each stored once, and the snapshots and runs that use them."""

import weakref
from collections.abc import Collection, Iterable
from os import SEEK_END
from tempfile import TemporaryFile
from threading import Lock
from typing import IO

from steelyard.store.db.batches import by_size
from steelyard.store.db.database import Database, Row

FILES = "media (reference, body)"
USES = "media_uses (reference, snapshot, run)"
ONCE = "ON CONFLICT DO NOTHING"

CASES = 0
"""In place of a run: the snapshot's cases use it."""
WAITING = ""
"""In place of a snapshot: a candidate uses it, which is in no dataset yet."""


class Spool:
    """Files on their way into the store. They wait on disk, so that bad input stores nothing."""

    def __init__(self) -> None:
        self.places: dict[str, tuple[int, int]] = {}
        self._file: IO[bytes] | None = None
        self._lock = Lock()

    def add(self, reference: str, data: bytes) -> None:
        with self._lock:
            if self._file is None:
                self._file = TemporaryFile()  # noqa: SIM115 - it lives as long as this object
                weakref.finalize(self, self._file.close)
            if reference not in self.places:
                self.places[reference] = self._file.seek(0, SEEK_END), self._file.write(data)

    def get(self, reference: str) -> bytes | None:
        with self._lock:
            if self._file is None or reference not in self.places:
                return None
            start, size = self.places[reference]
            self._file.seek(start)
            return self._file.read(size)

    def save(self, db: Database, references: Iterable[str], snapshot: str) -> None:
        """Record that the snapshot's cases use these, and store those that wait here."""
        if not (every := sorted(references)):  # sorted, so that no two writers deadlock
            return
        known = set(db.query(*db.among("SELECT reference FROM media WHERE reference", [], every)))
        new = (one for one in every if one in self.places and (one,) not in known)
        for batch in by_size(new, lambda one: self.places[one][1]):
            db.insert(FILES, [(one, self.get(one)) for one in batch], ONCE)
        db.query(*db.among("DELETE FROM media_uses WHERE snapshot = '' AND reference", [], every))
        use(db, [(one, snapshot, CASES) for one in every])

    def save_all(self, db: Database, snapshot: str) -> None:
        """For cases that are in no snapshot yet. The files are as private as that one's."""
        self.save(db, self.places, snapshot)


def put(db: Database, reference: str, data: bytes) -> None:
    db.insert(FILES, [(reference, data)], ONCE)


def use(db: Database, rows: list[Row]) -> None:
    db.insert(USES, rows, ONCE)


def get(db: Database, reference: str) -> bytes | None:
    """Whoever asks must have checked `snapshots`."""
    rows = db.query("SELECT body FROM media WHERE reference = ?", [reference])
    return bytes(rows[0][0]) if rows else None


def read(db: Database, references: Collection[str]) -> dict[str, bytes]:
    sql = "SELECT reference, body FROM media WHERE reference"
    return dict(db.query(*db.among(sql, [], references))) if references else {}


def snapshots(db: Database, reference: str) -> list[str]:
    """Those whose cases, or whose runs' outputs, use it."""
    sql = "SELECT DISTINCT snapshot FROM media_uses WHERE reference = ?"
    return [snapshot for (snapshot,) in db.query(sql, [reference])]


def of_run(db: Database, snapshot: str, run: int) -> dict[str, int]:
    """The size of each file that its cases and outputs use."""
    sql = "SELECT reference FROM media_uses WHERE run IN (?, ?) AND snapshot = ?"
    used = [reference for (reference,) in db.query(sql, [CASES, run, snapshot])]
    sql = "SELECT reference, length(body) FROM media WHERE reference"
    return dict(db.query(*db.among(sql, [], used)))


def share(db: Database, run: int, to: int) -> None:
    """For a run that takes over the outputs of another."""
    select = "SELECT reference, snapshot, CAST(? AS BIGINT) FROM media_uses WHERE run = ?"
    db.query(f"INSERT INTO {USES} {select}", [to, run])


def prune(db: Database, run: int) -> None:
    """Delete the files that only this run's outputs use."""
    rows = db.query("DELETE FROM media_uses WHERE run = ? RETURNING reference", [run])
    unused = "NOT EXISTS (SELECT 1 FROM media_uses WHERE reference = media.reference)"
    sql = f"DELETE FROM media WHERE {unused} AND reference"
    db.query(*db.among(sql, [], [reference for (reference,) in rows]))

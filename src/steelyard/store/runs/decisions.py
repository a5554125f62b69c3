"""Any one of a run's decisions by its number, and the report files that came with the run."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from steelyard.core.errors import NotFound
from steelyard.store.datasets.cases import unpack
from steelyard.store.db.database import Database
from steelyard.store.runs import attachments
from steelyard.store.runs.runs import Brief, RunInfo

_FILES = f"FROM attachments WHERE kind = 'file' AND decision = {attachments.WITH_FILES}"


class Taken(Struct, frozen=True):
    key: int
    brief: Brief
    speaks: bool
    """It ended or revised the run, so it is the official decision until the next that does."""


def taken(db: Database, run: RunInfo) -> list[Taken]:
    """Oldest first."""
    sql = """
        SELECT key, brief, own = 1 OR decision IS NOT NULL
        FROM decisions LEFT JOIN revisions ON decision = key WHERE run = ? ORDER BY key
    """
    return [
        Taken(key, msgspec.json.decode(brief, type=Brief), bool(speaks))
        for key, brief, speaks in db.query(sql, [run.key])
    ]


def numbered(every: Sequence[Taken], run: RunInfo, number: int) -> Taken:
    if not 1 <= number <= len(every):
        raise NotFound(f"The run {run.id} has no decision {number}. Give 1 to {len(every)}.")
    return every[number - 1]


def standing(every: Sequence[Taken]) -> Taken:
    return next(one for one in reversed(every) if one.speaks)


def report(db: Database, decision: int) -> bytes:
    body: bytes = db.query("SELECT report FROM decisions WHERE key = ?", [decision])[0][0]
    return body


def positions(db: Database, decision: int) -> Sequence[int] | None:
    """The cases that it is based on, if early stopping left some out."""
    ((packed,),) = db.query("SELECT positions FROM decisions WHERE key = ?", [decision])
    return unpack(packed) if packed else None


def file_names(db: Database, run: RunInfo, offset: int, limit: int) -> list[str]:
    sql = f"SELECT name {_FILES} ORDER BY key LIMIT ? OFFSET ?"
    return [name for (name,) in db.query(sql, [run.key, limit, offset])]


def file(db: Database, run: RunInfo, name: str) -> bytes | None:
    sql = f"SELECT body, (SELECT hash FROM stored_files WHERE attachment = key) {_FILES}"
    for body, hash in db.query(f"{sql} AND name = ?", [run.key, name.replace("\0", "")]):
        return attachments.objects(db).get(hash, name) if hash else bytes(body)
    return None

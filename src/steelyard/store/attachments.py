"""The issues and report files that come with the decision that ends a run."""

from collections.abc import Iterable, Iterator
from typing import Literal

from steelyard.store.database import Database
from steelyard.store.runs import RunInfo

Kind = Literal["issue", "file"]
_LATEST = "(SELECT max(key) FROM decisions WHERE run = ? AND own = 1)"


def add(db: Database, run: RunInfo, kind: Kind, named: Iterable[tuple[str, bytes]]) -> None:
    ((decision,),) = db.query(f"SELECT {_LATEST}", [run.key])
    rows = [(decision, kind, name, body) for name, body in named]
    db.insert("attachments (decision, kind, name, body)", rows)


def read(db: Database, run: RunInfo, kind: Kind) -> Iterator[tuple[str, bytes]]:
    sql = f"SELECT name, body FROM attachments WHERE decision = {_LATEST} AND kind = ? ORDER BY key"
    return db.stream(sql, [run.key, kind])

"""Spans that have been acknowledged, until their trace is complete."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct

from steelyard.store.db.database import Database, Row


class Arrival(Struct, frozen=True):
    id: str
    heard: int
    due: int
    spans: int
    size: int


class Backlog(Struct, frozen=True):
    arriving: int
    """Traces that are not yet complete."""
    size: int
    """Of their spans, in bytes."""
    unscored: int
    """Verdicts that are still pending."""


def now() -> int:
    return time.time_ns() // 10**6


@contextmanager
def changing(db: Database) -> Iterator[None]:
    """A lock, so that no span or feedback races with the completion of its trace."""
    with db.lock("online", wait=True), db.transaction():
        yield


def backlog(db: Database) -> Backlog:
    ((count, size),) = db.query("SELECT count(*), sum(size) FROM online_inbox")
    ((unscored,),) = db.query("SELECT count(*) FROM online_matches WHERE outcome = 'waiting'")
    return Backlog(count, int(size or 0), unscored)


def arrivals(db: Database, ids: Sequence[str]) -> dict[str, Arrival]:
    rows = db.query(*db.among("SELECT * FROM online_inbox WHERE id", [], ids))
    return {row[0]: Arrival(*row) for row in rows}


def held(db: Database, ids: Sequence[str]) -> set[Row]:
    """The trace and the id of each span that waits."""
    return set(db.query(*db.among("SELECT trace, id FROM online_spans WHERE trace", [], ids)))


def completed(db: Database, ids: Sequence[str]) -> dict[str, set[str]]:
    """The ids of the spans of each trace that is complete."""
    sql = "SELECT id, ids FROM online_traces JOIN online_span_ids ON trace = key WHERE id"
    return {id: set(spans.split()) for id, spans in db.query(*db.among(sql, [], ids))}


def add(db: Database, spans: Sequence[tuple[str, str, bytes]], traces: Sequence[Arrival]) -> None:
    db.insert("online_spans", spans)
    changes = ", ".join(f"{name} = excluded.{name}" for name in Arrival.__struct_fields__[1:])
    rows = [(one.id, one.heard, one.due, one.spans, one.size) for one in traces]
    db.insert("online_inbox", rows, f"ON CONFLICT (id) DO UPDATE SET {changes}")


def due(db: Database, at: int, limit: int) -> list[Arrival]:
    sql = "SELECT * FROM online_inbox WHERE due <= ? ORDER BY due LIMIT ?"
    return [Arrival(*row) for row in db.query(sql, [at, limit])]


def spans(db: Database, ids: Sequence[str]) -> dict[str, list[bytes]]:
    found = defaultdict(list)
    sql = "SELECT trace, body FROM online_spans WHERE trace"
    for trace, body in db.query(*db.among(sql, [], ids)):
        found[trace].append(body)
    return found


def postpone(db: Database, id: str, until: int) -> None:
    db.query("UPDATE online_inbox SET due = ? WHERE id = ?", [until, id])


def remove(db: Database, ids: Sequence[str]) -> None:
    db.query(*db.among("DELETE FROM online_spans WHERE trace", [], ids))
    db.query(*db.among("DELETE FROM online_inbox WHERE id", [], ids))

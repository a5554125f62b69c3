"""The review queue: its items, who has reserved them, and what each reviewer said."""

from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum
from typing import Literal

import msgspec
from msgspec import Struct

from steelyard.core.records import Outcome, Remedy
from steelyard.store.datasets.cases import encode
from steelyard.store.db.database import Database, marks
from steelyard.store.runs import runs
from steelyard.store.runs.runs import RunInfo

Kind = Literal[
    "manual", "disagreement", "abstention", "new_failure_class", "regression", "request", "random"
]
Side = Literal["candidate", "baseline", "confirmation", "baseline_confirmation"]


class Lane(IntEnum):
    """Highest priority first. From `REQUESTED` on, a verdict given elsewhere closes no item."""

    HOLDING = 0
    DOUBTED = 1
    OPTIONAL = 2
    REQUESTED = 3
    RANDOM = 4


class Item(Struct, frozen=True, kw_only=True):
    """One output for human reviewers to grade, in place of one evaluator."""

    id: str
    kind: Kind
    lane: Lane
    run: str
    case: str
    side: Side
    trial: int
    """From 1."""
    evaluator: str
    version: str
    subject: str
    reviewers: int
    scale: tuple[float, float] | None
    judge: Outcome
    judge_score: float | None
    judge_reason: str | None
    objection: str | None


class Record(Struct, frozen=True, kw_only=True):
    """One reviewer's verdict."""

    reviewer: str
    role: str
    turn: Literal["review", "adjudication"]
    entered_by: str
    created: str
    rubric_version: str
    outcome: Literal["pass", "fail"]
    score: float | None
    """From 0 to 10."""
    scores: dict[str, float]
    """As they were given, by dimension."""
    failure: str | None
    reason: str
    changes: Remedy
    corrects: bool = False
    """It replaces this reviewer's earlier record, which is kept."""


_OPEN = f"""(
    NOT EXISTS (SELECT 1 FROM settlements WHERE item = review_items.id)
    AND (lane >= {Lane.REQUESTED:d} OR NOT EXISTS (
        SELECT 1 FROM settlements
        WHERE subject = review_items.subject AND reviewers >= review_items.reviewers
    ))
    OR review_items.id IN (SELECT item FROM reopened_items)
)"""
_PAGE = 200
_decode = msgspec.json.Decoder(Item).decode
_decode_record = msgspec.json.Decoder(Record).decode


def add(db: Database, run: RunInfo, items: Sequence[Item]) -> None:
    rows = [(i.id, run.key, int(i.lane), i.subject, i.reviewers, encode(i)) for i in items]
    into = "review_items (id, run, lane, subject, reviewers, body)"
    db.insert(into, rows, "ON CONFLICT DO NOTHING")


def unfilled(db: Database, run: RunInfo) -> int | None:
    """The key of the run's latest decision, unless its items are in the queue."""
    sql = f"""
        SELECT key FROM decisions WHERE key NOT IN (SELECT decision FROM review_fills)
        AND key = (SELECT max(key) FROM decisions WHERE run = ? AND {runs.MEASURED})
    """
    return next((key for (key,) in db.query(sql, [run.key])), None)


def mark_filled(db: Database, decision: int) -> None:
    db.insert("review_fills (decision)", [(decision,)], "ON CONFLICT DO NOTHING")


def find(
    db: Database, lanes: Sequence[Lane], run: RunInfo | None, *, only_open: bool
) -> Iterator[Item]:
    """By lane and then oldest first, a page at a time."""
    where = f"{'run = ? AND ' * bool(run)}lane = ? AND key > ?{f' AND {_OPEN}' * only_open}"
    sql = f"SELECT key, body FROM review_items WHERE {where} ORDER BY key LIMIT {_PAGE}"
    for lane in lanes:
        after = 0
        while rows := db.query(sql, [*([run.key] if run else []), int(lane), after]):
            yield from (_decode(body) for _, body in rows)
            after = rows[-1][0]


def named(db: Database, id: str) -> list[Item]:
    """The item as each of its runs has it, oldest first."""
    rows = db.query("SELECT body FROM review_items WHERE id = ? ORDER BY key", [id])
    return [_decode(body) for (body,) in rows]


def about(db: Database, subject: str) -> list[Item]:
    rows = db.query("SELECT body FROM review_items WHERE subject = ? ORDER BY key", [subject])
    return [_decode(body) for (body,) in rows]


def is_open(db: Database, item: Item) -> bool:
    return bool(open_among(db, [item.id]))


def open_among(db: Database, ids: Sequence[str]) -> set[str]:
    sql = f"SELECT id FROM review_items WHERE {_OPEN} AND id"
    return {id for (id,) in db.query(*db.among(sql, [], ids))}


def any_open(db: Database, run: RunInfo, lanes: Sequence[Lane]) -> bool:
    sql = f"SELECT 1 FROM review_items WHERE run = ? AND lane IN ({marks(lanes)}) AND {_OPEN}"
    return bool(db.query(f"{sql} LIMIT 1", [run.key, *map(int, lanes)]))


def count_open(db: Database, run: RunInfo | None) -> dict[str, tuple[int, int]]:
    """For each run that has any, newest first: its open flagged items, and its random ones."""
    sql = f"""
        SELECT runs.id, count(CASE WHEN lane < {Lane.RANDOM:d} THEN 1 END),
            count(CASE WHEN lane = {Lane.RANDOM:d} THEN 1 END)
        FROM review_items JOIN runs ON runs.key = run WHERE {"run = ? AND " * bool(run)}{_OPEN}
        GROUP BY runs.key, runs.id ORDER BY runs.key DESC
    """
    return {id: (caused, drawn) for id, caused, drawn in db.query(sql, [run.key] if run else [])}


def open_draws(db: Database, among: Collection[str] | None) -> list[tuple[Item, list[Record]]]:
    """The open random items, each with its records, in runs of these experiments or snapshots."""
    names = list(among or ())
    where = f"(experiment IN ({marks(names)}) OR snapshot IN ({marks(names)}))"
    sql = f"""
        SELECT own.body, review_records.body FROM review_items AS own
        CROSS JOIN runs LEFT JOIN review_records ON item = own.id
        WHERE lane = {Lane.RANDOM:d} AND runs.key = own.run {f"AND {where}" * (among is not None)}
        AND NOT EXISTS (SELECT 1 FROM prunings WHERE prunings.run = own.run)
        AND (NOT EXISTS (SELECT 1 FROM settlements WHERE settlements.item = own.id)
            OR own.id IN (SELECT item FROM reopened_items))
    """
    found: dict[bytes, list[Record]] = {}
    for item, record in db.query(sql, names * 2):
        found.setdefault(item, []).extend([_decode_record(record)] if record else [])
    return [(_decode(item), given) for item, given in found.items()]


def latest_on_draws(db: Database) -> list[Record]:
    """The latest records on random items, newest first."""
    sql = f"""
        SELECT body FROM review_records
        WHERE item IN (SELECT id FROM review_items WHERE lane = {Lane.RANDOM:d})
        ORDER BY key DESC LIMIT 1000
    """
    return [_decode_record(body) for (body,) in db.query(sql)]


def set_reopened(db: Database, item: Item, reopened: bool) -> None:
    """A settled item is open again while its reviewers disagree."""
    db.query("DELETE FROM reopened_items WHERE item = ?", [item.id])
    if reopened:
        db.insert("reopened_items (item)", [(item.id,)])


def records(db: Database, item: Item) -> list[Record]:
    return records_of(db, [item.id]).get(item.id, [])


def records_of(db: Database, ids: Sequence[str]) -> dict[str, list[Record]]:
    """For each item that has any: each reviewer's latest, in the order of their turns."""
    found: dict[str, dict[str, Record]] = {}
    sql = "SELECT item, turn, body FROM review_records WHERE item"
    for id, _, body in sorted(db.query(*db.among(sql, [], ids))):
        record = _decode_record(body)
        found.setdefault(id, {})[record.reviewer] = record
    return {id: list(own.values()) for id, own in found.items()}


def all_records(db: Database, item: Item) -> list[Record]:
    """Oldest first, with those that were corrected."""
    rows = db.query("SELECT body FROM review_records WHERE item = ? ORDER BY turn", [item.id])
    return [_decode_record(body) for (body,) in rows]


def add_record(db: Database, item: Item, record: Record) -> None:
    ((turn,),) = db.query("SELECT count(*) FROM review_records WHERE item = ?", [item.id])
    db.insert("review_records (item, turn, body)", [(item.id, turn, encode(record))])


def reservations(db: Database, ids: Sequence[str], now: float) -> dict[str, dict[str, float]]:
    """For each item that is reserved: by whom, and until when."""
    found: dict[str, dict[str, float]] = {}
    sql = "SELECT item, reviewer, expires FROM review_reservations WHERE expires > ? AND item"
    for id, reviewer, expires in db.query(*db.among(sql, [now], ids)):
        found.setdefault(id, {})[reviewer] = expires
    return found


def held_by(db: Database, reviewer: str, now: float) -> list[str]:
    sql = "SELECT item FROM review_reservations WHERE reviewer = ? AND expires > ? ORDER BY expires"
    return [item for (item,) in db.query(sql, [reviewer, now])]


def reserve(db: Database, item: Item, reviewer: str, expires: float) -> None:
    renew = "ON CONFLICT (item, reviewer) DO UPDATE SET expires = excluded.expires"
    db.insert(
        "review_reservations (item, reviewer, expires)", [(item.id, reviewer, expires)], renew
    )


def release(db: Database, item: Item, reviewer: str) -> None:
    db.query("DELETE FROM review_reservations WHERE item = ? AND reviewer = ?", [item.id, reviewer])


def release_all(db: Database, reviewer: str) -> None:
    db.query("DELETE FROM review_reservations WHERE reviewer = ?", [reviewer])

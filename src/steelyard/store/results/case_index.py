"""The cases of a decision in priority order, read a page at a time."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from steelyard.store import insights
from steelyard.store.datasets import case_positions
from steelyard.store.db.database import Database
from steelyard.store.runs.runs import RunInfo

VERSION = 2
"""Increase it when a listing would differ, so that stored ones are rebuilt."""
KEPT = 4
"""Listings kept per run. Each review may add a decision, and a listing has a row per case."""

_COLUMNS = "place, kind, position, member, baseline_position, baseline_member"


class Place(NamedTuple):
    place: int
    kind: int
    position: int
    member: int
    baseline_position: int | None
    baseline_member: int | None


def body(db: Database, run: RunInfo, decision: int) -> bytes | None:
    sql = "SELECT body FROM listings WHERE decision = ? AND run = ? AND version = ?"
    return next((body for (body,) in db.query(sql, [decision, run.id, VERSION])), None)


def add(db: Database, run: RunInfo, decision: int, body: bytes, places: Sequence[Place]) -> None:
    sql = "SELECT decision FROM listings WHERE run = ? AND decision <> ? ORDER BY decision DESC"
    with db.transaction():
        for (old,) in [(decision,), *db.query(sql, [run.id, decision])[KEPT - 1 :]]:
            _drop(db, old)
        db.insert("listings (decision, run, version, body)", [(decision, run.id, VERSION, body)])
        db.insert(f"listed_cases (decision, {_COLUMNS})", [(decision, *one) for one in places])


def clusters(db: Database, decision: int) -> bytes | None:
    rows = db.query("SELECT clusters FROM listings WHERE decision = ?", [decision])
    return rows[0][0] if rows else None


def add_clusters(db: Database, decision: int, body: bytes, places: Sequence[int]) -> None:
    rows = [(decision, turn, place) for turn, place in enumerate(places)]
    with db.transaction():
        db.query("DELETE FROM clustered_cases WHERE decision = ?", [decision])
        db.insert("clustered_cases (decision, turn, place)", rows)
        db.query("UPDATE listings SET clusters = ? WHERE decision = ?", [body, decision])


def at_places(db: Database, decision: int, numbers: Sequence[int]) -> list[Place]:
    return _among(db, decision, "place", numbers)


def at_positions(db: Database, decision: int, positions: Sequence[int]) -> list[Place]:
    return _among(db, decision, "position", positions)


def at_turns(db: Database, decision: int, numbers: Sequence[int]) -> list[Place]:
    sql = "SELECT place FROM clustered_cases WHERE decision = ? AND turn"
    rows = db.query(*db.among(sql, [decision], numbers))
    return at_places(db, decision, [place for (place,) in rows])


def turns_of(db: Database, decision: int, places: Collection[int]) -> list[int]:
    """In order. A case may be in several clusters."""
    sql = "SELECT turn, place FROM clustered_cases WHERE decision = ? ORDER BY turn"
    wanted = set(places)
    return [turn for turn, place in db.query(sql, [decision]) if place in wanted] if wanted else []


def places_by_position(db: Database, decision: int) -> dict[int, int]:
    return dict(db.query("SELECT position, place FROM listed_cases WHERE decision = ?", [decision]))


def places_in_turns(db: Database, decision: int, turns: range) -> list[int]:
    sql = "SELECT place FROM clustered_cases WHERE decision = ? AND turn >= ? AND turn < ?"
    return [place for (place,) in db.query(sql, [decision, turns.start, turns.stop])]


def every(db: Database, decision: int) -> list[tuple[str, int]]:
    """The id and the kind of each case, by place."""
    sql = """
        SELECT id, kind FROM listed_cases JOIN cases ON cases.key = member
        WHERE decision = ? ORDER BY place
    """
    return db.query(sql, [decision])


def confirmed(db: Database, run: RunInfo, arm: int, positions: Sequence[int]) -> set[int]:
    """Those of the positions that have outputs in the arm."""
    sql = "SELECT position FROM outputs WHERE run = ? AND arm = ? AND position"
    return {position for (position,) in db.query(*db.among(sql, [run.key, arm], positions))}


def drop(db: Database, run: RunInfo) -> None:
    """Delete the run's derived indexes. Call it when the run or its texts are removed."""
    with db.transaction():
        for (decision,) in db.query("SELECT decision FROM listings WHERE run = ?", [run.id]):
            _drop(db, decision)
        case_positions.drop(db, run.snapshot)
        insights.drop(db, run, ["gist", "matrix"])


def _among(db: Database, decision: int, column: str, numbers: Sequence[int]) -> list[Place]:
    sql = f"SELECT {_COLUMNS} FROM listed_cases WHERE decision = ? AND {column}"
    return sorted(Place(*row) for row in db.query(*db.among(sql, [decision], numbers)))


def _drop(db: Database, decision: int) -> None:
    for table in ("listings", "listed_cases", "clustered_cases"):
        db.query(f"DELETE FROM {table} WHERE decision = ?", [decision])

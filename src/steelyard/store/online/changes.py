"""The times at which traces have changed since they were summarized.

Whoever adds, scores or removes a trace notes it here, in the same transaction.
"""

from collections.abc import Sequence

from steelyard.store.db.database import Database

SHORTEST = 15_000
"""Milliseconds in the shortest summary. It is part of the stored format."""

_NOTE = f"INSERT INTO online_changes (start) SELECT DISTINCT started / {SHORTEST} * {SHORTEST}"


def note(db: Database, traces: Sequence[int]) -> None:
    db.query(*db.among(f"{_NOTE} FROM online_traces WHERE key", [], traces))


def note_rule(db: Database, rule: str) -> None:
    db.query(f"{_NOTE} FROM online_matches WHERE rule = ?", [rule])


def note_unsummarized(db: Database) -> None:
    """For a backup from before there were summaries."""
    unknown = " AND ".join(
        f"NOT EXISTS (SELECT 1 FROM online_{table})" for table in ("summaries", "changes")
    )
    db.query(f"{_NOTE} FROM online_traces WHERE {unknown}")


def between(db: Database, start: int, end: int) -> list[int]:
    sql = "SELECT DISTINCT start FROM online_changes WHERE start >= ? AND start < ? ORDER BY 1"
    return [at for (at,) in db.query(sql, [start, end])]


def take(db: Database, most: int) -> list[int]:
    """Remove the earliest, and return their times. One that is noted meanwhile stays."""
    rows = db.query("SELECT key, start FROM online_changes ORDER BY start LIMIT ?", [most])
    db.query(*db.among("DELETE FROM online_changes WHERE key", [], [key for key, _ in rows]))
    return [start for _, start in rows]

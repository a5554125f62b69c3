"""The session and the user of each trace, and the totals of each."""

from collections.abc import Sequence
from typing import Literal

from steelyard.store.db.database import Database, Row, marks
from steelyard.store.online.windows import Window

Grouping = Literal["session", "user"]


def of_traces(db: Database, keys: Sequence[int]) -> dict[tuple[int, Grouping], str]:
    sql = "SELECT trace, kind, name FROM online_groups WHERE trace"
    return {(key, kind): name for key, kind, name in db.query(*db.among(sql, [], keys))}


def latest(db: Database, window: Window, by: Grouping, offset: int, limit: int) -> list[str]:
    """The last to have been active come first."""
    within, given = _within(window, by)
    sql = f"SELECT name FROM online_groups AS g WHERE {within} GROUP BY name"
    rows = db.query(
        f"{sql} ORDER BY max(started) DESC, name LIMIT ? OFFSET ?", [*given, limit, offset]
    )
    return [name for (name,) in rows]


def totals(db: Database, window: Window, by: Grouping, names: Sequence[str]) -> list[Row]:
    """Name, first and last start, and mean latency; then the sum of costs, and the counts of
    traces, of those with a cost, that failed a rule, with errors and with bad feedback.
    """
    if not names:
        return []
    within, given = _within(window, by)
    rule = [] if window.rule is None else [window.rule]
    failing = "m.trace = key AND outcome = 'fail'" + " AND m.rule = ?" * len(rule)
    sql = f"""
        SELECT name, min(g.started), max(g.started), avg(latency), sum(cost), count(*), count(cost),
            count(CASE WHEN EXISTS (SELECT 1 FROM online_matches AS m WHERE {failing}) THEN 1 END),
            count(CASE WHEN failed + tool_errors + retrieval_errors > 0 THEN 1 END),
            count(CASE WHEN liked = 0 THEN 1 END)
        FROM online_groups AS g JOIN online_traces ON key = g.trace
        WHERE {within} AND name IN ({marks(names)}) GROUP BY name ORDER BY 3 DESC, name
    """
    return db.query(sql, [*rule, *given, *names])


def _within(window: Window, by: Grouping) -> tuple[str, list[object]]:
    sql = "kind = ? AND g.started >= ? AND g.started < ?"
    given: list[object] = [by, window.start, window.end]
    if window.rule is None:
        return sql, given
    fits = "EXISTS (SELECT 1 FROM online_matches AS m WHERE m.trace = g.trace AND m.rule = ?)"
    return f"{sql} AND {fits}", [*given, window.rule]

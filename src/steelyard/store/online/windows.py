"""The traces in a time window: sampled, or a page at a time."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any, Literal

from msgspec import Struct, structs

from steelyard.store.db.database import Database, Row, marks
from steelyard.store.online.traces import MEASURES
from steelyard.store.runs.attachments import streamed

Only = Literal["failing", "unscored", "errors", "disliked", "kept"]

_VERDICT = "EXISTS (SELECT 1 FROM online_matches AS m WHERE m.trace = key AND {} AND {{rule}})"
_ONLY: dict[Only | None, str] = {
    None: "1 = 1",
    "failing": _VERDICT.format("outcome = 'fail'"),
    "unscored": _VERDICT.format("outcome NOT IN ('pass', 'fail')"),
    "kept": _VERDICT.format("kept IS NOT NULL"),
    "errors": "failed + tool_errors + retrieval_errors > 0",
    "disliked": "liked = 0",
}
SORTS = {
    "started": "started",
    "latency": "latency",
    "cost": "cost",
    "score": "(SELECT min(score) FROM online_matches AS m WHERE m.trace = key AND {rule})",
}


class Window(Struct, frozen=True):
    start: int
    end: int
    step: int
    rule: str | None


def _within(window: Window) -> tuple[str, list[Any]]:
    sql, given = "FROM online_traces WHERE started >= ? AND started < ?", [window.start, window.end]
    if window.rule is None:
        return sql, given
    fits = "EXISTS (SELECT 1 FROM online_matches WHERE trace = key AND rule = ?)"
    return f"{sql} AND {fits}", [*given, window.rule]


_MATCHES = "FROM online_matches AS m WHERE rule = ? AND started >= ? AND started < ?"


def least_rate(db: Database, window: Window) -> float | None:
    sql = f"SELECT min(rate) {_MATCHES}"
    rate: float | None = db.query(sql, [window.rule, window.start, window.end])[0][0]
    return rate


def outcomes(db: Database, window: Window, rate: float) -> list[Row]:
    """For the traces sampled at this rate: step, outcome, score, grades and count."""
    step = f"(started - {window.start:d}) / {window.step:d}"
    sql = f"SELECT {step}, outcome, score, grades, count(*) {_MATCHES} AND draw < ?"
    return db.query(f"{sql} GROUP BY 1, 2, 3, 4", [window.rule, window.start, window.end, rate])


def sampled(db: Database, window: Window, rate: float, limit: int) -> list[int]:
    """A random few of that sample."""
    sql = f"SELECT trace {_MATCHES} AND draw < ? ORDER BY draw LIMIT ?"
    return [key for (key,) in db.query(sql, [window.rule, window.start, window.end, rate, limit])]


class Selection(Struct, frozen=True):
    only: Only | None
    groups: Mapping[str, str]
    """The session or the user that a trace must have."""
    sort: str
    descending: bool
    keys: Collection[int] | None
    """Those that a search found."""


def page(db: Database, window: Window, chosen: Selection, offset: int, limit: int) -> list[Row]:
    """Key, id, liked and the measures. Among equals, the newest come first."""
    within, given = _within(window)
    for group in chosen.groups.items():
        within += " AND key IN (SELECT trace FROM online_groups WHERE kind = ? AND name = ?)"
        given += group
    way = "DESC" if chosen.descending else "ASC"
    order = f"{SORTS[chosen.sort]} {way} NULLS LAST, started DESC, key DESC"
    if chosen.sort == "started":  # as the index has it
        order = f"started {way}, key {way}"
    rest = f"{_ONLY[chosen.only]} ORDER BY {order}"
    rest = rest.format(rule="1 = 1" if window.rule is None else "m.rule = ?")
    sql, given = f"SELECT key {within} AND {rest}", given + [window.rule] * rest.count("?")
    if chosen.keys is None:
        keys = [key for (key,) in db.query(f"{sql} LIMIT ? OFFSET ?", [*given, limit, offset])]
    elif not chosen.keys:
        return []
    else:
        with streamed(db, sql, given) as ordered:
            fitting = (key for (key,) in ordered if key in chosen.keys)
            keys = list(islice(fitting, offset, offset + limit))
    sql = f"SELECT key, id, liked, {MEASURES} FROM online_traces WHERE key"
    rows = {row[0]: row for row in db.query(*db.among(sql, [], keys))}
    return [rows[key] for key in keys if key in rows]


def key_range(db: Database, window: Window) -> range:
    within, given = _within(structs.replace(window, rule=None))
    ((first, last),) = db.query(f"SELECT min(key), max(key) {within}", given)
    return range(0) if first is None else range(first, last + 1)


def state(db: Database, keys: range) -> Row:
    """It changes when one of these traces is kept, scored or removed."""
    among = "trace >= ? AND trace < ?"
    sql = f"""
        SELECT count(*), sum(trace), sum(length(body)),
            (SELECT count(*) FROM online_matches WHERE outcome = 'waiting' AND {among})
        FROM online_findings WHERE {among}
    """
    return db.query(sql, [keys.start, keys.stop] * 2)[0]


def texts(db: Database, keys: Sequence[int]) -> Iterator[Row]:
    """The key, id and transcript of those whose text is kept."""
    # The plus keeps SQLite off the index of `expires`, where it would read every kept text.
    sql = f"""
        SELECT key, id, body FROM online_traces JOIN online_texts ON trace = key
        WHERE +expires IS NULL AND key IN ({marks(keys)})
    """
    return db.stream(sql, list(keys)) if keys else iter(())


def one(db: Database, id: str) -> list[Row]:
    return db.query(f"SELECT key, id, liked, {MEASURES} FROM online_traces WHERE id = ?", [id])


def verdicts(db: Database, keys: Sequence[int]) -> list[Row]:
    """Trace, rule, why it was kept, outcome, score and findings."""
    sql = """
        SELECT trace, rule, kept, outcome, score, body
        FROM online_matches LEFT JOIN online_findings USING (trace, rule)
        WHERE kept IS NOT NULL AND trace
    """
    return sorted(db.query(*db.among(sql, [], keys)), key=itemgetter(1))


def latest(db: Database) -> int | None:
    started: int | None = db.query("SELECT max(started) FROM online_traces")[0][0]
    return started

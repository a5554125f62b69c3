"""Complete traces: their texts, the rules that they match, their verdicts and their feedback."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from steelyard.store.db.database import Database, Row
from steelyard.store.online import changes

Kept = Literal["sample", "error", "feedback"]
State = Literal["pass", "fail", "error", "pending", "capped", "waiting"]

MEASURES = """started, service, latency, input_tokens, output_tokens, cost, failed, tool_calls,
    tool_errors, retrievals, retrieval_errors"""
_PARTS = ("span_ids", "texts", "matches", "findings", "subjects", "groups")


class Match(Struct, frozen=True):
    rule: str
    rate: float
    kept: Kept | None


class Text(Struct, frozen=True):
    expires: int | None
    body: bytes


class Complete(Struct, frozen=True):
    id: str
    measures: Row
    draw: float
    spans: list[str]
    subjects: list[str]
    matches: list[Match]
    text: Text | None
    groups: dict[str, str]
    """Its session and its user, where it names them."""


class Scored(Struct, frozen=True):
    trace: int
    outcome: State
    score: float | None
    grades: str | None
    """Each evaluator's name, version, outcome and score. Equal ones are counted together."""
    findings: bytes


def add(db: Database, traces: Sequence[Complete]) -> list[int]:
    rows = [(one.id, *one.measures) for one in traces]
    added = db.insert(f"online_traces (id, {MEASURES})", rows, "RETURNING id, key")
    keys = {id: int(key) for id, key in added}
    own = [(keys[one.id], one) for one in traces]
    db.insert("online_span_ids", [(key, " ".join(one.spans)) for key, one in own])
    db.insert("online_subjects", [(key, name) for key, one in own for name in one.subjects])
    db.insert(
        "online_groups",
        [(key, *group, one.measures[0]) for key, one in own for group in one.groups.items()],
    )
    db.insert(  # glance is no longer read, and stays so that earlier backups restore
        "online_texts (trace, expires, glance, body)",
        [(key, text.expires, b"", text.body) for key, one in own if (text := one.text)],
    )
    db.insert(
        "online_matches (trace, rule, started, rate, draw, kept, outcome)",
        [
            (key, match.rule, one.measures[0], match.rate, one.draw, match.kept, state)
            for key, one in own
            for match in one.matches
            for state in ["waiting" if match.kept else None]
        ],
    )
    changes.note(db, numbers := list(keys.values()))
    return numbers


def add_feedback(db: Database, subject: str, giver: str, at: int, good: bool, said: bytes) -> None:
    new = "created = excluded.created, good = excluded.good, comment = excluded.comment"
    replace = f"ON CONFLICT (subject, giver) DO UPDATE SET {new}"
    db.insert("online_feedback", [(subject, giver, at, int(good), said)], replace)


def named_by(db: Database, subject: str) -> list[int]:
    sql = "SELECT trace FROM online_subjects WHERE subject = ?"
    return [key for (key,) in db.query(sql, [subject])]


def heed_feedback(db: Database, keys: Sequence[int]) -> None:
    """Any negative feedback marks a trace as disliked, and keeps it if its text is still stored."""
    sql = "SELECT trace, good FROM online_subjects JOIN online_feedback USING (subject) WHERE trace"
    keep = "UPDATE online_texts SET expires = NULL WHERE trace = ? RETURNING trace"
    score = "UPDATE online_matches SET kept = 'feedback', outcome = 'waiting'"
    # Of each trace's ratings, the worst comes last and is kept.
    rated = dict[int, int](sorted(db.query(*db.among(sql, [], keys)), reverse=True))
    changes.note(db, list(rated))
    for key, liked in rated.items():
        db.query("UPDATE online_traces SET liked = ? WHERE key = ?", [liked, key])
        if not liked and db.query(keep, [key]):
            db.query(f"{score} WHERE trace = ? AND kept IS NULL", [key])


def feedback(db: Database, key: int) -> list[Row]:
    sql = """
        SELECT created, good, comment FROM online_subjects JOIN online_feedback USING (subject)
        WHERE trace = ? ORDER BY created DESC LIMIT 100
    """
    return db.query(sql, [key])


def waiting(db: Database, rule: str, limit: int) -> list[int]:
    sql = "SELECT trace FROM online_matches WHERE rule = ? AND outcome = 'waiting'"
    return [key for (key,) in db.query(f"{sql} ORDER BY trace LIMIT ?", [rule, limit])]


def whole(db: Database, key: int) -> Row | None:
    """The text, the validation, the id and the measures of a trace whose text is kept."""
    sql = f"""
        SELECT body, validation, id, {MEASURES} FROM online_traces JOIN online_texts ON trace = key
        WHERE key = ? AND expires IS NULL
    """
    return next(iter(db.query(sql, [key])), None)


def decide(db: Database, rule: str, verdicts: Sequence[Scored]) -> None:
    sql = """
        UPDATE online_matches SET outcome = ?, score = ?, grades = ?
        WHERE trace = ? AND rule = ? AND outcome = 'waiting' RETURNING trace
    """
    replace = "ON CONFLICT (trace, rule) DO UPDATE SET body = excluded.body"
    with db.transaction():
        changes.note(db, [one.trace for one in verdicts])
        for one in verdicts:
            if db.query(sql, [one.outcome, one.score, one.grades, one.trace, rule]):
                db.insert("online_findings", [(one.trace, rule, one.findings)], replace)


def reopen(db: Database, rule: str, since: int, limit: int) -> int:
    """Requeue the newest traces that have no verdict because of an error or the call limit."""
    sql = """
        UPDATE online_matches SET outcome = 'waiting', score = NULL, grades = NULL
        WHERE rule = ? AND trace IN (
            SELECT trace FROM online_matches
            WHERE rule = ? AND started >= ? AND outcome IN ('error', 'capped')
            ORDER BY started DESC LIMIT ?
        ) RETURNING trace
    """
    with db.transaction():
        changes.note(db, keys := [key for (key,) in db.query(sql, [rule, rule, since, limit])])
    return len(keys)


def note_validation(db: Database, key: int, body: bytes) -> None:
    db.query("UPDATE online_texts SET validation = ? WHERE trace = ?", [body, key])


def has_work(db: Database, now: int, oldest: int) -> bool:
    sql = """
        SELECT 1 WHERE EXISTS (SELECT 1 FROM online_inbox WHERE due <= ?)
        OR EXISTS (SELECT 1 FROM online_matches WHERE outcome = 'waiting')
        OR EXISTS (SELECT 1 FROM online_changes)
        OR EXISTS (SELECT 1 FROM online_texts WHERE expires <= ?)
        OR EXISTS (SELECT 1 FROM online_traces WHERE started < ?)
        OR EXISTS (SELECT 1 FROM online_feedback WHERE created < ?)
    """
    return bool(db.query(sql, [now, now, oldest, oldest]))


def expire(db: Database, now: int, oldest: int, most: int) -> int:
    """Removes texts and feedback. Returns the time before which traces are too old or too many."""
    db.query("DELETE FROM online_texts WHERE expires <= ?", [now])
    cut = _cut(db, "online_feedback", "created", oldest, most)
    db.query("DELETE FROM online_feedback WHERE created < ?", [cut])
    return _cut(db, "online_traces", "started", oldest, most)


def prune(db: Database, cut: int, limit: int) -> int:
    """Delete up to `limit` traces from before `cut`. Returns how many."""
    sql = "SELECT key FROM online_traces WHERE started < ? ORDER BY started LIMIT ?"
    keys = [key for (key,) in db.query(sql, [cut, limit])]
    changes.note(db, keys)
    for part in _PARTS:
        db.query(*db.among(f"DELETE FROM online_{part} WHERE trace", [], keys))
    db.query(*db.among("DELETE FROM online_traces WHERE key", [], keys))
    return len(keys)


def _cut(db: Database, table: str, time: str, oldest: int, most: int) -> int:
    sql = f"SELECT {time} FROM {table} ORDER BY {time} DESC LIMIT 1 OFFSET ?"
    return int(max([oldest, *(at for (at,) in db.query(sql, [most - 1]))]))

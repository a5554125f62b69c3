"""The current state of each issue, and its history."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct, structs

from steelyard.core.values import Evidence, Severity
from steelyard.store.datasets.cases import encode
from steelyard.store.db.database import MOST_ROWS, Database, marks

Disposition = Literal["pending", "accepted", "rejected"]
Status = Literal["pending", "accepted", "rejected", "fixed"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
LOCK = "issues"
"""Held by whoever changes an issue or a rule."""
MANUAL = "(manual)"
"""The `miner` of an issue that a person created from failed cases."""


class Event(Struct, frozen=True):
    kind: Literal[
        "found", "fixed", "reopened", "accepted", "rejected", "reset", "promoted", "approved"
    ]
    created: str
    by: str
    """A person, an evaluator or a miner."""
    reason: str = ""
    run: str | None = None
    severity: Severity | None = None
    """The issue's severity when a person reviewed it."""


class TrackedIssue(Struct, frozen=True, kw_only=True):
    id: str
    title: str
    severity: Severity
    dimension: str
    evidence: list[Evidence]
    status: Status = "pending"
    """The review status; or `fixed`, for an issue that is gone and was not rejected."""
    disposition: Disposition = "pending"
    review: Event | None = None
    """Who last set the review status, when and why."""
    experiment: str
    run: str | None
    case: str
    """Empty if it was not found in a case."""
    evaluator: str
    miner: str
    """What found it. Either `evaluator` or `miner` is empty."""
    subject: str
    """What was being read: a file's name, or a hash of the case's id and input."""
    cases: list[str] = []
    """Of an issue that a person created: all its cases."""
    failing: list[str] = []
    """Those of them that have not passed since they last failed."""
    evaluators: list[str] = []
    """Those that failed them, and must pass them."""

    @property
    def case_ids(self) -> list[str]:
        return self.cases or [self.case] * bool(self.case)


class Entry(Struct, frozen=True):
    issue: TrackedIssue
    fixed: bool
    age: int
    snapshot: str | None
    """The dataset snapshot in which it was last seen."""


_decode = msgspec.json.Decoder(TrackedIssue).decode


def find(
    db: Database,
    *,
    experiment: str | None = None,
    miner: str | None = None,
    unfixed: bool = False,
    dispositions: Sequence[Disposition] = (),
    ids: Sequence[str] = (),
    prefix: str | None = None,
) -> Iterator[Entry]:
    """Worst first, then oldest first."""
    filters: dict[str, Sequence[Any]] = {
        "experiment": [] if experiment is None else [experiment],
        "miner": [] if miner is None else [miner],
        "fixed": [0] * unfixed,
        "id": ids,
        f"substr(id, 1, {len(prefix or '')})": [] if prefix is None else [prefix],
    }
    used = [f"{column} IN ({marks(values)})" for column, values in filters.items() if values]
    sql = f"""
        SELECT body, review, fixed, age, snapshot FROM issues
        WHERE {" AND ".join(used) or "1 = 1"} ORDER BY severity, key
    """
    parameters = [value for values in filters.values() for value in values]
    for body, review, fixed, age, snapshot in db.stream(sql, parameters):
        decided = review and msgspec.json.decode(review, type=Event)
        issue = _standing(_decode(body), decided, fixed)
        if not dispositions or issue.disposition in dispositions:
            yield Entry(issue, bool(fixed), age, snapshot)


def _standing(issue: TrackedIssue, review: Event | None, fixed: bool) -> TrackedIssue:
    """A rejection does not apply once the issue is more severe than when it was rejected."""
    disposition: Disposition = "pending"
    if review and review.kind == "accepted":
        disposition = "accepted"
    elif review and review.kind == "rejected":
        covered = SEVERITIES[SEVERITIES.index(review.severity or "critical") :]
        disposition = "rejected" if issue.severity in covered else "pending"
    status: Status = "fixed" if fixed and disposition != "rejected" else disposition
    return structs.replace(issue, status=status, disposition=disposition, review=review)


def by_id(db: Database, ids: Sequence[str]) -> dict[str, Entry]:
    batches = (ids[at : at + MOST_ROWS] for at in range(0, len(ids), MOST_ROWS))
    return {entry.issue.id: entry for batch in batches for entry in find(db, ids=batch)}


def latest(db: Database, ids: Sequence[str]) -> str:
    """The one that was created last."""
    sql = f"SELECT id FROM issues WHERE id IN ({marks(ids)}) ORDER BY key DESC LIMIT 1"
    return str(db.query(sql, ids)[0][0])


def refreshed(db: Database, issues: Iterable[TrackedIssue]) -> list[TrackedIssue]:
    """Each as it was seen, with its status as of now. Worst first."""
    issues = sorted(issues, key=lambda issue: SEVERITIES.index(issue.severity))
    known = by_id(db, [issue.id for issue in issues])
    for at, issue in enumerate(issues):
        if entry := known.get(issue.id):
            issues[at] = _standing(issue, entry.issue.review, entry.fixed)
    return issues


def put(db: Database, entries: Iterable[Entry]) -> None:
    """Insert or update issues, keeping their review status."""
    rows = [
        (
            *(one.issue.id, one.issue.experiment, one.issue.miner),
            *(SEVERITIES.index(one.issue.severity), int(one.fixed), one.age, one.snapshot),
            encode(one.issue),
        )
        for one in entries
    ]
    moving = ("severity", "fixed", "age", "snapshot", "body")
    changes = ", ".join(f"{column} = excluded.{column}" for column in moving)
    into = f"issues (id, experiment, miner, {', '.join(moving)})"
    db.insert(into, rows, f"ON CONFLICT (id) DO UPDATE SET {changes}")


def dispose(
    db: Database, found: Sequence[TrackedIssue], disposition: Disposition, review: Event
) -> None:
    sql = "UPDATE issues SET disposition = ?, review = ? WHERE id = ?"
    decided = [(one.id, structs.replace(review, severity=one.severity)) for one in found]
    for id, event in decided:
        db.query(sql, [disposition, encode(event), id])
    add_events(db, decided)


def add_events(db: Database, events: Iterable[tuple[str, Event]]) -> None:
    db.insert("issue_events (about, body)", [(id, encode(event)) for id, event in events])


def events(db: Database, id: str) -> list[Event]:
    """Oldest first."""
    rows = db.query("SELECT body FROM issue_events WHERE about = ? ORDER BY key", [id])
    return [msgspec.json.decode(body, type=Event) for (body,) in rows]

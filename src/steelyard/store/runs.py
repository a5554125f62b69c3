"""Runs, and the decisions and approvals recorded beside them."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from steelyard.core.records import Decision, Manifest
from steelyard.store.cases import encode, members, pack, unpack
from steelyard.store.database import Database


class Brief(Struct, frozen=True, kw_only=True):
    """The part of a decision that a list shows, and that says whether it may be a baseline."""

    decision: Decision
    baseline: str | None
    scope: Literal["full", "smoke"]
    passed: int
    total: int
    score: float | None


class Approval(Struct, frozen=True):
    by: str
    reason: str
    created: str
    known: dict[str, Any]


class RunInfo(Struct, frozen=True, kw_only=True):
    key: int
    id: str
    experiment: str
    label: str | None
    created: str
    snapshot: str
    baseline: str | None
    folder: str | None
    """Where its experiment's paths start. None for a run from a file, whose spec is never run."""
    brief: Brief | None
    """None until it ends."""
    approved: bool


class StoredRun(Struct, frozen=True):
    info: RunInfo
    manifest: Manifest
    members: Sequence[int]
    positions: Sequence[int]
    """The cases that it was asked to run."""

    @property
    def smoke(self) -> bool:
        return len(self.positions) < len(self.members)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def create(
    db: Database,
    id: str,
    experiment: str,
    manifest: Manifest,
    *,
    label: str | None,
    baseline: str | None,
    folder: str | None,
    positions: Sequence[int] | None,
) -> RunInfo:
    into = "runs (id, experiment, label, created, snapshot, baseline, folder, manifest, positions)"
    head = (id, experiment, label, manifest.created, manifest.dataset.hash, baseline, folder)
    db.insert(into, [(*head, encode(manifest), None if positions is None else pack(positions))])
    return get(db, id)


def relabel(db: Database, run: RunInfo, label: str | None, baseline: str | None) -> RunInfo:
    """A resumed run takes the label and the baseline that it is resumed with."""
    db.query("UPDATE runs SET label = ?, baseline = ? WHERE key = ?", [label, baseline, run.key])
    return get(db, run.id)


def get(db: Database, id: str) -> RunInfo:
    return next(find(db, id=id))


def find(
    db: Database,
    *,
    id: str | None = None,
    prefix: str | None = None,
    label: str | None = None,
    experiment: str | None = None,
) -> Iterator[RunInfo]:
    """Newest first, a page at a time."""
    filters = {
        "id = ?": id,
        f"substr(id, 1, {len(prefix or '')}) = ?": prefix,
        "label = ?": label,
        "experiment = ?": experiment,
    }
    used = {condition: value for condition, value in filters.items() if value is not None}
    sql = f"""
        SELECT key, id, experiment, label, created, snapshot, baseline, folder,
            (SELECT brief FROM decisions WHERE run = runs.key AND own = 1
                ORDER BY key DESC LIMIT 1),
            EXISTS (SELECT 1 FROM approvals WHERE run = runs.key)
        FROM runs WHERE {" AND ".join([*used, "key < ?"])} ORDER BY key DESC LIMIT 50
    """
    before = 2**62
    while rows := db.query(sql, [*used.values(), before]):
        for *head, brief, approved in rows:
            yield RunInfo(
                **dict(zip(RunInfo.__struct_fields__, head, strict=False)),
                brief=brief and msgspec.json.decode(brief, type=Brief),
                approved=bool(approved),
            )
        before = rows[-1][0]


def load(db: Database, info: RunInfo) -> StoredRun:
    manifest, positions = db.query(
        "SELECT manifest, positions FROM runs WHERE key = ?", [info.key]
    )[0]
    keys = members(db, info.snapshot)
    chosen = range(len(keys)) if positions is None else unpack(positions)
    return StoredRun(info, msgspec.json.decode(manifest, type=Manifest), keys, chosen)


def add_decision(
    db: Database,
    run: RunInfo,
    brief: Brief,
    report: bytes,
    *,
    own: bool,
    positions: Sequence[int] | None = None,
) -> None:
    row = (run.key, now(), int(own), encode(brief), positions and pack(positions), report)
    db.insert("decisions (run, created, own, brief, positions, report)", [row])


def ending(db: Database, run: RunInfo) -> tuple[bytes, Sequence[int] | None]:
    """The report with which the run last ended, and its cases if it stopped early."""
    sql = "SELECT report, positions FROM decisions WHERE run = ? AND own = 1 ORDER BY key DESC"
    report, positions = db.query(f"{sql} LIMIT 1", [run.key])[0]
    return report, positions and unpack(positions)


def decisions(db: Database, run: RunInfo) -> list[tuple[str, bool, Brief]]:
    """When each was taken, whether it ended the run, and what it was. Oldest first."""
    rows = db.query(
        "SELECT created, own, brief FROM decisions WHERE run = ? ORDER BY key", [run.key]
    )
    return [(when, bool(own), msgspec.json.decode(brief, type=Brief)) for when, own, brief in rows]


def add_approval(db: Database, run: RunInfo, approval: Approval) -> None:
    db.insert("approvals (run, body)", [(run.key, encode(approval))])


def approvals(db: Database, run: RunInfo) -> list[Approval]:
    rows = db.query("SELECT body FROM approvals WHERE run = ? ORDER BY key", [run.key])
    return [msgspec.json.decode(body, type=Approval) for (body,) in rows]

"""Runs, and the decisions and approvals recorded beside them."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct, structs

from steelyard.core.records import Counted, Decision, Manifest, Variant, timestamp
from steelyard.store import former_names
from steelyard.store.datasets.cases import encode, members, pack, unpack
from steelyard.store.db.database import Database

MEASURED = "(own = 1 OR key IN (SELECT decision FROM revisions WHERE kind = 'settled'))"
"""Decisions that measure a run: those that ended it, and those that followed a review."""
PLAYGROUND = "(playground)"
"""Begins the name of each run that a playground makes."""
UPLOADED, UPLOADER = "", "uploaded_by"
"""The folder of an uploaded run, and the key in its manifest's environment for the uploader."""
FORMERLY = "formerly"
"""The key in a manifest's environment for the name under which the experiment had its label."""
STANDING = "(own = 1 OR key IN (SELECT decision FROM revisions))"
"""Those, and release exceptions."""


class Revision(Struct, frozen=True):
    """Why a later decision became the run's official one."""

    kind: Literal["settled", "exception"]
    by: str
    owner: str = ""
    reason: str = ""


class Brief(Struct, frozen=True, kw_only=True):
    """A decision's summary: what a list shows, and whether the run may be a baseline."""

    decision: Decision
    """It stays first, where `find` looks for it."""
    baseline: str | None
    scope: Literal["full", "smoke"]
    passed: int
    total: int
    score: float | None
    scored: int | None = None
    reviews: Counted | None = None
    revision: Revision | None = None
    """Given only in a run's history."""
    uploaded_by: str | None = None
    label_stays: bool = False
    """The label did not move: the run did not pass against the label's run, which was not its
    baseline.
    """
    regrade: bool = False


class _Target(Struct, frozen=True):
    version: str | None = None


class _Spec(Struct, frozen=True):
    library: Any = None


class _Origin(Struct):
    regraded_from: str | None = None
    variant: Variant | None = None
    target: _Target = _Target()
    experiment: _Spec = _Spec()
    environment: dict[str, str] = {}

    @property
    def version(self) -> str | None:
        stored = self.experiment.library
        used = stored.get("experiment") if isinstance(stored, dict) else None
        return self.target.version or (f"@{str(used).rpartition('@')[2]}" if used else None)


class _Counting(_Origin):
    reviews: Counted | None = None


class _Reported(Struct):
    manifest: _Counting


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
    """None until it ends. A review updates it; a release exception does not."""
    approved: bool
    excepted: bool = False
    pruned: bool = False
    """Retention has removed its outputs, judgments and files."""
    uploaded: bool = False
    """It ran on another machine, and was decided here. It has no folder either."""
    regraded_from: str | None = None
    """The run whose outputs it graded again. A re-grade is not the application's newest state."""
    variant: Variant | None = None
    version: str | None = None
    formerly: str | None = None
    """The other name under which its experiment had the label, when it began."""

    @property
    def in_playground(self) -> bool:
        return self.experiment.startswith(PLAYGROUND)

    @property
    def foreign(self) -> bool:
        """Whether it was loaded from a saved run's file, only to be viewed or compared with."""
        return self.folder is None and not self.uploaded

    @property
    def decision(self) -> Decision | None:
        return "PASS" if self.excepted else self.brief.decision if self.brief else None


class StoredRun(Struct, frozen=True):
    info: RunInfo
    manifest: Manifest
    members: Sequence[int]
    positions: Sequence[int]
    """The cases that it was asked to run."""

    @property
    def smoke(self) -> bool:
        return len(self.positions) < len(self.members)

    @property
    def dropped(self) -> bool:
        """Whether it is a variant that lost a race, and so ran only its first cases."""
        variant = self.manifest.variant
        return variant is not None and len(self.positions) < variant.cases

    def counting(self, reviews: Counted | None) -> "StoredRun":
        """The run as graded with these settlements. With none, as its evaluators judged it."""
        return structs.replace(self, manifest=structs.replace(self.manifest, reviews=reviews))


def now() -> str:
    return timestamp(datetime.now(UTC))


def called(db: Database, experiment: str) -> str:
    """The name under which the experiment's runs are kept: another, if it was renamed."""
    return former_names.current(db, former_names.RUNS, experiment)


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
    experiment = called(db, experiment)
    into = "runs (id, experiment, label, created, snapshot, baseline, folder, manifest, positions)"
    head = (id, experiment, label, manifest.created, manifest.dataset.hash, baseline, folder)
    db.insert(into, [(*head, encode(manifest), None if positions is None else pack(positions))])
    info = get(db, id)
    if (variant := manifest.variant) and not info.foreign:
        row = (info.key, variant.group, variant.place, called(db, variant.experiment))
        db.insert("variants (run, group_id, place, experiment)", [row])
    return info


def narrow(db: Database, run: RunInfo, positions: Sequence[int]) -> None:
    """From now on it is a smoke run of these cases."""
    db.query("UPDATE runs SET positions = ? WHERE key = ?", [pack(positions), run.key])


def relabel(db: Database, run: RunInfo, label: str | None, baseline: str | None) -> RunInfo:
    """A resumed run takes the label and the baseline that it is resumed with."""
    db.query("UPDATE runs SET label = ?, baseline = ? WHERE key = ?", [label, baseline, run.key])
    return get(db, run.id)


def get(db: Database, id: str) -> RunInfo:
    return next(find(db, id=id))


def first(db: Database, experiment: str) -> RunInfo | None:
    rows = db.query("SELECT id FROM runs WHERE experiment = ? ORDER BY key LIMIT 1", [experiment])
    return get(db, rows[0][0]) if rows else None


def find(
    db: Database,
    *,
    id: str | None = None,
    prefix: str | None = None,
    label: str | None = None,
    experiment: str | None = None,
    snapshot: str | None = None,
    playground: bool = False,
    ever: str | None = None,
) -> Iterator[RunInfo]:
    """Newest first, a page at a time. A playground's runs only if named, or with `playground`.

    `ever` is a decision that the run has had, now or earlier.
    """
    start = encode({"decision": ever})[:-1]  # of a brief
    decided = f"SELECT 1 FROM decisions WHERE run = runs.key AND substr(brief, 1, {len(start)}) = ?"
    asked = playground or id or prefix or label or experiment
    filters = {
        "id = ?": id,
        f"substr(id, 1, {len(prefix or '')}) = ?": prefix,
        "label = ?": label,
        "experiment = ?": experiment and called(db, experiment),
        "snapshot = ?": snapshot,
        f"EXISTS ({decided})": ever and start,
        f"substr(experiment, 1, {len(PLAYGROUND)}) != ?": None if asked else PLAYGROUND,
    }
    used = {condition: value for condition, value in filters.items() if value is not None}
    sql = f"""
        SELECT key, id, experiment, label, created, snapshot, baseline, folder, manifest,
            (SELECT brief FROM decisions WHERE run = runs.key AND {MEASURED}
                ORDER BY key DESC LIMIT 1),
            EXISTS (SELECT 1 FROM prunings WHERE run = runs.key),
            EXISTS (SELECT 1 FROM approvals WHERE run = runs.key),
            (SELECT CASE WHEN {MEASURED} THEN 0 ELSE 1 END FROM decisions
                WHERE run = runs.key AND {STANDING} ORDER BY key DESC LIMIT 1)
        FROM runs WHERE {" AND ".join([*used, "key < ?"])} ORDER BY key DESC LIMIT 50
    """
    before = 2**62
    while rows := db.query(sql, [*used.values(), before]):
        for *head, folder, made, brief, pruned, approved, excepted in rows:
            origin = msgspec.json.decode(made, type=_Origin)
            yield RunInfo(
                **dict(zip(RunInfo.__struct_fields__, head, strict=False)),
                folder=folder or None,
                uploaded=folder == UPLOADED,
                brief=brief and msgspec.json.decode(brief, type=Brief),
                approved=bool(approved),
                excepted=bool(excepted),
                pruned=bool(pruned),
                regraded_from=origin.regraded_from,
                variant=origin.variant,
                version=origin.version,
                formerly=origin.environment.get(FORMERLY),
            )
        before = rows[-1][0]


def load(db: Database, info: RunInfo) -> StoredRun:
    ((positions,),) = db.query("SELECT positions FROM runs WHERE key = ?", [info.key])
    keys = members(db, info.snapshot)
    chosen = range(len(keys)) if positions is None else unpack(positions)
    run = StoredRun(info, manifest(db, info), keys, chosen)
    return run.counting(info.brief.reviews if info.brief else None)


def manifest(db: Database, info: RunInfo) -> Manifest:
    ((body,),) = db.query("SELECT manifest FROM runs WHERE key = ?", [info.key])
    return msgspec.json.decode(body, type=Manifest)


def add_decision(
    db: Database,
    run: RunInfo,
    brief: Brief,
    report: bytes,
    *,
    own: bool,
    positions: Sequence[int] | None = None,
) -> None:
    said = msgspec.json.decode(report, type=_Reported).manifest
    brief = structs.replace(
        brief,
        reviews=said.reviews,
        uploaded_by=said.environment.get(UPLOADER),
        regrade=bool(said.regraded_from),
    )
    row = (run.key, now(), int(own), encode(brief), positions and pack(positions), report)
    db.insert("decisions (run, created, own, brief, positions, report)", [row])


def revise(db: Database, run: RunInfo, report: bytes, revision: Revision) -> None:
    """Make the recorded decision with this report the run's official one."""
    sql = "SELECT max(key) FROM decisions WHERE run = ? AND own = 0 AND report = ?"
    ((key,),) = db.query(sql, [run.key, report])
    db.insert("revisions (decision, kind, body)", [(key, revision.kind, encode(revision))])


def ending(db: Database, run: RunInfo) -> tuple[bytes, Sequence[int] | None]:
    """The report with which it last ended or was settled, and its cases if it stopped early."""
    return _latest(db, run, MEASURED)


def standing(db: Database, run: RunInfo) -> tuple[bytes, Sequence[int] | None]:
    """Its `ending`, or the release exception that overrides it."""
    return _latest(db, run, STANDING)


def compared(
    db: Database, run: RunInfo, baseline: str
) -> tuple[bytes, Sequence[int] | None] | None:
    """Its latest report against that baseline, whether official or what-if."""
    sql = "SELECT key, brief FROM decisions WHERE run = ? ORDER BY key DESC"
    for key, brief in db.query(sql, [run.key]):
        if msgspec.json.decode(brief, type=Brief).baseline == baseline:
            return _latest(db, run, f"key = {key:d}")
    return None


def _latest(db: Database, run: RunInfo, among: str) -> tuple[bytes, Sequence[int] | None]:
    sql = f"SELECT report, positions FROM decisions WHERE run = ? AND {among} ORDER BY key DESC"
    report, positions = db.query(f"{sql} LIMIT 1", [run.key])[0]
    return report, positions and unpack(positions)


def decisions(db: Database, run: RunInfo) -> list[tuple[str, bool, Brief]]:
    """When each was taken, whether it ended the run, and what it was. Oldest first."""
    sql = """
        SELECT created, own, brief, body FROM decisions LEFT JOIN revisions ON decision = key
        WHERE run = ? ORDER BY key
    """
    found = []
    for when, own, body, revised in db.query(sql, [run.key]):
        revision = revised and msgspec.json.decode(revised, type=Revision)
        brief = structs.replace(msgspec.json.decode(body, type=Brief), revision=revision)
        found.append((when, bool(own), brief))
    return found


def add_approval(db: Database, run: RunInfo, approval: Approval) -> None:
    db.insert("approvals (run, body)", [(run.key, encode(approval))])


def approvals(db: Database, run: RunInfo) -> list[Approval]:
    rows = db.query("SELECT body FROM approvals WHERE run = ? ORDER BY key", [run.key])
    return [msgspec.json.decode(body, type=Approval) for (body,) in rows]

"""An uploaded run: checked, stored, and decided as if it had run here."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

import msgspec
from msgspec import structs

from steelyard.analysis.report import Report
from steelyard.core.errors import BadInput, NotFound
from steelyard.core.plugins import Conclusion
from steelyard.core.records import Manifest
from steelyard.engine.execution import Execution
from steelyard.engine.manifest import differences
from steelyard.engine.redaction.secrets import Secrets
from steelyard.engine.run_plan import RunPlan
from steelyard.engine.scenarios import SCENARIO
from steelyard.service.access.actors import Actor, Forbidden
from steelyard.service.access.visibility import Visibility
from steelyard.service.context import Context
from steelyard.service.jobs.api import follow
from steelyard.service.runs import references
from steelyard.service.transfers import validation
from steelyard.service.transfers.merge import Merger
from steelyard.service.transfers.validation import Claim
from steelyard.store.datasets.cases import Snapshot, case_body, decode_case, draw_on, encode
from steelyard.store.db.database import Busy, Database
from steelyard.store.runs import runs
from steelyard.store.runs.archive import Header, Packed
from steelyard.store.runs.runs import RunInfo, StoredRun

MOST_UNPACKED = 8 << 30


def receive(context: Context, file: IO[bytes]) -> str:
    """Returns the run's id."""
    actor, packed = context.actor, Packed(file, "The upload", MOST_UNPACKED)
    with ExitStack() as held:
        db = held.enter_context(context.location.connect())
        with packed.checked() as header:
            claim = validation.claim(packed, actor)
            try:
                held.enter_context(db.lock(header.id, wait=False))
            except Busy:
                raise BadInput(f"The run {header.id} is in use. Send it again soon.") from None
            known = next(runs.find(db, id=header.id), None)
            if known and not _may_go_on(db, actor, known, header):
                return known.id
            secrets = Secrets.of(context.location)
            run, baseline = _store(db, actor, packed, claim, known, secrets)
        asyncio.run(Execution(db, _run_plan(run, baseline, claim, header, secrets)).execute())
    if header.passage:
        follow(context, header.id)
    return header.id


def _may_go_on(db: Database, actor: Actor, known: RunInfo, header: Header) -> bool:
    if not header.passage or (known.brief and known.brief.decision != "INVALID"):
        return False
    uploader = runs.load(db, known).manifest.environment.get(runs.UPLOADER)
    if not known.uploaded or uploader != actor.name:
        raise Forbidden(f"The run {known.id} is not {actor.name}'s upload. Make a new run.")
    return True


def _store(
    db: Database,
    actor: Actor,
    packed: Packed,
    claim: Claim,
    known: RunInfo | None,
    secrets: Secrets,
) -> tuple[StoredRun, StoredRun | None]:
    header, passage = packed.header, packed.header.passage
    datasets = validation.bound(db, actor, claim.manifest)
    against = _baseline(db, header)
    label, baseline_id = passage.label if passage else None, against.id if against else None
    with ExitStack() as held:
        snapshot = held.enter_context(_cases(packed, secrets))
        manifest = _stored(db, claim.manifest, snapshot, secrets)
        if against:
            held.enter_context(db.lock(against.id, wait=True))
        held.enter_context(db.transaction())
        if known:
            _require_same(packed, runs.load(db, known), manifest)
            info = runs.relabel(db, known, label, baseline_id)
            if known.variant and passage and passage.positions:  # it may have lost its race since
                runs.narrow(db, info, passage.positions)
        else:
            if passage:
                validation.require_place(db, actor, packed, manifest)
            snapshot.save(db)
            info = runs.create(
                db,
                header.id,
                header.experiment,
                manifest,
                label=label,
                baseline=baseline_id,
                folder=runs.UPLOADED if passage else None,
                positions=passage.positions if passage else None,
            )
        draw_on(db, info.snapshot, [one.key for one in datasets])
        Visibility.of_run(db, actor, info, baseline_id).require(
            "upload a run of it, or against one"
        )
        Visibility.of_run(db, actor, info, None).count(db, "run", f"the run {info.id}, uploaded")
        run = structs.replace(runs.load(db, info), manifest=manifest)
        baseline = runs.load(db, against) if against else None
        merger = Merger(db, packed, secrets)
        merger.own(run, resumed=bool(known))
        if baseline:
            merger.baseline(run, baseline)
    return run, baseline


def _baseline(db: Database, header: Header) -> RunInfo | None:
    """A saved run's file may have outlived its baseline. It takes no label, and gates nothing."""
    id = header.brief.baseline
    found = next(runs.find(db, id=id), None) if id and id.isalnum() else None
    if id and not found and header.passage:
        raise NotFound(f"The uploaded run's baseline, {id[:60]!r}, is not in this project.")
    if found:
        references.require_whole(found, "be a baseline")
    return found


@contextmanager
def _cases(packed: Packed, secrets: Secrets) -> Iterator[Snapshot]:
    """As the project's rules of redaction have them."""
    with Snapshot() as snapshot:
        packed.read_cases(snapshot)
    with Snapshot() as snapshot:
        ids = set()
        for line in packed.lines():
            body = secrets.scrub_json(case_body(decode_case(line.case)))
            snapshot.add(case := decode_case(body), body)
            if case.id in ids or "\0" in case.id:
                raise packed.damaged("a case's id is repeated, or holds NUL")
            ids.add(case.id)
        yield snapshot


def _stored(db: Database, manifest: Manifest, snapshot: Snapshot, secrets: Secrets) -> Manifest:
    """A re-grade shares its source's labels and age, so that must be a run of the same cases."""
    id = manifest.regraded_from
    source = id and id.isalnum() and next(runs.find(db, id=id, snapshot=snapshot.hash), None)
    dataset = structs.replace(manifest.dataset, hash=snapshot.hash)
    named = structs.replace(manifest, dataset=dataset, regraded_from=id if source else None)
    return msgspec.json.decode(secrets.scrub_json(encode(named)), type=Manifest)


def _require_same(packed: Packed, old: StoredRun, new: Manifest) -> None:
    if changes := differences(old.manifest, new):
        raise packed.damaged(f"{changes[0]} is not that of its first upload")


def _run_plan(
    run: StoredRun, baseline: StoredRun | None, claim: Claim, header: Header, secrets: Secrets
) -> RunPlan:
    """Of its own report it keeps only the words, and what counts against it."""
    report = msgspec.json.decode(secrets.scrub_json(encode(claim.report)), type=Report)
    against = [check for check in report.checks if check.decision != "PASS"]
    files = header.passage.files if header.passage else {}
    reading = Conclusion(
        checks=[check for check in against if check.rule.startswith(SCENARIO)],
        tables=report.tables,
        files={name.replace("\0", ""): secrets.scrub(text) for name, text in files.items()},
    )
    return RunPlan(
        run=run,
        baseline=baseline,
        experiment=claim.experiment,
        policy=report.policy,
        prepared=None,
        own=True,
        notes=report.notes,
        checks=[check for check in against if check.rule == "stopped"],
        reading=reading,
        other_verdicts=bool(report.manifest.reviews),
        trials=report.trials,
    )

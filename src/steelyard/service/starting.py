"""Everything that happens before the first call: bad input ends here, with nothing stored."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import msgspec
from msgspec import Struct, structs

from steelyard.analysis.wording import listed
from steelyard.core.errors import BadInput
from steelyard.core.plugins import Recording, Source, Target
from steelyard.core.records import DatasetVersion, Manifest
from steelyard.engine import intake, manifest
from steelyard.engine.host import RunHost
from steelyard.engine.intake import Inspection, Selection
from steelyard.engine.job import Order
from steelyard.engine.kit import Kit
from steelyard.service import references
from steelyard.service.references import Reference
from steelyard.spec import parts
from steelyard.spec.experiment import Spec
from steelyard.spec.parts import Part
from steelyard.store import evidence, runs
from steelyard.store.cases import Snapshot, all_cases, encode
from steelyard.store.database import Busy, Database, Location
from steelyard.store.runs import RunInfo


class Options(Struct, frozen=True, kw_only=True):
    label: str | None = None
    baseline: Reference | None = None
    resume: bool = False
    selection: Selection = Selection()


class Draft(Struct, frozen=True):
    """A run that has passed every check, and is not yet in the store."""

    kit: Kit
    manifest: Manifest
    positions: Sequence[int] | None
    notes: list[str]


@contextmanager
def lend(spec: Spec, location: Location) -> Iterator[RunHost]:
    """A host for the plugins. No complaint about the input may repeat a secret."""
    host = RunHost(spec, location.home / "cache")
    try:
        yield host
    except BadInput as error:
        raise BadInput(host.secrets.scrub(str(error))) from None


def draft(location: Location, spec: Spec, options: Options, snapshot: Snapshot) -> Draft:
    """Read the cases into `snapshot`. This does not touch the workspace."""
    references.check_label(options.label)
    with lend(spec, location) as host:
        kit = Kit.build(spec, host, targets=True)
        spec = kit.spec
        assert kit.target
        sources = parts.sources(spec, host)
        inspection = Inspection(spec.origin, [*sources, *kit.parts], spec.experiment.group_by)
        intake.read(sources, snapshot, inspection, host.secrets)
        notes = _finish(spec, kit, inspection)
        trials = _trials(spec.experiment.trials, kit.target.plugin, notes)
        git = manifest.git_state(host.folder)
        dataset = DatasetVersion(_dataset_name(sources), snapshot.hash, snapshot.size)
        target = manifest.target_version(kit.target, git)
        written = _scrubbed(kit, manifest.write(spec, dataset, target, kit.rules, trials), git=git)
        heads, slices = snapshot.heads(), inspection.slices
        positions = intake.select(options.selection, heads, slices, snapshot.size, written.seed)
    return Draft(kit, written, positions, notes)


def start(db: Database, new: Draft, options: Options, snapshot: Snapshot, held: ExitStack) -> Order:
    """Store the run, or find the one to resume. `held` keeps its lock."""
    with db.transaction():
        old = _to_resume(db, new) if options.resume else None
        given = options.baseline
        baseline = _baseline(db, new, old.baseline if old and given is None else given)
        if old:
            _lock(db, old.id, held)
            info = runs.relabel(
                db, old, options.label or old.label, baseline.id if baseline else None
            )
        else:
            snapshot.save(db)
            info = _create(db, new, options.label, baseline, held)
    return _order(db, new, info, baseline)


def regrade(
    db: Database, spec: Spec, source: RunInfo, options: Options, fresh: bool, held: ExitStack
) -> Order:
    """A new run with the cases and outputs of `source`, and the evaluators and policy of `spec`."""
    references.check_label(options.label)
    was = runs.load(db, source)
    positions = runs.ending(db, source)[1] or was.positions
    with lend(spec, db.location) as host:
        kit = Kit.build(spec, host, targets=False)
        spec = kit.spec
        inspection = Inspection(spec.origin, kit.parts, spec.experiment.group_by)
        for case in all_cases(db, was.members):
            inspection.see(case)
        notes = _finish(spec, kit, inspection)
    old = was.manifest
    written = manifest.write(spec, old.dataset, old.target, kit.rules, old.trials)
    written = _scrubbed(kit, written, git=old.git, regraded_from=source.id)
    notes.append(f"The cases and outputs are those of the run {source.id}.")
    new = Draft(kit, written, positions if len(positions) < len(was.members) else None, notes)
    with db.transaction():
        given = options.baseline
        baseline = _baseline(db, new, source.baseline if given is None else given)
        info = _create(db, new, options.label, baseline, held)
        evidence.copy(db, source, info, judgments=not fresh)
    return _order(db, new, info, baseline)


def _finish(spec: Spec, kit: Kit, inspection: Inspection) -> list[str]:
    notes, experiment = inspection.finish(), spec.experiment
    parts.check_policy(
        experiment.policy,
        spec.origin,
        ("policy",),
        slices=inspection.slices,
        rules=kit.rules,
        classes=parts.taxonomy(spec),
    )
    if experiment.early_stop and not experiment.policy.tolerance:
        raise spec.origin.error(("early_stop",), "early stopping needs a policy.tolerance above 0.")
    return notes


def _trials(asked: int | None, target: Target | Recording, notes: list[str]) -> int:
    """The fewest trials that a case must have."""
    if isinstance(target, Target):
        return asked or 1
    if (recorded := target.trials()) is None:
        if asked and asked > 1:
            notes.append(f"trials is {asked}, but a recorded column holds one output for a case.")
        return 1
    fewest, most = recorded
    if asked and asked < most:
        notes.append(
            f"trials is {asked}, so the later of up to {most} recorded outputs are unused."
        )
    elif not asked and fewest < most:
        notes.append(f"Cases have from {fewest} to {most} recorded trials.")
    return asked or fewest


def _dataset_name(sources: Sequence[Part[Source]]) -> str:
    return ", ".join(str(getattr(part.plugin, "path", part.type)) for part in sources)


def _scrubbed(kit: Kit, written: Manifest, **changes: object) -> Manifest:
    body = encode(structs.replace(written, **kit.on_record(), **changes))
    return msgspec.json.decode(kit.host.secrets.scrub_json(body), type=Manifest)


def _to_resume(db: Database, new: Draft) -> RunInfo | None:
    mine = (info for info in runs.find(db, experiment=new.kit.spec.experiment.name) if info.folder)
    latest = next(mine, None)
    if latest is None or (latest.brief and latest.brief.decision != "INVALID"):
        return None
    old = runs.load(db, latest)
    changes = manifest.differences(old.manifest, new.manifest)
    if (list(old.positions) if old.smoke else None) != new.positions:
        changes.append("the selection of cases")
    if changes:
        raise BadInput(
            f"The run {latest.id} cannot be resumed, since {listed(changes)} changed."
            " Undo that, or run without --resume to start afresh."
        )
    return latest


def _baseline(db: Database, new: Draft, reference: Reference | None) -> RunInfo | None:
    if reference is None:
        return None
    name, snapshot = new.kit.spec.experiment.name, new.manifest.dataset.hash
    return references.find_baseline(db, reference, name, snapshot)


def _create(
    db: Database, new: Draft, label: str | None, baseline: RunInfo | None, held: ExitStack
) -> RunInfo:
    id = os.urandom(6).hex()
    _lock(db, id, held)
    return runs.create(
        db,
        id,
        new.kit.spec.experiment.name,
        new.manifest,
        label=label,
        baseline=baseline.id if baseline else None,
        folder=str(new.kit.spec.origin.folder),
        positions=new.positions,
    )


def _lock(db: Database, id: str, held: ExitStack) -> None:
    try:
        held.enter_context(db.lock(id, wait=False))
    except Busy:
        raise BadInput(f"The run {id} is still going in another process. Wait for it.") from None


def _order(db: Database, new: Draft, info: RunInfo, baseline: RunInfo | None) -> Order:
    return Order(
        run=runs.load(db, info),
        baseline=runs.load(db, baseline) if baseline else None,
        experiment=new.kit.spec.experiment,
        policy=new.kit.spec.experiment.policy,
        kit=new.kit,
        own=True,
        notes=new.notes,
    )

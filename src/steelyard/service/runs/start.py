"""Everything that happens before the first call: bad input ends here, with nothing stored."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, Protocol

import msgspec
from msgspec import Struct, structs

from steelyard.analysis.report import Trials
from steelyard.analysis.wording import listed
from steelyard.core.errors import BadInput
from steelyard.core.plugins import Recording, Source, Target
from steelyard.core.records import DatasetVersion, Manifest
from steelyard.engine import code_state, intake, manifest, scripts
from steelyard.engine.baselines import sides
from steelyard.engine.baselines.baseline import Inherited
from steelyard.engine.host import RunHost
from steelyard.engine.intake import Inspection, Selection
from steelyard.engine.pregrading.pregrader import Pregrader
from steelyard.engine.prepared import PreparedExperiment
from steelyard.engine.redaction.secrets import has_marker
from steelyard.engine.run_plan import RunPlan
from steelyard.service.access.actors import RUNS_AUTHOR, Actor
from steelyard.service.access.visibility import Visibility, may_read
from steelyard.service.datasets.bindings import FACTS, Binding
from steelyard.service.runs import labels, references, resuming
from steelyard.service.runs.drafts import Draft
from steelyard.service.runs.references import NoBaseline, Reference
from steelyard.spec import parts
from steelyard.spec.experiment import RESTRICTED, Spec
from steelyard.spec.parts import Part
from steelyard.store.datasets.cases import Snapshot, all_cases, draw_on, encode
from steelyard.store.db.database import Busy, Database, Location
from steelyard.store.runs import baselines, evidence, runs
from steelyard.store.runs.runs import RunInfo, StoredRun


class Server(Protocol):
    """Where the baselines are, for a run that is made on its client."""

    def holders(self, label: str | None, experiment: str) -> list[labels.Holder]: ...

    def bring(self, db: Database, reference: str, experiment: str, snapshot: str) -> RunInfo: ...


class Options(Struct, frozen=True, kw_only=True):
    actor: Actor
    vetted: bool = False
    """The spec is that of a stored run, so it has the trust that its author had."""
    label: str | None = None
    baseline: Reference | None = None
    resume: bool = False
    selection: Selection = Selection()
    submitted: bool = False
    """It is for a server's workers, so by default it has its experiment's baseline."""
    server: Server | None = None

    @property
    def author(self) -> Actor | None:
        return None if self.vetted else self.actor

    @property
    def script(self) -> scripts.Script | None:
        return None if self.submitted else scripts.running()


class _Bound(PreparedExperiment, frozen=True):
    """A prepared experiment that also puts on record which stored datasets the run has bound."""

    bound: dict[str, dict[str, Any]] = {}

    @classmethod
    def of(
        cls, prepared: PreparedExperiment, facts: dict[str, dict[str, Any]]
    ) -> PreparedExperiment:
        return cls(**structs.asdict(prepared), bound=facts)

    def on_record(self) -> dict[str, Any]:
        found = super().on_record()
        return {**found, "facts": self.bound | found["facts"]}


@contextmanager
def provide_host(spec: Spec, location: Location, author: Actor | None = None) -> Iterator[RunHost]:
    """A host for the plugins. No complaint about the input may repeat a secret.

    An untrusted `author` runs in restricted mode. Without one, the spec is a stored run's.
    """
    restricted, author = None, spec.author or author
    if not author.trusted if author else RESTRICTED in spec.given:
        from steelyard.service.access.restricted_mode import RestrictedHost

        restricted = RestrictedHost(spec, location, author)
    host = restricted or RunHost(spec, location)
    if author or restricted:
        host.media.opens = partial(may_read, author or RUNS_AUTHOR)
    try:
        yield host
    except BadInput as error:
        if not (restricted and restricted.refusal):
            raise error.edited(host.secrets.scrub) from None
    if restricted and restricted.refusal:
        raise restricted.refusal


def folder_for(spec: Spec, actor: Actor, place: str) -> Path | None:
    """None if whoever wrote that place may not even learn which files there are."""
    trusted = (spec.author or actor).trusted or spec.is_vetted((place,))
    return spec.origin.folder if trusted else None


@contextmanager
def drafting(
    location: Location,
    spec: Spec,
    options: Options,
    held: ExitStack,
    pregrader: Pregrader | None = None,
) -> Iterator[tuple[Database, Callable[[], RunPlan]]]:
    """The workspace, opened once all is checked, and what stores the run. `held` closes it."""
    connect = cache(lambda: held.enter_context(location.connect()))
    with Snapshot() as snapshot:
        new = draft(location, connect, spec, options, snapshot, pregrader)
        if not isinstance(options.baseline, NoBaseline):
            references.require_reachable(location, options.baseline)
        yield connect(), lambda: _start(connect(), new, options, snapshot, held, pregrader)


def draft(
    location: Location,
    connect: Callable[[], Database],
    spec: Spec,
    options: Options,
    snapshot: Snapshot,
    pregrader: Pregrader | None = None,
) -> Draft:
    """Read the cases into `snapshot`. This makes no workspace, and stores no case or run."""
    references.check_label(options.label)
    require_single(spec)
    actor = options.actor
    with provide_host(spec, location, options.author) as host:
        prepared = PreparedExperiment.build(spec, host, targets=True)
        spec = prepared.spec
        if uncached := spec.experiment.cache and resuming.is_callable(prepared.plugins["(target)"]):
            spec = _uncached(spec)
            prepared = structs.replace(prepared, spec=spec)
        assert prepared.target
        place = "scenario" if spec.given.get("dataset") is None else "dataset"
        folder = folder_for(spec, actor, place)
        binding = Binding(connect if location.exists() else None, folder)
        sources = parts.sources(spec, host, binding)
        visibility = Visibility(actor, [(one, version.hash) for one, version in binding.bound])
        visibility.require_whole(options.selection != Selection())
        host.media.snapshots.update(version.hash for _, version in binding.bound)
        inspection = Inspection(spec.origin, [*sources, *prepared.parts], spec.experiment.group_by)
        if pregrader and options.selection == Selection():
            pregrader.follow(snapshot, prepared)
        with visibility.discreet(connect, inspection.complaint):
            intake.read(sources, snapshot, inspection, host)
            notes = inspection.finish()
        _check_policy(spec, prepared, inspection)
        notes += binding.notes(
            spec.experiment, bool(options.baseline and os.fspath(options.baseline))
        )
        if uncached:
            notes.append(
                "The cache was not used: the target is a callable, whose prompts and settings can"
                " change unseen. To use the cache, name it by file, as in app.py:answer."
            )
        callables = any(map(resuming.is_callable, prepared.plugins.values()))
        if spec.experiment.processes > 1 and callables:
            notes.append(
                "processes does not apply to a callable, which runs in your own process. To use"
                " more cores, name it by file, as in app.py:answer."
            )
        asked = spec.experiment.trials if isinstance(spec.experiment.trials, int) else None
        trials = _trials(asked, prepared.target.plugin, notes)
        auto = isinstance(prepared.target.plugin, Target) and not asked
        git = manifest.git_state(spec.origin, location)
        dataset = DatasetVersion(_dataset_name(sources), snapshot.hash, snapshot.size)
        target = manifest.target_version(prepared.target, git)
        prepared = _Bound.of(prepared, binding.facts())
        written = manifest.write(
            spec, dataset, target, prepared.rules, trials, auto, location, options.script
        )
        written = _scrubbed(prepared, written, git=git)
        heads, slices = snapshot.heads(), inspection.slices
        positions = intake.select(options.selection, heads, slices, snapshot.size, written.seed)
    return Draft(
        prepared, written, positions, notes, visibility, [one.key for one, _ in binding.bound]
    )


def _start(
    db: Database,
    new: Draft,
    options: Options,
    snapshot: Snapshot,
    held: ExitStack,
    pregrader: Pregrader | None,
) -> RunPlan:
    """Store the run, or find the one to resume. `held` keeps its lock."""
    with db.large_transaction() if snapshot.is_large else db.transaction():
        old = resuming.to_resume(db, new) if options.resume else None
        if old and pregrader:
            pregrader.close()
        return structs.replace(store(db, new, options, snapshot, held, old), pregrader=pregrader)


def store(
    db: Database,
    new: Draft,
    options: Options,
    snapshot: Snapshot,
    held: ExitStack,
    old: RunInfo | None,
) -> RunPlan:
    """Store the run, or take up the `old` one."""
    with db.transaction():
        given = options.baseline
        reference = old.baseline if old and given is None else given
        if not old:
            snapshot.save(db)
        by_default = not (old or new.manifest.variant) and given is None
        baseline, formerly = _baseline(db, options, new, reference, by_default)
        again, watched = resuming.to_ask_again(db, old, new.manifest) if old else ([], [])
        if old:
            new.notes.append(resuming.resumption_note(old, again, watched))
            _lock(db, old.id, held)
            info = runs.relabel(
                db, old, options.label or old.label, baseline.id if baseline else None
            )
        else:
            info = _create(db, new, options.label, baseline, formerly, held)
            code_state.record(db, info, new.manifest, new.prepared.spec.origin)
        draw_on(db, info.snapshot, new.datasets)
        run_plan = _run_plan(db, options.actor, new, info, baseline)
        return structs.replace(run_plan, ask_again=again, watched=watched)


def regrade(
    db: Database, spec: Spec, source: RunInfo, options: Options, fresh: bool, held: ExitStack
) -> RunPlan:
    """A new run with the cases and outputs of `source`, and the evaluators and policy of `spec`."""
    references.check_label(options.label)
    if fresh:
        spec = _uncached(spec)
    was = runs.load(db, source)
    positions = runs.ending(db, source)[1] or was.positions
    visibility = Visibility.of_run(db, options.actor, source, None)
    visibility.require_whole(was.smoke)
    with provide_host(spec, db.location, options.author) as host:
        prepared = PreparedExperiment.build(spec, host, targets=False)
        spec = prepared.spec
        inspection = Inspection(spec.origin, prepared.parts, spec.experiment.group_by)
        with visibility.discreet(lambda: db, inspection.complaint):
            for case in all_cases(db, was.members):
                inspection.see(case)
            notes = inspection.finish()
        _check_policy(spec, prepared, inspection)
    old = was.manifest
    prepared = _Bound.of(
        prepared, {name: facts for name, facts in old.facts.items() if name == FACTS}
    )
    written = manifest.write(
        spec, old.dataset, old.target, prepared.rules, old.trials, old.auto_trials, db.location
    )
    if manifest.FILE not in written.environment and spec.experiment.name == source.experiment:
        file = {key: old.environment[key] for key in manifest.WHERE if key in old.environment}
        written = structs.replace(written, environment=written.environment | file)
    written = _scrubbed(prepared, written, git=old.git, regraded_from=source.id)
    notes.append(f"The cases and outputs are those of the run {source.id}.")
    # A version cannot cover all that an evaluator reads, so what costs nothing is always run.
    had = {rule.key for rule in old.evaluators}
    kept = [
        g.rule for g in prepared.graders if g.evaluator.paid and g.rule.key in had and not fresh
    ]
    if kept:
        names = listed([rule.name for rule in kept])
        notes.append(f"Unchanged evaluators that cost a call keep their judgments: {names}.")
    paid = {rule.key for rule in kept}

    def keys_kept(case: bytes, output: bytes) -> set[str]:
        """What was redacted cannot be judged again."""
        return had if not fresh and (has_marker(case) or has_marker(output)) else paid

    some = positions if len(positions) < len(was.members) else None
    new = Draft(prepared, written, some, notes, visibility)
    with db.transaction():
        given = options.baseline
        reference = source.baseline if given is None else given
        baseline, formerly = _baseline(db, options, new, reference)
        info = _create(db, new, options.label, baseline, formerly, held)
        evidence.copy(db, was, info, keys_kept)
        return structs.replace(
            _run_plan(db, options.actor, new, info, baseline), trials=trials_of(db, was)
        )


def trials_of(db: Database, run: StoredRun) -> Trials | None:
    return Inherited.of(db, run).trials


def require_single(spec: Spec) -> None:
    if spec.experiment.variants is not None:
        message = "this takes a single run. Name one of the variants, or leave them out."
        raise spec.origin.error(("variants",), message)
    if spec.experiment.race:
        raise spec.origin.error(("race",), "a race needs variants. Add them, or remove this.")


def _check_policy(spec: Spec, prepared: PreparedExperiment, inspection: Inspection) -> None:
    experiment = spec.experiment
    parts.check_policy(
        experiment.policy,
        spec.origin,
        ("policy",),
        slices=inspection.slices,
        rules=prepared.rules,
        classes=parts.taxonomy(spec),
    )
    if experiment.early_stop and not experiment.policy.tolerance:
        raise spec.origin.error(("early_stop",), "early stopping needs a policy.tolerance above 0.")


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


def _scrubbed(prepared: PreparedExperiment, written: Manifest, **changes: object) -> Manifest:
    keys = {key: value for key, value in written.experiment.items() if key != RESTRICTED}
    written = structs.replace(written, experiment=keys | prepared.host.mark())
    body = encode(structs.replace(written, **prepared.on_record(), **changes))
    return msgspec.json.decode(prepared.host.secrets.scrub_json(body), type=Manifest)


def _uncached(spec: Spec) -> Spec:
    given = {key: value for key, value in spec.given.items() if key != "cache"}
    experiment = structs.replace(spec.experiment, cache=False)
    return structs.replace(spec, experiment=experiment, given=given)


def _baseline(
    db: Database,
    options: Options,
    new: Draft,
    reference: Reference | None,
    by_default: bool = False,
) -> tuple[RunInfo | None, str | None]:
    """With none given, a run that would take over a label is gated against that label.

    `by_default`, one that is submitted or stored otherwise has the approved baseline.
    Also returns the experiment's former name, if the run that it would replace has that.
    """
    if isinstance(reference, NoBaseline):
        return None, None
    spec, holders = new.prepared.spec, cache(partial(_holders, db, options, new))
    script = options.script
    is_here = spec.origin.name or (options.actor.trusted and not options.submitted)
    folder = script.file.parent if script and not spec.origin.name else spec.origin.folder

    def holder(label: str | None) -> labels.Holder | None:
        here, is_asked = folder if is_here else None, bool(label or reference)
        return labels.own(db, holders(label), new.manifest, here, script, guess=is_asked)

    def has_own(label: str | None) -> bool:
        return any(one.is_own for one in holders(label))

    replaced = holder(options.label) if options.label and new.positions is None else None
    named = replaced if reference is None else holder(os.fspath(reference))
    is_stored = "experiment" in (spec.given.get("library") or {})
    remembers = by_default and (options.submitted or is_stored)
    cure = f'run this one alone, once, with the label and the baseline "{references.NONE}"'
    if (remembers or reference == references.APPROVED) and (
        not named or (remembers and not has_own(options.label) and has_own(None))
    ):
        named, cure = holder(None), "approve one of its runs, to give it its own"
    if named and not named.is_own:
        new.notes.append(
            f'The baseline is a run of "{named.experiment}", taken as a former name of this'
            f" experiment. If it is another experiment, {cure}."
        )
    reference = named.run if named else reference
    found = None if reference is None else _find(db, options, new, reference)
    if found and not named and runs.called(db, spec.experiment.name) != found.experiment:
        new.notes.append(f'The baseline is a run of the experiment "{found.experiment}".')
    if by_default and not found and (approved := baselines.approved(db, spec.experiment.name)):
        new.notes.append(
            f"This run has no baseline. To compare it with the approved one, {approved.id}, give"
            f' the baseline "{references.APPROVED}".'
        )
    is_new = not found and (remembers or (options.label and new.positions is None))
    if other := is_new and labels.alike(db, holders(options.label), new.manifest):
        new.notes.append(
            f'This is taken for a new experiment. If it is "{other.experiment}" under a new name,'
            f" which has the same inputs, give the baseline {other.run}."
        )
    return found, replaced.experiment if replaced and not replaced.is_own else None


def _holders(db: Database, options: Options, new: Draft, label: str | None) -> list[labels.Holder]:
    """A match with a holdout's inputs would give them away, unless the run is of that holdout."""
    name = new.prepared.spec.experiment.name
    if options.server:
        return options.server.holders(label, name)

    def shown(one: labels.Holder) -> labels.Holder:
        closed = Visibility.of_run(db, options.actor, runs.get(db, one.run), None).closed
        return one if set(closed) <= set(new.visibility.closed) else structs.replace(one, inputs=[])

    return [shown(one) for one in labels.holders(db, label, name)]


def _find(db: Database, options: Options, new: Draft, reference: Reference) -> RunInfo:
    actor, kin = options.actor, (new.prepared.spec.experiment.name, new.manifest.dataset.hash)
    if options.server:
        found = options.server.bring(db, os.fspath(reference), *kin)
    else:
        found = references.find_baseline(db, reference, *kin, files=actor.opens_runs)
    Visibility.of_run(db, actor, found, None).require_like(new.visibility)
    return found


def _create(
    db: Database,
    new: Draft,
    label: str | None,
    baseline: RunInfo | None,
    formerly: str | None,
    held: ExitStack,
) -> RunInfo:
    id = os.urandom(6).hex()
    _lock(db, id, held)
    written = new.manifest
    if formerly:
        environment = written.environment | {runs.FORMERLY: formerly}
        written = structs.replace(written, environment=environment)
    if baseline:
        facts = sides.judged_before(db, written.evaluators, runs.load(db, baseline))
        written = structs.replace(written, facts=written.facts | facts)
    return runs.create(
        db,
        id,
        new.prepared.spec.experiment.name,
        written,
        label=label,
        baseline=baseline.id if baseline else None,
        folder=str(new.prepared.spec.origin.folder),
        positions=new.positions,
    )


def _lock(db: Database, id: str, held: ExitStack) -> None:
    try:
        held.enter_context(db.lock(id, wait=False))
    except Busy:
        raise BadInput(f"The run {id} is still going in another process. Wait for it.") from None


def _run_plan(
    db: Database, actor: Actor, new: Draft, info: RunInfo, baseline: RunInfo | None
) -> RunPlan:
    Visibility.of_run(db, actor, info, None).count(db, "run", f"the run {info.id}")
    return RunPlan(
        run=runs.load(db, info),
        baseline=runs.load(db, baseline) if baseline else None,
        experiment=new.prepared.spec.experiment,
        policy=new.prepared.spec.experiment.policy,
        prepared=new.prepared,
        own=True,
        notes=new.notes,
    )

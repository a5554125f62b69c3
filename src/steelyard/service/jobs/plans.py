"""A run that has been checked and stored, in a form from which any worker can make its order."""

from os import PathLike, fspath
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from steelyard.analysis.report import Trials
from steelyard.analysis.wording import listed
from steelyard.core.errors import BadInput
from steelyard.core.plugins import Recording
from steelyard.core.records import Manifest
from steelyard.engine import manifest
from steelyard.engine.execution import Execution
from steelyard.engine.host import RunHost
from steelyard.engine.intake import Inspection
from steelyard.engine.prepared import PreparedExperiment
from steelyard.engine.redaction.markers import REDACTED
from steelyard.engine.redaction.secrets import Secrets
from steelyard.engine.run_plan import RunPlan
from steelyard.service.access.actors import Actor
from steelyard.service.access.visibility import Visibility
from steelyard.service.runs.event_loop import wait_for
from steelyard.service.runs.start import provide_host
from steelyard.spec import experiment
from steelyard.spec.experiment import RESTRICTED, Spec
from steelyard.spec.origin import Origin, Steps
from steelyard.spec.registry import declared
from steelyard.store.datasets.cases import all_cases, encode
from steelyard.store.db.database import Database
from steelyard.store.jobs import jobs
from steelyard.store.query_keys import lacks_secret
from steelyard.store.runs import evidence, runs
from steelyard.store.runs.runs import RunInfo, StoredRun

Record = dict[str, dict[str, Any]]
"""As `PreparedExperiment.on_record` gives it."""


class Plan(Struct, frozen=True, kw_only=True):
    experiment: dict[str, Any]
    """Without its cases, which are in the run's snapshot."""
    vetted: frozenset[Steps] = frozenset()
    file: str = ""
    author: Actor | None
    """For whom it was checked. None if whoever wrote it was allowed to."""
    fence: Actor | None = None
    """As `Spec.author`."""
    targets: bool
    """If not, the outputs are in the store."""
    functions: dict[str, str] = {}
    """As `RunHost.functions`, so that an application can be deployed in mid-run."""
    queue: str = "evaluation"
    notes: list[str] = []
    trials: Trials | None = None
    ask_again: list[int] = []
    watched: list[int] = []
    since: int = 0
    endings: int = 0
    """How often the run had ended before, as INVALID."""
    variants: "dict[str, Plan]" = {}
    """For a group of variants, the plan of each run that lacks something."""


class Note(Struct, frozen=True):
    """What one step of a run leaves for the last."""

    health: list[str] | None = None
    record: Record = {}


class _Informed(PreparedExperiment, frozen=True):
    """Records what was learned elsewhere, where it has learned nothing itself."""

    known: Record = {}
    fresh: Record = {}

    def on_record(self) -> dict[str, Any]:
        learned = news(self.fresh, super().on_record())
        return {part: known | learned[part] for part, known in self.known.items()}


def news(before: Record, after: Record) -> Record:
    """The entries of the plugins that have learned something, such as which model answers."""
    return {
        part: {name: entry for name, entry in entries.items() if entry != before[part].get(name)}
        for part, entries in after.items()
    }


def written(prepared: PreparedExperiment, dataset: str) -> dict[str, Any]:
    """The experiment as a worker will read it, unless it holds what may not be stored."""

    def refuse(thing: Any) -> Any:
        if isinstance(thing, PathLike):
            return fspath(thing)
        raise BadInput(f"A worker cannot be sent {thing!r:.60}. Name it, as in app.py:answer.")

    keys = {**prepared.spec.given, "dataset": dataset}
    plain: dict[str, Any] = msgspec.to_builtins(keys, enc_hook=refuse, str_keys=True)
    refuse_secrets(prepared.host.secrets, plain)
    return plain


def refuse_secrets(secrets: Secrets, given: Any) -> None:
    if names := secrets.found_in(secrets.hide_json(encode(given))):
        raise BadInput(
            f"A key is typed into this ({listed(names)}), and keys are never stored, so no worker"
            " could use it. Name an environment variable of the workers in its place, or use a"
            " target or evaluator that a server admin has stored."
        )


def draw_up(run_plan: RunPlan, author: Actor | None) -> Plan:
    prepared = run_plan.prepared
    assert prepared
    plan = Plan(
        experiment=written(prepared, run_plan.run.manifest.dataset.name),
        vetted=prepared.spec.vetted,
        file=prepared.spec.origin.name,
        author=author,
        fence=prepared.spec.author,
        targets=prepared.target is not None,
        functions=prepared.host.functions,
        notes=run_plan.notes,
        trials=run_plan.trials,
        ask_again=list(run_plan.ask_again),
        watched=list(run_plan.watched),
    )
    return queued(plan, run_plan)


def of_group(each: dict[str, Plan]) -> Plan:
    queue = _queue({plan.queue for plan in each.values()})
    return Plan(experiment={}, author=None, targets=False, queue=queue, variants=each)


def stored(team: Database, job: str) -> Plan:
    return msgspec.json.decode(jobs.payload(team, job), type=Plan)


def from_manifest(run: StoredRun, actor: Actor) -> Plan:
    """For a run that a command began. Unless it is restricted already, it counts as the actor's."""
    was, cure = run.manifest, "Resume it where it began, with `steelyard run FILE --resume`."
    target = was.experiment.get("target")
    in_column = was.target.type == "recorded" and not (
        isinstance(target, dict) and "path" in target
    )
    if run.info.folder is None or (was.target.recorded and not in_column and not was.regraded_from):
        raise BadInput(f"A worker lacks the files of the run {run.info.id}. {cure}")
    if REDACTED in (body := encode(was.experiment)) or lacks_secret(body.decode()):
        raise BadInput(f"Part of the experiment of the run {run.info.id} was not stored. {cure}")
    author = None if RESTRICTED in was.experiment else actor  # None keeps its restriction
    return Plan(experiment=was.experiment, author=author, targets=not was.regraded_from)


def queued(plan: Plan, run_plan: RunPlan) -> Plan:
    assert run_plan.prepared
    return structs.replace(plan, queue=_queue({p.plugin.queue for p in run_plan.prepared.parts}))


def _queue(asked: set[str]) -> str:
    """A run that needs a sandbox must go where there is one, whatever else it does."""
    return next((name for name in ("sandbox", "waiting") if name in asked), "evaluation")


def with_outputs(db: Database, run_plan: RunPlan, plan: Plan) -> Plan:
    """Recorded outputs that are no part of the cases are stored now, so no worker needs them."""
    prepared = run_plan.prepared
    assert prepared
    target = prepared.target
    apart = target and (target.type != "recorded" or getattr(target.plugin, "path", None))
    if target and apart and isinstance(target.plugin, Recording):
        copying = structs.replace(run_plan, prepared=structs.replace(prepared, graders=[]))
        wait_for(Execution(db, copying).fill(run_plan.run.positions))
        plan = structs.replace(plan, targets=False)
    return from_now(db, plan, run_plan.run.info)


def from_now(db: Database, plan: Plan, info: RunInfo) -> Plan:
    """For a try that begins now: it redoes the errors so far, and none of its own."""
    return structs.replace(plan, since=evidence.last_judgment(db), endings=endings(db, info))


def endings(db: Database, info: RunInfo) -> int:
    return sum(own for _, own, _ in runs.decisions(db, info))


def run_plan_for(
    db: Database, run: StoredRun, plan: Plan, actor: Actor, notes: list[Note]
) -> RunPlan:
    """Raises `BadInput` unless this machine makes the very plugins that the run began with."""
    author = plan.author
    if author and author.trusted and author.name == actor.name and not actor.trusted:
        plan = structs.replace(plan, author=actor, vetted=frozenset())  # they have lost that trust
    spec = _spec(run, plan)
    with provide_host(spec, db.location, plan.author) as host:
        host.functions |= plan.functions
        prepared = PreparedExperiment.build(spec, host, targets=plan.targets)
        _show_cases(db, run, prepared)
    here = _as_here(run.manifest, prepared)
    began, now = ((one.git or {}).get("commit", "none")[:12] for one in (run.manifest, here))
    if began != now:
        raise BadInput(
            f"The run {run.info.id} began at the git commit {began}, and its folder is now at"
            f" {now}. The target may read any file there, and results are never mixed. Submit it"
            " again, or go back to that commit and resume it."
        )
    if changed := manifest.differences(run.manifest, here):
        raise BadInput(
            f"Here, {listed(changed)} would not be what the run {run.info.id} began with, and"
            " results are never mixed. Give every worker the same files, and resume the run."
        )
    return _run_plan(db, run, plan, prepared, notes)


def bare_run_plan(db: Database, run: StoredRun, plan: Plan, notes: list[Note]) -> RunPlan:
    """With no plugin, for a run that can only be ended."""
    spec = _spec(run, structs.replace(plan, experiment=plan.experiment | {"secrets": []}))
    return _run_plan(
        db, run, plan, PreparedExperiment(spec, RunHost(spec, db.location), [], []), notes
    )


def _spec(run: StoredRun, plan: Plan) -> Spec:
    origin = Origin(Path(run.info.folder or "."), plan.file)
    spec = experiment.load(plan.experiment, {}, origin)
    return structs.replace(spec, vetted=plan.vetted, author=plan.fence)


def _show_cases(db: Database, run: StoredRun, prepared: PreparedExperiment) -> None:
    """The built-in plugins only make notes of the cases. Another's may need to have seen them."""
    outside = [p for p in prepared.parts if not type(p.plugin).__module__.startswith("steelyard.")]
    if not outside:
        return
    inspection = Inspection(prepared.spec.origin, outside, None)
    # Whoever reads the job's error may see less than its submitter.
    reader = Actor("(a worker)", "viewer")
    with Visibility.of_run(db, reader, run.info, None).discreet(lambda: db, inspection.complaint):
        for case in all_cases(db, run.members) if inspection.checking else ():
            inspection.see(case)
        inspection.finish()


def _as_here(was: Manifest, prepared: PreparedExperiment) -> Manifest:
    now = structs.replace(was, evaluators=prepared.rules)
    if not prepared.target or isinstance(prepared.target.plugin, Recording):
        return now  # its outputs are a column of the snapshot
    here = not declared("target", prepared.target.type, "runs_elsewhere")
    git = manifest.git_state(prepared.spec.origin, prepared.host.location) if here else was.git
    return structs.replace(now, target=manifest.target_version(prepared.target, git), git=git)


def _run_plan(
    db: Database, run: StoredRun, plan: Plan, prepared: PreparedExperiment, notes: list[Note]
) -> RunPlan:
    known: Record = {"models": dict(run.manifest.models), "facts": dict(run.manifest.facts)}
    for note in notes:
        for part, entries in note.record.items():
            known[part] |= entries
    health = next((note.health for note in notes if note.health is not None), None)
    baseline, settings = run.info.baseline, prepared.spec.experiment
    return RunPlan(
        run=run,
        baseline=runs.load(db, runs.get(db, baseline)) if baseline else None,
        experiment=settings,
        policy=settings.policy,
        prepared=_Informed(**structs.asdict(prepared), known=known, fresh=prepared.on_record()),
        own=True,
        notes=[*plan.notes, *(health or ())],
        examined=health is not None,
        trials=plan.trials,
        ask_again=plan.ask_again,
        watched=plan.watched,
        since=plan.since,
    )

"""A stored run under another policy or against another baseline. Its target is never called."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from steelyard.analysis.report import Report
from steelyard.analysis.wording import listed
from steelyard.core.errors import BadInput
from steelyard.core.hints import hint
from steelyard.core.plugins import Scenario
from steelyard.core.policy import Policy
from steelyard.core.taxonomy import TARGET_FAILURES
from steelyard.core.values import as_text
from steelyard.engine.baselines import sides
from steelyard.engine.manifest import changed_rules
from steelyard.engine.prepared import PreparedExperiment
from steelyard.engine.redaction.secrets import has_marker
from steelyard.engine.run_plan import RunPlan
from steelyard.service.access.actors import Actor, Forbidden
from steelyard.service.access.visibility import Visibility
from steelyard.service.runs import experiments, references
from steelyard.service.runs.references import Reference
from steelyard.service.runs.start import Options, provide_host
from steelyard.spec import experiment, parts
from steelyard.spec.experiment import Given, Spec
from steelyard.spec.origin import Origin
from steelyard.store.datasets.cases import all_heads
from steelyard.store.db.database import Database
from steelyard.store.query_keys import lacks_secret
from steelyard.store.runs import runs
from steelyard.store.runs.runs import RunInfo, StoredRun

_UNVETTED: dict[str, Any] = {
    "scenario": None,
    "secrets": [],
    "dataset": [],
    "target": "recorded",
    "baseline_target": None,
}
_KEPT = (
    *("policy", "taxonomy", "group_by", "stability", "seed"),
    *("budget", "calls_per_minute", "concurrency", "processes"),
)


def stored_spec(run: StoredRun) -> Spec:
    folder = Path(run.info.folder or ".")
    return experiment.load(run.manifest.experiment, {}, Origin(folder))


def runnable_spec(run: StoredRun) -> Spec:
    if lacks_secret(as_text(run.manifest.experiment.get("evaluators"))):
        raise BadInput("A key that was typed into its experiment was not stored. Name that file.")
    judging = [run.manifest.experiment.get(key) for key in ("evaluators", "scenario", "policy")]
    if has_marker(as_text(judging).encode()):
        raise BadInput("Part of its experiment was redacted when it was stored. Name that file.")
    return stored_spec(run)


def to_regrade(
    db: Database, source: RunInfo, given: Given | None, overrides: dict[str, Any], options: Options
) -> tuple[Spec, Options]:
    """With no experiment `given`, the run's own, which anyone may use as it is.

    One that is given needs no dataset or target, and without a target it keeps the run's name.
    """
    references.require_ended(source, "be re-graded")
    if given is not None:
        return _for_judging(db, options.actor, source, given, overrides), options
    if source.folder is None and "evaluators" not in overrides:
        raise BadInput("A run from a file brings no code with it. Name an experiment.")
    stored = runnable_spec(runs.load(db, source))
    # A scenario would bring evaluators of its own, and nobody has vetted that of a file or upload.
    keys = stored.given if source.folder else stored.given | _UNVETTED
    spec = experiments.load(db.location, options.actor, keys, overrides, stored.origin)
    if source.folder and "secrets" not in overrides:
        # What was a server admin's, and is not replaced, stays so.
        restriction = stored.given.get(experiment.RESTRICTED)
        places = (
            map(tuple, restriction["except"])
            if restriction
            else [("target",), ("baseline_target",)]
        )
        kept = {steps for steps in places if steps[0] not in overrides}
        spec = msgspec.structs.replace(spec, vetted=spec.vetted | kept)
    return spec, msgspec.structs.replace(options, vetted=not overrides)


def _for_judging(
    db: Database, actor: Actor, run: RunInfo, given: Given, overrides: dict[str, Any]
) -> Spec:
    whole, origin = completed(given, run.experiment, runs.load(db, run).manifest.experiment)
    return experiments.load(db.location, actor, whole, overrides, origin)


def completed(given: Given, name: str, own: Mapping[str, Any]) -> tuple[Given, Origin | None]:
    """An experiment with no target, filled in from a run's `own` so that it can judge that run.

    The run's policy and limits stay unless they are given, so a short file loosens neither.
    """
    keys, origin = (given, None) if isinstance(given, Mapping) else Origin.read(Path(given))
    if keys.keys() & {"target", "scenario", "variants", *experiment.WHOLES}:
        return given, None
    kept = {key: own[key] for key in _KEPT if key in own}
    return {"name": name, "dataset": [], "target": "recorded", **kept, **keys}, origin


def revisit(
    db: Database,
    actor: Actor,
    info: RunInfo,
    baseline: Reference | None,
    policy: Given | Policy | None,
    given: Given | None,
    *,
    calls: bool,
) -> RunPlan:
    """`given` is the experiment that has the run's evaluators, should the baseline need them."""
    references.require_ended(info, "be decided again")
    run = runs.load(db, info)
    visibility = Visibility.of_run(db, actor, info, None)
    visibility.require_whole(run.smoke)
    report = msgspec.json.decode(runs.ending(db, info)[0], type=Report)
    run = msgspec.structs.replace(run, manifest=report.manifest)
    spec = stored_spec(run)
    chosen = report.policy
    if policy is not None:
        chosen, origin, steps = experiment.load_policy(policy)
        slices = {name for head in all_heads(db, run.members) for name in head.slices}
        rules, classes = (
            run.manifest.evaluators,
            [*TARGET_FAILURES, *run.manifest.taxonomy["added"]],
        )
        parts.check_policy(chosen, origin, steps, slices=slices, rules=rules, classes=classes)

    reference = info.baseline if baseline is None else baseline
    against, prepared = None, None
    if reference is not None:
        found = references.find_baseline(
            db, reference, info.experiment, info.snapshot, files=actor.opens_runs
        )
        if found.id == info.id:
            raise BadInput(f"Both sides name the run {info.id}, so nothing could differ.")
        Visibility.of_run(db, actor, found, None).require_like(visibility)
        against = runs.load(db, found)
        prepared = _evaluators(db, actor, run, against, given) if calls else None
    both = Visibility.of_run(db, actor, info, against.info.id if against else None)
    both.count(db, "totals", f"the run {info.id}, decided again")
    # Early stopping is replayed only where it left cases out; otherwise all are there to use.
    settings = msgspec.structs.replace(spec.experiment, early_stop=bool(report.not_run))
    stopped = [check for check in report.checks if check.rule == "stopped"]
    return RunPlan(
        run=run,
        baseline=against,
        experiment=settings,
        policy=chosen,
        prepared=prepared,
        own=False,
        checks=stopped,
        trials=report.trials,
        other_verdicts=chosen.reviewers != report.policy.reviewers,
        prepare_scenario=partial(_scenario, db, run) if info.folder else None,
    )


def _scenario(db: Database, run: StoredRun) -> Scenario:
    spec = runnable_spec(run)
    with provide_host(spec, db.location) as host:
        _, part = parts.scenario(spec, host)
    assert part
    return part.plugin


def _evaluators(
    db: Database, actor: Actor, run: StoredRun, baseline: StoredRun, given: Given | None
) -> PreparedExperiment | None:
    """The run's evaluators, if the baseline may have to be judged by them."""
    rules = run.manifest.evaluators
    known = {rule.key for rule in baseline.manifest.evaluators}
    unknown = [rule for rule in rules if rule.key not in known]
    if not unknown and all(rule.steady for rule in rules):
        return None
    try:
        if given is None and run.info.folder is None:
            raise BadInput("A run from a file brings no code with it.")
        spec = runnable_spec(run) if given is None else _for_judging(db, actor, run.info, given, {})
        with provide_host(spec, db.location, None if given is None else actor) as host:
            prepared = PreparedExperiment.build(spec, host, targets=False)
        if changed := changed_rules(rules, prepared.rules):
            raise BadInput(f"These have changed since the run {run.info.id}: {listed(changed)}.")
    except Forbidden:
        raise
    except BadInput as error:
        if given is None and not _lacks(db, baseline, run, bool(unknown)):
            return None
        raise BadInput(
            f"The baseline must be judged by the evaluators of the run {run.info.id}, which cannot"
            f" be loaded. {error}",
            hint=hint("name_experiment"),
        ) from None
    return prepared


def _lacks(db: Database, baseline: StoredRun, run: StoredRun, unknown: bool) -> bool:
    """Whether some shared output of the baseline has no judgment by the run's evaluators."""
    if not unknown:
        return False
    both = sides.PairedRuns(db, run, sides.results(db, run, run.positions), baseline)
    graded = {result.graded for result in both.under(run.manifest.evaluators).before}
    return any(grade.unfinished for one in graded for trial in one.trials for grade in trial.grades)

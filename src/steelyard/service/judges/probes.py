"""Probing a run's judge for a bias, and recording the result under its version."""

import random
from collections.abc import Iterable
from typing import Literal

from msgspec import structs

from steelyard.analysis.judges import probes
from steelyard.analysis.judges.subjects import Subject
from steelyard.analysis.repeats import least_repeats
from steelyard.analysis.report import Probe
from steelyard.analysis.wording import counted, listed
from steelyard.core.errors import BadInput
from steelyard.core.hints import hint
from steelyard.core.records import Rule
from steelyard.core.values import Case, Output
from steelyard.core.views import CaseView
from steelyard.engine.judges.probes import can_be_padded, judge_both
from steelyard.engine.prepared import PreparedExperiment
from steelyard.engine.progress import Progress, Silent
from steelyard.service.access.actors import Actor
from steelyard.service.runs import experiments
from steelyard.service.runs.event_loop import wait_for
from steelyard.service.runs.redecide import stored_spec
from steelyard.service.runs.run import Run
from steelyard.service.runs.start import provide_host
from steelyard.spec.experiment import Given
from steelyard.store.datasets.cases import encode
from steelyard.store.db.database import Database
from steelyard.store.judges import calibrations
from steelyard.store.judges.calibrations import Record
from steelyard.store.runs import runs


def position(db: Database, run: Run, evaluator: str | None) -> Probe:
    rule = _rule(run, evaluator)
    every = (
        [
            picks
            for trial in view.trials
            for judgment in trial.judgments
            if judgment.evaluator == rule.name and (picks := (judgment.details or {}).get("picks"))
        ]
        for view in run.cases()
    )
    if not (cases := list(filter(None, every))):
        raise BadInput(
            f'"{rule.name}" compared no pair in this run. Position bias applies only to a pairwise'
            " judge, which has `against`."
        )
    _require_enough(len(cases), "pair")
    return _record(
        db, run, rule, "position", probes.position(rule.name, cases), run.report.cases.total
    )


def verbosity(
    db: Database,
    run: Run,
    prepared: PreparedExperiment,
    evaluator: str | None,
    sample: int,
    progress: Progress | None,
) -> Probe:
    rule, seed = _rule(run, evaluator), run.report.manifest.seed
    outputs = _texts(run.cases(), sample, random.Random(seed))
    _require_enough(len(outputs), "text output")
    grader = next((one for one in prepared.graders if one.rule.key == rule.key), None)
    if grader is None:
        raise BadInput(
            f'"{rule.name}" has changed since the run {run.id}.', hint=hint("name_experiment")
        )
    each = least_repeats(rule, False) * rule.voices * grader.evaluator.calls()
    needed, budget = 2 * len(outputs) * each, prepared.spec.experiment.budget.calls
    if grader.evaluator.paid and budget is not None and needed > budget:
        raise BadInput(
            f"The probe takes at least {needed:,} calls, and budget.calls is {budget:,}.",
            hint=hint("smaller_probe"),
        )
    calls = judge_both(prepared, grader, outputs, progress or Silent())
    bias = probes.verbosity(rule.name, wait_for(calls), seed)
    return _record(db, run, rule, "verbosity", bias, len(outputs))


def _rule(run: Run, name: str | None) -> Rule:
    rules = run.report.manifest.evaluators
    if (rule := Subject(rules, name).rule) is None:
        names = listed([rule.name for rule in rules], 20)
        raise BadInput(
            f"A probe is of one evaluator, and the run has {names}.", hint=hint("name_evaluator")
        )
    return rule


def _require_enough(number: int, noun: str) -> None:
    if number < probes.FEWEST:
        raise BadInput(
            f"With {counted(number, noun)} to probe, no bias could show. It takes"
            f" {probes.FEWEST} at the least, and 50 or more are better."
        )


def _texts(
    views: Iterable[CaseView], most: int, chance: random.Random
) -> list[tuple[Case, Output]]:
    """One output each of so many cases, drawn at random as they stream by."""
    kept: list[tuple[Case, Output]] = []
    found = (
        (view, texts)
        for view in views
        if (texts := [trial for trial in view.trials if can_be_padded(trial.output)])
    )
    for seen, (view, texts) in enumerate(found):
        slot = seen if seen < most else chance.randrange(seen + 1)
        if slot < most:
            trial = chance.choice(texts)
            case = Case(view.id, view.input, view.context, view.expected, metadata=view.metadata)
            kept[slot : slot + 1] = [(case, trial.as_output())]
    return kept


def kit_of(db: Database, run: Run, given: Given | None, actor: Actor) -> PreparedExperiment:
    """The evaluators of the experiment that is given, or else of the run's own."""
    stored = runs.load(db, runs.get(db, run.id))
    if given is None and stored.info.folder is None:
        raise BadInput("A run from a file brings no code with it.", hint=hint("name_experiment"))
    spec = stored_spec(stored) if given is None else experiments.load(db.location, actor, given, {})
    with provide_host(spec, db.location, None if given is None else actor) as host:
        return PreparedExperiment.build(spec, host, targets=False)


def _record(
    db: Database,
    run: Run,
    rule: Rule,
    kind: Literal["position", "verbosity"],
    bias: probes.Bias,
    tried: int,
) -> Probe:
    probe = Probe(
        kind=kind,
        evaluator=rule.name,
        version=rule.version,
        run=run.id,
        left_out=tried - bias.cases,
        **structs.asdict(bias),
    )
    calibrations.add(
        db, Record(kind, rule.version, run.report.experiment, rule.name, encode(probe))
    )
    return probe

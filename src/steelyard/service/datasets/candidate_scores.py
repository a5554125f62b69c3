"""Scoring a batch of candidates. It is an ordinary run, so it is paced, budgeted and resumable."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from steelyard.core.errors import BadInput
from steelyard.core.plugins import Recording
from steelyard.core.values import Case, Output
from steelyard.engine.prepared import PreparedExperiment
from steelyard.engine.progress import Progress
from steelyard.service.context import Context
from steelyard.service.datasets.answers import COLUMN
from steelyard.service.runs import experiments, redecide, resuming, start
from steelyard.service.runs.pending import Pending
from steelyard.service.runs.references import SCORING
from steelyard.spec import experiment
from steelyard.spec.experiment import Given, Spec
from steelyard.spec.origin import Origin
from steelyard.store.datasets import candidates
from steelyard.store.datasets.candidates import Batch, Rating
from steelyard.store.db.database import Database
from steelyard.store.runs import runs

Evaluators = Given | Sequence[Any]
"""A list of evaluators, or an experiment whose evaluators and limits apply."""

_KEYS = "evaluators concurrency processes timeout retries calls_per_minute budget secrets taxonomy"


class Proposed(Recording):
    """What is judged: the proposed golden output, or else `expected`, or else the input itself."""

    def outputs(self, case: Case) -> Sequence[Output]:
        values = (case.metadata.get(COLUMN), case.expected, case.input)
        return (Output(next(value for value in values if value is not None)),)


class Scorer(Struct, frozen=True):
    keys: Mapping[str, Any]
    origin: Origin
    vetted: bool

    @classmethod
    def given(cls, context: Context, evaluators: Evaluators) -> "Scorer":
        """Checked now, so that a slip in it stores no batch."""
        context.actor.require_for_path(evaluators)
        keys: Any = evaluators
        origin = Origin(Path.cwd())
        if isinstance(evaluators, list | tuple):
            keys = {"evaluators": list(evaluators)}
        elif not isinstance(evaluators, Mapping):
            keys, origin = Origin.read(Path(keys))
        experiment.load({"dataset": [], "target": {}} | dict(keys), {}, origin)
        scorer = cls(keys, origin, vetted=False)
        spec = scorer.spec(context, "check", [])
        with start.provide_host(spec, context.location, context.actor) as host:
            PreparedExperiment.build(spec, host, targets=False)
        return scorer

    @classmethod
    def last(cls, db: Database, batch: Batch) -> "Scorer | None":
        """That of the batch's own run, or else of its golden set's latest."""
        tried = [one.run for one in (*candidates.batches(db, batch.golden), batch) if one.run]
        if not tried:
            return None
        spec = redecide.stored_spec(runs.load(db, runs.get(db, tried[-1])))
        return cls(spec.given, spec.origin, vetted=True)

    def spec(self, context: Context, name: str, cases: list[Case]) -> Spec:
        keys = {
            key: self.keys[key]
            for key in (*_KEYS.split(), experiment.RESTRICTED)
            if key in self.keys
        }
        own = {"name": name, "dataset": cases, "target": Proposed()}
        if self.vetted:
            return experiment.load(keys, own, self.origin)
        return experiments.load(context.location, context.actor, keys, own, self.origin)


def score(context: Context, batch: Batch, scorer: Scorer, progress: Progress | None) -> str:
    """Returns why some may be left unscored.

    The run takes all that came through cleansing, even those decided since, so that it is the same
    run each time and a catch-up repeats no call.
    """
    location = context.location
    with location.connect() as db:
        fit = candidates.find(db, batch=batch.id, fit=1)
        cases = [structs.replace(one.case, id=str(one.id), critical=False) for one in fit]
    spec = scorer.spec(context, f"{SCORING}{batch.golden}, batch {batch.id}", cases)
    options = start.Options(actor=context.actor, vetted=scorer.vetted, resume=True)
    try:
        try:
            pending = Pending.start(location, spec, options, progress)
        except resuming.Changed:
            pending = Pending.start(
                location, spec, structs.replace(options, resume=False), progress
            )
    except BadInput as error:
        return error.on_page
    with location.connect() as db:
        candidates.note_run(db, batch, pending.id)
        run = pending.wait()
        ratings = {
            int(view.id): (view.score, Rating(run.id, view.outcome == "pass", view.reason))
            for view in run.cases()
            if view.score is not None and view.outcome in ("pass", "fail")
        }
        candidates.rate(db, ratings)
    held = (check for check in run.report.checks if check.decision in ("INVALID", "REVIEW"))
    return next((f"{check.on_page} See the run {run.id}." for check in held), "")

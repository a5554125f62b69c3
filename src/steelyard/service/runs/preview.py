"""A look at a few outputs and verdicts. It is made in a temporary workspace, as no run."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import Struct, structs

from steelyard.core.errors import BadInput
from steelyard.core.policy import Policy
from steelyard.core.values import Case
from steelyard.core.views import CaseView
from steelyard.engine.execution import Execution
from steelyard.engine.intake import Selection
from steelyard.engine.run_plan import RunPlan
from steelyard.engine.runner import slots
from steelyard.service.access.actors import Actor
from steelyard.service.access.visibility import Visibility
from steelyard.service.runs import experiments
from steelyard.service.runs.event_loop import wait_for
from steelyard.service.runs.run import Run
from steelyard.service.runs.start import Options, drafting
from steelyard.spec.experiment import Given
from steelyard.spec.variants import expand
from steelyard.store.datasets.cases import Snapshot, case_body
from steelyard.store.db.database import Location
from steelyard.store.runs import runs

CASES, MOST_CASES = 3, 20


class Example(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An `input`, the `output` to judge, and what is `expected`."""

    input: Any
    """What the application was asked."""
    output: Any
    """What it answered."""
    expected: Any = None
    """The right answer, if the evaluator needs one."""
    context: Any = None
    """The evidence that the application was given."""
    metadata: dict[str, Any] = {}
    """Other columns of the case."""


class Tried(Struct, frozen=True):
    cases: list[CaseView]
    faults: list[str]
    """Why a run would be INVALID."""


def experiment(location: Location, actor: Actor, given: Given, cases: int) -> Tried:
    if not 1 <= cases <= MOST_CASES:
        raise BadInput(f"Try from 1 to {MOST_CASES} cases, not {cases}. For more, make a run.")
    spec = experiments.load(location, actor, given, {"trials": 1, "cache": False})
    if spec.experiment.variants is not None:
        spec = expand(spec)[0].spec
    options = Options(actor=actor, selection=Selection(limit=cases))
    with ExitStack() as held, drafting(location, spec, options, held) as (db, start):
        with db.transaction(keep=False):
            run_plan = start()
            chosen = {
                slot.case.id: slot.case for slot in slots(db, run_plan.work(run_plan.run.positions))
            }
            visibility = Visibility.of_run(db, actor, run_plan.run.info, None)
        visibility.show(db, "a trial of an experiment", list(chosen))
    return _temporary_run(actor, run_plan, list(chosen.values()))


def evaluator(
    location: Location, actor: Actor, given: Any, example: Example, timeout: float | None
) -> Tried:
    """It decides the example alone, whatever its weight in an experiment."""
    named = given if isinstance(given, Mapping) else {"type": given}
    metadata = {**example.metadata, "(output)": example.output}
    case = Case("example", example.input, example.context, example.expected, metadata=metadata)
    keys: dict[str, Any] = {
        "dataset": [case],
        "target": {"type": "recorded", "field": "(output)"},
        "evaluators": [{**named, "required": True, "weight": 1}],
    }
    if timeout is not None:
        keys |= {"timeout": timeout, "retries": 0}
    (spelled,) = experiments.load(location, actor, keys, {}).experiment.evaluators
    if isinstance(failure := spelled.get("failure"), str):  # an experiment would declare it
        keys["taxonomy"] = [failure]
    return experiment(location, actor, keys, 1)


def _temporary_run(actor: Actor, run_plan: RunPlan, cases: list[Case]) -> Tried:
    """The plugins keep the host that they were prepared with, and so its limits and its secrets."""
    was = run_plan.run
    with (
        TemporaryDirectory(prefix="steelyard-") as folder,
        Location(Path(folder)).connect() as db,
        Snapshot() as snapshot,
    ):
        for case in cases:
            snapshot.add(case, case_body(case))
        snapshot.save(db)
        dataset = structs.replace(was.manifest.dataset, hash=snapshot.hash, cases=len(cases))
        info = runs.create(
            db,
            was.info.id,
            was.info.experiment,
            structs.replace(was.manifest, dataset=dataset),
            label=None,
            baseline=None,
            folder=was.info.folder,
            positions=None,
        )
        execution = Execution(
            db, structs.replace(run_plan, run=runs.load(db, info), policy=Policy())
        )
        report = wait_for(execution.execute())
        views = Run(db.location, report, execution.counted, Visibility(actor, ())).cases()
        faults = [check.reason for check in report.checks if check.decision == "INVALID"]
        return Tried(list(views), faults)

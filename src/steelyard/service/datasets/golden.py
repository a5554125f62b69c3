"""Golden sets: datasets that belong to a scenario, and whose cases may hold an approved output."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, structs

from steelyard.analysis.wording import counted, listed
from steelyard.core.errors import BadInput, NotFound, closest
from steelyard.core.records import TARGET
from steelyard.core.values import Case
from steelyard.core.views import CaseView
from steelyard.service.datasets import holdouts, names, settings, versions
from steelyard.service.datasets.base import DatasetUseCases
from steelyard.service.datasets.catalog import About
from steelyard.service.datasets.versions import Incoming, Stored
from steelyard.service.references import Reference
from steelyard.service.run import Run
from steelyard.store import datasets, runs
from steelyard.store.database import Database
from steelyard.store.datasets import Arrival, Dataset

COLUMN = "golden"
"""The metadata column that holds a case's golden output."""


class Offer(Struct, frozen=True):
    source: str
    cases: list[tuple[int, Case]]
    notes: list[str] = []


class GoldenUseCases(DatasetUseCases):
    def _golden(self, db: Database, name: str, scenario: str | None) -> Dataset:
        """With a `scenario`, a golden set that does not exist is made."""
        found = datasets.find(db, names.check(name))
        if found is None and scenario is not None:
            return settings.settle(db, self._actor, name, {"scenario": scenario})
        if found is None:
            every = [one.name for one in datasets.every(db) if one.settings.scenario]
            near = f" {closest(name, every)}" if every else ""
            raise NotFound(f'no golden set is called "{name}".{near} A new one needs a scenario.')
        if found.settings.scenario is None:
            cure = f"`steelyard dataset set {name} --scenario NAME` makes it one."
            raise BadInput(f'"{name}" is not a golden set. {cure}')
        if scenario not in (None, found.settings.scenario):
            raise BadInput(f'"{name}" is a golden set of the scenario {found.settings.scenario}.')
        return found

    def _offer(self, dataset: str | None, run: Reference | Run | None, ids: Sequence[str]) -> Offer:
        """Taken through the same doors as any viewing, so a release set's rules hold."""
        if (dataset is None) == (run is None):
            raise BadInput("take the cases from one place: a dataset, or a run.")
        if run is not None:
            return _outputs(self._workspace.get(run), ids)
        with self._open() as db:
            _, version, sight = self._find(db, dataset or "")
            sight.require("see its cases")
            cases = versions.pick(db, version, ids) if ids else None
            if cases is not None:
                sight.show(db, f"the cases of {version}", ids)
            every = self._workspace.datasets.cases(str(version)) if cases is None else cases
            return Offer(str(version), [(0, case) for case in every])


class Golden(GoldenUseCases):
    def create(self, name: str, scenario: str, *, schema: dict[str, Any] | None = None) -> About:
        """An empty golden set. Its candidates must fit `schema`, a JSON Schema."""
        self._actor.require("reviewer", "make a golden set")
        with self._changing(first=True) as db:
            if datasets.find(db, name):
                raise BadInput(f'there is already a dataset called "{name}".')
            settings.settle(db, self._actor, name, {"scenario": scenario, "schema": schema})
        return self._workspace.datasets.get(name)

    def by_scenario(self) -> dict[str, list[About]]:
        """The golden sets of each scenario."""
        found = defaultdict(list)
        for about in self._workspace.datasets.all():
            if about.settings.scenario is not None:
                found[about.settings.scenario].append(about)
        return dict(sorted(found.items()))

    def promote(
        self,
        name: str,
        *,
        dataset: str | None = None,
        run: Reference | Run | None = None,
        cases: Sequence[str] = (),
        scenario: str | None = None,
        note: str = "",
    ) -> Stored:
        """Add a dataset's cases, or a run's cases with their outputs as the golden ones.

        Of a run, only the cases that passed are taken, unless `cases` names others.
        """
        actor = self._actor
        actor.require("reviewer", "promote to a golden set")
        offer = self._offer(dataset, run, cases)
        arrival = Arrival("promoted", actor.name, runs.now(), offer.source)
        incoming = [Incoming(case, arrival, line) for line, case in offer.cases]
        with self._changing() as db:
            golden = self._golden(db, name, scenario)
            note = note or f"Promoted from {offer.source}."
            stored = versions.merge(db, actor, golden, incoming, note)
        stored = structs.replace(stored, notes=offer.notes + stored.notes)
        return holdouts.warned(self._location, actor, stored)


def _outputs(run: Run, ids: Sequence[str]) -> Offer:
    wanted = set(ids)
    few = 0 < len(wanted) <= 20  # each is then a viewing of that case alone
    every = (run.case(id) for id in dict.fromkeys(ids)) if few else run.cases()
    cases, unfit = [], []
    for view in every:
        if wanted and view.id not in wanted:
            continue
        if view.outcome != "pass":
            unfit.append(view.id)
        if wanted or view.outcome == "pass":
            cases.append((0, _with_output(view)))
    for id in sorted(wanted - {case.id for _, case in cases}):
        raise NotFound(f'The run has no case "{id}".')
    if not cases:
        raise BadInput(f"no case of the run {run.id} passed. Name cases to take them anyway.")
    fate = "taken as named" if wanted else "left out"
    notes = [f"Did not pass, and {fate}: {counted(len(unfit), 'case')}, {listed(unfit)}."]
    return Offer(f"the run {run.id}", cases, notes * bool(unfit))


def _with_output(view: CaseView) -> Case:
    """The first trial that passed or, if none did, the first that answered."""
    trials = [
        trial
        for trial in sorted(view.trials, key=lambda trial: trial.outcome != "pass")
        if trial.output is not None and all(one.evaluator != TARGET for one in trial.judgments)
    ]
    if not trials:
        raise BadInput(f'the case "{view.id}" has no output that could be golden. Leave it out.')
    columns = {**view.metadata, COLUMN: trials[0].output}
    return Case(
        view.id, view.input, view.context, view.expected, view.slice, view.critical, columns
    )

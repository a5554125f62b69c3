"""Submitting a run, once for each key. The library needs only this part of `Jobs`."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, Unpack

from msgspec import structs

from steelyard.core.errors import BadInput
from steelyard.core.values import digest
from steelyard.engine.run_plan import RunPlan
from steelyard.service.context import Context
from steelyard.service.jobs import plans, records
from steelyard.service.jobs.plans import Plan
from steelyard.service.jobs.records import RUN, Job
from steelyard.service.runs import experiments
from steelyard.service.runs import start as starting
from steelyard.service.runs.arguments import RunArguments
from steelyard.service.variants import start as groups
from steelyard.spec.experiment import FIRING, SENT_FROM, Given, Spec, plain
from steelyard.store.datasets.cases import encode
from steelyard.store.db.database import Database
from steelyard.store.jobs import jobs
from steelyard.store.jobs.jobs import StoredJob

Planned = tuple[str, Plan]


class Submissions:
    def __init__(self, context: Context) -> None:
        self._context, self._actor = context, context.actor
        self._location, self._project = context.location, context.location.project

    def submit(
        self,
        experiment: Given | None = None,
        /,
        *,
        key: str | None = None,
        **arguments: Unpack[RunArguments],
    ) -> Job:
        """Check and store a run, for the workers to do. Bad input is refused at once.

        With no `baseline` it has its label's run, or else the experiment's approved baseline.
        The same `key` gives the same job, and is refused with any other request. With
        `variants`, the job's `run` is the first of the group, and names it while it runs.
        """
        options, _, overrides = self._context.run_options(experiment, arguments)
        options = structs.replace(options, submitted=True)

        def plan() -> Planned:
            spec = experiments.load(self._location, self._actor, experiment, overrides)
            # A trigger stands for a gate, so its experiment is refused if it has variants.
            triggered = isinstance(experiment, Mapping) and FIRING in experiment
            if spec.experiment.variants is not None and not triggered:
                return self._planned_group(spec, options)
            with (
                ExitStack() as held,
                starting.drafting(self._location, spec, options, held) as (db, start),
            ):
                return self._planned(db, start, options)

        # A script that asks again may have run other experiments since.
        asked = experiment
        if isinstance(experiment, Mapping):
            asked = {name: value for name, value in experiment.items() if name != SENT_FROM}
        return self._add_run(plan, key, [asked, arguments])

    def _add_run(self, planned: Callable[[], Planned], key: str | None, asked: Any) -> Job:
        def add(team: Database, request: str | None) -> StoredJob:
            run, plan = planned()
            with team.lock("runs", wait=True):
                self._require_idle(team, run)
                about: dict[str, Any] = {"key": key, "request": request, "queue": plan.queue}
                return records.add(team, self._context, RUN, encode(plan), run=run, **about)

        return self._once(key, asked, add)

    def _once(
        self, key: str | None, asked: Any, add: Callable[[Database, str | None], StoredJob]
    ) -> Job:
        request = digest(plain(asked), 32) if key else None
        with (
            self._location.team.connect() as team,
            records.earlier(team, self._project, key, request) as job,
        ):
            job = job or add(team, request)
        return records.shown(self._context, [job])[0]

    def _require_idle(self, team: Database, run: str) -> None:
        for job in jobs.find(team, project=self._project, kind=RUN, run=run, only_open=True):
            raise BadInput(f"The run {run} is still going, as the job {job.id}. Wait for it.")

    def _planned_group(self, spec: Spec, options: starting.Options) -> Planned:
        with ExitStack() as held, groups.drafting(self._location, spec, options, held) as drafted:
            db, store = drafted
            with db.transaction():  # a refusal stores nothing
                started = store()
                first = started.every[0].info.id
                if options.resume:
                    with self._location.team.connect() as team:
                        self._require_idle(team, first)
                drawn = [(one, plans.draw_up(one, options.author)) for one in started.plans]
            each = {one.run.info.id: plans.with_outputs(db, one, plan) for one, plan in drawn}
        return first, plans.of_group(each)

    def _planned(
        self, db: Database, start: Callable[[], RunPlan], options: starting.Options
    ) -> Planned:
        with db.transaction():  # a refusal stores nothing
            run_plan = start()
            if options.resume:
                with self._location.team.connect() as team:
                    self._require_idle(team, run_plan.run.info.id)
            plan = plans.draw_up(run_plan, options.author)
        return run_plan.run.info.id, plans.with_outputs(db, run_plan, plan)

"""Making, finding, comparing and approving runs."""

import asyncio
import os
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

from steelyard.core.errors import BadInput
from steelyard.core.policy import Policy
from steelyard.core.records import Decision
from steelyard.engine.forecast import Forecast
from steelyard.engine.progress import Progress
from steelyard.service.context import UseCases
from steelyard.service.files.write import replacing
from steelyard.service.runs import experiments, start
from steelyard.service.runs.arguments import RunArguments, calls_to_come, cases_to_come, named
from steelyard.service.runs.pending import Pending
from steelyard.service.runs.references import Reference
from steelyard.service.runs.run import Event, Listed, Run
from steelyard.spec.experiment import Given
from steelyard.store.runs import runs
from steelyard.store.runs.runs import Brief

if TYPE_CHECKING:
    from steelyard.service.variants.group import VariantGroup
    from steelyard.service.variants.pending import PendingGroup


class Runs(UseCases):
    def evaluate(
        self, experiment: Given | None = None, /, **arguments: Unpack[RunArguments]
    ) -> "Run | VariantGroup":
        """Run an experiment and decide. Raises `BadInput`, before any call, if it cannot be run."""
        return self._start(experiment, arguments).wait()

    async def aevaluate(
        self, experiment: Given | None = None, /, **arguments: Unpack[RunArguments]
    ) -> "Run | VariantGroup":
        """`evaluate` on the caller's event loop, where async targets and evaluators then run."""
        return await (await asyncio.to_thread(self._start, experiment, arguments)).execute()

    def dry_run(
        self, experiment: Given | None = None, /, **arguments: Unpack[RunArguments]
    ) -> Forecast:
        """Check everything, and count the paid calls that `evaluate` would make. Stores nothing."""
        options, _, overrides = self._context.run_options(experiment, arguments)
        spec = experiments.load(self._location, self._actor, experiment, overrides)
        if spec.experiment.variants is not None:
            from steelyard.service.variants import start as groups

            return groups.calls_to_come(self._location, spec, options)
        return calls_to_come(self._location, spec, options)

    def case_ids(
        self, experiment: Given | None = None, /, **arguments: Unpack[RunArguments]
    ) -> list[str]:
        """The ids of the cases that `evaluate` would run. None, of a closed holdout."""
        options, _, overrides = self._context.run_options(experiment, arguments)
        spec = experiments.load(self._location, self._actor, experiment, overrides)
        return cases_to_come(self._location, spec, options)

    def on_server(
        self, experiment: Given | None = None, /, **arguments: Unpack[RunArguments]
    ) -> "Run | VariantGroup":
        """Have a server's workers run an experiment, and wait for its decision."""
        raise BadInput("No server is named. Set STEELYARD_URL and STEELYARD_TOKEN.")

    def regrade(
        self,
        run: Reference | Run,
        experiment: Given | None = None,
        /,
        *,
        fresh: bool = False,
        **arguments: Unpack[RunArguments],
    ) -> Run:
        """Judge a run's stored outputs again, as a new run. Its target is not called.

        An unchanged evaluator's judgments are kept, unless `fresh` is set.
        """
        from steelyard.service.runs import redecide

        options, progress, overrides = self._context.run_options(experiment, arguments)
        with ExitStack() as held:
            db = held.enter_context(self._context.open(run))
            source = self._context.find(db, run)
            spec, options = redecide.to_regrade(db, source, experiment, overrides, options)
            run_plan = start.regrade(db, spec, source, options, fresh, held)
            pending = Pending(db, self._actor, run_plan, held.pop_all(), progress)
        return pending.wait()

    def compare(
        self,
        baseline: Reference | Run,
        candidate: Reference | Run,
        *,
        policy: Given | Policy | None = None,
        experiment: Given | None = None,
        progress: Progress | None = None,
    ) -> Run:
        """Gate one stored run against another. The decision is recorded beside the first.

        The baseline is judged again if the evaluators differ, or to rule out a judge's drift.
        """
        return self._revisit(candidate, baseline, policy, experiment, progress, calls=True)

    def decide(self, run: Reference | Run, policy: Given | Policy) -> Run:
        """Apply another policy to a stored run. Nothing is called; the first decision stands."""
        return self._revisit(run, None, policy, None, None, calls=False)

    def get(
        self, run: Reference | Run, *, against: str | None = None, as_judged: bool = False
    ) -> Run:
        """A run as it stands, or as it was last decided `against` the run with that id.

        With `as_judged`, its cases have the evaluators' grades, and none of people's.
        """
        shown = self._context.get(run, against)
        return shown.as_judged() if as_judged else shown

    def runs(
        self,
        *,
        experiment: str | None = None,
        label: str | None = None,
        decision: Decision | Literal["unfinished", "exception"] | None = None,
        regrades: bool = True,
        offset: int = 0,
        limit: int | None = 50,
    ) -> list[Listed]:
        """The runs, newest first. One with a release exception is both PASS and `exception`."""
        from steelyard.service import paging

        paging.require_not_negative(offset, limit)
        if not self._location.exists():
            return []
        with self._location.connect() as db:
            held = decision if decision in ("BLOCK", "REVIEW", "INVALID") else None
            every = runs.find(db, experiment=experiment, label=label, ever=held)
            found = (one for one in every if regrades or not one.regraded_from)
            wanted = (one for one in found if _is_decided(one, decision))
            shown = (info for info in wanted if not self._context.is_hidden(db, info))
            return [Listed.of(info) for info in islice(islice(shown, offset, None), limit)]

    def history(self, run: Reference | Run) -> list[Event]:
        """Every decision and approval on a run, oldest first."""
        with self._context.open(run) as db:
            info = self._context.find(db, run)
            visibility = self._context.visibility(db, info)
            visibility.require_whole(self._context.is_hidden(db, info))
            events = [
                Event.of(when, own, brief, _against(brief), visibility)
                for when, own, brief in runs.decisions(db, info)
            ]
            for one in runs.approvals(db, info):
                note = f"by {one.by}: {visibility.words(one.reason)}"
                events.append(Event(one.created, "approved", None, note))
        return sorted(events, key=lambda event: event.created)

    def approve(self, run: Reference | Run, reason: str, *, by: str | None = None) -> Listed:
        """Accept a run as a baseline, with its known failures, flaky cases and dataset changes."""
        from steelyard.service.runs import baselines

        return baselines.approve(self._context, run, reason, by)

    def save(self, run: Reference | Run, path: str | os.PathLike[str]) -> Listed:
        """Write a run, with its evidence and approvals, to one file that can be a baseline."""
        from steelyard.service.runs import baselines

        self._actor.require_for_path(path)
        with self._context.open(run) as db, replacing(Path(path), "run") as file:
            return baselines.save(self._context, db, run, file)

    def _start(self, experiment: Given | None, arguments: RunArguments) -> "Pending | PendingGroup":
        options, progress, overrides = self._context.run_options(experiment, arguments)
        spec = experiments.load(self._location, self._actor, experiment, overrides)
        if spec.experiment.variants is not None:
            from steelyard.service.variants.pending import PendingGroup

            return PendingGroup(self._context, spec, options, progress)
        return Pending.start(self._location, spec, options, progress)

    def _revisit(
        self,
        run: Reference | Run,
        baseline: Reference | Run | None,
        policy: Given | Policy | None,
        experiment: Given | None,
        progress: Progress | None,
        *,
        calls: bool,
    ) -> Run:
        from steelyard.service.runs import redecide

        actor = self._actor
        actor.require("editor", "decide a run again")
        actor.require_for_path(policy)
        actor.require_for_path(experiment)
        with ExitStack() as held:
            db = held.enter_context(self._context.open(run))
            with db.transaction():
                info = self._context.find(db, run, held_too=True)
                against = None if baseline is None else named(baseline)
                run_plan = redecide.revisit(
                    db, actor, info, against, policy, experiment, calls=calls
                )
            pending = Pending(db, actor, run_plan, held.pop_all(), progress)
        return pending.wait()


def _is_decided(info: runs.RunInfo, decision: str | None) -> bool:
    if decision == "exception":
        return info.excepted
    return decision in (None, info.decision or "unfinished")


def _against(brief: Brief) -> str:
    said = f"against {brief.baseline}" if brief.baseline else "with no baseline"
    return f"{said}, uploaded by {brief.uploaded_by}" if brief.uploaded_by else said

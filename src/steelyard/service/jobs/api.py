"""Work that a server does. This only keeps the rows; `steelyard.jobs` has the workers."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

import msgspec

from steelyard.core.errors import BadInput, NotFound
from steelyard.core.hints import hint
from steelyard.engine import code_state
from steelyard.service import paging
from steelyard.service.access.actors import lesser
from steelyard.service.access.visibility import Visibility
from steelyard.service.jobs import calls, plans, records
from steelyard.service.jobs.claims import CANCELLED
from steelyard.service.jobs.group_steps import steps_of
from steelyard.service.jobs.plans import Plan
from steelyard.service.jobs.records import CALL, RUN, Job, counts, enqueue, follow, workers
from steelyard.service.jobs.submissions import Planned, Submissions
from steelyard.service.runs import redecide, references, resuming
from steelyard.service.runs import start as starting
from steelyard.service.runs.arguments import RunArguments
from steelyard.service.variants.start import lacks_something
from steelyard.spec.experiment import Given
from steelyard.store.datasets.cases import encode
from steelyard.store.db.database import Database
from steelyard.store.jobs import jobs
from steelyard.store.jobs import workers as heartbeats
from steelyard.store.jobs.jobs import State, StoredJob
from steelyard.store.jobs.workers import Worker
from steelyard.store.runs import runs, variants
from steelyard.store.runs.runs import RunInfo
from steelyard.store.upkeep.upkeep import require_evidence

__all__ = ["Job", "Jobs", "State", "Worker", "counts", "enqueue", "follow", "workers"]

RESCUE = 60
"""Seconds after which a worker ends a cancelled run, should its canceller have died first."""


class Jobs(Submissions):
    def resume(self, run: str, *, key: str | None = None) -> Job:
        """Finish a run that is INVALID or was cut short. Only what it lacks is done.

        For a variant, its whole group is finished.
        """
        self._actor.require("editor", "resume a run")
        return self._add_run(lambda: self._resumption(run), key, run)

    def call(
        self, name: str, arguments: Mapping[str, Any] | None = None, *, key: str | None = None
    ) -> Job:
        """Have a slow use case done in one's name, such as `compare` or `judges.consistency`."""
        given = calls.check(self._context, name, arguments or {})
        payload = {"name": name, "arguments": arguments or {}}
        if name == "regrade":  # a run like any other, so that a lost worker's calls still count
            return self._add_run(lambda: self._regrading(**given), key, payload)
        calls.refuse_typed_keys(self._context, given)

        def add(team: Database, request: str | None) -> StoredJob:
            body = encode(payload)
            return records.add(team, self._context, CALL, body, key=key, request=request)

        return self._once(key, payload, add)

    def get(self, id: str) -> Job:
        """A job, with its progress as of now."""
        with self._location.team.connect() as team:
            job = self._get(team, id)
            if awaited := jobs.queues_awaited(team, id):
                served = (one.queues for one in heartbeats.every(team) if one.alive)
                for queue in awaited.difference(*served):
                    name = "evaluation" if queue == "waiting" else queue
                    job = msgspec.structs.replace(job, what=f"No worker serves the {name} queue")
        return records.shown(self._context, [job])[0]

    def find(
        self,
        *,
        state: State | None = None,
        kind: str | None = None,
        run: str | None = None,
        routine: bool = False,
        offset: int = 0,
        limit: int = 50,
    ) -> list[Job]:
        """Newest first. With `routine` or a `kind`, also those that the server set off itself."""
        if offset < 0 or not 0 <= limit <= paging.MOST:
            raise BadInput(f"offset cannot be negative, and limit must be 0 to {paging.MOST:,}.")
        if not self._location.team.exists() or not f"{kind}{run}".isprintable():
            return []
        with self._location.team.connect() as team:
            found = jobs.find(
                team,
                project=self._project,
                state=state,
                kind=kind,
                run=run,
                routine=None if routine or kind else 0,
                offset=offset,
                limit=limit,
            )
        return records.shown(self._context, found)

    def cancel(self, id: str) -> Job:
        """Stop a job. Its run keeps what was done, and ends INVALID, ready to resume."""
        with self._location.team.connect() as team:
            job = self._get(team, id)
            if (owner := records.Submitter.of(job).actor).name != self._actor.name:
                self._actor.require("admin" if job.routine else "editor", "cancel this job")
            else:  # though perhaps with a token that allows less
                self._actor.require(lesser(owner.role, "editor"), "cancel this job")
            with team.transaction():
                is_open = jobs.change(team, id, cancelled=1, stop=CANCELLED)
                idle = is_open and not jobs.drop_unclaimed(team, id)
                if idle and job.kind == RUN:
                    jobs.add_steps(team, id, None, "close")
                    jobs.postpone(team, id, RESCUE)
                elif idle:
                    jobs.end(team, id, "cancelled", payload=b"")
            job = jobs.get(team, id)
        records.NEWS.set()
        if idle and job.kind == RUN:
            with self._location.connect() as db:
                steps_of(self._context, job, db).abandon()
        return self.get(id)

    def _get(self, team: Database, id: str) -> StoredJob:
        if found := id.isprintable() and jobs.find(team, project=self._project, id=id):
            return found[0]
        raise NotFound(f"No job has the id {id[:60]!r}.", hint=hint("list_jobs"))

    def _regrading(
        self, run: str, experiment: Given | None = None, fresh: bool = False, **arguments: Any
    ) -> Planned:
        context = self._context
        options, _, overrides = context.run_options(experiment, cast(RunArguments, arguments))
        with ExitStack() as held:
            db = held.enter_context(context.open(run))
            source = context.find(db, run)
            spec, options = redecide.to_regrade(db, source, experiment, overrides, options)
            return self._planned(
                db, lambda: starting.regrade(db, spec, source, options, fresh, held), options
            )

    def _resumption(self, reference: str) -> Planned:
        with self._context.open(reference) as db, self._location.team.connect() as team:
            info = references.find(db, reference, held_too=True, files=False)
            members = variants.members(db, info.variant.group) if info.variant else []
            first = members[0] if members else info
            Visibility.of_run(db, self._actor, info, info.baseline).require_whole(
                runs.load(db, info).smoke
            )
            if not (lacking := list(filter(lacks_something, members or [info]))):
                decision = info.brief and info.brief.decision
                raise BadInput(f"The run {info.id} is {decision}, and lacks nothing.")
            self._require_idle(team, first.id)
            before = jobs.find(team, project=self._project, kind=RUN, run=first.id)
            had = plans.stored(team, before[0].id) if before else None
            if not members:
                return info.id, self._resumed(db, info, had)
            each = {
                one.id: self._resumed(db, one, had and had.variants.get(one.id)) for one in lacking
            }
            return first.id, plans.of_group(each)

    def _resumed(self, db: Database, info: RunInfo, had: Plan | None) -> Plan:
        run = runs.load(db, info)
        require_evidence(db, info)
        plan = had or plans.from_manifest(run, self._actor)
        if info.folder and (edits := code_state.changes(db, info, run.manifest, Path(info.folder))):
            raise BadInput(
                f"The run {info.id} cannot be resumed, since {edits[0]} changed."
                " Undo that, or start a new run."
            )
        again, watched = resuming.to_ask_again(db, info, None) if plan.targets else ([], [])
        notes = [*plan.notes, resuming.resumption_note(info, again, watched)]
        plan = msgspec.structs.replace(plan, notes=notes, ask_again=again, watched=watched)
        run_plan = plans.run_plan_for(db, run, plan, self._actor, [])
        Visibility.of_run(db, self._actor, info, info.baseline).count(
            db, "run", f"the run {info.id}"
        )
        return plans.from_now(db, plans.queued(plan, run_plan), info)

"""Listing issues, deciding on them, and making regression cases of them."""

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from msgspec import Struct, structs

from steelyard.core.errors import BadInput, NotFound, closest
from steelyard.core.values import Severity
from steelyard.engine.issues import attachments
from steelyard.service import paging
from steelyard.service.access.visibility import Visibility
from steelyard.service.context import UseCases
from steelyard.service.datasets.versions import Stored
from steelyard.service.issues.filters import IssuePage, Sieve
from steelyard.service.issues.visibility import Seeing
from steelyard.service.runs.references import Reference
from steelyard.service.runs.run import Run
from steelyard.spec.experiment import Given
from steelyard.spec.origin import checked
from steelyard.store.db.database import Database
from steelyard.store.issues import issues
from steelyard.store.issues import miner_runs as minings
from steelyard.store.issues.issues import Disposition, Entry, Event, Status, TrackedIssue
from steelyard.store.issues.miner_runs import Mining
from steelyard.store.runs import runs

if TYPE_CHECKING:
    from steelyard.service.issues.rules import Rules


class Filters(TypedDict, total=False):
    """An issue must fit one value of each filter that is given."""

    severity: Sequence[Severity]
    dimension: Sequence[str]
    disposition: Sequence[Disposition]
    status: Sequence[Status]
    evaluator: Sequence[str]
    miner: Sequence[str]
    case: Sequence[str]


class Story(Struct, frozen=True):
    issue: TrackedIssue
    history: list[Event]


class Issues(UseCases):
    """An issue is named by its id, or a unique prefix."""

    @property
    def rules(self) -> "Rules":
        """Checks that are proposed from accepted issues."""
        from steelyard.service.issues.rules import Rules

        return Rules(self._context)

    def find(
        self,
        run: Reference | Run | None = None,
        *,
        experiment: str | None = None,
        offset: int = 0,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> list[TrackedIssue]:
        """Worst first. A run's are as it saw them, with their status as of now.

        With no run, each is as it was last seen, and those of a closed holdout are left out.
        """
        return self.browse(run, experiment=experiment, offset=offset, limit=limit, **filters).issues

    def browse(
        self,
        run: Reference | Run | None = None,
        *,
        experiment: str | None = None,
        search: str = "",
        offset: int = 0,
        limit: int | None = 50,
        **filters: Unpack[Filters],
    ) -> IssuePage:
        """`find`, with counts. Each word of `search` must be in the title, case, file or quotes."""
        sieve = Sieve(_wanted(filters), search)
        paging.require_not_negative(offset, limit)
        if run is not None:
            if experiment is not None:
                raise BadInput("name a run or an experiment, not both.")
            id = self._context.get(run).id
            with self._open() as db:
                info, visibility = self._in_sight(db, id)
                own = [
                    one for one in attachments.of_run(db, info) if one.case not in visibility.blind
                ]
                found = list(filter(sieve.passes, visibility.masked(own)))[offset:][:limit]
                visibility.show(
                    db, f"the issues of the run {id}", sorted({i.case for i in found} - {""})
                )
                tracked = issues.by_id(db, [one.id for one in found])
                untracked = [one.id for one in found if one.id not in tracked]
                return structs.replace(sieve.page(found), untracked=untracked)
        if not self._location.exists():
            return sieve.page([])
        with self._open() as db:
            seeing = Seeing(db, self._actor)
            every = filter(seeing.may_see, issues.find(db, experiment=experiment))
            shown = [entry for entry in every if sieve.passes(seeing.unblinded(entry))]
            if experiment is not None and not shown:
                _check_experiment(db, experiment)
            seeing.show(shown := shown[offset:][:limit])
            return sieve.page(seeing.masked(shown))

    def get(self, id: str) -> Story:
        """The issue as it was last seen, and all that has happened to it."""
        with self._open() as db:
            seeing = Seeing(db, self._actor)
            (entry,) = seeing.named([id])
            seeing.show([entry])
            return Story(seeing.masked([entry])[0], issues.events(db, entry.issue.id))

    def create(
        self,
        run: str,
        *,
        cases: Sequence[str] = (),
        cluster: int | None = None,
        title: str = "",
        severity: Severity | None = None,
        decision: int | None = None,
    ) -> TrackedIssue:
        """One accepted issue for those of these cases, or of a cluster's, that failed in the run.

        A later full run of the experiment marks it fixed once they all pass, and any run in which
        one fails reopens it. If the same cases have an issue already, that one is returned. A
        cluster's issue leaves out the cases that have one.
        """
        from steelyard.service.issues.creation import create
        from steelyard.service.results.decision import OpenRun

        self._actor.require("reviewer", "create an issue")
        level = severity and checked(severity, Severity)  # type: ignore[arg-type]
        with self._open() as db:
            opened = OpenRun(db, self._actor, run, decision)
            id = create(opened, self._actor, cases, cluster, title, level)
            seeing = Seeing(db, self._actor)
            return seeing.masked(seeing.named([id]))[0]

    def accept(self, ids: Sequence[str], note: str = "") -> list[str]:
        """All or none. Returns the ids of those that were not accepted before."""
        return self._dispose(ids, "accepted", note)

    def reject(self, ids: Sequence[str], reason: str) -> list[str]:
        """They stay rejected in later runs, and no policy blocks on them."""
        return self._dispose(ids, "rejected", reason)

    def reset(self, ids: Sequence[str], note: str = "") -> list[str]:
        """Make them pending again. The earlier decision stays in their history."""
        return self._dispose(ids, "pending", note)

    def promote(
        self, ids: Sequence[str], dataset: str, *, input: Any = None, expected: Any = None
    ) -> Stored:
        """Add a regression case for each accepted issue to a dataset, which is made if need be.

        It is the case in which the issue was found. One that was found in a file needs an `input`.
        """
        from steelyard.service.datasets import holdouts
        from steelyard.service.issues.regressions import promote

        self._actor.require("editor", "add a regression case")
        with self._open() as db, db.lock("datasets", wait=True), db.transaction():
            seeing = Seeing(db, self._actor)
            seeing.show(entries := seeing.named(ids))
            stored = promote(db, self._actor, entries, dataset, input, expected)
        return holdouts.warned(self._location, self._actor, stored)

    def mine(
        self, experiment: Given, run: Reference | Run | None = None, *, only: Sequence[str] = ()
    ) -> list[Mining]:
        """Run an experiment's `miners`, on their own or for a run. No decision is changed."""
        from steelyard.service.issues.miners import mine

        return mine(self._context, experiment, run, only)

    def minings(self, run: Reference | Run) -> list[Mining]:
        """What miners did for a run, newest first."""
        id = self._context.get(run).id
        with self._open() as db:
            info, visibility = self._in_sight(db, id)
            found = minings.of_run(db, info)
            cases = {issue.case for mining in found for issue in mining.issues} - {""}
            visibility.show(db, f"the minings of the run {id}", sorted(cases))
            return found

    def _open(self) -> Database:
        if not self._location.exists():
            raise NotFound("The workspace has no issues yet. Run or mine an experiment.")
        return self._location.connect()

    def _in_sight(self, db: Database, id: str) -> tuple[runs.RunInfo, Visibility]:
        info = runs.get(db, id)
        visibility = Visibility.of_run(db, self._actor, info, None)
        visibility.require("see its issues")
        return info, visibility

    def _dispose(self, ids: Sequence[str], disposition: Disposition, why: str) -> list[str]:
        self._actor.require("reviewer", "decide on an issue")
        if disposition == "rejected" and not why.strip():
            raise BadInput("A rejection needs a reason.")
        by, now = self._actor.name, runs.now()
        review = Event("reset" if disposition == "pending" else disposition, now, by, why)
        with self._open() as db, db.lock(issues.LOCK, wait=True), db.transaction():
            entries: list[Entry] = Seeing(db, self._actor).named(ids)
            moved = [one.issue for one in entries if one.issue.disposition != disposition]
            issues.dispose(db, moved, disposition, review)
        return [one.id for one in moved]


def _wanted(filters: Filters) -> dict[str, Any]:
    for name in filters.keys() - Filters.__annotations__:
        raise BadInput(f'there is no filter "{name}". {closest(name, Filters.__annotations__)}')
    listed = {name: [one] if isinstance(one, str) else one for name, one in filters.items()}
    return {name: values for name, values in checked(listed, Filters).items() if values}


def _check_experiment(db: Database, name: str) -> None:
    """A mistyped name must not read as an experiment with nothing to fix."""
    if next(runs.find(db, experiment=name), None) or next(issues.find(db, experiment=name), None):
        return
    known = {info.experiment for info in islice(runs.find(db), 1000)}
    raise NotFound(f'no experiment called "{name}" has runs or issues. {closest(name, known)}')

"""A routine job that is made only when a project has work for it."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta

from steelyard.service.access import Actor
from steelyard.service.jobs.records import enqueue
from steelyard.service.workspace import Workspace
from steelyard.store import jobs, runs
from steelyard.store.database import Database
from steelyard.store.jobs import StoredJob

_AFTER_FAILURE = timedelta(minutes=1)


def when_needed(
    team: Database, kind: str, projects: Iterable[str], has_work: Callable[[Database], bool]
) -> None:
    """A project has one such job at a time, however many workers look."""
    for project in projects:
        last = next(iter(jobs.find(team, project=project, kind=kind, routine=1)), None)
        if last and not _is_over(last):
            continue
        location = team.location.of_project(project)
        with location.connect() as db:
            if has_work(db):
                key = f"{kind} after {last.id if last else runs.now()}"
                enqueue(Workspace.at(location, Actor.local()), kind, {}, key=key, routine=True)


def _is_over(job: StoredJob) -> bool:
    if not job.ended:
        return False
    return not job.error or datetime.fromisoformat(job.ended) + _AFTER_FAILURE < datetime.now(UTC)

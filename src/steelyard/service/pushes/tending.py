"""What a worker does for pushes. It only makes jobs, which the task `push` then does."""

from datetime import UTC, datetime, timedelta

from steelyard.service.access import Actor
from steelyard.service.jobs import enqueue
from steelyard.service.workspace import Workspace
from steelyard.store import jobs, pushes, runs
from steelyard.store.database import Database
from steelyard.store.jobs import StoredJob

PUSH = "push"
_AFTER_FAILURE = timedelta(minutes=1)


def look_for_news(team: Database) -> None:
    """A project has one such job at a time, however many workers look."""
    for project in pushes.projects(team):
        last = next(iter(jobs.find(team, project=project, kind=PUSH, routine=1)), None)
        if last and not _is_over(last):
            continue
        location = team.location.of_project(project)
        with location.connect() as db:
            if pushes.has_work(db, runs.now()):
                key = f"{PUSH} after {last.id if last else runs.now()}"
                enqueue(Workspace.at(location, Actor.local()), PUSH, {}, key=key, routine=True)


def _is_over(job: StoredJob) -> bool:
    if not job.ended:
        return False
    return not job.error or datetime.fromisoformat(job.ended) + _AFTER_FAILURE < datetime.now(UTC)

"""What a run's pages read is derived as soon as it is decided, so that no visitor waits."""

from typing import Any

from steelyard.engine.progress import Progress
from steelyard.jobs.task import Task
from steelyard.service.workspace import Workspace


def perform(workspace: Workspace, payload: dict[str, Any], progress: Progress) -> None:
    workspace.results.prepare(payload["run"])


TASK = Task(perform, queue="analysis", attempts=2, after_run=True)

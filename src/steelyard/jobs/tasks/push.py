"""Look for a project's news, and send what is due."""

from typing import Any

from steelyard.engine.progress import Progress
from steelyard.jobs.task import Task
from steelyard.service.workspace import Workspace


def perform(workspace: Workspace, payload: Any, progress: Progress) -> int:
    return workspace.pushes.deliver()


TASK = Task(perform, queue="analysis")

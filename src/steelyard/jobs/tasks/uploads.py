"""Uploaded files that nobody went on to import."""

from typing import Any

from steelyard.engine.progress import Progress
from steelyard.jobs.task import Task
from steelyard.service.workspace import Workspace


def perform(workspace: Workspace, payload: Any, progress: Progress) -> dict[str, int]:
    return {"removed": workspace.datasets.uploads.sweep()}


TASK = Task(perform, queue="analysis", every="43 * * * *")

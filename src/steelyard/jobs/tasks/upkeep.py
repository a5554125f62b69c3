"""Retention, report files that have not reached the file store, and killed runs' questions."""

from typing import Any

from steelyard.engine.progress import Progress
from steelyard.jobs.task import Task
from steelyard.service import exchange
from steelyard.service.workspace import Workspace


def perform(workspace: Workspace, payload: Any, progress: Progress) -> dict[str, int]:
    exchange.sweep(workspace.location)
    return {"pruned": workspace.upkeep.prune(limit=0).count}


TASK = Task(perform, queue="analysis", every="17 * * * *")

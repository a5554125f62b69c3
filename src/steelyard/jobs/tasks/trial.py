"""A trial or a dry run, for a page that cannot wait for a slow target or a large dataset."""

from typing import Any

from steelyard.engine.forecast import Forecast
from steelyard.engine.progress import Progress
from steelyard.jobs.task import Task
from steelyard.service.runs.preview import Tried
from steelyard.service.workspace import Workspace


def perform(workspace: Workspace, payload: dict[str, Any], progress: Progress) -> Tried | Forecast:
    if (arguments := payload.get("dry_run")) is not None:
        progress.begin("Counting the calls", 0)
        return workspace.dry_run(payload["experiment"], **arguments)
    progress.begin("Calling the target and the evaluators", 0)
    return workspace.judges.try_experiment(payload["experiment"])


TASK = Task(perform, queue="analysis")

"""A trial of an experiment, or its dry run, as a job. Only its submitter sees the outcome."""

from typing import Any

from steelyard.service.jobs.records import TRIAL, Job, enqueue
from steelyard.service.library.choices import check_parts
from steelyard.service.workspace import Workspace


def start(
    workspace: Workspace, experiment: dict[str, Any], dry_run: dict[str, Any] | None = None
) -> Job:
    """With the arguments of a `dry_run`, the calls are only counted.

    It is checked first, which also refuses a typed credential: the job would store it.
    """
    check_parts(workspace, experiment)
    payload = {"experiment": experiment, "dry_run": dry_run}
    return enqueue(workspace.context, TRIAL, payload, routine=True)

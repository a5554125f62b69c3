"""The use cases that are slow enough to be jobs."""

from collections.abc import Mapping
from typing import Any

from steelyard.core.errors import NotFound, closest
from steelyard.engine.job import Progress
from steelyard.engine.kit import Kit
from steelyard.service import loading, usecases
from steelyard.service.access import Role
from steelyard.service.jobs.plans import refuse_secrets
from steelyard.service.run import Run
from steelyard.service.starting import lend
from steelyard.service.workspace import Workspace

_BY_ROLE: dict[Role, str] = {
    "viewer": "insights.analyze insights.alerts insights.trend holdouts.overlap datasets.coverage",
    "reviewer": """
        judges.calibrate judges.probe_position judges.rubrics.approve judges.rubrics.propose
        judges.taxonomy.propose reviews.calibrate
    """,
    "editor": """
        compare decide regrade dry_run judges.consistency judges.probe_verbosity issues.mine
        issues.rules.propose candidates.recommend candidates.catch_up holdouts.rotate
    """,
    "admin": "datasets.sync",
}
LEAST_ROLE = {name: role for role, names in _BY_ROLE.items() for name in names.split()}
"""Enough to submit it. The use case itself has the last word, when it is done."""


def check(workspace: Workspace, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments as the use case takes them."""
    if name not in LEAST_ROLE:
        raise NotFound(f'"{name[:60]}" cannot be a job. {closest(name[:60], LEAST_ROLE)}')
    workspace.actor.require(LEAST_ROLE[name], f"submit {name}")
    return usecases.find(name).convert(arguments)


def refuse_typed_keys(workspace: Workspace, arguments: Mapping[str, Any]) -> None:
    """Only a plugin knows which of its options are keys, so they are prepared to find out."""
    given = arguments.get("experiment")
    if isinstance(given, Mapping) and given.get("evaluators"):
        whole = {"dataset": [], "target": "recorded", **given}
        spec = loading.load(workspace.location, workspace.actor, whole, {})
        with lend(spec, workspace.location, workspace.actor) as host:
            Kit.build(spec, host, targets=False)
        refuse_secrets(host.secrets, arguments)


def perform(
    workspace: Workspace, name: str, arguments: Mapping[str, Any], progress: Progress
) -> Any:
    use_case, given = usecases.find(name), check(workspace, name, arguments)
    if listener := use_case.taking(Progress):
        given[listener] = progress
    result = use_case.call(workspace, given)
    return result if isinstance(result, Run) else usecases.shown(result)

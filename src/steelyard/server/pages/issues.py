"""Issues: the list with its filters and bulk decisions, one issue's history, and rules."""

from functools import partial
from typing import Any

from litestar.params import FromPath, FromQuery

from steelyard.analysis.wording import counted
from steelyard.core.errors import BadInput
from steelyard.server.pages.curation import said, several, to_job, typed
from steelyard.server.paging import window
from steelyard.server.rendering import Fields, Html, Project, Web, action, go, link, page, render
from steelyard.service.issues.api import Filters
from steelyard.service.runs.run import cases_called
from steelyard.service.workspace import Workspace

_DONE = {"accept": "Accepted", "reject": "Rejected", "reset": "Reset"}
_MINERS = {"miners": ["rules"]}


@page("/issues")
def every(
    request: Web,
    workspace: Project,
    run: FromQuery[str] = "",
    experiment: FromQuery[str] = "",
    search: FromQuery[str] = "",
) -> Html:
    filters: dict[str, Any] = {
        name: list(filter(None, request.query_params.getall(name, [])))
        for name in Filters.__annotations__
    }
    found = workspace.issues.browse(
        run or None, experiment=experiment or None, search=search, **window(request), **filters
    )
    return render(request, "issues/list.html", found=found, run=run)


@action("/issues")
def decide_many(request: Web, workspace: Project, project: FromPath[str], data: Fields) -> Html:
    if not (ids := several(data, "ids")):
        raise BadInput("Select at least one issue first.")
    notice = _decide(workspace, ids, data)
    return go(link(project, "issues", **request.query_params.dict()), notice)


@page("/issues/{id:str}")
def story(request: Web, workspace: Project, id: FromPath[str]) -> Html:
    found = workspace.issues.get(id)
    passing = sorted(set(found.issue.cases) - set(found.issue.failing))
    return render(
        request,
        "issues/issue.html",
        story=found,
        passing=passing,
        inputs_of=partial(_inputs, workspace, found.issue.run),
        datasets=workspace.datasets.all(),
    )


def _inputs(workspace: Workspace, run: str | None, ids: list[str]) -> dict[str, Any]:
    """By case id. An issue outlives its run, and may be open to someone whom its run is not."""
    try:
        cases = cases_called(workspace.get(run), set(ids)) if run else ()
        return {case.id: case.input for case in cases}
    except BadInput:
        return {}


@action("/issues/{id:str}")
def decide(workspace: Project, project: FromPath[str], id: FromPath[str], data: Fields) -> Html:
    return go(link(project, "issues", id), _decide(workspace, [id], data))


@action("/issues/{id:str}/promote")
def promote(workspace: Project, project: FromPath[str], id: FromPath[str], data: Fields) -> Html:
    stored = workspace.issues.promote(
        [id],
        typed(data, "dataset").strip(),
        input=typed(data, "input") or None,
        expected=typed(data, "expected") or None,
    )
    return go(link(project, "issues", id), said(stored))


@page("/issues/rules")
def rules(request: Web, workspace: Project) -> Html:
    found, runs = workspace.issues.rules.find(), workspace.runs()
    return render(request, "issues/rules.html", rules=found, runs=runs, size=20)


@action("/issues/rules")
def start(workspace: Project, data: Fields) -> Html:
    use_case = "issues.mine" if typed(data, "do") == "mine" else "issues.rules.propose"
    return to_job(workspace, use_case, {"experiment": _MINERS, "run": typed(data, "run")})


@action("/issues/rules/{id:str}")
def decide_rule(
    workspace: Project, project: FromPath[str], id: FromPath[str], data: Fields
) -> Html:
    rules = workspace.issues.rules
    decide = rules.approve if typed(data, "do") == "approve" else rules.reject
    rule = decide(id, typed(data, "reason"))
    return go(link(project, "issues", "rules"), f"The rule {rule.id} is {rule.status}.")


def _decide(workspace: Workspace, ids: list[str], data: dict[str, Any]) -> str:
    if (verb := typed(data, "do")) not in _DONE:
        raise BadInput("Choose to accept, reject or reset.")
    moved = getattr(workspace.issues, verb)(ids, typed(data, "reason"))
    return f"{_DONE[verb]} {counted(len(moved), 'issue')}."


ROUTES = [every, decide_many, story, decide, promote, rules, start, decide_rule]

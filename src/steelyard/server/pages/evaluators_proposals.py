"""Flagged rubrics, and the proposed amendments and failure classes that await approval."""

from typing import Literal

from litestar.params import FromPath

from steelyard.server.forms.values import typed_in
from steelyard.server.rendering import Fields, Html, Project, Web, action, go, link, page, render
from steelyard.service.judges.rubrics.api import Amendment, Rubrics
from steelyard.service.judges.rubrics.taxonomy import NewClass, Taxonomy
from steelyard.service.workspace import Workspace

Proposal = Literal["amendment", "class"]


@page("/proposals")
def find(request: Web, workspace: Project, project: FromPath[str]) -> Html:
    judges = workspace.judges
    every: list[Amendment | NewClass] = [*judges.rubrics.find(), *judges.taxonomy.find()]
    every.sort(key=lambda one: (one.status == "proposed", one.created), reverse=True)
    return render(
        request,
        "evaluators/proposals.html",
        path=link(project, "evaluators"),
        proposals=every,
    )


@page("/flags")
def flags(request: Web, workspace: Project, project: FromPath[str]) -> Html:
    found = workspace.judges.rubrics.flags() if workspace.runs(limit=1) else None
    return render(request, "evaluators/flags.html", path=link(project, "evaluators"), found=found)


@page("/proposals/{kind:str}/{id:str}")
def show(
    request: Web,
    workspace: Project,
    project: FromPath[str],
    kind: FromPath[Proposal],
    id: FromPath[str],
) -> Html:
    one = _desk(workspace, kind).get(id)
    return render(request, "evaluators/proposal.html", path=link(project, "evaluators"), one=one)


@action("/proposals/{kind:str}/{id:str}")
def rule(
    workspace: Project,
    project: FromPath[str],
    kind: FromPath[Proposal],
    id: FromPath[str],
    data: Fields,
) -> Html:
    desk, typed = _desk(workspace, kind), typed_in(data)
    ruling = desk.approve if typed.get("do") == "approve" else desk.reject
    one = ruling(id, typed.get("reason", ""))
    return go(link(project, "proposals", kind, one.id), f"The proposal is {one.status}.")


def _desk(workspace: Workspace, kind: Proposal) -> Rubrics | Taxonomy:
    return workspace.judges.rubrics if kind == "amendment" else workspace.judges.taxonomy


ROUTES = [find, flags, show, rule]

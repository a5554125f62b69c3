"""Golden sets, and the cases that are recommended for them."""

from datetime import date
from typing import Any

from litestar.params import FromPath, FromQuery

from steelyard.analysis.wording import counted
from steelyard.core.errors import BadInput
from steelyard.server.pages.curation import lines, parsed, said, several, to_job, to_version, typed
from steelyard.server.pages.datasets import show
from steelyard.server.paging import window
from steelyard.server.rendering import Fields, Html, Project, Web, action, go, link, page, render
from steelyard.service.datasets.candidates import STATUSES, Received


@page("/datasets/-/golden")
def every(request: Web, workspace: Project) -> Html:
    scenarios = workspace.golden.by_scenario()
    days = workspace.candidates.days() if scenarios else []
    return render(request, "datasets/golden.html", scenarios=scenarios, days=days)


@action("/datasets/-/golden")
def create(workspace: Project, project: FromPath[str], data: Fields) -> Html:
    name, scenario = typed(data, "name").strip(), typed(data, "scenario").strip()
    workspace.golden.create(name, scenario, schema=parsed(data, "schema", dict[str, Any]))
    return go(link(project, "datasets", name), f"Created the golden set {name}.")


@page("/datasets/{name:str}/take")
def offer(request: Web, workspace: Project, name: FromPath[str]) -> Html:
    workspace.actor.require("reviewer", "promote to a golden set")
    runs, others = workspace.runs(), workspace.datasets.all()
    return show(request, workspace, name, "taking", runs=runs, others=others)


@action("/datasets/{name:str}/take")
def take(workspace: Project, project: FromPath[str], name: FromPath[str], data: Fields) -> Html:
    kind, _, which = typed(data, "source").partition(":")
    source: dict[str, Any] = {"run" if kind == "run" else "dataset": which}
    source["cases"] = lines(data, "cases")
    source["approve_failed"] = bool(typed(data, "approve_failed"))
    if typed(data, "how") == "recommend":
        return to_candidates(project, workspace.candidates.recommend(name, **source))
    return to_version(project, workspace.golden.promote(name, **source))


@page("/datasets/-/recommendations")
def days(request: Web, workspace: Project) -> Html:
    found = workspace.candidates.days() if workspace.golden.by_scenario() else []
    return render(request, "datasets/days.html", days=found)


@page("/datasets/{name:str}/recommendations")
def candidates(
    request: Web,
    workspace: Project,
    name: FromPath[str],
    day: FromQuery[str] = "",
    status: FromQuery[str] = "pending",
) -> Html:
    try:
        filters: dict[str, Any] = {
            "day": date.fromisoformat(day) if day else None,
            "status": status,
        }
    except ValueError:
        raise BadInput(f"{day[:40]!r} is not a date. Write it as 2027-01-31.") from None
    return show(
        request,
        workspace,
        name,
        "candidates",
        found=workspace.candidates.find(name, **filters, **window(request)),
        days=workspace.candidates.days(name),
        evaluators=workspace.library.find("evaluator"),
        statuses=STATUSES,
        status=status,
        day=day,
    )


@action("/datasets/{name:str}/recommendations")
def decide(
    workspace: Project,
    project: FromPath[str],
    name: FromPath[str],
    data: Fields,
    day: FromQuery[str] = "",
    status: FromQuery[str] = "",
) -> Html:
    ids = [parsed({"ids": id}, "ids", int) or 0 for id in several(data, "ids")]
    if typed(data, "do") == "accept":
        note, approved = typed(data, "reason"), bool(typed(data, "approve_failed"))
        notice = said(workspace.candidates.accept(ids, note=note, approve_failed=approved))
    else:
        rejected = workspace.candidates.reject(ids, typed(data, "reason"))
        notice = f"Rejected {counted(rejected, 'recommendation')}."
    return go(link(project, "datasets", name, "recommendations", day=day, status=status), notice)


@action("/datasets/{name:str}/score")
def score(workspace: Project, name: FromPath[str], data: Fields) -> Html:
    stored = typed(data, "evaluator")
    evaluators = [workspace.library.get("evaluator", stored).spec] if stored else None
    return to_job(workspace, "candidates.catch_up", {"golden": name, "evaluators": evaluators})


def to_candidates(project: str, batch: Received) -> Html:
    notice = (
        f"{counted(batch.pending, 'recommendation')} to review. Skipped: {batch.duplicate:,}"
        f" duplicate, {batch.invalid:,} invalid."
    )
    address = link(project, "datasets", batch.golden, "recommendations")
    return go(address, "\n".join([notice, *batch.notes]))


ROUTES = [every, create, offer, take, days, candidates, decide, score]

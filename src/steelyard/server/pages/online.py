"""Production monitoring: metrics, traces, drift, and scoring rules."""

from functools import partial
from typing import Any

from litestar.params import FromPath

from steelyard.core.errors import BadInput
from steelyard.reports.traces import STEP_TEXT, of_trace
from steelyard.server import charts
from steelyard.server.forms import conflicts
from steelyard.server.forms.production import SETTINGS
from steelyard.server.forms.values import typed_in
from steelyard.server.rendering import Fields, Html, Project, Web, action, go, link, page, render
from steelyard.server.run_frame import api
from steelyard.service.team.links import public_url
from steelyard.service.workspace import Workspace


def period(request: Web) -> dict[str, Any]:
    asked = request.query_params
    return {"last": asked.get("last") or "24h", "rule": asked.get("rule") or None}


def show(request: Web, workspace: Workspace, tab: str, **values: Any) -> Html:
    location = workspace.location
    shared = {
        "tab": tab,
        "rules": workspace.online.rules(),
        "endpoint": f"{public_url(location)}/api/otlp/{location.project}",
        "api": partial(api, workspace, "online"),
        **period(request),
    }
    return render(request, f"online/{tab}.html", **shared | values)


@page("/online")
def overview(request: Web, workspace: Project) -> Html:
    found = workspace.online.summary(**period(request))
    lines = {one.rule: charts.line([p.pass_rate for p in one.periods], 1) for one in found.rules}
    return show(request, workspace, "overview", found=found, lines=lines)


@page("/online/traces/{id:str}")
def trace(request: Web, workspace: Project, id: FromPath[str]) -> Html:
    found, sets = workspace.online.trace(id), workspace.golden.by_scenario().values()
    golden = [one.name for some in sets for one in some]
    tree = found.transcript and of_trace(found.transcript.trace, STEP_TEXT)
    return show(request, workspace, "trace", found=found, golden=golden, tree=tree)


@action("/online/traces/{id:str}")
def validate(workspace: Project, id: FromPath[str], data: Fields) -> Html:
    typed = {name: text.strip() for name, text in typed_in(data).items()}
    made = workspace.online.validate(
        id,
        typed.get("golden", ""),
        typed.get("expected", ""),
        input=typed.get("input") or None,
        note=typed.get("note", ""),
        scenario=typed.get("scenario") or None,
    )
    notice = f"Recommended for {made.golden}. It is added once a reviewer accepts it."
    if made.status != "pending":
        notice = f"Not added to {made.golden}: {made.reason}."
    return _on(workspace, notice, "traces", id)


@page("/online/drift")
def drift(request: Web, workspace: Project) -> Html:
    window, every = period(request), workspace.online.rules()
    chosen = [one for one in every if one.name == window["rule"]] or every[:1]
    rule = next(iter(chosen), None)
    dataset = request.query_params.get("dataset") or (rule and rule.spec.dataset)
    found, why = None, ""
    try:
        if rule and dataset:
            found = workspace.online.drift(rule.name, dataset=dataset, last=window["last"])
    except BadInput as error:
        why = error.on_page
    names = [one.name for one in workspace.datasets.all() if one.settings.use != "release"]
    values = {"found": found, "why": why, "dataset": dataset, "datasets": names}
    return show(request, workspace, "drift", rule=rule and rule.name, **values)


@page("/online/rules")
def rules(request: Web, workspace: Project) -> Html:
    return show(
        request,
        workspace,
        "rules",
        settings=workspace.online.settings(),
        fields=SETTINGS,
        as_seen=conflicts.as_seen,
    )


@action("/online/rules/{name:str}/take-over")
def take_over(workspace: Project, name: FromPath[str]) -> Html:
    rule = workspace.online.take_over(name)
    return _on(workspace, f"{rule.name} is scoring again, with your permissions.")


@action("/online/rules/{name:str}/remove")
def remove(workspace: Project, name: FromPath[str]) -> Html:
    return _on(workspace, f"Removed the rule {workspace.online.remove_rule(name).name}.", "rules")


@action("/online/rules/{name:str}/retry")
def retry(workspace: Project, name: FromPath[str], data: Fields) -> Html:
    count = workspace.online.retry(name, last=typed_in(data).get("last", "24h"))
    return _on(workspace, f"Traces queued for scoring: {count:,}.")


def _on(workspace: Workspace, notice: str, *steps: str) -> Html:
    return go(link(workspace.location.project, "online", *steps), notice)


ROUTES = [
    overview,
    trace,
    validate,
    drift,
    rules,
    take_over,
    remove,
    retry,
]

"""What can be done with a run: approving and releasing it, deciding it again, and downloads."""

from collections.abc import Callable
from io import TextIOWrapper
from tempfile import TemporaryFile
from typing import Any

import msgspec
from litestar.di import NamedDependency
from litestar.params import FromPath

from steelyard.core.errors import BadInput, NotFound
from steelyard.formats.yaml import Document
from steelyard.formats.yaml_writing import as_yaml
from steelyard.server.answers import as_file, as_lines
from steelyard.server.pages.curation import to_job, typed
from steelyard.server.rendering import Fields, Html, Web, action, go, link, page
from steelyard.server.showing import run_page
from steelyard.service.run import Format
from steelyard.service.workspace import Workspace

_FORMS = ("compare", "decide", "regrade", "again", "exception")
_ENDINGS: dict[Format, str] = {"json": "json", "markdown": "md", "junit": "xml", "html": "html"}


@page("/runs/{run:str}/do/{what:str}")
def form(
    request: Web, workspace: NamedDependency[Workspace], run: FromPath[str], what: FromPath[str]
) -> Html:
    if what not in _FORMS:
        raise NotFound(f"Choose one of {', '.join(_FORMS)}.")
    workspace.actor.require("editor", "do this with a run")
    summary = workspace.results.summary(run)
    specs: dict[str, Callable[[], Any]] = {
        "decide": lambda: msgspec.to_builtins(summary.report.policy),
        "regrade": lambda: _evaluators(workspace, run),
        "again": lambda: workspace.results.recipe(run),
    }
    spec = specs[what]() if what in specs else None
    others = [one for one in workspace.runs(limit=200) if one.run != summary.run.run]
    others.sort(key=lambda one: one.experiment != summary.run.experiment)
    shown = {"what": what, "spec": as_yaml(spec) if spec else "", "others": others}
    return run_page(request, workspace, summary, "do", **shown)


@action("/runs/{run:str}/approve")
def approve(
    workspace: NamedDependency[Workspace], project: FromPath[str], run: FromPath[str], data: Fields
) -> Html:
    approved = workspace.approve(run, typed(data, "reason"))
    return go(link(project, "runs", approved.run), "The run is approved as a baseline.")


@action("/runs/{run:str}/exception")
def exception(
    workspace: NamedDependency[Workspace], project: FromPath[str], run: FromPath[str], data: Fields
) -> Html:
    owner, reason = typed(data, "owner"), typed(data, "reason")
    released = workspace.reviews.make_exception(run, owner=owner, reason=reason)
    return go(link(project, "runs", released.id), "The run is released by exception.")


@action("/runs/{run:str}/compare")
def compare(workspace: NamedDependency[Workspace], run: FromPath[str], data: Fields) -> Html:
    return to_job(workspace, "compare", {"baseline": typed(data, "baseline"), "candidate": run})


@action("/runs/{run:str}/decide")
def decide(
    workspace: NamedDependency[Workspace], project: FromPath[str], run: FromPath[str], data: Fields
) -> Html:
    decided = workspace.decide(run, _mapping(data, "policy"))
    latest = workspace.results.summary(decided.id).decisions
    notice = f"Under this policy the run is {decided.decision}."
    return go(link(project, "runs", decided.id, decision=latest), notice)


@action("/runs/{run:str}/regrade")
def regrade(workspace: NamedDependency[Workspace], run: FromPath[str], data: Fields) -> Html:
    given = Document(typed(data, "evaluators"), "evaluators").value
    # Unchanged evaluators are not sent, as anyone may use a run's own as they are.
    changes = {} if given in (None, _evaluators(workspace, run)) else {"evaluators": given}
    arguments = {"run": run, "fresh": "fresh" in data, **_placing(data), **changes}
    return to_job(workspace, "regrade", arguments)


@action("/runs/{run:str}/again")
def again(workspace: NamedDependency[Workspace], project: FromPath[str], data: Fields) -> Html:
    job = workspace.jobs.submit(_mapping(data, "experiment"), **_placing(data))
    return go(link(project, "jobs", job.id))


@action("/runs/{run:str}/explain")
def explain(workspace: NamedDependency[Workspace], run: FromPath[str], data: Fields) -> Html:
    workspace.actor.require("editor", "make paid calls")  # the job would, but only once it runs
    return to_job(workspace, "insights.analyze", {"run": run, "model": typed(data, "model")})


@action("/runs/{run:str}/resume")
def resume(
    workspace: NamedDependency[Workspace], project: FromPath[str], run: FromPath[str]
) -> Html:
    return go(link(project, "jobs", workspace.jobs.resume(run).id))


@page("/runs/{run:str}/download/{format:str}")
def download(
    workspace: NamedDependency[Workspace], run: FromPath[str], format: FromPath[str]
) -> Html:
    found = workspace.get(run)
    if format == "export":
        lines = as_lines(found.cases())
        lines.set_header("Content-Disposition", f'attachment; filename="{found.id}.jsonl"')
        return lines
    if not (known := next((one for one in _ENDINGS if one == format), None)):
        raise NotFound(f"Choose one of export, {', '.join(_ENDINGS)}.")
    text = TextIOWrapper(TemporaryFile(), encoding="utf-8", newline="")  # noqa: SIM115
    try:
        found.write(known, text)
    except BaseException:
        text.close()
        raise
    return as_file(text.detach(), f"{found.id}.{_ENDINGS[known]}")


def _evaluators(workspace: Workspace, run: str) -> Any:
    return workspace.get(run).manifest.experiment.get("evaluators")


def _mapping(data: dict[str, Any], name: str) -> dict[str, Any]:
    value = Document(typed(data, name), name).value
    if not isinstance(value, dict | None):
        raise BadInput(f"The {name} must be keys and values, in YAML.")
    return value or {}


def _placing(data: dict[str, Any]) -> dict[str, Any]:
    return {name: text for name in ("label", "baseline") if (text := typed(data, name).strip())}


ROUTES = [form, approve, exception, compare, decide, regrade, again, explain, resume, download]

"""Forms that build on a run: another baseline, policy or evaluators, or a new run."""

from contextlib import suppress
from typing import Any, Literal

import msgspec
from litestar.params import FromPath

from steelyard.core.errors import BadInput
from steelyard.core.records import Manifest
from steelyard.formats.yaml import Document
from steelyard.formats.yaml_writing import as_yaml
from steelyard.server.forms import choices, gallery
from steelyard.server.forms.draft import Draft
from steelyard.server.forms.values import Sheet, typed_in
from steelyard.server.pages.curation import to_job
from steelyard.server.rendering import Fields, Html, Project, Web, action, go, link, page
from steelyard.server.run_frame import run_page
from steelyard.service.results import experiment
from steelyard.service.workspace import Workspace

What = Literal["compare", "decide", "regrade", "again", "exception"]


@page("/runs/{run:str}/do/{what:str}")
def form(request: Web, workspace: Project, run: FromPath[str], what: FromPath[What]) -> Html:
    workspace.actor.require("editor", "do this with a run")
    report = workspace.results.summary(run).report
    draft = Draft({})
    if what == "decide":
        draft = Draft.of({"policy": msgspec.to_builtins(report.policy)}, set())
    elif what == "regrade":
        draft = _judged_by(workspace.get(run).manifest)
    return _draw(request, workspace, run, what, draft)


@action("/runs/{run:str}/decide")
def decide(
    request: Web, workspace: Project, project: FromPath[str], run: FromPath[str], data: Fields
) -> Html:
    workspace.actor.require("editor", "decide a run again")
    draft = Draft(typed_in(data))
    if draft.typed.get("do") != "submit":
        return _draw(request, workspace, run, "decide", draft)
    try:
        stored = draft.policy.stored
        policy = workspace.library.get("policy", stored).spec if stored else draft.policy.read()
        decided = workspace.decide(run, {"policy": policy})
    except BadInput as refusal:
        return _draw(request, workspace, run, "decide", draft, refusal)
    latest = workspace.results.summary(decided.id).decisions
    notice = f"Under this policy the decision would be {decided.decision}."
    return go(link(project, "runs", decided.id, decision=latest), notice)


@action("/runs/{run:str}/regrade", opt={"most_bytes": 4 << 20})
def regrade(request: Web, workspace: Project, run: FromPath[str], data: Fields) -> Html:
    workspace.actor.require("editor", "re-grade a run")
    draft = Draft(typed_in(data))
    do, _, subject = draft.typed.get("do", "").partition(":")
    try:
        if do == "add":
            draft = draft.add(subject)
        elif do == "remove":
            draft = draft.remove(subject)
        elif do == "submit":
            changes = _changes(workspace.get(run).manifest, draft)
            arguments = {"run": run, "fresh": "fresh" in data, **_placing(data), **changes}
            return to_job(workspace, "regrade", arguments)
    except BadInput as refusal:
        return _draw(request, workspace, run, "regrade", draft, refusal)
    return _draw(request, workspace, run, "regrade", draft)


@action("/runs/{run:str}/again")
def again(workspace: Project, project: FromPath[str], data: Fields) -> Html:
    typed = typed_in(data)
    keys = Document(typed.get("experiment", ""), "experiment").value or {}
    if not isinstance(keys, dict):
        raise BadInput("The experiment must be keys and values, in YAML.")
    if dataset := typed.get("dataset"):
        keys["dataset"] = dataset
    return go(link(project, "jobs", workspace.jobs.submit(keys, **_placing(data)).id))


def _judged_by(manifest: Manifest) -> Draft:
    return Draft.of({"evaluators": experiment.evaluators(manifest)}, set())


def _changes(manifest: Manifest, draft: Draft) -> dict[str, Any]:
    """Unchanged evaluators are not sent, as anyone may use a run's own as they are."""
    draft.check_evaluators(supplied=bool(manifest.experiment.get("scenario")))
    given = [one.read() for one in draft.evaluators]
    with suppress(BadInput):  # a type of the run's may not be installed here
        if given == [one.read() for one in _judged_by(manifest).evaluators]:
            return {}
    return {"evaluators": given}


def _placing(data: dict[str, Any]) -> dict[str, Any]:
    return {name: text for name, text in choices.run_arguments(typed_in(data)).items() if text}


def _draw(
    request: Web,
    workspace: Workspace,
    run: str,
    what: What,
    draft: Draft,
    error: BadInput | None = None,
) -> Html:
    summary = workspace.results.summary(run)
    others = [o for o in workspace.runs(limit=200) if o.run != summary.run.run or what == "again"]
    baseline = workspace.results.baseline(summary.run.experiment)
    if baseline and baseline.run not in (summary.run.run, *(one.run for one in others)):
        others.append(baseline)
    others.sort(key=lambda one: one.experiment != summary.run.experiment)
    _, faulty, fault = draft.locate(error) if error else (0, "", "")
    shown: dict[str, Any] = {"sheet": Sheet(draft.typed, faulty), "fault": fault}
    if what == "decide":
        shown["offered"] = choices.stored(workspace, "policy")
    elif what == "regrade":
        shown["offered"] = gallery.evaluators(workspace)
    elif what == "again":
        spec = workspace.results.recipe(run)
        shown |= {"offered": choices.datasets(workspace), "spec": spec, "text": as_yaml(spec)}
    shown["baseline"] = baseline
    shown |= {"fresh": request.method == "GET", "trusted": workspace.actor.trusted}
    response = run_page(
        request, workspace, summary, "do", what=what, draft=draft, others=others, **shown
    )
    if shown["fresh"]:
        return response
    return choices.again(response, show="#outcome:top" if error else "none", error=error)


ROUTES = [form, decide, regrade, again]

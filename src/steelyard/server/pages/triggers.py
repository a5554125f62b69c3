"""Triggers: their next and last firing, their history, and making or editing one."""

from functools import partial
from typing import Any

from litestar.params import FromPath

from steelyard.core.errors import BadInput
from steelyard.formats.yaml import Document
from steelyard.formats.yaml_writing import as_yaml
from steelyard.server.forms.values import Typed, typed_in
from steelyard.server.paging import listed
from steelyard.server.rendering import Fields, Html, Project, Web, action, go, link, page, render
from steelyard.server.run_frame import api
from steelyard.service.paging import MOST
from steelyard.service.runs.references import APPROVED, NONE
from steelyard.service.triggers.api import Hook, Trigger
from steelyard.service.triggers.clock import timezones
from steelyard.service.workspace import Workspace

_KINDS = {
    "schedule": "On a schedule",
    "git": "On a commit",
    "webhook": "On a release",
    "manual": "On demand",
    "sync": "Sync a dataset",
    "catch_up": "Score new recommendations",
}
_CHORES = ("sync", "catch_up")
_AS_TYPED = ("subject", "cron", "timezone", "scheme")


@page("/triggers")
def triggers(request: Web, workspace: Project) -> Html:
    trusted, kind = workspace.actor.trusted, request.query_params.get("new")
    kinds = {one: text for one, text in _KINDS.items() if trusted or one != "sync"}
    if kind not in kinds:
        found, json = workspace.triggers.find(), api(workspace, "triggers")
        return render(request, "triggers.html", triggers=found, kinds=kinds, json=json)
    workspace.actor.require("editor", "make a trigger")
    return _form(request, workspace, kind, kinds)


@page("/triggers/{name:str}/edit")
def editing(request: Web, workspace: Project, name: FromPath[str]) -> Html:
    workspace.actor.require("editor", "edit a trigger")
    old = workspace.triggers.get(name)
    return _form(request, workspace, old.does if old.does in _CHORES else old.type, {}, old)


@action("/triggers/{name:str}/edit")
def edit(workspace: Project, name: FromPath[str], data: Fields) -> Html:
    """Only what differs is sent, since the form may have shown a key masked."""
    workspace.actor.require("editor", "edit a trigger")
    typed = {key: text.strip() for key, text in typed_in(data).items()}
    old = workspace.triggers.get(name)
    given: dict[str, Any] = {key: typed[key] for key in _AS_TYPED if key in typed}
    given |= {key: typed[key] or None for key in ("repository", "ref") if key in typed}
    if "paths" in typed:
        given["paths"] = _paths(typed)
    if old.does not in _CHORES:
        new = _running(typed | {"name": old.label or name})
        given |= {"does": new["kind"], "subject": new["experiment"]}
        given |= {key: new[key] for key in ("arguments", "baseline")}
    changes: Any = {key: value for key, value in given.items() if value != getattr(old, key)}
    workspace.triggers.edit(name, seen=typed.get("seen"), **changes)
    return go(link(workspace.location.project, "triggers", name), f"Saved the trigger {name}.")


@action("/triggers/{name:str}/secret")
def renew(request: Web, workspace: Project, name: FromPath[str], data: Fields) -> Html:
    given = typed_in(data).get("secret", "").strip()
    hook = workspace.triggers.renew_secret(name, secret=given or None)
    if given:
        return go(link(workspace.location.project, "triggers", name), "Saved the new secret.")
    return _with_secret(request, workspace, hook)


@page("/triggers/{name:str}")
def trigger(request: Web, workspace: Project, name: FromPath[str]) -> Html:
    return _shown(request, workspace, workspace.triggers.get(name))


@action("/triggers")
def create(request: Web, workspace: Project, data: Fields) -> Html:
    typed = {name: text.strip() for name, text in typed_in(data).items()}
    kind, name, every = typed.get("type"), typed.get("name", ""), workspace.triggers
    when: Any = {"cron": typed.get("cron", ""), "timezone": typed.get("timezone") or "UTC"}
    subject, repository = typed.get("subject", ""), typed.get("repository", "")
    if kind == "sync":
        every.sync(name, subject, **when)
    elif kind == "catch_up":
        every.catch_up(name, golden=subject or None, **when)
    elif kind == "schedule":
        every.schedule(**_running(typed), **when)
    elif kind == "git":
        ref = typed.get("ref") or None
        every.watch(**_running(typed), repository=repository, ref=ref, paths=_paths(typed))
    elif kind == "webhook":
        signing: Any = {"scheme": typed.get("scheme", "standard"), "secret": typed.get("secret")}
        hook = every.webhook(**_running(typed), repository=repository or None, **signing)
        if not typed.get("secret"):
            return _with_secret(request, workspace, hook)
    else:
        every.add(**_running(typed))
    return go(link(workspace.location.project, "triggers", name), f"Created the trigger {name}.")


@action("/triggers/{name:str}/fire")
def fire(workspace: Project, name: FromPath[str]) -> Html:
    said = {"started": "It has started.", "waiting": "It is queued behind its current run."}
    state = workspace.triggers.fire(name).state
    return go(link(workspace.location.project, "triggers", name), said.get(state, ""))


@action("/triggers/{name:str}/pause")
def pause(workspace: Project, name: FromPath[str], data: Fields) -> Html:
    return _back(workspace, workspace.triggers.pause(name), data, "is paused")


@action("/triggers/{name:str}/resume")
def resume(workspace: Project, name: FromPath[str], data: Fields) -> Html:
    return _back(workspace, workspace.triggers.resume(name), data, "is active again")


@action("/triggers/{name:str}/remove")
def remove(workspace: Project, name: FromPath[str]) -> Html:
    workspace.triggers.remove(name)
    return go(link(workspace.location.project, "triggers"), f"Removed the trigger {name}.")


def _form(
    request: Web, workspace: Workspace, kind: str, kinds: dict[str, str], old: Trigger | None = None
) -> Html:
    subjects = {
        f"{item.kind}:{item.name}": item.name + " (template)" * (item.kind == "template")
        for runnable in ("experiment", "template")
        for item in workspace.library.find(runnable, limit=MOST)
    }
    compare = "own"
    if old:
        subjects.setdefault(f"{old.does}:{old.subject}", old.subject)
        named = {None: APPROVED, APPROVED: APPROVED, NONE: NONE, old.label: "own"}
        compare = named.get(old.baseline, "other")
    return render(
        request,
        "trigger_new.html",
        old=old,
        kind=kind,
        kinds=kinds,
        compare=compare,
        arguments=as_yaml(old.arguments) if old and old.arguments else "",
        subjects=list(subjects.items()),
        datasets=workspace.datasets.all(),
        trusted=workspace.actor.trusted,
        timezones=timezones(),
    )


def _with_secret(request: Web, workspace: Workspace, hook: Hook) -> Html:
    response = _shown(request, workspace, hook.trigger, hook.secret)
    address = link(workspace.location.project, "triggers", hook.trigger.name)
    response.headers.update({"Cache-Control": "no-store", "HX-Push-Url": address})
    return response


def _paths(typed: Typed) -> list[str]:
    return [line.strip() for line in typed.get("paths", "").splitlines() if line.strip()]


def _shown(request: Web, workspace: Workspace, one: Trigger, secret: str = "") -> Html:
    firings = listed(request, partial(workspace.triggers.history, one.name))
    return render(request, "trigger.html", trigger=one, firings=firings, secret=secret)


def _running(typed: Typed) -> Any:
    name, (kind, _, experiment) = typed.get("name", ""), typed.get("subject", "").partition(":")
    arguments = Document(typed.get("arguments", ""), "Overrides").value or {}
    if not isinstance(arguments, dict):
        raise BadInput("Write each override as key: value, as in dataset: support.")
    if (compare := typed.get("compare")) == "other" and not typed.get("baseline"):
        raise BadInput("Name the label or the run to compare with.")
    chosen = {"own": name, NONE: NONE, APPROVED: None}
    baseline = chosen.get(compare or "", typed.get("baseline") or None)
    options = {"kind": kind, "arguments": arguments, "baseline": baseline}
    return {"name": name, "experiment": experiment, **options}


def _back(workspace: Workspace, one: Trigger, data: Fields, now: str) -> Html:
    every = link(project := workspace.location.project, "triggers")
    address = every if data.get("back") == every else link(project, "triggers", one.name)
    return go(address, f"The trigger {one.name} {now}.")


ROUTES = [triggers, trigger, create, editing, edit, renew, fire, pause, resume, remove]

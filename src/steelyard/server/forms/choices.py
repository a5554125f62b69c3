"""What the pages that build something share: choices, names, and drawing the form again."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from steelyard.core.errors import BadInput, about
from steelyard.server.forms import conflicts
from steelyard.server.forms.values import Typed
from steelyard.server.rendering import Html, Web, link
from steelyard.service.access.actors import Forbidden
from steelyard.service.datasets import names
from steelyard.service.datasets.bindings import GROUP
from steelyard.service.library import choices
from steelyard.service.library.api import Item, Kind
from steelyard.service.library.names import split
from steelyard.service.paging import MOST
from steelyard.service.workspace import Workspace
from steelyard.spec import registry

Choices = list[tuple[str, list[tuple[str, str, bool]]]]
"""Headings, each with its options: the value, the text, and whether it may be chosen."""

_FIRST = ("http", "chat", "recorded")
_SHELVES = {"experiment": "Experiments", "template": "Templates", "target": "Targets"}


def stored(workspace: Workspace, kind: Kind) -> Choices:
    items = workspace.library.find(kind, limit=MOST)
    return [("Saved in this project", [(f"use:{item.name}", item.name, True) for item in items])]


def types(workspace: Workspace, kind: registry.Kind) -> Choices:
    rank = {name: place for place, name in enumerate(_FIRST)}
    offers = sorted(choices.offers(workspace.actor, kind), key=lambda one: rank.get(one.name, 99))
    every = [(f"type:{one.name}", one.title, one.allowed) for one in offers]
    return [
        (heading, [option for option in every if option[2] is allowed])
        for heading, allowed in (("New", True), ("Needs a server admin", False))
    ]


def targets(workspace: Workspace) -> Choices:
    return stored(workspace, "target") + types(workspace, "target")


def datasets(workspace: Workspace) -> Choices:
    filled = [one for one in workspace.datasets.all() if one.version]
    groups = workspace.groups.all()
    return [
        ("Datasets", [(one.name, one.name, True) for one in filled]),
        ("Groups", [(GROUP + one.name, f"{one.name} (now {one.current})", True) for one in groups]),
    ]


def taken(workspace: Workspace, kind: Kind, name: str, editing: str) -> str:
    """The name, if saving would change an item that the user did not set out to change."""
    try:
        return name if name and name != editing and workspace.library.get(kind, name) else ""
    except BadInput:
        return ""


def seen(workspace: Workspace, kind: Kind, editing: str) -> Typed:
    """For a form to carry: the latest version of the item, when it was opened."""
    return {f"seen.{kind}": workspace.library.get(kind, editing).reference} if editing else {}


def name_for(workspace: Workspace, kind: Kind, typed: Typed, editing: str) -> str:
    control, box = ("template", "replace.template") if kind == "template" else ("name", "replace")
    if not (name := typed.get(control, "").strip()):
        raise BadInput(f"Give the {kind} a name.", control)
    with about(control):
        names.check(name, kind)
    if taken(workspace, kind, name, editing) and typed.get(box) != name:
        message = f'The {kind} "{name}" exists. Choose another name, or save as its next version.'
        raise BadInput(message, control)
    return name


def save(
    workspace: Workspace,
    kind: Kind,
    typed: Typed,
    spec: dict[str, Any],
    editing: str,
    answer: str,
    check: Callable[[dict[str, Any]], object] = bool,
) -> Item:
    """`answer` is the user's to a conflict. `check` may refuse a spec before it is stored."""
    name = name_for(workspace, kind, typed, editing)
    opened, after = split(kind, typed.get(f"seen.{kind}") or name)
    if opened != name or after is None:
        after = None if taken(workspace, kind, name, "") else 0

    def store(chosen: dict[str, Any], after: int | None) -> Item:
        check(chosen)
        return workspace.library.save(kind, name, chosen, typed.get("note", ""), after=after)

    item = conflicts.resolved(store, spec, after, answer)
    if item.spec == spec:  # a form that stays open lacks a change that was combined with its own
        typed[f"seen.{kind}"] = item.reference
    return item


def run_arguments(typed: Typed) -> dict[str, Any]:
    label, baseline = (typed.get(key, "").strip() or None for key in ("label", "baseline"))
    return {"label": label, "baseline": baseline}


def edited(request: Web, key: str = "edit") -> str:
    """The name of the item that the form was opened to change."""
    return str(request.query_params.get(key, "")).partition("@")[0]


def attachment(filename: str) -> str:
    return f"attachment; filename*=UTF-8''{quote(filename)}"


def again(response: Html, *, show: str = "none", push: str = "", error: BadInput | None) -> Html:
    """The same form once more. Only a new step is a new entry in the browser's history."""
    response.headers.update({"HX-Reswap": f"innerHTML show:{show}", "HX-Push-Url": push or "false"})
    if error:
        conflict = isinstance(error, conflicts.Asked)
        response.status_code = 403 if isinstance(error, Forbidden) else 409 if conflict else 400
    return response


def shelf(project: str, kind: Kind) -> tuple[str, str]:
    """The title and the address of the list of this kind."""
    if kind == "evaluator":
        return "Evaluators", link(project, "evaluators")
    shown = None if kind == "experiment" else kind
    return _SHELVES.get(kind, "Policies"), link(project, "experiments", kind=shown)


def address(project: str, item: Item) -> str:
    name = "new@latest" if item.name == "new" else item.name  # which is a page of its own
    if item.kind == "evaluator":
        return link(project, "evaluators", name)
    return link(project, "experiments", name, kind=None if item.kind == "experiment" else item.kind)


def editor(project: str, item: Item) -> str:
    if item.kind in ("experiment", "template"):
        key = "edit" if item.kind == "experiment" else "edit_template"
        return link(project, "experiments", "new", **{key: item.reference})
    steps = ("evaluators",) if item.kind == "evaluator" else ("library", item.kind)
    return link(project, *steps, "new", edit=item.reference)

"""The form of one stored target, evaluator or policy, and the example that it is tried on."""

from typing import Any, Literal

from steelyard.core.errors import BadInput
from steelyard.server.forms import choices, gallery, values
from steelyard.server.forms.conflicts import Asked
from steelyard.server.forms.fields import fields, label_of, plainly
from steelyard.server.forms.parts import Part
from steelyard.server.forms.values import Sheet, Typed
from steelyard.server.rendering import Html, Web, go, here, link, render
from steelyard.service.library.choices import editable
from steelyard.service.runs.preview import Example, Tried
from steelyard.service.workspace import Workspace
from steelyard.spec import schema

Editable = Literal["target", "evaluator", "policy"]
EXAMPLE = fields(schema.of(Example), "example")
TRY_SECONDS = 45
"""The page waits for the verdict, and a proxy usually gives up after a minute."""


def start(request: Web, workspace: Workspace, kind: Editable) -> Html:
    workspace.actor.require("editor", f"store a {kind}")
    query = request.query_params
    if reference := query.get("edit"):
        item = workspace.library.get(kind, reference)
        typed = Part.write(kind, "part", editable(item)) | {"name": item.name}
        typed |= choices.seen(workspace, kind, item.name)
    elif function := query.get("function"):
        remote = {"type": "remote", "function": function}
        typed = Part.write(kind, "part", remote) | {"name": function}
    else:
        typed = Part.write(kind, "part", query.get("type"))
    return _draw(request, workspace, kind, typed)


def act(request: Web, workspace: Workspace, kind: Editable, typed: Typed) -> Html:
    workspace.actor.require("editor", f"store a {kind}")
    (do, _, answer), tried, error = typed.get("do", "").partition(":"), None, None
    try:
        if do == "save":
            spec, editing = _spec(kind, typed), choices.edited(request)
            item = choices.save(workspace, kind, typed, spec, editing, answer)
            return go(choices.address(workspace.location.project, item), f"Saved {item.reference}.")
        if do == "add":
            typed["part"] = answer
        if do == "try" and kind == "evaluator":
            tried = try_out(workspace, _spec(kind, typed), typed)
    except BadInput as refusal:
        error = refusal
    response = _draw(request, workspace, kind, typed, tried, error)
    return choices.again(response, show="#outcome:top" if tried or error else "none", error=error)


def try_out(workspace: Workspace, evaluator: dict[str, Any], typed: Typed) -> Tried:
    given = values.read(EXAMPLE, typed)
    if not isinstance(given.get("metadata", {}), dict):
        raise BadInput("Metadata: give each column a name and a value.", "example.metadata")
    return workspace.judges.try_evaluator(evaluator, Example(**given), timeout=TRY_SECONDS)


def complaint(error: BadInput | None, prefix: str) -> tuple[str, str]:
    """The control at fault and the message, less its place in an experiment that nobody wrote."""
    if error is None:
        return "", ""
    place, _, rest = error.on_page.partition(": ")
    head, _, option = place.partition(".")
    if head in ("evaluators[0]", "target"):
        return f"{prefix}.{option}", plainly(f"{label_of(option)}: {rest}" if option else rest)
    return str(error.option[0]) if error.option else f"{prefix}.{place}", error.on_page


def _spec(kind: Editable, typed: Typed) -> dict[str, Any]:
    if (spec := Part(kind, "part", typed).read()) is None and kind != "policy":
        raise BadInput(f"Choose the {kind}'s type.", "part")
    return spec or {}


def _draw(
    request: Web,
    workspace: Workspace,
    kind: Editable,
    typed: Typed,
    tried: Tried | None = None,
    error: BadInput | None = None,
) -> Html:
    part, editing, project = (
        Part(kind, "part", typed),
        choices.edited(request),
        workspace.location.project,
    )
    faulty, fault = complaint(error, part.prefix)
    return render(
        request,
        "wizard/part.html",
        path=link(project, "evaluators" if kind == "evaluator" else "experiments"),
        address=here(request),
        fresh=request.method == "GET",
        kind=kind,
        shelf=choices.shelf(project, kind),
        editing=editing,
        taken=choices.taken(workspace, kind, typed.get("name", "").strip(), editing),
        part=part,
        types=choices.types(workspace, kind) if kind == "target" else [],
        gallery=gallery.evaluators(workspace, stored=False) if kind == "evaluator" else [],
        example=EXAMPLE,
        sheet=Sheet(typed, faulty),
        fault=fault,
        asked=error if isinstance(error, Asked) else None,
        tried=tried,
        trusted=workspace.actor.trusted,
    )

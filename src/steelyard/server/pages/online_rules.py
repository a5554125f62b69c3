"""The forms of production: a scoring rule, and the retention of traces with models' prices."""

from typing import Any

from steelyard.core.errors import BadInput, NotFound, about
from steelyard.core.values import excerpt
from steelyard.server.forms import choices, conflicts, gallery, production
from steelyard.server.forms.conflicts import Asked
from steelyard.server.forms.draft import Draft
from steelyard.server.forms.values import Sheet, typed_in
from steelyard.server.pages.curation import parsed
from steelyard.server.rendering import (
    Fields,
    Html,
    Project,
    Web,
    action,
    go,
    here,
    link,
    page,
    render,
)
from steelyard.service.datasets import names
from steelyard.service.upkeep.api import ABOUT_KINDS
from steelyard.service.workspace import Workspace
from steelyard.store.online.rules import RuleSpec


@page("/online/rule")
def begin(request: Web, workspace: Project) -> Html:
    workspace.actor.require("editor", "change the rules for production")
    name, spec, typed = choices.edited(request), RuleSpec(evaluators=[]), {}
    if name:
        if not (rule := next((one for one in workspace.online.rules() if one.name == name), None)):
            raise NotFound(f"No rule is called {excerpt(name)}.")
        spec, typed = rule.spec, {"name": name, "seen": conflicts.as_seen(rule.spec)}
    return _draw(request, workspace, Draft(production.write_rule(spec) | typed))


@action("/online/rule", opt={"most_bytes": 4 << 20})
def proceed(request: Web, workspace: Project, data: Fields) -> Html:
    workspace.actor.require("editor", "change the rules for production")
    draft, error = Draft(typed_in(data)), None
    do, _, subject = draft.typed.pop("do", "").partition(":")
    try:
        if do == "add":
            draft = draft.add(subject)
            draft = Draft(draft.typed | draft.evaluators[-1].in_place_of_expected())
        elif do == "remove":
            draft = draft.remove(subject)
        elif do == "save":
            return _save(request, workspace, draft, subject)
    except BadInput as refusal:
        error = refusal
    response = _draw(request, workspace, draft, error)
    return choices.again(response, show="#outcome:top" if error else "none", error=error)


@action("/online/settings")
def configure(request: Web, workspace: Project, data: Fields) -> Html:
    workspace.actor.require("admin", "change the settings for production")

    def store(keys: dict[str, Any], seen: Any) -> Html:
        workspace.online.set_settings(keys, seen=seen)
        return _to_rules(workspace, "Saved the retention and prices.")

    return conflicts.saved(request, data, store, production.read_settings(typed_in(data)))


def _save(request: Web, workspace: Workspace, draft: Draft, answer: str) -> Html:
    if not (name := choices.edited(request) or draft.typed.get("name", "").strip()):
        raise BadInput("Give the rule a name.", "name")
    with about("name"):
        names.check(name, "rule")

    def store(keys: dict[str, Any], seen: Any) -> Html:
        workspace.online.save_rule(name, keys, replace=seen is not None, seen=seen)
        return _to_rules(workspace, f"Saved {name}. It applies to traces that arrive from now on.")

    seen = parsed(draft.typed, "seen", dict[str, Any])
    return conflicts.resolved(store, production.read_rule(draft), seen, answer)


def _to_rules(workspace: Workspace, notice: str) -> Html:
    return go(link(workspace.location.project, "online", "rules"), notice)


def _draw(request: Web, workspace: Workspace, draft: Draft, error: BadInput | None = None) -> Html:
    _, faulty, fault = draft.locate(error) if error else (0, "", "")
    for part in draft.evaluators:
        part.ask_in_place_of_expected()
    datasets = [one.name for one in workspace.datasets.all() if one.settings.use != "release"]
    return render(
        request,
        "online/rule.html",
        address=here(request),
        fresh=request.method == "GET",
        editing=choices.edited(request),
        draft=draft,
        fields=production.RULE,
        redaction=production.REDACTION,
        kinds=ABOUT_KINDS,
        datasets=[("", [(name, name, True) for name in datasets])],
        gallery=gallery.evaluators(workspace, traces=True),
        sheet=Sheet(draft.typed, faulty),
        fault=fault,
        asked=error if isinstance(error, Asked) else None,
        trusted=workspace.actor.trusted,
    )


ROUTES = [begin, proceed, configure]

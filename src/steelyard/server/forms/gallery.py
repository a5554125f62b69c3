"""The evaluators on offer, by purpose. Each type declares its own title and category."""

from typing import Any

from msgspec import Struct

from steelyard.server.forms.fields import summary
from steelyard.service.library import choices
from steelyard.service.online.rules import refuses_traces
from steelyard.service.paging import MOST
from steelyard.service.workspace import Workspace
from steelyard.spec import schema

_FIRST = ("LLM judges", "RAG", "Saved in this project", "Expected answer", "Text and JSON")
_LAST = ("Other", "Imported from promptfoo")
_LIMITS = {"`min`": "M", "`max`": "N"}
"""A card has no fields beside it, so these options' names would not read as names."""


class Card(Struct, frozen=True):
    choice: str
    """As a `Part` takes it."""
    title: str
    about: str
    type: str
    allowed: bool = True


Gallery = list[tuple[str, list[Card]]]


def _worded(about: str) -> str:
    for option, words in _LIMITS.items():
        about = about.replace(option, words)
    return summary(about)


def evaluators(workspace: Workspace, *, stored: bool = True, traces: bool = False) -> Gallery:
    """For `traces`, without those that are of no use with no expected answer."""
    found: dict[str, list[Card]] = {}
    for item in workspace.library.find("evaluator", limit=MOST) if stored else ():
        if traces and refuses_traces(workspace.location, workspace.actor, item.name):
            continue
        type = str(item.spec.get("type", ""))
        about = f"{schema.title('evaluator', type)}, version {item.version}."
        found.setdefault(_FIRST[2], []).append(Card(f"use:{item.name}", item.name, about, type))
    for one in choices.offers(workspace.actor, "evaluator"):
        plugin: Any = schema.plugins("evaluator")[one.name]
        if traces and plugin.needs_expected and not plugin.without_expected:
            continue
        card = Card(f"type:{one.name}", one.title, _worded(one.about), one.name, one.allowed)
        found.setdefault(one.category or _LAST[0], []).append(card)
    order = [*_FIRST, *sorted(found.keys() - {*_FIRST, *_LAST}), *_LAST]
    return [
        (category, sorted(found[category], key=lambda card: card.title.casefold()))
        for category in order
        if category in found
    ]

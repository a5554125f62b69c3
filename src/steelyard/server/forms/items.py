"""What the list of a kind of stored item, and the page of one, are filled with."""

from functools import partial
from typing import Annotated, Any

from litestar.params import QueryParameter

from steelyard.server.forms import choices
from steelyard.server.paging import listed
from steelyard.server.rendering import Web
from steelyard.service.library.api import Item, Kind
from steelyard.service.library.choices import changes
from steelyard.service.workspace import Workspace
from steelyard.spec import registry, schema

Version = Annotated[int | None, QueryParameter(ge=1, le=1_000_000_000)]


def shelved(
    request: Web, workspace: Workspace, kind: Kind, search: str, archived: bool
) -> dict[str, Any]:
    find = partial(workspace.library.find, kind, search=search.strip(), archived=archived)
    return {"items": listed(request, find), **_shared(workspace, kind)}


def shown(
    request: Web, workspace: Workspace, item: Item, version: int | None, against: int | None
) -> dict[str, Any]:
    """By default a version is held against the one before it."""
    library, kind, name = workspace.library, item.kind, item.name
    item = library.get(kind, f"{name}@{version}") if version else item
    against = against or item.version - 1
    earlier = library.get(kind, f"{name}@{against}") if against else None
    if earlier and earlier.version > item.version:
        earlier, item = item, earlier
    return {
        "item": item,
        "latest": library.get(kind, name),
        "earlier": earlier,
        "lines": changes(earlier or item, item),
        "history": listed(request, partial(library.history, kind, name)),
        **_shared(workspace, kind),
    }


def _type_title(item: Item) -> str:
    kind: registry.Kind = "target" if item.kind == "target" else "evaluator"
    return schema.title(kind, str(item.spec.get("type", "")))


def _shared(workspace: Workspace, kind: Kind) -> dict[str, Any]:
    project = workspace.location.project
    return {
        "kind": kind,
        "shelf": choices.shelf(project, kind),
        "address": partial(choices.address, project),
        "type_title": _type_title,
        "editor": partial(choices.editor, project),
    }

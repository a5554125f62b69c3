"""Uploading a file: keep it, show how it would be read, and only then store its cases."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from litestar.datastructures import UploadFile
from litestar.params import FromPath, FromQuery

from steelyard.core.errors import BadInput
from steelyard.server.forms.conflicts import marked
from steelyard.server.pages.curation import parsed, to_version, typed
from steelyard.server.pages.golden import to_candidates
from steelyard.server.paging import window
from steelyard.server.rendering import (
    Fields,
    Html,
    Project,
    Uploads,
    Web,
    action,
    go,
    link,
    page,
    render,
)
from steelyard.service.datasets.candidates import Received
from steelyard.service.datasets.mappings import FIELDS, options_of
from steelyard.service.datasets.uploads import HOURS, MOST_BYTES
from steelyard.service.jobs import imports
from steelyard.service.jobs.records import Job

_COLUMN = "as:"


@page("/datasets/-/upload")
def choose(request: Web, workspace: Project, into: FromQuery[str] = "") -> Html:
    workspace.actor.require("editor", "upload a file")
    about = workspace.datasets.get(into) if into else None
    return render(request, "datasets/upload.html", about=about, most=MOST_BYTES >> 20, hours=HOURS)


@action("/datasets/-/upload", opt={"most_bytes": MOST_BYTES + (1 << 20)})
def keep(
    workspace: Project, project: FromPath[str], data: Uploads, into: FromQuery[str] = ""
) -> Html:
    if not isinstance(file := data.get("file"), UploadFile):
        raise BadInput("Choose one file to upload.")
    id = workspace.datasets.uploads.keep(file.filename, file.file)
    return go(link(project, "datasets", "-", "upload", id, into=into))


@page("/datasets/-/upload/{id:str}")
def inspect(request: Web, workspace: Project, id: FromPath[str], into: FromQuery[str] = "") -> Html:
    if not workspace.datasets.uploads.has(id):  # as on going back after the import
        if "HX-Request" in request.headers and "HX-Boosted" not in request.headers:
            return Html(b"", headers={"HX-Refresh": "true"})
        said = f"That upload was already imported or discarded, or is over {HOURS} hours old."
        return go(link(workspace.location.project, "datasets", "-", "upload", into=into), said)
    about = workspace.datasets.get(into) if into else None
    layout, fields = _choices(request.query_params)
    usual = "recommend" if about and about.settings.scenario else "add"
    how = request.query_params.get("how", usual)
    found = workspace.datasets.uploads.inspect(
        id, layout, fields, into=into or None, replace=how == "replace", **window(request)
    )
    return render(
        request,
        "datasets/mapping.html",
        id=id,
        about=about,
        found=found,
        fields=FIELDS,
        how=how,
        marked=marked,
        adjusted=bool(found.layout.keys() - {"sheet", "skip"}),
        suggested="-".join(re.findall(r"\w+", found.filename.partition(".")[0].lower())),
    )


@action("/datasets/-/upload/{id:str}")
def store(
    workspace: Project,
    project: FromPath[str],
    id: FromPath[str],
    data: Fields,
    into: FromQuery[str] = "",
) -> Html:
    note, how = typed(data, "note"), typed(data, "how")
    chosen = _choices(data)
    asked = partial(
        imports.Import,
        upload=id,
        options=options_of(*chosen),
        partial=chosen if "partial" in data else None,
        note=note,
    )
    if not into:
        settings: Any = {key: typed(data, key) for key in ("use", "purpose") if key in data}
        wanted = asked(how="create", dataset=typed(data, "name").strip(), settings=settings)
    elif how == "recommend":
        if note.strip():
            raise BadInput("A note goes with a new version, and recommending makes none. Clear it.")
        wanted = asked(how="recommend", dataset=into)
    else:
        seen = f"{into}@{number}" if (number := parsed(data, "seen", int)) else into
        wanted = asked(how="replace" if how == "replace" else "add", dataset=seen)
    made = imports.start(workspace.context, wanted)
    if isinstance(made, Job):
        return go(link(project, "jobs", made.id))
    return to_candidates(project, made) if isinstance(made, Received) else to_version(project, made)


@action("/datasets/-/upload/{id:str}/discard")
def discard(workspace: Project, project: FromPath[str], id: FromPath[str]) -> Html:
    workspace.datasets.uploads.discard(id)
    return go(link(project, "datasets"), "The upload was discarded. Nothing was stored.")


def _choices(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    layout: dict[str, Any] = {
        name: typed(given, name) for name in ("sheet", "format", "encoding", "delimiter")
    }
    layout["header"] = parsed(given, "header", int)
    layout["skip"] = [rows for rows in ("blank", "repeated") if f"skip:{rows}" in given] or None
    layout["raw"] = parsed(given, "raw", list[str])
    columns = (name for name in given if name.startswith(_COLUMN))
    return (
        {name: value for name, value in layout.items() if value not in (None, "")}
        | ({"quotes": False} if "bare" in given else {}),
        {name.removeprefix(_COLUMN): typed(given, name) for name in columns},
    )


ROUTES = [choose, keep, inspect, store, discard]

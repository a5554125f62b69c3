"""Helpers for every page: routes, templates, URLs and notices."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any, cast
from urllib.parse import quote, unquote, urlencode

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from litestar import MediaType, Request, Response, get, post
from litestar.di import NamedDependency
from litestar.params import MultipartBody, URLEncodedBody
from litestar.response import Redirect

from steelyard.analysis.clusters import buckets
from steelyard.analysis.wording import counted
from steelyard.core.errors import BadInput
from steelyard.core.hints import reworded
from steelyard.core.media import is_reference
from steelyard.core.values import as_text
from steelyard.reports import media, phrases
from steelyard.reports.blocks import TONES
from steelyard.server import times
from steelyard.server.paging import SIZE, page_of
from steelyard.server.schedules import timetable
from steelyard.service.connections.api import usable
from steelyard.service.runs.run import Listed
from steelyard.service.workspace import Workspace

Web = Request[Any, Any, Any]
Project = NamedDependency[Workspace]
"""For a parameter called `workspace`: that of the project in the address."""
Html = Response[Any]
Fields = URLEncodedBody[dict[str, Any]]
Uploads = MultipartBody[dict[str, Any]]

# The service layer blocks, so every handler runs on a thread.
page = partial(get, sync_to_thread=True, media_type=MediaType.HTML)
action = partial(post, sync_to_thread=True, media_type=MediaType.HTML, status_code=200)

_NOTICE = "steelyard_notice"


def render(request: Web, template: str, /, **values: Any) -> Html:
    """The template also sees all that is in `shared`."""
    user, project = request.scope.get("user"), request.scope.get("path_params", {}).get("project")
    team = cache(partial(_team, request))
    projects = team().projects.names() if user else []
    last = (value for name, value in request.cookies.items() if name.endswith("steelyard_project"))
    project = next((name for name in (project, *last, *projects) if name in projects), None)
    notice = request.cookies.get(_NOTICE, "")
    zone = times.zone_of(request.cookies.get(times.COOKIE, ""))

    @cache
    def run_of(id: str, within: str | None = project) -> Listed | None:
        with suppress(BadInput):  # it is gone, or part of a closed holdout
            return cast(Listed, team().workspace(within).results.listed(id))
        return None

    shared = {
        "zone": zone,
        "local": partial(times.local, zone),
        "run_of": run_of,
        "user": user,
        "project": project,
        "projects": projects,
        "may": cache(lambda role: bool(project) and team().workspace(project).actor.has(role)),
        "offered_connections": cache(lambda: usable(team().context(project))),
        "link": partial(link, project),
        "link_in": link,
        "here": partial(here, request),
        "path": request.url.path,
        "query": request.query_params,
        "csrf": request.scope.get("state", {}).get("csrf", ""),
        "notice": unquote(notice),
        "page": values.get("page") or page_of(request),
        "size": SIZE,
    }
    response = Html(_templates().get_template(template).render(shared | values))
    response.media_type = MediaType.HTML
    if notice:
        response.delete_cookie(_NOTICE)
    return response


def go(address: str, notice: str = "") -> Html:
    """Redirect after an action, to a page that shows what was done."""
    response = Redirect(address, status_code=303)
    if notice:
        response.set_cookie(_NOTICE, quote(notice[:300]), max_age=60, httponly=True)
    return response


def link(project: str | None, /, *steps: object, **query: Any) -> str:
    """The URL of a project page. Each step is escaped as one path segment."""
    path = "/".join(quote(str(step), safe="") for step in ("p", project, *steps))
    return _with_query(f"/{path}", query)


def here(request: Web, /, **changes: Any) -> str:
    """The current URL with other filters. `None` drops one, and any change returns to the first
    page.
    """
    kept = {name: values for name, values in request.query_params.dict().items() if name != "page"}
    return _with_query(quote(request.scope["path"]), kept | changes)


def _with_query(path: str, query: Mapping[str, Any]) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def _team(request: Web) -> Any:
    from steelyard.service.team.api import Team

    return Team(request.app.state.location, request.scope["user"])


def _pretty(value: Any) -> str:
    """Text as it is, and any other value as indented JSON."""
    if isinstance(value, str):
        return value
    return msgspec.json.format(msgspec.json.encode(value).decode())


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:8]


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("steelyard.server"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: dict[str, Callable[..., Any]] = {
        "bucket": buckets.title,
        "counted": counted,
        "cut": phrases.cut,
        "digest": _digest,
        "dollars": phrases.dollars,
        "media": media.shown,
        "moment": lambda when: times.moment(when).isoformat(),
        "number": "{:,}".format,
        "paged": lambda rows, page, size: rows[(page - 1) * size : page * size],
        "points": phrases.points,
        "pretty": _pretty,
        "rate": phrases.rate,
        "reworded": reworded,
        "seconds": phrases.seconds,
        "signed": phrases.signed,
        "text": as_text,
        "timetable": timetable,
        "visible": media.visible,
    }
    templates.filters |= filters
    templates.tests["media_alone"] = is_reference
    files = sorted(Path(__file__).with_name("static").glob("*.*s"))
    files.sort(key=lambda file: file.stem != "steelyard")
    assets = [f"{file.name}?v={sha256(file.read_bytes()).hexdigest()[:8]}" for file in files]
    templates.globals |= {"tones": TONES, "assets": assets}
    return templates

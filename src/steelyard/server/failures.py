"""What a failure looks like: JSON for a program, a notice for a form, and otherwise a page."""

import logging
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

from litestar import Response
from litestar.exceptions import (
    HTTPException,
    MethodNotAllowedException,
    NotFoundException,
    ValidationException,
)

from steelyard.core.errors import BadInput, Failure, NotFound, Stop, StoreError
from steelyard.server.authentication import NotSignedIn
from steelyard.server.rendering import Web, go, render
from steelyard.service.access.actors import Forbidden
from steelyard.service.conflicts import Conflict
from steelyard.service.team.passwords import Throttled

_log = logging.getLogger("steelyard.server")
_KINDS: dict[int, type[Failure]] = {
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    424: Stop,
    429: Throttled,
    503: StoreError,
}
_CODES = {401: "not_signed_in"} | {status: kind.code for status, kind in _KINDS.items()}


def answer(request: Web, error: Exception) -> Response[Any]:
    unrouted = isinstance(error, NotFoundException | MethodNotAllowedException)
    if unrouted and "route_handler" not in request.scope and not request.scope.get("user"):
        error = NotSignedIn()
    if isinstance(error, NotSignedIn):
        return _to_login(request)
    status, message, headers = explain(error)
    hint = error.hint if isinstance(error, BadInput | Stop) else None
    failure = Failure(message, hint=hint).edited(_encodable)
    if not _wants_page(request):
        return _json(status, failure, headers)
    message = failure.on_page
    if "HX-Request" in request.headers and request.method != "GET":
        response = render(request, "notice.html", message=message, tone="bad", page=1)
        headers |= {"HX-Retarget": "#notice", "HX-Reswap": "innerHTML", "HX-Push-Url": "false"}
    else:
        title = HTTPStatus(status).phrase
        response = render(request, "failure.html", title=title, message=message, page=1)
    response.status_code = status
    response.headers.update(headers)
    return response


def explain(error: Exception) -> tuple[int, str, dict[str, str]]:
    """A status, a message and headers."""
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if isinstance(error, Throttled):
        headers["Retry-After"] = str(error.seconds)
    status, message = _explain(error)
    return status, _encodable(message), headers


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _json(status: int, failure: Failure, headers: dict[str, str]) -> Response[Any]:
    code = _CODES.get(status, BadInput.code if status < 500 else Failure.code)
    return Response(failure.as_json() | {"code": code}, status_code=status, headers=headers)


def _to_login(request: Web) -> Response[Any]:
    # Prometheus would follow a redirect, and report the login page as a syntax error.
    is_scrape = request.scope["path"] == "/metrics" and not _wants_page(request)
    if _is_api(request) or is_scrape or "Authorization" in request.headers:
        message = "This needs a valid API token, sent as `Authorization: Bearer TOKEN`."
        return _json(401, Failure(message), {"WWW-Authenticate": "Bearer"})
    back = f"{quote(request.scope['path'])}?{request.scope['query_string'].decode('latin-1')}"
    is_page = request.method == "GET"
    if "HX-Request" in request.headers and not (is_page and "HX-Boosted" in request.headers):
        back = "/" + "".join(request.headers.get("HX-Current-URL", "").split("/", 3)[3:])
    elif not is_page:
        back = "/"
    back = back.removesuffix("?")
    login = "/login" if back == "/" else f"/login?{urlencode({'next': back})}"
    if "HX-Request" in request.headers:
        return Response(b"", status_code=401, headers={"HX-Redirect": login})
    return go(login)


def _is_api(request: Web) -> bool:
    return f"{request.scope['path']}/".startswith("/api/")


def _wants_page(request: Web) -> bool:
    if _is_api(request):
        return False
    return "HX-Request" in request.headers or "text/html" in request.headers.get("Accept", "")


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, BadInput | Stop):
        return next(
            (n for n, kind in _KINDS.items() if isinstance(error, kind)), 400
        ), error.message
    if isinstance(error, ValidationException) and isinstance(error.extra, list):
        return 400, " ".join(f"{one.get('key')}: {one.get('message')}." for one in error.extra)
    if isinstance(error, HTTPException) and error.status_code < 500:
        return error.status_code, error.detail
    if _is_unstorable(error):
        return (
            400,
            "The request holds a NUL or half a surrogate pair where only plain text will do.",
        )
    if isinstance(error, RecursionError):
        return 400, "The request is nested too deeply."
    _log.error("A request failed.", exc_info=error)
    if isinstance(error, StoreError):
        return 503, "The database cannot be used just now. The server's log has the cause."
    return 500, "Steelyard failed. The server's log has the cause."


def _is_unstorable(error: Exception) -> bool:
    """Such text can still arrive inside an upload or YAML, where the guard does not look."""
    refusals = ("cannot contain NUL", "embedded null", "surrogates not allowed")
    return isinstance(error, StoreError | ValueError) and any(one in str(error) for one in refusals)

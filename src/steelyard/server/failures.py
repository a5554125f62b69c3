"""What a failure looks like: JSON for a program, a notice for a form, and otherwise a page."""

import logging
from http import HTTPStatus
from typing import Any

from litestar import Response
from litestar.exceptions import HTTPException, ValidationException

from steelyard.core.errors import BadInput, NotFound, Stop, StoreError
from steelyard.server.rendering import Web, render
from steelyard.service.access import Forbidden

_log = logging.getLogger("steelyard.server")


def answer(request: Web, error: Exception) -> Response[Any]:
    status, message = _explain(error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if not _wants_page(request):
        return Response({"error": message}, status_code=status, headers=headers)
    if "HX-Request" in request.headers and request.method != "GET":
        response = render(request, "notice.html", message=message, tone="bad")
        headers |= {"HX-Retarget": "#notice", "HX-Reswap": "innerHTML", "HX-Push-Url": "false"}
    else:
        title = HTTPStatus(status).phrase
        response = render(request, "failure.html", title=title, message=message)
    response.status_code = status
    response.headers.update(headers)
    return response


def _wants_page(request: Web) -> bool:
    if request.url.path.startswith("/api/"):
        return False
    return "HX-Request" in request.headers or "text/html" in request.headers.get("Accept", "")


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, BadInput):
        kinds = {Forbidden: 403, NotFound: 404}
        return next((n for kind, n in kinds.items() if isinstance(error, kind)), 400), str(error)
    if isinstance(error, Stop):
        return 424, str(error)
    if isinstance(error, ValidationException) and isinstance(error.extra, list):
        return 400, " ".join(f"{one.get('key')}: {one.get('message')}." for one in error.extra)
    if isinstance(error, HTTPException) and error.status_code < 500:
        return error.status_code, error.detail
    _log.error("A request failed.", exc_info=error)
    if isinstance(error, StoreError):
        return 503, "The database cannot be used just now. The server's log has the cause."
    return 500, "Steelyard failed. The server's log has the cause."

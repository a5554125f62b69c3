"""For a load balancer: whether this process can serve."""

import logging

from litestar import Response, get

from steelyard.core.errors import StoreError
from steelyard.server.rendering import Web
from steelyard.service.upkeep import system

_log = logging.getLogger("steelyard.server")


@get("/health", sync_to_thread=True, opt={"public": True})
def health(request: Web) -> Response[dict[str, str]]:
    try:
        system.check(request.app.state.location)
    except StoreError:
        _log.exception("The health check failed.")
        return Response({"status": "unavailable"}, status_code=503)
    return Response({"status": "ok"})


ROUTES = [health]

"""One process: pages, REST, the scheduler and a worker."""

import socket
from collections.abc import Callable

import uvicorn

from steelyard.core.errors import BadInput
from steelyard.server.app import create
from steelyard.store.database import Location

GRACE = 10
"""Seconds that requests in hand get to end, once the server is told to stop."""


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise BadInput(f"Cannot listen on {host}, port {port}: {error}") from None


def web_server(location: Location) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            create(location),
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=GRACE,
        )
    )


def serve(location: Location, host: str, port: int, say: Callable[[str], None]) -> None:
    with listen(host, port) as listener:
        say(f"Steelyard is at http://{host}:{listener.getsockname()[1]}")
        web_server(location).run([listener])

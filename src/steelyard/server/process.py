"""One process: pages, REST, the scheduler and a worker."""

import os
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack

import uvicorn

from steelyard.core.errors import BadInput
from steelyard.server.app import create
from steelyard.server.request_log import set_up_logs
from steelyard.service.team.api import Team
from steelyard.service.team.links import configured_url, is_loopback, public_url, remember_url
from steelyard.service.team.oidc import Provider
from steelyard.store.db.database import Location

GRACE = 10
"""The seconds that requests in progress get to finish at shutdown."""
IDLE = 120
"""The seconds that an idle connection stays open. Clients and proxies must give it up first, or a
request that they send just as it closes is lost. Load balancers commonly keep one for 60.
"""


class _Server(uvicorn.Server):
    location: Location
    ready: Callable[[], None] | None = None

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        if sockets:
            remember_url(self.location, configured_url() or _address(sockets[0]))
        await super().startup(sockets)
        if self.ready:
            self.ready()


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise BadInput(f"Cannot listen on {host}, port {port}: {error}") from None
    # Connections inherit this. Without it, a response waits 40 ms for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def web_server(location: Location, ready: Callable[[], None] | None = None) -> uvicorn.Server:
    Provider.configured()  # A mistake in it should fail at startup, not at the first login.
    proxies = os.environ.get("STEELYARD_TRUSTED_PROXIES", "").replace(",", " ").split()
    server = _Server(
        uvicorn.Config(
            create(location),
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            proxy_headers=bool(proxies),
            forwarded_allow_ips=proxies,
            timeout_keep_alive=IDLE,
            timeout_graceful_shutdown=GRACE,
        )
    )
    server.location, server.ready = location, ready
    return server


def serve(
    location: Location,
    host: str,
    port: int,
    say: Callable[[str], None],
    *,
    worker: bool = True,
    ready: Callable[[str], None] | None = None,
) -> None:
    """Until SIGTERM or Ctrl-C. `ready` is given the address, and no request is served until it
    returns.
    """
    if not (worker or location.url):
        raise BadInput("--no-worker needs PostgreSQL: on SQLite, nothing else would do the work.")
    set_up_logs()

    def announce() -> None:
        say(f"Steelyard is at {(address := public_url(location))}")
        if not (is_loopback(host) or address.startswith("https:")):
            say(
                "Other machines can reach it, and passwords would travel unencrypted. Put it"
                " behind HTTPS, and set STEELYARD_PUBLIC_URL to that address."
            )
        if link := Team(location).sessions.setup_link():
            say(f"To create the server admin, open this link. It works once.\n  {link}")
        if ready:
            ready(address)

    with ExitStack() as held:
        listener = held.enter_context(listen(host, port))
        server = web_server(location, announce)
        # Uvicorn raises the signal again when it has stopped, which would cut the worker short.
        for number in (signal.SIGINT, signal.SIGTERM):
            held.callback(signal.signal, number, signal.signal(number, server.handle_exit))
        if worker:
            from steelyard.jobs.worker import working

            held.enter_context(working(location))
        server.run([listener])


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"

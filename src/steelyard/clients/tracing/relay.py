"""Carries spans from the processes that a function starts to its own, over a Unix socket.

A sender waits until its message is taken, so a span arrives before the result of its work.
"""

import atexit
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir
from threading import Thread

API = "opentelemetry.trace"
"""An application that has not imported this module can make no span."""
_PATIENCE = 10.0
_TOKEN = os.urandom(6).hex()


def address() -> str:
    """Where this process listens, or would."""
    name = f"steelyard-{_TOKEN}-{os.getpid()}"
    usual = f"{gettempdir()}/{name}"
    return usual if len(os.fsencode(usual)) < 100 else f"/tmp/{name}"  # a socket's path is short


def listen(take: Callable[[bytes], None]) -> None:
    path, owner = Path(address()), os.getpid()
    server = socket.socket(socket.AF_UNIX)
    server.bind(str(path))
    path.chmod(0o600)
    server.listen(1024)

    def serve() -> None:
        while server.fileno() >= 0:
            with suppress(OSError, ValueError):  # the sender was killed halfway
                connection, _ = server.accept()
                connection.settimeout(_PATIENCE)
                with connection, connection.makefile("rb") as message:
                    take(message.read())

    @atexit.register
    def close() -> None:
        server.close()
        if os.getpid() == owner:
            path.unlink(missing_ok=True)

    os.register_at_fork(after_in_child=server.close)
    Thread(target=serve, name="steelyard-span-relay", daemon=True).start()


def send(to: str, message: bytes) -> None:
    """With nobody listening, no call is being traced."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.connect(to)
        connection.settimeout(_PATIENCE)
        connection.sendall(message)
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)

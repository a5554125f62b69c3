"""Process 1 of a box. It answers the host's requests, on a channel that no program can reach.

Requests come marshalled. Answers go as JSON, which the host can read without trusting it.
"""

from __future__ import annotations

import gc
import json
import marshal
import os
import runpy
import signal
import socket
import sys
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from typing import Any

from . import folder, program

_encode = json.JSONEncoder(default=lambda data: b64encode(data).decode()).encode


def main(settings: dict[str, Any]) -> None:
    """Take channels from standard input, and serve a box on each."""
    control = socket.socket(fileno=os.dup(0))
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Process 1 gets only the signals it handles.
    function = settings["script"] and runpy.run_path(settings["script"])["main"]
    serve = partial(_serve, settings, function)
    if settings["mode"] != "none":
        from . import cell

        if os.getuid() == 0:
            cell.leave_root()
    if settings["mode"] != "cells":
        serve(socket.recv_fds(control, 1, 1)[1][0])
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()
    # No case's data ever passes through this process, so a copy of it knows of no other case.
    while channels := socket.recv_fds(control, 1, 1)[1]:
        if not os.fork():
            control.close()
            serve(channels[0])
        os.close(channels[0])


def _serve(settings: dict[str, Any], function: Callable[[Any], int], descriptor: int) -> None:
    try:
        channel = socket.socket(fileno=descriptor)
        try:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            if settings["mode"] != "none":
                from . import cell

                if settings["mode"] == "cells":
                    cell.enter(settings["limits"]["disk"])
                cell.seal()
            os.chdir(settings["work"])
            os.environ["PWD"] = settings["work"]
        except OSError as error:
            return _send(channel, "broken", str(error))
        _send(channel, "ready")
        _Warden(channel, settings["limits"], function).serve()
    finally:
        os._exit(0)  # The kernel then ends whatever else is in the box.


class _Warden:
    def __init__(
        self, channel: socket.socket, limits: dict[str, int], function: Callable[[Any], int]
    ) -> None:
        self._channel, self._limits, self._function = channel, limits, function

    def serve(self) -> None:
        actions: dict[str, Callable[..., Any]] = {
            "write": folder.write,
            "read": folder.read,
            "collect": folder.collect,
            "run": partial(self._run, program.execute),
            "call": partial(self._run, self._call),
        }
        requests = self._channel.makefile("rb")
        while size := int.from_bytes(requests.read(8), "big"):
            action, *arguments = marshal.loads(requests.read(size))
            try:
                _send(self._channel, "done", actions[action](*arguments))
            except OSError as error:
                place = f"{error.filename}: " if error.filename else ""
                _send(self._channel, "refused", f"{place}{error.strerror}")

    def _run(
        self,
        become: Callable[[Any], int],
        argument: Any,
        environment: dict[str, str],
        stdin: bytes,
        timeout: float,
    ) -> list[Any]:
        def announce() -> None:
            # Said before the program's first instruction, so that it cannot unsay it.
            _send(self._channel, "started")
            os.environ.update(environment)

        channel = self._channel.fileno()
        return program.run(
            partial(become, argument), announce, channel, self._limits, stdin, timeout
        )

    def _call(self, argument: Any) -> int:
        if os.getppid() == 1 and sys.platform == "linux":
            from . import cell

            cell.set_traceable(True)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        return self._function(argument)


def _send(channel: socket.socket, kind: str, value: Any = None) -> None:
    channel.sendall(f"{_encode([kind, value])}\n".encode())

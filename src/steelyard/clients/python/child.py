"""What a run's process does: it loads functions on its main thread, and serves calls on another."""

import asyncio
import faulthandler
import gc
import os
import pickle
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from importlib.machinery import PathFinder
from queue import SimpleQueue
from socket import socket
from threading import Thread
from typing import Any

import msgspec

from steelyard.clients.python.calls import LocalFunction, TimedOut
from steelyard.clients.python.channel import Channel
from steelyard.clients.python.loops import provide_loop
from steelyard.clients.python.modules import Importer
from steelyard.clients.python.notes import write_note
from steelyard.clients.python.threads import loop_apart
from steelyard.core.errors import BadInput, CallError, ProviderError, Stop
from steelyard.core.values import Usage


def main() -> None:
    loads, calls = (socket(fileno=int(number)) for number in sys.argv[1:3])
    notes = int(sys.argv[3])
    del sys.argv[1:]
    for end in (loads.fileno(), calls.fileno(), notes):
        os.set_inheritable(end, False)
    faulthandler.enable()
    gc.freeze()  # or Python would go through its own modules once more as it ends
    # A service manager signals every process. A worker still needs this one for its last calls.
    signal.signal(signal.SIGTERM, lambda *_: None)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    sys.meta_path.insert(sys.meta_path.index(PathFinder), importer := Importer())

    functions: list[LocalFunction] = []
    started: SimpleQueue[asyncio.AbstractEventLoop] = SimpleQueue()
    serving = Thread(target=asyncio.run, args=[_serve(calls, functions, started)], daemon=True)
    serving.start()
    loop = started.get()
    with suppress(EOFError, ConnectionError), loads, loads.makefile("rb") as requests:
        while request := pickle.load(requests):
            provide_loop()  # a module may keep `asyncio.get_event_loop()` for its functions
            try:
                function, answer = request.load(importer, loop)
                function.note = partial(write_note, notes, len(functions))
                functions.append(function)
            except BadInput as error:
                answer = error
            loads.sendall(pickle.dumps(answer))
    serving.join()


async def _serve(
    end: socket, functions: list[LocalFunction], started: SimpleQueue[asyncio.AbstractEventLoop]
) -> None:
    tasks: dict[int, asyncio.Task[None]] = {}

    async def answer(
        id: int, index: int, work: Callable[..., Awaitable[Any]], arguments: tuple[Any, ...]
    ) -> None:
        try:
            channel.send((id, await work(functions[index], *arguments), False))
        except Exception as error:
            channel.send((id, _portable(error, functions[index]), isinstance(error, TimedOut)))
        del tasks[id]

    def receive(id: int, *call: Any) -> None:
        tasks[id] = asyncio.Task(answer(id, *call))

    over = asyncio.Event()
    with end:
        channel = Channel(end, receive, over.set)
        async with loop_apart() as loop:
            started.put(loop)
            await over.wait()


def _portable(error: Exception, function: LocalFunction) -> Exception:
    """The same error with nothing in it of the user's classes, which the run could not import."""
    if isinstance(error, Stop):
        return Stop(str(error))
    if not isinstance(error, CallError):
        return CallError(f"{type(error).__name__}: {error}")
    plain = (ProviderError if isinstance(error, ProviderError) else CallError)(str(error))
    plain.trace = error.trace
    with suppress(CallError, msgspec.ValidationError):
        plain.usage = msgspec.convert(function.plain(error.usage), Usage | None)
        plain.details = function.plain(error.details)
    return plain

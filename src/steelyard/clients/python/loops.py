"""The event loop that a user's sync code finds, so that it runs as it does in a script."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context, copy_context
from threading import Event, Lock, Thread, current_thread, local
from typing import Any


class _Held(local):
    def __init__(self) -> None:
        self.callbacks: list[Callable[[], None]] = []


class _ScriptLoop(asyncio.SelectorEventLoop):
    """One loop, on a thread of its own, that any number of threads may drive at once.

    A loop for each thread would not do: a client or a lock that a module keeps belongs to the first
    loop that uses it. What a thread schedules starts when it calls `run_until_complete`.
    """

    def __init__(self) -> None:
        self._held = _Held()
        self._thread = Thread(target=self._spin, name="steelyard-script-loop", daemon=True)
        self._starting = Lock()
        super().__init__()
        # On the instance, because nest_asyncio replaces the method of the class.
        vars(self)["run_until_complete"] = self._wait_for

    def is_running(self) -> bool:
        return current_thread() is self._thread and super().is_running()

    def close(self) -> None:
        """Other calls still need it."""

    def __del__(self) -> None:
        super().close()

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        schedule = super().call_soon
        if current_thread() is self._thread:
            return schedule(callback, *args, context=context)
        context = copy_context() if context is None else context  # an empty one is false
        handle = asyncio.Handle(callback, args, self, context)

        def release() -> None:
            if not handle.cancelled():
                schedule(callback, *args, context=context)

        self._held.callbacks.append(release)
        return handle

    def _wait_for(self, work: Awaitable[Any]) -> Any:
        if current_thread() is self._thread:
            return type(self).run_until_complete(self, work)
        future, done = asyncio.ensure_future(work, loop=self), Event()
        held, self._held.callbacks = self._held.callbacks, []
        for release in held:
            self.call_soon_threadsafe(release)
        self.call_soon_threadsafe(future.add_done_callback, lambda _: done.set())
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()
        done.wait()
        return future.result()

    def _spin(self) -> None:
        while True:
            # A task that raises one of these has it as its result, and also stops the loop.
            with suppress(SystemExit, KeyboardInterrupt):
                self.run_forever()


_made: dict[int, _ScriptLoop] = {}
_making = Lock()


def provide_loop() -> None:
    """Have `asyncio.get_event_loop()` give that loop on this thread."""
    if (process := os.getpid()) not in _made:  # a fork has the loop, but not its thread
        with _making:
            _made[process] = _made.get(process) or _ScriptLoop()
    asyncio.set_event_loop(_made[process])

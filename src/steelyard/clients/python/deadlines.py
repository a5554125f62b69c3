"""Time limits for many short waits. A timer for each would cost more than a quick call does."""

import asyncio
from collections.abc import Callable
from math import inf
from time import monotonic
from typing import Any


class Deadlines:
    """One timer, set for the earliest deadline."""

    def __init__(self, expire: Callable[["asyncio.Future[Any]"], None]) -> None:
        self._expire = expire
        self._due: dict[asyncio.Future[Any], float] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._earliest = inf

    def add(self, future: "asyncio.Future[Any]", seconds: float) -> None:
        """Unless it is removed in that time, it is given to `expire`."""
        self._due[future] = due = monotonic() + seconds
        if due < self._earliest or future.get_loop() is not self._loop:
            self._loop = future.get_loop()
            self._set()

    def remove(self, future: "asyncio.Future[Any]") -> None:
        self._due.pop(future, None)

    def close(self) -> None:
        self._due.clear()
        self._set()

    def _set(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._earliest = min(self._due.values(), default=inf)
        if self._loop and self._due:
            self._timer = self._loop.call_later(self._earliest - monotonic(), self._ring)

    def _ring(self) -> None:
        now = monotonic()
        for future in [future for future, due in self._due.items() if due <= now]:
            del self._due[future]
            self._expire(future)
        self._set()

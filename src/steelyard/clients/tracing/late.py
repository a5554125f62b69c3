"""Tools that were called after the trace of their call had been read."""

import asyncio
import sys
import threading
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path
from queue import Queue
from types import FrameType

from steelyard.formats.traces.dialects import TOOL
from steelyard.formats.traces.mending import calls_in
from steelyard.formats.traces.spans import ANSWERS, Span
from steelyard.formats.traces.steps import STRUCTURED_ANSWER

PATIENCE = 2.0
"""The most seconds that the end of a run waits for work that its calls left behind."""
_OURS = f"{Path(__file__).parents[2]}/"


class LateTools:
    """A span of no call counts from its start, until a call turns out to account for it."""

    def __init__(self, changed: Callable[[list[str]], None] = lambda _: None) -> None:
        self._changed, self._lock = changed, threading.RLock()
        self._spans: dict[str, tuple[Counter[str], list[str]]] = {}
        """For each span: the count that it is in, and its tools."""
        self._called, self._requested = Counter[str](), Counter[str]()
        self._names: list[str] = []

    def add(self, span: Span) -> None:
        """It takes the place of what was known of the span."""
        if span.operation == TOOL:
            count, tools = self._called, [span.content.tool or span.content.name]
        elif span.operation in ANSWERS:
            asked = (one["function"]["name"] for one in calls_in(span.content.output))
            count = self._requested
            tools = [one for one in asked if not one.startswith(STRUCTURED_ANSWER)]
        else:
            return
        with self._changing():
            self._remove(span.id)
            if tools:
                self._spans[span.id] = count, tools
                count.update(tools)

    def announce(self, calls: Counter[str]) -> None:
        """Calls that a trace showed as a model's request, and whose own spans were yet to come."""
        with self._changing():
            self._called.subtract(calls)

    def clear(self, spans: Iterable[str], reported: Container[str] | None) -> None:
        """Those that a call has accounted for: all, or those whose tools it `reported`."""
        with self._changing():
            for id in filter(self._spans.__contains__, spans):
                if reported is None or all(tool in reported for tool in self._spans[id][1]):
                    self._remove(id)

    def names(self) -> list[str]:
        return self._names

    def _remove(self, id: str) -> None:
        if known := self._spans.pop(id, None):
            known[0].subtract(known[1])

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            yield
            if (names := sorted({*+self._called, *+self._requested})) != self._names:
                self._names = names
                self._changed(names)


class Background:
    """The threads, tasks and child processes that have begun since this was made."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._before = self._now()

    async def ended(self) -> None:
        for _ in range(int(PATIENCE / 0.02)):
            if not self._now() - self._before:
                return
            await asyncio.sleep(0.02)

    def _now(self) -> set[object]:
        frames = sys._current_frames()
        idle = {id for id, frame in frames.items() if _waits_for_work(frame)}
        threads = (one for one in threading.enumerate() if not one.name.startswith("steelyard"))
        tasks = (
            (one, getattr(one.get_coro(), "cr_code", None)) for one in asyncio.all_tasks(self._loop)
        )
        return {
            *(one for one in threads if one.ident not in idle),
            *(one for one, code in tasks if code and not code.co_filename.startswith(_OURS)),
            *_children(),
        }


def _waits_for_work(frame: FrameType) -> bool:
    """A thread that has no job is in its pool's own loop, or waits long for a queue."""
    if frame.f_back and frame.f_back.f_code is Queue.get.__code__:
        return frame.f_code.co_name == "wait" and (frame.f_locals.get("timeout") or inf) > PATIENCE
    return frame.f_globals.get("__name__") == "concurrent.futures.thread"


def _children() -> Iterator[str]:
    """Those that are running, where the system lists them as Linux does."""
    for listed in Path("/proc/self/task").glob("*/children"):
        with suppress(OSError):
            for id in listed.read_text().split():
                if Path(f"/proc/{id}/cmdline").read_bytes():
                    yield id

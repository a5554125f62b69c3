"""Threads for work that may never end. Unlike an executor's, they do not hold up the exit."""

import asyncio
import os
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from contextvars import copy_context
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")
_Job = tuple[Callable[..., Any], tuple[Any, ...], "asyncio.Future[Any]"]
_Inbox = SimpleQueue[_Job]

_idle: list[_Inbox] = []
os.register_at_fork(after_in_child=_idle.clear)


def in_thread(work: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
    """Start `work`, which must not raise, at once: on an idle thread, or else on a new one."""
    future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    _start((copy_context().run, (work, *arguments), future))
    return future


def _start(job: _Job) -> None:
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        Thread(target=_serve, args=(inbox,), name="steelyard-call", daemon=True).start()
    inbox.put(job)


class Convoy:
    """Quick calls that are ready together share one thread, as waking one costs more than they do.

    Should one of them turn out slow, those behind it get threads of their own after a moment.
    """

    PATIENCE = 0.002

    def __init__(self) -> None:
        self._gathering: deque[_Job] | None = None

    def add(self, work: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
        future: asyncio.Future[T] = asyncio.Future()
        if self._gathering is None:
            self._gathering = deque()
            future.get_loop().call_soon(self._leave, self._gathering)
        self._gathering.append((copy_context().run, (work, *arguments), future))
        return future

    def _leave(self, waiting: deque[_Job]) -> None:
        self._gathering = None
        done: deque[tuple[asyncio.Future[Any], Any]] = deque()

        def work_through() -> None:
            for work, arguments, future in _emptied(waiting):
                done.append((future, work(*arguments)))

        def hand_over(_: object = None) -> None:
            late.cancel()
            for future, result in _emptied(done):
                settle(future, result)
            for job in _emptied(waiting):
                _start(job)

        late = asyncio.get_running_loop().call_later(self.PATIENCE, hand_over)
        in_thread(work_through).add_done_callback(hand_over)


def _emptied(shared: deque[T]) -> Iterator[T]:
    """Each item goes to exactly one of the threads that are taking them."""
    with suppress(IndexError):
        while True:
            yield shared.popleft()


def settle(future: "asyncio.Future[T]", result: T) -> None:
    """Give a result, unless the future has one or nobody waits any more."""
    if not future.done():
        future.set_result(result)


def deliver(future: "asyncio.Future[T]", result: T) -> None:
    """`settle`, from any thread."""
    with suppress(RuntimeError):  # The run is over, and its loop closed.
        future.get_loop().call_soon_threadsafe(settle, future, result)


def _serve(inbox: _Inbox) -> None:
    while True:
        work, arguments, future = inbox.get()
        result = work(*arguments)
        _idle.append(inbox)
        deliver(future, result)
        del work, arguments, future, result


@asynccontextmanager
async def loop_apart() -> AsyncIterator[asyncio.AbstractEventLoop]:
    """An event loop on a thread of its own, which a coroutine may block or exit at no risk."""
    loop = asyncio.new_event_loop()
    over = loop.create_future()

    def spin() -> None:
        while not over.done():
            # A task that raises one of these has it as its result, and also stops the loop.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_until_complete(over)
        with suppress(BaseException), asyncio.Runner(loop_factory=lambda: loop):
            pass  # Leaving cancels the tasks that remain, and closes the loop.

    spinning = in_thread(spin)
    try:
        yield loop
    finally:
        deliver(over, None)
        await asyncio.wait([spinning], timeout=0.5)

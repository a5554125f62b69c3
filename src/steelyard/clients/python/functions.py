"""A user's Python function. A callable runs here, and a named one in a process of its run's."""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from typing import Any, TypeVar, cast

from steelyard.clients.python.contention import Limiter, measured
from steelyard.clients.python.loading import Named, Request, Snippet
from steelyard.clients.python.processes import interpreter_for
from steelyard.clients.python.sources import Sources
from steelyard.core.plugins import Host
from steelyard.formats.python.dependencies import Search

T = TypeVar("T")


class Function:
    """`file.py:name`, `package.module:name`, a `Snippet` or a callable; sync or async."""

    def __init__(
        self,
        reference: Any,
        host: Host,
        parameters: tuple[str, ...] = (),
        optional: tuple[str, ...] = (),
        is_target: bool = False,
    ) -> None:
        """It takes any `parameters` by position. `wants` are the `optional` ones that it names.

        With no `parameters` it is an evaluator, and `binding` says how to call it.
        """
        self._host, self._interpreter, folder = host, None, host.folder.resolve()
        if not (callable(reference) or isinstance(reference, Snippet)):
            reference = Named.parse(reference, folder)
        request = Request(reference, folder, host.timeout, parameters, optional, is_target)
        if callable(reference):
            self._local, description = request.load()
            self._note = deque[list[str]](maxlen=1)
            self._local.note = self._note.append
        else:
            self._interpreter = interpreter_for(host, request)
            self._index, description = self._interpreter.load(request)
        self.name, self.fingerprint, self.wants, self.binding, self.options = description[:5]
        self.dependencies, self._reference = description.dependencies, reference

    def sources(self, declared: Sequence[str] = (), *, values: bool = True) -> Sources:
        """As they are now, so call it before the function is first called."""
        uses = self.dependencies or Search(self._reference)
        return Sources(uses, self._host.folder, declared, values=values)

    def run(self, work: Callable[..., Awaitable[T]], *arguments: Any) -> Awaitable[T]:
        """Await `work(function, *arguments)` in the process where the `LocalFunction` is.

        `work` is a module's own function. It takes and returns no object of the user's classes.
        Other calls may get the same `arguments`, so it copies what the function could change.
        """
        return (self._limited if self._host.judges_latency else self._run)(work, arguments)

    async def _limited(self, work: Callable[..., Awaitable[T]], arguments: tuple[Any, ...]) -> T:
        limiter = await self._host.shared(f"python limiter {id(self._interpreter)}", Limiter.open)
        return cast(T, await limiter.run(partial(self._run, measured, (work, *arguments))))

    def _run(self, work: Callable[..., Awaitable[T]], arguments: tuple[Any, ...]) -> Awaitable[T]:
        if not self._interpreter:
            return work(self._local, *arguments)
        return self._interpreter.call(self._host, self.name, (self._index, work, arguments))

    def run_here(self, work: Callable[..., Awaitable[T]]) -> Awaitable[T]:
        """For a callable: `work(function)`, which counts as no call."""
        return work(self._local)

    def finish_with(self, work: Callable[..., Awaitable[None]]) -> None:
        """`work(function)` is awaited in a process before that is replaced, and on `finish`."""
        self._last = work
        if self._interpreter:
            self._interpreter.last_calls.append((self._index, work, ()))

    async def finish(self) -> None:
        await (self._interpreter.finish() if self._interpreter else self._last(self._local))

    def notes(self) -> list[list[str]]:
        """What `LocalFunction.note` was last given in each process, whatever became of that."""
        return self._interpreter.notes(self._index) if self._interpreter else [*self._note.copy()]

    def same_process(self) -> AbstractAsyncContextManager[object]:
        """Calls inside the block go to one process, even if another call times out there."""
        return self._interpreter.holding(self._host) if self._interpreter else nullcontext()

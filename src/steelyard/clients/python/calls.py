"""Calls a user's function in this process, and turns what it raises into Steelyard's errors."""

import asyncio
import inspect
import json
import traceback
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import msgspec

from steelyard.clients.python.deadlines import Deadlines
from steelyard.clients.python.loops import provide_loop
from steelyard.clients.python.parameters import Binding, bind
from steelyard.clients.python.threads import Convoy, deliver, in_thread, settle
from steelyard.core.errors import BadInput, CallError, Stop
from steelyard.formats.media import from_binary
from steelyard.formats.python.imports import is_local

QUICK = 0.0002
"""Seconds. After a call this quick, the next shares a thread with others."""
IN_A_CALL = ContextVar("in_a_call", default=False)
"""True in a function's own context. A thread that did not copy that has lost it."""


class _Result(msgspec.Struct):
    value: Any
    error: BaseException | None
    seconds: float


class TimedOut(CallError):
    """The call may still be running."""

    def __init__(self, name: str, limit: float) -> None:
        super().__init__(f"{name} timed out after {limit:g} s")


class LocalFunction:
    """A callable of this process, sync or async."""

    def __init__(
        self,
        function: Callable[..., Any],
        folder: Path,
        timeout: float,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        """Coroutines run on `loop`, or else on the caller's. Messages name files from `folder`."""
        self._function, self._folder, self._timeout, self.loop = function, folder, timeout, loop
        self.note: Callable[[list[str]], None] = lambda _: None
        """Tells the run at once, from any thread. `Function.notes` has the latest."""
        self._convoy, self._quick = Convoy(), False
        self._deadlines = Deadlines(partial(settle, result=None))
        inner = function
        while isinstance(inner, partial):
            inner = inner.func
        self.name: str = getattr(inner, "__name__", type(inner).__name__)
        self._inner = inner
        self._body = inner if inspect.isroutine(inner) else type(inner).__call__
        self._is_async = inspect.iscoroutinefunction(self._body)

    def source(self) -> str:
        """That of the function, or of an object's class. Where there is none, its name."""
        inner = inspect.unwrap(self._inner)
        try:
            named = inspect.isroutine(inner) or inspect.isclass(inner)
            return inspect.getsource(inner if named else type(inner))
        except (OSError, TypeError, SyntaxError):
            return self.name

    def binding(self) -> Binding:
        """How to call it as an evaluator."""
        try:
            return bind(self._function)
        except BadInput as error:
            raise self._uncallable(str(error)) from None

    def wants(self, parameters: tuple[str, ...], optional: tuple[str, ...]) -> list[str]:
        """Which of `optional` it names. It must take the `parameters` by position."""
        try:
            signature = inspect.signature(self._function)
        except ValueError:  # Some built-in functions do not tell.
            return []
        wants = [name for name in optional if name in signature.parameters]
        try:
            signature.bind(*parameters, **dict.fromkeys(wants))
        except TypeError as error:
            right = ", ".join([*parameters, *wants])
            raise self._uncallable(f"{error}. Write it as {self.name}({right}).") from None
        return wants

    def _uncallable(self, why: str) -> BadInput:
        code = getattr(inspect.unwrap(self._body), "__code__", None)
        place = _place(self._folder, code.co_filename, code.co_firstlineno) if code else ""
        signature = inspect.signature(self._function)
        return BadInput(f"{self.name}{signature}{place} cannot be called: {why}", "function")

    async def __call__(self, *arguments: Any, **keywords: Any) -> tuple[Any, float]:
        """What it returns, and the seconds that it took. Raises only `CallError` or `Stop`."""
        IN_A_CALL.set(True)
        call, limit = partial(self._function, *arguments, **keywords), self._timeout
        if self._is_async:
            result = await self._awaited(call, limit)
        else:
            start = self._convoy.add if self._quick else in_thread
            self._deadlines.add(future := start(_timed, call), limit)
            try:
                result = await future
            finally:
                self._deadlines.remove(future)
            self._quick = result is not None and result.seconds < QUICK
            if result and hasattr(type(result.value), "__await__"):
                returned, spent = result.value, result.seconds
                result = await self._awaited(lambda: returned, limit - spent)
                result = result and _Result(result.value, result.error, result.seconds + spent)
        if result is None or result.seconds > limit:
            raise TimedOut(self.name, limit)
        if result.error is not None:
            raise self._translated(result.error) from None
        return result.value, result.seconds

    async def _awaited(self, call: Callable[[], Awaitable[Any]], limit: float) -> _Result | None:
        here = asyncio.get_running_loop()
        future: asyncio.Future[_Result | None] = here.create_future()

        async def attempt() -> None:
            value, fault, start = None, None, perf_counter()
            try:
                value = await call()
            except BaseException as error:
                fault = error
            deliver(future, _Result(value, fault, perf_counter() - start))

        running = asyncio.run_coroutine_threadsafe(attempt(), self.loop or here)
        result = None
        self._deadlines.add(future, limit)
        try:
            return (result := await future)
        finally:
            self._deadlines.remove(future)
            if result is None:
                running.cancel()

    def _translated(self, error: BaseException) -> Exception:
        if isinstance(error, Stop | CallError):
            return error
        from steelyard.clients.python.sdk_errors import not_about_quality

        message = f"{self.name} raised {explained(error, self._folder)}"
        return not_about_quality(error, message) or CallError(message)

    def plain(self, value: Any) -> Any:
        """A copy of what it returned, in JSON's own types."""
        try:
            if type(value) is str and value.isascii():
                return value
            simple = msgspec.to_builtins(value, builtin_types=(bytes,), enc_hook=_simplified)
            # msgspec would write NaN as null, and bytes as Base64.
            return msgspec.json.decode(_strict_json(simple))
        except (TypeError, ValueError, RecursionError) as error:
            raise CallError(f"{self.name} returned what cannot be JSON: {error}") from None


def _file(value: Any) -> str:
    if url := from_binary(value):
        return url
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


_SUBCLASSES: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    int: int,
    float: float,
    Mapping: dict,
}
_strict_json = json.JSONEncoder(allow_nan=False, ensure_ascii=False, default=_file).encode


def explained(error: BaseException, folder: Path) -> str:
    """The type, the message, and the deepest line of the user's own code."""
    lines = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_local(frame.f_code.co_filename)
    ]
    said = ""
    if isinstance(error, SyntaxError) and error.filename and error.filename[0] != "<":
        said = error.msg
        lines.append((error.filename, error.lineno or 1))
    with suppress(Exception):
        said = said or str(error)
    place = _place(folder, *lines[-1]) if lines else ""
    return f"{type(error).__name__}{place}{': ' if said else ''}{said}"


def _place(folder: Path, file: str, line: int) -> str:
    return f" at {file.removeprefix(f'{folder}/')}:{line}"


def _simplified(value: Any) -> Any:
    if url := from_binary(value):
        return url
    if hasattr(type(value), "model_dump"):
        return value.model_dump()
    if hasattr(type(value), "tolist"):
        return value.tolist()
    for kind, simple in _SUBCLASSES.items():
        if isinstance(value, kind):
            return simple(value)
    raise TypeError(f"an object of type {type(value).__name__}")


def _timed(call: Callable[[], Any]) -> _Result | None:
    provide_loop()  # each time, since `asyncio.run` leaves a thread with none
    start = perf_counter()
    try:
        return _Result(call(), None, perf_counter() - start)
    except BaseException as error:
        return _Result(None, error, perf_counter() - start)

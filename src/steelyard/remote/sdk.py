"""`@evaluator`: a function in a team's own application, which the server's runs can call.

The application asks the server for questions, so it opens no port and its code stays with it.
"""

import asyncio
import inspect
import logging
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial, update_wrapper
from math import isfinite
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack, cast, overload

import msgspec
from msgspec import structs

from steelyard.core.errors import BadInput, NotFound
from steelyard.core.exchange import Answer, Function
from steelyard.core.values import Abstain, Score, digest
from steelyard.engine.grader import describe
from steelyard.remote.connection import Connection
from steelyard.service.exchange import MOST_AT_ONCE, Inherited
from steelyard.spec import registry
from steelyard.spec.origin import Origin

P = ParamSpec("P")
R = TypeVar("R")
POLL, LONGEST_PAUSE = 5.0, 30.0
_LOCAL = ("name", "version", "scale", "threshold", "scores")
_log = logging.getLogger("steelyard.evaluator")


class Options(TypedDict, total=False):
    name: str
    """What reports and policies call it. By default the function's name."""
    version: str
    """Change it when something that the function uses changes."""
    scale: tuple[float, float]
    """The lowest and the highest number that it can give."""
    threshold: float
    """The least number that passes."""
    scores: Sequence[str] | Mapping[str, Any]
    """The keys of the dict that it returns, or each with its options. For local runs only."""
    concurrency: int
    """Calls at once for a server's runs. By default 8."""
    url: str
    token: str
    project: str


class Served(Generic[P, R]):
    """The function, which can still be called as it was. A daemon thread serves it."""

    def __init__(self, function: Callable[P, R], **options: Unpack[Options]) -> None:
        update_wrapper(self, function)
        self._call, self._concurrency = function, options.get("concurrency", 8)
        if self._concurrency < 1:
            raise BadInput("concurrency must be 1 or more.")
        host = cast(
            registry.HostProvider,
            SimpleNamespace(
                folder=Path.cwd(),
                timeout=86_400.0,
                judges_latency=False,
                at=lambda *_: None,
                with_stored_keys=lambda spec: spec,
            ),
        )
        self.evaluator_options = msgspec.to_builtins(
            {key: value for key, value in options.items() if key in _LOCAL}
        )
        """The `python` evaluator reads these in a local run."""
        spec = {"type": "python", "function": function, **self.evaluator_options}
        _, self._plugin = registry.build("evaluator", spec, Origin(Path.cwd()), (), host)
        if "scores" not in options:
            self._function = _described(function, self._plugin, options)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)
        self._unserved: BadInput | None = None
        server = options.get("url"), options.get("token"), options.get("project"), POLL + 30
        try:
            if "scores" in options:
                raise BadInput("A function with several scores cannot answer a server's runs.")
            self._questions, self._answers = Connection(*server), Connection(*server)
        except BadInput as error:
            self._unserved = error
            if "url" in options or ("scores" not in options and os.environ.get("STEELYARD_URL")):
                _log.warning("%s is not served. %s", self._plugin.name or function, error)
        else:
            self._thread.start()

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        return self._call(*arguments, **keywords)

    def wait(self) -> None:
        """Block until it is stopped, for a script that does nothing else."""
        if self._unserved:
            raise self._unserved
        self._thread.join()

    def stop(self) -> None:
        """Take no more questions, and answer those in hand."""
        self._stopping.set()
        if self._thread.ident:
            self._thread.join()

    @property
    def _name(self) -> str:
        return self._function.name

    async def _serve(self) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            stopped = asyncio.get_running_loop().create_future()
            asking = self._tasks.create_task(self._keep_asking(stopped))
            while not self._stopping.is_set():  # noqa: ASYNC110 - another thread sets it
                await asyncio.sleep(0.2)
            stopped.set_result(None)
            while not asking.done():  # the server hands no question to a caller who has left
                self._questions.hang_up()
                await asyncio.wait([asking], timeout=0.05)

    async def _keep_asking(self, stopped: asyncio.Future[None]) -> None:
        busy: set[asyncio.Task[None]] = set()
        registered, pause = False, 0.5
        while not stopped.done():
            try:
                if not registered:
                    await _post(self._questions, "/functions", self._function)
                    registered = True
                busy = {task for task in busy if not task.done()}
                room = min(self._concurrency - len(busy), MOST_AT_ONCE)
                asking = {"function": self._function, "most": room, "wait": POLL if room else 0}
                questions = await _post(self._questions, "/questions", asking, list[Inherited])
                busy |= {self._tasks.create_task(self._answer(one)) for one in questions}
                if len(busy) >= self._concurrency:
                    awaited = {*busy, stopped}
                    await asyncio.wait(awaited, timeout=POLL, return_when=asyncio.FIRST_COMPLETED)
                pause = 0.5
            except Exception as error:
                if stopped.done():
                    return
                registered &= not isinstance(error, NotFound)
                _log.warning("%s is offline, and will try again: %s", self._name, describe(error))
                await asyncio.wait([stopped], timeout=(pause := min(2 * pause, LONGEST_PAUSE)))

    async def _answer(self, inherited: Inherited) -> None:
        try:
            async with asyncio.timeout(inherited.seconds):
                verdict = await self._plugin(inherited.question.case, inherited.question.output)
            body = msgspec.json.encode(_as_answer(verdict))
        except Exception as error:
            body = msgspec.json.encode(Answer(error=describe(error)))
        path = f"/callbacks/{inherited.id}"
        try:
            await _post(self._answers, path, msgspec.Raw(body), signature=inherited.signature)
        except Exception as error:
            _log.warning("An answer of %s was not taken: %s", self._name, describe(error))


async def _post(server: Connection, path: str, body: Any, returns: Any = None, **query: str) -> Any:
    """In a daemon thread: the application could not exit while one of asyncio's own waited."""
    result: Future[Any] = Future()
    request = [*query.items()], msgspec.json.encode(body), {"Content-Type": "application/json"}

    def send() -> None:
        try:  # a signed answer counts once, so it is safe to repeat
            with server.open("POST", path, *request, repeatable="signature" in query) as answer:
                result.set_result(answer.value(returns))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=send, daemon=True).start()
    return await asyncio.wrap_future(result)


def _described(function: Callable[..., Any], plugin: Any, options: Options) -> Function:
    """Its version covers its file too, since what it calls may be defined further down."""
    source = ""
    with suppress(OSError, TypeError):  # it was typed at a prompt
        source = inspect.getsource(inspect.getmodule(function) or function)
    fields = {
        "name": plugin.name,
        "version": digest([plugin.fingerprint(), source]),
        "description": (inspect.getdoc(function) or "")[:2000],
        "needs": plugin.needs,
        **options,
    }
    try:
        return msgspec.convert(fields, Function)
    except msgspec.ValidationError as error:
        raise BadInput(f"@evaluator cannot serve {function!r}: {error}.") from None


def _as_answer(verdict: bool | float | Score | Abstain) -> Answer:
    if isinstance(verdict, Abstain):
        return Answer(abstain=verdict.reason, details=verdict.details, usage=verdict.usage)
    fields = structs.asdict(verdict if isinstance(verdict, Score) else Score(verdict))
    if not isfinite(value := fields.pop("value")):  # JSON could not carry it
        return Answer(error=f"it gave {value}, not a bool or a number")
    return Answer(score=value, **fields)


@overload
def evaluator(function: Callable[P, R], /) -> Served[P, R]: ...
@overload
def evaluator(**options: Unpack[Options]) -> Callable[[Callable[P, R]], Served[P, R]]: ...
def evaluator(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Give an evaluator function its options. Pass it to `evaluate` as any other.

    If a server is named, as by `STEELYARD_URL`, the function is also registered there, and that
    server's runs can use it as `{type: remote, function: NAME}`.
    """
    if unknown := options.keys() - Options.__annotations__.keys():
        raise BadInput(f"@evaluator has no option {min(unknown)}.")
    return partial(Served, **options) if function is None else Served(function, **options)

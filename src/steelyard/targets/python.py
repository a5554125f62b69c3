"""A Python function as the target."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from copy import deepcopy
from functools import cached_property
from typing import Any, ClassVar

import msgspec
from msgspec import to_builtins as copied
from msgspec.structs import replace

from steelyard.clients.http.client import backoff
from steelyard.clients.models.faults import is_outage
from steelyard.clients.python.calls import LocalFunction
from steelyard.clients.python.functions import Function
from steelyard.clients.traces import as_chat
from steelyard.clients.tracing.local import traced, unwatch, wait_for_late_tools
from steelyard.core.errors import BadInput, CallError, ProviderError
from steelyard.core.plugins import Host, Target
from steelyard.core.values import Output, Usage, digest
from steelyard.formats.media import for_python, inlined
from steelyard.formats.text import FILE, option_text
from steelyard.formats.traces.evidence import with_evidence


class Python(Target, kw_only=True):
    """Calls `function(input)`, with `context` too if it has a parameter of that name.

    Dataclasses, Pydantic models, NumPy values, tuples, sets, dates and enums that it returns are
    converted to JSON. Bytes that are no image or PDF, NaN and generators fail the case.

    A run's named targets and evaluators share one process, so a module is executed once. Only
    folders that hold different modules of one name get a process each. The process has your
    interpreter, environment, current folder and `sys.path`, but no standard input, and it prints to
    standard error. The experiment's folder and the file's own come first on the import path, except
    for the standard library's names. A local module is one outside the standard library and
    `site-packages`. If the process crashes or calls `os._exit`, the run stops as INVALID.

    Named async functions share one event loop, and a callable runs on the loop of the run. A call
    that blocks its loop, or holds the interpreter's lock, holds up the others, which may then time
    out too. Sync functions share one loop as well, as in a script, so
    `asyncio.get_event_loop().run_until_complete` works from several calls at once. A loop of your
    own making needs `concurrency: 1`.
    """

    display_name = "Python function"

    function: Any
    """A file or module and a name in it, as in app.py:answer."""
    arguments: dict[str, Any] = {}
    """Values for its other parameters, such as a model or a prompt. `file://PATH` is that text."""

    optional: ClassVar[tuple[str, ...]] = ("context",)

    def prepare(self, host: Host) -> None:
        self._host = host
        self._function = Function(
            self.function, host, ("input",), (*self.optional, *self.arguments), is_target=True
        )
        self._function.finish_with(wait_for_late_tools)
        self._files: dict[str, str] = {}
        for name, value in self.arguments.items():
            if name in self.optional or name not in self._function.wants:
                message = f'{self._function.name} has no parameter "{name}" that could be set.'
                raise BadInput(message, ("arguments", name))
            if isinstance(value, str) and value.startswith(FILE):
                self._files[name] = option_text(value, host.folder, ("arguments", name))

    def fingerprint(self) -> Any:
        code = self._function.fingerprint
        return [code, self._files] if self._files else code

    def hashes_if_self_contained(self) -> dict[str, str] | None:
        return self._reads

    @cached_property
    def _reads(self) -> dict[str, str] | None:
        """The variables' hash is too short to help in guessing a secret."""
        uses = self._function.dependencies
        if not (uses and uses.is_self_contained):
            return None
        starts = tuple(text for text in uses.strings if text.isupper() and len(text) > 1)
        values = sorted(item for item in os.environ.items() if item[0].startswith(starts))
        variables = {"(environment)": digest(ascii(values), 4)} if starts else {}
        return self._function.sources().at_first | variables

    async def __call__(self, input: Any, context: Any) -> Output:
        """It is called again while its model's provider is down, as a `chat` target would be."""
        host, attempts = self._host, 0
        while True:
            try:
                return with_evidence(await self.ask(input, context=context))
            except ProviderError as error:
                attempts += 1
                outage = is_outage(error.details.get("status"))
                if attempts > (host.outage_retries if outage else host.retries):
                    raise
            await asyncio.sleep(backoff(attempts))
            await host.pace()

    def ask(self, input: Any, **offered: Any) -> Awaitable[Output]:
        """The function gets those of the `optional` values that it has parameters for."""
        wants = self._function.wants
        keywords = {name: offered[name] for name in wants if name in offered} if wants else {}
        arguments = self.arguments | self._files
        if arguments and not callable(self.function):  # in its process, each call has its own
            arguments = deepcopy(arguments)
        input, keywords = inlined([input, keywords], self._host.read_media)
        run = self._run_here if callable(self.function) else self._function.run
        return run(traced, _answer, input, keywords, arguments)

    async def _run_here(self, work: Callable[..., Awaitable[Output]], *arguments: Any) -> Output:
        """This process outlives the run, however that ends."""
        await self._host.shared(f"tracing {id(self)}", self._tracing)
        return await self._function.run(work, *arguments)

    @asynccontextmanager
    async def _tracing(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self._function.run_here(unwatch)

    async def late_tools(self) -> Sequence[str]:
        await self._function.finish()
        return self.late_tools_so_far()

    def late_tools_so_far(self) -> Sequence[str]:
        return [name for some in self._function.notes() for name in some]

    def same_process(self) -> AbstractAsyncContextManager[object]:
        """For calls that share state, such as the turns of a conversation."""
        return self._function.same_process()


async def _answer(
    function: LocalFunction, input: Any, keywords: dict[str, Any], arguments: dict[str, Any]
) -> Output:
    input, keywords = for_python(copied([input, keywords]))
    value, seconds = await function(input, **keywords, **arguments)
    if not isinstance(value, Output):
        return Output(function.plain(value), usage=Usage(seconds))
    try:
        output = msgspec.convert(function.plain(value), Output)
    except msgspec.ValidationError as error:
        raise CallError(f"{function.name} returned a malformed Output: {error}") from None
    if output.messages:
        output = replace(output, messages=as_chat(output.messages))
    usage = output.usage or Usage()
    if usage.latency is None:
        return replace(output, usage=replace(usage, latency=seconds))
    return output

"""The spans that a Python function makes in this process.

An application that has not imported OpenTelemetry can make none, so nothing is loaded for it.
"""

import sys
from collections.abc import Awaitable, Callable
from typing import Any

from steelyard.clients.python.calls import LocalFunction
from steelyard.clients.traces import given_trace, read_steps
from steelyard.clients.tracing.relay import API
from steelyard.core.errors import CallError
from steelyard.core.values import Output, Trace
from steelyard.formats.traces import gaps
from steelyard.formats.traces.evidence import with_trace


async def wait_for_late_tools(function: LocalFunction) -> None:
    """After its last call. The function's note names the tools that were called too late."""
    if API in sys.modules:
        from steelyard.clients.tracing import providers

        await providers.wait_for_late_tools(function)


async def unwatch(function: LocalFunction) -> None:
    """Gives the process its environment back, once no other function is being traced."""
    if API in sys.modules:
        from steelyard.clients.tracing import providers

        providers.unwatch(function)


async def traced(
    function: LocalFunction, call: Callable[..., Awaitable[Output]], input: Any, *arguments: Any
) -> Output:
    """What `call(function, input, *arguments)` gives, or its `CallError`, with its trace."""
    if API not in sys.modules:
        output = await call(function, input, *arguments)
        late = API in sys.modules
        return with_trace(output, Trace([], False, gaps.set_up_late(1))) if late else output
    from steelyard.clients.tracing.providers import catch_up, clear, recording

    # A trace is read only once it can take no more spans, since reading takes time.
    try:
        with recording(function, input) as recorded:
            try:
                output = await call(function, input, *arguments)
            finally:
                catch_up(function)
            await recorded.settled()
    except CallError as error:
        error.trace = recorded.trace()
        raise
    output = with_trace(output, recorded.trace())
    if recorded.strays:
        clear(recorded.strays, _reported(output))
    return output


def _reported(output: Output) -> set[str] | None:
    """The tools that it names itself. With `None`, evaluators go by its trace, and see any gap."""
    if (given := given_trace(output)) == (None, None):
        return None
    try:
        return {step.call.name for step in read_steps(*given)}
    except CallError:
        return set()

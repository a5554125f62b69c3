"""The spans that a Python function makes in this process.

An application that has not imported OpenTelemetry can make none, so nothing is loaded for it.
"""

import sys
from collections.abc import Awaitable, Callable
from typing import Any

from steelyard.clients.python.calls import LocalFunction
from steelyard.clients.tracing.relay import API
from steelyard.core.errors import CallError
from steelyard.core.values import Output, Trace
from steelyard.formats.traces import gaps
from steelyard.formats.traces.evidence import with_trace


async def late_tools(function: LocalFunction) -> list[str]:
    """After its last call: the tools that were called when their call had already returned."""
    if API not in sys.modules:
        return []
    from steelyard.clients.tracing import providers

    return await providers.late_tools(function)


async def unwatch(function: LocalFunction) -> None:
    """Gives the process its environment back, once no other function is being traced."""
    if API in sys.modules:
        from steelyard.clients.tracing import providers

        providers.unwatch(function)


async def traced(
    function: LocalFunction, call: Callable[..., Awaitable[Output]], *arguments: Any
) -> Output:
    """What `call(function, *arguments)` gives, or its `CallError`, with its trace."""
    if API not in sys.modules:
        output = await call(function, *arguments)
        late = API in sys.modules
        return with_trace(output, Trace([], False, gaps.set_up_late(1))) if late else output
    from steelyard.clients.tracing.providers import catch_up, recording

    # A trace is read only once it can take no more spans, since reading takes time.
    try:
        with recording(function) as recorded:
            try:
                output = await call(function, *arguments)
            finally:
                catch_up(function)
            await recorded.settled()
    except CallError as error:
        error.trace = recorded.trace()
        raise
    return with_trace(output, recorded.trace())

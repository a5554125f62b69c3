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


async def traced(
    function: LocalFunction, call: Callable[..., Awaitable[Output]], *arguments: Any
) -> Output:
    """What `call(function, *arguments)` gives, or its `CallError`, with its trace."""
    if API not in sys.modules:
        output = await call(function, *arguments)
        late = API in sys.modules
        return with_trace(output, Trace([], False, gaps.set_up_late(1))) if late else output
    from steelyard.clients.tracing.providers import catch_up, recording

    with recording(function) as recorded:
        try:
            output = await call(function, *arguments)
        except CallError as error:
            catch_up(function)
            error.trace = recorded.trace()
            raise
        catch_up(function)
        await recorded.settled()
        return with_trace(output, recorded.trace())

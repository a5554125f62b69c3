"""The trace of a call to a service or a program, which exports its spans to our receiver."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Container, Mapping
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Self

from msgspec import Meta, Struct

from steelyard.clients.tracing.collected import Collected
from steelyard.clients.tracing.environment import ADDRESS, OTLP, exporting_to, has_own_endpoint
from steelyard.clients.tracing.late import LateTools
from steelyard.clients.tracing.receiver import Address, Receiver, receiving
from steelyard.core.errors import BadInput, CallError, about
from steelyard.core.plugins import Host
from steelyard.core.values import Output, Trace, excerpt
from steelyard.formats.traces import gaps
from steelyard.formats.traces.evidence import with_trace
from steelyard.formats.traces.messages import first, label
from steelyard.formats.traces.spans import MOST_ATTRIBUTES, MOST_SPANS, Sent, read
from steelyard.formats.traces.steps import KINDS, unseen_calls

_MOST_ENDED = 10_000
_REQUESTS = ("http.request.method", "http.method", "rpc.system", "rpc.system.name")


class Traces(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Where a service exports its spans, as OTLP over HTTP, and how long they take to come."""

    listen: str = "127.0.0.1:4318"
    """The address to receive them at."""
    wait: Annotated[float, Meta(ge=0, le=600)] = 10.0
    """The most seconds to wait for a trace, after the reply."""
    quiet: Annotated[float, Meta(ge=0, le=600)] = 0.25
    """A trace that looks whole is read once no span has come for this many seconds."""


class _Call:
    """Only the caller's loop touches it."""

    def __init__(self, receiver: Receiver, late: LateTools, input: Any = None) -> None:
        self._late, self._closed = late, False
        self.collected, self.refused, self.news = Collected(input), 0, asyncio.Event()
        self._receiver, self._requests = receiver, dict[str, str]()
        loop = asyncio.get_running_loop()
        receiver.calls[self.collected.id] = partial(_hand_over, loop, self._take)

    def _take(self, arrived: list[Sent] | None) -> None:
        if self._closed:  # they were on their way here
            _came_late(self._late, self.collected.spans, arrived or [])
            return
        self.refused += arrived is None
        for sent in arrived or ():
            self.collected.add(sent)
            if sent.is_client and first(sent.attributes, *_REQUESTS):
                self._requests[sent.id] = _peer(sent.attributes)
        self.news.set()

    def peers(self, *, heard: bool) -> set[str]:
        """The services that it called, from which spans of that request have come, or have not."""
        parents = {span.parent for span in self.collected.spans.values()}
        return {peer for id, peer in self._requests.items() if (id in parents) == heard}

    def looks_whole(self) -> bool:
        """Steps that no span encloses could be followed by any number of others."""
        collected = self.collected
        tops = [span for span in collected.spans.values() if span.parent == collected.root]
        enclosed = all(KINDS.get(span.operation, "agent") == "agent" for span in tops)
        return enclosed and collected.is_about_ai() and not collected.orphans()

    def close(self) -> None:
        self._closed, ended = True, self._receiver.ended
        ended[self.collected.id] = partial(_came_late, self._late, tuple(self.collected.spans))
        if len(ended) > _MOST_ENDED:
            ended.pop(next(iter(ended)), None)
        del self._receiver.calls[self.collected.id]

    def trace(self, expected: bool) -> Trace | None:
        collected = self.collected
        lacking = gaps.refused(self.refused) + gaps.no_parent(collected.orphans())
        if expected and not (collected.spans or lacking):
            lacking = gaps.other_trace(1) if self._receiver.heard else gaps.never_came(1)
        lacking = lacking or gaps.left_out(
            unseen_calls(collected.spans.values(), collected.history)
        )
        trace = collected.trace(lacking)
        self._late.announce(collected.only_requested(trace))
        return trace


def _came_late(late: LateTools, known: Container[str], arrived: list[Sent]) -> None:
    for sent in arrived:
        if sent.id not in known:  # or an exporter tried again
            late.add(read(sent))


def _peer(attributes: Mapping[str, Any]) -> str:
    if host := first(attributes, "server.address", "net.peer.name"):
        return f"{host}:{first(attributes, 'server.port', 'net.peer.port')}"
    return label(first(attributes, "url.full", "http.url")).partition("//")[2].partition("/")[0]


def _hand_over(
    loop: asyncio.AbstractEventLoop,
    take: Callable[[list[Sent] | None], None],
    arrived: list[Sent] | None,
) -> None:
    with suppress(RuntimeError):  # The run is over, and its loop closed.
        loop.call_soon_threadsafe(take, arrived)


async def _traced(
    call: _Call, work: Awaitable[Output], read: Callable[[], Awaitable[Trace | None]]
) -> Output:
    try:
        return with_trace(await work, await read())
    except CallError as error:
        error.trace = await read()
        raise
    finally:
        call.close()


async def _receiver(host: Host, address: Address) -> Receiver:
    return await host.shared(f"spans {address}", partial(receiving, address))


class ServiceTraces:
    def __init__(self, options: Traces, host: Host) -> None:
        self._options, self._host, self._gave_up = options, host, False
        self.late, self._delay, self._last_read = LateTools(), 0.0, 0.0
        self._exports: dict[str, bool] = {}
        """For each service that the target calls, whether it has been seen to export spans."""
        found = re.fullmatch(r"\[?([\w.:-]+?)\]?:([0-9]{1,5})", options.listen)
        with about("traces", "listen"):
            if not (found and 0 < int(found[2]) < 65536):
                raise BadInput(f"{excerpt(options.listen)} is no address, such as 127.0.0.1:4318.")
            host.admit(f"http://{options.listen}/")
        self._address = found[1], int(found[2])

    async def around(self, send: Callable[[str], Awaitable[Output]], input: Any) -> Output:
        """`send` gets the `traceparent` for its request."""
        call = _Call(receiver := await _receiver(self._host, self._address), self.late, input)
        work = send(call.collected.traceparent)
        return await _traced(call, work, partial(self._read, call, receiver))

    async def late_tools(self) -> list[str]:
        """After the last call, it waits a second more than a whole trace has taken to come."""
        if self._delay:
            wait = min(self._options.wait, self._delay + 1)
            await asyncio.sleep(self._last_read + wait - time.monotonic())
        return self.late.names()

    async def _read(self, call: _Call, receiver: Receiver) -> Trace | None:
        wait, quiet, began = self._options.wait, self._options.quiet, time.monotonic()
        # A service that exports nothing would otherwise cost every trial the whole wait.
        with suppress(TimeoutError):
            async with asyncio.timeout(quiet if self._gave_up and not receiver.heard else wait):
                while True:
                    call.news.clear()
                    # Once spans have come late, a trace that looks whole may not be.
                    whole = call.looks_whole() and not receiver.late
                    # A service behind the target sends its own batches, at its own times.
                    self._exports |= dict.fromkeys(call.peers(heard=True), True)
                    whole &= not any(self._exports.get(p, True) for p in call.peers(heard=False))
                    await asyncio.wait_for(call.news.wait(), quiet if whole else None)
        self._gave_up, self._last_read = True, time.monotonic()
        if whole:
            self._delay = max(self._delay, self._last_read - began)
        self._exports = dict.fromkeys(call.peers(heard=False), False) | self._exports
        return call.trace(expected=True)


class ProgramTraces:
    def __init__(self, host: Host, environment: Mapping[str, str], asked: bool) -> None:
        self._host, self._asked = host, asked
        # Among those are the keys of another backend.
        self._kept = {n: v for n, v in environment.items() if not n.startswith((OTLP, ADDRESS))}
        # One batch as it exits, so that a program that fails to flush sends no trace, and not the
        # first part of one. One that hangs sends what it has before it is killed.
        self._batching = {
            "OTEL_BSP_SCHEDULE_DELAY": str(max(1, int(host.timeout * 900))),
            "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": str(MOST_SPANS + 1),
            "OTEL_BSP_MAX_QUEUE_SIZE": str(10 * MOST_SPANS),
        }

    @classmethod
    def of(cls, asked: bool | None, host: Host, environment: Mapping[str, str]) -> Self | None:
        """Unless it is asked for, an exporter of the program's own is left alone."""
        wanted = not has_own_endpoint(environment) if asked is None else asked
        return cls(host, environment, bool(asked)) if wanted else None

    async def around(self, start: Callable[[dict[str, str]], Awaitable[Output]]) -> Output:
        """`start` gets the program's environment. Once that has exited, no more spans can come."""
        call = _Call(receiver := await _receiver(self._host, ("127.0.0.1", 0)), LateTools())
        added = {
            "TRACEPARENT": call.collected.traceparent,
            **exporting_to(receiver.port, call.collected.id),
            **self._batching,
            "OTEL_TRACES_SAMPLER": "always_on",
            "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": str(MOST_ATTRIBUTES),
        }

        async def trace() -> Trace | None:
            await asyncio.sleep(0)  # for the spans that have just been handed over
            return call.trace(self._asked)

        return await _traced(call, start(self._kept | added), trace)

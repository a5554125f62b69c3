"""Processors for the OpenTelemetry SDK, which give each span to the call that made it."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from threading import RLock
from typing import Any

import msgspec
from msgspec.structs import replace
from opentelemetry import context
from opentelemetry.sdk.logs import LogRecordProcessor, ReadWriteLogRecord
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.trace import StatusCode

from steelyard.clients.python.calls import IN_A_CALL
from steelyard.clients.python.threads import deliver
from steelyard.clients.tracing import relay
from steelyard.clients.tracing.collected import Collected
from steelyard.clients.tracing.late import LateTools
from steelyard.core.values import Trace
from steelyard.formats.traces import gaps, spans
from steelyard.formats.traces.messages import DEEPEST
from steelyard.formats.traces.spans import ANSWERS, EVENTS, MOST_SPANS, Sent
from steelyard.formats.traces.steps import KINDS, is_only_text

PATIENCE = 1.0
"""Seconds to wait, after the function has returned, for its open spans to end."""
KEY = context.create_key("steelyard-call")


class _Relayed(msgspec.Struct):
    """A span or a log record of another process."""

    call: str | None
    """The id of the call in whose context it was made, if the process was forked from that."""
    sent: Sent
    ended: bool
    exported: bool = False
    """It came by OTLP, which may lose a batch."""


class Recording:
    """Spans are read only after the call, so that reading is no part of its latency."""

    def __init__(self, late: LateTools, input: Any) -> None:
        self.collected, self.late = Collected(input), late
        self.open: dict[int, ReadableSpan] = {}
        self.ended: list[ReadableSpan] = []
        self.logs: list[Sent] = []
        self.relayed: dict[str, _Relayed] = {}
        self.strays: list[str] = []
        """The ids of spans that may be its own steps, or the late work of an earlier call."""
        self.began, self.outside, self.set_up_late = time.time_ns(), 0, False
        self.elsewhere = self.refused = self.model_outside = 0
        self._settled: asyncio.Future[None] | None = None

    def end(self, span: ReadableSpan) -> None:
        if len(self.ended) < MOST_SPANS:
            self.ended.append(span)
        else:
            self.collected.dropped += 1
        self.open.pop(_id(span), None)
        if self._settled and not self.open:
            deliver(self._settled, None)

    def has_trace(self, id: str) -> bool:
        own = [*self.ended, *self.open.copy().values()]
        return id == self.collected.id or any(f"{s.context.trace_id:032x}" == id for s in own)

    def hear(self, one: _Relayed) -> None:
        if one.sent.id in self.relayed or len(self.relayed) < 10 * MOST_SPANS:
            self.relayed[one.sent.id] = one
        else:
            self.collected.dropped += 1

    async def settled(self) -> None:
        self._settled = asyncio.get_running_loop().create_future()
        if self.open:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._settled, PATIENCE)

    def trace(self) -> Trace | None:
        unfinished = list(self.open.copy().values())
        for sent in (*map(_sent, [*self.ended, *unfinished]), *self.logs):
            self.collected.add(sent)
        for one in (relayed := list(self.relayed.copy().values())):
            self.collected.add(one.sent)
        still_open = len(unfinished) + sum(not one.ended for one in relayed)
        heard = any(span.operation in ANSWERS for span in self.collected.spans.values())
        late = gaps.set_up_late(int(self.set_up_late and not heard))
        strays = [*gaps.outside(self.outside), *gaps.other_process(self.elsewhere)]
        strays += gaps.model_outside(self.model_outside)
        nested = (one.sent for one in relayed if one.exported and one.sent.nested)
        orphans = sum(bool(one.parent) and one.parent not in self.collected.spans for one in nested)
        lost = [*gaps.refused(self.refused), *gaps.no_parent(orphans)]
        trace = self.collected.trace([*gaps.unfinished(still_open), *strays, *late, *lost])
        if announced := self.collected.only_requested(trace):
            self.late.announce(announced)
        return trace


class Spans(SpanProcessor):
    """A span that is heard of twice, through two providers, counts once."""

    def __init__(self) -> None:
        self.lock = RLock()
        """So that a span reaches a call before its release, or else counts as late."""
        self.active: set[Recording] = set()
        self.owners: dict[int, Recording] = {}
        """By the id of each span of a call in flight."""
        self._strays: dict[int, tuple[ReadableSpan, Recording | None]] = {}
        """The open spans of no call in flight, each with the earlier call that it may be of."""
        self.late: list[LateTools] = []
        """One for each function that is being evaluated."""
        self._heard: deque[int] = deque(maxlen=50_000)
        """The latest spans that came directly. An exporter may send us each a second time."""
        self.inherited = ""
        """In a process that a function started: the span that its `TRACEPARENT` names."""
        self.parent: str | None = None
        """In a process that a function started: the address of the one that traces its calls."""
        self.before_relaying: Callable[[], None] | None = None
        self._relaying: dict[int, str | None] = {}
        """The call of each open span that the parent is told of."""

    def owner(self, span: int | None, given: context.Context | None) -> Recording | None:
        """A parent counts first, since a shared worker keeps the context that it started in."""
        named = (self.owners.get(span or 0), context.get_value(KEY, given), context.get_value(KEY))
        return next((one for one in named if isinstance(one, Recording)), None)

    def on_start(self, span: ReadableSpan, parent_context: context.Context | None = None) -> None:
        with self.lock:
            self._start(span, parent_context)

    def on_end(self, span: ReadableSpan) -> None:
        with self.lock:
            self._end(span)

    def _start(self, span: ReadableSpan, parent_context: context.Context | None) -> None:
        self._heard.append(_id(span))
        owner = self.owner(span.parent.span_id if span.parent else None, parent_context)
        if owner and owner in self.active:
            self.owners[_id(span)], owner.open[_id(span)] = owner, span
        elif self.parent and not self.active and (owner or not IN_A_CALL.get()):
            if first := self.before_relaying:
                self.before_relaying = None
                first()
            self._relaying[_id(span)] = owner.collected.id if owner else None
            self.relay(_id(span), _sent(span), ended=False)  # the process may be killed
        elif self.late and (owner or not IN_A_CALL.get()):  # an evaluator's spans are its own
            self._strays[_id(span)] = span, owner
            self._came_late(spans.read(_sent(span)), owner)  # the process may not live to its end

    def _end(self, span: ReadableSpan) -> None:
        if (id := _id(span)) in self._relaying:
            self.relay(id, _sent(span), ended=True)
            self._relaying.pop(id, None)
        elif (owner := self.owners.get(id)) and id in owner.open:
            owner.end(span)
        elif stray := self._strays.pop(id, None):
            read = spans.read(_sent(span))
            # It may be a step of any call that was in flight, so none of their traces is whole.
            possible = [one for one in self.active.copy() if one.began <= read.start]
            only_text = is_only_text(read)
            for recording in possible:
                recording.model_outside += only_text
                recording.outside += read.operation in KINDS and not only_text
            self._came_late(read, stray[1], possible)

    def _came_late(
        self, span: spans.Span, owner: Recording | None, possible: Sequence[Recording] = ()
    ) -> None:
        """Unless one of the `possible` calls accounts for it. One that fails is never graded."""
        for late in [owner.late] if owner else self.late.copy():
            late.add(span)
        for recording in possible if span.operation in KINDS else ():
            recording.strays.append(span.id)

    def give_up(self) -> None:
        """On the spans of no call that are still open."""
        for span, owner in self._strays.copy().values():
            self._came_late(spans.read(_sent(span)), owner)

    def relay(self, span: int, sent: Sent, *, ended: bool) -> None:
        if self.parent and span in self._relaying:
            sent = replace(sent, parent=sent.parent or self.inherited)
            relay.send(
                self.parent, msgspec.json.encode(_Relayed(self._relaying[span], sent, ended))
            )

    def take(self, message: bytes) -> None:
        one = msgspec.json.decode(message, type=_Relayed)
        if not one.sent.is_log:
            self._heard.append(int(one.sent.id, 16))
        with self.lock:
            self._take(one)

    def take_exported(self, arrived: list[Sent] | None) -> None:
        """`None` stands for a request that was refused."""
        if arrived is None:
            for recording in self.active.copy():
                recording.refused += 1
            return
        heard = set(self._heard.copy())
        for sent in sorted(arrived, key=lambda sent: sent.start):
            if int((sent.parent if sent.is_log else sent.id) or "0", 16) not in heard:
                with self.lock:
                    self._take(_Relayed(None, sent, ended=True, exported=True))

    def _take(self, one: _Relayed) -> None:
        """Without a call's context, a span is of the one call that was in flight all along."""
        sent, active = one.sent, self.active.copy()
        known = [
            *(r for r in active if sent.id in r.relayed or sent.parent in r.relayed),
            *(r for r in active if r is self.owners.get(int(sent.parent or "0", 16))),
            *(r for r in active if r.collected.id == one.call),
        ]
        if known:
            known[0].hear(one)
            return
        possible = [recording for recording in active if recording.began <= sent.start]
        if one.exported:  # its parent ends later, and so comes later
            possible = [r for r in possible if r.has_trace(sent.trace)] or possible
        read = spans.read(sent)
        if not possible:
            self._came_late(read, None)
        elif len(possible) == 1 and (one.exported or read.operation in KINDS):
            possible[0].hear(one)
        elif read.operation in KINDS:
            for recording in possible:
                recording.elsewhere += one.ended
            if one.ended:
                self._came_late(read, None, possible)

    def release(self, recording: Recording) -> None:
        with self.lock:
            self.active.discard(recording)
        for id in [id for id, owner in self.owners.copy().items() if owner is recording]:
            del self.owners[id]


class Logs(LogRecordProcessor):
    def __init__(self, calls: Spans) -> None:
        self._calls, self._order = calls, count()

    def on_emit(self, log_record: ReadWriteLogRecord) -> None:
        record = log_record.log_record
        name = record.event_name or (record.attributes or {}).get("event.name")
        span, calls = record.span_id or 0, self._calls
        owner = calls.owners.get(span)
        if not (isinstance(name, str) and name in EVENTS and (owner or calls.parent)):
            return
        attributes, body = _plain(record.attributes or {}), _plain(record.body)
        at = next(self._order)  # only their order matters
        sent = spans.logged("", f"{span:016x}", name, at, attributes, body)
        calls.relay(span, sent, ended=True)
        if owner and len(owner.logs) < 10 * MOST_SPANS:
            owner.logs.append(sent)

    def shutdown(self, *_: Any, **__: Any) -> None:
        pass

    def force_flush(self, *_: Any, **__: Any) -> bool:
        return True


def _id(span: ReadableSpan) -> int:
    return int(span.context.span_id)


def _sent(span: ReadableSpan) -> Sent:
    events = [(one.name, _plain(one.attributes or {})) for one in span.events if one.name in EVENTS]
    attributes = spans.with_events(_plain(span.attributes or {}), events)
    failed = span.status.status_code is StatusCode.ERROR
    error = spans.error_of(failed, _plain(span.status.description), attributes)
    return Sent(
        "",
        f"{_id(span):016x}",
        f"{span.parent.span_id:016x}" if span.parent else "",
        True,
        str(_plain(span.name)),
        span.start_time or 0,
        span.end_time or time.time_ns(),
        error if span.end_time else "It had not finished when the call ended.",
        attributes,
        {},
        span.dropped_attributes > 0,
    )


def _plain(value: Any, depth: int = 0) -> Any:
    """What JSON can hold, or a stray character in a span would fail its case."""
    if isinstance(value, str):
        return str.encode(value, errors="replace").decode()
    if isinstance(value, bytes) or depth > DEEPEST:
        return None
    if isinstance(value, Mapping):
        return {str(_plain(key)): _plain(item, depth + 1) for key, item in dict(value).items()}
    if isinstance(value, Sequence):
        return [_plain(item, depth + 1) for item in value]
    return next((kind(value) for kind in (bool, int, float) if isinstance(value, kind)), None)

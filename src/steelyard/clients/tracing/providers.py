"""Adds our processors to the application's providers, beside its own, or sets providers up."""

import asyncio
import atexit
import gc
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Lock, RLock
from typing import Any
from weakref import WeakKeyDictionary, WeakSet, finalize

from opentelemetry import context, logs, trace
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, DEFAULT_ON

from steelyard.clients.python.calls import LocalFunction
from steelyard.clients.tracing import environment, relay
from steelyard.clients.tracing.late import Background, LateTools
from steelyard.clients.tracing.processors import KEY, Logs, Recording, Spans
from steelyard.clients.tracing.receiver import Receiver
from steelyard.formats.traces.spans import MOST_ATTRIBUTES


class _Listener:
    def __init__(self) -> None:
        self.spans = Spans()
        self.samples = False
        """A provider keeps only some traces."""
        self._logs, self._joined, self._lock = Logs(self.spans), WeakSet[Any](), Lock()
        self._own: TracerProvider | None = None
        self._listening = False
        self._receiver: Receiver | None = None
        self._variables: environment.Temporary | None = None
        self._watching = RLock()

    def watch(self, late: LateTools) -> None:
        """From now on, the processes that this one starts send it their spans."""
        with self._watching:
            self.spans.late.append(late)
            if not self._variables:
                self._variables = environment.Temporary(self._listen())

    def unwatch(self, late: LateTools) -> None:
        with self._watching:
            if late in self.spans.late:
                self.spans.late.remove(late)
            if self._variables and not self.spans.late:
                self._variables.restore()
                self._variables = None

    def _listen(self) -> dict[str, str]:
        address = relay.address()
        if not self._listening:
            self._listening = True
            with suppress(OSError):  # with no temporary folder, multiprocessing has little to use
                relay.listen(self.spans.take)
                os.register_at_fork(after_in_child=lambda: self.become_child(address))
        variables = environment.relaying_to(address)
        if environment.has_own_endpoint(os.environ):
            return variables
        if not self._receiver:
            self._receiver = Receiver(("127.0.0.1", 0))
            self._receiver.calls[environment.CHILDREN] = self.spans.take_exported
        return variables | environment.exporting_to(self._receiver.port, environment.CHILDREN)

    def become_child(self, parent: str) -> None:
        self._lock, self._watching, self._listening = Lock(), RLock(), False
        self._receiver = self._variables = None
        self.spans.late.clear()
        self.spans.parent, self.spans.lock = parent, RLock()
        self.spans.active.clear()

    def start(self) -> None:
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            limits = SpanLimits(max_span_attributes=MOST_ATTRIBUTES)
            self._own = TracerProvider(ALWAYS_ON, shutdown_on_exit=False, span_limits=limits)
            trace.set_tracer_provider(self._own)
        self._join()
        if not any(isinstance(provider, LoggerProvider) for provider in self._joined):
            logs.set_logger_provider(own := LoggerProvider(shutdown_on_exit=False))
            own.add_log_record_processor(self._logs)
            self._joined.add(own)

    def start_in_child(self) -> None:
        """Before the program's own modules, which may then set up providers too."""
        self.start()
        self.spans.before_relaying = self.catch_up
        self.spans.inherited = "".join(os.environ.get("TRACEPARENT", "").split("-")[2:3])
        if self._own:  # it may be given the program's exporters
            atexit.register(self._own.force_flush)
        # The API's one warning is that a provider found the global place taken: by ours.
        (logger := logging.getLogger(trace.__name__)).setLevel(logging.WARNING)
        logger.addFilter(self._was_refused)

    def _was_refused(self, _: logging.LogRecord) -> bool:
        self.catch_up()
        return False

    def catch_up(self) -> None:
        """With the providers that the application made during its first call."""
        for provider in self._join():
            if not isinstance(provider, TracerProvider):
                continue
            recordings = self.spans.active.copy()
            for recording in recordings:
                recording.set_up_late = True
            # Ours took the global place that it was meant for, so ours feeds its exporters.
            exporters = getattr(provider.get_tracer(__name__), "span_processor", None)
            if self._own and exporters:
                self._own.add_span_processor(exporters)
                for span in [span for recording in recordings for span in recording.ended]:
                    exporters.on_end(span)

    def _join(self) -> list[Any]:
        """An instrumentor may be given a provider that is not the global one, and the SDK keeps no
        list of those. Every instance refers to its class, so the garbage collector knows them.
        """
        classes: list[type] = [TracerProvider, LoggerProvider]
        for known in classes:
            classes += known.__subclasses__()
        with self._lock:
            found = [one for one in gc.get_referrers(*classes) if type(one) in classes]
            found += [p for p in [trace.get_tracer_provider()] if type(p) in classes]
            new = [one for one in dict.fromkeys(found) if one not in self._joined]
            for provider in new:
                self._joined.add(provider)
                if isinstance(provider, TracerProvider):
                    provider.add_span_processor(self.spans)
                    self.samples |= provider.sampler not in (ALWAYS_ON, DEFAULT_ON)
                else:
                    provider.add_log_record_processor(self._logs)
        return new


class _Watch:
    """What the calls of one function leave behind."""

    def __init__(self, function: LocalFunction) -> None:
        _listener.start()
        _listener.watch(late := LateTools(function.note))
        self.late, self.end = late, finalize(function, _listener.unwatch, late)
        self.background = Background(function.loop or asyncio.get_running_loop())


_listener, _caught_up = _Listener(), WeakSet[object]()
_watches = WeakKeyDictionary[LocalFunction, _Watch]()


async def wait_for_late_tools(function: LocalFunction) -> None:
    if watch := _watches.get(function):
        await watch.background.ended()
        _listener.spans.give_up()


def clear(spans: list[str], reported: set[str] | None) -> None:
    """Spans that a call has accounted for are the late work of no function."""
    for late in _listener.spans.late.copy():
        late.clear(spans, reported)


def unwatch(function: LocalFunction) -> None:
    if watch := _watches.pop(function, None):
        watch.end()


@contextmanager
def recording(function: LocalFunction, input: Any) -> Iterator[Recording]:
    """The spans that are started in this context, or under one of those."""
    if not (watch := _watches.get(function)):
        watch = _watches[function] = _Watch(function)
    recorded = Recording(watch.late, input)
    inside = context.set_value(KEY, recorded)
    # Only then, since the application's own backend shows a trace whose parent never comes badly.
    if _listener.samples:
        ids = int(recorded.collected.id, 16), int(recorded.collected.root, 16)
        sampled = trace.SpanContext(*ids, True, trace.TraceFlags(trace.TraceFlags.SAMPLED))
        inside = trace.set_span_in_context(trace.NonRecordingSpan(sampled), inside)
    _listener.spans.active.add(recorded)
    token = context.attach(inside)
    try:
        yield recorded
    finally:
        context.detach(token)
        _listener.spans.release(recorded)


def report_to(parent: str) -> None:
    """In a process that a function started. Its modules may set up providers only after this."""
    _listener.become_child(parent)
    if not _watches:
        _listener.start_in_child()


def catch_up(function: object) -> None:
    """Call it when a call has ended, before its trace is read."""
    if function not in _caught_up:
        _caught_up.add(function)
        _listener.catch_up()

"""Adds our processors to the application's providers, beside its own, or sets providers up."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Lock
from typing import Any
from weakref import WeakSet

from opentelemetry import context, logs, trace
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, DEFAULT_ON

from steelyard.clients.tracing import relay
from steelyard.clients.tracing.processors import KEY, Logs, Recording, Spans
from steelyard.formats.traces.spans import MOST_ATTRIBUTES


class _Listener:
    def __init__(self) -> None:
        self.spans = Spans()
        self.samples = False
        """A provider keeps only some traces."""
        self._logs, self._joined, self._lock = Logs(self.spans), WeakSet[Any](), Lock()
        self._own: TracerProvider | None = None

        self._listening = False

    def listen(self) -> None:
        """For the spans of the processes that this one starts."""
        if self._listening:
            return
        self._listening, address = True, relay.address()
        with suppress(OSError):  # with no temporary folder, multiprocessing has little to work with
            relay.listen(self.spans.take)
            os.register_at_fork(after_in_child=lambda: self.become_child(address))

    def become_child(self, parent: str) -> None:
        self._lock, self._listening = Lock(), False
        self.spans.parent = parent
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


_listener, _started, _caught_up = _Listener(), WeakSet[object](), WeakSet[object]()


@contextmanager
def recording(function: object) -> Iterator[Recording]:
    """The spans that are started in this context, or under one of those."""
    if function not in _started:
        _started.add(function)
        _listener.start()
    _listener.listen()
    recorded = Recording()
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
    if not _started:
        _listener.start()
        _listener.spans.before_relaying = _listener.catch_up


def catch_up(function: object) -> None:
    """Call it when a call has ended, before its trace is read."""
    if function not in _caught_up:
        _caught_up.add(function)
        _listener.catch_up()

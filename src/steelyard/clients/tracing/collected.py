"""The spans of one call, within the limits of a trace."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from steelyard.clients.tracing.prices import list_price
from steelyard.core.values import Trace, TraceGap
from steelyard.formats.traces import gaps
from steelyard.formats.traces.dialects import TOOL
from steelyard.formats.traces.mending import mended
from steelyard.formats.traces.spans import LOG, MOST_BYTES, MOST_SPANS, Sent, Span, read
from steelyard.formats.traces.steps import KINDS, answered_calls, trace_of


class Collected:
    def __init__(self, input: Any = None) -> None:
        self.history = answered_calls(input)
        self.id, self.root = os.urandom(16).hex(), os.urandom(8).hex()
        """Of the trace, and of the span that the call stands for."""
        self.spans: dict[str, Span] = {}
        self.dropped = 0
        self._size = 0

    @property
    def traceparent(self) -> str:
        return f"00-{self.id}-{self.root}-01"

    def add(self, sent: Sent) -> None:
        if sent.id in self.spans:  # an exporter tried again
            return
        size = len(msgspec.json.encode(span := read(sent)))
        if len(self.spans) >= MOST_SPANS or self._size + size > MOST_BYTES:
            self.dropped += 1
        else:
            self.spans[sent.id] = span
            self._size += size

    def orphans(self) -> int:
        known = {"", self.root, *self.spans}
        # A log record whose span is missing stands for a step that would be left out.
        return sum(span.parent not in known for span in self.spans.values())

    def is_about_ai(self) -> bool:
        return any(span.operation in KINDS for span in self.spans.values())

    def only_requested(self, trace: Trace | None) -> Counter[str]:
        """The calls of tools that the trace shows, and that have no span."""
        names = [step.name for step in trace.steps if step.kind == "tool"] if trace else []
        own = [span.content for span in self.spans.values() if span.operation == TOOL]
        if len(names) <= len(own):
            return Counter()
        return Counter(names) - Counter(one.tool or one.name for one in own)

    def trace(self, lacking: Sequence[TraceGap] = ()) -> Trace | None:
        """None where there is nothing to tell."""
        lacking = [*lacking, *gaps.too_large(self.dropped)]
        if not (self.spans or lacking):
            return None
        trace = trace_of(mended(self.spans.values()), list_price, lacking, self.history)
        if lacking or self.is_about_ai():
            return trace
        others = sum(span.operation != LOG for span in self.spans.values())
        return replace(trace, complete=False, gaps=gaps.not_about_ai(others))

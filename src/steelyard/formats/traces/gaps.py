"""What a trace can lack, and the setting that cures each. A count of 0 gives no gap."""

from collections.abc import Callable
from typing import Literal

from steelyard.core.values import TraceGap
from steelyard.formats.traces.dialects import ANY_TOOL
from steelyard.formats.traces.spans import MOST_BYTES, MOST_SPANS

_Gap = Callable[[int], list[TraceGap]]


def _gap(kind: Literal["missing", "dropped", "no_text"], reason: str, fix: str) -> _Gap:
    return lambda count: [TraceGap(kind, count, reason, fix)] if count else []


no_text = _gap(
    "no_text",
    "Spans have no messages, arguments or passages that can be read.",
    "Have the instrumentor record content, uncut:"
    " OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY, TRACELOOP_TRACE_CONTENT=true,"
    " no OPENINFERENCE_HIDE_ variable, and no OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT.",
)
cut = _gap(
    "no_text",
    "Spans lost their text to the SDK's limit on attributes.",
    "Set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000 for the application.",
)
too_large = _gap(
    "dropped",
    f"Spans were beyond a trace's limit of {MOST_SPANS:,} spans or {MOST_BYTES >> 20} MB.",
    "Turn off the instrumentation of what is not about AI, such as database queries.",
)
no_parent = _gap(
    "missing",
    "Spans arrived whose parent never did.",
    "Have every service export all its spans, and flush them before it exits.",
)
left_out = _gap(
    "missing",
    "A conversation shows calls of tools of which no span arrived, nor of the model's request.",
    "Look in the application's log for spans that its exporter dropped, and raise"
    " OTEL_BSP_MAX_QUEUE_SIZE. If your own code writes such calls, give each an execute_tool span.",
)
unfinished = _gap(
    "missing",
    "Spans were still open when the call ended.",
    "Have the function wait for its tasks, and read its streams to their end.",
)
outside = _gap(
    "missing",
    "Spans were made during the call that belong to no trial, as in a thread pool.",
    "Run such work with contextvars.copy_context().run, or install and enable"
    " opentelemetry-instrumentation-threading.",
)
model_outside = _gap(
    "missing",
    "A model was asked during the call, for no trial and about no tool, as in background work.",
    "If it is part of the answer, run it with contextvars.copy_context().run. If an earlier call"
    " left it running, have that call wait.",
)
other_process = _gap(
    "missing",
    "Spans were made in another process, which could have been working for any trial in flight.",
    "Pass the OpenTelemetry context with each job, as opentelemetry.propagate does, or set"
    " concurrency: 1.",
)
set_up_late = _gap(
    "missing",
    "Tracing was set up during the call, too late to be recorded.",
    "Import the framework and set up tracing when the module is imported.",
)
silent_turn = _gap(
    "missing",
    "Turns of the conversation made no spans.",
    "Give each turn a span, with gen_ai.operation.name set to invoke_agent.",
)
not_about_ai = _gap(
    "dropped",
    "Spans were in a trace with no call of a model, tool, retriever or agent.",
    "If there should be one, add an instrumentor for the model's SDK or the framework.",
)
never_came = _gap(
    "missing",
    "No span arrived.",
    "Have the application export OTLP over HTTP, to the address in `traces.listen` if it is a"
    " service, or raise `traces.wait`.",
)
other_trace = _gap(
    "missing",
    "Spans arrived, but none of this call.",
    "Have the service continue the trace in the request's traceparent header, as its web"
    " framework's instrumentor does, or raise `traces.wait`.",
)
refused = _gap(
    "dropped",
    "Exports of spans were refused, as too large, unreadable, broken off or in gRPC.",
    "Set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf and OTEL_BSP_MAX_EXPORT_BATCH_SIZE=64.",
)


def unrecorded_tool(name: str) -> TraceGap:
    tool = "an MCP server's tools" if name == ANY_TOOL else name
    reason = f"The provider runs {tool} itself, and the instrumentor may leave out such calls."
    return TraceGap(
        "no_text", 1, reason, "Return the reply's calls in Output(tool_calls=...).", name
    )

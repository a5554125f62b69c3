"""Puts a trace's spans in order: one span for each call, with all that is known of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from steelyard.formats.traces.dialects import AGENT, TOOL
from steelyard.formats.traces.messages import Message
from steelyard.formats.traces.spans import ANSWERS, LOG, Content, Span

_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cost")


def mended(arrived: Iterable[Span]) -> list[Span]:
    """Copies, in the order in which they started. The order of arrival does not matter."""
    copies = [replace(span, content=replace(span.content)) for span in arrived]
    spans = {span.id: span for span in copies if span.operation != LOG}
    _add_logs(spans, sorted((s for s in copies if s.operation == LOG), key=lambda s: s.start))
    ordered = sorted(spans.values(), key=lambda span: (span.start, -span.end, span.id))
    _merge_repeats(ordered, spans)
    _continue_conversations([span for span in ordered if span.operation in ANSWERS])
    return ordered


def ancestors(span: Span, spans: Mapping[str, Span]) -> Iterator[Span]:
    seen = {span.id}
    while span.parent in spans and span.parent not in seen:
        seen.add(span.parent)
        yield (span := spans[span.parent])


def calls_in(message: Message | None) -> list[Message]:
    return message.get("tool_calls", []) if message else []


def _add_logs(spans: Mapping[str, Span], logs: list[Span]) -> None:
    told = {id for id, span in spans.items() if _has_text(span.content.input)}
    for log in logs:
        if span := spans.get(log.parent):
            if span.id not in told and log.content.input:
                span.content.input = [*(span.content.input or ()), *log.content.input]
            span.content.output = span.content.output or log.content.output


def _has_text(messages: list[Message] | None) -> bool:
    return any(message["content"] is not None for message in messages or ())


def _merge_repeats(ordered: list[Span], spans: Mapping[str, Span]) -> None:
    """A framework, an instrumentor and an SDK may each make a span of the same call."""
    inside, latest = defaultdict[str, list[Span]](list), dict[str, Span]()
    for span in (span for span in ordered if span.operation in (*ANSWERS, TOOL)):
        outer = next((one for one in ancestors(span, spans) if one.operation), None)
        if span.operation == TOOL:
            if outer and outer.operation == TOOL and _is_same_tool_call(outer, span):
                inside[outer.id].append(span)
            continue
        if not (outer and outer.operation in ANSWERS):
            outer = latest.get(span.response)
            if outer and (outer.end < span.start or outer.content.name == span.content.name):
                outer = None  # a stand-in for a model may give every reply the same id
        if outer:
            inside[outer.id].append(span)
        if span.response:
            latest[span.response] = span
    for outer in (span for span in reversed(ordered) if span.id in inside):
        _merge(outer, inside[outer.id])


def _is_same_tool_call(outer: Span, inner: Span) -> bool:
    one, other = outer.content, inner.content
    same_name = (one.tool or one.name) == (other.tool or other.name)
    return same_name and (
        one.arguments == other.arguments or not (one.arguments and other.arguments)
    )


def _merge(outer: Span, inner: list[Span]) -> None:
    if len(inner) > 1 and (outer.operation == TOOL or any(one.content.output for one in inner)):
        outer.operation = TOOL if outer.operation == TOOL else AGENT
        return
    for name in _COUNTS:
        if counts := [count for one in inner if (count := getattr(one, name)) is not None]:
            setattr(outer, name, sum(counts))
    last = inner[-1]
    outer.models, outer.response = outer.models or last.models, outer.response or last.response
    outer.previous, outer.final = outer.previous or last.previous, outer.final or last.final
    if len(calls_in(last.content.output)) > len(calls_in(outer.content.output)):
        outer.content.output = last.content.output  # the outer one leaves out a provider's calls
    for name in ("input", "output", "arguments", "result"):
        if getattr(outer.content, name) is None:
            setattr(outer.content, name, getattr(last.content, name))
    for one in inner:
        one.operation, one.cut = "", False
        one.unrecorded = () if outer.records_hosted else one.unrecorded
        one.content = Content(one.content.name, one.content.error, one.content.attributes)


def _continue_conversations(calls: list[Span]) -> None:
    """With `previous_response_id`, a request holds only what is new."""
    by_response, by_call = dict[str, Span](), dict[str, Span]()
    for span in calls:
        asked = span.content.input or []
        system = [one for one in asked if one["role"] == "system"]
        new = [one for one in asked if one["role"] != "system"]
        earlier = by_response.get(span.previous)
        if new and not earlier:
            earlier = by_call.get(new[0].get("tool_call_id") or "")
        if new and earlier and earlier.content.input and earlier.content.output:
            history = [m for m in earlier.content.input if not (system and m["role"] == "system")]
            span.content.input = [*system, *history, earlier.content.output, *new]
        if span.response:
            by_response[span.response] = span
        by_call |= {call["id"]: span for call in calls_in(span.content.output) if call["id"]}

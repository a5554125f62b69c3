"""From a trace's mended spans to its steps, and to what it lacks."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from steelyard.core.values import Step, StepKind, Trace, TraceGap, Usage, as_text
from steelyard.formats.traces import gaps
from steelyard.formats.traces.dialects import ANY_TOOL, EMBEDDINGS, RETRIEVAL, TOOL
from steelyard.formats.traces.mending import calls_in, mended
from steelyard.formats.traces.messages import Message, chat_messages, structured
from steelyard.formats.traces.parts import MCP_SERVER
from steelyard.formats.traces.spans import AGENTS, ANSWERS, Content, Span

Pricing = Callable[[Span], float | None]
"""What a call cost, if that is known."""
Calls = Sequence[Message]

KINDS: dict[str, StepKind] = {
    **dict.fromkeys(AGENTS, "agent"),
    **dict.fromkeys(ANSWERS, "model"),
    TOOL: "tool",
    RETRIEVAL: "retrieval",
}
STRUCTURED_ANSWER = "final_result"
"""The tool through which pydantic-ai has a model give an object. Nothing is called."""


def trace_of(
    spans: Sequence[Span], price: Pricing, lacking: Sequence[TraceGap] = (), history: Calls = ()
) -> Trace:
    """`lacking` is what never reached the reader, which makes the trace incomplete.

    The calls in `history` were made before the application was asked.
    """
    return trace_with_spans(spans, price, lacking, history)[0]


def answered_calls(input: Any) -> Calls:
    """Those that a case's messages hold with their results, after the user last spoke."""
    given = input.get("messages") if isinstance(input, dict) else input
    told = (chat_messages(given) or []) if isinstance(given, list) else []
    results = _results(told)
    return [call for call in _calls_since_user(told) if call["id"] in results]


def trace_with_spans(
    spans: Sequence[Span], price: Pricing, lacking: Sequence[TraceGap], history: Calls = ()
) -> tuple[Trace, list[Span]]:
    """The trace, and the span behind each of its steps."""
    every = _parents_first(_with_requested_tools(spans, history))
    places = {span.id: place for place, span in enumerate(every)}
    first, billed = min((s.start for s in every), default=0), {s.id for s in _billed(spans)}
    steps = []
    for place, span in enumerate(every):
        parent = places.get(span.parent, place)
        usage = _usage(span, price) if span.id in billed else None
        step = _step(span, first)
        steps.append(replace(step, parent=parent if parent < place else None, usage=usage))
    textless = [span for span in spans if _lacks_text(span)]
    cut = sum(span.cut for span in textless)
    found = [*lacking, *gaps.cut(cut), *gaps.no_text(len(textless) - cut)]
    unrecorded = {name for span in spans for name in span.unrecorded}
    if any(s.kind == "tool" and s.name.startswith(f"{MCP_SERVER}:") and not s.input for s in steps):
        unrecorded.add(ANY_TOOL)  # only the arguments would name the tool
    found += map(gaps.unrecorded_tool, sorted(unrecorded))
    # Each reply that cannot be read may have asked for a tool, which only its span would show.
    unread = [s for s in textless if s.operation in ANSWERS and not (s.final or _has_answer(s))]
    tools = sum(span.operation == TOOL for span in spans)
    hidden = bool(unread) and tools < max(1, len(unread) - 1)
    return Trace(steps, not (lacking or hidden), found), every


def unseen_calls(arrived: Iterable[Span], history: Calls) -> int:
    """Calls of tools that only a later request's history shows. Their batch may have held more."""
    spans = mended(arrived)
    models = [span for span in spans if span.operation in ANSWERS and not span.failed]
    if not all(map(_has_answer, models)):  # one that cannot be read may have asked for them
        return 0
    tools = {span.content.tool or span.content.name for span in spans if span.operation == TOOL}
    tools |= {call["function"]["name"] for span in models for call in calls_in(span.content.output)}
    told = (c for span in models for c in _calls_since_user(span.content.input or [], history))
    return len({call["function"]["name"] for call in told} - tools)


def is_only_text(span: Span) -> bool:
    """A call of a model whose record shows that no tool had a part in it."""
    if span.operation not in ANSWERS or span.failed or span.unrecorded or _lacks_text(span):
        return False
    told = [*(span.content.input or ()), span.content.output or {}]
    return _has_answer(span) and not any(calls_in(one) or one["role"] == "tool" for one in told)


def total_usage(trace: Trace) -> Usage:
    return Usage.total(step.usage for step in trace.steps if step.usage)


def _step(span: Span, first: int) -> Step:
    content, kind = span.content, KINDS.get(span.operation, "other")
    name, given, made = content.name, content.arguments, content.result
    if kind == "tool":
        name = content.tool or name
    elif kind == "retrieval":
        made = content.documents
    else:
        name = span.models[-1] if kind == "model" and span.models else name
        given, made = content.input, content.output and [content.output]
    start, seconds = (span.start - first) / 1e9, (span.end - span.start) / 1e9
    error = (content.error or "error") if span.failed else None
    return Step(kind, name, None, start, seconds, given, made, error)


def _parents_first(spans: list[Span]) -> list[Span]:
    """By their start, but a child whose clock is behind still follows its parent.

    JavaScript's clock counts milliseconds, so of two that start together the shorter is first.
    """
    ids, done, waiting = (
        {s.id for s in spans},
        dict[str, Span](),
        defaultdict[str, list[Span]](list),
    )
    for span in sorted(spans, key=lambda span: (span.start, span.end)):
        if span.parent in ids and span.parent not in done:
            waiting[span.parent].append(span)
            continue
        ready = deque([span])
        while ready:
            one = ready.popleft()
            done[one.id] = one
            ready += waiting.pop(one.id, ())
    return [*done.values(), *(span for circle in waiting.values() for span in circle)]


def _billed(spans: Sequence[Span]) -> list[Span]:
    """The spans to count tokens from. An agent's span repeats those of its children."""
    calls = [span for span in spans if span.operation in (*ANSWERS, EMBEDDINGS)]
    # A request that was refused and tried again used none.
    calls = [span for span in calls if not span.failed or span.input_tokens is not None] or calls
    return calls or [span for span in spans if span.operation in AGENTS][:1]


def _usage(span: Span, price: Pricing) -> Usage:
    if span.operation == EMBEDDINGS:
        span = replace(span, output_tokens=span.output_tokens or 0)
    cost = price(span) if span.cost is None else span.cost
    return Usage(None, span.input_tokens, span.output_tokens, cost)


def _has_answer(span: Span) -> bool:
    return bool(span.content.output) and (span.content.output or {})["content"] is not None


def _lacks_text(span: Span) -> bool:
    content = span.content
    if span.failed or span.emptied:
        return False
    if span.operation in ANSWERS:
        asked = [one["content"] for one in content.input or () if one["role"] == "user"]
        return not (_has_answer(span) and content.input and None not in asked)
    if span.operation == RETRIEVAL:
        return content.documents is None
    return span.operation == TOOL and content.arguments is None and content.result is None


def _with_requested_tools(spans: Sequence[Span], history: Calls) -> list[Span]:
    """A call that a model asked for completes the tool's span, or stands in for a missing one."""
    every = {span.id: span for span in spans}
    unpaired = defaultdict[str, list[Span]](list)
    for span in (span for span in spans if span.operation == TOOL):
        unpaired[span.content.tool or span.content.name].append(span)
    for number, (asker, call, answer, time) in enumerate(_requests(spans, history)):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        result = structured(answer["content"]) if answer else None
        if own := _best(unpaired[name], call):
            unpaired[name].remove(own)
            content = replace(own.content)
            # Some frameworks record a lone argument without its name.
            if arguments is not None and not isinstance(content.arguments, dict):
                content.arguments = arguments
            content.result = result if content.result is None else content.result
            every[own.id] = replace(own, content=content)
        elif not name.startswith(STRUCTURED_ANSWER):
            failed = bool(answer and answer.get("is_error"))
            content = Content(name, as_text(result) * failed, arguments=arguments, result=result)
            parent = asker.id if asker.operation in AGENTS else asker.parent
            id = f"request {number}"
            every[id] = Span(id, parent, True, time, time, failed, asker.service, TOOL, content)
    return list(every.values())


def _best(candidates: list[Span], call: Message) -> Span | None:
    def likeness(span: Span) -> tuple[bool, bool]:
        return span.call == call["id"], span.content.arguments == call["function"]["arguments"]

    return max(candidates, key=likeness, default=None)


def _requests(
    spans: Sequence[Span], history: Calls
) -> Iterator[tuple[Span, Message, Message | None, int]]:
    """Each call that a model asked for: the span, the call, the message with its result, and when.

    Those before the user last spoke are history, and belong to an earlier request.
    """
    models = [span for span in spans if span.operation in ANSWERS]
    results, seen = dict[Any, Message](), set[Any]()
    found = []
    for span in reversed(models):  # so that a reused id gets the result that came next
        for call in reversed(calls_in(span.content.output)):
            found.append((span, call, results.get(call["id"]), span.end))
            seen.add(call["id"] or call["function"]["name"])
        results |= _results(span.content.input or ())
    yield from reversed(found)
    for span in models[-1:] or [span for span in spans if span.operation in AGENTS][:1]:
        told = [*(span.content.input or ()), *filter(None, [span.content.output])]
        results = _results(told)
        for call in _calls_since_user(told, history):
            if (call["id"] or call["function"]["name"]) not in seen:
                yield span, call, results.get(call["id"]), span.start


def _calls_since_user(told: Sequence[Message], history: Calls = ()) -> list[Message]:
    spoke = max((n for n, one in enumerate(told) if one["role"] == "user"), default=0)
    calls = [call for message in told[spoke:] for call in calls_in(message)]
    return calls[len(history) :] if calls[: len(history)] == list(history) else calls


def _results(messages: Sequence[Message]) -> dict[Any, Message]:
    return {one["tool_call_id"]: one for one in messages if one.get("tool_call_id")}

"""What evaluators read from a trace: the conversation, the tool calls and the passages."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import asdict, replace

from steelyard.core.values import Output, Step, ToolCall, Trace, Usage
from steelyard.formats.traces import gaps
from steelyard.formats.traces.messages import Message
from steelyard.formats.traces.steps import total_usage


def with_trace(output: Output, trace: Trace | None) -> Output:
    """And with its tokens and cost, where the application stated none."""
    if trace is None or output.trace is not None:
        return output
    if trace.gaps and (output.messages is not None or output.tool_calls is not None):
        trace = replace(trace, gaps=[gap for gap in trace.gaps if not gap.tool])
    return replace(output, trace=trace, usage=with_tokens(output.usage, trace))


def with_tokens(usage: Usage | None, trace: Trace) -> Usage | None:
    if lost_spans(trace):  # a part would pass for the whole
        return usage
    stated = {key: value for key, value in asdict(usage or Usage()).items() if value is not None}
    return replace(total_usage(trace), **stated)


def with_evidence(output: Output) -> Output:
    """What the application returned itself stands. What the trace cannot prove stays `None`."""
    if (trace := output.trace) is None:
        return output
    if output.context is None:
        output = replace(output, context=passages(trace))
    if output.messages is None and output.tool_calls is None:
        calls = tool_calls(trace)
        whole = calls is not None and trace.complete
        messages = _conversation(trace, output.text) if whole else None
        output = replace(output, messages=messages, tool_calls=calls)
    return output


def shows_every_call(trace: Trace) -> bool:
    """Of a tool. It may lack a model's reply that is known to have asked for none."""
    reasons = {gap.reason for gap in trace.gaps}
    return trace.complete or reasons == {gap.reason for gap in gaps.model_outside(1)}


def is_about_ai(trace: Trace) -> bool:
    """False for spans of other things only, such as queries, which are as good as no trace."""
    reasons = {gap.reason for gap in trace.gaps}
    is_other = all(step.kind == "other" for step in trace.steps)
    return not (is_other and reasons == {gap.reason for gap in gaps.not_about_ai(1)})


def lost_spans(trace: Trace) -> bool:
    """As opposed to lacking only their text."""
    return any(gap.kind != "no_text" for gap in trace.gaps)


def tool_calls(trace: Trace) -> list[ToolCall] | None:
    """Only a trace that shows what a model did can prove that no tool was called."""
    tools = [step for step in trace.steps if step.kind == "tool"]
    if not (shows_every_call(trace) and (tools or any(s.kind == "model" for s in trace.steps))):
        return None
    return [ToolCall(step.name, step.input, None, step.output, step.error) for step in tools]


def unreported(trace: Trace | None, reported: Iterable[ToolCall]) -> list[ToolCall]:
    """The calls that a trace shows beyond those that the application reported itself."""
    left, found = Counter(call.name for call in reported), []
    for step in trace.steps if trace else ():
        if step.kind == "tool":
            left[step.name] -= 1
            if left[step.name] < 0:
                found.append(ToolCall(step.name, step.input, None, step.output, step.error))
    return found


def passages(trace: Trace) -> list[Any] | None:
    """A retriever inside another gives only candidates, so its passages are left out."""
    searches, inner = [], set[int | None]()
    for place, step in enumerate(trace.steps):
        if step.kind == "retrieval" and step.parent not in inner:
            searches.append([] if step.error and step.output is None else step.output)
        if step.kind == "retrieval" or step.parent in inner:
            inner.add(place)
    if not searches or None in searches or lost_spans(trace):
        return None
    return [passage for found in searches for passage in found]


def _conversation(trace: Trace, answer: str) -> list[Message] | None:
    """That of the call which gave the answer, since a guardrail may be asked after it."""
    calls = [step for step in trace.steps if step.kind == "model"]
    calls.sort(key=lambda step: step.start + step.seconds, reverse=True)
    giving = (step for step in calls if step.output and step.output[-1].get("content") == answer)
    step = next(giving, calls[0] if calls else None)
    if not (step and step.input and step.output):
        return None
    messages = [*step.input, *step.output]
    return (
        None
        if any(m.get("content") is None and m["role"] != "tool" for m in messages)
        else messages
    )


def joined(traces: Sequence[Trace | None]) -> Trace | None:
    """The turns of a conversation, one after another."""
    known = [trace for trace in traces if trace]
    if not known:
        return None
    steps: list[Step] = []
    for trace in known:
        before, clock = len(steps), max((one.start + one.seconds for one in steps), default=0.0)
        for step in trace.steps:
            parent = None if step.parent is None else step.parent + before
            steps.append(replace(step, parent=parent, start=step.start + clock))
    silent = gaps.silent_turn(len(traces) - len(known))
    lacking = {gap.reason: replace(gap, count=0) for trace in known for gap in trace.gaps}
    for gap in (gap for trace in known for gap in trace.gaps):
        lacking[gap.reason] = replace(gap, count=lacking[gap.reason].count + gap.count)
    complete = not silent and all(trace.complete for trace in known)
    return Trace(steps, complete, [*lacking.values(), *silent])

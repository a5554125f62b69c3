"""Parses an agent's trace: the tool calls in its messages, and the result of each."""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import UNSET, Struct
from msgspec.structs import replace

from steelyard.clients.models.replies import field, hosted_calls, legacy_calls, read_tool_call
from steelyard.core.errors import CallError
from steelyard.core.values import CALLS_HIDDEN, Output, ToolCall, as_text, excerpt
from steelyard.formats.traces.messages import chat_messages, hosted_tool, listed
from steelyard.formats.traces.parts import CALLS, NAMELESS, NO_CALL, REASONING, is_result

Message = dict[str, Any]

_REASONING = (*REASONING, "reasoning_content", "reasoning_details", "thinking_blocks")
_TOOL_ROLES = ("tool", "function")


class Step(Struct, gc=False):
    call: ToolCall
    result: Any = UNSET
    failed: bool = False
    """The trace marks the result as an error."""


def as_chat(messages: list[Any]) -> list[Any]:
    """pydantic-ai's own messages become those of a chat API. Any other stays as it is."""
    found: list[Any] = []
    for message in messages:
        is_own = field(message, "kind") in ("request", "response") and "parts" in message
        found += (chat_messages([message]) or []) if is_own else [message]
    return found


def without_reasoning(messages: list[Message]) -> list[Message]:
    def cleaned(message: Message) -> Message:
        kept = {key: value for key, value in message.items() if key not in _REASONING}
        if isinstance(blocks := kept.get("content"), list):
            kept["content"] = [part for part in blocks if field(part, "type") not in _REASONING]
        return kept

    return [
        cleaned(message) for message in as_chat(messages) if message.get("type") not in _REASONING
    ]


def steps_in(messages: list[Any]) -> list[Step]:
    """Raises `TypeError` rather than miss a call that is written in some other way."""
    steps: list[Step] = []
    # Real agents reuse ids, so a result goes to the oldest call that still waits for one.
    waiting: dict[str | None, deque[Step]] = defaultdict(deque)
    parts = list(_parts(as_chat(messages)))
    approved = {_id(part, "approval_request_id") for part, _ in parts} - {None}
    for part, is_call in parts:
        if is_call and _id(part, "id") in approved:  # the call that was then made stands for it
            continue
        if is_call:
            steps.append(
                step := _hosted_step(part) if _is_hosted(part) else Step(read_tool_call(part))
            )
            waiting[_id(part, "call_id", "id")].append(step)
            continue
        queue = waiting[_id(part, "tool_call_id", "tool_use_id", "call_id")] or waiting[None]
        if not steps:
            raise TypeError("a tool's result comes before any call")
        if queue:
            step = queue.popleft()
            step.result = _result(part["output"] if "output" in part else part.get("content"))
            step.failed = bool(part.get("is_error")) or part.get("status") == "error"
    return steps


def _parts(messages: list[Any]) -> Iterator[tuple[Any, bool]]:
    """Each call and each result, in order, and whether it is a call."""
    for message in messages:
        if not _is_known(message):
            raise TypeError(f"{excerpt(message, 60)} is not a message in a known shape")
        if (own := message.get("type")) in NO_CALL:
            continue
        if message.get("role") in _TOOL_ROLES or own in _TOOL_ROLES or is_result(own):
            yield message, False
            continue
        calls = [*(message.get("tool_calls") or ()), *legacy_calls(message)]
        ids = {_id(call, "id") for call in calls} - {None}
        apart = field(message, "additional_kwargs", "tool_outputs")  # LangChain's, of a provider
        for part in (message, *listed(message.get("content")), *listed(apart)):
            kind = str(field(part, "type") or "")
            if kind in CALLS or _is_hosted(part):
                if _id(part, "id") not in ids:  # LangChain gives a call in both places.
                    yield part, True
            elif is_result(kind) or kind.endswith("tool_result"):
                yield part, False
            elif kind in NO_CALL:
                continue
            elif "tool" in kind or kind.endswith("_call") or field(part, "toolUse"):
                raise TypeError(f'a tool call of the kind "{kind or "toolUse"}" is not known')
        yield from ((call, True) for call in calls)


def _is_hosted(part: Any) -> bool:
    """Not one of an unknown type with no `name`, since it may name its tool in some other way."""
    return bool(hosted_tool(part) and (part.get("name") or part["type"] in NAMELESS))


def _hosted_step(part: Any) -> Step:
    (call,) = hosted_calls([part])
    return _step_of(replace(call, error=as_text(part["error"])) if part.get("error") else call)


def _is_known(message: Any) -> bool:
    kind = field(message, "type")
    if not (field(message, "role") or (kind and "content" in message)):
        known = (*CALLS, *_TOOL_ROLES, *_REASONING, *NO_CALL)
        return kind in known or is_result(kind) or _is_hosted(message)
    return not any(message.get(key) for key in ("parts", "toolCalls", "toolInvocations"))


def _id(part: Any, *keys: str) -> str | None:
    return next((str(part[key]) for key in keys if field(part, key) is not None), None)


def _result(content: Any) -> Any:
    """Blocks of text are their text: one as it is, and several as a list."""
    if isinstance(content, list) and content and all(field(p, "type") == "text" for p in content):
        texts = [part.get("text") for part in content]
        return texts[0] if len(texts) == 1 else texts
    return content


def given_trace(output: Output) -> tuple[Any, Any]:
    """Messages and tool calls: the output's own, or else those that its value holds."""
    if output.messages is not None or output.tool_calls is not None:
        return output.messages, output.tool_calls
    value = output.value
    if isinstance(value, list) and value and all(field(item, "role") for item in value):
        return value, None
    if field(value, "role"):
        return [value], None
    return field(value, "messages"), field(value, "tool_calls")


def require_trace(output: Output) -> None:
    """Where a trace was expected to give the tool calls and cannot, say why and what cures it."""
    if output.trace and given_trace(output) == (None, None):
        why = " ".join(gap.text for gap in output.trace.gaps)
        why = why or "It has no call of a model or a tool. Add an instrumentor for the framework."
        raise CallError(f"the trace does not show which tools were called. {why}")
    if CALLS_HIDDEN in output.details and given_trace(output) == (None, None):
        raise CallError(
            "the stream spoke of a tool call that it did not show. Have it show every call, or"
            " instrument the service and set `traces: true`."
        )


def _step_of(call: ToolCall) -> Step:
    result = call.error if call.result is None else call.result
    return Step(call, UNSET if result is None else result, call.error is not None)


def _is_only_text(message: Any) -> bool:
    return (
        type(message) is dict
        and len(message) == 2
        and message.get("role") in ("system", "user", "assistant")
        and type(message.get("content")) is str
    )


def read_steps(messages: Any, calls: Any) -> list[Step]:
    """A missing or unreadable trace is an error. An empty one means that no tool was called."""
    if messages is None and calls is None:
        raise CallError(
            "this output has no `tool_calls` and no `messages`. Have the target keep one of them:"
            " a path for http, a field of Output for python, or a column for recorded. Or"
            " instrument it with OpenTelemetry, and give an http target `traces: true`."
        )
    try:
        if not all(part is None or isinstance(part, list) for part in (messages, calls)):
            raise TypeError("`tool_calls` and `messages` must be lists")
        if not calls:
            told = [] if all(map(_is_only_text, messages or ())) else steps_in(messages)
            # If `tool_calls` is an empty list, calls in the chat messages are history from the
            # case.
            return told if calls is None else []
        given = [
            _step_of(call)
            if isinstance(call, ToolCall)
            else Step(read_tool_call(call), call.get("result", call.get("output", UNSET)))
            for call in calls
        ]
    except TypeError as error:
        raise CallError(f"the trace cannot be read: {error}.") from None
    with suppress(TypeError):  # The list of calls is usable without their results.
        told = steps_in(messages or [])[-len(given) :]
        if [step.call.name for step in told] == [step.call.name for step in given]:
            for step, same in zip(given, told, strict=True):
                if step.result is UNSET:
                    step.result, step.failed = same.result, same.failed
    return given

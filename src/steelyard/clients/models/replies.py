"""A model's reply, in terms that hold for every provider."""

from typing import Any

import msgspec
from msgspec import Struct

from steelyard.core.values import ToolCall, Usage, as_text
from steelyard.formats.traces.messages import hosted_arguments, hosted_tool

Message = dict[str, Any]

BROKEN_OFF = (
    "error",
    "abort",
    "network_error",
    "insufficient_system_resource",
    "schema_enforcement_failed",
)
"""Finish reasons that come with status 200 and some text, though the server aborted the reply."""


class Reply(Struct, gc=False):
    text: str
    tool_calls: list[ToolCall]
    finish: str
    """stop, length, content_filter, refusal or tool_calls; any other as the provider said it."""
    usage: Usage
    details: dict[str, Any]
    hosted_calls: list[ToolCall] = []
    """Of tools that the provider has run itself, such as a web search or those of an MCP server."""


class Tokens(Struct, frozen=True, gc=False):
    """`cached` and `cache_write` are parts of `input`, and `reasoning` is part of `output`."""

    input: int | None
    output: int | None
    cached: int
    cache_write: int
    reasoning: int


class Answer(Struct, frozen=True, gc=False):
    """The fields that a provider's protocol parses from a response body."""

    text: str
    tool_calls: list[ToolCall]
    finish: str
    tokens: Tokens
    cost: float | None = None
    raw: Any = None
    """The turn as the protocol takes it back, with its reasoning. It must never be stored."""
    hosted_calls: list[ToolCall] = []


def field(value: Any, *keys: str) -> Any:
    """An optional field of a reply, which servers may omit or set to null."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def fields(value: Any) -> dict[str, Any]:
    """An optional object of a reply, for several of its fields."""
    return value if isinstance(value, dict) else {}


def joined_text(content: Any) -> str:
    """The text of a message's content. Thinking blocks, and any others, are dropped."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise TypeError("its content is neither text nor a list of blocks")
    return "".join(block["text"] for block in content if block["type"] == "text")


def read_tool_call(call: Any) -> ToolCall:
    """From OpenAI's shape, Anthropic's, or plain `name` and `arguments`.

    Arguments that are not JSON stay as text, for an evaluator to fail.
    """
    forms = (field(call, "function"), field(call, "custom"))
    inner = next((form for form in forms if field(form, "name")), forms[0] or call)
    if not isinstance(name := field(inner, "name"), str):
        raise TypeError("a tool call has no name")
    arguments = next((inner[key] for key in ("arguments", "input", "args") if key in inner), None)
    if isinstance(arguments, str):
        try:
            arguments = msgspec.json.decode(arguments or "{}")
        except (msgspec.DecodeError, RecursionError):
            arguments = str(arguments)
    return ToolCall(name, arguments, None if call.get("id") is None else str(call["id"]))


def hosted_calls(items: list[Any]) -> list[ToolCall]:
    """Among a reply's blocks or items."""
    return [
        ToolCall(name, hosted_arguments(item), field(item, "id"), field(item, "output"))
        for item in items
        if (name := hosted_tool(item))
    ]


def legacy_calls(message: Any) -> list[Any]:
    """A message's `function_call`, unless it is empty, as it is in all of Snowflake's replies."""
    call = field(message, "function_call")
    empty = not any(call.values()) if isinstance(call, dict) else not call
    return [] if empty else [call]


def assistant_message(text: str, tool_calls: list[ToolCall]) -> dict[str, Any]:
    """A reply as the next turn of a conversation, in OpenAI's shape."""
    message: dict[str, Any] = {"role": "assistant", "content": text}
    if tool_calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": as_text(call.arguments)},
            }
            for call in tool_calls
        ]
    return message

"""Messages as instrumentors and frameworks write them, read into those of a chat API.

Reasoning is left out, as is any other part that is not known.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from steelyard.core.values import as_text
from steelyard.formats.thinking import after_block
from steelyard.formats.traces.parts import (
    CALLS,
    HOSTED,
    LISTING,
    MCP_SERVER,
    NAMED_BY_TYPE,
    REASONING,
    is_result,
)

Message = dict[str, Any]
"""`role`, `content`, and maybe `tool_calls` or `tool_call_id`. Unrecorded content is `None`."""

DEEPEST = 40
HIDDEN = "__REDACTED__"
"""What OpenInference writes where it is told to hide a text."""

_ROLES = {"model": "assistant", "ai": "assistant", "human": "user", "developer": "system"}
_TEXTS = ("text", "input_text", "output_text", "refusal")
_MEDIA = ("blob", "file", "uri", "image", "image_url", "input_image", "input_file", "document")
_PYDANTIC_ROLES = {"system-prompt": "system", "user-prompt": "user", "retry-prompt": "user"}


def label(value: Any) -> str:
    """A short name or id. Empty for anything that is not text."""
    return "".join(filter(str.isprintable, value[:200])) if isinstance(value, str) else ""


def first(given: Any, *keys: str) -> Any:
    """The first of these keys that has a value."""
    if not isinstance(given, Mapping):
        return None
    return next((given[key] for key in keys if given.get(key) not in (None, HIDDEN)), None)


def structured(value: Any) -> Any:
    """A structure may come as its JSON."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError, RecursionError):
            if _is_shallow(parsed := msgspec.json.decode(value)):
                return parsed
    return value


def _is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(DEEPEST):
        nests = (one for one in level if isinstance(one, dict | list))
        if not (level := [v for n in nests for v in (n.values() if isinstance(n, dict) else n)]):
            return True
    return False


def hosted_tool(part: Any) -> str:
    """The name of the tool, if this is a call of one that a provider defines, or runs itself."""
    kind = label(first(part, "type"))
    if kind in CALLS or not kind.endswith(HOSTED):
        return ""
    name = label(first(part, "name")) or kind.removesuffix("_call")
    return "" if name == LISTING else name  # OpenTelemetry records that as a call


def hosted_arguments(part: Any) -> Any:
    return structured(
        first(part, "arguments", "input", "args", "action", "operation", "server_tool_call")
    )


def chat_messages(value: Any, role: str = "user") -> list[Message] | None:
    """None where they cannot be read, as after a length limit has cut their JSON short."""
    value = structured(value)
    if not (isinstance(value, list) and all(isinstance(one, dict) for one in value)):
        return None
    return [message for one in value for message in _message(one, role)]


def _message(given: Mapping[str, Any], role: str) -> list[Message]:
    if given.get("kind") in ("request", "response"):
        return _from_pydantic_ai(given)
    if (kind := given.get("type")) in REASONING:
        return []
    if kind in CALLS or is_result(kind) or hosted_tool(given):  # of the Responses API
        return _from_parts("assistant", [given])
    role = label(given.get("role")) or role
    role, parts = _ROLES.get(role, role), first(given, "parts", "content")
    if role == "tool" and not any(is_result(first(part, "type")) for part in listed(parts)):
        return [_result(given | {"result": parts})]  # type: ignore[operator]
    if isinstance(parts, str):
        parts = [{"type": "text", "content": parts}]
    calls = [
        {**call, **(call["function"] if isinstance(call.get("function"), dict) else {})}
        for call in listed(given.get("tool_calls"))
        if isinstance(call, dict)
    ]
    if not (calls or isinstance(parts, list)):
        return [{"role": role, "content": None}]
    return _from_parts(role, [*listed(parts), *(call | {"type": "tool_call"} for call in calls)])


def _from_parts(role: str, parts: list[Any]) -> list[Message]:
    texts, calls, results, unread = [], list[dict[str, Any]](), [], False
    for part in parts:
        kind = first(part, "type")
        if kind in _TEXTS and (text := first(part, "content", "text", "refusal")) is not None:
            texts.append(as_text(text))
        elif kind in _MEDIA:
            texts.append(f"[{label(part.get('modality')) or kind}]")
        elif kind in CALLS:
            if not ((call := _call(part))["id"] and call in calls):  # some list a call twice
                calls.append(call)
        elif name := hosted_tool(part):
            calls.append(_call({**part, "name": name, "arguments": hosted_arguments(part)}))
        elif is_result(kind):
            results.append(_result(part))
        else:
            unread |= kind not in REASONING and first(part, "name") != LISTING
    if results and not (texts or calls):
        return results
    text = "\n".join(texts)
    own: Message = {"role": role, "content": after_block(text) if role == "assistant" else text}
    # A model may answer nothing. Other content that is treated as empty could pass a check.
    if not (texts or calls) and (unread or role != "assistant"):
        own["content"] = None
    return [*results, own | {"tool_calls": calls} if calls else own]


def _call(part: Mapping[str, Any]) -> dict[str, Any]:
    name = label(first(part, "name", "toolName", "tool_name"))
    name = name.removesuffix("_call") if name in NAMED_BY_TYPE else name
    arguments = structured(first(part, "arguments", "args", "input"))
    if name.startswith(MCP_SERVER) and first(arguments, "action") == "call_tool":
        name, arguments = label(arguments.get("tool_name")) or name, arguments.get("tool_args")
    function = {"name": name, "arguments": arguments}
    return {"id": _call_id(part), "type": "function", "function": function}


def _result(part: Mapping[str, Any]) -> Message:
    result = first(part, "response", "result", "output", "content")
    if part.get("type") == "tool-result" and isinstance(result, dict) and "type" in result:
        result = result.get("value", result)
    if listed(result) and all(first(block, "type") in _TEXTS for block in result):
        result = "\n".join(as_text(first(block, "content", "text") or "") for block in result)
    message = {"role": "tool", "tool_call_id": _call_id(part), "content": result}
    return message | {"is_error": True} if part.get("is_error") else message


def _call_id(part: Mapping[str, Any]) -> str | None:
    keys = ("tool_call_id", "toolCallId", "tool_use_id", "call_id", "id")
    return label(first(part, *keys)) or None


def _from_pydantic_ai(given: Mapping[str, Any]) -> list[Message]:
    """A `ModelRequest` or a `ModelResponse`, as `result.all_messages()` has them."""
    parts = [part for part in listed(given.get("parts")) if isinstance(part, dict)]
    kinds = [(label(part.get("part_kind")).removeprefix("builtin-"), part) for part in parts]
    messages, own = list[Message](), []
    for kind, part in kinds:
        if kind == "tool-return" or (kind == "retry-prompt" and part.get("tool_name")):
            failed = kind == "retry-prompt" or part.get("outcome") == "failed"
            messages.append(_result(part | {"is_error": failed}))
        elif kind in _PYDANTIC_ROLES:
            content = part.get("content")
            texts = [one for one in listed(content) or [content] if isinstance(one, str)]
            messages.append({"role": _PYDANTIC_ROLES[kind], "content": "\n".join(texts) or None})
        else:
            own.append(part | {"type": kind})
    return [*_from_parts("assistant", own), *messages] if own else messages


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []

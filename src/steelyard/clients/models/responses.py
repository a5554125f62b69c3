"""OpenAI's Responses protocol, translated from and to the shapes of Chat Completions.

Nothing is stored at the provider, so each request holds the whole conversation.
"""

from typing import Any

from steelyard.clients.http.responses import amount, count
from steelyard.clients.models.replies import (
    Answer,
    Message,
    Tokens,
    field,
    hosted_calls,
    joined_text,
    read_tool_call,
)
from steelyard.core.values import as_text
from steelyard.formats.traces.parts import CALLS

_INCOMPLETE = {
    "max_output_tokens": "length",
    "max_messages": "length",
    "reasoning_deadline_exceeded": "length",
    "content_filter": "content_filter",
}


class Responses:
    path = "/responses"

    def __init__(self) -> None:
        self.encrypted = True
        """Whether to ask for the reasoning in a form that can be sent back."""

    def sampling(self, asked: dict[str, Any], direct: bool) -> dict[str, Any]:
        renamed = {"max_tokens": "max_output_tokens"}
        return {renamed.get(name, name): value for name, value in asked.items() if name != "seed"}

    def options(self, given: dict[str, Any]) -> dict[str, Any]:
        """Those written for Chat Completions go where this protocol has them."""
        options = dict(given)
        for old, group, new in (
            ("reasoning_effort", "reasoning", "effort"),
            ("verbosity", "text", "verbosity"),
            ("response_format", "text", "format"),
        ):
            if old in options and isinstance(others := options.get(group, {}), dict):
                options[group] = others | {new: _flat(options.pop(old))}
        if "max_completion_tokens" in options:
            options["max_output_tokens"] = options.pop("max_completion_tokens")
        if "tool_choice" in options:
            options["tool_choice"] = _flat(options["tool_choice"])
        return options

    def body(
        self,
        messages: list[Message],
        raw: dict[int, Any],
        schema: dict[str, Any] | None,
        tools: list[dict[str, Any]] | None,
    ) -> dict[str, Any]:
        items = [item for n, one in enumerate(messages) for item in raw.get(n) or _items(one)]
        body: dict[str, Any] = {"input": items, "store": False}
        if schema:
            strict = schema.get("additionalProperties") is False
            described = {"name": "reply", "schema": schema, "strict": strict}
            body["text"] = {"format": {"type": "json_schema", **described}}
        if tools:
            body["tools"] = [_tool(tool) for tool in tools]
            if self.encrypted:
                body["include"] = ["reasoning.encrypted_content"]
        return body

    def read(self, body: dict[str, Any]) -> Answer:
        items, usage = body["output"], body.get("usage")
        if not isinstance(items, list):
            raise TypeError("its output is no list")
        said = [item for item in items if item["type"] == "message"]
        # Commentary is what the model says on its way to an answer.
        final = [item for item in said if item.get("phase") != "commentary"] or said
        parts = [part for item in final for part in item.get("content") or ()]
        text = "".join(p["text"] or "" for p in parts if p["type"] in ("output_text", "text"))
        refusal = "".join(part["refusal"] for part in parts if part["type"] == "refusal")
        calls = [
            read_tool_call(item | {"id": item.get("call_id")})
            for item in items
            if item["type"] in CALLS
        ]
        status = body.get("status") or "completed"
        if status == "incomplete":
            finish = _INCOMPLETE.get(str(field(body, "incomplete_details", "reason")), "length")
        elif status not in ("completed", "complete"):
            finish = "error"
        else:
            finish = "refusal" if refusal else "tool_calls" if calls else "stop"
        cost = amount(field(usage, "cost"))
        raw, hosted = _returned(items), hosted_calls(items)
        return Answer(text or refusal, calls, finish, self.tokens(usage), cost, raw, hosted)

    def tokens(self, usage: Any) -> Tokens:
        return Tokens(
            count(field(usage, "input_tokens")),
            count(field(usage, "output_tokens")),
            count(field(usage, "input_tokens_details", "cached_tokens")) or 0,
            count(field(usage, "input_tokens_details", "cache_write_tokens")) or 0,
            count(field(usage, "output_tokens_details", "reasoning_tokens")) or 0,
        )


def _returned(items: list[Any]) -> list[Any] | None:
    """Reasoning that is known only by its id would be looked up, and was never stored."""
    for item in items:
        if item["type"] == "reasoning" and not (
            item.get("encrypted_content") or item.get("content")
        ):
            return None
        if item["type"] in CALLS and not item.get("call_id"):
            return None
    if items and items[-1]["type"] == "reasoning":  # refused without the item that it led to
        return None
    return [{key: value for key, value in item.items() if value is not None} for item in items]


def _flat(value: Any) -> Any:
    """`{type: T, T: {...}}` as `{type: T, ...}`."""
    kind = field(value, "type")
    inner = value.get(kind) if isinstance(kind, str) else None
    return {"type": kind, **inner} if isinstance(inner, dict) else value


def _tool(tool: dict[str, Any]) -> Any:
    # Here a function is strict unless it says otherwise, which makes every argument required.
    defaults = {"strict": False, "parameters": None} if tool.get("type") == "function" else {}
    return defaults | _flat(tool)


def _items(message: Message) -> list[Any]:
    role, content = message["role"], message.get("content") or ""
    if isinstance(content, list):
        content = joined_text(content) if role == "assistant" else [_part(p) for p in content]
    if role == "tool":
        result = {"type": "function_call_output", "call_id": message.get("tool_call_id")}
        return [result | {"output": content}]
    calls = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": as_text(call.arguments or {}),
        }
        for call in map(read_tool_call, message.get("tool_calls") or ())
    ]
    return [{"role": role, "content": content}, *calls] if content or not calls else calls


def _part(part: Any) -> Any:
    if field(part, "type") == "text":
        return {"type": "input_text", "text": part.get("text")}
    if url := field(part, "image_url", "url"):
        detail = field(part, "image_url", "detail") or "auto"
        return {"type": "input_image", "image_url": url, "detail": detail}
    if isinstance(file := field(part, "file"), dict):
        named = {"filename": "document.pdf"} if "file_data" in file else {}
        return {"type": "input_file", **named, **file}
    return part

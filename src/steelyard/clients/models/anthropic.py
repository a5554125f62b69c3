"""Anthropic's Messages protocol, translated from and to OpenAI's shapes."""

import re
from collections import Counter
from typing import Any

from steelyard.clients.http.responses import amount, count
from steelyard.clients.models.replies import (
    Answer,
    Message,
    Tokens,
    field,
    fields,
    hosted_calls,
    joined_text,
    read_tool_call,
)
from steelyard.core.values import ToolCall

VERSION = "2023-06-01"
"""Not the newest: 2026-10-21 refuses `temperature` and `top_p` for every model."""
MAX_TOKENS = 20_000
"""The protocol requires a limit, and thinking counts toward it. Anthropic's SDK reckons that a
reply of this length can be written within ten minutes.
"""

_FINISH = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "tool_calls",
}
_MOST_CALLS = 1000
_BOUNDS = {"minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"}
_DATA_URL = re.compile(r"data:([^;,]+);base64,(.*)", re.DOTALL)


class Anthropic:
    path = "/v1/messages"

    def sampling(self, asked: dict[str, Any], direct: bool) -> dict[str, Any]:
        return {name: value for name, value in asked.items() if name != "seed"}

    def options(self, given: dict[str, Any]) -> dict[str, Any]:
        return given

    def body(
        self,
        messages: list[Message],
        raw: dict[int, Any],
        schema: dict[str, Any] | None,
        tools: list[dict[str, Any]] | None,
    ) -> dict[str, Any]:
        system = [m for m in messages if m["role"] in ("system", "developer")]
        body: dict[str, Any] = {"messages": []}
        for index, message in enumerate(messages):
            if message not in system:
                _append(body["messages"], raw.get(index) or _turn(message))
        if system:
            body["system"] = "\n\n".join(joined_text(m.get("content")) for m in system)
        if schema:
            described = {"type": "json_schema", "schema": _unbounded(schema)}
            body["output_config"] = {"format": described}
        if tools:
            body["tools"] = [_tool(tool) for tool in tools]
        return body

    def read(self, body: dict[str, Any]) -> Answer:
        blocks, usage = body["content"], body.get("usage")
        text = joined_text(blocks)
        calls = [read_tool_call(block) for block in blocks if block["type"] == "tool_use"]
        reason = str(body.get("stop_reason") or "end_turn")
        cost = amount(field(usage, "cost"))
        kept = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        raw = {"role": "assistant", "content": kept} if kept else None
        finish = _FINISH.get(reason, reason)
        hosted = hosted_calls(blocks)
        hosted += _left_out(hosted, usage)
        return Answer(text, calls, finish, self.tokens(usage), cost, raw, hosted)

    def tokens(self, usage: Any) -> Tokens:
        fresh = count(field(usage, "input_tokens"))
        cached = count(field(usage, "cache_read_input_tokens")) or 0
        written = count(field(usage, "cache_creation_input_tokens")) or 0
        return Tokens(
            None if fresh is None else fresh + cached + written,
            count(field(usage, "output_tokens")),
            cached,
            written,
            count(field(usage, "output_tokens_details", "thinking_tokens")) or 0,
        )


def _left_out(shown: list[ToolCall], usage: Any) -> list[ToolCall]:
    """With `response_inclusion: excluded`, the calls that the model's code made have no blocks."""
    counted = {
        key.removesuffix("_requests"): min(count(number) or 0, _MOST_CALLS)
        for key, number in fields(field(usage, "server_tool_use")).items()
        if key in ("web_search_requests", "web_fetch_requests")
    }
    hidden = Counter(counted) - Counter(call.name for call in shown)
    return [ToolCall(name, None) for name in hidden.elements()]


def _append(turns: list[Message], turn: Message) -> None:
    """The results of parallel calls must share one turn, and no assistant turn may be empty."""
    last = turns[-1]["content"] if turns else None
    if _is_results(last) and _is_results(turn["content"]):
        turns[-1] = turn | {"content": last + turn["content"]}
    elif turn["content"] or turn["role"] != "assistant":
        turns.append(turn)


def _is_results(content: Any) -> bool:
    return isinstance(content, list) and any(field(b, "type") == "tool_result" for b in content)


def _turn(message: dict[str, Any]) -> dict[str, Any]:
    content = message.get("content") or ""
    if isinstance(content, list):
        content = [_block(part) for part in content]
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message.get("tool_call_id")}
        return {"role": "user", "content": [result | {"content": content}]}
    if message.get("tool_calls"):
        if isinstance(content, str):
            content = [{"type": "text", "text": content}] if content else []
        content += [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments or {}}
            for call in map(read_tool_call, message["tool_calls"])
        ]
    return {"role": message["role"], "content": content}


def _block(part: Any) -> Any:
    image = field(part, "image_url", "url")
    if not isinstance(url := image or field(part, "file", "file_data"), str):
        return part
    if data := _DATA_URL.fullmatch(url):
        source = {"type": "base64", "media_type": data[1], "data": data[2]}
    elif image:
        source = {"type": "url", "url": url}
    else:  # OpenAI also takes a PDF as bare Base64.
        source = {"type": "base64", "media_type": "application/pdf", "data": url}
    return {"type": "image" if image else "document", "source": source}


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    if "function" not in tool:
        return tool
    function = dict(tool["function"])
    schema = function.pop("parameters", None) or {"type": "object", "properties": {}}
    return function | {"input_schema": schema}


def _unbounded(schema: Any) -> Any:
    """Structured output refuses bounds on numbers and lengths. The caller checks those."""
    if isinstance(schema, list):
        return [_unbounded(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _unbounded(value)
        for key, value in schema.items()
        if key not in _BOUNDS or isinstance(value, dict)  # A property may have such a name.
    }

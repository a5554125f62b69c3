"""OpenAI's Chat Completions protocol, which most other servers speak too."""

import re
from typing import Any

from steelyard.clients.http.responses import amount, count
from steelyard.clients.models.replies import (
    Answer,
    Message,
    Tokens,
    field,
    fields,
    joined_text,
    legacy_calls,
    read_tool_call,
)

_RETURNED = (
    "content",
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "thinking_blocks",
    "extra_content",
)
"""What goes back in the next request. Strict servers refuse a reply's other fields."""
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""Google's stand-in, for a call that its model did not make."""
_THOUGHT = re.compile(r"\A\s*<thought>.*?(</thought>\s*|\Z)", re.DOTALL)
"""With `include_thoughts`, Gemini opens its text with this."""


class OpenAI:
    path = "/chat/completions"

    def __init__(self, provider: str) -> None:
        self._provider = provider

    def sampling(self, asked: dict[str, Any], direct: bool) -> dict[str, Any]:
        # Other servers may silently ignore the newer name, and so lose the limit.
        renamed = {"max_tokens": "max_completion_tokens"} if direct else {}
        return {renamed.get(name, name): value for name, value in asked.items()}

    def options(self, given: dict[str, Any]) -> dict[str, Any]:
        return given

    def body(
        self,
        messages: list[Message],
        raw: dict[int, Any],
        schema: dict[str, Any] | None,
        tools: list[dict[str, Any]] | None,
    ) -> dict[str, Any]:
        turns = [_with_ids(raw[n], one) if n in raw else one for n, one in enumerate(messages)]
        body: dict[str, Any] = {"messages": [self._completed(turn) for turn in turns]}
        if schema:
            strict = schema.get("additionalProperties") is False
            described = {"name": "reply", "schema": schema, "strict": strict}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        if tools:
            body["tools"] = tools
        return body

    def read(self, body: dict[str, Any]) -> Answer:
        choice = body["choices"][0]
        message, usage = choice.get("message") or {}, body.get("usage")
        finish = str(choice.get("finish_reason") or "stop")
        if finish.startswith("content_filter"):  # Gemini adds the category after a colon.
            finish = "content_filter"
        if finish in ("content_filter", "length") or finish.startswith("function_call_filter"):
            message = {"role": "assistant"} | message  # Gemini may then send none.
        if not message.keys() & {"role", "content", "tool_calls", "refusal"}:
            raise TypeError("its message is empty")
        text = joined_text(message.get("content") or field(message, "audio", "transcript"))
        if "extra_content" in message and field(message, "extra_content", "google", "thought"):
            text = _THOUGHT.sub("", text)
        made = message.get("tool_calls") or []
        calls = [read_tool_call(call) for call in made or legacy_calls(message)]
        if choice.get("error"):
            finish = "error"
        elif finish == "model_length":  # Mistral's word for a full context
            finish = "length"
        elif message.get("refusal"):
            text, finish = text or joined_text(message["refusal"]), "refusal"
        elif calls and finish in ("stop", "function_call"):
            finish = "tool_calls"
        raw = {key: message[key] for key in _RETURNED if message.get(key) is not None}
        raw |= {"tool_calls": made} if made else {}
        return Answer(text, calls, finish, read_tokens(usage), amount(field(usage, "cost")), raw)

    def tokens(self, usage: Any) -> Tokens:
        return read_tokens(usage)

    def _completed(self, turn: Message) -> Message:
        """A case's own conversation has calls with no reasoning, which two providers refuse."""
        if not (calls := turn.get("tool_calls")):
            return turn
        if self._provider == "deepseek":
            return {"reasoning_content": ""} | turn
        if self._provider in ("gemini", "vertex") and isinstance(calls, list):
            return turn | {"tool_calls": [{"extra_content": _NO_SIGNATURE} | calls[0], *calls[1:]]}
        return turn


def _with_ids(raw: Message, plain: Message) -> Message:
    """The raw turn. Its calls are as `plain` has them, which gives each an id, and signed."""
    turn = plain | raw
    if "tool_calls" in raw:
        turn["tool_calls"] = [
            ours | {key: theirs[key] for key in ("extra_content",) if theirs.get(key)}
            for ours, theirs in zip(plain["tool_calls"], raw["tool_calls"], strict=True)
        ]
    return turn


def read_tokens(usage: Any) -> Tokens:
    stated = fields(usage).get
    input, output = count(stated("prompt_tokens")), count(stated("completion_tokens"))
    reasoning = count(fields(stated("completion_tokens_details")).get("reasoning_tokens")) or 0
    if input is not None and output is not None:
        # xAI and Gemini bill reasoning as output, but count it only in the total.
        apart = max((count(stated("total_tokens")) or 0) - input - output, 0)
        output, reasoning = output + apart, reasoning or apart
    prompt = fields(stated("prompt_tokens_details"))
    cached = prompt.get("cached_tokens")
    for name in ("prompt_cache_hit_tokens", "num_cached_tokens", "cached_tokens"):
        cached = cached or stated(name)
    written = count(prompt.get("cache_write_tokens")) or 0
    return Tokens(input, output, count(cached) or 0, written, reasoning)

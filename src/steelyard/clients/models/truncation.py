"""Notices that Ollama dropped the start of a prompt, which only its count of tokens shows."""

import re
from typing import Any

from steelyard.clients.models.replies import Message, field
from steelyard.core.values import UNSPACED

CURE = "Raise OLLAMA_CONTEXT_LENGTH on its server, or num_ctx in the model's Modelfile."

_SMALLEST_CONTEXT = 250
_SIGNS, _HAN = r"!-/:-@\[-`{-~", "\u3400-\u9fff"
_WORD = rf"[{_SIGNS}]?[^\s\d{_SIGNS}{UNSPACED}]+"
_TOKEN = rf"[{_HAN}]{{1,2}}|[{UNSPACED}]{{1,5}}|{_WORD}|\d{{1,3}}|[{_SIGNS}]+"
"""Tokenizers split text at least this finely, give or take a tenth."""


def is_surely_cut(messages: list[Message], read: int) -> bool:
    """`read` is the number of input tokens that the server reports."""
    least = sum(len(re.findall(_TOKEN, _text(message.get("content")))) for message in messages)
    return _SMALLEST_CONTEXT <= read < 0.9 * least


def fills_a_context(read: int) -> bool:
    """A prompt that was only a little too long is cut to the context's size, a round number."""
    return read > _SMALLEST_CONTEXT and read % 1024 in (0, 1023)


def lengthened(messages: list[Message]) -> list[Message]:
    """If the server reads no more of this than of the original, the original was cut."""
    *earlier, last = messages
    content, more = last.get("content") or "", " 1 2 3 4"
    part = {"type": "text", "text": more}
    longer = [*content, part] if isinstance(content, list) else f"{content}{more}"
    return [*earlier, last | {"content": longer}]


def _text(content: Any) -> str:
    parts = content if isinstance(content, list) else [{"text": content}]
    return " ".join(str(field(part, "text") or "") for part in parts)

"""Messages as a model is sent them: each image and PDF as a part of its own, never as text."""

import re
from base64 import b64decode
from collections import Counter
from contextlib import suppress
from typing import Any

from steelyard.clients.models.replies import Message, field
from steelyard.core import media
from steelyard.core.errors import ProviderError
from steelyard.core.plugins import Host
from steelyard.core.values import as_text
from steelyard.formats import media as forms

_BARE = rf"(?<![\w+/])(?:{'|'.join(forms.BARE_STARTS)})[\w+/]{{{forms.SHORTEST_BARE},}}=*"
_SIGNS = (";base64,", *forms.BARE_STARTS)
_EMBEDDED = rf"(?a)({forms.DATA_URL})([\w+/]+=*)|{_BARE}"


def with_media(messages: list[Message], host: Host, *, embedded: bool = False) -> list[Message]:
    """With `embedded`, so is a file in Base64 anywhere in a text, as in a page that is judged.

    Only a user's message can hold a file. That of any other goes with the next one, or the last.
    """
    files: dict[str, bytes] = {}
    if embedded:
        messages = [_without_base64(message, files) for message in messages]
    if not any(media.START in as_text(message.get("content")) for message in messages):
        return messages

    def read(reference: str) -> bytes:
        return files.get(reference) or host.read_media(reference)

    asking = [at for at, message in enumerate(messages) if message["role"] == "user"]
    sent, moved = list(messages), {at: list[Any]() for at in asking or [len(messages)]}
    for at, message in enumerate(messages):
        if at not in moved and (found := media.references(as_text(message.get("content")))):
            sent[at] = message | {"content": forms.replaced(_as_words(message["content"]), _label)}
            to = next((one for one in moved if one > at), max(moved))
            for reference in found:
                moved[to] += [_text(_label(reference)), forms.chat_part(read(reference))]
    for at, parts in moved.items():
        message = messages[at] if asking else {"role": "user", "content": ""}
        if parts or media.START in as_text(message.get("content")):
            sent[at : at + 1] = [message | {"content": parts + _parts(message["content"], read)}]
    return sent


def _parts(content: Any, read: forms.Read) -> list[Any]:
    parts: list[Any] = []
    for part in content if isinstance(content, list) else [_text(content or "")]:
        if isinstance(text := field(part, "text"), str):
            parts += _split(text, read) if media.START in text or not text else [part]
        else:
            parts.append(forms.inlined(part, read))
    return parts


def _split(text: str, read: forms.Read) -> list[Any]:
    """A file that a text names twice is paid for once, and labelled."""
    pieces = re.split(f"({media.REFERENCE})", text)
    times, unsent = Counter(pieces[1::2]), set(pieces[1::2])
    parts: list[Any] = []
    words = pieces[0]
    for reference, after in zip(pieces[1::2], pieces[2::2], strict=True):
        words += _label(reference) * (times[reference] > 1)
        if reference in unsent:
            unsent.remove(reference)
            parts += [_text(words)] * bool(words.strip()) + [forms.chat_part(read(reference))]
            words = ""
        words += after
    return parts + [_text(words)] * bool(words.strip())


def _as_words(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    found = ((part, media.references(as_text(part))) for part in content)
    return [_text(" ".join(own)) if own and not field(p, "text") else p for p, own in found]


def _without_base64(message: Message, files: dict[str, bytes]) -> Message:
    text = message.get("content")
    if not isinstance(text, str) or not any(map(text.__contains__, _SIGNS)):
        return message

    def change(found: re.Match[str]) -> str:
        head, base64 = found[1] or "", found[2] or found[0]
        if data := forms.decoded(base64):
            files[reference := media.reference_to(data)] = data
            return reference
        if head.startswith("data:image/svg"):  # no model takes one as an image, but any reads it
            with suppress(ValueError):
                return b64decode(base64).decode()
        if (
            head.startswith(("data:image/", "data:application/pdf"))
            and base64[forms.SHORTEST_BARE :]
        ):
            kind = head.removeprefix("data:").partition(";")[0]
            raise ProviderError(f"a model cannot be shown this {kind}: it is no {media.KINDS}.")
        return found[0]

    return message | {"content": re.sub(_EMBEDDED, change, text)}


def _label(reference: str) -> str:
    return f"[file {media.file_name(reference)[:8]}]"


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}

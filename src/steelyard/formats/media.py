"""The forms in which a value may hold an image or a PDF, and the way from each to the others."""

import io
import re
from base64 import b64decode
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from steelyard.core import media
from steelyard.core.media import BadMedia, Media
from steelyard.core.plugins import Host
from steelyard.core.values import Case, Output, as_text, excerpt
from steelyard.formats import nested
from steelyard.formats.text import FILE

DATA_URL = r"data:[\w.+/-]{0,80}(?:;[\w.+=%-]{1,200}){0,4};base64,"
BARE_STARTS = ("iVBORw0KGgo", "/9j/", "R0lGOD", "UklGR", "JVBERi0")
"""How each kind begins in Base64, as image APIs return it."""
SHORTEST_BARE = 1000

_IN_MARKDOWN = rf"(?<=\]\(){DATA_URL}([\w+/=]+)(?=\))"
_SUFFIX = r"(?i)\.(png|jpe?g|gif|webp|pdf|svg|bmp|tiff?|heic|avif)\s*\Z"

Keep = Callable[[bytes], str]
Read = Callable[[str], bytes]


def decoded(base64: str) -> bytes | None:
    """None unless it is an image or a PDF."""
    try:
        data = b64decode("".join(base64.split()), validate=True)
    except ValueError:
        return None
    return data if media.kind_of(data) else None


def extracted(value: Any, keep: Keep, *, bare: bool = False) -> Any:
    """A copy in which `keep` has replaced each data URL, and with `bare` each file in Base64.

    A data URL inside other text stays, since that may be code; one of a Markdown image does not.
    """

    def change(text: str) -> str:
        if bare and len(text) >= SHORTEST_BARE and text.startswith(BARE_STARTS):
            return keep(data) if (data := decoded(text)) else text
        if ";base64," not in text:
            return text
        if (head := re.match(DATA_URL, text)) and (data := decoded(text[head.end() :])):
            return keep(data)
        return re.sub(_IN_MARKDOWN, lambda m: keep(d) if (d := decoded(m[1])) else m[0], text)

    return nested.replaced(_as_chat_parts(value), change)


def _as_chat_parts(value: Any) -> Any:
    """Anthropic's blocks hold bare Base64. Every protocol is sent from OpenAI's form."""
    if isinstance(value, list):
        return [_as_chat_parts(item) for item in value]
    if not isinstance(value, dict):
        return value
    source, kind = value.get("source"), value.get("type")
    is_block = kind in ("image", "document") and isinstance(source, dict)
    if is_block and (data := decoded(str(value["source"].get("data")))):
        return chat_part(data)
    return {key: _as_chat_parts(item) for key, item in value.items()}


def chat_part(data: bytes) -> dict[str, Any]:
    url = media.data_url(data)
    if media.kind_of(data) == "pdf":
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}


def names_a_file(text: str) -> bool:
    return len(text) < 1000 and "\n" not in text and bool(re.search(_SUFFIX, text))


def with_files(value: Any, folders: Sequence[Path], keep: Keep) -> Any:
    """A copy in which `keep` has replaced each `file://PATH` of an image or a PDF.

    Paths start from the first of the folders, and no path or link may lead out of them all.
    """

    def change(text: str) -> str:
        if not (text.startswith(FILE) and names_a_file(text)):
            return text
        return keep(_read_inside(text.removeprefix(FILE).strip(), folders))

    return nested.replaced(value, change)


def _read_inside(name: str, folders: Sequence[Path]) -> bytes:
    shown = excerpt(name)
    if not folders:
        raise BadMedia(
            f"only a file of cases can name a file, such as {shown}. Give a data URL, or in Python"
            " Media(path)."
        )
    for spelling in (name, unquote(name).replace("\\", "/")):
        try:
            path = (folders[0] / spelling).resolve()
            if not any(path.is_relative_to(folder.resolve()) for folder in folders):
                raise BadMedia(f"{shown} is outside the dataset's folder. Move it there.")
            if path.is_file():
                return media.read_file(path, shown)
        except BadMedia:
            raise
        except (OSError, ValueError, RuntimeError):  # too long, a NUL, or a loop of links
            break
    raise BadMedia(
        f"there is no file {shown} beside the dataset. If the dataset was uploaded, put its images"
        " and PDFs inside it as data URLs, or use `steelyard dataset import`, which sends them."
    )


def replaced(value: Any, change: Callable[[str], str]) -> Any:
    """With each reference put through `change`. The same object, if it has none."""
    if value is None or media.START not in as_text(value):
        return value
    return nested.replaced(
        value, lambda text: re.sub(media.REFERENCE, lambda m: change(m[0]), text)
    )


def inlined(value: Any, read: Read) -> Any:
    """With a data URL for each reference."""
    return replaced(value, lambda reference: media.data_url(read(reference)))


def with_data_urls(case: Case, output: Output, host: Host) -> tuple[Case, Output]:
    """For an evaluator whose code runs elsewhere."""
    parts = [case.input, case.context, case.expected, case.metadata, output.value]
    if (whole := inlined(parts, lambda one: host.read_media(one))) is parts:
        return case, output
    input, context, expected, metadata, value = whole
    case = replace(case, input=input, context=context, expected=expected, metadata=metadata)
    return case, replace(output, value=value)


def for_python(value: Any) -> Any:
    """With each data URL as a `Media`."""
    if msgspec.json.encode(value).find(b'"data:') < 0:
        return value

    def change(text: str) -> str:
        is_media = text.startswith(("data:image/", "data:application/pdf"))
        return Media(text) if is_media and re.match(DATA_URL, text) else text

    return nested.replaced(value, change)


def from_binary(value: Any) -> str | None:
    """A data URL for bytes, a Pillow image, or Hugging Face's `{bytes, path}`, if it is media."""
    if isinstance(value, Mapping):
        if value.keys() != {"bytes", "path"}:
            return None
        value, path = value["bytes"], value["path"]
        if isinstance(path, str) and names_a_file(path):
            if value is None:
                return FILE + path
            if isinstance(value, bytes) and not media.kind_of(value):
                media.checked(value, excerpt(path))
    elif hasattr(value, "getbands") and hasattr(value, "save"):
        value = _encoded(value)
    return media.data_url(value) if isinstance(value, bytes) and media.kind_of(value) else None


def _encoded(image: Any) -> bytes:
    """A photograph stays a JPEG, which as a PNG would be many times as large."""
    file = io.BytesIO()
    if image.format == "JPEG":
        image.save(file, "JPEG", quality="keep", exif=image.getexif())
    else:
        plain = image.mode in ("1", "L", "LA", "P", "RGB", "RGBA")
        (image if plain else image.convert("RGB")).save(file, "PNG")
    return file.getvalue()

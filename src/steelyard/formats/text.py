"""Bytes to text, for small files such as experiments and prompts."""

from json import detect_encoding
from pathlib import Path

from steelyard.core.errors import BadInput

MAX_BYTES = 64 << 20
FILE = "file://"


def read_text(path: Path) -> str:
    """A Unicode file's text, without its byte-order mark, and with CRLF as a plain newline."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path}: cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise BadInput(f"{path}: larger than the limit of {MAX_BYTES >> 20} MB.")
    try:
        return data.decode(detect_encoding(data)).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}:{line}: not {error.encoding} text. Save it as UTF-8.") from None


def option_text(given: str, folder: Path, option: str | tuple[str, ...]) -> str:
    """An option's own text, or that of the file which it names as `file://PATH`."""
    if not given.startswith(FILE):
        return given
    try:
        return read_text(folder / given.removeprefix(FILE).strip())
    except BadInput as error:
        raise BadInput(str(error), option) from None

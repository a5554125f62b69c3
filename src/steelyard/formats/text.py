"""Bytes to text, for small files such as experiments and prompts."""

from pathlib import Path

from steelyard.core.errors import BadInput

MAX_BYTES = 64 << 20


def read_text(path: Path) -> str:
    """The file's text, without a byte-order mark and with its line ends as `\\n`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path}: cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise BadInput(f"{path}: larger than the limit of {MAX_BYTES >> 20} MB.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        import chardet

        text = data.decode(chardet.detect(data)["encoding"] or "latin-1")
    return text.replace("\r\n", "\n")

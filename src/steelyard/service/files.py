"""Writing a file that the user named."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedWriter, FileIO
from pathlib import Path
from typing import IO, Any

from steelyard.core.errors import BadInput, StoreError

_UNSAFE = re.compile(r"[^\w .+=@-]|^\.|^$")


class _File(FileIO):
    """A failed write says which file it was."""

    def __init__(self, partial: Path, path: Path) -> None:
        super().__init__(partial, "wb")
        self._path = path

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise StoreError(f"{self._path}: cannot be written: {error.strerror}.") from None


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all. Opening it early shows that it can be written."""
    special = (
        path.exists() and not path.is_file()
    )  # such as /dev/stdout, which must not be replaced
    path = path if special else path.resolve()
    partial = path if special else path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = BufferedWriter(_File(partial, path))
    except OSError as error:
        raise BadInput(f"{path}: cannot be written: {error.strerror}.") from None
    try:
        with file:
            yield file
        if not special:
            partial.replace(path)
    finally:
        if not special:
            partial.unlink(missing_ok=True)


def write_all(files: Iterable[tuple[str, str]], folder: Path) -> list[Path]:
    """Names come from cases and evaluators, so each is kept inside `folder`, and apart."""
    written: dict[Path, None] = {}
    for name, text in files:
        path = folder.joinpath(*(_UNSAFE.sub("_", part)[-60:] for part in name.split("/")))
        if path in written:
            path = path.with_stem(f"{path.stem}-{len(written)}")
        with replacing(path) as file:
            file.write(text.encode())
        written[path] = None
    return list(written)

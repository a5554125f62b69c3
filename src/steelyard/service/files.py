"""Writing a file that the user named."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from steelyard.core.errors import BadInput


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
        file = partial.open("wb")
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

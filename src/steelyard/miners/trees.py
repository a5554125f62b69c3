"""The files of a folder that a miner reads."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from steelyard.core.errors import BadInput


def names(root: Path, include: Sequence[str], exclude: Sequence[str]) -> Iterator[str]:
    """In a fixed order. A link is listed as a file, and never followed."""
    for top, folders, files in os.walk(root, onerror=_refuse):
        prefix = f"{Path(top).relative_to(root).as_posix()}/".removeprefix("./")
        links = [name for name in folders if Path(top, name).is_symlink()]
        skipped = {".git", ".steelyard", *links}
        folders[:] = sorted(
            f for f in folders if f not in skipped and not fits(prefix + f, exclude)
        )
        for name in (prefix + file for file in sorted([*files, *links])):
            if (not include or fits(name, include)) and not fits(name, exclude):
                yield name


def fits(name: str, patterns: Sequence[str]) -> bool:
    """`*` crosses folders, and the name of a folder stands for all that is in it."""
    plain = (pattern.removeprefix("./").replace("**/", "*").rstrip("/") for pattern in patterns)
    return any(fnmatchcase(name, one) or fnmatchcase(name, f"{one}/*") for one in plain)


def shown(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def is_text(path: Path) -> bool:
    """As git tells it: by a zero byte near the start."""
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return b"\0" not in file.read(8000)


def text_of(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace")


def _refuse(error: OSError) -> None:
    raise BadInput(f"{error.filename} cannot be listed: {error.strerror}. Mend it or exclude it.")

"""Hashes of an evaluator's code, of the data files that this names, and of the values it holds."""

import os
from contextlib import suppress
from hashlib import sha256
from itertools import product
from pathlib import Path

from steelyard.formats.python.dependencies import Dependencies, Search

MOST_BYTES = 16 << 20
"""Of a larger file, only the beginning and the size count."""


class Sources:
    def __init__(self, uses: Dependencies | Search, folder: Path) -> None:
        """A callable comes with its `Search`, since its values are in this process."""
        self._search = uses if isinstance(uses, Search) else None
        found = uses.found(whole=True) if isinstance(uses, Search) else uses
        self._code, self._files = found.code, _named_files(found, folder)
        self._first = self._data()

    def hashes(self) -> dict[str, str]:
        """Without what has changed during the run, which is a log, a cache or a counter."""
        return dict(sorted(self._first.items() & self._data().items())) | {"code": self._code}

    def _data(self) -> dict[str, str]:
        values = self._search.settings() if self._search else {}
        files = {name: _file_hash(path) for name, path in self._files.items()}
        return {f"`{name}`": hash for name, hash in values.items()} | files


def _named_files(uses: Dependencies, folder: Path) -> dict[str, Path]:
    """A path may be given in parts, as in `HERE / "rules" / "banned.txt"`."""
    found: dict[str, Path] = {}
    names = [name for name in uses.strings if not Path(name).name.startswith(".")]
    for root in dict.fromkeys([*map(Path, uses.folders), folder, Path.cwd()]):
        inner = [name for name in names if os.path.isdir(root / name)]  # noqa: PTH112 - Path's raises
        for within, name in product(["", *inner], names):
            path = root / within / name
            if path.suffix != ".log" and os.path.isfile(path):  # noqa: PTH113
                found.setdefault(Path(within, name).as_posix(), path)
    return found


def _file_hash(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        content = file.read(MOST_BYTES)
        rest = str(path.stat().st_size) if len(content) == MOST_BYTES else ""
        return sha256(content.replace(b"\r\n", b"\n") + rest.encode()).hexdigest()[:16]
    return ""

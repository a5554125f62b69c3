"""Hashes of an evaluator's code, of the data files that this names, and of the values it holds."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path

from steelyard.core.values import digest
from steelyard.formats.python.dependencies import Dependencies, Search

MOST_BYTES, MOST_MATCHES = 16 << 20, 200
"""Of a larger file only the beginning and the size count, and of a pattern only these files."""
_STATE = re.compile(r"(?i)^\.env|cache|(\b|_)logs?(\b|_)|\.(db|sqlite3?|lock)$")
_DATA = re.compile(r".*\.(txt|md|json|jsonl|ya?ml|toml|csv|tsv|xml)")
_PATTERN = re.compile(r"[\w-][\w./-]*/(\*\*/)?\*\.\w+|(\*\*/)?\*\.\w+")


class Sources:
    def __init__(
        self, uses: Dependencies | Search, folder: Path, *, files: bool, values: bool
    ) -> None:
        """A callable comes with its `Search`, since its values are in this process."""
        self._search = uses if values and isinstance(uses, Search) else None
        self._uses = found = uses.found(whole=True) if isinstance(uses, Search) else uses
        names = {name for name in found.strings if files and not _STATE.search(name)}
        self._names = sorted(names.difference(found.written))
        roots = dict.fromkeys([*map(Path, found.folders), folder, Path.cwd()])
        # A path may be given in parts, as in `HERE / "rules" / "banned.txt"`.
        inner = (root / name for root in roots for name in found.strings if name.strip("./"))
        self._roots, self._inner = list(roots), list(filter(os.path.isdir, inner))
        self._first = self._data()

    def hashes(self) -> dict[str, str]:
        """Without what has changed during the run, which is a log, a cache or a counter."""
        return dict(sorted(self._first.items() & self._data().items())) | {"code": self._uses.code}

    def _data(self) -> dict[str, str]:
        values = self._search.settings() if self._search else {}
        found = {f"`{name}`": hash for name, hash in values.items()}
        for name in self._names:
            hashes = sorted(set(map(_file_hash, self._files(name))))
            if hashes or _DATA.fullmatch(name):  # it matters too if such a file is missing
                found[name] = digest(hashes)
        return found

    def _files(self, name: str) -> Iterator[Path]:
        """A bare pattern is not tried beside the code, where it would match the application."""
        if not _PATTERN.fullmatch(name):
            return filter(os.path.isfile, (one / name for one in (*self._roots, *self._inner)))
        folders = self._inner if name.startswith("*") else (*self._roots, *self._inner)
        matches = (path for one in folders for path in sorted(one.glob(name)))
        return islice(matches, MOST_MATCHES)


def _file_hash(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        content = file.read(MOST_BYTES)
        rest = str(path.stat().st_size) if len(content) == MOST_BYTES else ""
        return sha256(content.replace(b"\r\n", b"\n") + rest.encode()).hexdigest()
    return ""

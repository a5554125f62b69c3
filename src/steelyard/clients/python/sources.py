"""Hashes of a function's code, of the data files that this names, and of the values it holds."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path

from steelyard.core.values import digest
from steelyard.formats.python.dependencies import Dependencies, Search

MOST_BYTES, MOST_MATCHES = 16 << 20, 200
"""Of a larger file only the start and the size count, and of a folder only the first files."""
_STATE = re.compile(r"(?i)^\.env|cache|(\b|_)logs?(\b|_)|\.(db|sqlite3?|lock)$")
_NOT_DATA = re.compile(rf"{_STATE.pattern}|^\.|\.py$|^node_modules$")
_DATA = re.compile(r".*\.(txt|md|json|jsonl|ya?ml|toml|csv|tsv|xml)")
_PATTERN = re.compile(r"[\w-][\w./-]*/(\*\*/)?\*\.\w+|(\*\*/)?\*\.\w+")


class Sources:
    def __init__(
        self, uses: Dependencies | Search, folder: Path, declared: Sequence[str], *, values: bool
    ) -> None:
        """A callable comes with its `Search`, since its values are in this process."""
        self._search = uses if values and isinstance(uses, Search) else None
        self._uses = found = uses.found(whole=True) if isinstance(uses, Search) else uses
        names = {name for name in found.strings if not _STATE.search(name) and name.strip("./")}
        self._names = sorted(declared or names.difference(found.written))
        roots = [folder] if declared else [*map(Path, found.folders), folder, Path.cwd()]
        self._roots = list(dict.fromkeys(roots))
        # A path may be given in parts, as in `HERE / "rules" / "banned.txt"`.
        inner = (root / name for root in self._roots for name in found.strings if name.strip("./"))
        self._inner = [] if declared else list(filter(os.path.isdir, inner))
        self._folders = set(declared or found.path_parts)
        self.at_first = self._data()
        """The hashes of the files and the values, by their names."""

    def hashes(self) -> dict[str, str]:
        """What has changed during the run is a log, a cache or a counter, and has no hash."""
        now = self._data()
        kept = {name: hash * (now.get(name) == hash) for name, hash in self.at_first.items()}
        return kept | {"code": self._uses.code}

    def _data(self) -> dict[str, str]:
        values = self._search.settings() if self._search else {}
        found = {f"`{name}`": hash for name, hash in values.items()}
        files = {name: list(self._files(name)) for name in self._names}
        taken_from = {parent for own in files.values() for file in own for parent in file.parents}
        for name, own in files.items():
            if name in self._folders:  # the code lists it, or works out which file to take
                places = (root / name for root in (*self._roots, *self._inner))
                own += [file for one in places if one not in taken_from for file in _within(one)]
            if own or _DATA.fullmatch(name):  # it matters too if such a file is missing
                found[name] = digest(sorted(set(map(_file_hash, own))))
        return found

    def _files(self, name: str) -> Iterator[Path]:
        """A bare pattern is not tried beside the code, where it would match the application."""
        if not _PATTERN.fullmatch(name):
            return filter(os.path.isfile, (one / name for one in (*self._roots, *self._inner)))
        folders = self._inner if name.startswith("*") else (*self._roots, *self._inner)
        matches = (path for one in folders for path in sorted(one.glob(name)))
        return islice(matches, MOST_MATCHES)


def _within(folder: Path) -> Iterator[Path]:
    """Its data files, if it is no folder of the whole machine, such as /tmp."""

    def every() -> Iterator[Path]:
        for place, folders, names in os.walk(folder):
            folders[:] = sorted(name for name in folders if not _NOT_DATA.search(name))
            yield from (Path(place, name) for name in sorted(names) if not _NOT_DATA.search(name))

    return islice(filter(os.path.isfile, every()), MOST_MATCHES if len(folder.parts) > 2 else 0)


def _file_hash(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        content = file.read(MOST_BYTES)
        rest = str(path.stat().st_size) if len(content) == MOST_BYTES else ""
        return sha256(content.replace(b"\r\n", b"\n") + rest.encode()).hexdigest()
    return ""

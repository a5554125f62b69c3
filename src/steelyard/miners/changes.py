"""What differs between two trees, as a diff in parts that a model can read."""

import filecmp
import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from steelyard.core.errors import BadInput
from steelyard.formats.text import MAX_BYTES
from steelyard.miners.trees import is_text, shown, text_of

_DIFF = ("diff", "--no-index", "--no-ext-diff", "--no-textconv", "--no-color", "--text", "-U5")
_HUNK = re.compile(r"^(?=@@ )", re.MULTILINE)


class Part(Struct):
    diff: str = ""
    texts: dict[str, str] = {}
    """Each of its files, whole: as it is, and as `NAME@base`, as it was."""


class Change:
    def __init__(self, base: Path, head: Path, timeout: float, size: int, most: int) -> None:
        """At `most` so many parts, of `size` characters each."""
        self._roots, self._timeout, self._size, self._most = (base, head), timeout, size, most
        self.parts: list[Part] = []
        self.unread: list[str] = []
        """Binary files and links."""

    def add(self, name: str) -> None:
        old, new = paths = [root / name for root in self._roots]
        there = [path for path in paths if path.is_symlink() or path.is_file()]
        name = shown(name)
        if len(there) == 2 and _same(old, new):
            return
        if not all(map(is_text, there)):
            self.unread.append(name)
            return
        if any(path.stat().st_size > MAX_BYTES for path in there):
            raise BadInput(
                f"{name} is over the limit of {MAX_BYTES >> 20} MB. Add it to `exclude`."
            )
        named = ((name, new), (f"{name}@base", old))
        texts = {label: text_of(path) for label, path in named if path in there}
        how = "changed" if len(there) == 2 else "added" if new in there else "removed"
        heading, open_in = f"File {name} ({how})\n", None
        hunks = self._hunks(*(path if path in there else Path(os.devnull) for path in paths))
        for piece in _pieces(hunks or [""], self._size - len(heading), name):
            part = self.parts[-1] if self.parts else None
            lead = "" if part is open_in else heading
            if part is None or len(part.diff) + len(lead) + len(piece) > self._size:
                part, lead = self._next_part(), heading
            part.diff += lead + piece
            part.texts |= texts
            open_in = part

    def _next_part(self) -> Part:
        if len(self.parts) == self._most:
            raise BadInput(
                f"the diff is over the limit of {self._most:,} parts of {self._size:,} characters."
                " Narrow it with `include` or `exclude`, or raise `max_parts` or `part_size`."
            )
        self.parts.append(Part())
        return self.parts[-1]

    def _hunks(self, old: Path, new: Path) -> list[str]:
        """No repository, and no setting of this machine, has a say in it."""
        alone = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": os.devnull, "LC_ALL": "C"}
        try:
            done = subprocess.run(
                ["git", *_DIFF, "--", old, new],
                env={"PATH": os.environ.get("PATH", os.defpath), **alone},
                capture_output=True,
                timeout=self._timeout,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise BadInput(f"git could not compare the files: {error}.") from None
        if done.returncode > 1 or (done.returncode and not done.stdout):
            raise BadInput(
                f"git could not compare the files: {done.stderr.decode(errors='replace')}"
            )
        return _HUNK.split(done.stdout.decode(errors="replace"))[1:]


def _same(old: Path, new: Path) -> bool:
    if old.is_symlink() or new.is_symlink():
        return old.is_symlink() and new.is_symlink() and old.readlink() == new.readlink()
    return filecmp.cmp(old, new, shallow=False)


def _pieces(hunks: Iterable[str], room: int, name: str) -> Iterator[str]:
    """Whole hunks, and the lines of one that no part could hold."""
    for hunk in hunks:
        for piece in [hunk] if len(hunk) <= room else re.findall(r".*\n", hunk):
            if len(piece) > room:
                raise BadInput(
                    f"{name} has a line of {len(piece):,} characters, which no part can hold."
                    " Add it to `exclude`, or raise `part_size`."
                )
            yield piece

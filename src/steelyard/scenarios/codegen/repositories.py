"""The repositories that patches apply to: one for the experiment, or one for each case."""

import re
from hashlib import file_digest
from pathlib import Path
from typing import Any

from steelyard.clients.git import Checkout, checkout
from steelyard.clients.sandbox import existing
from steelyard.core.errors import BadInput, about
from steelyard.core.plugins import Host
from steelyard.core.values import digest, excerpt
from steelyard.formats.templates import Template, Variables

_ANYWHERE = ("test/*", "tests/*", "test_*", "tests.py", "testdata/*", "__snapshots__/*")
PROTECTED = [
    *(f"{above}{name}" for name in _ANYWHERE for above in ("", "*/")),
    *(
        "*_test.*",
        "*.test.*",
        "*.spec.*",
        "*_spec.rb",
        "*conftest.py",
        "*pytest.ini",
        "*pytest.toml",
    ),
    *("*__tests__/*", "*jest.config.*", "*vitest.config.*", "*.mocharc*", "*.dist-info/*"),
]

_PARENT = re.compile(r"([^{]*[^{/:]/)[^{/]*\{")
_BELOW = re.compile(r"(?!.*\.\.)\w[\w.+/-]*")


class Repositories:
    def __init__(self, written: str, location: Template, ref: Template, host: Host) -> None:
        """A case can only choose among the repositories under one folder or URL."""
        self._location, self._ref, self._host = location, ref, host
        parent = _PARENT.match(written)
        if location.paths and not parent:
            raise BadInput(
                "a case could name any folder or address. Begin with the one that holds the"
                " repositories, as in repos/{{ metadata.repo }}.",
                "repository",
            )
        self._parent = parent[1] if parent and location.paths else None
        self._checkouts: dict[tuple[str, str], Checkout] = {}
        self._only = None if location.paths or ref.paths else self.of({})

    def of(self, variables: Variables) -> Checkout:
        key = location, ref = self._location.text(variables), self._ref.text(variables)
        if key not in self._checkouts:
            if self._parent and not _BELOW.fullmatch(name := location[len(self._parent) :]):
                raise BadInput(f"{excerpt(name)} is not a plain repository name.", "repository")
            with about("repository"):
                found = checkout(location, ref or None, self._host)
            existing(self._host.folder, found.path, "repository")
            self._checkouts[key] = found
        return self._checkouts[key]

    def fingerprint(self) -> str | None:
        return (self._only.commit or _contents(self._only.path)) if self._only else None

    def facts(self) -> dict[str, Any]:
        commits = {found.commit for found in self._checkouts.values() if found.commit}
        return {"commits": sorted(commits)} if commits else {}


def _contents(folder: Path) -> str:
    """A hash of the files. Hidden folders, such as the workspace, change with every run."""
    hashes, folders = {}, [folder]
    while folders:
        for path in folders.pop().iterdir():
            if path.is_symlink() or path.name == "__pycache__":
                continue
            if path.is_file():
                with path.open("rb") as file:
                    name = ascii(str(path.relative_to(folder)))
                    hashes[name] = file_digest(file, "sha256").hexdigest()
            elif path.is_dir() and not path.name.startswith("."):
                folders.append(path)
    return digest(hashes)

"""Reading a SKILL.md folder, and the frozen copy of it that a sandbox sees."""

import os
import re
from collections.abc import Collection, Iterator
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from steelyard.core.errors import BadInput
from steelyard.core.plugins import Host
from steelyard.core.values import digest, excerpt
from steelyard.formats.text import read_text
from steelyard.formats.yaml import Document

MAX_BYTES = 100_000_000
MAX_FILES = 10_000
SCRIPT_KEY = "steelyard-script"

_FRONT_MATTER = re.compile(r"---[ \t]*(\n.*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)
_NAME = re.compile(r"[^\W_]+(-[^\W_]+)*")


class _FrontMatter(Struct):
    name: Annotated[str, Meta(max_length=64)]
    description: Annotated[str, Meta(min_length=1)]
    metadata: dict[str, Any] | None = None


class Skill(Struct, frozen=True, kw_only=True):
    name: str
    version: str | None
    commit: str | None
    instructions: str
    script: str | None
    source: Path
    frozen: Path
    """A copy without `evals/`, whose answers a skill under test must not see."""

    @property
    def hash(self) -> str:
        return self.frozen.name


def read(folder: Path, version: str | None, commit: str | None, host: Host) -> Skill:
    file = folder / "SKILL.md"
    frozen = freeze(folder, host, without=("evals",))
    text = read_text(frozen / file.name)
    cure = "Start it with `name` and `description`, between two lines of ---."
    if not (found := _FRONT_MATTER.match(text)):
        raise BadInput(f"{file} has no front matter. {cure}")
    try:
        head = msgspec.convert(Document(found[1], str(file)).value, _FrontMatter)
    except msgspec.ValidationError as error:
        raise BadInput(f"{file}: in the front matter: {error}. {cure}") from None
    if not _NAME.fullmatch(head.name) or head.name != head.name.lower():
        cure = "Use lower-case letters and digits, with single hyphens between them."
        raise BadInput(f"{file}: {excerpt(head.name)} cannot be a skill's name. {cure}")
    metadata = {key: str(value) for key, value in (head.metadata or {}).items()}
    return Skill(
        name=head.name,
        version=version or metadata.get("version"),
        commit=commit,
        instructions=text[found.end() :].strip(),
        script=metadata.get(SCRIPT_KEY),
        source=folder,
        frozen=frozen,
    )


def freeze(folder: Path, host: Host, without: Collection[str] = ()) -> Path:
    """A copy named by its hash, so that an edit during a run cannot change what the run reads."""
    files: dict[str, tuple[bytes, int]] = {}
    left = MAX_BYTES
    try:
        for name, path in _files(folder.resolve(), without):
            status = path.stat()
            left -= status.st_size
            if left < 0 or len(files) == MAX_FILES:
                limit = f"{MAX_FILES:,} files or {MAX_BYTES // 10**6} MB"
                raise BadInput(f"{folder} holds over {limit}. Mount a repository with a `ref`.")
            files[name] = path.read_bytes(), 0o755 if status.st_mode & 0o100 else 0o644
        listing = [(os.fsencode(n), sha256(data).digest(), m) for n, (data, m) in files.items()]
        copy = host.cache.absolute() / "skills" / digest(sorted(listing))
        if not copy.is_dir():
            _write(files, copy)
    except OSError as error:
        raise BadInput(f"{folder} cannot be copied: {error}.") from None
    return copy


def _files(root: Path, without: Collection[str]) -> Iterator[tuple[str, Path]]:
    def shown(path: Path) -> bool:
        parts = path.relative_to(root).parts
        private = any(part.startswith(".") or part == "__pycache__" for part in parts)
        return not private and parts[0] not in without

    folders = [root]
    while folders:
        for path in filter(shown, folders.pop().iterdir()):
            real = Path(os.path.realpath(path))
            if real == path and path.is_dir():
                folders.append(path)
            elif real.is_file() and real.is_relative_to(root) and shown(real):
                yield path.relative_to(root).as_posix(), real
            else:
                what = "a plain file, nor a link to one that is copied with it"
                raise BadInput(f"{path} is not {what}. Replace it with a copy, or remove it.")


def _write(files: dict[str, tuple[bytes, int]], copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=copy.parent) as scratch:
        partial = Path(scratch, "copy")
        partial.mkdir()
        for name, (data, mode) in files.items():
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            (partial / name).write_bytes(data)
            (partial / name).chmod(mode)
        for folder, _, _ in os.walk(partial):  # Under root, the sandbox reads as another user.
            Path(folder).chmod(0o755)
        try:
            partial.rename(copy)
        except OSError:
            if not copy.is_dir():  # Otherwise another run was quicker.
                raise

"""The parts of the host that a sandbox can see: system programs, one Python, and named folders."""

import json
import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from steelyard.core.errors import BadInput

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
_SETTINGS = ("alternatives", "ld.so.cache", "java-*", "maven")
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
# Not the whole prefix: a virtualenv may be made in a project's folder, or in the home folder.
_PYTHON_PARTS = ("bin", "lib", "lib64", "include", "pyvenv.cfg")
_RESERVED = (*_SYSTEM, "/sandbox", "/proc", "/dev", "/run/steelyard")
_DESCRIBE = "import json, sys; print(json.dumps([sys.executable, sys.prefix, sys.base_prefix, "
_DESCRIBE += "sys.version.split()[0], sys.version_info >= (3, 9)]))"


class Layout:
    def __init__(self, folder: Path, python: str | None, tools: Sequence[str]) -> None:
        *paths, self.version = _describe(folder, python)
        # Python keeps the `..` of the path that it was run by.
        self.python, *self._prefixes = map(os.path.normpath, paths)
        self._tools = [existing(folder, tool, "tools") for tool in tools]
        bins = [tool / "bin" if (tool / "bin").is_dir() else tool for tool in self._tools]
        folders = [*map(str, bins), str(Path(self.python).parent), *_SYSTEM_PATH]
        self.path = os.pathsep.join(dict.fromkeys(folders))

    def arguments(self) -> Iterator[str]:
        """The arguments for bubblewrap. Mounts keep their host paths, since programs hard-code
        them.
        """
        for system in map(Path, _SYSTEM):
            if system.is_symlink():
                yield from ("--symlink", str(system.readlink()), str(system))
        for path in self._shown():
            yield from ("--ro-bind", str(path), str(path))

    def finds(self, program: str) -> bool:
        """Whether a bare command name resolves to a program that is visible inside the sandbox."""
        found = shutil.which(program, path=self.path)
        shown = [path.resolve() for path in self._shown()]
        return found is not None and any(map(Path(found).resolve().is_relative_to, shown))

    def _shown(self) -> list[Path]:
        paths = [Path(name) for name in _SYSTEM if not Path(name).is_symlink()]
        paths += [path for pattern in _SETTINGS for path in Path("/etc").glob(pattern)]
        wanted = [Path(prefix, part) for prefix in self._prefixes for part in _PYTHON_PARTS]
        wanted += [Path(prefix).resolve() / p for prefix in self._prefixes for p in _PYTHON_PARTS]
        for path in sorted({*wanted, *self._tools, *_links(Path(self.python))}):
            if not any(map(path.is_relative_to, [*paths, *map(Path, _SYSTEM)])):
                paths.append(path)
        return [path for path in paths if path.exists()]


def existing(folder: Path, name: str | Path, option: str) -> Path:
    """A host path, checked to be safe to mount in a sandbox."""
    path = Path(os.path.normpath(folder.absolute() / Path(name).expanduser()))
    if not path.exists():
        raise BadInput(f"{path} does not exist.", option)
    if Path.home().resolve().is_relative_to(path.resolve()):
        cure = "Name only the folder that the program needs."
        raise BadInput(f"{path} would show the sandbox your whole home folder. {cure}", option)
    if os.getuid() == 0 and not path.stat().st_mode & stat.S_IROTH:
        cure = f"Under root, programs run as nobody: chmod -R o+rX {path}"
        raise BadInput(f"{path} could not be read in the sandbox. {cure}", option)
    return path


def mounted(folder: Path, mounts: Mapping[str, str | Path]) -> dict[str, Path]:
    for inside in mounts:
        place = PurePosixPath(os.path.normpath(inside))
        taken = str(place) in ("/", "/tmp", "/etc", "/run")
        if place.root != "/" or taken or any(map(place.is_relative_to, _RESERVED)):
            message = f'nothing can be mounted at "{inside}". Give it a place such as /data.'
            raise BadInput(message, "mounts")
    return {inside: existing(folder, path, "mounts") for inside, path in mounts.items()}


def relative(name: str, option: str = "files") -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in name:
        message = f'"{name}" is not in the work folder. Give a name such as src/main.py.'
        raise BadInput(message, option)
    return str(path)


def _links(path: Path) -> Iterator[Path]:
    yield path
    while path.is_symlink():
        path = Path(os.path.normpath(path.parent / path.readlink()))
        yield path


def _describe(folder: Path, python: str | None) -> list[str]:
    if python is None:
        return [sys.executable, sys.prefix, sys.base_prefix, sys.version.split()[0]]
    program = str(folder.absolute() / Path(python).expanduser()) if "/" in python else python
    try:
        command = [program, "-I", "-c", _DESCRIBE]
        answer = subprocess.run(command, capture_output=True, timeout=30, cwd=folder, check=True)
        *facts, is_recent = json.loads(answer.stdout)
    except (OSError, ValueError, subprocess.SubprocessError):
        is_recent = False
    if not is_recent:
        cure = "Give an interpreter such as .venv/bin/python."
        raise BadInput(f'"{python}" does not run as Python 3.9 or later. {cure}', "python")
    return list(facts)

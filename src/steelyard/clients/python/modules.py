"""Imports the user's own code in a run's process, and finds the files that it is made of."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from hashlib import sha256
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from steelyard.formats.python.imports import OwnFinder, file_of, is_local, reached


def source_hash(file: str) -> str:
    """The same on a checkout with either kind of line end."""
    return sha256(Path(file).read_bytes().replace(b"\r\n", b"\n")).hexdigest()


class _FromSource(SourceFileLoader):
    """Cached bytecode misses an edit that keeps a file's size and the second of its time."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class Importer(OwnFinder):
    """A finder for `sys.meta_path`, which reads local modules from source and notes their files."""

    def __init__(self) -> None:
        self._folders: list[str] = []
        self._found: dict[str, str] = {}
        self._loaded: dict[str, tuple[ModuleType, dict[str, str]]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is None and name in sys.stdlib_module_names:
            # A project's email.py must not break what Steelyard itself imports later.
            path = [folder for folder in sys.path if folder not in self._folders]
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and is_local(spec.origin):
            spec.loader = _FromSource(name, spec.origin)
            self._found[name] = spec.origin
        return spec

    def load(self, folder: Path, where: Path | str) -> tuple[ModuleType, dict[str, str]]:
        """The module in a file, or of a dotted name, and a hash of each source file it uses."""
        name, folders = locate(folder, where)
        sys.path[:0] = self._folders[:0] = list(map(str, folders))
        file = str(where) if isinstance(where, Path) else file_of(name) or name
        if file not in self._loaded:
            files, self._found = reached(name, file), {}
            reachable = (file_of(name) or name) == file
            module = importlib.import_module(name) if reachable else _execute_aside(file)
            files |= {used: at for used, at in dict(self._found).items() if used in sys.modules}
            self._loaded[file] = module, {used: source_hash(at) for used, at in files.items()}
        return self._loaded[file]


def _execute_aside(file: str) -> ModuleType:
    """For a file that `import` would not reach, such as json.py or my.app.py."""
    name = f"_steelyard_{Path(file).stem.replace('.', '_')}"
    loader = _FromSource(name, file)
    spec = ModuleSpec(name, loader, origin=file)
    spec.has_location = True
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def locate(folder: Path, file: Path | str) -> tuple[str, list[Path]]:
    """A file's or a module's dotted name, and the folders that its imports start from."""
    if isinstance(file, str):
        return file, [folder]
    parts, root = [] if file.stem == "__init__" else [file.stem], file.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        parts.insert(0, root.name)
        root = root.parent
    return ".".join(parts), list(dict.fromkeys([root, file.parent, folder]))

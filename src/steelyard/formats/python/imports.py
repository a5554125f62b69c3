"""The user's own files among those that a module imports, found without running any."""

import ast
import os
import sys
import warnings
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

_NOT_LOCAL = tuple(
    f"{folder}{os.sep}" for folder in (Path(os.__file__).parent, Path(__file__).parents[2])
)


def is_local(file: str) -> bool:
    """Whether this is the user's own code: not Python's, not Steelyard's, not installed."""
    installed = "site-packages" in file or "dist-packages" in file
    return not (installed or file.startswith((*_NOT_LOCAL, "<frozen ")))


def is_own(file: str) -> bool:
    """Local, or installed from a folder, as a team's own package is in CI."""
    site, found, inside = file.partition(f"site-packages{os.sep}")
    if not found or file.startswith(_NOT_LOCAL[1]):
        return is_local(file)
    return inside.partition(os.sep)[0] in _from_folders(site + found)


@cache
def _from_folders(site: str) -> set[str]:
    """The top-level packages there. Conda's name the folder in which their makers built them."""
    from importlib.metadata import PathDistribution

    found: set[str] = set()
    for record in Path(site).glob("*.dist-info/direct_url.json"):
        read = PathDistribution(record.parent).read_text
        if "dir_info" in (read(record.name) or "") and "conda" not in (read("INSTALLER") or ""):
            lines = (read("RECORD") or "").splitlines()
            found.update(line.partition(",")[0].partition("/")[0] for line in lines)
    return found


class OwnFinder:
    """The base of Steelyard's finder in `sys.meta_path`, which takes a search for an import."""


def file_of(name: str) -> str | None:
    """The source file that importing this name would run, found without running anything."""
    top, *rest = name.split(".")
    if not top or top in sys.stdlib_module_names:
        return None
    others = (finder for finder in sys.meta_path if not isinstance(finder, OwnFinder))
    spec = next(filter(None, (finder.find_spec(top, None) for finder in others)), None)
    for part in rest:
        folders = list(spec.submodule_search_locations or ()) if spec else []
        spec = PathFinder.find_spec(part, folders)
    return spec.origin if spec and spec.origin and spec.origin.endswith(".py") else None


def reached(name: str, file: str) -> dict[str, str]:
    """A module's file and the local files that it imports, also those inside its functions."""
    files = {name: file} if Path(file).is_file() else {}
    waiting, seen = [name] if files and is_local(file) else [], set[str]()
    while waiting:
        user = waiting.pop()
        for imported in {user, *_imports(user, files[user])} - seen:
            seen.add(imported)
            for module, found in _local_files(imported):
                if module not in files:
                    files[module] = found
                    waiting.append(module)
    return files


def _local_files(name: str) -> Iterator[tuple[str, str]]:
    """The local modules that importing a dotted name would run, each with its file."""
    while name:
        if (file := file_of(name)) and is_local(file):
            yield name, file
        name = name.rpartition(".")[0]


def _imports(name: str, file: str) -> Iterator[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(Path(file).read_bytes())
    except (SyntaxError, ValueError):
        return  # Importing it says so, with the line.
    package = name.split(".") if Path(file).stem == "__init__" else name.split(".")[:-1]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            base += [node.module] if node.module else []
            yield from (".".join([*base, alias.name]) for alias in node.names)

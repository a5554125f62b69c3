"""From what an experiment names to a function that can be called."""

import asyncio
import inspect
import json
import math
from collections.abc import Callable
from pathlib import Path
from textwrap import indent
from types import ModuleType
from typing import Any, NamedTuple

from steelyard.clients.python.calls import LocalFunction, explained
from steelyard.clients.python.modules import Importer
from steelyard.clients.python.parameters import Binding
from steelyard.core.errors import BadInput, closest
from steelyard.core.values import digest
from steelyard.formats.python.dependencies import Dependencies, Search


class Named(NamedTuple):
    """`file.py:name` or `package.module:name`."""

    where: str
    name: str
    file: Path | None

    @classmethod
    def parse(cls, text: Any, folder: Path) -> "Named":
        where, _, name = text.rpartition(":") if isinstance(text, str) else ("", "", "")
        if not where or not name:
            cure = "Write file.py:name or package.module:name."
            raise BadInput(f"{text!r} does not name a function. {cure}", "function")
        file = (folder / where).resolve() if where.endswith(".py") or "/" in where else None
        if file and not file.is_file():
            near = closest(file.name, (other.name for other in file.parent.glob("*.py")))
            raise BadInput(f"there is no file {where} beside the experiment. {near}", "function")
        return cls(where, name, file)


class Snippet(NamedTuple):
    """One line that is an expression, or several that are the body of a function."""

    code: str


class Description(NamedTuple):
    name: str
    fingerprint: str
    wants: list[str]
    binding: Binding
    options: dict[str, Any]
    """Those that `@evaluator` gave it."""
    dependencies: Dependencies | None
    """Those of a named function."""


class Request(NamedTuple):
    """A function to load. With no `parameters` it is an evaluator, whose own are filled by name."""

    reference: Named | Snippet | Callable[..., Any]
    folder: Path
    timeout: float
    parameters: tuple[str, ...]
    optional: tuple[str, ...]
    is_target: bool

    def load(
        self, importer: Importer | None = None, loop: asyncio.AbstractEventLoop | None = None
    ) -> tuple[LocalFunction, Description]:
        found, sources, named = self.reference, None, None
        if isinstance(found, Named):
            assert importer
            name = found.name
            module, found, sources = _imported(found, self.folder, importer)
            named = module, name
        elif isinstance(found, Snippet):
            found = _compiled(found.code, self.parameters)
        function = LocalFunction(found, self.folder, self.timeout, loop)
        fingerprint = digest(function.source() if sources is None else sources)
        wants = function.wants(self.parameters, self.optional) if self.parameters else []
        binding = Binding() if self.parameters else function.binding()
        options = inspect.getattr_static(found, "evaluator_options", {})
        uses = Search(found, named).found(whole=not self.is_target) if named else None
        return function, Description(function.name, fingerprint, wants, binding, options, uses)


def _imported(
    named: Named, folder: Path, importer: Importer
) -> tuple[ModuleType, Callable[..., Any], dict[str, str]]:
    where, name, file = named
    try:
        module, sources = importer.load(folder, file or where)
    except BaseException as error:
        exits = isinstance(error, SystemExit)
        cure = ' Put a script\'s own work under `if __name__ == "__main__":`.' if exits else ""
        message = f"importing {where} raised {explained(error, folder)}.{cure}"
        raise BadInput(message, "function") from None
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            names = [n for n in dir(found) if n[0] != "_" and callable(getattr(found, n, None))]
            raise BadInput(f'{where} has no "{part}". {closest(part, names)}', "function")
        found = getattr(found, part)
    if not callable(found):
        message = f"{where}:{name} is of type {type(found).__name__}. Name a function."
        raise BadInput(message, "function")
    return module, found, sources


def _compiled(code: str, parameters: tuple[str, ...]) -> Callable[..., Any]:
    body = code if "\n" in code else f"return {code}"
    scope: dict[str, Any] = {"json": json, "math": math}
    try:
        exec(f"def snippet({', '.join(parameters)}):\n{indent(body, '    ')}", scope)
    except (SyntaxError, ValueError) as error:
        raise BadInput(f"this is not Python: {error}.", "code") from None
    snippet: Callable[..., Any] = scope["snippet"]
    return snippet

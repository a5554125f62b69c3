"""What a user's function depends on: the code that it can reach, and the values that it holds.

It leaves out the rest of its file, so an edit to the application does not count as an edit to an
evaluator beside it. A module's variable counts by the statements that set it, since its value may
hold the time or the checkout's path.
"""

import ast
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib.util import resolve_name
from itertools import islice
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from steelyard.core.values import digest
from steelyard.formats.python import imports, statements
from steelyard.formats.python.statements import Source

Namespace = dict[str, Any]

MOST_ITEMS = 10_000
"""Of a larger collection, only these first items and the size count."""
_REACH_OUT = tuple(
    f"{name}."
    for name in (
        *("socket", "ssl", "http.client", "urllib.request", "xmlrpc", "ftplib", "smtplib"),
        *("asyncio.open_connection", "asyncio.open_unix_connection", "subprocess", "os.system"),
        *("asyncio.create_subprocess_exec", "asyncio.create_subprocess_shell", "os.popen"),
        *("sqlite3", "dbm", "shelve", "pickle", "ctypes", "importlib", "runpy"),
    )
)
_NAME = re.compile(r"[\w./ -]{1,200}")
_VARIES = re.compile(r"\S*(/|[0-9a-f]{8}|\d\d:\d\d).*")
"""A path, a URL, an id or a time, which may be new in each run."""


class Dependencies(NamedTuple):
    code: str
    """A hash of the user's own statements that it can reach."""
    strings: list[str]
    """The literals in those that could name a file or an environment variable."""
    folders: list[str]
    is_self_contained: bool
    """It uses no installed package, and nothing that opens a connection, a program or a store."""


class Search:
    """Follows a function to all of the user's code that it can reach, and calls none of it."""

    def __init__(self, function: Any, named: tuple[ModuleType, str] | None = None) -> None:
        """`named` is the module that it was taken from, and its name there."""
        self._source = cache(Source)
        self._waiting: deque[Callable[[], None]] = deque()
        self._seen: dict[object, object] = {}
        self._code, self._strings, self._folders = set[str](), set[str](), set[str]()
        self._libraries = set[str]()
        self._settings: list[tuple[str, Callable[[], Any]]] = []
        if named:
            self._later(self._name, vars(named[0]), named[1].split("."))
        self._later(self._value, function, not named)

    def found(self, *, whole: bool) -> Dependencies:
        """Unless `whole`, it stops once it is known not to be self-contained."""
        alone, checked = True, set[str]()
        while self._waiting and (whole or alone):
            self._waiting.popleft()()
            if len(checked) < len(self._libraries):
                alone = alone and all(map(_stays_inside, self._libraries - checked))
                checked |= self._libraries
        code = digest(sorted(self._code))
        return Dependencies(code, sorted(self._strings), sorted(self._folders), alone)

    def settings(self) -> dict[str, str]:
        """A hash of each plain value that no statement shows, such as a closure's threshold."""
        found: dict[str, list[str]] = {}
        for name, read in self._settings:
            with suppress(RuntimeError):  # a thread of the user's is changing it, so it is state
                if (text := _spelled(read())) is not None:
                    found.setdefault(name, []).append(text)
        return {name: digest(sorted(texts)) for name, texts in found.items()}

    def _later(self, step: Callable[..., None], *arguments: Any) -> None:
        self._waiting.append(partial(step, *arguments))

    def _is_new(self, thing: object, *more: object) -> bool:
        key = (id(thing), *more)
        is_new = key not in self._seen
        self._seen[key] = thing  # so that its id is not used again
        return is_new

    def _name(self, namespace: Namespace, chain: Sequence[str]) -> None:
        name, *rest = chain
        if name not in namespace or not self._is_new(namespace, *chain):
            return
        value, file = namespace[name], namespace.get("__file__")
        if issubclass(type(value), ModuleType):
            self._module(value, rest)
            return
        self._later(self._value, value, not file)
        if not file:  # a notebook
            self._settings.append((name, partial(namespace.get, name)))
        elif not name.startswith("__"):
            defining = self._source(file).defining
            for statement in defining.get(name, defining.get("*", [])):
                if isinstance(statement, ast.ImportFrom):
                    self._imported_from(namespace, statement, chain)
                elif self._is_new(statement):
                    self._add(statement, namespace)
                    self._follow(statements.compiled(statement), namespace)

    def _imported_from(
        self, namespace: Namespace, statement: ast.ImportFrom, chain: Sequence[str]
    ) -> None:
        relative = "." * statement.level + (statement.module or "")
        with suppress(ImportError, KeyError):  # such as the branch of a `try` that failed
            module = sys.modules[resolve_name(relative, namespace.get("__package__"))]
            for alias in statement.names:
                if (alias.asname or alias.name) in (chain[0], "*"):
                    self._module(module, [alias.name.strip("*") or chain[0], *chain[1:]])

    def _module(self, module: ModuleType, chain: Sequence[str]) -> None:
        own = vars(module)
        file = own.get("__file__") or next(iter(own.get("__path__", ())), None)
        if not (file and imports.is_local(file)):
            self._libraries.add(".".join([module.__name__, *chain]))
        elif chain:
            self._later(self._name, own, chain)
        else:  # as in getattr(rules, name)
            for name in self._source(file).defining:
                self._later(self._name, own, [name])

    def _value(self, value: Any, by_value: bool) -> None:
        """Looks for code in it. Only its type is trusted: a proxy may raise on any attribute."""
        kind = type(value)
        if kind in (str, bytes, int, float, bool, type(None)) or not self._is_new(value, by_value):
            return
        if kind is FunctionType:
            self._function(value, by_value)
        elif issubclass(kind, ModuleType):
            self._module(value, ())
        elif issubclass(kind, type):
            self._class(value, by_value)
        elif kind in (list, tuple, set, frozenset, dict):
            items = list(value.values() if kind is dict else value)[:MOST_ITEMS]
            self._all(items, by_value)
        elif kind is partial:
            self._all([value.func], by_value)
            self._held({"arguments": value.args}, by_value)
            self._held(value.keywords, by_value)
        elif kind is MethodType:
            self._all([value.__func__, value.__self__], by_value)
        elif kind in (staticmethod, classmethod, property):
            self._all([value.fget if kind is property else value.__func__], by_value)
        else:
            self._all([kind], by_value)
            with suppress(AttributeError):
                own = object.__getattribute__(value, "__dict__")
                self._all([own.get("__wrapped__")], by_value)
                if _is_local(kind.__module__):
                    self._held(own, by_value)

    def _all(self, values: Iterable[Any], by_value: bool) -> None:
        for value in values:
            self._later(self._value, value, by_value)

    def _held(self, values: Namespace, by_value: bool) -> None:
        self._all(values.values(), by_value)
        if by_value:
            self._settings += [(name, partial(values.get, name)) for name in values]

    def _class(self, kind: type, by_value: bool) -> None:
        if not _is_local(kind.__module__):
            self._libraries.add(f"{kind.__module__}.{kind.__qualname__}")
            return
        namespace = vars(sys.modules[kind.__module__])
        self._all(kind.__bases__, by_value)
        if namespace.get("__file__") and namespace.get(kind.__qualname__) is kind:
            self._later(self._name, namespace, [kind.__qualname__])
        else:
            own = {name: one for name, one in vars(kind).items() if name[:2] != "__"}
            self._held(own, by_value)
            self._all([vars(kind).get("__call__")], by_value)

    def _function(self, function: FunctionType, by_value: bool) -> None:
        code, namespace = function.__code__, function.__globals__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if not imports.is_local(code.co_filename):  # perhaps a library's wrapper of the user's own
            self._libraries.add(f"{namespace.get('__name__')}.{code.co_name}")
            self._all([vars(function).get("__wrapped__")], by_value)
            return
        self._all(map(_contents, cells.values()), by_value)
        if by_value:
            self._settings += [(name, partial(_contents, cell)) for name, cell in cells.items()]
        if namespace.get("__file__") and namespace.get(code.co_name) is function:
            self._later(self._name, namespace, [code.co_name])
        else:
            self._held({"defaults": (function.__defaults__, function.__kwdefaults__)}, by_value)
        nodes = self._source(code.co_filename).definitions(code)
        for node in nodes:
            self._add(node, namespace)
        if not nodes:  # typed at a prompt
            self._code.update(map(_bytecode, statements.nested(code)))
            self._libraries.add("__main__")
        self._follow(code, namespace)

    def _follow(self, code: CodeType, namespace: Namespace) -> None:
        for chain in statements.globals_read(code):
            self._later(self._name, namespace, chain)

    def _add(self, node: ast.AST, namespace: Namespace) -> None:
        self._code.add(statements.normalized(node))
        self._strings.update(filter(_NAME.fullmatch, statements.strings(node)))
        if file := namespace.get("__file__"):
            self._folders.add(str(Path(file).parent))
        for name in imports.imported_by(node, (namespace.get("__package__") or "").split(".")):
            self._later(self._lazily_imported, name)

    def _lazily_imported(self, name: str) -> None:
        """A module that a function imports may not be loaded yet, so all of it counts."""
        local = list(imports.local_files(name))
        if not local:
            self._libraries.add(name)
        for module, file in local:
            if self._is_new(source := self._source(file)):
                package = module if Path(file).stem == "__init__" else module.rpartition(".")[0]
                self._add(source.tree, {"__file__": file, "__package__": package})


def _is_local(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return imports.is_local(file) if file else module == "__main__"


def _stays_inside(name: str) -> bool:
    top = name.partition(".")[0]
    known = top in sys.stdlib_module_names or top == "steelyard"
    return known and not f"{name}.".startswith(_REACH_OUT)


def _contents(cell: Any) -> Any:
    with suppress(ValueError):  # it is empty
        return cell.cell_contents


def _bytecode(code: CodeType) -> str:
    return ascii((code.co_code, code.co_names, [_spelled(one) for one in code.co_consts]))


def _spelled(value: Any, depth: int = 4) -> str | None:
    """A plain value as text, or None. A number as large as the time counts as none."""
    kind = type(value)
    if kind in (bool, type(None)) or (kind in (int, float) and abs(value) < 1e9):
        return repr(value)
    if kind is re.Pattern:
        return ascii((value.pattern, value.flags))
    if kind is str:
        return None if _VARIES.fullmatch(value) else ascii(value)
    if depth and kind in (list, tuple, set, frozenset, dict):
        items: Iterator[Any] = islice(value.items() if kind is dict else value, MOST_ITEMS)
        texts = [str(_spelled(one, depth - 1)) for one in items]
        return digest([len(value), sorted(texts) if kind in (set, frozenset) else texts])
    return None

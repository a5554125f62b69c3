"""What a user's function depends on: the code that it can reach, and the values that it holds.

It leaves out the rest of its file, so an edit to the application does not count as an edit to an
evaluator beside it. A module's variable counts by the statements that set it, since its value may
hold the time or the checkout's path.
"""

import ast
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import resolve_name
from itertools import islice
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from steelyard.core.values import digest
from steelyard.formats.python import settings, statements, syntax
from steelyard.formats.python.imports import file_of, is_own
from steelyard.formats.python.statements import Source

Namespace = dict[str, Any]

MOST_ITEMS, MOST_OF_ONE = 100_000, 1000
"""How many items of collections are searched for functions: in all, and in each."""
_REACH_OUT = tuple(
    f"{name}."
    for name in (
        *("socket", "ssl", "http.client", "urllib.request", "xmlrpc", "ftplib", "smtplib"),
        *("asyncio.open_connection", "asyncio.open_unix_connection", "subprocess", "os.system"),
        *("asyncio.create_subprocess_exec", "asyncio.create_subprocess_shell", "os.popen"),
        *("sqlite3", "dbm", "shelve", "pickle", "ctypes", "importlib", "runpy"),
    )
)
_NAME = re.compile(r"[\w./* -]{1,200}")
_SCALARS = (str, bytes, int, float, bool, type(None))


class Dependencies(NamedTuple):
    code: str
    """A hash of the user's own statements that it can reach."""
    strings: list[str]
    """The literals in those that could name a file or an environment variable."""
    path_parts: list[str]
    """Those of them that it builds paths from."""
    written: list[str]
    """Those of them that its modules use in paths that they write to."""
    folders: list[str]
    """Where its modules would look for a file."""
    is_self_contained: bool
    """It uses no installed package, and nothing that opens a connection, a program or a store."""


class _Unloaded(dict[str, Any]):
    """Stands for a module that a function imports, which may not have been run yet."""


class Search:
    """Follows a function to all of the user's code that it can reach, and calls none of it."""

    def __init__(self, function: Any, named: tuple[ModuleType, str] | None = None) -> None:
        """`named` is the module that it was taken from, and its name there."""
        self._sources: dict[str, Source] = {}
        self._unloaded: dict[str, _Unloaded] = {}
        self._waiting: deque[Callable[[], None]] = deque()
        self._seen: dict[object, object] = {}
        self._code, self._strings, self._folders = set[str](), set[str](), set[str]()
        self._attributes, self._alone, self._room = set[str](), True, MOST_ITEMS
        self._path_parts, self._is_callable = set[str](), not named
        self._settings: list[tuple[str, Callable[[], Any]]] = []
        self._of_instances: list[tuple[str, Callable[[], Any]]] = []
        if named:
            self._later(self._name, vars(named[0]), named[1].split("."))
        self._later(self._value, function, not named)

    def found(self, *, whole: bool) -> Dependencies:
        """Unless `whole`, it stops once it is known not to be self-contained."""
        is_lost = False
        while self._waiting and (whole or self._alone):
            try:
                self._waiting.popleft()()
            except Exception:  # a user's object can raise anything, and a run must not fail for it
                is_lost, self._alone = True, False
        sources = self._sources.values()
        if is_lost:
            self._code.update(syntax.hash_of(one.tree) for one in sources)
        written = {text for one in sources if whole or self._alone for text in one.written}
        return Dependencies(
            digest(sorted(self._code)),
            sorted(self._strings),
            sorted(self._strings & self._path_parts),
            sorted(self._strings & written),
            sorted(self._folders),
            self._alone,
        )

    def settings(self) -> dict[str, str]:
        """A hash of each plain value that no statement shows, such as a closure's threshold."""
        found: dict[str, list[str]] = {}
        used = (one for one in self._of_instances if one[0] in self._attributes)
        for name, read in (*self._settings, *used):
            with suppress(RuntimeError):  # a thread of the user's is changing it, so it is state
                if not settings.SECRET.fullmatch(name) and (text := settings.spelled(read())):
                    found.setdefault(name, []).append(text)
        return {name: digest(sorted(texts)) for name, texts in found.items()}

    def _later(self, step: Callable[..., None], *arguments: Any) -> None:
        self._waiting.append(partial(step, *arguments))

    def _is_new(self, thing: object, *more: object) -> bool:
        key = (id(thing), *more)
        is_new = key not in self._seen
        self._seen[key] = thing  # so that its id is not used again
        return is_new

    def _source(self, file: str) -> Source:
        return self._sources.get(file) or self._sources.setdefault(file, Source(file))

    def _library(self, name: str) -> None:
        top = name.partition(".")[0]
        known = top in sys.stdlib_module_names or top == "steelyard"
        self._alone = self._alone and known and not f"{name}.".startswith(_REACH_OUT)

    def _name(self, namespace: Namespace, chain: Sequence[str]) -> None:
        name, *rest = chain
        exists = name in namespace or isinstance(namespace, _Unloaded)
        if not exists or name.startswith("__") or not self._is_new(namespace, *chain):
            return
        value, file = namespace.get(name), namespace.get("__file__")
        if issubclass(type(value), ModuleType):
            self._module(namespace[name], rest)
        elif not file:  # a notebook
            self._hold({name: partial(namespace.get, name)}, by_value=True)
        else:
            self._all([value], by_value=False)
            if self._is_callable and type(value) in (int, float, bool):  # a script may have set it
                self._settings.append((name, partial(namespace.get, name)))
            source = self._source(file)
            calls = source.calling.get(name, []) if _is_own(type(value)) else []
            for statement in (*source.defining.get(name, source.defining.get("*", [])), *calls):
                if isinstance(statement, ast.Import | ast.ImportFrom):
                    self._imported(namespace, statement, chain, is_loaded=name in namespace)
                elif self._is_new(statement):
                    self._add(statement, namespace)
                    self._follow(statements.compiled(statement), namespace)

    def _imported(
        self,
        namespace: Namespace,
        statement: ast.Import | ast.ImportFrom,
        chain: Sequence[str],
        *,
        is_loaded: bool,
    ) -> None:
        for alias in statement.names:
            bound = alias.asname or alias.name.partition(".")[0]
            if bound not in (chain[0], "*"):
                continue
            if isinstance(statement, ast.Import):
                module, rest = alias.name if alias.asname else bound, chain[1:]
            else:
                relative = "." * statement.level + (statement.module or "")
                module = resolve_name(relative, namespace.get("__package__"))
                rest = [alias.name.strip("*") or chain[0], *chain[1:]]
            if not is_loaded:
                self._not_loaded([*module.split("."), *rest])
            elif module in sys.modules:  # else it is the branch of a `try` that failed
                self._module(sys.modules[module], rest)

    def _not_loaded(self, parts: list[str]) -> None:
        for size in range(len(parts), 0, -1):
            if (file := file_of(module := ".".join(parts[:size]))) and is_own(file):
                package = module if Path(file).stem == "__init__" else module.rpartition(".")[0]
                new = _Unloaded(__file__=file, __package__=package)
                self._within(self._unloaded.setdefault(file, new), parts[size:])
                return
        self._library(".".join(parts))

    def _module(self, module: ModuleType, chain: Sequence[str]) -> None:
        own = vars(module)
        folder = next(iter(own.get("__path__", ())), None)
        if (file := own.get("__file__") or (folder and f"{folder}/__init__.py")) and is_own(file):
            self._within(own, chain)
        else:
            self._library(".".join([module.__name__, *chain]))

    def _within(self, namespace: Namespace, chain: Sequence[str]) -> None:
        """With no name, as in `getattr(rules, name)`, all of the module counts."""
        every = () if chain else self._source(namespace.get("__file__") or "").defining
        for one in [chain] if chain else ([name] for name in every):
            self._later(self._name, namespace, one)

    def _value(self, value: Any, by_value: bool) -> None:
        """Looks for code in it. Only its type is trusted: a proxy may raise on any attribute."""
        kind = type(value)
        if not self._is_new(value, by_value):
            return
        if kind is FunctionType:
            self._function(value, by_value)
        elif issubclass(kind, ModuleType):
            self._module(value, ())
        elif issubclass(kind, type):
            self._class(value, by_value)
        elif kind in settings.COLLECTIONS:
            most = min(MOST_OF_ONE, self._room)
            self._room -= min(most, len(value))
            self._all(islice(value.values() if kind is dict else value, most), by_value)
        elif kind is partial:
            self._all([value.func], by_value)
            self._hold(_readers({"arguments": value.args, **value.keywords}), by_value)
        elif kind is MethodType:
            self._all([value.__func__, value.__self__], by_value)
        elif kind in (staticmethod, classmethod, property):
            self._all([value.fget if kind is property else value.__func__], by_value)
        else:
            self._instance(value, by_value)

    def _instance(self, value: Any, by_value: bool) -> None:
        """Of a library's object, only the function that it wraps and its own options count."""
        kind, names = type(value), settings.attribute_names(value)
        readers = {name: partial(settings.attribute, value, name) for name in names}
        self._all([kind, readers.get("__wrapped__", type(None))()], by_value)
        if _is_own(kind):
            self._all([read() for read in readers.values()], by_value)
            self._of_instances += readers.items() if by_value else ()
        elif by_value and kind.__module__.partition(".")[0] not in sys.stdlib_module_names:
            self._settings += [one for one in readers.items() if not one[0].startswith("_")]

    def _all(self, values: Iterable[Any], by_value: bool) -> None:
        for value in values:
            if by_value and (type(value) is str or issubclass(type(value), PurePath)):
                self._strings.update(filter(_NAME.fullmatch, [Path(value).name, str(value)]))
            elif type(value) not in _SCALARS:
                self._later(self._value, value, by_value)

    def _hold(self, readers: dict[str, Callable[[], Any]], by_value: bool) -> None:
        self._all([read() for read in readers.values()], by_value)
        self._settings += readers.items() if by_value else ()

    def _class(self, kind: type, by_value: bool) -> None:
        if not _is_own(kind):
            self._library(f"{kind.__module__}.{kind.__qualname__}")
            return
        namespace = vars(sys.modules[kind.__module__])
        self._all(kind.__bases__, by_value)
        if namespace.get("__file__") and namespace.get(kind.__qualname__) is kind:
            self._later(self._name, namespace, [kind.__qualname__])
        else:
            own = {name: one for name, one in vars(kind).items() if not name.startswith("_")}
            self._hold(_readers(own), by_value)
            self._all([one for one in vars(kind).values() if type(one) is FunctionType], by_value)

    def _function(self, function: FunctionType, by_value: bool) -> None:
        code, namespace = function.__code__, function.__globals__
        if not is_own(code.co_filename):  # perhaps a library's wrapper of the user's own
            self._library(f"{namespace.get('__name__')}.{code.co_name}")
            self._all([vars(function).get("__wrapped__")], by_value)
            return
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        self._hold({name: partial(_contents, cell) for name, cell in cells}, by_value)
        if namespace.get("__file__") and namespace.get(code.co_name) is function:
            self._later(self._name, namespace, [code.co_name])
        else:
            defaults = {"defaults": function.__defaults__, **(function.__kwdefaults__ or {})}
            self._hold(_readers(defaults), by_value)
        nodes = self._source(code.co_filename).definitions(code)
        for node in nodes:
            self._add(node, namespace)
        if not nodes:  # typed at a prompt, or made by a library
            self._alone = False
            for one in syntax.nested(code):
                constants = [settings.spelled(constant) for constant in one.co_consts]
                self._code.add(ascii((one.co_code, one.co_names, constants)))
                self._attributes.update(one.co_names)
        self._follow(code, namespace)

    def _follow(self, code: CodeType, namespace: Namespace) -> None:
        for chain in syntax.globals_read(code):
            self._later(self._name, namespace, chain)

    def _add(self, node: ast.AST, namespace: Namespace) -> None:
        self._code.add(syntax.hash_of(node))
        self._strings.update(filter(_NAME.fullmatch, syntax.strings(node)))
        self._path_parts.update(syntax.path_parts(node))
        self._attributes.update(read := list(syntax.attributes_read(node)))
        if file := namespace.get("__file__"):
            climbs = "parents" in read or read.count("parent") + read.count("dirname") > 1
            self._folders.update(map(str, Path(file).parents[: 3 if climbs else 1]))
        for statement in ast.walk(node):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                for chain in syntax.names_read(node):
                    self._imported(namespace, statement, chain, is_loaded=False)


def _is_own(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return is_own(file) if file else kind.__module__ == "__main__"


def _readers(values: Namespace) -> dict[str, Callable[[], Any]]:
    return {name: partial(values.get, name) for name in values}


def _contents(cell: Any) -> Any:
    with suppress(ValueError):  # it is empty
        return cell.cell_contents

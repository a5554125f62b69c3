"""A user's Python file, by the statements that give each of its global names a value."""

import ast
import linecache
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from types import CodeType

from steelyard.formats.python import syntax
from steelyard.formats.python.syntax import FUNCTIONS

MUTATORS = frozenset(
    (
        *("append", "extend", "insert", "add", "update", "setdefault"),
        *("remove", "discard", "pop", "clear"),
    )
)
_STARTS_A_RUN = frozenset(("steelyard", "evaluate", "aevaluate", "Workspace"))

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Source:
    """A file or a notebook's cell, without its comments, docstrings and functions' annotations."""

    def __init__(self, file: str) -> None:
        linecache.checkcache(file)
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse("".join(linecache.getlines(file)))
        except (SyntaxError, ValueError):  # it was edited after it was imported
            self.tree = ast.Module([], [])
        self._by_line: dict[int, list[Function | ast.Lambda]] = defaultdict(list)
        reads_docs = not {"__doc__", "getdoc"}.isdisjoint(syntax.attributes_read(self.tree))
        for node in ast.walk(self.tree):
            _strip(node, docs=not reads_docs)
            if isinstance(node, (*FUNCTIONS, ast.Lambda)):
                first = [*getattr(node, "decorator_list", ()), node][0]
                self._by_line[first.lineno].append(node)
        self._functions = {one.name: one for one in self.tree.body if isinstance(one, FUNCTIONS)}
        self.defining: dict[str, list[ast.stmt]] = {}
        """The statements that bind each name or change its value, with their conditions."""
        self.calling: dict[str, list[ast.stmt]] = {}
        """Those that only call another of its methods, which may or may not change it."""
        self._index(self.tree.body)

    def definitions(self, code: CodeType) -> list[ast.AST]:
        """That of a function. Lambdas on one line are told apart by their parameters."""
        return [
            node
            for node in self._by_line[code.co_firstlineno]
            if getattr(node, "name", "<lambda>") == code.co_name
            and tuple(one.arg for one in (*node.args.posonlyargs, *node.args.args))
            == code.co_varnames[: code.co_argcount]
        ]

    @cached_property
    def written(self) -> set[str]:
        """The literals in the paths that any of its code writes to."""
        found, seen = set[str](), set[str]()
        waiting = list(syntax.paths_written(self.tree))
        while waiting:
            found.update(syntax.strings(node := waiting.pop()))
            for name in {parts[0] for parts in syntax.names_read(node)} - seen:
                seen.add(name)
                waiting += [s for s in self.defining.get(name, ()) if isinstance(s, ast.Assign)]
        return found

    def _index(self, body: Iterable[ast.stmt]) -> None:
        """A function that starts a run is read as the top level is, or it would lead everywhere."""
        waiting, entered = [(node, list[ast.stmt]()) for node in body], set[Function]()
        while waiting:
            node, conditions = waiting.pop()
            if isinstance(node, ast.If | ast.Try):
                inner = [*conditions, *_condition(node)]
                waiting += [(one, inner) for one in _blocks(node)]
                continue
            names = set(_bound(node))
            for function in self._called(node):
                if not _STARTS_A_RUN.intersection(p[0] for p in syntax.names_read(function)):
                    names.update(self._set_by(function))
                elif function not in entered:
                    entered.add(function)
                    waiting += [(one, conditions) for one in function.body]
            for name in names:
                self.defining.setdefault(name, []).extend([node, *conditions])
            if len(method := _method(node)) > 1:
                self.calling.setdefault(method[0], []).extend([node, *conditions])

    def _called(self, node: ast.AST) -> list[Function]:
        """Its functions that a statement calls for their effects."""
        calls = ast.walk(node) if isinstance(node, ast.Expr) else ()
        names = (getattr(one.func, "id", "") for one in calls if isinstance(one, ast.Call))
        return [self._functions[name] for name in names if name in self._functions]

    def _set_by(self, function: Function) -> Iterator[str]:
        """The globals that a call of it binds or changes."""
        waiting, seen = [function], {function}
        while waiting:
            for node in ast.walk(waiting.pop()):
                if isinstance(node, ast.Global):
                    yield from node.names
                elif isinstance(node, ast.Attribute | ast.Subscript | ast.Expr):
                    yield from _changed(node)
                    waiting += [one for one in self._called(node) if one not in seen]
                    seen.update(waiting)


def compiled(statement: ast.stmt) -> CodeType:
    with warnings.catch_warnings(action="ignore"):
        return compile(ast.Module([statement], []), "<statement>", "exec", dont_inherit=True)


def _strip(node: ast.AST, *, docs: bool) -> None:
    """A subclass keeps its docstring, which Pydantic and DSPy put in a model's prompt."""
    is_prose = docs and not getattr(node, "bases", None)
    if is_prose and isinstance(node, (*FUNCTIONS, ast.ClassDef)) and ast.get_docstring(node):
        node.body = node.body[1:] or [ast.copy_location(ast.Pass(), node.body[0])]
    if isinstance(node, FUNCTIONS):
        node.returns = None
    elif isinstance(node, ast.arg):
        node.annotation = None
    elif isinstance(node, ast.JoinedStr):  # some versions of Python add empty pieces
        node.values = [one for one in node.values if getattr(one, "value", None) != ""]


def _condition(node: ast.If | ast.Try) -> Iterator[ast.stmt]:
    if isinstance(node, ast.If) and ["__name__"] not in syntax.names_read(node.test):
        yield ast.copy_location(ast.Expr(node.test), node.test)


def _blocks(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ExceptHandler):
            yield from child.body
        elif isinstance(child, ast.stmt):
            yield child


def _bound(statement: ast.stmt) -> Iterator[str]:
    """The names that it binds or changes in its own scope."""
    waiting: list[ast.AST] = [statement]
    while waiting:
        node = waiting.pop()
        if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            yield node.name
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif not isinstance(node, ast.comprehension | ast.Lambda):
            yield from _changed(node)
            waiting += ast.iter_child_nodes(node)


def _changed(node: ast.AST) -> list[str]:
    if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
        return syntax.dotted(node)[:1]
    method = _method(node)
    return method[:1] if len(method) > 1 and method[-1] in MUTATORS else []


def _method(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return syntax.dotted(node.value.func)
    return []

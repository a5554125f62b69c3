"""Reading a user's Python source: which statements define a name, and what a piece of code uses."""

import ast
import dis
import linecache
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import CodeType

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_MUTATORS = frozenset(
    (
        "append",
        "extend",
        "insert",
        "add",
        "update",
        "setdefault",
        "remove",
        "discard",
        "pop",
        "clear",
    )
)


class Source:
    """A file or a notebook's cell, without its comments, docstrings and functions' annotations."""

    def __init__(self, file: str) -> None:
        linecache.checkcache(file)
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse("".join(linecache.getlines(file)))
        except (SyntaxError, ValueError):  # it was edited after it was imported
            self.tree = ast.Module([], [])
        self._functions: dict[int, list[ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda]]
        self._functions = defaultdict(list)
        for node in ast.walk(self.tree):
            _strip(node)
            if isinstance(node, (*_FUNCTIONS, ast.Lambda)):
                first = [*getattr(node, "decorator_list", ()), node][0]
                self._functions[first.lineno].append(node)
        self.defining: dict[str, list[ast.stmt]] = {}
        """The statements at the top level that bind each name, or change its value in place."""
        for statement in _top_level(self.tree.body):
            for name in set(_defined(statement)):
                self.defining.setdefault(name, []).append(statement)

    def definitions(self, code: CodeType) -> list[ast.AST]:
        """That of a function. Lambdas on one line are told apart by their parameters."""
        return [
            node
            for node in self._functions[code.co_firstlineno]
            if getattr(node, "name", "<lambda>") == code.co_name
            and tuple(one.arg for one in (*node.args.posonlyargs, *node.args.args))
            == code.co_varnames[: code.co_argcount]
        ]


def normalized(node: ast.AST) -> str:
    """The same after reformatting, and after renaming the function itself."""
    text = ast.unparse(node)
    return text.replace(f"def {node.name}(", "def (", 1) if isinstance(node, _FUNCTIONS) else text


def strings(node: ast.AST) -> Iterator[str]:
    """Its string literals, except those that are only compared."""
    compared = {
        side
        for one in ast.walk(node)
        if isinstance(one, ast.Compare)
        for side in (one.left, *one.comparators)
    }
    for one in ast.walk(node):
        if isinstance(one, ast.Constant) and isinstance(one.value, str) and one not in compared:
            yield one.value


def compiled(statement: ast.stmt) -> CodeType:
    with warnings.catch_warnings(action="ignore"):
        return compile(ast.Module([statement], []), "<statement>", "exec", dont_inherit=True)


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from nested(inner)


def globals_read(code: CodeType) -> list[list[str]]:
    """Each with the attributes that are taken from it, as in `["os", "path", "join"]`."""
    found: list[list[str]] = []
    for one in nested(code):
        chain: list[str] = []
        for step in dis.get_instructions(one):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                found.append(chain := [step.argval])
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                chain.append(step.argval)
            elif step.opname != "EXTENDED_ARG":
                chain = []
    return [chain for chain in found if chain[0].isidentifier()]  # pytest adds its own, with an @


def _strip(node: ast.AST) -> None:
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.Module)) and ast.get_docstring(node):
        node.body = node.body[1:] or [ast.copy_location(ast.Pass(), node.body[0])]
    if isinstance(node, _FUNCTIONS):
        node.returns = None
    elif isinstance(node, ast.arg):
        node.annotation = None


def _top_level(body: Iterable[ast.AST]) -> Iterator[ast.stmt]:
    for node in body:
        if isinstance(node, ast.If | ast.Try | ast.ExceptHandler):
            yield from _top_level(ast.iter_child_nodes(node))
        elif isinstance(node, ast.stmt):
            yield node


def _defined(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield node.name
        case ast.alias():
            yield node.asname or node.name.partition(".")[0]
        case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
            yield from _root(node)
        case ast.Subscript(ctx=ast.Store() | ast.Del()):
            yield from _root(node)
        case ast.Expr(ast.Call(ast.Attribute(owner, method))) if method in _MUTATORS:
            yield from _root(owner)
        case ast.comprehension() | ast.Lambda():
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _defined(child)


def _root(node: ast.AST) -> Iterator[str]:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    if isinstance(node, ast.Name):
        yield node.id

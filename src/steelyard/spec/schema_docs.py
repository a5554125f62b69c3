"""Descriptions from docstrings. Python drops those of fields, so they are read from the source."""

import ast
import inspect
import sys
from collections.abc import Iterator
from functools import cache
from itertools import pairwise


def summary(struct: type) -> str:
    """The first paragraph of its own docstring."""
    return _line(inspect.cleandoc(vars(struct).get("__doc__") or "").partition("\n\n")[0])


def field_docs(struct: type) -> dict[str, str]:
    """A class that is put together from another's fields names that one in `fields_from`."""
    copied = field_docs(struct.fields_from) if hasattr(struct, "fields_from") else {}
    bases = reversed(struct.__mro__)
    return copied | {name: text for base in bases for name, text in _own(base).items()}


@cache
def _own(struct: type) -> dict[str, str]:
    try:
        source = inspect.getsource(sys.modules[struct.__module__])
        return _by_class(source).get(struct.__qualname__, {})
    except (KeyError, OSError, TypeError, SyntaxError):  # built in, or typed at a prompt
        return {}


@cache
def _by_class(source: str) -> dict[str, dict[str, str]]:
    """Asking `inspect` for each class's source would parse the whole module each time."""
    return dict(reversed(list(_classes(ast.parse(source), ""))))


def _classes(around: ast.AST, prefix: str) -> Iterator[tuple[str, dict[str, str]]]:
    for node in ast.iter_child_nodes(around):
        if isinstance(node, ast.ClassDef):
            yield prefix + node.name, _fields(node)
            yield from _classes(node, f"{prefix}{node.name}.")
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _classes(node, f"{prefix}{node.name}.<locals>.")
        elif not isinstance(node, ast.expr):
            yield from _classes(node, prefix)


def _fields(node: ast.ClassDef) -> dict[str, str]:
    return {
        ast.unparse(field.target): _line(after.value.value)
        for field, after in pairwise(node.body)
        if isinstance(field, ast.AnnAssign)
        and isinstance(after, ast.Expr)
        and isinstance(after.value, ast.Constant)
        and isinstance(after.value.value, str)
    }


def _line(text: str) -> str:
    return " ".join(text.split())

"""Makes the tests' comparisons, and their uses of built-in functions, go through the guard."""

from __future__ import annotations

import ast
import re
from collections.abc import Container
from typing import Any

GUARD = "@guard"
"""Its name among the builtins, which no source text can spell."""

_COMPARED = {ast.Eq: "==", ast.NotEq: "!=", ast.In: "in", ast.NotIn: "not in"}
_CALLS = [
    (re.compile(r"Not|_not|Raises|Regex|Is|True|False|call|await"), ""),
    (re.compile(r"assert_?[Ii]n$"), "in"),
    (re.compile(r"assert.*(Less|Greater)"), "<"),
    (re.compile(r"assert.*([Aa]lmost|close)|(is|all)close$"), "-"),
    (re.compile(r"assert|(eq|equal)_?$"), "=="),
]


def rewrite(tree: ast.Module, protected: Container[str]) -> None:
    """`protected` are the names that the code under test must not redefine. The tests may."""
    nodes, bound = [], set()
    for node in ast.walk(tree):
        nodes.append(node)
        if isinstance(node, ast.Name):
            bound.add("" if isinstance(node.ctx, ast.Load) else node.id)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name)
        else:
            bound.add(getattr(node, "arg" if isinstance(node, ast.arg) else "name", ""))

    def changed(node: Any) -> Any:
        kind = type(node)
        if kind is ast.Compare:
            return _comparison(node)
        if kind is ast.BinOp and isinstance(node.op, ast.Sub) and not _is_literal(node):
            return call_guard(node, "compare", "-", node.left, node.right)
        if kind is ast.Call:
            _check_call(node)
            name = node.func.id if type(node.func) is ast.Name else ""
            if name in protected and name not in bound and name != "super":
                node.func = call_guard(node.func, "original", name, node.func)
        return node

    for node in reversed(nodes):  # Each after its children.
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                value[:] = map(changed, value)
            elif isinstance(value, ast.expr):
                setattr(node, field, changed(value))


def _is_literal(node: ast.BinOp) -> bool:
    """Such as `1 - 2j`, which may be a pattern of `match`."""
    return isinstance(getattr(node.right, "value", None), complex)


def _comparison(node: ast.Compare) -> ast.expr:
    kinds = [type(one) for one in node.ops]
    if len(kinds) == 1 and kinds[0] in _COMPARED:
        return call_guard(node, "compare", _COMPARED[kinds[0]], node.left, node.comparators[0])
    if {ast.Is, ast.IsNot}.isdisjoint(kinds):
        sign = "==" if ast.Eq in kinds else "<"
        node.left, *node.comparators = (
            one if isinstance(one, ast.Constant) else call_guard(one, "operand", sign, one)
            for one in (node.left, *node.comparators)
        )
    return node


def _check_call(node: ast.Call) -> None:
    """Such as `self.assertEqual(a, b)`, which compares in a library."""
    name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
    pair = node.args[:2]
    if len(pair) == 2 and not any(isinstance(one, ast.Starred) for one in pair):
        sign = next((sign for pattern, sign in _CALLS if pattern.search(name)), "")
        if sign:
            both = ast.Starred(call_guard(node, "operands", sign, *pair), ast.Load())
            node.args[:2] = [ast.copy_location(both, node)]


def call_guard(place: ast.AST, method: str, first: str, *operands: ast.expr) -> ast.expr:
    guard, constant = ast.Name(GUARD, ast.Load()), ast.Constant(first)
    function = ast.Attribute(guard, method, ast.Load())
    call = ast.Call(function, [constant, *operands], [])
    for node in (guard, constant, function, call):
        ast.copy_location(node, place)
    return call

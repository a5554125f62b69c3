"""Has a failure count where plain tests would only print it, or drop it, and go on."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from .rewriting import call_guard

_RUNS = ("run", "testmod", "testfile")
_BROAD = ("AssertionError", "Exception", "BaseException")


def expose(tree: ast.Module) -> None:
    nodes = list(ast.walk(tree))
    scopes = [one for one in nodes if isinstance(one, (ast.FunctionDef, ast.AsyncFunctionDef))]
    for node in nodes:
        if isinstance(node, ast.Try):
            around = [one for one in scopes if one.lineno < node.lineno <= (one.end_lineno or 0)]
            if not _is_followed_up(node, around[-1] if around else tree):
                _expose_handlers(node)
        elif isinstance(node, ast.Expr) and (name := _called(node)) in _RUNS:
            node.value = call_guard(node.value, "ignored", name, node.value)


def _called(node: ast.stmt) -> str:
    function = getattr(node.value, "func", None) if isinstance(node, ast.Expr) else None
    return getattr(function, "attr", None) or getattr(function, "id", "")


def _is_followed_up(node: ast.Try, scope: ast.AST) -> bool:
    """Success skips a later check, or is noted for one: a retry, a second right answer, a tally."""
    success = (node.orelse or node.body)[-1]
    checks = (one for one in ast.walk(scope) if isinstance(one, (ast.Assert, ast.Raise)))
    later = [one for one in checks if one.lineno > (node.end_lineno or 0)]
    if isinstance(success, (ast.Break, ast.Return)):
        return bool(later)
    noted = _names([success], ast.Store) if isinstance(success, (ast.Assign, ast.AugAssign)) else ()
    return not _names(later, ast.Load).isdisjoint(noted)


def _names(statements: Iterable[ast.AST], use: type) -> set[str]:
    nodes = (node for one in statements for node in ast.walk(one))
    return {one.id for one in nodes if isinstance(one, ast.Name) and isinstance(one.ctx, use)}


def _expose_handlers(node: ast.Try) -> None:
    """With an `else`, or a `raise` at its end, it is there to see an assertion fail."""
    asserts = [one for part in node.body for one in ast.walk(part) if isinstance(one, ast.Assert)]
    expects_error = any(isinstance(one.test, ast.Constant) for one in asserts)
    checks_assertion = expects_error and not all(isinstance(a.test, ast.Constant) for a in asserts)
    raises = any(isinstance(one, (ast.Raise, ast.Assert)) for one in node.orelse)
    if not asserts or raises or isinstance(node.body[-1], ast.Raise):
        return
    for handler in node.handlers:
        caught = getattr(handler.type, "id", "") if handler.type else "BaseException"
        acts = [one for one in handler.body if not isinstance(one, ast.Pass)]
        is_idle = all(_called(one) in ("print", "print_exc") for one in acts)
        if caught in _BROAD and is_idle and not (checks_assertion and caught == "AssertionError"):
            # A handler that says nothing may be allowing the code to raise.
            which = "any" if acts and not expects_error else "assertion"
            call = call_guard(handler, "swallowed", which)
            handler.body.insert(0, ast.copy_location(ast.Expr(call), handler))

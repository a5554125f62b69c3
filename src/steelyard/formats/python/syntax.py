"""What a piece of Python says and uses. Nothing here recurses, since a tree may be very deep."""

import ast
import dis
from collections.abc import Iterator
from hashlib import sha256
from types import CodeType

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_OPENS = ("open", "FileHandler", "RotatingFileHandler", "connect")
_TAKE_FOLDERS = ("Path", "join", "joinpath", "with_name", "listdir", "scandir", "walk")
_WRITES = ("write_text", "write_bytes", "touch")


def hash_of(root: ast.AST) -> str:
    """The same after reformatting, after renaming the function itself, and in a later Python."""
    parts: list[object] = []
    for node in ast.walk(root):
        parts.append(type(node).__name__)
        for field, value in ast.iter_fields(node):
            if value is None or value == [] or field == "kind":
                continue
            if isinstance(value, list):
                parts.append((field, [one if isinstance(one, str) else 0 for one in value]))
            elif not (node is root and field == "name" and isinstance(node, FUNCTIONS)):
                parts.append((field, 0 if isinstance(value, ast.AST) else value))
    return sha256(ascii(parts).encode()).hexdigest()


def strings(node: ast.AST) -> Iterator[str]:
    """Its string literals. One that is only compared names no file, but may name a variable."""
    every = list(ast.walk(node))
    comparisons = (one for one in every if isinstance(one, ast.Compare))
    compared = {side for one in comparisons for side in (one.left, *one.comparators)}
    for one in every:
        text = one.value if isinstance(one, ast.Constant) else None
        if isinstance(text, str) and (one not in compared or text.isupper()):
            yield text


def path_parts(root: ast.AST) -> Iterator[str]:
    """The literals that it uses as a part of a path, and that may so name a folder."""
    for node in ast.walk(root):
        parts: list[ast.expr] = []
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            parts = [node.left, node.right]
        elif isinstance(node, ast.Call) and _called(node) in _TAKE_FOLDERS:
            parts = node.args
        elif isinstance(node, ast.JoinedStr):
            parts = [one for one in node.values if str(getattr(one, "value", "")).endswith("/")]
        texts = (one.value for one in parts if isinstance(one, ast.Constant))
        yield from (text for text in texts if isinstance(text, str))


def _called(call: ast.Call) -> str | None:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", None)


def dotted(node: ast.AST) -> list[str]:
    """The parts of `a.b.c`, past any subscripts. There are none unless it begins with a name."""
    parts = []
    while isinstance(node, ast.Attribute | ast.Subscript):
        if isinstance(node, ast.Attribute):
            parts.append(node.attr)
        node = node.value
    return [node.id, *reversed(parts)] if isinstance(node, ast.Name) else []


def names_read(root: ast.AST) -> Iterator[list[str]]:
    """Each name that it reads, local or not, with all the attributes that are taken from it."""
    inner = {node.value for node in ast.walk(root) if isinstance(node, ast.Attribute)}
    for node in ast.walk(root):
        is_read = isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)
        if is_read and node not in inner and (parts := dotted(node)):
            yield parts


def attributes_read(root: ast.AST) -> Iterator[str]:
    for node in ast.walk(root):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            yield node.attr


def paths_written(root: ast.AST) -> Iterator[ast.AST]:
    """The expressions for the files that it writes, and for the databases that it opens."""
    for node in ast.walk(root):
        if not isinstance(node, ast.Call):
            continue
        owner = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        name = _called(node)
        given = [*node.args, *(one.value for one in node.keywords)]
        modes = (one.value for one in given if isinstance(one, ast.Constant))
        writes = any(isinstance(mode, str) and _is_writing(mode) for mode in modes)
        if name in _WRITES or (name == "open" and writes):
            yield from owner
        if name in _OPENS and (writes or name != "open"):
            yield from given[:1]


def _is_writing(mode: str) -> bool:
    return set(mode) <= set("rwxabt+") and not set(mode) <= set("rbt")


def nested(code: CodeType) -> Iterator[CodeType]:
    waiting = [code]
    while waiting:
        yield (code := waiting.pop())
        waiting += [inner for inner in code.co_consts if isinstance(inner, CodeType)]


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

"""What a Python file declares."""

import re

from tree_sitter import Node

from steelyard.scenarios.knowledge_base.drift.code import Code, children, field
from steelyard.scenarios.knowledge_base.drift.symbols import (
    CONSTRUCTOR,
    Import,
    Parameter,
    Signature,
    Symbol,
)

PLAIN_DECORATOR = re.compile(
    r"(?:static|class|abstract)method|overload|override|final|(?:async)?contextmanager"
    r"|(?:lru_)?cache|deprecated|dataclass|total_ordering|runtime_checkable"
)
PLAIN_BASE = re.compile(
    r"(?:\w+\.)?(?:object|ABC|Generic|Protocol|metaclass ?= ?(?:abc\.)?ABCMeta)\b"
)
DYNAMIC_CLASS = re.compile(rb"\bsetattr\(|__getattr(?:ibute)?__|__dict__")
DYNAMIC_MODULE = re.compile(
    rb"(?m)^def __getattr__|\b(?:globals|locals|vars)\(\)(?:\[|\.update)|sys\.modules\["
)
ATTRIBUTE = re.compile(rb"\b(?:self|cls)\.(\w+)(?=[^\n(]{0,200}=)")
COMPOUND = ("_statement", "_clause", "block")


def imports(code: Code, node: Node) -> list[Import]:
    if node.type not in ("import_statement", "import_from_statement"):
        return []
    origin = code.text(node, "module_name")
    found = [Import("*", origin) for _ in children(node, "wildcard_import")]
    for child in node.children_by_field_name("name"):
        name, alias = code.text(child, "name") or code.text(child), code.text(child, "alias")
        top = name.partition(".")[0]
        if origin:
            found.append(Import(alias or name, origin, name))
        else:
            found.append(Import(alias, name) if alias else Import(top, top))
    return found


def declare(code: Code, name: str) -> Symbol:
    module = code.module(name)
    module.open |= code.mentions(code.root, DYNAMIC_MODULE)
    _block(code, code.root, module)
    return module


def _absolute(origin: str, code: Code, owner: Symbol) -> str:
    rest = origin.lstrip(".")
    if rest == origin:
        return origin
    up = len(origin) - len(rest) - ("__init__.py" in code.file)
    parts = owner.scopes[-1].name.split(".")
    return ".".join(filter(None, [*parts[: max(len(parts) - up, 0)], rest]))


def _block(code: Code, block: Node, owner: Symbol) -> None:
    for node in children(block):
        decorators = [code.text(d)[1:] for d in children(node, "decorator")]
        decorators = [d.partition("(")[0].rpartition(".")[2] for d in decorators]
        node = field(node, "definition") or node
        if node.type == "function_definition":
            _function(code, node, decorators, owner)
        elif node.type == "class_definition":
            _class(code, node, decorators, owner)
        elif node.type in ("assignment", "type_alias_statement"):
            _assignment(code, node, owner)
        elif found := imports(code, node):
            for one in found:
                one.module = _absolute(one.module, code, owner)
                owner.add(code.imported(node, one))
        elif node.type.endswith(COMPOUND):
            _block(code, node, owner)


def _assignment(code: Code, node: Node, owner: Symbol) -> None:
    left, right = code.text(node, "left").partition("[")[0], field(node, "right")
    if "." not in left:
        for name in re.findall(r"\w+", left):
            owner.add(code.value(node, name, code.text(node, "type"), code.text(right)))
    elif patched := owner.members.get(left.partition(".")[0]):
        patched[0].add(code.value(node, left.rpartition(".")[2]))
    if right and right.type == "assignment":
        _assignment(code, right, owner)


def _function(code: Code, node: Node, decorators: list[str], owner: Symbol) -> None:
    name, returns = code.text(node, "name"), code.text(node, "return_type")
    if any(d.endswith(("property", "setter", "deleter")) for d in decorators):
        owner.add(code.value(node, name, returns))
        return
    symbol = code.function(node, CONSTRUCTOR if name in ("__init__", "__new__") else name, returns)
    symbol.static = "staticmethod" in decorators or "classmethod" in decorators
    if signature := symbol.signature:
        signature.loose = not all(map(PLAIN_DECORATOR.fullmatch, decorators))
        if any("contextmanager" in d for d in decorators):
            signature.returns = ""
        bound = owner.kind == "class" and "staticmethod" not in decorators
        if bound and signature.parameters and not signature.parameters[0].variadic:
            del signature.parameters[0]
    owner.add(symbol)


def _class(code: Code, node: Node, decorators: list[str], owner: Symbol) -> None:
    symbol = owner.add(code.symbol(node, "class"))
    bases = map(code.text, children(field(node, "superclasses")))
    symbol.bases = [base for base in bases if not PLAIN_BASE.match(base)]
    symbol.open |= code.mentions(node, DYNAMIC_CLASS)
    symbol.open |= not all(map(PLAIN_DECORATOR.fullmatch, decorators))
    _block(code, field(node, "body") or node, symbol)
    if CONSTRUCTOR not in symbol.members and decorators:
        made = code.symbol(node, "function", CONSTRUCTOR)
        if decorators == ["dataclass"] and not symbol.bases:
            made.signature = Signature(_fields(symbol))
        if "dataclass" in decorators or symbol.open:
            symbol.add(made)
    for found in ATTRIBUTE.finditer(code.bare, node.start_byte, node.end_byte):
        if (name := found[1].decode()) not in symbol.members:
            symbol.add(Symbol(name, "value", "python", symbol.where))


def _fields(dataclass: Symbol) -> list[Parameter]:
    return [
        Parameter(name, "" if "InitVar" in member.type else member.type, member.value)
        for name, (member, *_) in dataclass.members.items()
        if member.kind == "value"
        and member.where.quote.startswith(name)
        and member.type
        and not re.search(r"ClassVar|KW_ONLY|init ?= ?False", member.type + member.value)
    ]

"""What a TypeScript or JavaScript file declares."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from steelyard.scenarios.knowledge_base.drift.code import Code, children, field
from steelyard.scenarios.knowledge_base.drift.symbols import CONSTRUCTOR, Import, Symbol

FUNCTIONS = (
    "function_declaration", "generator_function_declaration", "function_signature",
    "function_expression", "generator_function", "arrow_function", "function_type",
    "method_definition", "method_signature", "abstract_method_signature",
)  # fmt: skip
CLASSES = (
    "class", "class_declaration", "abstract_class_declaration", "interface_declaration",
    "enum_declaration", "object", "object_type",
)  # fmt: skip
NAMED_VALUES = ("variable_declarator", "public_field_definition", "property_signature", "pair")
WRAPPERS = (
    "export_statement", "ambient_declaration", "lexical_declaration", "variable_declaration",
    "expression_statement", "internal_module", "module", "statement_block",
)  # fmt: skip
ARGUMENTS = re.compile(rb"(?:call|from)\(arguments\b|\barguments\b(?!\.length|, ?\d)")
"""A use that reads them, and does not only count them."""
NOTHING = re.compile(r"(?:return ?)?(?:null|undefined|true|false)? ?;?")
"""What a hook does by default."""
IMPLEMENTATION = re.compile(rb"\bfunction ([\w$]+) ?\(|\.([\w$]+) = (?=async|function|\()")
DYNAMIC = re.compile(rb"\bnew Proxy\b|\bthis\[[^\]\n]{1,80}\] ?=[^=]|Object\.assign\(this\b")


def imports(code: Code, node: Node) -> list[Import]:
    if node.type == "variable_declarator":
        value = field(node, "value")
        if not value or not code.bare.startswith(b"require", value.start_byte):
            return []
        required = re.fullmatch(r"""require ?\(['"](.*?)['"]\)(?:\.(\w+))?""", code.text(value))
        if not required:
            return []
        origin, member, clause = required[1], required[2] or "", code.text(node, "name")
    elif node.type in ("import_statement", "export_statement") and field(node, "source"):
        origin, member = code.text(node, "source").strip("'\""), ""
        clause = re.sub(r"^\w+ ?(?:type )?| ?from ?['\"].*", "", code.text(node))
    else:
        return []
    whole, _, named = clause.partition("{")
    found = [Import(name, origin, member) for name in re.findall(r"([\w$]+|\*) ?(?:,|$)", whole)]
    for name, alias in re.findall(r"(?:type )?([\w$]+)(?:(?: as |: ?)([\w$]+))?[^,]*", named):
        found.append(Import(alias or name, origin, "" if name == "default" else name))
    return found


def declare(code: Code, name: str) -> Symbol:
    module = code.module(name)
    _block(code, code.root, module)
    if not code.file.endswith(".d.ts"):
        _mark_private(code, module)
    return module


def _mark_private(code: Code, module: Symbol) -> None:
    """In a file with `export` statements, a function that none of them names is private."""
    exports = children(code.root, "export_statement")
    if not exports:
        return
    public: set[str] = set()
    for export in exports:
        declared = field(export, "declaration")
        names = [declared, *children(declared, "variable_declarator")] if declared else []
        text = " ".join(code.text(n, "name") for n in names) if declared else code.text(export)
        public.update(re.findall(r"[\w$]+", text))
    for node in children(code.root, "function_declaration", "lexical_declaration"):
        for one in (node, *children(node, "variable_declarator")):
            for symbol in module.members.get(code.text(one, "name"), []):
                symbol.private |= symbol.kind == "function" and symbol.name not in public


def implementations(code: Code) -> Iterator[Symbol]:
    """Each function that has a name or is assigned to a member, however deeply it is nested."""
    for found in IMPLEMENTATION.finditer(code.bare):
        node = code.root.descendant_for_byte_range(*found.span(found.lastindex or 0))
        node = node and node.parent
        if node and node.type == "member_expression":
            node = field(node.parent, "right")
        if node and node.type in FUNCTIONS:
            yield _function(code, node, (found[1] or found[2]).decode())


def _function(code: Code, node: Node, name: str, returns: str = "") -> Symbol:
    symbol = code.function(node, CONSTRUCTOR if name == "constructor" else name, returns)
    if symbol.signature:
        symbol.signature.loose = code.mentions(node, ARGUMENTS)
        if not code.file.endswith(("ts", "tsx")):  # JavaScript has no required parameters.
            for parameter in symbol.signature.parameters:
                parameter.optional = True
            symbol.signature.loose |= not symbol.signature.parameters and _is_hook(code, node)
    return symbol


def _is_hook(code: Code, function: Node) -> bool:
    """Whether it only stands in for an override, and so need not name what it is passed."""
    body = field(function, "body")
    if body is None or code.text(function, "name") == "constructor":
        return False
    parts = children(body) if body.type == "statement_block" else [body]
    return all(
        part.type in ("comment", "throw_statement") or NOTHING.fullmatch(code.text(part))
        for part in parts
    )


def _block(code: Code, block: Node | None, owner: Symbol) -> None:
    for node in children(block):
        if found := imports(code, node):
            for one in found:
                owner.add(code.imported(node, one))
        elif node.type in WRAPPERS:
            _block(code, node, owner)
        elif node.type == "assignment_expression":
            _assignment(code, node, owner)
        elif node.type == "index_signature" or node.type == "spread_element":
            owner.open = True
        elif node.type == "type_alias_declaration":
            _alias(code, node, owner)
        elif name := code.text(node, "name", "key").strip("'\""):
            annotation = children(field(node, "type"))[:1]
            value = field(node, "value") or next(iter(annotation), None)
            _define(code, node, value if node.type in NAMED_VALUES else node, name, owner)
        elif node.type in ("shorthand_property_identifier", "property_identifier"):
            owner.add(code.value(node, code.text(node), value=code.text(node)))


def _define(code: Code, node: Node, value: Node | None, name: str, owner: Symbol) -> None:
    accessor = any(child.type in ("get", "set") for child in node.children)
    returns = code.text(value, "return_type").removeprefix(":").strip()
    if value and value.type in FUNCTIONS and not accessor:
        symbol = _function(code, value, name, returns)
        overloaded = any(s.signature for s in owner.members.get(symbol.name, [])[:1])
        if (
            overloaded
            and field(value, "body")
            and symbol.signature
            and symbol.signature.has("rest")
        ):
            return  # It only dispatches to the overloads above it.
    elif value and value.type in CLASSES:
        symbol = _class(code, value, name)
    else:
        type = returns or code.text(node, "type").removeprefix(":").strip()
        symbol = code.value(node, name, type, code.text(node, "value", "right"))
    if value != node:
        symbol.where = code.symbol(node, "value", name).where
    symbol.private = "private" in map(code.text, children(node, "accessibility_modifier"))
    owner.add(symbol)


def _class(code: Code, node: Node, name: str) -> Symbol:
    symbol = code.symbol(node, "class", name)
    symbol.open |= code.mentions(node, DYNAMIC)
    symbol.type = "" if "class" in node.type else node.type.partition("_")[0]
    for clause in children(node, "extends_type_clause"):
        symbol.bases += map(code.text, children(clause))
    for heritage in children(node, "class_heritage"):
        symbol.bases += [code.text(c, "value") for c in children(heritage, "extends_clause")]
    _block(code, field(node, "body") or node, symbol)
    return symbol


def _alias(code: Code, node: Node, owner: Symbol) -> None:
    value = field(node, "value")
    if value and value.type == "object_type":
        _define(code, node, value, code.text(node, "name"), owner)
    else:
        alias = owner.add(code.symbol(node, "alias"))
        alias.type = code.text(value)
        for part in _object_types(value):
            _block(code, part, alias)


def _object_types(node: Node | None) -> Iterator[Node]:
    """The `{...}` parts of a type such as `Base & {...}`."""
    pending = [node] if node else []
    while pending:
        part = pending.pop()
        if part.type == "object_type":
            yield part
        elif part.type in ("intersection_type", "parenthesized_type"):
            pending += reversed(children(part))


def _assignment(code: Code, node: Node, module: Symbol) -> None:
    """`exports.f = ...`, `module.exports = ...` and `Class.prototype.f = ...`."""
    target, value = code.text(node, "left"), field(node, "right")
    path = [part for part in target.split(".") if part not in ("module", "exports", "prototype")]
    if (
        value is None
        or "[" in target
        or (value.type == "call_expression" and target in code.text(value))
    ):
        return  # A wrapper around the function that was there keeps its parameters.
    if not path and value.type == "object":
        _block(code, value, module)
    elif len(path) > 1:
        extension = module.add(code.symbol(node, "extension", path[-2]))
        _define(code, node, value, path[-1], extension)
    elif name := path[0] if path else code.text(value, "name"):
        _define(code, node, value, name, module)

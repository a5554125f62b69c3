"""A parsed piece of code, and the symbols made from its nodes."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from tree_sitter import Language as Grammar
from tree_sitter import Node, Parser

from steelyard.core.values import Evidence
from steelyard.scenarios.knowledge_base.drift.brackets import split
from steelyard.scenarios.knowledge_base.drift.signatures import read_parameters
from steelyard.scenarios.knowledge_base.drift.symbols import Import, Kind, Language, Symbol

MAX_QUOTE = 400
MAX_SOURCE = 2400
COMMENT_START = re.compile(rb"//|/\*")
PYTHON_COMMENT_START = re.compile(rb"#|\"\"\"|'''")


@cache
def _grammar(language: Language, jsx: bool) -> Grammar:
    if language == "script":
        module = import_module("tree_sitter_typescript")
        return Grammar(module.language_tsx() if jsx else module.language_typescript())
    return Grammar(import_module(f"tree_sitter_{language}").language())


def children(node: Node | None, *types: str) -> list[Node]:
    """The named children of these types, or all that are not comments."""
    found = node.named_children if node else []
    return [c for c in found if (c.type in types if types else not c.type.endswith("comment"))]


def field(node: Node | None, *names: str) -> Node | None:
    """The first of these fields that the node has."""
    for name in names:
        if node and (found := node.child_by_field_name(name)):
            return found
    return None


class Code:
    def __init__(self, data: bytes, language: Language, file: str = "") -> None:
        self.data, self.language, self.file = data, language, file
        self.root = Parser(_grammar(language, file.endswith(("x", "js")))).parse(data).root_node
        bare = bytearray(data)
        for node in self._comments():
            bare[node.start_byte : node.end_byte] = b" " * (node.end_byte - node.start_byte)
        self.bare = bytes(bare)
        """The same bytes with comments and docstrings blanked."""

    def _comments(self) -> Iterator[Node]:
        # A tree query would be shorter, but takes quadratic time on code that does not parse.
        pattern = PYTHON_COMMENT_START if self.language == "python" else COMMENT_START
        at = 0
        while found := pattern.search(self.data, at):
            at = found.end()
            node = self.root.descendant_for_byte_range(found.start(), at)
            if node and node.type == "string_start":
                node = node.parent and node.parent.parent
                if not node or node.type != "expression_statement" or node.child_count > 1:
                    continue
            elif not node or not node.type.endswith("comment"):
                continue
            at = node.end_byte
            yield node

    def text(self, node: Node | None, *fields: str) -> str:
        """A node, or one of its fields, on one line and without comments."""
        node = field(node, *fields) if fields else node
        data = self.bare[node.start_byte : node.end_byte] if node else b""
        return " ".join(data.decode(errors="replace").split())

    def mentions(self, node: Node, pattern: re.Pattern[bytes]) -> bool:
        return pattern.search(self.bare, node.start_byte, node.end_byte) is not None

    def _evidence(self, first: Node, end: int, limit: int) -> Evidence:
        data = self.data[first.start_byte : min(end, first.start_byte + limit)]
        return Evidence(data.decode(errors="ignore").strip(), self.file, first.start_point.row + 1)

    def module(self, name: str) -> Symbol:
        """It is shown by its first statement, such as the package clause."""
        first = next(iter(children(self.root)), self.root)
        where = self._evidence(first, first.end_byte, MAX_QUOTE)
        where = Evidence(where.quote.partition("\n")[0], self.file, where.line)
        return Symbol(name, "module", self.language, where, open=self.root.has_error)

    def symbol(self, node: Node, kind: Kind, name: str = "") -> Symbol:
        body = field(node, "body") or field(field(node, "value", "right"), "body")
        where = self._evidence(node, body.start_byte if body else node.end_byte, MAX_QUOTE)
        symbol = Symbol(name or self.text(node, "name"), kind, self.language, where)
        if kind in ("class", "function"):
            first = node
            for _ in range(12):
                before = first.prev_sibling
                if not before or not before.type.endswith("comment"):
                    break
                if node.start_byte - before.start_byte > MAX_SOURCE // 2:
                    break
                first = before
            symbol.source = self._evidence(first, node.end_byte, MAX_SOURCE)
            symbol.open = node.has_error
        for parameter in children(field(node, "type_parameters")):
            symbol.generics += re.findall(r"(?<![@\w])\w+", self.text(parameter))[:1]
        return symbol

    def value(self, node: Node, name: str, type: str = "", value: str = "") -> Symbol:
        symbol = self.symbol(node, "value", name)
        symbol.type, symbol.value = type, value[:MAX_QUOTE]
        return symbol

    def imported(self, node: Node, found: Import) -> Symbol:
        symbol = self.symbol(node, "import", found.local)
        symbol.type, symbol.value = found.name, found.module
        return symbol

    def function(self, node: Node, name: str = "", returns: str = "") -> Symbol:
        """A function, which has no signature if its parameters cannot be read."""
        symbol = self.symbol(node, "function", name)
        listed = field(node, "parameters")
        parts = [self.text(part) for part in children(listed)] or [self.text(node, "parameter")]
        if self.language == "go":  # `a, b int` is one node.
            parts = [name for part in parts for name in split(part)]
        if not (listed and listed.has_error):
            symbol.signature = read_parameters([(p, False) for p in parts if p], self.language)
        if symbol.signature:
            symbol.signature.returns = returns
        return symbol

"""Resolves the names in a page's examples to the source, and checks each call."""

import re
from pathlib import PurePosixPath

from msgspec import Struct
from msgspec.structs import replace
from tree_sitter import Node

from steelyard.scenarios.knowledge_base.drift import nodes
from steelyard.scenarios.knowledge_base.drift.code import Code, children, field
from steelyard.scenarios.knowledge_base.drift.compare import Arguments, Comparison
from steelyard.scenarios.knowledge_base.drift.fences import without_prompts
from steelyard.scenarios.knowledge_base.drift.index import SourceIndex
from steelyard.scenarios.knowledge_base.drift.languages import IMPORTS
from steelyard.scenarios.knowledge_base.drift.lookup import (
    callables,
    classes_of,
    lacks,
    member,
    module_of,
    named,
    overloaded_elsewhere,
    top_level,
    wraps_namesake,
)
from steelyard.scenarios.knowledge_base.drift.mentions import Example
from steelyard.scenarios.knowledge_base.drift.results import Ledger, Place
from steelyard.scenarios.knowledge_base.drift.signatures import results
from steelyard.scenarios.knowledge_base.drift.standard import STANDARD
from steelyard.scenarios.knowledge_base.drift.symbols import Import, Language, Symbol, simple_name
from steelyard.scenarios.knowledge_base.drift.usage import PageUsage

MAX_DEPTH = 120


class Value(Struct, frozen=True):
    """The symbols that an expression may refer to. With none, it is external or unknown."""

    symbols: list[Symbol] = []
    instance: bool = False
    guessed: bool = False
    """The page never says where the name comes from."""
    derived: bool = False
    """It is returned by the source, which does not declare its class."""


UNKNOWN = Value()
FREE = Value(guessed=True)
"""Not known to be external: a parameter with no type, or a name that is never bound."""
DERIVED = Value(guessed=True, derived=True)


class Examples:
    """The examples of one page in one language. A name keeps its meaning to the next example."""

    def __init__(
        self, index: SourceIndex, language: Language, ledger: Ledger, usage: PageUsage
    ) -> None:
        self.index, self.language, self.ledger = index, language, ledger
        self._usage = usage
        self._names: dict[str, Value] = {}
        self._local: list[dict[str, Value]] = []
        self._carried: dict[str, Value] = {}
        self._starred = False

    def check(self, example: Example, subjects: list[Symbol]) -> None:
        text = without_prompts(example.text) if self.language == "python" else example.text
        if example.inline and self.language == "java":
            text = f"{text.rstrip(';')};"
        file = "example.tsx" if "/>" in text or "</" in text else ""
        self._code = Code(f"{text}\n".encode(errors="replace"), self.language, file)
        self._lines, self._example = text.split("\n"), example
        self._subjects = [symbol for symbol in subjects if symbol.language == self.language]
        # An object of an earlier example may not be the one that this example means.
        for name, value in self._names.items():
            self._carried[name] = replace(value, guessed=value.guessed or value.instance)
        self._names = {}
        if example.language or not self._code.root.has_error:
            self._visit(self._code.root, 0)
        elif example.inline:
            self.ledger.unresolved(example.text.partition("(")[0])

    def _place(self, node: Node) -> Place:
        row = min(node.start_point.row, len(self._lines) - 1)
        place = self._example.place
        return replace(place, quote=self._lines[row][:400].strip(), line=place.line + row)

    def _bind(self, target: Node | None, value: Value) -> None:
        """The first name takes the value, as in Go's `client, err :=`. Any others are unknown."""
        scope = self._local[-1] if self._local else self._names
        for name, whole in nodes.bound_names(self._code, target):
            scope[name] = value if whole else UNKNOWN

    def _visit(self, node: Node | None, depth: int) -> Value:
        if node is None or depth > MAX_DEPTH:
            return UNKNOWN
        code, kind, depth = self._code, node.type, depth + 1
        if found := IMPORTS[self.language](code, node):
            for one in found:
                self._names[one.local] = self._import(one, node)
        elif kind in nodes.NAMES or kind == "super":
            return self._name(code.text(node))
        elif kind in nodes.CALLS:
            return self._call(node, depth)
        elif kind in nodes.MEMBERS:
            owner, name = nodes.member_parts(node)
            return self._member(self._visit(owner, depth), name)
        elif kind == "composite_literal":
            return self._literal(node, depth)
        elif kind in nodes.BINDINGS and (kind != "for_statement" or self.language == "python"):
            self._binding(node, depth)
        else:
            return self._compound(node, depth)
        return UNKNOWN

    def _compound(self, node: Node, depth: int) -> Value:
        if node.type in nodes.DEFINITIONS:
            bases = [self._visit(base, depth) for base in nodes.bases(node)]
            ours = [s for base in bases for s in base.symbols if s.kind == "class"]
            self._bind(field(node, "name"), DERIVED if ours else UNKNOWN)
            if bases:
                alone = ours and len(bases) == 1
                self._names["super"] = Value(ours, True, True) if alone else UNKNOWN
        scoped = node.type in nodes.FUNCTIONS
        if scoped:
            self._local.append({})
            for listed in (field(node, "receiver"), field(node, "parameters", "parameter")):
                for one in children(listed) or ([listed] if listed else []):
                    self._bind(one, FREE)
        values = [self._visit(child, depth) for child in children(node)]
        if scoped:
            self._local.pop()
        return values[0] if node.type in nodes.TRANSPARENT and len(values) == 1 else UNKNOWN

    def _binding(self, node: Node, depth: int) -> None:
        target, type, source, keeps = nodes.binding_parts(node)
        value = self._visit(source, depth)
        if target and target.type in nodes.MEMBERS and self.language in ("go", "java"):
            self._visit(target, depth)
        declared = self._type(type, depth)
        if (
            type
            and (self._code.text(type) != "var")
            and (declared.symbols or self.language == "java")
        ):
            value = declared
        elif not keeps:
            value = FREE if node.type == "required_parameter" and not type else UNKNOWN
        self._bind(target, value)
        self._visit(field(node, "body"), depth)

    def _type(self, node: Node | None, depth: int) -> Value:
        """An instance of the type that the example names."""
        while node and node.type in nodes.TYPE_WRAPPERS and children(node):
            node = children(node)[0]
        if node is None or node.type not in (*nodes.NAMES, *nodes.MEMBERS):
            return UNKNOWN
        value = self._visit(node, depth)
        classes = not value.instance and all(symbol.kind == "class" for symbol in value.symbols)
        return replace(value, instance=True) if classes else UNKNOWN

    def _import(self, found: Import, node: Node) -> Value:
        module = module_of(self.index, self.language, found.module)
        if found.local in ("*", "."):
            self._starred |= module is None and not found.module.startswith("java.")
        if module is None:
            parent, _, last = found.module.rpartition(".")
            above = module_of(self.index, "python", parent) if self.language == "python" else None
            if above and last not in self._usage.own_modules and lacks(self.index, above, last):
                self.ledger.missing(self._place(node), last, above)
            elif self.language == "go" and "/" in found.module:
                return self._unpublished(found)
            elif self.language == "script" and found.module.startswith("."):
                return self._relative(found)
            return UNKNOWN
        value = Value([module])
        if self.language == "script" and not found.name:  # The default export, by its usual name.
            same = member(self.index, module, found.local)
            if classes := self._classes(same):
                return Value([*classes, module], instance=True)
            return Value([*same, module]) if same else value
        for name in filter(None, found.name.split(".")):
            value = self._member(value, node, name)
        return value

    def _unpublished(self, found: Import) -> Value:
        """A Go package of a source that has no go.mod, and so no known import path."""
        packages = [s for s in top_level(self.index, "go", found.local) if s.kind == "module"]
        ours = [s for s in packages if s.value.startswith("/")]
        return Value(ours if found.local not in STANDARD["go"] else [], guessed=True)

    def _relative(self, found: Import) -> Value:
        """`./client` is taken for the source's file of that name, if that has what is imported."""
        stem = PurePosixPath(found.module).stem
        symbols = top_level(self.index, "script", found.name or found.local)
        ours = [s for s in symbols if PurePosixPath(s.where.file or "").stem == stem != "index"]
        return Value(ours, guessed=True) if ours else UNKNOWN

    def _name(self, name: str) -> Value:
        for scope in (*reversed(self._local), self._names, self._carried):
            if name in scope:
                return scope[name]
        if name == "super":  # Of a class that the example leaves out.
            return DERIVED
        if name in STANDARD[self.language] or self._starred:
            return UNKNOWN
        if module := self.index.modules.get((self.language, name)):
            return Value([module], guessed=True)
        found = [s for s in top_level(self.index, self.language, name) if not s.private]
        declared = [s for s in found if s.kind != "value"]
        if not declared and name[:1].isupper() and (classes := self._classes(found)):
            return Value(classes, True, True)
        return Value(declared, guessed=True)

    def _classes(self, symbols: list[Symbol]) -> list[Symbol]:
        """The class of a variable or a field, if the source gives it one type."""
        typed = [s for s in symbols if s.type]
        if len(typed) != 1 or any(s.kind != "value" for s in symbols):
            return []
        return classes_of(self.index, typed[0].owner or typed[0], typed[0].type)

    def _undefined(self, name: Node) -> bool:
        text = self._code.text(name)
        module = self.language in ("python", "go") and bool(self._name(text).symbols)
        return not module and not any(
            text in scope for scope in (self._carried, self._names, *self._local)
        )

    def _member(self, owner: Value, node: Node | None, name: str = "") -> Value:
        if node is None:
            return UNKNOWN
        if not owner.symbols:
            return owner
        name = name or self._code.text(node)
        found = [m for symbol in owner.symbols for m in member(self.index, symbol, name)]
        if not found:
            added = self._usage.adds(self.language, name)
            added |= name in self._usage.own_modules and owner.symbols[0].kind == "module"
            plausible = added or (owner.guessed and self.index.mentions(name))
            plausible |= any(self._in_namesake(symbol, name) for symbol in owner.symbols)
            if not plausible and all(lacks(self.index, symbol, name) for symbol in owner.symbols):
                self.ledger.missing(self._place(node), name, owner.symbols[0])
                return UNKNOWN
            return DERIVED if self.index.mentions(name) else FREE
        if classes := self._classes(found):
            return Value(classes, True, owner.guessed)
        # A method name that is specific to the source confirms the guess.
        return Value(
            found, guessed=owner.guessed and not owner.instance and found[0].kind == "class"
        )

    def _in_namesake(self, package: Symbol, name: str) -> bool:
        """Whether a Go package's name may mean another package here, or a variable of its type."""
        if package.kind != "module" or self.language != "go":
            return False
        if wraps_namesake(self.index, package):
            return True
        methods = (s.owner for s in named(self.index, "go", name) if s.owner)
        if package.name not in self._names and any(owner.owner is package for owner in methods):
            return True
        same = top_level(self.index, "go", package.name)
        return any(s.kind == "module" and member(self.index, s, name) for s in same)

    def _literal(self, node: Node, depth: int) -> Value:
        """Go's `T{Field: value}`."""
        value = self._type(field(node, "type"), depth)
        struct = all(symbol.type == "struct" for symbol in value.symbols)
        for element in children(field(node, "body")):
            if struct and (key := field(element, "key")):
                self._member(value, key)
            self._visit(field(element, "value") or element, depth)
        return value

    def _call(self, node: Node, depth: int) -> Value:
        code = self._code
        owner, name, callee = nodes.call_parts(node)
        if code.text(callee) == "super" and self.language == "python":
            return self._name("super")
        if code.text(callee) == "require" and self.language == "script":  # `require("x")(options)`
            package = code.text(node, "arguments").strip("()'\" ")
            return DERIVED if module_of(self.index, "script", package) else UNKNOWN
        receiver = self._visit(owner, depth)
        if owner and owner.type == "identifier" and (receiver is FREE or self._undefined(owner)):
            classes = self._usage.classes(
                self.language, code.text(owner), code.text(name), self._subjects
            )
            receiver = Value(classes, True, True) if classes else receiver
        if owner:
            target = self._member(receiver, name)
            if (
                name
                and target.guessed
                and not target.symbols
                and not (name.parent or node).has_error
            ):
                self._unknown_method(receiver, owner, name)
        elif node.type == "method_invocation":
            target = self._names.get(code.text(name)) or self._carried.get(code.text(name), UNKNOWN)
        else:
            while callee and callee.type in nodes.TYPE_WRAPPERS:
                callee = children(callee)[0]
            target = self._visit(callee, depth)
        listed = field(node, "arguments")
        self._visit(listed, depth)
        self._visit(next(iter(children(node, "class_body")), None), depth)
        symbols = [] if target.instance else [s for s in target.symbols if s.kind != "module"]
        functions = callables(self.index, symbols)
        constructs = bool(symbols) and all(symbol.kind == "class" for symbol in symbols)
        unbound = (
            self.language == "python"
            and not receiver.instance
            and any(symbol.kind == "class" for symbol in receiver.symbols)
            and not all(function.static for function in functions)
        )
        # A script's default export may be another function than the one of that name.
        default = len(symbols) < len(target.symbols) and not constructs
        if functions and not unbound and not default:
            self._compare(node, name or callee or node, functions, target.guessed)
        elif constructs:
            self.ledger.checked(self._place(node), symbols[0], [])
        else:
            self.ledger.unresolved(nodes.shown(code, owner, name or callee))
        if constructs:
            return Value(symbols, True, target.guessed)
        if not functions:
            if target.symbols:
                return DERIVED if self._untyped(target.symbols) else UNKNOWN
            ours = target.guessed and self._usage.documents(
                self.language, code.text(name or callee)
            )
            return DERIVED if ours else target
        return self._returned(functions, receiver)

    def _untyped(self, symbols: list[Symbol]) -> bool:
        return not any(symbol.kind == "import" or symbol.type for symbol in symbols)

    def _unknown_method(self, receiver: Value, owner: Node, node: Node) -> None:
        """In an example under a signature, report a method that no code has, if its object comes
        from the source.

        That object's class may be unknown, or have members that its source does not show.
        """
        subject, name = self._example.subject, self._code.text(node)
        if not (subject and self._subjects and self._usage.is_unknown(self.language, name)):
            return
        variable = nodes.last_name(self._code, owner)
        alone = variable[:1].islower() and not self._local  # Not a class, nor in a callback.
        parameter = any(scope.get(variable) is FREE for scope in self._local[-1:])
        held = [s for s in receiver.symbols if s.kind in ("class", "module")]
        if (
            receiver.derived
            or (receiver.symbols and not held and self._untyped(receiver.symbols))
            or any(member(self.index, one, self._subjects[0].name) for one in held)
            or any(
                variable == one.qualifier.rpartition(".")[2] != ""
                for one in subject.readings.values()
            )
            or (not parameter and self._usage.is_documented(self.language, variable))
            or (alone and subject.form == "stated" and self._usage.never_shows(subject))
        ):
            self.ledger.missing(self._place(node), name, next(iter(held), None))

    def _compare(self, node: Node, name: Node, functions: list[Symbol], guessed: bool) -> None:
        arguments = nodes.arguments(self._code, node)
        if self._example.inline:  # Prose shows only the arguments that it is talking about.
            arguments = Arguments([], arguments.keywords, partial=True)
        options = [(Comparison(self.index, f).call(arguments), f) for f in functions]
        if self.language == "python":  # Its implementation comes last, and takes the most.
            options.reverse()
        given = len(arguments.positional)
        differences, function = min(
            options,
            key=lambda o: (
                len(o[0]),
                abs(len(o[1].signature.parameters if o[1].signature else []) - given),
            ),
        )
        # A short name that the page never imported may belong to any library.
        distinctive = function.name in {s.name for s in self._subjects} or re.search(
            r"[a-z][A-Z_]|^[A-Z]", function.title
        )
        if differences and (
            (guessed and not distinctive)
            or any(overloaded_elsewhere(self.index, f) for f in functions)
        ):
            self.ledger.unresolved(function.title)
        else:
            self.ledger.checked(self._place(name), function, differences)

    def _is_vague(self, type: str) -> bool:
        """Whether a type that names no single class of the source may still refer to one."""
        if self.language in ("go", "java"):
            return False
        meant = top_level(self.index, self.language, simple_name(type))
        own = any(symbol.kind in ("alias", "class") for symbol in meant)
        return own or type in ("", "any", "Any") or "this" in type.split()

    def _returned(self, functions: list[Symbol], receiver: Value) -> Value:
        found: list[Symbol] = []
        for function in functions:
            type = function.signature.returns if function.signature else ""
            if self.language == "go":
                type = next(iter(results(type)), "")
            type = re.sub(r"^Promise<(.*)>$", r"\1", type)
            if type.rpartition(".")[2] in ("Self", "this"):
                classes = receiver.symbols
            else:
                classes = classes_of(self.index, function, type)
            if not classes:
                return DERIVED if self._is_vague(type) else UNKNOWN
            found += classes
        package = any(symbol.kind == "module" for symbol in receiver.symbols)
        guessed = receiver.guessed and (package or len(functions) > 1)
        return Value(list(dict.fromkeys(found)), True, guessed)

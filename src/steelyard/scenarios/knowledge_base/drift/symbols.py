"""What a source file declares, in one shape for every language."""

from typing import Literal

from msgspec import Struct

from steelyard.core.values import Evidence

Language = Literal["python", "java", "go", "script"]
"""`script` is TypeScript and JavaScript, which share a grammar and import one another."""

Kind = Literal["module", "class", "function", "value", "alias", "import", "extension"]
"""An extension holds members that are declared apart from their class."""

CONSTRUCTOR = "<new>"


class Parameter(Struct):
    name: str
    """Empty where there is none: a destructured object, or a type alone."""
    type: str = ""
    default: str = ""
    optional: bool = False
    kind: Literal["plain", "positional", "keyword", "rest", "keywords"] = "plain"

    @property
    def variadic(self) -> bool:
        return self.kind in ("rest", "keywords")

    @property
    def required(self) -> bool:
        return not (self.optional or self.default or self.variadic)


class Signature(Struct):
    parameters: list[Parameter] = []
    returns: str = ""
    loose: bool = False
    """There may be other parameters: a page wrote `...`, or a decorator wraps the function."""

    def has(self, kind: str) -> bool:
        return any(parameter.kind == kind for parameter in self.parameters)

    @property
    def names(self) -> set[str]:
        return {parameter.name for parameter in self.parameters if parameter.name}


class Symbol(Struct, eq=False):
    name: str
    kind: Kind
    language: Language
    where: Evidence
    source: Evidence | None = None
    """The declaration with its comment and the start of its body."""
    owner: "Symbol | None" = None
    signature: Signature | None = None
    type: str = ""
    """A value's type, what an alias stands for, or the name that an import takes."""
    value: str = ""
    """A value's expression, or the module that an import names."""
    bases: list[str] = []
    generics: list[str] = []
    members: "dict[str, list[Symbol]]" = {}
    open: bool = False
    """It may have members that cannot be read from its source."""
    private: bool = False
    static: bool = False

    def add(self, member: "Symbol") -> "Symbol":
        member.owner = self
        self.members.setdefault(member.name, []).append(member)
        return member

    @property
    def scopes(self) -> "list[Symbol]":
        """Itself, and all that encloses it."""
        return [self, *self.owner.scopes] if self.owner else [self]

    @property
    def title(self) -> str:
        if self.owner is None or self.owner.kind != "class":
            return self.name
        return self.owner.name if self.name == CONSTRUCTOR else f"{self.owner.name}.{self.name}"


class Import(Struct):
    """`name` of `module`, known locally as `local`. Without a name, the module itself."""

    local: str
    module: str
    name: str = ""


def simple_name(type: str) -> str:
    """A type's name, less its package and its arguments."""
    return type.partition("<")[0].partition("[")[0].rpartition(".")[2]

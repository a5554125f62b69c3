"""Resolves a name to the symbols that it may refer to, through imports, aliases and base classes.

An empty list means that the name is external, or too ambiguous to follow.
"""

import re
from pathlib import PurePosixPath

from steelyard.scenarios.knowledge_base.drift.index import SourceIndex
from steelyard.scenarios.knowledge_base.drift.standard import UNIVERSAL, standard_base
from steelyard.scenarios.knowledge_base.drift.symbols import (
    CONSTRUCTOR,
    Import,
    Language,
    Symbol,
    simple_name,
)

MAX_CANDIDATES = 64
MAX_STEPS = 12
PATH = re.compile(r"[\w$]+(?:\.[\w$]+)*")


def bounded(symbols: list[Symbol] | None) -> list[Symbol]:
    """Nothing for a very common name, so that time does not grow with pages times source."""
    return symbols if symbols and len(symbols) <= MAX_CANDIDATES else []


def named(index: SourceIndex, language: Language, name: str) -> list[Symbol]:
    return bounded(index.named.get((language, name)))


def top_level(index: SourceIndex, language: Language, name: str) -> list[Symbol]:
    found = named(index, language, name)
    return [s for s in found if s.owner is None or s.owner.kind == "module"]


def alike(variable: str, owner: Symbol) -> bool:
    """`server` and `WebSocketServer`, `s3_client` and `Client`."""
    short, long = sorted((variable.replace("_", "").lower(), owner.name.lower()), key=len)
    return short == long or (len(short) > 3 and short in long)


def belongs(qualifier: str, symbol: Symbol) -> bool:
    """Whether a qualifier such as `request` fits the name of a function's class or file."""
    stem = PurePosixPath(symbol.where.file or "").stem
    return stem == qualifier or (symbol.owner is not None and alike(qualifier, symbol.owner))


def module_of(index: SourceIndex, language: Language, path: str) -> Symbol | None:
    if module := index.modules.get((language, path)):
        return module
    if language == "script":  # A path inside a package.
        package = "/".join(path.split("/")[: 2 if path.startswith("@") else 1])
        return index.modules.get((language, package)) if package else None
    return None


def imported(index: SourceIndex, language: Language, found: Import, steps: int = 0) -> list[Symbol]:
    module = module_of(index, language, found.module)
    symbols = [module] if module else []
    for name in filter(None, found.name.split(".")):
        symbols = [m for symbol in symbols for m in member(index, symbol, name, steps + 1)]
    return symbols


def follow(index: SourceIndex, symbols: list[Symbol], steps: int = 0) -> list[Symbol]:
    """Replace imports and aliases by what they stand for, where that is in the source."""
    found: list[Symbol] = []
    # Each file of a Go or Java package repeats the imports, so a few files are enough.
    seen = set()
    for symbol in symbols[:MAX_CANDIDATES]:
        target: list[Symbol] = []
        if steps > MAX_STEPS or symbol.owner is None:
            pass
        elif symbol.kind == "import":
            if (symbol.value, symbol.type) in seen:
                continue
            seen.add((symbol.value, symbol.type))
            if symbol.language == "script" and symbol.value.startswith("."):
                target = bounded(symbol.scopes[-1].members.get(symbol.type or symbol.name))
            else:
                origin = Import(symbol.name, symbol.value, symbol.type)
                target = imported(index, symbol.language, origin, steps + 1)
        elif symbol.kind in ("alias", "value") and len(symbols) == 1:
            text = symbol.type if symbol.kind == "alias" else symbol.value
            if PATH.fullmatch(text):
                scope = symbol.owner.owner if text == symbol.name else symbol.owner
                target = resolve(index, scope, text, steps + 1) if scope else []
        found += target or [symbol]
    return list(dict.fromkeys(found))


def resolve(index: SourceIndex, scope: Symbol, path: str, steps: int = 0) -> list[Symbol]:
    """What a dotted name means in the source, at the place of `scope`."""
    first, *rest = path.split(".")
    symbols: list[Symbol] = []
    for outer in scope.scopes:
        if first in outer.generics:
            return []
        if outer.kind == "class" and scope.language != "java" and outer is not scope:
            continue
        if symbols := follow(index, outer.members.get(first, []), steps):
            break
    else:
        if scope.language != "go" and "*" in outer.members:
            symbols = top_level(index, scope.language, first)
    for name in rest:
        symbols = [m for symbol in symbols for m in member(index, symbol, name, steps + 1)]
    return symbols


def classes_of(index: SourceIndex, scope: Symbol, type: str) -> list[Symbol]:
    """The classes that a type names, less its arguments, its pointer, and null."""
    plain = re.sub(r"""^[*&]|['"]| ?\| ?(?:None|null|undefined)\b""", "", type)
    plain = re.sub(r"^(?:typing\.)?Optional\[(.*)\]$", r"\1", plain)
    found = re.fullmatch(rf"({PATH.pattern})(?:<.*>|\[.+\])?", plain)
    symbols = resolve(index, scope, found[1]) if found else []
    if found and not symbols and scope.language == "script":
        # The members of a file's namespaces are kept as the file's own.
        namespace, _, name = found[1].partition(".")
        local = next(s for s in scope.scopes if s.kind == "module")
        if all(s.kind != "import" for s in local.members.get(namespace, [])):
            symbols = [s for s in local.members.get(name, []) if s.kind == "class"]
    return symbols if all(symbol.kind == "class" for symbol in symbols) else []


def lineage(index: SourceIndex, symbol: Symbol) -> tuple[list[Symbol], bool]:
    """A class and its ancestors, nearest first; and whether these show all of its members."""
    if symbol not in index.lineages:
        found, closed = [symbol], True
        index.lineages[symbol] = (found, False)  # Classes may extend one another in a circle.
        for current in found:
            closed &= not current.open
            for base in current.bases:
                parents = classes_of(index, current.owner or current, base)
                if not parents and (known := standard_base(current.language, simple_name(base))):
                    parents = [known]
                closed &= bool(parents) and current not in parents
                found += [parent for parent in parents if parent not in found]
            if len(found) > MAX_CANDIDATES:
                closed = False
                break
        index.lineages[symbol] = (found, closed)
    return index.lineages[symbol]


def member(index: SourceIndex, owner: Symbol, name: str, steps: int = 0) -> list[Symbol]:
    if steps > MAX_STEPS:
        return []
    if owner.kind == "module":
        return _module_member(index, owner, name, steps)
    found: list[Symbol] = []
    for ancestor in lineage(index, owner)[0]:
        found += follow(index, ancestor.members.get(name, []), steps)
        # Java's overloads accumulate. With several bases, the resolution order is not guessed.
        adds_up = owner.language == "java" and name[:1].islower()
        if found and not adds_up and (ancestor is owner or len(owner.bases) < 2):
            break
        if name == CONSTRUCTOR and (owner.language == "java" or ancestor.open):
            break
    return found


def _module_member(index: SourceIndex, module: Symbol, name: str, steps: int) -> list[Symbol]:
    own = module.members.get(name, [])
    if module.language == "python":
        child = index.modules.get(("python", f"{module.name}.{name}"))
        own = [s for s in own if (s.kind, s.value, s.type) != ("import", module.name, name)]
        if child and not own:
            return [child]
        if not own and "*" in module.members:
            return top_level(index, "python", name)
    elif module.language == "go":
        own = [symbol for symbol in own[:MAX_CANDIDATES] if symbol.kind != "import"]
    elif module.language == "script":
        own = [symbol for symbol in own[:MAX_CANDIDATES] if not hands_on(symbol)] or own
    return follow(index, own, steps + 1)


def hands_on(symbol: Symbol) -> bool:
    """Whether a JavaScript or TypeScript value only re-exports something declared elsewhere."""
    if symbol.kind != "value":
        return False
    if symbol.value.startswith("require(") or symbol.type.startswith("typeof "):
        return True
    return symbol.value.rpartition(".")[2] == symbol.name


def wraps_namesake(index: SourceIndex, package: Symbol) -> bool:
    """Whether a Go package imports a third party's package of its own name."""
    if package not in index.wrappers:
        paths = {s.value for same in package.members.values() for s in same if s.kind == "import"}
        index.wrappers[package] = any(
            package.name in re.split(r"[-.]", re.sub(r"/v\d+$", "", path).rpartition("/")[2])
            for path in paths
            if "." in path.partition("/")[0] and not module_of(index, "go", path)
        )
    return index.wrappers[package]


def lacks(index: SourceIndex, owner: Symbol, name: str) -> bool:
    """Whether it is certain that a class or module has no member of this name."""
    language = owner.language
    if UNIVERSAL.fullmatch(name) or name == CONSTRUCTOR or member(index, owner, name):
        return False
    if language == "script" and index.mentions(name):  # Members are added in too many ways.
        return False
    if owner.kind == "module":
        stars = owner.members.get("*", []) if language != "java" else []
        if stars and (
            index.mentions(name) or not all(module_of(index, language, s.value) for s in stars)
        ):
            return False
        return not owner.open and name not in index.unread
    if (
        language != "go"
        and (language, owner.name) in index.extended
        and (language, name) in index.named
    ):
        return False  # The object may be of a subclass.
    return owner.kind == "class" and lineage(index, owner)[1]


def overloaded_elsewhere(index: SourceIndex, method: Symbol) -> bool:
    """A Java class with a foreign base may inherit overloads that we cannot see."""
    inherits = method.language == "java" and method.name != CONSTRUCTOR
    return inherits and method.owner is not None and not lineage(index, method.owner)[1]


def callables(index: SourceIndex, symbols: list[Symbol]) -> list[Symbol]:
    """What calling these would run. Nothing, unless the parameters of each are known."""
    found: list[Symbol] = []
    for symbol in symbols:
        if symbol.kind == "class" and symbol.type and symbol.language == "script":
            continue  # An interface that shares the name.
        constructs = symbol.kind == "class"
        found += (member(index, symbol, CONSTRUCTOR) if constructs else []) or [symbol]
    return found if all(s.signature and s.kind == "function" for s in found) else []

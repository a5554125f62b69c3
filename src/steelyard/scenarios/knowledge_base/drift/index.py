"""Every symbol of the source folders, read once."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from steelyard.core.errors import BadInput
from steelyard.core.values import Evidence, canonical
from steelyard.scenarios.knowledge_base.drift.code import Code
from steelyard.scenarios.knowledge_base.drift.files import (
    MAX_PARSED,
    SourceFile,
    read,
    source_files,
)
from steelyard.scenarios.knowledge_base.drift.languages import DECLARE
from steelyard.scenarios.knowledge_base.drift.languages.script import implementations
from steelyard.scenarios.knowledge_base.drift.symbols import (
    CONSTRUCTOR,
    Language,
    Symbol,
    simple_name,
)

WORD = re.compile(rb"[A-Za-z_$\x80-\xff][\w$\x80-\xff]*")
Key = tuple[Language, str]


class SourceIndex:
    """The sources under each root. A file is named `label/relative/path`."""

    def __init__(self, roots: Mapping[str, Path]) -> None:
        self.files = 0
        self.symbols = 0
        self.languages: list[Language] = []
        self.modules: dict[Key, Symbol] = {}
        """By the name under which each is imported."""
        self.named: dict[Key, list[Symbol]] = defaultdict(list)
        self.classes: dict[Key, list[Symbol]] = defaultdict(list)
        """By name in lower case."""
        self.submodules: dict[str, list[Symbol]] = defaultdict(list)
        """Python's modules, by the last part of their names."""
        self.extended: set[Key] = set()
        """The names of classes that have a subclass."""
        self.unread: set[str] = set()
        """The names of files and folders that may hold a module which was not parsed."""
        self.lineages: dict[Symbol, tuple[list[Symbol], bool]] = {}
        self.wrappers: dict[Symbol, bool] = {}
        self.implemented: dict[str, list[Symbol]] = defaultdict(list)
        """JavaScript's functions by name, however deeply they are nested."""
        self._words: set[bytes] = set()
        self._test_words: set[bytes] = set()
        self._hash = sha256()
        self._scripts: list[Symbol] = []
        for label, root in sorted(roots.items()):
            if not root.is_dir():
                raise BadInput(f"{root}: not a folder. Give the folder that holds the source.")
            for file in source_files(root.resolve()):
                self._read(file, f"{label}/{file.relative}" if label else file.relative, label)
        self._finish()

    def fingerprint(self) -> str:
        """Changes with the sources, and with the rules that read them."""
        whole = self._hash.copy()
        for path in sorted(Path(__file__).parent.rglob("*.py")):
            whole.update(path.read_bytes())
        return whole.hexdigest()[:16]

    def mentions(self, word: str) -> bool:
        """Whether any code, strings included and comments not, has this word."""
        return word.encode(errors="replace") in self._words

    def uses(self, word: str) -> bool:
        """Whether any code has this word, or a test does: it may be a dependency's."""
        return self.mentions(word) or word.encode(errors="replace") in self._test_words

    def _read(self, file: SourceFile, name: str, label: str) -> None:
        if file.language is None or file.aside:
            self.unread.update(re.split(r"[/.]", file.relative)[-3:])
        if file.language is None and (file.aside or not file.unparsed):
            return
        try:
            data = read(file.path)
        except OSError as error:
            raise BadInput(f"{file.path}: cannot be read: {error.strerror}.") from None
        name = name.encode(errors="replace").decode()
        self._hash.update(canonical([name, ascii(file.module), len(data)]) + data)
        if file.language is None:
            self._words.update(WORD.findall(data))
            return
        module = None
        if len(data) <= MAX_PARSED:
            code = Code(data, file.language, name)
            with suppress(RecursionError):
                module = DECLARE[file.language](code, file.module)
                data = code.bare
                if file.relative.endswith("js") and not file.aside:
                    for function in implementations(code):
                        self.implemented[function.name].append(function)
        if module and file.aside:
            if re.search(r"test|spec", file.relative):
                self._test_words.update(WORD.findall(data))
            # A name that a stale example only uses must not count as existing.
            data = " ".join(s.name for s in _within(module) if s.kind != "import").encode()
        self._words.update(WORD.findall(data))
        if module is None:
            self.unread.add(file.path.stem)
            where = Evidence(file.module, name, 1)
            module = Symbol(file.module, "module", file.language, where, open=True)
        if not file.aside:
            self.files += 1
            self._keep(module, file, label)

    def _keep(self, module: Symbol, file: SourceFile, label: str) -> None:
        language = module.language
        if language not in self.languages:
            self.languages.append(language)
        key = module.name if language == "java" else file.module
        if language == "script":
            self._scripts.append(module)
        elif language == "go" and (not key or key.startswith("/")):  # There is no go.mod.
            key = f"/{label}{key}"
        if language == "go" and module.name == "main":
            key += " main"
        empty = Symbol(module.name, "module", language, module.where, value=key)
        whole = self.modules.setdefault((language, key), empty)
        if file.path.stem == "index" and Path(whole.where.file or "").stem != "index":
            whole.where = module.where  # A package is best shown by its entry point.
        whole.open |= module.open and language != "script"
        for name, members in module.members.items():
            if language != "script":
                for member in members:
                    whole.add(member)
            elif offered := [m for m in members if _offered(m)]:
                # A script keeps its own scope. Its package offers what any file declares.
                whole.members.setdefault(name, []).extend(offered)
        if language == "script":
            module.owner = whole

    def _finish(self) -> None:
        for module in [
            *self._scripts,
            *(m for m in self.modules.values() if m.language != "script"),
        ]:
            _attach_extensions(module)
            if module.language == "go":
                self.named["go", module.name].append(module)
            for symbol in _within(module):
                if (
                    symbol.kind == "import"
                    and "__init__.py" in (symbol.where.file or "")
                    and symbol.type not in ("", symbol.name)
                ):
                    self.named["python", symbol.name].append(symbol)  # Offered under a new name.
                if symbol.kind in ("import", "extension"):
                    continue
                self.symbols += 1
                language = symbol.language
                if symbol.name != CONSTRUCTOR:
                    self.named[language, symbol.name].append(symbol)
                if symbol.kind == "class":
                    self.classes[language, symbol.name.lower()].append(symbol)
                for base in symbol.bases:
                    self.extended.add((language, simple_name(base)))
        for (language, name), module in list(self.modules.items()):
            if language == "python":
                self.submodules[name.rpartition(".")[2]].append(module)
            while language == "python" and (name := name.rpartition(".")[0]):
                namespace = Symbol(name, "module", language, module.where, open=True)
                self.modules.setdefault((language, name), namespace)
        self._hash.update(ascii(sorted(self.unread)).encode())


def _offered(symbol: Symbol) -> bool:
    if symbol.kind == "import":
        return symbol.where.quote.startswith("export") and not symbol.value.startswith(".")
    return symbol.kind != "extension" and symbol.value != symbol.name


def _within(owner: Symbol) -> list[Symbol]:
    return [s for members in owner.members.values() for m in members for s in (m, *_within(m))]


def _attach_extensions(module: Symbol) -> None:
    for name, symbols in module.members.items():
        extensions = [symbol for symbol in symbols if symbol.kind == "extension"]
        targets = [symbol for symbol in symbols if symbol.kind in ("class", "function")]
        if not extensions or not targets:
            continue
        module.members[name] = [symbol for symbol in symbols if symbol.kind != "extension"]
        target = targets[0]
        if target.kind == "function":  # A constructor function, with methods on its prototype.
            made = Symbol(CONSTRUCTOR, "function", target.language, target.where, target.source)
            target.add(made).signature = target.signature
            target.kind, target.open = "class", True
        for extension in extensions:
            for member in _within(extension)[:1]:
                target.add(member)
        for twin in targets[1:]:  # The same type for another platform.
            twin.open = target.open = True

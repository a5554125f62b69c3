"""What a page's examples, taken together, tell of the objects that they use but never make."""

import re
from collections import defaultdict

from steelyard.scenarios.knowledge_base.drift.index import SourceIndex
from steelyard.scenarios.knowledge_base.drift.lookup import (
    MAX_CANDIDATES,
    alike,
    bounded,
    member,
    named,
)
from steelyard.scenarios.knowledge_base.drift.standard import STANDARD
from steelyard.scenarios.knowledge_base.drift.symbols import Language, Symbol

ADDED = re.compile(
    r"""\.(\w+) ?=[^=]|(?:decorate\w*|extend|setattr|defineProperty)\((?:\w+, ?)?['"](\w+)"""
)
DEFINED = re.compile(r"\b(?:def|func|function) (?:\([^()]*\) )?(\w+)[^\n]{0,400}[{:]\n")
USE = re.compile(r"(?<![\w$.])([a-z][\w$]*)\s{0,40}\.([\w$]+)")


class Habits:
    def __init__(self, index: SourceIndex, examples: list[str]) -> None:
        self._index = index
        self._added = {found[1] or found[2] for text in examples for found in ADDED.finditer(text)}
        self._defined = {name for text in examples for name in DEFINED.findall(text)}
        self._used: dict[str, list[str]] = defaultdict(list)
        for variable, name in dict.fromkeys(use for text in examples for use in USE.findall(text)):
            if name not in self._added and len(self._used[variable]) < MAX_CANDIDATES:
                self._used[variable].append(name)
        self._guesses: dict[tuple[Language, str], list[Symbol]] = {}

    def adds(self, language: Language, name: str) -> bool:
        """Whether the examples bring a member of this name themselves."""
        return name in self._defined or (language in ("python", "script") and name in self._added)

    def classes(
        self, language: Language, variable: str, method: str, subjects: list[Symbol]
    ) -> list[Symbol]:
        """The classes that a variable may be of, where a section on `subjects` calls `method`."""
        if variable in STANDARD[language] or variable not in self._used:
            return []
        key = language, variable
        if key not in self._guesses:
            self._guesses[key] = self._by_name(language, variable)
        if owners := [
            s.owner for s in subjects if s.name == method and s.owner and s.owner.kind == "class"
        ]:
            owners = list(dict.fromkeys([*owners, *self._guesses[key]]))
            if not self._guesses[key] and self._suits(variable, owners):
                self._guesses[key] = owners
            return owners
        return self._guesses[key]

    def _by_name(self, language: Language, variable: str) -> list[Symbol]:
        owners = [
            s.owner for name in self._used[variable] for s in named(self._index, language, name)
        ]
        exact = bounded(self._index.classes.get((language, variable.lower())))
        similar = [
            o for o in dict.fromkeys(owners) if o and o.kind == "class" and alike(variable, o)
        ]
        found = bounded(list(dict.fromkeys([*exact, *similar])))
        return found if self._suits(variable, found) else []

    def _suits(self, variable: str, classes: list[Symbol]) -> bool:
        """Whether they have most of what the page uses the variable for."""
        names = self._used[variable]
        known = sum(any(member(self._index, one, name) for one in classes) for name in names)
        return known > 0 and known * 2 >= len(names)

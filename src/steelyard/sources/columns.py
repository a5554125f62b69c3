"""Which column holds which field, however its name was typed."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from steelyard.core.errors import BadInput, MissingColumn, closest
from steelyard.core.hints import hint
from steelyard.core.values import excerpt

ColumnMap = dict[str, str | list[str] | None]
"""The `columns` option. A field that maps to null is read from no column."""

# One slip away from a field, but words in their own right.
_WORDS = {"content", "contest", "slide", "spice", "alice", "splice"}


@lru_cache(maxsize=4096)
def normal(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def find(name: str, keys: Collection[str]) -> str | None:
    """The key that is `name`, exactly or else leniently."""
    if name in keys:
        return name
    wanted = normal(name)
    found = [key for key in keys if normal(key) == wanted]
    if len(found) > 1:
        raise BadInput(f"{excerpt(name)} could mean {listed(found)}. Give the name exactly.")
    return found[0] if found else None


def listed(names: Iterable[str], limit: int = 20) -> str:
    shown = [excerpt(name, 60) for name in names]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")


class Columns:
    """Matches columns to fields. A column keeps one meaning for the whole of a source."""

    def __init__(
        self, synonyms: Mapping[str, Iterable[str]], mapping: ColumnMap, guarded: Iterable[str] = ()
    ) -> None:
        """`synonyms` has every field. A near miss of a `guarded` field's name is refused."""
        for field, names in mapping.items():
            if field not in synonyms:
                cure = closest(field, synonyms)
                message = f'columns maps a field to its column, and "{field}" is no field. {cure}'
                raise BadInput(message, ("columns", field))
            if names == []:
                raise BadInput(f"name at least one column for {field}.", ("columns", field))
        self._mapped = {
            field: [names] if isinstance(names, str) else names or []
            for field, names in mapping.items()
        }
        self._by_mapping = {
            normal(name): field for field, names in self._mapped.items() for name in names
        }
        self._by_name = {
            normal(name): field
            for field, names in synonyms.items()
            if field not in mapping
            for name in (field, *names)
        }
        self._guarded = [field for field in guarded if field not in mapping]
        self._holders: dict[str, str] = {}
        self._beaten: set[str] = set()
        self._unseen = {(field, name) for field, names in self._mapped.items() for name in names}
        self.seen: dict[str, None] = {}
        """Column names met so far, as many as a message could use."""

    def field(self, name: str) -> str | None:
        """The field that a column of this name may hold."""
        return self._by_mapping.get(normal(name)) or self._by_name.get(normal(name))

    def has(self, field: str, keys: Collection[str]) -> bool:
        """Whether rows of these keys would have this field."""
        return field in map(self.field, keys)

    def maps(self, field: str) -> bool:
        return field in self._mapped

    def is_mapped(self, name: str) -> bool:
        return normal(name) in self._by_mapping

    def suspect(self, name: str) -> str | None:
        """The guarded field that this name looks like a slip for."""
        word = normal(name)
        for field in () if word in _WORDS or self.field(name) else self._guarded:
            if _one_slip(word, field) or (field == "critical" and field in word):
                return field
        return None

    def resolve(self, keys: Collection[str]) -> dict[str, dict[str, str]]:
        """For each field that a row of these keys has: its columns' names, as asked and as met."""
        if len(self.seen) < 1000:
            self.seen |= dict.fromkeys(keys)
        found: dict[str, dict[str, str]] = {}
        for field, names in self._mapped.items():
            for name in names:
                if (key := find(name, keys)) is not None:
                    found.setdefault(field, {})[name] = key
                    self._unseen.discard((field, name))
        claims: dict[str, list[str]] = {}
        for key in keys:
            word = normal(key)
            if word in self._by_name and word not in self._by_mapping and word not in self._beaten:
                claims.setdefault(self._by_name[word], []).append(key)
        for field, rivals in claims.items():
            found[field] = {field: self._settle(field, rivals)}
        for key in keys:
            if (meant := self.suspect(key)) is None or normal(key) in self._beaten:
                continue
            if meant not in found:
                raise BadInput(
                    f'the column {excerpt(key)} looks like "{meant}". To keep it apart, set'
                    f" columns: {{{meant}: {meant if meant in self._holders else 'null'}}}.",
                    hint=hint("set_columns", field=meant, columns=excerpt(key)),
                )
            self._beaten.add(normal(key))
        return found

    def missing(self) -> tuple[str, str] | None:
        """A field, and a column that the mapping gives it, which no row has had."""
        return min(self._unseen, default=None)

    def lacks(self, field: str, keys: Collection[str]) -> BadInput:
        """The error for a row of these keys, which needs `field` and does not have it."""
        if not keys:
            return BadInput(f"this row has no {field}.")
        if names := self._mapped.get(field):
            return MissingColumn(
                f"no column is called {excerpt(names[0])}. {closest(names[0], keys)}"
            )
        return BadInput(
            f"no column is the {field}; there are {listed(keys)}.",
            hint=hint("map_columns", mapping=self.suggestion(field, keys)),
        )

    def suggestion(self, field: str, keys: Collection[str]) -> str:
        """A mapping that would give the field. `keys` may be a row, with its values."""
        from difflib import get_close_matches

        spare = [key for key in keys if not self.field(key)] or list(keys)
        return f"{field}: {excerpt((get_close_matches(field, spare, n=1) or spare)[0], 60)}"

    def _settle(self, field: str, rivals: list[str]) -> str:
        best = [key for key in rivals if normal(key) == normal(field)] or rivals
        earlier = self._holders.setdefault(field, best[0])
        if normal(earlier) != normal(best[0]):
            best = [earlier, *best]
        if len(best) > 1:
            raise BadInput(
                f"the columns {listed(best)} could each be {field}.",
                hint=hint("set_columns", field=field, columns=excerpt(best[-1])),
            )
        self._beaten |= {normal(key) for key in rivals if key != best[0]}
        return best[0]


def _one_slip(typed: str, word: str) -> bool:
    """Whether one letter was added, dropped, changed or swapped with its neighbour."""
    same = next((n for n, (a, b) in enumerate(zip(typed, word, strict=False)) if a != b), None)
    if same is None:
        return abs(len(typed) - len(word)) == 1
    typed, word = typed[same:], word[same:]
    return word in (typed[1:], word[0] + typed, word[0] + typed[1:], typed[1::-1] + typed[2:])

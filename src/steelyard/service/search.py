"""Searching and sorting the rows of a table: a run's cases, a dataset's, or production traces.

The index is built in memory at the first request, so the store holds no second copy of a text.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from threading import Lock
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from steelyard.core.errors import BadInput, closest
from steelyard.core.values import as_text, excerpt

MOST_WORDS = 20
MOST_BYTES = 256 << 20
"""Of all the indexes in a process. The texts of a larger table are read again for each search."""
SORTED_CHARACTERS = 100
_ROW_BYTES, _VALUE_BYTES = 48, 40
_GROUP = 128
"""Rows whose texts are joined, so that one search passes over all of them if it finds nothing."""

Value = float | str | None


class Entry(NamedTuple):
    """One row. Its number is from 0, and rows may come in any order."""

    number: int
    texts: Any
    """Any JSON value. Its keys are not searched."""
    values: Mapping[str, Value]
    """What each column sorts by. A row that has no value comes last in both directions."""


Reader = Callable[[], Iterable[Entry]]


class Query(NamedTuple):
    words: tuple[bytes, ...]
    column: str | None
    descending: bool

    @classmethod
    def of(
        cls, search: str | None, sort: str | None = None, columns: Sequence[str] = ()
    ) -> "Query":
        """`sort` is one of the `columns`, after a minus for descending order."""
        if len(words := _folded(search or "").split()) > MOST_WORDS:
            raise BadInput(f"A search takes up to {MOST_WORDS} words, not {len(words):,}.")
        column = sort.removeprefix("-") if sort else None
        if column is not None and column not in columns:
            near = closest(column[:200], columns)
            raise BadInput(f"There is no column {excerpt(column)} to sort by. {near}")
        return cls(tuple(sorted(words, key=len, reverse=True)), column, column != (sort or None))

    def __bool__(self) -> bool:
        return bool(self.words or self.column)


class Index:
    def __init__(self, size: int, entries: Iterable[Entry]) -> None:
        import numpy as np

        self._size, self.weight = size, size * _ROW_BYTES
        kept: list[bytes] | None = [b""] * size
        self._latest: tuple[tuple[bytes, ...], list[int]] = ((), [])
        columns: dict[str, list[Any]] = {}
        for number, texts, values in entries:
            if kept is not None:
                kept[number] = text = _folded(_words(texts))
                self.weight += len(text)
                if self.weight > MOST_BYTES:
                    kept, self.weight = None, 0
            for name, value in values.items():
                if value is not None:
                    if name not in columns:
                        columns[name] = [None] * size
                    short = value[:SORTED_CHARACTERS].casefold() if type(value) is str else value
                    columns[name][number] = short
        self._groups = None if kept is None else _grouped(kept)
        self._columns = {name: np.array(_ranks(own), float) for name, own in columns.items()}
        self.weight += size * _VALUE_BYTES + sum(own.nbytes for own in self._columns.values())

    def rows(self, query: Query, read: Reader) -> Any:
        """An array of the numbers of the rows that hold every word. Ties keep their order."""
        import numpy as np

        found = np.arange(self._size)
        if query.words:
            found = np.array(self.holding(query.words, read), int)
        if (values := self._columns.get(query.column or "")) is None:
            return found
        return found[np.argsort(values[found] * (-1 if query.descending else 1), kind="stable")]

    def holding(self, words: tuple[bytes, ...], read: Reader) -> list[int]:
        if (latest := self._latest)[0] == words:  # another page of the same search
            return latest[1]
        if self._groups is None:
            again = ((one.number, _folded(_words(one.texts))) for one in read())
            found = sorted(at for at, text in again if all(word in text for word in words))
        else:
            found = []
            for number, group in enumerate(self._groups):
                if all(group.find(word) >= 0 for word in words):
                    rows = [*enumerate(group.split(b"\n"), number * _GROUP)]
                    for word in words:
                        rows = [row for row in rows if row[1].find(word) >= 0]
                    found += [at for at, _ in rows]
        self._latest = (words, found)
        return found


_kept: OrderedDict[Hashable, tuple[Hashable, Index]] = OrderedDict()
_building: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
_lock = Lock()


def index(key: Hashable, size: int, read: Reader, version: Hashable = None) -> Index:
    """The key and the version must hold all that the entries depend on.

    A second builder waits for the first, and the indexes used longest ago make room.
    """
    with _lock:
        building = _building.setdefault(key, Lock())
    with building:
        known = _kept.get(key)
        found = known[1] if known and known[0] == version else Index(size, read())
        with _lock:
            _kept[key] = (version, found)
            _kept.move_to_end(key)
            if not known or known[1] is not found:
                weight = sum(one.weight for _, one in _kept.values())
                while weight > MOST_BYTES and len(_kept) > 1:
                    weight -= _kept.popitem(last=False)[1][1].weight
    return found


def _grouped(texts: list[bytes]) -> list[bytes]:
    """It empties `texts` as it goes, so that none is in memory twice. No text has a line break."""
    groups = []
    for start in reversed(range(0, len(texts), _GROUP)):
        groups.append(b"\n".join(texts[start:]))
        del texts[start:]
    return groups[::-1]


def _ranks(values: list[Any]) -> list[Any]:
    """Texts become their places in alphabetical order, and numbers stay."""
    texts = sorted({one for one in values if type(one) is str})
    places = {text: place for place, text in enumerate(texts)}
    return [places.get(one) for one in values] if texts else values


def _folded(text: str) -> bytes:
    return " ".join(text.casefold().split()).encode(errors="replace")


def _words(value: Any) -> str:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return " ".join(
            [one if type(one) is str else _words(one) for one in value if one is not None]
        )
    return as_text(value)

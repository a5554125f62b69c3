"""Taking the keys in URLs' queries out of what format 1 stored. `store/query_keys.py` has them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any, TypeVar, cast
from urllib.parse import quote, quote_plus, unquote, unquote_plus

import msgspec

from steelyard.core.typed_keys import known_keys, looks_random
from steelyard.store.db import encryption, layout
from steelyard.store.db.connection import TEAM, Connection, Place, Row

Cell = TypeVar("Cell")
TABLE = "query_keys"
_SPECS = {
    "runs": "manifest",
    "library_versions": "body",
    "online_rules": "body",
    "datasets": "source",
    "jobs": "payload",
    "triggers": "body",
}
_TEXTS = {"body", "manifest", "report", "source", "payload", "result", "error", "stop", "clusters"}
_UNTOUCHED = ("cases", "snapshots")
"""Their rows are known by the hash of their content."""


class Keys:
    """The keys that were found, and the marker for each."""

    def __init__(self) -> None:
        self.by_project: dict[str, dict[str, str]] = defaultdict(dict)
        self._swaps: dict[bytes, bytes] = {}

    def __bool__(self) -> bool:
        return bool(self._swaps)

    def find(self, part: str, table: str, columns: list[str], rows: Iterable[Row]) -> None:
        if (column := _SPECS.get(table)) not in columns:
            return
        for row in (dict(zip(columns, one, strict=True)) for one in rows):
            with suppress(msgspec.DecodeError, TypeError):
                self.find_in(row.get("project", part), msgspec.json.decode(row[column]))

    def find_in(self, project: str, spec: Any) -> None:
        for parameter, key in known_keys(spec):
            name = f"{parameter}-{sha256(key.encode()).hexdigest()[:8]}"
            self.add(project, name, key)

    def add(self, project: str, name: str, key: str) -> None:
        self.by_project[project][name] = key
        parameter, marker = name.rpartition("-")[0], f"[secret:{name}]".encode()
        # An ordinary word may stand in an output too, so it is replaced only as this parameter.
        leads = [""] if looks_random(key) else [f"{parameter}=", f'"{parameter}":"']
        forms = (unquote(key), unquote_plus(key), quote(key, safe=""), quote_plus(key))
        for lead in map(str.encode, leads):
            for form in forms:
                self._swaps.setdefault(lead + msgspec.json.encode(form)[1:-1], lead + marker)
            self._swaps[lead + msgspec.json.encode(key)[1:-1]] = lead + marker
        self._swaps = dict(sorted(self._swaps.items(), key=lambda swap: -len(swap[0])))

    def marked(self, cell: Cell) -> Cell:
        """Text or JSON, with a marker in place of each key."""
        if not isinstance(cell, str | bytes):
            return cell
        body = cell.encode() if isinstance(cell, str) else cell
        for key, marker in self._swaps.items():
            body = body.replace(key, marker)
        return cast(Cell, body.decode() if isinstance(cell, str) else body)

    def marked_rows(self, table: str, columns: list[str], rows: Iterable[Row]) -> Iterator[Row]:
        texts = [table not in _UNTOUCHED and name in _TEXTS for name in columns]
        for row in rows:
            yield tuple(self.marked(c) if text else c for c, text in zip(row, texts, strict=True))


def find(db: Connection[Place], keys: Keys) -> None:
    part = db.location.project
    for table in _SPECS.keys() & layout.tables(part, format=1).keys():
        columns = [_SPECS[table], *(["project"] if part == TEAM else [])]
        keys.find(part, table, columns, db.stream(f"SELECT {', '.join(columns)} FROM {table}", []))


def keep(db: Connection[Place], keys: Keys) -> None:
    """Store the project's keys. Those of an upgrade that was killed are added to `keys`."""
    location = db.location
    db.query(f"CREATE TABLE IF NOT EXISTS {TABLE} (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
    kept: Mapping[str, str] = dict(db.query(f"SELECT name, value FROM {TABLE}"))
    for name, value in kept.items():
        keys.add(location.project, name, encryption.decrypt(location, value))
    for name, key in keys.by_project[location.project].items():
        if name not in kept:
            encryption.make_key(location)
            db.insert(f"{TABLE} (name, value)", [(name, encryption.encrypt(location, key))])


def remove(db: Connection[Place], keys: Keys) -> None:
    """Put markers in every table, and leave no plain copy in the database's files."""
    tables = layout.tables(db.location.project, format=1).values()
    texts = [(t, c) for t in tables if t.name not in _UNTOUCHED for c in t.columns if c in _TEXTS]
    with db.transaction():
        for table, column in texts:
            read = f"SELECT {column}, {', '.join(table.primary_key)} FROM {table.name}"
            rows = ((keys.marked(old), old, row) for old, *row in db.stream(read, []))
            where = " AND ".join(f"{name} = ?" for name in table.primary_key)
            for changed in [[new, *row] for new, old, row in rows if new != old]:
                db.query(f"UPDATE {table.name} SET {column} = ? WHERE {where}", changed)
    db.erase_old_values([(table.name, column) for table, column in texts])

"""Snapshots: immutable, content-hashed lists of cases."""

import tempfile
import zlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import sha256
from itertools import accumulate, chain
from operator import sub
from typing import Self

import msgspec
from msgspec import Struct

from steelyard.core.values import Case, canonical
from steelyard.store.database import MOST_ROWS, Database, Row, marks

BATCH_BYTES = 4 << 20

encode = msgspec.json.Encoder().encode
decode_case = msgspec.json.Decoder(Case).decode


class Head(Struct, frozen=True, gc=False):
    """A case without its texts."""

    id: str
    content: int
    critical: bool
    slices: tuple[str, ...]


class Snapshot:
    """Cases on their way into the store.

    They wait in a temporary file, so that bad input stores nothing and a slow source holds no lock.
    """

    def __init__(self) -> None:
        self.size = 0
        self._file = tempfile.SpooledTemporaryFile(BATCH_BYTES)  # noqa: SIM115
        self._lengths: list[int] = []
        self._rows: list[Row] = []
        self._bytes = 0
        self._hash = sha256()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def hash(self) -> str:
        return self._hash.hexdigest()[:32]

    def add(self, case: Case, body: bytes) -> None:
        hash = sha256(body).digest()[:16]
        content = sha256(canonical((case.input, case.context, case.expected, case.critical)))
        slices = None if case.slice is None else encode(case.slices).decode()
        self._rows.append(
            (hash, case.id, int.from_bytes(content.digest()[:7]), int(case.critical), slices, body)
        )
        self._hash.update(hash)
        self.size += 1
        self._bytes += len(body)
        if self._bytes > BATCH_BYTES or len(self._rows) == MOST_ROWS:
            self._lengths.append(self._file.write(msgspec.msgpack.encode(self._rows)))
            self._rows, self._bytes = [], 0

    def heads(self) -> Iterator[Head]:
        return (_head(*row[1:5]) for rows in self._batches() for row in rows)

    def save(self, db: Database) -> None:
        with db.transaction():
            if db.query("SELECT 1 FROM snapshots WHERE hash = ?", [self.hash]):
                return
            keys = array("q")
            for rows in self._batches():
                into = "cases (hash, id, content, critical, slices, body)"
                found: dict[bytes, int] = dict(
                    db.insert(into, rows, "ON CONFLICT DO NOTHING RETURNING hash, key")
                )
                if old := [row[0] for row in rows if row[0] not in found]:
                    sql = f"SELECT hash, key FROM cases WHERE hash IN ({marks(old)})"
                    found.update(db.query(sql, old))
                keys.extend([found[row[0]] for row in rows])
            db.insert("snapshots", [(self.hash, pack(keys))], "ON CONFLICT DO NOTHING")

    def _batches(self) -> Iterator[list[Row]]:
        self._file.seek(0)
        for length in self._lengths:
            yield msgspec.msgpack.decode(self._file.read(length))
        yield self._rows


def case_body(case: Case) -> bytes:
    """Columns are sorted, as their order means nothing. A target can see the order inside one."""
    if len(case.metadata) > 1:
        case = msgspec.structs.replace(case, metadata=dict(sorted(case.metadata.items())))
    return encode(case)


def pack(numbers: Sequence[int]) -> bytes:
    return zlib.compress(encode(list(map(sub, numbers, chain([0], numbers)))), 1)


def unpack(packed: bytes) -> Sequence[int]:
    return array("q", accumulate(msgspec.json.decode(zlib.decompress(packed))))


def members(db: Database, snapshot: str) -> Sequence[int]:
    """The key of the case at each position."""
    return unpack(db.query("SELECT members FROM snapshots WHERE hash = ?", [snapshot])[0][0])


def read_heads(db: Database, keys: Sequence[int]) -> list[Head]:
    sql = f"SELECT key, id, content, critical, slices FROM cases WHERE key IN ({marks(keys)})"
    found = {row[0]: row for row in db.query(sql, keys)}
    return [_head(*found[key][1:]) for key in keys]


def all_heads(db: Database, keys: Sequence[int]) -> Iterator[Head]:
    return (head for batch in batched(keys) for head in read_heads(db, batch))


def read_bodies(db: Database, keys: Sequence[int]) -> list[bytes]:
    found: dict[int, bytes] = dict(
        db.query(f"SELECT key, body FROM cases WHERE key IN ({marks(keys)})", keys)
    )
    return [found[key] for key in keys]


def all_cases(db: Database, keys: Sequence[int]) -> Iterator[Case]:
    batches = Batches(keys)
    for batch in batches:
        bodies = read_bodies(db, batch)
        batches.weighed(bodies)
        yield from map(decode_case, bodies)


def batched(numbers: Sequence[int]) -> Iterator[Sequence[int]]:
    return (numbers[start : start + MOST_ROWS] for start in range(0, len(numbers), MOST_ROWS))


class Batches:
    """Slices of a list of rows to read, sized so that each brings a few megabytes of text."""

    def __init__(self, numbers: Sequence[int]) -> None:
        self._numbers, self._size = numbers, 16

    def __iter__(self) -> Iterator[Sequence[int]]:
        start = 0
        while batch := self._numbers[start : start + self._size]:
            start += len(batch)
            yield batch

    def weighed(self, bodies: Iterable[bytes]) -> None:
        weight = sum(map(len, bodies))
        if weight > BATCH_BYTES:
            self._size = max(1, self._size // 2)
        elif weight < BATCH_BYTES // 2:
            self._size = min(512, self._size * 2)


def _head(id: str, content: int, critical: int, slices: str | None) -> Head:
    return Head(id, content, bool(critical), _names(slices) if slices else ())


@lru_cache(maxsize=4096)
def _names(slices: str) -> tuple[str, ...]:
    return msgspec.json.decode(slices, type=tuple[str, ...])

"""Snapshots: immutable, content-hashed lists of cases."""

import struct
import tempfile
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import sha256
from io import BytesIO
from itertools import accumulate, chain
from operator import attrgetter, sub
from os import SEEK_END
from typing import Self, TypeVar

import msgspec
from msgspec import Struct

from steelyard.core.media import references
from steelyard.core.values import Case, canonical
from steelyard.store import former_names
from steelyard.store.db.batches import BATCH_BYTES as BATCH_BYTES
from steelyard.store.db.database import MOST_ROWS, Database, marks
from steelyard.store.media import Spool

T = TypeVar("T")

_BATCH_ROWS = 256
_COLUMNS = ("hash", "id", "content", "critical", "slices", "body")
_NEW_HASH = sha256().copy
"""Quicker than `sha256`, for which OpenSSL looks up the algorithm each time."""
_HASH = 16
"""The bytes that are kept of a case's SHA-256."""
_CONTENT = attrgetter("input", "context", "expected", "critical")

encode = msgspec.json.Encoder().encode
decode_case = msgspec.json.Decoder(Case).decode


class Head(Struct, frozen=True, gc=False):
    """A case without its texts."""

    id: str
    content: int
    critical: bool
    slices: tuple[str, ...]


class Heads(Struct, array_like=True):
    """Several, by column and as they are stored."""

    ids: Sequence[str]
    contents: Sequence[int]
    critical: Sequence[int]
    slices: Sequence[str | None]

    def __iter__(self) -> Iterator[Head]:
        critical, slices = map(bool, self.critical), map(_names, self.slices)
        return map(Head, self.ids, self.contents, critical, slices)


class CaseBatch(Struct, array_like=True):
    """Cases by column. SQLite's driver binds a bytearray several times faster than bytes."""

    heads: Heads
    bodies: list[bytearray]

    def hashes(self) -> bytes:
        return _hashes(self.bodies, _HASH)


decode_batch = msgspec.msgpack.Decoder(CaseBatch).decode


class Snapshot:
    """Cases on their way into the store.

    They wait in a temporary file, so that bad input stores nothing and a slow source holds no lock.
    """

    def __init__(self) -> None:
        self.size = 0
        self.spool = Spool()
        """The images and PDFs that came with its cases."""
        self.on_batch: Callable[[], None] | None = None
        self.hashed: Callable[[], bytes] | None = None
        """Set if another process hashes the batches. Returns their `hashes`, as far as it got."""
        self.media: set[str] = set()
        """The references in its cases."""
        self.file = tempfile.SpooledTemporaryFile(BATCH_BYTES)  # noqa: SIM115
        self.lengths: list[int] = []
        """Of the batches in `file`, for `decode_batch`."""
        self._places: list[tuple[int, int]] = []
        """Where each batch starts, and its number of cases."""
        self._hashes: list[bytes] = []
        self._cases: list[Case] = []
        self._bodies: list[bytes] = []
        self._bytes = 0
        self._hash = sha256()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    @property
    def hash(self) -> str:
        self._finish()
        return self._hash.hexdigest()[:32]

    @property
    def is_large(self) -> bool:
        return sum(self.lengths) > 4 * BATCH_BYTES

    def add(self, case: Case, body: bytes, may_hold_media: bool = True) -> None:
        if may_hold_media:
            self.media.update(references(body))
        self._cases.append(case)
        self._bodies.append(body)
        self.size += 1
        self._bytes += len(body)
        if self._bytes > BATCH_BYTES or not self.size % _BATCH_ROWS:
            self._spool()

    def heads(self) -> Iterator[Head]:
        self._spool()
        for number in range(len(self.lengths)):
            yield from self._batch(number).heads

    def save(self, db: Database, keys: Sequence[int] | None = None) -> None:
        """`keys` are those that `save_cases` gave, if it has been called."""
        with db.transaction():
            if not db.query("SELECT 1 FROM snapshots WHERE hash = ?", [self.hash]):
                row = (self.hash, pack(keys or self.save_cases(db)))
                db.insert("snapshots", [row], "ON CONFLICT DO NOTHING")
            self.spool.save(db, self.media, self.hash)

    def save_cases(self, db: Database) -> Sequence[int]:
        """The key of each case, which is stored unless it was before. Call it in a transaction."""
        keys, top = array("q"), _top_key(db)
        self._finish()
        for number, joined in enumerate(map(bytearray, self._hashes)):
            batch = self._batch(number)
            hashes = [joined[at : at + _HASH] for at in range(0, len(joined), _HASH)]
            values = (hashes, *msgspec.structs.astuple(batch.heads), batch.bodies)
            columns = dict(zip(_COLUMNS, values, strict=True))
            if not any(batch.heads.slices):
                del columns["slices"]  # SQLite's driver is slow to bind None
            rows = list(zip(*columns.values(), strict=True))
            db.insert(f"cases ({', '.join(columns)})", rows, "ON CONFLICT DO NOTHING")
            before, top = top, _top_key(db)
            # SQLite has one writer and leaves no gaps, so this means that every row was new.
            if top - before == len(rows) and not db.location.url:
                keys.extend(range(before + 1, top + 1))
            else:
                sql = f"SELECT hash, key FROM cases WHERE hash IN ({marks(rows)})"
                found: dict[bytes, int] = dict(db.query(sql, hashes))
                keys.extend([found[bytes(hash)] for hash in hashes])
        return keys

    def _spool(self) -> None:
        """A column at a time, which is far quicker than a case at a time."""
        if not (cases := self._cases):
            return
        contents = _hashes(map(canonical, map(_CONTENT, cases)), 8)
        heads = Heads(
            [case.id for case in cases],
            struct.unpack(f"<{len(cases)}q", contents),
            [+case.critical for case in cases],
            [_slices(tuple(s) if isinstance(s := case.slice, list) else s) for case in cases],
        )
        if not self.hashed:
            self._keep(_hashes(self._bodies, _HASH))
        self._places.append((self.file.seek(0, SEEK_END), len(cases)))
        self.lengths.append(self.file.write(msgspec.msgpack.encode((heads, self._bodies))))
        self._cases, self._bodies, self._bytes = [], [], 0
        if self.on_batch:
            self.on_batch()

    def _keep(self, hashes: bytes) -> None:
        self._hash.update(hashes)
        self._hashes.append(hashes)

    def _finish(self) -> None:
        """Hash what the other process has not, without waiting for it."""
        self._spool()
        if self.hashed and (left := range(len(self._hashes), len(self._places))):
            theirs = BytesIO(self.hashed())
            theirs.seek(sum(map(len, self._hashes)))
            for number in left:
                hashes = theirs.read(size := self._places[number][1] * _HASH)
                self._keep(hashes if len(hashes) == size else self._batch(number).hashes())

    def _batch(self, number: int) -> CaseBatch:
        self.file.seek(self._places[number][0])
        return decode_batch(self.file.read(self.lengths[number]))


def _hashes(texts: Iterable[bytes | bytearray], size: int) -> bytes:
    found = []
    for text in texts:
        hash = _NEW_HASH()
        hash.update(text)
        found.append(hash.digest()[:size])
    return b"".join(found)


def _top_key(db: Database) -> int:
    return db.query("SELECT max(key) FROM cases")[0][0] or 0


@lru_cache(maxsize=4096)
def _slices(names: str | tuple[str, ...] | None) -> str | None:
    return None if names is None else encode([names] if type(names) is str else names).decode()


def case_body(case: Case) -> bytes:
    """Columns are sorted, as their order means nothing. Key order inside a value is kept."""
    if len(case.metadata) > 1:
        case = msgspec.structs.replace(case, metadata=dict(sorted(case.metadata.items())))
    return encode(case)


def pack(numbers: Sequence[int]) -> bytes:
    return zlib.compress(encode(list(map(sub, numbers, chain([0], numbers)))), 1)


def unpack(packed: bytes) -> Sequence[int]:
    return array("q", accumulate(msgspec.json.decode(zlib.decompress(packed))))


def members(db: Database, snapshot: str) -> Sequence[int]:
    """The key of the case at each position."""
    return _members(db.query("SELECT members FROM snapshots WHERE hash = ?", [snapshot])[0][0])


_members = lru_cache(maxsize=4)(unpack)
"""So that each page of a large dataset does not unpack all of it."""


def is_dataset(db: Database, name: str) -> bool:
    """This and `is_in_dataset` are here so that a run on a file imports no dataset module."""
    name = former_names.current(db, former_names.DATASET, name)
    return bool(db.query("SELECT 1 FROM datasets WHERE name = ?", [name]))


def is_in_dataset(db: Database, snapshot: str) -> bool:
    return bool(db.query("SELECT 1 FROM holdings WHERE snapshot = ? LIMIT 1", [snapshot]))


def draw_on(db: Database, snapshot: str, datasets: Iterable[int]) -> None:
    """Record that the snapshot holds cases of the datasets with these keys."""
    db.insert("holdings", [(snapshot, key, 0) for key in datasets], "ON CONFLICT DO NOTHING")


def read_heads(db: Database, keys: Sequence[int]) -> list[Head]:
    sql = "SELECT key, id, content, critical, slices FROM cases WHERE key"
    found = {row[0]: row for row in db.query(*db.among(sql, [], keys))}
    _, *columns = zip(*[found[key] for key in keys], strict=True) if keys else [()] * 5
    return list(Heads(*columns))


def all_heads(db: Database, keys: Sequence[int]) -> Iterator[Head]:
    return (head for batch in batched(keys) for head in read_heads(db, batch))


def read_bodies(db: Database, keys: Sequence[int]) -> list[bytes]:
    sql = "SELECT key, body FROM cases WHERE key"
    found: dict[int, bytes] = dict(db.query(*db.among(sql, [], keys)))
    return [found[key] for key in keys]


def all_cases(db: Database, keys: Sequence[int]) -> Iterator[Case]:
    batches = Batches(keys)
    for batch in batches:
        bodies = read_bodies(db, batch)
        batches.weighed(bodies)
        yield from map(decode_case, bodies)


def batched(keys: Sequence[T]) -> Iterator[Sequence[T]]:
    return (keys[start : start + MOST_ROWS] for start in range(0, len(keys), MOST_ROWS))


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


@lru_cache(maxsize=4096)
def _names(slices: str | None) -> tuple[str, ...]:
    return msgspec.json.decode(slices, type=tuple[str, ...]) if slices else ()

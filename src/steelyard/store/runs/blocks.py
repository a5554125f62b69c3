"""Judgments that hold a prompt, compressed together with those of the cases around them.

A judgment is committed as a row of its own, since a paid call waits for that. Soon afterwards the
rows move into a block, and keep their keys. A prompt mostly repeats its case, its output and the
prompts beside it: the first two become references, and zlib removes the third. Every byte returns.
"""

import re
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import msgspec

from steelyard.core.records import Mark
from steelyard.store.datasets.cases import BATCH_BYTES, encode, members, read_bodies
from steelyard.store.db.database import Database, Row

PROMPT = b'"prompt":'
"""Only judgments with this are worth the time. The checks that only compute have none."""
CASES = 64
"""A block lies within one stretch of so many positions. Reading one case inflates all of it."""
MOST_LOOSE = 768 << 10
"""Bytes that a writer leaves in rows, so that a stretch is usually finished before it moves."""
FEWEST = 64 << 10
"""Bytes. A run with less stays in rows."""
LEVEL = 4
"""Level 6 takes twice the time, and saves 2%."""

# The next four are part of the stored format. JSON has no byte 1, and no text starts with a byte
# from 0x80 to 0xBF, so a reference is never taken for text.
_STRING = re.compile(rb'"([^"\\]*+(?:\\.[^"\\]*+)*+)"')
_REFERENCE, _OF_CASE, _OF_OUTPUT = b"\x01", 0x80, 0xA0
_SHORTEST, _MOST_TEXTS = 16, 32

Texts = dict[int, bytes]
Stretch = tuple[int, int, int]
"""Run, arm and first position."""

decode_marks = msgspec.json.Decoder(tuple[Mark, ...]).decode
_decode_rows = msgspec.msgpack.Decoder(list[tuple[int, int, int, bytes]]).decode


class Packer:
    """Is told of the judgments that one writer inserts. Call it in their transaction."""

    def __init__(self) -> None:
        self._loose: dict[Stretch, int] = {}
        """Bytes, with the stretch that was written to longest ago first."""
        self._members: dict[int, Sequence[int]] = {}

    @property
    def unfinished(self) -> bool:
        return sum(self._loose.values()) >= (1 if self._members else FEWEST)

    def add(self, db: Database, rows: Iterable[Row]) -> None:
        loose = self._loose
        for run, arm, position, _, body in [row for row in rows if row[4].find(PROMPT) >= 0]:
            stretch = (run, arm, position - position % CASES)
            loose[stretch] = loose.pop(stretch, 0) + len(body)
        self._pack(db, MOST_LOOSE)

    def finish(self, db: Database) -> None:
        if self.unfinished:
            self._pack(db, 0)

    def _pack(self, db: Database, leave: int) -> None:
        due, size = [], sum(self._loose.values())
        while size > leave:
            due.append(oldest := next(iter(self._loose)))
            size -= self._loose.pop(oldest)
        for run, arm, start in sorted(due):  # so that no two writers deadlock
            if run not in self._members:
                ((snapshot,),) = db.query("SELECT snapshot FROM runs WHERE key = ?", [run])
                self._members[run] = members(db, snapshot)
                db.erase_on_delete()  # or retention would leave these copies behind
            for first, last in _parts(db, run, arm, start):
                _move(db, (run, arm, first, last), self._members[run])


def holding(db: Database, run: int, arm: int, positions: Sequence[int]) -> list[int]:
    """The keys of the blocks that may have judgments of these cases."""
    ordered = positions if isinstance(positions, range) else sorted(positions)
    bounds = [ordered[0] - ordered[0] % CASES, ordered[-1]]
    sql = "SELECT key, low, high FROM judgment_blocks WHERE run = ? AND arm = ?"
    near = db.query(f"{sql} AND low BETWEEN ? AND ?", [run, arm, *bounds])
    return [key for key, a, b in near if bisect_left(ordered, a) < bisect_left(ordered, b + 1)]


def read(
    db: Database, run: int, arm: int, positions: Sequence[int], column: Literal["body", "marks"]
) -> Iterator[tuple[int, int, int, bytes]]:
    """Position, key, trial and body, in no order. A whole body is still to be `expanded`.

    Read the rows of `judgments` first. One that moves meanwhile then comes twice, and is not lost.
    """
    keys = holding(db, run, arm, positions)
    wanted = set(positions if keys else ())
    for at in range(0, len(keys), CASES):
        sql = f"SELECT {column} FROM judgment_blocks WHERE key"
        for (block,) in db.query(*db.among(sql, [], keys[at : at + CASES])):
            yield from (row for row in _decode_rows(zlib.decompress(block)) if row[0] in wanted)


def expanded(
    rows: Iterable[tuple[int, bytes]], case: bytes, outputs: Iterable[tuple[int, bytes]]
) -> list[tuple[int, bytes]]:
    """One case's judgments, each with its trial, as they were written."""
    found, texts = [], _texts_by_trial(case, outputs)
    for trial, body in rows:
        head, *rest = body.split(_REFERENCE)
        own = texts[trial]
        found.append((trial, b"".join([head, *[own[part[0]] + part[1:] for part in rest]])))
    return found


def remove(db: Database, run: int) -> None:
    """All of a run's judgments. An empty row of no run keeps the newest key, as `_move` does."""
    newest = "key = (SELECT max(key) FROM judgments)"
    db.query(f"UPDATE judgments SET run = 0, body = ? WHERE run = ? AND {newest}", [b"[]", run])
    for table in ("judgments", "judgment_blocks"):
        db.query(f"DELETE FROM {table} WHERE run = ?", [run])


_BETWEEN = "run = ? AND arm = ? AND position BETWEEN ? AND ?"


def _parts(db: Database, run: int, arm: int, start: int) -> Iterator[tuple[int, int]]:
    """The first and last position of each block. Long prompts need several for one stretch."""
    sql = f"SELECT position, sum(length(body)) FROM judgments WHERE {_BETWEEN}"
    last, size = start + CASES - 1, 0
    for position, more in db.query(f"{sql} GROUP BY 1 ORDER BY 1", [run, arm, start, last]):
        if size and size + more > BATCH_BYTES // 4:
            yield start, position - 1
            start, size = position, 0
        size += more
    yield start, last


def _move(db: Database, where: tuple[int, int, int, int], keys: Sequence[int]) -> None:
    # The newest row stays. SQLite would give its key out again, and the keys tell what came later.
    sql = f"DELETE FROM judgments WHERE {_BETWEEN} AND key + 0 < (SELECT max(key) FROM judgments)"
    if not (rows := sorted(db.query(f"{sql} RETURNING position, key, trial, body", where))):
        return
    outputs = defaultdict(list)
    sql = f"SELECT position, trial, body FROM outputs WHERE {_BETWEEN}"
    for position, trial, body in db.query(sql, where):
        outputs[position].append((trial, body))
    positions = list(dict.fromkeys(row[0] for row in rows))
    cases = zip(positions, read_bodies(db, [keys[at] for at in positions]), strict=True)
    texts = {at: _texts_by_trial(case, outputs[at]) for at, case in cases}
    whole = [(at, key, trial, _shortened(body, texts[at][trial])) for at, key, trial, body in rows]
    brief = [(at, key, trial, encode(decode_marks(body))) for at, key, trial, body in rows]
    row = (*where[:2], positions[0], positions[-1], _compressed(brief), _compressed(whole))
    db.vacated("judgments", sum(len(row[3]) for row in rows))
    db.insert("judgment_blocks (run, arm, low, high, marks, body)", [row])


def _compressed(rows: list[Any]) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(rows), LEVEL)


def _texts_by_trial(case: bytes, outputs: Iterable[tuple[int, bytes]]) -> dict[int, Texts]:
    """The case's are numbered apart, since an error may be stored before there is an output."""
    own = _texts(case, _OF_CASE)
    return defaultdict(lambda: own, {n: own | _texts(body, _OF_OUTPUT) for n, body in outputs})


def _texts(body: bytes, first: int) -> Texts:
    """The longest strings of some JSON, as they are spelled there."""
    long = [text for text in _STRING.findall(body) if len(text) >= _SHORTEST]
    return dict(enumerate(sorted(long, key=len, reverse=True)[:_MOST_TEXTS], first))


def _shortened(body: bytes, texts: Texts) -> bytes:
    for number, text in texts.items():
        body = body.replace(text, _REFERENCE + bytes([number]))
    return body

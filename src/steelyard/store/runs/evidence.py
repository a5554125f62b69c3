"""A run's outputs, judgments and calls, read a batch at a time."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import chain, repeat

import msgspec
from msgspec import Struct

from steelyard.core.records import Judgment, Mark, Marks
from steelyard.core.values import Output
from steelyard.store import media
from steelyard.store.datasets.cases import (
    BATCH_BYTES,
    Batches,
    Head,
    batched,
    encode,
    read_bodies,
    read_heads,
)
from steelyard.store.db.database import Database, Row
from steelyard.store.runs import blocks
from steelyard.store.runs.blocks import decode_marks as decode_marks
from steelyard.store.runs.runs import RunInfo, StoredRun
from steelyard.store.upkeep.upkeep import require_evidence

OUTPUTS = "outputs (run, arm, position, trial, body)"
JUDGMENTS = "judgments (run, arm, position, trial, body)"
CALLS = "calls (run, side, requests, latency, input_tokens, output_tokens, cost)"
REPLAYS = "replays (hash, body)"

CACHED, CACHED_SERVICE, REUSED = "cached", "cached_service", "reused"
"""How reused results are recorded among a run's calls: a model's answer from the cache, any other
from the cache, and a grade of an unchanged output. Only the cache makes it a smoke run."""
CACHED_CRASH = "cached_crash"
"""A trial that crashed in an earlier run with the cache, and has not crashed in this one."""
LATE_TOOL = "late_tool "
"""Begins the side of a tool that the target called after it had answered. Its name follows."""
NOT_LATE = "not_late "
"""Cancels one `LATE_TOOL` of the same name, which turned out to be a step of a call in flight."""

_OUTPUTS = "SELECT position, trial, body FROM outputs"
_JUDGMENTS = "SELECT position, key, trial, body FROM judgments"
_ZLIB = b"x"
"""The first byte of what zlib writes, and of no JSON."""

decode_output = msgspec.json.Decoder(Output).decode
decode_judgments = msgspec.json.Decoder(list[Judgment]).decode

Marked = tuple[int, Head, Marks]
"""All that a decision needs of the case at a position."""
Bodies = Sequence[tuple[int, bytes]]
"""Stored rows, each with its trial's number, in the order in which they were written."""


class Arm(IntEnum):
    """Re-runs and control outputs are stored apart from a run's own, and never enter its
    metrics.
    """

    MAIN = 0
    CONFIRM = 1
    CONFIRM_BASELINE = 2
    CONTROL = 3


class Stored(Struct, frozen=True, gc=False):
    """All that one arm of a run holds for one case, still encoded."""

    position: int
    case: bytes
    outputs: Bodies
    judgments: Bodies


class Batch:
    """Rows of evidence, inserted a few megabytes at a time. `flush` it before the commit."""

    def __init__(self, db: Database) -> None:
        self._db, self._size, self._packer = db, 0, blocks.Packer()
        self._rows: dict[str, list[Row]] = {OUTPUTS: [], JUDGMENTS: []}

    def add(self, into: str, row: Row) -> None:
        self._rows[into].append(row)
        self._size += len(row[-1]) + 200
        if self._size > BATCH_BYTES:
            self._insert()

    def flush(self) -> None:
        self._insert()
        self._packer.finish(self._db)

    def _insert(self) -> None:
        for into, rows in self._rows.items():
            self._db.insert(into, rows)
        self._packer.add(self._db, self._rows[JUDGMENTS])
        self._rows, self._size = {OUTPUTS: [], JUDGMENTS: []}, 0


def read(db: Database, run: StoredRun, arm: Arm, positions: Sequence[int]) -> Iterator[Stored]:
    batches = Batches(positions)
    for batch in batches:
        cases = read_bodies(db, [run.members[position] for position in batch])
        rows = db.query(*_select(db, _JUDGMENTS, run, arm, batch))
        if packed := list(blocks.read(db, run.info.key, int(arm), batch, "body")):
            rows = _in_order(rows, packed)
        judgments = _by_case([(position, trial, body) for position, _, trial, body in rows])
        # After the judgments, so that none is read without the output that it refers to.
        outputs = _by_case(db.query(*_select(db, _OUTPUTS, run, arm, batch)))
        require_evidence(db, run.info)
        for position, case in zip(batch, cases, strict=True) if packed else ():
            own = outputs.get(position, ())
            judgments[position] = blocks.expanded(judgments[position], case, own)
        bodies = chain.from_iterable(chain(outputs.values(), judgments.values()))
        batches.weighed(chain(cases, (body for _, body in bodies)))
        for position, case in zip(batch, cases, strict=True):
            yield Stored(position, case, outputs.get(position, ()), judgments.get(position) or ())


def marks_by_trial(judgments: Bodies) -> dict[int, tuple[Mark, ...]]:
    found: dict[int, tuple[Mark, ...]] = {}
    for trial, body in judgments:
        found[trial] = found.get(trial, ()) + decode_marks(body)
    return found


def read_marks(
    db: Database, run: StoredRun, arm: Arm, positions: Sequence[int]
) -> Iterator[Marked]:
    """Each case's head and marks. Rows are decoded as they arrive, so no long text piles up."""
    for batch in batched(positions):
        heads = read_heads(db, [run.members[position] for position in batch])
        select = _select(db, _JUDGMENTS, run, arm, batch)
        found = marks_by_case(db.stream(*select))
        if blocks.holding(db, run.info.key, int(arm), batch):  # few rows are left to read again
            loose = ((*row, encode(decode_marks(body))) for *row, body in db.stream(*select))
            packed = blocks.read(db, run.info.key, int(arm), batch, "marks")
            found = marks_by_case(_in_order(loose, packed))
        require_evidence(db, run.info)
        yield from zip(batch, heads, map(found.get, batch, repeat(())), strict=True)


def marks_by_case(judgments: Iterable[tuple[int, object, int, bytes]]) -> dict[int, Marks]:
    """Of rows with a position, a key, a trial and a body, in the order of their writing."""
    found: dict[int, Marks] = {}
    marks: Marks = ()
    before, number = b"", 0
    for position, _, trial, body in judgments:
        if body != before or trial != number:  # consecutive passes often have the same body
            before, number, marks = body, trial, _shared(((trial, decode_marks(body)),))
        found[position] = found[position] + marks if position in found else marks
    return found


def stream_outputs(db: Database, run: StoredRun, positions: Sequence[int]) -> Iterator[Row]:
    """The position, trial and body of each of the run's own outputs, for one batch of cases."""
    yield from db.stream(*_select(db, _OUTPUTS, run, Arm.MAIN, positions))
    require_evidence(db, run.info)


def has_usage(db: Database, run: StoredRun) -> bool:
    """Whether to compare usage. A recording has it throughout or not at all, as a rule, so only
    its first outputs are looked at.
    """
    if not run.manifest.target.recorded:
        return True
    first = list(stream_outputs(db, run, run.positions[:100]))
    return any(b'"usage":' in bytes(body) for _, _, body in first)


def last_judgment(db: Database) -> int:
    """The key of the newest row. Any that is written later has a greater one."""
    return db.query("SELECT max(key) FROM judgments")[0][0] or 0


def marks_since(db: Database, place: tuple[int, int, int, int], key: int) -> Iterator[Mark]:
    """Those of one trial that were written after the row with this key."""
    run, arm, position, trial = place
    loose = db.query(f"{_JUDGMENTS} WHERE run = ? AND arm = ? AND position = ?", place[:3])
    rows = _in_order(loose, blocks.read(db, run, arm, [position], "marks"))
    later = (body for _, own, number, body in rows if own > key and number == trial)
    return chain.from_iterable(map(decode_marks, later))


def spent(db: Database, run: RunInfo) -> tuple[int, float]:
    """The requests and the cost that count against its budget."""
    sql = "SELECT sum(requests), sum(cost) FROM calls WHERE run = ?"
    ((requests, cost),) = db.query(sql, [run.key])
    return requests or 0, cost or 0.0


def positions_in(db: Database, run: RunInfo, arm: Arm) -> list[int]:
    sql = "SELECT DISTINCT position FROM outputs WHERE run = ? AND arm = ? ORDER BY position"
    return [position for (position,) in db.query(sql, [run.key, int(arm)])]


def copy(
    db: Database, run: StoredRun, to: RunInfo, kept: Callable[[bytes, bytes], Container[str]]
) -> None:
    """Give a new run the outputs of another, and some of their judgments.

    `kept` is given a case and an output, and returns the keys of those judgments.
    """
    source = run.info
    select = "SELECT CAST(? AS BIGINT), arm, position, trial, body FROM outputs"
    own = f"WHERE run = ? AND arm != {Arm.CONTROL:d} ORDER BY arm, position, trial"
    db.query(f"INSERT INTO {OUTPUTS} {select} {own}", [to.key, source.key])
    media.share(db, source.key, to.key)
    copies = Batch(db)
    for arm in (Arm.MAIN, Arm.CONFIRM, Arm.CONFIRM_BASELINE):
        for stored in read(db, run, arm, positions_in(db, source, arm)):
            keys = {trial: kept(stored.case, output) for trial, output in stored.outputs}
            for trial, body in (row for row in stored.judgments if keys.get(row[0])):
                if wanted := [one for one in decode_judgments(body) if one.key in keys[trial]]:
                    row = (to.key, int(arm), stored.position, trial, encode(wanted))
                    copies.add(JUDGMENTS, row)
    copies.flush()
    require_evidence(db, source)
    # Re-graded outputs from the cache are still cached outputs, so that is recorded too.
    cached = "SELECT CAST(? AS BIGINT), side, 0 FROM calls WHERE run = ? AND side = ?"
    for side in (CACHED, CACHED_SERVICE, CACHED_CRASH):
        db.query(f"INSERT INTO calls (run, side, requests) {cached}", [to.key, source.key, side])
    late = "SELECT CAST(? AS BIGINT), side, 0 FROM calls WHERE run = ? AND side LIKE ?"
    for side in (f"{LATE_TOOL}%", f"{NOT_LATE}%"):
        db.query(f"INSERT INTO calls (run, side, requests) {late}", [to.key, source.key, side])


def output_bodies(db: Database, run: RunInfo) -> Iterator[bytes]:
    """Those of the run's own trials, in no order."""
    sql = "SELECT body FROM outputs WHERE run = ? AND arm = ?"
    return (body for (body,) in db.stream(sql, [run.key, int(Arm.MAIN)]))


def calls(db: Database, run: RunInfo) -> Iterator[Row]:
    """Each call's side, requests, latency, input tokens, output tokens and cost."""
    sql = (
        "SELECT side, requests, latency, input_tokens, output_tokens, cost FROM calls WHERE run = ?"
    )
    return db.stream(sql, [run.key])


def replay(db: Database, hash: bytes, upto: int | None = None) -> bytes | None:
    """The newest, or the newest that there was when `last_replay` gave `upto`."""
    sql = "SELECT body FROM replays WHERE hash = ? AND key <= ? ORDER BY key DESC LIMIT 1"
    rows = db.query(sql, [hash, 1 << 62 if upto is None else upto])
    body: bytes | None = rows[0][0] if rows else None
    return zlib.decompress(body) if body and body.startswith(_ZLIB) else body


def compressed_replay(row: Row) -> Row:
    """A row of `REPLAYS` as it is stored. One that holds prompts is compressed."""
    hash, body = row
    return (hash, zlib.compress(body, blocks.LEVEL)) if blocks.PROMPT in body else row


def has_cached(db: Database, run: RunInfo) -> bool:
    sql = "SELECT 1 FROM calls WHERE run = ? AND side IN (?, ?) LIMIT 1"
    return bool(db.query(sql, [run.key, CACHED, CACHED_SERVICE]))


def last_replay(db: Database) -> int:
    return db.query("SELECT max(key) FROM replays")[0][0] or 0


def _select(
    db: Database, select: str, run: StoredRun, arm: Arm, positions: Sequence[int]
) -> tuple[str, list[int]]:
    select, given = f"{select} WHERE run = ? AND arm = ? AND position", [run.info.key, int(arm)]
    if isinstance(positions, range):
        sql, given = f"{select} BETWEEN ? AND ?", [*given, positions[0], positions[-1]]
    else:
        sql, given = db.among(select, given, positions)
    return f"{sql} ORDER BY 1, 2", given


@lru_cache(maxsize=4096)
def _shared(marks: Marks) -> Marks:
    """The first that was equal. Failures differ in their reasons, and seldom in their marks."""
    return marks


def _in_order(loose: Iterable[Row], packed: Iterable[Row]) -> list[Row]:
    """By position and key. `loose` is read first, and a row that moves meanwhile is in both."""
    return sorted({row[1]: row for row in chain(loose, packed)}.values())


def _by_case(rows: Iterable[Row]) -> dict[int, list[tuple[int, bytes]]]:
    found = defaultdict(list)
    for position, trial, body in rows:
        found[position].append((trial, body))
    return found

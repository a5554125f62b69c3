"""Traces added up in advance, so that the figures of a window cost the same at any traffic.

Time is cut into stretches of 15 seconds, and of each 4 times that. A window takes the longest ones
that fit and are up to date, and reads the traces of whatever is left. So every count is exact,
whether or not a worker has caught up.
"""

import struct
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from math import ceil, log
from typing import Any

import msgspec
from msgspec import Struct, structs

from steelyard.store.db.database import Database, Row
from steelyard.store.online import changes

LENGTHS = tuple(changes.SHORTEST * 4**n for n in range(7))
FEWEST = 8
"""Fewer traces are read as quickly as their summary."""
BATCH = 500
PRECISION = 1.01
"""A stored latency stands for all that are up to 1% shorter."""
_RANGES = 100

Span = tuple[int, int]
"""A start and an end, in milliseconds."""
Outcome = tuple[str, float, str, float | None, str | None]
"""The rule and its sampling rate at the time, and a sampled trace's outcome, score and grades."""


class Sums(Struct, frozen=True, array_like=True, gc=False):
    traces: int = 0
    failed: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    retrievals: int = 0
    retrieval_errors: int = 0
    rated: int = 0
    liked: int = 0
    metered: int = 0
    priced: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0


class Summary(Struct, frozen=True, array_like=True, gc=False):
    sums: Sums
    latencies: bytes
    """Pairs of little-endian doubles: seconds, and how many traces took so long."""
    rates: dict[str, float]
    """The lowest sampling rate of each rule that a trace fits."""
    outcomes: list[tuple[Outcome, int]]

    def latency(self, *shares: float) -> list[float | None]:
        """For each, the seconds within which that share of the traces ended."""
        if not (traces := self.sums.traces):
            return [None] * len(shares)
        return list(_at_ranks(self.latencies, [ceil(share * traces) for share in shares]))


_EMPTY = Summary(Sums(), b"", {}, [])
_decode = msgspec.msgpack.Decoder(Summary).decode


def total(parts: Sequence[Summary]) -> Summary:
    if len(parts) < 2:
        return parts[0] if parts else _EMPTY
    rates: dict[str, float] = {}
    outcomes: dict[Outcome, int] = {}
    for part in parts:
        for rule, rate in part.rates.items():
            rates[rule] = min(rate, rates.get(rule, rate))
        for outcome, count in part.outcomes:
            outcomes[outcome] = outcomes.get(outcome, 0) + count
    sums = Sums(*map(sum, zip(*[structs.astuple(part.sums) for part in parts], strict=True)))
    return Summary(sums, b"".join([part.latencies for part in parts]), rates, [*outcomes.items()])


def read(db: Database, spans: Sequence[Span], rule: str | None) -> list[Summary]:
    """One for each span, of the traces that fit the rule, or of all. The spans are in order."""
    return _added_up(db, spans, rule, LENGTHS, changes.between(db, spans[0][0], spans[-1][1]))


def update(db: Database) -> bool:
    """One batch of changes, for one caller at a time. Returns whether more may be left."""
    with db.transaction():
        if not (changed := changes.take(db, BATCH)):
            return False
        for level, length in enumerate(LENGTHS):
            starts = sorted({at - at % length for at in changed})
            sql = "DELETE FROM online_summaries WHERE length = ? AND start"
            db.query(*db.among(sql, [length], starts))
            # A stretch with further changes is left to the batch that takes the last of them.
            left = changes.between(db, starts[0], starts[-1] + length)
            spans = [(at, at + length) for at in starts if not _any_in(left, at, at + length)]
            db.insert("online_summaries", list(_rows(db, spans, LENGTHS[:level])))
    return len(changed) == BATCH


def _rows(db: Database, spans: Sequence[Span], shorter: Sequence[int]) -> Iterator[Row]:
    every = zip(spans, _added_up(db, spans, None, shorter, []), strict=True)
    busy = {span: one for span, one in every if one.sums.traces >= FEWEST}
    yield from (_row(span, "", one) for span, one in busy.items())
    for rule in {rule for one in busy.values() for rule in one.rates}:
        own = [span for span, one in busy.items() if rule in one.rates]
        for span, one in zip(own, _added_up(db, own, rule, shorter, []), strict=True):
            yield _row(span, rule, one)


def _row(span: Span, rule: str, summary: Summary) -> Row:
    stored = structs.replace(summary, latencies=_thinned(summary.latencies))
    return span[1] - span[0], span[0], rule, msgspec.msgpack.encode(stored)


def _added_up(
    db: Database, spans: Sequence[Span], rule: str | None, lengths: Sequence[int], stale: list[int]
) -> list[Summary]:
    pieces = [list(_pieces(*span, lengths, stale)) for span in spans]
    stored = _stored(db, chain.from_iterable(pieces), rule, lengths, stale)
    rest = _joined(piece for own in pieces for piece in own if piece not in stored)
    counted = _counted(db, rest, rule, [start for start, _ in spans])
    return [
        total([*(stored[piece] for piece in own if piece in stored), *counted.get(number, ())])
        for number, own in enumerate(pieces)
    ]


def _pieces(start: int, end: int, lengths: Sequence[int], stale: list[int]) -> Iterator[Span]:
    """The span in order, as the longest stretches without a change, and what lies between them."""
    if start >= end:
        return
    if not lengths:
        yield start, end
        return
    *shorter, length = lengths
    for at in range(start + -start % length, end - length + 1, length):
        if not _any_in(stale, at, at + length):
            yield from _pieces(start, at, shorter, stale)
            yield at, (start := at + length)
    yield from _pieces(start, end, shorter, stale)


def _any_in(times: list[int], start: int, end: int) -> bool:
    return bisect_left(times, start) < bisect_left(times, end)


def _stored(
    db: Database, pieces: Iterable[Span], rule: str | None, lengths: Sequence[int], stale: list[int]
) -> dict[Span, Summary]:
    """A rule has no row where none of the stretch's traces fits it."""
    starts, found = defaultdict(list), {}
    for start, end in pieces:
        length = end - start
        if length in lengths and not (start % length or _any_in(stale, start, end)):
            starts[length].append(start)
    same = "length = s.length AND start = s.start AND rule = ?"
    body = "body" if rule is None else f"(SELECT body FROM online_summaries WHERE {same})"
    for length, own in starts.items():
        sql = f"SELECT start, {body} FROM online_summaries AS s WHERE length = {length}"
        sql, given = f"{sql} AND rule = '' AND start", [] if rule is None else [rule]
        for start, packed in db.query(*db.among(sql, given, own)):
            found[start, start + length] = _decode(packed) if packed else _EMPTY
    return found


def _joined(spans: Iterable[Span]) -> list[Span]:
    found: list[Span] = []
    for start, end in spans:
        found.append((found.pop()[0] if found and found[-1][1] == start else start, end))
    return found


def _counted(
    db: Database, spans: Sequence[Span], rule: str | None, starts: list[int]
) -> dict[int, list[Summary]]:
    """From the traces themselves, by the place in `starts` that each falls to."""
    traces: dict[int, list[Row]] = defaultdict(list)
    rates: dict[int, dict[str, float]] = defaultdict(dict)
    outcomes: dict[int, Counter[Any]] = defaultdict(Counter)
    fitting = set()
    # Most traces are not sampled, and the index has all that is needed of those.
    verdict = (f"CASE WHEN draw < rate THEN {one} END" for one in ("outcome", "score", "grades"))
    matches = f"SELECT started, trace, rate, draw, {', '.join(verdict)} FROM online_matches"
    for (name,) in db.query("SELECT name FROM online_rules") if rule is None else [(rule,)]:
        rows = _within(db, f"{matches} WHERE rule = ? AND", [name], spans)
        for started, trace, rate, draw, outcome, score, grades in rows:
            own = rates[place := bisect_right(starts, started) - 1]
            if rate < own.setdefault(name, rate):
                own[name] = rate
            fitting.add(trace)
            if draw < rate:
                outcomes[place][name, rate, outcome, score, grades] += 1
    measures = """SELECT started, key, latency, input_tokens, output_tokens, cost, liked, failed,
        tool_calls, tool_errors, retrievals, retrieval_errors FROM online_traces WHERE"""
    for row in _within(db, measures, [], spans):
        if rule is None or row[1] in fitting:
            traces[bisect_right(starts, row[0]) - 1].append(row)
    return {
        place: [Summary(*_measured(own), rates[place], [*outcomes[place].items()])]
        for place, own in traces.items()
    }


def _within(db: Database, select: str, given: list[str], spans: Sequence[Span]) -> Iterator[Row]:
    """A branch for each span, since a planner may give up its index for an OR."""
    for at in range(0, len(spans), _RANGES):
        some = spans[at : at + _RANGES]
        sql = " UNION ALL ".join([f"{select} started >= ? AND started < ?"] * len(some))
        yield from db.query(sql, [value for span in some for value in (*given, *span)])


def _measured(traces: list[Row]) -> tuple[Sums, bytes]:
    _, _, latencies, inputs, outputs, prices, ratings, *counts = zip(*traces, strict=True)
    tokens = [pair for pair in zip(inputs, outputs, strict=True) if None not in pair]
    costs, liked = ([one for one in column if one is not None] for column in (prices, ratings))
    sums: list[Any] = [
        *(len(traces), *map(sum, counts), len(liked), sum(liked), len(tokens), len(costs)),
        *(sum(n for n, _ in tokens), sum(n for _, n in tokens), float(sum(costs))),
    ]
    pairs = [number for seconds in latencies for number in (seconds, 1)]
    return Sums(*sums), struct.pack(f"<{len(pairs)}d", *pairs)


def _columns(latencies: bytes) -> tuple[Any, Any, Any]:
    """Arrays of the seconds, the counts and the bins, each of which is `PRECISION` wide."""
    import numpy

    seconds, counts = numpy.frombuffer(latencies, "<f8").reshape(-1, 2).T
    return seconds, counts, (numpy.log1p(seconds * 1e9) / log(PRECISION)).astype(int)


def _at_ranks(latencies: bytes, ranks: Iterable[int]) -> Iterator[float]:
    """The shortest has rank 1. Only the bin that holds a rank is sorted."""
    import numpy

    seconds, counts, bins = _columns(latencies)
    upto = numpy.bincount(bins, counts).cumsum()
    for rank in ranks:
        own = bins == (bin := upto.searchsorted(rank))
        order = seconds[own].argsort()
        within = counts[own][order].cumsum() + upto[bin] - counts[own].sum()
        yield float(seconds[own][order][within.searchsorted(rank)])


def _thinned(latencies: bytes) -> bytes:
    """Of each bin, only the longest."""
    import numpy

    seconds, counts, bins = _columns(latencies)
    totals = numpy.bincount(bins, counts)
    numpy.maximum.at(longest := numpy.zeros(len(totals)), bins, seconds)
    return bytes(numpy.stack([longest, totals], axis=1)[totals > 0].astype("<f8").tobytes())

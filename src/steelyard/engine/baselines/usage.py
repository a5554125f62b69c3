"""The usage of a run's outputs and its baseline's, read from the store and compared."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from steelyard.analysis.gate import usage
from steelyard.analysis.gate.comparison import Pairing
from steelyard.analysis.report import UsageShift
from steelyard.core.taxonomy import TARGET_ERROR
from steelyard.core.values import Finding, Usage
from steelyard.store.datasets.cases import batched
from steelyard.store.db.database import Database
from steelyard.store.runs import evidence
from steelyard.store.runs.runs import StoredRun


class _Sides(Struct, gc=False):
    usage: msgspec.Raw = msgspec.Raw()
    without: msgspec.Raw = msgspec.Raw()


class _Measured(Struct, gc=False):
    """An output without its texts, which the decoder then skips."""

    usage: Usage | None = None
    fault: Finding | None = None
    details: _Sides | None = None

    def own(self) -> Usage | None:
        """Formats 1 to 3 add to a skill's usage that of the task done without it."""
        if self.details and self.details.usage and self.details.without:
            with suppress(msgspec.ValidationError):  # another target's details of those names
                return msgspec.json.decode(self.details.usage, type=Usage)
        return self.usage


_decode = msgspec.json.Decoder(_Measured).decode
_UNKNOWN = Usage()


def compare(
    db: Database, run: StoredRun, baseline: StoredRun, pairing: Pairing
) -> dict[str, UsageShift]:
    if not all(evidence.has_usage(db, side) for side in (run, baseline)):
        return {}
    before = _usage(db, baseline, [case.position for case in pairing.before])
    after = _usage(db, run, [case.position for case in pairing.after])
    return usage.compare(zip(before, after, strict=True))


def _usage(db: Database, run: StoredRun, positions: list[int]) -> Iterator[usage.Trials]:
    for batch in batched(positions):
        found: dict[int, dict[int, Usage]] = {position: {} for position in batch}
        for position, trial, body in evidence.stream_outputs(db, run, batch):
            output = _decode(body)
            if not (output.fault and output.fault.failure == TARGET_ERROR):
                found[position][trial] = output.own() or _UNKNOWN
        yield from found.values()

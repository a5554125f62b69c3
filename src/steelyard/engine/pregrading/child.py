"""The second process. It opens no workspace, and ends at the first case that would need one."""

import gc
import os
import pickle
import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import msgspec

from steelyard.engine.grader import Grader
from steelyard.engine.host import RunHost
from steelyard.engine.keeper import Keeper, Slot
from steelyard.engine.pregrading import LENGTH
from steelyard.engine.redaction.secrets import has_marker
from steelyard.spec.experiment import Experiment, Spec
from steelyard.spec.origin import Origin
from steelyard.store.datasets.cases import decode_batch, decode_case
from steelyard.store.db.database import Location, Row
from steelyard.store.runs.evidence import JUDGMENTS, OUTPUTS


class _Rows:
    def __init__(self) -> None:
        self.tables: dict[str, tuple[list[int], list[bytes]]] = {}
        self.clear()

    def clear(self) -> None:
        self.tables = {OUTPUTS: ([], []), JUDGMENTS: ([], [])}

    def add(self, into: str, row: Row, size: int = 0) -> None:
        if into not in self.tables:
            sys.exit()
        positions, bodies = self.tables[into]
        positions.append(row[2])
        bodies.append(row[4])


def main() -> None:
    gc.set_threshold(100_000, 50, 100)
    setup, cases, results = map(int, sys.argv[1:4])
    with os.fdopen(setup, "rb") as given:
        folder, timeout, secrets, target, evaluators = pickle.load(given)
    spec = Spec(Experiment(name="pregrading", timeout=timeout), Origin(folder), {})
    host = RunHost(spec, Location(Path(os.devnull)))
    host.secrets = secrets
    target.prepare(host)
    graders = []
    for evaluator, fingerprint, rule, classes in evaluators:
        evaluator.prepare(host)
        if evaluator.fingerprint() != fingerprint:  # a file that it reads is not the run's
            return
        graders.append(Grader(evaluator, rule, classes))
    keeper, position = Keeper(rows := _Rows(), host), 0
    with os.fdopen(results, "wb") as file:
        for batch in map(decode_batch, takewhile(_is_whole, _batches(cases))):
            for case in map(decode_case, batch.bodies):
                for output in target.outputs(case):
                    slot = Slot((0, 0, position, 0), case, output, False, ())
                    keeper.grade_at_once(slot, keeper.keep_output(slot, output), graders, [])
                position += 1
            length = file.write(msgspec.msgpack.encode((batch.heads, rows.tables)))
            file.flush()
            os.write(1, LENGTH.pack(length))
            rows.clear()


def _is_whole(batch: bytes) -> bool:
    return not has_marker(batch)


def _batches(file: int) -> Iterator[bytes]:
    offset = 0
    while header := sys.stdin.buffer.read(LENGTH.size):
        (length,) = LENGTH.unpack(header)
        yield os.pread(file, length, offset)
        offset += length

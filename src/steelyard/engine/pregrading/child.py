"""The second process. It opens no workspace, and ends at the first case that would need one."""

import gc
import os
import pickle
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from select import select
from typing import IO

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
        self._last: dict[str, bytes] = {}
        self.clear()

    def clear(self) -> None:
        self.tables = {OUTPUTS: ([], []), JUDGMENTS: ([], [])}

    def add(self, into: str, row: Row, size: int = 0) -> None:
        if into not in self.tables:
            sys.exit()
        positions, bodies = self.tables[into]
        positions.append(row[2])
        # Consecutive passes often have the same judgments, which are then sent empty.
        bodies.append(b"" if bodies and row[4] == self._last[into] else row[4])
        self._last[into] = row[4]


def main() -> None:
    gc.set_threshold(100_000, 50, 100)
    setup, cases, hashes, results = map(int, sys.argv[1:5])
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
    with os.fdopen(results, "wb") as file, os.fdopen(hashes, "wb") as hashed:
        for encoded in _batches(cases, hashed):
            if has_marker(encoded):
                return
            batch = decode_batch(encoded)
            for case in map(decode_case, batch.bodies):
                for output in target.outputs(case):
                    slot = Slot((0, 0, position, 0), case, output, False, ())
                    keeper.grade_at_once(slot, keeper.keep_output(slot, output), graders, [])
                position += 1
            length = file.write(msgspec.msgpack.encode((batch.heads, rows.tables)))
            file.flush()
            os.write(1, LENGTH.pack(length))
            rows.clear()


def _batches(file: int, hashed: IO[bytes]) -> Iterator[bytes]:
    """Those to grade. All that have come are hashed first, since the run needs that first."""
    waiting: deque[tuple[int, int]] = deque()
    end = 0
    while True:
        if (not waiting or select([0], [], [], 0)[0]) and (header := os.read(0, LENGTH.size)):
            (length,) = LENGTH.unpack(header)
            hashed.write(decode_batch(os.pread(file, length, end)).hashes())
            hashed.flush()
            waiting.append((length, end))
            end += length
        elif waiting:
            yield os.pread(file, *waiting.popleft())
        else:
            return

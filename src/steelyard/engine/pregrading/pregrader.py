"""The run's side of it. The process is only a head start: the runner does whatever it left out.

Batches of cases wait in the snapshot's temporary file, and those of finished rows in another, so
that neither side holds up the other. The pipes carry only their lengths.
"""

import asyncio
import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import repeat
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryFile
from typing import Any, Self

import msgspec

from steelyard.core.plugins import Recording
from steelyard.engine.host import RunHost
from steelyard.engine.pregrading import LENGTH
from steelyard.engine.prepared import PreparedExperiment
from steelyard.engine.runner import Runner
from steelyard.store.datasets.cases import Heads, Snapshot
from steelyard.store.runs.evidence import JUDGMENTS, Marked, marks_by_case

FIRST = 2048
"""Cases that are read before the process starts, so that a small run starts none."""
FEWEST = 10_000
"""Fewer cases are graded in less time than the process takes to start."""
_MAIN = (
    "import sys; sys.path[:] = sys.argv[4:]; from steelyard.engine.pregrading import child;"
    " child.main()"
)
_NOT_PICKLED = (pickle.PicklingError, AttributeError, TypeError)
# SQLite's driver binds a bytearray several times faster than bytes.
_Tables = dict[str, tuple[list[int], list[bytearray]]]
_decode = msgspec.msgpack.Decoder(tuple[Heads, _Tables]).decode


class Pregraded:
    """The marks of a run's first `size` cases, which the decision then need not read back."""

    def __init__(self) -> None:
        self.size = 0
        self._batches: deque[Iterator[Marked]] = deque()

    def add(self, heads: Heads, positions: Iterable[int], judgments: Iterable[Any]) -> None:
        found = marks_by_case(zip(positions, repeat(None), repeat(0), judgments))
        batch = range(self.size, self.size + len(heads.ids))
        self._batches.append(zip(batch, heads, [found.get(at, ()) for at in batch], strict=True))
        self.size = batch.stop

    def take(self) -> Iterator[Marked]:
        """Once only, so that each batch is freed as its results are made."""
        while self._batches:
            yield from self._batches.popleft()


class Pregrader:
    def __init__(self) -> None:
        self._prepared: PreparedExperiment | None = None
        self._child: Popen[bytes] | None = None
        self._resources = ExitStack()
        self._batches = self._cases = 0
        """Those that it has been sent."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._prepared = self._child = None
        self._resources.close()

    def follow(self, snapshot: Snapshot, prepared: PreparedExperiment) -> None:
        """It does nothing unless the results would be the same in any process, and all wanted."""
        host, target = prepared.host, prepared.target
        if (
            target
            and isinstance(target.plugin, Recording)
            and target.plugin.is_stateless()
            and target.plugin.trials() is None
            and all(one.evaluator.is_stateless() and not one.waits for one in prepared.graders)
            and type(host) is RunHost
            and not (host.secrets.redacts or prepared.spec.experiment.early_stop)
            and _cores() > 1
        ):
            self._prepared, snapshot.on_batch = prepared, partial(self._add, snapshot)

    def _add(self, snapshot: Snapshot) -> None:
        if not self._prepared or snapshot.size <= FIRST or snapshot.media:
            return
        try:
            child = self._child or self._start(self._prepared, snapshot)
            assert child.stdin
            snapshot.file.flush()
            for length in snapshot.lengths[self._batches :]:
                os.write(child.stdin.fileno(), LENGTH.pack(length))
            self._batches, self._cases = len(snapshot.lengths), snapshot.size
        except (OSError, *_NOT_PICKLED):  # it has ended or is far behind, or the disk is full
            self._prepared = None

    async def store(self, runner: Runner, run: int, advance: Callable[[], None]) -> Pregraded:
        """Give a new run on all the cases what was graded."""
        done = Pregraded()
        try:
            if not (child := self._child) or self._cases < FEWEST:
                return done
            assert child.stdin and child.stdout
            child.stdin.close()
            offset = 0
            while lengths := await asyncio.to_thread(child.stdout.read, 64 * LENGTH.size):
                for (length,) in LENGTH.iter_unpack(lengths):
                    heads, tables = _decode(os.pread(self._rows.fileno(), length, offset))
                    await runner.keep_rows(run, tables)
                    done.add(heads, *tables[JUDGMENTS])
                    offset += length
                    for _ in heads.ids:
                        advance()
            return done
        finally:
            self.close()

    def _start(self, prepared: PreparedExperiment, snapshot: Snapshot) -> Popen[bytes]:
        assert prepared.target
        enter = self._resources.enter_context
        enter(suppress(OSError))  # closing flushes, on a full disk too
        setup_file, self._rows = enter(TemporaryFile()), enter(TemporaryFile())  # noqa: SIM115
        host = prepared.host
        graders = [
            (g.evaluator, g.evaluator.fingerprint(), g.rule, g.classes) for g in prepared.graders
        ]
        setup = (host.folder, host.timeout, host.secrets, prepared.target.plugin, graders)
        pickle.dump(setup, setup_file)
        setup_file.seek(0)
        files = [setup_file.fileno(), snapshot.file.fileno(), self._rows.fileno()]
        # In a session of its own, so that Ctrl-C reaches only the run.
        self._child = child = enter(
            Popen(
                [sys.executable, "-c", _MAIN, *map(str, [*files, *sys.path])],
                bufsize=0,
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,
                pass_fds=files,
                start_new_session=True,
            )
        )
        self._resources.callback(child.kill)
        assert child.stdin
        os.set_blocking(child.stdin.fileno(), False)
        return child


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1

"""The run's side of it. The process is only a head start, and the run never waits for it.

Batches of cases wait in the snapshot's temporary file, and their hashes and finished rows in two
others, so that neither side holds up the other. The pipes carry only the lengths of batches.
"""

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
from msgspec import structs

from steelyard.core.plugins import Recording
from steelyard.engine.host import RunHost
from steelyard.engine.pregrading import LENGTH
from steelyard.engine.prepared import PreparedExperiment
from steelyard.engine.runner import Runner, Work
from steelyard.store.datasets.cases import Heads, Snapshot
from steelyard.store.runs.evidence import JUDGMENTS, Marked, marks_by_case

FIRST = 2048
"""Cases that are read before the process starts, so that a small run starts none."""
MOST_TAKEN = 4096
"""Cases that the runner grades before it looks again for the process's rows."""
FEWEST_TAKEN = 512
_MAIN = (
    "import sys; sys.path[:] = sys.argv[5:]; from steelyard.engine.pregrading import child;"
    " child.main()"
)
_NOT_PICKLED = (pickle.PicklingError, AttributeError, TypeError)
# SQLite's driver binds a bytearray several times faster than bytes.
_Tables = dict[str, tuple[list[int], list[bytearray]]]
_decode = msgspec.msgpack.Decoder(tuple[Heads, _Tables]).decode


def _finished(batch: bytes) -> tuple[Heads, _Tables]:
    """An empty body stands for the one before it."""
    heads, tables = _decode(batch)
    for _, bodies in tables.values():
        for at, body in enumerate(bodies):
            if not body:
                bodies[at] = bodies[at - 1]
    return heads, tables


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
        self._sent = 0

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
        if not self._prepared or snapshot.media:
            return
        if not (self._child or snapshot.size > FIRST or snapshot.is_large):
            return
        try:
            child = self._child or self._start(self._prepared, snapshot)
            assert child.stdin
            snapshot.hashed = self._hashed
            snapshot.file.flush()
            for length in snapshot.lengths[self._sent :]:
                os.write(child.stdin.fileno(), LENGTH.pack(length))
            self._sent = len(snapshot.lengths)
        except (OSError, *_NOT_PICKLED):  # it has ended or is far behind, or the disk is full
            self._prepared = None

    def _hashed(self) -> bytes:
        file = self._hashes.fileno()
        return os.pread(file, os.fstat(file).st_size, 0)

    async def fill(self, runner: Runner, work: Work, advance: Callable[[], None]) -> Pregraded:
        """As `Runner.fill`, for a new run on all the cases.

        While there are no rows to store, the runner grades from the last case toward the process.
        """
        done, positions, offset = Pregraded(), work.positions, 0
        end = len(positions)
        try:
            if self._child and self._child.stdin:
                self._child.stdin.close()
            while self._child and done.size < end:
                assert self._child.stdout
                if (header := self._child.stdout.read(LENGTH.size)) is None:
                    taken = min(MOST_TAKEN, max(FEWEST_TAKEN, (end - done.size) // 4))
                    start = max(done.size, end - taken)
                    await runner.fill(structs.replace(work, positions=positions[start:end]))
                    end = start
                    continue
                if not header:
                    break
                (length,) = LENGTH.unpack(header)
                heads, tables = _finished(os.pread(self._rows.fileno(), length, offset))
                if done.size + len(heads.ids) > end:
                    break
                await runner.keep_rows(work.run.info.key, tables)
                done.add(heads, *tables[JUDGMENTS])
                offset += length
                for _ in heads.ids:
                    advance()
        finally:
            self.close()
        await runner.fill(structs.replace(work, positions=positions[done.size : end]))
        return done

    def _start(self, prepared: PreparedExperiment, snapshot: Snapshot) -> Popen[bytes]:
        assert prepared.target
        enter = self._resources.enter_context
        enter(suppress(OSError))  # closing flushes, on a full disk too
        setup_file, self._hashes, self._rows = (enter(TemporaryFile()) for _ in range(3))  # noqa: SIM115
        host = prepared.host
        graders = [
            (g.evaluator, g.evaluator.fingerprint(), g.rule, g.classes) for g in prepared.graders
        ]
        setup = (host.folder, host.timeout, host.secrets, prepared.target.plugin, graders)
        pickle.dump(setup, setup_file)
        setup_file.seek(0)
        files = [one.fileno() for one in (setup_file, snapshot.file, self._hashes, self._rows)]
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
        assert child.stdin and child.stdout
        os.set_blocking(child.stdin.fileno(), False)
        os.set_blocking(child.stdout.fileno(), False)
        return child


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1

"""Group commit: rows from every task queue for one thread, and one commit serves all who wait."""

import asyncio
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from steelyard.store import media
from steelyard.store.datasets.cases import BATCH_BYTES
from steelyard.store.db.connection import LEASE
from steelyard.store.db.database import MOST_ROWS, Database, Location, Row
from steelyard.store.runs import blocks, evidence

PATIENCE = 0.25
"""Seconds that a row may wait when no task is waiting for it."""
BULK_ROWS = 256
"""In a statement, for `extend`. That is quicker, as long as no busy thread holds the GIL."""

Batch = dict[str, list[Row]]


class Writer:
    def __init__(self, location: Location) -> None:
        self._location = location
        self._thread = ThreadPoolExecutor(1, "steelyard-writer", LEASE.set, (LEASE.get(),))
        self._db: Database | None = None
        self._rows: Batch = defaultdict(list)
        self._packer = blocks.Packer()
        self._bytes, self._most = 0, MOST_ROWS
        self._waiting: list[asyncio.Future[None]] = []
        self._writing: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._failure: BaseException | None = None
        self.full = False
        """Set when the rows in memory are enough. A task that never waits then calls `drain`."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, raised: object, *_: object) -> None:
        """Blocks until the last rows are in, so that not even a cancelled run loses any."""
        if self._timer:
            self._timer.cancel()
        self._waiting = []  # their tasks have ended
        try:
            self._thread.submit(self._write, *self._take(), last=raised is None).result()
        finally:
            self._thread.shutdown()
            if self._db:
                self._db.close()

    def add(self, into: str, row: Row, size: int = 0) -> None:
        self._rows[into].append(row)
        self._bytes += size + 200
        self.full = self._bytes > BATCH_BYTES
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(PATIENCE, self._start)

    def extend(self, into: str, rows: list[Row], size: int) -> None:
        """As `add`, for at least one row. Such rows come quickly, so more go in one commit."""
        self._rows[into] += rows[:-1]
        self.add(into, rows[-1], size + 200 * (len(rows) - 1))
        self.full, self._most = self._bytes > 3 * BATCH_BYTES, BULK_ROWS

    async def commit(self) -> None:
        """Return once every row added so far is on disk."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._start)  # after the other tasks that are ready have added theirs
        self._waiting.append(done := loop.create_future())
        await done

    async def drain(self) -> None:
        """Hand the rows to the thread, waiting only for the batch before them."""
        await asyncio.sleep(0)
        while self.full:
            self.require_sound()
            if self._writing:
                await asyncio.wait([self._writing])
            self._start()

    def require_sound(self) -> None:
        if self._failure:
            raise self._failure

    def _take(self) -> tuple[Batch, int]:
        taken, self._rows, self._most = (self._rows, self._most), defaultdict(list), MOST_ROWS
        self._bytes, self.full = 0, False
        return taken

    def _start(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._writing or not (self._rows or self._waiting):
            return
        waiting, self._waiting = self._waiting, []

        loop, taken = asyncio.get_running_loop(), self._take()
        self._writing = writing = loop.create_future()

        def finished() -> None:
            self._writing = None
            writing.set_result(None)
            _wake(waiting, self._failure)
            if self._waiting or (self._rows and self._timer is None):
                self._start()

        def write() -> None:
            """Not `run_in_executor`, which keeps the calls waiting for another turn of the loop."""
            with suppress(Exception):  # it is kept as `_failure`
                self._write(*taken)
            loop.call_soon_threadsafe(finished)

        self._thread.submit(write)

    def _write(self, batch: Batch, most: int, *, last: bool = False) -> None:
        # After one lost batch nothing more is written: a judgment must never outlive its output.
        self.require_sound()
        if not (batch or (last and self._packer.unfinished)):
            return
        try:
            if not self._db:
                self._db = self._location.connect()
                self._db.cache_little()
            with self._db.transaction():
                for into, rows in batch.items():
                    if into in (media.FILES, media.USES):  # sorted, so that no two runs deadlock
                        self._db.insert(into, sorted(rows), media.ONCE)
                    elif into == evidence.REPLAYS:
                        self._db.insert(into, list(map(evidence.compressed_replay, rows)))
                    else:
                        self._db.insert(into, rows, most=most)
                self._packer.add(self._db, batch.get(evidence.JUDGMENTS, ()))
                if last:
                    self._packer.finish(self._db)
        except Exception as error:
            self._failure = error
            raise


def _wake(waiting: list[asyncio.Future[None]], failure: BaseException | None) -> None:
    for future in waiting:
        if future.done():
            continue
        if failure:
            future.set_exception(failure)
        else:
            future.set_result(None)

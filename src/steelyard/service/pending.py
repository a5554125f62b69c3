"""A job that is ready to go, from synchronous code, from a coroutine, or from a notebook."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import ExitStack, suppress

from steelyard.engine.job import Job, Order, Progress
from steelyard.service.run import Run
from steelyard.store.database import Database


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended a run. All that was done is stored, and `run` is INVALID, ready to resume."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"The run {run.id} was interrupted. Resume it with resume=True.")
        self.run = run


class Pending:
    def __init__(
        self, db: Database, order: Order, held: ExitStack, progress: Progress | None
    ) -> None:
        """`held` has the connection and the run's lock, and is closed when the job ends."""
        self._location, self._job, self._held = db.location, Job(db, order, progress), held

    async def execute(self) -> Run:
        with self._held:
            return Run(self._location, await self._job.execute(), self._job.counted)

    def wait(self) -> Run:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            in_a_loop = False
        else:
            in_a_loop = True
        try:
            return self._on_a_thread() if in_a_loop else asyncio.run(self.execute())
        except KeyboardInterrupt:
            if self._job.report is None:
                raise
            raise Interrupted(Run(self._location, self._job.report, self._job.counted)) from None

    def _on_a_thread(self) -> Run:
        """The caller's loop is running, as in a notebook, and cannot be entered again."""
        started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Task[Run]]] = Future()

        async def main() -> None:
            task = asyncio.create_task(self.execute())
            started.set_result((asyncio.get_running_loop(), task))
            await asyncio.wait([task])

        ended = threading.Event()

        def work() -> None:
            try:
                asyncio.run(main())
            finally:
                ended.set()

        threading.Thread(target=work, daemon=True).start()
        loop, task = started.result()
        try:
            ended.wait()
        except KeyboardInterrupt:
            with suppress(RuntimeError):  # it ended in the meantime
                loop.call_soon_threadsafe(task.cancel)
            ended.wait()
            raise
        return task.result()

"""The processes in which a run's named functions are imported and called."""

import asyncio
import os
import pickle
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from itertools import count
from operator import attrgetter
from pathlib import Path
from socket import SHUT_RDWR, socket, socketpair
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary, finalize

from steelyard.clients.process import exit_status
from steelyard.clients.python.calls import TimedOut
from steelyard.clients.python.channel import Channel
from steelyard.clients.python.deadlines import Deadlines
from steelyard.clients.python.loading import Description, Named, Request
from steelyard.clients.python.modules import locate
from steelyard.clients.python.notes import Notes
from steelyard.clients.python.threads import in_thread, settle
from steelyard.core.errors import BadInput, Stop
from steelyard.core.plugins import Host

Call = tuple[int, Callable[..., Awaitable[Any]], tuple[Any, ...]]
"""The index of a loaded function, the work to do with it, and the work's arguments."""

GRACE = 3.0
"""Seconds that a process gets to report a timeout, or to run its exit handlers."""
_MAIN = (
    "import runpy, sys; sys.path[:] = sys.argv[4:];"
    " runpy.run_module('steelyard.clients.run_process', run_name='__main__', alter_sys=True)"
)
_WATCHDOG = ["/bin/sh", "-c", "trap '' TERM; read _; kill -9 0"]
"""Leads the process group, and kills it once we are gone. A thread there might never get to run."""


class Process:
    def __init__(self) -> None:
        (self._loads, loads), (self._calls, calls) = socketpair(), socketpair()
        self.notes = Notes()
        with loads, calls:
            ends = [loads.fileno(), calls.fileno(), self.notes.file]
            watchdog = Popen(_WATCHDOG, stdin=PIPE, stdout=DEVNULL, process_group=0)
            self._child = Popen(
                [sys.executable, "-u", "-c", _MAIN, *map(str, [*ends, *sys.path])],
                stdin=DEVNULL,
                stdout=2,
                pass_fds=ends,
                process_group=watchdog.pid,
            )
        # A run that is refused, or only planned, never closes its host.
        self.end = finalize(
            self, _end, os.getpid(), self._child, watchdog, self._loads, self._calls
        )
        self.users, self.takes_calls = 0, False
        self._answers = True
        self._channel: Channel | None = None
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._ids = count()

    def load(self, request: Request) -> Description:
        try:
            self._loads.sendall(pickle.dumps(request))
            with self._loads.makefile("rb") as replies:
                answer: Description | BadInput = pickle.load(replies)
        except (EOFError, OSError):
            self.takes_calls = False
            self.end()
            raise BadInput(f"Python {self._ending()} while importing this.", "function") from None
        if isinstance(answer, BadInput):
            raise BadInput(str(answer), answer.option)
        return answer

    def send(self, call: Call, limit: float) -> "asyncio.Future[Any]":
        """Give what comes of it to `result`."""
        if not self._channel:
            self._channel = Channel(self._calls, self._answered)
            self._deadlines = Deadlines(self._overdue)
            self._exit = in_thread(self._child.wait)
            self._exit.add_done_callback(self._exited)
        future: asyncio.Future[Any] = asyncio.Future()
        if self._exit.done():
            future.set_result(_EXITED)
        else:
            self._channel.send((id := next(self._ids), *call))
            self._waiting[id] = future
            # The process keeps the time itself, unless a call holds the interpreter's lock.
            self._deadlines.add(future, limit + GRACE)
        return future

    def result(self, answer: Any, name: str, limit: float) -> Any:
        if answer is _EXITED:
            self.takes_calls = False
            raise Stop(f"The Python process that runs {name} {self._ending()}.")
        if answer is _SILENT:
            raise TimedOut(name, limit)
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def finish(self, calls: Iterable[Call]) -> None:
        """Its last calls, unless it has stopped answering."""
        if self._answers:
            await asyncio.gather(*(self.send(call, GRACE) for call in calls))

    async def close(self) -> None:
        self.takes_calls = self._answers = False
        if self._channel:
            self._channel.close()
            self._deadlines.close()
        await in_thread(self.end)
        self.notes.close()

    def _answered(self, id: int, answer: Any, timed_out: bool) -> None:
        if timed_out:
            self.takes_calls = False
        self._deadlines.remove(future := self._waiting.pop(id))
        settle(future, answer)

    def _overdue(self, future: "asyncio.Future[Any]") -> None:
        self.takes_calls = self._answers = False
        settle(future, _SILENT)

    def _exited(self, _: object) -> None:
        for future in self._waiting.values():
            self._deadlines.remove(future)
            settle(future, _EXITED)

    def _ending(self) -> str:
        return exit_status(self._child.returncode) or "exited with status 0"


_EXITED, _SILENT = object(), object()


def _end(owner: int, child: Popen[bytes], watchdog: Popen[bytes], *ends: socket) -> None:
    if os.getpid() != owner:  # a fork has the object, but not the process
        return
    for end in ends:
        with end, suppress(OSError):
            end.shutdown(SHUT_RDWR)
    with child, watchdog:
        try:
            with suppress(TimeoutExpired):
                child.wait(GRACE)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(watchdog.pid, signal.SIGKILL)
            child.kill()  # it may have left the group


class Worker:
    """One process at a time. After a timeout, later calls go to a new one.

    The old one ends, with the call that hung, as soon as its other calls have returned.
    """

    def __init__(self, loaded: list[tuple[Request, Description]]) -> None:
        self.processes: list[Process] = []
        self.users = 0
        """Those who wait for its process to start count too."""
        self._loaded = loaded
        self._starting = Lock()

    def load(self, request: Request) -> Description:
        with self._starting:
            return self._running().load(request)

    def ready(self) -> Process | None:
        return self.processes[-1] if self.processes and self.processes[-1].takes_calls else None

    async def restarted(self) -> Process:
        while not (process := self.ready()):
            if error := await in_thread(self._restart):
                raise Stop(f"The Python process could not be started again: {error}")
        return process

    def _running(self) -> Process:
        if not (process := self.ready()):
            self.processes.append(process := Process())
            for request, description in self._loaded:
                if process.load(request) != description:
                    raise BadInput(f"the code of {description.name} changed during the run.")
            process.takes_calls = True
        return process

    def _restart(self) -> Exception | None:
        try:
            with self._starting:
                self._running()
        except Exception as error:
            return error
        return None


class Interpreter:
    """Functions that share a process, or each of several. A call goes to the least busy.

    Only the first starts at once. Another starts when a call finds all before it busy.
    """

    def __init__(self, processes: int) -> None:
        self.modules: dict[str, Path] = {}
        """The folder that each top-level name is imported from."""
        self.last_calls: list[Call] = []
        """For each process that is replaced, and on `finish` for the others."""
        self._loaded: list[tuple[Request, Description]] = []
        self._workers = [Worker(self._loaded) for _ in range(processes)]
        self._several, self._will_close = processes > 1, False

    def load(self, request: Request) -> tuple[int, Description]:
        first, *others = self._workers
        description = first.load(request)
        for worker in others:
            if worker.processes:
                worker.load(request)
        self._loaded.append((request, description))
        return len(self._loaded) - 1, description

    async def call(self, host: Host, name: str, call: Call) -> Any:
        worker, process = await self._take(host)
        try:
            return process.result(await process.send(call, host.timeout), name, host.timeout)
        finally:
            if self._release(worker, process):
                await self._retire(process)

    async def finish(self) -> None:
        ready = filter(None, (worker.ready() for worker in self._workers if self._will_close))
        await asyncio.gather(*(process.finish(self.last_calls) for process in ready))

    def notes(self, index: int) -> list[list[str]]:
        """The function's latest in each process, also in those that have ended."""
        return [one.notes.of(index) for worker in self._workers for one in worker.processes]

    async def _retire(self, process: Process) -> None:
        await process.finish(self.last_calls)
        await process.close()

    async def _take(self, host: Host) -> tuple[Worker, Process]:
        """The process to call. Give both to `_release` afterwards."""
        held = _held.get()
        if held and held[0] not in self._workers:
            held = None
        if not self._will_close:
            await host.shared(f"python {id(self)}", self._closing)
        worker = held[0] if held else self._workers[0]
        if worker.users and self._several and not held:
            worker = min(self._workers, key=_USERS)
        worker.users += 1
        try:
            process = held[1] if held else worker.ready() or await worker.restarted()
        except BaseException:
            worker.users -= 1
            raise
        process.users += 1
        return worker, process

    def _release(self, worker: Worker, process: Process) -> bool:
        """Whether the process is now to be closed."""
        worker.users -= 1
        process.users -= 1
        return not (process.users or process.takes_calls)

    @asynccontextmanager
    async def holding(self, host: Host) -> AsyncIterator[None]:
        """Calls inside the block go to one process."""
        token = _held.set(taken := await self._take(host))
        try:
            yield
        finally:
            _held.reset(token)
            if self._release(*taken):
                await self._retire(taken[1])

    @asynccontextmanager
    async def _closing(self) -> AsyncIterator[None]:
        self._will_close = True
        try:
            yield
        finally:
            self._will_close = False
            processes = (one for worker in self._workers for one in worker.processes)
            await asyncio.gather(*(process.close() for process in processes))


_USERS = attrgetter("users")
_held: ContextVar[tuple[Worker, Process] | None] = ContextVar("process", default=None)
_interpreters: WeakKeyDictionary[Host, list[Interpreter]] = WeakKeyDictionary()


def interpreter_for(host: Host, request: Request) -> Interpreter:
    """A run has one, and more only where its folders hold different modules of one name."""
    named, modules = request.reference, dict[str, Path]()
    if isinstance(named, Named):
        for folder in reversed(locate(request.folder, named.file or named.where)[1]):
            found = [*folder.glob("*.py"), *(file.parent for file in folder.glob("*/*.py"))]
            modules |= {one.stem: folder for one in found if not one.stem.startswith("__")}
    known = _interpreters.setdefault(host, [])
    for interpreter in known:
        if all(interpreter.modules.get(name, at) == at for name, at in modules.items()):
            break
    else:
        known.append(interpreter := Interpreter(host.processes))
    interpreter.modules |= modules
    return interpreter

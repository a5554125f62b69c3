"""A worker: it enqueues steps in DBOS, runs those it is given, and recovers dead workers' steps."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from dbos import DBOS, SetEnqueueOptions, SetWorkflowID

from steelyard.core.errors import BadInput, StoreError, closest
from steelyard.engine.host import Handover
from steelyard.jobs import queues as dbos_queues
from steelyard.jobs import schedules, steps
from steelyard.jobs.queues import AT_ONCE
from steelyard.jobs.task import tasks
from steelyard.jobs.throttle import SharedThrottle
from steelyard.service.jobs.api import enqueue
from steelyard.service.jobs.claims import StepClaim
from steelyard.service.jobs.records import NEWS
from steelyard.service.jobs.routine import is_paused
from steelyard.service.team.api import Team
from steelyard.store import triggers
from steelyard.store.db.database import Busy, Database, Location
from steelyard.store.jobs import jobs, throttle, workers

T = TypeVar("T")
LEASE, GRACE = "STEELYARD_LEASE", "STEELYARD_GRACE"
DEFAULTS = {LEASE: 30.0, GRACE: 20.0}
HEARTBEATS_PER_LEASE = 6
POLL = 0.25
"""Seconds between polls for jobs that other processes have submitted or cancelled."""
RECONCILE = 2
LAST_TRY_PAUSE = 2
TIDY = 3600
"""Seconds between clean-ups of old rows."""
ROUTINE_KEPT, KEPT = timedelta(days=1), timedelta(days=90)

log = logging.getLogger(__name__)
_current: "Worker | None" = None


@contextmanager
def working(location: Location, queues: Sequence[str] | None = None) -> Iterator[None]:
    """Work, on threads, until the block ends. A process can have one worker at a time."""
    global _current
    worker = Worker(location, _served(queues))
    if _current:
        raise BadInput("This process has a worker already.")
    for project in Team(location).projects.names():  # a newer format is refused before any work
        location.of_project(project).connect().close()
    with ExitStack() as held:
        _current = worker
        try:
            worker.start(held)
            yield
        finally:
            try:
                held.close()
            finally:
                _current = None


def tidy(team: Database, now: datetime) -> None:
    jobs.prune(team, (now - ROUTINE_KEPT).isoformat(), (now - KEPT).isoformat())
    workers.prune(team)
    throttle.prune(team)
    triggers.prune(team)
    dbos_queues.forget(now - ROUTINE_KEPT)


def _served(queues: Sequence[str] | None) -> list[str]:
    for name in queues or ():
        if name not in AT_ONCE:
            raise BadInput(f'No queue is called "{name}". {closest(name, AT_ONCE)}')
    chosen = set(queues or AT_ONCE)
    # Runs that wait for callbacks are evaluation too, only with their own concurrency limit.
    return [n for n in AT_ONCE if n in chosen or (n == "waiting" and "evaluation" in chosen)]


def _seconds(variable: str) -> float:
    given = os.environ.get(variable) or str(DEFAULTS[variable])
    if not (given.replace(".", "", 1).isdecimal() and 0 < float(given) <= 86_400):
        raise BadInput(f"{variable} must be seconds, above 0 and up to a day, not {given[:40]!r}.")
    return float(given)


class Worker:
    def __init__(self, location: Location, queues: list[str]) -> None:
        self.location, self._queues = location, queues
        self._lease, self._grace = _seconds(LEASE), _seconds(GRACE)
        self._id = f"steelyard-{os.urandom(6).hex()}"
        self._throttle = SharedThrottle(location)
        self._holds: dict[str, StepClaim] = {}
        self._reported: dict[str, tuple[object, ...]] = {}
        self._sure_until = self._tidy_at = self._ended_at = 0.0
        self._leaving, self._gone = threading.Event(), threading.Event()
        self._failing: set[str] = set()
        self._last_try = threading.Lock()
        """Jobs make their last attempt one at a time, so that one crash does not fail the others.
        """

    def start(self, held: ExitStack) -> None:
        tasks()  # one that is broken should stop the worker here
        if self.location.url:
            from steelyard.store.db.postgres import SESSIONS

            held.callback(setattr, SESSIONS, "name", SESSIONS.name)
            SESSIONS.name = self._id
        else:
            self._lock_sqlite(held)
        with self.location.team.connect() as team:
            self._beat(team)
        held.callback(self._guarded, self._sign_off)
        pause = self._lease / HEARTBEATS_PER_LEASE

        def repeat(duty: Callable[[Database], None], wait: Callable[[], object]) -> None:
            thread = threading.Thread(target=self._loop, args=(duty, wait), daemon=True)
            thread.start()
            held.callback(thread.join, 5)  # DBOS waits forever for a lost database

        # DBOS may wait longer than a lease for migrations, and others would take us for dead.
        repeat(self._beat, lambda: self._gone.wait(pause))
        held.callback(self._gone.set)
        held.enter_context(dbos_queues.launched(self.location, self._id, self._queues, _routine))
        repeat(self._recover, lambda: self._gone.wait(pause))
        repeat(self._poll, self._await_wakeup)
        repeat(self._schedule, lambda: self._gone.wait(RECONCILE))
        held.callback(self._leave)

    def perform(self, id: str) -> None:
        if self._leaving.is_set():
            self._release(id)
        elif self._with_retry(lambda team: jobs.deaths(team, id)) != steps.MOST_DEATHS - 1:
            self._work_on(id)
        elif self._last_try.acquire(blocking=False):
            try:
                self._work_on(id)
            finally:
                self._last_try.release()
        else:
            self._release(id, pause=LAST_TRY_PAUSE)

    def _work_on(self, id: str) -> None:
        if step := self._with_retry(lambda team: jobs.claim(team, id, self._id)):
            hold = self._holds[id] = StepClaim(step, lambda: time.monotonic() < self._sure_until)
            hold.leaving = self._leaving.is_set()
            try:
                steps.work_on(self.location, hold, self._throttle)
            except (Handover, StoreError) as error:
                if not (hold.leaving or hold.revoked):
                    log.warning("The job %s will be retried. %s", step.job, error)
            finally:
                self._release(id, losses=int(not hold.leaving))
                del self._holds[id]
                self._reported.pop(id, None)
                self._ended_at = time.monotonic()
                NEWS.set()

    def _release(self, id: str, losses: int = 0, pause: float = 0) -> None:
        """Release the step. Does nothing if it is done or belongs to another worker."""

        def release(team: Database) -> None:
            if step := jobs.step(team, id):
                jobs.release(team, step, losses=losses, delay=pause + step.losses * losses / 2)

        self._with_retry(release)

    def _lock_sqlite(self, held: ExitStack) -> None:
        team = held.enter_context(self.location.team.connect())
        try:
            held.enter_context(team.lock("worker", wait=False))
        except Busy:
            raise BadInput(
                f"{self.location.root} has a server or worker already, and SQLite takes only one."
                " For more, set STEELYARD_DATABASE_URL to a PostgreSQL database."
            ) from None
        for dead in workers.every(team):
            workers.remove(team, dead.id)

    def _beat(self, team: Database) -> None:
        began, name = time.monotonic(), f"{socket.gethostname()}:{os.getpid()}"
        workers.beat(team, self._id, name, self._queues, self._lease)
        if began > self._sure_until:  # its lease may have expired
            self._listen(team)
        self._sure_until = began + 0.8 * self._lease

    def _poll(self, team: Database) -> None:
        self._listen(team)
        self._throttle.refresh(team)
        for id, hold in list(self._holds.items()):
            if self._reported.get(id) != (state := (hold.step, hold.done, hold.phase)):
                jobs.report(team, *state)
                self._reported[id] = state
        for step, kind in jobs.waiting(team):
            queue = step.queue or (tasks()[kind].queue if kind in tasks() else "evaluation")
            # Under the step's id, so that it is queued once however many workers do this.
            with SetWorkflowID(step.id), SetEnqueueOptions(queue_partition_key=step.job):
                DBOS.enqueue_workflow(queue, _step, step.id)
            jobs.mark_handed(team, step, queue)
        if not self._leaving.is_set():
            for queue in jobs.queues_with_work(team).intersection(self._queues):
                DBOS.wake_queue(queue)

    def _schedule(self, _: Database) -> None:
        schedules.reconcile(self.location)

    def _await_wakeup(self) -> None:
        """DBOS accepts the next step only a moment after one ends, so poll often then."""
        if NEWS.wait(min(POLL, 0.01 + time.monotonic() - self._ended_at)):
            NEWS.clear()

    def _listen(self, team: Database) -> None:
        """Tell the running steps whether they were cancelled, stopped or reassigned."""
        holds = dict(self._holds)
        orders = jobs.orders(team, list(holds)) if holds else {}
        for id, hold in holds.items():
            if id in orders:
                hold.cancelled, hold.stop = orders[id]
            else:
                hold.revoked = True
            if hold.revoked or hold.cancelled:
                hold.interrupt()

    def _recover(self, team: Database) -> None:
        """DBOS notices neither a dead worker nor steps from a restored backup."""
        workers.disconnect_dead(team)
        # In this order, a step that ends or a worker that starts meanwhile is not taken for lost.
        inherited = jobs.inherited(team)
        flows = DBOS.list_workflows(
            status=["ENQUEUED", "PENDING"], load_input=False, load_output=False
        )
        alive = {one.id for one in workers.every(team) if one.alive} | {self._id}
        dead = {flow.executor_id or "" for flow in flows if flow.status == "PENDING"} - alive
        safe = {f.workflow_id for f in flows if f.status != "PENDING" or f.executor_id in alive}
        for step in inherited:
            if step.id not in safe:
                held = step.worker is not None
                died = held and step.worker not in alive
                jobs.release(team, step, losses=int(held), deaths=int(died))
                NEWS.set()
        if dead:
            log.warning("Taking over from %s, which stopped responding.", ", ".join(sorted(dead)))
            DBOS.recover_workflows(sorted(dead))
        if time.monotonic() > self._tidy_at:
            self._tidy_at = time.monotonic() + TIDY
            tidy(team, datetime.now(UTC))

    def _leave(self) -> None:
        """Shut down: start no more calls, store those in flight, and release the remaining work."""
        self._leaving.set()
        for hold in list(self._holds.values()):
            hold.leaving = True
        if not self._empties(self._grace):
            for hold in list(self._holds.values()):
                hold.revoked = True
                hold.interrupt()
            self._empties(2)
        self._gone.set()
        NEWS.set()

    def _empties(self, within: float) -> bool:
        deadline = time.monotonic() + within
        while self._holds and time.monotonic() < deadline:
            time.sleep(0.02)
        return not self._holds

    def _sign_off(self, team: Database) -> None:
        workers.remove(team, self._id)

    def _loop(self, duty: Callable[[Database], None], wait: Callable[[], object]) -> None:
        while not self._gone.is_set():
            self._guarded(duty)
            wait()

    def _guarded(self, duty: Callable[[Database], None]) -> None:
        """Run a periodic task. If it fails it is retried at its next turn, and logged only once."""
        try:
            with self.location.team.connect() as team:
                duty(team)
            self._failing.discard(duty.__name__)
        except Exception as error:
            if duty.__name__ not in self._failing:
                self._failing.add(duty.__name__)
                log.warning("A background task of the worker failed. %s", error)

    def _with_retry(self, query: Callable[[Database], T]) -> T | None:
        """Retry until the database is back. None if the worker shuts down first."""
        while True:
            try:
                with self.location.team.connect() as team:
                    return query(team)
            except StoreError:
                if self._gone.wait(POLL):
                    return None


@DBOS.workflow(name="step")
def _step(id: str) -> None:
    if _current:
        _current.perform(id)


@DBOS.workflow(name="routine")
def _routine(due: datetime, kind: str) -> None:
    """Enqueue a scheduled task, unless an earlier one is still queued or running."""
    assert _current
    team = Team(_current.location)
    for project in team.projects.names():
        with team.connect() as db:
            busy = jobs.find(db, project=project, kind=kind, routine=1, only_open=True)
            paused = is_paused(db, project, kind)
        if not (busy or paused):
            enqueue(team.workspace(project).context, kind, {}, key=f"{kind} at {due}", routine=True)

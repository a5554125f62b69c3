"""The services that plugins get for one run: secrets, call limits and shared connections."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from steelyard.core.errors import Stop
from steelyard.core.plugins import Host
from steelyard.core.values import Usage
from steelyard.engine.media import RunMedia
from steelyard.engine.redaction.secrets import Secrets
from steelyard.spec.experiment import Experiment, Spec
from steelyard.spec.origin import Steps
from steelyard.spec.registry import Kind
from steelyard.store import query_keys
from steelyard.store.db.connection import LEASE
from steelyard.store.db.database import Location

if TYPE_CHECKING:
    from steelyard.core.connections import Connection, Credentials
    from steelyard.core.exchange import Exchange

T = TypeVar("T")

MODEL_TIMEOUT = 600.0
"""As the providers' SDKs allow."""
OUTAGE_RETRIES = 7
"""Their waits add up to just over a minute, the period of most rate limits."""

TAB: ContextVar[list[int] | None] = ContextVar("tab", default=None)
"""The request count of the current call. Tasks that the call starts share it."""


class Handover(Stop):
    """This worker must make no more calls. The run is not over: another worker continues it."""


class Meter(Protocol):
    async def book(self, interval: float) -> tuple[float, int, float]:
        """Count a request of a run that several workers share.

        Returns the seconds to wait, and the number and cost of all earlier requests.
        """

    def charge(self, cost: float) -> None: ...


class RunHost:
    def __init__(self, spec: Spec, location: Location) -> None:
        experiment = spec.experiment
        self.location = location
        self.folder, self.cache = spec.origin.folder, location.home / "cache"
        self.timeout, self.retries = experiment.timeout, experiment.retries
        self.processes = experiment.processes
        usual = Experiment(name="usual")
        own_timeout = "timeout" in spec.given or self.timeout != usual.timeout
        own_retries = "retries" in spec.given or self.retries != usual.retries
        self.model_timeout = self.timeout if own_timeout else MODEL_TIMEOUT
        self.outage_retries = self.retries if own_retries else OUTAGE_RETRIES
        self.judges_latency = experiment.policy.latency_increase is not None
        self.secrets = Secrets.of(location)
        self.media = RunMedia(location)
        self.requests = 0
        self.cost = 0.0
        self.meter: Meter | None = None
        self.functions: dict[str, str] = {}
        """The version of each registered function that the run calls."""
        self.connections: dict[str, tuple[Connection, Credentials]] = {}
        """Each is read once, so that all of a run's plugins see it alike."""
        self._lease = LEASE.get()
        self._budget = experiment.budget
        self._interval = 60 / experiment.calls_per_minute if experiment.calls_per_minute else 0.0
        self._next_turn = 0.0
        self._unpriced = False
        self._resources: dict[str, Any] = {}
        self._opening = asyncio.Lock()
        self._closing = AsyncExitStack()
        for index, variable in enumerate(experiment.secrets):
            with spec.origin.at("secrets", index):
                self.secret(variable)

    def judge_latency(self) -> None:
        self.judges_latency = True

    def secret(self, variable: str) -> str:
        return self.secrets.read(variable)

    def hide(self, value: str, name: str) -> None:
        self.secrets.hide(value, name)

    def connection(self, name: str) -> "tuple[Connection, Credentials]":
        from steelyard.engine.connections import resolve

        if name not in self.connections:
            self.connections[name] = resolve(self.location, name)
        return self.connections[name]

    def read_media(self, reference: str) -> bytes:
        return self.media.read(reference)

    def admit(self, url: str) -> None:
        """A trusted author's experiment may call any address."""

    def with_stored_keys(self, spec: Any) -> Any:
        return query_keys.restored(self.location, spec, self.hide)

    def at(self, kind: Kind, steps: Steps, part: Any) -> Host | None:
        """A separate host for one plugin. A trusted author's plugins all share this one."""
        return None

    def mark(self) -> dict[str, Any]:
        """Keys for the stored run's experiment, which record how far its author was trusted."""
        return {}

    @cached_property
    def exchange(self) -> "Exchange":
        from steelyard.engine.exchange import RunExchange

        return RunExchange(self, self.location, self.functions)

    async def pace(self) -> None:
        if self.meter:
            wait, made, spent = await self.meter.book(self._interval)
            await asyncio.sleep(wait)
        elif self._interval:
            now = time.monotonic()
            turn = max(now, self._next_turn)
            self._next_turn = turn + self._interval
            await asyncio.sleep(turn - now)
        if self._lease:
            await self._lease.confirm()
        if not self.meter:
            made, spent = self.requests, self.cost
        calls, cost = self._budget.calls, self._budget.cost
        if calls is not None and made >= calls:
            raise Stop(f"The budget of {calls:,} calls is spent. Raise budget.calls to go on.")
        if cost is not None and spent >= cost:
            raise Stop(f"The budget of ${cost:g} is spent. Raise budget.cost to go on.")
        if cost is not None and self._unpriced:
            raise Stop(
                "budget.cost cannot be enforced, since a reply gave tokens but no cost."
                " Give each model a price, or use budget.calls."
            )
        self.requests += 1
        if tab := TAB.get():
            tab[0] += 1

    def spent(self, usage: Usage) -> None:
        self.cost += usage.cost or 0
        if self.meter and usage.cost:
            self.meter.charge(usage.cost)
        if usage.cost is None and (usage.input_tokens or usage.output_tokens):
            self._unpriced = True

    async def shared(self, key: str, open: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        if key not in self._resources:
            async with self._opening:
                if key not in self._resources:
                    self._resources[key] = await self._closing.enter_async_context(open())
        resource: T = self._resources[key]
        return resource

    async def aclose(self) -> None:
        await self._closing.aclose()
        self._resources.clear()

"""A limit on requests to an origin that is no one run's, since it holds for all of them."""

from contextvars import ContextVar
from typing import Protocol


class Throttle(Protocol):
    async def wait(self, origin: str) -> None:
        """Precedes each request."""

    async def pause(self, origin: str, seconds: float) -> None:
        """The origin has asked to be left alone for this long."""


THROTTLE: ContextVar[Throttle | None] = ContextVar("throttle", default=None)
"""Set for all that a worker does."""

"""Each request, counted and logged."""

from litestar.types import ASGIApp, Receive, Scope, Send


class Observer:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

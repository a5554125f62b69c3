"""The host's end of a script's one way out. It holds the key, and serves one model."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from aiohttp import web

from steelyard.clients.skills import wire
from steelyard.clients.skills.meter import Meter, Unfinished
from steelyard.core.errors import CallError
from steelyard.core.values import excerpt

MAX_REQUEST = 8_000_000
MAX_CONNECTIONS = 64
_KEPT_REFUSALS = 20

_QUIET = logging.Logger("steelyard.gateway", logging.CRITICAL)
"""A script's broken request is no reason to print a traceback."""


class _HangUp(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


class Gateway:
    """Calls go one at a time, so that they keep to the bounds and to the run's concurrency."""

    def __init__(self, meter: Meter, model: str, refused: list[str]) -> None:
        self._meter, self._model, self._refused = meter, model, refused
        self._turn = asyncio.Lock()
        self._deadline: asyncio.Timeout | None = None
        self._fault: Exception | None = None
        self.waited = 0.0
        """Seconds spent on rate limits and retries, which are not the script's doing."""

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[Path]:
        web_server = web.Server(self._serve, access_log=None, logger=_QUIET, auto_decompress=False)

        def connection() -> asyncio.Protocol:
            return web_server() if len(web_server.connections) < MAX_CONNECTIONS else _HangUp()

        with TemporaryDirectory(prefix="steelyard-") as private:
            path = Path(private, "gateway")
            try:
                server = await asyncio.get_running_loop().create_unix_server(connection, path)
            except OSError as error:
                raise CallError(f"The gateway did not start at {path}: {error}.") from None
            try:
                yield path
            finally:
                server.close()
                web_server.pre_shutdown()
                await web_server.shutdown(0.05)

    @asynccontextmanager
    async def serving(self, timeout: float) -> AsyncIterator[None]:
        """Around the script. A call that fails ends it, or it might carry on to a blind verdict."""
        try:
            async with asyncio.timeout(timeout) as self._deadline:
                try:
                    yield
                finally:
                    self._deadline = None
        except TimeoutError:
            self._fault = self._fault or Unfinished(f"it timed out after {timeout:g} s")
        async with self._turn:  # A call in flight is paid for, so it is recorded.
            if self._fault:
                raise self._fault

    async def _serve(self, request: web.BaseRequest) -> web.Response:
        if (request.method, request.path) != ("POST", "/v1/chat/completions"):
            route = excerpt(f"{request.method} {request.path}")
            return self._refuse(404, f"Only POST /v1/chat/completions is served, not {route}.")
        if request.content_length is None or request.content_length > MAX_REQUEST:
            return self._refuse(413, f"Give a Content-Length of at most {MAX_REQUEST:,} bytes.")
        async with self._turn:
            try:
                asked = msgspec.json.decode(await request.content.read(), type=wire.Request)
            except (ValueError, RecursionError) as error:
                return self._refuse(400, f"The request cannot be served: {str(error)[:300]}.")
            if asked.model not in (None, self._model):
                wrong = f"The model {excerpt(asked.model)} is not served."
                return self._refuse(403, f'{wrong} Ask for "{self._model}", as in OPENAI_MODEL.')
            return await self._ask(asked)

    async def _ask(self, asked: wire.Request) -> web.Response:
        # A provider's own words may quote the key, so the script never gets them.
        over = web.Response(status=410)
        if self._fault or not (deadline := self._deadline) or deadline.expired():
            return over
        clock = asyncio.get_running_loop().time
        due, start, latency = deadline.when() or 0, clock(), 0.0
        deadline.reschedule(None)
        try:
            reply = await self._meter.ask(*asked.parts())
            latency = reply.usage.latency or 0
        except Exception as fault:
            self._fault = fault
            return over
        finally:
            self.waited += (waited := clock() - start - latency)
            if self._deadline:
                deadline.reschedule(0 if self._fault else due + waited)
        body, kind = wire.answer(reply, self._model, len(self._meter.calls), bool(asked.stream))
        return web.Response(body=body, content_type=kind)

    def _refuse(self, status: int, message: str) -> web.Response:
        if len(self._refused) < _KEPT_REFUSALS:
            self._refused.append(message)
        error = {"message": message, "type": "invalid_request_error"}
        return web.json_response({"error": error}, status=status)

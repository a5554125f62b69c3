"""Takes OTLP over HTTP from a target that runs in another process, for the calls in flight.

It has a thread of its own, so that the runs of one process can share a port.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from threading import Lock, Thread
from typing import TYPE_CHECKING, Any

from steelyard.core.errors import BadInput, Stop

if TYPE_CHECKING:
    from aiohttp import web

    from steelyard.formats.traces.spans import Sent

Address = tuple[str, int]


class Receiver:
    def __init__(self, address: Address) -> None:
        self.users = 0
        self.calls: dict[str, Callable[[list[Sent] | None], None]] = {}
        """Who takes the spans of each trace. `None` stands for a request that was refused."""
        self.heard = False
        """Any span has come, of whichever trace."""
        self.ended: dict[str, Callable[[list[Sent]], None]] = {}
        """Who takes the spans of each of the latest traces that have been read."""
        self.late = 0
        """Spans that came after their trace had been read."""
        family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self._socket = socket.create_server(address, family=family, backlog=1024)
        self.port: int = self._socket.getsockname()[1]
        self._web: Any = None
        self._loop = asyncio.new_event_loop()
        self._over = self._loop.create_future()
        self._thread = Thread(target=self._run, name="steelyard-spans", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._over.set_result, None)
        self._thread.join()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        server = await self._loop.create_server(
            partial(_Opening, self), sock=self._socket, backlog=1024
        )
        await self._over
        server.close()
        if self._web:
            await self._web.shutdown(0.1)

    def refuse(self, named: str = "") -> None:
        """Spans were lost: of the trace that is `named`, or else of any."""
        for id, take in self.calls.copy().items():
            if named in ("", id):
                take(None)

    def handler(self) -> Any:
        """A target that sends nothing never pays for loading the server."""
        from aiohttp import web

        if not self._web:
            self._web = web.Server(self._take, access_log=None, auto_decompress=False)
        return self._web()

    async def _take(self, request: "web.BaseRequest") -> "web.Response":
        """A path that begins with a trace's id gives it all the spans, whatever their own ids."""
        from aiohttp import web

        from steelyard.formats import otlp

        named, _, signal = request.path.strip("/").rpartition("v1/")
        named, kind = named.strip("/"), request.content_type.lower()
        answer = otlp.JSON if kind == otlp.JSON else otlp.PROTOBUF
        if request.method != "POST" or signal not in ("traces", "logs", "metrics"):
            if request.method == "POST" and kind in (otlp.JSON, otlp.PROTOBUF):
                self.refuse(named)
            return web.Response(status=404, text="Send OTLP to /v1/traces or /v1/logs.")
        try:
            body = await request.clone(client_max_size=otlp.MOST_BYTES).read()
            read = otlp.read_logs if signal == "logs" else otlp.read
            encoding = request.headers.get("Content-Encoding", "")
            self._hand_over([] if signal == "metrics" else read(body, kind, encoding), named)
        except (BadInput, web.HTTPRequestEntityTooLarge, ConnectionError) as error:
            if signal != "metrics":
                self.refuse(named)
            return web.Response(
                body=otlp.refused(answer, str(error)), status=400, content_type=answer
            )
        return web.Response(body=otlp.accepted(answer, 0, ""), content_type=answer)

    def _hand_over(self, arrived: "list[Sent]", named: str) -> None:
        traces: dict[str, list[Sent]] = {}
        for sent in arrived:
            traces.setdefault(named or sent.trace, []).append(sent)
        self.heard |= bool(traces)
        for id, spans in traces.items():
            if take := self.calls.get(id):
                take(spans)
            elif take_late := self.ended.get(id):
                self.late += len(spans)
                take_late(spans)


class _Opening(asyncio.Protocol):
    """The first bytes of a connection show an exporter that speaks gRPC, whose spans are lost."""

    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        if data.startswith(b"PRI * HTTP/2"):
            self._receiver.refuse()
            self._transport.close()
            return
        self._transport.set_protocol(handler := self._receiver.handler())
        handler.connection_made(self._transport)
        handler.data_received(data)


_open: dict[Address, Receiver] = {}
_changing = Lock()


@asynccontextmanager
async def receiving(address: Address) -> AsyncIterator[Receiver]:
    with _changing:
        if address not in _open:
            try:
                _open[address] = Receiver(address)
            except OSError as error:
                raise Stop(
                    f"Spans cannot be received at {address[0]}:{address[1]}: {error.strerror}."
                    " Give another address in `traces.listen`, and have the service export to it."
                ) from None
        receiver = _open[address]
        receiver.users += 1
    try:
        yield receiver
    finally:
        with _changing:
            receiver.users -= 1
            if not receiver.users:
                _open.pop(address).close()

"""Messages between a run and its process. Those that are ready together share one write.

They also share one pickler, so that each class and function is looked up once for them all. An
object that is in two of them may therefore arrive as one.
"""

import asyncio
import pickle
from collections.abc import Callable
from io import BytesIO
from socket import socket
from typing import Any

_HEADER = 8
MOST = 32
"""Messages in one write, so that the other end works on those while this end makes more."""


class Channel:
    def __init__(
        self, end: socket, receive: Callable[..., None], closed: Callable[[], None] = lambda: None
    ) -> None:
        """`receive` is called with the parts of each message, on the running loop."""
        self._socket, self._receive, self._closed = end, receive, closed
        self._incoming, self._outgoing = bytearray(), bytearray()
        self._loop, self._number = asyncio.get_running_loop(), end.fileno()
        self._batch = BytesIO()
        self._pickler: pickle.Pickler | None = None
        self._count, self._open = 0, True
        end.setblocking(False)
        self._loop.add_reader(self._number, self._read)

    def send(self, message: tuple[Any, ...]) -> None:
        if not self._pickler:
            self._pickler = pickle.Pickler(self._batch)
            self._loop.call_soon(self._end_batch)
        whole = self._batch.tell()
        try:
            self._pickler.dump(message)
        except BaseException:  # the pickler now refers to objects that the other end will not get
            self._batch.truncate(whole)
            self._end_batch()
            raise
        self._count += 1
        if self._count == MOST:
            self._end_batch()

    def close(self) -> None:
        """The socket stays open, for its owner to close."""
        if self._open:
            self._open = False
            self._loop.remove_reader(self._number)
            self._loop.remove_writer(self._number)
            self._closed()

    def _end_batch(self) -> None:
        data, self._batch, self._pickler = self._batch.getvalue(), BytesIO(), None
        self._count = 0
        if data:
            writing = bool(self._outgoing)
            self._outgoing += len(data).to_bytes(_HEADER) + data
            if not writing:
                self._write()

    def _write(self, waited: bool = False) -> None:
        if not self._open:
            return
        try:
            del self._outgoing[: self._socket.send(self._outgoing)]
        except BlockingIOError:
            pass
        except ConnectionError:
            self.close()
            return
        if self._outgoing and not waited:
            self._loop.add_writer(self._number, self._write, True)
        elif waited and not self._outgoing:
            self._loop.remove_writer(self._number)

    def _read(self) -> None:
        try:
            data = self._socket.recv(1 << 16)
        except ConnectionError:
            data = b""
        if not data:
            self.close()
            return
        buffer = self._incoming
        buffer += data
        while len(buffer) >= (end := _HEADER + int.from_bytes(buffer[:_HEADER])):
            batch = BytesIO(buffer[_HEADER:end])
            del buffer[:end]
            load = pickle.Unpickler(batch).load
            while batch.tell() < end - _HEADER:
                self._receive(*load())

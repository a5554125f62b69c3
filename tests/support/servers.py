"""A real HTTP server on 127.0.0.1, and replies in the shapes that model providers use.

    with serve(lambda request: openai_reply("Paris")) as server:
        model = {"name": "m", "base_url": server.url}

A handler gets a `Request`. It returns a `Response`, or just a body: text, bytes or JSON.
"""

import json
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.client import responses
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from urllib.parse import parse_qs, urlsplit

DROP = object()
"""Close the connection without a word."""
SILENCE = object()
"""Say nothing until the server stops."""


@dataclass
class Request:
    method: str
    path: str
    """As it was sent, with its query."""
    headers: object
    body: bytes
    time: float

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def query(self):
        return parse_qs(urlsplit(self.path).query, keep_blank_values=True)

    @property
    def prompt(self):
        """The text of every chat message, in either protocol."""
        body = self.json
        texts = [body.get("system"), *(message["content"] for message in body["messages"])]
        return "\n".join(text for text in texts if isinstance(text, str))


@dataclass
class Response:
    body: object = ""
    """An iterator of bytes is sent piece by piece, and ends with the connection."""
    status: int = 200
    headers: dict = field(default_factory=dict)


def openai_reply(text, finish="stop", usage=None, model="m-1", **message):
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}
    usage = {"prompt_tokens": 10, "completion_tokens": 5} if usage is None else usage
    return {"model": model, "system_fingerprint": "fp-1", "choices": [choice], "usage": usage}


def anthropic_reply(content, stop_reason="end_turn", usage=None, model="m-1"):
    """`content` is text, or a list of blocks."""
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    usage = {"input_tokens": 10, "output_tokens": 5} if usage is None else usage
    head = {"type": "message", "role": "assistant", "model": model}
    return head | {"content": blocks, "stop_reason": stop_reason, "usage": usage}


def error_reply(status, message="no", headers=None, **fields):
    return Response({"error": {"message": message, **fields}}, status, headers or {})


def in_turn(*replies):
    """A handler that gives these replies in order, and then the last one for ever."""
    waiting = iter(replies)
    return lambda request: next(waiting, replies[-1])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body, time.monotonic())
        self.server.requests.append(request)
        try:
            reply = self.server.handler(request)
        except Exception as fault:
            self.server.faults.append(fault)
            reply = DROP
        if reply is SILENCE:
            self.server.stopping.wait()
        if reply is SILENCE or reply is DROP:
            self.close_connection = True
        else:
            self.send(reply if isinstance(reply, Response) else Response(reply))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def send(self, reply):
        body, kind = reply.body, "text/plain; charset=utf-8"
        if streamed := isinstance(body, Iterator):
            headers = {"Connection": "close"}
        else:
            if not isinstance(body, str | bytes):
                body, kind = json.dumps(body), "application/json"
            body = body.encode() if isinstance(body, str) else body
            headers = {"Content-Length": len(body)}
        headers = {"Content-Type": kind} | headers | reply.headers
        self.close_connection |= headers.get("Connection") == "close"
        lines = [f"HTTP/1.1 {reply.status} {responses.get(reply.status, '')}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        head = "\r\n".join([*lines, "", ""]).encode("latin-1")
        # One write, since each wakes the client and hands the interpreter to another thread.
        for piece in chain([head], body) if streamed else [head + body]:
            self.wfile.write(piece)

    def handle(self):
        with suppress(OSError):  # Clients hang up on purpose.
            super().handle()

    def log_message(self, *args):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


@contextmanager
def serve(handler, tls=None, host="127.0.0.1"):
    """Yields the server, with `.url` and the `.requests` so far. `tls` is an `ssl.SSLContext`."""
    with _Server((host, 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://{host}:{server.server_port}"
        server.handler, server.requests, server.faults = handler, [], []
        server.stopping = threading.Event()
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()
            thread.join()
    if server.faults:
        raise server.faults[0]


@contextmanager
def refusing():
    """Yields the URL of a port that is held, so that nothing else has it, but not listened on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def free_port():
    """One that the system has just chosen, for two programs that must agree on it beforehand."""
    with refusing() as url:
        return int(url.rpartition(":")[2])

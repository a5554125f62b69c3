"""A streamed reply. It counts as whole only if it says that it has ended.

Nothing of a broken stream is kept: a secret that was cut in two would escape removal.
"""

import re
from collections.abc import Callable
from time import perf_counter
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from steelyard.clients.http.events import Event, Lines, ServerSent
from steelyard.clients.http.responses import explanation
from steelyard.clients.models.deltas import Deltas
from steelyard.clients.models.replies import BROKEN_OFF, field
from steelyard.core.errors import BadInput, CallError, under
from steelyard.core.values import ToolCall
from steelyard.formats.paths import JsonPath

Selector = Annotated[str, Meta(min_length=1)] | Annotated[dict[str, Any], Meta(min_length=1)]
"""An event's name, a marker such as [DONE], or the values that a chunk has at some paths."""
_Test = Callable[[Event, Any], bool]

_ERRORS = ("error", "response.failed", "RUN_ERROR")
_UNREAD = object()


class Stream(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """How to read a streamed reply.

    A selector is an event's name (`end`), a marker that is an event's whole data (`"[END]"`), or
    the values that a chunk has at some paths (`{type: end}`).
    """

    format: Literal["sse", "jsonl"] | None = None
    """By default sse for the type text/event-stream, and otherwise jsonl."""
    text: str | None = None
    """A path to each chunk's text. Without it or an `output` path, OpenAI-style deltas are read."""
    json: bool = True
    """With false, each event's data is itself the text."""
    when: Selector | None = None
    """Selects the chunks that hold text. By default, all."""
    call: Selector | None = None
    """Selects the chunks that are tool calls. A `tool_calls` path then looks only in those."""
    done: Selector | Literal[False] = "[DONE]"
    """Selects the last chunk. With false, the end of the reply is trusted, so a server that gives
    up and closes in good order looks as if it had finished."""
    error: Selector | None = None
    """Selects the chunks that report a failure. By default those with an `error`, or whose `type`
    or `event` is error, response.failed or RUN_ERROR. An event named error always does."""


class Rules:
    """The `stream` option, compiled. Left unset, it reads only a declared event stream."""

    def __init__(self, given: Stream | bool | None, *, has_output: bool) -> None:
        self.always = given is not None
        self.options = options = given if isinstance(given, Stream) else Stream()
        if options.text and not options.json:
            raise BadInput("with json: false, all of a chunk is its text.", ("stream", "text"))
        self.openai = options.json and not options.text and not has_output
        with under("stream"):
            self.text = JsonPath(options.text, "text") if options.text else None
            self.when = _compile(options.when, "when") if options.when else None
            self.call = _compile(options.call, "call") if options.call else None
            self.done = _compile(options.done, "done") if options.done else None
            self.error = _compile(options.error, "error") if options.error else _usual_error


def _compile(selector: Selector, option: str) -> _Test:
    if isinstance(selector, str):
        if re.fullmatch(r"[\w./-]+", selector):  # A token could be that word too.
            return lambda event, _: event.name == selector
        return lambda event, _: event.data.strip() == selector
    wanted = [(JsonPath(path, option), value) for path, value in selector.items()]
    return lambda _, chunk: chunk is not _UNREAD and all(v in p.find(chunk) for p, v in wanted)


def _usual_error(_: Event, chunk: Any) -> bool:
    kinds = (field(chunk, "type"), field(chunk, "event"))
    return bool(field(chunk, "error")) or any(kind in _ERRORS for kind in kinds)


class Reading:
    """One reply, read as it arrives."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self.begun = self._ended = False
        self.chunks: list[Any] = []
        self.call_chunks = [] if rules.call else self.chunks
        """Those in which to look for tool calls."""
        self.first_token: float | None = None
        """By `perf_counter`."""
        self.deltas = Deltas() if rules.openai else None
        self._texts: list[str] = []

    def begin(self, media_type: str) -> bool:
        announced = media_type == "text/event-stream"
        self._sse = self._rules.options.format == "sse" or (
            announced and not self._rules.options.format
        )
        self._events = ServerSent() if self._sse else Lines()
        self.begun = announced or self._rules.always
        return self.begun

    def feed(self, data: bytes) -> bool:
        return any(map(self._take, self._events.feed(data)))

    def finish(self) -> tuple[str | None, list[ToolCall] | None]:
        """The text, if any chunk had some, and the calls of an OpenAI-style stream."""
        rules, deltas = self._rules, self.deltas
        last = None if self._ended else self._events.rest()
        if last:
            self._take(last)
        if deltas and not deltas.seen:
            raise self._fault(
                "has no OpenAI-style delta. Say where each chunk's text is, as in"
                " stream: {text: $.token}, and check `stream.format`."
            )
        if not self._ended:
            if rules.done is None and last and self._sse:
                raise self._fault("broke off inside an event.")
            # Some servers end on the finish reason, with no [DONE].
            finished = deltas and deltas.finish and rules.options.done == "[DONE]"
            if rules.done and not finished:
                raise self._fault(
                    "broke off: it never said that it was done. If it ends in some other way,"
                    " set `stream.done`."
                )
        if deltas is None:
            return "".join(self._texts) if self._texts else None, None
        try:
            return "".join(self._texts), deltas.calls()
        except TypeError:
            raise self._fault("has a tool call with no name.") from None

    def _take(self, event: Event) -> bool:
        """Returns whether the stream has ended."""
        rules = self._rules
        try:
            chunk = msgspec.json.decode(event.data)
        except (msgspec.DecodeError, RecursionError):
            chunk = _UNREAD
        if event.name == "error" or rules.error(event, chunk):
            said = explanation(event.data if chunk is _UNREAD else chunk)
            raise self._fault(f"reported an error{said}.")
        self._ended = bool(rules.done and rules.done(event, chunk))
        wanted = event.name != "ping" and (rules.when is None or rules.when(event, chunk))
        if chunk is not _UNREAD:
            self.chunks.append(chunk)
        if calling := bool(rules.call and rules.call(event, chunk)):
            self.call_chunks.append(event.data if chunk is _UNREAD else chunk)
        if not rules.options.json:
            if wanted and not calling and not self._ended:
                self._add(event.data)
        elif chunk is not _UNREAD:
            if wanted:
                self._read(chunk)
        elif not self._ended and event.data.strip() not in ("", "[DONE]") and event.name != "ping":
            # It could be the one with the text, or with a tool call.
            raise self._fault(
                "has a chunk that is not JSON. It broke off, or needs `stream.format`, or"
                " stream: {json: false}."
            )
        return self._ended

    def _read(self, chunk: Any) -> None:
        if self.deltas:
            try:
                text = self.deltas.add(chunk)
            except (TypeError, KeyError):
                raise self._fault("has a malformed delta.") from None
            if self.deltas.finish in BROKEN_OFF:
                raise self._fault("reported an error as its finish reason.")
            self._add(text, self.deltas.calling())
        elif path := self._rules.text:
            for text in path.find(chunk):
                if isinstance(text, str):
                    self._add(text)
                elif text is not None:
                    raise self._fault(f"has something that is not text at {path.source}.")

    def _add(self, text: str, calling: bool = False) -> None:
        self._texts.append(text)
        if self.first_token is None and (text or calling):
            self.first_token = perf_counter()

    def _fault(self, what: str) -> CallError:
        return CallError(f"the stream {what}", details={"chunks": len(self.chunks)})

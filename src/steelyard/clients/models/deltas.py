"""Reassembles the chunks of an OpenAI-style stream."""

from typing import Any

from msgspec import Struct

from steelyard.clients.models.replies import field, joined_text, legacy_calls, read_tool_call
from steelyard.core.values import ToolCall, as_text


class _Call(Struct):
    id: Any
    name: str = ""
    arguments: list[str] = []


class Deltas:
    """A chunk of the wrong shape raises `TypeError`. Hidden reasoning is never read."""

    def __init__(self) -> None:
        self.seen = False
        self.finish: str | None = None
        self.usage: Any = None
        self.hides_calls = False
        """It spoke of a call that it did not show: by a finish reason, or by a result."""
        self._calls: list[_Call] = []
        self._open: dict[Any, _Call] = {}

    def add(self, chunk: Any) -> str:
        """Returns the chunk's text."""
        self.usage = field(chunk, "usage") or self.usage
        text = ""
        for choice in field(chunk, "choices") or ():
            if field(choice, "index"):
                continue
            delta = field(choice, "delta")
            self.seen |= isinstance(delta, dict)
            text += joined_text(field(delta, "content") or field(delta, "refusal"))
            fragments = list(field(delta, "tool_calls") or ())
            fragments += [{"index": 0, "function": function} for function in legacy_calls(delta)]
            for fragment in fragments:
                self._add_fragment(fragment)
            if (id := field(delta, "tool_call_id")) and all(id != one.id for one in self._calls):
                self.hides_calls = True
            if field(choice, "finish_reason") in ("tool_calls", "function_call"):
                self.hides_calls |= not self._calls
            # An agent may go on after a step has finished, and must then finish again.
            earlier = None if text or fragments else self.finish
            self.finish = field(choice, "finish_reason") or earlier
            if field(choice, "error"):
                self.finish = "error"
        return text

    def calling(self) -> bool:
        return bool(self._calls)

    def calls(self) -> list[ToolCall]:
        return [
            read_tool_call({"id": c.id, "name": c.name or None, "arguments": "".join(c.arguments)})
            for c in self._calls
        ]

    def _add_fragment(self, fragment: Any) -> None:
        index, id = field(fragment, "index"), field(fragment, "id") or None
        name = field(fragment, "function", "name") or ""
        given = field(fragment, "function", "arguments")
        arguments = "" if given is None else as_text(given)
        call = self._open.get(index)
        if call is None or (name and _starts_anew(call, index, id, name, arguments)):
            call = self._open[index] = self._open[None] = _Call(id)
            self._calls.append(call)
        if name != call.name:
            call.name += name
        if arguments:
            call.arguments.append(arguments)


def _starts_anew(call: _Call, index: Any, id: Any, name: str, arguments: str) -> bool:
    """Some servers give every call the index 0, or none; others repeat the name in each piece."""
    if id and call.id and id != call.id:
        return True
    if name != call.name:
        return bool(call.name) and (index is None or bool(call.arguments))
    return arguments.startswith("{") and bool(call.arguments) and call.arguments[-1].endswith("}")

"""The conversation of one trial, and the output built from it."""

from typing import Any

from steelyard.clients.models.replies import assistant_message, field
from steelyard.clients.traces import Message, given_trace, read_steps
from steelyard.core.errors import CallError
from steelyard.core.values import CALLS_HIDDEN, Output, ToolCall, Trace, Usage
from steelyard.formats.traces.evidence import joined, passages, shows_every_call, tool_calls
from steelyard.scenarios.agent.script import Turn


class Conversation:
    def __init__(self) -> None:
        self.history: list[Message] = []
        """The messages sent to the agent. A tool call without its result would make them invalid.
        """
        self.replies: list[Output] = []
        self._transcript: list[Message] = []
        self._calls: list[ToolCall] | None = None
        self._unread = self._from_spans = False

    def say(self, turn: Turn) -> None:
        self.history += turn.messages
        self._transcript += turn.messages

    def hear(self, reply: Output) -> None:
        self.replies.append(reply)
        messages, calls = given_trace(reply)
        if messages is None and calls is None and reply.trace:
            # Not the trace's messages, which would change what the agent is sent next.
            calls, self._from_spans = tool_calls(reply.trace), True
        if isinstance(messages, list):
            messages = self._new(messages)
        made = []
        if messages is not None or calls is not None:
            try:
                made = [step.call for step in read_steps(messages, calls)]
            except CallError:
                # The answer can still be graded. An evaluator that reads the trace reports the
                # error.
                self._transcript.append({"unread": messages or calls})
                self._unread, messages = True, None
            self._calls = [*(self._calls or ()), *made]
        self.history += messages or ()
        self._transcript += messages or ()
        if not (messages and _is_answer(messages[-1])):
            self.history.append(assistant_message(reply.text, []))
            self._transcript.append(assistant_message(reply.text, [] if messages else made))

    def output(self, value: Any) -> Output:
        # Messages that we wrote ourselves would look like the trace of an agent that called no
        # tools.
        messages = None if self._calls is None else self._transcript
        calls = None if self._unread else self._calls
        trace = self.trace()
        hidden = any(CALLS_HIDDEN in reply.details for reply in self.replies)
        if (self._from_spans and trace and not trace.complete) or (hidden and not trace):
            messages, calls = None, calls if trace and shows_every_call(trace) else None
        given = [reply.context for reply in self.replies if reply.context is not None]
        traced = passages(trace) if trace else None
        context = [one for some in given for one in some] if given else traced
        usage, details = self.usage(), self.details()
        return Output(value, messages, calls, usage, details, context=context, trace=trace)

    def trace(self, *failed: Trace | None) -> Trace | None:
        """Of the turns so far, and then of any that failed."""
        return joined([*(reply.trace for reply in self.replies), *failed])

    def usage(self) -> Usage:
        return Usage.total(reply.usage or Usage() for reply in self.replies)

    def details(self) -> dict[str, Any]:
        """The first reply's details, such as `first_token`. With several turns, each turn's too."""
        turns = [{"reply": r.value, "usage": r.usage, **r.details} for r in self.replies]
        hidden = {CALLS_HIDDEN: True} if any(CALLS_HIDDEN in turn for turn in turns) else {}
        return self.replies[0].details | hidden | ({"turns": turns} if len(turns) > 1 else {})

    def _new(self, messages: list[Any]) -> list[Any]:
        """Some agents return the whole history, whose calls must not count twice."""
        asked = self.history[-1].get("content")
        for index in reversed(range(len(messages))):
            if (
                _role(messages[index]) in ("user", "human")
                and messages[index].get("content") == asked
            ):
                return messages[index + 1 :]
        return messages


def _role(message: Any) -> Any:
    return field(message, "role") or field(message, "type")


def _is_answer(message: Any) -> bool:
    return _role(message) in ("assistant", "ai")

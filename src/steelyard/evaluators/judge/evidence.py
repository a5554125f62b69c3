"""What the application did on the way to its answer: its conversation, tool calls and passages."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec import UNSET

from steelyard.clients.models.replies import field
from steelyard.clients.traces import read_steps, without_reasoning
from steelyard.core.errors import CallError
from steelyard.core.values import Output, ToolCall, Trace, as_text
from steelyard.evaluators.shares import from_cell
from steelyard.formats.traces.evidence import is_about_ai, lost_spans, unreported
from steelyard.formats.traces.parts import named

HOW_TO_RECORD = (
    "Instrument the application with OpenTelemetry, or return Output(answer, context=[...])"
)
_TEXT_KEYS = ("content", "page_content", "text")
_LISTED = "(shown with the tool calls)"


class Activity:
    """Each part is `None` where it is unknown, which never means that nothing happened."""

    def __init__(self, output: Output) -> None:
        self._output = output
        trace = output.trace if output.trace and is_about_ai(output.trace) else None
        self.incomplete = trace is not None and _lacks_something(trace)
        self.lost_steps = trace is not None and lost_spans(trace)
        self.retrieved = None if output.context is None else passages(output.context)

    @cached_property
    def tool_calls(self) -> list[ToolCall] | None:
        """With their results. Of an incomplete trace, those that it does hold."""
        output = self._output
        if output.messages is None and output.tool_calls is None:
            return unreported(output.trace, ()) or None
        try:
            told = read_steps(output.messages, output.tool_calls)
        except CallError:
            return None
        calls = []
        for step in told:
            call, result = step.call, step.call.result if step.result is UNSET else step.result
            if step.failed and call.error is None:
                calls.append(ToolCall(call.name, call.arguments, call.id, None, as_text(result)))
            else:
                result = result if call.error is None else call.result
                calls.append(ToolCall(call.name, call.arguments, call.id, result, call.error))
        return calls + unreported(output.trace, calls)

    @cached_property
    def messages(self) -> list[dict[str, Any]] | None:
        if self._output.messages is not None:
            return without_reasoning(self._output.messages)
        turns = self._output.details.get("turns")
        if not (isinstance(turns, list) and all(isinstance(turn, dict) for turn in turns)):
            return None
        return [
            {"role": role, "content": turn[key]}
            for turn in turns
            for role, key in (("user", "user"), ("assistant", "reply"))
            if key in turn
        ] or None

    def parts(self, input: Any, *, actions: bool = False) -> dict[str, str]:
        """For a judge's prompt. JSON keeps a tool's result from posing as a turn of its own.

        That no tool was called is shown where a trace proves it, or `actions` are being judged.
        """
        parts = {}
        if self._says_more(input):
            parts["conversation"] = "\n".join(map(as_text, self._conversation()))
        if self.tool_calls or (self.tool_calls == [] and (actions or self._output.trace)):
            parts["tool_calls"] = as_text(self.tool_calls)
        if self.retrieved is not None:
            parts["retrieved"] = "\n".join(f"[{n}] {t}" for n, t in enumerate(self.retrieved, 1))
        return parts

    def results(self, tools: Sequence[str] = ("*",)) -> list[ToolCall]:
        """The calls of these tools that have a result or an error."""
        calls = (call for call in self.tool_calls or () if named(call.name, tools))
        return [call for call in calls if call.result is not None or call.error is not None]

    def require_complete(self, otherwise: str = "") -> None:
        if self.incomplete:
            gaps = self._output.trace.gaps if self._output.trace else ()
            said = " ".join([*(gap.text for gap in gaps), otherwise])
            raise CallError(f"the trace is incomplete, and this judgment needs it. {said}".strip())

    def require_passages_recorded(self) -> None:
        """Where `retrieved` is unknown: nothing else may stand in for a search that did happen."""
        self.require_complete()
        trace = self._output.trace
        if trace and any(step.kind == "retrieval" for step in trace.steps):
            said = " ".join(gap.text for gap in trace.gaps)
            raise CallError(f"the trace has a retrieval, but not its passages. {said}".strip())

    def _says_more(self, input: Any) -> bool:
        """Whether the conversation holds more than one question and its answer."""
        output, messages = self._output, self.messages
        if not messages:
            return False
        if "ended" in output.details:  # the input is a simulated user's goal, and not its words
            return True
        if output.messages is None:
            return bool([message["content"] for message in messages] != output.value)
        if output.trace or self.tool_calls is None:
            return True
        given = input if isinstance(input, list) else ()
        earlier = (message for message in messages[:-1] if message not in given)
        return any(m.get("role") not in ("system", "developer", "user") for m in earlier)

    def _conversation(self) -> list[dict[str, Any]]:
        """A tool's result, which may be long, is paid for only once."""
        listed = {as_text(from_cell(c.result)) for c in self.results() if c.result is not None}
        return [
            message | {"content": _LISTED}
            if message.get("role") == "tool"
            and as_text(from_cell(message.get("content"))) in listed
            else message
            for message in self.messages or ()
        ]


def _lacks_something(trace: Trace) -> bool:
    """Steps, or tools' results. With no gap on record, a tool without one returned nothing."""
    tools = (step for step in trace.steps if step.kind == "tool")
    silent = any(step.output is None and step.error is None for step in tools)
    return not trace.complete or (silent and bool(trace.gaps))


def passages(value: Any) -> list[str]:
    """A list is a passage an item, in its order. Anything else is one passage, unless it is empty.

    An empty item keeps its rank.
    """
    value = from_cell(value)
    if not isinstance(value, list):
        value = [] if value is None or not as_text(value).strip() else [value]
    return ["" if item is None else _text(item) for item in value]


def _text(passage: Any) -> str:
    """An object's other fields, such as a title or a date, can support a claim too."""
    key = next((key for key in _TEXT_KEYS if isinstance(field(passage, key), str)), None)
    if key is None:
        return as_text(passage)
    rest = {k: v for k, v in passage.items() if k not in (key, "id", "score") and v}
    return f"{as_text(rest)}\n{passage[key]}" if rest else str(passage[key])

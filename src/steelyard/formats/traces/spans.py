"""A span or a log record as it was sent, and what is kept of it."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from msgspec import Struct

from steelyard.core.values import as_text, digest
from steelyard.formats.thinking import after_thinking
from steelyard.formats.traces.dialects import AGENT, MODEL, TOOL, fields
from steelyard.formats.traces.messages import (
    Message,
    chat_messages,
    first,
    label,
    listed,
    structured,
)

ANSWERS = (MODEL, "generate_content", "text_completion")
AGENTS = (AGENT, "invoke_workflow")
LOG = "log"
"""The operation of a log record, which holds messages of the span that is its parent."""
USUAL = (
    "service.version",
    "deployment.environment.name",
    "gen_ai.agent.name",
    "gen_ai.conversation.id",
    "gen_ai.data_source.id",
    "gen_ai.prompt.name",
    "gen_ai.provider.name",
    "gen_ai.request.model",
)
"""The attributes that are kept although no rule names them."""
MOST_SPANS, MOST_BYTES = 2000, 8 << 20
"""Of one trace."""
MOST_ATTRIBUTES = 100_000
"""Of a span, where we set up the SDK. Some conventions spend its usual 128 on a few messages."""

DETAILS = "gen_ai.client.inference.operation.details"
_CHOICE = "gen_ai.choice"
_SPEAKERS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
EVENTS = frozenset((DETAILS, _CHOICE, *_SPEAKERS))
"""The names of the log records and span events that hold messages."""
_ENDINGS = ("stop", "end_turn", "stop_sequence", "length", "max_tokens", "completed")


class Sent(Struct, frozen=True, gc=False):
    """A span as received. Ids are in hex, and times in nanoseconds since 1970."""

    trace: str
    id: str
    parent: str
    nested: bool
    """Its parent is known to be of the same process, so should arrive too."""
    name: str
    start: int
    end: int
    error: str | None
    attributes: dict[str, Any]
    resource: dict[str, Any]
    cut: bool = False
    """The sender dropped some of its attributes."""
    is_log: bool = False
    is_client: bool = False
    """It stands for a request to another process."""


class Content(Struct, omit_defaults=True):
    """All of a span that could be private."""

    name: str = ""
    error: str = ""
    attributes: dict[str, str] = {}
    input: list[Message] | None = None
    output: Message | None = None
    tool: str = ""
    arguments: Any = None
    """A tool's, or a retrieval's query."""
    result: Any = None
    documents: list[Any] | None = None


class Span(Struct, omit_defaults=True):
    id: str
    parent: str
    nested: bool
    start: int
    end: int
    failed: bool
    service: str
    operation: str
    """As OpenTelemetry names it. Empty for a span that is not about AI."""
    content: Content
    models: tuple[str, ...] = ()
    """The response model, and then the requested model."""
    response: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost: float | None = None
    previous: str = ""
    """The response that this call continues."""
    call: str = ""
    """The id under which a model asked for this tool."""
    final: bool = False
    """The model's reason for stopping shows that it asked for no tool."""
    cut: bool = False
    emptied: bool = False
    """Its content was left out on purpose, as where no rule asks for it."""
    unrecorded: tuple[str, ...] = ()
    """Tools that the model was offered, and whose calls the span would not show."""
    records_hosted: bool = False
    """Its instrumentor records the calls that a provider makes, as pydantic-ai does."""


def error_of(failed: bool, message: str | None, attributes: Mapping[str, Any]) -> str | None:
    kind = str(attributes.get("error.type") or "")
    return (": ".join(filter(None, (kind, message))) or "error") if failed or kind else None


def with_events(attributes: dict[str, Any], events: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A span's attributes, with the messages of its events, each a name and attributes."""
    found: dict[str, Any] = {}
    for name, own in events:
        body = structured(own.get("gen_ai.event.content")) or own
        for key, value in _event(name, own, body).items():
            found[key] = value if name == DETAILS else [*listed(found.get(key)), *value]
    return found | attributes


def logged(
    trace: str, span: str, name: str, time: int, attributes: dict[str, Any], body: Any
) -> Sent:
    """A log record of one of the `EVENTS`. Sent again, it has the same id."""
    own = _event(name, attributes, structured(body))
    return Sent(
        trace, digest((span, time, own)), span, True, "", time, time, None, own, {}, is_log=True
    )


def _event(name: str, attributes: dict[str, Any], body: Any) -> dict[str, Any]:
    if name == DETAILS:
        return attributes
    body = body if isinstance(body, dict) else {}
    if name == _CHOICE:
        message = structured(body.get("message"))
        return {"gen_ai.output.messages": [message if isinstance(message, dict) else {}]}
    return {"gen_ai.input.messages": [{"role": _SPEAKERS[name]} | body]}


def read(sent: Sent, wanted: Collection[str] = ()) -> Span:
    """With the attributes that are `wanted`, of the span or else of its resource."""
    own = sent.attributes
    found, kept = fields(own), ((key, own.get(key, sent.resource.get(key))) for key in wanted)
    operation = LOG if sent.is_log else label(found.get("operation"))
    if sent.cut:  # a list that is spread over many attributes may have lost any part
        found |= {key: own.get(f"gen_ai.{key}.messages") for key in ("input", "output")}
        found["documents"] = own.get("gen_ai.retrieval.documents")
    inputs = chat_messages(found.get("input"))
    inputs = inputs and list(map(_without_thinking, inputs))
    if inputs and (system := found.get("system")):
        inputs[:0] = chat_messages([{"role": "system", "parts": structured(system)}]) or ()
    documents = structured(found.get("documents"))
    name = label(found.get("agent")) if operation in AGENTS else ""
    if operation == TOOL and not found.get("tool"):  # the conventions put it in the span's name too
        name = sent.name.removeprefix(f"{TOOL} ").removeprefix("tools/call ")
    content = Content(
        name or sent.name,
        sent.error or "",
        {key: as_text(value) for key, value in kept if value is not None},
        inputs,
        _answer(found.get("output"), operation),
        label(found.get("tool")),
        structured(first(found, "arguments", "query")),
        structured(found.get("result")),
        [_passage(one) for one in documents] if isinstance(documents, list) else None,
    )
    cost, finish = found.get("cost"), found.get("finish")
    return Span(
        sent.id,
        sent.parent,
        sent.nested,
        sent.start,
        sent.end,
        sent.error is not None,
        label(sent.resource.get("service.name")) or "unknown_service",
        operation,
        content,
        tuple(filter(None, (label(found.get(key)) for key in ("model", "requested")))),
        label(found.get("response")),
        _tokens(found.get("input_tokens")),
        _tokens(found.get("output_tokens")),
        _tokens(found.get("cached_tokens")),
        cost=float(cost) if isinstance(cost, int | float) and 0 <= cost < 1e9 else None,
        previous=label(found.get("previous")),
        call=label(found.get("call")),
        # Some instrumentors report every reply of the Responses API as "stop".
        final=not label(found.get("response")).startswith("resp_")
        and all(label(one).lower() in _ENDINGS for one in listed(finish) or [finish]),
        cut=sent.cut,
        unrecorded=found["unrecorded"],
        records_hosted=found["records_hosted"],
    )


def _answer(output: Any, operation: str) -> Message | None:
    """An agent's further messages are the steps to its last. A model's are other choices, or the
    items of one reply, which then have calls.

    What an agent gave is what its user saw, even before a lone `</think>`.
    """
    said = [one for one in chat_messages(output, "assistant") or () if one["role"] == "assistant"]
    if not said or operation in AGENTS:
        return said[-1] if said else None
    answer = _without_thinking(next((one for one in said if one["content"]), said[0]))
    calls = [call for one in said for call in one.get("tool_calls", ())]
    return answer | {"tool_calls": calls} if calls else answer


def _without_thinking(message: Message) -> Message:
    if message["role"] == "assistant" and isinstance(text := message["content"], str):
        return message | {"content": after_thinking(text)}
    return message


def _passage(document: Any) -> Any:
    text = first(document, "content", "page_content", "text")
    if text is None or "content" in document:
        return document
    return {key: document[key] for key in ("id", "score") if key in document} | {"content": text}


def _tokens(count: Any) -> int | None:
    return int(count) if isinstance(count, int | float) and 0 <= count < 1e10 else None

"""Assembles one production trace's spans into the application's input, steps and output."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any, Self

import msgspec
from msgspec import Struct

from steelyard.core.values import Step, Trace, TraceGap, Usage
from steelyard.formats.thinking import after_thinking
from steelyard.formats.traces import evidence, gaps
from steelyard.formats.traces.dialects import RETRIEVAL, TOOL
from steelyard.formats.traces.mending import calls_in, mended
from steelyard.formats.traces.messages import Message
from steelyard.formats.traces.spans import AGENTS, ANSWERS, LOG, Span
from steelyard.formats.traces.steps import KINDS, Pricing, total_usage, trace_with_spans


class Exchange(Struct, frozen=True, kw_only=True):
    """The start of a transcript, which is quick to read without the rest."""

    input: Any
    """The user's message or, with a history, the messages up to it. None if it was not sent."""
    output: str | None

    @property
    def question(self) -> Any:
        return self.input[-1]["content"] if isinstance(self.input, list) else self.input


decode_exchange = msgspec.json.Decoder(Exchange).decode


class TranscriptStep(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A span, as it is stored and as the REST API gives it."""

    name: str
    operation: str
    start: float
    """Seconds from the start of the trace."""
    seconds: float
    parent: int | None = None
    error: str | None = None
    tool: str | None = None
    arguments: Any = None
    result: Any = None
    model: str | None = None
    input: Any = None
    output: Any = None
    usage: Usage | None = None

    @classmethod
    def of(cls, step: Step, span: Span) -> Self:
        is_tool = step.kind == "tool"
        return cls(
            name=span.content.name,
            operation=span.operation,
            start=step.start,
            seconds=step.seconds,
            parent=step.parent,
            error=step.error,
            tool=step.name if is_tool else None,
            arguments=step.input if is_tool else None,
            result=step.output if is_tool else None,
            model=step.name if step.kind == "model" and span.models else None,
            input=None if is_tool else step.input,
            output=None if is_tool else step.output,
            usage=step.usage,
        )

    @property
    def step(self) -> Step:
        return Step(
            KINDS.get(self.operation, "other"),
            self.tool or self.model or self.name,
            self.parent,
            self.start,
            self.seconds,
            self.arguments if self.input is None else self.input,
            self.result if self.output is None else self.output,
            self.error,
            self.usage,
        )


class Transcript(Exchange, frozen=True, kw_only=True):
    messages: list[Message]
    documents: list[Any] | None
    steps: list[TranscriptStep]
    attributes: dict[str, str]
    error: str | None
    """Why the request as a whole failed."""
    partial: bool
    """Some spans never arrived."""
    complete: bool = True
    """If false, steps may be missing, as where a model's replies were not recorded."""
    gaps: list[TraceGap] = []

    @property
    def trace(self) -> Trace:
        steps = [one.step for one in self.steps]
        return Trace(steps, self.complete and not self.partial, self.gaps)


def decode_transcript(body: bytes) -> Transcript:
    """Until format 3, nothing said whether steps may be missing."""
    stored = msgspec.json.decode(body)
    if "complete" not in stored:
        asked = {call["function"]["name"] for one in stored["messages"] for call in calls_in(one)}
        stored["complete"] = asked <= {step.get("tool") for step in stored["steps"]}
    return msgspec.convert(stored, Transcript)


class Measures(Struct, frozen=True):
    started: int
    """Milliseconds since 1970."""
    service: str
    latency: float
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    failed: int
    tool_calls: int
    tool_errors: int
    retrievals: int
    retrieval_errors: int

    @property
    def usage(self) -> Usage:
        return Usage(self.latency, self.input_tokens, self.output_tokens, self.cost)


def draw(trace: str) -> float:
    """A sampling value from 0 to 1. Hashed, since the application may also sample by the id."""
    return int.from_bytes(sha256(trace.encode()).digest()[:6]) / 2**48


def is_closed(spans: Sequence[Span]) -> bool:
    """It has its root, and every span has its parent."""
    ids = {span.id for span in spans}
    return {span.parent for span in spans} - ids == {""}


def is_about_ai(spans: Sequence[Span]) -> bool:
    return any(span.operation not in ("", LOG) for span in spans)


def assemble(
    arrived: Sequence[Span], price: Pricing, lacking: Sequence[TraceGap] = ()
) -> tuple[Measures, Transcript]:
    """The order of arrival does not matter. The trace must be about AI."""
    spans = mended(arrived)
    ids, first = {span.id for span in spans}, spans[0].start
    tops = [span for span in spans if span.parent not in ids]
    lead = _lead(spans)
    # A failed step that the application recovered from does not fail the request.
    outer = [span for span in tops if not (span.nested and span.parent)]
    # An agent that crashed gave no answer, whatever its last call of a model had said.
    agents = [span for span in spans if span.operation in AGENTS and span.end >= lead.end]
    failure = next((one for one in (*outer, lead, *agents) if one.failed), None)
    tools, searches = ([s for s in spans if s.operation == kind] for kind in (TOOL, RETRIEVAL))
    lacking = [*lacking, *gaps.no_parent(len(tops) - len(outer))]
    trace, behind = trace_with_spans(spans, price, lacking)
    usage = total_usage(trace)
    measures = Measures(
        first // 10**6,
        lead.service,
        (max(span.end for span in spans) - first) / 1e9,
        usage.input_tokens,
        usage.output_tokens,
        usage.cost,
        int(failure is not None),
        len(tools),
        sum(span.failed for span in tools),
        len(searches),
        sum(span.failed for span in searches),
    )
    asked, answer = _asked(lead, spans), lead.content.output
    return measures, Transcript(
        input=_input(lead.content.input or asked),
        output=answer["content"] if answer else None,
        messages=[*asked, answer] if answer else asked,
        documents=evidence.passages(trace),
        steps=list(map(TranscriptStep.of, trace.steps, behind)),
        attributes={k: v for s in (*spans, lead) for k, v in s.content.attributes.items()},
        error=(failure.content.error or "error") if failure else None,
        partial=bool(lacking),
        complete=trace.complete,
        gaps=trace.gaps,
    )


def _lead(spans: Sequence[Span]) -> Span:
    """The span with the answer: the agent's that ended last, or else the last call of a model."""
    last = sorted(spans, key=lambda span: (-span.end, span.start))
    agents = [span for span in last if span.operation in AGENTS]
    calls = [span for span in last if span.operation in ANSWERS]
    if agents and (agents[0].content.output or not calls):
        return agents[0]
    return calls[0] if calls else next(span for span in last if span.operation)


def _asked(lead: Span, spans: Sequence[Span]) -> list[Message]:
    """An agent's span may hold only the question. The call that gave its answer has the rest."""
    answer = lead.content.output and lead.content.output["content"]
    answer = answer and after_thinking(answer)
    calls = (span.content for span in reversed(spans) if span.operation in ANSWERS)
    giving = (
        call.input or [] for call in calls if call.output and call.output["content"] == answer
    )
    return max(lead.content.input or [], next(giving, []), key=len)


def _input(messages: list[Message]) -> Any:
    turns = [
        {"role": one["role"], "content": one["content"]}
        for one in messages
        if one["role"] == "user" or (one["role"] == "assistant" and one["content"])
    ]
    while turns and turns[-1]["role"] != "user":
        turns.pop()
    if not turns or turns[-1]["content"] is None:
        return None
    return turns[0]["content"] if len(turns) == 1 else turns

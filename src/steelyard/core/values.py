"""What travels through a run: a case, the target's output, and an evaluator's answer."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

canonical = msgspec.json.Encoder(order="deterministic").encode
"""JSON bytes that do not depend on the order of keys: what every hash is taken over."""

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
"""The scripts that put no space between words, for a class of characters."""


def digest(value: Any, length: int = 16) -> str:
    return sha256(canonical(value)).hexdigest()[:length]


def as_text(value: Any) -> str:
    """Text as it is; anything else as JSON."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def excerpt(value: Any, limit: int = 120) -> str:
    """A value on one short line, for a reason or a message. Text is quoted."""
    shown = msgspec.json.encode(value[: limit + 1] if isinstance(value, str) else value).decode()
    return shown if len(shown) <= limit else f"{shown[:limit]}…"


def _input_missing() -> Any:
    raise msgspec.ValidationError("Object missing required field `input`")


class Case(Struct, frozen=True, omit_defaults=True, gc=False):
    """One thing to ask the target, as in `Case(input="2 + 2", expected="4")`."""

    # Factories, since a field that has its plain default would be left out of the stored JSON.
    id: str = field(default_factory=str)
    """Pairs it with a baseline's case. If empty, it is derived from `input` and `context`."""
    input: Any = field(default_factory=_input_missing)
    """What the target is given. Required."""
    context: Any = None
    """Evidence that the target is given too, such as documents."""
    expected: Any = None
    """What evaluators compare with. The target never sees it."""
    slice: str | list[str] | None = None
    """A name or several, for results by group. `slices` gives it as a tuple either way."""
    critical: bool = False
    """It must pass, whatever the pass rate."""
    metadata: dict[str, Any] = {}
    """Other columns, for evaluators."""

    @property
    def slices(self) -> tuple[str, ...]:
        if self.slice is None:
            return ()
        return (self.slice,) if isinstance(self.slice, str) else tuple(self.slice)


def derived_id(input: Any, context: Any) -> str:
    """The id of a case that has none. It survives reordering and a corrected `expected`."""
    return digest((input, context))


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    """What one call took, as measured or as its reply said. `None` is unknown, never zero."""

    latency: float | None = None
    """Seconds, of the attempt that answered."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    """US dollars."""

    @classmethod
    def total(cls, parts: Iterable["Usage"]) -> "Usage":
        """An amount that is unknown for one part is unknown for all."""
        columns = zip(*map(msgspec.structs.astuple, parts), strict=True)
        return cls(*(None if None in column else sum(column) for column in columns))


class ToolCall(Struct, frozen=True, omit_defaults=True, gc=False):
    name: str
    arguments: Any = None
    id: str | None = None
    result: Any = None
    """What the tool returned. `None` if that is unknown."""
    error: str | None = None
    """Why the tool failed."""


StepKind = Literal["agent", "model", "tool", "retrieval", "other"]


class Step(Struct, frozen=True, omit_defaults=True, gc=False):
    """One thing that the application did. `None` in `input` or `output` means not recorded."""

    kind: StepKind
    name: str
    """Of the agent, the model, the tool or the retriever; otherwise the span's own."""
    parent: int | None = None
    """The index of the step that this one is part of."""
    start: float = 0.0
    """Seconds from the start of the trace."""
    seconds: float = 0.0
    input: Any = None
    """A model's list of chat messages, a tool's arguments, or a retrieval's query."""
    output: Any = None
    """A model's list of chat messages, a tool's result, or a retrieval's list of passages."""
    error: str | None = None
    usage: Usage | None = None
    """The tokens and cost of a call to a model."""


class TraceGap(Struct, frozen=True, omit_defaults=True, gc=False):
    """Something that a trace lacks: spans that never came, were dropped, or have no text."""

    kind: Literal["missing", "dropped", "no_text"]
    count: int
    reason: str
    fix: str = ""
    """The setting that cures it."""
    tool: str = ""
    """If all that may be missing is the calls of one tool, its name, or `*` for an MCP server's."""

    @property
    def text(self) -> str:
        return f"{self.reason} {self.fix}".strip()


class Trace(Struct, frozen=True, omit_defaults=True, gc=False):
    """What the application did during one call, read from its OpenTelemetry spans."""

    steps: list[Step]
    """In the order in which they started, so a parent comes before its children."""
    complete: bool = True
    """If false, steps may be missing, and the absence of one proves nothing."""
    gaps: list[TraceGap] = []


class Finding(Struct, frozen=True, omit_defaults=True, gc=False):
    """Why something failed: a class of the taxonomy, and a reason."""

    failure: str
    reason: str


CPU_CONTENTION = "cpu_contention"
"""A key of an output's `details`: the most seconds that it waited for the run's other calls."""


CALLS_ASSUMED = "calls_assumed"
"""A key of an output's `details`: its stream showed no tool call, and may not report any. In a
judgment's `details`, it says that the verdict rests on that."""


CALLS_HIDDEN = "calls_hidden"
"""A key of an output's `details`: its stream spoke of a tool call that it did not show."""


class Output(Struct, frozen=True, omit_defaults=True, gc=False):
    """One trial's answer. `messages` and `tool_calls` are `None` where no trace was kept."""

    value: Any
    """Text, or any JSON value. `text` gives it as text either way."""
    messages: list[dict[str, Any]] | None = None
    """The conversation that led to it."""
    tool_calls: list[ToolCall] | None = None
    """The tools that the application called, in order."""
    usage: Usage | None = None
    """Its latency, tokens and cost."""
    details: dict[str, Any] = {}
    """What else the reply said, such as the model that answered and why it stopped."""
    fault: Finding | None = None
    """Set by the runner where the target crashed or leaked a secret. No evaluator is asked."""
    context: list[Any] | None = None
    """The passages that the application retrieved, each a text or an object with `content` and
    maybe `id` and `score`. `None` if that is unknown."""
    trace: Trace | None = None
    """Its steps. It fills in those of `messages`, `tool_calls` and `context` that it can prove."""

    @property
    def text(self) -> str:
        return as_text(self.value)

    @property
    def evidence(self) -> tuple[Any, ...]:
        """What a verdict rests on, without timings: two outputs that share it are identical."""
        said = (self.value, self.messages, self.tool_calls)
        return said if self.context is None else (*said, self.context)

    def __eq__(self, other: object) -> bool:
        # In an evaluator, `output != "no"` would otherwise be true of every output.
        if isinstance(other, str | int | float | list | dict | Case):
            raise TypeError("compare output.text or output.value, not the output itself")
        astuple = msgspec.structs.astuple
        return isinstance(other, Output) and astuple(self) == astuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


Severity = Literal["critical", "major", "minor"]
"""Following it breaks or harms; it is wrong or misleading; it is incomplete or untidy."""


class Evidence(Struct, frozen=True, omit_defaults=True, gc=False):
    quote: str
    file: str | None = None
    line: int | None = None


class Issue(Struct, frozen=True, gc=False):
    """Something to fix that an evaluator found."""

    title: str
    severity: Severity
    dimension: str
    evidence: list[Evidence] = []


class Score(Struct, frozen=True, gc=False):
    """An evaluator's verdict: a bool, or a number on its scale.

    Give the reason in words that hold whether or not the check is negated.
    """

    value: bool | float
    """A number passes if it reaches the evaluator's threshold."""
    reason: str = ""
    """Shown beside the verdict."""
    failure: str | None = None
    """The taxonomy class, should this score fail. The experiment's `failure` overrides it."""
    details: dict[str, Any] | None = None
    """Evidence kept for inspection, such as a judge's prompt and reply."""
    usage: Usage | None = None
    """The tokens and cost of judging."""
    issues: list[Issue] | None = None
    """What it found to fix."""
    files: dict[str, str] | None = None
    """Reports, as text by file name."""


class Dimension(Struct, frozen=True, forbid_unknown_fields=True):
    """One thing that a person scores."""

    name: Annotated[str, Meta(min_length=1)]
    weight: Annotated[float, Meta(gt=0, le=1e9)] = 1.0
    description: str = ""


class Form(Struct, frozen=True):
    """What a reviewer is asked. An evaluator puts it among its facts, under `FORM`."""

    rubric: str = ""
    dimensions: list[Dimension] = []
    version: str | None = None


FORM = "form"


class Abstain(Struct, frozen=True, gc=False):
    """The evaluator lacks the evidence to decide. A person must, so the run is at best REVIEW."""

    reason: str = ""
    """Shown to the reviewer."""
    details: dict[str, Any] | None = None
    """Evidence kept for inspection."""
    usage: Usage | None = None
    """The tokens and cost of judging."""

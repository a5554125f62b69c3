"""Full results, with texts, as exports, reports and scenarios see them. Scores run 0 to 10."""

from typing import Any, Literal

from msgspec import Struct

from steelyard.core.hints import Hint, reworded
from steelyard.core.records import Decision, Outcome
from steelyard.core.values import Issue, Output, ToolCall, Trace, Usage

Change = Literal[
    "regressed", "improved", "unchanged_pass", "unchanged_fail", "undecided", "new", "changed"
]


class Check(Struct, frozen=True, omit_defaults=True):
    """The result of one policy rule for the run."""

    rule: str
    decision: Decision
    reason: str
    hint: Hint | None = None
    """The next step that `reason` ends with."""

    def advising(self, hint: Hint) -> "Check":
        return Check(self.rule, self.decision, f"{self.reason} {hint.text}", hint)

    @property
    def on_page(self) -> str:
        return reworded(self.reason, [self.hint])


class Table(Struct, frozen=True):
    title: str
    headers: list[str]
    rows: list[list[str]]
    caption: str = ""


class Side(Struct, frozen=True, kw_only=True):
    """A case's result in one run."""

    outcome: Outcome
    failure: str | None
    """The primary class: that of the most severe finding."""
    failures: tuple[str, ...] = ()
    """The classes of all its findings, the primary one first."""
    reason: str | None
    score: float | None
    passed_trials: int
    total_trials: int
    cut_off: bool = False
    """An output ended at the model's token limit."""


class Highlight(Side, frozen=True, kw_only=True):
    id: str
    critical: bool
    flaky: bool
    slice: str | list[str] | None
    change: Change | None = None
    baseline: Side | None = None


class JudgmentView(Struct, frozen=True, kw_only=True, omit_defaults=True):
    evaluator: str
    repeat: int
    """Counted from 0 here, and from 1 in the other formats."""
    outcome: str
    value: float | None
    """On the evaluator's own scale. Null for a pass or a fail."""
    failure: str | None
    reason: str
    voice: int = 0
    """Which member of a panel, counted from 0."""
    dropped: bool = False
    """Left out of the trimmed score."""
    superseded: bool = False
    """An error that a later attempt replaced."""
    replayed: bool = False
    """Reused from an earlier run, so it says nothing about the judge's variance."""
    details: dict[str, Any] | None = None
    """Evidence, such as a judge's `prompt` and `reply`."""
    usage: Usage | None = None
    issues: list[Issue] | None = None
    files: dict[str, str] | None = None
    """Reports, as text by name."""


class ReviewView(Struct, frozen=True, kw_only=True):
    """Who reviewed a grade, and the evaluator's original verdict."""

    item: str
    run: str
    """Where it was reviewed, which may be an earlier run."""
    by: tuple[str, ...]
    created: str
    judge: Outcome
    judge_score: float | None
    judge_reason: str | None


class GradeView(Struct, frozen=True, omit_defaults=True):
    outcome: Outcome
    score: float | None
    plain_mean: float | None
    """The score with no repeat dropped and no vote taken."""
    confidence: float | None
    failure: str | None
    reason: str | None
    review: ReviewView | None = None
    """Given if people settled this grade."""


class TrialView(Struct, frozen=True, kw_only=True, omit_defaults=True):
    outcome: Outcome
    output: Any
    score: float | None
    failure: str | None
    reason: str | None
    grades: dict[str, GradeView]
    judgments: list[JudgmentView]
    messages: list[dict[str, Any]] | None = None
    tool_calls: list[ToolCall] | None = None
    usage: Usage | None = None
    details: dict[str, Any] = {}
    context: list[Any] | None = None
    """The passages that the application retrieved."""
    trace: Trace | None = None

    def as_output(self) -> Output:
        """As an evaluator was given it."""
        evidence = (self.messages, self.tool_calls, self.usage, self.details)
        return Output(self.output, *evidence, context=self.context, trace=self.trace)


class CaseView(Highlight, frozen=True, kw_only=True):
    """A case with all its evidence: one line of an export."""

    input: Any
    context: Any
    expected: Any
    metadata: dict[str, Any]
    trials: list[TrialView]
    """This run's trials."""
    baseline_trials: list[TrialView] = []
    """The baseline's trials."""
    confirmation_trials: list[TrialView] = []
    """The re-runs of a case that changed."""
    baseline_confirmation_trials: list[TrialView] = []
    """Its re-runs on `baseline_target`."""

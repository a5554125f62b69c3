"""What a run stores: its judgments, and the manifest that makes it reproducible."""

from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct

from steelyard.core.values import Issue, Usage

Outcome = Literal["pass", "fail", "error", "pending"]
Decision = Literal["PASS", "REVIEW", "BLOCK", "INVALID"]

PASS_MARK = 0.7
"""The default threshold, as a share of the way up the scale."""

MOST_VARIANTS = 100

TARGET = "target"
"""The key of the one judgment that an output gets when the target itself was at fault."""

FILES_READ = "files"
"""The key in an evaluator's facts for the content of each file that its options name."""
FORBIDDEN_BY_CASE = "forbidden_by_case"
"""In an evaluator's facts: the template that gives each case's forbidden tools."""
OUTSIDE = "(plugins)"
"""Key of a manifest fact: the class of each evaluator that is not built in, by its name."""
CRITERIA = "(criteria)"
"""Key of a manifest fact: for each evaluator, hashes of its options and its sources."""
SELF_CONTAINED = "(self-contained)"
"""Key of a manifest fact that only a self-contained target has: hashes of what it reads."""
FORBIDDEN_TOOLS = "forbidden_tools"
"""In the details of a judgment: the forbidden tools that were called.
In an evaluator's facts: the patterns that forbid a tool."""
IGNORED_TOOLS = "ignored_tools"
"""In an evaluator's facts: patterns of the tools that change no verdict, unless forbidden."""

METADATA_READ, EVERY_COLUMN = "metadata_read", "*"
"""In the details of a function's judgment: the metadata columns that it read."""


def timestamp(when: datetime | float) -> str:
    """A stored time: in UTC and to the second, so that the strings sort chronologically."""
    moment = when if isinstance(when, datetime) else datetime.fromtimestamp(when, UTC)
    return moment.astimezone(UTC).isoformat(timespec="seconds")


class Mark(Struct, frozen=True, omit_defaults=True, gc=False, cache_hash=True):
    """A judgment without its reason and details: all that a decision needs."""

    key: str
    outcome: Literal["pass", "fail", "error", "abstained"]
    failure: str | None = None
    value: float | None = None
    """On the evaluator's own scale. `None` for a pass/fail verdict."""
    repeat: int = 0
    voice: int = 0
    """The index of the panel member."""
    replayed: bool = False
    found: bool = False
    """It has issues or files."""


Marks = tuple[tuple[int, tuple[Mark, ...]], ...]
"""A case's marks: a group for each stored row, with its trial's number."""


class Judgment(Mark, frozen=True, omit_defaults=True, gc=False):
    reason: str = ""
    details: dict[str, Any] | None = None
    usage: Usage | None = None
    issues: list[Issue] | None = None
    files: dict[str, str] | None = None


class Rule(Struct, frozen=True, kw_only=True):
    """An evaluator as a run records it: enough to read its judgments without running its code."""

    name: str
    type: str
    version: str
    key: str
    """The storage key of its judgments. It changes with anything that could change one."""
    weight: float = 1.0
    required: bool = True
    scale: tuple[float, float] | None = None
    threshold: float = PASS_MARK
    negate: bool = False
    failure: str = "other"
    repeats: int | Literal["auto"] = 1
    steady: bool = True
    """One output always gets one verdict."""
    is_model: bool = False
    voices: int = 1
    """The size of its panel."""
    reads: tuple[str, ...] = ()
    """The metadata columns that its verdict rests on."""

    def share(self, value: float) -> float:
        """A value on the evaluator's scale, as 0 (worst) to 1 (best)."""
        low, high = self.scale or (0.0, 1.0)
        share = (value - low) / (high - low)
        return 1 - share if self.negate else share

    def passes(self, value: float) -> bool:
        return (value >= self.threshold - 1e-9) != self.negate


Remedy = Literal["label", "evaluator", "target", "policy"]
"""What a reviewer says should change."""


class Settlement(Struct, frozen=True, kw_only=True):
    """The final human verdict on one output. It is stored alongside the evaluator's."""

    item: str
    subject: str | None
    """Identifies the case, the output and the rubric. None if it is only a label."""
    evaluator: str
    version: str
    experiment: str
    run: str
    case: str
    trial: int
    """Counted from 1."""
    side: str
    """`candidate` for one of the run's own trials."""
    outcome: Literal["pass", "fail"]
    score: float | None
    """From 0 to 10, where the evaluator has a scale."""
    failure: str | None
    reason: str
    changes: tuple[Remedy, ...]
    by: tuple[str, ...]
    reviewers: int
    """How many reviewers gave an independent (blind) verdict."""
    random: bool
    created: str
    judge: Outcome
    judge_reason: str | None
    objection: str | None

    @property
    def overturns(self) -> bool:
        return {self.judge, self.outcome} == {"pass", "fail"}


class Counted(Struct, frozen=True):
    """Which human verdicts a decision uses: up to number `upto`, with at least `reviewers`."""

    upto: int
    reviewers: int


class DatasetVersion(Struct, frozen=True):
    name: str
    hash: str
    cases: int


class TargetVersion(Struct, frozen=True, kw_only=True):
    type: str
    hash: str
    recorded: bool
    version: str | None = None
    components: dict[str, str] = {}


class Variant(Struct, frozen=True, kw_only=True):
    """A run's place in a group of variants."""

    group: str
    experiment: str
    name: str
    values: dict[str, str]
    """The name of its value for each key of `variants`."""
    place: int
    of: int
    cases: int
    """How many cases the group was asked to run."""
    race: bool


class Manifest(Struct, frozen=True, kw_only=True):
    created: str
    experiment: dict[str, Any]
    """The spec as it was given, without its secrets."""
    dataset: DatasetVersion
    target: TargetVersion
    evaluators: list[Rule]
    taxonomy: dict[str, Any]
    policy: str
    """The policy's hash."""
    trials: int
    """The minimum number of trials per case."""
    auto_trials: bool = False
    """`trials: auto`: more were added as the label and the gate needed them."""
    seed: int
    """The seed of the run's random steps."""
    models: dict[str, list[dict[str, Any]]] = {}
    """The settings in effect, for the target and for each evaluator that calls a model."""
    facts: dict[str, dict[str, Any]] = {}
    """Anything else that a plugin records, such as its isolation and the commits that it read."""
    git: dict[str, Any] | None = None
    """The commit that ran."""
    environment: dict[str, str] = {}
    """The software that ran."""
    regraded_from: str | None = None
    """The run whose outputs this one judged again."""
    reviews: Counted | None = None
    variant: Variant | None = None

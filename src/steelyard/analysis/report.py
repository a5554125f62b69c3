"""The shape of a report, which is also what `--json` prints. Scores run from 0 to 10."""

from typing import Literal

from msgspec import Struct

from steelyard.analysis.stats.intervals import Estimate
from steelyard.core.hints import Hint
from steelyard.core.policy import Policy
from steelyard.core.records import Decision, Manifest
from steelyard.core.values import StepKind
from steelyard.core.views import Check, Highlight, Table

Cause = Literal["target", "judge", "dataset"]
Verdict = Literal[
    "people disagree", "not enough labels", "agrees", "partly agrees", "wrong", "steady and wrong"
]


class Counts(Struct, frozen=True):
    total: int
    passed: int
    failed: int
    errors: int
    pending: int


class Group(Counts, frozen=True):
    """The results of one slice."""

    pass_rate: Estimate | None
    score: Estimate | None
    rated: int
    """The number of cases in the mean `pass_rate`."""
    scored: int
    missing: int = 0
    """Those among `errors` that were not run or not judged."""


class Shares(Struct, frozen=True):
    """Where the variance of a score comes from. The known shares sum to 1."""

    case: float | None
    target: float | None
    judge: float | None


class Trust(Struct, frozen=True, kw_only=True):
    confidence: float | None
    """Agreement between repeated judgments of one output. It is not accuracy."""
    consistency: float | None
    """Agreement between the target's trials of one case."""
    variance: Shares | None = None
    judge_deviation: float | None = None
    """The pooled standard deviation of repeats, on the evaluator's own scale."""
    unknown: dict[str, str] = {}
    """Why `confidence` or `consistency` is null."""
    includes_judge_noise: bool = False
    advice: str | None = None


class EvaluatorSummary(Trust, frozen=True, kw_only=True):
    score: Estimate | None
    pass_rate: Estimate | None
    plain_mean: float | None
    """The score with no repeat dropped and no vote taken."""
    scored: int
    total: int
    """A count of outputs, as are `scored`, `errors` and `pending`."""
    errors: int
    pending: int
    missing: int = 0
    """Outputs that were never made, or never given to this evaluator."""
    repeat_errors: int = 0
    """Repeats that ended in an error, on outputs that other repeats graded."""
    repeated: int = 0
    """Outputs that were judged more than once. `confidence` is measured on these."""
    scaled: bool
    alpha: float | None = None
    """Krippendorff's alpha among the repeats of an output."""


class People(Struct, frozen=True):
    """Agreement between labellers, on the outputs that several of them labelled."""

    alpha: float | None
    outputs: int
    weak: bool


class Confusion(Struct, frozen=True):
    both_pass: int
    false_fail: int
    false_pass: int
    both_fail: int


class Agreement(Struct, frozen=True, kw_only=True):
    """An evaluator's verdicts compared with human labels."""

    people: People | None
    verdict: Verdict
    kappa: float | None
    false_pass: Estimate | None
    """Of the outputs labelled fail, the share that the evaluator passed."""
    false_fail: Estimate | None
    table: Confusion
    labelled_pass: int
    labelled_fail: int
    """Counts of cases: the sample sizes of the two rates."""
    alpha: float | None
    rank_correlation: float | None
    """Kendall's tau-b, where the labels are numbers."""
    confidence: float | None
    unknown: dict[str, str]


class Calibration(Agreement, frozen=True, kw_only=True):
    evaluator: str
    version: str
    run: str
    experiment: str
    created: str
    by: str
    answered_by: list[str]
    """The models that the judge's server named in its replies."""
    left_out: dict[str, int]
    slices: dict[str, Agreement]
    stale: str | None = None
    """Why it no longer applies to the evaluator of this run."""


class Probe(Struct, frozen=True, kw_only=True):
    """A test for a judge's position bias or verbosity bias."""

    kind: Literal["position", "verbosity"]
    evaluator: str
    version: str
    run: str
    biased: bool
    p: float
    shift: float
    """The first position's lead as a share of the cases, or the score points that padding adds."""
    cases: int
    left_out: int
    explanation: str
    stale: str | None = None


class Corrected(Struct, frozen=True, kw_only=True):
    """The whole run's score as humans would give it, estimated from a labelled sample."""

    score: Estimate
    uncorrected: float | None
    scaled: bool
    """The labels are scores. Otherwise both values are ten times a pass rate."""
    labels: int
    cases: int
    people: People | None


class Shift(Struct, frozen=True):
    """The change in one metric, on the cases that both runs share."""

    baseline: float
    candidate: float
    delta: Estimate
    cases: int
    p: float | None
    """The one-sided p-value for a drop. Null if no test was run."""
    standard_error: float = 0.0
    """Of `delta`."""
    scaled: bool = False
    """Its values are scores from 0 to 10, not shares."""


class TotalLoss(Struct, frozen=True):
    """One metric's cumulative drop since a reference run, as a share of its range."""

    since: str
    steps: int
    """The runs since then, this one included."""
    loss: float
    variance: float
    """The variance of `loss` if nothing had changed."""


class SliceShift(Struct, frozen=True):
    shared: int
    baseline_passed: int
    passed: int
    pass_rate: Shift | None
    score: Shift | None
    checked: bool
    """False where early stopping left some of its cases out."""
    too_small: bool
    """The slice could not block even if all its cases went from pass to fail."""


class Attribution(Struct, frozen=True, kw_only=True):
    """Why the score moved. The three shifts are in score points, and sum to `total`."""

    target: float
    judge: float
    dataset: float
    causes: list[Cause]
    """Those beyond noise."""
    total: float
    regraded: bool
    """Whether today's evaluators judged the baseline's outputs again."""
    silent_drift: bool = False
    """A judge moved under one version."""
    explanation: str = ""


class UsageShift(Struct, frozen=True, kw_only=True):
    """The target's mean cost, tokens or latency per call, on the cases that both runs share."""

    baseline: float
    candidate: float
    change: float | None
    """As a share of the baseline, so 0.5 is 50% more. Null for a rise from zero."""
    low: float | None
    high: float | None
    """The 95% interval of `change`. Null for a single case, or if a mean is zero."""
    cases: int
    unknown: int
    """Cases that both runs answered, and that are left out since one does not know the amount."""


class StepExample(Struct, frozen=True):
    """What the step had on each side in one case, as a short line of JSON."""

    case: str
    baseline: str | None
    candidate: str | None


class StepCause(Struct, frozen=True, kw_only=True):
    """A change of one step that sets the regressed cases apart from the rest."""

    kind: StepKind
    step: str
    change: str
    """`skipped`, `added`, `repeated`, `fewer`, `reordered`, `arguments`, `model`, `instructions`,
    `failed`, `empty`, `result` or `passages`."""
    field: str | None
    """The argument, or the part of the result, that changed."""
    summary: str
    regressions: int
    others: int
    """The numbers of cases that show it."""
    p: float
    """Corrected for the number of changes tested."""
    effects: list[str]
    """Other changes in nearly all the same cases."""
    cases: list[str]
    """The first few."""
    example: StepExample | None


class StepComparison(Struct, frozen=True, kw_only=True):
    """The traces of the two runs, compared."""

    regressions: int
    others: int
    """The numbers of cases compared. Each has steps on both sides, and a pass in the baseline."""
    same_steps: int
    """Regressions in which no step changed."""
    tested: int
    causes: list[StepCause]
    widespread: list[str]
    """Changes in nearly all cases, whether they regressed or not."""
    usual: list[str] = []
    """Changes that passing trials show too, such as a timestamp. A case's view passes over them."""
    sampled: bool


class Suspect(Struct, frozen=True):
    """A critical case that did worse than in the baseline, and what its re-runs showed."""

    id: str
    decision: Decision
    reason: str


class Comparison(Struct, frozen=True, kw_only=True):
    baseline: str
    baseline_label: str | None
    shared: int
    improved: int
    regressed: int
    unchanged_pass: int
    unchanged_fail: int
    undecided: int
    """Shared cases with no verdict on one side."""
    critical_regressions: list[str]
    suspects: list[Suspect] = []
    new: list[str]
    gone: list[str]
    changed: list[str]
    pass_rate: Shift | None
    score: Shift | None
    evaluators: dict[str, Shift] = {}
    """Each required evaluator, unless it equals the pass rate or the score."""
    answered: Shift | None = None
    """The share of calls that gave no target error."""
    slices: dict[str, SliceShift]
    broken: list[str] = []
    """Cases that passed every trial of the baseline, and none here."""
    fixed: list[str] = []
    total_losses: dict[str, TotalLoss] = {}
    """By metric. They are carried forward if this run becomes the baseline."""
    judged_again: list[str] = []
    """Evaluators that no longer reproduce their stored judgments, and so re-graded the baseline."""
    attribution: Attribution | None = None
    usage: dict[str, UsageShift] = {}
    """Those of `cost`, `tokens` and `latency` that both runs know."""
    steps: StepComparison | None = None
    """Null unless a case regressed, and has steps in both runs."""


ID_LISTS = ("critical_regressions", "new", "gone", "changed", "broken", "fixed")
"""The fields of a `Comparison` that list cases by id."""


class Flips(Struct, frozen=True):
    """How the verdicts changed when the same outputs were graded again."""

    pass_to_fail: int
    fail_to_pass: int
    unchanged: int
    undecided: int
    """With no verdict on one side."""


class Regrade(Flips, frozen=True, kw_only=True):
    """A re-grade compared with its original run. Its own counts are of cases."""

    original: str
    original_created: str
    original_decision: Decision
    original_score: float | None
    now_failing: list[str]
    now_passing: list[str]
    evaluators: dict[str, Flips]
    """Those that both runs have. These counts are of outputs."""
    added: list[str]
    removed: list[str]


FLIPPED = ("now_failing", "now_passing")
"""The fields of a `Regrade` that list cases by id."""


class Spending(Struct, frozen=True):
    """Usage of the target, or of the evaluators. A sum is null if no reply reported it."""

    calls: int
    """Outputs, or judgments."""
    requests: int
    """Including retries, and both orders of a pairwise judgment."""
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    """Null unless every call's cost is known."""
    latency_median: float | None
    latency_p95: float | None
    interrupted: int = 0
    """Of the calls, those given up in flight, as at a cancel. No reply told their cost."""


class Known(Struct, frozen=True):
    """A critical case whose failure somebody approved."""

    flaky: bool
    failures: list[str]
    passed: int = 0
    trials: int = 0
    """Its trials when it was approved, or at its last clear gain since."""


class Trials(Struct, frozen=True, kw_only=True):
    """How many outputs the cases have, and why."""

    least: int
    most: int
    added: int
    """Trials that `trials: auto` added beyond one for each case."""
    reruns: int
    """Extra outputs that confirm a regression. They are left out of all metrics."""
    deterministic: bool = False
    """The target was seen to repeat its outputs exactly."""
    reasons: list[str] = []


class Report(Struct, frozen=True, kw_only=True):
    run: str
    experiment: str
    label: str | None
    decision: Decision
    official_decision: Decision | None = None
    """Given only if this report is a what-if."""
    reasons: list[str]
    """Worst first. The first is the one that decided."""
    checks: list[Check]
    """The same reasons, each with its rule and what that rule alone would decide."""
    notes: list[str]
    hints: list[Hint] = []
    """The next steps that notes end with."""
    scope: Literal["full", "smoke"]
    """`smoke` for a subset, a run that stopped early, or one with answers from the cache."""
    not_run: int = 0
    """Cases that early stopping skipped."""
    cases: Counts
    missing: int = 0
    """Those among `cases.errors` that were not run or not judged, with no evaluator error."""
    flaky: int
    cut_off: int = 0
    """Outputs that ended at the model's token limit. They are graded as they are."""
    trials: Trials | None = None
    pass_rate: Estimate | None
    pass_rate_range: tuple[float, float] | None = None
    """If trials lack a verdict: the pass rate if they all fail, and if they all pass."""
    score: Estimate | None
    rated: int
    """The number of cases in the mean `pass_rate`."""
    scored: int
    """The number of cases in the mean `score`."""
    total: float | None
    """The evaluators' scores and the stability scores, weighted together. The gate ignores it."""
    confidence: float | None
    consistency: float | None
    intervals_by: str | None = None
    """The column by which cases are clustered for the overall confidence intervals."""
    pass_at_k: dict[str, float | None]
    """By k, the chance that any of k trials passes. `pass_all_k` is the chance that all do."""
    pass_all_k: dict[str, float | None]
    evaluators: dict[str, EvaluatorSummary]
    slices: dict[str, Group]
    failures: dict[str, int]
    """Cases by class. A case with findings of several classes counts under each."""
    comparison: Comparison | None
    regrade: Regrade | None = None
    calibrations: dict[str, Calibration] = {}
    probes: list[Probe] = []
    corrected: Corrected | None = None
    tables: list[Table] = []
    """A scenario's own metrics."""
    issues: dict[str, int] = {}
    """By severity."""
    files: list[str] = []
    """The reports that a scenario wrote."""
    replays: int = 0
    """Outputs and grades reused from an earlier run. They do not count as trials or repeats."""
    highlights: list[Highlight]
    """The first cases to look at, most important first. An export has them all."""
    spending: dict[str, Spending]
    """For `target` and `evaluators`, where they made calls."""
    accepted: dict[str, Known] = {}
    """Approved failures, carried forward if this run becomes the baseline."""
    accepted_gaps: dict[str, list[str]] = {}
    """By case, the evaluators whose abstention or split vote was approved."""
    late_tools: list[str] = []
    """Tools that may be called after the answer, once this run has passed or been approved."""
    policy: Policy
    manifest: Manifest

    @property
    def steps(self) -> StepComparison | None:
        return self.comparison.steps if self.comparison else None

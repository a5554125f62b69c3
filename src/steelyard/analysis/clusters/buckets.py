"""Buckets: every case of a run is in exactly one."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from steelyard.core.policy import Points
from steelyard.core.values import as_text
from steelyard.core.views import CaseView

PERFECT, NORMAL_LOW, CRITICAL_LOW = SCORED = ("Perfect", "Normal Low", "Critical Low")
ERROR, PENDING = UNSCORED = ("Error", "Pending")
_TITLES = {NORMAL_LOW: "Below perfect", CRITICAL_LOW: "Poor or critical"}
CRITICAL_BELOW = 6
EPSILON = 1e-9


class Bucket(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A user's own. It takes the scored cases that meet all its conditions."""

    name: Annotated[str, Meta(min_length=1, max_length=100)]
    min: Points | None = None
    below: Points | None = None
    outcome: Literal["pass", "fail"] | None = None
    critical: bool | None = None
    flaky: bool | None = None
    failure: str | None = None
    slice: str | None = None
    metadata: dict[str, Any] = {}

    def takes(self, case: CaseView, score: float) -> bool:
        return (
            (self.min is None or score >= self.min - EPSILON)
            and (self.below is None or score < self.below - EPSILON)
            and self.outcome in (None, case.outcome)
            and self.critical in (None, case.critical)
            and self.flaky in (None, case.flaky)
            and self.failure in (None, *case.failures)
            and (self.slice is None or self.slice in values(case.slice))
            and all(as_text(v) in values(case.metadata.get(k)) for k, v in self.metadata.items())
        )


def title(name: str) -> str:
    """What a person reads. JSON and filters keep the name."""
    return _TITLES.get(name, name)


def values(cell: Any) -> list[str]:
    """A slice or a metadata cell as texts: one for each item of a list, and none if it is empty."""
    items = cell if isinstance(cell, list) else [cell]
    return list(dict.fromkeys(as_text(item) for item in items if item not in (None, "")))


def bucket_of(case: CaseView, own: Sequence[Bucket] = ()) -> str:
    """A score that leaves out an evaluator, even an optional one, is no ground for a bucket."""
    outcomes = {grade.outcome for trial in case.trials for grade in trial.grades.values()}
    if "error" in outcomes:
        return ERROR
    if "pending" in outcomes:
        return PENDING
    # Where every weight is 0 there is no score, and the verdicts stand in.
    score = 10 * case.passed_trials / case.total_trials if case.score is None else case.score
    failed = case.outcome == "fail"
    if name := next((bucket.name for bucket in own if bucket.takes(case, score)), None):
        return name
    if score < CRITICAL_BELOW - EPSILON or (failed and case.critical):
        return CRITICAL_LOW
    return NORMAL_LOW if failed or score < 10 - EPSILON else PERFECT

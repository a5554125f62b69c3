"""Per-case checks that a test of the means would miss: broken cases and policy failures."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from math import sqrt

from steelyard.analysis.gate.comparison import Pairing
from steelyard.analysis.gate.critical import Reruns
from steelyard.analysis.gate.regression import EPSILON, dataset_changed
from steelyard.analysis.results import CaseResult, Graded
from steelyard.analysis.wording import counted, listed
from steelyard.core.records import Decision
from steelyard.core.taxonomy import POLICY_FAILURE
from steelyard.core.views import Check

NAMED = 10
NEW_POLICY_FAILURE = "new_policy_failure"


def reversed_cases(
    pairing: Pairing, fresh: Mapping[str, Reruns]
) -> tuple[list[CaseResult], list[CaseResult]]:
    """The broken cases, which passed every trial of the baseline and none here, re-runs included.

    The second list has the fixed cases, which did the opposite.
    """
    found: tuple[list[CaseResult], list[CaseResult]] = ([], [])
    shares = {graded: graded.share for two in pairing.tally for graded in two}
    flips = {two for two in pairing.tally if {shares[two[0]], shares[two[1]]} == {0, 1}}
    for before, after in pairing if flips else ():
        if (before.graded, after.graded) in flips:
            now = after.graded.passes[0]
            if after.id not in fresh or all(one == now for one in fresh[after.id].candidate.passes):
                found[int(now)].append(after)
    return found


def are_too_many(broken: int, fixed: int, shared: int, tolerance: float) -> bool:
    """Whether net broken cases exceed what chance would give, or exceed the tolerance."""
    net = broken - fixed
    return net > 0 and (net >= 2 * sqrt(broken + fixed) or net > tolerance * shared + EPSILON)


def check(broken: list[str], fixed: list[str]) -> Check:
    return Check("broken_cases", "REVIEW", named(broken, fixed))


def named(broken: list[str], fixed: list[str]) -> str:
    beside = f" ({len(fixed):,} did the opposite)" if fixed else ""
    return (
        f"{counted(len(broken), 'case')} passed in the baseline and failed every trial"
        f" here{beside}: {listed(broken, NAMED)}."
    )


def left_slices(pairing: Pairing, gated: Collection[str]) -> Iterator[Check]:
    """Flags cases that were moved out of a slice in `gated`, the policy's slices."""
    left = [
        now.id
        for was, now in (pairing if gated else ())
        if any(name in gated and name not in now.slices for name in was.slices)
    ]
    if left:
        yield dataset_changed("have left a slice that the policy names", left)


def policy_failures(pairing: Pairing, fresh: Mapping[str, Reruns]) -> dict[Decision, list[str]]:
    """Cases that newly fail as critical_policy_failure: BLOCK if in every trial, or else REVIEW.

    What only an optional evaluator found, in a trial that did not fail, is REVIEW too.
    """
    cases = (*pairing.after, *pairing.new, *pairing.changed)
    seen = {case.graded for case in cases} | {one.candidate for one in fresh.values()}
    if not (grave := {graded for graded in seen if POLICY_FAILURE in graded.failures}):
        return {}
    before = {now.id: was.graded for was, now in pairing}
    found: dict[Decision, list[str]] = {}
    for case in cases:
        own = [case.graded, *([fresh[case.id].candidate] if case.id in fresh else [])]
        is_known = case.id in before and POLICY_FAILURE in before[case.id].failures
        if grave.intersection(own) and not is_known:
            always = all(all(_policy_failed(graded)) for graded in own)
            found.setdefault("BLOCK" if always else "REVIEW", []).append(case.id)
    return found


def policy_checks(found: Mapping[Decision, list[str]]) -> Iterator[Check]:
    for decision, ids in found.items():
        how = "" if decision == "BLOCK" else ", in some trials or by an optional evaluator"
        reason = f"Cases newly fail as {POLICY_FAILURE}{how}: {listed(ids)}."
        yield Check(NEW_POLICY_FAILURE, decision, reason)


def optional_policy_failures(results: Iterable[CaseResult]) -> Iterator[Check]:
    """With no baseline, for cases that must pass: an optional evaluator fails none of them."""
    if ids := [result.id for result in results]:
        reason = f"An optional evaluator found a {POLICY_FAILURE} in these cases: {listed(ids)}."
        yield Check(NEW_POLICY_FAILURE, "REVIEW", reason)


def _policy_failed(graded: Graded) -> Iterator[bool]:
    return (trial.failure == POLICY_FAILURE for trial in graded.trials)

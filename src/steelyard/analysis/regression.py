"""The statistical gate: did the shared cases get worse, overall or in a slice?"""

from collections.abc import Collection, Iterator
from typing import Literal

from steelyard.analysis.comparison import CERTAIN_LOSS, SLICE_BLOCK, Pairing
from steelyard.analysis.report import Comparison, Shift
from steelyard.analysis.shuffle import holm
from steelyard.analysis.wording import counted, listed, p_value, percent
from steelyard.core.records import Decision
from steelyard.core.views import Check

OVERALL_BLOCK = 0.025
SLICE_REVIEW = 0.10
EPSILON = 1e-9
POLICY_FAILURE = "critical_policy_failure"

Settled = Literal["PASS", "BLOCK"] | None
"""What early stopping decided about the overall rule, if it ended the run."""


def checks(
    comparison: Comparison, tolerance: float, scaled: bool, settled: Settled = None
) -> Iterator[Check]:
    """Where scores are tested as well as pass rates, each gets half of the error budget."""
    measures = [("pass_rate", 1), ("score", 10)][: 2 if scaled else 1]
    if settled == "BLOCK":
        reason = "Early stopping found a loss beyond the tolerance"
        moves = [_moved(name, one) for name, _ in measures if (one := getattr(comparison, name))]
        yield Check("overall_regression", "BLOCK", f"{reason}: {'; '.join(moves)}.")
    for name, top in measures:
        if settled != "BLOCK" and (shift := getattr(comparison, name)):
            yield from _overall(name, shift, tolerance * top, len(measures), bool(settled))
        shifts = {label: getattr(part, name) for label, part in comparison.slices.items()}
        ps = [1.0 if not shift or shift.p is None else shift.p for shift in shifts.values()]
        for (label, shift), p in zip(shifts.items(), holm(ps), strict=True):
            clear, whole = p <= SLICE_BLOCK / len(measures), comparison.slices[label].checked
            if clear or (whole and p <= SLICE_REVIEW / len(measures)):
                decision: Decision = "BLOCK" if clear and whole else "REVIEW"
                among = f"{p_value(p)}, allowing for {counted(len(ps), 'slice')}"
                where = "the slice" if whole else "the cases that ran of the slice"
                reason = f'In {where} "{label}", {_moved(name, shift)} ({among}).'
                yield Check("slice_regression", decision, reason)

    if comparison.gone:
        yield _dataset("are gone", comparison.gone)
    if comparison.changed:
        yield _dataset("have changed, so they cannot be compared", comparison.changed)
    if not comparison.pass_rate and not (comparison.gone or comparison.changed):
        reason = "No case has a verdict in both runs, so nothing could be compared."
        yield Check("nothing_compared", "REVIEW", reason)


def escapes(pairing: Pairing, gated: Collection[str]) -> Iterator[Check]:
    """What a test of the means would let by, however grave. `gated` are the policy's slices."""
    if gated:
        left = [
            now.id
            for was, now in pairing
            if any(s in gated and s not in now.slices for s in was.slices)
        ]
        if left:
            yield _dataset("have left a slice that the policy names", left)
    after = {result.graded for result in (*pairing.after, *pairing.new)}
    if grave := {
        graded for graded in after if POLICY_FAILURE in graded.failures and not all(graded.passes)
    }:
        known = {
            now.id
            for was, now in pairing
            if now.graded in grave and POLICY_FAILURE in was.graded.failures
        }
        cases = (*pairing.after, *pairing.new)
        if ids := [case.id for case in cases if case.graded in grave and case.id not in known]:
            reason = f"Cases newly fail as {POLICY_FAILURE}: {listed(ids)}."
            yield Check("new_policy_failure", "REVIEW", reason)


def _overall(name: str, shift: Shift, tolerance: float, tests: int, early: bool) -> Iterator[Check]:
    """An `early` PASS speaks for the drawn cases alone, so it cannot excuse a certain loss."""
    delta, p = shift.delta.value, 1.0 if shift.p is None else shift.p
    moved = f"Overall, {_moved(name, shift)} ({p_value(p)})"
    beyond = delta < -tolerance - EPSILON
    if beyond and not early and p <= OVERALL_BLOCK / tests:
        yield Check("overall_regression", "BLOCK", f"{moved}.")
    elif beyond and not early:
        reason = f"{moved}: beyond the tolerance, but too few cases or trials to tell."
        yield Check("overall_regression", "REVIEW", reason)
    elif delta < 0 and p <= CERTAIN_LOSS / tests:
        loss = "a certain loss on the cases run" if beyond else "a small loss, but a certain one"
        yield Check("overall_regression", "REVIEW", f"{moved}: {loss}.")


def _moved(name: str, shift: Shift) -> str:
    verb = "fell" if shift.delta.value < 0 else "went"
    if name == "score":
        return f"the score {verb} from {shift.baseline:.2f} to {shift.candidate:.2f}"
    return f"the pass rate {verb} from {percent(shift.baseline)} to {percent(shift.candidate)}"


def _dataset(what: str, ids: list[str]) -> Check:
    reason = (
        f"Cases of the baseline {what}: {listed(ids)}."
        " If that is meant, accept this run with `steelyard baseline approve`."
    )
    return Check("dataset_changed", "REVIEW", reason)

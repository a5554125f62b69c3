"""A report with only its totals, slices and decision.

It names what is kept, so a field or a rule that is added later is withheld until it is listed.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

from msgspec import Struct, structs

from steelyard.analysis.gate.reference import slice_key
from steelyard.analysis.report import FLIPPED, ID_LISTS, Report
from steelyard.analysis.wording import listed
from steelyard.core.views import Check
from steelyard.service.access.masking import WITHHELD
from steelyard.service.datasets.bindings import FACTS


class _Counted(Protocol):
    @property
    def total(self) -> int: ...


Sized = TypeVar("Sized", bound=_Counted)
S = TypeVar("S", bound=Struct)
SMALLEST_SLICE = 3

_REPORT = """
    run experiment label decision scope not_run cases flaky pass_rate score rated scored total
    confidence consistency intervals_by pass_at_k pass_all_k failures replays spending policy
    calibrations probes corrected trials missing pass_rate_range
"""
_EVALUATOR = """
    confidence consistency variance judge_deviation unknown includes_judge_noise advice score
    pass_rate plain_mean scored total errors pending scaled alpha repeat_errors repeated missing
"""
_COMPARISON = """
    baseline baseline_label shared improved regressed unchanged_pass unchanged_fail undecided
    pass_rate score attribution evaluators answered judged_again usage
"""
_REGRADE = """
    pass_to_fail fail_to_pass unchanged undecided original original_created original_decision
    original_score evaluators added removed
"""
_MANIFEST = """
    created experiment dataset target evaluators taxonomy policy trials seed git environment
    regraded_from auto_trials
"""

# The reasons of these rules hold only figures, and the names of slices and evaluators.
_FIGURES = """
    no_regression policy overall_regression slice_regression nothing_compared policy.pass_rate
    policy.score policy.slices policy.evaluators policy.confidence policy.consistency policy.scope
    policy.require policy.calibration policy.corrected_score evaluator_regression target_errors
    cumulative_regression never_answered gate_weakened lenient_evaluator policy.cost_increase
    policy.latency_increase user_changed position_bias
"""
_REWORDED = {
    "every_case": "Cases failed, and with no baseline every case must pass.",
    "critical_failure": "Critical cases fail.",
    "critical_regression": "Critical cases regressed.",
    "new_critical_failure": "New or changed critical cases fail.",
    "standing_critical_failure": "Critical cases fail here and did not pass in the baseline.",
    "new_failure_class": "Critical cases fail in a way that the baseline never showed.",
    "broken_cases": "Cases passed in the baseline and failed every trial here.",
    "dataset_changed": "Cases of the baseline are gone or have changed.",
    "unsettled": "An evaluator abstained or was split, which a person must settle.",
    "missing_results": "Some cases have no complete result.",
    "evaluator_errors": "An evaluator could not judge some outputs.",
    "policy.forbid": "A failure class that the policy forbids was found.",
    "new_policy_failure": "Cases newly fail as critical_policy_failure.",
    "release_exception": "Release exception: the run did not pass, and its owner released it.",
    "stopped": "The run stopped before its end. It can be resumed.",
}


def totals_only(report: Report, names: Sequence[str]) -> Report:
    slices = large_slices(report.slices)
    checks = [figures_only(check) for check in report.checks]
    vague = _about_slices(report, small := report.slices.keys() - slices)
    checks = [Check(c.rule, c.decision, vague[c.rule]) if c.rule in vague else c for c in checks]
    checks = list(dict.fromkeys(checks))
    if comparison := report.comparison:
        blanks = {name: [WITHHELD] * len(getattr(comparison, name)) for name in ID_LISTS}
        shifts = {name: one for name, one in comparison.slices.items() if name in slices}
        keys = {slice_key(name) for name in comparison.slices.keys() - slices}
        losses = {key: one for key, one in comparison.total_losses.items() if key not in keys}
        comparison = _only(comparison, _COMPARISON, slices=shifts, total_losses=losses, **blanks)
    if (trials := report.trials) and small:  # a reason may say how one of them moved
        report = structs.replace(report, trials=structs.replace(trials, reasons=[]))
    if regrade := report.regrade:
        regrade = _only(regrade, _REGRADE, **{name: [] for name in FLIPPED})
    facts = {name: found for name, found in report.manifest.facts.items() if name == FACTS}
    return _only(
        report,
        _REPORT,
        slices=slices,
        checks=checks,
        reasons=[check.reason for check in checks],
        notes=[f"Cases of the holdout {listed(names)} are withheld, as are notes and issues."],
        evaluators={name: _only(one, _EVALUATOR) for name, one in report.evaluators.items()},
        comparison=comparison,
        regrade=regrade,
        highlights=[],
        manifest=_only(report.manifest, _MANIFEST, facts=facts),
    )


def _about_slices(report: Report, withheld: set[str]) -> dict[str, str]:
    """Other words for each rule whose reason may give the figures of one of these slices."""
    vague = {}
    if withheld & report.policy.slices.keys():
        vague["policy.slices"] = "A slice is below what the policy requires."
    moves = report.comparison.slices if report.comparison else {}
    shifts = (one for n in withheld & moves.keys() for one in (moves[n].pass_rate, moves[n].score))
    if any(shift and shift.candidate < shift.baseline for shift in shifts):
        vague["slice_regression"] = "A slice got worse."
    return vague


def large_slices(slices: Mapping[str, Sized]) -> dict[str, Sized]:
    """The figures of a smaller slice would be the results of its cases."""
    return {name: one for name, one in slices.items() if one.total >= SMALLEST_SLICE}


def without_verdicts(report: Report, note: str) -> Report:
    """Slices go too, since one may have a single case."""
    totals = totals_only(report, ())
    comparison = totals.comparison and structs.replace(totals.comparison, slices={})
    kept: dict[str, Any] = {"comparison": comparison, "manifest": report.manifest}
    return structs.replace(totals, notes=[note], slices={}, **kept)


def _only(whole: S, kept: str, **others: Any) -> S:
    return type(whole)(**{name: getattr(whole, name) for name in kept.split()}, **others)


def figures_only(check: Check, otherwise: str = "The reason is withheld.") -> Check:
    if check.rule in _FIGURES.split() or (check.rule, check.decision) == ("every_case", "PASS"):
        return check
    rule = "scenario" if check.rule.startswith("scenario.") else check.rule
    return Check(rule, check.decision, _REWORDED.get(rule, otherwise))

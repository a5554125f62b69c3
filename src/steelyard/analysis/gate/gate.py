"""The decision: a pure function of a policy and results. The worst outcome of any rule wins."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct, structs

from steelyard.analysis.gate import broken, critical, gaps, reference, regression, rules
from steelyard.analysis.gate.comparison import Pairing, compare
from steelyard.analysis.report import Comparison, Known, TotalLoss
from steelyard.analysis.results import CaseResult, Grading
from steelyard.analysis.summary import Summary, summarize
from steelyard.analysis.wording import counted, listed, percent
from steelyard.core.hints import hint
from steelyard.core.policy import Policy
from steelyard.core.records import Decision, Rule
from steelyard.core.taxonomy import POLICY_FAILURE
from steelyard.core.views import Check

PRECEDENCE: tuple[Decision, ...] = ("INVALID", "BLOCK", "REVIEW", "PASS")
NEVER_ANSWERED = "never_answered"


class Against(Struct, frozen=True, kw_only=True):
    """The baseline's side of a decision."""

    run: str
    label: str | None = None
    pairing: Pairing
    regraded: bool = False
    """Its outputs were re-graded for this run, so an evaluator error there counts as this run's."""
    fresh: Mapping[str, critical.Reruns] = {}
    known: Mapping[str, Known] = {}
    accepted_gaps: gaps.Gaps = {}
    carried: Mapping[str, TotalLoss] = {}
    """The baseline's cumulative loss since its reference run."""
    live: bool = False
    auto_trials: bool = False
    """Cases that never passed here were re-run."""
    settled: regression.Settled = None
    unchecked: Collection[str] = ()


class Ruling(Struct, frozen=True):
    decision: Decision
    checks: list[Check]
    summary: Summary
    comparison: Comparison | None


def decide(
    policy: Policy,
    evaluators: Sequence[Rule],
    results: Sequence[CaseResult],
    against: Against | None = None,
    seed: int = 0,
    given: Sequence[Check] = (),
) -> Ruling:
    """`given` are checks from outside the results, such as why the run stopped."""
    ruling = _apply(policy, evaluators, results, against, seed)
    summary = ruling.summary
    invalid = list(_validity(policy, evaluators, results))
    if against and against.regraded:
        prefix = "In the baseline, judged again: "
        invalid += _validity(policy, evaluators, against.pairing.before, prefix)
    if not invalid and _has_errors(summary, against):
        invalid += _either_way(policy, evaluators, results, against, seed, ruling.decision)
    checks = [*given, *invalid, *ruling.checks, *rules.stability(policy, summary, evaluators)]
    if against and ruling.decision == "PASS":
        checks += _unsettled_baseline(policy, evaluators, results, against, seed)
    if not results and all(check.decision != "INVALID" for check in checks):
        checks.append(Check("missing_results", "INVALID", "No case has a result."))
    if any(check.decision == "INVALID" for check in checks):
        checks = [check for check in checks if check.rule != "nothing_compared"]
    checks.sort(key=lambda check: PRECEDENCE.index(check.decision))
    checks = checks or [_passed(summary, ruling.comparison, bool(against and against.settled))]
    return structs.replace(ruling, decision=checks[0].decision, checks=checks)


def _apply(
    policy: Policy,
    evaluators: Sequence[Rule],
    results: Sequence[CaseResult],
    against: Against | None,
    seed: int,
) -> Ruling:
    """Every rule about quality, on the results as they stand."""
    summary = summarize(results, evaluators)
    comparison, waiting = None, gaps.find(results, evaluators)
    checks = list(_never_answered(summary))
    if against:
        comparison, compared = _compare(policy, evaluators, against, seed)
        checks += compared
        waiting = gaps.without(waiting, against.accepted_gaps)
    else:
        checks += _without_baseline(policy, summary, results)
    checks += rules.quality(policy, summary, results)
    checks += gaps.checks(policy, evaluators, waiting)
    worst = PRECEDENCE[min((PRECEDENCE.index(check.decision) for check in checks), default=-1)]
    return Ruling(worst, checks, summary, comparison)


def _compare(
    policy: Policy, evaluators: Sequence[Rule], against: Against, seed: int
) -> tuple[Comparison, list[Check]]:
    pairing, fresh, tolerance = against.pairing, against.fresh, policy.tolerance
    measures = pairing.measures(evaluators)
    suspects = critical.settle(
        pairing, fresh, against.known, live=against.live, allows_errors=bool(policy.errors)
    )
    lost, fixed = ([case.id for case in side] for side in broken.reversed_cases(pairing, fresh))
    totals = reference.totals(pairing, measures, against.run, against.carried)
    comparison = compare(
        pairing,
        measures,
        tolerance=tolerance,
        seed=seed,
        baseline=against.run,
        label=against.label,
        unchecked=against.unchecked,
    )
    comparison = structs.replace(
        comparison, suspects=suspects, broken=lost, fixed=fixed, total_losses=totals
    )
    checks = list(critical.checks(pairing, suspects, fresh, against.known))
    checks += broken.policy_checks(broken.policy_failures(pairing, fresh))
    means = list(
        regression.checks(
            comparison,
            measures,
            tolerance,
            against.settled,
            enough_trials=pairing.has_enough_trials,
            auto_trials=against.auto_trials and not pairing.has_one_trial_before,
        )
    )
    overall = {check.decision for check in means if check.rule == "overall_regression"}
    confirmed = sum(id in fresh for id in lost) if against.auto_trials else 0
    too_many = broken.are_too_many(confirmed, len(fixed), comparison.shared, tolerance)
    checks += means
    if lost and "BLOCK" not in overall and (too_many or overall):
        checks.append(broken.check(lost, fixed))
    if not overall:
        checks += reference.checks(pairing, measures, totals, tolerance)
    checks += broken.left_slices(pairing, policy.slices.keys())
    return comparison, checks


def _never_answered(summary: Summary) -> Iterator[Check]:
    trials = [trial for graded in summary.tally for trial in graded.trials]
    if trials and all(trial.crashed for trial in trials):
        reason = "The application never answered: every call failed, so no output was judged."
        yield Check(NEVER_ANSWERED, "BLOCK", reason)


def _without_baseline(
    policy: Policy, summary: Summary, results: Sequence[CaseResult]
) -> Iterator[Check]:
    failing = {graded for graded in summary.tally if not all(graded.passes)}
    failed = [result for result in results if result.graded in failing] if failing else []
    if ids := [result.id for result in failed if result.critical]:
        yield Check("critical_failure", "BLOCK", f"Critical cases fail: {listed(ids)}.")
    every = policy.pass_rate is None and policy.score is None
    if grave := {one for one in summary.tally if POLICY_FAILURE in one.failures} - failing:
        yield from broken.optional_policy_failures(
            one for one in results if one.graded in grave and (every or one.critical)
        )
    if failed and every:
        reason = (
            f"{len(failed):,} of {counted(len(results), 'case')} failed, and with no baseline every"
            f" case must pass: {listed([result.id for result in failed])}."
        )
        yield Check("every_case", "BLOCK", reason)


def _unsettled_baseline(
    policy: Policy,
    evaluators: Sequence[Rule],
    results: Sequence[CaseResult],
    against: Against,
    seed: int,
) -> Iterator[Check]:
    """A case with no baseline verdict is left out of the comparison, which could hide a drop."""
    was = against.pairing
    shapes = {result.graded for result in was.before}
    waiting = {one for one in shapes if any(trial.outcome == "pending" for trial in one.trials)}
    unknown = [result for result in was.before if result.graded in waiting] if waiting else []
    unapproved = gaps.without(gaps.find(unknown, evaluators), against.accepted_gaps)
    if not (unknown := [result for result in unknown if result.id in unapproved]):
        return
    passed = {one.id: one for one in Grading(evaluators, 1).assuming(unknown, True, "pending")}
    before = [passed.get(result.id, result) for result in was.before]
    other = structs.replace(against, pairing=structs.replace(was, before=before), settled=None)
    if _apply(policy, evaluators, results, other, seed).decision != "PASS":
        reason = (
            f"The baseline has no verdict on {counted(len(passed), 'case')}, and if it had passed"
            f" there, this run would not pass: {listed(list(passed))}."
        )
        yield Check("unsettled", "REVIEW", reason).advising(hint("review_baseline"))


def _validity(
    policy: Policy,
    evaluators: Sequence[Rule],
    results: Sequence[CaseResult],
    prefix: str = "",
) -> Iterator[Check]:
    """Missing results always make a run INVALID; evaluator errors do above `policy.errors`."""
    unfinished, erred, names = [], [], {}
    outputs = errors = 0
    for result in results:
        outputs += len(result.graded.trials)
        if result.graded.outcome != "error":
            continue
        faults = [
            (rule.name, grade)
            for trial in result.graded.trials
            for rule, grade in zip(evaluators, trial.grades, strict=True)
            if rule.required and grade.outcome == "error"
        ]
        if any(grade.unfinished for _, grade in faults):
            unfinished.append(result.id)
        else:
            erred.append(result.id)
            names.update({f'"{name}"': grade for name, grade in faults})
            errors += sum(trial.outcome == "error" for trial in result.graded.trials)
    if unfinished:
        reason = (
            f"{counted(len(unfinished), 'case')} without a complete result: {listed(unfinished)}."
        )
        yield Check("missing_results", "INVALID", prefix + reason)
    if errors > policy.errors * outputs + 1e-9:
        allowed = f" The policy allows {percent(policy.errors)}." if policy.errors else ""
        reason = (
            f"{listed(list(names))} could not judge {errors:,} of"
            f" {counted(outputs, 'output')}: {listed(erred)}.{allowed}"
        )
        yield Check("evaluator_errors", "INVALID", prefix + reason)


def _has_errors(summary: Summary, against: Against | None) -> bool:
    if any(figures.errors for figures in summary.evaluators.values()):
        return True
    before = {result.graded for result in against.pairing.before} if against else ()
    return any(g.outcome == "error" for graded in before for t in graded.trials for g in t.grades)


def _either_way(
    policy: Policy,
    evaluators: Sequence[Rule],
    results: Sequence[CaseResult],
    against: Against | None,
    seed: int,
    as_is: Decision,
) -> Iterator[Check]:
    """Errors are allowed only if the decision is the same whether they all pass or all fail."""
    grading = Grading(evaluators, 1)
    decisions = []
    for passed in (True, False):
        other = against
        if against:
            was = against.pairing
            pairing = Pairing(
                before=grading.assuming(was.before, not passed),
                after=grading.assuming(was.after, passed),
                new=grading.assuming(was.new, passed),
                changed=grading.assuming(was.changed, passed),
                gone=was.gone,
            )
            other = structs.replace(against, pairing=pairing)
        assumed = grading.assuming(results, passed)
        decisions.append(_apply(policy, evaluators, assumed, other, seed).decision)
    if {*decisions} != {as_is}:
        reason = (
            f"Evaluator errors could change the decision: it is {decisions[0]} if they all favour"
            f" this run, and {decisions[1]} if none does."
        )
        yield Check("evaluator_errors", "INVALID", reason)


def _passed(summary: Summary, comparison: Comparison | None, early: bool) -> Check:
    if comparison and comparison.pass_rate:
        delta = comparison.pass_rate.delta
        shared = counted(comparison.shared, "shared case")
        found = f"No case regressed among {shared}"
        if comparison.regressed:
            found = (
                f"{comparison.regressed:,} of {shared} regressed and"
                f" {comparison.improved:,} improved, which is within the tolerance or within noise"
            )
        reason = (
            f"{'Early stopping: ' * early}{found}. The pass rate moved by"
            f" {100 * delta.value:+.1f} points"
            f" (95% interval {100 * delta.low:+.1f} to {100 * delta.high:+.1f})."
        )
        return Check("no_regression", "PASS", reason)
    cases = summary.overall
    if cases.passed == cases.total:
        return Check(
            "every_case", "PASS", f"Every case passed: {cases.passed:,} of {cases.total:,}."
        )
    reason = f"{cases.passed:,} of {counted(cases.total, 'case')} passed, which meets the policy."
    return Check("policy", "PASS", reason)

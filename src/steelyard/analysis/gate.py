"""The decision: a pure function of a policy and results. The worst outcome of any rule wins."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct, structs

from steelyard.analysis import critical, regression, rules
from steelyard.analysis.comparison import Pairing, compare
from steelyard.analysis.report import Comparison, Known
from steelyard.analysis.results import CaseResult, Grading
from steelyard.analysis.summary import Summary, summarize
from steelyard.analysis.wording import counted, listed, percent
from steelyard.core.policy import Policy
from steelyard.core.records import Decision, Rule
from steelyard.core.views import Check

PRECEDENCE: tuple[Decision, ...] = ("INVALID", "BLOCK", "REVIEW", "PASS")
BASELINE_UNSETTLED = "The baseline has no verdict on"


class Against(Struct, frozen=True, kw_only=True):
    """The baseline's side of a decision."""

    run: str
    label: str | None = None
    pairing: Pairing
    regraded: bool = False
    """Its outputs were judged again for this run, so an error among those is this run's."""
    fresh: Mapping[str, critical.Fresh] = {}
    known: Mapping[str, Known] = {}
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
    """`given` holds what is known from outside the results, such as why the run stopped."""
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
    comparison = None
    if against:
        pairing = against.pairing
        scaled = pairing.scaled
        suspects = critical.settle(pairing, against.fresh, against.known)
        comparison = compare(
            pairing,
            baseline=against.run,
            label=against.label,
            scaled=scaled,
            tolerance=policy.tolerance,
            seed=seed,
            unchecked=against.unchecked,
        )
        comparison = structs.replace(comparison, suspects=suspects)
        checks = list(critical.checks(pairing, suspects, against.fresh, against.known))
        checks += regression.checks(comparison, policy.tolerance, scaled, against.settled)
        checks += regression.escapes(pairing, policy.slices.keys())
    else:
        checks = list(_like_a_test_suite(policy, summary, results))
    checks += rules.quality(policy, summary, results)
    checks += _unsettled(policy, evaluators, summary, results)
    worst = PRECEDENCE[min((PRECEDENCE.index(check.decision) for check in checks), default=-1)]
    return Ruling(worst, checks, summary, comparison)


def _like_a_test_suite(
    policy: Policy, summary: Summary, results: Sequence[CaseResult]
) -> Iterator[Check]:
    failing = {graded for graded in summary.tally if not all(graded.passes)}
    failed = [result for result in results if result.graded in failing] if failing else []
    if ids := [result.id for result in failed if result.critical]:
        yield Check("critical_failure", "BLOCK", f"Critical cases fail: {listed(ids)}.")
    if failed and policy.pass_rate is None and policy.score is None:
        reason = (
            f"{len(failed):,} of {counted(len(results), 'case')} failed, and with no baseline every"
            f" case must pass: {listed([result.id for result in failed])}."
        )
        yield Check("every_case", "BLOCK", reason)


def _unsettled(
    policy: Policy, evaluators: Sequence[Rule], summary: Summary, results: Sequence[CaseResult]
) -> Iterator[Check]:
    for index, rule in enumerate(evaluators):
        relied_on = rule.required or rule.name in policy.evaluators or rule.failure in policy.forbid
        if relied_on and summary.evaluators[rule.name].pending:
            waiting = {
                graded
                for graded in summary.tally
                if any(trial.grades[index].outcome == "pending" for trial in graded.trials)
            }
            ids = [result.id for result in results if result.graded in waiting]
            why = "has no verdict yet" if rule.type == "manual" else "abstained or was split"
            reason = (
                f'"{rule.name}" {why} on {counted(len(ids), "case")},'
                f" which a person must settle: {listed(ids)}."
            )
            yield Check("unsettled", "REVIEW", reason)


def _unsettled_baseline(
    policy: Policy,
    evaluators: Sequence[Rule],
    results: Sequence[CaseResult],
    against: Against,
    seed: int,
) -> Iterator[Check]:
    """A case with no verdict in the baseline drops out of the comparison, and so would its loss."""
    was = against.pairing
    shapes = {result.graded for result in was.before}
    waiting = {one for one in shapes if any(trial.outcome == "pending" for trial in one.trials)}
    if not waiting:
        return
    unknown = [result for result in was.before if result.graded in waiting]
    passed = {one.id: one for one in Grading(evaluators, 1).assuming(unknown, True, "pending")}
    before = [passed.get(result.id, result) for result in was.before]
    other = structs.replace(against, pairing=structs.replace(was, before=before), settled=None)
    if _apply(policy, evaluators, results, other, seed).decision != "PASS":
        reason = (
            f"{BASELINE_UNSETTLED} {counted(len(passed), 'case')}, and if it had passed"
            f" there, this run would not pass: {listed(list(passed))}."
        )
        yield Check("unsettled", "REVIEW", reason)


def _validity(
    policy: Policy,
    evaluators: Sequence[Rule],
    results: Sequence[CaseResult],
    prefix: str = "",
) -> Iterator[Check]:
    """Missing results are never borne. Evaluator errors are, up to the policy's share."""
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
        borne = f" The policy bears {percent(policy.errors)}." if policy.errors else ""
        reason = (
            f"{listed(list(names))} could not judge {errors:,} of"
            f" {counted(outputs, 'output')}: {listed(erred)}.{borne}"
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
    """Errors are borne only if no way of filling them in would change the decision."""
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
            f"Evaluator errors could change the decision: it is {decisions[0]} if they all go the"
            f" candidate's way, and {decisions[1]} if none does."
        )
        yield Check("evaluator_errors", "INVALID", reason)


def _passed(summary: Summary, comparison: Comparison | None, early: bool) -> Check:
    if comparison and comparison.pass_rate:
        delta = comparison.pass_rate.delta
        how = "Early stopping found no regression" if early else "No regression found"
        reason = (
            f"{how} on {counted(comparison.shared, 'shared case')}: the pass rate moved by"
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

"""Critical cases against a baseline: a regression blocks, unless re-runs show it was noise."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct, structs

from steelyard.analysis.gate.comparison import Pairing
from steelyard.analysis.report import Known, Suspect
from steelyard.analysis.results import CaseResult, Graded, up_to
from steelyard.analysis.stats.shuffle import p_worse
from steelyard.analysis.wording import listed, p_value
from steelyard.core.hints import hint
from steelyard.core.records import Decision
from steelyard.core.views import Check

RERUNS, MOST_RERUNS = 10, 20
ENOUGH_TRIALS = 15
"""Baseline trials needed to know one case's pass rate. With fewer, doubt means REVIEW."""
SUSPECT = 0.35
BLOCK_BUDGET, KNOWN_BLOCK_BUDGET, REVIEW_BUDGET = 0.01, 0.005, 0.04
WORSE = 0.05
SINCE_APPROVAL = 0.01
"""The p-value for a drop since approval. It is strict, since every merge tests it again."""

Pair = tuple[CaseResult, CaseResult]


class Reruns(Struct, frozen=True):
    """A case's re-runs. The baseline has some only through `baseline_target`."""

    candidate: Graded
    baseline: Graded | None = None

    def first(self, trials: int) -> "Reruns":
        return Reruns(up_to(self.candidate, trials), self.baseline and up_to(self.baseline, trials))


def suspects(pairing: Pairing, *, live: bool) -> list[Pair]:
    """Critical cases that regressed. For a live target, not those within the baseline's noise."""
    return [
        (before, after)
        for before, after in pairing.critical_regressions()
        if not (live and _is_known(before.graded.passes))
        or _p(before.graded.passes, after.graded.passes) <= SUSPECT
    ]


def settle(
    pairing: Pairing,
    fresh: Mapping[str, Reruns],
    known: Mapping[str, Known],
    *,
    live: bool,
    allows_errors: bool = False,
) -> list[Suspect]:
    found, verdicts = suspects(pairing, live=live), []
    noisy = _noisy(pairing) if found else set()
    for before, after in found:
        own = fresh.get(after.id)
        if own and not _is_complete(own, allows_errors):
            reason = f"Not all re-runs of the critical case {after.id} could be judged."
            verdicts.append(Suspect(after.id, "INVALID", reason))
            continue
        approved = after.id in known and known[after.id].flaky
        decision, why = _confirm(before.graded, own, approved, _tests(noisy, after.id))
        failure = f" ({after.graded.failure})" if after.graded.failure else ""
        verdicts.append(
            Suspect(after.id, decision, f"Critical case {after.id} regressed{failure}{why}.")
        )
    return verdicts


def undecided(
    pairing: Pairing, found: Sequence[Pair], fresh: Mapping[str, Reruns]
) -> Iterator[CaseResult]:
    """The regressed cases whose first re-runs were inconclusive, where more could decide."""
    noisy = _noisy(pairing)
    for before, after in found:
        own = fresh.get(after.id)
        if not own or _all_pass(own) or not (own.baseline or _is_known(before.graded.passes)):
            continue
        if _confirm(before.graded, own, False, _tests(noisy, after.id))[0] != "BLOCK":
            yield after


def _confirm(stored: Graded, fresh: Reruns | None, approved: bool, m: int) -> tuple[Decision, str]:
    if fresh is None:
        return "BLOCK", ""
    now = fresh.candidate.passes
    was = fresh.baseline.passes if fresh.baseline else stored.passes
    seen = f", then passed {sum(now):.0f} of {len(now)} re-runs"
    if _all_pass(fresh):
        return "PASS", f"{seen}, so it was noise"
    seldom_passed = _is_known(stored.passes) and _p(stored.passes, now) > REVIEW_BUDGET / m
    if now and not any(now) and not seldom_passed:
        return "BLOCK", f", and failed all {len(now)} re-runs"
    p = _p(was, now)
    if fresh.baseline or _is_known(was):
        seen += f" against the baseline's {sum(was):.0f} of {len(was)} ({p_value(p)})"
        if p <= (KNOWN_BLOCK_BUDGET if _is_known(was) else BLOCK_BUDGET) / m:
            return "BLOCK", seen
    if p <= (REVIEW_BUDGET / m if _is_known(was) else WORSE):
        return "REVIEW", f"{seen}, which is worse than the baseline"
    if len(now) < RERUNS or (fresh.baseline and len(was) < RERUNS):
        return "REVIEW", f"{seen}, and those with no verdict need human review"
    if not any(was) and not seldom_passed:
        return "REVIEW", f"{seen}, so baseline_target may not be what the baseline ran"
    if _is_known(was):
        return "PASS", f"{seen}, which is within noise"
    if not all(was) or not all(stored.passes) or (approved and not fresh.baseline):
        return "PASS", f"{seen}: it is flaky on both sides"
    return "REVIEW", f"{seen}, but the baseline has never failed it"


def _noisy(pairing: Pairing) -> set[str]:
    """The critical cases that could look worse by chance, judging by the baseline alone.

    The multiple-testing correction counts these. If it counted the regressed cases, a second
    regression would make the test of the first more lenient.
    """
    return {
        was.id
        for was in pairing.before
        if was.critical and (was.graded.flaky or not _is_known(was.graded.passes))
    }


def _tests(noisy: set[str], id: str) -> int:
    return len(noisy) + (id not in noisy)


def _is_complete(fresh: Reruns, allows_errors: bool) -> bool:
    arms = [fresh.candidate, *([fresh.baseline] if fresh.baseline else [])]
    return not any(
        len(arm.trials) < RERUNS or arm.unfinished or (arm.outcome == "error" and not allows_errors)
        for arm in arms
    )


def _all_pass(fresh: Reruns) -> bool:
    return len(fresh.candidate.passes) >= RERUNS and all(fresh.candidate.passes)


def _is_known(passes: Sequence[float]) -> bool:
    return len(passes) >= ENOUGH_TRIALS


def _p(was: tuple[float, ...], now: tuple[float, ...]) -> float:
    return p_worse({(was, now): 1}, seed=0)


def checks(
    pairing: Pairing,
    suspects: Sequence[Suspect],
    fresh: Mapping[str, Reruns],
    known: Mapping[str, Known],
) -> Iterator[Check]:
    for decision in ("INVALID", "BLOCK", "REVIEW"):
        held = [suspect for suspect in suspects if suspect.decision == decision]
        yield from (Check("critical_regression", one.decision, one.reason) for one in held[:5])
        if rest := [suspect.id for suspect in held[5:]]:
            reason = f"More critical cases regressed: {listed(rest)}."
            yield Check("critical_regression", held[0].decision, reason)

    unpaired = pairing.new + pairing.changed
    if failing := [case.id for case in unpaired if case.critical and _failed(case.graded)]:
        reason = f"New or changed critical cases fail: {listed(failing)}."
        yield Check("new_critical_failure", "BLOCK", reason)

    held_ids = {suspect.id for suspect in suspects if suspect.decision == "BLOCK"}
    standing, novel = [], []
    for before, after in pairing:
        if not after.critical or not _failed(after.graded) or after.id in held_ids:
            continue
        shown, seen = before.graded.failures, after.graded.failures
        if after.id in known:
            shown.update(known[after.id].failures)
        if trials := fresh.get(after.id):
            seen |= trials.candidate.failures
            shown |= trials.baseline.failures if trials.baseline else set()
        if after.id not in known and before.graded.outcome != "pass":
            standing.append(after.id)
        elif shown and (classes := seen - shown):
            novel.append(f"{after.id} ({', '.join(sorted(classes))})")
    if standing:
        reason = (
            f"Critical cases fail here and did not pass in the baseline either: {listed(standing)}."
        )
        yield Check("standing_critical_failure", "REVIEW", reason).advising(hint("approve_cases"))
    if novel:
        reason = f"Critical cases fail in a way that the baseline never showed: {listed(novel)}."
        yield Check("new_failure_class", "REVIEW", reason)
    if known:
        held_ids = {suspect.id for suspect in suspects if suspect.decision != "PASS"}
        yield from _cumulative_drops(
            [one for one in pairing.after if one.id not in held_ids], fresh, known
        )


def _cumulative_drops(
    cases: Sequence[CaseResult], fresh: Mapping[str, Reruns], known: Mapping[str, Known]
) -> Iterator[Check]:
    """Cumulative drops: each step between baselines may be within noise, while their sum is not."""
    approved = {id: one for id, one in known.items() if one.passed}
    worn = []
    for case in cases:
        if (was := approved.get(case.id)) and _failed(case.graded):
            now = _with_reruns(case, fresh)
            if _p(_passes(was), now) <= SINCE_APPROVAL / len(approved):
                move = f"from {was.passed} of {was.trials} to {sum(now):.0f} of {len(now)} trials"
                worn.append(f"{case.id} ({move})")
    if worn:
        reason = f"Critical cases pass less often than was approved: {listed(worn)}."
        # Not cumulative_regression, whose reasons are shown to those who may see no case.
        yield Check("critical_regression", "REVIEW", reason).advising(hint("approve"))


def _with_reruns(case: CaseResult, fresh: Mapping[str, Reruns]) -> tuple[float, ...]:
    return case.graded.passes + (fresh[case.id].candidate.passes if case.id in fresh else ())


def _passes(known: Known) -> tuple[float, ...]:
    return (1.0,) * known.passed + (0.0,) * (known.trials - known.passed)


def approve(results: Sequence[CaseResult], fresh: Mapping[str, Reruns]) -> dict[str, Known]:
    """What approving a run accepts: each critical case that failed, and how it did."""
    known = {}
    for case in results:
        if case.critical and _failed(case.graded):
            seen = [case.graded, *([fresh[case.id].candidate] if case.id in fresh else [])]
            classes = sorted({failure for graded in seen for failure in graded.failures})
            passes = _with_reruns(case, fresh)
            known[case.id] = Known(any(passes), classes, round(sum(passes)), len(passes))
    return known


def inherit(pairing: Pairing, known: Mapping[str, Known]) -> dict[str, Known]:
    """An approval lasts while its case is unchanged, and is flaky or has not yet been fixed."""
    return {
        case.id: _raised(known[case.id], case.graded.passes)
        for case in pairing.after
        if case.critical and case.id in known and (known[case.id].flaky or _failed(case.graded))
    }


def _raised(known: Known, now: tuple[float, ...]) -> Known:
    """The reference counts: reset after a clear gain, or if the approval has none."""
    if known.trials and not (now and _p(now, _passes(known)) <= SINCE_APPROVAL):
        return known
    return structs.replace(known, passed=round(sum(now)), trials=len(now))


def _failed(graded: Graded) -> bool:
    return not all(graded.passes)

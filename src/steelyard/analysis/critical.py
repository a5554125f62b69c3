"""Critical cases against a baseline: a suspect blocks unless fresh trials clear it."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from steelyard.analysis.comparison import Pairing
from steelyard.analysis.report import Known, Suspect
from steelyard.analysis.results import CaseResult, Graded
from steelyard.analysis.shuffle import p_worse
from steelyard.analysis.wording import listed, p_value
from steelyard.core.records import Decision
from steelyard.core.views import Check

FRESH_TRIALS = 10
BLOCK_BUDGET = 0.01
WORSE = 0.05


class Fresh(Struct, frozen=True):
    """A suspect's confirmation trials. The baseline has some only through `baseline_target`."""

    candidate: Graded
    baseline: Graded | None = None


def settle(
    pairing: Pairing, fresh: Mapping[str, Fresh], known: Mapping[str, Known]
) -> list[Suspect]:
    suspects = pairing.suspects()
    verdicts = []
    for before, after in suspects:
        approved = after.id in known and known[after.id].flaky
        decision, why = _confirm(before.graded, fresh.get(after.id), approved, len(suspects))
        failure = f" ({after.graded.failure})" if after.graded.failure else ""
        verdicts.append(
            Suspect(after.id, decision, f"Critical case {after.id} regressed{failure}{why}.")
        )
    return verdicts


def _confirm(stored: Graded, fresh: Fresh | None, approved: bool, m: int) -> tuple[Decision, str]:
    if fresh is None:
        return "BLOCK", ""
    now = fresh.candidate.passes
    was = fresh.baseline.passes if fresh.baseline else stored.passes
    arms = [fresh.candidate, *([fresh.baseline] if fresh.baseline else [])]
    if not now or any(arm.outcome == "error" or len(arm.trials) < FRESH_TRIALS for arm in arms):
        return "BLOCK", ", and not all of its fresh trials could be judged"
    if not any(now):
        return "BLOCK", f", and failed all {len(now)} fresh trials"
    p = p_worse({(was, now): 1}, seed=0)
    seen = f", then passed {sum(now):.0f} of {len(now)} fresh trials"
    if fresh.baseline:
        seen += f" against the baseline's {sum(was):.0f} ({p_value(p)})"
        if p <= BLOCK_BUDGET / m:
            return "BLOCK", seen
    if p <= WORSE:
        return "REVIEW", f"{seen}, which is worse than the baseline"
    if any(len(arm.passes) < FRESH_TRIALS for arm in arms):
        return "REVIEW", f"{seen}, and a person must settle those with no verdict"
    if not any(was):
        return "REVIEW", f"{seen}, so baseline_target may not be what the baseline ran"
    if not all(was) or not all(stored.passes) or (approved and not fresh.baseline):
        return "PASS", f"{seen}: it is flaky on both sides"
    return "REVIEW", f"{seen}, but the baseline has never failed it"


def checks(
    pairing: Pairing,
    suspects: Sequence[Suspect],
    fresh: Mapping[str, Fresh],
    known: Mapping[str, Known],
) -> Iterator[Check]:
    for decision in ("BLOCK", "REVIEW"):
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
            " Fix them, or accept them with `steelyard baseline approve`."
        )
        yield Check("standing_critical_failure", "REVIEW", reason)
    if novel:
        reason = f"Critical cases fail in a way that the baseline never showed: {listed(novel)}."
        yield Check("new_failure_class", "REVIEW", reason)


def approve(results: Sequence[CaseResult], fresh: Mapping[str, Fresh]) -> dict[str, Known]:
    """What approving a run accepts: each critical case that failed, and how it did."""
    known = {}
    for case in results:
        if case.critical and _failed(case.graded):
            seen = [case.graded, *([fresh[case.id].candidate] if case.id in fresh else [])]
            classes = sorted({failure for graded in seen for failure in graded.failures})
            known[case.id] = Known(any(any(graded.passes) for graded in seen), classes)
    return known


def inherit(pairing: Pairing, known: Mapping[str, Known]) -> dict[str, Known]:
    """An approval lasts while its case is unchanged, and is flaky or has not yet been fixed."""
    return {
        case.id: known[case.id]
        for case in pairing.after
        if case.critical and case.id in known and (known[case.id].flaky or _failed(case.graded))
    }


def _failed(graded: Graded) -> bool:
    return not all(graded.passes)

"""Passes that an edited evaluator gives, and that its old form may not have given.

Judging the baseline again cannot show them, if the baseline never did what the old form forbade.
Old code is neither stored nor run, so an output that only the new code has judged needs a person.
"""

from collections.abc import Iterator, Sequence

from msgspec import structs

from steelyard.analysis.gate import weakening
from steelyard.analysis.gate.comparison import Pairing
from steelyard.analysis.gate.weakening import successors
from steelyard.analysis.results import CaseResult
from steelyard.analysis.wording import counted, listed
from steelyard.core.hints import hint
from steelyard.core.policy import Policy
from steelyard.core.records import Outcome, Rule
from steelyard.core.views import Check
from steelyard.engine import criteria
from steelyard.engine.baselines import rubrics, sides
from steelyard.store.db.database import Database
from steelyard.store.runs import evidence, runs
from steelyard.store.runs.evidence import Arm
from steelyard.store.runs.runs import StoredRun

Doubts = list[tuple[CaseResult, CaseResult, list[int]]]
"""Cases on both sides, each with the numbers of some of this run's trials."""


def checks(
    db: Database, run: StoredRun, baseline: StoredRun, pairing: Pairing, policy: Policy
) -> Iterator[Check]:
    """`baseline` has its manifest as it ended, and `pairing` has its cases as they were scored."""
    old, new = baseline.manifest, run.manifest
    worded = {after: rule for after, rule, _ in rubrics.edited(new, old)}
    for before, after in successors(old.evaluators, new.evaluators).items():
        was, now = old.evaluators[before], new.evaluators[after]
        if not weakening.counts(was, policy) or was.required > now.required:
            continue
        if not (edits := criteria.edited(old, before, new, after)):
            continue
        # A case that was failing hides no loss, unless its gain makes up for another's.
        any_worse = any((b.graded.share or 0) < (a.graded.share or 0) for a, b in pairing)
        cases = [
            (a, b) for a, b in pairing if any_worse or b.critical or "pass" in _outcomes(a, before)
        ]
        positions = [case.position for _, case in cases]
        if after in worded:  # it reads only first trials, and `rubrics` allows for its noise
            then = [own[:1] for own in _judged(db, run, positions, worded[after])]
        else:
            then = _by_old_form(db, run, baseline, before, after, positions)
        failed, unjudged = 0, Doubts()
        for (a, b), old_outcomes in zip(cases, then, strict=True):
            today = _outcomes(b, after)[: 1 if after in worded else None]
            passed = [n for n, outcome in enumerate(today) if outcome == "pass"]
            known = dict(enumerate(old_outcomes))
            if after not in worded and (any_worse or set(_outcomes(a, before)) == {"pass"}):
                failed += sum(known.get(n) == "fail" for n in passed)
            if trials := [n for n in passed if known.get(n) not in ("pass", "fail")]:
                unjudged.append((a, b, trials))
        if failed:
            outputs = counted(failed, "output")
            said = f'"{now.name}" passes {outputs} that it failed before it was edited'
            yield from weakening.check([said])
        elif number := _new_outputs(db, run, baseline, unjudged):
            what = listed(["its code" if one == "code" else one for one in edits])
            reason = (
                f'The evaluator "{now.name}" may have been loosened by an edit to {what}. It passes'
                f" {counted(number, 'new output')} with no verdict from before that edit."
            )
            yield Check(weakening.GATE_WEAKENED, "REVIEW", reason).advising(hint("approve"))


def _outcomes(case: CaseResult, index: int) -> list[Outcome]:
    return [trial.grades[index].outcome for trial in case.graded.trials]


def _judged(
    db: Database, run: StoredRun, positions: Sequence[int], rule: Rule
) -> list[list[Outcome]]:
    alone = [structs.replace(rule, required=True)]
    return [_outcomes(case, 0) for case in sides.results(db, run, positions, alone)]


def _by_old_form(
    db: Database,
    run: StoredRun,
    baseline: StoredRun,
    before: int,
    after: int,
    positions: Sequence[int],
) -> list[list[Outcome]]:
    """A built-in check is run again as it was. A re-grade may have the verdicts of its source."""
    was = baseline.manifest.evaluators[before]
    origin = run.manifest.regraded_from
    if origin and (info := next(runs.find(db, id=origin), None)) and not info.pruned:
        source = runs.load(db, info)
        place = successors(baseline.manifest.evaluators, source.manifest.evaluators).get(before)
        if place is not None and not criteria.edited(
            baseline.manifest, before, source.manifest, place
        ):
            return _judged(db, source, positions, source.manifest.evaluators[place])
    if was.key == run.manifest.evaluators[after].key:  # its version missed the edit
        return [[] for _ in positions]
    return _judged(db, run, positions, was)


def _new_outputs(db: Database, run: StoredRun, baseline: StoredRun, doubts: Doubts) -> int:
    """How many distinct answers among these trials the baseline never gave."""
    old = evidence.read(db, baseline, Arm.MAIN, [was.position for was, _, _ in doubts])
    new = evidence.read(db, run, Arm.MAIN, [now.position for _, now, _ in doubts])
    number = 0
    for was, now, (_, _, trials) in zip(old, new, doubts, strict=True):
        bodies = (body for trial, body in now.outputs if trial in trials)
        number += len(
            {sides.answer(evidence.decode_output(b)) for b in bodies} - sides.answers(was)
        )
    return number

"""The runs that took a verdict by carry-over. They have no item of their own to be found by."""

from collections.abc import Sequence
from functools import cache

from steelyard.core.records import Counted, Rule, Settlement
from steelyard.store.datasets import case_positions
from steelyard.store.db.database import Database
from steelyard.store.reviews import settlements
from steelyard.store.runs import runs
from steelyard.store.runs.evidence import Arm
from steelyard.store.runs.runs import RunInfo


def resting_on_earlier(db: Database, settled: Settlement) -> list[str]:
    """Every run whose decision counts a verdict that this one revises, oldest first.

    The output may be the run's own, a re-run's or its baseline's.
    """
    subject = settled.subject
    if not subject or all(_same(one, settled) for one in settlements.about(db, subject)):
        return []

    @cache
    def is_revised(counted: Counted) -> bool:
        was = settlements.latest(db, subject, counted.reviewers, counted.upto)
        return counted.reviewers <= settled.reviewers and not (was is None or _same(was, settled))

    def took(info: RunInfo, rules: Sequence[Rule], counted: Counted, arms: Sequence[Arm]) -> bool:
        if info.pruned or not (found := case_positions.find(db, info.snapshot, [settled.case])):
            return False
        run, cases = runs.load(db, info).counting(counted), [(found[settled.case][0], settled.case)]
        applied = (
            own for arm in arms for _, own in settlements.applying(db, run, rules, arm, cases)
        )
        return any(one.subject == subject for own in applied for one in own.values())

    resting = []
    for info in runs.find(db):
        brief = info.brief
        if (
            info.pruned
            or info.foreign
            or not (brief and brief.reviews and is_revised(brief.reviews))
        ):
            continue
        rules = [r for r in runs.manifest(db, info).evaluators if r.version == settled.version]
        baseline = next(runs.find(db, id=brief.baseline), None) if brief.baseline else None
        if rules and (
            took(info, rules, brief.reviews, [Arm.MAIN, Arm.CONFIRM, Arm.CONFIRM_BASELINE])
            or (baseline and took(baseline, rules, brief.reviews, [Arm.MAIN]))
        ):
            resting.append(info.id)
    return resting[::-1]


def _same(one: Settlement, other: Settlement) -> bool:
    return (one.outcome, one.score, one.failure) == (other.outcome, other.score, other.failure)

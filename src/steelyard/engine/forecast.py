"""The dry run: counting the calls to come, by the runner's own account of what is missing."""

from collections.abc import Iterable

from msgspec import Struct

from steelyard.analysis.critical import FRESH_TRIALS
from steelyard.analysis.repeats import least_repeats, most_repeats
from steelyard.analysis.results import CaseResult
from steelyard.core.plugins import Target
from steelyard.engine import sides
from steelyard.engine.execution import Order
from steelyard.engine.judging import Grader
from steelyard.engine.runner import Work, slots
from steelyard.store.database import Database


class Calls(Struct, frozen=True):
    least: int = 0
    most: int = 0

    def __add__(self, other: "Calls") -> "Calls":
        return Calls(self.least + other.least, self.most + other.most)


class Forecast(Struct, frozen=True, kw_only=True):
    """Paid calls, retries aside. Early stopping and replays can bring a run under `least`."""

    cases: int
    target: Calls
    evaluators: Calls
    health: Calls
    baseline: Calls
    """Judging the baseline's outputs with evaluators that changed."""
    drift_check: Calls
    """Judging them with unchanged ones, which happens only if the score moves beyond noise."""
    confirmation: Calls
    """Fresh trials, for as many critical cases as could regress."""
    total: Calls


def forecast(db: Database, order: Order) -> Forecast:
    run, baseline, kit = order.run, order.baseline, order.kit
    assert kit and kit.target
    target, evaluators = _count(db, order.work(run.positions))
    tests = [(one, len(one.evaluator.health)) for one in kit.graders]
    health = sum((_afresh(one, critical=False, outputs=n) for one, n in tests), Calls())
    regrade = recheck = confirmation = Calls()
    if baseline:
        both = sides.Sides(db, run, sides.results(db, run, run.positions), baseline)
        changed = kit.graders_for(kit.rules, baseline.manifest.evaluators)
        regrade = _count(db, Work(baseline, both.shared, changed))[1]
        unchanged = kit.graders_for(sides.recheck_rules(run, baseline), kit.rules)
        recheck = Calls(0, _count(db, Work(baseline, both.shared, unchanged))[1].most)
        if order.policy.confirm and isinstance(kit.target.plugin, Target):
            arms = 2 if kit.baseline_target else 1
            trials = arms * FRESH_TRIALS * _could_regress(both.as_scored.before)
            judged = sum(_afresh(one, critical=True, outputs=trials).most for one in kit.graders)
            confirmation = Calls(0, trials + judged)
    return Forecast(
        cases=len(run.positions),
        target=target,
        evaluators=evaluators,
        health=health,
        baseline=regrade,
        drift_check=recheck,
        confirmation=confirmation,
        total=target + evaluators + health + regrade + recheck + confirmation,
    )


def _count(db: Database, work: Work) -> tuple[Calls, Calls]:
    """The target's calls, and the evaluators'."""
    live, paid = isinstance(work.target, Target), [g for g in work.graders if g.evaluator.paid]
    answers = least = most = 0
    for slot in slots(db, work) if live or paid else ():
        if slot.output.fault if slot.output else not live:
            continue
        answers += slot.output is None
        for grader in paid:
            turns, marks = grader.opening(slot.case.critical, slot.marks)
            if turns:
                calls = grader.evaluator.calls()
                least += len(turns) * calls
                most += _afresh(grader, slot.case.critical, 1).most - len(marks) * calls
    return Calls(answers, answers), Calls(least, most)


def _afresh(grader: Grader, critical: bool, outputs: int) -> Calls:
    each = outputs * grader.rule.voices * grader.evaluator.calls() * grader.evaluator.paid
    rule = grader.rule
    return Calls(each * least_repeats(rule, critical), each * most_repeats(rule, critical))


def _could_regress(before: Iterable[CaseResult]) -> int:
    return sum(result.critical for result in before)

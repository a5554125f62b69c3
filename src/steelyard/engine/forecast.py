"""The dry run: counts the calls that a run would make, with the runner's own logic."""

from msgspec import Struct

from steelyard.analysis.gate import critical
from steelyard.analysis.gate import trials as plan
from steelyard.analysis.gate.comparison import MOST_TRIALS
from steelyard.analysis.repeats import least_repeats, most_repeats
from steelyard.core.plugins import Target
from steelyard.engine import redeployment
from steelyard.engine.baselines import controls, rubrics, sides
from steelyard.engine.grader import Grader
from steelyard.engine.replays import Replays
from steelyard.engine.run_plan import RunPlan
from steelyard.engine.runner import Work, known_verdicts, slots
from steelyard.engine.trials import critical_cases, first_counts
from steelyard.store.db.database import Database


class Calls(Struct, frozen=True):
    least: int = 0
    most: int = 0

    def __add__(self, other: "Calls") -> "Calls":
        return Calls(self.least + other.least, self.most + other.most)


class Forecast(Struct, frozen=True, kw_only=True):
    """Paid calls, excluding retries. A race or early stopping can bring a run under `least`."""

    cases: int
    target: Calls
    """With `trials: auto`, from the first trials alone to all that could be added."""
    evaluators: Calls
    health: Calls
    baseline: Calls
    """Judging the baseline's outputs with evaluators that changed."""
    drift_check: Calls
    """Control outputs, and the baseline's under unchanged evaluators if they may have drifted."""
    confirmation: Calls
    """Re-runs: for as many cases as could regress, and on resuming, in case of a redeployment."""
    total: Calls
    variants: list[str] = []
    """Their names, if it has any. The calls are then those of all of them."""


def forecast(db: Database, run_plan: RunPlan) -> Forecast:
    run, baseline, prepared = run_plan.run, run_plan.baseline, run_plan.prepared
    assert prepared and prepared.target
    first = first_counts(db, run_plan, labelled=True)
    cache = Replays(db, run, prepared, on=True) if run_plan.experiment.cache else None
    target, evaluators = _count(db, run_plan.work(run.positions, first), cache)
    if first:
        calls, judged = _count(db, run_plan.work(run.positions, _most_trials(db, run_plan)), cache)
        target, evaluators = Calls(target.least, calls.most), Calls(evaluators.least, judged.most)
    tests = [(one, len(one.evaluator.health)) for one in prepared.graders]
    health = sum((_afresh(one, critical=False, outputs=n) for one, n in tests), Calls())
    regrade = recheck = confirmation = Calls()
    if baseline or run_plan.is_future_baseline:
        recheck = Calls(0, sum(map(controls.most_calls, prepared.graders)))
    if baseline:
        both = sides.PairedRuns(db, run, sides.results(db, run, run.positions), baseline)
        changed = prepared.graders_for(prepared.rules, baseline.manifest.evaluators)
        regrade = _count(db, Work(baseline, both.shared, changed))[1]
        unchanged = prepared.graders_for(sides.recheck_rules(run, baseline), prepared.rules)
        recheck += Calls(0, _count(db, Work(baseline, both.shared, unchanged))[1].most)
        for judge in rubrics.old_judges(prepared, run, baseline):
            each = (_afresh(judge, case.critical, 1).most for case in both.as_scored.after)
            recheck += Calls(0, sum(each))
        if run_plan.live_target:
            shared = both.as_scored.after
            criticals = sum(case.critical for case in shared)
            confirmation = _reruns(run_plan, criticals, len(shared), _most_requests(db, run_plan))
    if run_plan.ask_again and (judges := redeployment.graders(run_plan)):
        asked, calls_each = len(run_plan.ask_again), (_afresh(g, True, 1).most for g in judges)
        most = (1 + redeployment.RERUNS) * (_most_requests(db, run_plan) + sum(calls_each))
        confirmation += Calls(0 if run_plan.watched else asked, asked * most)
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


def _count(db: Database, work: Work, cache: Replays | None = None) -> tuple[Calls, Calls]:
    """The target's calls, and the evaluators'."""
    live, paid = isinstance(work.target, Target), [g for g in work.graders if g.evaluator.paid]
    answers, least, most = Calls(), 0, 0
    for slot in slots(db, work) if live or paid else ():
        if slot.output.fault if slot.output else not live:
            continue
        output = slot.output
        if output is None and isinstance(work.target, Target):
            answer = cache and cache.answer(work.target, slot.case, slot.place)
            if not (output := answer.output if answer else None):
                answers += Calls(*work.target.calls(slot.case.input))
        for grader in paid:
            known = known_verdicts(cache, grader, slot, output) if cache and output else None
            if known and known.judgments:
                continue
            turns, marks = grader.opening(slot.case.critical, slot.marks)
            if turns:
                calls = grader.evaluator.calls()
                # A new output may be one that the cache has judgments of.
                least += 0 if cache and not (output or slot.case.critical) else len(turns) * calls
                most += _afresh(grader, slot.case.critical, 1).most - len(marks) * calls
    return answers, Calls(least, most)


def _afresh(grader: Grader, critical: bool, outputs: int) -> Calls:
    each = outputs * grader.rule.voices * grader.evaluator.calls() * grader.evaluator.paid
    rule = grader.rule
    return Calls(each * least_repeats(rule, critical), each * most_repeats(rule, critical))


def _most_trials(db: Database, run_plan: RunPlan) -> dict[int, int]:
    cases = critical_cases(db, run_plan)
    counts = plan.baseline_step(cases) if run_plan.is_future_baseline else dict.fromkeys(cases, 1)
    return {at: max(number, MOST_TRIALS * bool(run_plan.baseline)) for at, number in counts.items()}


def _most_requests(db: Database, run_plan: RunPlan) -> int:
    """For one answer of the target."""
    work = run_plan.work(run_plan.run.positions)
    if not isinstance(target := work.target, Target) or type(target).calls is Target.calls:
        return 1
    return max(target.calls(slot.case.input)[1] for slot in slots(db, work))


def _reruns(run_plan: RunPlan, criticals: int, shared: int, requests: int) -> Calls:
    prepared = run_plan.prepared
    assert prepared
    each = critical.MOST_RERUNS if run_plan.adds_trials else critical.RERUNS
    outputs = {
        True: criticals * each * run_plan.policy.confirm * (2 if prepared.baseline_target else 1),
        False: (shared - criticals) * plan.RERUNS[-1] * run_plan.adds_trials,
    }
    judged = (_afresh(one, kind, n).most for one in prepared.graders for kind, n in outputs.items())
    return Calls(0, requests * sum(outputs.values()) + sum(judged))

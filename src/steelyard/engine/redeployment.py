"""On resuming, asking the application again whether it is still the one that answered.

Nothing in a manifest shows that a service was redeployed, unless the target declares a `version`.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from random import Random

from steelyard.analysis.gate.comparison import BASELINE_TRIALS, Pairing
from steelyard.analysis.gate.regression import EPSILON
from steelyard.analysis.gate.weakening import REAL_CHANGE
from steelyard.analysis.results import CaseResult, Grading
from steelyard.analysis.stats.shuffle import p_binomial
from steelyard.analysis.wording import counted, listed
from steelyard.core.errors import Stop
from steelyard.core.records import SELF_CONTAINED, Manifest, Outcome
from steelyard.engine.baselines import controls, sides
from steelyard.engine.grader import Grader
from steelyard.engine.run_plan import RunPlan
from steelyard.engine.runner import Runner, Work
from steelyard.store.datasets.cases import all_heads
from steelyard.store.db.database import Database
from steelyard.store.runs import evidence
from steelyard.store.runs.evidence import Arm
from steelyard.store.runs.runs import StoredRun

SAMPLE, RERUNS = 60, 10
"""In a steady application, sixty cases find a change that breaks one in twenty 95% of the time."""
BEYOND_LUCK = 3
"""In a flaky application, a hard case or two may have passed only by luck."""
MOST_WATCHED = 1000
RECENT = timedelta(minutes=10)
"""A run that is resumed so soon after it began has lasted no longer than many an unbroken one."""


def plan(
    db: Database, run: StoredRun, now: Manifest | None, *, crashed: bool
) -> tuple[list[int], list[int]]:
    """The cases to ask again, and those whose first answers show whether there is any need to.

    The first are the critical ones that have an output, and some of the others. There are second
    ones after a recent crash, which should repeat no call, if enough cases are left to be a sample.
    """
    target, random = run.manifest.target, Random(run.manifest.seed)
    is_recent = datetime.now(UTC) - datetime.fromisoformat(run.info.created) < RECENT
    if target.recorded or target.version or _is_unchanged(run.manifest, now):
        return [], []
    if target.type == "chat" and is_recent:
        return [], []
    done = list(evidence.positions_in(db, run.info, Arm.MAIN))
    heads = all_heads(db, [run.members[at] for at in done])
    critical = [at for at, head in zip(done, heads, strict=True) if head.critical]
    again = sorted({*critical, *random.sample(done, min(SAMPLE, len(done)))})
    left = sorted(set(run.positions).difference(done))
    if not (crashed and is_recent and len(left) >= min(SAMPLE, len(run.positions) / 4)):
        return again, []
    return again, sorted(random.sample(left, min(MOST_WATCHED, len(left))))


def _is_unchanged(then: Manifest, now: Manifest | None) -> bool:
    """Whether the target is self-contained, and reads the same. There is no `now` on a server."""
    was = then.facts.get(SELF_CONTAINED)
    if was is None or now is None:
        return was == {}
    has = now.facts.get(SELF_CONTAINED)
    return has is not None and all(has.get(name) == hash for name, hash in was.items())


def graders(run_plan: RunPlan) -> list[Grader]:
    every = run_plan.prepared.graders if run_plan.prepared else ()
    return [one for one in every if one.rule.required and one.evaluator.queue != "waiting"]


async def check(
    db: Database,
    run_plan: RunPlan,
    runner: Runner,
    results: Sequence[CaseResult],
    pairing: Pairing | None,
) -> None:
    """Raises `Stop` if it no longer passes a case that it passed, or clearly fails more."""
    if not (run_plan.ask_again and run_plan.live_target and graders(run_plan)):
        return
    wanted, rules = set(run_plan.ask_again), [one.rule for one in graders(run_plan)]
    earlier = [one for one in results if one.position in wanted]
    if run_plan.watched and not _did_worse(run_plan, results, earlier, pairing):
        earlier = [one for one in earlier if one.critical]
    positions = [one.position for one in earlier]
    was = {one.position: one for one in sides.results(db, run_plan.run, positions, rules)}
    now = await _ask(db, run_plan, runner, was)
    moves = [(was[at].graded.trials[0].outcome, outcome) for at, outcome in now.items()]
    lost, gained = moves.count(("pass", "fail")), moves.count(("fail", "pass"))
    passed = {at: case for at, case in was.items() if case.graded.outcome == "pass"}
    failing = {at: case for at, case in passed.items() if now[at] in ("fail", "pending")}
    is_clear = lost > gained and p_binomial(lost, gained) <= REAL_CHANGE
    is_flaky, doubted = bool(gained), len(failing)
    for _ in range(0 if is_clear else RERUNS):
        again = await _ask(db, run_plan, runner, failing) if failing else {}
        failing = {at: case for at, case in failing.items() if again[at] != "pass"}
    is_flaky = is_flaky or len(failing) < doubted
    if failing and (is_clear or not is_flaky or _is_beyond_luck(failing, pairing)):
        raise Stop(
            "The application has changed since this run began: asked again, it no longer passes"
            f" {counted(len(failing), 'case')}"
            f" ({listed([case.id for case in failing.values()])}). Start a new run, and do not"
            " resume this one."
        )
    if moves.count(("pass", "error")) > min(run_plan.policy.errors, 0.5) * len(moves):
        raise Stop("The application was asked again, and not all its answers could be judged.")


def _is_beyond_luck(failing: dict[int, CaseResult], pairing: Pairing | None) -> bool:
    """There are several, or one is critical, or one has passed often enough to be steady."""
    passes = {at: len(case.graded.passes) for at, case in failing.items()}
    for was, now in pairing or ():
        if now.position in passes and was.graded.outcome == "pass":
            passes[now.position] += len(was.graded.passes)
    is_steady = max(passes.values()) > BASELINE_TRIALS
    return is_steady or len(failing) >= BEYOND_LUCK or any(c.critical for c in failing.values())


def _did_worse(
    run_plan: RunPlan,
    results: Sequence[CaseResult],
    earlier: Sequence[CaseResult],
    pairing: Pairing | None,
) -> bool:
    """Whether the cases that today's application answered give any sign of a change."""
    watched, policy = set(run_plan.watched), run_plan.policy
    if pairing:
        return any(
            now.position in watched and now.graded.share == 0 and bool(was.graded.share)
            for was, now in pairing
        )
    if policy.pass_rate is None and policy.score is None:
        return False  # a case that fails blocks the run anyway
    later = [one for one in results if one.position in watched]
    return sides.mean_score(later)[0] < sides.mean_score(earlier)[0] - EPSILON


async def _ask(
    db: Database, run_plan: RunPlan, runner: Runner, cases: dict[int, CaseResult]
) -> dict[int, Outcome]:
    """One more output of each, which counts in no metric. The same answer is not judged again."""
    run, positions, judges = run_plan.run, sorted(cases), graders(run_plan)
    trials = controls.next_trials(db, run)
    only = {at: (trials[at],) for at in positions}
    calling = Work(run, positions, (), run_plan.live_target, arm=Arm.CONTROL, only=only)
    await runner.fill(calling, silent=True)
    found: dict[int, Outcome] = {}
    first, again = (evidence.read(db, run, arm, positions) for arm in (Arm.MAIN, Arm.CONTROL))
    for old, new in zip(first, again, strict=True):
        body = dict(new.outputs).get(trials[at := new.position])
        if body and {sides.answer(evidence.decode_output(body))} == sides.answers(old, 1):
            found[at] = cases[at].graded.trials[0].outcome
    differing = [at for at in positions if at not in found]
    await runner.fill(Work(run, differing, judges, arm=Arm.CONTROL, only=only), silent=True)
    grading = Grading([one.rule for one in judges], 1)
    for stored in evidence.read(db, run, Arm.CONTROL, differing):
        marks = evidence.marks_by_trial(stored.judgments).get(trials[at := stored.position], ())
        found[at] = grading.case(cases[at].critical, ((0, marks),)).outcome
    return found

"""From a stored run to its decision: fill it, bring the baseline up to date, confirm, and rule.

Each step asks the runner for what is missing. With no kit nothing is called, and the same steps
decide again from what is stored.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from msgspec import Struct, structs

from steelyard.analysis import regression
from steelyard.analysis.attribution import moved, reproduced, witnesses
from steelyard.analysis.comparison import Pairing, compare
from steelyard.analysis.critical import FRESH_TRIALS
from steelyard.analysis.report import Report
from steelyard.analysis.results import CaseResult
from steelyard.analysis.wording import counted
from steelyard.core.errors import Stop
from steelyard.core.plugins import Conclusion, Target
from steelyard.core.policy import Policy
from steelyard.core.records import Counted, Rule
from steelyard.core.views import Check
from steelyard.engine import health, learned
from steelyard.engine import sides as stored
from steelyard.engine.conclusion import Baseline, Findings, conclude
from steelyard.engine.early import Schedule
from steelyard.engine.host import Handover
from steelyard.engine.kit import Kit
from steelyard.engine.progress import Progress, Silent
from steelyard.engine.runner import Runner, Work
from steelyard.engine.sides import Sides
from steelyard.spec.experiment import Experiment
from steelyard.store import evidence, settlements
from steelyard.store.database import Busy, Database
from steelyard.store.evidence import Arm
from steelyard.store.runs import StoredRun
from steelyard.store.writer import Writer

LEAST_WAVE = 16
CASES = "Cases"
INTERRUPTED = "The run was interrupted."


class Order(Struct, kw_only=True):
    """What an execution is to do."""

    run: StoredRun
    baseline: StoredRun | None
    experiment: Experiment
    policy: Policy
    kit: Kit | None
    own: bool
    """The decision ends the run. Otherwise it is one more beside it, and the run is left as is."""
    notes: list[str] = []
    checks: list[Check] = []
    """What stands whatever the policy, such as why the run stopped."""
    reading: Conclusion | None = None
    """The scenario's conclusion, where it was drawn on another machine."""
    examined: bool = False
    """The health tests have been passed, and are among the notes."""
    filled: bool = False
    """Shards have done the run's own trials."""
    since: int | None = None
    """As in `Work`. An order that changes hands is still one try, and not a resumption."""

    @property
    def stops_early(self) -> bool:
        return bool(self.baseline and self.experiment.early_stop and self.policy.tolerance)

    def work(self, positions: Sequence[int]) -> Work:
        """The run's own trials of these cases."""
        assert self.kit
        target = self.kit.target.plugin if self.kit.target else None
        fixed = isinstance(target, Target) or (target and self.experiment.trials)
        trials = self.run.manifest.trials if fixed else None
        return Work(self.run, positions, self.kit.graders, target, trials, since=self.since)


class Execution:
    def __init__(self, db: Database, order: Order, progress: Progress | None = None) -> None:
        order = _with_settlements(db, order)
        self._db, self._order, self._progress = db, order, progress or Silent()
        self._runner: Runner | None = None
        self._found = Findings(
            positions=order.run.positions,
            notes=list(order.notes),
            checks=list(order.checks),
            reading=order.reading,
        )
        self.report: Report | None = None
        """Set once decided, which a cancelled one is too: as INVALID, ready to resume."""

    @property
    def counted(self) -> Sequence[int]:
        """The positions of the cases that the decision rests on."""
        return self._found.positions

    async def execute(self) -> Report:
        try:
            async with self._calling():
                await self._gather()
        except Handover:
            raise
        except Stop as stop:
            return await self.halt(stopped_by(stop))
        except asyncio.CancelledError:
            await self.halt(INTERRUPTED)
            raise
        return self._conclude()

    async def examine(self) -> list[str]:
        """Only the health tests, ahead of the shards."""
        async with self._calling():
            return await self._examine()

    async def fill(self, positions: Sequence[int]) -> None:
        """Only the trials of some cases: a shard."""
        async with self._calling():
            await self._run_cases(positions)

    async def halt(self, reason: str) -> Report:
        """End the run as INVALID, with what is stored."""
        self._found.checks.append(Check("stopped", "INVALID", reason))
        await self._gather()  # with no runner, this only reads what was stored
        return self._conclude()

    def _conclude(self) -> Report:
        order = self._order
        if order.run.manifest.reviews:
            self._found.notes += _settled(self._found.results)
        self.report = conclude(
            self._db, order.run, order.experiment, order.policy, order.kit, self._found, order.own
        )
        return self.report

    @asynccontextmanager
    async def _calling(self) -> AsyncIterator[None]:
        kit = self._order.kit
        try:
            async with Writer(self._db.location) as writer:
                self._runner = self._start(kit, writer) if kit else None
                yield
        finally:
            self._runner = None
            if kit:
                await kit.host.aclose()

    async def _examine(self) -> list[str]:
        order = self._order
        if self._runner and order.kit and order.own and not order.examined:
            return await health.examine(self._runner, order.kit.graders)
        return []

    def _start(self, kit: Kit, writer: Writer) -> Runner:
        kit.host.requests, kit.host.cost = evidence.spent(self._db, self._order.run.info)
        return Runner(
            self._db,
            writer,
            kit.host,
            payer=self._order.run.info.key,
            concurrency=self._order.experiment.concurrency,
            cache=self._order.experiment.cache,
            advance=self._progress.advance,
            called=learned.Learned(kit, self._order.run.info, writer).note,
        )

    async def _gather(self) -> None:
        order, found = self._order, self._found
        run, baseline = order.run, order.baseline
        found.notes += await self._examine()
        if self._runner and not order.filled:  # a halt keeps the count that it had reached
            self._progress.begin(CASES, len(run.positions))
        if baseline and order.stops_early:
            schedule = await self._run_until_settled(baseline)
            found.settled, found.unchecked = schedule.settled, schedule.unchecked()
            found.positions = schedule.counted()
        else:
            await self._run_cases(run.positions)
        found.results = stored.results(self._db, run, found.positions)
        if not baseline:
            return
        found.baseline = await self._baseline(baseline)
        if found.settled and found.baseline.attribution and found.baseline.attribution.silent_drift:
            # What settled it was measured against judgments that no longer hold.
            await self._run_cases(run.positions)
            found.settled, found.unchecked, found.positions = None, (), run.positions
            found.results = stored.results(self._db, run, found.positions)
            found.baseline = await self._baseline(baseline)
        if found.settled != "BLOCK":  # no fresh trial could lift that
            await self._confirm(found.baseline.pairing)

    async def _run_cases(self, positions: Sequence[int]) -> None:
        if self._runner and self._order.own and not self._order.filled:
            await self._runner.fill(self._order.work(positions))

    async def _run_until_settled(self, baseline: StoredRun) -> Schedule:
        order = self._order
        rules, schedule = (
            order.run.manifest.evaluators,
            Schedule(self._db, order.run, baseline, order.policy),
        )

        async def paired(
            cases: Sequence[int], partner: dict[int, int]
        ) -> "zip[tuple[CaseResult, CaseResult]]":
            partners = [partner[position] for position in cases]
            await self._regrade(baseline, partners, rules)
            before = stored.results(self._db, baseline, partners, rules)
            return zip(before, stored.results(self._db, order.run, cases), strict=True)

        await self._run_cases(schedule.always)
        schedule.charge(await paired(list(schedule.critical), schedule.critical))
        size = max(LEAST_WAVE, order.experiment.concurrency)
        while not schedule.settled and (wave := schedule.next(size)):
            await self._run_cases(wave)
            schedule.consume(await paired(wave, schedule.partner))
            size = max(size, schedule.consumed // 16)  # few waves, and little overshoot
        return schedule

    async def _baseline(self, baseline: StoredRun) -> Baseline:
        """The baseline under today's evaluators, judged again if they changed or may have."""
        run, found = self._order.run, self._found
        sides, rules = Sides(self._db, run, found.results, baseline), run.manifest.evaluators
        await self._regrade(baseline, sides.shared, rules, "Baseline")
        pairing = sides.under(rules)
        kit = self._order.kit if self._order.own else None
        known_of = learned.on_record(self._db, run.info, kit) if kit else {}
        swapped = sides.swapped_models(known_of.get("models", run.manifest.models))
        attribution, changed = sides.attribution(pairing), sides.changed_evaluators
        known = Baseline(baseline, rules, pairing, attribution, changed, False, swapped, 0.0)

        again = stored.recheck_rules(run, baseline)
        doubted = again != rules and self._is_whole(found.results)
        doubted = doubted and (bool(swapped) or self._moved(sides, pairing))
        if doubted and not await self._cleared(baseline, pairing, again):
            return await self._check_for_drift(sides, known, again)
        return known

    async def _check_for_drift(self, sides: Sides, known: Baseline, again: list[Rule]) -> Baseline:
        """Judge the baseline's outputs once more. If the verdicts moved, the new ones count."""
        await self._regrade(known.run, sides.shared, again, "Baseline, judged again")
        pairing, rechecked = known.pairing, sides.under(again)
        was, now = (sum(bool(r.graded.scores) for r in p.before) for p in (pairing, rechecked))
        grades = (g for r in rechecked.before for t in r.graded.trials for g in t.grades)
        if now < 0.9 * was or any(grade.unfinished for grade in grades):
            return structs.replace(known, drift_unchecked=True)
        attribution = sides.attribution(rechecked, as_known=pairing)
        known = structs.replace(known, attribution=attribution)
        if not (attribution and attribution.silent_drift):
            return known
        hidden = sides.obscured(pairing, rechecked)
        return structs.replace(known, rules=again, pairing=rechecked, obscured=hidden)

    async def _cleared(self, baseline: StoredRun, pairing: Pairing, again: list[Rule]) -> bool:
        """After an early BLOCK, a few outputs may clear the judge, and spare judging them all."""
        if self._found.settled != "BLOCK":
            return False
        cases = witnesses(pairing, self._order.run.manifest.seed)
        positions = [before.position for before, _ in cases]
        await self._regrade(baseline, positions, again)
        return reproduced(cases, stored.results(self._db, baseline, positions, again))

    def _moved(self, sides: Sides, pairing: Pairing) -> bool:
        """Whether the target is about to be blamed, by the attribution or by the gate."""
        seed, tolerance = self._order.run.manifest.seed, self._order.policy.tolerance
        if self._found.settled == "BLOCK" or moved(sides.triples(pairing), 1, 2, seed):
            return True
        scaled = pairing.scaled
        moves = compare(
            pairing, baseline="", label=None, scaled=scaled, tolerance=tolerance, seed=seed
        )
        return any(
            check.decision == "BLOCK" for check in regression.checks(moves, tolerance, scaled)
        )

    async def _regrade(
        self, baseline: StoredRun, positions: Sequence[int], rules: list[Rule], what: str = ""
    ) -> None:
        kit, since = self._order.kit, self._order.since
        if not (self._runner and kit):
            return
        if graders := kit.graders_for(rules, baseline.manifest.evaluators):
            if what:
                self._progress.begin(what, len(positions))
            # Two runs against one baseline would otherwise both pay for the same judgments.
            while True:
                with suppress(Busy), self._db.lock(baseline.info.id, wait=False):
                    await self._runner.fill(Work(baseline, positions, graders, since=since))
                    return
                await asyncio.sleep(0.1)

    async def _confirm(self, pairing: Pairing) -> None:
        order, kit = self._order, self._order.kit
        if not (self._runner and kit and kit.target and order.policy.confirm):
            return
        suspects = [after.position for _, after in pairing.suspects()]
        if (
            suspects
            and isinstance(kit.target.plugin, Target)
            and self._is_whole(self._found.results)
        ):
            for arm, part in (
                (Arm.CONFIRM, kit.target),
                (Arm.CONFIRM_BASELINE, kit.baseline_target),
            ):
                if part:
                    self._progress.begin("Confirming critical cases", len(suspects))
                    work = Work(order.run, suspects, kit.graders, part.plugin, FRESH_TRIALS, arm)
                    await self._runner.fill(structs.replace(work, since=order.since))

    def _is_whole(self, results: Sequence[CaseResult]) -> bool:
        """A run that will be INVALID leaves further calls to its resumption."""
        return bool(self._order.policy.errors) or all(r.graded.outcome != "error" for r in results)


def stopped_by(stop: Exception) -> str:
    return f"The run stopped. {stop}"


def _with_settlements(db: Database, order: Order) -> Order:
    """Both sides count the same verdicts: all so far, but no new one for an INVALID run."""
    upto, brief = settlements.count(db), order.run.info.brief
    if not order.own and brief and brief.decision == "INVALID":
        upto = brief.reviews.upto if brief.reviews else 0
    reviews = Counted(upto, order.policy.reviewers) if upto else None
    baseline = order.baseline.counting(reviews) if order.baseline else None
    return structs.replace(order, run=order.run.counting(reviews), baseline=baseline)


def _settled(results: Sequence[CaseResult]) -> list[str]:
    tally = Counter(result.graded for result in results)
    grades = [(g, n) for one, n in tally.items() for trial in one.trials for g in trial.grades]
    moves = [({g.judged.outcome, g.outcome}, n) for g, n in grades if g.judged]
    overturned = sum(n for move, n in moves if move == {"pass", "fail"})
    settled = counted(sum(n for _, n in moves), "grade")
    return [f"People's verdicts settle {settled}, and overturn {overturned:,}."] if moves else []

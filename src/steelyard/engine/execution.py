"""From a stored run to its decision: fill it, bring the baseline up to date, add trials, and rule.

Each step asks the runner for what is missing. Without prepared plugins nothing is called, and
the run is decided from what is stored.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from itertools import chain

from msgspec import structs

from steelyard.analysis.gate import trials as plan
from steelyard.analysis.gate.gate import Against
from steelyard.analysis.gate.trials import Planner
from steelyard.analysis.report import Report
from steelyard.analysis.results import CaseResult, first_trials
from steelyard.analysis.wording import counted
from steelyard.core.errors import Stop
from steelyard.core.records import Counted
from steelyard.core.views import Check
from steelyard.engine import health, redeployment, served_models
from steelyard.engine.baselines import controls, sides
from steelyard.engine.baselines.baseline import Baseline
from steelyard.engine.baselines.controls import Controls
from steelyard.engine.baselines.verify import Rejudging
from steelyard.engine.conclusion import Findings, conclude
from steelyard.engine.early_stop import Draw
from steelyard.engine.host import Handover
from steelyard.engine.late_tools import noting_late_tools
from steelyard.engine.prepared import PreparedExperiment
from steelyard.engine.progress import Progress, Silent
from steelyard.engine.replays import Replays
from steelyard.engine.run_plan import RunPlan
from steelyard.engine.runner import Runner
from steelyard.engine.trials import Sampler, critical_cases, first_counts, is_complete
from steelyard.store.db.database import Database
from steelyard.store.db.writer import Writer
from steelyard.store.reviews import settlements
from steelyard.store.runs import evidence
from steelyard.store.runs.evidence import Arm, Marked
from steelyard.store.runs.runs import StoredRun

LEAST_WAVE = 16
CASES = "Cases"
INTERRUPTED = "The run was interrupted."


class Execution:
    def __init__(self, db: Database, run_plan: RunPlan, progress: Progress | None = None) -> None:
        run_plan = _with_settlements(db, run_plan)
        if run_plan.since is None:  # a later step of this try must not pay for its errors again
            run_plan = structs.replace(run_plan, since=evidence.last_judgment(db))
        self._db, self._run_plan, self._progress = db, run_plan, progress or Silent()
        self._sampler: Sampler | None = None
        self._found = Findings(
            positions=run_plan.run.positions,
            notes=list(run_plan.notes),
            checks=[*run_plan.checks, *_as_variant(run_plan.run)],
        )
        self.report: Report | None = None
        """Set once decided, which a cancelled one is too: as INVALID, ready to resume."""

    @property
    def counted(self) -> Sequence[int]:
        """The positions of the cases that the decision rests on."""
        return self._found.positions

    async def execute(self) -> Report:
        if not (prepared := self._run_plan.prepared):
            await self._read()
            return self._conclude()
        runner = None
        try:
            async with self.calling(prepared) as runner:
                await self._gather(runner)
        except Handover:
            raise
        except Stop as stop:
            unavailable = runner and runner.caller.target_unavailable
            silent = unavailable and not evidence.positions_in(
                self._db, self._run_plan.run.info, Arm.MAIN
            )
            never = " The application never answered." if silent else ""
            return await self.halt(stopped_by(stop) + never)
        except asyncio.CancelledError:
            await self.halt(INTERRUPTED)
            raise
        return self._conclude()

    async def examine(self) -> list[str]:
        """Only the health tests, ahead of the shards."""
        assert self._run_plan.prepared
        async with self.calling(self._run_plan.prepared) as runner:
            return await self.health(runner)

    async def fill(self, positions: Sequence[int]) -> None:
        """Only the trials of some cases that need no look at the others: a shard."""
        db, run_plan = self._db, self._run_plan
        assert run_plan.prepared
        async with self.calling(run_plan.prepared) as runner:
            counts = first_counts(db, run_plan, labelled=True)
            await runner.fill(run_plan.work(positions, counts))
            if counts and run_plan.is_future_baseline:
                sampler = Sampler(db, run_plan, runner, Silent(), self._against)
                sampler.begin(positions, labelled=True)
                if sampler.varies({at: counts[at] for at in positions if counts[at] > 1}):
                    counts = plan.baseline_step(critical_cases(db, run_plan))
                    await runner.fill(run_plan.work(positions, counts), silent=True)

    async def halt(self, reason: str) -> Report:
        """End the run as INVALID, with what is stored."""
        self._found.checks.append(Check("stopped", "INVALID", reason))
        if self._sampler and self._sampler.adding:
            self._found.notes.append(
                f"It stopped while trials: auto was adding trials ({self._sampler.adding.lower()})."
                " To fix their number, set trials."
            )
        await self._read()
        return self._conclude()

    def _conclude(self) -> Report:
        run_plan, found = self._run_plan, self._found
        if run_plan.run.manifest.reviews:
            found.notes += _settled(found.results)
        if run_plan.trials:
            found.deterministic, found.why_trials = (
                run_plan.trials.deterministic,
                run_plan.trials.reasons,
            )
        elif self._sampler and (planner := self._sampler.planner):
            found.deterministic, found.why_trials = planner.deterministic, planner.reasons
        self.report = conclude(self._db, run_plan, found)
        return self.report

    @asynccontextmanager
    async def calling(
        self, prepared: PreparedExperiment, shared: Writer | None = None
    ) -> AsyncIterator[Runner]:
        run_plan = self._run_plan
        try:
            async with nullcontext(shared) if shared else Writer(self._db.location) as writer:
                prepared.host.requests, prepared.host.cost = evidence.spent(
                    self._db, run_plan.run.info
                )
                runner = Runner(
                    self._db,
                    writer,
                    prepared.host,
                    payer=run_plan.run.info.key,
                    concurrency=run_plan.experiment.concurrency,
                    replays=Replays(self._db, run_plan.run, prepared, run_plan.experiment.cache),
                    advance=self._progress.advance,
                    called=served_models.Learned(prepared, run_plan.run.info, writer).note,
                )
                async with noting_late_tools(runner, prepared):
                    yield runner
        finally:
            await prepared.host.aclose()

    async def health(self, runner: Runner) -> list[str]:
        run_plan = self._run_plan
        if run_plan.prepared and run_plan.own and not run_plan.examined:
            return await health.examine(runner.caller, run_plan.prepared.graders)
        return []

    async def _read(self) -> None:
        if self._run_plan.stops_early:
            await self._stop_early(None, None)
        self._look()

    async def _gather(self, runner: Runner) -> None:
        run_plan, found = self._run_plan, self._found
        found.notes += await self.health(runner)
        rejudging = (
            Rejudging(self._db, run_plan, runner, self._progress) if run_plan.baseline else None
        )
        marked = None
        if run_plan.stops_early:
            await self._stop_early(runner, rejudging)
        else:
            marked = await self._run_first_trials(runner)
        baseline = self._look(marked)
        if baseline and rejudging:
            await self._bring_up_to_date(baseline, rejudging)
        if not self._is_complete():
            return
        pairing = found.baseline.pairing if found.baseline else None
        await redeployment.check(self._db, run_plan, runner, found.results, pairing)
        if rejudging and found.settled:
            await self._check_early_stop(runner, rejudging)
        if run_plan.own:
            await self._add_trials(runner, rejudging)
        elif rejudging and not found.settled:
            await self._rule_out_drift(rejudging)
        if rejudging and found.baseline and self._is_complete():
            await rejudging.try_old_checks(found.baseline)
            await rejudging.try_old_rubrics(found.baseline)
        may_be_baseline = not found.settled and (run_plan.baseline or run_plan.is_future_baseline)
        if run_plan.experiment.cache and evidence.has_cached(self._db, run_plan.run.info):
            return  # it can be no baseline
        wanted = bool(run_plan.own and may_be_baseline)
        if not wanted and run_plan.baseline and found.settled != "BLOCK":
            wanted = not controls.read(self._db, run_plan.baseline)
        if run_plan.prepared and wanted and self._is_complete():
            await self._add_controls(runner, run_plan.prepared)

    async def _add_controls(self, runner: Runner, prepared: PreparedExperiment) -> None:
        """They serve later runs, so a spent budget or an outage now does not undo this one."""
        run_plan = self._run_plan
        assert run_plan.since is not None
        adding = Controls(self._db, run_plan.run, run_plan.baseline, runner, run_plan.since)
        try:
            await adding.add_failures(prepared.graders, self._found.results)
        except Handover:
            raise
        except Stop as stop:
            self._found.notes.append(f"No new control outputs were kept for later runs. {stop}")

    async def _run_first_trials(self, runner: Runner) -> Iterator[Marked] | None:
        """Returns the run's marks, of which those that were pregraded need no reading."""
        run_plan, run = self._run_plan, self._run_plan.run
        if not run_plan.own or run_plan.filled:
            return None
        self._progress.begin(CASES, len(run.positions))
        work = run_plan.work(run.positions, first_counts(self._db, run_plan, labelled=True))
        if not run_plan.pregrader:
            await runner.fill(work)
            return None
        done = await run_plan.pregrader.fill(runner, work, self._progress.advance)
        rest = evidence.read_marks(self._db, run, Arm.MAIN, run.positions[done.size :])
        return chain(done.take(), rest)

    async def _bring_up_to_date(self, baseline: Baseline, rejudging: Rejudging) -> None:
        run_plan = self._run_plan
        rules = run_plan.run.manifest.evaluators
        await rejudging.regrade(baseline.sides.shared, rules, "Baseline")
        changed = not {rule.key for rule in rules} <= {
            r.key for r in baseline.run.manifest.evaluators
        }
        if self._is_complete() and not run_plan.stops_early:
            changed |= await rejudging.verify(baseline)
        if changed:
            self._look()

    async def _check_early_stop(self, runner: Runner, rejudging: Rejudging) -> None:
        """If a judge has drifted, what settled the run no longer holds, and all its cases run."""
        found = self._found
        if not (await self._rule_out_drift(rejudging) and found.baseline):
            return
        attribution = found.baseline.attribution()[0]
        if attribution and attribution.silent_drift:
            found.settled, found.unchecked, found.positions = None, (), self._run_plan.run.positions
            await self._run_first_trials(runner)
            if baseline := self._look():
                await rejudging.regrade(
                    baseline.sides.shared, self._run_plan.run.manifest.evaluators
                )
                await rejudging.verify(baseline)
            self._look()

    async def _add_trials(self, runner: Runner, rejudging: Rejudging | None) -> None:
        run_plan, found = self._run_plan, self._found
        if not (rejudging or run_plan.adds_trials):
            return
        self._sampler = sampler = Sampler(self._db, run_plan, runner, self._progress, self._against)
        await sampler.finish_reruns()
        if not run_plan.live_target:
            if rejudging and not found.settled:
                await self._rule_out_drift(rejudging)
            return
        extends = run_plan.adds_trials and not found.settled
        if extends and run_plan.stops_early and run_plan.is_future_baseline:
            await self._run_first_trials(runner)
        planner = sampler.begin(found.positions, labelled=not found.settled)
        if extends and run_plan.is_future_baseline:
            await sampler.follow(planner.as_baseline(critical_cases(self._db, run_plan)))
        if rejudging and found.baseline:
            await self._gate(sampler, planner, rejudging, found.baseline.inherited.deterministic)
        self._look()

    async def _gate(
        self, sampler: Sampler, planner: Planner, rejudging: Rejudging, deterministic: bool
    ) -> None:
        """The trials and re-runs that a comparison calls for. The baseline was `deterministic`."""
        run_plan, settled = self._run_plan, self._found.settled
        if not settled:
            if run_plan.adds_trials:
                await sampler.follow(planner.until_clear(deterministic))
            self._look()
            if self._is_complete() and await self._rule_out_drift(rejudging):
                sampler.forget_baseline()
                if run_plan.adds_trials:
                    await sampler.follow(planner.until_clear(deterministic))
        if settled != "BLOCK":  # no re-run could lift that
            if run_plan.policy.confirm:
                await sampler.follow(planner.confirm_critical(extend=run_plan.adds_trials))
            if run_plan.adds_trials:
                await sampler.follow(planner.confirm_broken(deterministic))

    async def _rule_out_drift(self, rejudging: Rejudging) -> bool:
        found = self._found
        assert found.baseline
        early = found.settled == "BLOCK"
        if judged := await rejudging.rule_out_drift(found.baseline, stopped_early=early):
            self._look()
        return judged

    async def _stop_early(self, runner: Runner | None, rejudging: Rejudging | None) -> None:
        """With no runner, it retraces the draw over what is stored."""
        db, run_plan, found = self._db, self._run_plan, self._found
        run = run_plan.run
        assert run_plan.baseline
        found.positions = run.positions
        baseline = self._look()
        if baseline and rejudging and await rejudging.verify(baseline):
            baseline = self._look()
        assert baseline
        rules, counts = baseline.rules, first_counts(db, run_plan, labelled=False)
        if runner and run_plan.own:
            self._progress.begin(CASES, len(run.positions))
        # Its cases pair as they will in the gate, so no edit is skipped.
        draw = Draw(
            baseline.sides.as_scored,
            run_plan.policy,
            run.manifest.seed,
            rules,
            may_pass=not run_plan.succeeds_baseline,
        )

        async def take(cases: Sequence[int]) -> None:
            if runner and run_plan.own:
                await runner.fill(run_plan.work(cases, counts))

        async def paired(
            cases: Sequence[int], partner: dict[int, int]
        ) -> "zip[tuple[CaseResult, CaseResult]]":
            partners = [partner[position] for position in cases]
            if rejudging:
                await rejudging.regrade(partners, run.manifest.evaluators)
            before, after = sides.results(db, baseline.run, partners, rules), self._first(cases)
            return zip(before, after, strict=True)

        await take(draw.always)
        draw.charge(await paired(list(draw.critical), draw.critical))
        size = max(LEAST_WAVE, run_plan.experiment.concurrency)
        while not draw.settled and (wave := draw.next(size)):
            await take(wave)
            draw.consume(await paired(wave, draw.partner))
            size = max(size, draw.consumed // 16)  # few waves, and little overshoot
        found.settled, found.unchecked = draw.settled, draw.unchecked()
        found.positions = draw.counted()

    def _first(self, positions: Sequence[int]) -> list[CaseResult]:
        """As early stopping first saw them, before `trials: auto` added any."""
        results = sides.results(self._db, self._run_plan.run, positions)
        if not self._run_plan.run.manifest.auto_trials:
            return results
        cases = {one.position: one.critical for one in results}
        return first_trials(results, plan.first_step(cases, labelled=False, gated=True))

    def _look(self, marked: Iterator[Marked] | None = None) -> Baseline | None:
        """Read the results and the baseline, as they now stand."""
        run_plan, found = self._run_plan, self._found
        found.results = sides.results(self._db, run_plan.run, found.positions, marked=marked)
        if run_plan.baseline:
            found.baseline = Baseline(self._db, run_plan.run, found.results, run_plan.baseline)
        return found.baseline

    def _against(self, results: list[CaseResult]) -> Against:
        run_plan = self._run_plan
        assert run_plan.baseline
        return Baseline(self._db, run_plan.run, results, run_plan.baseline).against(run_plan.policy)

    def _is_complete(self) -> bool:
        """A run that will be INVALID leaves further calls to its resumption."""
        return is_complete(self._found.results, allows_errors=bool(self._run_plan.policy.errors))


def stopped_by(stop: Exception) -> str:
    return f"The run stopped. {stop}"


def _as_variant(run: StoredRun) -> Iterator[Check]:
    """No policy may pass a variant on the few cases on which it lost."""
    if run.dropped:
        cases = counted(len(run.positions), "case")
        yield Check("race", "BLOCK", f"This variant was dropped from its race after {cases}.")


def _with_settlements(db: Database, run_plan: RunPlan) -> RunPlan:
    """Both sides count the same verdicts: all so far, but no new one for an INVALID run."""
    upto, brief = settlements.count(db), run_plan.run.info.brief
    if not run_plan.own and brief and brief.decision == "INVALID":
        upto = brief.reviews.upto if brief.reviews else 0
    reviews = Counted(upto, run_plan.policy.reviewers) if upto else None
    baseline = run_plan.baseline.counting(reviews) if run_plan.baseline else None
    return structs.replace(run_plan, run=run_plan.run.counting(reviews), baseline=baseline)


def _settled(results: Sequence[CaseResult]) -> list[str]:
    tally = Counter(result.graded for result in results)
    grades = [(g, n) for one, n in tally.items() for trial in one.trials for g in trial.grades]
    moves = [({g.judged.outcome, g.outcome}, n) for g, n in grades if g.judged]
    overturned = sum(n for move, n in moves if move == {"pass", "fail"})
    settled = counted(sum(n for _, n in moves), "grade")
    return [f"Human reviews decide {settled}, and overturn {overturned:,}."] if moves else []

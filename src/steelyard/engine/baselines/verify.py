"""Judging the baseline's outputs with today's evaluators.

An evaluator's version cannot cover all that it reads: a data file, a helper, the model behind a
name. So a stored judgment is reused only after today's evaluator has been seen to agree with it.
"""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import islice

from steelyard.analysis.gate import regression
from steelyard.analysis.gate.attribution import moved, reproduced, witnesses
from steelyard.analysis.gate.comparison import compare
from steelyard.analysis.gate.weakening import successors
from steelyard.analysis.repeats import grade
from steelyard.core.errors import BadInput
from steelyard.core.records import FILES_READ, Mark, Rule
from steelyard.core.values import as_text
from steelyard.engine import served_models
from steelyard.engine.baselines import controls, rubrics, sides
from steelyard.engine.baselines.baseline import Baseline
from steelyard.engine.grader import Grader
from steelyard.engine.keeper import Slot
from steelyard.engine.progress import Progress
from steelyard.engine.run_plan import RunPlan
from steelyard.engine.runner import Runner, Work, slots
from steelyard.spec import parts
from steelyard.spec.registry import PATHS
from steelyard.store.db.database import Busy, Database

AT_ONCE = 64
"""The batch size for an async evaluator. Those that only compute take 1,024."""


class Rejudging:
    def __init__(self, db: Database, run_plan: RunPlan, runner: Runner, progress: Progress) -> None:
        assert run_plan.prepared and run_plan.baseline and run_plan.since is not None
        self._db, self._run_plan, self._runner, self._progress = db, run_plan, runner, progress
        self._prepared, self._baseline = run_plan.prepared, run_plan.baseline
        self._rules = run_plan.run.manifest.evaluators
        self._again = sides.recheck_rules(run_plan.run, run_plan.baseline)
        self._controls = controls.Controls(
            db, run_plan.run, run_plan.baseline, runner, run_plan.since
        )
        # The evaluators whose stored judgments would be reused, each with its rule for re-grading.
        self._reused = [
            (grader, again)
            for grader, again in zip(run_plan.prepared.graders, self._again, strict=True)
            if again != grader.rule
        ]

    async def regrade(self, positions: Sequence[int], rules: list[Rule], what: str = "") -> None:
        """Grade the baseline with those of `rules` that its own run did not have."""
        graders = self._prepared.graders_for(rules, self._baseline.manifest.evaluators)
        await self._fill(positions, graders, what)

    async def verify(self, baseline: Baseline) -> bool:
        """Check stored judgments: all of them for free evaluators, and the controls for others.

        An evaluator with any difference re-grades the whole baseline. Returns whether any did.
        """
        shared, run = baseline.sides.shared, self._run_plan.run
        reused = [two for two in self._reused if two[0].rule.name not in baseline.judged_again]
        differing = await self._differing([g for g, _ in reused if controls.is_free(g)], shared)
        await self._controls.ask_again(self._prepared.graders, baseline.sides.as_scored)
        asked = controls.read(self._db, run)
        for grader, _ in reused:
            own = controls.of_rule(asked, grader.rule, self._baseline.info.id)
            if not controls.is_free(grader) and controls.disagrees(own, grader.rule):
                differing.add(grader.rule.name)
        await self._judge_anew(differing | set(baseline.judged_again), shared)
        return bool(differing or baseline.judged_again)

    async def rule_out_drift(self, baseline: Baseline, *, stopped_early: bool) -> bool:
        """Re-grade the baseline before a change is attributed to the target. Returns whether it
        did.

        A few controls alone can miss a slight judge drift.
        """
        names = {
            grader.rule.name
            for grader, _ in self._reused
            if not (grader.rule.steady or controls.is_free(grader))
        }.difference(baseline.judged_again)
        if not names or not (stopped_early or self._is_swapped(baseline) or self._moved(baseline)):
            return False
        if stopped_early:  # a few outputs may rule out drift, which saves judging them all
            cases = witnesses(baseline.pairing, self._run_plan.run.manifest.seed)
            positions = [before.position for before, _ in cases]
            await self._judge_anew(names, positions, "")
            rules = [
                again if again.name in names else rule
                for rule, again in zip(baseline.rules, self._again, strict=True)
            ]
            if reproduced(cases, sides.results(self._db, self._baseline, positions, rules)):
                return False
        await self._judge_anew(names, baseline.sides.shared)
        return True

    async def try_old_checks(self, baseline: Baseline) -> None:
        """Run the baseline's version of each edited built-in check on this run's outputs."""
        old, prepared = self._baseline.manifest.evaluators, self._prepared
        specs, graders = self._baseline.manifest.experiment.get("evaluators") or (), []
        for before, after in successors(old, self._rules).items():
            was, now = old[before], prepared.graders[after]
            edited = was.version != now.rule.version and before < len(specs)
            built_in = type(now.evaluator).__module__.startswith("steelyard.")
            # Such a check only computes, so even the spec of a saved run's file runs no code.
            if not (edited and built_in and now.rule.steady and not now.waits):
                continue
            given = specs[before]
            kind = given.get("type") if isinstance(given, dict) else given
            files = self._baseline.manifest.facts.get(was.name, {}).get(FILES_READ)
            if files and isinstance(files, dict) and isinstance(given, dict):
                named = {key: one for key, one in given.items() if isinstance(one, str)}
                given = given | {key: files[one] for key, one in named.items() if one in files}
                given.pop(PATHS, None)
            if kind == now.rule.type and not any(w in as_text(given) for w in ("file://", PATHS)):
                with suppress(BadInput):
                    check = parts.evaluator(given, prepared.spec, prepared.host, after)
                    if files or parts.evaluator_version(check) == was.version:
                        graders.append(Grader(check.plugin, was, now.classes))
        if graders:
            positions = [case.position for case in baseline.pairing.after]
            work = Work(self._run_plan.run, positions, graders, since=self._run_plan.since)
            await self._runner.fill(work, silent=True)

    async def try_old_rubrics(self, baseline: Baseline) -> None:
        """Have each edited judge also read this run's changed outputs by its old wording."""
        run = self._run_plan.run
        if judges := rubrics.old_judges(self._prepared, run, self._baseline):
            positions = rubrics.changed(self._db, run, self._baseline, baseline.pairing)
            only = dict.fromkeys(positions, (0,))
            work = Work(run, positions, judges, since=self._run_plan.since, only=only)
            await self._runner.fill(work, silent=True)

    async def _judge_anew(
        self, names: Collection[str], positions: Sequence[int], what: str = "Baseline, judged again"
    ) -> None:
        graders = [
            Grader(grader.evaluator, again, grader.classes)
            for grader, again in self._reused
            if again.name in names
        ]
        await self._fill(positions, graders, what)

    async def _fill(self, positions: Sequence[int], graders: list[Grader], what: str) -> None:
        if not graders:
            return None
        if what:
            self._progress.begin(what, len(positions))
        work = Work(self._baseline, positions, graders, since=self._run_plan.since)
        # Two runs against one baseline would otherwise both pay for the same judgments.
        while True:
            with suppress(Busy), self._db.lock(self._baseline.info.id, wait=False):
                return await self._runner.fill(work, silent=not what)
            await asyncio.sleep(0.1)

    async def _differing(self, graders: list[Grader], positions: Sequence[int]) -> set[str]:
        """Names of the evaluators that disagree. Nothing is stored, or each run would grow the
        baseline.
        """
        stored = slots(self._db, Work(self._baseline, positions, ()), self._prepared.host.secrets)
        usable = (one for one in stored if one.output and not (one.output.fault or one.redacted))
        agreeing, differing = list(graders), set[str]()
        size = AT_ONCE if any(grader.waits for grader in graders) else 1024
        while agreeing and (batch := list(islice(usable, size))):
            for grader in list(agreeing):
                if not await self._agrees(grader, batch):
                    agreeing.remove(grader)
                    differing.add(grader.rule.name)
            await asyncio.sleep(0)  # so that a signal is seen
        return differing

    async def _agrees(self, grader: Grader, batch: list[Slot]) -> bool:
        rule = grader.rule
        if grader.once and not grader.waits:
            for slot in batch:
                assert slot.output
                was = [mark for mark in slot.marks if mark.key == rule.key]
                if was and not _same(was[-1], grader.ask(slot.case, slot.output, 0, 0)):
                    return False
            return True
        judged = [slot for slot in batch if any(mark.key == rule.key for mark in slot.marks)]
        # Trials with the same output and verdict need to be checked only once.
        distinct = {
            (one.place[2], sides.answer(one.output), one.marks): one for one in judged if one.output
        }
        tries = [(grader, one.case, one.output) for one in distinct.values() if one.output]
        for slot, made in zip(
            distinct.values(), await self._runner.caller.judge(tries), strict=True
        ):
            then, now = (grade(rule, slot.case.critical, marks) for marks in (slot.marks, made))
            if (then.outcome, then.score, then.failure) != (now.outcome, now.score, now.failure):
                return False
        return True

    def _is_swapped(self, baseline: Baseline) -> bool:
        run_plan = self._run_plan
        models = run_plan.run.manifest.models
        if run_plan.own:
            models = served_models.on_record(self._db, run_plan.run.info, self._prepared)["models"]
        return bool(baseline.sides.swapped_models(models, baseline.inherited.manifest.models))

    def _moved(self, baseline: Baseline) -> bool:
        """Whether the attribution or the gate is about to blame the target."""
        seed, tolerance = self._run_plan.run.manifest.seed, self._run_plan.policy.tolerance
        pairing = baseline.pairing
        if moved(baseline.sides.triples(pairing), 1, 2, seed):
            return True
        measures = pairing.measures(self._rules)
        moves = compare(pairing, measures, tolerance=tolerance, seed=seed)
        found = regression.checks(moves, measures, tolerance)
        return any(check.decision == "BLOCK" for check in found)


def _same(was: Mark, now: Mark) -> bool:
    return was.outcome == now.outcome and was.value == now.value and was.failure == now.failure

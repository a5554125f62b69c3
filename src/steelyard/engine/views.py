"""Full case views with outputs, judgments and reasons, streamed from the store."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, cast

from msgspec import Struct, structs

from steelyard.analysis.gate.comparison import Pairing, change
from steelyard.analysis.repeats import Grade, standing
from steelyard.analysis.report import Comparison, Report
from steelyard.analysis.results import CaseResult, Graded, Trial, mean
from steelyard.core.records import TARGET, Judgment, Rule
from steelyard.core.taxonomy import POLICY_FAILURE
from steelyard.core.values import Output
from steelyard.core.views import (
    CaseView,
    Change,
    GradeView,
    JudgmentView,
    ReviewView,
    Side,
    TrialView,
)
from steelyard.engine.baselines import sides
from steelyard.engine.cut_off import is_cut_off
from steelyard.store.datasets import case_positions
from steelyard.store.datasets.cases import decode_case
from steelyard.store.db.database import Database
from steelyard.store.results import case_index
from steelyard.store.runs import evidence, runs
from steelyard.store.runs.evidence import Arm, Stored
from steelyard.store.runs.runs import StoredRun

_URGENCY: dict[str | None, int] = {"regressed": 3, "pending": 4, "fail": 5, "improved": 6}
CALM = 7
"""The lowest urgency: a case that needs no attention."""
FRESH_ARMS = (Arm.CONFIRM, Arm.CONFIRM_BASELINE)


class Beside(Struct, frozen=True):
    """The baseline, as the decision saw it."""

    run: StoredRun
    rules: Sequence[Rule]
    pairing: Pairing


class Viewer:
    def __init__(
        self,
        db: Database,
        run: StoredRun,
        results: Sequence[CaseResult],
        beside: Beside | None,
        confirmed: Mapping[Arm, Container[int]] | None = None,
    ) -> None:
        """`confirmed` has the positions with re-runs in each arm, if the caller knows them."""
        self._db, self._run, self._beside, self.results = db, run, beside, results
        pairs = beside.pairing if beside else ()
        self.before = {after.position: before for before, after in pairs}
        self._changed = {case.position for case in beside.pairing.changed} if beside else set()
        self._confirmed = confirmed or {
            arm: set(evidence.positions_in(db, run.info, arm)) for arm in FRESH_ARMS
        }

    @classmethod
    def of_report(cls, db: Database, report: Report, positions: Sequence[int] | None) -> "Viewer":
        """The cases at `positions`, by default all, as the report's decision saw them."""
        reviews = report.manifest.reviews
        run = runs.load(db, runs.get(db, report.run)).counting(reviews)
        results = sides.results(db, run, positions or run.positions)
        if not (comparison := report.comparison):
            return cls(db, run, results, None)
        baseline = runs.load(db, runs.get(db, comparison.baseline)).counting(reviews)
        rules = baseline_rules(comparison, run, baseline)
        pairing = sides.PairedRuns(db, run, results, baseline).under(rules)
        return cls(db, run, results, Beside(baseline, rules, pairing))

    @classmethod
    def of_case(
        cls, db: Database, report: Report, id: str, positions: Sequence[int] | None
    ) -> "Viewer | None":
        """As `of_report`, for one case. Only a snapshot's first use reads its other cases."""
        reviews = report.manifest.reviews
        run = _alone(db, report.run, id).counting(reviews)
        if not run.positions:
            return None
        if report.scope != "full" and run.positions[0] not in (
            positions or runs.load(db, run.info).positions
        ):
            return None
        results = sides.results(db, run, run.positions)
        fresh = {
            arm: case_index.confirmed(db, run.info, int(arm), run.positions) for arm in FRESH_ARMS
        }
        if not (comparison := report.comparison):
            return cls(db, run, results, None, fresh)
        baseline = _alone(db, comparison.baseline, id).counting(reviews)
        rules = baseline_rules(comparison, run, baseline)
        pairing = sides.PairedRuns(db, run, results, baseline).under(rules)
        return cls(db, run, results, Beside(baseline, rules, pairing), fresh)

    def members(self, result: CaseResult) -> tuple[int, int | None, int | None]:
        """The case's key, and its position and key in the baseline if it is paired."""
        own, before = self._run.members[result.position], self.before.get(result.position)
        if not (before and self._beside):
            return own, None, None
        return own, before.position, self._beside.run.members[before.position]

    def wordless(self, result: CaseResult) -> CaseView:
        """The case with its own grades and none of its texts. Nothing is read."""
        nothing = Stored(result.position, b"", (), ())
        trials = _trials(self._run.manifest.evaluators, result.graded, nothing)
        return CaseView(
            **structs.asdict(_side(result.graded, trials)),
            id=result.id,
            critical=result.critical,
            flaky=result.graded.flaky,
            slice=None,
            change=self.change(result),
            input=None,
            context=None,
            expected=None,
            metadata={},
            trials=trials,
        )

    def by_urgency(self) -> list[list[CaseResult]]:
        """Cases by priority: critical regressions, errors, critical failures, regressions, and so
        on.
        """
        ranks: list[list[CaseResult]] = [[] for _ in range(CALM + 1)]
        known: dict[tuple[Any, ...], list[CaseResult]] = {}
        befores = self.before
        for result in self.results:
            before = befores.get(result.position) if befores else None
            shape = (result.graded, result.critical, before and before.graded)
            if (rank := known.get(shape)) is None:
                rank = known[shape] = ranks[_urgency(result, self.change(result))]
            rank.append(result)
        return ranks

    def pressing_first(self, most: int) -> list[CaseResult]:
        """By priority, with at most `most` of each urgency, outcome and change."""
        seen: Counter[tuple[Any, ...]] = Counter()
        chosen = []
        for rank, results in enumerate(self.by_urgency()):
            for result in results:
                seen[kind := (rank, result.graded.outcome, self.change(result))] += 1
                if seen[kind] <= most:
                    chosen.append(result)
        return chosen

    def blemished(self) -> list[CaseResult]:
        """The cases with re-runs, or with a grade in either run that is not a pass."""

        @cache
        def is_clean(graded: Graded) -> bool:
            return all(grade.outcome == "pass" for trial in graded.trials for grade in trial.grades)

        return [
            one
            for one in self.results
            if not (is_clean(one.graded) and is_clean(self.before.get(one.position, one).graded))
            or any(one.position in positions for positions in self._confirmed.values())
        ]

    def views(self, results: Sequence[CaseResult]) -> Iterator[CaseView]:
        rules, beside = self._run.manifest.evaluators, self._beside
        ours = evidence.read(self._db, self._run, Arm.MAIN, [result.position for result in results])
        befores = [self.before.get(result.position) for result in results]
        paired = [before.position for before in befores if before]
        theirs = evidence.read(self._db, beside.run, Arm.MAIN, paired) if beside else iter(())
        for result, before, stored in zip(results, befores, ours, strict=True):
            case = decode_case(stored.case)
            trials = _trials(rules, result.graded, stored)
            old = _trials(beside.rules, before.graded, next(theirs)) if beside and before else []
            yield CaseView(
                **structs.asdict(_side(result.graded, trials)),
                id=case.id,
                critical=case.critical,
                flaky=result.graded.flaky,
                slice=case.slice,
                change=self.change(result),
                baseline=_side(before.graded, old) if before else None,
                input=case.input,
                context=case.context,
                expected=case.expected,
                metadata=case.metadata,
                trials=trials,
                baseline_trials=old,
                confirmation_trials=self._fresh(result, Arm.CONFIRM),
                baseline_confirmation_trials=self._fresh(result, Arm.CONFIRM_BASELINE),
            )

    def change(self, result: CaseResult) -> Change | None:
        if not self._beside:
            return None
        if before := self.before.get(result.position):
            return change(before.graded, result.graded)
        return "changed" if result.position in self._changed else "new"

    def _fresh(self, result: CaseResult, arm: Arm) -> list[TrialView]:
        if result.position not in self._confirmed[arm]:
            return []
        (stored,) = evidence.read(self._db, self._run, arm, [result.position])
        (fresh,) = sides.results(self._db, self._run, [result.position], arm=arm)
        return _trials(self._run.manifest.evaluators, fresh.graded, stored)


def baseline_rules(comparison: Comparison, run: StoredRun, baseline: StoredRun) -> list[Rule]:
    """The evaluators under which the comparison read the baseline."""
    today, names = run.manifest.evaluators, comparison.judged_again
    if not names and comparison.attribution and comparison.attribution.silent_drift:
        names = [rule.name for rule in today if not rule.steady]  # as format 1 reports say it
    again = sides.recheck_rules(run, baseline)
    return [new if new.name in names else old for old, new in zip(today, again, strict=True)]


def _alone(db: Database, run: str, id: str) -> StoredRun:
    """The run with only this case, if it has it. Evidence is read by `members[position]` alone."""
    info = runs.get(db, run)
    members = dict(case_positions.find(db, info.snapshot, [id]).values())
    return StoredRun(info, runs.manifest(db, info), cast(Sequence[int], members), list(members))


def _urgency(result: CaseResult, moved: Change | None) -> int:
    outcome = result.graded.outcome
    if result.critical and moved == "regressed":
        return 0
    if outcome == "error":
        return 1
    if result.critical and outcome != "pass":
        return 2
    return min(_URGENCY.get(moved, CALM), _URGENCY.get(outcome, CALM))


def _side(graded: Graded, trials: Sequence[TrialView]) -> Side:
    return Side(
        outcome=graded.outcome,
        failure=graded.failure,
        failures=graded.classes,
        reason=next(
            trial.reason
            for trial in trials
            if (trial.outcome, trial.failure) == (graded.outcome, graded.failure)
        ),
        score=_points(mean(graded.scores)),
        passed_trials=int(sum(graded.passes)),
        total_trials=len(graded.trials),
        cut_off=any(is_cut_off(trial.details) for trial in trials),
    )


def _trials(rules: Sequence[Rule], graded: Graded, stored: Stored) -> list[TrialView]:
    outputs = {trial: evidence.decode_output(body) for trial, body in stored.outputs}
    judgments: defaultdict[int, list[Judgment]] = defaultdict(list)
    for trial, body in stored.judgments:
        judgments[trial] += evidence.decode_judgments(body)
    return [_trial(rules, one, outputs.get(n), judgments[n]) for n, one in enumerate(graded.trials)]


def _trial(
    rules: Sequence[Rule], trial: Trial, output: Output | None, judgments: Sequence[Judgment]
) -> TrialView:
    by_key: dict[str, list[Judgment]] = {}
    for one in judgments:
        by_key.setdefault(one.key, []).append(one)
    views = [_judgment(TARGET, one) for one in by_key[TARGET]] if TARGET in by_key else []
    lacking = judgments[-1].reason if judgments else "there is no output for this case"
    fault = views[0].reason if views else None if output else lacking
    grades, reason = {}, fault
    for rule, grade in zip(rules, trial.grades, strict=True):
        own = by_key.get(rule.key, ())
        mine = [_judgment(rule.name, own[0])] if len(own) == 1 else _repeats(rule, grade, own)
        why, review = fault or _why(grade.judged or grade, mine), None
        if (people := grade.settlement) and (was := grade.judged):
            review = ReviewView(
                item=people.item,
                run=people.run,
                by=people.by,
                created=people.created,
                judge=was.outcome,
                judge_score=_points(was.score),
                judge_reason=why,
            )
            why = f"reviewed by {', '.join(people.by)} (it was {was.outcome}): {people.reason}"
        scores = (_points(grade.score), _points(grade.plain_mean), _points(grade.confidence, 1))
        grades[rule.name] = GradeView(grade.outcome, *scores, grade.failure, why, review)
        if reason is None and trial.outcome != "pass" and is_primary(rule, grade, trial):
            reason = f"{rule.name}: {why}"
        views += mine
    output = output or Output(None)
    return TrialView(
        outcome=trial.outcome,
        output=output.value,
        score=_points(trial.score),
        failure=trial.failure,
        reason=reason,
        grades=grades,
        judgments=views,
        messages=output.messages,
        tool_calls=output.tool_calls,
        usage=output.usage,
        details=output.details,
        context=output.context,
        trace=output.trace,
    )


def is_primary(rule: Rule, grade: Grade, trial: Trial) -> bool:
    """Whether the grade is one that the trial's outcome and primary class come from."""
    if (grade.outcome, grade.failure) != (trial.outcome, trial.failure):
        return False
    return rule.required or grade.failure == POLICY_FAILURE


def _repeats(rule: Rule, grade: Grade, own: Sequence[Judgment]) -> list[JudgmentView]:
    counted = standing(rule, own)
    return [
        _judgment(
            rule.name,
            one,
            dropped=(one.voice, one.repeat) in grade.dropped and one.outcome != "error",
            superseded=counted[one.voice][one.repeat] is not one,
        )
        for one in sorted(own, key=lambda one: (one.voice, one.repeat))
    ]


def _judgment(
    name: str, one: Judgment, *, dropped: bool = False, superseded: bool = False
) -> JudgmentView:
    return JudgmentView(
        evaluator=name,
        repeat=one.repeat,
        outcome=one.outcome,
        value=one.value,
        failure=one.failure,
        reason=one.reason,
        voice=one.voice,
        dropped=dropped,
        superseded=superseded,
        details=one.details,
        usage=one.usage,
        replayed=one.replayed,
        issues=one.issues,
        files=one.files,
    )


def _why(grade: Grade, judgments: Sequence[JudgmentView]) -> str | None:
    if grade.unfinished:
        return "not judged yet"
    if grade.outcome == "pending" and grade.failure:
        counted = [one for one in judgments if not one.superseded]
        passes, fails = (sum(one.outcome == side for one in counted) for side in ("pass", "fail"))
        unread = sum(one.outcome == "error" for one in counted)
        rest = f", with {unread} in error" if unread else ""
        return f"the verdicts are split, {passes} to pass and {fails} to fail{rest}"
    wanted = "abstained" if grade.outcome == "pending" else grade.outcome
    fitting = [one for one in judgments if one.outcome == wanted and not one.superseded]
    fitting.sort(key=lambda one: one.failure != grade.failure)
    return fitting[0].reason if fitting else None


@lru_cache(maxsize=4096, typed=True)  # rounding is slow, and the values are few
def _points(share: float | None, top: int = 10) -> float | None:
    return None if share is None else round(top * share, 10)

"""Combining grades into trials and cases. Results hold no texts, and equal ones are shared."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from math import fsum
from operator import attrgetter

from msgspec import Struct, structs

from steelyard.analysis.repeats import UNFINISHED, Grade, grade, settled
from steelyard.core.records import TARGET, Mark, Marks, Outcome, Rule, Settlement
from steelyard.core.taxonomy import POLICY_FAILURE, TARGET_ERROR, gravest

WORST_FIRST: tuple[Outcome, ...] = ("error", "fail", "pending", "pass")

_KEY = attrgetter("key")


class Trial(Struct, frozen=True, gc=False):
    outcome: Outcome
    score: float | None
    failure: str | None
    """The primary class: the most severe finding of a failed trial, or else the class of the first
    required evaluator with the trial's outcome.
    """
    grades: tuple[Grade, ...]

    @property
    def crashed(self) -> bool:
        return self.grades[0].failure == TARGET_ERROR

    @property
    def missing(self) -> bool:
        """It never ran, or nothing has judged it yet."""
        return all(grade.unfinished for grade in self.grades)


class Graded(Struct, frozen=True, eq=False, gc=False):
    """A case's trials taken together. It hashes by identity, so counting a million is quick."""

    trials: tuple[Trial, ...]
    outcome: Outcome
    failure: str | None
    passes: tuple[float, ...]
    """1 or 0 for each trial that passed or failed."""
    scores: tuple[float, ...]
    found: bool = False
    """Some judgment has issues or files."""

    @property
    def share(self) -> float | None:
        return mean(self.passes)

    @property
    def unfinished(self) -> bool:
        """It has no verdict because work is unfinished, not because of an evaluator error."""
        errors = [g for trial in self.trials for g in trial.grades if g.outcome == "error"]
        return self.outcome == "error" and all(grade.unfinished for grade in errors)

    @property
    def flaky(self) -> bool:
        return len(set(self.passes)) > 1

    @property
    def scaled(self) -> bool:
        return any(grade.scaled for trial in self.trials for grade in trial.grades)

    @property
    def failures(self) -> set[str]:
        """The class of every failed grade, those of optional evaluators too."""
        grades = (grade for trial in self.trials for grade in trial.grades)
        return {grade.failure for grade in grades if grade.outcome == "fail" and grade.failure}

    @property
    def classes(self) -> tuple[str, ...]:
        """The primary class, then those of all other grades: failed, in error or disputed.

        Of a case that passed, only an optional evaluator's `critical_policy_failure` counts.
        """
        others = [grade.failure for trial in self.trials for grade in trial.grades]
        if self.outcome == "pass":
            return (POLICY_FAILURE,) if POLICY_FAILURE in others else ()
        return tuple(filter(None, dict.fromkeys((self.failure, *others))))


class CaseResult(Struct, frozen=True, gc=False):
    position: int
    id: str
    content: int
    """A hash of `input`, `context`, `expected` and `critical`."""
    critical: bool
    slices: tuple[str, ...]
    graded: Graded


def mean(values: Sequence[float]) -> float | None:
    return fsum(values) / len(values) if values else None


class Grading:
    """Turns marks into results for one set of evaluators, ignoring any other's marks."""

    def __init__(self, rules: Sequence[Rule], trials: int) -> None:
        self.rules, self.trials = rules, trials
        self.case = lru_cache(maxsize=4096)(self._case)
        self._trial = lru_cache(maxsize=4096)(self._read_trial)
        self.keys: set[str] = set()
        """The keys of all marks read so far."""

    def assuming(
        self, results: Iterable[CaseResult], passed: bool, gap: Outcome = "error"
    ) -> list[CaseResult]:
        """The results with every grade whose outcome is `gap` counted as a pass, or as a fail."""

        def settle(rule: Rule, was: Grade) -> Grade:
            if was.outcome != gap:
                return was
            return Grade("pass", 1.0) if passed else Grade("fail", 0.0, rule.failure)

        @lru_cache(maxsize=4096)
        def assume(graded: Graded) -> Graded:
            trials = (tuple(map(settle, self.rules, trial.grades)) for trial in graded.trials)
            return _together([self._weigh(grades) for grades in trials])

        return [structs.replace(result, graded=assume(result.graded)) for result in results]

    def settle(self, graded: Graded, by: Mapping[tuple[int, int], Settlement]) -> Graded:
        """Apply human verdicts, keyed by trial and evaluator index."""
        grades = [list(trial.grades) for trial in graded.trials]
        for (trial, index), settlement in by.items():
            if trial < len(grades):
                grades[trial][index] = settled(self.rules[index], grades[trial][index], settlement)
        return _together([self._weigh(tuple(own)) for own in grades], graded.found)

    def _case(self, critical: bool, marks: Marks) -> Graded:
        by_trial: dict[int, tuple[Mark, ...]] = {}
        for trial, group in marks:
            by_trial[trial] = by_trial.get(trial, ()) + group
        count = max(self.trials, max(by_trial, default=0) + 1)
        found = any(mark.found for _, group in marks for mark in group)
        # Evaluators answer in any order. Sorted, equal trials are graded once and are one object.
        trials = (tuple(sorted(by_trial.get(n, ()), key=_KEY)) for n in range(count))
        return _together([self._trial(critical, own) for own in trials], found)

    def _read_trial(self, critical: bool, marks: tuple[Mark, ...]) -> Trial:
        if not marks:
            return self._weigh((UNFINISHED,) * len(self.rules))
        self.keys.update(mark.key for mark in marks)
        if crash := next((mark for mark in marks if mark.key == TARGET), None):
            # A crash counts against every evaluator: left out, it would raise their means.
            failed = Grade("fail", 0.0, crash.failure, repeats=(0.0,), plain_mean=0.0)
            return self._weigh((failed,) * len(self.rules))
        return self._weigh(tuple(grade(rule, critical, marks) for rule in self.rules))

    def _weigh(self, grades: tuple[Grade, ...]) -> Trial:
        pairs = list(zip(self.rules, grades, strict=True))
        required = [grade for rule, grade in pairs if rule.required]
        worst = min(required, key=lambda grade: WORST_FIRST.index(grade.outcome))
        scored = [(rule.weight, grade.score) for rule, grade in pairs if grade.score is not None]
        weight = fsum(weight for weight, _ in scored)
        whole = weight > 0 and all(grade.score is not None for grade in required)
        score = fsum(weight * score for weight, score in scored) / weight if whole else None
        grave = worst.outcome == "fail" and any(one.failure == POLICY_FAILURE for one in grades)
        return Trial(worst.outcome, score, POLICY_FAILURE if grave else worst.failure, grades)


def first_trials(results: Sequence[CaseResult], counts: Mapping[int, int]) -> list[CaseResult]:
    """Each with no more trials than `counts` gives for its position."""
    cut = lru_cache(maxsize=4096)(up_to)
    return [
        structs.replace(one, graded=cut(one.graded, counts[one.position]))
        if len(one.graded.trials) > counts[one.position]
        else one
        for one in results
    ]


def up_to(graded: Graded, trials: int) -> Graded:
    return _together(graded.trials[:trials], graded.found)


def _together(trials: Sequence[Trial], found: bool = False) -> Graded:
    worst = min(trials, key=lambda trial: WORST_FIRST.index(trial.outcome))
    passes = [float(t.outcome == "pass") for t in trials if t.outcome in ("pass", "fail")]
    scores = [trial.score for trial in trials if trial.score is not None]
    failure = gravest(trial.failure for trial in trials if trial.outcome == worst.outcome)
    return Graded(tuple(trials), worst.outcome, failure, tuple(passes), tuple(scores), found)

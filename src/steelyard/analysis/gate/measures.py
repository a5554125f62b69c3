"""The metrics that the gate compares, and each test's share of the false-alarm budget.

The shares depend only on the evaluators. If they depended on which metrics moved, one more loss
could make every test stricter, and so let a worse run pass.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Literal

from msgspec import Struct

from steelyard.analysis.results import Graded
from steelyard.core.records import Rule

Values = Callable[[Graded], tuple[float, ...]]
"""A case's value in each trial that has one, from 0 (worst) to 1."""


class Measure(Struct, frozen=True):
    kind: Literal["pass_rate", "score", "evaluator", "answered"]
    values: Values
    share: float
    """The multiplier of the p-value thresholds."""
    scaled: bool = False
    evaluator: str = ""

    @property
    def key(self) -> str:
        return evaluator_key(self.evaluator) if self.evaluator else self.kind

    @property
    def top(self) -> int:
        """The maximum of the scale on which it is reported."""
        return 10 if self.scaled else 1

    @property
    def name(self) -> str:
        if self.kind == "answered":
            return "the share of calls without a target error"
        own = "the score" if self.scaled else "the pass rate"
        return f'{own} of "{self.evaluator}"' if self.evaluator else own


def evaluator_key(name: str) -> str:
    return f"evaluator:{name}"


def passes(graded: Graded) -> tuple[float, ...]:
    return graded.passes


def scores(graded: Graded) -> tuple[float, ...]:
    return graded.scores


def answered(graded: Graded) -> tuple[float, ...]:
    return tuple([float(not trial.crashed) for trial in graded.trials if not trial.missing])


def of_evaluator(index: int) -> Values:
    def values(graded: Graded) -> tuple[float, ...]:
        found = (trial.grades[index].score for trial in graded.trials)
        return tuple([score for score in found if score is not None])

    return values


PASS_RATE = Measure("pass_rate", passes, 1.0)
ANSWERED = Measure("answered", answered, 0.5)


def scaled_evaluators(seen: Collection[Graded]) -> set[int]:
    """The indexes of evaluators with numeric scores. Pass both runs: a crash gets no score."""
    trials = {id(trial): trial for graded in seen for trial in graded.trials}
    return {n for trial in trials.values() for n, grade in enumerate(trial.grades) if grade.scaled}


def measures(rules: Sequence[Rule], scaled: Collection[int]) -> list[Measure]:
    """The pass rate first. An evaluator is left out if it equals the pass rate or the score."""
    required = [index for index, rule in enumerate(rules) if rule.required]
    is_pass_rate = len(required) == 1 and required[0] not in scaled
    apart = [] if len(rules) == 1 or is_pass_rate else required
    share = 0.5 / max(1, len(apart) + bool(scaled))
    return [
        PASS_RATE,
        *([Measure("score", scores, share, scaled=True)] if scaled else []),
        *(Measure("evaluator", of_evaluator(n), share, n in scaled, rules[n].name) for n in apart),
        ANSWERED,
    ]

"""Asking one evaluator once. Whatever it does, the result is a judgment that can be stored."""

import inspect
from collections.abc import Awaitable, Collection
from typing import Any, Literal, cast

import msgspec

from steelyard.analysis.repeats import least_repeats, most_repeats, standing, wanted
from steelyard.core.errors import BadInput, CallError, Stop, closest
from steelyard.core.plugins import Evaluator
from steelyard.core.records import Judgment, Mark, Rule
from steelyard.core.taxonomy import EVALUATION_ERROR, POLICY_FAILURE
from steelyard.core.values import Abstain, Case, Issue, Output, Score

Turn = tuple[int, int]
"""A voice and a repeat."""
_Attached = tuple[list[Issue] | None, dict[str, str] | None]


class Grader:
    """An evaluator under its rule."""

    def __init__(self, evaluator: Evaluator, rule: Rule, classes: Collection[str]) -> None:
        self.evaluator, self.rule, self.classes = evaluator, rule, classes
        self.waits = inspect.iscoroutinefunction(evaluator.__call__)
        self._voices = evaluator.voices()
        # Worked out once for ordinary and once for critical cases, as most outputs are new.
        self._first = [wanted(rule, critical, standing(rule, ())) for critical in (False, True)]
        self._adapts = [most_repeats(rule, c) > least_repeats(rule, c) for c in (False, True)]
        self.once = rule.voices == most_repeats(rule, True) == 1
        """A new output needs one judgment, whatever its case and whatever the answer."""
        self._last: tuple[Any, Judgment] | None = None

    def opening(self, critical: bool, stored: Collection[Mark]) -> tuple[list[Turn], list[Mark]]:
        """The first turns to ask for, and the stored marks that stand.

        A voice that has only erred starts over. One usable repeat is enough to leave errors be.
        """
        if not stored:
            return self._first[critical], []
        voices = standing(self.rule, stored)
        for asked in voices:
            if all(mark.outcome == "error" for mark in asked.values()):
                asked.clear()
        marks = [mark for asked in voices for mark in asked.values()]
        return wanted(self.rule, critical, voices), marks

    def further(self, critical: bool, marks: Collection[Mark]) -> Collection[Turn]:
        """The turns that the answers so far call for."""
        if not self._adapts[critical]:
            return ()
        return wanted(self.rule, critical, standing(self.rule, marks))

    def ask(self, case: Case, output: Output, voice: int, repeat: int) -> Judgment:
        try:
            return self._read(self._voices[voice](case, output), voice, repeat)
        except Stop:
            raise
        except Exception as error:
            return self._error(error, voice, repeat)

    async def ask_and_wait(self, case: Case, output: Output, voice: int, repeat: int) -> Judgment:
        try:
            answer = await cast(Awaitable[Any], self._voices[voice](case, output))
            return self._read(answer, voice, repeat)
        except Stop:
            raise
        except Exception as error:
            return self._error(error, voice, repeat)

    def errors(self, critical: bool, error: CallError) -> list[Judgment]:
        """Every repeat as this error, for a trial that has no output to judge."""
        made: list[Judgment] = []
        turns: Collection[Turn] = self._first[critical]
        while turns:
            made += [self._error(CallError(str(error), details=error.details), *t) for t in turns]
            turns = self.further(critical, made)
        return made

    def _read(self, answer: Any, voice: int, repeat: int) -> Judgment:
        # A check or a function tends to give one and the same answer for every pass.
        if self._last and answer is self._last[0]:
            return self._last[1]
        rule = self.rule
        if isinstance(answer, Abstain):
            return self._unscored("abstained", str(answer.reason), answer, voice, repeat)
        score = answer if isinstance(answer, Score) else Score(answer)
        value: float | None = None
        if isinstance(score.value, bool):
            passed = score.value != rule.negate
        else:
            value = self._on_scale(score)
            passed = rule.passes(value)
        reason, failure = str(score.reason), None
        if not passed:
            failure = self._failure(score)
            reason = reason or self._default_reason(value)
            reason = f"Negated: {reason}" if rule.negate else reason
        outcome: Literal["pass", "fail"] = "pass" if passed else "fail"
        issues, files = score.issues or None, score.files or None
        if found := bool(issues or files):
            issues, files = msgspec.convert(msgspec.to_builtins((issues, files)), _Attached)
        mark = (rule.key, outcome, failure, value, repeat, voice, False, found)
        judgment = Judgment(*mark, reason, score.details, score.usage, issues, files)
        if self.once and passed:
            self._last = answer, judgment
        return judgment

    def _on_scale(self, score: Score) -> float:
        low, high = self.rule.scale or (0.0, 1.0)
        if isinstance(score.value, int | float) and low <= score.value <= high:
            return float(score.value)
        message = f"it gave {score.value!r:.80}, not a bool or a number from {low:g} to {high:g}"
        raise CallError(message, details=score.details, usage=score.usage)

    def _failure(self, score: Score) -> str:
        """The `failure` option names the evaluator's findings, and cannot lessen the gravest."""
        if not score.failure or (self.evaluator.failure and score.failure != POLICY_FAILURE):
            return self.rule.failure
        if score.failure not in self.classes:
            near = closest(str(score.failure), self.classes)
            message = f'it gave the unknown failure class "{score.failure}". {near}'
            raise CallError(message, details=score.details, usage=score.usage)
        return score.failure

    def _default_reason(self, value: float | None) -> str:
        if value is None:
            return f"it gave {self.rule.negate}"
        return f"it gave {value:g}, and the threshold is {self.rule.threshold:g}"

    def _error(self, error: Exception, voice: int, repeat: int) -> Judgment:
        evidence = error if isinstance(error, CallError) else CallError("")
        return self._unscored("error", describe(error), evidence, voice, repeat)

    def _unscored(
        self,
        outcome: Literal["error", "abstained"],
        reason: str,
        evidence: Abstain | CallError,
        voice: int,
        repeat: int,
    ) -> Judgment:
        return Judgment(
            self.rule.key,
            outcome,
            failure=EVALUATION_ERROR if outcome == "error" else None,
            repeat=repeat,
            voice=voice,
            reason=reason,
            details=evidence.details or None,
            usage=evidence.usage,
        )


def describe(error: Exception) -> str:
    text = (
        str(error)
        if isinstance(error, CallError | BadInput)
        else f"{type(error).__name__}: {error}"
    )
    return text.encode(errors="replace").decode()

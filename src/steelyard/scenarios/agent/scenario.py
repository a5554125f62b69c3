"""The default evaluators for an agent, and the summary tables of its run."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from statistics import fmean, median
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from steelyard.core.errors import BadInput, under
from steelyard.core.plugins import Conclusion, Evaluator, Host, Scenario, Weight
from steelyard.core.views import CaseView, Table, TrialView
from steelyard.evaluators.judge.evaluator import Dimension, Judge
from steelyard.evaluators.tool_calls import ToolCalls

_RUBRICS = {
    "accuracy": (
        "What the agent says is true. It agrees with the expected answer and the context, where"
        " they are given, and claims no action that the tool calls contradict."
    ),
    "completeness": (
        "It answers every part of what the user asked, in every turn, and leaves out nothing that"
        " the user needs in order to act."
    ),
    "resolved": (
        "By the end, the user's problem is solved, or is rightly declined or handed on with a clear"
        " next step. A vague promise, or a needless question in return, does not resolve it."
    ),
}


class Weights(Struct, frozen=True, forbid_unknown_fields=True):
    accuracy: Weight = 0.5
    completeness: Weight = 0.3
    resolved: Weight = 0.2


class AgentScenario(Scenario):
    """Adds a question-answering judge and a check of tool calls, for any target."""

    display_name = "Agent"

    judge: str | Judge | None = None
    """A model that judges the answers, or a judge's options. As in openai:MODEL or anthropic:MODEL.
    """
    weights: Weights | None = None
    """The weights of accuracy, completeness and resolution in the judge's score."""
    tools: ToolCalls | bool = False
    """Also check the tool calls: true, or the options of the tool call evaluator."""

    def prepare(self, host: Host) -> None:
        self._specs: list[dict[str, Any]] = []
        if self.tools:
            tools = ToolCalls() if self.tools is True else self.tools
            self._add("tool_calls", tools, "tools", host)
        if self.judge is not None:
            self._add("judge", self._with_dimensions(self.judge), "judge", host)
        elif self.weights:
            raise BadInput("these weights apply to a judge's dimensions. Add `judge`.", "weights")
        if not self._specs:
            raise BadInput('give this scenario `tools: true`, or `judge: "openai:MODEL"`, or both.')

    def experiment(self) -> dict[str, Any]:
        return {"evaluators": self._specs}

    def conclude(self, cases: Iterator[CaseView]) -> Conclusion:
        scores: dict[str, list[float]] = defaultdict(list)
        calls: Counter[str] = Counter()
        users: Counter[str] = Counter()
        waits, trials = [], 0
        judge = None if self.judge is None else self._with_dimensions(self.judge).name
        for trial in (trial for case in cases for trial in case.trials):
            trials += 1
            for name, score in _dimension_scores(trial, judge).items():
                scores[name].append(score)
            names = [call.name for call in trial.tool_calls or ()]
            calls.update(names)
            users.update(set(names))
            if isinstance(wait := trial.details.get("first_token"), float):
                waits.append(wait)
        tables = [
            Table(
                "Answer quality",
                ["Dimension", "Mean", "Scored"],
                [[n, f"{fmean(s):.2f}", f"{len(s):,}/{trials:,}"] for n, s in scores.items()],
                "On the judge's own scale.",
            ),
            Table(
                "Tools",
                ["Tool", "Calls", "Trials"],
                [[n, f"{c:,}", f"{users[n]:,}/{trials:,}"] for n, c in calls.most_common(20)],
            ),
            Table(
                "Time to first token",
                ["Median", "Longest", "Trials"],
                [[f"{median(waits):.3f} s", f"{max(waits):.3f} s", f"{len(waits):,}/{trials:,}"]]
                if waits
                else [],
            ),
        ]
        return Conclusion(tables=[table for table in tables if table.rows])

    def revise(
        self, cases: Iterator[CaseView], earlier: Conclusion, required: Collection[str]
    ) -> Conclusion:
        return self.conclude(cases)

    def _with_dimensions(self, given: str | Judge) -> Judge:
        judge = Judge(model=given) if isinstance(given, str) else given
        if judge.dimensions:
            message = "the three dimensions are fixed. For others, add a judge under `evaluators`."
            raise BadInput(message, ("judge", "dimensions"))
        weights = msgspec.structs.asdict(self.weights or Weights())
        dimensions = {name: Dimension(_RUBRICS[name], w) for name, w in weights.items() if w}
        if not dimensions:
            raise BadInput("every weight is 0, so there is nothing to judge.", "weights")
        return replace(judge, name=judge.name or "answer", dimensions=dimensions)

    def _add(self, type: str, evaluator: Evaluator, option: str, host: Host) -> None:
        self._specs.append({"type": type, **msgspec.to_builtins(evaluator)})
        with under(option):  # Prepare a copy here, where an error can name its line.
            replace(evaluator).prepare(host)


def _dimension_scores(trial: TrialView, judge: str | None) -> dict[str, float]:
    """None from a grade that people overturned: they give one score, and no dimensions."""
    grade = trial.grades.get(judge or "")
    if grade and grade.review and {grade.review.judge, grade.outcome} == {"pass", "fail"}:
        return {}
    repeats: dict[str, list[float]] = defaultdict(list)
    for judgment in trial.judgments:
        if judgment.evaluator == judge and judgment.value is not None:
            for name, given in (judgment.details or {}).get("dimensions", {}).items():
                repeats[name].append(given["score"])
    return {name: fmean(scores) for name, scores in repeats.items()}

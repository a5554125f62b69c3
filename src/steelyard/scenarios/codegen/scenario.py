"""The default experiment for code generation."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from steelyard.core.plugins import Conclusion, Evaluator, Scenario
from steelyard.core.views import CaseView, Table
from steelyard.scenarios.codegen.evaluator import CodeTests
from steelyard.scenarios.codegen.failures import KINDS

_TESTS = "tests"
_REVIEW = {
    "type": "judge",
    "name": "review",
    "required": False,
    "dimensions": {
        "correctness": "The code does what the input asks, at the edges too.",
        "clarity": "A maintainer can follow it: plain structure, telling names, no dead code.",
        "safety": "It has no injection, leaked resource, swallowed error or built-in secret.",
    },
}
_PASSED_ON = {
    field.name: (field.type, field.default)
    if field.default_factory is msgspec.NODEFAULT
    else (field.type, msgspec.field(default_factory=field.default_factory))
    for field in msgspec.structs.fields(CodeTests)
    if field.name not in Evaluator.__struct_fields__
}
_TestOptions: Any = msgspec.defstruct(
    "_TestOptions", [(name, *rest) for name, rest in _PASSED_ON.items()], bases=(Scenario,)
)


class Codegen(_TestOptions):  # type: ignore[misc]
    """Runs the `tests` of generated code in some `language`, with an optional `review` by a model.

    It takes the options of `code_tests`.
    """

    display_name = "Code generation"

    review: str | dict[str, Any] | None = None
    """A model that reviews the code too, or a judge's options."""

    fields_from = CodeTests

    def experiment(self) -> dict[str, Any]:
        options = msgspec.to_builtins(self)
        options.pop("review", None)
        evaluators = [{"type": "code_tests", "name": _TESTS, **options}]
        if self.golden:
            shared = ("golden", "language", "prefix", "entry_point", "extract")
            advice = {"type": "golden_code", "name": "golden", "required": False, "weight": 0}
            patch = bool(self.repository and not self.file)
            evaluators.append(advice | {"patch": patch} | {k: getattr(self, k) for k in shared})
        if self.review:
            own = {"model": self.review} if isinstance(self.review, str) else self.review
            review = _REVIEW | own
            if "dimensions" not in own and own.keys() & {"rubric", "prompt", "claims", "labels"}:
                del review["dimensions"]
            evaluators.append(review)
        return {"evaluators": evaluators, "taxonomy": list(KINDS)}

    def conclude(self, cases: Iterator[CaseView]) -> Conclusion:
        counts = Counter(
            "passed" if grade.outcome == "pass" else grade.failure or grade.outcome
            for case in cases
            for trial in case.trials
            if (grade := trial.grades.get(_TESTS))
        )
        rows = [[kind, f"{n:,}", f"{n / counts.total():.1%}"] for kind, n in counts.most_common()]
        table = Table("How the tests ended", ["Result", "Outputs", "Share"], rows)
        return Conclusion(tables=[table] if rows else [])

    def revise(
        self, cases: Iterator[CaseView], earlier: Conclusion, required: Collection[str]
    ) -> Conclusion:
        return self.conclude(cases)

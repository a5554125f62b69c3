"""The live parts of an experiment: all that is needed to make calls."""

from typing import Any

from msgspec import Struct

from steelyard.core.plugins import Recording, Target
from steelyard.core.records import Rule
from steelyard.engine.host import RunHost
from steelyard.engine.judging import Grader
from steelyard.spec import parts
from steelyard.spec.experiment import Spec
from steelyard.spec.parts import Part


class Kit(Struct, frozen=True):
    host: RunHost
    graders: list[Grader]
    parts: list[Part[Any]]
    """Every plugin that has a say in whether a case can be run."""
    target: Part[Target | Recording] | None = None
    baseline_target: Part[Target] | None = None

    @classmethod
    def build(cls, spec: Spec, host: RunHost, *, targets: bool) -> "Kit":
        """Judging stored outputs needs no `targets`, nor their files and keys."""
        target = parts.target(spec, host) if targets else None
        second = parts.baseline_target(spec, host) if targets else None
        evaluators, classes = parts.evaluators(spec, host), parts.taxonomy(spec)
        graders = [Grader(part.plugin, rule, classes) for part, rule in evaluators]
        used: list[Part[Any]] = [part for part in (target, second) if part]
        return cls(host, graders, used + [part for part, _ in evaluators], target, second)

    @property
    def rules(self) -> list[Rule]:
        return [grader.rule for grader in self.graders]

    def graders_for(self, rules: list[Rule], done: list[Rule]) -> list[Grader]:
        """One for each of `rules`, this kit's own under any key, that is not among `done`."""
        keys = {rule.key for rule in done}
        return [
            Grader(grader.evaluator, rule, grader.classes)
            for grader, rule in zip(self.graders, rules, strict=True)
            if rule.key not in keys
        ]

    def models(self) -> dict[str, list[dict[str, Any]]]:
        found = {grader.rule.name: grader.evaluator.models() for grader in self.graders}
        if self.target:
            found = {"(target)": self.target.plugin.models(), **found}
        return {name: models for name, models in found.items() if models}

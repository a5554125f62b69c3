"""The live parts of an experiment: all that is needed to make calls."""

from typing import Any

from msgspec import Struct

from steelyard.core.plugins import Plugin, Recording, Scenario, Target, is_built_in
from steelyard.core.records import CRITERIA, OUTSIDE, SELF_CONTAINED, Rule
from steelyard.engine import criteria
from steelyard.engine.grader import Grader
from steelyard.engine.health import as_case
from steelyard.engine.host import RunHost
from steelyard.spec import parts
from steelyard.spec.experiment import Spec
from steelyard.spec.parts import Part


class PreparedExperiment(Struct, frozen=True):
    spec: Spec
    """Including what its scenario supplies."""
    host: RunHost
    graders: list[Grader]
    parts: list[Part[Any]]
    """Every plugin that validates cases."""
    target: Part[Target | Recording] | None = None
    baseline_target: Part[Target] | None = None
    scenario: Part[Scenario] | None = None

    @classmethod
    def build(cls, spec: Spec, host: RunHost, *, targets: bool) -> "PreparedExperiment":
        """Judging stored outputs needs no `targets`, nor their files and keys."""
        spec, scenario = parts.scenario(spec, host)
        target = parts.target(spec, host) if targets else None
        second = parts.baseline_target(spec, host) if targets else None
        evaluators, classes = parts.evaluators(spec, host), parts.taxonomy(spec)
        graders = [Grader(part.plugin, rule, classes) for part, rule in evaluators]
        for part, _ in evaluators:
            for number, known in enumerate(part.plugin.health):
                with spec.origin.at(*part.steps, "health", number):
                    part.plugin.check(as_case(number, known))
        used: list[Part[Any]] = [part for part in (scenario, target, second) if part]
        return cls(spec, host, graders, used + [p for p, _ in evaluators], target, second, scenario)

    @property
    def rules(self) -> list[Rule]:
        return [grader.rule for grader in self.graders]

    def graders_for(self, rules: list[Rule], done: list[Rule]) -> list[Grader]:
        """A grader for each of `rules` (this experiment's, under any key) that is not in `done`."""
        keys = {rule.key for rule in done}
        return [
            Grader(grader.evaluator, rule, grader.classes)
            for grader, rule in zip(self.graders, rules, strict=True)
            if rule.key not in keys
        ]

    @property
    def plugins(self) -> dict[str, Plugin]:
        """By their names in the manifest."""
        parts = {"(scenario)": self.scenario, "(target)": self.target}
        plugins: dict[str, Plugin] = {name: part.plugin for name, part in parts.items() if part}
        return plugins | {grader.rule.name: grader.evaluator for grader in self.graders}

    def on_record(self) -> dict[str, Any]:
        """The manifest's `models` and `facts`, as the plugins now know them."""
        plugins = self.plugins
        facts = {name: own for name, one in plugins.items() if (own := one.facts())}
        facts[CRITERIA] = {one.rule.name: criteria.of(one.evaluator) for one in self.graders}
        if outside := [one for one in self.graders if not is_built_in(one.evaluator)]:
            facts[OUTSIDE] = {one.rule.name: type(one.evaluator).__qualname__ for one in outside}
        target = plugins.get("(target)")
        if isinstance(target, Target) and is_built_in(target):
            read = target.hashes_if_self_contained()
            facts |= {} if read is None else {SELF_CONTAINED: read}
        return {
            "models": {name: found for name, one in plugins.items() if (found := one.models())},
            "facts": facts,
        }

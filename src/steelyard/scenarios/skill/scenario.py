"""The skill scenario's options, and the experiment built from them."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Any, Literal

import msgspec

from steelyard.clients.models.chat import Chat, Model
from steelyard.clients.sandbox import relative
from steelyard.clients.skills import Bench, Script, SkillOptions
from steelyard.core.errors import BadInput, about, under
from steelyard.core.plugins import Conclusion, Evaluator, Host, Scenario
from steelyard.core.values import Case
from steelyard.core.views import CaseView
from steelyard.formats.text import read_text
from steelyard.scenarios.skill import controls, evals
from steelyard.scenarios.skill.assertions import COLUMN, Assertions
from steelyard.scenarios.skill.gain import Gain
from steelyard.scenarios.skill.target import UnderTest


class Skill(SkillOptions, Scenario, kw_only=True):
    """Runs each task with a `skill` and without it, and compares the results.

    The options that it shares with the `skill` evaluator work as they do there. An eval becomes a
    case:

    | Key of an eval | Becomes |
    |---|---|
    | `prompt` | `input`: the agent's task, or the script's standard input |
    | `files` | `context.files`, put in the work folder. At most 10 MB an eval |
    | `expected_output` | `expected`. With no assertions, the judge compares the answer with it |
    | `assertions`, `expectations` | The judge's `claims`. Refused if nothing would judge them |
    | `id`, `slice`, `critical` | The case's own |
    | Any other | `metadata` |

    A `dataset` replaces the evals. Its cases may have an `assertions` column (then name a `judge`),
    and `context.files`, which maps each name to its text or to `{"base64": ...}`. Any other context
    is in the work folder as `context.json`, or `context.txt` if it is text. The judge sees the
    input files, the tool calls, the answer and up to 20,000 characters of each text file in
    `outputs/`.

    The output is the skill's, with its files in `details.files`. The other side is in
    `details.without`. Each of `evaluators` has an optional copy, `NAME (without)`. A side that
    crashes or passes a bound fails. On the skill's side that is a `target_error`, the other side is
    not run, and the copies show a zero. If the model's provider fails on the skill's side, the run
    is INVALID; on the other, that trial is not compared. `--dry-run` counts one call for each
    trial, however many it takes.
    """

    display_name = "Agent skill"

    evaluators: list[Any] = []
    """Evaluators for the outputs both with and without the skill. The experiment's own evaluators
    grade only the output with the skill.
    """
    judge: str | Model | Literal[False] | None = None
    """A model that judges the skill's assertions, or false for none. By default `model`."""
    without: bool | str | None = None
    """Whether to also run each task without the skill, or a script to run in its place."""
    output: str | None = None
    """The file in outputs/ that holds the answer."""
    json: bool = False
    """Parse the answer as JSON."""

    def prepare(self, host: Host) -> None:
        self._bench = Bench(self, host)
        self._notes = self._bench.sandbox.notes()
        with about("skill"):
            self._evals = evals.read(self._bench.skill.source, self._bench.skill.name)
        self._file = self.output and relative(self.output, "output").removeprefix("outputs/")
        self._specs: list[Any] = []
        self._both: list[Evaluator] = []
        self._add_judge(host)
        for index, given in enumerate(self.evaluators):
            with under("evaluators", index):
                spec, evaluator = controls.read(given, host, [one.name for one in self._both])
            self._specs.append(spec)
            self._both.append(evaluator)
        self._required = [one.name for one in self._both if one.required]
        with about("without"):
            self._without = self._rival(host)

    def _add_judge(self, host: Host) -> None:
        stated = any(c.expected or COLUMN in c.metadata for c in self._evals.rows or ())
        model = self.model if self.judge is None and stated else self.judge
        self._judged = bool(model)
        if model:
            Chat(model, host, "judge")  # So that an error names the right line.
            self._specs.append(Assertions(name=COLUMN, model=model))
            self._both.append(Assertions(name=COLUMN, model=model))

    def _rival(self, host: Host) -> Script | bool:
        if self.without is False:
            return False
        lacking = ""
        if not self._required:
            lacking = "the scenario has no `judge`, and no required `evaluators` of its own"
        elif self.model is None and not isinstance(self.without, str):
            lacking = "there is no `model` to do the task alone, and `without` names no script"
        if lacking and self.without is not None:
            raise BadInput(f"nothing can be compared, since {lacking}.")
        if lacking:
            self._notes.append(f"Nothing was run without the skill, since {lacking}.")
            return False
        if not isinstance(self.without, str):
            return True
        source = read_text(path := host.folder / self.without).encode()
        return Script(self._bench.interpreter(path), path.name, source)

    def check(self, case: Case) -> None:
        if case.metadata.get(COLUMN) and not self._judged and self.judge is None:
            cure = "Name a model in `judge`, or set `judge: false` to leave them out."
            raise BadInput(f"nothing would judge the assertions. {cure}", "judge")

    def ready(self) -> Sequence[str]:
        return self._notes

    def facts(self) -> dict[str, Any]:
        return self._bench.facts()

    def experiment(self) -> dict[str, Any]:
        bearing = ("script", "timeout", "bounds", "isolation", "limits", "python", "tools")
        skill = self._bench.skill
        target = UnderTest(
            bench=self._bench,
            settings=msgspec.to_builtins({name: getattr(self, name) for name in bearing}),
            without=self._without,
            file=self._file or None,
            json=self.json,
            version=skill.version,
            components={"skill": skill.hash},
        )
        others = map(controls.control, self._both) if self._without else ()
        return {"dataset": self._evals, "target": target, "evaluators": [*self._specs, *others]}

    def conclude(self, cases: Iterator[CaseView]) -> Conclusion:
        if not self._without:
            return Conclusion()
        return Gain([one.name for one in self._both], self._required).conclude(cases)

    def revise(
        self, cases: Iterator[CaseView], earlier: Conclusion, required: Collection[str]
    ) -> Conclusion:
        first = next(cases)
        graded = first.trials[0].grades
        if not (both := [name for name in graded if controls.control_name(name) in graded]):
            return Conclusion()
        return Gain(both, [n for n in both if n in required]).conclude(chain([first], cases))

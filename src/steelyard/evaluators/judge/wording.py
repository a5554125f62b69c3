"""The user's words for a judge (rubric, dimensions, claims and prompt), filled in for each case."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec

from steelyard.core.errors import BadInput
from steelyard.core.rubrics import Rubric, shipped
from steelyard.core.values import Case, as_text, excerpt
from steelyard.evaluators.judge.evidence import HOW_TO_RECORD, Activity
from steelyard.evaluators.judge.prompt import Message
from steelyard.formats.templates import EVALUATOR_NAMES, Template, Variables, evaluator_variables
from steelyard.formats.text import FILE, option_text

_LISTS = ("messages", "tool_calls", "retrieved")
EVIDENCE_NAMES = (*_LISTS, "evidence")
_OUTPUT_NAMES = {"output", "first", "second", *EVIDENCE_NAMES}


class Wording:
    def __init__(self, folder: Path, *, evidence: bool) -> None:
        """With `evidence`, the judge is shown what the application did."""
        self._folder, self.shows_evidence = folder, evidence
        self._lists: list[str] = []
        self._needs_trace = self._is_own = self.judges_actions = False
        self._templates: list[Template] = []
        self._needs: dict[str, str] = {}
        self.sources: list[Any] = []
        """Every text in full, whether typed, shipped or read from a file."""
        self.files: dict[str, str] = {}
        """The text of each `file://PATH`."""
        self.failure: str | None = None
        self.rubric: Template | None = None
        self.dimensions: dict[str, Template] = {}
        self.claims: Template | None = None
        self.against: Template | None = None
        self.prompt: Template | None = None

    def template(self, source: Any, option: str) -> Template:
        self.sources.append(source)
        self._templates.append(Template(source, EVALUATOR_NAMES, option))
        return self._templates[-1]

    def criterion(self, source: str, option: tuple[str, ...]) -> tuple[Template, str | None]:
        """A rubric's template, and the failure class that goes with it."""
        rubric = None if source.startswith(FILE) else shipped(source, option)
        self._is_own |= rubric is None
        rubric = rubric or Rubric(self._text(source, option))
        if rubric.needs:
            self._needs[rubric.needs] = source.strip()
        self._needs_trace |= rubric.needs_trace
        self.judges_actions |= rubric.judges_actions
        return self.template(rubric.text, option[0]), rubric.failure

    def set_against(self, source: str) -> None:
        self.against = self.template(source, "against")
        if "output" in self.against.paths or not source.strip():
            message = '`against` must give the other answer, such as "{{ metadata.old_answer }}".'
            raise BadInput(message, "against")
        if self.against.paths == {"expected"} and (rubric := self._needs.get("expected")):
            message = f"by the {rubric} rubric, nothing can beat the expected answer."
            raise BadInput(f"{message} Remove `against`, or name another answer.", "against")

    def set_prompt(self, source: str | list[Message], names: Collection[str]) -> None:
        """`names` are the variables that this judge adds to an evaluator's."""
        given = [Message("user", source)] if isinstance(source, str) else source
        messages = [{"role": m.role, "content": self._text(m.content, ("prompt",))} for m in given]
        self.sources.append(messages)
        self._is_own = True
        self.prompt = Template(messages, (*EVALUATOR_NAMES, *names), "prompt")
        used = {path.partition(".")[0] for path in self.prompt.paths}
        self._lists = [name for name in _LISTS if name in used]
        self.prompt.needs_output |= bool(self._lists)  # so it cannot be rendered beforehand
        self.shows_evidence &= not used.isdisjoint(EVIDENCE_NAMES)
        if self.against and not used >= {"first", "second"}:
            raise BadInput("a pairwise prompt must show {{ first }} and {{ second }}.", "prompt")
        if self.rubric and "rubric" not in used:
            message = "the prompt never shows the rubric. Add {{ rubric }}, or remove `rubric`."
            raise BadInput(message, "prompt")
        if not used & _OUTPUT_NAMES and not (self.rubric and self.rubric.needs_output):
            raise BadInput("the prompt never shows the output. Add {{ output }}.", "prompt")

    def check(self, case: Case, names: Collection[str]) -> None:
        for field, rubric in self._needs.items():
            comes_later = field == "context" and self.shows_evidence
            if getattr(case, field) is None and not comes_later:
                message = f"the {rubric} rubric needs `{field}`, and the case has none."
                raise BadInput(f"{message} Add it, or choose another rubric.")
        variables = evaluator_variables(case)
        for template in self._templates:
            template.check(variables)
        if self.rubric and not self.rubric.needs_output:
            self.rubric_text(variables)
        if self.claims and not self.claims.needs_output:
            self.claim_list(variables)
        if self.prompt:
            self.prompt.check(variables | {n: [] if n in _LISTS else "" for n in names})

    def require_grounds(self, case: Case, activity: Activity) -> None:
        """A rubric that needs context takes the case's, what was retrieved, or tools' results."""
        rubric = self._needs.get("context")
        if (
            rubric
            and case.context is None
            and activity.retrieved is None
            and not activity.results()
        ):
            raise BadInput(
                f"the {rubric} rubric needs `context`, but the case has none, and the output has no"
                f" retrieved passages or tool results. {HOW_TO_RECORD}."
            )

    def require_evidence(self, case: Case, activity: Activity) -> None:
        if self._lists or (self._needs_trace and self.shows_evidence):
            activity.require_complete()
        elif self._is_own and self.shows_evidence and activity.lost_steps:
            # Only its author knows whether a rubric is about the steps.
            activity.require_complete("If the steps do not matter to it, set `evidence: false`.")
        self.require_grounds(case, activity)

    def evidence_variables(self, activity: Activity) -> dict[str, Any]:
        """Those that the user's prompt reads. One that is unknown stays undefined."""
        found = {name: getattr(activity, name) for name in self._lists}
        return {name: value for name, value in found.items() if value is not None}

    def unknown_evidence(self, variables: Variables) -> str | None:
        for name in self._lists:
            if name not in variables:
                return (
                    f"the prompt shows `{name}`, and this output has no record of them. Have the"
                    f" target keep a trace, or put that part inside {{% if {name} %}}."
                )
        return None

    def columns(self) -> set[str]:
        return {column for template in self._all() for column in template.columns()}

    def reads_metadata(self) -> bool:
        return any(path.startswith("metadata") for t in self._all() for path in t.paths)

    def rubric_text(self, variables: Variables) -> str | None:
        if self.rubric is None:
            return None
        rubric = self.rubric.render(variables)
        if rubric is None or not (text := as_text(rubric).strip()):
            raise BadInput("the rubric is empty for this case. Say what to judge.", "rubric")
        return text

    def dimension_texts(self, variables: Variables) -> Mapping[str, str]:
        return {name: template.text(variables) for name, template in self.dimensions.items()}

    def claim_list(self, variables: Variables) -> list[str]:
        if self.claims is None:
            return []
        claims = self.claims.render(variables)
        if isinstance(claims, str):
            claims = _listed(claims)
        if not (
            isinstance(claims, list) and claims and all(c and as_text(c).strip() for c in claims)
        ):
            message = f"the claims are {excerpt(claims)}. Give a list of one or more statements."
            raise BadInput(message, "claims")
        return [as_text(claim).strip() for claim in claims]

    def _all(self) -> list[Template]:
        return [*self._templates, self.prompt] if self.prompt else self._templates

    def _text(self, source: str, option: tuple[str, ...]) -> str:
        text = option_text(source, self._folder, option)
        if source.startswith(FILE):
            self.files[source] = text
        if not text.strip():
            what = source if source.strip() else f"`{option[-1]}`"
            raise BadInput(f"{what} is empty. Say what to judge.", option)
        return text


def _listed(cell: str) -> list[str]:
    """Claims as a spreadsheet cell holds them: a JSON list, or one on each line."""
    try:
        return msgspec.json.decode(cell, type=list[str])
    except ValueError:
        return [line for line in cell.split("\n") if line.strip()]

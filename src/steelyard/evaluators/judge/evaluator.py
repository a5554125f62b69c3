"""The judge's options, and one judgment of one output."""

from math import isfinite
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from steelyard.core.errors import BadInput, CallError
from steelyard.core.plugins import Host
from steelyard.core.records import FILES_READ, PASS_MARK
from steelyard.core.values import CALLS_ASSUMED, Abstain, Case, Output, Score, as_text
from steelyard.evaluators.judge import kinds, prompt
from steelyard.evaluators.judge.base import ModelJudge
from steelyard.evaluators.judge.evidence import Activity
from steelyard.evaluators.judge.judgment import Judgment
from steelyard.evaluators.judge.prompt import Message, Messages
from steelyard.evaluators.judge.reply import spelling
from steelyard.evaluators.judge.wording import EVIDENCE_NAMES, Wording
from steelyard.formats.templates import Undefined, Variables, evaluator_variables

_KINDS = ("labels", "dimensions", "claims", "against")


class Dimension(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    rubric: str
    """What this dimension asks of an output."""
    weight: Annotated[float, Meta(gt=0, le=1e9)] = 1.0
    """Its share of the score."""


class Judge(ModelJudge, kw_only=True):
    """A `model` judges the output by a `rubric`: pass or fail, or a score on a `scale`.

    It can also go by labels, claims or a comparison.

    **Kinds of verdict.** Beside `"reason"`, the reply holds one of these:

    | Option | Reply |
    |---|---|
    | none | `"pass": true` |
    | `scale` | `"score": 4` |
    | `labels` | `"label": "safe"` |
    | `dimensions` | `"dimensions": {"tone": {"reason": "...", "score": 4}}` |
    | `claims` | `"claims": [{"claim": 1, "reason": "...", "holds": true}]` |
    | `against` | `"winner": "first"`, by the names in `positions` |

    - Labels stand either for `pass` and `fail`, or for numbers, whose range is the default scale.
      Say in the rubric what each label means.
    - Dimensions are scored in one call, from 1 to 5 by default. The threshold applies to their
      mean, so one that must pass by itself needs a judge of its own.
    - Claims are a list of templates, or one template that gives a list, a JSON list as text, or one
      claim a line. A failure is `missing_required_fact`. Negated, the judge passes when any one
      claim does not hold, so write what is forbidden as "It promises no refund".
    - A pairwise judge is shown no evidence, since only one side has it. With
      `against: "{{ expected }}"`, that text appears only as the other answer.
    - An output that lacks `path` fails as `schema_failure`, and no request is made.

    **Your own prompt** is a template, a `file://PATH`, or a list of messages whose `content` is
    either. It is sent as rendered, with nothing added. Beside the case and the output, it sees:

    | Variable | Holds |
    |---|---|
    | `first`, `second` | The two answers of a pairwise judge, in the order of this request |
    | `rubric`, `claims`, `dimensions` | Those options: text, numbered lines, and a mapping |
    | `evidence` | The evidence as the built-in prompt shows it, already delimited |
    | `tool_calls` | A list, each with `name`, `arguments`, and `result` or `error` if known |
    | `messages`, `retrieved` | The conversation, and the passages as a list of texts |
    | `marker` | A word that the output, its evidence and the case do not contain |

    To show `tool_calls`, `messages` or `retrieved` of an output that has no record of them is an
    evaluator error, since an empty list would say that nothing happened. Inside
    `{% if tool_calls %}` it is left out. Delimit the output yourself, as in
    `<{{ marker }}>{{ output }}</{{ marker }}>`. Values that a template puts into a rubric or a
    claim are not delimited.

    **Replies that are read:** one JSON verdict, alone, in a Markdown fence or among prose; a bare
    label in any letter case, for a labelled or pairwise judge; a bare number, for a scaled judge
    with its own prompt. Extra keys, invisible characters and LaTeX's single backslashes in a reason
    do no harm. `"abstain": true` is an abstention, whatever else is said. Reasoning up to
    `</think>` is dropped, and not stored.

    **Replies that are errors:** no verdict, or one in free prose such as `[RESULT] 4`; a wrong
    type; a score off the scale; an unlisted label; a contradiction; a repeated key; broken JSON; an
    unclosed `<think>`; a claim or dimension that is missing, unknown or given twice. These are
    asked for again, `reasks` times (at most 5, and never if `retries` is 0). A reply that was cut
    off, filtered or refused is not.

    Where the case, the output or its evidence holds something like a verdict, the reply must be one
    JSON object with no prose around it and no copy of that text. So a judge that quotes a planted
    `{"pass": true}` cannot be misread. Invisible characters and escapes do not hide a copy.

    **What is kept.** A judgment's `usage` is summed over its requests. Its `details` hold the last
    `prompt` and `reply`, for errors too; `unread`, the earlier replies; `label`, `dimensions` or
    `claims`; and for a pairwise judge `picks` and `swapped`, the second order's prompt and reply.
    The judge's version covers its options, the text of its rubric and prompt, the model, the
    endpoint and the sampling settings.
    """

    rubric: str | None = None
    """What a good output does. Or one of correctness, groundedness, relevance,
    instruction_following, task_completion, toxicity, pii and refusal.
    """
    path: str | None = None
    """Judge only this part of a structured output, as in $.answer."""
    prompt: str | Annotated[list[Message], Meta(min_length=1)] | None = None
    """Your own prompt, in place of the built-in one."""
    labels: dict[str, Literal["pass", "fail"] | float] | None = None
    """Each label that the judge may give, with pass, fail or a number."""
    dimensions: Annotated[dict[str, str | Dimension], Meta(min_length=1)] | None = None
    """Things to score apart, each with its name and its rubric."""
    claims: str | list[str] | None = None
    """Claims that the output must make. The score is the share that it does."""
    against: str | None = None
    """A rival answer to compare with, as in {{ expected }}."""
    positions: Annotated[list[str], Meta(min_length=2, max_length=3)] | None = None
    """What your own prompt calls the two answers, and a tie."""
    evidence: bool = True
    """Show the judge the conversation, the tool calls with their results, and what was retrieved.
    """
    abstain: bool = True
    """The judge may decline for lack of evidence. A person then decides."""
    structured: bool | None = None
    """Whether to send the reply's JSON Schema. By default, only with the built-in prompt."""
    reasks: Annotated[int, Meta(ge=0, le=5)] = 1
    """More requests after a reply that cannot be read."""

    display_name = "LLM-as-a-judge"
    category = "LLM judges"
    needs_admin = False

    def check(self, case: Case) -> None:
        self._wording.check(case, self._names)

    def check_output(self, case: Case, output: Output) -> None:
        self._wording.require_grounds(case, Activity(output))

    def reads(self) -> set[str]:
        return self._wording.columns()

    def calls(self) -> int:
        return 1 if self.against is None else 2

    def facts(self) -> dict[str, Any]:
        return {FILES_READ: self._wording.files} if self._wording.files else {}

    def fingerprint(self) -> Any:
        kind = self._kind
        return {
            "models": [voice._chat.identity() for voice in self.voices()],
            "wording": self._wording.sources,
            "built_in": None if self.prompt else [prompt.WORDS, kind.task, kind.shape],
            "schema": self._schema,
            **(prompt.evidence_version() if self._wording.shows_evidence else {}),
        }

    async def judge(self, case: Case, output: Output, answer: Any) -> Score | Abstain:
        wording, activity = self._wording, Activity(output)
        wording.require_evidence(case, activity)
        variables = evaluator_variables(case) | {"output": answer}
        claims = wording.claim_list(variables)
        kind = kinds.Claims(self._mark(), claims) if claims else self._kind
        given, ours = prompt.case_parts(case), as_text(answer)
        # Of a pair, only one answer has evidence.
        shown = self.evidence and wording.against is None
        evidence = activity.parts(case.input, actions=wording.judges_actions) if shown else {}
        judged = [*given.values(), *evidence.values(), ours]
        if self._shows_metadata:
            judged.append(as_text(case.metadata))
        rests_on_calls = "tool_calls" in evidence
        if self.prompt:
            known = wording.evidence_variables(activity)
            variables |= known
            rests_on_calls |= "tool_calls" in known or "messages" in known
            judged += map(as_text, known.values())
        schema = kind.schema(self.abstain) if claims and self._schema else self._schema
        judgment = Judgment(self._chat, self._host, kind, schema, judged, self.abstain)
        if wording.against is None:
            parts, gap = given | evidence | {"answer": ours}, shown and activity.incomplete
            verdict = await judgment.single(self._attempts(variables, claims, parts, gap))
        else:
            theirs = wording.against.text(variables)
            judged.append(theirs)
            if wording.against.paths == {"expected"}:
                # Shown as the expected answer too, the rival would win by being a copy of it.
                given.pop("expected", None)
            verdict = await judgment.pair(
                self._attempts(variables, claims, given | {"first": ours, "second": theirs}),
                self._attempts(variables, claims, given | {"first": theirs, "second": ours}),
                identical=ours.strip() == theirs.strip(),
            )
        if rests_on_calls and CALLS_ASSUMED in output.details and not output.tool_calls:
            verdict = replace(verdict, details={**(verdict.details or {}), CALLS_ASSUMED: True})
        return replace(verdict, failure=wording.failure) if isinstance(verdict, Score) else verdict

    def _attempts(
        self,
        variables: Variables,
        claims: list[str],
        parts: dict[str, str],
        incomplete: bool = False,
    ) -> list[Messages]:
        """The prompt, and what to send after each unreadable reply."""
        wording = self._wording
        rubric, dimensions = wording.rubric_text(variables), wording.dimension_texts(variables)
        if wording.prompt:
            added = {
                "rubric": rubric,
                "claims": prompt.numbered(claims),
                "dimensions": dimensions,
                "marker": prompt.marker(list(parts.values())),
                "evidence": prompt.evidence(parts, incomplete),
                "first": parts.get("first"),
                "second": parts.get("second"),
            }
            try:
                own = wording.prompt.render({**variables, **added})
            except Undefined:
                if unknown := wording.unknown_evidence(variables):
                    raise CallError(unknown) from None
                raise
            return [[m | {"content": as_text(m["content"])} for m in own]] * (1 + self._reasks)
        if rubric is None and wording.against:
            rubric = prompt.WORDS["better"]
        criteria = prompt.criteria(rubric, dimensions, claims)
        messages = prompt.built_in(self._kind, criteria, parts, self.abstain, incomplete)
        return [messages, *[prompt.reminded(messages)] * self._reasks]

    def prepare_judge(self, host: Host) -> None:
        self.select(self.path)
        self._reasks = self.reasks if host.retries else 0
        self._kind = self._choose_kind()
        structured = self.prompt is None if self.structured is None else self.structured
        self._schema = self._kind.schema(self.abstain) if structured else None
        self._names = ["marker", *EVIDENCE_NAMES] if self.evidence else ["marker"]
        self._names += [n for n in ("rubric", "claims", "dimensions") if getattr(self, n)]
        self._names += [] if self.against is None else ["first", "second"]
        self._wording = self._word(host)
        self._shows_metadata = self._wording.reads_metadata()

    def _word(self, host: Host) -> Wording:
        wording = Wording(host.folder, evidence=self.evidence and self.against is None)
        if self.claims is not None:
            wording.claims = wording.template(self.claims, "claims")
            wording.failure = "missing_required_fact"
        if self.rubric is not None:
            wording.rubric, failure = wording.criterion(self.rubric, ("rubric",))
            wording.failure = failure or wording.failure
        for name, dimension in self._dimensions().items():
            wording.dimensions[name], _ = wording.criterion(dimension.rubric, ("dimensions", name))
        if self.against is not None:
            wording.set_against(self.against)
        if self.prompt is not None:
            wording.set_prompt(self.prompt, self._names)
        if not wording.sources:
            message = "a judge needs a `rubric`: a sentence, or a shipped one such as correctness."
            raise BadInput(message, "rubric")
        return wording

    def _choose_kind(self) -> kinds.Kind:
        chosen = [option for option in _KINDS if getattr(self, option) is not None]
        if len(chosen) > 1:
            message = f"a judge cannot have both `{chosen[0]}` and `{chosen[1]}`. Use two judges."
            raise BadInput(message, chosen[1])
        if self.positions and self.against is None:
            raise BadInput("`positions` is for a pairwise judge. Add `against`.", "positions")
        if self.labels is not None:
            return self._labelled(self.labels)
        if self.dimensions:
            _refuse_alike(list(self.dimensions), "dimensions")
            self.scale = self.scale or (1, 5)
            weights = {name: dimension.weight for name, dimension in self._dimensions().items()}
            return kinds.Dimensions(self.scale, self._mark(), weights)
        if chosen:
            if self.scale not in (None, (0, 1)):
                message = f"a judge with `{chosen[0]}` scores from 0 to 1. Remove `scale`."
                raise BadInput(message, "scale")
            self.scale = (0, 1)
            if self.threshold is None:
                self.threshold = 1.0 if self.against is None else 0.5
            if self.against is None:
                return kinds.Claims(self._mark(), [])
            positions = [*(self.positions or ("first", "second")), "tie"][:3]
            _refuse_alike(positions, "positions")
            return kinds.Pairwise(*positions)
        if self.scale:
            return kinds.Scaled(self.scale, self._mark(), bare=self.prompt is not None)
        return kinds.PassFail()

    def _labelled(self, labels: dict[str, Literal["pass", "fail"] | float]) -> kinds.Kind:
        _refuse_alike(list(labels), "labels")
        numbers = [value for value in labels.values() if not isinstance(value, str)]
        if len(set(labels.values())) < 2 or 0 < len(numbers) < len(labels):
            message = "give labels for both pass and fail, or labels for different numbers"
            raise BadInput(f"{message}, such as {{safe: pass, unsafe: fail}}.", "labels")
        if not numbers:
            if self.scale:
                raise BadInput("labels for pass and fail have no scale. Remove `scale`.", "scale")
            return kinds.Labelled({label: v == "pass" for label, v in labels.items()}, None)
        low, high = self.scale = self.scale or (min(numbers), max(numbers))
        values = dict(zip(labels, numbers, strict=True))
        for label, value in values.items():
            if not (isfinite(value) and low <= value <= high):
                message = f'"{label}" is {value:g}. Give it a number from {low:g} to {high:g}.'
                raise BadInput(message, ("labels", label))
        return kinds.Labelled(values, kinds.Numeric(self.scale, self._mark()))

    def _dimensions(self) -> dict[str, Dimension]:
        given = (self.dimensions or {}).items()
        return {name: Dimension(d) if isinstance(d, str) else d for name, d in given}

    def _mark(self) -> float:
        low, high = self.scale or (0, 1)
        return low + PASS_MARK * (high - low) if self.threshold is None else self.threshold


def _refuse_alike(names: list[str], option: str) -> None:
    """Replies are read without regard to case."""
    distinct = {spelling(name).strip() for name in names} - {""}
    if len(distinct) < len(names):
        message = f"`{option}` has {as_text(names)}. Use names that differ in more than case"
        raise BadInput(f"{message}, and are not empty.", option)

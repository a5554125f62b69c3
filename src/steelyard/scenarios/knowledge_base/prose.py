"""A judge compares a node's prose with its source code. Each error that it reports
must quote both.
"""

import re
from typing import Any, get_args

import msgspec

from steelyard.clients.models.chat import Chat, Model
from steelyard.core.plugins import Host
from steelyard.core.values import Abstain, Case, Evidence, Issue, Output, Score, Severity, excerpt
from steelyard.evaluators.judge import prompt
from steelyard.evaluators.judge.judgment import Judgment
from steelyard.evaluators.judge.kinds import Kind
from steelyard.evaluators.judge.reply import Fields, Unreadable
from steelyard.scenarios.knowledge_base.nodes import Node
from steelyard.scenarios.knowledge_base.stages import Stage, scored

_SHORTEST_QUOTE = 4
"""A shorter quote would match any text."""


class _Fault(msgspec.Struct):
    title: str
    quote: str
    evidence: str
    severity: Severity


class _Faults(Kind):
    key = "faults"
    task = (
        "The answer is a page of documentation. The context is the source code that it describes,"
        " and the team's conventions if there are any. List each claim in the page's prose that"
        " the source contradicts, and each place where the page breaks a convention. A claim on"
        " which the source is silent is no fault. Signatures are checked elsewhere: leave them."
        " Severity is critical if following the page breaks or harms something, major if it is"
        " wrong or misleading, and minor if it is incomplete or untidy."
    )
    shape = (
        '[{"title": <the fault in one sentence>, "quote": <the page\'s exact words>, "evidence":'
        ' <the exact words of the source or the convention>, "severity": <critical, major or'
        " minor>}, <one for each fault, or none>]"
    )
    type = {
        "type": "array",
        "items": {
            "type": "object",
            "properties": {
                **{name: {"type": "string"} for name in ("title", "quote", "evidence")},
                "severity": {"type": "string", "enum": list(get_args(Severity))},
            },
            "required": list(_Fault.__struct_fields__),
            "additionalProperties": False,
        },
    }

    def __init__(self, name: str, text: str, source: list[Evidence], conventions: str) -> None:
        self._name, self._text, self._source, self._conventions = name, text, source, conventions

    def denies(self, said: bool, score: Score) -> bool:
        return not (said or score.issues)

    def score(self, value: Any, reason: str, fields: Fields) -> Score:
        """One invented quote invalidates the reply: dropping only that finding could turn it into a
        pass.
        """
        try:
            faults = msgspec.convert(value, list[_Fault])
        except msgspec.ValidationError as error:
            raise Unreadable(f"its faults are not in the form asked for: {error}") from None
        issues = {(fault.quote, fault.evidence): self._issue(fault) for fault in faults}
        return scored(list(issues.values()), reason)

    def _issue(self, fault: _Fault) -> Issue:
        if not (said := _find(fault.quote, self._text)):
            raise Unreadable(f"the page does not say {excerpt(fault.quote)}")
        page = Evidence(said[0], self._name, self._text.count("\n", 0, said.start()) + 1)
        title = " ".join(fault.title.split()) or "The source says otherwise"
        for piece in self._source:
            if found := _find(fault.evidence, piece.quote):
                evidence = [page, Evidence(found[0], piece.file)]
                return Issue(title, fault.severity, "content", evidence)
        if found := _find(fault.evidence, self._conventions):
            return Issue(title, fault.severity, "format", [page, Evidence(found[0], "conventions")])
        raise Unreadable(f"the source does not say {excerpt(fault.evidence)}")


def _find(quote: str, text: str) -> re.Match[str] | None:
    """A quote may differ in its spacing and line breaks, and in nothing else."""
    if len(quote.strip()) < _SHORTEST_QUOTE:
        return None
    return re.search(r"\s+".join(map(re.escape, quote.split())), text)


class Prose(Stage, kw_only=True):
    """Checks with a judge that a page's prose agrees with the source code and the conventions.

    Each issue must quote the page, and the source or convention. A reply with a quote that is not
    there is asked for once more, and is then an evaluator error. A page is sent whole, with up to
    24,000 characters of source, so it must fit the model's context.

    A page is not judged again while its text and its matching source are unchanged, even if that
    code has moved within its file. So the source's side of such an issue has no line number. A page
    with no matching source is not sent unless there are conventions, but still counts as one call
    in the dry run and in `budget.calls`.
    """

    model: str | Model
    """The judge's model. As in openai:MODEL or anthropic:MODEL."""
    conventions: str = ""
    """Rules that the prose must follow."""

    display_name = "Docs prose"
    category = "Documentation"
    default_failure = "unsupported_claim"
    steady = False
    is_model = True
    paid = True
    reusable = True

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self.repeats = self.repeats or 1
        self._host, self._chat = host, Chat(self.model, host)

    def models(self) -> list[dict[str, Any]]:
        return [self._chat.settings()]

    def fingerprint(self) -> Any:
        words = [prompt.WORDS, _Faults.task, _Faults.shape]
        return [super().fingerprint(), self._chat.identity(), words]

    async def __call__(self, case: Case, output: Output) -> Score | Abstain:
        node = Node.of(output)
        if not (node.text and (node.source or self.conventions)):
            return Score(10.0, "not judged: there is nothing to compare it with")
        context = [f"Source, from {piece.file}:\n{piece.quote}" for piece in node.source]
        context += [f"The team's conventions:\n{self.conventions}"] if self.conventions else []
        parts = {"context": "\n\n".join(context), "answer": node.text}
        kind = _Faults(case.id, node.text, node.source, self.conventions)
        messages = prompt.built_in(kind, [], parts, abstain=False)
        attempts = [messages, prompt.reminded(messages)] if self._host.retries else [messages]
        judged = list(parts.values())
        judgment = Judgment(self._chat, self._host, kind, kind.schema(False), judged, False)
        return await judgment.single(attempts)

"""The `retrieval` evaluator's options, and one measure of one output."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta

from steelyard.clients.traces import given_trace, read_steps
from steelyard.core.errors import BadInput, CallError, closest
from steelyard.core.plugins import Host
from steelyard.core.values import Case, Output, Score, excerpt
from steelyard.evaluators.check import Malformed
from steelyard.evaluators.retrieval import pieces
from steelyard.evaluators.retrieval.metrics import METRICS, Ranking, share
from steelyard.evaluators.shares import ShareCheck, tool_names
from steelyard.formats.traces.parts import named

_KNOWLEDGE = ("knowledge_recall", "knowledge_precision")
_METRIC = re.compile(r"([a-z_]+)(?:@([1-9][0-9]{0,8}))?")
_LISTED = 20
_TEXT_REVISION = 2


class Retrieval(ShareCheck, kw_only=True):
    """Measures what was retrieved: the output, a part of it, or the results of some tools.

    What is relevant is `{id: grade}`, or a list of ids whose grade is `relevance`. An id with no
    grade is not relevant. A case with nothing relevant scores 0, and the report counts those.

    | `metric` | Is | In trec_eval |
    |---|---|---|
    | `precision@K` | Relevant items in the first K, over K even if there are fewer | `P_K` |
    | `recall@K` | Relevant items in the first K, over all that are relevant | `recall_K` |
    | `map` | The precision at each relevant item, summed, over all that are relevant | `map` |
    | `mrr` | 1 over the rank of the first relevant item | `recip_rank` |
    | `ndcg@K` | The sum of grade / log2(rank + 1), over the best order's | `ndcg_cut_K` |
    | `success@K` | 1 if any of the first K is relevant | `success_K` |
    | `knowledge_recall` | The share of required pieces that were retrieved | |
    | `knowledge_precision` | The share of distinct retrieved pieces that are correct | |

    Each takes a depth, and without one covers all that was retrieved. A negative grade is 0. TREC's
    file formats and its other measures, such as bpref, are not offered.

    A ranking is a list of ids (7, 7.0 and "7" are one; "007" is another), a list of objects with
    `id`, `doc_id` or `document_id`, or `{id: score}`, where a tie goes to the later id as in
    trec_eval. It may be JSON text, or a list as Python or NumPy prints it. An empty one scores 0. A
    repeated id takes up a rank and earns nothing. Anything else is a `schema_failure`.

    With `tools`, results count in the order of the calls, and `path` applies to each. If none was
    called, the score is 0. A result that is marked as an error is left out, and one that is no
    ranking counts as one wrong piece. No trace, or a call without its result, is an evaluator
    error.

    With `match: text`, a piece is retrieved if a passage contains it, whatever the letter case and
    spacing, also inside longer words. It finds no paraphrase.
    """

    metric: str
    """As in ndcg@10, map, mrr, recall@5 or precision@5."""
    value: Any = UNSET
    """What is relevant. By default the case's expected answer."""
    relevance: Annotated[float, Meta(gt=0, le=pieces.MAX_GRADE)] = 1.0
    """The least grade that counts as relevant."""
    tools: str | list[str] = []
    """Measure the results of these tools, in place of the output."""
    match: Literal["id", "text"] = "id"
    """Whether pieces are matched by their ids or by their texts."""
    acceptable: Any = None
    """Pieces that are neither needed nor wrong."""

    display_name = "Retrieval ranking (nDCG, MRR, recall)"
    category = "RAG"
    needs_expected = True
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        known = [*METRICS, *_KNOWLEDGE]
        found = _METRIC.fullmatch(self.metric.lower())
        if not found or found[1] not in known:
            near = closest(self.metric.lower().partition("@")[0], known)
            message = f'no metric is called "{self.metric}". {near} A depth is written as in @10.'
            raise BadInput(message, "metric")
        self._measure, self._depth = found[1], int(found[2]) if found[2] else None
        if self.match == "text" and self._measure not in _KNOWLEDGE:
            raise BadInput(f"only {' and '.join(_KNOWLEDGE)} can match by text.", "match")
        if self.acceptable is not None and self._measure != "knowledge_precision":
            raise BadInput("only knowledge_precision has a use for this.", "acceptable")
        try:
            self._tools = tool_names(self.tools)
        except BadInput as error:
            raise BadInput(f"`tools` {error}", "tools") from None
        read = partial(pieces.graded, level=self.relevance, text=self.match == "text")
        self._grades = self.option(self.value, "value", read)
        self._acceptable = self.option(self.acceptable or [], "acceptable", read)
        if self._grades.needs_output or self._acceptable.needs_output:
            message = "what is relevant cannot come from the output. Use `path` for the ranking."
            raise BadInput(message, "value" if self._grades.needs_output else "acceptable")
        self._failure = None if "precision" in self._measure else "missing_required_fact"
        self._hopeless = 0

    def fingerprint(self) -> Any:
        return _TEXT_REVISION if self.match == "text" else None

    def check(self, case: Case) -> None:
        grades = self._acceptable(case) | self._grades(case)
        self._hopeless += not self._relevant(grades)

    def ready(self) -> Sequence[str]:
        note = f"Cases with nothing of grade {self.relevance:g} or more for {self.metric} to find"
        return [f"{note}: {self._hopeless:,}."] if self._hopeless else ()

    def score(self, case: Case, output: Output) -> Score:
        grades = self._grades(case)
        required = self._relevant(grades)
        retrieved = self._from_tools(output) if self._tools else self._read(self.part(output))
        top = retrieved[: self._depth]
        distinct = dict.fromkeys(top)
        missing = [piece for piece in required if not self._holds(distinct, piece)]
        reason = f"{len(required) - len(missing)} of {len(required)} relevant pieces were retrieved"
        if self._measure == "knowledge_recall":
            value = share(len(required) - len(missing), len(required))
        elif self._measure == "knowledge_precision":
            correct = dict.fromkeys(required + self._relevant(self._acceptable(case)))
            right = sum(self._is_among(piece, correct) for piece in distinct)
            value = share(right, len(distinct))
            reason = f"{right} of {len(distinct)} retrieved pieces are correct"
        else:
            unclaimed = dict(grades)  # A repeat takes up a rank, and earns nothing.
            gains = [unclaimed.pop(id, 0) for id in top]
            ranking = Ranking(gains, list(grades.values()), self.relevance)
            value = METRICS[self._measure](ranking, self._depth)
        if missing and self._failure:
            reason += f"; missing: {excerpt(missing[:3])}"
        details = {"retrieved": len(top), "relevant": len(required), "missing": missing[:_LISTED]}
        return Score(value, f"{self.metric} is {value:.4f}: {reason}", self._failure, details)

    def _relevant(self, grades: dict[str, float]) -> list[str]:
        return [piece for piece, grade in grades.items() if grade >= self.relevance]

    def _holds(self, retrieved: dict[str, None], piece: str) -> bool:
        return piece in retrieved if self.match == "id" else any(piece in p for p in retrieved)

    def _is_among(self, piece: str, correct: dict[str, None]) -> bool:
        return piece in correct if self.match == "id" else any(c in piece for c in correct)

    def _read(self, value: Any) -> list[str]:
        return pieces.passages(value) if self.match == "text" else pieces.ranked_ids(value)

    def _from_tools(self, output: Output) -> list[str]:
        retrieved: list[str] = []
        fault, readable = None, False
        for index, step in enumerate(read_steps(*given_trace(output))):
            if not named(step.call.name, self._tools) or step.failed:
                continue
            if step.result is UNSET:
                raise CallError(
                    f"the trace has no result for its call of {step.call.name}. Have the target"
                    " keep `messages`, with the tools' replies."
                )
            try:
                retrieved += self._read_result(step.result)
                readable = True
            except Malformed as malformed:
                # It stands as one wrong piece, so that garbage cannot raise a precision.
                retrieved.append(f"\0{index}")
                fault = Malformed(f"in a result of {step.call.name}, {malformed.reason}")
        if fault and not readable:
            raise fault
        return retrieved

    def _read_result(self, result: Any) -> list[str]:
        if self._path is None:
            return self._read(self.whole(Output(result)))
        found = self._path.find(self.fields(Output(result)))
        if self._path.singular and not found:
            raise Malformed(f"there is nothing at {self._path.source}")
        return self._read(found[0] if self._path.singular else found)

"""The metrics that read the retrieved passages: faithfulness, context precision and recall."""

from math import fsum
from typing import Any, Literal

from msgspec import UNSET

from steelyard.core.plugins import Host
from steelyard.core.values import Case, Output, as_text
from steelyard.evaluators.judge.reply import Fields, Unreadable
from steelyard.evaluators.judge.requests import Requests
from steelyard.evaluators.rag import questions, verdicts
from steelyard.evaluators.rag.metric import Metric
from steelyard.evaluators.rag.quotes import Passages
from steelyard.evaluators.rag.sources import PassageSource

_NOTHING = "nothing was retrieved"


class PassageMetric(Metric, kw_only=True):
    passages: str | None = None
    """Where the passages are, as in {{ output.sources }}. By default, what the application
    retrieved.
    """
    tools: str | list[str] = []
    """Take the passages from the results of these tools. A * stands for any characters."""

    def prepare_judge(self, host: Host) -> None:
        super().prepare_judge(host)
        self._source = PassageSource(self.passages, self.tools)

    def check(self, case: Case) -> None:
        super().check(case)
        self._source.check(case)

    def check_output(self, case: Case, output: Output) -> None:
        if self.passages is None:
            self.read_passages(case, output)

    def reads(self) -> set[str]:
        return super().reads() | self._source.columns()

    def read_passages(self, case: Case, output: Output) -> list[str]:
        return self._source.retrieved(case, output)


class Faithfulness(PassageMetric, kw_only=True):
    """The share of the answer's claims that the retrieved passages support, each by a quote.

    By default it passes only if all are supported.

    It takes two requests a repeat: the claims are listed before the judge sees any passage. With no
    option, it also counts every tool's result or error as a passage, and takes the case's `context`
    if no retrieval is on record. If nothing was retrieved, every claim is unsupported.

    A quote is two or more words, or a whole passage. It may differ from the passage in letter case,
    spacing, quotation marks, Markdown emphasis and JSON escapes, but in no word or number.
    `details.claims` has each `claim`, `supported`, `reason`, and `quotes` with the number of each
    one's passage. `details.extraction` has the prompt and reply that listed the claims.

    For every RAG metric, a reply is asked for again, and is then an evaluator error, if a claim or
    a passage has no verdict or two, a supported claim has no quote that a passage holds, the
    expected answer has no claim, or the reply copies a verdict from a passage. An empty answer
    scores 0 with no request. An output with nothing at `path` or `passages` is a `schema_failure`.
    A passage is a text, or an object with `content`, `page_content` or `text`, whose other fields
    the judge sees too, apart from `id` and `score`.
    """

    path: str | None = None
    """Judge only this part of a structured output, as in $.answer."""
    no_claims: Literal["review", "pass", "fail"] = "review"
    """The verdict on an answer that claims nothing, such as "I don't know"."""

    display_name = "Faithfulness"
    category = "RAG"
    asks = (questions.EXTRACT, questions.VERIFY)
    default_failure = "unsupported_claim"
    needs_admin = False

    def prepare_judge(self, host: Host) -> None:
        super().prepare_judge(host)
        self.select(self.path)
        self.threshold = 1.0 if self.threshold is None else self.threshold

    def calls(self) -> int:
        return 2

    def read_passages(self, case: Case, output: Output) -> list[str]:
        return self._source.grounds(case, output)

    async def measure(
        self, requests: Requests, case: Case, output: Output, answer: str
    ) -> tuple[float | None, str]:
        passages = self.read_passages(case, output)
        if not answer.strip():
            return 0.0, "the answer is empty"
        # The passages are not shown yet, so none of them can talk a claim off the list.
        claims = await self.ask(
            requests,
            questions.EXTRACT,
            {"input": as_text(case.input), "answer": answer},
            lambda fields: verdicts.texts(fields, "claims"),
            "extraction",
        )
        if not claims:
            score = {"review": None, "pass": 1.0, "fail": 0.0}[self.no_claims]
            cure = " To decide such answers without a review, set `no_claims`." * (score is None)
            return score, f"the judge found no claim in the answer.{cure}"
        if not _any_text(passages):
            kept = [{"claim": claim, "supported": False, "reason": _NOTHING} for claim in claims]
            score, reason = _supported(requests, kept, "the answer")
            return score, f"{_NOTHING}, so {reason}"
        quotable = Passages(passages)

        def read(fields: Fields) -> list[Fields]:
            given = verdicts.numbered(fields, "claim", claims, "supported")
            return verdicts.verified(given, quotable)

        kept = await self.ask(
            requests, questions.VERIFY, {"passage": passages, "claim": claims}, read
        )
        return _supported(requests, kept, "the answer")


class ContextRecall(PassageMetric, kw_only=True):
    """The share of the expected answer's claims that the retrieved passages support.

    Quotes and `details.claims` are as for `faithfulness`. It never takes the case's `context`
    unasked, since that says nothing of the retriever.
    """

    value: Any = UNSET
    """The expected answer, if it is not the case's."""

    display_name = "Context recall"
    category = "RAG"
    needs_expected = True
    asks = (questions.RECALL,)
    default_failure = "missing_required_fact"
    needs_admin = False

    def prepare_judge(self, host: Host) -> None:
        super().prepare_judge(host)
        self._expected = self.reference(self.value)

    async def measure(
        self, requests: Requests, case: Case, output: Output, answer: str
    ) -> tuple[float | None, str]:
        if not _any_text(passages := self.read_passages(case, output)):
            return 0.0, _NOTHING
        quotable = Passages(passages)

        def read(fields: Fields) -> list[Fields]:
            if not (given := verdicts.listed(fields, "verdicts", "claim", "supported")):
                raise Unreadable("it finds no claim in the expected answer")
            return verdicts.verified(given, quotable)

        asked = {"input": as_text(case.input), "expected": self._expected(case)}
        kept = await self.ask(requests, questions.RECALL, {**asked, "passage": passages}, read)
        return _supported(requests, kept, "the expected answer")


class ContextPrecision(PassageMetric, kw_only=True):
    """Whether the useful passages were ranked first: their average precision.

    Useless passages that rank below every useful one do not lower it. `details.passages` has each
    `passage` (its rank), `useful` and `reason`. It never takes the case's `context` unasked, since
    that says nothing of the retriever.
    """

    value: Any = UNSET
    """The expected answer, if it is not the case's. With null, the question alone decides."""

    display_name = "Context precision"
    category = "RAG"
    needs_expected = True
    without_expected = {"value": None}
    asks = (questions.PRECISION,)
    needs_admin = False

    def prepare_judge(self, host: Host) -> None:
        super().prepare_judge(host)
        self._expected = None if self.value is None else self.reference(self.value)

    async def measure(
        self, requests: Requests, case: Case, output: Output, answer: str
    ) -> tuple[float | None, str]:
        if not _any_text(passages := self.read_passages(case, output)):
            return 0.0, _NOTHING
        expected = {"expected": self._expected(case)} if self._expected else {}
        kept = requests.details["passages"] = await self.ask(
            requests,
            questions.PRECISION,
            {"input": as_text(case.input), **expected, "passage": passages},
            lambda fields: verdicts.numbered(
                fields, "passage", range(1, len(passages) + 1), "useful"
            ),
        )
        if not (ranks := [entry["passage"] for entry in kept if entry["useful"]]):
            return 0.0, f"0 of {len(kept)} passages are useful"
        score = fsum(found / rank for found, rank in enumerate(ranks, 1)) / len(ranks)
        where = f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks))}"
        return score, f"{len(ranks)} of {len(kept)} passages are useful, at {where}"


def _any_text(passages: list[str]) -> bool:
    return any(passage.strip() for passage in passages)


def _supported(requests: Requests, claims: list[Fields], source: str) -> tuple[float, str]:
    requests.details["claims"] = claims
    count = sum(claim["supported"] for claim in claims)
    rest = verdicts.failing(claims, "claim", "supported", "Not supported")
    return count / len(claims), f"{count} of {len(claims)} claims in {source} are supported.{rest}"

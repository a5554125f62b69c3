"""The metrics of the answer itself: its relevancy and its correctness."""

from statistics import fmean
from typing import Any

from msgspec import UNSET

from steelyard.clients.models.chat import Model
from steelyard.core.plugins import Host
from steelyard.core.values import Case, Output, as_text
from steelyard.evaluators.judge.kinds import flag
from steelyard.evaluators.judge.reply import Fields, Unreadable
from steelyard.evaluators.judge.requests import Requests
from steelyard.evaluators.rag import questions, verdicts
from steelyard.evaluators.rag.metric import Metric

SIMILARITY_WEIGHT = 0.25

_EMPTY, _EVASIVE = "the answer is empty", "the answer is evasive"


class AnswerRelevancy(Metric, kw_only=True):
    """The share of the answer's statements that address the question. An evasive one scores 0.

    With `embeddings`, the judge writes three questions from the answer alone, and the score is
    their mean cosine to the real one. That takes 5 requests. `details.statements` has each
    `statement`, `relevant` and `reason`; or `details.questions` each `question` and `similarity`.
    """

    path: str | None = None
    """Judge only this part of a structured output, as in $.answer."""
    embeddings: str | Model | None = None
    """An embedding model. The score is then how near the question is to questions that are
    written from the answer alone.
    """

    display_name = "Answer relevancy"
    category = "RAG"
    asks = (questions.RELEVANCY, questions.REVERSE)
    needs_admin = False

    def prepare_judge(self, host: Host) -> None:
        super().prepare_judge(host)
        self.select(self.path)
        self.embed_with(self.embeddings)

    def calls(self) -> int:
        return 2 + questions.QUESTIONS if self.embeddings else 1

    async def measure(
        self, requests: Requests, case: Case, output: Output, answer: str
    ) -> tuple[float | None, str]:
        if not answer.strip():
            return 0.0, _EMPTY
        if self.embeddings:
            return await self._by_similarity(requests, as_text(case.input), answer)
        material = {"input": as_text(case.input), "answer": answer}
        evasive, kept = await self.ask(requests, questions.RELEVANCY, material, _statements)
        requests.details["statements"] = kept
        if evasive or not kept:
            return 0.0, _EVASIVE if evasive else "the answer states nothing"
        count = sum(entry["relevant"] for entry in kept)
        rest = verdicts.failing(kept, "statement", "relevant", "Not relevant")
        return count / len(kept), f"{count} of {len(kept)} statements are relevant.{rest}"

    async def _by_similarity(
        self, requests: Requests, asked: str, answer: str
    ) -> tuple[float, str]:
        written = await self.ask(requests, questions.REVERSE, {"answer": answer}, _questions)
        if written is None:
            return 0.0, _EVASIVE
        cosines = await self.similarities(requests, asked, written)
        requests.details["questions"] = [
            {"question": question, "similarity": cosine}
            for question, cosine in zip(written, cosines, strict=True)
        ]
        mean = fmean(cosines)
        return max(mean, 0.0), f"the questions that it answers have a mean similarity of {mean:.3f}"


class AnswerCorrectness(Metric, kw_only=True):
    """The F1 score of the answer's claims against those of the expected answer.

    It weighs the claims that `expected` supports against those that it does not and those left out.
    An answer with no claim scores 0. With `embeddings` it takes 3 requests. `details.claims` and
    `details.expected_claims` have each `claim`, `supported` or `stated`, and `reason`.
    """

    value: Any = UNSET
    """The expected answer, if it is not the case's."""
    path: str | None = None
    """Judge only this part of a structured output, as in $.answer."""
    embeddings: str | Model | None = None
    """An embedding model. A quarter of the score is then the similarity of the two answers."""

    display_name = "Answer correctness"
    category = "RAG"
    needs_expected = True
    asks = (questions.CORRECTNESS,)
    needs_admin = False

    def prepare_judge(self, host: Host) -> None:
        super().prepare_judge(host)
        self.select(self.path)
        self.embed_with(self.embeddings)
        self._expected = self.reference(self.value)

    def calls(self) -> int:
        return 3 if self.embeddings else 1

    async def measure(
        self, requests: Requests, case: Case, output: Output, answer: str
    ) -> tuple[float | None, str]:
        if not answer.strip():
            return 0.0, _EMPTY
        expected = self._expected(case)
        material = {"input": as_text(case.input), "expected": expected, "answer": answer}
        ours, theirs = await self.ask(requests, questions.CORRECTNESS, material, _both_lists)
        requests.details.update(claims=ours, expected_claims=theirs)
        right = sum(claim["supported"] for claim in ours)
        missed = sum(not claim["stated"] for claim in theirs)
        score = 2 * right / (right + len(ours) + missed) if right else 0.0
        reason = (
            f"{right} of {len(ours)} claims agree with the expected answer, and {missed} of its"
            f" {len(theirs)} are missing."
            + verdicts.failing(ours, "claim", "supported", "Not expected")
            + verdicts.failing(theirs, "claim", "stated", "Missing")
        )
        if self.embeddings:
            (cosine,) = await self.similarities(requests, answer, [expected])
            requests.details.update(f1=score, similarity=cosine)
            score = max((1 - SIMILARITY_WEIGHT) * score + SIMILARITY_WEIGHT * cosine, 0.0)
            reason += f" The similarity is {cosine:.3f}."
        return score, reason


def _statements(fields: Fields) -> tuple[bool, list[Fields]]:
    evasive = flag(fields.get("evasive"), "evasive")
    return evasive, verdicts.listed(fields, "verdicts", "statement", "relevant")


def _questions(fields: Fields) -> list[str] | None:
    """`None` for an evasive answer."""
    if flag(fields.get("evasive"), "evasive"):
        return None
    if len(written := verdicts.texts(fields, "questions")) != questions.QUESTIONS:
        raise Unreadable(f"it must give exactly {questions.QUESTIONS} questions")
    return written


def _both_lists(fields: Fields) -> tuple[list[Fields], list[Fields]]:
    if not (theirs := verdicts.listed(fields, "expected", "claim", "stated")):
        raise Unreadable("it finds no claim in the expected answer")
    return verdicts.listed(fields, "verdicts", "claim", "supported"), theirs

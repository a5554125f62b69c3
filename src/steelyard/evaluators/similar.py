"""How near an output's meaning is to a text's, by their embeddings."""

from math import fsum, hypot
from typing import Any

from msgspec import UNSET

from steelyard.clients.models.chat import Model
from steelyard.clients.models.embeddings import Embedder
from steelyard.core.errors import BadInput, CallError
from steelyard.core.plugins import Evaluator, Host
from steelyard.core.values import Case, Output, Score, Usage, excerpt
from steelyard.evaluators.check import Option


class Similar(Evaluator, kw_only=True):
    """Scores the cosine between the embeddings of the output and of `value`, from 0 to 1.

    A negative cosine counts as 0. The model must speak OpenAI's protocol. A judgment takes one
    request for the output and one for each text.
    """

    model: str | Model
    """An embedding model, as in openai:MODEL."""
    value: Any = UNSET
    """A text, or a list of which the nearest counts. By default the case's expected answer."""

    display_name = "Semantic similarity"
    category = "Expected answer"
    needs_expected = True
    paid = True
    default_failure = "invalid_output"
    needs_admin = False

    def prepare(self, host: Host) -> None:
        self._host, self._embedder = host, Embedder(self.model, host)
        self._texts = Option(self.value, "value", _texts)

    def check(self, case: Case) -> None:
        self._texts.check(case)

    def reads(self) -> set[str]:
        return self._texts.columns()

    def calls(self) -> int:
        return 2

    def models(self) -> list[dict[str, Any]]:
        return [self._embedder.settings()]

    def fingerprint(self) -> Any:
        return self._embedder.identity()

    async def __call__(self, case: Case, output: Output) -> Score:
        if not output.text:  # servers refuse to embed it
            return Score(0.0, "the output is empty")
        ours, usage = await self._embedder.embed(output.text)
        cosines = {}
        for text in self._texts(case, output):
            await self._host.pace()
            theirs, more = await self._embedder.embed(text)
            usage = Usage.total([usage, more])
            cosines[text] = cosine(ours, theirs, usage)
        text, nearest = max(cosines.items(), key=lambda item: item[1])
        reason = f"the similarity to {excerpt(text)} is {nearest:.3f}"
        return Score(max(nearest, 0.0), reason, usage=usage)


def cosine(one: list[float], other: list[float], usage: Usage | None) -> float:
    """`usage` is what the embeddings took, which an error must still report."""
    if len(one) != len(other) or not (size := hypot(*one) * hypot(*other)):
        raise CallError("the embeddings differ in length, or are zero.", usage=usage)
    return min(round(fsum(a * b for a, b in zip(one, other, strict=True)) / size, 12), 1.0)


def _texts(value: Any) -> list[str]:
    texts = value if isinstance(value, list) else [value]
    if not texts or not all(text and isinstance(text, str) for text in texts):
        raise BadInput(f"is {excerpt(value)}. Give a text, or a list of texts.")
    return texts

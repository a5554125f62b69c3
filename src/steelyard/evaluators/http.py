"""A grading service behind a URL."""

from typing import Any, ClassVar

from steelyard.clients.http.endpoint import Endpoint, Request
from steelyard.core.errors import BadInput
from steelyard.core.plugins import Evaluator, Host
from steelyard.core.values import Case, Output, Score, Usage, as_text
from steelyard.formats.paths import JsonPath
from steelyard.formats.templates import EVALUATOR_NAMES, evaluator_variables

_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "a mapping"}


class GradingService(Request, Evaluator, kw_only=True):
    """The request that carries an output to a grading service."""

    steady: ClassVar[bool] = False
    paid: ClassVar[bool] = True
    given: ClassVar[dict[str, str]] = {}
    """Further variables of the request, each with a value to check it with."""

    def prepare(self, host: Host) -> None:
        self._endpoint = Endpoint(self, host, (*EVALUATOR_NAMES, *self.given))
        if not self._endpoint.reads("output"):
            message = 'the request never sends the output, so cannot judge it. Add "${output}".'
            raise BadInput(message, "url" if self.body is None else "body")

    def check(self, case: Case) -> None:
        self._endpoint.check({**evaluator_variables(case), **self.given})

    def fingerprint(self) -> Any:
        return self._endpoint.fingerprint()

    def facts(self) -> dict[str, Any]:
        return self._endpoint.facts()

    def reads(self) -> set[str]:
        return {column for template in self._endpoint.templates for column in template.columns()}


class Http(GradingService, kw_only=True):
    """Send each output to a `url` or `connection` in a `body`, and read a `score` and `reason`.

    The request is built as the `http` target's is. Its templates also see `expected`, `metadata`
    and `output`, and the default body holds all of these but `metadata`. A request that never sends
    the output is refused before the run. A score of any other type, `"0.9"` included, is an
    evaluator error. It reads no streams.
    """

    score: str = "$.score"
    """A path to true or false, or to a number on the scale."""
    reason: str | None = None
    """A path to the reason in the reply, as in $.reason."""

    display_name = "HTTP service"
    category = "Custom code"
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._score = JsonPath(self.score, "score")
        if not self._score.singular:
            message = f"{self.score} can match several values. Name one, like $.results[0].score."
            raise BadInput(message, "score")
        self._reason = JsonPath(self.reason, "reason") if self.reason else None

    async def __call__(self, case: Case, output: Output) -> Score:
        response = await self._endpoint.call(evaluator_variables(case, output))
        reply = response.json()
        value = response.required(self._score, reply)
        if not isinstance(value, bool | int | float):
            kind = _KINDS.get(type(value), "null")
            raise response.unusable(f"{self._score.source} is {kind}, not a bool or a number.")
        reasons = self._reason.find(reply) if self._reason else ()
        reason = "; ".join(as_text(reason) for reason in reasons if reason is not None)
        return Score(value, reason, details=response.details(), usage=Usage(response.latency))

"""One judgment by a rubric: a single verdict, or a pair of answers in both orders."""

from functools import partial

from msgspec.structs import replace

from steelyard.clients.models.chat import Chat
from steelyard.core.plugins import Host
from steelyard.core.values import Abstain, Score
from steelyard.evaluators.judge.kinds import Kind, Schema
from steelyard.evaluators.judge.prompt import Messages
from steelyard.evaluators.judge.requests import Requests

_PICKS = {1.0: "first", 0.0: "second", 0.5: "tie"}
_OUTCOMES = {1.0: "wins", 0.0: "loses", 0.5: "ties"}


class Judgment:
    """`judged` is the data that the judge is shown, which its reply might quote."""

    def __init__(
        self,
        chat: Chat,
        host: Host,
        kind: Kind,
        schema: Schema | None,
        judged: list[str],
        abstain: bool,
    ) -> None:
        self._requests, self._schema = Requests(chat, host), schema
        self._read = partial(kind.read, judged=judged, abstain=abstain)

    async def single(self, attempts: list[Messages]) -> Score | Abstain:
        requests = self._requests
        verdict = await requests.ask(attempts, self._schema, self._read)
        details = {**(verdict.details or {}), **requests.details}
        return replace(verdict, details=details, usage=requests.usage())

    async def pair(
        self, attempts: list[Messages], swapped: list[Messages], identical: bool
    ) -> Score | Abstain:
        """The output is shown first, then second. Only the same winner in both counts."""
        requests, details = self._requests, self._requests.details
        one = await requests.ask(attempts, self._schema, self._read)
        if isinstance(one, Abstain):
            return Abstain(one.reason, details, requests.usage())
        two = await requests.ask(swapped, self._schema, self._read, "swapped")
        if isinstance(two, Abstain):
            return Abstain(two.reason, details, requests.usage())
        details["picks"] = [_PICKS[one.value], _PICKS[two.value]]
        if identical:
            details["identical"] = True
        first, second = one.value, 1 - two.value
        if first == second:
            value, reason = first, f"the output {_OUTCOMES[first]} in both orders"
        else:
            value = 0.5
            reason = f"the output {_OUTCOMES[first]} shown first, and {_OUTCOMES[second]} second"
        reason += f". With the output first: {one.reason}" if one.reason else ""
        return Score(value, reason, details=details, usage=requests.usage())

"""An application behind a URL."""

from collections.abc import Sequence
from typing import Any

from steelyard.clients.endpoint import Endpoint, Method
from steelyard.clients.replies import read_tool_call
from steelyard.clients.responses import amount, count
from steelyard.core.plugins import Host, Target
from steelyard.core.values import Case, Output, Usage
from steelyard.formats.paths import JsonPath
from steelyard.formats.templates import TARGET_NAMES, target_variables

_PATHS = ("output", "tool_calls", "messages", "input_tokens", "output_tokens", "cost")


class Http(Target, kw_only=True):
    """Send each case to a URL. The options from `output` on are JSON paths into the reply."""

    url: str
    method: Method | None = None
    headers: dict[str, str | int] = {}
    query: dict[str, Any] = {}
    body: Any = None
    api_key_env: str | None = None
    output: str | None = None
    tool_calls: str | None = None
    messages: str | None = None
    input_tokens: str | None = None
    output_tokens: str | None = None
    cost: str | None = None

    def prepare(self, host: Host) -> None:
        self._endpoint = Endpoint(self, host, TARGET_NAMES)
        sources = {option: getattr(self, option) for option in _PATHS}
        self._paths = {option: JsonPath(s, option) for option, s in sources.items() if s}
        self._given: set[str] = set()

    def check(self, case: Case) -> None:
        variables = target_variables(case.input, case.context)
        self._given.update(variables)
        self._endpoint.check(variables)

    def ready(self) -> Sequence[str]:
        unsent = (n for n in TARGET_NAMES if n in self._given and not self._endpoint.reads(n))
        return [
            f"The cases have `{name}`, but the target's request never uses it." for name in unsent
        ]

    def fingerprint(self) -> Any:
        return self._endpoint.fingerprint()

    async def __call__(self, input: Any, context: Any) -> Output:
        response = await self._endpoint.call(target_variables(input, context))
        if not self._paths:
            return Output(response.content(), usage=Usage(response.latency))
        reply = response.json()
        path = self._paths.get("output")
        value = response.required(path, reply) if path else reply
        usage = Usage(
            response.latency,
            count(self._sum("input_tokens", reply)),
            count(self._sum("output_tokens", reply)),
            self._sum("cost", reply),
        )
        messages, calls = self._items("messages", reply), self._items("tool_calls", reply)
        if messages and not all(isinstance(message, dict) for message in messages):
            raise response.unusable(f"{self.messages} holds something that is not a message.")
        try:
            tool_calls = None if calls is None else [read_tool_call(call) for call in calls]
        except TypeError:
            raise response.unusable(f"{self.tool_calls} holds a tool call with no name.") from None
        return Output(value, messages, tool_calls, usage)

    def _items(self, option: str, reply: Any) -> list[Any] | None:
        """A path that finds nothing gives no trace, so that a mistyped one cannot pass a check."""
        found = self._paths[option].find(reply) if option in self._paths else []
        lists = [value if isinstance(value, list) else [value] for value in found]
        return [item for items in lists for item in items if item is not None] if found else None

    def _sum(self, option: str, reply: Any) -> float | None:
        amounts = [amount(value) for value in self._items(option, reply) or ()]
        return sum(filter(None, amounts), 0.0) if amounts and None not in amounts else None

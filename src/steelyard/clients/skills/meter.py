"""The model calls of one run of a skill: bounded, paced and recorded."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from steelyard.clients.models.chat import Chat, RawTurns, Reply
from steelyard.clients.models.replies import assistant_message
from steelyard.core.errors import CallError, ProviderError
from steelyard.core.plugins import Host
from steelyard.core.values import ToolCall, Usage, as_text

Message = dict[str, Any]

_CHARACTERS_A_TOKEN = 4


class Bounds(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    calls: Annotated[int, Meta(ge=1, le=1000)] = 30
    """Model calls. An agent's step is one call."""
    tokens: Annotated[int, Meta(ge=1)] = 500_000
    output: Annotated[int, Meta(ge=200, le=1_000_000)] = 16_000
    """Characters of one tool's result that the model is shown."""


class Unfinished(CallError):
    """The skill's own doing: it crashed, went past a bound, or gave no result."""


class NoReply(CallError):
    """The model gave no reply, after its retries."""


class _ProviderFailed(NoReply, ProviderError):
    """The reason was not the conversation, so a skill that is the target does not fail by it."""


class Meter:
    def __init__(self, chat: Chat | None, host: Host, bounds: Bounds, prepaid: bool) -> None:
        """`prepaid` is for a first call that the runner has already paced."""
        self._chat, self._host, self._bounds, self._prepaid = chat, host, bounds, prepaid
        self._tokens = 0
        self._turns = RawTurns()
        self._usages: list[Usage] = []
        self._conversation: list[Message] = []
        self.messages: list[Message] = []
        self.tool_calls: list[ToolCall] = []
        self.calls: list[dict[str, Any]] = []

    async def ask(
        self,
        messages: list[Message],
        schema: dict[str, Any] | None = None,
        tools: list[dict[str, Any]] | None = None,
    ) -> Reply:
        assert self._chat
        self.record(messages)
        bounds = self._bounds
        if len(self.calls) >= bounds.calls:
            raise Unfinished(f"it needed more than {bounds.calls} model calls (`bounds.calls`)")
        if self._tokens >= bounds.tokens:
            raise Unfinished(f"it used up its {bounds.tokens:,} tokens (`bounds.tokens`)")
        if self.calls or not self._prepaid:
            await self._host.pace()
        self.calls.append(call := {})
        try:
            reply = await self._chat.complete(
                messages, schema=schema, tools=tools, turns=self._turns
            )
            reply.text = await self._chat.shown(reply)
        except CallError as error:
            call["error"] = str(error)
            kind = _ProviderFailed if isinstance(error, ProviderError) else NoReply
            raise kind(f"its model call failed: {error}") from None
        usage = reply.usage
        call.update(reply.details, **msgspec.to_builtins(usage))
        self._usages.append(usage)
        if usage.input_tokens is None or usage.output_tokens is None:
            self._tokens += len(as_text([messages, reply])) // _CHARACTERS_A_TOKEN
        else:
            self._tokens += usage.input_tokens + usage.output_tokens
        self.tool_calls += reply.tool_calls
        self.record([*messages, assistant_message(reply.text, reply.tool_calls)])
        return reply

    def record(self, messages: list[Message]) -> None:
        """Each request repeats its conversation so far, which the trace holds only once."""
        known = len(self._conversation)
        self.messages += messages[known:] if messages[:known] == self._conversation else messages
        self._conversation = list(messages)

    def usage(self, seconds: float) -> Usage:
        return msgspec.structs.replace(Usage.total(self._usages), latency=seconds)

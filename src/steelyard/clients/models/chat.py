"""A chat model of any provider."""

import asyncio
from typing import Any

from msgspec.structs import replace

from steelyard.clients.http import credentials
from steelyard.clients.http.responses import Rejected, Response
from steelyard.clients.models import faults, truncation
from steelyard.clients.models.connections import connect
from steelyard.clients.models.media import with_media
from steelyard.clients.models.prices import ListPrice
from steelyard.clients.models.replies import BROKEN_OFF, Answer, Message, Reply, Tokens
from steelyard.clients.models.server import ModelServer
from steelyard.clients.models.settings import Protocol, Settings
from steelyard.clients.models.spec import Model, Price, expand
from steelyard.clients.models.turns import RawTurns
from steelyard.core.connections import ConnectionKind
from steelyard.core.errors import BadInput, CallError, ProviderError, Stop
from steelyard.core.plugins import Host
from steelyard.core.values import Usage
from steelyard.formats.thinking import after_block, after_thinking, only_closes

__all__ = ["Chat", "Model", "Price", "RawTurns", "Reply"]

TEST_QUESTION = [{"role": "user", "content": "Reply with the one word OK."}]

_RESERVED = ("model", "messages", "input", "stream", "n", "background")


class Chat:
    """A client for one model. Create it in `prepare`: it may raise `BadInput`, and sends no
    request.
    """

    kind: ConnectionKind = "model"

    def __init__(
        self, model: str | Model, host: Host, option: str = "model", *, limit: int | None = None
    ) -> None:
        """`limit` stands in for a missing `max_tokens`, and is lowered if the server refuses it."""
        model, host = connect(expand(model, option), host, option, self.kind)
        self._model, self._host = model, host
        credentials.hide_typed(model.options, host, sure=True)
        for name in _RESERVED:
            if name in model.options:
                message = f'`options` cannot set "{name}": each call asks once for one whole reply.'
                raise BadInput(f"{message} Remove it.", (option, "options", name))
        self._server = ModelServer(model, host, option)
        self._url = self._server.address.public()
        self._settings = Settings(model, self._server.api, self._server.at_home, limit)
        self._structured: bool | None = None
        self._answered_by: dict[str, str] = {}
        self._accepted: int | None = None
        """How many corrections the settings had when the server last took them."""
        self._list_price: ListPrice | None = None
        self._reasons_first: bool | None = None
        self._asking = asyncio.Lock()
        self.usual_request: dict[str, Any] = {}
        """The `schema` and `tools` that its owner sends, so that `doctor` can send them too."""

    async def complete(
        self,
        messages: list[Message],
        *,
        schema: dict[str, Any] | None = None,
        tools: list[dict[str, Any]] | None = None,
        turns: RawTurns | None = None,
    ) -> Reply:
        """Messages and tools have the shapes of Chat Completions. A server may not honour `schema`.

        A `ProviderError` or a `Stop` says nothing about the messages. Any other `CallError` does.
        """
        messages = with_media(messages, self._host)
        self._load_prices()
        wanted = schema
        settings = self._settings
        while True:
            if self._structured is False:
                schema = None
            api, protocol, corrections = settings.api, settings.protocol, settings.corrections
            body = settings.body(messages, schema, tools, turns)
            try:
                response = await self._server.post(protocol.path, body)
            except Rejected as rejected:
                status = rejected.response.status
                if status not in (400, 404, 422):
                    raise self._blamed(rejected) from None
                # If another call changed the settings while this one was in flight, just retry.
                if corrections != settings.corrections or settings.correct(rejected.response):
                    schema = wanted
                elif schema and not self._structured and status != 404:
                    schema = None
                elif not wanted and status != 404 and faults.is_unclear(rejected.response):
                    raise self._blamed(rejected, await self._takes_our_settings(tools)) from None
                else:
                    raise self._blamed(rejected) from None
                await self._host.pace()
                continue
            # Servers word a refused schema in many ways; success without it is the proof.
            self._accepted = corrections
            if wanted and self._structured is None:
                self._structured = bool(schema)
            answer, reply = self._read(response, protocol)
            await self._require_whole_prompt(messages, tools, reply)
            if turns:
                _keep(turns, api, len(messages), answer, reply)
            return reply

    async def shown(self, reply: Reply) -> str:
        """Its text without hidden reasoning.

        A lone `</think>` ends reasoning only where the chat template opened the tag, and then the
        reply to a plain question has one too. From any other model, a user would see all the text.
        """
        if not only_closes(reply.text):
            return after_block(reply.text)
        async with self._asking:
            if self._reasons_first is None:
                await self._host.pace()
                try:
                    plain = await self.complete(TEST_QUESTION)
                except CallError as error:  # which says nothing of this case
                    raise ProviderError(str(error), usage=reply.usage) from None
                self._reasons_first = only_closes(plain.text) or (
                    plain.finish == "length" and bool(after_block(plain.text))
                )
        return after_thinking(reply.text) if self._reasons_first else reply.text

    def settings(self) -> dict[str, Any]:
        """The settings in effect, and the model that has answered, as known so far."""
        settings = self._described(self._settings.sampling) | self._answered_by
        if self._settings.api == "responses":
            settings["api"] = self._settings.api
        if self._settings.refused:
            settings["refused"] = list(self._settings.refused)
        if self._structured is not None:
            settings["structured_output"] = self._structured
        return settings

    def identity(self) -> dict[str, Any]:
        """The requested model, settings and server. Calls never change it."""
        api = {"api": self._model.api} if self._model.api else {}
        return self._described(self._settings.as_asked()) | api

    def _described(self, sampling: dict[str, Any]) -> dict[str, Any]:
        model = self._model
        where = {"name": model.name, "provider": model.provider, "base_url": self._url}
        if model.connection and model.api:  # the experiment's own options may not show it
            where["api"] = model.api
        return where | sampling | ({"options": model.options} if model.options else {})

    async def _takes_our_settings(self, tools: list[dict[str, Any]] | None) -> bool:
        """Where an error does not say what it is about, a plain question with our settings does."""
        settings = self._settings
        if self._accepted != (corrections := settings.corrections):
            await self._host.pace()
            try:
                await self._server.post(
                    settings.protocol.path, settings.body(TEST_QUESTION, None, tools)
                )
            except Rejected:
                return False
            self._accepted = corrections
        return True

    def _blamed(self, rejected: Rejected, on_the_case: bool | None = None) -> Exception:
        """Unless `on_the_case` is known, the error's words decide."""
        response = rejected.response
        if response.status in (404, 405):
            where = f'a model "{self._model.name}" at {self._url}'
            cure = "Check the name, and `base_url`, which often ends in /v1."
            return Stop(f"{rejected} Is there {where}? {cure}")
        usage = None
        if isinstance(response, faults.FailedInside):
            used = response.json()["usage"]
            tokens = self._settings.protocol.tokens(used)
            usage = used and Usage(None, tokens.input, tokens.output, self._cost(tokens))
        if faults.is_about_the_case(response) if on_the_case is None else on_the_case:
            return CallError(str(rejected), details=rejected.details, usage=usage or None)
        cure = " Check the model's settings." if response.status in (400, 422) else ""
        return ProviderError(f"{rejected}{cure}", details=rejected.details, usage=usage or None)

    def _load_prices(self) -> None:
        if not (model := self._model).price and not self._list_price:
            self._list_price = ListPrice(model.provider, self._url, model.name)

    def _cost(
        self, tokens: Tokens, stated: float | None = None, model: Any = None, tier: Any = None
    ) -> float | None:
        if self._model.price:
            return self._model.price.of(tokens)
        if stated is None and self._list_price:
            return self._list_price.of(tokens, model, tier)
        return stated

    def _read(self, response: Response, protocol: Protocol) -> tuple[Answer, Reply]:
        body = response.json()
        try:
            answer = protocol.read(body)
        except (LookupError, TypeError, AttributeError):
            # The body is left out, since it may hold hidden reasoning.
            raise ProviderError(
                f"the reply holds no message of the {self._settings.api} API."
            ) from None
        tokens = answer.tokens
        details: dict[str, Any] = {"finish": answer.finish}
        for key, name in (("model", "returned_model"), ("system_fingerprint",) * 2):
            if (value := body.get(key)) and isinstance(value, str):
                details[key] = self._answered_by[name] = value
        for part in ("cached", "cache_write", "reasoning"):
            if number := getattr(tokens, part):
                details[f"{part}_tokens"] = number
        cost = self._cost(tokens, answer.cost, details.get("model"), body.get("service_tier"))
        # Further digits are noise, which the store cannot compress.
        usage = Usage(round(response.latency, 6), tokens.input, tokens.output, cost)
        if answer.finish in BROKEN_OFF:
            raise ProviderError(
                "the server did not finish the reply.", details=details, usage=usage
            )
        said = answer.text, answer.tool_calls, answer.finish
        return answer, Reply(*said, usage, details, answer.hosted_calls)

    async def _require_whole_prompt(
        self, messages: list[Message], tools: list[dict[str, Any]] | None, reply: Reply
    ) -> None:
        ollama = reply.details.get("system_fingerprint") == "fp_ollama"
        if not (ollama or self._model.provider == "ollama") or not (
            read := reply.usage.input_tokens
        ):
            return
        cut = truncation.is_surely_cut(messages, read)
        if not cut and truncation.fills_a_context(read):
            await self._host.pace()
            protocol = self._settings.protocol
            body = self._settings.body(truncation.lengthened(messages), None, tools)
            body |= protocol.sampling({"max_tokens": 1}, False)
            try:
                response = await self._server.post(protocol.path, body)
            except Rejected as rejected:
                raise self._blamed(rejected) from None
            cut = (self._read(response, protocol)[1].usage.input_tokens or 0) <= read
        if cut:
            why = f"Ollama read only {read:,} tokens of a longer prompt. {truncation.CURE}"
            raise ProviderError(why, details=reply.details, usage=reply.usage)


def _keep(turns: RawTurns, api: str, place: int, answer: Answer, reply: Reply) -> None:
    """A call gets an id here if its server gave it none, since its result must name one."""
    reply.tool_calls = [
        call if call.id else replace(call, id=f"call_{place}_{number}")
        for number, call in enumerate(reply.tool_calls)
    ]
    turns.keep(api, place, after_thinking(reply.text), reply.tool_calls, answer.raw)

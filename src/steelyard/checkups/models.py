"""One short question to each model that an experiment names."""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from msgspec import Struct, structs

from steelyard.clients.models import Chat, Model
from steelyard.core.checkups import Diagnosis
from steelyard.core.errors import CallError, Stop
from steelyard.core.plugins import Host, Plugin
from steelyard.core.values import digest

_NAMING = ("model", "panel", "judge")
_QUESTION = [{"role": "user", "content": "Reply with the one word OK."}]


async def check(host: Host, plugins: Sequence[Plugin]) -> AsyncIterator[Diagnosis]:
    for model in {digest(model): model for model in _models(plugins, "")}.values():
        chat = Chat(model, host)
        subject = "model {name} at {base_url}".format_map(chat.identity())
        try:
            reply = await chat.complete(_QUESTION)
        except (CallError, Stop) as error:
            yield Diagnosis(subject, "fails", str(error))
        else:
            yield Diagnosis(subject, "works", f"it answered in {reply.usage.latency:.2f} s")


def _models(value: Any, option: str) -> Iterator[str | Model]:
    if isinstance(value, Model) or (isinstance(value, str) and option in _NAMING):
        yield value
    elif isinstance(value, Struct):
        for name, field in structs.asdict(value).items():
            yield from _models(field, name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _models(item, option)

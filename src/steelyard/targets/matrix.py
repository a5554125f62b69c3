"""Several prompts and providers, of which the target or each case names one pair."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from steelyard.clients.inner import prepared
from steelyard.core.errors import BadInput, closest, under
from steelyard.core.plugins import Host, Target
from steelyard.core.values import Case, Output, Usage
from steelyard.formats import nunjucks
from steelyard.formats.javascript import stringified
from steelyard.formats.yaml import Document

ECHO = "echo"
_FREE = Usage(latency=0.0, cost=0.0)


class Cell(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A case's input."""

    prompt: str = ""
    provider: str = ""
    vars: dict[str, Any]
    prefix: str = ""
    suffix: str = ""
    output: Any = None
    """A recorded answer. The provider is then not asked."""

    def text(self, template: Any) -> str:
        """The prompt, filled in."""
        filled = nunjucks.render_all(template, self.vars)
        text = filled if isinstance(filled, str) else stringified(filled, 2)
        return self.prefix + text + self.suffix

    def sent(self, template: Any, text: str) -> Any:
        """Chat messages, where it is the template that begins a list of them, not a variable."""
        start = "[" if isinstance(template, list) else str(template).lstrip()
        with suppress(ValueError):
            if start.startswith(("[", "{%")):
                return msgspec.json.decode(text, type=list[dict[str, Any]])
        if start.startswith("- role:") and not self.prefix:
            return Document(text, self.prompt, foreign=True).value
        return text


class Matrix(Target, kw_only=True):
    """Fills one of `prompts` with a case's variables, and sends it to one of `providers`.

    A case's input has `vars`, and `prompt` and `provider` unless the target names them. It may have
    `prefix`, `suffix` and a recorded `output`.

    In a template, what is undefined is empty, and values print as in JavaScript. The filters are
    `abs`, `capitalize`, `default`, `dump`, `first`, `join`, `last`, `length`, `load`, `lower`,
    `replace`, `safe`, `string`, `title`, `trim`, `upper` and `urlencode`. Unlike in Nunjucks,
    comparisons are strict and an empty list is false. The import fills in every prompt, and lists
    those that fail or that test a variable in such a way.
    """

    display_name = "Prompts and providers (from promptfoo)"

    prompts: dict[str, str | list[Any] | dict[str, Any] | None]
    """Nunjucks templates by name: each a text, or a list of chat messages."""
    providers: dict[str, str | dict[str, Any] | None]
    """Targets by name, or echo. Their input is the prompt, and their context is the variables."""
    prompt: str | None = None
    """The name of the prompt for every case. Without it, each case names its own."""
    provider: str | None = None
    """The name of the provider for every case. Without it, each case names its own."""

    def prepare(self, host: Host) -> None:
        for key, known in (("prompt", self.prompts), ("provider", self.providers)):
            if (name := getattr(self, key)) is not None and name not in known:
                raise BadInput(f'"{name}" is none of `{key}s`. {closest(name, known)}', key)
        for name, template in self.prompts.items():
            if template is None:
                raise BadInput(
                    "this prompt is missing. Write its template here.", ("prompts", name)
                )
        self._targets: dict[str, Target] = {}
        for name, spec in self.providers.items():
            if self.provider not in (None, name):
                continue
            with under("providers", name):
                if spec is None:
                    raise BadInput("this provider is missing. Write a target here, such as chat.")
                if spec != ECHO:
                    self._targets[name] = prepared("target", spec, host)
                    if not isinstance(self._targets[name], Target):
                        raise BadInput("a provider must be a live target.", "type")

    def check(self, case: Case) -> None:
        cell, text = self._filled(case.input)
        if cell.output is None and (target := self._targets.get(cell.provider)):
            with under("providers", cell.provider):
                target.check(Case(case.id, cell.sent(self.prompts[cell.prompt], text), cell.vars))

    def ready(self) -> Sequence[str]:
        """A provider may refuse here. Its notes are about variables that it need not use."""
        for name, target in self._targets.items():
            with under("providers", name):
                target.ready()
        return ()

    def fingerprint(self) -> Any:
        return {name: target.fingerprint() for name, target in self._targets.items()}

    def models(self) -> list[dict[str, Any]]:
        return [model for target in self._targets.values() for model in target.models()]

    async def __call__(self, input: Any, context: Any) -> Output:
        cell, text = self._filled(input)
        if cell.output is not None:
            output = Output(cell.output, usage=_FREE)
        elif target := self._targets.get(cell.provider):
            output = await target(cell.sent(self.prompts[cell.prompt], text), cell.vars)
        else:
            output = Output(text, usage=_FREE)
        return replace(output, details=output.details | {"prompt": text})

    def _filled(self, input: Any) -> tuple[Cell, str]:
        try:
            cell = msgspec.convert(input, Cell)
        except msgspec.ValidationError as error:
            raise BadInput(f"the input needs `prompt`, `provider` and `vars`: {error}.") from None
        cell.prompt, cell.provider = self.prompt or cell.prompt, self.provider or cell.provider
        for key, name in (("prompts", cell.prompt), ("providers", cell.provider)):
            if name not in (known := getattr(self, key)):
                raise BadInput(f'"{name}" is none of `{key}`. {closest(name, known)}', key)
        with under("prompts", cell.prompt):
            return cell, cell.text(self.prompts[cell.prompt])

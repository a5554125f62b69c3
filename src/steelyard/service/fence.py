"""An experiment from someone who is no admin runs no code, reads no file and names no secret."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn, cast

from steelyard.core.values import as_text
from steelyard.engine.host import RunHost
from steelyard.service.access import Actor, Forbidden
from steelyard.spec.experiment import Spec, plain
from steelyard.spec.registry import Kind, available
from steelyard.store.database import Location

_HARMLESS = """
    chat http recorded abstention contains cost equals evidence golden json json_path json_schema
    judge latency length number regex retrieval review_routing tool_calls
"""
"""The types that are known to run no code. Any other, an outside one too, takes an admin."""
_HARMLESS_TO_MINE = "knowledge_base requirement rules skill"


class FencedHost(RunHost):
    """Plugins find files and secrets through their host, so no option needs to be listed."""

    def __init__(self, spec: Spec, location: Location, actor: Actor) -> None:
        self._actor = actor
        self.refusal: Forbidden | None = None
        """Kept, since a plugin may put its own words around it."""
        self._written = as_text(plain({**spec.given, "dataset": None}))
        experiment = spec.experiment
        if experiment.scenario is not None:
            self.refuse("run a scenario")
        if experiment.secrets:
            self.refuse("name a secret")
        self._screen("target", [experiment.target, experiment.baseline_target], _HARMLESS)
        self._screen("evaluator", experiment.evaluators, _HARMLESS)
        self._screen("miner", experiment.miners, _HARMLESS_TO_MINE)
        self._screen("analyst", [spec.given.get("analyst")], "model")
        super().__init__(spec, location)
        self.folder = self.cache = cast(Path, _NoFolder(self))

    def secret(self, variable: str) -> str:
        """A provider's usual key is not named in the spec, and goes only to that provider."""
        if as_text([variable])[2:-2] in self._written:
            self.refuse("name a secret")
        return super().secret(variable)

    def _screen(self, kind: Kind, parts: Iterable[Any], harmless: str) -> None:
        for part in parts:
            name = part.get("type") if isinstance(part, Mapping) else part
            if name in [*available(kind).names] and name not in harmless.split():
                self.refuse(f'use "{name}", which could run code on the server')

    def refuse(self, to: str) -> NoReturn:
        self.refusal = self._actor.distrust(to)
        raise self.refusal


class _NoFolder:
    """A plugin may hold it, and is refused as soon as it uses it."""

    def __init__(self, host: FencedHost) -> None:
        self._host = host

    def _refuse(self, *_: Any) -> NoReturn:
        self._host.refuse("use the server's files")

    __getattr__ = __truediv__ = __fspath__ = __str__ = _refuse

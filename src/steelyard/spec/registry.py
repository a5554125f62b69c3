"""Plugins by name. Built-in ones are entry points, exactly as an outside package's are."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, EntryPoints, distribution, entry_points
from pathlib import Path
from typing import Any, Literal, Protocol, cast

from steelyard.core.errors import closest
from steelyard.core.plugins import Host, Plugin
from steelyard.spec.origin import Origin, Steps

Kind = Literal[
    "source",
    "target",
    "evaluator",
    "scenario",
    "miner",
    "generator",
    "template",
    "analyst",
    "sender",
    "watcher",
    "checkup",
    "importer",
]
PATHS = "paths_from"
"""An option of every plugin: the folder where its relative paths start."""


class HostProvider(Host, Protocol):
    """A host that decides what each plugin is given."""

    def at(self, kind: Kind, steps: Steps, part: Any) -> Host | None:
        """The host for the plugin that is written at this place, if it is to have another."""

    def with_stored_keys(self, spec: Any) -> Any:
        """The spec with the keys that an upgrade took out of its URLs."""


@cache
def _built_in() -> dict[tuple[str, str], EntryPoint]:
    return {(point.group, point.name): point for point in distribution("steelyard").entry_points}


@cache
def _installed() -> Any:
    return entry_points()  # one pass over the installed packages serves every kind


def available(kind: Kind) -> EntryPoints:
    """No other package can take the name of a built-in plugin."""
    points = _installed().select(group=f"steelyard.{kind}s")
    return EntryPoints({p.name: _built_in().get((p.group, p.name), p) for p in points}.values())


def _find(kind: Kind, name: str) -> EntryPoint:
    """A built-in one is found without the pass over all packages. Raises `KeyError`."""
    return _built_in().get((f"steelyard.{kind}s", name)) or available(kind)[name]


def declared(kind: Kind, name: str, attribute: str) -> Any:
    """What the type's own class sets, or `None`. A subclass may do more than its base promised."""
    try:
        return vars(_find(kind, name).load()).get(attribute)
    except Exception:  # it cannot be loaded, so it promises nothing
        return None


def needs_admin(kind: Kind, name: str) -> bool:
    return declared(kind, name, "needs_admin") is not False


def build(
    kind: Kind, spec: Any, origin: Origin, steps: Steps, lender: HostProvider
) -> tuple[str, Any]:
    """The type's name and the prepared plugin, from a mapping, a name, a function or a plugin."""
    host = lender.at(kind, steps, spec) or lender
    if isinstance(spec, Mapping) and PATHS in spec:
        folder = host.folder / origin.convert(spec[PATHS], str, *steps, PATHS)
        host = cast(Host, _Moved(host, folder))
        spec = {key: value for key, value in spec.items() if key != PATHS}
    if isinstance(spec, Plugin):
        name, plugin = type(spec).__name__.lower(), spec
    else:
        with origin.at(*steps):
            spec = lender.with_stored_keys(spec)
        name, plugin = _named(kind, spec, origin, steps)
    with origin.at(*steps):
        plugin.prepare(host)
    return name, plugin


class _Moved:
    """The same host, with another folder."""

    def __init__(self, host: Host, folder: Path) -> None:
        self._host, self.folder = host, folder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._host, name)


def _named(kind: Kind, spec: Any, origin: Origin, steps: Steps) -> tuple[str, Plugin]:
    if isinstance(spec, str):
        spec = {"type": spec}
    elif callable(spec):
        spec = {"type": "python", "function": spec}
    if not isinstance(spec, Mapping) or not isinstance(name := spec.get("type"), str):
        choices = ", ".join(sorted(available(kind).names))
        raise origin.error(steps, f"this {kind} needs a type, as in {{type: NAME}}: {choices}.")
    if name.startswith("<"):  # as `plain` stores a function
        message = f"{name} was a function in memory, which is not stored. Pass the {kind}s again."
        raise origin.error(steps, message)
    try:
        point = _find(kind, name)
    except KeyError:
        message = f'no {kind} is called "{name}". {closest(name, available(kind).names)}'
        raise origin.error((*steps, "type"), message) from None
    options = {key: value for key, value in spec.items() if key != "type"}
    return name, origin.convert(options, point.load(), *steps)

"""A plugin that is an option of another."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any

import msgspec

from steelyard.core.errors import BadInput, closest
from steelyard.core.plugins import Host


@contextmanager
def under(*steps: str) -> Iterator[None]:
    """Gives a complaint its place among the outer plugin's options."""
    try:
        yield
    except BadInput as error:
        raise BadInput(str(error), (*steps, *error.option)) from None


def prepared(kind: str, spec: str | dict[str, Any], host: Host) -> Any:
    options = {"type": spec} if isinstance(spec, str) else dict(spec)
    name, points = str(options.pop("type", "")), _points(kind)
    if name not in points.names:
        raise BadInput(f'no {kind} is called "{name}". {closest(name, points.names)}', "type")
    try:
        plugin = msgspec.convert(options, points[name].load())
    except msgspec.ValidationError as error:
        raise BadInput(f"these are not the options of {name}: {error}.") from None
    plugin.prepare(host)
    return plugin


@cache
def _points(kind: str) -> EntryPoints:
    return entry_points(group=f"steelyard.{kind}s")

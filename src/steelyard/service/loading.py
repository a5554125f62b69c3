"""Loading a user's experiment. One that names nothing in the library loads none of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from steelyard.service.access import Actor
from steelyard.spec import experiment as specs
from steelyard.spec.experiment import Given, Spec
from steelyard.spec.origin import Origin, Steps
from steelyard.store.database import Location

WHOLES = {"use": "experiment", "template": "template"}
"""The keys by which an experiment starts from a stored one, and the kind that each names."""
FIRING = "firing"
"""The key by which a trigger's run names the firing that it answers."""
PLACES = {"target": "target", "baseline_target": "target", "policy": "policy"}


def load(
    location: Location,
    actor: Actor,
    given: Given | None,
    overrides: Mapping[str, Any],
    origin: Origin | None = None,
) -> Spec:
    """With each `{use: NAME}` replaced by what is stored under that name."""
    if given is None or isinstance(given, Mapping):
        keys, name, origin = dict(given or {}), "experiment", origin or Origin(Path.cwd())
    else:
        (keys, origin), name = Origin.read(Path(given)), Path(given).stem
    keys |= overrides
    if not _refers(keys):
        keys.pop("library", None)  # only the library says what came from it
        return specs.load({"name": name, **keys}, {}, origin)
    from steelyard.service.library.assembling import Assembly

    return Assembly(location, actor, keys, origin).spec(name)


def references(keys: Mapping[str, Any]) -> list[tuple[Steps, str, Mapping[str, Any]]]:
    """The place, the kind and the text of each reference to a stored part."""
    parts: list[tuple[Steps, str, Any]] = [((k,), kind, keys.get(k)) for k, kind in PLACES.items()]
    if isinstance(evaluators := keys.get("evaluators"), list | tuple):
        parts += [(("evaluators", n), "evaluator", one) for n, one in enumerate(evaluators)]
    return [part for part in parts if isinstance(part[2], Mapping) and "use" in part[2]]


def _refers(keys: Mapping[str, Any]) -> bool:
    return bool(keys.keys() & {*WHOLES, FIRING} or references(keys))

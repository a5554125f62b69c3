"""Expanding `variants` into one ordinary experiment for each combination."""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from steelyard.core.errors import BadInput, closest
from steelyard.core.hints import Hint
from steelyard.core.records import MOST_VARIANTS
from steelyard.core.values import canonical, digest
from steelyard.spec.experiment import Spec, plain, with_specs
from steelyard.spec.origin import Origin, Steps
from steelyard.spec.registry import PATHS, available

KEY, WHOLE = "variants", "target"
LONGEST_NAME = 60
_URL = re.compile(r"(\w+://)(?:[^/\s]*@)?([^?#\s]*)\S*")


class _Choice(Struct, frozen=True):
    key: str
    name: str
    value: Any
    steps: Steps


class Expanded(Struct, frozen=True):
    name: str
    values: dict[str, str]
    """The name of its value for each key of `variants`."""
    spec: Spec


def expand(spec: Spec) -> list[Expanded]:
    """In the order written, the last key changing fastest."""
    origin, given = spec.origin, spec.experiment.variants
    if not given:
        raise origin.error((KEY,), "variants needs a key of the target, as in model: [A, B].")
    columns = [list(_choices(origin, key, values)) for key, values in given.items()]
    if (total := prod(map(len, columns))) > MOST_VARIANTS:
        raise origin.error(
            (KEY,), f"this makes {total:,} variants, and the limit is {MOST_VARIANTS}."
        )
    found: dict[str, Expanded] = {}
    for chosen in product(*columns):
        name = " / ".join(one.name for one in chosen)
        if name in found:
            raise origin.error((KEY,), f'two variants are called "{name}". Rename a value.')
        values = {one.key: one.name for one in chosen}
        found[name] = Expanded(name, values, _varied(spec, name, chosen))
    return list(found.values())


def only(spec: Spec, name: str | None) -> Spec:
    """One variant as an experiment of its own, to be gated like any other."""
    if name is None:
        return spec
    if spec.experiment.variants is None:
        raise BadInput(f'The experiment has no variants, so none is called "{name}".')
    every = {one.name: one.spec for one in expand(spec)}
    if name not in every:
        raise BadInput(f'No variant is called "{name}". {closest(name, every)}')
    return every[name]


def _choices(origin: Origin, key: str, values: Any) -> Iterator[_Choice]:
    steps = (KEY, key)
    if not (isinstance(values, Mapping | list | tuple) and values):
        message = f"{key} must be a list of values, or a mapping that names them."
        raise origin.error(steps, message)
    if isinstance(values, Mapping):
        for name, value in values.items():
            if not (text := str(name)).strip() or not text.isprintable() or len(text) > 200:
                raise origin.error((*steps, name), f"{text[:60]!r} cannot name a variant.")
            yield _Choice(key, text, value, (*steps, name))
        return
    names = [_name(plain(_written(value))) for value in values]
    for index, (name, value) in enumerate(zip(names, values, strict=True)):
        if not name or names.count(name) > 1:
            name = f"{name or key} #{index + 1}"
        yield _Choice(key, name, value, (*steps, index))


def _written(value: Any) -> Any:
    return getattr(value, "__name__", None) if callable(value) and not _is_typed(value) else value


def _is_typed(value: Any) -> bool:
    return isinstance(value, Struct)


def _name(value: Any) -> str:
    """A URL loses its credentials and query, since a name is shown to everyone."""
    if isinstance(value, dict):
        return _name(value["name"]) if "name" in value else ""
    if isinstance(value, list):
        return ""
    text = value if isinstance(value, str) else canonical(value).decode()
    text = " ".join(_URL.sub(r"\1\2", text).split())
    text = "".join(filter(str.isprintable, text))
    return text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME - 1]}…"


def _varied(spec: Spec, name: str, chosen: tuple[_Choice, ...]) -> Spec:
    """With no target of its own, it is the scenario's keys that are replaced."""
    keys = {key: value for key, value in spec.given.items() if key not in (KEY, "race")}
    has_target = keys.get(WHOLE) is not None or any(one.key == WHOLE for one in chosen)
    place = WHOLE if has_target else "scenario"
    part, moved = keys.get(place), {}
    for one in sorted(chosen, key=lambda one: -1 if one.key == WHOLE else one.key.count(".")):
        path = () if one.key == WHOLE else tuple(one.key.split("."))
        if path:
            part = _as_mapping(with_specs({place: part})[place])
            path = _within(part, path)
        with spec.origin.at(KEY, one.key):
            part = _replaced(part, path, one.value)
        moved[place, *path] = one.steps
    changed = with_specs({place: part})
    # An editor's values must not gain the trust of an administrator's target.
    vetted = {steps for steps in spec.vetted if steps[0] not in (KEY, place)}
    if spec.is_vetted((KEY,)) and ((place,) in moved or spec.is_vetted((place,))):
        vetted.add((place,))
    return structs.replace(
        spec,
        experiment=structs.replace(spec.experiment, variants=None, race=False, **changed),
        origin=_VariantOrigin(spec.origin, name, moved),
        given=keys | changed,
        vetted=frozenset(vetted),
    )


def _as_mapping(part: Any) -> Any:
    if isinstance(part, str):
        return {"type": part}
    is_function = callable(part) and not _is_typed(part)
    return {"type": "python", "function": part} if is_function else part


def _within(part: Any, path: tuple[str, ...]) -> tuple[str, ...]:
    """For a target that takes `arguments`, as a function does, any other key is one of those."""
    points = available("target")
    if not (isinstance(part, Mapping) and part.get("type") in [*points.names]):
        return path
    keys = ("type", PATHS, *points[part["type"]].load().__struct_fields__)
    return ("arguments", *path) if "arguments" in keys and path[0] not in keys else path


def _replaced(part: Any, path: tuple[str, ...], value: Any) -> Any:
    if not path:
        return value
    if not isinstance(part, Mapping | None):
        raise BadInput(f'"{path[0]}" can only be set in a mapping. Write what holds it as one.')
    return {**(part or {}), path[0]: _replaced((part or {}).get(path[0]), path[1:], value)}


class _VariantOrigin(Origin):
    """Points a complaint about a replaced key at the value under `variants`."""

    def __init__(self, origin: Origin, variant: str, moved: Mapping[Any, Steps]) -> None:
        super().__init__(origin.folder, origin.name)
        self._origin, self._variant, self._moved = origin, variant, moved

    def file_of(self, experiment: str) -> Path | None:
        return self._origin.file_of(experiment)

    def error(self, steps: Steps, message: str, hint: Hint | None = None) -> BadInput:
        for length in range(len(steps), 0, -1):
            if written := self._moved.get(steps[:length]):
                return self._origin.error((*written, *steps[length:]), message, hint)
        if steps and steps[0] in (WHOLE, "scenario"):
            message = f'in the variant "{self._variant}", {message}'
        return self._origin.error(steps, message, hint)


def run_name(experiment: str, variant: str) -> str:
    """A variant's runs have a name of their own, so they join no trend, issue or label of the
    experiment that is gated.
    """
    name = f"{experiment} ({variant})"
    return name if len(name) <= 200 else f"{name[:190]}…{digest(name, 8)})"

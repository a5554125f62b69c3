"""The experiment: one spec, whether it comes from YAML or from Python."""

from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from steelyard.core.errors import BadInput
from steelyard.core.plugins import Application, Evaluator, Plugin, Seconds, Weight
from steelyard.core.policy import Policy
from steelyard.spec.frames import as_dataset
from steelyard.spec.instances import as_spec
from steelyard.spec.origin import Origin, Steps

Given = str | PathLike[str] | Mapping[str, Any]
"""An experiment's file, or its keys and values."""
WHOLES = {"use": "experiment", "template": "template"}
"""The keys by which an experiment starts from a stored one, and the kind that each names."""
FIRING = "firing"
"""The key by which a trigger's run names the firing that it answers."""
PLACES = {"target": "target", "baseline_target": "target", "policy": "policy"}
RESTRICTED = "(fenced)"
"""In a stored run's experiment, or a copy of it, says that its author was not trusted."""
SENT_FROM = "(file)"
"""In an experiment that a client sends to a server, says which file it was read from."""
_PLUGINS = {
    "target": (Application, "steelyard.targets"),
    "baseline_target": (Application, "steelyard.targets"),
    "evaluators": (Evaluator, "steelyard.evaluators"),
}


class Stability(Struct, frozen=True, forbid_unknown_fields=True):
    """Weights in the total score, beside the evaluators' own."""

    confidence: Weight = 0.0
    consistency: Weight = 0.0


class Budget(Struct, frozen=True, forbid_unknown_fields=True):
    """The most that one run may spend, over all its resumptions."""

    calls: Annotated[int, Meta(ge=0)] | None = None
    """Paid calls."""
    cost: Annotated[float, Meta(ge=0)] | None = None
    """US dollars. Each model then needs a price."""


class Experiment(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1, max_length=200)]
    """Its runs are listed and compared under this name."""
    description: str = ""
    """What it is for."""
    scenario: Any = None
    """A kind of application, which supplies a dataset, a target or evaluators."""
    dataset: Any = None
    """A file, a stored NAME or NAME@3, group:NAME, or a list of these or of cases."""
    target: Any = None
    """The application under test."""
    baseline_target: Any = None
    """The baseline's application, called only to confirm a critical regression."""
    variants: dict[str, Any] | None = None
    """Values for keys of the target. Every combination is run, and they are ranked."""
    race: bool = False
    """Drop a variant once it is clearly behind."""
    evaluators: list[Any] = []
    """What judges each output."""
    miners: list[Any] = []
    """What looks for further issues, on request. A run ignores them."""
    trials: Annotated[int, Meta(ge=1, le=1000)] | Literal["auto"] | None = None
    """Outputs for each case. The default, auto, takes as many as a baseline or a decision needs."""
    concurrency: Annotated[int, Meta(ge=1, le=4096)] = 8
    """Target and judge calls in flight, together."""
    processes: Annotated[int, Meta(ge=1, le=256)] = 1
    """Processes that share the calls of Python functions named by file. One for each core suits
    functions that compute."""
    timeout: Seconds = 120.0
    """Seconds for one call. Unless it is given, a call to a model has 600."""
    retries: Annotated[int, Meta(ge=0, le=20)] = 3
    """Further attempts at an HTTP request. Unless it is given, an overloaded model has 7."""
    calls_per_minute: Annotated[float, Meta(gt=0)] | None = None
    """A rate limit over all calls."""
    budget: Budget = Budget()
    """The most that one run may spend."""
    early_stop: bool = False
    """Stop once the comparison with the baseline is settled."""
    cache: bool = False
    """Replay earlier answers, for development."""
    secrets: list[str] = []
    """More environment variables whose values are removed from all that is stored."""
    taxonomy: list[str] = []
    """Failure classes of your own."""
    group_by: str | None = None
    """A column whose cases are related. Intervals then count groups."""
    seed: Annotated[int, Meta(ge=0, lt=2**32)] | None = None
    """For sampling and shuffling."""
    stability: Stability = Stability()
    """Weights of confidence and consistency in the total score."""
    policy: Policy = Policy()
    """Rules on top of the default gate."""
    library: dict[str, str] = {}
    """The stored versions that it was put together from, by place. Set when it is loaded."""


class Spec(Struct, frozen=True):
    experiment: Experiment
    origin: Origin
    given: dict[str, Any]
    vetted: frozenset[Steps] = frozenset()
    """The places that a server admin wrote, whoever runs it."""
    author: Any = None
    """The Actor whose restricted mode it runs in, if not that of whoever runs it."""

    def is_vetted(self, steps: Steps) -> bool:
        return any(steps[:length] in self.vetted for length in range(1, len(steps) + 1))


def load(given: Given | None, overrides: Mapping[str, Any], origin: Origin | None = None) -> Spec:
    """Each of `overrides` replaces the experiment's key of that name."""
    if given is None or isinstance(given, Mapping):
        keys, origin = {"name": "experiment", **(given or {})}, origin or Origin(Path.cwd())
    else:
        keys, origin = Origin.read(Path(given))
        keys = {"name": Path(given).stem, **keys}
    return _converted(with_specs({**keys, **overrides}), origin)


def with_specs(keys: dict[str, Any]) -> dict[str, Any]:
    """An experiment's keys, with a data frame and each typed target and evaluator in YAML form."""
    if "dataset" in keys:
        keys = keys | {"dataset": as_dataset(keys["dataset"])}
    for key in keys.keys() & _PLUGINS:
        kind, package = _PLUGINS[key]
        for one in keys[key] if isinstance(keys[key], list | tuple) else [keys[key]]:
            if isinstance(one, type) and issubclass(one, Plugin):
                raise BadInput(f"{key}: {one.__name__} is a class. Write {one.__name__}(...).")
            if isinstance(one, Plugin) and not isinstance(one, kind):  # both have an Http
                named = f"{type(one).__module__}.{type(one).__name__}"
                raise BadInput(f"{key}: {named} does not belong here. Take one from {package}.")
    return {key: as_spec(value) if key in _PLUGINS else value for key, value in keys.items()}


def _converted(keys: dict[str, Any], origin: Origin) -> Spec:
    if keys.get("policy", {}) is None:  # a heading whose rules are all commented out
        del keys["policy"]
    origin.convert(keys.get(SENT_FROM, {}), dict[str, str], SENT_FROM)
    own = {key: value for key, value in keys.items() if key not in (RESTRICTED, SENT_FROM)}
    experiment = origin.convert(own, Experiment)
    keys.pop("miners", None)  # a run never prepares them, so could not remove their secrets
    for key in ("dataset", "target", "evaluators") if experiment.scenario is None else ():
        if keys.get(key) is None and not (key == "target" and key in (experiment.variants or ())):
            raise origin.error((key,), f'the key "{key}" is missing.')
    return Spec(experiment, origin, keys)


def supplied(spec: Spec, keys: Mapping[str, Any]) -> Spec:
    """The experiment with what its scenario supplies. `given` stays as the user wrote it."""
    own = spec.experiment
    policy = msgspec.to_builtins(spec.given.get("policy", {}))
    merged = {
        **keys,
        **{key: value for key, value in spec.given.items() if value is not None},
        # The user's come first, so that each keeps its place in the file.
        "evaluators": [*own.evaluators, *keys.get("evaluators", ())],
        "taxonomy": [*keys.get("taxonomy", ()), *own.taxonomy],
        "policy": {**keys.get("policy", {}), **policy},
        "scenario": None,
    }
    return msgspec.structs.replace(spec, experiment=_converted(merged, spec.origin).experiment)


def load_policy(given: Given | Policy) -> tuple[Policy, Origin, tuple[str, ...]]:
    """A policy, given alone or as part of an experiment, and the steps to it in its origin."""
    origin = Origin(Path.cwd())
    if isinstance(given, Policy):
        return given, origin, ()
    keys, origin = (given, origin) if isinstance(given, Mapping) else Origin.read(Path(given))
    if keys.keys() & {"policy", "target", "scenario"}:
        return origin.convert(keys.get("policy") or {}, Policy, "policy"), origin, ("policy",)
    return origin.convert(keys, Policy), origin, ()


def plain(value: Any) -> Any:
    """A spec as JSON values. A function stands as its name; its source is in the version."""

    def name(thing: Any) -> str:
        if isinstance(thing, PathLike):
            return str(fspath(thing))
        return f"<{getattr(thing, '__qualname__', type(thing).__qualname__)}>"

    return msgspec.to_builtins(value, enc_hook=name, str_keys=True)


def library_references(keys: Mapping[str, Any]) -> list[tuple[Steps, str, Mapping[str, Any]]]:
    """The place, the kind and the text of each reference to a stored part."""
    parts: list[tuple[Steps, str, Any]] = [((k,), kind, keys.get(k)) for k, kind in PLACES.items()]
    if isinstance(evaluators := keys.get("evaluators"), list | tuple):
        parts += [(("evaluators", n), "evaluator", one) for n, one in enumerate(evaluators)]
    return [part for part in parts if isinstance(part[2], Mapping) and "use" in part[2]]

"""What is checked before anything is stored, with the rights of whoever stores it."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, cast

import msgspec

from steelyard.core.errors import BadInput
from steelyard.core.policy import Policy
from steelyard.core.values import canonical
from steelyard.engine.host import RunHost
from steelyard.engine.redaction.secrets import Secrets
from steelyard.service.access.actors import Actor
from steelyard.service.datasets.bindings import Binding
from steelyard.service.library.assembly import Assembly
from steelyard.service.runs import experiments, start
from steelyard.spec import parts, registry
from steelyard.spec.experiment import FIRING, WHOLES, Experiment, Spec
from steelyard.spec.instances import as_spec
from steelyard.spec.origin import Origin
from steelyard.spec.variants import expand
from steelyard.store.db.database import Location
from steelyard.store.library import Kind

MOST_BYTES = 1_000_000


def as_data(spec: Mapping[str, Any]) -> dict[str, Any]:
    try:
        body = msgspec.json.encode(as_spec(spec))
    except (TypeError, ValueError, RecursionError):
        raise BadInput(
            "Only plain data can be stored. Name a function by its file, as in app.py:answer."
        ) from None
    if len(body) > MOST_BYTES:
        raise BadInput(
            f"This takes {len(body):,} bytes, and the limit is {MOST_BYTES:,}. Import its cases as"
            " a dataset, and name that."
        )
    return msgspec.json.decode(body, type=dict[str, Any])


def refuse_credentials(secrets: Secrets, written: Any) -> None:
    """Once the plugins have been prepared, their host knows each credential by its value."""
    if names := secrets.found_in(secrets.hide_json(canonical(written))):
        raise BadInput(
            f"The {names[0]} is written out, and a credential is never stored."
            " Put ${env:NAME} in its place, which takes a server admin."
        )


def check(
    location: Location, actor: Actor, kind: Kind, spec: dict[str, Any], origin: Origin
) -> str | None:
    """Returns the folder that it needs for its files, if it reads any."""
    refuse_wholes(spec, origin, f"a stored {kind}")
    if kind == "policy":
        origin.convert(spec, Policy)
        return None
    if kind in ("target", "evaluator"):
        origin = Origin(origin.folder)
    assembly = Assembly(location, actor, _as_experiment(kind, spec), origin)
    keys = {"name": kind, **{k: v for k, v in assembly.keys.items() if v is not None}}
    partial = assembly.signed(Spec(origin.convert(keys, Experiment), origin, keys))
    if kind == "template" and "scenario" in keys:  # its dataset may be chosen later
        partial = msgspec.structs.replace(partial, given={"dataset": [], **partial.given})
    probe = _Probe()
    if actor.trusted:
        with suppress(BadInput, _Probe.Used):
            _prepare(location, actor, partial, spec, probe)
    _prepare(location, actor, partial, spec, None)
    if kind == "experiment":
        _draft(location, actor, assembly.spec(kind))
    return str(origin.folder) if probe.used else None


def check_run(
    location: Location, actor: Actor, whole: dict[str, Any], arguments: dict[str, Any]
) -> None:
    """A stored experiment or template, with arguments that are about to be stored too."""
    refuse_wholes(arguments, Origin(Path.cwd()), "the arguments")
    spec = experiments.load(location, actor, whole, arguments)
    if arguments:
        _prepare(location, actor, spec, arguments, None)
    _draft(location, actor, spec)


def refuse_wholes(keys: Mapping[str, Any], origin: Origin, what: str) -> None:
    for key in keys.keys() & {"library", FIRING, *WHOLES}:
        raise origin.error((key,), f'{what} cannot have the key "{key}". Spell it out.')


def _draft(location: Location, actor: Actor, spec: Spec) -> None:
    """Every case is read, and nothing is stored."""
    for one in _singles(spec):
        with ExitStack() as held:
            held.enter_context(start.drafting(location, one, start.Options(actor=actor), held))


def _singles(spec: Spec) -> list[Spec]:
    return [spec] if spec.experiment.variants is None else [one.spec for one in expand(spec)]


def _as_experiment(kind: Kind, spec: dict[str, Any]) -> dict[str, Any]:
    if kind == "evaluator":  # its failure class may be one that an experiment will declare
        failure = spec.get("failure")
        return {"evaluators": [spec], "taxonomy": [failure] if isinstance(failure, str) else []}
    return {"target": spec} if kind == "target" else spec


def _prepare(
    location: Location, actor: Actor, spec: Spec, written: Any, probe: "_Probe | None"
) -> None:
    """Each part that is there; a template leaves some out."""
    experiment, origin = spec.experiment, spec.origin
    if spec.experiment.variants is not None:
        for one in _singles(spec):
            _prepare(location, actor, one, written, probe)
        return
    with _provided(location, actor, spec, probe) as host, ExitStack() as held:
        parts.scenario(spec, host)
        if experiment.target is not None:
            parts.target(spec, host)
        parts.baseline_target(spec, host)
        # With a required check beside them, evaluators that only inform can be stored alone.
        padded = msgspec.structs.replace(experiment, evaluators=[*experiment.evaluators, "json"])
        if experiment.scenario is None:
            parts.evaluators(msgspec.structs.replace(spec, experiment=padded), host)
        else:
            for n, evaluator in enumerate(experiment.evaluators):
                registry.build("evaluator", evaluator, origin, ("evaluators", n), host)
        for n, miner in enumerate(experiment.miners):
            registry.build("miner", miner, origin, ("miners", n), host)
        if experiment.dataset is not None and "dataset" in written:
            connect = cache(lambda: held.enter_context(location.connect()))
            binding = Binding(connect, start.folder_for(spec, actor, "dataset"))
            sources = parts.sources(spec, host, binding)
            if probe and any(part.type == "file" for part in sources):
                probe.trip()
        refuse_credentials(host.secrets, written)


@contextmanager
def _provided(
    location: Location, actor: Actor, spec: Spec, probe: "_Probe | None"
) -> Iterator[RunHost]:
    if probe:
        host = RunHost(spec, location)
        host.folder = cast(Path, probe)
        with start.provide_host(spec, location, actor):  # restricted mode checks the types now
            yield host
    else:
        with start.provide_host(spec, location, actor) as host:
            yield host


class _Probe:
    """Stands in for the folder, to learn whether any plugin uses it."""

    used = False

    class Used(Exception):
        pass

    def trip(self, *_: Any) -> NoReturn:
        self.used = True
        raise self.Used

    __getattr__ = __truediv__ = __fspath__ = __str__ = trip

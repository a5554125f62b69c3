"""An experiment put together from stored parts, each of which stays its own author's."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from steelyard.core.errors import BadInput, closest
from steelyard.service.access.actors import Actor, Forbidden
from steelyard.service.access.visibility import may_read
from steelyard.service.datasets.bindings import Binding
from steelyard.service.library import names
from steelyard.spec import experiment, registry
from steelyard.spec.experiment import FIRING, WHOLES, Spec, library_references
from steelyard.spec.origin import Origin, Steps
from steelyard.spec.schema import BESIDE_USE
from steelyard.store.db.database import Location
from steelyard.store.library import Item

_GUARDED = ("target", "baseline_target", "scenario", "dataset", "secrets", "miners", "variants")


class _Writer(NamedTuple):
    actor: Actor
    item: Item | None = None
    """None for what was written by whoever runs the experiment."""
    follows: bool = False
    """The reference takes whichever version is the latest, so nobody chose this one."""


class Assembly:
    """`keys` has no reference left, and `versions` says what stood for each."""

    def __init__(
        self, location: Location, actor: Actor, given: Mapping[str, Any], origin: Origin
    ) -> None:
        self._location, self._actor, self.origin = location, actor, origin
        self.keys = dict(given)
        self.versions: dict[str, str] = {}
        self.keys.pop("library", None)
        occasion = None
        if FIRING in self.keys:
            from steelyard.service.triggers.firing_arguments import Occasion

            occasion = Occasion(location, actor, self.keys.pop(FIRING))
            self.versions |= occasion.versions
            if file := occasion.file():
                written, self.origin = file
                self.keys = written | self.keys
        self._writers: dict[Steps, _Writer] = {(key,): _Writer(actor) for key in self.keys}
        with ExitStack() as stack:
            self._db = stack.enter_context(location.connect()) if location.exists() else None
            self._take_whole()
            if isinstance(evaluators := self.keys.get("evaluators"), list | tuple):
                self.keys["evaluators"] = list(evaluators)
            for steps, kind, reference in library_references(self.keys):
                self._take_part(steps, kind, reference)
        if occasion:
            self.keys = occasion.pin(self.keys, self.origin.folder)

    def spec(self, name: str) -> Spec:
        keys = {"name": name, **self.keys, "library": self.versions}
        return self.signed(experiment.load(keys, {}, self.origin))

    def signed(self, spec: Spec) -> Spec:
        """With who wrote each place, which decides what the place may use."""
        writers = dict(self._places())
        self._keep_release_sets(writers)
        others = (one.actor for one in writers.values() if not one.actor.trusted)
        return structs.replace(
            spec,
            vetted=frozenset(steps for steps, one in writers.items() if one.actor.trusted),
            author=next(others, None) if self._actor.trusted else None,
        )

    def _take_whole(self) -> None:
        if len(named := [key for key in WHOLES if key in self.keys]) > 1:
            raise self.origin.error(("template",), "give use or template, and not both.")
        for key in named:
            kind = WHOLES[key]
            writer, item = self._find(
                (key,) if self.origin.name else (), kind, kind, self.keys.pop(key)
            )
            if item.spec.get("secrets") and "secrets" in self.keys:
                self._actor.require_trust("change which secrets a stored experiment hides")
            self._writers = {(key,): writer for key in item.spec} | self._writers
            self.keys = {"name": item.name, **item.spec, **self.keys}
            self.origin = self.origin.starting_from(Path(item.folder or self.origin.folder))

    def _take_part(self, steps: Steps, kind: str, reference: Mapping[str, Any]) -> None:
        beside = {key: value for key, value in reference.items() if key != "use"}
        allowed = BESIDE_USE if kind == "evaluator" else ()
        for key in beside.keys() - set(allowed):
            cure = f" {closest(str(key), allowed)}" if allowed else ""
            message = f'"{key}" cannot stand beside use: a stored {kind} is taken as it is.{cure}'
            raise self.origin.error((*steps, key), message)
        place = f"{steps[0]}[{steps[1]}]" if len(steps) > 1 else str(steps[0])
        writer, item = self._find(steps, place, kind, reference["use"])
        # A pin counts for no more than the choice of the experiment that holds it.
        outer = self._writers[steps[:1]]
        follows = writer.follows or (not outer.actor.trusted and (outer.follows or not outer.item))
        self._writers[steps] = writer._replace(follows=follows)
        part = {**item.spec, **beside, **({registry.PATHS: item.folder} if item.folder else {})}
        if kind == "evaluator":
            self.keys["evaluators"][steps[1]] = {"name": item.name, **part}
        else:
            self.keys[str(steps[0])] = part

    def _find(self, steps: Steps, place: str, kind: str, reference: Any) -> tuple[_Writer, Item]:
        try:
            item = names.item(self._db, kind, reference)
            follows = names.split(kind, reference)[1] is None
            if follows and item.archived:
                raise BadInput(
                    f'The {kind} "{item.name}" is archived. Restore it, or name {item.reference}.'
                )
        except BadInput as error:
            raise self.origin.error(steps, error.message, error.hint) from None
        self.versions[place] = item.reference
        return _Writer(Actor(item.author, item.role, not item.vetted), item, follows), item

    def _places(self) -> Iterator[tuple[Steps, _Writer]]:
        for key in _GUARDED:
            if self.keys.get(key) is not None:
                yield (key,), self._writers[key,]
        evaluators = self.keys.get("evaluators")
        for n in range(len(evaluators) if isinstance(evaluators, list) else 0):
            steps = ("evaluators", n)
            yield steps, self._writers.get(steps) or self._writers[steps[:1]]

    def _keep_release_sets(self, writers: Mapping[Steps, _Writer]) -> None:
        """Nobody borrows a reader's experiment or run to send the cases to a part of their own."""
        if ("dataset",) not in writers:
            return
        delegates = (writers["dataset",].actor, self._actor)
        borrowers = [
            (steps, one)
            for steps, one in writers.items()
            if (one.follows or not one.item) and not one.actor.trusted and self._calls_out(steps)
        ]
        for dataset in self._datasets() if borrowers else ():
            for steps, (actor, item, _) in borrowers:
                if not may_read(actor, dataset) and any(
                    may_read(one, dataset) for one in delegates
                ):
                    cure = f"A reader can accept it by naming {item.reference}." if item else ""
                    raise Forbidden(
                        f'"{dataset.name}" is a holdout, and its cases would go to the'
                        f" {str(steps[0]).removesuffix('s')} that {actor.name} wrote, who may not"
                        f" read them. {cure}".strip()
                    )

    def _calls_out(self, steps: Steps) -> bool:
        if steps[0] != "evaluators":
            return steps[0] in ("target", "baseline_target", "variants")
        part = self.keys["evaluators"][steps[1]]
        name = part.get("type") if isinstance(part, Mapping) else part
        points = registry.available("evaluator")
        return name in [*points.names] and bool(points[name].load().paid)

    def _datasets(self) -> list[Any]:
        given = self.keys["dataset"]
        entries = given if isinstance(given, list) else [given]
        with ExitStack() as stack:
            connect = cache(lambda: stack.enter_context(self._location.connect()))
            trusted = self._writers["dataset",].actor.trusted
            binding = Binding(connect, self.origin.folder if trusted else None)
            with self.origin.at("dataset"):
                for entry in entries:
                    if isinstance(entry, str):
                        binding(entry, len(entries) == 1)
        return [dataset for dataset, _ in binding.bound]

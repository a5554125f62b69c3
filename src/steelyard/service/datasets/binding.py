"""The stored datasets that an experiment names, resolved as its run starts."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from steelyard.core.errors import BadInput, closest
from steelyard.core.plugins import Source
from steelyard.core.values import Case
from steelyard.service.access import Actor
from steelyard.service.datasets import names
from steelyard.spec.experiment import Experiment
from steelyard.store import datasets
from steelyard.store.cases import all_cases, members
from steelyard.store.database import Database
from steelyard.store.datasets import Dataset, Version

FACTS = "(dataset)"
"""The key of the manifest's facts under which a run records what it bound."""
GROUP = "group:"


class Stored(Source):
    db: Database
    version: Version

    def cases(self) -> Iterator[tuple[int, Case]]:
        return enumerate(all_cases(self.db, members(self.db, self.version.hash)), 1)

    def place(self, line: int) -> str:
        return f"case {line} of {self.version}"


class Binding:
    def __init__(self, connect: Callable[[], Database] | None, actor: Actor, folder: Path) -> None:
        """`connect` is None where there is no workspace yet."""
        self._connect, self._actor, self._folder = connect, actor, folder
        self._group: str | None = None
        self.bound: list[tuple[Dataset, Version]] = []

    def __call__(self, text: str, alone: bool) -> list[Stored]:
        """The sources that one entry of `dataset` names. None for a file."""
        is_file = self._actor.has("admin") and os.path.isfile(self._folder / text)  # noqa: PTH113
        if text.startswith(GROUP):
            if not alone:
                raise BadInput(f"an experiment binds a group or datasets. Give {text} alone.")
            self._group = text.removeprefix(GROUP).strip()
            return [self._bind(reference) for reference in self._members(self._group)]
        if not (match := names.REFERENCE.fullmatch(text)):
            return []
        if self._connect and datasets.find(self._connect(), match[1]):
            if is_file:
                pinned = "" if match[2] else f", or {text}@latest for the dataset"
                raise BadInput(
                    f'"{text}" is both a file and a stored dataset. Write ./{text} for the file'
                    f"{pinned}."
                )
            return [self._bind(text)]
        if is_file or (Path(text).suffix[1:2].isalpha() and not match[2]):
            return []
        known = [one.name for one in datasets.every(self._connect())] if self._connect else []
        raise BadInput(f"there is no file {text}, and {names.unknown(match[1], known)}")

    def facts(self) -> dict[str, dict[str, Any]]:
        bound = [
            {"name": one.name, "version": version.number, "hash": version.hash}
            | {"purpose": one.settings.purpose, "use": one.settings.use}
            for one, version in self.bound
        ]
        group = {"group": self._group} if self._group else {}
        return {FACTS: {**group, "bound": bound}} if bound else {}

    def notes(self, experiment: Experiment, baseline: bool) -> Iterator[str]:
        """A purpose never changes the decision, so a capability set gets only advice."""
        policy = experiment.policy
        if baseline or policy.pass_rate is not None or policy.score is not None:
            return
        for dataset, version in self.bound:
            if dataset.settings.purpose == "capability":
                yield (
                    f"{version} is a capability set, so failures are expected, yet with no baseline"
                    " every case must pass. Set policy.pass_rate, or give --baseline."
                )

    def _bind(self, reference: str) -> Stored:
        assert self._connect
        self.bound.append(found := names.version(self._connect(), reference))
        return Stored(db=self._connect(), version=found[1])

    def _members(self, text: str) -> list[str]:
        name, _, dimension = text.partition("/")
        group = names.group(self._connect() if self._connect else None, name)
        held = group.members
        if not dimension:
            return [group.current]
        if dimension not in held.values():
            near = closest(dimension, set(held.values()))
            raise BadInput(f'the group "{name}" has no dataset of dimension "{dimension}". {near}')
        return [member for member in held if held[member] == dimension]

"""Which of a label's runs is an experiment's own, when experiments share it or change their names.

A run under another name counts if that experiment is gone, and had mostly the same inputs.
`holders` needs the runs and `own` needs the files, so a server does the first for its client.
"""

import os
import re
from collections.abc import Callable, Sequence
from functools import cache
from math import ceil
from pathlib import Path

from msgspec import Struct

from steelyard.core.records import Manifest
from steelyard.core.values import digest
from steelyard.engine.manifest import FILE, REPOSITORY, checkout
from steelyard.spec.origin import Origin
from steelyard.store import library, renames
from steelyard.store.datasets.cases import all_cases, members
from steelyard.store.db.database import Database
from steelyard.store.runs import baselines, runs
from steelyard.store.runs.runs import RunInfo

SAMPLE = 100


class Holder(Struct, frozen=True, kw_only=True):
    """The run that a label names for one experiment, with what tells that one from another."""

    run: str
    experiment: str
    is_own: bool
    """It has the name that was asked about."""
    file: str | None
    repository: str | None
    stored: bool | None
    """Whether the library still has this experiment. None if the run did not come from there."""
    setup: str
    """A hash of its dataset's name, its target and its evaluators' names."""
    cases: int
    inputs: list[str] = []
    """Hashes of some of its inputs."""


def holders(db: Database, label: str, experiment: str) -> list[Holder]:
    """Newest first: the name's own run and its successor, or with none, that of each other name."""
    if named := baselines.holder(db, label, experiment):
        found = filter(None, (baselines.successor(db, named), named))
        return [_holder(db, info, is_own=info is named) for info in found]
    return [_holder(db, info, inputs=_sample(db, info)) for info in baselines.holders(db, label)]


def own(db: Database, found: Sequence[Holder], new: Manifest, origin: Origin) -> Holder | None:
    """The one that a new run is gated against. Its cases must be in the store."""

    @cache
    def inputs() -> set[str]:
        return _inputs(db, members(db, new.dataset.hash))

    returns = any(one.is_own for one in found)
    file = new.environment.get(FILE)
    for one in found if returns else sorted(found, key=lambda one: not file or one.file != file):
        if one.is_own:
            return one
        gone = _is_gone(db, one, new, origin)
        if gone is None:  # it may just have been run under two names, if each has a run by now
            gone = not returns and one.setup == _setup(new)
        if gone and (returns or _overlaps(one, new, inputs)):
            return one
    return None


def follow_edit(db: Database, was: library.Item, now: library.Item) -> None:
    """A stored experiment whose `name` is edited keeps its runs, and so its approved baseline.

    Not if either name is another's: one that had runs before, or has them already.
    """
    old, new = _runs_name(db, was), str(now.spec.get("name", now.name))
    is_taken = runs.called(db, new) != old and next(runs.find(db, experiment=new), None)
    if old != new and not is_taken and (first := runs.first(db, old)):
        source = _item(db, runs.manifest(db, first))
        if source and source.name == now.name:
            renames.experiment(db, old, new)


def _is_gone(db: Database, old: Holder, new: Manifest, origin: Origin) -> bool | None:
    """Whether its file or library item is removed, or has the new name. None if unknown."""
    if old.stored is not None:
        return not old.stored
    if old.file is None:
        return None
    if len({old.repository, new.environment.get(REPOSITORY)} - {None}) > 1:
        return False
    if old.file == new.environment.get(FILE):
        return True
    if not origin.name:  # then its author may have no business with this machine's files
        return None
    path, root = Path(old.file), checkout(origin.folder, db.location)
    if not (os.path.isdir(path.parent) if path.is_absolute() else root):  # noqa: PTH112
        return None
    return not os.path.isfile((root or Path()) / path)  # noqa: PTH113 - Path's raises if too long


def _overlaps(old: Holder, new: Manifest, inputs: Callable[[], set[str]]) -> bool:
    """Whether half of the smaller dataset's inputs are in the other."""
    share = sum(one in inputs() for one in old.inputs) / max(1, len(old.inputs))
    return 2 * share * old.cases >= min(old.cases, new.dataset.cases)


def _holder(
    db: Database, info: RunInfo, *, is_own: bool = False, inputs: Sequence[str] = ()
) -> Holder:
    manifest = runs.manifest(db, info)
    return Holder(
        run=info.id,
        experiment=info.experiment,
        is_own=is_own,
        file=manifest.environment.get(FILE),
        repository=manifest.environment.get(REPOSITORY),
        stored=_is_stored(db, info, manifest),
        setup=_setup(manifest),
        cases=manifest.dataset.cases,
        inputs=list(inputs),
    )


def _is_stored(db: Database, info: RunInfo, manifest: Manifest) -> bool | None:
    was = _item(db, manifest)
    if not (was and _runs_name(db, was) == info.experiment):
        return None
    now = library.get(db, "experiment", was.name)
    return bool(now and _runs_name(db, now) == info.experiment and not now.archived)


def _item(db: Database, manifest: Manifest) -> library.Item | None:
    used = (manifest.experiment.get("library") or {}).get("experiment", "")
    name, _, version = used.rpartition("@")
    is_sound = re.fullmatch("[0-9]{1,9}", version) and name.isprintable()
    return library.get(db, "experiment", name, int(version)) if is_sound else None


def _runs_name(db: Database, item: library.Item) -> str:
    return runs.called(db, item.spec.get("name", item.name))


def _setup(manifest: Manifest) -> str:
    dataset = re.sub(r"@\d+", "", manifest.dataset.name)
    target = [manifest.experiment.get(key) for key in ("target", "scenario")]
    return digest([dataset, target, sorted(rule.name for rule in manifest.evaluators)])


def _sample(db: Database, info: RunInfo) -> list[str]:
    keys = members(db, info.snapshot)
    return sorted(_inputs(db, keys[:: max(1, ceil(len(keys) / SAMPLE))]))


def _inputs(db: Database, keys: Sequence[int]) -> set[str]:
    return {digest(case.input) for case in all_cases(db, keys)}

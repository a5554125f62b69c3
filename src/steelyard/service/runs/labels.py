"""Which of a label's runs is an experiment's own, when experiments share it or change their names.

A run under another name counts if it had mostly the same inputs, unless that experiment is known
to be still there.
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
from steelyard.engine.manifest import BESIDE, FILE, REPOSITORY, checkout
from steelyard.engine.scripts import Script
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
    is_beside: bool
    """Its script was known to hold the experiment that was asked about, too."""
    cases: int
    inputs: list[str] = []
    """Hashes of some of its inputs."""


def holders(db: Database, label: str | None, experiment: str) -> list[Holder]:
    """The name's own run after its successor, or with none, that of each other name.

    Of those, the one that passed most cases is first, so that a wrong guess tends to hold the run.
    With no label, they are the approved baselines.
    """
    if named := (
        baselines.approved(db, experiment)
        if label is None
        else baselines.holder(db, label, experiment)
    ):
        found = filter(None, (baselines.successor(db, named), named))
        return [_holder(db, info, experiment) for info in found]
    others = baselines.every_approved(db) if label is None else baselines.holders(db, label)
    if heirs := [info for info in others if info.experiment == runs.called(db, experiment)]:
        return [_holder(db, heirs[0], experiment)]
    others.sort(key=lambda info: info.brief.passed if info.brief else 0, reverse=True)
    return [_holder(db, info, experiment, _sample(db, info)) for info in others]


def own(
    db: Database,
    found: Sequence[Holder],
    new: Manifest,
    folder: Path | None,
    script: Script | None,
    *,
    guess: bool,
) -> Holder | None:
    """The one that a new run is gated against. Its cases must be in the store.

    `folder` is where it was written, or None if its author may not learn of this machine's files.
    Without `guess`, another name must be known to be gone: a run that asked for no baseline and
    takes no label may well be a colleague's new experiment on the same dataset.
    """

    @cache
    def inputs() -> set[str]:
        return _inputs(db, members(db, new.dataset.hash))

    def is_gone(one: Holder) -> bool | None:
        return _is_gone(db, one, new, folder, script)

    if any(one.is_own for one in found):  # with a run each, they are two until shown to be one
        return next(one for one in found if one.is_own or is_gone(one))
    file = new.environment.get(FILE)
    nearest = sorted(found, key=lambda one: not file or one.file != file)
    states = (True, None) if guess else (True,)
    former = (one for one in nearest if is_gone(one) in states and _overlaps(one, new, inputs))
    return next(former, None)


def alike(db: Database, found: Sequence[Holder], new: Manifest) -> Holder | None:
    """Another name with mostly the same inputs, for a run that ends up with no baseline."""
    inputs = cache(lambda: _inputs(db, members(db, new.dataset.hash)))
    return next((one for one in found if one.inputs and _overlaps(one, new, inputs)), None)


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


def _is_gone(
    db: Database, old: Holder, new: Manifest, folder: Path | None, script: Script | None
) -> bool | None:
    """Whether its file or library item is removed, or has the new name. None if unknown."""
    if old.stored is not None:
        return not old.stored
    if old.is_beside or old.experiment in _beside(new):
        return False
    if old.file is None:
        return None
    if len({old.repository, new.environment.get(REPOSITORY)} - {None}) > 1:
        return False
    if old.file == new.environment.get(FILE):  # a script may come to it later, or another time
        return True if not old.file.endswith(".py") or (script and script.collected) else None
    if not folder:
        return None
    path, root = Path(old.file), checkout(folder, db.location)
    if not (os.path.isdir(path.parent) if path.is_absolute() else root):  # noqa: PTH112
        return None
    return not os.path.isfile((root or Path()) / path)  # noqa: PTH113 - Path's raises if too long


def _overlaps(old: Holder, new: Manifest, inputs: Callable[[], set[str]]) -> bool:
    """Whether half of the smaller dataset's inputs are in the other."""
    share = sum(one in inputs() for one in old.inputs) / max(1, len(old.inputs))
    return 2 * share * old.cases >= min(old.cases, new.dataset.cases)


def _beside(manifest: Manifest) -> list[str]:
    return manifest.environment.get(BESIDE, "").split("\n")


def _holder(db: Database, info: RunInfo, asked: str, inputs: Sequence[str] = ()) -> Holder:
    manifest = runs.manifest(db, info)
    return Holder(
        run=info.id,
        experiment=info.experiment,
        is_own=info.experiment == runs.called(db, asked),
        file=manifest.environment.get(FILE),
        repository=manifest.environment.get(REPOSITORY),
        stored=_is_stored(db, info, manifest),
        is_beside=asked in _beside(manifest),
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


def _sample(db: Database, info: RunInfo) -> list[str]:
    keys = members(db, info.snapshot)
    return sorted(_inputs(db, keys[:: max(1, ceil(len(keys) / SAMPLE))]))


def _inputs(db: Database, keys: Sequence[int]) -> set[str]:
    return {digest(case.input) for case in all_cases(db, keys)}

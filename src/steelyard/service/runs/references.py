"""What RUN means: an id, a unique prefix, a label, `latest`, or a saved run's file."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec

from steelyard.analysis.report import Report
from steelyard.analysis.wording import listed
from steelyard.core.errors import BadInput, NotFound, closest
from steelyard.core.hints import hint
from steelyard.store.db.database import Database, Location
from steelyard.store.runs import baselines, runs
from steelyard.store.runs.runs import RunInfo

LATEST = "latest"
APPROVED, NONE = "approved", "none"
"""As a baseline: the experiment's own, and none at all."""
SCORING = "(candidates) "
MEASURING = " (consistency)"
"""These begin and end the names of runs that gate nothing. Such a run is never the latest."""
SHORTEST_PREFIX = 4
"""A shorter one is more likely a mistyped label, which must not land on some other run."""

Reference = str | os.PathLike[str]


class NoBaseline(msgspec.Struct, frozen=True):
    """In a baseline's place: none, not even the run that the new run's label names."""

    def __fspath__(self) -> str:
        return ""


def check_label(label: str | None) -> None:
    if label is not None and (
        label in (LATEST, NONE) or not label.strip() or not label.isprintable()
    ):
        raise BadInput(f"{label!r} cannot be a label. Choose a name such as main.")


def require_reachable(location: Location, reference: Reference | None) -> None:
    """Refuse a run that cannot exist, before a workspace is made just to look for it."""
    if reference is not None and not os.fspath(reference).isprintable():
        raise BadInput(f"{os.fspath(reference)!r} cannot name a run.")
    if reference is not None and not location.exists() and not _is_file(reference):
        raise NotFound(
            f'"{os.fspath(reference)}" is not a saved run\'s file, and the workspace has no runs'
            " yet.",
            hint=hint("run_with_label"),
        )


def find(
    db: Database, reference: Reference, *, held_too: bool = False, files: bool = True
) -> RunInfo:
    """A label that names no run fit to be a baseline still leads to its latest run.

    With `held_too` it always does: what is to be approved or gated is the newest run, and
    skipping it for being held would answer for an older one. Without `files`, no name is a path.
    """
    name = os.fspath(reference)
    return (held_too and next(runs.find(db, label=name), None)) or _resolve(db, name, (), files)


def find_baseline(
    db: Database, reference: Reference, experiment: str, snapshot: str, *, files: bool = True
) -> RunInfo:
    name = os.fspath(reference)
    if name == APPROVED and not next(runs.find(db, label=name), None):
        if own := baselines.approved(db, experiment):
            return own
        raise NotFound(f'No run of "{experiment}" has been approved as its baseline. Approve one.')
    info = _resolve(db, name, (experiment, snapshot), files)
    require_whole(info, "be a baseline")
    if name in (info.label, LATEST):
        require_accepted(info, "be a baseline, unless it is named by its id")
    return info


def no_runs() -> NotFound:
    return NotFound("There are no runs yet.", hint=hint("run"))


def require_accepted(info: RunInfo, purpose: str) -> None:
    if not baselines.is_accepted(info):
        raise BadInput(
            f"The run {info.id} was held against its own baseline, so it cannot {purpose}.",
            hint=hint("approve_run", run=info.id),
        )


def require_one_experiment(db: Database, reference: Reference) -> None:
    """A label that unrelated experiments share does not say whose run is meant."""
    labelled = list(runs.find(db, label=os.fspath(reference)))
    names, rivals = {info.id: info.experiment for info in labelled}, set[str]()
    for info in reversed(labelled):
        # A run that was gated against another name has taken its place, until that one runs again.
        if info is labelled[0] or baselines.took_label(info):
            rivals -= {names.get(info.baseline or ""), info.formerly}
            rivals.add(info.experiment)
    if len(rivals) > 1:
        raise BadInput(
            f'The experiments {listed(sorted(rivals))} all use the label "{os.fspath(reference)}".'
            " Name the run by its id.",
            hint=hint("list_runs"),
        )


def require_ended(info: RunInfo, purpose: str) -> runs.Brief:
    if info.brief is None:
        raise BadInput(
            f"The run {info.id} has not ended, so it cannot {purpose}. It may have been killed.",
            hint=hint("resume"),
        )
    return info.brief


def require_valid(info: RunInfo, purpose: str) -> runs.Brief:
    brief = require_ended(info, purpose)
    if info.pruned:
        raise BadInput(f"The run {info.id} was pruned, so it cannot {purpose}. Make a new run.")
    if brief.decision == "INVALID":
        raise BadInput(
            f"The run {info.id} is INVALID, so it cannot {purpose}.", hint=hint("resume")
        )
    return brief


def require_whole(info: RunInfo, purpose: str) -> None:
    if require_valid(info, purpose).scope != "full":
        raise BadInput(
            f"The run {info.id} is a smoke run, so it cannot {purpose}. Make a full run."
        )


def _resolve(db: Database, name: str, kin: tuple[str, ...], files: bool) -> RunInfo:
    def gating(**filters: Any) -> Iterator[RunInfo]:
        return filter(gates, runs.find(db, **filters))

    def measured(**filters: str) -> Iterator[RunInfo]:
        """A re-grade's outputs may be of any age."""
        return (info for info in gating(**filters) if not info.regraded_from)

    if name == LATEST:
        own = (info for info in runs.find(db) if gates(info) or (info.variant and not info.foreign))
        if not kin and (newest := next(own, None)) and newest.variant:
            group = newest.variant.group
            raise NotFound(
                f"The latest runs are the variants of the group {group}. Name one by its id, which"
                " the group's ranking gives."
            )
        if latest := _choose(measured, kin, baselines.is_accepted) if kin else next(gating(), None):
            return latest
        raise no_runs()
    if found := next(runs.find(db, id=name), None):
        return found
    if kin and (found := baselines.labelled(db, name, kin[0])):
        return found
    if found := _choose(partial(runs.find, db, label=name), kin, baselines.took_label):
        return baselines.holder(db, name, found.experiment) or found
    if files and _is_file(name):
        from steelyard.store.runs import archive

        return archive.restore(db, Path(name), msgspec.json.Decoder(Report).decode)
    matches = list(islice(runs.find(db, prefix=name), 2)) if len(name) >= SHORTEST_PREFIX else []
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise BadInput(
            f'"{name}" begins both {matches[0].id} and {matches[1].id}. Give more of it.'
        )
    labels = {info.label for info in islice(runs.find(db), 1000) if info.label}
    said = f'"{name}" is not a run\'s id or label.'
    if labels:
        raise NotFound(f"{said} {closest(name, labels)}")
    raise NotFound(said, hint=hint("list_runs"))


def _is_file(name: Reference) -> bool:
    return os.path.isfile(name)  # noqa: PTH113 - Path's raises for a name that is too long


def gates(info: RunInfo) -> bool:
    name = info.experiment
    measures = info.variant or name.startswith(SCORING) or name.endswith(MEASURING)
    return not (info.foreign or measures)


def _choose(
    among: Callable[..., Iterator[RunInfo]], kin: tuple[str, ...], is_fit: Callable[[RunInfo], bool]
) -> RunInfo | None:
    """The newest that is fit to be a baseline, or else the newest. Older ones are not read.

    Experiments may share a label such as main, so runs of one's own come first, and then runs on
    one's own dataset. `kin` is that experiment's name and that dataset's hash.
    """
    nearest = [among(experiment=kin[0]), among(snapshot=kin[1])] if kin else []
    for found in (*nearest, among()):
        if newest := next(found, None):
            return next(filter(is_fit, chain([newest], found)), newest)
    return None

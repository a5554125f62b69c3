"""What RUN means: an id, a unique prefix, a label, `latest`, or a saved run's file."""

import os
from itertools import islice
from pathlib import Path

import msgspec

from steelyard.analysis.report import Report
from steelyard.core.errors import BadInput, closest
from steelyard.store import runs
from steelyard.store.database import Database, Location
from steelyard.store.runs import RunInfo

LATEST = "latest"
SCORING = "(candidates) "
"""Begins the name of a run that scores candidates. Such a run is never the latest."""
SHORTEST_PREFIX = 4
"""A shorter one is more likely a mistyped label, which must not land on some other run."""

Reference = str | os.PathLike[str]


def check_label(label: str | None) -> None:
    if label is not None and (label == LATEST or not label.strip() or not label.isprintable()):
        raise BadInput(f"{label!r} cannot be a label. Choose a name such as main.")


def require_reachable(location: Location, reference: Reference | None) -> None:
    """Refuse a run that cannot exist, before a workspace is made just to look for it."""
    if reference is not None and not location.exists() and not Path(reference).is_file():
        raise BadInput(
            f'"{os.fspath(reference)}" is not a saved run\'s file, and {location.home} has no runs'
            " yet. Make one with `steelyard run FILE --label NAME`."
        )


def find(
    db: Database, reference: Reference, *, held_too: bool = False, files: bool = True
) -> RunInfo:
    """A label that names no run fit to be a baseline still leads to its latest run.

    With `held_too` it always does: what is to be approved or gated is the newest run, and
    skipping it for being held would answer for an older one. Only an admin may name `files`.
    """
    name = os.fspath(reference)
    return (held_too and next(runs.find(db, label=name), None)) or _resolve(db, name, (), files)


def find_baseline(
    db: Database, reference: Reference, experiment: str, snapshot: str, *, files: bool = True
) -> RunInfo:
    name = os.fspath(reference)
    info = _resolve(db, name, (experiment, snapshot), files)
    require_whole(info, "be a baseline")
    if info.label == name and not _names_it(info):
        raise BadInput(
            f'Every run labelled "{name}" was held against its own baseline. Accept the latest'
            f" with `steelyard baseline approve {info.id} --reason ...`, or name a run by its id."
        )
    return info


def require_ended(info: RunInfo, purpose: str) -> runs.Brief:
    if info.brief is None:
        raise BadInput(
            f"The run {info.id} has not ended, so it cannot {purpose}. If it was killed, finish it"
            " with `steelyard run FILE --resume`."
        )
    return info.brief


def require_whole(info: RunInfo, purpose: str) -> None:
    brief = require_ended(info, purpose)
    if brief.decision == "INVALID":
        cure = "Finish it with `steelyard run FILE --resume`."
        raise BadInput(f"The run {info.id} is INVALID, so it cannot {purpose}. {cure}")
    if brief.scope != "full":
        raise BadInput(
            f"The run {info.id} is a smoke run, so it cannot {purpose}. Make a full run."
        )


def _resolve(db: Database, name: str, kin: tuple[str, ...], files: bool) -> RunInfo:
    if name == LATEST:
        own = (info for info in runs.find(db) if info.folder is not None)
        if latest := next((one for one in own if not one.experiment.startswith(SCORING)), None):
            return latest
        raise BadInput("There are no runs yet. Make one with `steelyard run FILE`.")
    if found := next(runs.find(db, id=name), None) or _labelled(db, name, kin):
        return found
    if files and Path(name).is_file():
        from steelyard.store import archive

        return archive.restore(db, Path(name), msgspec.json.Decoder(Report).decode)
    matches = list(islice(runs.find(db, prefix=name), 2)) if len(name) >= SHORTEST_PREFIX else []
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise BadInput(
            f'"{name}" begins both {matches[0].id} and {matches[1].id}. Give more of it.'
        )
    labels = {info.label for info in islice(runs.find(db), 1000) if info.label}
    cure = closest(name, labels) if labels else "`steelyard runs` lists the runs."
    raise BadInput(f"\"{name}\" is not a run's id, a label or a saved run's file. {cure}")


def _labelled(db: Database, label: str, kin: tuple[str, ...]) -> RunInfo | None:
    """Experiments may share a label such as main, so one's own runs, if it has any, come first."""
    every = list(runs.find(db, label=label))
    chosen = [info for info in every if info.experiment in kin or info.snapshot in kin] or every
    return next(filter(_names_it, chosen), chosen[0] if chosen else None)


def _names_it(info: RunInfo) -> bool:
    brief = info.brief
    if brief is None or brief.decision == "INVALID" or brief.scope != "full":
        return False
    return brief.decision == "PASS" or brief.baseline is None or info.approved

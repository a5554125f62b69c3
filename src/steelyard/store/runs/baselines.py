"""Which runs may be a baseline, which one a label names, and which is an experiment's own."""

from pathlib import Path, PurePosixPath

from steelyard.core.records import Manifest
from steelyard.store.db.database import Database
from steelyard.store.runs import runs
from steelyard.store.runs.runs import RunInfo

FILE = "file"
"""The key in a manifest's environment for the experiment's file: its path in git, or its name."""


def is_accepted(info: RunInfo) -> bool:
    """Whether it is complete and passed whatever it was compared with, or has been approved."""
    brief = info.brief
    if brief is None or brief.decision == "INVALID" or brief.scope != "full":
        return False
    return brief.decision == "PASS" or brief.baseline is None or info.approved


def took_label(info: RunInfo) -> bool:
    return is_accepted(info) and (info.approved or not (info.brief and info.brief.label_stays))


def labelled(db: Database, label: str, experiment: str, before: int = 2**62) -> RunInfo | None:
    """The experiment's run that the label names, among those with a key below `before`.

    Until a renamed experiment takes the label, that is a run under its former name.
    """
    if own := _holder(db, label, experiment, before):
        return own
    tried = next(runs.find(db, label=label, experiment=experiment), None)
    return tried and before_rename(db, label, runs.manifest(db, tried), tried.folder, before)


def before_rename(
    db: Database, label: str, new: Manifest, folder: str | None, before: int = 2**62
) -> RunInfo | None:
    """The label's newest run of what is the same experiment but for its name."""
    sql = "SELECT experiment FROM runs WHERE label = ? GROUP BY experiment ORDER BY max(key) DESC"
    for (name,) in db.query(sql, [label]):
        holder = _holder(db, label, name, before)
        if holder and not holder.foreign:
            same_folder = folder == holder.folder if folder and holder.folder else None
            old = runs.manifest(db, holder)
            if is_renamed(old, new, same_folder) or (same_folder and _replaces(old, new, folder)):
                return holder
    return None


def _replaces(old: Manifest, new: Manifest, folder: str | None) -> bool:
    """Whether a new file in the folder reads the dataset of one that is gone."""
    was, now = old.environment.get(FILE), new.environment.get(FILE)
    if not (was and now and folder) or Path(folder, PurePosixPath(was).name).exists():
        return False
    return old.dataset.name == new.dataset.name or old.dataset.hash == new.dataset.hash


def is_renamed(old: Manifest, new: Manifest, same_folder: bool | None = None) -> bool:
    """Whether two names are one experiment: they have one file, or differ in nothing else.

    Unrelated projects call their files alike, so the folder or the cases must be the same too.
    A server knows no folder, and a repository has many checkouts: there the same keys will do.
    """
    in_git = bool(old.git and new.git)
    if same_folder is False and not in_git:
        return False
    same_cases = old.dataset.hash == new.dataset.hash
    same_spec = old.experiment | {"name": ""} == new.experiment | {"name": ""}
    was, now = old.environment.get(FILE), new.environment.get(FILE)
    if was and was == now:
        return same_cases or bool(same_folder) or (in_git and same_spec)
    if was and now:
        same_folder = PurePosixPath(was).parent == PurePosixPath(now).parent
    return same_cases and same_spec and same_folder is not False


def _holder(db: Database, label: str, experiment: str, before: int) -> RunInfo | None:
    found = runs.find(db, label=label, experiment=experiment)
    return next((info for info in found if info.key < before and took_label(info)), None)


def approved(db: Database, experiment: str) -> RunInfo | None:
    """The experiment's baseline: the run approved last, or a later one that took over its label."""
    sql = "SELECT id FROM approvals JOIN runs ON runs.key = run WHERE experiment = ?"
    rows = db.query(f"{sql} ORDER BY approvals.key DESC", [runs.called(db, experiment)])
    every = (runs.get(db, id) for (id,) in rows)
    last = next((info for info in every if is_accepted(info) and not info.foreign), None)
    holder = labelled(db, last.label, experiment) if last and last.label else None
    return holder if last and holder and is_since(db, holder, last) else last


def is_since(db: Database, info: RunInfo, baseline: RunInfo) -> bool:
    """Whether it began after the baseline did, and after the baseline's last approval."""
    approvals = runs.approvals(db, baseline)
    return info.key > baseline.key and all(info.created >= one.created for one in approvals)

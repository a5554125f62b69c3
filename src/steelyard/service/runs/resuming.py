"""Which run `resume` continues, and whether it may."""

from collections.abc import Sequence

import msgspec

from steelyard.analysis.report import Report
from steelyard.analysis.wording import counted, listed
from steelyard.core.errors import BadInput
from steelyard.core.plugins import Plugin
from steelyard.core.records import Manifest
from steelyard.engine import code_state, manifest, redeployment
from steelyard.engine.execution import INTERRUPTED
from steelyard.service.datasets.bindings import FACTS
from steelyard.service.runs.drafts import Draft
from steelyard.store.db.database import Database
from steelyard.store.runs import runs
from steelyard.store.runs.runs import RunInfo


class Changed(BadInput):
    """The run that would be resumed was made with something else."""


def to_resume(db: Database, new: Draft) -> RunInfo | None:
    mine = (
        info for info in runs.find(db, experiment=new.prepared.spec.experiment.name) if info.folder
    )
    latest = next(mine, None)
    if latest is None or (latest.brief and latest.brief.decision != "INVALID"):
        return None
    return latest if not latest.variant and may_resume(db, latest, new) else None


def may_resume(db: Database, latest: RunInfo, new: Draft) -> bool:
    """Raises `Changed` for what is known to differ, and is false where nobody could tell."""
    old = runs.load(db, latest)
    changes = manifest.differences(old.manifest, new.manifest)
    if not changes:
        changes = code_state.changes(db, latest, old.manifest, new.prepared.spec.origin.folder)
    if (list(old.positions) if old.smoke else None) != new.positions:
        changes.append("the selection of cases")
    if changes:
        was = old.manifest.dataset.name
        moved = FACTS in old.manifest.facts and was != new.manifest.dataset.name
        cure = f"Bind {was} as it did" if moved else "Undo that"
        raise Changed(
            f"The run {latest.id} cannot be resumed, since {listed(changes)} changed."
            f" {cure}, or run without --resume to start afresh."
        )
    if latest.regraded_from and not old.manifest.target.recorded and _is_outdated(db, latest, new):
        new.notes.append(
            f"The run {latest.id} was not resumed: it is a re-grade, and the application's code may"
            f" have changed since its outputs were made. To finish it, re-grade {latest.id}."
        )
        return False
    plugins = new.prepared.plugins.values()
    if any(is_callable(one) and not getattr(one, "version", None) for one in plugins):
        new.notes.append(
            f"The run {latest.id} was not resumed: what a callable reads may have changed since."
            " To resume such runs, give each callable a `version`, or name it by file."
        )
        return False
    return True


def _is_outdated(db: Database, regrade: RunInfo, new: Draft) -> bool:
    """A re-grade keeps no hashes of the code: the run that made its outputs does."""
    source: RunInfo | None = regrade
    while source and source.regraded_from:
        source = next(runs.find(db, id=source.regraded_from), None)
    if source is None or source.foreign:
        return True
    folder = new.prepared.spec.origin.folder
    return bool(code_state.changes(db, source, runs.manifest(db, source), folder))


def to_ask_again(db: Database, info: RunInfo, now: Manifest | None) -> tuple[list[int], list[int]]:
    report = msgspec.json.decode(runs.ending(db, info)[0], type=Report) if info.brief else None
    crashed = report is None or INTERRUPTED in report.reasons
    return redeployment.plan(db, runs.load(db, info), now, crashed=crashed)


def resumption_note(info: RunInfo, ask_again: Sequence[int], watched: Sequence[int]) -> str:
    began, now = (when[:16].replace("T", " ") for when in (info.created, runs.now()))
    some = counted(len(ask_again), "case")
    if not ask_again:
        asked = "the target was not asked for them again."
    elif watched:
        asked = f"it asks again for the critical ones, and for {some} if the later ones do worse."
    else:
        asked = (
            f"it asks for {some} again, in case the application has changed."
            " To skip that, give the target a `version`."
        )
    return (
        f"This run was resumed at {now} UTC. The outputs that it already had were made between"
        f" {began} UTC and then, and {asked}"
    )


def is_callable(plugin: Plugin) -> bool:
    """Its version is only its source, so no stored result can be taken for today's."""
    return callable(getattr(plugin, "function", None))

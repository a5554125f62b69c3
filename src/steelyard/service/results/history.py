"""One case across the runs of an experiment. Only that case's evidence is read from each."""

from collections.abc import Iterable
from itertools import pairwise

from msgspec import Struct, structs

from steelyard.core.errors import NotFound, closest
from steelyard.core.records import Manifest
from steelyard.core.values import excerpt
from steelyard.core.views import Side
from steelyard.engine.manifest import differences
from steelyard.reports.cases import telling
from steelyard.service.access.actors import Actor
from steelyard.service.access.visibility import Visibility
from steelyard.service.results.cases import Decided
from steelyard.store.datasets import case_positions
from steelyard.store.db.database import Database
from steelyard.store.runs.runs import RunInfo

SHOWN = 300


class Entry(Side, frozen=True, kw_only=True):
    run: str
    created: str
    label: str | None
    version: str | None = None
    regraded_from: str | None = None
    output: str
    """The start of that of the trial which gave the outcome, as JSON."""
    changes: list[str]
    """What has another version than in the entry before."""


class History(Struct, frozen=True):
    case: str
    experiment: str
    entries: list[Entry]
    """Oldest first."""
    withheld: int
    """Runs of holdouts that are closed to the actor, whether or not they have the case."""


def history(
    db: Database, actor: Actor, id: str, experiment: str, newest: Iterable[RunInfo], limit: int
) -> History:
    closed = []
    found: list[tuple[Entry, Manifest, int]] = []
    shown: dict[str, Visibility] = {}
    searched = None
    for info in newest:
        if len(found) > limit:  # one more than is shown, to say what changed in the oldest
            break
        if info.brief is None or info.pruned:
            continue
        if (visibility := Visibility.of_run(db, actor, info, info.brief.baseline)).closed:
            closed.append(visibility)
            continue
        visibility.require_unblinded([id])
        decided, searched = Decided(db, info), searched or info.snapshot
        if not (own := decided.alone([id])):
            continue
        shown[info.snapshot] = visibility
        view, content = visibility.masked(own[id])
        trial = telling(view.trials)
        entry = Entry(
            **{name: getattr(view, name) for name in Side.__struct_fields__},
            run=info.id,
            created=info.created,
            label=info.label,
            version=info.version,
            regraded_from=info.regraded_from,
            output=excerpt(trial and trial.output, SHOWN),
            changes=[],
        )
        found.append((entry, decided.gist.report.manifest, content))
    if not found:
        if closed:
            closed[0].require("see its cases")
        others = set(case_positions.some_ids(db, searched) if searched else ()) - {id}
        raise NotFound(f'No run of "{experiment}" ran a case "{id}". {closest(id, others)}')
    for visibility in shown.values():
        visibility.show(db, f"a case's history in {experiment}", [id])
    for (entry, new, now), (_, old, was) in pairwise(found):
        entry.changes.extend(["the case"] if was != now else [])
        entry.changes.extend(differences(structs.replace(old, dataset=new.dataset), new))
    return History(id, experiment, [entry for entry, _, _ in found[:limit]][::-1], len(closed))

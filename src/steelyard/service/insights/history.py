"""One case across the runs of an experiment. Only that case's evidence is read from each."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct, structs

from steelyard.core.errors import BadInput, closest
from steelyard.core.records import Manifest
from steelyard.core.values import excerpt
from steelyard.core.views import Side
from steelyard.engine import sides
from steelyard.engine.manifest import differences
from steelyard.engine.views import Viewer
from steelyard.service.access import Actor
from steelyard.service.sight import Sight
from steelyard.store import runs
from steelyard.store.cases import all_heads
from steelyard.store.database import Database
from steelyard.store.runs import RunInfo

SHOWN = 300


class Entry(Side, frozen=True, kw_only=True):
    run: str
    created: str
    label: str | None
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
    """Runs of release sets that are closed to the actor, whether or not they have the case."""


class _Finder:
    """Where the case stands in each dataset. Versions share most cases, and each is read once."""

    def __init__(self, db: Database, id: str) -> None:
        self._db, self._id = db, id
        self.ids: dict[int, str] = {}
        self._keys: set[int] = set()

    def position(self, members: Sequence[int]) -> int | None:
        if self._keys.isdisjoint(members):
            unread = [key for key in members if key not in self.ids]
            for key, head in zip(unread, all_heads(self._db, unread), strict=True):
                self.ids[key] = head.id
                if head.id == self._id:
                    self._keys.add(key)
                    break
        return next(map(members.index, self._keys.intersection(members)), None)


def history(db: Database, actor: Actor, id: str, every: Sequence[RunInfo], limit: int) -> History:
    finder, closed = _Finder(db, id), []
    found: list[tuple[Entry, Manifest, int]] = []
    shown: dict[str, Sight] = {}
    for info in reversed(every):
        if len(found) > limit:  # one more than is shown, to say what changed in the oldest
            break
        if info.brief is None:
            continue
        if (sight := Sight.of_run(db, actor, info, info.brief.baseline)).closed:
            closed.append(sight)
            continue
        run = runs.load(db, info)
        at = finder.position(run.members)
        ran = run.positions if info.brief.scope == "full" else runs.ending(db, info)[1]
        if at is None or at not in (ran or run.positions):
            continue
        shown[info.snapshot] = sight
        results = sides.results(db, run, [at])
        view = next(Viewer(db, run, results, None).views(results))
        output = next(trial.output for trial in view.trials if trial.outcome == view.outcome)
        entry = Entry(
            **{name: getattr(view, name) for name in Side.__struct_fields__},
            run=info.id,
            created=info.created,
            label=info.label,
            output=excerpt(output, SHOWN),
            changes=[],
        )
        found.append((entry, run.manifest, results[0].content))
    experiment = every[0].experiment
    if not found:
        if closed:
            closed[0].require("see its cases")
        others = [other for other in list(finder.ids.values())[:10_000] if other != id]
        raise BadInput(f'No run of "{experiment}" ran a case "{id}". {closest(id, others)}')
    for sight in shown.values():
        sight.show(db, f"a case's history in {experiment}", [id])
    for (entry, new, now), (_, old, was) in pairwise(found):
        entry.changes.extend(["the case"] if was != now else [])
        entry.changes.extend(differences(structs.replace(old, dataset=new.dataset), new))
    return History(id, experiment, [entry for entry, _, _ in found[:limit]][::-1], len(closed))

"""Which of the issues that people created track a cluster's cases, from this run or another."""

from collections.abc import Collection, Sequence

from msgspec import structs

from steelyard.engine.issues.case_issues import holdouts_differ, same_cases
from steelyard.service.access.actors import Actor
from steelyard.service.issues.visibility import Seeing
from steelyard.service.results.clusters import ClusterBrief, ClusterIssue, Stored
from steelyard.service.results.decision import OpenRun
from steelyard.store.datasets.cases import batched
from steelyard.store.issues import issues
from steelyard.store.issues.issues import MANUAL, Entry
from steelyard.store.results import case_index
from steelyard.store.results.case_index import Place


class Tracking:
    def __init__(self, opened: OpenRun, actor: Actor) -> None:
        self._opened, self._seeing = opened, Seeing(opened.db, actor)
        every = list(issues.find(opened.db, experiment=opened.info.experiment, miner=MANUAL))
        self._tracked = [(one, self._places(one)) for one in every if self._seeing.may_see(one)]

    def of(self, positions: Collection[int]) -> list[tuple[Entry, set[int]]]:
        """Each issue that has cases at these positions, and which."""
        found = (
            (entry, {one.position for one in places if one.position in positions})
            for entry, places in self._tracked
        )
        return [(entry, own) for entry, own in found if own]

    def brief(self, cluster: Stored) -> ClusterBrief:
        opened, kinds = self._opened, self._opened.listing.kinds
        found: list[tuple[Entry, list[Place]]] = []
        if self._tracked:
            inside = set(case_index.places_in_turns(opened.db, opened.decided.key, cluster.turns))
            found = [
                (entry, own)
                for entry, places in self._tracked
                if (own := [one for one in places if one.place in inside])
            ]
        entries = [entry for entry, _ in found]
        self._seeing.show(one for one in entries if one.snapshot != opened.info.snapshot)
        shown = [
            ClusterIssue(issue.id, issue.title, issue.status, len(own))
            for issue, (_, own) in zip(self._seeing.masked(entries), found, strict=True)
        ]
        failed = sum(size for kind, size in cluster.sizes if kinds[kind].outcome == "fail")
        tracked = {one for _, own in found for one in own if kinds[one.kind].outcome == "fail"}
        return structs.replace(cluster.brief, issues=shown, untracked=failed - len(tracked))

    def _places(self, entry: Entry) -> Sequence[Place]:
        opened, ids = self._opened, entry.issue.cases
        db, ours = opened.db, opened.info.snapshot
        if not entry.snapshot or holdouts_differ(db, entry.snapshot, ours):
            return []
        places = [one for batch in batched(ids) for one in opened.listing.named(batch)]
        if entry.snapshot == ours or not places:
            return places
        same = same_cases(db, entry.snapshot, [one.member for one in places])
        return [one for one in places if one.member in same]

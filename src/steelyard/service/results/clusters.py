"""A decision's clusters without their lists of cases, which are stored to be paged."""

from collections import Counter
from typing import Any

import msgspec
from msgspec import Struct, structs

from steelyard.analysis.stats.concentration import Concentration
from steelyard.core.briefing import Example, Explanation
from steelyard.core.errors import BadInput
from steelyard.core.values import Case, digest
from steelyard.service.results.case_index import Listing
from steelyard.store.datasets.cases import decode_case, encode, read_bodies
from steelyard.store.issues.issues import Status
from steelyard.store.results import case_index


class ClusterIssue(Struct, frozen=True):
    """An issue that a person created, and that has cases of a cluster."""

    id: str
    title: str
    status: Status
    cases: int
    """How many of the cluster's cases it has."""


class ClusterBrief(Struct, frozen=True, kw_only=True):
    """Outputs that fell short in the same way."""

    number: int
    """From 1, as the `cluster` filter takes it."""
    name: str
    size: int
    """Cases, as is `critical`."""
    outputs: int
    critical: int
    concentrations: list[Concentration]
    new: bool | None
    baseline_size: int | None
    examples: list[Example]
    explanation: Explanation | None = None
    """If an analyst has been asked."""
    issues: list[ClusterIssue] = []
    untracked: int = 0
    """Its failed cases that none of `issues` has."""


_BRIEF = frozenset(ClusterBrief.__struct_fields__)


class Stored(Struct, frozen=True):
    brief: ClusterBrief
    subject: str
    """What an explanation of it is stored under."""
    first: int
    """The turn of its first case."""
    sizes: list[tuple[int, int]]
    """Each kind that it has cases of, and how many."""

    @property
    def turns(self) -> range:
        return range(self.first, self.first + sum(size for _, size in self.sizes))


def clusters(listing: Listing) -> list[Stored]:
    """Made apart from the listing, since this reads every text."""
    decided = listing.decided
    if not (body := case_index.clusters(decided.db, decided.key)):
        with decided.db.lock(f"clusters-{decided.info.id}", wait=True):
            body = case_index.clusters(decided.db, decided.key) or _make(listing)
    return msgspec.json.decode(body, type=list[Stored])


def numbered(listing: Listing, number: int) -> Stored:
    if not 1 <= number <= len(every := clusters(listing)):
        raise BadInput(f"There is no cluster {number}. The run has {len(every):,}.")
    return every[number - 1]


def _make(listing: Listing) -> bytes:
    from steelyard.analysis.clusters.survey import survey
    from steelyard.service.insights.explanations import briefings

    decided = listing.decided
    db, viewer = decided.db, decided.whole()

    def read_case(index: int) -> Case:
        return decode_case(read_bodies(db, [viewer.members(viewer.results[index])[0]])[0])

    views = viewer.views(viewer.results)
    found = survey(decided.info.id, decided.taken.brief.baseline, views, read_case, (), None)
    placed = {id: (at, kind) for at, (id, kind) in enumerate(case_index.every(db, decided.key))}
    listing.require_kept()
    stored: list[Stored] = []
    places: list[int] = []
    subjects = [digest(briefing) for _, briefing in briefings(found)]
    for number, (one, subject) in enumerate(zip(found.clusters, subjects, strict=True), 1):
        own = sorted(placed[id] for id in one.cases)
        fields: dict[str, Any] = {**structs.asdict(one), "number": number}
        brief = ClusterBrief(**{key: fields[key] for key in fields.keys() & _BRIEF})
        sizes = Counter(kind for _, kind in own)
        stored.append(Stored(brief, subject, len(places), list(sizes.items())))
        places += [place for place, _ in own]
    case_index.add_clusters(db, decided.key, body := encode(stored), places)
    return body

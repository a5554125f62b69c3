"""Creating one issue from some failed cases of a run, or from a cluster."""

from collections import Counter
from collections.abc import Sequence

from steelyard.analysis.results import CaseResult
from steelyard.analysis.wording import counted
from steelyard.core.errors import BadInput, NotFound
from steelyard.core.values import Evidence, Severity, digest, excerpt
from steelyard.engine.issues.case_issues import failed_evaluators
from steelyard.engine.views import Viewer
from steelyard.reports.phrases import cut
from steelyard.service.access.actors import Actor
from steelyard.service.issues.cluster_issues import Tracking
from steelyard.service.results import clusters
from steelyard.service.results.decision import OpenRun
from steelyard.store.datasets.cases import batched
from steelyard.store.db.database import MOST_ROWS
from steelyard.store.issues import issues
from steelyard.store.issues.issues import MANUAL, Entry, Event, TrackedIssue
from steelyard.store.results import case_index
from steelyard.store.runs import runs
from steelyard.store.runs.runs import StoredRun

LONGEST_TITLE, QUOTED = 300, 5


def create(
    opened: OpenRun,
    actor: Actor,
    cases: Sequence[str],
    cluster: int | None,
    title: str,
    severity: Severity | None,
) -> str:
    """Returns the issue's id. The same cases give the same issue.

    A cluster's issue leaves out the cases that have one. If all do, the latest is returned.
    """
    if len(title := title.strip()) > LONGEST_TITLE:
        raise BadInput(f"A title takes up to {LONGEST_TITLE} characters, not {len(title):,}.")
    positions, name = _chosen(opened, cases, cluster)
    with opened.db.lock(issues.LOCK, wait=True):
        tracked = [] if cluster is None else Tracking(opened, actor).of(set(positions))
        taken = {position for _, own in tracked for position in own}
        viewer = opened.decided.without_baseline(positions)
        run = runs.load(opened.db, opened.info)
        failed = [
            one
            for one in viewer.results
            if one.position not in taken
            and (one.graded.outcome == "fail" or failed_evaluators(run, one))
        ]
        if tracked and not failed:
            return issues.latest(opened.db, [entry.issue.id for entry, _ in tracked[:MOST_ROWS]])
        return _add(opened, actor, viewer, run, failed, title or cut(name, LONGEST_TITLE), severity)


def _add(
    opened: OpenRun,
    actor: Actor,
    viewer: Viewer,
    run: StoredRun,
    failed: Sequence[CaseResult],
    title: str,
    severity: Severity | None,
) -> str:
    db, info = opened.db, opened.info
    if not (open_to_me := [one for one in failed if one.id not in opened.blind]):
        raise BadInput("None of these cases failed. An issue tracks failed cases until they pass.")
    views = list(viewer.views(open_to_me[:QUOTED]))
    opened.show("an issue", [view.id for view in views])
    ids = [one.id for one in failed]
    subject = digest(sorted((one.id, one.content) for one in failed))
    classes = Counter(one.graded.failure or "other" for one in open_to_me)
    named = f"Case {ids[0]} fails" if len(ids) == 1 else f"{counted(len(ids), 'case')} fail"
    issue = TrackedIssue(
        id=digest((info.experiment, MANUAL, subject), 12),
        title=title or cut(named, LONGEST_TITLE),
        severity=severity or ("critical" if any(one.critical for one in failed) else "major"),
        dimension=classes.most_common(1)[0][0],
        evidence=[Evidence(cut(view.reason, 1000), view.id) for view in views if view.reason],
        experiment=info.experiment,
        run=info.id,
        case=ids[0] if len(ids) == 1 else "",
        evaluator="",
        miner=MANUAL,
        subject=subject,
        cases=ids,
        failing=ids,
        evaluators=sorted({name for one in failed for name in failed_evaluators(run, one)}),
    )
    now = runs.now()
    with db.transaction():
        if not issues.by_id(db, [issue.id]):
            issues.put(db, [Entry(issue, False, info.key, info.snapshot)])
            issues.add_events(db, [(issue.id, Event("found", now, actor.name, run=info.id))])
            issues.dispose(db, [issue], "accepted", Event("accepted", now, actor.name))
    return issue.id


def _chosen(opened: OpenRun, cases: Sequence[str], cluster: int | None) -> tuple[list[int], str]:
    """The positions of the cases, and the cluster's name."""
    if isinstance(cases, str) or bool(cases) == (cluster is not None):
        raise BadInput("Give either a list of cases or a cluster.")
    listing, db, key = opened.listing, opened.db, opened.decided.key
    if cluster is not None:
        own = clusters.numbered(listing, cluster)
        turns = batched(own.turns)
        places = [one for batch in turns for one in case_index.at_turns(db, key, batch)]
        return sorted(one.position for one in places), own.brief.name
    positions = set()
    for id in cases:
        opened.require_unblinded(id)
        if not (found := listing.named([id])):
            raise NotFound(f"The run has no case {excerpt(id)}.")
        positions.add(found[0].position)
    return sorted(positions), ""

"""Issues that people create from failed cases. Later runs say which cases still fail."""

from collections.abc import Collection, Sequence

from msgspec import structs

from steelyard.analysis.results import CaseResult
from steelyard.core.values import digest
from steelyard.store.datasets import holdouts
from steelyard.store.datasets.cases import all_cases, all_heads, members
from steelyard.store.db.database import Database
from steelyard.store.issues import issues
from steelyard.store.issues.issues import MANUAL, Entry, Event
from steelyard.store.runs import runs
from steelyard.store.runs.runs import StoredRun


def failed_evaluators(run: StoredRun, result: CaseResult) -> set[str]:
    names = [rule.name for rule in run.manifest.evaluators]
    grades = (
        pair for trial in result.graded.trials for pair in zip(names, trial.grades, strict=True)
    )
    return {name for name, grade in grades if grade.outcome == "fail"}


def update(db: Database, run: StoredRun, results: Sequence[CaseResult], whole: bool) -> None:
    """Only a `whole` run clears a case. The caller holds the lock, and a transaction."""
    info, entries, events = run.info, [], []
    by_id = {one.id: one for one in results}
    for was in list(issues.find(db, experiment=info.experiment, miner=MANUAL)):
        issue = was.issue
        if (
            was.age > info.key
            or not was.snapshot
            or holdouts_differ(db, was.snapshot, info.snapshot)
        ):
            continue
        own = {run.members[by_id[id].position]: by_id[id] for id in issue.cases if id in by_id}
        failing, seen = set(issue.failing), same_cases(db, was.snapshot, list(own))
        for result in (own[key] for key in seen):
            if result.graded.outcome == "fail" or failed_evaluators(run, result) & {
                *issue.evaluators
            }:
                failing.add(result.id)
            elif whole and _passes(run, result, issue.evaluators):
                failing.discard(result.id)
        if not seen or (not whole and failing == set(issue.failing)):
            continue
        still = [id for id in issue.cases if id in failing]
        issue = structs.replace(issue, failing=still, run=info.id)
        entries.append(Entry(issue, not still, info.key, was.snapshot))
        if was.fixed != (not still):
            event = Event("reopened" if still else "fixed", runs.now(), "Steelyard", run=info.id)
            events.append((issue.id, event))
    issues.put(db, entries)
    issues.add_events(db, events)


def _passes(run: StoredRun, result: CaseResult, evaluators: Collection[str]) -> bool:
    """Removing the evaluator that failed it fixes nothing."""
    names = [rule.name for rule in run.manifest.evaluators]
    if result.graded.outcome != "pass" or not set(evaluators) <= set(names):
        return False
    own = [names.index(name) for name in evaluators]
    return all(trial.grades[at].outcome == "pass" for trial in result.graded.trials for at in own)


def holdouts_differ(db: Database, of_issue: str, of_run: str) -> bool:
    """An issue is shown to the readers of its own cases, so another holdout may not move it."""
    ours, theirs = (
        {one.name for one in holdouts.release_sets(db, at)} for at in (of_issue, of_run)
    )
    return bool(theirs) and ours != theirs


def same_cases(db: Database, snapshot: str, keys: Sequence[int]) -> set[int]:
    """Those of the cases that the snapshot has. Its case of that id may be another question."""
    before = members(db, snapshot)
    same = set(keys).intersection(before)
    if edited := [key for key in keys if key not in same]:
        now = {
            case.id: (key, digest(case.input))
            for key, case in zip(edited, all_cases(db, edited), strict=True)
        }
        heads = zip(before, all_heads(db, before), strict=True)
        for case in all_cases(db, [key for key, head in heads if head.id in now]):
            key, asked = now[case.id]
            if asked == digest(case.input):
                same.add(key)
    return same

"""Decisions that follow a run's own: once people have settled its items, and by exception."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec import structs

from steelyard.analysis.report import Report
from steelyard.core.errors import BadInput
from steelyard.core.views import Check
from steelyard.engine.baselines import sides
from steelyard.engine.execution import Execution
from steelyard.service.access.actors import Actor
from steelyard.service.runs import redecide, references
from steelyard.store.datasets.cases import encode
from steelyard.store.db.database import Database
from steelyard.store.runs import runs
from steelyard.store.runs.runs import Revision, RunInfo

EXCEPTION = "release_exception"


def require_valid(info: RunInfo, purpose: str) -> runs.Brief:
    brief = references.require_valid(info, purpose)
    if info.foreign:
        raise BadInput(f"The run {info.id} came from a file, so it cannot {purpose} here.")
    return brief


def settle(db: Database, by: str, id: str) -> str | None:
    """The run's own policy and baseline, with all that people have settled. Nothing is called.

    A release exception is renewed unless the run has become worse. Then it ends, and this returns
    a warning.
    """
    # What follows from verdicts that are already given takes no permission, and shows nothing.
    actor = Actor(by, "admin")
    with db.lock(id, wait=True):
        require_valid(info := runs.get(db, id), "be settled")
        run_plan = redecide.revisit(db, actor, info, None, None, None, calls=False)
        run_plan = structs.replace(run_plan, settles=True)
        if exception := _exception_to(db, info):
            was = msgspec.json.decode(runs.ending(db, info)[0], type=Report)
            run_plan = structs.replace(run_plan, notes=[*run_plan.notes, _predates(exception)])
        with ThreadPoolExecutor(1) as pool:  # the caller may be inside an event loop
            report = pool.submit(asyncio.run, Execution(db, run_plan).execute()).result()
        held, warning = report.decision != "PASS", None
        if exception and held and not _covers(db, info, was, report):
            warning = (
                f"The release exception owned by {exception.owner} has ended: review gave"
                f" a new reason against the run {id}, which is now {report.decision}."
            )
        with db.transaction():
            runs.revise(db, info, encode(report), Revision("settled", by, reason=warning or ""))
            if exception and held and not warning:
                _release(db, runs.get(db, id), exception)
        return warning


def make_exception(db: Database, id: str, revision: Revision) -> None:
    with db.lock(id, wait=True), db.transaction():
        info = runs.get(db, id)
        if earlier := _exception_to(db, info):
            raise BadInput(
                f"The run {id} is released by exception already. {earlier.by} recorded that, and"
                f" its owner is {earlier.owner}."
            )
        _release(db, info, revision)


def _release(db: Database, info: RunInfo, revision: Revision) -> None:
    """A PASS that keeps every reason against the run, and is no measure of it."""
    brief = require_valid(info, "be released by exception")
    if brief.decision == "PASS":
        raise BadInput(f"The run {info.id} passed, and needs no exception.")
    body, positions = runs.ending(db, info)
    was = msgspec.json.decode(body, type=Report)
    reason = (
        f"Released by exception, despite {was.decision}. Owner: {revision.owner}."
        f" Reason: {revision.reason}"
    )
    checks = [Check(EXCEPTION, "PASS", reason), *was.checks]
    reasons = [check.reason for check in checks]
    notes = [note for note in was.notes if note != _predates(revision)]
    body = encode(
        structs.replace(was, decision="PASS", checks=checks, reasons=reasons, notes=notes)
    )
    released = structs.replace(brief, decision="PASS")
    runs.add_decision(db, info, released, body, own=False, positions=positions)
    runs.revise(db, info, body, revision)


def _exception_to(db: Database, info: RunInfo) -> Revision | None:
    revisions = [brief.revision for _, _, brief in runs.decisions(db, info) if brief.revision]
    return revisions[-1] if info.excepted else None


def _predates(exception: Revision) -> str:
    return (
        f"The release exception owned by {exception.owner} was made before this review,"
        " and is no part of this decision."
    )


def _covers(db: Database, info: RunInfo, was: Report, now: Report) -> bool:
    """Whether no further rule holds the run, and no further case fails."""
    known = {(check.rule, check.decision) for check in was.checks}
    if any(one.decision != "PASS" and (one.rule, one.decision) not in known for one in now.checks):
        return False
    run, positions = runs.load(db, info), runs.ending(db, info)[1]

    def failing(report: Report) -> set[str]:
        results = sides.results(
            db, run.counting(report.manifest.reviews), positions or run.positions
        )
        return {one.id for one in results if one.graded.outcome == "fail"}

    return failing(now) <= failing(was)

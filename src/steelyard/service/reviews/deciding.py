"""Decisions that follow a run's own: once people have settled its items, and by exception."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec import structs

from steelyard.analysis.report import Report
from steelyard.core.errors import BadInput
from steelyard.core.views import Check
from steelyard.engine.execution import Execution
from steelyard.service import references, revisiting
from steelyard.service.access import Actor
from steelyard.store import runs
from steelyard.store.cases import encode
from steelyard.store.database import Database
from steelyard.store.runs import Revision, RunInfo

EXCEPTION = "release_exception"


def require_valid(info: RunInfo, purpose: str) -> runs.Brief:
    brief = references.require_valid(info, purpose)
    if info.foreign:
        raise BadInput(f"The run {info.id} came from a file, so it cannot {purpose} here.")
    return brief


def settle(db: Database, by: str, id: str) -> None:
    """The run's own policy and baseline, with all that people have settled. Nothing is called."""
    # What follows from verdicts that are already given takes no permission, and shows nothing.
    actor = Actor(by, "admin")
    with db.lock(id, wait=True):
        require_valid(info := runs.get(db, id), "be settled")
        order = revisiting.revisit(db, actor, info, None, None, None, calls=False)
        with ThreadPoolExecutor(1) as pool:  # the caller may be inside an event loop
            report = pool.submit(asyncio.run, Execution(db, order).execute()).result()
        runs.revise(db, info, encode(report), Revision("settled", by))


def make_exception(db: Database, id: str, revision: Revision) -> None:
    """A PASS that keeps every reason against the run, and is no measure of it."""
    with db.lock(id, wait=True), db.transaction():
        brief = require_valid(info := runs.get(db, id), "be released by exception")
        if brief.decision == "PASS":
            raise BadInput(f"The run {id} passed, and needs no exception.")
        body, positions = runs.ending(db, info)
        was = msgspec.json.decode(body, type=Report)
        reason = (
            f"Release exception: this run is {was.decision}, and {revision.owner} answers for"
            f" releasing it. {revision.reason}"
        )
        checks = [Check(EXCEPTION, "PASS", reason), *was.checks]
        reasons = [check.reason for check in checks]
        body = encode(structs.replace(was, decision="PASS", checks=checks, reasons=reasons))
        released = structs.replace(brief, decision="PASS")
        runs.add_decision(db, info, released, body, own=False, positions=positions)
        runs.revise(db, info, body, revision)

"""What a worker does for online evaluation: it makes a job when there is work, and does it."""

import time

from msgspec import Struct

from steelyard.service.jobs.routine import when_needed
from steelyard.service.online import scoring, settling
from steelyard.service.online.receiving import DAY
from steelyard.store.database import Database
from steelyard.store.online import inbox, rules, traces

ONLINE = "online"
TURN = 30.0
"""Seconds, after which a job takes no further batch and leaves its place to others."""
PRUNED = 2000


class CaughtUp(Struct, frozen=True):
    scored: int
    pruned: int
    more: bool
    """It stopped with work left."""


def look_for_traces(team: Database) -> None:
    when_needed(team, ONLINE, rules.projects(team), _has_work)


def _has_work(db: Database) -> bool:
    now = inbox.now()
    # An hour's leeway, or steady traffic of a month ago would keep a job going all the time.
    return traces.has_work(db, now, now - rules.settings(db).days * DAY - DAY // 24)


def catch_up(db: Database) -> CaughtUp:
    scored = pruned = 0
    with db.lock("online-scoring", wait=True):
        deadline = time.monotonic() + TURN
        while True:
            settled = settling.settle(db)
            done = sum(scoring.score(db, stored) for stored in rules.every(db).values())
            gone = _prune(db)
            scored, pruned, more = scored + done, pruned + gone, bool(settled or done or gone)
            if not more or time.monotonic() > deadline:
                return CaughtUp(scored, pruned, more)


def _prune(db: Database) -> int:
    now, settings = inbox.now(), rules.settings(db)
    with inbox.changing(db):
        return traces.prune(db, now, now - settings.days * DAY, settings.most_traces, PRUNED)

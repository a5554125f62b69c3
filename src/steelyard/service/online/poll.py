"""What a worker does for online evaluation: it makes a job when there is work, and does it."""

import time

from msgspec import Struct

from steelyard.service.jobs.routine import when_needed
from steelyard.service.online import completion, scores
from steelyard.service.online.intake import DAY
from steelyard.store.db.database import Database
from steelyard.store.online import gaps, inbox, rules, summaries, traces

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
    scored, more = 0, True
    with db.lock("online-scoring", wait=True):
        deadline = time.monotonic() + TURN
        while more and time.monotonic() < deadline:
            settled = completion.settle(db)
            done = sum(scores.score(db, stored) for stored in rules.every(db).values())
            scored, more = scored + done, bool(settled or done)
        pruned, left = _prune(db)
        unsummarized = _summarize(db)
    return CaughtUp(scored, pruned, more or left or unsummarized)


def _summarize(db: Database) -> bool:
    """Whether any changes are left."""
    deadline = time.monotonic() + TURN
    while (more := summaries.update(db)) and time.monotonic() < deadline:
        pass
    return more


def _prune(db: Database) -> tuple[int, bool]:
    """How many, and whether any are left. Finding the cut walks all traces, so it is done once."""
    now, settings, deadline = inbox.now(), rules.settings(db), time.monotonic() + TURN
    with inbox.changing(db):
        cut = traces.expire(db, now, now - settings.days * DAY, settings.most_traces)
        gaps.expire(db, now - settings.days * DAY)
    pruned, gone = 0, PRUNED
    while gone == PRUNED and time.monotonic() < deadline:
        with inbox.changing(db):
            pruned += (gone := traces.prune(db, cut, PRUNED))
    return pruned, gone == PRUNED

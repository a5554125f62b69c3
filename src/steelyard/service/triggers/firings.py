"""From an occasion to one job. A trigger has one job at a time, and its firings wait their turn."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from steelyard.analysis.wording import listed
from steelyard.core.errors import BadInput, CallError, Failure, Stop, StoreError
from steelyard.core.watching import Sighting
from steelyard.reports.phrases import cut, visible
from steelyard.service.access.actors import Actor
from steelyard.service.context import Context
from steelyard.service.jobs.api import Job, Jobs
from steelyard.service.jobs.records import Submitter
from steelyard.service.library.api import whole
from steelyard.service.library.assembly import Assembly
from steelyard.service.pushes import events
from steelyard.service.runs import experiments
from steelyard.service.team.context import TeamContext
from steelyard.service.triggers import baselines, clock
from steelyard.service.triggers.firing_arguments import watching
from steelyard.spec.experiment import FIRING
from steelyard.spec.origin import Origin
from steelyard.store import library, pushes, triggers
from steelyard.store.datasets import datasets
from steelyard.store.db.database import Database, Location
from steelyard.store.jobs import jobs
from steelyard.store.runs import runs
from steelyard.store.triggers import Cause, Firing, Seen, Stored, Trigger

MOST_RELEASES = 20
"""That wait. Each release gets a run of its own, where any other firing stands for those before."""
_CALLS = {"sync": ("datasets.sync", "name"), "catch_up": ("candidates.catch_up", "golden")}

_log = logging.getLogger("steelyard.triggers")


@contextmanager
def locked(location: Location, name: str) -> Iterator[tuple[Database, Stored | None]]:
    """The team's database, and the trigger as it is now that no one else can change it."""
    lock = f"trigger-{location.project}-{name.encode().hex()[:120]}"
    with location.team.connect() as team, team.lock(lock, wait=True):
        yield team, triggers.get(team, location.project, name)


def record(team: Database, stored: Stored, occasion: str, cause: Cause, **more: Any) -> Firing:
    """The same occasion gives the same firing."""
    name, id = stored.trigger.name, os.urandom(8).hex()
    new = Firing(id=id, trigger=name, cause=cause, created=runs.now(), **more)
    return triggers.add_firing(team, stored, occasion, new)


def look(context: Context, trigger: Trigger) -> Sighting:
    location, actor, keys = context.location, context.actor, trigger.arguments
    if trigger.does != "file":
        given = whole(trigger.does, trigger.subject) | keys
        keys = Assembly(location, actor, given, Origin(Path.cwd())).keys
    with watching(location, actor, trigger) as watcher:
        # An experiment in the repository is not read at each poll, and may be a knowledge base.
        return watcher.look({"scenario": {"type": ""}} if trigger.does == "file" else keys)


def problem(location: Location, stored: Stored) -> str | None:
    """Why its next firing will fail, if that is its author's rights or an archived experiment."""
    try:
        _author(location, stored)
    except BadInput as error:
        cure = "Give them that role again, or edit and save the trigger to make it yours."
        return f"It runs with its author's permissions. {error.on_page} {cure}"
    kind, name = stored.trigger.does, stored.trigger.subject
    if kind in ("experiment", "template"):
        with location.connect() as db:
            item = None if "@" in name else library.get(db, kind, name)
        if item and item.archived:
            return f'The {kind} "{item.name}" is archived. Restore it, or edit the trigger.'
    return None


def _author(location: Location, stored: Stored) -> Actor:
    owner = msgspec.json.decode(stored.owner, type=Submitter)
    actor = owner.actor
    if owner.account:
        actor = TeamContext(location).actor(actor.name, stored.project, actor)
    actor.require("editor", "have a trigger start work")
    return actor


class LockedTrigger:
    """One trigger, while its lock is held. Whatever is cut short here is safe to do again."""

    def __init__(self, location: Location, team: Database, stored: Stored) -> None:
        self._location, self._team = location, team
        self._stored, self._trigger = stored, stored.trigger

    def tick(self, at: datetime) -> None:
        """Fire or poll if that is due. However many times have passed, it is done once."""
        trigger, due = self._trigger, self._trigger.next
        if not (trigger.cron and due and datetime.fromisoformat(due) <= at):
            return
        if trigger.type == "git":
            self.poll()
        else:
            late = datetime.fromisoformat(self._after(datetime.fromisoformat(due))) <= at
            about = f"For all that were missed since {due[:10]} {due[11:16]} UTC" if late else ""
            record(self._team, self._stored, due, "schedule", about=about)
        triggers.set_due(self._team, self._stored, self._after(at))

    def poll(self, sighting: Sighting | None = None) -> None:
        """Fire if a watched file has changed or a domain is new. A `sighting` is the first."""
        team, stored, seen = self._team, self._stored, self._stored.seen
        before, occasion = None if sighting else seen.sighting, f"change {seen.changes}"
        try:
            sighting = sighting or look(self._owner(), self._trigger)
        except BadInput as error:
            if not seen.failing:  # an outage is told once
                self._fail(record(team, stored, occasion, "poll", state="failed"), error)
                triggers.set_seen(team, stored, Seen(seen.sighting, seen.changes + 1, True))
            return
        new = sorted(set(sighting.domains) - set(before.domains)) if before else []
        fires = not before or bool(new) or before.content != sighting.content
        with team.transaction():
            if fires:
                cause: Cause = "domain" if new else "commit" if before else "registered"
                about = cut(listed(new), 200) if new else ""
                record(team, stored, occasion, cause, about=about, commit=sighting.commit)
            triggers.set_seen(team, stored, Seen(sighting, seen.changes + fires))

    def advance(self) -> None:
        """Note how the last job ended, and start the firing whose turn it is."""
        team, stored = self._team, self._stored
        busy = [one for one in triggers.in_state(team, stored, "started") if not self._ends(one)]
        waiting = triggers.in_state(team, stored, "waiting")
        # One whose job was made just before a crash is started, and must not be merged.
        made = [one for one in waiting if self._job(given_key=_key(one))]
        releases = [one for one in waiting if one.cause == "release"][-MOST_RELEASES:]
        others = [one for one in waiting if one.cause != "release"][-1:]
        kept = {one.id: one for one in (*made, *releases, *others)}
        for one in waiting:
            if one.id not in kept:
                triggers.change_firing(team, one, state="merged")
        for one in () if busy else kept.values():
            if self._start(one):
                return

    def _after(self, moment: datetime) -> str:
        assert self._trigger.cron
        return clock.following(self._trigger.cron, self._trigger.timezone, moment)

    def _job(self, **equal: Any) -> jobs.StoredJob | None:
        return next(iter(jobs.find(self._team, project=self._stored.project, **equal)), None)

    def _ends(self, firing: Firing) -> bool:
        job = self._job(id=firing.job)
        if job and not job.ended:
            return False
        if job and job.error and not job.run:  # a run that broke off is told as INVALID
            self._fail(firing, BadInput(job.error))
        else:
            triggers.change_firing(self._team, firing, state="done", error=job and job.error)
        return True

    def _start(self, firing: Firing) -> bool:
        try:
            owner = self._owner()
            if self._trigger.repository and not firing.commit:
                commit = self._commit(owner, firing)
                firing = triggers.change_firing(self._team, firing, commit=commit)
            job = self._job(given_key=_key(firing)) or self._submit(owner, firing)
        except StoreError:
            raise
        except (Exception, SystemExit) as error:
            self._fail(firing, error)
            return False
        triggers.change_firing(self._team, firing, state="started", job=job.id, run=job.run)
        return True

    def _owner(self) -> Context:
        return Context(self._location, _author(self._location, self._stored))

    def _commit(self, owner: Context, firing: Firing) -> str:
        if not firing.release:
            return look(owner, self._trigger).commit
        with watching(self._location, owner.actor, self._trigger) as watcher:
            return watcher.released(firing.release)

    def _submit(self, owner: Context, firing: Firing) -> Job:
        trigger = self._trigger
        if trigger.does in _CALLS:
            name, argument = _CALLS[trigger.does]
            return Jobs(owner).call(name, {argument: trigger.subject or None}, key=_key(firing))
        keys = {} if trigger.does == "file" else whole(trigger.does, trigger.subject)
        keys |= trigger.arguments | {FIRING: firing.id}
        name = experiments.load(self._location, owner.actor, keys, {}).experiment.name
        with self._location.connect() as db:
            baseline = baselines.of_next_run(db, trigger, name)
        return Jobs(owner).submit(keys, key=_key(firing), label=trigger.label, baseline=baseline)

    def _fail(self, firing: Firing, error: BaseException) -> None:
        if isinstance(error, BadInput | Stop | CallError):
            said = error.on_page if isinstance(error, Failure) else str(error)
            reason = cut(visible(said).encode(errors="replace").decode(), 2000)
        else:  # its message could hold anything
            _log.error("The trigger %s crashed.", firing.trigger, exc_info=error)
            reason = f"It crashed with {type(error).__name__}. The worker's log has the details."
        with self._location.connect() as db:
            held = any(one.settings.use == "release" for one in datasets.every(db))
            story = events.Notification(
                topic="trigger",
                about=firing.id,
                title=f"The trigger {firing.trigger} failed",
                lines=["Nothing was evaluated. Its history has the cause."],
                details=[] if held else [reason],
                page=("triggers", firing.trigger),
            )
            events.enqueue_notifications(db, [story], pushes.channels(db))
        triggers.change_firing(self._team, firing, state="failed", error=reason)


def _key(firing: Firing) -> str:
    return f"firing {firing.id}"

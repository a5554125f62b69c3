"""What starts work when nobody is there: the clock, a commit, or a release."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, get_args
from urllib.parse import quote

from msgspec import Struct, structs

from steelyard.core.errors import BadInput, NotFound, closest
from steelyard.core.values import excerpt
from steelyard.core.watching import Sighting
from steelyard.service import paging
from steelyard.service.access.masking import shown_to
from steelyard.service.access.visibility import Visibility, closed_sets
from steelyard.service.context import Context
from steelyard.service.datasets import names
from steelyard.service.datasets.candidates import Candidates
from steelyard.service.jobs.records import Submitter, check_key
from steelyard.service.library import validation
from steelyard.service.library.api import whole
from steelyard.service.runs import references
from steelyard.service.runs.run import Listed
from steelyard.service.team.links import public_url
from steelyard.service.triggers import clock, firings, hooks
from steelyard.service.triggers.firing_arguments import read_file, watching
from steelyard.service.triggers.firings import LockedTrigger
from steelyard.store import triggers
from steelyard.store.datasets import datasets
from steelyard.store.datasets.cases import encode
from steelyard.store.db import encryption
from steelyard.store.db.database import Database, Location
from steelyard.store.runs import runs
from steelyard.store.team import accounts
from steelyard.store.triggers import Firing, Scheme, Stored, Trigger

__all__ = ["Firing", "Hook", "Scheme", "Trigger", "TriggerOptions", "Triggers", "check_schedule"]

MOST = 200
"""In one project."""
POLL = "* * * * *"


class TriggerOptions(TypedDict, total=False):
    """`kind` says what `experiment` names; a `file` is one in the repository, at each commit.

    `arguments` are keys of an experiment: a template's open parts, or replacements. `label` is by
    default the trigger's name, and that label as `baseline` means its last run that did not
    regress. With no `baseline` it has the experiment's approved one; `none` means none.
    """

    kind: Literal["experiment", "template", "file"]
    arguments: dict[str, Any]
    label: str | None
    baseline: str | None
    replace: bool


class TriggerChanges(TypedDict, total=False):
    """Each is named as in `Trigger`. A setting that its type lacks is refused."""

    does: Literal["experiment", "template", "file"]
    subject: str
    arguments: dict[str, Any]
    label: str | None
    baseline: str | None
    cron: str
    timezone: str
    repository: str | None
    ref: str | None
    paths: list[str]
    scheme: Scheme


_RUNNING = ("does", "arguments", "label", "baseline")
_SETTINGS = {
    "manual": (),
    "schedule": ("cron", "timezone"),
    "git": ("repository", "ref", "paths", "cron"),
    "webhook": ("repository", "scheme"),
}


class Hook(Struct, frozen=True):
    trigger: Trigger
    secret: str
    """Shown this once."""


class Triggers:
    """A trigger acts as whoever made it, with the rights that they have when it fires."""

    def __init__(self, context: Context) -> None:
        self._context, self._location = context, context.location
        self._actor, self._project = context.actor, context.location.project

    def add(self, name: str, experiment: str, **options: Unpack[TriggerOptions]) -> Trigger:
        """Keep a stored experiment with its label and baseline, to be fired by hand."""
        return self._put(self._running(name, "manual", experiment, options), options)

    def schedule(
        self,
        name: str,
        experiment: str,
        cron: str,
        timezone: str = "UTC",
        **options: Unpack[TriggerOptions],
    ) -> Trigger:
        """Run a stored experiment or template by the clock. Missed times collapse into one."""
        line = clock.checked(self._actor, cron, timezone)
        new = self._running(name, "schedule", experiment, options, cron=line, timezone=timezone)
        return self._put(new, options)

    def watch(
        self,
        name: str,
        experiment: str,
        repository: str,
        *,
        ref: str | None = None,
        paths: Sequence[str] = (),
        cron: str = POLL,
        **options: Unpack[TriggerOptions],
    ) -> Trigger:
        """Run at once, and whenever a watched file changes or a domain is newly registered.

        `cron` says when the repository is polled. In `paths`, `!` leaves files out.
        """
        where = {"ref": ref, "paths": list(paths), "cron": clock.checked(self._actor, cron, "UTC")}
        new = self._running(name, "git", experiment, options, repository, **where)
        return self._put(new, options, sighting=self._first_look(new))

    def webhook(
        self,
        name: str,
        experiment: str,
        *,
        scheme: Scheme = "standard",
        secret: str | None = None,
        repository: str | None = None,
        **options: Unpack[TriggerOptions],
    ) -> Hook:
        """Run for each release that a signed request tells of. A secret is made if none is given.

        With a `repository`, the run tests the commit of the release's tag.
        """
        self._check_webhook(scheme, repository)
        secret = hooks.new_secret(secret)
        new = self._running(name, "webhook", experiment, options, repository, scheme=scheme)
        if repository:
            self._first_look(new)
        return Hook(self._put(new, options, encryption.encrypt(self._location, secret)), secret)

    def sync(
        self, name: str, dataset: str, cron: str, timezone: str = "UTC", *, replace: bool = False
    ) -> Trigger:
        """Import a dataset again from its saved source, by the clock."""
        return self._chore(name, "sync", dataset, cron, timezone, replace)

    def catch_up(
        self,
        name: str,
        cron: str,
        timezone: str = "UTC",
        *,
        golden: str | None = None,
        replace: bool = False,
    ) -> Trigger:
        """Score the candidates that have no score, of one golden set or of all, by the clock."""
        return self._chore(name, "catch_up", golden or "", cron, timezone, replace)

    def edit(
        self, name: str, *, seen: str | None = None, **changes: Unpack[TriggerChanges]
    ) -> Trigger:
        """Change some settings. It keeps its history, secret and pause, and then acts as you.

        With `seen`, its `created` as it was read, it is refused if it has been saved since.
        """
        with self._locked(name, "edit a trigger") as (team, _):
            stored = self._stored(team, name)
            old = stored.trigger
            if seen not in (None, old.created):
                raise BadInput(f"{old.author} changed this trigger meanwhile. Reload it.")
            new = self._edited(old, changes)
            moved = (new.repository, new.ref, new.paths) != (old.repository, old.ref, old.paths)
            sighting = self._first_look(new) if new.repository else None
            first = sighting if moved and new.type == "git" else None
            return self._save(team, new, stored, stored.secret, first, replacing=False)

    def renew_secret(self, name: str, *, secret: str | None = None) -> Hook:
        """Give a webhook a new secret, made if none is given. The old one stops working at once."""
        with self._locked(name, "renew a webhook's secret") as (team, _):
            stored = self._stored(team, name)
            if not (scheme := stored.trigger.scheme):
                raise BadInput(f'The trigger "{name}" is not a webhook, so it has no secret.')
            self._check_webhook(scheme, stored.trigger.repository)
            encrypted = encryption.encrypt(self._location, secret := hooks.new_secret(secret))
            with team.transaction():
                stored = triggers.put(team, self._project, stored.trigger, stored.owner, encrypted)
            return Hook(self._shown(team, [stored])[0], secret)

    def find(self, *, offset: int = 0, limit: int = MOST) -> list[Trigger]:
        """By name, each with its next and its last firing."""
        paging.window(offset, limit)
        with self._connect() as team:
            return self._shown(team, triggers.of_project(team, self._project)[offset:][:limit])

    def get(self, name: str) -> Trigger:
        """One trigger, with its next and its last firing."""
        with self._connect() as team:
            return self._shown(team, [self._stored(team, name)])[0]

    def history(self, name: str, *, offset: int = 0, limit: int = 50) -> list[Firing]:
        """Its firings, newest first, each with its run or the cause of its failure."""
        paging.window(offset, limit)
        with self._connect() as team:
            stored = self._stored(team, name)
            found = triggers.firings(team, stored, offset, limit)
        return self._told(found)

    def fire(self, name: str, *, key: str | None = None) -> Firing:
        """Fire it now, even if it is paused. The same `key` gives the same firing."""
        check_key(key)
        with self._locked(name, "fire a trigger") as (team, _):
            stored, occasion = self._stored(team, name), f"manual {key or os.urandom(8).hex()}"
            id = firings.record(team, stored, occasion, "manual", about=self._actor.name).id
            LockedTrigger(self._location, team, stored).advance()
            found = triggers.firing(team, self._project, id)
        assert found
        return self._told([found[1]])[0]

    def pause(self, name: str) -> Trigger:
        """Stop it from firing. A firing that waits is skipped, and a run that is going goes on."""
        return self._set_paused(name, True)

    def resume(self, name: str) -> Trigger:
        """Let it fire again. The times that passed meanwhile are not made up for."""
        return self._set_paused(name, False)

    def remove(self, name: str) -> Trigger:
        """Remove it and its history. Its runs stay."""
        with self._locked(name, "remove a trigger") as (team, _):
            (shown,) = self._shown(team, [stored := self._stored(team, name)])
            with team.transaction():
                triggers.remove(team, stored)
        return shown

    def _running(
        self,
        name: str,
        type: Literal["manual", "schedule", "git", "webhook"],
        experiment: str,
        given: TriggerOptions,
        repository: str | None = None,
        **more: Any,
    ) -> Trigger:
        """A trigger that starts runs, checked as its first run will be."""
        self._actor.require("editor", "make a trigger")
        names.check(name, "trigger")
        for key in given.keys() - (known := TriggerOptions.__annotations__):
            raise BadInput(f"A trigger has no option {excerpt(key)}. {closest(key, known)}")
        kind, arguments = given.get("kind", "experiment"), given.get("arguments") or {}
        label, baseline = _placing(self._location, name, given)
        arguments = validation.as_data(arguments)
        if kind == "file":
            self._actor.require_trust("run an experiment from a repository")
            if not repository or arguments:
                raise BadInput("An experiment's file takes a repository, and no arguments.")
        else:
            validation.check_run(self._location, self._actor, whole(kind, experiment), arguments)
        if repository and self._actor.trusted and os.path.isdir(repository):  # noqa: PTH112
            repository = str(Path(repository).resolve())  # a worker may start in another folder
        more |= {"label": label, "baseline": baseline, "repository": repository}
        return Trigger(
            name=name, type=type, does=kind, subject=experiment, arguments=arguments, **more
        )

    def _edited(self, old: Trigger, changes: TriggerChanges) -> Trigger:
        """Checked as a new one is, with the rights of whoever edits it."""
        own, chore = _SETTINGS[old.type], old.does in ("sync", "catch_up")
        known = ("subject", *own, *(() if chore else _RUNNING))
        for key in changes.keys() - known:
            raise BadInput(f"This trigger has no setting {excerpt(key)}. {closest(key, known)}")
        new = structs.replace(old, **changes)
        if new.cron is not None:
            new = structs.replace(new, cron=clock.checked(self._actor, new.cron, new.timezone))
        if new.does == "sync" or new.does == "catch_up":
            self._check_chore(new.does, new.subject)
            return new
        if new.scheme:
            self._check_webhook(new.scheme, new.repository)
        if new.type == "git" and not new.repository:
            raise BadInput("Name the repository to watch.")
        follows = old.baseline == old.label and "baseline" not in changes
        baseline = (new.label or new.name) if follows else new.baseline
        options = TriggerOptions(
            kind=new.does, arguments=new.arguments, label=new.label, baseline=baseline
        )
        more = {key: getattr(new, key) for key in own}
        return self._running(new.name, new.type, new.subject, options, **more)

    def _check_webhook(self, scheme: Scheme, repository: str | None) -> None:
        if scheme not in (schemes := get_args(Scheme)):
            raise BadInput(f"No scheme is called {excerpt(scheme)}. {closest(scheme, schemes)}")
        if repository:
            self._actor.require_trust("have a webhook choose the commit to test")

    def _check_chore(self, does: Literal["sync", "catch_up"], subject: str) -> None:
        if does == "catch_up":
            self._actor.require("editor", "score recommendations")
            Candidates(self._context).days(subject or None)  # refuses an unknown or closed set
            return
        self._actor.require_trust("read a saved source")
        with self._location.connect() as db:
            if datasets.source(db, names.dataset(db, subject)) is None:
                raise BadInput(f'"{subject}" was not imported from a file, SQL or HTTP.')

    def _first_look(self, trigger: Trigger) -> Sighting:
        sighting = firings.look(self._context, trigger)
        if trigger.paths and not sighting.content:
            raise BadInput(
                f"No file of the commit {sighting.commit[:12]} matches the paths, so nothing would"
                " be watched. Give them from the repository's top, as in docs/ or src/*.py."
            )
        if trigger.does == "file":
            with watching(self._location, self._actor, trigger) as watcher:
                read_file(watcher, sighting.commit, trigger.subject)
        return sighting

    def _chore(
        self,
        name: str,
        does: Literal["sync", "catch_up"],
        subject: str,
        cron: str,
        timezone: str,
        replace: bool,
    ) -> Trigger:
        self._check_chore(does, subject)
        line = clock.checked(self._actor, cron, timezone)
        new = Trigger(
            name=name, type="schedule", does=does, subject=subject, cron=line, timezone=timezone
        )
        return self._put(new, {"replace": replace})

    def _put(
        self,
        new: Trigger,
        options: TriggerOptions,
        secret: str | None = None,
        sighting: Sighting | None = None,
    ) -> Trigger:
        with self._locked(new.name, "make a trigger") as (team, old):
            _require_room(team, self._project, new.name, options)
            return self._save(team, new, old, secret, sighting, replacing=True)

    def _save(
        self,
        team: Database,
        new: Trigger,
        old: Stored | None,
        secret: str | None,
        sighting: Sighting | None,
        *,
        replacing: bool,
    ) -> Trigger:
        actor = self._actor
        paused = bool(old and old.trigger.paused)  # a new schedule is no decision to resume
        due = None if paused else _next(new)
        saved = datetime.now(UTC).isoformat(timespec="milliseconds")  # a form's `seen` is this
        new = structs.replace(new, author=actor.name, created=saved, next=due, paused=paused)
        account = actor != actor.local() and accounts.get(team, actor.name) is not None
        with team.transaction():
            owner = encode(Submitter(actor, account))
            stored = triggers.put(team, self._project, new, owner, secret)
            if replacing:
                _skip_waiting(team, stored)
            if sighting and not paused:
                LockedTrigger(self._location, team, stored).poll(sighting)
        LockedTrigger(self._location, team, stored).advance()
        return self._shown(team, [stored])[0]

    def _set_paused(self, name: str, paused: bool) -> Trigger:
        with self._locked(name, "pause or resume a trigger") as (team, _):
            stored = self._stored(team, name)
            if stored.trigger.paused != paused:
                due = None if paused else _next(stored.trigger)
                new = structs.replace(stored.trigger, paused=paused, next=due)
                with team.transaction():
                    stored = triggers.put(team, self._project, new, stored.owner, stored.secret)
                    _skip_waiting(team, stored)
            return self._shown(team, [stored])[0]

    def _connect(self) -> Database:
        self._actor.require("viewer", "see the triggers")
        return self._location.team.connect()

    def _locked(self, name: str, to: str) -> AbstractContextManager[tuple[Database, Stored | None]]:
        self._actor.require("editor", to)
        return firings.locked(self._location, names.check(name, "trigger"))

    def _stored(self, team: Database, name: str) -> Stored:
        if stored := triggers.get(team, self._project, names.check(name, "trigger")):
            return stored
        known = [one.trigger.name for one in triggers.of_project(team, self._project)]
        raise NotFound(f'No trigger is called "{name}". {closest(name, known)}')

    def _shown(self, team: Database, every: Sequence[Stored]) -> list[Trigger]:
        newest = [last for one in every for last in triggers.firings(team, one, 0, 1)]
        last = {one.trigger: one for one in self._told(newest)}
        address = f"{public_url(self._location)}/api/hooks/{self._project}"
        return [
            structs.replace(
                shown_to(self._actor, one),
                last=last.get(one.name),
                url=f"{address}/{quote(one.name)}" if one.type == "webhook" else None,
                problem=encryption.TRIGGER_SECRET.problem(self._location, stored.secret)
                or firings.problem(self._location, stored),
            )
            for stored in every
            for one in [stored.trigger]
        ]

    def _told(self, found: Sequence[Firing]) -> list[Firing]:
        """With each run's decision as it stands, and no cause that could quote a closed set."""
        if not found:
            return []
        with self._location.connect() as db:
            closed = closed_sets(db, self._actor)

            def told(one: Firing) -> Firing:
                info = next(runs.find(db, id=one.run), None) if one.run else None
                hidden = "The cause could quote a holdout, so only that set's readers see it."
                error = hidden if one.error and closed else one.error
                if info and error:
                    error = Visibility.of_run(db, self._actor, info, None).masked(error)
                if run := info and Listed.of(info):
                    fields = ("decision", "exception_to", "scope", "baseline")
                    one = structs.replace(one, **{key: getattr(run, key) for key in fields})
                return structs.replace(one, error=error)

            return [told(one) for one in found]


def check_schedule(
    context: Context, name: str, cron: str, timezone: str, **options: Unpack[TriggerOptions]
) -> None:
    """Refuse what `Triggers.schedule` would, for an experiment that is not stored yet."""
    location = context.location
    clock.checked(context.actor, cron, timezone)
    _placing(location, name, options)
    with location.team.connect() as team:
        _require_room(team, location.project, name, options)


def _placing(location: Location, name: str, given: TriggerOptions) -> tuple[str, str | None]:
    """The label and the baseline, checked."""
    label, baseline = given.get("label") or name, given.get("baseline") or None
    references.check_label(label)
    if baseline not in (None, label, references.NONE, references.APPROVED):
        references.require_reachable(location, baseline)
        with location.connect() as db:
            references.find(db, baseline or "", files=False)
    return label, baseline


def _require_room(team: Database, project: str, name: str, options: TriggerOptions) -> None:
    taken = [one.trigger.name for one in triggers.of_project(team, project)]
    if name in taken and not options.get("replace"):
        raise BadInput(f'There is a trigger called "{name}". Choose another name.')
    if name not in taken and len(taken) >= MOST:
        raise BadInput(f"A project can have {MOST} triggers. Remove one.")


def _next(trigger: Trigger) -> str | None:
    return trigger.cron and clock.following(trigger.cron, trigger.timezone, clock.now())


def _skip_waiting(team: Database, stored: Stored) -> None:
    for one in triggers.in_state(team, stored, "waiting"):
        triggers.change_firing(team, one, state="skipped")

"""Where a project's news is sent: decisions, drift, critical issues, and triggers that fail."""

import os
from collections.abc import Sequence
from typing import Any, get_args

from msgspec import structs

from steelyard.core.errors import BadInput, NotFound, closest
from steelyard.core.news import News, Topic
from steelyard.core.values import excerpt
from steelyard.service import paging
from steelyard.service.context import UseCases
from steelyard.service.datasets import names
from steelyard.service.library.validation import as_data
from steelyard.service.pushes import events
from steelyard.service.pushes.delivery import attempt, prepared, send_due
from steelyard.service.pushes.events import Notification
from steelyard.store import pushes
from steelyard.store.db.database import Database
from steelyard.store.pushes import Channel, Delivery
from steelyard.store.runs import runs

__all__ = ["TOPICS", "USUAL", "Channel", "Delivery", "News", "Pushes"]

TOPICS: tuple[Topic, ...] = get_args(Topic)
USUAL: tuple[Topic, ...] = tuple(topic for topic in TOPICS if topic != "PASS")
MOST_CHANNELS = 50


class Pushes(UseCases):
    """Every use case here takes a project's admin."""

    def add(
        self,
        name: str,
        sender: dict[str, Any],
        *,
        on: Sequence[Topic] = USUAL,
        experiments: Sequence[str] = (),
        details: bool = False,
    ) -> Channel:
        """Add a channel, as in `{type: webhook, url: ...}` or `{type: email, to: [...]}`.

        It gets only what happens from now on. With `details` it also gets reasons and issues'
        titles, which can quote a case. The sender's options are stored encrypted, and never shown
        again. A channel whose key is missing is replaced, and keeps its deliveries.
        """
        self._actor.require("admin", "add a channel")
        names.check(name, "channel")
        _check_filters(on, experiments)
        options = as_data(sender)
        with prepared(self._location, self._actor, options) as (built, _):
            destination = built.destination()
        channel = Channel(
            name=name,
            type=options["type"],
            destination=destination,
            on=[topic for topic in TOPICS if topic in on],
            experiments=list(experiments),
            details=details,
            author=self._actor.name,
            vetted=self._actor.trusted,
            created=runs.now(),
        )
        with self._open() as db, db.lock(pushes.NOTICING, wait=True):
            taken = [one.name for one in pushes.channels(db) if not one.problem]
            if name in taken:
                raise BadInput(f'There is a channel called "{name}". Remove it, or choose another.')
            if len(taken) >= MOST_CHANNELS:
                raise BadInput(f"A project can have {MOST_CHANNELS} channels. Remove one.")
            events.notice(db)  # so that what is past goes only to those who were there
            self._set_pushing(True)
            pushes.put_channel(db, channel, options)
        return channel

    def change(
        self,
        name: str,
        *,
        sender: dict[str, Any] | None = None,
        on: Sequence[Topic] | None = None,
        experiments: Sequence[str] | None = None,
        details: bool | None = None,
    ) -> Channel:
        """Change what is given, and keep the rest. What waits goes to the new destination.

        `sender` holds the options to change, and null removes one. With another `type`, it holds
        them all. It is checked with the rights of whoever changes it.
        """
        with self._open() as db, db.lock(pushes.NOTICING, wait=True):
            old = _channel(db, name)
            on = old.on if on is None else on
            experiments = old.experiments if experiments is None else experiments
            _check_filters(on, experiments)
            channel = structs.replace(
                old,
                on=[topic for topic in TOPICS if topic in on],
                experiments=list(experiments),
                details=old.details if details is None else details,
                problem=None,
            )
            options = None
            if sender:
                same = sender.get("type", old.type) == old.type and not old.problem
                kept = (same and pushes.options(db, old)) or {"type": old.type}
                options = {k: v for k, v in (kept | as_data(sender)).items() if v is not None}
                with prepared(self._location, self._actor, options) as (built, _):
                    channel = structs.replace(
                        channel,
                        type=options["type"],
                        destination=built.destination(),
                        author=self._actor.name,
                        vetted=self._actor.trusted,
                    )
            events.notice(db)  # so that what is past is told as the channel then was
            pushes.put_channel(db, channel, options)
            return _channel(db, name)

    def get(self, name: str) -> Channel:
        """One channel, without its sender's options."""
        with self._open() as db:
            return _channel(db, name)

    def find(self) -> list[Channel]:
        """The channels, by name."""
        with self._open() as db:
            return pushes.channels(db)

    def remove(self, name: str) -> Channel:
        """Remove a channel and what waits for it. Its past deliveries stay in the log."""
        with self._open() as db, db.lock(pushes.NOTICING, wait=True):
            channel = _channel(db, name)
            with db.transaction():
                pushes.remove_channel(db, name)
            self._set_pushing(bool(pushes.channels(db)))
        return channel

    def test(self, name: str) -> Delivery:
        """Send a test now, once. If it does not arrive, the delivery's `error` says why."""
        with self._open() as db:
            channel = _channel(db, name)
            story = Notification(
                topic="PASS",
                about=os.urandom(8).hex(),
                title=f"A test of the channel {name}",
                lines=[f"{self._actor.name} sent it from the project {self._location.project}."],
                page=("settings",),
            )
            news = structs.replace(events.written(db, story, channel), topic="test")
            delivery = pushes.add_delivery(db, Delivery(channel=name, news=news, state="failed"))
            assert delivery
            return attempt(db, channel, delivery, again=False)

    def deliveries(
        self, channel: str | None = None, *, offset: int = 0, limit: int = 50
    ) -> list[Delivery]:
        """The log of what was sent, or waits, or was given up. Newest first."""
        with self._open() as db:
            paging.window(offset, limit)
            return pushes.deliveries(db, channel and names.check(channel, "channel"), offset, limit)

    def retry(self, id: int) -> Delivery:
        """Try a delivery that has not arrived once more, now."""
        with self._open() as db, db.lock(pushes.SENDING, wait=True):
            if not (delivery := pushes.delivery(db, id)):
                raise NotFound(f"There is no delivery {id}.")
            if delivery.state == "sent":
                return delivery
            channel = _channel(db, delivery.channel)
            return attempt(db, channel, delivery, again=delivery.state == "waiting")

    def deliver(self) -> int:
        """Look for news, and send all that is due. A worker does so by itself. Gives the number."""
        with self._open() as db:
            with db.lock(pushes.NOTICING, wait=True):
                events.notice(db)
            with db.lock(pushes.SENDING, wait=True):
                return send_due(db)

    def _open(self) -> Database:
        self._actor.require("admin", "see or change notification channels")
        return self._location.connect()

    def _set_pushing(self, pushing: bool) -> None:
        with self._location.team.connect() as team:
            pushes.set_pushing(team, self._location.project, pushing)


def _channel(db: Database, name: str) -> Channel:
    channels = {one.name: one for one in pushes.channels(db)}
    if name not in channels:
        raise NotFound(f"No channel is called {excerpt(name)}. {closest(name[:100], channels)}")
    return channels[name]


def _check_filters(on: Sequence[str], experiments: Sequence[str]) -> None:
    if isinstance(on, str) or not on:
        raise BadInput(f"Choose at least one event to notify on, from: {', '.join(TOPICS)}.")
    for topic in on:
        if topic not in TOPICS:
            raise BadInput(f"No event is called {excerpt(topic)}. {closest(topic[:100], TOPICS)}")
    if isinstance(experiments, str) or len(experiments) > 100:
        raise BadInput("experiments must be a list of up to 100 names.")

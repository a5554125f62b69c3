"""Leaving format 1, which kept secrets in plain text."""

import logging
from collections.abc import Callable

from steelyard.core.errors import BadInput, StoreError
from steelyard.store.db import encryption, layout
from steelyard.store.db.connection import TEAM, Connection, Place
from steelyard.store.migrations import query_keys

Step = Callable[[Connection[Place], query_keys.Keys], None]
_log = logging.getLogger("steelyard.store")


def leave_format_1(location: Place) -> None:
    """Of every project at once, so that one key serves all, and none keeps a plain copy.

    No format changes until all are clean, so after a kill, whichever is opened next finishes all.
    """
    parts, had_key = layout.parts(location), encryption.has_key(location)
    with layout.part(location, parts[0]).open() as first, first.lock("upgrade", wait=True):
        keys, projects = query_keys.Keys(), [part for part in parts if part != TEAM]
        # The team's jobs and triggers hold projects' keys, so it is read first and changed last.
        steps: list[tuple[str, Step]] = [(part, query_keys.find) for part in parts]
        steps += [(part, _clean) for part in (*projects, TEAM) if part in parts]
        steps += [(part, lambda db, _: db.migrate()) for part in parts]
        failed = set()
        for part, step in steps:
            try:
                with layout.part(location, part).open() as db:
                    if part not in failed and db.format() == 1:
                        step(db, keys)
            except (BadInput, StoreError):
                failed.add(part)
                if part == location.project:  # another's is reported to whoever opens it
                    raise
    if location.url and not had_key and encryption.has_key(location):
        _log.warning(
            "The database's secrets are now encrypted, with the key in %s. Keep it, and give its"
            " text to every server and worker as %s.",
            encryption.key_file(location),
            encryption.SETTING,
        )


def _clean(db: Connection[Place], keys: query_keys.Keys) -> None:
    if db.location.project != TEAM:
        query_keys.keep(db, keys)
    if keys:
        query_keys.remove(db, keys)
    _encrypt(db)


def _encrypt(db: Connection[Place]) -> None:
    location, of_format_1 = db.location, (encryption.CHANNEL_OPTIONS, encryption.TRIGGER_SECRET)
    for column in (one for one in encryption.columns(location.project) if one in of_format_1):
        table, name = column.table, column.name
        with db.transaction():
            for (value,) in db.query(f"SELECT DISTINCT {name} FROM {table}"):
                if value and column.needs_encrypting(value):
                    encryption.make_key(location)
                    change = f"UPDATE {table} SET {name} = ? WHERE {name} = ?"
                    db.query(change, [encryption.encrypt(location, value), value])
        # With no row too: a channel that was removed may still be a working address.
        db.erase_old_values([(table, name)])

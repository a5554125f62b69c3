"""Backing up, restoring and moving the whole team. Only the machine's own user gets here."""

import os
from pathlib import Path

from msgspec import Struct

from steelyard.analysis.wording import counted, listed
from steelyard.core.errors import BadInput, StoreError
from steelyard.service.files.write import replacing
from steelyard.store.db import encryption, folder, layout
from steelyard.store.db.database import TEAM, Location
from steelyard.store.jobs import workers
from steelyard.store.migrations import query_keys
from steelyard.store.upkeep import backups, copy


class Copied(Struct, frozen=True):
    projects: list[str]
    rows: int
    notes: list[str]
    """On the secrets, and their key."""

    def __str__(self) -> str:
        return f"{counted(len(self.projects), 'project')} ({counted(self.rows, 'row')})"


def back_up(source: Location, path: Path, *, files: bool = True) -> Copied:
    """Without `files`, those in the file store are only referred to."""
    parts = _parts(source)
    try:
        with (
            replacing(path, "backup") as file,
            copy.reading(source, parts, files=files) as batches,
        ):
            rows = backups.write(file, parts, batches)
            if not path.exists() or path.is_file():
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        raise StoreError(f"{path}: cannot be written: {error.strerror}.") from None
    notes = []
    if secrets := encryption.secrets(source):
        notes.append(
            f"It holds {counted(len(secrets), 'encrypted secret')}, and not the key. Keep"
            f" {encryption.key_place(source)} too, in another place."
        )
    return _copied(parts, rows, notes)


def restore(destination: Location, path: Path) -> Copied:
    """The whole file is checked before anything is made."""
    with backups.reading(path) as (header, batches):
        parts = [layout.part(destination, name).project for name in header.formats]
        keys = query_keys.Keys()
        for one in batches:
            if header.formats[one.part] == 1:
                keys.find(one.part, one.table, one.columns, one.rows)
    if not parts:
        raise BadInput(f"{path}: this backup holds nothing.")
    with backups.reading(path) as (_, batches):
        rows = copy.write(destination, parts, copy.with_markers(keys, parts, batches))
    return _copied(parts, rows, _lacking(destination))


def move(source: Location, to: str) -> Copied:
    """`to` is a PostgreSQL URL, or a folder for SQLite. The source stays as it is."""
    if not (to.startswith("postgres") if "://" in to else to.strip() and "=" not in to):
        raise BadInput("--to must be a postgresql:// URL, or a folder for SQLite.")
    parts = _parts(source)
    if TEAM in parts:
        with source.team.connect() as db:
            if alive := [one.name for one in workers.every(db) if one.alive]:
                raise BadInput(
                    f"What these go on to write would be left behind: {listed(alive)}."
                    " Stop the server and its workers first."
                )
    destination = Location(source.root, to) if "://" in to else Location.find(to)
    with copy.reading(source, parts, files=True) as batches:
        rows = copy.write(destination, parts, copy.decrypted(source, batches))
    notes = _lacking(destination)
    if not notes and encryption.secrets(destination):
        notes = [f"Its secrets are encrypted with the key in {encryption.key_place(destination)}."]
    return _copied(parts, rows, notes)


def _lacking(destination: Location) -> list[str]:
    """What must be entered again, unless the key turns up."""
    if not (lost := [one for one in encryption.secrets(destination) if not one.readable]):
        return []
    encryption.make_key(destination)  # for those that are entered again
    return [
        f"{counted(len(lost), 'secret')} cannot be read without the key of the old workspace. Set"
        f" {encryption.SETTING} to it (the text of {folder.KEY} there), or enter these again:",
        *(f"  - {one}: {one.column.cure}" for one in lost),
    ]


def _parts(source: Location) -> list[str]:
    if not (parts := layout.parts(source)):
        where = "The PostgreSQL database" if source.url else str(source.root)
        raise BadInput(f"{where} holds no workspace. Set STEELYARD_HOME or STEELYARD_DATABASE_URL.")
    return parts


def _copied(parts: list[str], rows: int, notes: list[str]) -> Copied:
    return Copied([name for name in parts if name != TEAM], rows, notes)

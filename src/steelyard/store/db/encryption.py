"""Secrets in the database, encrypted under a key that is in neither it nor a backup.

To store a new kind: pass it through `encrypt` and `decrypt`, and add its column to `COLUMNS`.
"""

import os
import re
from base64 import urlsafe_b64encode
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec
from filelock import FileLock
from msgspec import Struct

from steelyard.core.errors import BadInput, StoreError
from steelyard.store.db import folder, layout
from steelyard.store.db.connection import TEAM, Place

if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet

Text = TypeVar("Text", str, bytes)
SETTING = "STEELYARD_SECRET_KEY"
SHORTEST_KEY = 32
_MARK = b"encrypted:1:"


class KeyMissing(BadInput):
    """A secret was encrypted with a key that this process does not have."""


class Column(Struct, frozen=True, kw_only=True):
    """Backups, moves, upgrades and `doctor` find the secrets by these."""

    table: str
    name: str
    of_team: bool = False
    """Each table has a column `name`."""
    project: str = "NULL"
    """In the team's database, the column that names a row's project, if it has one."""
    what: str
    """What a row holds, to go before that row's name."""
    cure: str
    is_secret: Callable[[bytes], bool] = bool
    """What is not stays plain, and so needs no key."""

    def needs_encrypting(self, value: str | bytes) -> bool:
        return not is_encrypted(value) and self.is_secret(_bytes(value))

    def problem(self, location: Place, value: str | bytes | None) -> str | None:
        """Why a stored value cannot be used, in words for whoever sees its row."""
        if value is None or _is_readable(location, value):
            return None
        return f"Its secret is encrypted with a key that is missing. Set {SETTING}, or {self.cure}."


def _holds_typed_secret(options: bytes) -> bool:
    """A sender's options may all be secret, but for recipients and names of variables."""
    given = msgspec.json.decode(options)
    values = [] if given.pop("type") == "email" else given.values()
    return not all(one is None or re.fullmatch(r"\$\{env:\w+\}", str(one)) for one in values)


CHANNEL_OPTIONS = Column(
    table="channels",
    name="options",
    what="the address and secret of the channel",
    cure="add the channel again under the same name",
    is_secret=_holds_typed_secret,
)
TRIGGER_SECRET = Column(
    table="triggers",
    name="secret",
    of_team=True,
    project="project",
    what="the secret of the webhook trigger",
    cure="replace the trigger",
)
CONNECTION_CREDENTIALS = Column(
    table="connections",
    name="credentials",
    of_team=True,
    what="the key of the connection",
    cure="edit the connection and enter its key again",
)
QUERY_KEY = Column(
    table="query_keys",
    name="value",
    what="the key in a URL's query marked",
    cure="put ${env:NAME} in place of that marker",
)
COLUMNS = (CHANNEL_OPTIONS, TRIGGER_SECRET, CONNECTION_CREDENTIALS, QUERY_KEY)


class Secret(Struct, frozen=True):
    project: str
    name: str
    column: Column
    readable: bool

    def __str__(self) -> str:
        where = "" if self.project == TEAM else f", in the project {self.project}"
        return f'{self.column.what} "{self.name}"{where}'


def columns(part: str) -> list[Column]:
    return [one for one in COLUMNS if one.of_team == (part == TEAM)]


def secrets(location: Place) -> list[Secret]:
    """All that are encrypted, in every project."""
    found = []
    for part in layout.parts(location):
        with layout.part(location, part).connect() as db:
            for one in columns(part):
                sql = f"SELECT {one.project}, name, {one.name} FROM {one.table} ORDER BY name"
                found += [
                    Secret(project or part, name, one, _is_readable(location, value))
                    for project, name, value in db.query(sql)
                    if value and is_encrypted(value)
                ]
    return found


def is_encrypted(value: str | bytes) -> bool:
    return _bytes(value).startswith(_MARK)


def encrypt(location: Place, value: Text) -> Text:
    if not has_key(location):
        # On SQLite, all who open the database would find the new file too.
        if location.url and secrets(location):
            raise KeyMissing(
                "This database's secrets are encrypted with a key that is not here. Set"
                f" {SETTING} to what the server has: that variable, or else the text of its"
                f" {folder.KEY}. If the key is lost, set a new one everywhere."
            )
        make_key(location)
    return _like(value, _MARK + _cipher(location).encrypt(_bytes(value)))


def decrypt(location: Place, value: Text) -> Text:
    """A value that is not encrypted is returned as it is."""
    if not is_encrypted(value):
        return value
    from cryptography.fernet import InvalidToken

    try:
        if has_key(location):
            return _like(value, _cipher(location).decrypt(_bytes(value).removeprefix(_MARK)))
    except InvalidToken:
        pass
    raise KeyMissing(f"The secret is encrypted with a key that is missing. Set {SETTING}.")


def key_file(location: Place) -> Path:
    return location.root / folder.KEY


def key_place(location: Place) -> str:
    """Where the key for new secrets is."""
    return SETTING if os.environ.get(SETTING, "").strip() else str(key_file(location))


def has_key(location: Place) -> bool:
    return bool(_keys(location))


def make_key(location: Place) -> None:
    """Unless there is one. The file appears whole, and is on disk before anything rests on it."""
    if has_key(location):
        return
    file, draft = key_file(location), location.root / "locks" / "new-key"
    try:
        folder.make(location.root)
        with FileLock(location.root / "locks" / "key"):
            if not file.exists():
                with open(draft, "wb", opener=partial(os.open, mode=0o600)) as out:
                    out.write(urlsafe_b64encode(os.urandom(32)) + b"\n")
                    out.flush()
                    os.fsync(out.fileno())
                draft.rename(file)
                folder.sync(location.root)
    except OSError as error:
        raise StoreError(f"{file}: cannot be written: {error.strerror}. Set {SETTING}.") from None


def _keys(location: Place) -> list[bytes]:
    """The first encrypts, and either decrypts."""
    found = {}
    if given := os.fsencode(os.environ.get(SETTING, "")).strip():
        found[SETTING] = given
    if os.path.isfile(file := key_file(location)):  # noqa: PTH113
        try:
            found[str(file)] = file.read_bytes().strip()
        except OSError as error:
            if not found:
                raise KeyMissing(f"{file}: cannot be read: {error.strerror}.") from None
    for place, key in found.items():
        if len(key) < SHORTEST_KEY:
            raise KeyMissing(
                f"{place} must hold a random key of {SHORTEST_KEY} characters or more."
                " `openssl rand -base64 32` makes one."
            )
    return list(found.values())


def _cipher(location: Place) -> "MultiFernet":
    from cryptography.fernet import Fernet, MultiFernet

    return MultiFernet([Fernet(urlsafe_b64encode(sha256(key).digest())) for key in _keys(location)])


def _is_readable(location: Place, value: str | bytes) -> bool:
    try:
        decrypt(location, _bytes(value))
    except KeyMissing:
        return False
    return True


def _bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value


def _like(model: Text, value: bytes) -> Text:
    return value.decode() if isinstance(model, str) else value

"""The audit log. Entries are only ever added."""

from msgspec import Struct
from msgspec.structs import astuple

from steelyard.store.db.database import Database

_COLUMNS = "created, actor, action, project, subject, status, origin, token, token_name"


class AuditEntry(Struct, frozen=True):
    created: str
    actor: str
    """Empty for someone who is not signed in."""
    action: str
    """A description of the action, or a request's method and route."""
    project: str | None
    subject: str
    status: int | None
    """The HTTP status, if the entry is a request's."""
    origin: str
    """The client's address. Empty on the server's own machine."""
    token: str | None = None
    """The id of the API token that was used."""
    token_name: str | None = None
    sentence: str = ""
    """The entry as a sentence. It is not stored."""
    run: str | None = None
    """The id of the run that it is about, if the reader may open it. It is not stored."""


def add(db: Database, entry: AuditEntry) -> None:
    db.insert(f"audit ({_COLUMNS})", [astuple(entry)[:-2]])


def is_repeat(db: Database, entry: AuditEntry, since: str) -> bool:
    """Whether its user's latest entries have the same action, token and origin."""
    sql = """
        SELECT 1 FROM (SELECT * FROM audit WHERE actor = ? ORDER BY id DESC LIMIT 200) AS latest
        WHERE token = ? AND action = ? AND origin = ? AND created > ?
    """
    return bool(db.query(sql, [entry.actor, entry.token, entry.action, entry.origin, since]))


def find(
    db: Database, actor: str | None, project: str | None, requests: bool, offset: int, limit: int
) -> list[AuditEntry]:
    given = {name: value for name, value in (("actor", actor), ("project", project)) if value}
    tests = [f"{name} = ?" for name in given] + ["1 = 1" if requests else "status IS NULL"]
    rows = db.query(
        f"SELECT {_COLUMNS} FROM audit WHERE {' AND '.join(tests)}"
        " ORDER BY id DESC LIMIT ? OFFSET ?",
        [*given.values(), limit, offset],
    )
    return [AuditEntry(*row) for row in rows]

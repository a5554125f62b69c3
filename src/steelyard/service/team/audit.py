"""Who did what, and when. An entry holds names and ids: never a secret, or a case's text."""

from typing import TYPE_CHECKING

from steelyard.service.paging import window
from steelyard.store import audit
from steelyard.store.audit import AuditEntry
from steelyard.store.database import Database
from steelyard.store.runs import now

if TYPE_CHECKING:
    from steelyard.service.team import Team


class Audit:
    def __init__(self, team: "Team") -> None:
        self._team = team

    def record(
        self, action: str, project: str | None = None, subject: str = "", status: int | None = None
    ) -> None:
        with self._team.connect() as db:
            self.write(db, action, project, subject, status)

    def write(
        self,
        db: Database,
        action: str,
        project: str | None = None,
        subject: str = "",
        status: int | None = None,
        actor: str | None = None,
    ) -> None:
        """In the team's database, as a part of the transaction that does the deed."""
        team = self._team
        if actor is None:
            actor = f"{team.identity.name} (local)" if team.is_local else team.identity.name
        what = _line(action), project and _line(project), _line(subject)
        audit.add(db, AuditEntry(now(), actor, *what, status, _line(team.origin)))

    def find(
        self,
        user: str | None = None,
        project: str | None = None,
        requests: bool = True,
        offset: int = 0,
        limit: int = 100,
    ) -> list[AuditEntry]:
        """Newest first. A project's admin may read that project's."""
        if not project:
            self._team.require_admin("read the whole audit log")
        elif not self._team.identity.admin:
            self._team.workspace(project).actor.require("admin", "read the audit log")
        with self._team.connect() as db:
            return audit.find(db, user, project, requests, *window(offset, limit))


def _line(text: str) -> str:
    return "".join(one if one.isprintable() else "\ufffd" for one in text[:300])

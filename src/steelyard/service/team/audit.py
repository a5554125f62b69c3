"""Who did what, and when. An entry holds names and ids: never a secret, or a case's text."""

from contextlib import suppress
from datetime import timedelta
from functools import cache

from msgspec import structs

from steelyard.core.errors import BadInput
from steelyard.reports.phrases import cut
from steelyard.service.paging import window
from steelyard.service.results.api import Results
from steelyard.service.runs.run import Listed
from steelyard.service.team.context import TeamContext
from steelyard.service.team.sentences import DEAD_TOKENS, run_reference, sentence
from steelyard.store.db.database import Database
from steelyard.store.runs.runs import now
from steelyard.store.team import audit, credentials
from steelyard.store.team.audit import AuditEntry
from steelyard.store.team.credentials import Credential


class Audit:
    def __init__(self, team: TeamContext) -> None:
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
        team, identity = self._team, self._team.identity
        token = (identity.token, identity.token_name) if actor is None else (None, None)
        if actor is None:
            actor = f"{identity.name} (local)" if team.is_local else identity.name
        what = _line(action), project and _line(project), _line(subject)
        audit.add(db, AuditEntry(now(), actor, *what, status, _line(team.origin), *token))
        team.on_record()

    def note_dead_token(self, db: Database, token: Credential) -> None:
        """Once a minute for each token and origin, or whoever has one could fill the disk."""
        action = DEAD_TOKENS["revoked" if token.kind == "revoked" else "expired"]
        what = action, token.project, "", None, _line(self._team.origin)
        entry = AuditEntry(now(), token.holder, *what, token.id, token.name)
        if not audit.is_repeat(db, entry, credentials.after(-timedelta(minutes=1))):
            audit.add(db, entry)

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
            self._team.context(project).actor.require("admin", "read the audit log")
        with self._team.connect() as db:
            found = audit.find(db, user, project, requests, *window(offset, limit))
        run_of = cache(self._run)
        return [_worded(one, run_of(one.project, run_reference(one))) for one in found]

    def _run(self, project: str | None, reference: str) -> Listed | None:
        """Only by its id, since a label or `latest` may have meant another run at the time."""
        if project and reference:
            with suppress(BadInput):  # it is gone, or part of a closed holdout
                found = Results(self._team.context(project)).listed(reference)
                return found if found.run.startswith(reference) else None
        return None


def _worded(entry: AuditEntry, run: Listed | None) -> AuditEntry:
    if not run:
        return structs.replace(entry, sentence=sentence(entry))
    version = run.version or ""
    name = cut(run.experiment, 60) + cut(version if version[:1] in "@" else f" {version}", 30)
    return structs.replace(entry, sentence=sentence(entry, _line(name)), run=run.run)


def _line(text: str) -> str:
    return "".join(one if one.isprintable() else "\ufffd" for one in text[:300])

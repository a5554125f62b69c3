"""Stored, versioned targets, evaluators, experiments, policies and templates."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from msgspec import structs

from steelyard.analysis.wording import listed
from steelyard.core.errors import BadInput
from steelyard.core.values import digest
from steelyard.service import paging
from steelyard.service.access.masking import shown_to
from steelyard.service.conflicts import Conflict
from steelyard.service.context import UseCases
from steelyard.service.datasets import names
from steelyard.service.jobs.records import Job
from steelyard.service.jobs.submissions import Submissions
from steelyard.service.library import names as naming
from steelyard.service.library import validation
from steelyard.service.library.assembly import Assembly
from steelyard.service.runs import labels
from steelyard.service.runs.arguments import RunArguments
from steelyard.spec.experiment import WHOLES
from steelyard.spec.instances import as_spec
from steelyard.spec.origin import Origin
from steelyard.store import former_names, library, renames
from steelyard.store.db.database import Database
from steelyard.store.library import Item, Kind
from steelyard.store.runs import runs

__all__ = ["Item", "Kind", "Library", "whole"]

LONGEST_NOTE = 2000


class Library(UseCases):
    """An item is named as NAME for its latest version, or as NAME@3. No version ever changes."""

    def save(
        self,
        kind: Kind,
        name: str,
        spec: dict[str, Any] | str | PathLike[str],
        note: str = "",
        *,
        after: int | None = None,
    ) -> Item:
        """Check a spec, or a YAML file of one, and store it as the next version.

        What equals the latest version makes no new one. A typed credential is refused. With
        `after`, it is refused unless that is the latest version's number, or 0 for none.
        """
        kind = naming.kind_of(kind)
        self._actor.require("editor", f"store a {kind}")
        spec = as_spec(spec)
        self._actor.require_for_path(spec)
        names.check(name, kind)
        if len(note) > LONGEST_NOTE:
            raise BadInput(f"The note has {len(note):,} characters. Keep to {LONGEST_NOTE:,}.")
        given, origin = (
            (spec, Origin(Path.cwd())) if isinstance(spec, Mapping) else Origin.read(Path(spec))
        )
        data = validation.as_data(given)
        folder = validation.check(self._location, self._actor, kind, data, origin)
        content = digest((data, folder))
        with self._open() as db, db.lock(library.LOCK, wait=True), db.transaction():
            name = former_names.current(db, kind, name)
            latest = library.get(db, kind, name)
            if latest and latest.hash == content:
                library.archive(db, kind, name, False)
                return structs.replace(latest, archived=False)
            if after is not None and after != (latest.version if latest else 0):
                raise _conflict(db, kind, name, after)
            item = Item(
                kind=kind,
                name=name,
                version=latest.version + 1 if latest else 1,
                hash=content,
                spec=data,
                author=self._actor.name,
                role=self._actor.role,
                vetted=self._actor.trusted,
                note=note.strip(),
                created=runs.now(),
                folder=folder,
            )
            library.add(db, item)
            if latest and kind == "experiment":
                labels.follow_edit(db, latest, item)
        return item

    def get(self, kind: Kind, name: str) -> Item:
        """One version, as it was saved. An archived item is found too."""
        with self._open() as db:
            return shown_to(self._actor, naming.item(db, kind, name))

    def find(
        self,
        kind: Kind | None = None,
        *,
        search: str = "",
        archived: bool = False,
        offset: int = 0,
        limit: int = 100,
    ) -> list[Item]:
        """The latest version of each item whose name holds `search`, by kind and then by name."""
        paging.window(offset, limit)
        kind = None if kind is None else naming.kind_of(kind)
        if not search.isprintable() or not self._location.exists():
            return []
        with self._open() as db:
            return shown_to(self._actor, library.latest(db, kind, search, archived, offset, limit))

    def history(self, kind: Kind, name: str, *, offset: int = 0, limit: int = 100) -> list[Item]:
        """Every version, newest first."""
        paging.window(offset, limit)
        with self._open() as db:
            found = naming.item(db, kind, name)
            every = library.versions(db, found.kind, found.name, offset, limit)
        return shown_to(self._actor, every)

    def archive(self, kind: Kind, name: str) -> Item:
        """Take an item off the lists. Its versions stay, and can still be named by number."""
        return self._shelve(kind, name, archived=True)

    def restore(self, kind: Kind, name: str) -> Item:
        """Bring an item back from the archive."""
        return self._shelve(kind, name, archived=False)

    def rename(self, kind: Kind, name: str, to: str) -> Item:
        """An experiment keeps its runs, baseline, issues and triggers.

        The old name still leads to the item, so nothing that names it breaks.
        """
        self._actor.require("editor", "rename what is stored")
        with self._open() as db, db.lock(library.LOCK, wait=True):
            with db.transaction():
                found = naming.item(db, kind, naming.item(db, kind, name).name)
                kind, old = found.kind, found.name
                if names.check(to, kind) == old:
                    return shown_to(self._actor, found)
                if (other := library.get(db, kind, to)) and other.name != old:
                    raise names.taken(kind, to, other.name)
                renames.item(db, kind, old, to)
                # One that gives its runs another name leaves them there.
                if kind == "experiment" and runs.called(db, found.spec.get("name", old)) == old:
                    if runs.called(db, to) != old and next(runs.find(db, experiment=to), None):
                        raise BadInput(f'Other runs are listed under "{to}". Choose another name.')
                    renames.experiment(db, old, to)
            renames.subjects(db, (kind,), old, to)
        return self.get(kind, to)

    def export(self, kind: Kind, name: str) -> str:
        """As YAML with every reference spelled out. `steelyard run` takes an experiment's."""
        from steelyard.service.library.export import written

        item = self.get(kind, name)
        if item.kind not in ("experiment", "template"):
            return written(item, item.spec, {})
        keys = whole(item.kind, item.reference)
        assembly = Assembly(self._location, self._actor, keys, Origin(Path.cwd()))
        return written(item, shown_to(self._actor, assembly.keys), assembly.versions)

    def run(  # type: ignore[misc]  # `name` is the item's, and never a key to replace
        self, kind: Kind, name: str, *, key: str | None = None, **arguments: Unpack[RunArguments]
    ) -> Job:
        """Submit a stored experiment, or a template with the parts that it leaves open.

        Its references are pinned now. The same `key` gives the same job.
        """
        self._actor.require("editor", "run an experiment")
        self.get(kind, name)
        given: dict[str, Any] = dict(arguments)
        return Submissions(self._context).submit(whole(kind, name), key=key, **given)

    def _shelve(self, kind: Kind, name: str, *, archived: bool) -> Item:
        self._actor.require("editor", "archive or restore what is stored")
        with self._open() as db:
            found = naming.item(db, kind, name)
            library.archive(db, found.kind, found.name, archived)
            return naming.item(db, kind, found.name)

    def _open(self) -> Database:
        self._actor.require("viewer", "see the library")
        return self._location.connect()


def _conflict(db: Database, kind: Kind, name: str, seen: int) -> Conflict:
    latest = naming.item(db, kind, name)
    before = naming.item(db, kind, f"{name}@{seen}").spec if seen else None
    since = library.versions(db, kind, name, 0, min(latest.version - seen, paging.MOST))
    who = listed(list(dict.fromkeys(one.author for one in since)))
    return Conflict(
        f"{who} saved the {kind} {latest.reference} meanwhile. Nothing was saved.",
        latest.version,
        before,
        latest.spec,
    )


def whole(kind: str, reference: str) -> dict[str, Any]:
    """The experiment that is just this stored one."""
    if not (found := {key: reference for key, its in WHOLES.items() if its == kind}):
        raise BadInput(f"A {kind} cannot be run by itself. Name an experiment or a template.")
    return found

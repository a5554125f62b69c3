"""A run on this machine with the team's dataset and baseline, which is left on the server.

It is made in a workspace of its own, which is removed once the server has the run.
"""

import io
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import msgspec
from msgspec import structs

from steelyard.analysis.report import Report
from steelyard.core.errors import BadInput, NotFound, StoreError
from steelyard.core.media import file_name
from steelyard.core.values import digest
from steelyard.remote.client import Client
from steelyard.remote.local_files import opened
from steelyard.remote.run import RemoteRun
from steelyard.service.access.actors import Forbidden
from steelyard.service.datasets.api import Datasets
from steelyard.service.datasets.bindings import GROUP
from steelyard.service.datasets.names import REFERENCE
from steelyard.service.reviews.api import Reviews
from steelyard.service.runs.labels import Holder
from steelyard.service.runs.pending import Interrupted, Pending
from steelyard.service.transfers import merge as merging
from steelyard.service.transfers.api import Bound, Transfers
from steelyard.spec import experiment as specs
from steelyard.spec.experiment import WHOLES, Given, Spec, library_references, plain
from steelyard.spec.variants import only
from steelyard.store import former_names
from steelyard.store.datasets import datasets, groups
from steelyard.store.datasets.cases import Snapshot, case_body
from steelyard.store.datasets.datasets import Arrival, Dataset, Version
from steelyard.store.db.database import Database, Location
from steelyard.store.runs import archive, runs, variants

_CURE = "Run it where the cases are: `steelyard run FILE --on-server`, which shows the totals."


def load(client: Client, given: Given | None, overrides: Mapping[str, Any]) -> Spec:
    """With the server's stored parts in place of references to them."""
    keys, origin = opened(given, overrides)
    variant = keys.pop("variant", None) if "variant" in overrides else None
    places = [steps for steps, *_ in library_references(keys)]
    wholes = keys.keys() & WHOLES.keys()
    if places or wholes:
        brief = (keys | {"dataset": []}) if "dataset" in keys else keys  # it may be all the cases
        stored = client.call(Transfers.expand, experiment=plain(brief))
        keys = stored | {key: value for key, value in keys.items() if key not in wholes}
        keys |= {"evaluators": list(keys.get("evaluators") or ()), "library": stored["library"]}
        for key, *index in places:
            if index:
                keys[str(key)][index[0]] = stored[key][index[0]]
            else:
                keys[str(key)] = stored[key]
    else:
        keys.pop("library", None)  # only the library says what came from it
    return only(specs.load(keys, {}, origin), variant)


class Staging:
    def __init__(self, client: Client, spec: Spec, *, resume: bool = False) -> None:
        self._client, self._spec, server = client, spec, client.connection
        self._unfinished = client.call(Transfers.resumable, experiment=spec.experiment.name)
        name = digest([server.url, server.project, spec.experiment.name], 16)
        home = Location.find().root
        self._pointer = home / "passing" / name / "latest"
        self._made = list(self._pointer.parents)[: 3 if home.name == ".steelyard" else 2]
        left = self._pointer.read_text() if resume and self._pointer.is_file() else ""
        self._kept = left.isalnum() and Location(self._pointer.with_name(left)).exists()
        self.location = Location(
            self._pointer.with_name(left if self._kept else os.urandom(6).hex())
        )

    def __enter__(self) -> "Staging":
        return self

    def __exit__(self, *_: object) -> None:
        if self._kept:
            return
        shutil.rmtree(self.location.root, ignore_errors=True)
        with suppress(OSError):
            if self._pointer.read_text() == self.location.root.name:
                self._pointer.unlink()
        with suppress(OSError):  # each only if it is empty
            for folder in self._made:
                folder.rmdir()

    def fetch_datasets(self) -> None:
        given, folder = self._spec.experiment.dataset, self._spec.origin.folder
        with self.location.connect() as db, _curing():
            for entry in given if isinstance(given, list | tuple) else [given]:
                if isinstance(entry, str) and (
                    entry.startswith(GROUP) or REFERENCE.fullmatch(entry)
                ):
                    try:
                        self._bind(db, self._client.call(Transfers.binding, dataset=entry), entry)
                    except NotFound as error:
                        if not (Path(entry).suffix[1:2].isalpha() or (folder / entry).is_file()):
                            raise self._spec.origin.error(("dataset",), str(error)) from None

    def _fetch_verdicts(self, db: Database) -> None:
        """The server decides, but they bear on which cases are confirmed and when a run stops."""
        verdicts = self._client.call(Reviews.verdicts)
        with db.transaction():
            archive.learn(db, (one for one in verdicts if one.subject))

    def fetch_unfinished(self) -> None:
        """Ready the run that `resume` continues, if there is one."""
        with self.location.connect() as db:
            own = (
                one for one in runs.find(db, experiment=self._spec.experiment.name) if one.folder
            )
            info = next(own, None)
            if info is None and self._unfinished:
                info = self.fetch(db, self._unfinished.run, str(self._spec.origin.folder))
            if info:
                _reopen(db, info)

    def fetch_unfinished_variants(self) -> None:
        """As `fetch_unfinished`, for the group that `resume` continues."""
        name, folder = self._spec.experiment.name, str(self._spec.origin.folder)
        with self.location.connect() as db:
            if group := next(variants.groups(db, experiment=name), None):
                for info in variants.members(db, group):
                    _reopen(db, info)
                return
            for listed in self._client.call(Transfers.resumable_variants, experiment=name):
                self.fetch(db, listed.run, folder)

    def holders(self, label: str | None, experiment: str) -> list[Holder]:
        named: dict[str, Any] = {} if label is None else {"label": label}
        return list(self._client.call(Transfers.holders, experiment=experiment, **named))

    def bring(self, db: Database, reference: str, experiment: str, snapshot: str) -> runs.RunInfo:
        """Fetch the baseline that this name means on the server."""
        found = self._client.call(
            Transfers.baseline, run=reference, experiment=experiment, snapshot=snapshot
        )
        self._fetch_verdicts(db)
        return self.fetch(db, found.run)

    def fetch(self, db: Database, run: str, folder: str | None = None) -> runs.RunInfo:
        with TemporaryFile() as file, _curing():
            self._client.call(Transfers.fetch, run=run, into=file)
            packed = archive.Packed(file, f"The server's run {run}")
            return archive.unpack(db, packed, msgspec.json.Decoder(Report).decode, folder)

    def keep(self) -> None:
        """From now on it holds work, which stays until the server has it."""
        self._kept = True
        self._pointer.write_text(self.location.root.name)

    def finish(self, pending: Pending) -> RemoteRun:
        """Even an interrupted run goes to the server, from where any machine can resume it."""
        try:
            pending.wait()
        except Interrupted:
            raise Interrupted(self.upload(pending.id)) from None
        return self.upload(pending.id)

    def upload(self, id: str) -> RemoteRun:
        return self.upload_all([id])[0]

    def upload_all(self, ids: Iterable[str]) -> list[RemoteRun]:
        sent = [self._send(id) for id in ids]
        self._kept = False
        return sent

    def _send(self, id: str) -> RemoteRun:
        with TemporaryFile() as file:
            with self.location.connect() as db:
                run = runs.load(db, runs.get(db, id))
                against = run.info.baseline and runs.load(db, runs.get(db, run.info.baseline))
                regraded = merging.regraded(db, run, against) if against else ()
                archive.save(db, run, file, passing=True, regraded=regraded)
            try:
                report = self._client.call(Transfers.upload, file=file)
            except (BadInput, StoreError) as error:
                raise StoreError(
                    f"The run {id} was not uploaded, and so is not decided. {error} It is kept in"
                    f" {self.location.root}: run again with --resume, which keeps its outputs."
                ) from None
        return RemoteRun(self._client, report)

    def _bind(self, db: Database, bound: Bound, entry: str) -> None:
        for settings, version in bound.versions:
            dataset = datasets.put(db, version.name, settings)
            asked = entry.partition("@")[0]
            if not bound.group and version.name != datasets.called(db, asked):  # it was renamed
                former_names.add(db, former_names.DATASET, asked, version.name)
            if not datasets.version(db, dataset, version.number):
                self._copy(db, dataset, version)
        if bound.group:
            groups.put(db, bound.group)

    def _copy(self, db: Database, dataset: Dataset, version: Version) -> None:
        with Snapshot() as snapshot:
            for case in self._client.call(Datasets.cases, reference=str(version)):
                snapshot.add(case, case_body(case))
            if snapshot.hash != version.hash:
                raise self._client.connection.unreachable(f"{version} did not arrive whole")
            for reference in snapshot.media:
                file = io.BytesIO()
                self._client.call(Datasets.media, file=file_name(reference), into=file)
                snapshot.spool.add(reference, file.getvalue())
            with db.transaction():
                snapshot.save(db)
                how = Arrival("imported", version.author, version.created, str(version))
                arrivals = [datasets.add_arrival(db, how)] * version.cases
                datasets.add_version(db, dataset, version, arrivals, range(version.cases))


def _reopen(db: Database, info: runs.RunInfo) -> None:
    """If only its upload is missing. As a resumption, it is still held to today's code."""
    if info.brief and info.brief.decision != "INVALID":
        report, counted = runs.ending(db, info)
        unsent = structs.replace(info.brief, decision="INVALID")
        runs.add_decision(db, info, unsent, report, own=True, positions=counted)


@contextmanager
def _curing() -> Iterator[None]:
    try:
        yield
    except Forbidden as error:
        raise Forbidden(f"{error} {_CURE}") from None

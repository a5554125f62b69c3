"""Uploaded files, kept for their owner alone until they are imported, discarded or stale."""

import re
import secrets
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Unpack

import msgspec
from msgspec import Struct

from steelyard.core.errors import BadInput, NotFound
from steelyard.core.values import digest
from steelyard.service.datasets.base import DatasetUseCases
from steelyard.service.datasets.candidates import Received
from steelyard.service.datasets.catalog import Preview
from steelyard.service.datasets.reading import Upload, reading, safe_name
from steelyard.service.datasets.settings import Changes
from steelyard.service.datasets.versions import Stored

MOST_BYTES = 256 << 20
MOST_EACH = 5
"""A person's oldest upload makes room for a new one."""
HOURS = 6
FIELDS = ("input", "expected", "context", "id", "slice", "critical", "metadata")


class _Outline(Struct, frozen=True):
    sheets: list[str]
    sheet: str | int | None
    fields: dict[str, str]
    """Each column's field, or "" for one that goes to the metadata."""
    rows: list[dict[str, Any]]
    doubts: list[str]
    problem: str | None


class Inspection(_Outline, frozen=True):
    """Either `preview` or `problem` is given."""

    filename: str
    preview: Preview | None = None


class Uploads(DatasetUseCases):
    def keep(self, filename: str, content: IO[bytes]) -> str:
        """Returns the upload's id."""
        own = self._own()
        self.sweep()
        for old in sorted(own.glob("*"), key=_touched, reverse=True)[MOST_EACH - 1 :]:
            shutil.rmtree(old, ignore_errors=True)
        own.parent.mkdir(0o700, parents=True, exist_ok=True)
        (folder := own / secrets.token_hex(16)).mkdir(parents=True)
        try:
            with (folder / (name := safe_name(filename))).open("wb") as file:
                while block := content.read(1 << 20):
                    if file.tell() + len(block) > MOST_BYTES:
                        raise BadInput(
                            f"{name}: over the limit of {MOST_BYTES >> 20} MB. Split it."
                        )
                    file.write(block)
        except BaseException:
            shutil.rmtree(folder)
            raise
        return folder.name

    def inspect(
        self, id: str, layout: Mapping[str, Any] = {}, fields: Mapping[str, str] = {}
    ) -> Inspection:
        """Check every case, and store nothing.

        `layout` has a file's options, such as `sheet`. `fields` says what a column holds, where
        its name does not; "" keeps it as metadata.
        """
        with self._file(id, layout) as file, reading(self._location, self._actor, file) as source:
            found = msgspec.convert(source.outline(), _Outline)
        chosen = {column: fields.get(column, guess) for column, guess in found.fields.items()}
        preview, problem = None, found.problem
        if not problem:
            try:
                with self._file(id, options_of({**layout, "sheet": found.sheet}, chosen)) as file:
                    preview = self._workspace.datasets.preview(file)
            except BadInput as error:
                problem = str(error)
        doubts = found.doubts if chosen == found.fields else []
        return Inspection(
            found.sheets, found.sheet, chosen, found.rows, doubts, problem, file.filename, preview
        )

    def create(
        self,
        id: str,
        name: str,
        options: Mapping[str, Any],
        *,
        note: str = "",
        **changes: Unpack[Changes],
    ) -> Stored:
        """Import it as a new dataset. A name that is taken is refused."""
        with self._taken(id, options) as file:
            if any(one.name == name for one in self._workspace.datasets.all()):
                raise BadInput(
                    f'There is already a dataset called "{name}". Choose another name, or upload'
                    " a new version from that dataset's page."
                )
            return self._workspace.datasets.import_(file, name, note=note, **changes)

    def replace(self, id: str, name: str, options: Mapping[str, Any], *, note: str = "") -> Stored:
        """Import it as the next version, in place of all the dataset's cases."""
        with self._taken(id, options) as file:
            return self._workspace.datasets.import_(file, name, note=note)

    def add(self, id: str, name: str, options: Mapping[str, Any], *, note: str = "") -> Stored:
        """Add its cases to a dataset, in place of any with their ids."""
        with self._taken(id, options) as file:
            return self._workspace.datasets.edit(name, put=file, note=note)

    def recommend(self, id: str, golden: str, options: Mapping[str, Any]) -> Received:
        """Make its cases candidates for a golden set."""
        with self._taken(id, options) as file:
            return self._workspace.candidates.recommend(golden, file)

    def discard(self, id: str) -> None:
        """Remove it, if it is still there."""
        with suppress(NotFound):
            shutil.rmtree(self._path(id).parent, ignore_errors=True)

    def sweep(self) -> int:
        """Remove everyone's stale uploads. Returns how many."""
        stale = list(filter(_is_stale, (self._location.home / "uploads").glob("*/*")))
        for folder in stale:
            shutil.rmtree(folder, ignore_errors=True)
        return len(stale)

    def _own(self) -> Path:
        self._actor.require("editor", "upload a file")
        return self._location.home / "uploads" / digest(self._actor.name, 32)

    def _path(self, id: str) -> Path:
        folder = self._own() / id
        if re.fullmatch("[0-9a-f]{32}", id) and not _is_stale(folder):
            for path in folder.iterdir():
                return path
        raise NotFound(
            f"This upload is gone: it was used, or is over {HOURS} hours old. Upload it again."
        )

    @contextmanager
    def _file(self, id: str, options: Mapping[str, Any]) -> Iterator[Upload]:
        with (path := self._path(id)).open("rb") as content:
            yield Upload(path.name, content, options)

    @contextmanager
    def _taken(self, id: str, options: Mapping[str, Any]) -> Iterator[Upload]:
        """After a refusal it is kept, for another try."""
        with self._file(id, options) as file:
            yield file
        self.discard(id)


def options_of(layout: Mapping[str, Any], fields: Mapping[str, str]) -> dict[str, Any]:
    """A file's options. Every field is named, so that nothing is read but as the person saw it."""
    if not fields:
        return dict(layout)
    columns: dict[str, list[str]] = {field: [] for field in FIELDS}
    for column, field in fields.items():
        if field:
            columns.setdefault(field, []).append(column)
    if not columns["input"]:
        raise BadInput("Choose the column that holds the input: what the application is asked.")
    named = {field: its if its[1:] else next(iter(its), None) for field, its in columns.items()}
    return {**layout, "columns": named}


def _touched(folder: Path) -> float:
    try:
        return folder.stat().st_mtime
    except FileNotFoundError:
        return 0


def _is_stale(folder: Path) -> bool:
    return _touched(folder) < time.time() - HOURS * 3600

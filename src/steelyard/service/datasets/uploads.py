"""Uploaded files, kept for their owner alone until they are imported, discarded or stale."""

import re
import secrets
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Unpack

from msgspec import structs

from steelyard.core.errors import BadInput, NotFound
from steelyard.core.values import digest
from steelyard.service.datasets import names
from steelyard.service.datasets.base import DatasetUseCases
from steelyard.service.datasets.candidates import Candidates, Received
from steelyard.service.datasets.catalog import Catalog, Preview
from steelyard.service.datasets.mappings import (
    OMITTED,
    SHAPED,
    CaseFile,
    Outline,
    chosen_fields,
    options_of,
)
from steelyard.service.datasets.settings import Changes
from steelyard.service.datasets.sources import Upload, safe_name
from steelyard.service.datasets.updates import Effect
from steelyard.service.datasets.versions import Stored
from steelyard.store.datasets import datasets

MOST_BYTES = 256 << 20
MOST_PREVIEWED = 16 << 20
"""Bytes. A larger file's cases are checked only by its import, which is a job."""
PREVIEW_SECONDS = 2.0
"""The same for a file that takes longer to skim: YAML and packed files are slow for their size."""
MOST_EACH = 5
"""A person's oldest upload makes room for a new one."""
HOURS = 6


class Inspection(Outline, frozen=True):
    """Either `preview` or `problem` is given, unless the file is too large for a preview."""

    filename: str
    preview: Preview | None = None
    layout: dict[str, Any] = {}
    """The options that it was read with, beside its columns."""
    read_like: str | None = None
    """The version whose file had these columns, and whose mapping is taken over."""
    effect: Effect | None = None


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
        self,
        id: str,
        layout: Mapping[str, Any] = {},
        fields: Mapping[str, str] = {},
        *,
        into: str | None = None,
        replace: bool = False,
        offset: int = 0,
        limit: int = 50,
    ) -> Inspection:
        """Check every case, and store nothing.

        `layout` has a file's options, such as `sheet`. `fields` says what a column holds, where
        its name does not; "" keeps it as metadata, and "omit" leaves it out. With `into`, columns
        mean what they did in that dataset's earlier files, and `effect` tells what adding the
        cases, or `replace`, would do.
        """
        catalog = Catalog(self._context)
        with self._file(id, {}) as upload:
            file = CaseFile(self._location, self._actor, upload, PREVIEW_SECONDS)
            earlier = file.recall(into, layout if layout or fields else None) if into else None
            layout = earlier.layout if earlier else dict(layout)
            known = (earlier.fields if earlier else {}) | dict(fields)
            omit = [column for column, field in known.items() if field == OMITTED]
            found = file.outline(layout | ({"omit": omit} if omit else {}))
            usual = earlier.fields if earlier else found.fields | found.suggested
            chosen = chosen_fields(usual, fields)
            preview, effect, problem = None, None, found.problem
            if not problem:
                try:
                    options = options_of({**layout, "sheet": found.sheet}, chosen)
                    if not found.partial and self.path(id).stat().st_size <= MOST_PREVIEWED:
                        preview = catalog.preview(file.source(options))
                except BadInput as error:
                    problem = error.on_page
            if preview and into and catalog.get(into).version:
                source = file.source(options)
                effect = catalog.effect(source, into, replace=replace, offset=offset, limit=limit)
        guessed = ["The columns were guessed from their names. Check them."] * bool(found.suggested)
        doubts = found.doubts + guessed if chosen == usual and not earlier else []
        outline = structs.replace(found, fields=chosen, doubts=doubts, problem=problem)
        return Inspection(
            **structs.asdict(outline),
            filename=upload.filename,
            preview=preview,
            layout=layout,
            read_like=earlier.version if earlier and chosen == usual else None,
            effect=effect,
        )

    def all_fields(
        self, id: str, layout: Mapping[str, Any], fields: Mapping[str, str]
    ) -> dict[str, str]:
        """`fields`, and by their names the columns that a partial inspection did not reach."""
        with self._file(id, {}) as upload:
            omit = [column for column, field in fields.items() if field == OMITTED]
            file = CaseFile(self._location, self._actor, upload)
            guesses = file.outline({**layout, "omit": omit}).fields
        taken = {field.removeprefix(SHAPED) for field in fields.values()}
        return dict(fields) | {
            column: "" if guess.removeprefix(SHAPED) in taken else guess
            for column, guess in guesses.items()
            if column not in fields
        }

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
            self.require_free(name)
            return Catalog(self._context).import_(file, name, note=note, after=0, **changes)

    def replace(self, id: str, name: str, options: Mapping[str, Any], *, note: str = "") -> Stored:
        """Import it as the next version, in place of all the dataset's cases.

        Given NAME@3, it is refused unless that is still the latest.
        """
        catalog = Catalog(self._context)
        with self._taken(id, options, name) as file:
            seen = catalog.get(name).version if "@" in name else None
            return catalog.import_(
                file, seen.name if seen else name, note=note, after=seen.number if seen else None
            )

    def add(self, id: str, name: str, options: Mapping[str, Any], *, note: str = "") -> Stored:
        """Add its cases to a dataset, and update those with their ids by the columns it has."""
        with self._taken(id, options) as file:
            return Catalog(self._context).edit(name, put=file, note=note)

    def recommend(self, id: str, golden: str, options: Mapping[str, Any]) -> Received:
        """Make its cases candidates for a golden set."""
        with self._taken(id, options, golden) as file:
            return Candidates(self._context).recommend(golden, file)

    def discard(self, id: str) -> None:
        """Remove it, if it is still there."""
        with suppress(NotFound):
            shutil.rmtree(self.path(id).parent, ignore_errors=True)

    def sweep(self) -> int:
        """Remove everyone's stale uploads. Returns how many."""
        stale = list(filter(_is_stale, (self._location.home / "uploads").glob("*/*")))
        for folder in stale:
            shutil.rmtree(folder, ignore_errors=True)
        return len(stale)

    def _own(self) -> Path:
        self._actor.require("editor", "upload a file")
        return self._location.home / "uploads" / digest(self._actor.name, 32)

    def path(self, id: str) -> Path:
        if not self.has(id):
            raise NotFound(
                f"This upload is gone: it was used, or is over {HOURS} hours old. Upload it again."
            )
        return next((self._own() / id).iterdir())

    def has(self, id: str) -> bool:
        folder = self._own() / id
        named = bool(re.fullmatch("[0-9a-f]{32}", id))
        return named and not _is_stale(folder) and any(folder.iterdir())

    def require_free(self, name: str) -> None:
        names.check(name, "dataset")
        with self._location.connect() as db:
            exists = datasets.find(db, name)
        if exists:
            raise BadInput(
                f'There is already a dataset called "{name}". Choose another name, or upload'
                " a new version from that dataset's page."
            )

    @contextmanager
    def _file(self, id: str, options: Mapping[str, Any]) -> Iterator[Upload]:
        with (path := self.path(id)).open("rb") as content:
            yield Upload(path.name, content, options)

    @contextmanager
    def _taken(self, id: str, options: Mapping[str, Any], into: str = "") -> Iterator[Upload]:
        """After a refusal it is kept, for another try."""
        if into:
            with self._file(id, options) as file:
                options, _ = CaseFile(self._location, self._actor, file).options_for(into)
        with self._file(id, options) as file:
            yield file
        self.discard(id)


def _touched(folder: Path) -> float:
    try:
        return folder.stat().st_mtime
    except FileNotFoundError:
        return 0


def _is_stale(folder: Path) -> bool:
    return _touched(folder) < time.time() - HOURS * 3600

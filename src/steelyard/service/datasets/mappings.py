"""Which column of a file holds which field, and reading a file as its dataset's earlier ones."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from math import inf
from os import PathLike
from typing import Any

import msgspec
from msgspec import Struct, structs

from steelyard.core.errors import BadInput
from steelyard.service.access.actors import Actor
from steelyard.service.access.visibility import may_read
from steelyard.service.datasets.sources import Cases, Upload, reading, safe_name, scratch
from steelyard.spec import parts
from steelyard.store.datasets import datasets
from steelyard.store.datasets.cases import all_cases, members
from steelyard.store.datasets.datasets import FileMapping, Version
from steelyard.store.db.database import Location

FIELDS = ("input", "expected", "context", "id", "slice", "critical", "metadata")
_LAYOUT = ("sheet", "format", "encoding", "delimiter", "quotes", "header", "skip", "raw")
OMITTED = "omit"
"""In place of a field, for a column that is left out."""
SHAPED = "="
"""Before a field, for a column that is read as part of a known shape, such as instruction rows."""
_CHOICES = ("omit", "skip", "raw")
"""Options that say nothing of which column is which."""
_MOST_TRIED = 3
"""Each earlier mapping that is tried may cost a reading of the file."""
_SAMPLE = 200


class Outline(Struct, frozen=True):
    sheets: list[str]
    sheet: str | int | None
    fields: dict[str, str]
    """Each column's field, or "" for one that goes to the metadata."""
    rows: list[dict[str, Any]]
    doubts: list[str]
    problem: str | None
    suggested: dict[str, str]
    """Fields for a person to confirm, where no column is the input by its name."""
    partial: bool
    """The time ran out before the last row, so there may be more columns."""


class Recalled(Struct, frozen=True):
    """How to read a file so that its columns mean what they did for `version`."""

    version: str
    layout: dict[str, Any]
    fields: dict[str, str]

    @property
    def note(self) -> str:
        return f"The columns were read as they were for {self.version}."


class CaseFile:
    """A file of cases that can be read several times, under other options."""

    def __init__(
        self,
        location: Location,
        actor: Actor,
        given: Upload | Mapping[str, Any],
        seconds: float = inf,
    ) -> None:
        """An outline stops reading after `seconds`."""
        self._location, self._actor, self._given, self._seconds = location, actor, given, seconds
        self._outlines: dict[bytes, Outline] = {}
        self.name, self.options = _name_and_options(given)

    def source(self, options: Mapping[str, Any]) -> Cases:
        if isinstance(given := self._given, Upload):
            given.content.seek(0)
            return structs.replace(given, options=options)
        return {**options, "type": "file", "path": given["path"]}

    def outline(self, options: Mapping[str, Any]) -> Outline:
        """With each column's field as its name suggests, whatever `columns` says."""
        layout = {
            key: value for key, value in options.items() if key not in ("columns", "skip", "raw")
        }
        if (key := msgspec.json.encode(layout)) not in self._outlines:
            with reading(self._location, self._actor, self.source(layout)) as source:
                self._outlines[key] = msgspec.convert(source.outline(self._seconds), Outline)
        return self._outlines[key]

    def fields(self, options: Mapping[str, Any]) -> set[str]:
        """The fields that it has a column for, even an empty one. Others are `metadata.NAME`."""
        columns = options.get("columns", {})
        mapped = _by_column(columns)
        guesses = {
            column: guess.removeprefix(SHAPED)
            if guess[:1] != SHAPED or "input" not in columns
            else ""
            for column, guess in self.outline(options).fields.items()
            if column not in mapped and column not in options.get("omit", ())
        }
        return set(mapped.values()) | {
            guess if guess and guess not in columns else f"metadata.{column}"
            for column, guess in guesses.items()
        }

    def recall(self, name: str, layout: Mapping[str, Any] | None = None) -> Recalled | None:
        """The dataset's latest mapping whose columns this file has. A `layout` given stays."""
        for version, earlier, extra in _earlier(self._location, self._actor, name):
            mapped = _by_column(earlier.options.get("columns", {}))
            tried = self._layout_like(earlier) if layout is None else dict(layout)
            omit = earlier.options.get("omit", [])
            found = self.outline(tried | ({"omit": omit} if omit else {})).fields
            omitted = {column: OMITTED for column in omit if column in found}
            fits = found and mapped.keys() <= found.keys()
            if not (omitted or (fits and (mapped or (tried and layout is None)))):
                continue
            mapped = mapped if fits else {}  # what was left out stays out, whatever else changed
            taken = set(mapped.values())
            guessed = {
                column: "" if guess.removeprefix(SHAPED) in taken or column in extra else guess
                for column, guess in found.items()
            }
            return Recalled(str(version), tried, guessed | mapped | omitted)
        return None

    def options_for(self, name: str) -> tuple[Mapping[str, Any], list[str]]:
        """Its own options or, if it has none, those of the dataset's earlier files; and notes."""
        if self.options.keys() <= set(_CHOICES) and (earlier := self.recall(name)):
            omitted = dict.fromkeys(self.options.get("omit", ()), OMITTED)
            own = {key: value for key, value in self.options.items() if key != "omit"}
            return options_of(earlier.layout | own, earlier.fields | omitted), [earlier.note]
        return self.options, []

    def _layout_like(self, earlier: FileMapping) -> dict[str, Any]:
        """A wrong encoding or header row spoils cases quietly, so those go by the file's name."""
        layout = {key: earlier.options[key] for key in _LAYOUT if key in earlier.options}
        sheet = layout.pop("sheet", None)
        same = earlier.filename == self.name
        layout = layout if same else {}
        if sheet is not None:
            sheets = self.outline(layout).sheets
            if sheet in sheets or (same and not (sheets and isinstance(sheet, str))):
                layout["sheet"] = sheet
        return layout


@contextmanager
def case_file(location: Location, actor: Actor, given: Cases) -> Iterator[CaseFile | None]:
    """None if these cases come from no file."""
    if isinstance(given, Upload):
        with scratch(given.filename) as path, path.open("w+b") as copy:
            shutil.copyfileobj(given.content, copy)
            yield CaseFile(location, actor, structs.replace(given, content=copy))
    else:
        spec = _file_spec(given)
        yield CaseFile(location, actor, spec) if spec else None


def mapping_of(given: Cases) -> FileMapping | None:
    """What to remember of how a file was read. None if nothing was said, or it is no file."""
    if not (file := given if isinstance(given, Upload) else _file_spec(given)):
        return None
    name, options = _name_and_options(file)
    kept = {
        key: options[key] for key in (*_LAYOUT, "columns", "omit") if options.get(key) is not None
    }
    return FileMapping(name, kept) if kept else None


def options_of(layout: Mapping[str, Any], fields: Mapping[str, str]) -> dict[str, Any]:
    """A file's options. Every field is named, so that nothing is read but as the person saw it."""
    if not fields:
        return dict(layout)
    columns: dict[str, list[str]] = {field: [] for field in FIELDS}
    for column, field in fields.items():
        if field:
            columns.setdefault(field.removeprefix(SHAPED), []).append(column)
    omit = {"omit": columns.pop(OMITTED)} if OMITTED in columns else {}
    if not columns["input"]:
        raise BadInput("Choose the column that holds the input: what the application is asked.")
    # A shape reads the fields that `columns` leaves open.
    for field in () if "input" in fields.values() else ("input", "expected"):
        if f"{SHAPED}{field}" in fields.values() and field not in fields.values():
            del columns[field]
    named = {field: its if its[1:] else next(iter(its), None) for field, its in columns.items()}
    return {**layout, **omit, "columns": named}


def chosen_fields(usual: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """A shape is read whole, so it ends if a column of its input is given another use."""
    chosen = {column: given.get(column, guess) for column, guess in usual.items()}
    shaped = (column for column, guess in usual.items() if guess == f"{SHAPED}input")
    kept = all(chosen[column] in (usual[column], OMITTED) for column in shaped)
    if kept and "input" not in chosen.values():
        return chosen
    return {column: field.removeprefix(SHAPED) for column, field in chosen.items()}


def _earlier(
    location: Location, actor: Actor, name: str
) -> list[tuple[Version, FileMapping, set[str]]]:
    """Newest first, each with the columns that were left as metadata."""
    found: dict[bytes, tuple[Version, FileMapping, set[str]]] = {}
    if not location.exists():
        return []
    with location.connect() as db:
        dataset = datasets.find(db, name.partition("@")[0])
        if dataset is None or not may_read(actor, dataset):
            return []
        for version in reversed(datasets.versions(db, dataset)):
            if version.mapping and (key := msgspec.json.encode(version.mapping)) not in found:
                keys = members(db, version.hash)
                some = all_cases(db, [*islice(keys, _SAMPLE), *keys[-_SAMPLE:]])
                found[key] = version, version.mapping, {k for one in some for k in one.metadata}
                if len(found) == _MOST_TRIED:
                    break
    return list(found.values())


def _file_spec(given: Cases) -> dict[str, Any] | None:
    spec = parts.source_options(given) if isinstance(given, str | PathLike | Mapping) else {}
    return spec if spec.get("type") == "file" and isinstance(spec.get("path"), str) else None


def _name_and_options(file: Upload | Mapping[str, Any]) -> tuple[str, Mapping[str, Any]]:
    if isinstance(file, Upload):
        return safe_name(file.filename), file.options
    own = {key: value for key, value in file.items() if key not in ("type", "path")}
    return safe_name(file["path"]), own


def _by_column(columns: Mapping[str, Any]) -> dict[str, str]:
    return {
        column: field
        for field, names in columns.items()
        for column in ([names] if isinstance(names, str) else names or [])
    }

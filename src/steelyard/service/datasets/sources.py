"""The sources of an import, and the file of an export, reached through the registry."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from msgspec import Struct

from steelyard.core.errors import BadInput
from steelyard.core.hints import Hint
from steelyard.core.plugins import Plugin, Source
from steelyard.core.values import Case, as_text
from steelyard.engine import intake
from steelyard.engine.host import RunHost
from steelyard.engine.intake import Inspection
from steelyard.engine.media import case_may_hold
from steelyard.service.access.actors import Actor
from steelyard.service.access.visibility import may_read
from steelyard.spec import parts
from steelyard.spec.experiment import Experiment, Spec, plain
from steelyard.spec.frames import as_dataset
from steelyard.spec.origin import Origin
from steelyard.spec.parts import Part
from steelyard.store.datasets.cases import Snapshot, case_body, decode_case
from steelyard.store.datasets.datasets import SavedSource
from steelyard.store.db.database import Location


class Upload(Struct, frozen=True):
    """A file from someone who has no access to the workspace's machine."""

    filename: str
    content: IO[bytes]
    options: Mapping[str, Any] = {}
    """Those of a file, such as `columns` and `sheet`."""


class SourceFile(Struct, frozen=True):
    """A YAML file that holds a source's spec."""

    path: Path


Cases = str | PathLike[str] | Mapping[str, Any] | Sequence[Any] | Upload | SourceFile | SavedSource
"""A file, a source's spec, rows or `Case`s, or one of the above."""


class _Host(RunHost):
    """Refuses a credential that is written out, since the spec is about to be saved."""

    written = ""

    def hide(self, value: str, name: str) -> None:
        if value and as_text([value])[2:-2] in self.written:
            raise BadInput(f"the {name} is written out. Put ${{env:NAME}} in its place.")
        super().hide(value, name)


class Reading:
    def __init__(self, origin: Origin, host: RunHost, part: Part[Source]) -> None:
        self._origin, self._host, self._part = origin, host, part
        self.media = host.media
        self.saved: SavedSource | None = None
        """How to read it again, if that can be done."""

    @property
    def label(self) -> str:
        place = self._part.plugin.place(1)
        label = place.removesuffix(":1").removeprefix("row 1").removeprefix(" of ")
        return self._host.secrets.scrub(label) or "given rows"

    def into(self, snapshot: Snapshot, watcher: Plugin | None = None) -> list[int]:
        """As a run reads it. Returns each case's line."""
        watching = [Part("watcher", watcher, ())] if watcher else []
        inspection = Inspection(self._origin, [self._part, *watching], None)
        return list(intake.read([self._part], snapshot, inspection, self._host))

    def cases(self) -> list[tuple[int, Case]]:
        """Ids may repeat."""
        found = Inspection(self._origin, [], None).cases_of(self._part)
        scrub = self._host.secrets.scrub_json
        cases = []
        for line, case in found:
            if case_may_hold(body := case_body(case)):
                body = case_body(self.media.out_of_case(case, self._part.plugin, line))
            cases.append((line, decode_case(scrub(body))))
        return cases

    def outline(self, seconds: float) -> Any:
        """Of a file: its sheets, columns and first rows."""
        file: Any = self._part.plugin
        return file.outline(seconds)

    def notes(self) -> list[str]:
        source = self._part.plugin
        notes = [*source.ready(), *getattr(source, "advice", tuple)()]
        return list(map(self._host.secrets.scrub, notes))

    def hints(self) -> list[Hint]:
        hints: list[Hint] = getattr(self._part.plugin, "hints", list)()
        return [one.edited(self._host.secrets.scrub) for one in hints]


def lone_host(location: Location, origin: Origin, keys: Mapping[str, Any] = {}) -> _Host:
    """For a plugin that belongs to no experiment."""
    experiment = origin.convert({"name": "dataset", **keys}, Experiment)
    return _Host(Spec(experiment, origin, {}), location)


@contextmanager
def reading(location: Location, actor: Actor, given: Cases) -> Iterator[Reading]:
    with ExitStack() as stack:
        origin, options = _described(actor, given, stack)
        waits: dict[str, Any] = {
            key: options[key] for key in ("timeout", "retries") if key in options
        }
        host = lone_host(location, origin, waits)
        host.media.opens = partial(may_read, actor)
        lasting = options["type"] != "inline" and not isinstance(given, Upload)
        if lasting:
            host.written = as_text(options := plain(options))
        try:
            own = {key: value for key, value in options.items() if key not in waits}
            found = Reading(origin, host, parts.source(own, origin, (), host))
            found.saved = SavedSource(options, str(origin.folder)) if lasting else None
            yield found
        except BadInput as error:
            raise error.edited(host.secrets.scrub) from None


def _described(actor: Actor, given: Any, stack: ExitStack) -> tuple[Origin, dict[str, Any]]:
    origin = Origin(Path.cwd())
    if isinstance(given, Upload):
        path = stack.enter_context(scratch(given.filename))
        with path.open("wb") as file:
            shutil.copyfileobj(given.content, file)
        return Origin(path.parent), {**given.options, "type": "file", "path": path.name}
    if isinstance(given := as_dataset(given), list | tuple):
        given = {"rows": list(given)}
    if not (isinstance(given, Mapping) and parts.source_options(given)["type"] == "inline"):
        actor.require_trust("read cases from the server's files or another system")
    if isinstance(given, SavedSource):
        return Origin(Path(given.folder)), given.spec
    if isinstance(given, SourceFile):
        given, origin = Origin.read(given.path)
    return origin, parts.source_options(given)


@contextmanager
def scratch(filename: str) -> Iterator[Path]:
    """A temporary file."""
    with TemporaryDirectory(prefix="steelyard-") as folder:
        yield Path(folder, safe_name(filename))


def safe_name(filename: str) -> str:
    """It still shows the file's format, and cannot lead out of a folder."""
    name = Path(filename.replace("\\", "/").replace("\0", "")).name[-60:]
    return name if name.strip(".") else "file"


def write(location: Location, cases: Iterable[Case], path: Path, format: str | None) -> None:
    origin = Origin(Path.cwd())
    options = {"path": path, "format": format}
    file: Any = parts.source(options, origin, (), lone_host(location, origin)).plugin
    file.write(cases)

"""Cases from a file, and to one."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from steelyard.core.plugins import Host
from steelyard.core.values import Case, excerpt
from steelyard.formats import nested
from steelyard.formats.media import names_a_file
from steelyard.formats.text import FILE
from steelyard.sources.base import RowSource
from steelyard.sources.cases import Cases
from steelyard.sources.datafile import DataFile, Layout
from steelyard.sources.rows import format_of, read_rows

_DATASETS: WeakValueDictionary[tuple[int, Path], Cases] = WeakValueDictionary()


def expected_columns(host: Host, path: Path) -> set[str]:
    """The columns of this file that this host's dataset has read as `expected`."""
    cases = _DATASETS.get((id(host), path.resolve()))
    return cases.expected_columns if cases else set()


class File(Layout, RowSource):
    """JSON Lines, JSON, YAML, CSV or TSV (gzipped too), a workbook, or Parquet."""

    path: str

    def prepare(self, host: Host) -> None:
        """The file need not exist yet, so that it can be written."""
        super().prepare(host)
        self._notes: list[str] = []

    def cases(self) -> Iterator[tuple[int, Case]]:
        cases = self.reader()
        file = DataFile(self._host.folder, self.path, self, cases.columns, "input")
        file.of_cases, file.raw, file.omitted = True, cases.raw, cases.omitted
        self._notes, file.hints = file.notes, cases.hints
        _DATASETS[id(self._host), file.path.resolve()] = cases
        found = cases.read(read_rows(file), self.place, file.cells)
        first = list(islice(found, 1))
        for _, case in first:
            self._notes += _on_bare_paths(case, file)
        return chain(first, found)

    def media_folders(self) -> Sequence[Path]:
        return (self._host.folder / self.path).parent, self._host.folder

    def ready(self) -> Sequence[str]:
        return [*self._notes, *(f"{self.path}: {note}" for note in super().ready())]

    def place(self, line: int) -> str:
        return f"{self.path}:{line}"

    def outline(self, seconds: float) -> dict[str, Any]:
        """Its sheets, columns and first rows, whatever `columns` says."""
        from steelyard.sources.outline import outline

        return outline(self._host.folder, self.path, self, self._cases.omitted, seconds)

    def write(self, cases: Iterable[Case]) -> None:
        """Replace the file with these cases, as JSON Lines, CSV or xlsx."""
        from steelyard.sources.writers import write_cases

        write_cases(cases, self._host.folder / self.path, format_of(self.path, self))


def _on_bare_paths(case: Case, file: DataFile) -> list[str]:
    """A path alone is text, since a file's name may well be what a case is about."""
    for text in filter(names_a_file, nested.texts([case.input, case.context])):
        beside = not (Path(text).is_absolute() or ".." in text)
        if beside and os.path.isfile(file.path.parent / text):  # noqa: PTH113
            cure = f"To send the file itself, write {excerpt(FILE + text)}."
            return [f"{file.name}: {excerpt(text)} is sent as text. {cure}"]
    return []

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
    """JSON Lines, JSON, YAML, CSV or TSV (gzipped too), a workbook, or Parquet.

    `encoding` is detected. JSON and YAML may be UTF-8, -16 or -32. A table is UTF-8 if its first 4
    MB are; otherwise that is guessed, and any guess but Unicode is a note in the report. Excel's
    `sep=` line is obeyed. With `header: 0`, the columns are `A`, `B` and so on. A hidden sheet is
    read only by name. In JSON and YAML, `sheet` is the key of the list.

    **Tables.** A title above the header, empty rows and a repeated header are skipped. A row with
    too many or too few cells, a repeated column name and a NUL byte are refused. A column without a
    name is called by its letter, as in `column H`. An empty `id`, `context`, `expected` or `slice`
    is absent, and any other empty cell is empty text. A row such as `Total` or `Average`, with no
    input or at the end with only figures, is left out with a note.

    **Lists in cells**, as JSON or as pandas, NumPy and Ragas save them, are read by what the first
    50 rows hold:

    - `expected` and `context`, if every cell is a list or an object. Otherwise each list of texts
      or objects is, so `[1]` and `[0, 1]` stay text. `expected` is not read where it holds code:
      another cell is `'quoted'` or a tuple, or another column has the same text.
    - `input`, if every cell is a list or an object, and they are conversations or are not JSON.
    - `reference_contexts`, `choices`, `expected_tools` and the other lists of Ragas and DeepEval,
      if every cell is a list or an object.
    - Any other column only under `NAME:json`, since it may hold outputs, which are graded as they
      were written. A check that needs a list also reads one from a text in any column.

    A list that NumPy shortened with `...`, or that holds objects such as `Document(...)`, is
    refused.

    **Workbooks.** A number is read as it is shown, is never rounded, and keeps its minus. An id is
    padded, but not grouped. A fraction, a power of ten, a column that is `raw` or `NAME:json`, and
    an `.xlsb` file give the stored number. A date is `2024-01-31`. A cell merged downward holds for
    each of its rows. An error cell, an xlsx formula with no saved result, and a number that has
    lost digits past the 15th are refused.

    **JSON** keeps every digit of an integer. `NaN`, a repeated key and half a surrogate pair are
    refused. In **YAML**, a number is one only if it would be written back the same, so `0042`,
    `1.10` and `1e3` are text, as are `Yes`, `no` and dates. In **Parquet**, dates, times and
    decimals become text, and `NaN` and bytes that are no image or PDF are refused.

    **Conversations** may be OpenAI's, ShareGPT's, LangChain's, Ragas's or Gemini's list of
    messages, which all become `role` and `content`; an object that holds one under `messages`; or a
    filled-in template, such as `### Response:` or `[/INST]`. If the row has an expected answer of
    its own, the closing assistant message is `metadata.last_reply`. A turn with tool calls is also
    kept whole, as `metadata.last_turn`. The message stays in the input if it has `"prefix": true`,
    or if the column is `raw`. In a column called `input` it also stays, with a note, if the row has
    an expected answer that the message does not contain.
    """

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

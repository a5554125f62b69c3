"""Outputs that an application gave earlier."""

from collections.abc import Sequence
from hashlib import sha256
from itertools import islice
from typing import Any
from zlib import crc32

from msgspec import convert

from steelyard.core.errors import BadInput, closest
from steelyard.core.plugins import Host, Recording, is_built_in
from steelyard.core.values import Case, Output, canonical, excerpt
from steelyard.sources.cases import Cases
from steelyard.sources.columns import find, listed
from steelyard.sources.datafile import Layout
from steelyard.sources.file import expected_columns

_CANNOT_FAIL = "A check that compares a column with itself cannot fail."


class Recorded(Layout, Recording):
    """Outputs that were made earlier: a `field` of the dataset, or the rows of another file."""

    display_name = "Recorded outputs"

    field: str = "output"
    """The dataset's column that holds each case's output."""
    path: str | None = None
    """A file of outputs, in place of a column."""
    where: dict[str, Any] = {}
    """Keep only the file's rows that have these values."""
    columns: dict[str, str | None] = {}
    """Which of the file's columns holds the id, the output and the rest."""

    needs_admin = False

    def prepare(self, host: Host) -> None:
        self._host = host
        self._hash = self._cases = self._answered = self._gaps = 0
        self._counts: set[int] = set()
        self._names: dict[str, None] = {}
        """What the cases have in place of an output, for a message: columns, or ids."""
        self._file = None
        if self.path is None:
            blank = Recorded()
            for option in ("where", "columns", *Layout.__struct_fields__):
                if getattr(self, option) != getattr(blank, option):
                    raise BadInput(f"{option} describes a file of outputs. Give its path.", option)
            return
        from steelyard.targets.outputs import OutputsFile

        column = self.columns.get("output") or self.field
        if self.field not in ("output", column):
            raise BadInput("field already names the output's column.", ("columns", "output"))
        mapping: dict[str, Any] = {**self.columns, "output": column}
        layout = convert(self, Layout, from_attributes=True)  # no cycle, so the file closes at once
        self._file = OutputsFile(host.folder, self.path, layout, mapping, self.where)

    def check(self, case: Case) -> None:
        self._cases += 1
        # The hash is a sum, so that the order of the cases does not matter.
        if not self._file and (outputs := self.outputs(case)):
            self._answered += 1
            # For a column a checksum will do, since the dataset's own hash covers it too.
            self._hash += crc32(canonical((case.id, outputs)))
        elif self._file and (rows := self._file.trials(case.id)).count(None) < len(rows):
            self._answered += 1
            self._gaps += None in rows
            self._counts.add(len(rows))
            self._hash += int.from_bytes(sha256(canonical((case.id, rows))).digest())
        elif len(self._names) < 1000:
            self._names |= dict.fromkeys([case.id] if self._file else case.metadata)

    def ready(self) -> Sequence[str]:
        if self._file is None:
            if self._cases and not self._answered:
                raise BadInput(self._no_column(), "field")
            return ()
        file = self._file.file
        for column in self._file.output_columns & expected_columns(self._host, file.path):
            message = f"the dataset reads {excerpt(column)} of {file.name} as expected."
            raise BadInput(f"{message} {_CANNOT_FAIL} Name another column.", "field")
        unasked = self._file.unasked()
        some = list(islice(unasked, 3))
        if self._cases and not self._answered:
            ids = f"Its ids are like {listed(some)}; the cases' like {listed(self._names, 3)}."
            cause = ids if some else "Its outputs are all null."
            raise BadInput(f"{file.name} has no output for any case. {cause}", "path")
        notes = list(file.notes)
        if some:
            count = len(some) + sum(1 for _ in unasked)
            notes.append(f"{file.name}: ids that match no case: {count:,}, such as {listed(some)}.")
        if self._gaps:
            notes.append(
                f"{file.name}: cases left ungraded because a trial has no output: {self._gaps:,}."
            )
        return notes

    def is_stateless(self) -> bool:
        return self.path is None and is_built_in(self)

    def fingerprint(self) -> Any:
        return f"{self._hash:x}"

    def outputs(self, case: Case) -> Sequence[Output]:
        if self._file:
            rows = self._file.trials(case.id)
            outputs = [output for output in rows if output is not None]
            # Grading only the trials that answered would flatter the target.
            return outputs if len(outputs) == len(rows) else ()
        metadata = case.metadata
        value = metadata.get(self.field)
        if value is None and (key := find(self.field, metadata)) is not None:
            value = metadata[key]
        if value is None:
            return ()
        if "tool_calls" not in metadata and "messages" not in metadata:
            return (Output(value),)
        from steelyard.targets.outputs import trace

        columns = {name: metadata.get(name) for name in ("messages", "tool_calls")}
        return (Output(value, *trace({k: v for k, v in columns.items() if v != ""})),)

    def trials(self) -> tuple[int, int] | None:
        return (min(self._counts), max(self._counts)) if self._file and self._counts else None

    def _no_column(self) -> str:
        name = excerpt(self.field)
        if find(self.field, self._names) is not None:
            return f"no case has an output: the column {name} is null in every row."
        if role := Cases({}).columns.field(self.field):
            return (
                f"no case has an output: the dataset reads a column {name} as {role}."
                f" {_CANNOT_FAIL if role == 'expected' else ''} If it holds the outputs, set the"
                f" dataset's columns: {{{role}: null}}, or name the right column in place of null."
            )
        cure = closest(self.field, self._names) if self._names else "Add one, or give a path."
        return (
            f"no case has an output: the dataset has no column {name}, leaving aside those that it"
            f" reads as input or expected. {cure}"
        )

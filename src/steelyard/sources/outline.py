"""A file's sheets, columns and first rows, for a person who has yet to say what they mean."""

import time
from collections.abc import Iterator
from itertools import chain
from math import inf
from pathlib import Path
from typing import Any

from msgspec import structs

from steelyard.core.errors import BadInput
from steelyard.sources import hints
from steelyard.sources.columns import Columns, listed, normal
from steelyard.sources.datafile import DataFile, Layout
from steelyard.sources.fields import SYNONYMS, CaseColumns
from steelyard.sources.rows import is_workbook, read_rows
from steelyard.sources.shapes import recognise
from steelyard.sources.values import Row

LEAST_ROWS = 1000
"""So many are read however long it takes, so that a small file is whole on a busy machine too."""
FIRST_ROWS, MOST_COLUMNS = 3, 200
SHAPED = "="
"""Marks the field of a column that is read as part of a known shape, and not by a mapping."""


class _AnyInput(Columns):
    """Under these, the header is the first row that looks like one, whatever its names."""

    def field(self, name: str) -> str | None:
        return "input"


def outline(
    folder: Path, name: str, layout: Layout, omitted: set[str], seconds: float = inf
) -> dict[str, Any]:
    """What could be read before any fault, which an import of the file then names.

    After `seconds`, a long file is left unread, and the outline is `partial`.
    """
    deadline, partial = time.monotonic() + seconds, False
    known, sheets = CaseColumns({}), []
    seen: dict[str, None] = {}
    first: list[Row] = []
    problem = None
    try:
        whole = DataFile(folder, name, structs.replace(layout, sheet=None), known, "input")
        if is_workbook(whole):
            from steelyard.sources.workbooks import sheet_names

            sheets = sheet_names(whole)
            layout = structs.replace(layout, sheet=layout.sheet or next(iter(sheets), None))
        # To the end: a column such as `critical` may first appear in the last row.
        for count, (_, row) in enumerate(_rows(folder, name, layout, known, omitted)):
            if partial := count >= LEAST_ROWS and time.monotonic() > deadline:
                break
            if len(first) < FIRST_ROWS:
                first.append(row)
            if not row.keys() <= seen.keys():
                room = max(0, MOST_COLUMNS - len(seen))
                new = enumerate(key for key in list(row) if key not in seen)
                seen |= {key: None for n, key in list(new) if n < room or _claim(known, key)}
    except BadInput as error:
        problem = str(error)
    fields, doubts = _guess(known, list(seen))
    sample = dict.fromkeys(seen) | (first[0] if first else {})
    if shape := recognise(seen, known, sample):
        mark = "" if shape.is_mapping else SHAPED
        taken = ("input", "expected" * bool(shape.expected))
        fields = {column: "" if field in taken else field for column, field in fields.items()}
        fields |= dict.fromkeys(shape.expected, f"{mark}expected")
        fields |= dict.fromkeys(shape.input, f"{mark}input")
        doubts = []
    return {
        "suggested": _suggested(fields, sample),
        "sheets": sheets,
        "sheet": layout.sheet,
        "fields": fields,
        "rows": first,
        "doubts": doubts,
        "problem": problem,
        "partial": partial,
    }


def _rows(
    folder: Path, name: str, layout: Layout, known: Columns, omitted: set[str]
) -> Iterator[tuple[int, Row]]:
    def read(columns: Columns) -> Iterator[tuple[int, Row]]:
        file = DataFile(folder, name, layout, columns, "input")
        file.omitted = omitted
        return read_rows(file)

    try:
        return chain([next(rows := read(known))], rows)
    except (BadInput, StopIteration):
        return read(_AnyInput(SYNONYMS, {}))


def _suggested(fields: dict[str, str], row: Row) -> dict[str, str]:
    """Where no column is the input by its name: those that look like a field, with that field."""
    if "input" in (field.removeprefix(SHAPED) for field in fields.values()):
        return {}
    spare = {column: row[column] for column, field in fields.items() if not field}
    found = hints.likely(spare, by_name=True)
    return {column: field for field, column in found.items() if field not in fields.values()}


def _claim(known: Columns, column: str) -> str | None:
    return known.field(column) or known.suspect(column)


def _guess(known: Columns, columns: list[str]) -> tuple[dict[str, str], list[str]]:
    """Each column's field, or "". A field's own name beats its others, and those a near miss."""
    fields, doubts = dict.fromkeys(columns, ""), []
    for field in SYNONYMS:
        rivals = [column for column in columns if _claim(known, column) == field]
        rivals.sort(key=lambda column: (normal(column) != field, not known.field(column)))
        if rivals:
            fields[rivals[0]] = field
            if normal(rivals[0]) != field and (len(rivals) > 1 or not known.field(rivals[0])):
                doubts.append(f"Check which column is the {field}: it could be {listed(rivals)}.")
    return fields, doubts

"""A file's sheets, columns and first rows, for a person who has yet to say what they mean."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import structs

from steelyard.core.errors import BadInput
from steelyard.sources.cases import GUARDED, SYNONYMS
from steelyard.sources.columns import Columns, listed, normal
from steelyard.sources.datafile import DataFile, Layout
from steelyard.sources.rows import is_workbook, read_rows
from steelyard.sources.values import Row

FIRST_ROWS, MOST_COLUMNS = 3, 200


class _AnyInput(Columns):
    """Under these, the header is the first row that looks like one, whatever its names."""

    def field(self, name: str) -> str | None:
        return "input"


def outline(folder: Path, name: str, layout: Layout) -> dict[str, Any]:
    """What could be read before any fault, which an import of the file then names."""
    known, sheets = Columns(SYNONYMS, {}, GUARDED), []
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
        for _, row in _rows(folder, name, layout, known):
            if len(first) < FIRST_ROWS:
                first.append(row)
            if not row.keys() <= seen.keys():
                room = max(0, MOST_COLUMNS - len(seen))
                new = enumerate(key for key in list(row) if key not in seen)
                seen |= {key: None for n, key in list(new) if n < room or _claim(known, key)}
    except BadInput as error:
        problem = str(error)
    fields, doubts = _guess(known, list(seen))
    return {
        "sheets": sheets,
        "sheet": layout.sheet,
        "fields": fields,
        "rows": first,
        "doubts": doubts,
        "problem": problem,
    }


def _rows(folder: Path, name: str, layout: Layout, known: Columns) -> Iterator[tuple[int, Row]]:
    try:
        rows = read_rows(DataFile(folder, name, layout, known, "input"))
        return chain([next(rows)], rows)
    except (BadInput, StopIteration):
        return read_rows(DataFile(folder, name, layout, _AnyInput(SYNONYMS, {}), "input"))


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

"""Writes a workbook's sheets out as lines of text cells. It runs as a process of its own.

The parser holds a sheet as a full grid, and ends its process if memory runs out. Apart from the
engine and under a cap, a bomb or a stray cell in a far corner costs only a refusal.
"""

import datetime
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import python_calamine as calamine

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_SPANS_ROWS = re.compile(rb'number-rows-spanned="(?!1")')
_NO_RESULT = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f\b[^>]*>[^<]*</f>(<v ?/>|<v></v>)?</c>'
)

_encode_lines = msgspec.json.Encoder().encode_lines

Span = tuple[int, int, int]
"""A merged cell's first row, last row and column."""


class _Refused(Exception):
    pass


def write_sheets(path: Path, folder: Path, wanted: str | int | None, max_cells: int) -> list[str]:
    """Each sheet goes to a file named by its index in the list that is returned."""
    try:
        with path.open("rb") as data:  # by content, since the file's name may mislead
            book = calamine.load_workbook(data)
    except calamine.CalamineError:
        book = calamine.load_workbook(path)  # by name, for an error that says why
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
    if wanted is not None:
        names = [_chosen([s.name for s in sheets], names, wanted)]
    is_ods = _suffix(path) == ".ods"
    spans = _ods_spans(path) if is_ods else {}
    if _suffix(path) == ".xlsx":
        _check_formulas(path)
    for index, name in enumerate(names):
        sheet = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
        if sheet.height * sheet.width > max_cells:
            raise MemoryError
        if not is_ods:
            spans[name] = [(a[0], b[0], a[1]) for a, b in sheet.merged_cell_ranges if b[0] > a[0]]
        with (folder / str(index)).open("wb") as out:
            records = _records(sheet, spans.get(name, []))
            while some := list(islice(records, 16)):
                out.write(_encode_lines(some))
    return names


def _suffix(path: Path) -> str:
    """What the workbook is, whatever it is called."""
    if not zipfile.is_zipfile(path):
        return ".xls"
    with zipfile.ZipFile(path) as archive:
        return ".ods" if "content.xml" in archive.namelist() else ".xlsx"


def _chosen(names: list[str], visible: list[str], wanted: str | int) -> str:
    for same in (str, lambda name: str(name).strip().casefold()):
        for name in names:
            if same(name) == same(wanted):
                return name
    if isinstance(wanted, int) and 1 <= wanted <= len(visible):
        return visible[wanted - 1]
    raise _Refused(f'it has no sheet "{wanted}". Choose from: {", ".join(names)}.')


def _records(sheet: calamine.CalamineSheet, spans: list[Span]) -> Iterator[list[Any]]:
    """Each filled row: its number, its cells from column A on, and the cell that is unusable."""
    if sheet.start is None or sheet.end is None:
        return
    margin = [""] * sheet.start[1]
    starts: dict[int, list[Span]] = {}
    for span in spans:
        starts.setdefault(span[0], []).append(span)
    merged: dict[int, tuple[int, str]] = {}
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    for index, values in enumerate(rows):
        if values.count("") == len(values):
            continue
        cells, problem = margin + values, None
        for column, value in () if _is_text(values) else enumerate(values, len(margin)):
            try:
                cells[column] = value if type(value) is str else _text(value)
            except _Refused as error:
                cells[column], problem = str(value), problem or (column, str(error))
        # A cell merged downward holds for each of its rows.
        for column, (last, text) in merged.items():
            if index <= last:
                cells[column] = text
        for _, last, column in starts.get(index, ()):
            if column < len(cells):
                merged[column] = last, cells[column]
        yield [index + 1, cells, problem]


def _is_text(values: list[Any]) -> bool:
    try:
        "".join(values)
    except TypeError:
        return False
    return True


def _text(value: Any) -> str:
    """A value as a spreadsheet writes it when its cell has no format of its own."""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        if abs(value) >= 1e15 and float(f"{value:.13g}") != value:
            raise _Refused(
                f"holds {value:.0f}, but a spreadsheet keeps only 15 digits of a number."
                " Format the cell as text, and type it again."
            )
        return f"{value:.15g}"
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        sign = "-" * (value.days < 0)
        return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{'0' * (seconds < 10)}{seconds:g}"
    if isinstance(value, calamine.CellError):
        raise _Refused(f"holds the error {value.value}. Mend its formula, or clear the cell.")
    return str(value.isoformat())


def _check_formulas(path: Path) -> None:
    """A formula that no spreadsheet has worked out would otherwise read as an empty cell."""
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if not name.startswith("xl/worksheets/"):
                continue
            if b"</f>" in (xml := archive.read(name)) and (found := _NO_RESULT.search(xml)):
                raise _Refused(
                    f"the formula in cell {found[1].decode()} has no saved result. Open the"
                    " workbook in a spreadsheet and save it, or store the cell as text."
                )


def _ods_spans(path: Path) -> dict[str, list[Span]]:
    """The parser does not report an OpenDocument's merged cells."""
    spans: dict[str, list[Span]] = {}
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        if not _SPANS_ROWS.search(content.read()):
            return spans
        from xml.etree.ElementTree import iterparse

        content.seek(0)
        found: list[Span] = []
        row = 0
        for _, node in iterparse(content):
            if node.tag == f"{_TABLE}table":
                spans[node.get(f"{_TABLE}name", "")], found, row = found, [], 0
            elif node.tag == f"{_TABLE}table-row":
                column = 0
                for cell in node:
                    if (height := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                        found.append((row, row + height - 1, column))
                    column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                row += int(node.get(f"{_TABLE}number-rows-repeated", 1))
                node.clear()
    return spans


def main() -> None:
    """Prints the sheets' names, a refusal as a text, or null if the workbook is too large."""
    path, folder, wanted, max_cells, max_memory = msgspec.json.decode(sys.stdin.buffer.read())
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):  # a lower cap is in force
            resource.setrlimit(resource.RLIMIT_DATA, (max_memory, max_memory))
    answer: list[str] | str | None
    try:
        answer = write_sheets(Path(path), Path(folder), wanted, max_cells)
    except _Refused as error:
        answer = str(error)
    except MemoryError:
        answer = None
    except calamine.PasswordError:
        answer = "it is locked with a password. Save a copy without one."
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        damaged = f"it is damaged, or is no workbook ({error}). Save it again as xlsx or CSV."
        answer = None if "limit exceeded" in str(error) else damaged
    sys.stdout.buffer.write(msgspec.json.encode(answer))


if __name__ == "__main__":
    main()

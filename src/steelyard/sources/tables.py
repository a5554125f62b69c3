"""A table's cells to rows: finding the header, and naming each cell. For CSV and workbooks."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from steelyard.core.errors import BadInput
from steelyard.core.values import excerpt
from steelyard.sources.datafile import DataFile
from steelyard.sources.values import Row, parse

Record = tuple[int, list[str]]
"""A line's number and its cells."""

HEAD = 50
"""How many filled rows are searched for the header."""
JSON_MARK = ":json"


def head(file: DataFile, records: Iterator[Record]) -> list[Record]:
    """Take the first filled records, from the `header` row on if that is given."""
    start = file.layout.header or 0
    return list(islice((r for r in records if r[0] >= start and _filled(r[1])), HEAD))


def find_header(file: DataFile, records: list[Record]) -> int | None:
    """Which record names the key column. What is above it must look like a title, not like data."""
    alone, widest = None, 0
    for index, (line, cells) in enumerate(records[:1] if file.layout.header else records):
        width = _filled(cells)
        fields = {file.columns.field(_name(cell)[0]) for cell in cells if len(cell) < 500}
        if file.key in fields:
            if width > max(widest, 1) or len(fields - {None}) > 1:
                return index
            set_apart = not index or line > records[index - 1][0] + 1
            if width == 1 and alone is None and widest <= 1 and set_apart:
                alone = index  # the header of one column, unless it proves to be a title
        widest = max(widest, width)
    return alone


def read_table(file: DataFile, records: Iterator[Record]) -> Iterator[tuple[int, Row]]:
    """Every cell is text, unless its column's name ends in `:json`."""
    first = head(file, records)
    if not first:
        below = f" from row {file.layout.header} on" if file.layout.header else ""
        raise file.refuse(f"it is empty{below}.")
    if file.layout.header == 0:
        header = [letters(n) for n in range(len(first[0][1]))]
        line, start, titles = first[0][0], 0, []
    else:
        if (index := find_header(file, first)) is None:
            raise _no_header(file, first)
        (line, header), start, titles = first[index], index + 1, first[:index]
    if any(_filled(cells) >= _filled(header) for _, cells in titles):
        file.notes.append(f"{file.place(line)} was read as the header; the rows above are unused.")
    names, typed, unnamed = _names(file, line, header)
    file.cells.update(name for name in names if name not in typed)
    width = len(names)
    needed = max(n for n, name in enumerate(names, 1) if name not in unnamed)
    plain = not (unnamed or typed)
    for line, cells in chain(first[start:], records):
        if not (cells and cells[0].strip()) and not _filled(cells):
            continue
        if len(cells) != width and (len(cells) < needed or _filled(cells[width:])):
            raise file.refuse(_ragged(len(cells), width), line)
        if cells == header and width > 1 and start:
            continue  # where two files were joined
        row: Row = dict(zip(names, cells))  # noqa: B905 (a keyword makes zip twice as slow)
        if plain:
            yield line, row
            continue
        for name in unnamed:
            if not row.get(name):
                row.pop(name, None)
        for name in typed:
            if not row[name].strip():
                del row[name]
                continue
            try:
                row[name] = parse(row[name])
            except BadInput as error:
                cure = "In such a column, text goes in double quotes."
                raise file.refuse(f"{name}{JSON_MARK}: {error} {cure}", line) from None
        yield line, row


def letters(index: int) -> str:
    """A column's name in a spreadsheet: A, B, ... AA."""
    rest, last = divmod(index, 26)
    return (letters(rest - 1) if rest else "") + chr(ord("A") + last)


def _filled(cells: Iterable[str]) -> int:
    return sum(1 for cell in cells if cell and not cell.isspace())


def _name(cell: str) -> tuple[str, bool]:
    """A header cell's name, and whether its column holds JSON."""
    name, colon, mark = cell.strip().rpartition(":")
    if colon and name and mark.strip().lower() == JSON_MARK[1:]:
        return name.strip(), True
    return cell.strip(), False


def _names(file: DataFile, line: int, header: list[str]) -> tuple[list[str], list[str], list[str]]:
    names: dict[str, bool] = {}
    unnamed = []
    for index, cell in enumerate(header):
        name, is_json = _name(cell)
        if not name:
            unnamed.append(name := f"column {letters(index)}")
        if name in names:
            raise file.refuse(f"two columns are called {excerpt(name)}. Rename one.", line)
        names[name] = is_json
    return list(names), [name for name in names if names[name]], unnamed


def _no_header(file: DataFile, records: list[Record]) -> BadInput:
    likely = records[0] if file.layout.header else max(records, key=lambda r: _filled(r[1]))
    names = [_name(cell)[0] for cell in likely[1] if cell.strip()]
    return file.refuse(
        f"{file.columns.lacks(file.key, names)} If this row is no header, give the header's row,"
        " as in header: 3, or set header: 0 to call the columns A, B and so on.",
        likely[0],
    )


def _ragged(count: int, width: int) -> str:
    cure = "Put a cell that holds the delimiter in quotes." if count > width else "Add the rest."
    return f"ragged row: {count} cell{'s' * (count != 1)} under a header of {width}. {cure}"

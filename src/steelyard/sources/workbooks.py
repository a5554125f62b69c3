"""Rows from xlsx, xls and ods workbooks."""

import subprocess
import sys
import zipfile
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from steelyard.sources.columns import listed
from steelyard.sources.datafile import MAX_ROW, MAX_WHOLE, MB, ROW_TOO_LONG, DataFile
from steelyard.sources.tables import Record, find_header, head, letters, read_table
from steelyard.sources.values import Row

MAX_CELLS = 20_000_000
MAX_MEMORY = 2048 * MB
MAX_SECONDS = 600

_decode = msgspec.json.Decoder(tuple[int, list[str], tuple[int, str] | None]).decode


def read_workbook(file: DataFile) -> Iterator[tuple[int, Row]]:
    if file.size > MAX_WHOLE:
        raise file.refuse(f"over the limit for a workbook, {MAX_WHOLE // MB} MB. Save it as CSV.")
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(file.path) as archive:
        file.check_unpacked(sum(member.file_size for member in archive.infolist()))
    with TemporaryDirectory(prefix="steelyard-") as folder:
        names = _write_sheets(file, folder)
        sheets = {name: Path(folder, str(index)) for index, name in enumerate(names)}
        with closing(_records(file, _choose(file, sheets), strict=True)) as records:
            yield from read_table(file, records)


def _write_sheets(file: DataFile, folder: str) -> list[str]:
    # By path, so that the child imports nothing of the engine.
    command = [sys.executable, "-P", str(Path(__file__).with_name("sheets.py"))]
    request = msgspec.json.encode(
        (str(file.path), folder, file.layout.sheet, MAX_CELLS, MAX_MEMORY)
    )
    try:
        done = subprocess.run(command, input=request, capture_output=True, timeout=MAX_SECONDS)
    except subprocess.TimeoutExpired:
        raise file.refuse(f"not read within {MAX_SECONDS} s. Save it as CSV.") from None
    said = done.stderr.decode(errors="replace").strip()
    if done.returncode > 0 and "memory allocation" not in said:
        cause = said.rpartition("\n")[2]
        raise file.refuse(f"it could not be read ({cause}). Save it again as xlsx or CSV.")
    answer = msgspec.json.decode(done.stdout or b"null", type=list[str] | str | None)
    if answer is None:
        answer = (
            f"a sheet is past the limit of {MAX_CELLS:,} cells or {MAX_MEMORY // MB} MB of memory."
            " Empty cells count, so delete any stray cell far from the table, or save it as CSV."
        )
    if isinstance(answer, str):
        raise file.refuse(answer)
    return list(answer)


def _choose(file: DataFile, sheets: dict[str, Path]) -> Path:
    """The one sheet with a header. Taking the first of several would silently drop cases."""
    filled, headed = [], []
    for name, path in sheets.items():
        with closing(_records(file, path, strict=False)) as records:
            if first := head(file, records):
                filled.append(name)
                headed += [name] * (find_header(file, first) is not None)
    if not filled:
        raise file.refuse("it is empty.")
    name, *rivals = headed or filled
    if rivals:
        cure = f"Choose one, as in sheet: {listed([name])}."
        raise file.refuse(f"the sheets {listed([name, *rivals])} could each hold the rows. {cure}")
    if others := [other for other in filled if other != name]:
        file.notes.append(f'{file.name}: the sheet "{name}" was read, and not {listed(others)}.')
    return sheets[name]


def _records(file: DataFile, path: Path, strict: bool) -> Generator[Record, None, None]:
    with path.open("rb") as lines:
        for line in lines:
            number, cells, problem = _decode(line)
            if len(line) > MAX_ROW:
                raise file.refuse(ROW_TOO_LONG, number)
            if strict and problem and number >= (file.layout.header or 0):
                raise file.refuse(f"cell {letters(problem[0])}{number} {problem[1]}", number)
            yield number, cells

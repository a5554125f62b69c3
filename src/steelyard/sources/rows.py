"""A file to rows, whatever its format."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import get_args

from steelyard.core.errors import BadInput
from steelyard.sources.datafile import DataFile, Format, Layout
from steelyard.sources.values import Row

_SUFFIXES = {name: name for name in get_args(Format)} | {
    "ndjson": "jsonl",
    "jsonlines": "jsonl",
    "yml": "yaml",
    "txt": "csv",
    "tab": "tsv",
    "xlsm": "xlsx",
    "xlsb": "xlsx",
    "pq": "parquet",
}
_MAGIC = {b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xls"}
_WORKBOOKS = ("xlsx", "xls", "ods")
_APPLIES = {
    "encoding": ("jsonl", "json", "yaml", "csv", "tsv"),
    "delimiter": ("csv", "tsv"),
    "quotes": ("csv", "tsv"),
    "header": ("csv", "tsv", *_WORKBOOKS),
    "sheet": ("json", "yaml", *_WORKBOOKS),
}


def format_of(name: str, layout: Layout) -> str:
    suffix = PurePath(name.lower().removesuffix(".gz")).suffix[1:]
    if not (found := layout.format or _SUFFIXES.get(suffix)):
        choices = ", ".join(get_args(Format))
        raise BadInput(f"the name {name} shows no format. Set format to one of {choices}.", "path")
    return found


def is_workbook(file: DataFile) -> bool:
    return file.magic in _MAGIC


def read_rows(file: DataFile) -> Iterator[tuple[int, Row]]:
    """Each row with the line where it starts, streamed. A reader is imported only when used."""
    kind = _MAGIC.get(file.magic) or format_of(file.name, file.layout)
    for option, kinds in _APPLIES.items():
        if kind not in kinds and getattr(file.layout, option) != getattr(Layout(), option):
            raise BadInput(f"{option} does not apply to {file.name}, which is {kind}.", option)
    if not file.size and kind != "jsonl":
        raise file.refuse("it is empty.")
    if kind in _WORKBOOKS:
        if not is_workbook(file):
            raise file.refuse(
                "it is no workbook. If it is text, set its format, as in format: csv."
            )
        from steelyard.sources.workbooks import read_workbook

        return read_workbook(file)
    if kind == "parquet":
        from steelyard.sources.parquet import read_parquet

        return read_parquet(file)
    if kind in ("csv", "tsv"):
        from steelyard.sources.delimited import read_delimited

        return read_delimited(file, "," if kind == "csv" else "\t")
    from steelyard.sources.documents import read_json, read_lines, read_yaml

    return {"jsonl": read_lines, "json": read_json, "yaml": read_yaml}[kind](file)

"""A use case's result as rows, or as JSON."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import click

from steelyard.cli import output
from steelyard.core.values import as_text

T = TypeVar("T")


def show(value: T, as_json: bool, printer: Callable[[T], None]) -> None:
    output.print_json(value) if as_json else printer(value)


def print_rows(headers: Sequence[str], rows: Iterable[Sequence[Any]], if_none: str = "") -> None:
    cells = [[_cell(value) for value in row] for row in rows]
    output.print_table(headers, cells) if cells else click.echo(if_none, err=True)


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)


def glance(value: Any) -> str:
    text = "" if value is None else as_text(value)
    return text if len(text) <= 60 else f"{text[:60]}…"


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"Note: {note}", err=True)

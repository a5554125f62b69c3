from pathlib import Path
from typing import Any

import click

from steelyard.cli import datasets as shared
from steelyard.cli.output import json_option
from steelyard.cli.tables import print_rows, show
from steelyard.workspace import Workspace


@click.group("golden")
def command() -> None:
    """Golden sets: approved cases and outputs, by scenario."""


@command.command()
@click.argument("name")
@click.option("--scenario", required=True, help="What it is for, such as support or skill.")
@click.option("--schema", type=shared.FILE, help="A JSON Schema that its candidates must fit.")
def create(name: str, scenario: str, schema: Path | None) -> None:
    """Make an empty golden set."""
    Workspace().golden.create(name, scenario, schema=shared.read_schema(schema))
    click.echo(f"Made the golden set {name}.")


@command.command()
@click.argument("name")
@shared.offer_options
@shared.note_option
@json_option
def promote(name: str, as_json: bool, **options: Any) -> None:
    """Add a dataset's cases, or a run's passing cases with their outputs.

    A named case that failed keeps its expected answer, and its output is left behind.

    A passing case takes its first trial's output. A named case takes the output of a trial that
    passed, or else its golden output or expected answer; with none, it is refused. A crash is never
    taken. A case replaces the one with its id if both have the same input and context, and
    otherwise gets a new id.
    """
    show(Workspace().golden.promote(name, **options), as_json, shared.print_stored)


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the golden sets by scenario."""
    found = Workspace().golden.by_scenario()
    rows = (
        (scenario, one.version or one.name, one.version.cases if one.version else 0)
        for scenario, sets in found.items()
        for one in sets
    )
    none = "No golden sets. Make one with `steelyard golden promote NAME --run RUN --scenario S`."
    headers = ("Scenario", "Golden set", "Cases")
    show(found, as_json, lambda _: print_rows(headers, rows, none))

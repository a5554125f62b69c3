from typing import Any

import click

from steelyard.analysis.wording import counted, percent
from steelyard.cli import datasets as shared
from steelyard.cli.output import json_option
from steelyard.cli.tables import print_rows, show
from steelyard.reports.phrases import when
from steelyard.service.datasets.holdouts import Overlap, Rotation, Usage
from steelyard.workspace import Workspace

RECENT = 20


@click.group("holdout")
def command() -> None:
    """Track how exposed holdouts are, and rotate their cases."""


@command.command()
@click.argument("name")
@json_option
def usage(name: str, as_json: bool) -> None:
    """Count a holdout's runs and viewings.

    It lists each run, each viewing of totals and each viewing of cases since the set became a
    holdout. A report that names cases is a viewing of those. A dry run and a refused experiment
    count as totals. A line in a list of runs is not counted.
    """
    show(Workspace().holdouts.usage(name), as_json, _print_usage)


@command.command()
@click.argument("name")
@json_option
def overlap(name: str, as_json: bool) -> None:
    """Find the cases that development and holdouts share."""
    show(Workspace().holdouts.overlap(name), as_json, _print_overlaps)


@command.command()
@click.argument("name")
@click.option("--into", required=True, help="A development set. It is made if it is new.")
@click.option("--case", "cases", multiple=True, metavar="ID", help="Repeatable.")
@click.option("--viewed", type=click.IntRange(1), help="Those shown at least so many times.")
@click.option("--overlapping", is_flag=True, help="Those that a development set has too.")
@shared.note_option
@json_option
def rotate(name: str, as_json: bool, **options: Any) -> None:
    """Move exposed cases out of a holdout."""
    show(Workspace().holdouts.rotate(name, **options), as_json, _print_rotation)


def _print_usage(found: Usage) -> None:
    click.echo(
        f"{counted(found.runs, 'run')}, {counted(found.totals_viewed, 'viewing')} of totals and"
        f" {found.cases_viewed:,} of cases. Shown so far: {found.exposed:,} of"
        f" {counted(found.cases, 'case')}."
    )
    rows = [(when(e.created), e.by, e.kind, e.what) for e in found.events[-RECENT:]]
    if rows:
        print_rows(("When (UTC)", "By", "Kind", "What"), rows)


def _print_overlaps(overlaps: list[Overlap]) -> None:
    rows = (
        (pair.id, one.dataset, pair.other, "same" if pair.exact else percent(pair.similarity))
        for one in overlaps
        for pair in one.pairs or ()
    )
    print_rows(("Case", "Also in", "As", "Alike"), rows, "No overlap.")


def _print_rotation(rotation: Rotation) -> None:
    shared.print_stored(rotation.release)
    shared.print_stored(rotation.development)

from collections.abc import Sequence
from typing import Any

import click

from steelyard.analysis.wording import counted
from steelyard.cli.datasets import print_stored, together
from steelyard.cli.issues import filter_options, print_evidence, print_history, print_issues
from steelyard.cli.output import json_option
from steelyard.cli.tables import show
from steelyard.service.issues.api import Story
from steelyard.workspace import Workspace

place_options = together(
    click.option("--run", help="Only the issues of this run."),
    click.option("--experiment", help="Only the issues of the experiment of this name."),
    filter_options,
)
choice_options = together(click.argument("ids", nargs=-1), place_options, json_option)


@click.group("issue")
def command() -> None:
    """Follow issues across runs, and decide on them."""


@command.command("list")
@place_options
@json_option
def list_(as_json: bool, **filters: Any) -> None:
    """List the issues of every experiment, worst first."""
    show(Workspace().issues.find(**filters), as_json, print_issues)


@command.command("show")
@click.argument("id")
@json_option
def show_(id: str, as_json: bool) -> None:
    """Show an issue with its evidence and history."""
    show(Workspace().issues.get(id), as_json, _print_story)


@command.command()
@click.option("--note", default="")
@choice_options
def accept(ids: Sequence[str], note: str, as_json: bool, **filters: Any) -> None:
    """Accept issues by id, or the pending ones of a --run or --experiment."""
    _said("Accepted", Workspace().issues.accept(_chosen(ids, filters), note), as_json)


@command.command()
@click.option("--reason", required=True)
@choice_options
def reject(ids: Sequence[str], reason: str, as_json: bool, **filters: Any) -> None:
    """Reject issues by id, or the pending ones of a --run or --experiment."""
    _said("Rejected", Workspace().issues.reject(_chosen(ids, filters), reason), as_json)


@command.command()
@click.argument("ids", nargs=-1, required=True)
@click.option("--note", default="")
@json_option
def reset(ids: Sequence[str], note: str, as_json: bool) -> None:
    """Make issues pending again."""
    _said("Reset", Workspace().issues.reset(ids, note), as_json)


@command.command()
@click.argument("ids", nargs=-1, required=True)
@click.option("--dataset", required=True, help="A stored dataset. It is made if it is new.")
@click.option("--input", help="In place of the case's. An issue of a file needs one.")
@click.option("--expected", help="In place of the case's.")
@json_option
def promote(ids: Sequence[str], as_json: bool, **options: Any) -> None:
    """Make a regression case of each of these accepted issues.

    The case is called issue-ID, and gains the columns issue, issue_title, issue_severity,
    issue_dimension and issue_quote. A critical issue makes a critical case. An issue that was found
    in a file needs --input.
    """
    show(Workspace().issues.promote(ids, **options), as_json, print_stored)


def _chosen(ids: Sequence[str], filters: dict[str, Any]) -> Sequence[str]:
    if ids and any(filters.values()):
        raise click.UsageError("Give ids or filters, not both.")
    if ids:
        return ids
    if not (filters["run"] or filters["experiment"]):
        raise click.UsageError("Give ids, or choose with --run or --experiment and any filters.")
    if not (filters["status"] or filters["disposition"]):
        filters["status"] = ["pending"]  # a sweep does not undo someone's decision unasked
    if not (found := Workspace().issues.find(**filters)):
        raise click.UsageError("No issue fits these filters.")
    return [issue.id for issue in found]


def _said(done: str, ids: list[str], as_json: bool) -> None:
    show(ids, as_json, lambda ids: click.echo(f"{done} {counted(len(ids), 'issue')}."))


def _print_story(story: Story) -> None:
    print_issues([story.issue])
    click.echo()
    print_evidence(story.issue.evidence, "It has no evidence.")
    click.echo()
    print_history(story.history)

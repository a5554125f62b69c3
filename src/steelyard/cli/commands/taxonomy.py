from collections.abc import Sequence

import click

from steelyard.analysis.wording import counted
from steelyard.cli.output import json_option
from steelyard.cli.proposals import add_commands, asking_model, grid, print_page, print_ruling
from steelyard.cli.tables import print_rows, show
from steelyard.reports import judges
from steelyard.reports.blocks import Section
from steelyard.service.judges.rubrics.taxonomy import NewClass, Proposed
from steelyard.workspace import Workspace


@click.group("taxonomy")
def command() -> None:
    """Give a class of its own to a failure that keeps recurring as `other`."""


@command.command()
@click.argument("run", default="latest")
@click.option("--model", metavar="PROVIDER:NAME", help="Who names and describes each class.")
@click.option("--seed", type=int, help="For the split. By default, the run's.")
@json_option
def propose(run: str, model: str | None, seed: int | None, as_json: bool) -> None:
    """Draft classes from half of a run's `other` failures, and try them on the other half.

    A cluster of 5 or more cases is proposed if the words of its reasons also fit 3 or more cases of
    the other half. With --model a model names it, and otherwise its most distinctive words do. A
    cause that was proposed or rejected before is not proposed again.
    """
    with asking_model():
        proposed = Workspace().judges.taxonomy.propose(run, model=model, seed=seed)
    show(proposed, as_json, _print_proposed)


@command.command()
@click.argument("run", default="latest")
@json_option
def count(run: str, as_json: bool) -> None:
    """Count a run's failed cases by class, with `other` sorted into the approved classes."""
    counts = Workspace().judges.taxonomy.count(run)
    show(counts, as_json, lambda _: print_rows(("Class", "Cases"), counts.items(), "No failures."))


def _print_classes(every: Sequence[NewClass]) -> None:
    rows = ((one.id, one.status, one.experiment, one.name, one.description) for one in every)
    print_rows(("Id", "Status", "Experiment", "Class", "Description"), rows, "No classes.")


def _print_class(one: NewClass) -> None:
    lead = [
        one.description,
        f"Made from {counted(one.cases, 'case')}. Of {one.held_out:,} more that failed as `other`,"
        f" {one.fitting:,} fit it: {judges.rate_text(one.share)}.",
        *(f"It also fits {counted(n, 'case')} of {name}." for name, n in one.overlap.items()),
    ]
    rows = [(example.case, example.output, example.reason) for example in one.examples]
    section = Section("Held-out failures that fit", grid(["Case", "Output", "Reason"], rows))
    print_page(f"Class {one.name}", [one.id, one.status, one.evaluator], lead, [section])
    print_ruling(one)


def _print_proposed(proposed: Proposed) -> None:
    for one in proposed.classes:
        _print_class(one)
        click.echo()
    approving = ["Approve one with `steelyard taxonomy approve ID`."]
    click.echo("\n".join(proposed.notes or approving), err=True)


add_commands(
    command,
    lambda: Workspace().judges.taxonomy,
    print_list=_print_classes,
    print_one=_print_class,
    print_decided=print_ruling,
    approve="Put a class in force, and print the text to put in the experiment.",
    reject="Refuse a class. It is not proposed again.",
)

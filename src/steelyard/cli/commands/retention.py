from typing import TYPE_CHECKING

import click

from steelyard.analysis.wording import counted
from steelyard.cli import output
from steelyard.store.upkeep.upkeep import Retention
from steelyard.workspace import Workspace

if TYPE_CHECKING:
    from steelyard.service.upkeep.api import Pruning


@click.group("retention")
def command() -> None:
    """Remove old runs' outputs, judgments and files. Baselines and decisions stay."""


@command.command()
@output.json_option
def show(as_json: bool) -> None:
    """Print the project's rules."""
    rules = Workspace().upkeep.retention()
    output.print_json(rules) if as_json else _say(rules)


@command.command("set")
@click.option("--days", type=int, required=True, help="How long a run keeps its evidence.")
@click.option("--keep-latest", default=10, show_default=True, help="Runs of each experiment.")
def set_(days: int, keep_latest: int) -> None:
    """Turn retention on. A server then prunes every hour."""
    _say(Workspace().upkeep.set_retention(days, keep_latest=keep_latest))


@command.command()
def off() -> None:
    """Keep everything for ever."""
    _say(Workspace().upkeep.set_retention(None))


@command.command()
@click.option("--days", type=int, help="In place of the project's rule.")
@click.option("--keep-latest", type=int, help="In place of the project's rule.")
@output.json_option
def preview(days: int | None, keep_latest: int | None, as_json: bool) -> None:
    """A dry run: what would be pruned now, and why the rest would not.

    A run is kept while it is younger than the limit, counted from its last decision, or among its
    experiment's latest; unfinished or in use; labelled, approved or read from a saved file; its
    experiment's first valid full run; REVIEW, or has any review item; what a calibration, probe,
    sample, amendment, candidate or golden case rests on; named by a trigger or an unfinished job;
    or compared with by a decision of a run that is kept, so a chain of --baseline latest is kept
    whole.
    """
    plan = Workspace().upkeep.preview(days, keep_latest=keep_latest)
    output.print_json(plan) if as_json else _print("Would prune", plan)


@command.command()
@output.json_option
def prune(as_json: bool) -> None:
    """Apply the rules now. This cannot be undone."""
    done = Workspace().upkeep.prune()
    output.print_json(done) if as_json else _print("Pruned", done)


def _say(rules: Retention) -> None:
    if rules.days is None:
        click.echo("Retention is off: every run keeps its evidence.")
    else:
        age, latest = counted(rules.days, "day"), f"{rules.keep_latest:,}"
        click.echo(f"Runs are pruned after {age}, but for each experiment's latest {latest}.")


def _print(what: str, pruning: "Pruning") -> None:
    click.echo(f"{what} {counted(pruning.count, 'run')}.")
    if pruning.runs:
        rows = ([one.run, one.experiment, one.created, one.decision or ""] for one in pruning.runs)
        output.print_table(["Run", "Experiment", "Created", "Decision"], rows)
    for reason, count in pruning.kept.items():
        click.echo(f"Kept, {counted(count, 'run')}: {reason}.")

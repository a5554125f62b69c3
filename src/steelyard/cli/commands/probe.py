from pathlib import Path

import click

from steelyard.analysis.report import Probe
from steelyard.cli import INVALID, output
from steelyard.cli.progress import progress_bar
from steelyard.core.errors import Stop
from steelyard.reports import judges, terminal
from steelyard.reports.blocks import Room
from steelyard.service.judges.api import PROBED
from steelyard.workspace import Workspace

evaluator_option = click.option("--evaluator", metavar="NAME", help="By default, the only judge.")


@click.group("probe")
def command() -> None:
    """Test a run's judge for a bias. Later reports show the result."""


@command.command()
@click.argument("run")
@evaluator_option
@output.json_option
def position(run: str, evaluator: str | None, as_json: bool) -> None:
    """Whether a pairwise judge favours the answer shown first, or second. Nothing is called.

    It reports a bias if "the first, twice" and "the second, twice" differ by an exact binomial test
    at 5%.
    """
    _print(Workspace().judges.probe_position(run, evaluator=evaluator), as_json)


@command.command()
@click.argument("run")
@evaluator_option
@click.option("--sample", type=int, default=PROBED, show_default=True, help="How many outputs.")
@click.option("--experiment", type=click.Path(path_type=Path), help="By default, the run's own.")
@output.json_option
def verbosity(
    run: str, evaluator: str | None, sample: int, experiment: Path | None, as_json: bool
) -> None:
    """Whether padding an output with repetition moves its score.

    Each sampled output is judged afresh, as it is and said three times over. Outputs that are empty
    or JSON are not padded. It reports a bias if the score moves either way, by a permutation test
    at 5%. The probe has the experiment's budget to itself, and keeps to its rate limit and
    concurrency.
    """
    try:
        with output.stdout_kept_clean(), progress_bar() as progress:
            found = Workspace().judges.probe_verbosity(
                run, evaluator=evaluator, sample=sample, experiment=experiment, progress=progress
            )
    except Stop as stop:
        click.echo(f"Error: {stop}", err=True)
        raise click.exceptions.Exit(INVALID) from None
    _print(found, as_json)


def _print(found: Probe, as_json: bool) -> None:
    if as_json:
        output.print_json(found)
        return
    title, about = (
        f"{found.kind.capitalize()} probe",
        [f"version {found.version}", f"run {found.run}"],
    )
    said = judges.probe(found, Room())
    output.print_text(terminal.render_page(title, about, [said], [], **output.style()))

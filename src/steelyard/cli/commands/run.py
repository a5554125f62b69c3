from pathlib import Path
from typing import Any

import click

from steelyard.cli import output
from steelyard.cli.output import deliver, report_options
from steelyard.engine.forecast import Forecast
from steelyard.workspace import Workspace


def _trials(given: str) -> int | str:
    if given != "auto" and not given.lstrip("-").isdecimal():
        raise ValueError(f"{given!r} is neither a whole number nor auto.")
    return given if given == "auto" else int(given)


@click.command("run")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--label", help="Names the run as a baseline. It must pass against the label's run.")
@click.option("--baseline", metavar="RUN", help="An id, a label, a saved run, approved or none.")
@click.option("--resume", is_flag=True, help="Go on with the latest run, if unfinished or INVALID.")
@click.option("--case", "cases", multiple=True, metavar="ID", help="Only this case. Repeatable.")
@click.option(
    "--slice", "slices", multiple=True, metavar="NAME", help="Only this slice. Repeatable."
)
@click.option("--variant", metavar="NAME", help="Only this variant, as a run that is gated.")
@click.option("--race/--no-race", default=None, help="Drop variants that are clearly behind.")
@click.option("--limit", type=int, help="Only the first so many cases.")
@click.option("--sample", type=int, help="Only so many cases, drawn at random.")
@click.option("--trials", type=_trials, metavar="N|auto", help="Replaces the experiment's.")
@click.option("--concurrency", type=int, help="Replaces the experiment's.")
@click.option("--early-stop/--no-early-stop", default=None, help="Stop once the gate is settled.")
@click.option("--cache/--no-cache", default=None, help="Replay earlier answers, for development.")
@click.option("--dry-run", is_flag=True, help="Check everything, and count the calls to come.")
@click.option("--on-server", is_flag=True, help="Have the workers of STEELYARD_URL run it.")
@report_options
def command(
    file: Path,
    dry_run: bool,
    on_server: bool,
    as_json: bool,
    case_text: bool | None,
    markdown: Path | None,
    junit: Path | None,
    html: Path | None,
    **options: Any,
) -> None:
    """Run an experiment, and decide.

    A run on some of the cases is a smoke run, and cannot be a baseline.

    An experiment with variants is ranked, not gated: it exits 0, or 4 if a variant is INVALID.
    """
    given = {name: value for name, value in options.items() if value is not None}
    workspace = Workspace()
    if dry_run:
        if on_server:
            raise click.UsageError("Give --dry-run or --on-server, not both.")
        with output.stdout_kept_clean():
            forecast = workspace.dry_run(file, **given)
        output.print_json(forecast) if as_json else _print(forecast)
        return
    evaluate = workspace.on_server if on_server else workspace.evaluate
    deliver(
        lambda progress: evaluate(file, progress=progress, **given),
        as_json,
        case_text,
        markdown=markdown,
        junit=junit,
        html=html,
    )


def _print(forecast: Forecast) -> None:
    parts = {
        "Target": forecast.target,
        "Evaluators": forecast.evaluators,
        "Health tests": forecast.health,
        "Baseline, under changed evaluators": forecast.baseline,
        "Control outputs, and the baseline again on a drift": forecast.drift_check,
        "Re-runs of cases": forecast.confirmation,
    }
    shown = {name: calls for name, calls in parts.items() if calls.most} | {
        "In all": forecast.total
    }
    each = f"{len(forecast.variants):,} variants on " if forecast.variants else ""
    click.echo(f"A dry run of {each}{forecast.cases:,} cases: nothing was called or stored.")
    rows = ([name, f"{calls.least:,}", f"{calls.most:,}"] for name, calls in shown.items())
    output.print_table(("Paid calls", "At least", "At most"), rows)

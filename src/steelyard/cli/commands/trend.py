import click

from steelyard.analysis.wording import counted
from steelyard.cli import output
from steelyard.core.errors import BadInput, closest
from steelyard.reports import insights, terminal
from steelyard.reports.blocks import Room
from steelyard.service.insights.api import RUNS
from steelyard.service.runs.run import EXIT_CODES
from steelyard.workspace import Workspace


@click.command("trend")
@click.argument("experiment", required=False)
@click.option("--label", help="Only the runs with this label.")
@click.option("--slice", metavar="NAME", help="List this slice's figures, run by run.")
@click.option("--evaluator", metavar="NAME", help="List this evaluator's figures, run by run.")
@click.option("--limit", type=click.IntRange(1), default=RUNS, show_default=True, help="Runs.")
@click.option("--check", is_flag=True, help="Exit 3 if a drift alert is open.")
@output.json_option
def command(
    experiment: str | None,
    label: str | None,
    slice: str | None,
    evaluator: str | None,
    limit: int,
    check: bool,
    as_json: bool,
) -> None:
    """Show an experiment over its runs, with drift alerts. By default, that of the latest run.

    Unfinished, INVALID and smoke runs are left out. Cases pair by id and content, so new and
    changed ones are not watched until a run with them is approved. The slices, evaluators and
    tolerance are the baseline's. Scores are compared as they were given: if an evaluator changed,
    the alert says so.

    In JSON, an alert has an id that is the same in every later trend; kind (overall, slice or
    evaluator), name and measure; the run that raised it and its baseline; before, after, cases and
    p; changes, for what has another version; a message; and ended, the run that was back within the
    tolerance or was approved.
    """
    if slice is not None and evaluator is not None:
        raise click.UsageError("Give --slice or --evaluator, not both.")
    found = Workspace().insights.trend(experiment, label=label, limit=limit)
    for noun, name in (("slice", slice), ("evaluator", evaluator)):
        names = {one for point in found.points for one in getattr(point, f"{noun}s")}
        if name is not None and name not in names:
            raise BadInput(f'These runs have no {noun} "{name}". {closest(name, names)}')
    if as_json:
        output.print_json(found)
    else:
        about = [found.experiment, *filter(None, [label]), counted(len(found.points), "run")]
        page = insights.trend(found, Room(), slice, evaluator)
        output.print_text(terminal.render_page("Trend", about, *page, **output.style()))
    if check and any(alert.ended is None for alert in found.alerts):
        raise click.exceptions.Exit(EXIT_CODES["REVIEW"])

from pathlib import Path
from typing import Any

import click

from steelyard.analysis.wording import counted
from steelyard.cli import INVALID, output
from steelyard.cli.progress import progress_bar
from steelyard.reports import figures, terminal
from steelyard.reports.blocks import Block, Figures, Room, Section, Text, table
from steelyard.reports.outline import notes
from steelyard.reports.phrases import cut, points
from steelyard.service.judges.consistency import REPEATS, Steadiness
from steelyard.workspace import Workspace


@click.command("consistency")
@click.argument("experiment", type=click.Path(path_type=Path))
@click.option("--dataset", help="A file or a stored dataset, in place of the experiment's.")
@click.option("--trials", type=int, help="Outputs of a case. By default the experiment's, or 3.")
@click.option("--repeats", type=int, default=REPEATS, show_default=True, help="For each output.")
@click.option("--sample", type=int, help="Only so many cases, drawn at random.")
@click.option("--resume", is_flag=True, help="Go on with the latest measurement, if INVALID.")
@output.json_option
def command(experiment: Path, as_json: bool, **options: Any) -> None:
    """Measure how steady the evaluators are, and how steady the target is.

    Nothing comes from a cache, and no policy applies: it exits 0 unless the run is INVALID.

    It takes cases x trials calls of the target, and as many x repeats of each judge. It prints each
    evaluator's shares of the variance, and the 10 least steady cases. The run is stored as "NAME
    (consistency)" and is then the latest. Its evaluators have versions of their own, since their
    repeats differ.
    """
    workspace = Workspace()
    with output.stdout_kept_clean(for_good=click.get_current_context().obj) as stdout:
        with progress_bar() as progress:
            found = workspace.judges.consistency(experiment, progress=progress, **options)
        if as_json:
            output.print_json(found, stdout)
        else:
            output.print_text(_page(workspace, found, output.style(stdout)), stdout)
    raise click.exceptions.Exit(0 if found.valid else INVALID)


def _page(workspace: Workspace, found: Steadiness, style: dict[str, Any]) -> str:
    report, room = workspace.get(found.run).report, Room()
    sizes = ((found.cases.total, "case"), (found.trials, "trial"), (found.repeats, "repeat"))
    lead: list[Block] = [Text(reason, "void") for reason in found.reasons]
    lead += [
        Text(" x ".join(counted(*size) for size in sizes)),
        Figures(figures.steadiness(report)),
    ]
    cases = found.least_steady
    columns = {
        "Case": [Text(cut(case.id, room.text)) for case in cases],
        "Scores of its trials": [Text(" ".join(map(points, case.scores))) for case in cases],
        "Lowest confidence": [Text(points(case.confidence)) for case in cases],
    }
    sections = [
        figures.evaluators(report, room),
        Section("Least steady cases", [table(columns)] if cases else []),
        figures.spending(report, room),
        notes(report, room),
    ]
    title = "Steadiness" if found.valid else "INVALID"
    return terminal.render_page(
        title, [found.experiment, f"run {found.run}"], lead, sections, **style
    )

from pathlib import Path
from typing import Any

import click

from steelyard.cli.output import deliver, report_options
from steelyard.service.workspace import Workspace


@click.command("run")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--label", help="A name by which later runs can use this one as their baseline.")
@click.option("--baseline", metavar="RUN", help="An id, a label or a saved run to compare with.")
@click.option("--resume", is_flag=True, help="Go on with the latest run, if unfinished or INVALID.")
@click.option("--case", "cases", multiple=True, metavar="ID", help="Only this case. Repeatable.")
@click.option(
    "--slice", "slices", multiple=True, metavar="NAME", help="Only this slice. Repeatable."
)
@click.option("--limit", type=int, help="Only the first so many cases.")
@click.option("--sample", type=int, help="Only so many cases, drawn at random.")
@click.option("--trials", type=int, help="Replaces the experiment's.")
@click.option("--concurrency", type=int, help="Replaces the experiment's.")
@report_options
def command(
    file: Path,
    as_json: bool,
    markdown: Path | None,
    junit: Path | None,
    html: Path | None,
    **options: Any,
) -> None:
    """Run an experiment, and decide.

    A run on some of the cases is a smoke run, and cannot be a baseline.
    """
    given = {name: value for name, value in options.items() if value is not None}
    deliver(
        lambda progress: Workspace().evaluate(file, progress=progress, **given),
        as_json,
        markdown=markdown,
        junit=junit,
        html=html,
    )

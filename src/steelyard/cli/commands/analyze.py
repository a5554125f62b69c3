from pathlib import Path

import click

from steelyard.analysis.wording import counted
from steelyard.cli import INVALID, output
from steelyard.reports import insights, terminal
from steelyard.reports.blocks import Room
from steelyard.workspace import Workspace


@click.command("analyze")
@click.argument("run", default="latest")
@click.option("--buckets", type=click.Path(path_type=Path), help="A YAML file of your own buckets.")
@click.option("--by", metavar="FIELD", help="Also group the cases by slice or a metadata field.")
@click.option(
    "--model", help='Ask for root causes and fixes: openai:NAME, or "{name: NAME, base_url: URL}".'
)
@click.option("--analyst", metavar="SPEC", help='Ask a plugin instead: "{type: NAME, ...}".')
@output.json_option
def command(
    run: str,
    buckets: Path | None,
    by: str | None,
    model: str | None,
    analyst: str | None,
    as_json: bool,
) -> None:
    """Sort a run's cases into buckets, and cluster the low ones by cause.

    Exits 0 whatever it finds, and 4 if an explanation that was asked for is missing.

    A case goes to the first bucket that fits: Error or Pending (some evaluator, even an optional
    one, erred or has no verdict), your own, Poor or critical (a score under 6, or a critical case
    that failed), Below perfect (under 10, or failed) and Perfect. JSON calls those two Critical Low
    and Normal Low. Up to 50 buckets of your own may test min, below, outcome, critical, flaky,
    slice, failure and metadata.

    Each output that failed, or passed with less than 10, is in one of at most 30 clusters. It is
    put down to the evaluator of its primary finding, or to its lowest score. Exceptions are grouped
    by type and recurring message. Reasons that differ only in quotations, numbers or one word are
    grouped by their wording, and a variant that makes up 15% of them, over three cases or more, is
    set apart. Free text is grouped by shared words: rare words count most, and praise and words
    from the output least.

    A cluster's concentrations are slices and metadata values at 1.5 times their share of the run or
    more. Fisher's test holds the chance of any false one in a run to 5%. A field for --by may have
    200 values.

    With --model, each cluster and each group with low cases takes one call, with a reply of 2,000
    tokens unless max_tokens is set. Past 30 groups, none is made. Explanations are stored, and the
    same command asks again only for those that are missing.
    """
    asked = {
        "model": output.spec_option(model, "--model"),
        "analyst": output.spec_option(analyst, "--analyst"),
    }
    with output.stdout_kept_clean():
        found = Workspace().insights.analyze(run, buckets=buckets or (), by=by, **asked)
    if as_json:
        output.print_json(found)
    else:
        about = [f"run {found.run}", *([f"against {found.baseline}"] if found.baseline else [])]
        page = insights.analysis(found, Room())
        output.print_text(terminal.render_page("Analysis", about, *page, **output.style()))
    if failed := sum(part.error is not None for part in (*found.clusters, *found.groups)):
        said = f"Error: {counted(failed, 'explanation')} could not be had."
        click.echo(f"{said} The same command asks again for only what is missing.", err=True)
        raise click.exceptions.Exit(INVALID)

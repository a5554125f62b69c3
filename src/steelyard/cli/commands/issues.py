import click

from steelyard.cli import output
from steelyard.engine.attachments import SEVERITIES, RunIssue
from steelyard.service.workspace import Workspace


@click.command("issues")
@click.argument("run")
@click.option("--severity", type=click.Choice(SEVERITIES), multiple=True)
@click.option("--dimension", multiple=True)
@output.json_option
def command(run: str, severity: tuple[str, ...], dimension: tuple[str, ...], as_json: bool) -> None:
    """List the issues that a run's evaluators found, worst first."""
    issues = [
        issue
        for issue in Workspace().get(run).issues()
        if issue.severity in (severity or SEVERITIES)
        and (not dimension or issue.dimension in dimension)
    ]
    if as_json:
        output.print_json(issues)
    elif issues:
        output.print_table(("Severity", "Dimension", "Where", "Issue"), map(_row, issues))
    else:
        click.echo("No issues.", err=True)


def _row(issue: RunIssue) -> list[str]:
    places = [f"{one.file}:{one.line}" if one.line else one.file for one in issue.evidence]
    where = ", ".join(filter(None, places)) or issue.case
    return [issue.severity, issue.dimension, where, issue.title]

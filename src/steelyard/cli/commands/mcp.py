import os
from importlib.util import find_spec
from pathlib import Path

import click

from steelyard.core.errors import BadInput
from steelyard.workspace import Workspace


@click.command("mcp")
@click.option(
    "--dir",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="The project's folder, for a client that starts servers elsewhere.",
)
def command(folder: Path) -> None:
    """Serve a coding agent over MCP, on standard input and output.

    The agent can run experiments and read their results, here or on the server of STEELYARD_URL.
    It cannot approve a run, move a label, release by exception or read a holdout.

    Its tools are check_experiment, run_experiment, get_decision, list_regressions, get_case,
    compare_runs and list_runs. Answers are cut to fit a model's context, and each cut says so. A
    cancelled run stops, and keeps what it has.
    """
    if not find_spec("mcp"):
        raise BadInput('This needs an extra: install "steelyard[mcp]".')
    from steelyard.cli.mcp_server.server import build

    os.chdir(folder)
    build(Workspace(holdouts=False)).run()

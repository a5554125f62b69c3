import os
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import click


@click.command("demo")
@click.option("--port", default=8421, show_default=True, help="0 takes any free one.")
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="A new folder to keep it in. Otherwise it is deleted when the server stops.",
)
def command(port: int, folder: Path | None) -> None:
    """Run the shipped examples in a workspace of their own, and serve it.

    It works offline, and ignores every STEELYARD_ variable, so it cannot reach your own data. It
    calls no model and makes up no verdicts, so nothing is calibrated. The questions and times of
    its production traffic are simulated. The examples that need bubblewrap are skipped without it.
    """
    # These name the user's real database, file store, server and sign-on.
    for name in [name for name in os.environ if name.startswith("STEELYARD_")]:
        del os.environ[name]

    from steelyard.server.process import listen, serve
    from steelyard.service.setup.demo import fill

    listen("127.0.0.1", port).close()  # A port that is taken should fail before the work.
    with ExitStack() as held:
        where = folder or Path(held.enter_context(TemporaryDirectory(prefix="steelyard-demo-")))
        location = fill(where, click.echo).location
        click.echo(
            f"To serve it again later, run `steelyard serve` in {folder}."
            if folder
            else "Ctrl-C stops the demo, and deletes its workspace."
        )
        serve(location, "127.0.0.1", port, click.echo)

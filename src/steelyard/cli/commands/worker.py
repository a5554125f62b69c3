import signal
import threading

import click

from steelyard.store.database import Location

STOPS = (signal.SIGINT, signal.SIGTERM)


@click.command("worker")
@click.option(
    "--queue",
    "queues",
    multiple=True,
    type=click.Choice(["evaluation", "sandbox", "analysis"]),
    help="Take only this kind of work. Repeat it for several. By default, all.",
)
def command(queues: tuple[str, ...]) -> None:
    """Do the server's jobs, beside any other workers on the same PostgreSQL database.

    On Ctrl-C or SIGTERM it stores the calls in flight, and leaves the rest to the others.
    """
    from steelyard.jobs.worker import working
    from steelyard.server.observing import set_up_logs

    set_up_logs()
    told = threading.Event()
    with working(Location.find(), queues):
        for number in STOPS:
            signal.signal(number, lambda *_: told.set())
        click.echo(f"Working on {', '.join(queues) or 'every queue'}.")
        told.wait()
        for number in STOPS:  # a second one ends it at once
            signal.signal(number, signal.SIG_DFL)
        click.echo("Stopping, once the calls in flight are stored.")

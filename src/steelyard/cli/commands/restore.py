from pathlib import Path

import click

from steelyard.service.upkeep.backups import restore
from steelyard.store.db.database import Location


@click.command("restore")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def command(file: Path) -> None:
    """Fill an empty workspace, on either database, from a backup.

    It reads the whole file first, and refuses a damaged one, a newer format, and a destination with
    any row in it. Without the key of the stored secrets it keeps everything else, and lists what to
    enter again.
    """
    done = restore(Location.find(), file)
    click.echo("\n".join([f"Restored {done}.", *done.notes]))

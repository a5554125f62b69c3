import click
import msgspec

from steelyard.spec import schema


@click.command("schema")
@click.option("--built-in", is_flag=True, help="Leave out the plugins of other packages.")
def command(built_in: bool) -> None:
    """Print the JSON Schema of experiment files, for an editor."""
    found = msgspec.json.encode(schema.experiment(built_in=built_in))
    click.echo(msgspec.json.format(found, indent=1))

import click
from click.shell_completion import get_completion_class

from steelyard.cli import COMPLETING, steelyard


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print the script that completes commands and options in a shell.

    In ~/.bashrc or ~/.zshrc: eval "$(steelyard completion bash)", with that shell's name. In fish:
    steelyard completion fish | source
    """
    completion = get_completion_class(shell)
    assert completion
    click.echo(completion(steelyard, {}, "steelyard", COMPLETING).source())

import sys
from collections.abc import Callable
from typing import Any

import click

from steelyard.cli.output import json_option
from steelyard.cli.tables import print_rows, show
from steelyard.cli.team import every, team
from steelyard.core.connections import KINDS, Connection
from steelyard.core.errors import BadInput
from steelyard.service.connections.api import ConnectionChange, NewConnection, Saved

_SETTINGS = [
    click.option("--address", metavar="URL", help="For a model, by default its provider's own."),
    click.option("--provider", metavar="NAME", help="A model's provider. By default openai."),
    click.option("--api", type=click.Choice(["chat", "responses"]), help="By default as needed."),
    click.option("--model", metavar="NAME", help="The model's name, as its server knows it."),
    click.option(
        "--other-models/--one-model", default=None, help="Whether editors may name other models."
    ),
    click.option(
        "--key/--no-key", default=None, help="Read a key from a prompt or standard input."
    ),
    click.option("--key-header", metavar="NAME", help="For an application that takes no bearer."),
    click.option(
        "--header",
        "headers",
        multiple=True,
        metavar="NAME",
        help="Read its value in the same way, on the line after the key. Repeatable.",
    ),
    click.option(
        "--price", type=(float, float), metavar="IN OUT", help="US dollars per million tokens."
    ),
    click.option("--project", "projects", multiple=True, help="Only for this one. Repeatable."),
    click.option("--test/--no-test", default=True, help="Save it only if a request succeeds."),
    json_option,
]


def _settings(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SETTINGS):
        function = option(function)
    return function


@click.group("connection")
def command() -> None:
    """Store the addresses and keys of models and applications, for editors to name."""


@command.command()
@click.argument("name")
@click.option("--kind", type=click.Choice(list(KINDS)), default="model", show_default=True)
@_settings
def add(name: str, as_json: bool, **options: Any) -> None:
    """Test a connection, and save it. Its key is encrypted, and never shown again.

    The kind model serves wherever a chat model is named, embedding serves the evaluator similar,
    and http the http and agent targets and the http and callback evaluators. With no key, a
    provider's own address gets the server's usual key or cloud login. An application fails the test
    with no connection, a 401, a 403 or a 5xx.

    Beside a model's connection, an experiment cannot set base_url, provider, api_key_env or
    headers, nor options that make a gateway call another address or model, such as api_base and
    models. Beside an application's, it cannot set Host, Range, Forwarded, or the X-Forwarded-,
    X-Original-, X-Rewrite- and X-Envoy- headers. A header is taken for a secret if its name says
    so, or if its value looks random.
    """
    show(team().connections.add(NewConnection(name=name, **_given(options))), as_json, _print_saved)


@command.command()
@click.argument("name")
@_settings
def edit(name: str, as_json: bool, **options: Any) -> None:
    """Change what is given, and keep the rest. A new address needs the key again."""
    connections = team().connections
    connections.get(name)  # before a key is asked for
    show(connections.change(name, ConnectionChange(**_given(options))), as_json, _print_saved)


@command.command()
@click.argument("name")
def test(name: str) -> None:
    """Send one short question to a model, or a GET to an application."""
    tested = team().connections.test(name)
    if tested.state == "fails":
        raise BadInput(f"{name} does not work: {tested.note}")
    click.echo(f"{name} works: {tested.note}.")


@command.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a connection. Experiments that name it are refused from now on."""
    team().connections.remove(name)
    click.echo(f"Removed the connection {name}.")


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the connections."""
    show(every(team().connections.find), as_json, _print)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """No secret is an argument, which the shell's history and the process list would show."""
    given = {name: value for name, value in options.items() if value not in (None, ())}
    if "key" in given:
        given["key"] = _secret("Key") if given["key"] else ""
    if "headers" in given:
        if any(":" in name for name in given["headers"]):
            raise BadInput("--header takes only a name. Its value is read like the key.")
        given["headers"] = {name: _secret(name) for name in given["headers"]}
    if "price" in given:
        given["price"] = dict(zip(("input", "output"), given["price"], strict=True))
    if "projects" in given:
        given["projects"] = list(given["projects"])
    return given


def _secret(name: str) -> str:
    if sys.stdin.isatty():
        return str(click.prompt(name, hide_input=True, err=True))
    if not (line := sys.stdin.readline().strip()):
        raise BadInput(f"{name}: standard input has no line for it.")
    return line


def _print_saved(saved: Saved) -> None:
    tested = f", and {saved.test.note}" if saved.test else " without a test"
    click.echo(f"Saved {saved.connection.name}{tested}.")


def _print(connections: list[Connection]) -> None:
    rows = (
        (
            one.name,
            one.model or "HTTP application",
            one.address,
            one.problem or ("stored" if one.has_key else "none"),
            ", ".join(one.projects) or "all",
        )
        for one in connections
    )
    none = "No connections. Add one with `steelyard connection add NAME --model MODEL --key`."
    print_rows(("Connection", "For", "Address", "Key", "Projects"), rows, none)

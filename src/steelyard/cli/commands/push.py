from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from steelyard.cli.output import json_option
from steelyard.cli.tables import print_rows, show
from steelyard.core.errors import BadInput
from steelyard.core.news import Topic
from steelyard.reports.phrases import when
from steelyard.spec.origin import Origin
from steelyard.store.pushes import Channel, Delivery
from steelyard.workspace import Workspace

_ONE_SENDER = "Give one of --webhook, --email and --sender. --secret and --format are a webhook's."

_SETTINGS = [
    click.option("--webhook", metavar="URL", help="The address, or '${env:NAME}' for it."),
    click.option("--secret", help="Signs the webhook's requests. Best given as '${env:NAME}'."),
    click.option(
        "--format", metavar="NAME", help="slack, teams, feishu or dingtalk. By default by the URL."
    ),
    click.option("--email", multiple=True, metavar="ADDRESS", help="Repeatable."),
    click.option(
        "--sender", type=click.Path(path_type=Path), help="A YAML file of another sender."
    ),
    click.option(
        "--on",
        type=click.Choice(get_args(Topic)),
        multiple=True,
        help="Repeatable. At first, all but PASS.",
    ),
    click.option("--experiment", "experiments", multiple=True, help="Only this one's. Repeatable."),
    click.option(
        "--details/--no-details", default=None, help="Add reasons and titles that can quote a case."
    ),
    json_option,
]


def _settings(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SETTINGS):
        function = option(function)
    return function


@click.group("push")
def command() -> None:
    """Send news of runs to a webhook or by e-mail."""


@command.command()
@click.argument("name")
@_settings
def add(name: str, as_json: bool, **options: Any) -> None:
    """Add a channel. It gets only what happens from now on.

    The format slack, also used for unknown URLs, posts text and steelyard (id, topic, project,
    title, lines, url, experiment, run and created), signed as Standard Webhooks are. teams posts an
    Adaptive Card to a Workflows webhook or an older connector. feishu (also for Lark) and dingtalk
    take the bot's signing secret. For a bot that asks for a keyword, use Steelyard, which every
    message holds.

    A 200 that holds the service's error counts as a failure. Workflows answers before it posts, so
    only its own history shows a later failure. If a mail server takes some addresses and refuses
    others, the message counts as sent, and the log names those refused. A worker that dies just
    after sending will send again, with the same webhook-id or Message-ID.
    """
    if not (options["webhook"] or options["email"] or options["sender"]):
        raise BadInput(_ONE_SENDER)
    show(Workspace().pushes.add(name, **_given(**options)), as_json, lambda one: _print([one]))


@command.command()
@click.argument("name")
@click.option("--all-experiments", is_flag=True, help="Stop leaving any experiment out.")
@_settings
def edit(name: str, all_experiments: bool, as_json: bool, **options: Any) -> None:
    """Change what is given, and keep the rest. An empty --secret or --format removes it."""
    given = _given(**options)
    if all_experiments:
        given["experiments"] = []
    show(Workspace().pushes.change(name, **given), as_json, lambda one: _print([one]))


def _given(
    webhook: str | None,
    secret: str | None,
    format: str | None,
    email: tuple[str, ...],
    sender: Path | None,
    **filters: Any,
) -> dict[str, Any]:
    typed = {"url": webhook, "secret": secret, "format": format}
    hook = {key: value or None for key, value in typed.items() if value is not None}
    if sum(map(bool, (hook, email, sender))) > 1:
        raise BadInput(_ONE_SENDER)
    given = {key: value for key, value in filters.items() if value not in (None, ())}
    if sender:
        given["sender"] = Origin.read(sender)[0]
    elif email or hook:
        given["sender"] = {"type": "email", "to": email} if email else {"type": "webhook", **hook}
    return given


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the channels."""
    show(Workspace().pushes.find(), as_json, _print)


@command.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a channel, and what waits for it."""
    click.echo(f"Removed the channel {Workspace().pushes.remove(name).name}.")


@command.command()
@click.argument("name")
def test(name: str) -> None:
    """Send a test now."""
    _report(Workspace().pushes.test(name))


@command.command()
@click.option("--channel", metavar="NAME")
@click.option("--limit", type=int, default=50, show_default=True)
@json_option
def log(channel: str | None, limit: int, as_json: bool) -> None:
    """List the deliveries, newest first."""
    show(Workspace().pushes.deliveries(channel, limit=limit), as_json, _print_deliveries)


@command.command()
@click.argument("id", type=int)
def retry(id: int) -> None:
    """Try a delivery that has not arrived once more."""
    _report(Workspace().pushes.retry(id))


@command.command()
def deliver() -> None:
    """Send what is due. A server does so by itself; without one, run this after a run."""
    click.echo(f"Sent {Workspace().pushes.deliver():,}.")


def _report(delivery: Delivery) -> None:
    if delivery.error:
        raise BadInput(f"It did not reach {delivery.channel}: {delivery.error}")
    click.echo(f"Sent to {delivery.channel}.")


def _print(channels: list[Channel]) -> None:
    rows = (
        (one.name, one.destination, " ".join(one.on), ", ".join(one.experiments) or "all")
        for one in channels
    )
    none = "No channels. Add one with `steelyard push add NAME --webhook URL`."
    print_rows(("Channel", "To", "On", "Experiments"), rows, none)
    for one in channels:
        if one.problem:
            click.echo(f"{one.name}: {one.problem}")


def _print_deliveries(deliveries: list[Delivery]) -> None:
    rows = (
        (str(one.id), when(one.news.created), one.channel, one.news.title, one.state, one.error)
        for one in deliveries
    )
    headers = ("Id", "Made (UTC)", "Channel", "News", "State", "Last error")
    print_rows(headers, rows, "Nothing has been pushed yet.")

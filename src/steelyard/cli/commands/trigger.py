import os
from pathlib import Path
from typing import Any, get_args

import click

from steelyard.cli import output
from steelyard.cli.datasets import together
from steelyard.cli.output import json_option
from steelyard.cli.tables import print_notes, print_rows, show
from steelyard.core.errors import BadInput
from steelyard.reports.phrases import when
from steelyard.spec.origin import Origin
from steelyard.store.triggers import Firing, Scheme, Trigger
from steelyard.workspace import Workspace

replace_option = click.option("--replace", is_flag=True, help="Replace a trigger of this name.")
clock_options = together(
    click.option("--cron", required=True, help='Minute, hour, day, month, weekday: "30 2 * * *".'),
    click.option("--timezone", default="UTC", show_default=True, help="Such as Europe/Berlin."),
)
run_options = together(
    click.argument("name"),
    click.argument("experiment"),
    click.option(
        "--kind",
        type=click.Choice(["experiment", "template", "file"]),
        default="experiment",
        help="What EXPERIMENT names. A file is one in the repository.",
    ),
    click.option(
        "--with",
        "arguments",
        type=click.Path(path_type=Path),
        callback=lambda _, __, path: Origin.read(path)[0] if path else {},
        help="A YAML file of keys, such as a template's open parts.",
    ),
    click.option("--label", help="Of its runs. By default NAME."),
    click.option(
        "--baseline",
        metavar="RUN",
        help="By default the approved one. Its own label means its last run that did not regress.",
    ),
    replace_option,
    json_option,
)


@click.group("trigger")
def command() -> None:
    """Start runs by the clock, on a commit or on a release. A server or a worker must be up."""


@command.command()
@run_options
def add(name: str, experiment: str, as_json: bool, **options: Any) -> None:
    """Keep a stored experiment with its label and baseline, to be fired by hand."""
    _show(Workspace().triggers.add(name, experiment, **options), as_json)


@command.command()
@run_options
@clock_options
def schedule(name: str, experiment: str, as_json: bool, **options: Any) -> None:
    """Run a stored experiment or template by the clock.

    --cron is minute, hour, day, month and weekday, or @hourly, @daily, @weekly or @monthly. A
    server admin may put seconds first. A time that the clocks skip fires when they resume. One that
    they pass twice fires the first time, or in both hours with * as the hour. A paused schedule
    does not make up for what it missed.
    """
    _show(Workspace().triggers.schedule(name, experiment, **options), as_json)


@command.command()
@run_options
@click.option("--repository", required=True, help="A git URL, or a repository's folder.")
@click.option("--ref", help="The branch. By default the repository's own.")
@click.option("--path", "paths", multiple=True, help="Watch only this; !PATH leaves it out.")
@click.option("--cron", default="* * * * *", show_default=True, help="When to poll.")
def watch(name: str, experiment: str, as_json: bool, **options: Any) -> None:
    """Run now, and whenever a watched file changes or a domain is newly registered.

    Several commits between two polls make one firing. A repository that cannot be reached makes one
    failed firing until it is back. Paths start from the repository's top: a folder stands for all
    that is in it, * goes past slashes, and the last pattern that matches decides. A new domain
    fires it whatever the paths say, if the knowledge base's manifest is in that repository or in
    the experiment.

    Where the experiment names the repository with no ref or the watched one, the run gets the
    commit that fired it, as experiment.library.commit. For an editor's trigger, the refs must be
    the same. With --kind file, the commit is unpacked in the workspace's cache folder, which all
    workers must share. It goes once it has been unused for a week and is not among the last 20
    used; a re-grade must then name an experiment.

    An editor may watch an allowed http(s) address, with no login and no redirect. The machine's git
    settings do not apply to it, so name a private authority in GIT_SSL_CAINFO. A server admin may
    also name a folder, an ssh URL, or a login as https://${env:GIT_TOKEN}@host/team/docs.git.
    """
    _show(Workspace().triggers.watch(name, experiment, **options), as_json)


@command.command()
@run_options
@click.option("--scheme", type=click.Choice(get_args(Scheme)), default="standard")
@click.option("--secret-env", metavar="VARIABLE", help="Holds the secret. By default one is made.")
@click.option("--repository", help="Test the commit of the release's tag, in this repository.")
def webhook(
    name: str, experiment: str, secret_env: str | None, as_json: bool, **options: Any
) -> None:
    """Run for each release that a signed request tells of."""
    secret = secret_env and os.environ.get(secret_env, "").strip()
    if secret_env and not secret:
        raise BadInput("--secret-env must name an environment variable that is set.")
    hook = Workspace().triggers.webhook(name, experiment, secret=secret, **options)
    told = f"URL: {hook.trigger.url}" + f"\nSecret, shown this once: {hook.secret}" * (not secret)
    show(hook, as_json, lambda _: output.print_text(told))


@command.command()
@click.argument("name")
@click.argument("dataset")
@clock_options
@replace_option
@json_option
def sync(name: str, dataset: str, as_json: bool, **options: Any) -> None:
    """Import a dataset again from its saved source, by the clock."""
    _show(Workspace().triggers.sync(name, dataset, **options), as_json)


@command.command("catch-up")
@click.argument("name")
@click.option("--golden", help="Only this golden set's.")
@clock_options
@replace_option
@json_option
def catch_up(name: str, as_json: bool, **options: Any) -> None:
    """Score the candidates that have no score, by the clock."""
    _show(Workspace().triggers.catch_up(name, **options), as_json)


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the triggers, with their next and last firing."""
    show(Workspace().triggers.find(), as_json, _print)


@command.command()
@click.argument("name")
@click.option("--limit", type=int, default=50, show_default=True)
@json_option
def history(name: str, limit: int, as_json: bool) -> None:
    """List a trigger's firings, newest first."""
    show(Workspace().triggers.history(name, limit=limit), as_json, _print_firings)


@command.command()
@click.argument("name")
@json_option
def fire(name: str, as_json: bool) -> None:
    """Fire a trigger now. This does not wait for the run."""
    firing = Workspace().triggers.fire(name)
    if firing.state == "failed":
        raise BadInput(f"The trigger {name} could not start. {firing.error}")
    show(firing, as_json, lambda one: _print_firings([one]))


@command.command()
@click.argument("name")
def pause(name: str) -> None:
    """Stop a trigger from firing."""
    _print([Workspace().triggers.pause(name)])


@command.command()
@click.argument("name")
def resume(name: str) -> None:
    """Let a trigger fire again."""
    _print([Workspace().triggers.resume(name)])


@command.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a trigger and its history. Its runs stay."""
    click.echo(f"Removed the trigger {Workspace().triggers.remove(name).name}.")


def _show(trigger: Trigger, as_json: bool) -> None:
    show(trigger, as_json, lambda one: _print([one]))


def _print(triggers: list[Trigger]) -> None:
    rows = (
        (
            one.name,
            f"{one.cron} {one.timezone}" if one.type == "schedule" else one.type,
            f"{one.does.replace('_', '-')} {one.subject}",
            "paused" if one.paused else one.next and when(one.next),
            one.last and f"{when(one.last.created)} {one.last.decision or one.last.state}",
        )
        for one in triggers
    )
    none = "No triggers. Make one with `steelyard trigger schedule NAME EXPERIMENT --cron ...`."
    print_rows(("Trigger", "When", "What", "Next (UTC)", "Last (UTC)"), rows, none)
    for one in triggers:
        if one.problem:
            click.echo(f"{one.name}: {one.problem}")
    print_notes([f"{one.name} cannot fire: {one.problem}" for one in triggers if one.problem])


def _print_firings(firings: list[Firing]) -> None:
    rows = (
        (
            when(one.created),
            one.cause,
            one.decision or one.state,
            one.run,
            one.error or " ".join(filter(None, (one.release, (one.commit or "")[:12], one.about))),
        )
        for one in firings
    )
    print_rows(("Fired (UTC)", "Cause", "Result", "Run", "About"), rows, "It has not fired yet.")

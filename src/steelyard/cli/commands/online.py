from pathlib import Path
from typing import Any, get_args

import click
import msgspec

from steelyard.analysis.stats.intervals import Estimate
from steelyard.cli.datasets import together
from steelyard.cli.output import json_option, print_json
from steelyard.cli.tables import glance, print_notes, print_rows, show
from steelyard.reports import phrases
from steelyard.reports.phrases import when
from steelyard.service.online.drift import InputDrift
from steelyard.service.online.metrics import Production, Quality, Share
from steelyard.service.online.traces import TraceHead, Validation
from steelyard.spec.origin import Origin
from steelyard.store.online.rules import OnlineRule
from steelyard.store.online.windows import Only
from steelyard.workspace import Workspace

last_option = click.option("--last", default="24h", help="As in 30m, 24h or 7d.", show_default=True)
window_options = together(
    last_option,
    click.option("--until", type=click.DateTime(), help="Its end, in UTC. By default now."),
    json_option,
)
rule_option = click.option("--rule", help="Only the traces that fit this rule.")


@click.group("online")
def command() -> None:
    """Score traces from production."""


@command.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--name", help="By default the file's, without its ending.")
@json_option
def save(file: Path, name: str | None, as_json: bool) -> None:
    """Add or replace a rule, from a YAML file."""
    online, name = Workspace().online, name or file.stem
    old = next((one for one in online.rules() if one.name == name), None)
    rule = online.save_rule(name, file)
    if old and old.spec != rule.spec:
        said = f"Replaced the rule that {old.by} saved at {when(old.created)} UTC, which was:"
        click.echo(f"{said}\n{msgspec.json.encode(old.spec).decode()}", err=True)
    show(rule, as_json, lambda one: _print_rules([one]))


@command.command()
@json_option
def rules(as_json: bool) -> None:
    """List the rules."""
    show(Workspace().online.rules(), as_json, _print_rules)


@command.command()
@click.argument("rule")
def remove(rule: str) -> None:
    """Remove a rule, its verdicts, and the texts that it alone kept."""
    click.echo(f"Removed the rule {Workspace().online.remove_rule(rule).name}.")


@command.command()
@click.argument("file", type=click.Path(path_type=Path), required=False)
def settings(file: Path | None) -> None:
    """Print the settings as JSON, after changing those that a YAML file names.

    Traces older than days (30), or beyond most_traces (500,000), are removed with their feedback. A
    trace is complete after quiet (10) seconds without a new span, or patience (120) if it lacks its
    root or a parent. backlog (20,000) traces may wait to be completed or scored. prices is {MODEL:
    {input: 2.5, output: 10, cached: 1.25}}, in dollars for a million tokens.
    """
    online = Workspace().online
    print_json(online.set_settings(Origin.read(file)[0]) if file else online.settings())


@command.command()
@rule_option
@window_options
def summary(as_json: bool, **window: Any) -> None:
    """Show quality, latency, cost, errors and feedback."""
    show(Workspace().online.summary(**window), as_json, _print_summary)


@command.command()
@rule_option
@click.option("--only", type=click.Choice(get_args(Only)))
@click.option("--offset", default=0)
@click.option("--limit", default=50, show_default=True)
@window_options
def traces(as_json: bool, **asked: Any) -> None:
    """List traces, newest first."""
    show(Workspace().online.traces(**asked), as_json, _print_traces)


@command.command()
@click.argument("id")
def trace(id: str) -> None:
    """Print all that is kept of a trace, as JSON."""
    print_json(Workspace().online.trace(id))


@command.command()
@click.argument("rule")
@click.option("--dataset", help="By default the rule's.")
@window_options
def drift(rule: str, as_json: bool, **asked: Any) -> None:
    """Say whether production asks other things than an offline dataset.

    It compares up to 500 sampled questions with up to 500 of the dataset's, and needs 20 on each
    side. Two permutation tests, of words and of length, together raise a false alarm in at most 1%
    of comparisons. It sees wording and not meaning, and a question that many users repeat counts
    each time.
    """
    show(Workspace().online.drift(rule, **asked), as_json, _print_drift)


@command.command()
@click.argument("id")
@click.option("--golden", required=True, help="The golden set to recommend it for.")
@click.option("--expected", required=True, help="The right answer.")
@click.option("--input", help="In place of the trace's own.")
@click.option("--note", default="")
@click.option("--scenario", help="Makes the golden set, if it does not exist.")
@json_option
def validate(id: str, golden: str, expected: str, as_json: bool, **more: Any) -> None:
    """Confirm that a trace is a failure, and recommend it for a golden set."""
    show(Workspace().online.validate(id, golden, expected, **more), as_json, _print_validation)


@command.command()
@click.argument("rule")
@last_option
def retry(rule: str, last: str) -> None:
    """Have the traces scored again that a fault or the cap left unscored."""
    click.echo(f"Waiting to be scored again: {Workspace().online.retry(rule, last=last):,}.")


def _print_rules(found: list[OnlineRule]) -> None:
    rows = (
        (one.name, spec.service or "any", phrases.rate(spec.sample), spec.calls_per_day, one.by)
        for one in found
        for spec in [one.spec]
    )
    none = "There are no rules. Add one with `steelyard online save FILE`."
    print_rows(("Rule", "Service", "Sample", "Calls a day", "By"), rows, none)
    print_notes([f"{one.name} scores nothing: {one.problem}" for one in found if one.problem])


def _estimate(estimate: Estimate | None, top: int) -> str:
    span = f" ({phrases.interval(estimate, top).text})" if estimate else ""
    return phrases.mean(estimate, top) + span


def _quality(name: str, one: Quality) -> tuple[str, ...]:
    counted = phrases.out_of(one.scored, one.total)
    return name, counted, _estimate(one.pass_rate, 1), _estimate(one.score, 10)


def _share(share: Share) -> str:
    counted = phrases.out_of(share.count, share.of)
    return f"{counted}, {_estimate(share.rate, 1)}" if share.rate else "none"


def _print_summary(found: Production) -> None:
    click.echo(f"Production, {when(found.start)} to {when(found.end)} UTC: {found.traces:,} traces")
    rows = []
    for rule in found.rules:
        rows.append(_quality(rule.rule, rule.quality))
        rows += [_quality(f"{rule.rule} / {name}", one) for name, one in rule.evaluators.items()]
    print_rows(("Rule", "Scored", "Pass rate", "Score"), rows, "There are no rules.")
    if found.latency_median is not None and found.latency_p95 is not None:
        median, slow = phrases.seconds(found.latency_median), phrases.seconds(found.latency_p95)
        tokens = f"{found.input_tokens or 0:,} in, {found.output_tokens or 0:,} out"
        figures = {
            "Latency": f"median {median}, p95 {slow}",
            "Tokens": f"{tokens}, of {found.metered:,} traces" if found.metered else "unknown",
            "Cost": phrases.dollars(found.cost)
            + f", of {found.priced:,} traces" * (found.priced > 0),
            "Failed requests": _share(found.failed),
            "Tool errors": _share(found.tool_errors),
            "Retrieval errors": _share(found.retrieval_errors),
            "Bad feedback": _share(found.disliked),
        }
        print_rows(("Measure", "Value"), figures.items())
    for gap in found.gaps:
        click.echo(f"{gap.reason.removesuffix('.')} ({gap.count:,}). {gap.fix}".strip())


def _print_traces(found: list[TraceHead]) -> None:
    rows = (
        (
            one.id,
            when(one.started),
            ", ".join(f"{verdict.rule}: {verdict.outcome}" for verdict in one.verdicts),
            glance(one.question),
        )
        for one in found
    )
    print_rows(("Trace", "When (UTC)", "Verdicts", "Question"), rows, "No trace fits.")


def _print_drift(found: InputDrift) -> None:
    sides = f"{found.traces:,} traces against {found.cases:,} cases of {found.dataset}"
    if not (shift := found.shift):
        return click.echo(f"Too few to tell: {sides}. Each side needs {found.least}.")
    verdict = "Drift" if shift.drifted else "No drift is shown"
    click.echo(
        f"{verdict}: {sides}. Wording p = {shift.wording_p:g}, length p = {shift.length_p:g}."
    )
    words = [*shift.risen, *shift.fallen] if shift.drifted else []
    if rows := [(w.word, phrases.rate(w.offline), phrases.rate(w.online)) for w in words]:
        print_rows(("Word", "Offline", "Production"), rows)
    return None


def _print_validation(made: Validation) -> None:
    why = f": {made.reason}" if made.reason else ""
    click.echo(f"It is candidate {made.candidate} for {made.golden}, {made.status}{why}.")

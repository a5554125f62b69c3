from datetime import datetime
from pathlib import Path
from typing import Any

import click
from msgspec.structs import astuple

from steelyard.analysis.duplicates import SIMILARITY
from steelyard.analysis.wording import counted
from steelyard.cli import INVALID, output
from steelyard.cli import datasets as shared
from steelyard.cli.output import json_option
from steelyard.cli.progress import progress_bar
from steelyard.cli.tables import glance, print_notes, print_rows, show
from steelyard.core.generation import WRITTEN_BY
from steelyard.service.datasets.answers import COLUMN
from steelyard.service.datasets.candidates import STATUSES, Received, Scoring
from steelyard.store.datasets.candidates import Candidate, Day
from steelyard.workspace import Workspace

_evaluators = click.option(
    "--evaluators", type=shared.FILE, help="A YAML file with `evaluators`, such as an experiment."
)
_min_score = click.option("--min-score", type=click.FloatRange(0, 10))


@click.group("candidate")
def command() -> None:
    """Recommend cases for a golden set, score them, and accept or reject them."""


@command.command()
@click.argument("golden")
@click.argument("file", required=False)
@shared.offer_options
@_evaluators
@click.option(
    "--similarity",
    type=float,
    default=SIMILARITY,
    show_default=True,
    help="From which two questions are duplicates.",
)
@shared.source_options
@json_option
def recommend(golden: str, as_json: bool, **options: Any) -> None:
    """Take a batch from a file, a dataset or a run, and cleanse it.

    Exits 4 if the evaluators leave some unscored.

    Text is put in Unicode NFC, with plain newlines and no outer white space, and a column output
    becomes golden. A case that does not fit the set's schema, or has an empty input, is invalid.
    One whose input and context equal or resemble those of a golden case or a pending or earlier
    candidate is a duplicate, which can still be accepted.

    Similarity is the share of character 4-grams that two inputs have in common, times that of their
    contexts, without keys and system messages. It sees spelling and not meaning, so raise
    --similarity for long prompts from one template. The search sorts MinHash signatures in memory
    and can miss a pair; each match is checked on the texts.

    The evaluators judge a candidate's golden output, or else its expected answer, or else its
    input. Each batch is scored by a run of its own, which "latest" skips, by default with the
    evaluators that last scored its set. Their file may also have concurrency, timeout, retries,
    calls_per_minute, budget, secrets and taxonomy.
    """
    names = ("dataset", "run", "cases", "scenario", "evaluators", "similarity")
    own = {name: options.pop(name) for name in (*names, "expected", "approve_failed")}
    source = shared.source_of(**options)
    with output.stdout_kept_clean(), progress_bar() as progress, shared.in_command_words():
        received = Workspace().candidates.recommend(golden, source, progress=progress, **own)
    show(received, as_json, _print_received)
    if received.scoring and received.scoring.unscored:
        raise click.exceptions.Exit(INVALID)


@command.command()
@click.argument("golden", required=False)
@_evaluators
@json_option
def score(golden: str | None, evaluators: Path | None, as_json: bool) -> None:
    """Catch up: score the pending candidates that have no score. Exits 4 if some are left."""
    with output.stdout_kept_clean(), progress_bar() as progress:
        done = Workspace().candidates.catch_up(golden, evaluators=evaluators, progress=progress)
    show(done, as_json, _print_scorings)
    if any(one.unscored for one in done):
        raise click.exceptions.Exit(INVALID)


@command.command()
@click.argument("golden", required=False)
@json_option
def days(golden: str | None, as_json: bool) -> None:
    """Count the candidates by the day on which they arrived."""
    found = Workspace().candidates.days(golden)
    headers = [name.capitalize() for name in Day.__struct_fields__]
    show(found, as_json, lambda _: print_rows(headers, map(astuple, found), "No candidates."))


@command.command("list")
@click.argument("golden", required=False)
@click.option("--day", type=click.DateTime(["%Y-%m-%d"]), help="Of arrival, in UTC.")
@click.option("--batch", type=click.IntRange(1, 2**62))
@click.option("--status", type=click.Choice(STATUSES))
@_min_score
@click.option("--limit", type=click.IntRange(1))
@json_option
def list_(golden: str | None, day: datetime | None, as_json: bool, **filters: Any) -> None:
    """List candidates."""
    found = Workspace().candidates.find(golden, day=day, **filters)
    headers = ("Candidate", "Day", "Status", "Score", "Input", "Answer", "Why")
    show(found, as_json, lambda _: print_rows(headers, map(_row, found), "No candidates."))


@command.command()
@click.argument("ids", nargs=-1, type=int)
@click.option("--batch", type=click.IntRange(1, 2**62), help="Every pending candidate of it.")
@_min_score
@shared.note_option
@click.option("--approve-failed", is_flag=True, help="Also outputs that failed their scoring.")
@json_option
def accept(
    ids: tuple[int, ...], batch: int | None, min_score: float | None, as_json: bool, **options: Any
) -> None:
    """Write candidates to their golden set, as one new version."""
    candidates = Workspace().candidates
    if batch is not None:
        found = candidates.find(batch=batch, status="pending", min_score=min_score)
        ids += tuple(one.id for one in found)
    elif min_score is not None:
        raise click.UsageError("--min-score chooses among the candidates of --batch.")
    show(candidates.accept(ids, **options), as_json, shared.print_stored)


@command.command()
@click.argument("ids", nargs=-1, type=int, required=True)
@click.option("--reason", required=True)
def reject(ids: tuple[int, ...], reason: str) -> None:
    """Reject candidates. One that comes again unchanged is a duplicate."""
    click.echo(f"Rejected {counted(Workspace().candidates.reject(ids, reason), 'candidate')}.")


def _row(one: Candidate) -> tuple[Any, ...]:
    why = (one.review and one.review.reason) or one.reason or (one.rating and one.rating.reason)
    if not why and (model := one.case.metadata.get(WRITTEN_BY)):
        why = f"written by the model {model}"
    points = None if one.score is None else f"{one.score:.2f}"
    answer = one.case.metadata.get(COLUMN, one.case.expected)
    return str(one.id), one.day, one.status, points, *map(glance, (one.case.input, answer, why))


def _print_received(received: Received) -> None:
    shared.print_received(received)
    if received.scoring:
        _print_scorings([received.scoring])
    print_notes(received.notes)


def _print_scorings(done: list[Scoring]) -> None:
    for one in done:
        said = f"Batch {one.batch}: {one.scored:,} scored, {one.unscored:,} unscored. {one.problem}"
        output.print_text(said.rstrip())
    if not done:
        click.echo("Every pending candidate has a score.")

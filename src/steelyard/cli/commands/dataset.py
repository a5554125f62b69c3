from pathlib import Path
from typing import Any, get_args

import click
import msgspec

from steelyard.analysis.gate.coverage import Coverage
from steelyard.analysis.wording import counted, listed
from steelyard.cli import INVALID, output
from steelyard.cli import datasets as shared
from steelyard.cli.datasets import FILE, note_option, print_stored
from steelyard.cli.output import json_option
from steelyard.cli.progress import progress_bar
from steelyard.cli.tables import print_notes, print_rows, show
from steelyard.core.values import as_text, excerpt
from steelyard.reports.phrases import dollars, when
from steelyard.service.datasets.api import About, History, Preview
from steelyard.service.datasets.generation import SIZE, Generated
from steelyard.service.datasets.versions import Diff
from steelyard.store.datasets.datasets import Purpose, Use
from steelyard.workspace import Workspace

MOST_ROWS = 100


@click.group("dataset")
def command() -> None:
    """Store, version and export cases. DATASET is NAME, or NAME@3."""


_settings = shared.together(
    click.option("--owner", help="By default, whoever first imports it."),
    click.option("--purpose", type=click.Choice(get_args(Purpose))),
    click.option("--use", type=click.Choice(get_args(Use))),
    click.option("--reader", "readers", multiple=True, help="Who may see a holdout."),
)


def _changes(options: dict[str, Any]) -> dict[str, Any]:
    given = {key: options.pop(key, None) for key in ("owner", "purpose", "use", "readers")}
    return {key: value for key, value in given.items() if value not in (None, ())}


@command.command("import")
@click.argument("file", required=False)
@click.option("--name", help="The dataset. An existing one gets a new version.")
@click.option("--preview", is_flag=True, help="Check and show the cases, and store nothing.")
@shared.source_options
@note_option
@_settings
@json_option
def import_(name: str | None, preview: bool, note: str, as_json: bool, **options: Any) -> None:
    """Store a version, unless nothing has changed. FILE may be a database or HTTP URL."""
    changes = _changes(options)
    if (source := shared.source_of(**options)) is None:
        raise click.UsageError("Name a FILE, or give --source.")
    if name is None and not preview:
        raise click.UsageError("Give --name, or --preview.")
    with shared.in_command_words():
        if preview or name is None:
            show(Workspace().datasets.preview(source), as_json, _print_preview)
        else:
            stored = Workspace().datasets.import_(source, name, note=note, **changes)
            show(stored, as_json, print_stored)


@command.command()
@click.argument("docs", type=click.Path(path_type=Path))
@click.option("--name", required=True, help="The golden set that they are candidates for.")
@click.option("--model", required=True, help='openai:NAME, or "{name: NAME, base_url: URL}".')
@click.option("--size", type=int, default=SIZE, show_default=True, help="How many questions.")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice(["plain", "two_passages", "unanswerable"]),
    help="Only this kind. Repeatable.",
)
@click.option("--exclude", multiple=True, metavar="GLOB", help="Files to leave out. Repeatable.")
@click.option("--seed", type=int, help="Fixes which passages are drawn.")
@json_option
def generate(docs: Path, name: str, model: str, as_json: bool, **options: Any) -> None:
    """Have a model write questions from the folder DOCS, for you to accept or reject.

    Each carries quotes that were found in the documents. Exits 4 if it stopped early or kept none.

    Three in five questions are plain. One in five needs two passages, and is discarded if a second
    call finds that one is enough. One in five is unanswerable, and is discarded if a second call
    finds an answer in its passage or in the 8 that share most words with it. It tries at most twice
    for each question. A case has metadata.sources (each quote, file and line) and
    metadata.written_by_model.

    It reads up to 50 MB of UTF-8 Markdown, text, reStructuredText and AsciiDoc, outside hidden
    folders, and names the PDF, Office and HTML files that it skipped. --size is at most 2,000.
    """
    options["model"] = output.spec_option(model, "--model")
    with progress_bar() as progress:
        made = Workspace().datasets.generate(docs, name, progress=progress, **options)
    show(made, as_json, _print_generated)
    if made.problem or not made.received:
        raise click.exceptions.Exit(INVALID)


def _print_generated(made: Generated) -> None:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in made.written.items())
    spent = counted(made.calls, "call") + (f", {dollars(made.cost)}" if made.cost else "")
    lines = [f"The model wrote {counted(sum(made.written.values()), 'question')} in {spent}."]
    lines += [f"Kinds: {kinds}."] * bool(kinds)
    lines += [f"Discarded {count:,}: {why}." for why, count in made.dropped.items()]
    lines += [f"Stopped early: {made.problem}"] * bool(made.problem)
    output.print_text("\n".join(lines))
    print_notes(made.notes)
    if got := made.received:
        shared.print_received(got)
        click.echo(
            f"Read them with `steelyard candidate list --batch {got.batch}` or `steelyard view`,"
            " and accept the good ones with `steelyard candidate accept`."
        )


@command.command()
@click.argument("dataset")
@click.option("--out", type=FILE, help="Write .jsonl, .csv or .xlsx, in place of printing.")
def export(dataset: str, out: Path | None) -> None:
    """Print the cases as JSON Lines."""
    if out:
        Workspace().datasets.export(dataset, out)
        click.echo(f"Wrote {out}.", err=True)
    else:
        from steelyard.service.datasets.media import whole

        output.print_lines(whole(Workspace().datasets, dataset, "jsonl"))


@command.command()
@click.argument("name")
@note_option
@json_option
def sync(name: str, note: str, as_json: bool) -> None:
    """Import again from the source of the last import."""
    show(Workspace().datasets.sync(name, note=note), as_json, print_stored)


@command.command()
@click.argument("dataset")
@click.option("--put", metavar="FILE", help="Cases to add, or to update by id.")
@click.option(
    "--set",
    "values",
    nargs=3,
    multiple=True,
    metavar="ID FIELD VALUE",
    help="VALUE is text, or JSON after FIELD:json. Repeatable.",
)
@click.option("--remove", multiple=True, metavar="ID", help="Repeatable.")
@note_option
@json_option
def edit(
    dataset: str,
    put: str | None,
    values: tuple[tuple[str, str, str], ...],
    remove: tuple[str, ...],
    note: str,
    as_json: bool,
) -> None:
    """Make a new version with these changes.

    With --put, a column that the file lacks keeps its stored value, and an empty cell clears its
    field. Columns mean what they did in the dataset's earlier files, if the file has all that were
    mapped. The sheet is remembered too, and for a file of the same name its encoding, delimiter and
    header row. A --set value is text unless its field ends in :json, where null removes it.

    An edit of NAME@3 applies to the latest version, and is refused if one of its own cases has
    changed since version 3.
    """
    update: dict[str, dict[str, Any]] = {}
    for id, field, text in values:
        try:
            value = msgspec.json.decode(text) if field.endswith(":json") else text
        except (ValueError, RecursionError):
            raise click.UsageError(f"{excerpt(text)} is not JSON. Text needs quotes.") from None
        update.setdefault(id, {})[field.removesuffix(":json")] = value
    stored = Workspace().datasets.edit(dataset, put=put, update=update, remove=remove, note=note)
    show(stored, as_json, print_stored)


@command.command("set")
@click.argument("name")
@_settings
@click.option("--no-readers", is_flag=True, help="Remove them all.")
@click.option("--scenario", help="Makes it a golden set.")
@click.option("--schema", type=FILE, help="A JSON Schema that its candidates must fit.")
@json_option
def set_(name: str, no_readers: bool, schema: Path | None, as_json: bool, **options: Any) -> None:
    """Change a dataset's settings. Its cases stay as they are."""
    changes: dict[str, Any] = _changes(options) | ({"readers": ()} if no_readers else {})
    more = {"scenario": options["scenario"], "schema": shared.read_schema(schema)}
    changes |= {key: value for key, value in more.items() if value is not None}
    show(Workspace().datasets.configure(name, **changes), as_json, _print_about)
    if "use" in changes:
        print_notes(Workspace().holdouts.warnings(name))


@command.command()
@click.argument("name")
@click.argument("to")
@json_option
def rename(name: str, to: str, as_json: bool) -> None:
    """Rename a dataset. Its old name still works."""
    show(Workspace().datasets.rename(name, to), as_json, _print_about)


@command.command()
@click.argument("name")
@click.option("--restore", is_flag=True, help="Bring it back.")
@json_option
def archive(name: str, restore: bool, as_json: bool) -> None:
    """Hide a dataset from lists. Experiments that use it still run."""
    show(Workspace().datasets.configure(name, archived=not restore), as_json, _print_about)


@command.command("list")
@click.option("--archived", is_flag=True, help="The archived ones, in place of the others.")
@json_option
def list_(archived: bool, as_json: bool) -> None:
    """List the datasets."""
    show(Workspace().datasets.all(archived=archived), as_json, _print_list)


@command.command("show")
@click.argument("dataset")
@click.option("--case", metavar="ID", help="One case, as JSON.")
@json_option
def show_(dataset: str, case: str | None, as_json: bool) -> None:
    """Describe a dataset, or print one of its cases."""
    if case is None:
        show(Workspace().datasets.get(dataset), as_json, _print_about)
    else:
        output.print_json(Workspace().datasets.case(dataset, case))


@command.command()
@click.argument("name")
@json_option
def history(name: str, as_json: bool) -> None:
    """List the versions, and the changes of settings."""
    show(Workspace().datasets.history(name), as_json, _print_history)


@command.command()
@click.argument("dataset")
@json_option
def provenance(dataset: str, as_json: bool) -> None:
    """Say who brought each case in, when and from where."""
    found = Workspace().datasets.provenance(dataset)
    rows = ((p.id, p.how, p.by, when(p.created), p.source, p.line or None) for p in found)
    headers = ("Id", "How", "By", "When (UTC)", "From", "Line")
    show(found, as_json, lambda _: print_rows(headers, rows))


@command.command()
@click.argument("old")
@click.argument("new", required=False)
@json_option
def diff(old: str, new: str | None, as_json: bool) -> None:
    """Compare two versions, or one with the version before it."""
    show(Workspace().datasets.diff(old, new), as_json, _print_diff)


@command.command()
@click.argument("dataset")
@click.option("--trials", type=int, default=1, show_default=True, help="Of the experiment.")
@click.option("--scaled", is_flag=True, help="The experiment has an evaluator with a scale.")
@json_option
def coverage(dataset: str, trials: int, scaled: bool, as_json: bool) -> None:
    """Count cases by slice and kind, and find slices too small to trip the gate.

    The kinds are happy_path, edge, past_failure, insufficient_evidence, adversarial and high_risk.
    They come from a case's kind column and from slices with those names. A critical case is high
    risk. A slice is too small if the gate could not block even when all its cases go from pass to
    fail. Add cases or trials, or give it a rule in policy.slices.
    """
    found = Workspace().datasets.coverage(dataset, trials=trials, scaled=scaled)
    show(found, as_json, _print_coverage)


def _print_preview(preview: Preview) -> None:
    click.echo(f"{counted(preview.cases, 'case')}, hash {preview.hash}. Nothing was stored.\n")
    print_rows(("Read as", "Cases"), list(preview.fields.items())[:MOST_ROWS])
    click.echo()
    shared.print_cases(preview.first)
    print_notes(shared.with_flags(preview.notes, []))


def _print_list(every: list[About]) -> None:
    rows = (
        (
            one.version or one.name,
            one.version.cases if one.version else 0,
            one.settings.use
            + (f", golden ({one.settings.scenario})" if one.settings.scenario else ""),
            one.settings.purpose,
            one.settings.owner,
            one.version and when(one.version.created),
        )
        for one in every
    )
    none = "No datasets. Store one with `steelyard dataset import FILE --name NAME`."
    print_rows(("Dataset", "Cases", "Use", "Purpose", "Owner", "Stored (UTC)"), rows, none)


def _print_about(about: About) -> None:
    facts = msgspec.structs.asdict(about.version) if about.version else {"cases": 0}
    facts |= {**msgspec.structs.asdict(about.settings), "source": about.source}
    rows = (
        (key, as_text(value))
        for key, value in facts.items()
        if key not in ("name", "number", "mapping") and value not in (None, "", ())
    )
    print_rows(("Dataset", str(about.version or about.name)), rows)


def _print_history(found: History) -> None:
    rows = ((one, when(one.created), one.author, one.cases, one.note) for one in found.versions)
    print_rows(("Version", "When (UTC)", "Author", "Cases", "Note"), rows, "No versions yet.")
    if found.amendments:
        click.echo()
        shared.print_amendments(found.amendments)


def _print_diff(found: Diff) -> None:
    click.echo(
        f"{found.old} to {found.new}: {len(found.added):,} added, {len(found.removed):,} removed,"
        f" {len(found.changed):,} changed, {found.unchanged:,} unchanged"
        f"{', in another order' * found.reordered}."
    )
    rows = [(one.id, "added", "", excerpt(one.input)) for one in found.added]
    rows += [(one.id, "removed", excerpt(one.input), "") for one in found.removed]
    for one in found.changed:
        rows += [(one.id, name, excerpt(a), excerpt(b)) for name, (a, b) in one.fields.items()]
    if rows:
        print_rows(("Case", "Change", "Before", "After"), rows[:MOST_ROWS])
    if len(rows) > MOST_ROWS:
        click.echo(f"And {len(rows) - MOST_ROWS:,} more. --json has them all.")


def _print_coverage(found: Coverage) -> None:
    kinds = [kind.replace("_", " ") for kind in found.kinds]
    rows = [("(all)", found.cases, *found.kinds.values())]
    rows += [(name, one.cases, *one.kinds.values()) for name, one in found.slices.items()]
    print_rows(("Slice", "Cases", *map(str.capitalize, kinds)), rows)
    click.echo()
    if found.missing:
        click.echo(f"No case is of these kinds: {', '.join(found.missing).replace('_', ' ')}.")
    click.echo(f"With no kind: {found.unlabelled:,}. With no slice: {found.unsliced:,}.")
    if small := [name for name, one in found.slices.items() if one.too_small]:
        output.print_text(
            f"Too small for a regression ever to block: {listed(small, 20)}. With"
            f" {counted(found.trials, 'trial')}, a slice needs {counted(found.least, 'case')}."
        )

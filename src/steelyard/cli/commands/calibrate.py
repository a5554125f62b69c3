from pathlib import Path

import click

from steelyard.analysis.judges.subjects import called
from steelyard.cli import output
from steelyard.reports import judges, terminal
from steelyard.reports.blocks import Block, Room, Section, Table, Text, facts, table
from steelyard.reports.phrases import cut, points
from steelyard.service.judges.calibration import Assessment, Miss
from steelyard.workspace import Workspace

ROOM = Room()


@click.command("calibrate")
@click.argument("run")
@click.option(
    "--labels",
    required=True,
    type=click.Path(path_type=Path),
    help="A file with id and label (pass, fail or a number), and perhaps rater and trial.",
)
@click.option("--evaluator", metavar="NAME", help='Whose verdicts; "(case)" is the whole verdict.')
@click.option(
    "--scale", type=(float, float), metavar="LOW HIGH", help="Of labels that are numbers."
)
@output.json_option
def command(
    run: str, labels: Path, evaluator: str | None, scale: tuple[float, float] | None, as_json: bool
) -> None:
    """Compare a run's verdicts with people's labels.

    By default the figures are those of the only model judge, or else of each case's verdict as a
    whole. They are stored under its version for later reports. Exits 0 whatever they say.

    The labels file has the columns id and label: pass or fail (or yes and no, true and false, 1 and
    0), or a number. An empty label is left out and counted. For several raters, add a column rater,
    or use label_1 and label_2, or a list. With trial (from 1), a label is on that output; without,
    on the case, which passes only if every trial does. An output_hash that this run does not have,
    an unknown id, and an unreadable or repeated label are refused.

    Numbers are on the evaluator's scale, or on --scale, and their mean passes at its threshold.
    Passes and fails go by majority, and a tie is left out. Cases weigh equally, however many of
    their trials have labels.
    """
    found = Workspace().judges.calibrate(run, labels, evaluator=evaluator, scale=scale)
    if as_json:
        output.print_json(found)
    else:
        print_assessment(found)


def print_assessment(found: Assessment) -> None:
    about = [called(found.evaluator), f"version {found.version}", f"run {found.run}"]
    page = ("Calibration", about, judges.verdict(found, ROOM), _sections(found))
    output.print_text(terminal.render_page(*page, **output.style()))


def _sections(found: Assessment) -> list[Section]:
    counts = found.table
    rows = [
        [Text("People pass"), Text(f"{counts.both_pass:,}"), Text(f"{counts.false_fail:,}")],
        [Text("People fail"), Text(f"{counts.false_pass:,}"), Text(f"{counts.both_fail:,}")],
    ]
    ranks = found.rank_correlation
    more = {
        "Alpha with people": judges.coefficient(found.alpha),
        "Rank correlation": None if ranks is None else judges.coefficient(ranks),
        "Judge confidence": points(found.confidence),
    }
    refused = Text(f"There is none: {found.unknown.get('corrected')}.", "muted")
    corrected = judges.corrected(found.corrected) if found.corrected else refused
    return [
        Section("Agreement", [Table(["", "It passes", "It fails"], rows), *facts(more)]),
        Section("Slices", list(judges.slices(found.slices, ROOM))),
        Section("False passes", _misses(found.false_passes)),
        Section("False fails", _misses(found.false_fails)),
        Section("Human-corrected score", [corrected]),
        Section("Notes", [Text(note) for note in found.notes]),
    ]


def _misses(misses: list[Miss]) -> list[Block]:
    if not (shown := misses[: ROOM.rows]):
        return []
    columns = {
        "Case": [Text(cut(miss.id, ROOM.text)) for miss in shown],
        "Trial": [Text(str(miss.trial or "")) for miss in shown],
        "Score": [Text(points(miss.score)) for miss in shown],
        "Its reason": [Text(cut(miss.reason, ROOM.text)) for miss in shown],
    }
    return [table(columns), *ROOM.rest(len(misses), "case")]

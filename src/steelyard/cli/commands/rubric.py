from collections.abc import Sequence
from pathlib import Path

import click

from steelyard.analysis.judges.flags import Flag
from steelyard.cli import output
from steelyard.cli.datasets import FILE
from steelyard.cli.progress import progress_bar
from steelyard.cli.proposals import add_commands, asking_model, grid, print_page, print_ruling
from steelyard.cli.tables import print_rows, show
from steelyard.reports import judges
from steelyard.reports.blocks import Section, Text
from steelyard.service.judges.rubrics.api import Amendment
from steelyard.service.judges.rubrics.flags import Flags
from steelyard.workspace import Workspace


@click.group("rubric")
def command() -> None:
    """Find rubrics that look wrong, and test amendments to them."""


@command.command()
@click.option("--experiment", "experiments", multiple=True, help="Only this one. Repeatable.")
@click.option("--evaluator", metavar="NAME", help="By default, every judge.")
@click.option("--by", metavar="FIELD", help="The domain. By default `domain`, or else the slice.")
@output.json_option
def flags(experiments: Sequence[str], evaluator: str | None, by: str | None, as_json: bool) -> None:
    """List the signs that a rubric is wrong. Nothing is called.

    It reads each experiment's latest valid full run, holdouts aside. A flag is raised for 3 or more
    rejected issues with similar reasons that are still being found; for 3 or more verdicts that
    people overturned the same way for similar reasons; or for a shared failure.

    A shared failure is one version of a judge giving similar reasons in 3 or more pairs of a target
    and a domain. In each they must cover 3 or more cases, and over 5% by the lower bound of the 95%
    interval: 5 of 30, or 11 of 100. Or they cover that share of all pairs together, where none
    counts for more than the third worst. The domain is the case's domain column, or else its first
    slice. All runs of an experiment are one target, and so are experiments that call the same live
    target. A case that is copied with its outputs counts once. Whether your domains are unrelated
    is not checked.
    """
    found = Workspace().judges.rubrics.flags(experiments, evaluator=evaluator, by=by)
    show(found, as_json, _print_flags)


@command.command()
@click.argument("run", default="latest")
@click.option("--labels", type=FILE, help="By default, the run's calibration labels and reviews.")
@click.option("--scale", type=(float, float), help="The lowest and highest label, if numbers.")
@click.option("--evaluator", metavar="NAME", help="By default, the only judge.")
@click.option("--model", metavar="PROVIDER:NAME", help="Who proposes. By default, the judge's.")
@click.option("--experiment", type=FILE, help="By default, the run's own.")
@click.option("--seed", type=int, help="For the split. By default, the run's.")
@output.json_option
def propose(
    run: str,
    labels: Path | None,
    scale: tuple[float, float] | None,
    evaluator: str | None,
    model: str | None,
    experiment: Path | None,
    seed: int | None,
    as_json: bool,
) -> None:
    """Have a model amend a rubric from half of the labels, and test that on the other half.

    Labels come from --labels, or else from the run's calibrations and reviews, and those of the run
    that it re-grades. A case's trials, its near duplicates and its group_by group stay in one half.
    A case that shaped an approved amendment is never held out. It takes 10 held-out cases labelled
    pass and 10 labelled fail.

    The model sees the rubric and up to 30 labels, and writes sentences to add to its end. Both
    rubrics then judge the held-out outputs afresh, since stored verdicts would flatter the
    amendment: labels gather where a judge slipped. The gain is tested by a two-sided permutation
    test at 0.05, which needs six corrected cases. Labels from a review queue are not random, so
    their rates compare the two rubrics and do not describe the judge.

    An unreadable reply, an amendment with template tags, a spent budget, or judge errors on over a
    fifth of the held-out labels exit 4, and nothing is proposed.
    """
    with asking_model(), output.stdout_kept_clean(), progress_bar() as progress:
        made = Workspace().judges.rubrics.propose(
            run,
            labels,
            evaluator=evaluator,
            scale=scale,
            model=model,
            experiment=experiment,
            seed=seed,
            progress=progress,
        )
    show(made, as_json, _print_amendment)


def _print_flags(found: Flags) -> None:
    lead = [] if found.flags else ["No rubric is flagged."]
    about = [f"runs looked at: {len(found.runs):,}"]
    print_page("Rubric flags", about, [*lead, *found.notes], list(map(_flag, found.flags)))


def _flag(flag: Flag) -> Section:
    counts = [(one.witness, f"{one.cases:,}", one.of or "") for one in flag.witnesses]
    examples = [(one.case, one.output, one.objection or one.reason) for one in flag.examples]
    return Section(
        f"{flag.evaluator}: {flag.signal}",
        [
            *map(Text, (flag.pattern, flag.rests_on, flag.caution)),
            *grid(["Where", "Cases", "Of"], counts),
            *grid(["Example", "Output", "Reason"], examples),
        ],
    )


def _print_amendments(every: Sequence[Amendment]) -> None:
    rows = (
        (
            one.id,
            one.status,
            one.experiment,
            one.evaluator,
            one.test.new_false_passes,
            one.test.gain,
        )
        for one in every
    )
    headers = ("Id", "Status", "Experiment", "Judge", "New false passes", "Test")
    print_rows(headers, rows, "No amendments.")


def _print_amendment(one: Amendment) -> None:
    sides = one.test.before, one.test.after
    figures = [
        ("False passes", *(judges.rate_text(side.false_pass) for side in sides)),
        ("False fails", *(judges.rate_text(side.false_fail) for side in sides)),
        ("Kappa", *(judges.coefficient(side.kappa) for side in sides)),
    ]
    changed = [(c.case, c.trial or "", c.change, c.reason) for c in one.test.changed]
    sections = [
        Section("What is wrong, by the model", [Text(one.answer.cause)]),
        Section("Added to the rubric", [Text(one.answer.fix)]),
        Section("On the held-out labels", grid(["", "Before", "After"], figures)),
        Section("Changed", grid(["Case", "Trial", "Change", "Its reason now"], changed)),
    ]
    about = [one.id, one.status, one.evaluator, f"run {one.run}"]
    print_page("Amendment", about, [*one.test.summary, *one.notes], sections)
    print_ruling(one)
    if not one.ruling:
        click.echo(f"Nothing changes until `steelyard rubric approve {one.id}`.", err=True)


add_commands(
    command,
    lambda: Workspace().judges.rubrics,
    print_list=_print_amendments,
    print_one=_print_amendment,
    print_decided=print_ruling,
    approve="Write the amended rubric to its file, or print the text to put in."
    "\n\nOne that adds false passes, or shows no gain, needs --reason.",
    reject="Refuse an amendment.",
)

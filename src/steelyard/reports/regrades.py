"""What a report says of a re-grade: that it is one, and which verdicts flipped."""

from collections.abc import Sequence

from steelyard.analysis.report import Regrade, Report
from steelyard.analysis.wording import counted, listed
from steelyard.reports.blocks import Block, Room, Section, Text, facts, table
from steelyard.reports.phrases import cut, points, when

TITLE = "Against the original run"
NAMED = 10


def notice(report: Report) -> list[Block]:
    if not (original := report.manifest.regraded_from):
        return []
    said = (
        f"This is a re-grade of the run {original}. The application was not called, so the result"
        " stays out of the experiment's trend and alerts."
    )
    return [Text(said, "warn")]


def comparison(report: Report, room: Room) -> Section:
    if not (regrade := report.regrade):
        return Section(TITLE, [])
    lists: dict[str, str | None] = {
        "Now failing": cut(_some(regrade.now_failing, regrade.pass_to_fail), room.text),
        "Now passing": cut(_some(regrade.now_passing, regrade.fail_to_pass), room.text),
    }
    return Section(TITLE, [*figures(regrade, room), *facts(lists)])


def figures(regrade: Regrade, room: Room, *, dated: bool = True) -> list[Block]:
    """Everything but the case ids, which a page renders as links. It names the original too."""
    cases = regrade.pass_to_fail + regrade.fail_to_pass + regrade.unchanged + regrade.undecided
    undecided = f", {regrade.undecided:,} with no verdict on one side" if regrade.undecided else ""
    flips = (
        f"{counted(cases, 'case')}: {regrade.pass_to_fail:,} flipped from pass to fail,"
        f" {regrade.fail_to_pass:,} from fail to pass, {regrade.unchanged:,} unchanged{undecided}."
    )
    score = "" if regrade.original_score is None else f", score {points(regrade.original_score)}"
    which = f" ({regrade.original}, started {when(regrade.original_created)} UTC)" * dated
    about: dict[str, str | None] = {
        "Original": f"{regrade.original_decision}{score}{which}",
        "Evaluators added": cut(listed(regrade.added), room.text),
        "Evaluators removed": cut(listed(regrade.removed), room.text),
    }
    return [Text(flips), *_by_evaluator(regrade, room), *facts(about)]


def _by_evaluator(regrade: Regrade, room: Room) -> list[Block]:
    ranked = sorted(regrade.evaluators.items(), key=lambda pair: pair[1].unchanged)[: room.rows]
    if not ranked:
        return []
    flips = [one for _, one in ranked]
    columns = {
        "Verdicts of": [Text(cut(name, room.text)) for name, _ in ranked],
        "Pass to fail": [Text(f"{one.pass_to_fail:,}") for one in flips],
        "Fail to pass": [Text(f"{one.fail_to_pass:,}") for one in flips],
        "Unchanged": [Text(f"{one.unchanged:,}") for one in flips],
        "No verdict": [Text(f"{one.undecided:,}" if one.undecided else "") for one in flips],
    }
    return [table(columns), *room.rest(len(regrade.evaluators), "evaluator")]


def _some(ids: Sequence[str], total: int) -> str:
    """`ids` may have been cut short, or withheld."""
    shown = ids[:NAMED]
    rest = total - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if shown and rest else "")

"""What a report says, and in which order. A section in `SECTIONS` appears in every format."""

from collections.abc import Callable

from msgspec import Struct

from steelyard.analysis.report import Report
from steelyard.analysis.wording import counted
from steelyard.reports import cases, changes, figures
from steelyard.reports.blocks import TONES, Block, Fact, Facts, Room, Section, Text
from steelyard.reports.phrases import cut


class Outline(Struct, frozen=True):
    decision: Text
    title: str
    identity: str
    lead: list[Block]
    """The rules behind the decision, and how much of the dataset it speaks for."""
    sections: list[Section]


def notes(report: Report, room: Room) -> Section:
    blocks: list[Block] = [Text(cut(note, room.text)) for note in report.notes[: room.rows]]
    return Section("Notes", blocks + room.rest(len(report.notes), "note"))


SECTIONS: tuple[Callable[[Report, Room], Section], ...] = (
    figures.results,
    changes.comparison,
    changes.attribution,
    changes.slices,
    figures.evaluators,
    figures.trials,
    cases.highlights,
    figures.spending,
    notes,
)
"""A section with no blocks is left out."""


def outline(report: Report, room: Room) -> Outline:
    identity = f"run {changes.named(report.run, report.label)}"
    if against := report.comparison:
        identity += f" against {changes.named(against.baseline, against.baseline_label)}"
    sections = (section(report, room) for section in SECTIONS)
    return Outline(
        Text(report.decision, TONES[report.decision]),
        cut(report.experiment, room.text),
        cut(identity, room.text),
        _rules(report, room) + _scope(report),
        [section for section in sections if section.blocks],
    )


def _rules(report: Report, room: Room) -> list[Block]:
    rules = [
        Fact(
            check.decision,
            f"{cut(check.reason, 2 * room.text)} (rule: {check.rule})",
            TONES[check.decision],
        )
        for check in report.checks[: room.rows]
    ]
    return [Facts(rules), *room.rest(len(report.checks), "reason")]


def _scope(report: Report) -> list[Block]:
    ran, limits = counted(report.cases.total, "case"), []
    if report.scope == "smoke":
        limits.append(
            f"This is a smoke run of {ran}, not the whole dataset. It cannot be a baseline."
        )
    if report.not_run:
        limits.append(
            f"This run stopped early: {ran} ran and {report.not_run:,} did not. It settles only"
            " the overall rule, and cannot be a baseline."
        )
    return [Text(limit, "warn") for limit in limits]

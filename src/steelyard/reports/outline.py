"""A report's sections and their order. A section in `SECTIONS` appears in every format."""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from steelyard.analysis.report import Report
from steelyard.analysis.wording import counted
from steelyard.reports import cases, changes, figures, judges, regrades, steps, usage
from steelyard.reports.blocks import (
    EXCEPTION,
    TONES,
    Block,
    Fact,
    Facts,
    Room,
    Section,
    Table,
    Text,
)
from steelyard.reports.phrases import cut

REASONS_OF_A_RULE = 6


class Outline(Struct, frozen=True):
    decision: Text
    title: str
    identity: str
    lead: list[Block]
    """The rules behind the decision, and how much of the dataset it covers."""
    sections: list[Section]


def notes(report: Report, room: Room) -> Section:
    blocks: list[Block] = [Text(cut(note, room.text)) for note in report.notes[: room.rows]]
    return Section("Notes", blocks + room.rest(len(report.notes), "note"))


def scenario(report: Report, room: Room) -> Section:
    blocks: list[Block] = []
    for one in report.tables:
        rows = [[Text(cut(cell, room.text)) for cell in row] for row in one.rows[: room.rows]]
        headers = [cut(header, room.text) for header in one.headers]
        inner: list[Block] = [Table(headers, rows), *room.rest(len(one.rows), "row")]
        inner += [Text(cut(one.caption, 2 * room.text), "muted")] if one.caption else []
        blocks.append(Section(cut(one.title, room.text), inner))
    if report.issues and room.commands:
        counts = ", ".join(f"{count:,} {severity}" for severity, count in report.issues.items())
        blocks.append(Text(f"Issues: {counts}. `steelyard issues {report.run}` lists them."))
    if report.files and room.commands:
        written = counted(len(report.files), "report")
        blocks.append(Text(f"{written}: `steelyard files {report.run} --out DIR` writes them."))
    return Section("Findings", blocks)


SECTIONS: tuple[Callable[[Report, Room], Section], ...] = (
    figures.results,
    regrades.comparison,
    scenario,
    changes.comparison,
    steps.causes,
    changes.attribution,
    usage.comparison,
    changes.slices,
    figures.evaluators,
    judges.trust,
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
        decision(report),
        cut(report.experiment, room.text),
        cut(identity, room.text),
        _what_if(report) + _rules(report, room) + scope(report) + regrades.notice(report),
        [section for section in sections if section.blocks],
    )


def decision(report: Report) -> Text:
    if any(check.rule == "release_exception" for check in report.checks):
        return EXCEPTION
    return Text(report.decision, TONES[report.decision])


def _what_if(report: Report) -> list[Block]:
    said = f"What-if result. The official decision is {report.official_decision}."
    return [Text(said, "warn")] if report.official_decision else []


def _rules(report: Report, room: Room) -> list[Block]:
    """A rule that fires on many slices must not crowd out the others."""
    said: Counter[tuple[str, str]] = Counter()
    rules = []
    for check in report.checks:
        said[check.rule, check.decision] += 1
        if said[check.rule, check.decision] <= REASONS_OF_A_RULE:
            text = f"{cut(check.reason, 2 * room.text)} (rule: {check.rule})"
            rules.append(Fact(check.decision, text, TONES[check.decision]))
    if len(rules) == 1:
        return [Text(rules[0].text)]
    rest = replace(room, rows=len(rules)).rest(len(report.checks), "reason", " of the same rules")
    return [Facts(rules), *rest]


def scope(report: Report) -> list[Block]:
    return [*_as_variant(report), *extent(report)]


def _as_variant(report: Report) -> list[Block]:
    if not (variant := report.manifest.variant) or report.comparison:
        return []
    said = (
        f'This is the variant "{variant.name}" of the group {variant.group}. It was ranked with the'
        " other variants, and not gated against a baseline."
    )
    return [Text(said, "warn")]


def extent(report: Report) -> list[Block]:
    ran = counted(report.cases.total, "case")
    if report.not_run:
        limit = (
            f"This run stopped early: {ran} ran and {report.not_run:,} did not. It decides only"
            " the overall rule, and cannot be a baseline."
        )
    elif report.scope == "smoke" and report.cases.total == report.manifest.dataset.cases:
        limit = (
            f"This is a smoke run: {counted(report.replays, 'answer')} came from the cache."
            " It cannot be a baseline."
        )
    elif report.scope == "smoke":
        limit = f"This is a smoke run of {ran}, not the whole dataset. It cannot be a baseline."
    else:
        return []
    return [Text(limit, "warn")]

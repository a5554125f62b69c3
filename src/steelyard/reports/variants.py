"""A group of variants for a terminal, a pull request's comment, or one HTML file."""

import re
from typing import Any

import msgspec

from steelyard.analysis.variants.grid import Grid, GridCell
from steelyard.analysis.variants.ranking import Difference, Ranked, Ranking
from steelyard.analysis.wording import counted, listed
from steelyard.reports import terminal, variants_plot
from steelyard.reports.blocks import TONES, Block, Plot, Section, Table, Text, Tone, table
from steelyard.reports.phrases import (
    dollars,
    interval,
    mean,
    one_line,
    seconds,
    signed,
    visible,
    when,
)

ROWS = {"terminal": 10, "markdown": 20, "html": 200, "notebook": 20, "junit": 0}
"""Cases in the grid."""
STYLES = ["report.css", "variants.css"]
MOST_COLUMNS = 12
"""Variants in a grid that cannot scroll."""
HOW_TO_READ = (
    "A variant is behind when a paired test on these cases finds it worse than the leader,"
    " corrected for the number of variants. Tied means that these cases cannot tell them apart; the"
    " interval shows how large a gap is still possible. Comparing variants releases nothing."
)

_KEY = "Gaps are in points, with 95% intervals. Ties are corrected for the number of variants."
_STATUS: dict[str, tuple[str, Tone]] = {
    "leader": ("leader", "good"),
    "tied": ("tied", "good"),
    "behind": ("behind", "muted"),
    "dropped": ("dropped", "muted"),
    "unrated": ("no verdicts", "warn"),
    "invalid": ("INVALID", "void"),
    "unfinished": ("unfinished", "muted"),
}


def conclusion(ranking: Ranking) -> str:
    best = [row for row in ranking.variants if row.best]
    if ranking.state == "unfinished":
        return "The variants are still running, or were cut short. These are the figures so far."
    invalid = sum(row.status == "invalid" for row in ranking.variants)
    left_out = f" The ranking leaves out {counted(invalid, 'INVALID variant')}." * bool(invalid)
    if not best:
        return "No variant can be ranked." + left_out * (invalid < len(ranking.variants))
    leader, *tied = best
    said = f'"{leader.name}" leads with {mean(leader.pass_rate, 1)}'
    if not tied:
        others = any(row.status in ("behind", "dropped") for row in ranking.variants)
        return f"{said}{', clearly ahead of the rest' * others}.{left_out}"
    names = listed([f'"{row.name}"' for row in tied], 3)
    said += f". Tied with it: {names}."
    if cheapest := next((row for row in best if row.cheapest), None):
        if len({row.cost for row in best}) > 1:
            said += f' Of these, "{cheapest.name}" is the cheapest{_doubt(cheapest)}.'
    elif any(row.tokens for row in best):
        said += " To see which is cheapest, give each model a price."
    return said + left_out


def _trails(row: Ranked) -> bool:
    """Tied only once the test is corrected for the number of variants."""
    return bool(row.difference and row.difference.delta.high < 0)


def _doubt(row: Ranked) -> str:
    if not (row.difference and _trails(row)):
        return ""
    points = -100 * row.difference.delta.value
    return f", but it trails by {points:.1f} points, and more cases may show that it is worse"


def identity(ranking: Ranking, *, dated: bool = True) -> str:
    parts = [
        f"{counted(len(ranking.variants), 'variant')} on {counted(ranking.cases, 'case')}"
        + " (a subset)" * (ranking.scope == "smoke"),
        counted(ranking.requests, "call") if ranking.requests else "",
        dollars(ranking.total_cost) if ranking.total_cost else "",
        f"group {ranking.group}",
        f"{when(ranking.created)} UTC" if dated else "",
    ]
    return ", ".join(filter(None, parts))


def standings(ranking: Ranking, *, runs: bool = True) -> Table:
    rows = ranking.variants
    scaled = any(row.score_difference for row in rows)
    return table(
        {
            "#": [Text(str(number), "muted") for number in range(1, len(rows) + 1)],
            "Variant": [Text(row.name) for row in rows],
            "Result": [_result(row, ranking) for row in rows],
            "Pass rate": [Text(mean(row.pass_rate, 1)) for row in rows],
            "95% interval": [interval(row.pass_rate, 1) for row in rows],
            "Against the leader": [_difference(row.difference, 1) for row in rows],
            "Score": [Text(mean(row.score, 10) if scaled else "") for row in rows],
            "Score against the leader": [_difference(row.score_difference, 10) for row in rows],
            "Cost per 1,000": [
                Text("" if r.cost is None else dollars(1000 * r.cost)) for r in rows
            ],
            "Latency": [Text(seconds(r.latency_median) if r.latency_median else "") for r in rows],
            "Run": [Text(row.run * runs, "muted") for row in rows],
        }
    )


def remarks(ranking: Ranking, case_text: bool = True) -> list[Block]:
    invalid = [
        Text(f'"{row.name}": {row.reason if case_text else _why(row)}', "void")
        for row in ranking.variants
        if row.reason
    ]
    return [*invalid, *(Text(note, "warn") for note in ranking.notes)]


def extent(grid: Grid) -> str:
    said = f"The variants differ on {grid.differing:,} of {counted(grid.total, 'case')}."
    withheld = f"{counted(grid.withheld, 'case')} withheld from you." * bool(grid.withheld)
    return f"{said} {withheld}".strip() if grid.total else withheld


def verdict(cell: GridCell) -> str:
    trials = f" {cell.passed_trials}/{cell.total_trials}" * (cell.total_trials > 1)
    partial = cell.score is not None and 0 < cell.score < 10 and cell.total_trials == 1
    return f"{cell.outcome}{trials}{f' {cell.score:.1f}' if partial else ''}"


def as_text(ranking: Ranking, grid: Grid, case_text: bool, *, color: bool, width: int) -> str:
    ranked = standings(ranking, runs=False)
    # The interval of each rate alone matters less than the paired one, and a terminal is narrow.
    kept = [n for n, header in enumerate(ranked.headers) if header != "95% interval"]
    narrow = Table([ranked.headers[n] for n in kept], [[r[n] for n in kept] for r in ranked.rows])
    lead: list[Block] = [Text(conclusion(ranking)), *remarks(ranking, case_text)]
    style: dict[str, Any] = {"color": color, "width": width}
    ranks = Section("Ranking", [narrow, Text(_KEY, "muted")])
    top = terminal.render_page(ranking.experiment, [identity(ranking)], lead, [ranks], **style)
    drawn = ""
    if plot := variants_plot.scatter(ranking):
        picture = variants_plot.as_text(plot, min(variants_plot.COLUMNS, max(30, width - 16)))
        drawn = f"\n\n{plot.title}\n{picture}"
    runs = (f"#{number}={row.run}" for number, row in enumerate(ranking.variants, 1))
    steps: list[Block] = [Text(f"Runs: {' '.join(runs)}")]
    steps += [Text(step, "muted") for step in _next_steps(ranking)]
    sections = [Section("Cases", _grid(grid, 36 * case_text, 0)), Section("Next", steps)]
    return top + drawn + terminal.render_page("", [], [], sections, **style).lstrip(" ")


def as_markdown(ranking: Ranking, grid: Grid, case_text: bool) -> str:
    from steelyard.reports import markdown

    lead: list[Block] = [Text(conclusion(ranking)), standings(ranking)]
    lead += remarks(ranking, case_text)
    parts = [markdown.paragraphs([Section(f"Variants: {ranking.experiment}", lead)], 2)]
    if plot := variants_plot.scatter(ranking):
        parts.append(f"### {plot.title}\n\n```text\n{variants_plot.as_text(plot)}\n```")
    if cases := _grid(grid, 80 * case_text, 60 * case_text):
        parts.append(markdown.paragraphs([Section("Cases", cases)], 3))
    parts.append(markdown.paragraphs([Text(HOW_TO_READ), Text(identity(ranking))], 3))
    return markdown.joined(parts)


def as_html(ranking: Ranking, grid: Grid, case_text: bool = True) -> str:
    """A file is no log, so it always quotes the cases."""
    from steelyard.reports import html

    return html.page("variants.html", STYLES, **html_variables(ranking, grid))


def for_notebook(ranking: Ranking, grid: Grid) -> str:
    from steelyard.reports import html

    return html.in_notebook("variants-body.html", STYLES, **html_variables(ranking, grid))


def as_junit(ranking: Ranking, grid: Grid, case_text: bool = True) -> str:
    """Each variant is skipped, since none was gated, or is an error."""
    from xml.etree import ElementTree as xml

    rows = ranking.variants
    errors = [row.status in ("invalid", "unfinished") for row in rows]
    counts = {
        "tests": len(rows),
        "failures": 0,
        "errors": sum(errors),
        "skipped": errors.count(False),
    }
    name, root = visible(ranking.experiment), xml.Element("testsuites")
    suite = xml.SubElement(root, "testsuite", {k: str(n) for k, n in counts.items()}, name=name)
    for row, failed in zip(rows, errors, strict=True):
        said = f"Ranked, not gated: {_result(row, ranking).text}, {mean(row.pass_rate, 1)}."
        case = xml.SubElement(suite, "testcase", classname=name, name=visible(row.name))
        xml.SubElement(case, "error" if failed else "skipped", message=visible(row.reason or said))
    return xml.tostring(root, encoding="unicode") + "\n"


def html_variables(ranking: Ranking, grid: Grid) -> dict[str, Any]:
    """For `variants-body.html`."""
    rows = [
        msgspec.structs.asdict(row) | {"cells": [cell and _html_cell(cell) for cell in row.cells]}
        for row in grid.cases
    ]
    shown = f" The first {len(rows):,} are shown." * (len(rows) < grid.total)
    values = {
        "title": ranking.experiment,
        "tone": "void" if ranking.state == "invalid" else "plain",
        "lead": [Text(conclusion(ranking)), *remarks(ranking)],
        "identity": identity(ranking),
        "ranking": [Section("Ranking", [standings(ranking), Text(HOW_TO_READ, "muted")])],
        "scatter": variants_plot.scatter(ranking),
        "names": grid.variants,
        "rows": rows,
        "extent": extent(grid) + shown,
    }
    return dict(msgspec.to_builtins(values))


def _html_cell(cell: GridCell) -> dict[str, object]:
    return msgspec.structs.asdict(cell) | {"verdict": verdict(cell), "tone": TONES[cell.outcome]}


def _why(row: Ranked) -> str:
    return f"`steelyard show {row.run} --case-text` says why it is INVALID."


def _result(row: Ranked, ranking: Ranking) -> Text:
    said, tone = _STATUS[row.status]
    if row.status == "dropped":
        said += f" at {row.cases:,}"
    elif row.status == "unfinished":
        said = f"{row.rated:,} of {row.cases:,}"
    costs = {one.cost for one in ranking.variants if one.best}
    return Text(said + ", cheapest" * (row.cheapest and len(costs) > 1), tone)


def _difference(found: Difference | None, top: int) -> Text:
    if found is None:
        return Text("")
    value, low, high = msgspec.structs.astuple(found.delta)
    plot = Plot((value / top + 1) / 2, (low / top + 1) / 2, (high / top + 1) / 2, 0.5)
    return Text(f"{signed(value, top)} ({signed(low, top)} to {signed(high, top)})", plot=plot)


def _grid(grid: Grid, input: int, output: int) -> list[Block]:
    """`input` and `output` are the characters to quote of each."""

    def cell(one: GridCell | None) -> Text:
        if one is None:
            return Text("-", "muted")
        quoted = f": {_start(one.output, output)}" if output and one.output else ""
        return Text(verdict(one) + quoted, TONES[one.outcome])

    columns = {
        "Case": [Text(_start(row.id, 40)) for row in grid.cases],
        "Input": [Text(_start(row.input, input) if input else "", "muted") for row in grid.cases],
    }
    for n in range(min(len(grid.variants), MOST_COLUMNS)):
        header = f"#{n + 1}" + f" {grid.variants[n]}" * bool(output)
        columns[header] = [cell(row.cells[n]) for row in grid.cases]
    said = extent(grid) + f" The first {len(grid.cases)}:" * (len(grid.cases) < grid.total)
    return [*([Text(said)] if said else []), *([table(columns)] if grid.cases else [])]


def _start(text: str, most: int) -> str:
    line = one_line(text)
    return line if len(line) <= most else f"{line[: most - 1]}…"


def _next_steps(ranking: Ranking) -> list[str]:
    if ranking.state != "done":
        return ["Run it again with --resume to do only what is missing."]
    best = [row for row in ranking.variants if row.best]
    steps = [f"`steelyard show {ranking.group} --format html` has every output side by side."]
    if pick := next(
        (row for row in best if row.cheapest and not _trails(row)), next(iter(best), None)
    ):
        name = f'"{pick.name}"' if re.fullmatch(r"[\w ./:#-]+", pick.name) else "NAME"
        steps.append(f"This releases nothing. To gate one variant, add --variant {name}.")
    return steps

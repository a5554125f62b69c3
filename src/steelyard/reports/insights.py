"""Report blocks for a failure analysis and for a trend."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from steelyard.analysis.clusters import buckets
from steelyard.analysis.stats.intervals import Estimate
from steelyard.analysis.wording import counted, listed, percent
from steelyard.reports.blocks import EXCEPTION, TONES, Block, Room, Section, Text, facts, table
from steelyard.reports.phrases import cut, interval, mean, out_of, when

if TYPE_CHECKING:
    from steelyard.analysis.clusters.survey import Analysis, Cluster, Group, Part
    from steelyard.analysis.insights.trends import Level, Point, Trend

Page = tuple[list[Block], list[Section]]
EXAMPLE = 160
BARS = "▁▂▃▄▅▆▇█"
BARS_SHOWN = 30
_VERSIONED = ("target", "dataset", "evaluator", "policy")


def analysis(found: "Analysis", room: Room) -> Page:
    total = sum(found.buckets.values())
    lead: list[Block] = [
        table(
            {
                "Bucket": [Text(buckets.title(name)) for name in found.buckets],
                "Cases": [Text(f"{count:,}") for count in found.buckets.values()],
                "Share": [Text(percent(count / total)) for count in found.buckets.values()],
            }
        )
    ]
    clusters: list[Block] = [*map(_cluster, found.clusters)]
    groups: list[Block] = [_group(one, room) for one in found.groups[: room.rows]]
    return lead, [
        Section("Clusters", clusters or [Text("No scored output fell short.", "muted")]),
        Section(f"By {found.by}", groups + room.rest(len(found.groups), "group")),
    ]


def _cluster(one: "Cluster") -> Section:
    tags = [Text(counted(one.size, "case"))]
    tags += [Text(counted(one.outputs, "output"), "muted")] if one.outputs != one.size else []
    tags += [Text(f"{one.critical:,} critical", "bad")] if one.critical else []
    if one.new is not None:
        was = Text(f"{one.baseline_size:,} in the baseline", "muted")
        tags.append(Text("new", "bad") if one.new else was)
    places = [f"{at.field} {at.value} ({out_of(at.cases, at.of)})" for at in one.concentrations]
    first = one.examples[0]
    said = {
        "Concentrates in": ", ".join(places),
        "Cases": listed(one.cases),
        "Example": f"{first.case}: {cut(first.reason, EXAMPLE)}",
        "Its output": cut(first.output, EXAMPLE),
    }
    return Section(one.name, facts(said | _explained(one)), tags)


def _group(one: "Group", room: Room) -> Section:
    said = {
        "Buckets": ", ".join(
            f"{n:,} {buckets.title(name)}" for name, n in one.buckets.items() if n
        ),
        "Clusters": listed([f"{name} ({count:,})" for name, count in one.clusters.items()], 3),
    }
    tags = [Text(counted(one.size, "case"))]
    return Section(cut(one.name, room.text), facts(said | _explained(one)), tags)


def _explained(part: "Part") -> dict[str, str | None]:
    if said := part.explanation:
        return {"Likely cause": said.cause, "Suggested fix": said.fix}
    return {"Not explained": part.error}


def trend(found: "Trend", room: Room, slice: str | None, evaluator: str | None) -> Page:
    """The table of runs shows one `slice` or `evaluator`, or else the overall results."""
    points = found.points
    against = measured_from(found, room)
    standing = [alert for alert in found.alerts if alert.ended is None]
    lead: list[Block] = [
        Text(f"Drift since {alert.run}: {alert.message}", "bad") for alert in standing[: room.rows]
    ]
    lead += room.rest(len(standing), "alert") if standing else [Text("No drift alert is open.")]
    lead += [Text(note, "muted") for note in (against, *found.notes)]
    levels = levels_of(points, slice, evaluator)
    raised = {alert.run for alert in found.alerts}
    runs = {
        "Run": [Text(one.run) for one in points],
        "Started (UTC)": [Text(when(one.created)) for one in points],
        "Decision": [
            EXCEPTION if one.exception_to else Text(one.decision, TONES[one.decision])
            for one in points
        ],
        "Pass rate": [Text(mean(one.pass_rate, 1) if one else "") for one in levels],
        "95% interval": [interval(one.pass_rate if one else None, 1) for one in levels],
        "Score": [Text(mean(one.score, 10) if one else "") for one in levels],
        "Note": [_note(one, one.run in raised) for one in points],
    }
    ended: list[Block] = [
        Text(f"From {alert.run} until {alert.ended}: {alert.message}")
        for alert in found.alerts
        if alert.ended
    ]
    named = slice or evaluator
    return lead, [
        Section("Runs", [table(runs)], [Text(named)] if named else []),
        _parts("Slice", [one.slices for one in points], room),
        _parts("Evaluator", [one.evaluators for one in points], room),
        Section("Past alerts", ended[-room.rows :] + room.rest(len(ended), "alert")),
    ]


def measured_from(found: "Trend", room: Room) -> str:
    if found.approved:
        return f"Drift is measured from the approved run {found.baseline}."
    how = "with `steelyard baseline approve`" if room.commands else "by approving it as a baseline"
    return (
        f"No run is approved, so drift is measured from the first, {found.baseline}. Choose"
        f" another {how}."
    )


def levels_of(
    points: "Sequence[Point]", slice: str | None, evaluator: str | None
) -> "Sequence[Level | None]":
    if slice is not None:
        return [one.slices.get(slice) for one in points]
    return points if evaluator is None else [one.evaluators.get(evaluator) for one in points]


def series(points: "Sequence[Point]", field: str, measure: str) -> list[tuple[str, list[float]]]:
    """The slices or evaluators that the latest run has a value for, the largest drop first."""
    every = [getattr(point, field) for point in points]
    found = {
        name: [one.value for own in every if (one := getattr(own.get(name), measure, None))]
        for name, latest in every[-1].items()
        if getattr(latest, measure)
    }
    return sorted(found.items(), key=lambda item: item[1][-1] - item[1][0])


def initials(changes: Sequence[str]) -> str:
    """For a chart, such as TE where the target and an evaluator changed."""
    nouns = (change.removeprefix("the ").partition(" ")[0] for change in changes)
    return "".join(dict.fromkeys(noun[0].upper() if noun in _VERSIONED else "O" for noun in nouns))


def _note(point: "Point", alert: bool) -> Text:
    notes = ["ALERT"] * alert + ["approved"] * point.approved
    notes += [f"changed: {listed(point.changes)}"] if point.changes else []
    return Text("; ".join(notes), "bad" if alert else "muted")


def _parts(noun: str, points: "Sequence[dict[str, Level]]", room: Room) -> Section:
    """A row for each slice or evaluator of the latest run, the largest drop first."""
    rates = {
        name: [levels[name].pass_rate if name in levels else None for levels in points]
        for name in points[-1]
    }
    known = {name: [one for one in own if one] for name, own in rates.items() if any(own)}
    names = sorted(known, key=lambda name: known[name][-1].value - known[name][0].value)
    shown = names[: room.rows]
    columns = {
        noun: [Text(cut(name, room.text)) for name in shown],
        "Pass rate by run": [Text(_bars(rates[name][-BARS_SHOWN:])) for name in shown],
        "First": [Text(mean(known[name][0], 1)) for name in shown],
        "Latest": [Text(mean(rates[name][-1], 1)) for name in shown],
        "Score": [Text(mean(points[-1][name].score, 10)) for name in shown],
    }
    rest = room.rest(len(names), noun.lower())
    return Section(f"{noun}s", [table(columns), *rest] if shown else [])


def _bars(rates: Sequence[Estimate | None]) -> str:
    return "".join(BARS[round(one.value * (len(BARS) - 1))] if one else "·" for one in rates)

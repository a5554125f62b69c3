"""The sections about one run: its results, evaluators, trials and spending."""

from collections import defaultdict

from msgspec.structs import replace

from steelyard.analysis.report import EvaluatorSummary, Report, Trials
from steelyard.analysis.stats.intervals import Estimate
from steelyard.analysis.wording import counted, listed, percent
from steelyard.core.records import Rule
from steelyard.reports.blocks import Block, Figure, Figures, Room, Section, Text, facts, table
from steelyard.reports.phrases import (
    UNKNOWN,
    cut,
    dollars,
    interval,
    mean,
    out_of,
    points,
    rate,
    seconds,
    unscored,
)

_STABILITY = {
    "confidence": "Agreement between repeated judgments, out of 10. It is not accuracy.",
    "consistency": "Agreement between the target's trials, out of 10.",
}
_LABELS = {"confidence": "Judge confidence", "consistency": "Consistency"}
MEANINGS = {
    "Pass rate": "The share of trials that passed every required evaluator.",
    "Score": "The weighted mean of the evaluators, out of 10.",
    "Judge confidence": _STABILITY["confidence"],
    "Consistency": _STABILITY["consistency"],
}
"""Help texts by metric label, for the formats that have room."""
_SOURCES = {"case": "cases", "target": "target", "judge": "judge"}


def results(report: Report, room: Room) -> Section:
    cases = report.cases
    counts = [f"{cases.passed:,} passed", f"{cases.failed:,} failed"]
    counts += unscored(cases.errors - report.missing, cases.pending, report.missing)
    remark = ", ".join(counts) + (f"; {report.flaky:,} flaky" if report.flaky else "")
    remark += f"; {counted(report.cut_off, 'output')} cut off" if report.cut_off else ""
    figures = [
        Figure("Cases", Text(f"{cases.total:,}"), remark),
        _pass_rate(report),
        _estimate("Score", report.score, 10, out_of(report.scored, cases.total)),
        *steadiness(report),
    ]
    if report.total is not None and points(report.total) != mean(report.score, 10):
        remark = "The score weighted with confidence and consistency. The gate does not use it."
        figures.append(Figure("Total", Text(points(report.total)), remark))
    blocks: list[Block] = [Figures(figures)]
    blocks += _trials_taken(report)
    if failures := [f"{cut(name, room.text)} {n:,}" for name, n in report.failures.items()]:
        several = sum(report.failures.values()) > cases.total - cases.passed
        overlap = " A case counts under each class that it has." * several
        blocks.append(Text(f"Cases by failure class: {listed(failures, room.rows)}.{overlap}"))
    if report.intervals_by:
        column = cut(report.intervals_by, room.text)
        blocks.append(Text(f'These intervals count groups of "{column}", not single cases.'))
    return Section("Results", blocks)


def _pass_rate(report: Report) -> Figure:
    """With results missing, the mean of the rest could be far from the truth."""
    figure = _estimate("Pass rate", report.pass_rate, 1, out_of(report.rated, report.cases.total))
    if not (possible := report.pass_rate_range) or report.pass_rate is None:
        return figure
    low, high = map(percent, possible)
    remark = f"{figure.remark}; with the rest, it could be from {low} to {high}"
    return replace(figure, remark=remark)


def _trials_taken(report: Report) -> list[Block]:
    stated = report.manifest.trials
    taken = report.trials or Trials(least=stated, most=stated, added=0, reruns=0)
    said = []
    if taken.most > 1:
        number = f"{taken.most}" if taken.least == taken.most else f"{taken.least} to {taken.most}"
        said.append(f"A case passes if all its {number} trials do.")
        said.append("The pass rate is the share of trials.")
    added = [f"trials: auto added {counted(taken.added, 'trial')} to the first of each case."]
    why = [*(added if taken.added else ()), *taken.reasons]
    if taken.reruns:
        why.append(
            f"Cases that changed had {counted(taken.reruns, 're-run')}, not counted in metrics."
        )
    return [Text(" ".join(sentences), "muted") for sentences in (said, why) if sentences]


def _estimate(label: str, estimate: Estimate | None, top: int, scored: str) -> Figure:
    span = interval(estimate, top)
    remark = f"95% interval {span.text}, {scored} scored" if estimate else f"{scored} scored"
    return Figure(label, Text(mean(estimate, top), plot=span.plot), remark)


def steadiness(report: Report) -> list[Figure]:
    return [_steadiness(report, measure, getattr(report, measure)) for measure in _STABILITY]


def _steadiness(report: Report, measure: str, value: float | None) -> Figure:
    summaries = report.evaluators.values()
    if value is None:
        whys = dict.fromkeys(one.unknown[measure] for one in summaries if measure in one.unknown)
        why = "; ".join(whys) or "nothing was scored"
        return Figure(_LABELS[measure], Text(UNKNOWN, "muted"), f"{why.capitalize()}.")
    noisy = measure == "consistency" and any(one.includes_judge_noise for one in summaries)
    remark = _STABILITY[measure] + (" It includes judge noise." if noisy else "")
    if measure == "confidence" and (few := few_repeated(report)):
        remark += f" {few}"
    return Figure(_LABELS[measure], Text(points(value)), remark)


def few_repeated(report: Report) -> str:
    """Says so if judge confidence rests on under half of an evaluator's outputs."""
    partial = [one for one in report.evaluators.values() if 0 < one.repeated < one.scored / 2]
    if not partial:
        return ""
    least = min(partial, key=lambda one: one.repeated)
    return f"Measured on only {least.repeated:,} of {counted(least.scored, 'output')}."


def evaluators(report: Report, room: Room) -> Section:
    rules = {rule.name: rule for rule in report.manifest.evaluators}
    # Those with unscored outputs first, so that truncation never hides an error.
    ranked = sorted(report.evaluators.items(), key=lambda item: item[1].scored == item[1].total)
    listing = dict(ranked[: room.rows])
    summaries = listing.values()
    columns = {
        "Evaluator": [Text(cut(name, room.text) + _role(rules.get(name))) for name in listing],
        "Score": [Text(mean(one.score, 10)) for one in summaries],
        "95% interval": [interval(one.score, 10) for one in summaries],
        "Pass rate": [Text(mean(one.pass_rate, 1)) for one in summaries],
        "Scored": [_scored(one) for one in summaries],
        "Judge confidence": [_steady(one.confidence) for one in summaries],
        "Consistency": [_steady(one.consistency) for one in summaries],
    }
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for name, summary in listing.items():
        if remarks := _remarks(summary, report):
            alike[remarks].append(cut(name, room.text))
    blocks: list[Block] = [table(columns), *room.rest(len(ranked), "evaluator")]
    for remarks, names in alike.items():
        whose = "" if len(names) == len(listing) else f"{listed(names)}: "
        blocks.append(Text(whose + remarks, "muted"))
    return Section("Evaluators", blocks)


def _role(rule: Rule | None) -> str:
    roles = [] if not rule or rule.required else ["optional"]
    roles += [] if not rule or rule.weight == 1 else [f"weight {rule.weight:g}"]
    return f" ({', '.join(roles)})" if roles else ""


def _scored(summary: EvaluatorSummary) -> Text:
    gaps = unscored(summary.errors, summary.pending, summary.missing)
    text = ", ".join([out_of(summary.scored, summary.total), *gaps])
    return Text(text, "void" if summary.errors or summary.missing else "warn" if gaps else "plain")


def _steady(value: float | None) -> Text:
    return Text(points(value), "muted" if value is None else "plain")


def _remarks(summary: EvaluatorSummary, report: Report) -> str:
    # If the run's own value is unknown too, the Results section has already said why.
    remarks = [
        f"{_LABELS[measure]} is unknown: {why}."
        for measure, why in summary.unknown.items()
        if getattr(report, measure) is not None
    ]
    if summary.includes_judge_noise:
        remarks.append("Consistency includes judge noise.")
    if summary.plain_mean is not None and points(summary.plain_mean) != mean(summary.score, 10):
        plain = points(summary.plain_mean)
        remarks.append(f"With no repeat dropped or outvoted, the score is {plain}.")
    if summary.judge_deviation and summary.alpha is not None:
        spread = f", with a standard deviation of {summary.judge_deviation:.4g} on its own scale"
        remarks.append(
            f"Agreement between repeats (alpha) is {summary.alpha:.3f}{spread * summary.scaled}."
        )
    if summary.variance:
        shares = {name: getattr(summary.variance, key) for key, name in _SOURCES.items()}
        known = [f"{name} {percent(share)}" for name, share in shares.items() if share is not None]
        remarks.append(f"Variance: {', '.join(known)}.")
    return " ".join([*remarks, summary.advice or ""]).strip()


def trials(report: Report, room: Room) -> Section:
    most = len(report.pass_at_k)
    if most < 2:
        return Section("Trials", [])
    ks = [k for k in map(int, report.pass_at_k) if k <= 5 or k in (10, 20, 50, most)]
    columns = {"Of k trials": [Text("any passes (pass@k)"), Text("all pass (pass^k)")]}
    for k in ks:
        chances = report.pass_at_k[str(k)], report.pass_all_k[str(k)]
        columns[f"k = {k}"] = [Text(rate(chance)) for chance in chances]
    return Section("Trials", [table(columns)])


def spending(report: Report, room: Room) -> Section:
    sides: dict[str, str | None] = {}
    for side, spent in report.spending.items():
        parts = [counted(max(spent.calls, spent.requests), "call"), f"cost {dollars(spent.cost)}"]
        if spent.input_tokens is not None or spent.output_tokens is not None:
            sent, received = (
                UNKNOWN if tokens is None else f"{tokens:,}"
                for tokens in (spent.input_tokens, spent.output_tokens)
            )
            parts.append(f"tokens {sent} in and {received} out")
        if spent.latency_median is not None and spent.latency_p95 is not None:
            median, tail = seconds(spent.latency_median), seconds(spent.latency_p95)
            parts.append(f"median {median}, p95 {tail}")
        if spent.interrupted:
            parts[0] += f" ({spent.interrupted:,} cancelled in flight, at an unknown cost)"
            parts[1] += " or more" if spent.cost is not None else ""
        sides[side.capitalize()] = ", ".join(parts)
    return Section("Spending", facts(sides))

"""A stretch of production, added up. Quality is that of the random sample alone."""

import re
from collections import Counter, defaultdict
from datetime import UTC, datetime

import msgspec
from msgspec import Struct, structs

from steelyard.analysis.stats.intervals import Estimate, estimate
from steelyard.core.errors import BadInput
from steelyard.core.records import timestamp
from steelyard.core.values import TraceGap, excerpt
from steelyard.service.online.rules import find
from steelyard.store.db.database import Database, Row
from steelyard.store.online import gaps, inbox, rules, summaries, windows
from steelyard.store.online.changes import SHORTEST
from steelyard.store.online.inbox import Backlog
from steelyard.store.online.rules import OnlineRule
from steelyard.store.online.summaries import Summary
from steelyard.store.online.windows import Window
from steelyard.store.runs import runs

_UNITS = {"m": 60_000, "h": 3_600_000, "d": 86_400_000}
_STEPS = 24
_Grades = list[tuple[str, str, str, float | None]]


class Quality(Struct, frozen=True):
    """`total` counts the sample. Those that are not `scored` are left out of the means."""

    total: int
    scored: int
    outcomes: dict[str, int]
    pass_rate: Estimate | None
    score: Estimate | None


class Share(Struct, frozen=True):
    count: int
    of: int
    rate: Estimate | None


class Period(Struct, frozen=True):
    start: str
    traces: int
    failed: int


class RuleQuality(Struct, frozen=True, kw_only=True):
    rule: str
    sample: float | None
    """The lowest rate that was in force, to which the whole window is thinned."""
    quality: Quality
    evaluators: dict[str, Quality]
    periods: list[Quality]
    changed: list[str]
    """The evaluators of which the window holds more than one version."""
    calls_today: int
    calls_per_day: int


class Production(Struct, frozen=True, kw_only=True):
    start: str
    end: str
    traces: int
    rules: list[RuleQuality]
    latency_median: float | None
    latency_p95: float | None
    """Like the median, it may be up to 1% too long."""
    metered: int
    """The traces whose tokens are known, and counted."""
    input_tokens: int | None
    output_tokens: int | None
    priced: int
    """The traces whose cost is known, and counted."""
    cost: float | None
    failed: Share
    tool_errors: Share
    retrieval_errors: Share
    disliked: Share
    """Of the traces that have feedback."""
    periods: list[Period]
    backlog: Backlog
    gaps: list[TraceGap]
    """The spans that were dropped or lack text, of every rule, counted by the hour they came."""
    latest: str | None
    """When the newest trace began, in the window or not."""


def moment(milliseconds: int) -> str:
    return timestamp(milliseconds / 1000)


def window(db: Database, last: str, until: datetime | None, rule: str | None) -> Window:
    if not (match := re.fullmatch(r"([1-9][0-9]{0,3})([mhd])", last)):
        raise BadInput(f"{excerpt(last)} is no length of time. Write it as in 30m, 24h or 7d.")
    if rule is not None:
        find(db, rule)
    if until and not 2000 <= until.year < 3000:
        raise BadInput(f"until must be in the years 2000 to 2999, not in {until.year}.")
    length, end = int(match[1]) * _UNITS[match[2]], inbox.now() + 1
    if until:
        end = round(1000 * until.replace(tzinfo=until.tzinfo or UTC).timestamp())
    elif length % (_STEPS * SHORTEST) == 0:  # each period can then be whole summaries
        end += -end % SHORTEST
    return Window(end - length, end, length // _STEPS, rule)


def production(db: Database, window: Window) -> Production:
    starts = range(window.start, window.end, window.step)
    steps = summaries.read(db, [(start, start + window.step) for start in starts], window.rule)
    total = summaries.total(steps)
    whole, (median, slow) = total.sums, total.latency(0.5, 0.95)
    every = [one.rule for one in rules.every(db).values() if window.rule in (None, one.rule.name)]
    latest = windows.latest(db)
    return Production(
        start=moment(window.start),
        end=moment(window.end),
        traces=whole.traces,
        rules=[_of_rule(db, window, one, steps) for one in every],
        latency_median=median,
        latency_p95=slow,
        metered=whole.metered,
        input_tokens=whole.input_tokens if whole.metered else None,
        output_tokens=whole.output_tokens if whole.metered else None,
        priced=whole.priced,
        cost=round(whole.cost, 10) if whole.priced else None,
        failed=_share(whole.failed, whole.traces),
        tool_errors=_share(whole.tool_errors, whole.tool_calls),
        retrieval_errors=_share(whole.retrieval_errors, whole.retrievals),
        disliked=_share(whole.rated - whole.liked, whole.rated),
        periods=[
            Period(moment(start), step.sums.traces, step.sums.failed)
            for start, step in zip(starts, steps, strict=True)
        ],
        backlog=inbox.backlog(db),
        gaps=gaps.between(db, window.start, window.end),
        latest=None if latest is None else moment(latest),
    )


def _share(count: int, of: int) -> Share:
    return Share(count, of, estimate({1.0: count, 0.0: of - count}))


class _Tally:
    def __init__(self) -> None:
        self.outcomes, self.scores = Counter[str](), Counter[float]()

    def add(self, outcome: str, score: float | None, count: int) -> None:
        self.outcomes[outcome] += count
        if score is not None and outcome in ("pass", "fail"):
            self.scores[score] += count

    def quality(self) -> Quality:
        passed, failed = self.outcomes["pass"], self.outcomes["fail"]
        return Quality(
            self.outcomes.total(),
            passed + failed,
            dict(self.outcomes),
            estimate({1.0: passed, 0.0: failed}),
            estimate(self.scores, 0, 10),
        )


def _sample(db: Database, window: Window, steps: list[Summary]) -> tuple[float | None, list[Row]]:
    """The rule's lowest rate, and the sample at that rate: step, outcome, score, grades, count."""
    rates = [step.rates[window.rule] for step in steps if window.rule in step.rates]
    rate = min(rates, default=None)
    found = []
    for number, step in enumerate(steps):
        for (rule, own, *verdict), count in step.outcomes:
            if rule != window.rule:
                continue
            if own != rate:  # a stretch that was sampled more densely would outweigh the rest
                return rate, windows.outcomes(db, window, rate or 0.0)
            found.append((number, *verdict, count))
    return rate, found


def _of_rule(db: Database, window: Window, rule: OnlineRule, steps: list[Summary]) -> RuleQuality:
    rate, sample = _sample(db, structs.replace(window, rule=rule.name), steps)
    whole, periods, unasked = _Tally(), [_Tally() for _ in range(_STEPS)], _Tally()
    evaluators, versions = defaultdict[str, _Tally](_Tally), defaultdict[str, set[str]](set)
    for step, outcome, score, grades, count in sample:
        whole.add(outcome, score, count)
        periods[step].add(outcome, score, count)
        if not grades:
            unasked.add(outcome, score, count)
        for name, version, own, points in msgspec.json.decode(grades or "[]", type=_Grades):
            evaluators[name].add(own, points, count)
            versions[name].add(version)
    for tally in evaluators.values():  # as in a run, a crash counts against each
        tally.outcomes += unasked.outcomes
        tally.scores += unasked.scores
    return RuleQuality(
        rule=rule.name,
        sample=rate,
        quality=whole.quality(),
        evaluators={name: tally.quality() for name, tally in evaluators.items()},
        periods=[tally.quality() for tally in periods],
        changed=sorted(name for name, seen in versions.items() if len(seen) > 1),
        calls_today=rules.calls(db, rule.name, runs.now()[:10]),
        calls_per_day=rule.spec.calls_per_day,
    )

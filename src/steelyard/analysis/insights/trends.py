"""An experiment over its runs, and its drift alerts. This is what `trend --json` prints."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from steelyard.analysis.stats.intervals import Estimate
from steelyard.analysis.wording import counted, listed, p_value, percent, points
from steelyard.core.records import Decision
from steelyard.core.values import digest

Measure = Literal["pass_rate", "score"]


class Series(NamedTuple):
    kind: Literal["overall", "slice", "evaluator"]
    name: str | None
    measure: Measure


class Low(Struct, frozen=True):
    """A series in which one run is below the baseline by more than the tolerance."""

    series: Series
    baseline: float
    value: float
    """Both are means from 0 to 1, of the cases that the two runs share."""
    cases: int
    p: float | None = None
    """Null unless the loss is statistically significant."""
    window: int = 1


class Level(Struct, frozen=True):
    pass_rate: Estimate | None
    score: Estimate | None
    rated: int = 0
    scored: int = 0
    total: int = 0
    """`rated` and `scored` are the sample sizes of the pass rate and the score, out of `total`."""


class Point(Level, frozen=True, kw_only=True):
    run: str
    created: str
    label: str | None
    version: str | None = None
    decision: Decision
    exception_to: Decision | None = None
    """What the decision is without its release exception."""
    approved: bool
    changes: list[str]
    """What changed version since the previous run."""
    slices: dict[str, Level]
    evaluators: dict[str, Level]


class Alert(Struct, kw_only=True):
    """One drop, from the run where it became significant until a run is back within tolerance."""

    id: str
    """The same in every later trend, so that it need be sent only once."""
    kind: str
    name: str | None
    measure: Measure
    run: str
    baseline: str
    before: float
    after: float
    """A pass rate from 0 to 1, or a score from 0 to 10, in `run`."""
    cases: int
    p: float
    changes: list[str]
    """What changed version between the baseline and `run`."""
    message: str
    ended: str | None = None
    """The run that recovered, or that was approved as the new baseline. Null while it is open."""


class Trend(Struct, frozen=True, kw_only=True):
    experiment: str
    label: str | None
    baseline: str
    """The run that the latest run is compared with."""
    approved: bool
    """False if no run is approved, so that the first is the baseline."""
    points: list[Point]
    """Oldest first."""
    alerts: list[Alert]
    notes: list[str]


class Reading(Struct, frozen=True):
    """One run against its baseline."""

    lows: list[Low]
    changes: list[str]
    notes: list[str]


def alerts(baseline: str, readings: Iterable[tuple[str, Reading]]) -> list[Alert]:
    """From the readings of the runs that follow one baseline, in order."""
    every: list[Alert] = []
    standing: dict[Series, Alert] = {}
    for run, reading in readings:
        for series in standing.keys() - {low.series for low in reading.lows}:
            standing.pop(series).ended = run
        for low in reading.lows:
            if low.p is not None and low.series not in standing:
                standing[low.series] = _alert(low, low.p, run, baseline, reading.changes)
                every.append(standing[low.series])
    return every


def called(series: Series) -> str:
    return "the experiment" if series.name is None else f'the {series.kind} "{series.name}"'


def _alert(low: Low, p: float, run: str, baseline: str, changes: Sequence[str]) -> Alert:
    kind, name, measure = low.series
    top = 10 if measure == "score" else 1
    before, after = round(top * low.baseline, 10), round(top * low.value, 10)
    was, now = (points(value) if top == 10 else percent(value) for value in (before, after))
    message = (
        f"The {measure.replace('_', ' ')} of {called(low.series)} fell from {was} in the baseline"
        f" to {now} ({counted(low.cases, 'case')}; {p_value(p)} over {counted(low.window, 'run')})."
    )
    return Alert(
        id=digest((baseline, run, low.series)),
        kind=kind,
        name=name,
        measure=measure,
        run=run,
        baseline=baseline,
        before=before,
        after=after,
        cases=low.cases,
        p=p,
        changes=list(changes),
        message=f"{message} Changed since: {listed(changes)}." if changes else message,
    )

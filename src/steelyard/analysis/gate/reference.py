"""Cumulative loss: small drops summed over successive baselines since a reference run.

Each step is measured with the evaluators of that time, on the cases that its two runs share. So the
sum survives a change of either, and the reference run itself is never needed again.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import fsum, sqrt

from msgspec import Struct

from steelyard.analysis.gate.comparison import Pairing, PairTally, measured
from steelyard.analysis.gate.measures import PASS_RATE, Measure
from steelyard.analysis.gate.regression import EPSILON
from steelyard.analysis.report import TotalLoss
from steelyard.analysis.wording import counted
from steelyard.core.hints import hint
from steelyard.core.views import Check

DEVIATIONS = {"pass_rate": 3.0, "slice": 4.0}
OTHER_DEVIATIONS = 3.5
"""Standard deviations that a total must exceed. Strict, since every merge tests it again."""
FEWEST_IN_SLICE = 5
"""The minimum loss, in cases. In a small slice, one case is already beyond the tolerance."""


class Tracked(Struct, frozen=True):
    key: str
    name: str
    measure: Measure
    cases: PairTally
    deviations: float
    is_slice: bool = False


def totals(
    pairing: Pairing, measures: Sequence[Measure], baseline: str, carried: Mapping[str, TotalLoss]
) -> dict[str, TotalLoss]:
    """The totals including this run. A metric with a clear gain restarts from this run."""
    found = {}
    for one in _tracked(pairing, measures):
        loss, variance = _step(one)
        was = carried.get(one.key) or TotalLoss(baseline, 0, 0.0, 0.0)
        steps, total = was.steps + 1, round(was.loss + loss, 10) + 0.0
        # The average over all steps is the better estimate, unless this run has fewer trials.
        variance = max(variance, (was.variance * was.steps + variance) / steps)
        if (total or variance) and -total <= one.deviations * sqrt(variance) + EPSILON:
            found[one.key] = TotalLoss(was.since, steps, total, round(variance, 12))
    return found


def checks(
    pairing: Pairing, measures: Sequence[Measure], found: Mapping[str, TotalLoss], tolerance: float
) -> Iterator[Check]:
    said = set()
    for one, total in _beyond(pairing, measures, found, tolerance):
        if total.loss > one.deviations * sqrt(total.variance) and total.loss not in said:
            said.add(total.loss)
            reason = (
                f"Small losses have added up: {_lost(one, total)}, which is beyond the tolerance."
            )
            yield Check("cumulative_regression", "REVIEW", reason).advising(hint("approve"))


def unclear(
    pairing: Pairing, measures: Sequence[Measure], found: Mapping[str, TotalLoss], tolerance: float
) -> str | None:
    return next((_lost(*two) for two in _beyond(pairing, measures, found, tolerance)), None)


def note(found: Mapping[str, TotalLoss]) -> Iterator[str]:
    total = found.get(PASS_RATE.key)
    if total and total.steps > 1 and total.loss > sqrt(total.variance):
        lost = _lost(Tracked(PASS_RATE.key, PASS_RATE.name, PASS_RATE, {}, 0), total)
        yield f"In all, {lost}."


def _beyond(
    pairing: Pairing, measures: Sequence[Measure], found: Mapping[str, TotalLoss], tolerance: float
) -> Iterator[tuple[Tracked, TotalLoss]]:
    """The totals beyond the tolerance. A single step is left to the other rules."""
    for one in _tracked(pairing, measures):
        total = found.get(one.key)
        if total and total.steps > 1 and total.loss > tolerance + EPSILON:
            lost = total.loss * sum(one.cases.values())
            if not one.is_slice or lost > FEWEST_IN_SLICE - EPSILON:
                yield one, total


def slice_key(name: str) -> str:
    return f"slice:{name}"


def _tracked(pairing: Pairing, measures: Sequence[Measure]) -> Iterator[Tracked]:
    for one in measures:
        deviations = DEVIATIONS.get(one.kind, OTHER_DEVIATIONS)
        yield Tracked(one.key, one.name, one, pairing.tally, deviations)
    for name, cases in pairing.by_slice.items():
        called = f'the pass rate of the slice "{name}"'
        yield Tracked(slice_key(name), called, PASS_RATE, cases, DEVIATIONS["slice"], True)


def _step(one: Tracked) -> tuple[float, float]:
    """The mean loss, and the variance that it would have if nothing had changed."""
    pairs = measured(one.cases, one.measure.values)
    losses, variances, up, down = [], [], 0.0, 0.0
    for (old, new), cases in pairs.items():
        was, now = fsum(old) / len(old), fsum(new) / len(new)
        losses.append(cases * (was - now))
        if degrees := len(old) + len(new) - 2:
            squares = fsum([*((x - was) ** 2 for x in old), *((x - now) ** 2 for x in new)])
            variances.append(cases * squares / degrees * (1 / len(old) + 1 / len(new)))
        elif now > was:
            up += cases * (now - was) ** 2
        else:
            down += cases * (now - was) ** 2
    if up and down:  # with one trial a side, only moves in both directions can be noise
        variances.append(4 * up * down / (up + down))
    count = max(1, pairs.total())
    return fsum(losses) / count, fsum(variances) / count**2


def _lost(one: Tracked, total: TotalLoss) -> str:
    points = f"{10 * total.loss:.2f}" if one.measure.scaled else f"{100 * total.loss:.1f}"
    return (
        f"{one.name} has fallen by {points} points over {counted(total.steps, 'run')}"
        f" since the reference run {total.since}"
    )

"""A candidate beside its baseline: which cases pair, which moved, and by how much."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from math import fsum

from msgspec import Struct

from steelyard.analysis.intervals import estimate
from steelyard.analysis.report import Comparison, Shift, SliceShift
from steelyard.analysis.results import CaseResult, Graded
from steelyard.analysis.shuffle import Pair, least_p, p_worse
from steelyard.core.views import Change

SLICE_BLOCK = 0.015
CERTAIN_LOSS = 0.001

PairTally = Mapping[tuple[Graded, Graded], int]
Measure = Callable[[Graded], tuple[float, ...]]


def passes(graded: Graded) -> tuple[float, ...]:
    return graded.passes


def scores(graded: Graded) -> tuple[float, ...]:
    return graded.scores


class Pairing(Struct, frozen=True):
    """Cases matched by id. `before[n]` and `after[n]` are one case, with the same content."""

    before: list[CaseResult]
    after: list[CaseResult]
    new: list[CaseResult]
    changed: list[CaseResult]
    gone: list[str]

    def __iter__(self) -> "zip[tuple[CaseResult, CaseResult]]":
        return zip(self.before, self.after, strict=True)

    @property
    def scaled(self) -> bool:
        """On either side, since a candidate that always crashes gets no scaled grade."""
        sides = {result.graded for side in (self.before, self.after) for result in side}
        return any(graded.scaled for graded in sides)

    def suspects(self) -> list[tuple[CaseResult, CaseResult]]:
        """The critical cases with a lower pass share than in the baseline."""
        return [
            (before, after)
            for before, after in self
            if after.critical and change(before.graded, after.graded) == "regressed"
        ]


def pair(
    baseline: Iterable[CaseResult], candidate: Iterable[CaseResult], edited: Collection[str] = ()
) -> Pairing:
    """`edited` names cases that changed in a way that their content hash does not cover."""
    waiting = {result.id: result for result in baseline}
    pairing = Pairing([], [], [], [], [])
    for after in candidate:
        before = waiting.pop(after.id, None)
        if before is None:
            pairing.new.append(after)
        elif before.content != after.content or after.id in edited:
            pairing.changed.append(after)
        else:
            pairing.before.append(before)
            pairing.after.append(after)
    pairing.gone.extend(waiting)
    return pairing


def change(before: Graded, after: Graded) -> Change:
    """By the share of passing trials, so 2 of 3 to 1 of 3 is a regression."""
    was, now = before.share, after.share
    if was is None or now is None:
        return "undecided"
    if abs(now - was) > 1e-9:
        return "improved" if now > was else "regressed"
    return "unchanged_pass" if now == 1 else "unchanged_fail"


def measured(tally: PairTally, measure: Measure) -> Counter[Pair]:
    pairs: Counter[Pair] = Counter()
    for (before, after), cases in tally.items():
        if measure(before) and measure(after):
            pairs[measure(before), measure(after)] += cases
    return pairs


def compare(
    pairing: Pairing,
    *,
    baseline: str,
    label: str | None,
    scaled: bool,
    tolerance: float,
    seed: int,
    unchecked: Collection[str] = (),
) -> Comparison:
    """Scores are tested only where an evaluator is `scaled`. `unchecked` slices are unfinished."""
    tally: Counter[tuple[Graded, Graded]] = Counter()
    slices: defaultdict[str, Counter[tuple[Graded, Graded]]] = defaultdict(Counter)
    shapes = Counter((before.graded, after.graded, after.slices) for before, after in pairing)
    changes: Counter[str] = Counter()
    for (before, after, names), cases in shapes.items():
        tally[before, after] += cases
        changes[change(before, after)] += cases
        for name in names:
            slices[name][before, after] += cases

    tests = 2 if scaled else 1
    strictest = SLICE_BLOCK / tests / max(1, len(slices))

    def shift(cases: PairTally, measure: Measure, in_slice: bool) -> Shift | None:
        pairs = measured(cases, measure)
        top = 1 if measure is passes else 10
        differences: Counter[float] = Counter()
        for (was, now), number in pairs.items():
            differences[top * (_mean(now) - _mean(was))] += number
        if (delta := estimate(differences, -top, top)) is None:
            return None
        fell = delta.value < -tolerance * top - 1e-9
        tested = (measure is passes or scaled) and (fell or not in_slice)
        p = (
            p_worse(pairs, seed, strictest if in_slice else CERTAIN_LOSS / tests)
            if tested
            else None
        )
        was_, now_ = (
            round(top * fsum(_mean(two[side]) * n for two, n in pairs.items()) / pairs.total(), 10)
            for side in (0, 1)
        )
        return Shift(was_, now_, delta, pairs.total(), p)

    def slice_shift(name: str, cases: PairTally) -> SliceShift:
        pairs = measured(cases, passes)
        return SliceShift(
            shared=sum(cases.values()),
            baseline_passed=sum(n for (was, _), n in cases.items() if was.outcome == "pass"),
            passed=sum(n for (_, now), n in cases.items() if now.outcome == "pass"),
            pass_rate=shift(cases, passes, in_slice=True),
            score=shift(cases, scores, in_slice=True),
            checked=name not in unchecked,
            too_small=not pairs or least_p(pairs) > strictest,
        )

    return Comparison(
        baseline=baseline,
        baseline_label=label,
        shared=len(pairing.after),
        improved=changes["improved"],
        regressed=changes["regressed"],
        unchanged_pass=changes["unchanged_pass"],
        unchanged_fail=changes["unchanged_fail"],
        undecided=changes["undecided"],
        critical_regressions=[after.id for _, after in pairing.suspects()],
        new=[result.id for result in pairing.new],
        gone=pairing.gone,
        changed=[result.id for result in pairing.changed],
        pass_rate=shift(tally, passes, in_slice=False),
        score=shift(tally, scores, in_slice=False),
        slices={name: slice_shift(name, cases) for name, cases in slices.items()},
    )


def _mean(values: Sequence[float]) -> float:
    return fsum(values) / len(values)

"""One run's metrics. Repeats give a grade, trials give a case's mean, and cases weigh equally."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import fsum

from msgspec import Struct, structs

from steelyard.analysis.judges.trust import measure
from steelyard.analysis.repeats import Grade
from steelyard.analysis.report import EvaluatorSummary, Group
from steelyard.analysis.results import CaseResult, Graded, mean
from steelyard.analysis.stats.intervals import Estimate, estimate, pass_all_k, pass_at_k
from steelyard.core.records import Rule

Tally = Mapping[Graded, int]
Values = Callable[[Graded], Sequence[float]]


class Summary(Struct, frozen=True):
    tally: Tally
    overall: Group
    slices: dict[str, Group]
    evaluators: dict[str, EvaluatorSummary]


def summarize(results: Iterable[CaseResult], rules: Sequence[Rule]) -> Summary:
    tally: Counter[Graded] = Counter()
    slices: defaultdict[str, Counter[Graded]] = defaultdict(Counter)
    for (graded, names), count in Counter((r.graded, r.slices) for r in results).items():
        tally[graded] += count
        for name in names:
            slices[name][graded] += count
    return Summary(
        tally,
        _group(tally),
        {name: _group(cases) for name, cases in slices.items()},
        {rule.name: _evaluator(tally, index, rule) for index, rule in enumerate(rules)},
    )


def count(tally: Tally, of: Callable[[Graded], int]) -> int:
    return sum(of(graded) * cases for graded, cases in tally.items())


def failures(tally: Tally) -> dict[str, int]:
    """Cases by class. A case with findings of several classes counts under each."""
    classes: Counter[str] = Counter()
    for graded, cases in tally.items():
        for name in graded.classes:
            classes[name] += cases
    return dict(classes.most_common())


def possible_pass_rates(tally: Tally) -> tuple[float, float] | None:
    """The pass rate if all trials without a verdict fail, and if all pass. None without any."""
    if all(len(graded.passes) == len(graded.trials) for graded in tally):
        return None

    def share(outcomes: tuple[str, ...]) -> float:
        return fsum(
            cases * sum(trial.outcome in outcomes for trial in graded.trials) / len(graded.trials)
            for graded, cases in tally.items()
        ) / sum(tally.values())

    return round(share(("pass",)), 10), round(1 - share(("fail",)), 10)


def by_k(tally: Tally, trials: int) -> tuple[dict[str, float | None], dict[str, float | None]]:
    """pass@k and pass^k, each over the cases that have k trials with a verdict."""
    shapes: Counter[tuple[int, int]] = Counter()
    for graded, cases in tally.items():
        shapes[int(sum(graded.passes)), len(graded.passes)] += cases

    def average(chance: Callable[[int, int, int], float], k: int) -> float | None:
        enough = [(chance(*shape, k), cases) for shape, cases in shapes.items() if shape[1] >= k]
        total = sum(cases for _, cases in enough)
        return round(fsum(value * cases for value, cases in enough) / total, 10) if total else None

    ks = range(1, trials + 1)
    return {str(k): average(pass_at_k, k) for k in ks}, {str(k): average(pass_all_k, k) for k in ks}


def clustered(overall: Group, groups: Iterable[Sequence[Graded]]) -> Group:
    """The same means, with intervals clustered by groups of related cases."""
    rates: Counter[float] = Counter()
    scores: Counter[float] = Counter()
    for group in groups:
        rates.update(_group_mean([graded.passes for graded in group]))
        scores.update(10 * value for value in _group_mean([graded.scores for graded in group]))

    def widened(plain: Estimate | None, wide: Estimate | None) -> Estimate | None:
        if not plain or not wide:
            return plain
        return Estimate(plain.value, min(wide.low, plain.value), max(wide.high, plain.value))

    return structs.replace(
        overall,
        pass_rate=widened(overall.pass_rate, estimate(rates)),
        score=widened(overall.score, estimate(scores, 0, 10)),
    )


def _group_mean(cases: Sequence[Sequence[float]]) -> list[float]:
    means = [fsum(values) / len(values) for values in cases if values]
    return [fsum(means) / len(means)] if means else []


def _estimate(tally: Tally, values: Values, top: float) -> Estimate | None:
    means: Counter[float] = Counter()
    for graded, cases in tally.items():
        if (value := mean(values(graded))) is not None:
            means[top * value] += cases
    return estimate(means, 0, top)


def _group(tally: Tally) -> Group:
    outcomes: Counter[str] = Counter()
    for graded, cases in tally.items():
        outcomes[graded.outcome] += cases
    return Group(
        total=outcomes.total(),
        passed=outcomes["pass"],
        failed=outcomes["fail"],
        errors=outcomes["error"],
        pending=outcomes["pending"],
        pass_rate=_estimate(tally, lambda graded: graded.passes, 1),
        score=_estimate(tally, lambda graded: graded.scores, 10),
        rated=count(tally, lambda graded: bool(graded.passes)),
        scored=count(tally, lambda graded: bool(graded.scores)),
        missing=count(tally, lambda graded: graded.unfinished),
    )


def _evaluator(tally: Tally, index: int, rule: Rule) -> EvaluatorSummary:
    cases: Counter[tuple[Grade, ...]] = Counter()
    for graded, number in tally.items():
        cases[tuple(trial.grades[index] for trial in graded.trials)] += number
    outcomes: Counter[str] = Counter()
    scores: Counter[float] = Counter()
    rates: Counter[float] = Counter()
    plain = []
    for grades, number in cases.items():
        for grade in grades:
            outcomes["missing" if grade.unfinished else grade.outcome] += number
        if scored := [grade for grade in grades if grade.score is not None]:
            scores[10 * fsum(grade.score or 0 for grade in scored) / len(scored)] += number
            rates[sum(grade.outcome == "pass" for grade in scored) / len(scored)] += number
            plain.append(number * fsum(grade.plain_mean or 0 for grade in scored) / len(scored))
    scaled = any(grade.scaled for grades in cases for grade in grades)
    return EvaluatorSummary(
        score=estimate(scores, 0, 10),
        pass_rate=estimate(rates),
        plain_mean=round(10 * fsum(plain) / scores.total(), 10) if scores else None,
        scored=outcomes["pass"] + outcomes["fail"],
        total=outcomes.total(),
        errors=outcomes["error"],
        pending=outcomes["pending"],
        missing=outcomes["missing"],
        repeat_errors=sum(one.errors * n for grades, n in cases.items() for one in grades),
        repeated=sum(n for grades, n in cases.items() for one in grades if len(one.repeats) > 1),
        scaled=scaled,
        **structs.asdict(measure(cases, rule, scaled)),
    )

"""How far a score can be trusted: confidence, consistency, and what to sample more of."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import fsum, sqrt

from msgspec import structs

from steelyard.analysis.repeats import Grade
from steelyard.analysis.report import Shares, Trust
from steelyard.analysis.stats.variance import components, steadiness
from steelyard.core.records import Rule


def measure(cases: Mapping[tuple[Grade, ...], int], rule: Rule, scaled: bool) -> Trust:
    """One evaluator's confidence and consistency, from each case's grades (one per trial)."""
    top = 10 if scaled else 1
    raw: Counter[tuple[tuple[float, ...], ...]] = Counter()
    for grades, number in cases.items():
        if outputs := tuple(tuple(top * r for r in g.repeats) for g in grades if g.repeats):
            raw[outputs] += number
    if not raw:
        scored = any(grade.score is not None for grades in cases for grade in grades)
        why = "no first repeat gave a verdict" if scored else "nothing was scored"
        unknown = dict.fromkeys(("confidence", "consistency"), why)
        return Trust(confidence=None, consistency=None, unknown=unknown)

    parts = components(raw)
    judge = 0.0 if parts.judge is None and rule.steady else parts.judge
    unknown = {}
    if judge is None:
        unknown["confidence"] = "it needs at least two repeats"
    if parts.target is None:
        unknown["consistency"] = "it needs at least two trials"
    low, high = rule.scale or (0.0, 1.0)
    clipped = [
        None if part is None else max(0.0, part) for part in (parts.case, parts.target, judge)
    ]
    return Trust(
        confidence=_rounded(None if judge is None else steadiness(judge, not scaled)),
        consistency=_rounded(
            None if parts.target is None else steadiness(parts.target, not scaled)
        ),
        variance=_shares(clipped),
        judge_deviation=_rounded(None if judge is None else sqrt(judge) * (high - low) / top),
        unknown=unknown,
        includes_judge_noise=judge is None and parts.target is not None,
        advice=_advice(raw, rule, *clipped),
    )


def overall(rules: Sequence[Rule], values: Iterable[float | None]) -> float | None:
    """Weighted like the score. Unknown if it is unknown for any required evaluator."""
    pairs = list(zip(rules, values, strict=True))
    if any(value is None and rule.required for rule, value in pairs):
        return None
    return _weighted((rule.weight, value) for rule, value in pairs)


def overall_confidence(rules: Sequence[Rule], values: Iterable[float | None]) -> float | None:
    """A deterministic check's 10 would hide a judge's noise, so it counts only if all are such."""
    pairs = list(zip(rules, values, strict=True))
    varying = [(rule, value) for rule, value in pairs if not rule.steady or value not in (None, 10)]
    counted = varying or pairs
    if not any(rule.weight for rule, value in counted if value is not None):
        counted = [(structs.replace(rule, weight=1), value) for rule, value in counted]
    return overall([rule for rule, _ in counted], (value for _, value in counted))


def total(
    rules: Sequence[Rule], score: float | None, stability: Iterable[tuple[float, float | None]]
) -> float | None:
    """The score, at the evaluators' summed weight, with the (weight, score) pairs of stability."""
    if score is None:
        return None
    return _weighted([(fsum(rule.weight for rule in rules), score), *stability])


def _weighted(pairs: Iterable[tuple[float, float | None]]) -> float | None:
    known = [(weight, value) for weight, value in pairs if value is not None]
    weight = fsum(weight for weight, _ in known)
    return _rounded(fsum(w * value for w, value in known) / weight) if weight else None


def _shares(parts: Sequence[float | None]) -> Shares | None:
    whole = fsum(part or 0 for part in parts)
    return Shares(*(part and round(part / whole, 10) for part in parts)) if whole else None


def _advice(
    raw: Mapping[tuple[tuple[float, ...], ...], int],
    rule: Rule,
    case: float | None,
    target: float | None,
    judge: float | None,
) -> str:
    """Name the largest component of the mean's variance: sampling it narrows the interval most."""
    if judge is None and rule.is_model:
        return "Add repeats: with one, the judge's variance is unknown."
    outputs = sum(len(trials) * number for trials, number in raw.items())
    repeats = sum(sum(map(len, trials)) * number for trials, number in raw.items())
    cases = sum(raw.values())
    parts = {
        "Add cases: the differences between cases": (case or 0) / cases,
        "Add trials: the target's changes from trial to trial": (target or 0) / outputs,
        "Add repeats: the evaluator's changes from repeat to repeat": (judge or 0) / repeats,
    }
    whole = fsum(parts.values())
    if not whole:
        return "Add cases: nothing varies, so only their number narrows the interval."
    advice, part = max(parts.items(), key=lambda item: item[1])
    if target is None and advice.startswith("Add cases"):
        return "Add cases to narrow the interval, or trials to learn how much the target varies."
    return f"{advice} make up {part / whole:.0%} of the uncertainty."


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 10)

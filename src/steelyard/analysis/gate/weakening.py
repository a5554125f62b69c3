"""Ways in which a run's gate is weaker than its baseline's. Each is REVIEW until approved."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, get_args

from steelyard.analysis.gate.comparison import Pairing
from steelyard.analysis.results import CaseResult
from steelyard.analysis.stats.shuffle import p_binomial
from steelyard.analysis.wording import counted, listed, percent
from steelyard.core.hints import hint
from steelyard.core.policy import ENOUGH_LABELS, Calibrated, Least, Policy
from steelyard.core.records import Rule
from steelyard.core.taxonomy import POLICY_FAILURE
from steelyard.core.values import Severity
from steelyard.core.views import Check

GATE_WEAKENED = "gate_weakened"
_CEILINGS = ("tolerance", "errors", "false_pass", "false_fail", "cost_increase", "latency_increase")
REAL_CHANGE = 0.01


def check(found: Sequence[str]) -> list[Check]:
    reason = f"The gate is weaker than the baseline's: {listed(found, separator='; ')}."
    return [Check(GATE_WEAKENED, "REVIEW", reason).advising(hint("approve"))] if found else []


def successors(old: Sequence[Rule], new: Sequence[Rule]) -> dict[int, int]:
    """Maps each old evaluator's index to its new one: matched by version, or by name and type."""
    found: dict[int, int] = {}
    keys: list[Callable[[Rule], object]] = [
        attrgetter("name", "version"),
        attrgetter("version"),
        attrgetter("name", "type"),
        _unnumbered,
    ]
    for key in keys:
        for before, was in enumerate(old):
            for after, now in enumerate(new):
                if before not in found and after not in found.values() and key(was) == key(now):
                    found[before] = after
    return found


def _unnumbered(rule: Rule) -> tuple[str, str]:
    """One with no name is called contains_2, say, until another is put before it."""
    is_default = re.fullmatch(rf"{re.escape(rule.type)}(_\d+)?", rule.name)
    return "" if is_default else rule.name, rule.type


def new_names(old: Sequence[Rule], new: Sequence[Rule]) -> dict[str, str]:
    return {old[before].name: new[after].name for before, after in successors(old, new).items()}


def counts(rule: Rule, policy: Policy) -> bool:
    """Whether the decision can turn on it, as it can on some optional evaluators."""
    return policy.relies_on(rule) or rule.failure in (POLICY_FAILURE, *policy.forbid)


def evaluators(old: Sequence[Rule], new: Sequence[Rule], policy: Policy) -> Iterator[str]:
    """`policy` is the baseline's, whose rules may depend on optional evaluators."""
    places, grave = successors(old, new), {POLICY_FAILURE, *policy.forbid}
    for index, was in enumerate(old):
        if not counts(was, policy):
            continue
        if index not in places:
            yield f'"{was.name}" was removed'
            continue
        now = new[places[index]]
        if was.required and not now.required:
            yield f'"{was.name}" is no longer required'
        elif was.negate != now.negate:
            yield f'"{was.name}" now passes what it failed, since negate changed'
        elif now.share(now.threshold) < was.share(was.threshold) - 1e-9:
            move = f"{was.threshold:g} to {now.threshold:g}"
            if now.threshold >= was.threshold:
                before, after = (percent(one.share(one.threshold)) for one in (was, now))
                move = f"{before} of its scale to {after}"
            yield f'the threshold of "{was.name}" went from {move}'
        elif was.failure in grave and now.failure not in (
            policy.forbid if was.failure in policy.forbid else grave
        ):
            yield f'"{was.name}" no longer fails as {was.failure}'


def more_lenient(
    old: Sequence[Rule],
    new: Sequence[Rule],
    as_scored: Sequence[CaseResult],
    regraded: Pairing,
    tolerance: float,
) -> Iterator[str]:
    """Evaluators that now pass baseline outputs which they failed before, beyond noise."""
    cases = list(zip(as_scored, regraded.before, strict=True))
    for before, after in successors(old, new).items():
        if not old[before].required or old[before].key == new[after].key:
            continue
        moves = [
            (first.grades[before].outcome, second.grades[after].outcome)
            for was, now in cases
            for first, second in zip(was.graded.trials, now.graded.trials, strict=False)
        ]
        gained, lost = moves.count(("fail", "pass")), moves.count(("pass", "fail"))
        beyond = new[after].steady and gained - lost > tolerance * len(moves)
        if gained > lost and (beyond or p_binomial(gained, lost) <= REAL_CHANGE):
            outputs = counted(gained, "output")
            yield f'"{new[after].name}" now passes {outputs} of the baseline that it failed'


def policy(old: Policy, new: Policy) -> dict[str, str]:
    """What was loosened, by its key."""
    was, now = _bounds(old), _bounds(new)
    found = {}
    for key, bound in was.items():
        is_ceiling = key.rpartition(".")[2] in _CEILINGS
        if key not in now:
            found[key] = f"policy.{key} was removed"
        elif now[key] > bound if is_ceiling else now[key] < bound:
            move = f"went from {bound:g} to {now[key]:g}" if key != "issues" else "allows more"
            found[key] = f"policy.{key} {move}"
    return found


def _bounds(policy: Policy) -> dict[str, float]:
    """Every rule as a number. Higher is stricter, except for `_CEILINGS`."""
    plain = ("pass_rate", "score", "confidence", "consistency", "corrected_score", "reviewers")
    found: dict[str, Any] = {key: getattr(policy, key) or None for key in plain}
    found |= {key: getattr(policy, key) for key in _CEILINGS if key in Policy.__struct_fields__}
    found["issues"] = policy.issues and 1 + get_args(Severity).index(policy.issues)
    found["scope"] = policy.scope and 1
    found |= {f"{key}.{name}": 1 for key in ("forbid", "require") for name in getattr(policy, key)}
    found |= _calibration("calibration", policy.calibration)
    sections: Mapping[str, Mapping[str, float | Least]]
    sections = {"slices": policy.slices, "evaluators": policy.evaluators}
    for section, rules in sections.items():
        for name, given in rules.items():
            least, key = given if isinstance(given, Least) else Least(given), f"{section}.{name}"
            found[f"{key}.pass_rate"], found[f"{key}.score"] = (
                least.pass_rate or None,
                least.score or None,
            )
            found |= _calibration(f"{key}.calibration", least.calibration)
    return {key: value for key, value in found.items() if value is not None}


def _calibration(key: str, given: float | Calibrated | None) -> dict[str, float | None]:
    if given is None:
        return {}
    least = given if isinstance(given, Calibrated) else Calibrated(kappa=given)
    found = {name: getattr(least, name) for name in Calibrated.__struct_fields__}
    found["labels"] = least.labels or (None if least.kappa is None else ENOUGH_LABELS)
    return {f"{key}.{name}": value for name, value in found.items()}

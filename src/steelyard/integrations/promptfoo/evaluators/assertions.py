"""An evaluator for cases that each have checks of their own.

A case only names checks and gives them values. The checks are defined in the experiment, including
any code.
"""

from collections.abc import Iterator, Sequence
from inspect import isawaitable
from math import fsum
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from steelyard.clients.inner import prepared
from steelyard.core.errors import BadInput, CallError, closest, under
from steelyard.core.plugins import Evaluator, Host
from steelyard.core.records import PASS_MARK
from steelyard.core.taxonomy import POLICY_FAILURE, gravest
from steelyard.core.values import Abstain, Case, Output, Score, Usage, digest
from steelyard.evaluators.check import Malformed, PartCheck
from steelyard.integrations.promptfoo.evaluators.script import SCORE, Script

_OUTER = ("name", "weight", "repeats", "negate", "required", "health")


class Assertion(Struct, forbid_unknown_fields=True, omit_defaults=True, eq=False):
    """One use of a check, or a set of assertions. A case's `expected` is such a set."""

    check: str | None = None
    value: Any = None
    """What the check sees as `expected`."""
    negate: bool = False
    parts: "list[Assertion]" = msgspec.field(default_factory=list, name="assert")
    threshold: float | None = None
    """A set passes when its weighted score reaches this. Without it, every assertion must pass."""
    weight: Annotated[float, Meta(ge=0)] = 1
    metric: str | None = None
    transform: list[str] = []

    def walk(self, before: tuple[str, ...] = ()) -> Iterator[tuple["Assertion", tuple[str, ...]]]:
        """This assertion and all nested ones, each with the transforms applied to its output."""
        chain = (*before, *self.transform)
        yield self, chain
        for part in self.parts:
            yield from part.walk(chain)

    def can_fail(self) -> bool:
        if self.threshold is not None:
            return self.threshold > 0
        return self.check is not None or any(p.weight and p.can_fail() for p in self.parts)


class _Result(NamedTuple):
    passed: bool
    score: float
    reason: str
    failure: str | None = None


class Assertions(Evaluator, kw_only=True):
    """Applies the `checks` that each case names in its `expected`, and no others.

    A case can only name checks and give them values, so whoever edits the dataset cannot add code,
    a model or an address. A check may not be a panel, a sandbox or one that waits for an answer. If
    any check is paid, every case counts as at least one call against `budget.calls`. A transform is
    `javascript` or `python_snippet`.

    `expected` is a set of assertions, as in `{"assert": [{"check": "icontains", "value": "x"}]}`.

    | Key | Of | Meaning |
    |---|---|---|
    | `assert` | a set | Its assertions and inner sets |
    | `threshold` | a set | The minimum weighted mean score. With none, everything must pass |
    | `check`, `value` | an assertion | The check's name, and what it sees as `expected` |
    | `negate` | an assertion | Swaps pass and fail. An error stays an error |
    | `weight` | either | Default 1. With 0, it is reported and fails nothing |
    | `metric` | either | A name for its score in `details.metrics` |
    | `transform` | either | Names of transforms, applied in order |
    """

    checks: dict[str, str | dict[str, Any]] = {}
    """Evaluators by name. Each sees the value that a case gives it as the expected answer."""
    transforms: dict[str, dict[str, Any]] = {}
    """Scripts by name, whose result is checked in place of the output."""

    display_name = "Per-case assertions"
    category = "Imported from promptfoo"
    needs_expected = True

    def prepare(self, host: Host) -> None:
        self._host, self._most_calls = host, 1
        self._checks: dict[str, Evaluator] = {}
        self._transforms: dict[str, Script] = {}
        for name, spec in self.checks.items():
            with under("checks", name):
                self._checks[name] = check = prepared("evaluator", spec, host)
                for key in _OUTER:
                    if isinstance(spec, dict) and key in spec:
                        raise BadInput(f"`{key}` belongs to a case's assertion, or outside.", key)
                if len(check.voices()) > 1 or check.queue != "evaluation":
                    raise BadInput("a panel, a sandbox or a callback cannot be one of `checks`.")
                low, high = check.scale or (0, 1)
                if not low < high or (check.threshold is not None and check.threshold > high):
                    raise BadInput("`threshold` must be on a `scale` that rises.", "threshold")
        for name, spec in self.transforms.items():
            with under("transforms", name):
                self._transforms[name] = prepared("evaluator", spec, host)
                if not isinstance(self._transforms[name], Script):
                    raise BadInput("a transform's type is javascript or python_snippet.", "type")
        self._all = [*self._checks.values(), *self._transforms.values()]
        vars(self).update(
            paid=any(one.paid for one in self._all),
            is_model=any(one.is_model for one in self._all),
            steady=all(one.steady for one in self._all),
        )

    def check(self, case: Case) -> None:
        calls = 0
        for one, _ in self._read(case).walk():
            if one.check is not None:
                check = self._checks[one.check]
                calls += check.paid * check.calls()
                with under("checks", one.check):
                    check.check(replace(case, expected=one.value))
        self._most_calls = max(self._most_calls, calls)

    def ready(self) -> Sequence[str]:
        return [note for one in self._all for note in one.ready()]

    def calls(self) -> int:
        return self._most_calls

    def reads(self) -> set[str]:
        return {column for one in self._all for column in one.reads()}

    def models(self) -> list[dict[str, Any]]:
        return [model for one in self._all for model in one.models()]

    def fingerprint(self) -> Any:
        return [
            {name: one.fingerprint() for name, one in named.items()}
            for named in (self._checks, self._transforms)
        ]

    def criteria_hashes(self) -> dict[str, str]:
        """Each by its name, so that a check that is added for new cases is no edit."""
        found = {}
        for name, one in (self._checks | self._transforms).items():
            options = msgspec.to_builtins(one).items()
            found[name] = digest({key: value for key, value in options if key != "model"})
            found |= {f"{what} of {name}": hash for what, hash in one.criteria_hashes().items()}
        return found

    def _read(self, case: Case) -> Assertion:
        try:
            whole = msgspec.convert(case.expected, Assertion)
        except msgspec.ValidationError as error:
            shape = '{"assert": [{"check": NAME, "value": ...}]}'
            raise BadInput(f"`expected` must be like {shape}: {error}.") from None
        for one, _ in whole.walk():
            is_set = one.check is None
            if (
                one.negate or one.value is not None
                if is_set
                else one.parts or one.threshold is not None
            ):
                raise BadInput("`value` and `negate` go with `check`; `threshold`, with `assert`.")
            for kind, known, names in (
                ("check", self._checks, [] if one.check is None else [one.check]),
                ("transform", self._transforms, one.transform),
            ):
                for name in names:
                    if name not in known:
                        raise BadInput(f'no {kind} is called "{name}". {closest(name, known)}')
        return whole

    async def __call__(self, case: Case, output: Output) -> Score | Abstain:
        whole = self._read(case)
        if not whole.can_fail():
            return Abstain("this case has no assertion that could fail it")
        asked = [(one, chain, self._checks[one.check]) for one, chain in whole.walk() if one.check]
        # Free checks run first, so that an error in one wastes no paid call.
        asked.sort(key=lambda item: item[2].paid)
        outputs: dict[tuple[str, ...], Output] = {(): output}
        results: dict[Assertion, _Result] = {}
        evidence: dict[Assertion, Any] = {}
        usages: list[Usage] = []
        paced = False
        for one, chain, check in asked:
            try:
                seen = await self._transformed(case, outputs, chain)
                if check.paid and paced:
                    await self._host.pace()
                paced |= check.paid
                verdict = await _verdict(check, replace(case, expected=one.value), seen, one.negate)
                usages += filter(None, [verdict.usage])
                if isinstance(verdict, Abstain):
                    return Abstain(f"{one.check}: {verdict.reason}", verdict.details, _sum(usages))
                results[one], evidence[one] = _result(check, verdict, one), verdict.details
            except CallError as error:
                usage = _sum([*usages, *filter(None, [error.usage])])
                raise CallError(
                    f"{one.check}: {error}", details=error.details, usage=usage
                ) from None
        total = _total(whole, results)
        listed = [
            {"check": one.check, "pass": result.passed, "score": result.score}
            | {"reason": result.reason}
            | ({"details": evidence[one]} if evidence.get(one) else {})
            for one, result in results.items()
            if one.check
        ]
        details = {"score": total.score, "metrics": _metrics(results), "assertions": listed}
        return Score(total.passed, total.reason, total.failure, details, _sum(usages))

    async def _transformed(
        self, case: Case, outputs: dict[tuple[str, ...], Output], chain: tuple[str, ...]
    ) -> Output:
        if chain not in outputs:
            before = await self._transformed(case, outputs, chain[:-1])
            if (value := await self._transforms[chain[-1]].run(case, before)) is None:
                raise CallError(f"the transform {chain[-1]} returned nothing")
            outputs[chain] = replace(before, value=value)
        return outputs[chain]


async def _verdict(check: Evaluator, case: Case, output: Output, negate: bool) -> Score | Abstain:
    try:
        answer = check.score(case, output) if isinstance(check, PartCheck) else check(case, output)
        verdict = await answer if isawaitable(answer) else answer
    except Malformed as malformed:  # it fails, negated or not
        return Score(negate, malformed.reason, malformed.failure)
    return verdict if isinstance(verdict, Score | Abstain) else Score(verdict)


def _result(check: Evaluator, verdict: Score, one: Assertion) -> _Result:
    value, (low, high) = verdict.value, check.scale or (0, 1)
    if isinstance(value, bool):
        passed, share = value, float(value)
    elif isinstance(value, int | float) and low <= value <= high:
        share = (value - low) / (high - low)
        passed = share >= PASS_MARK if check.threshold is None else value >= check.threshold
    else:
        raise CallError(f"it gave {value!r:.80}, not a bool or a number from {low:g} to {high:g}")
    score = 1 - share if one.negate else share
    if isinstance(check, Script):
        score = (verdict.details or {}).get(SCORE, score)
    reason = f"{'not ' * one.negate}{one.check}: {verdict.reason}"
    failure = gravest([check.failure, verdict.failure, check.default_failure])
    return _Result(passed != one.negate, score, reason, failure)


def _total(one: Assertion, results: dict[Assertion, _Result]) -> _Result:
    """Adds each set's result to the checks' results. An assertion with weight 0 cannot fail its
    set.
    """
    if one not in results:
        parts = [(part.weight, _total(part, results)) for part in one.parts]
        failed = [result for weight, result in parts if weight and not result.passed]
        failed.sort(key=lambda result: result.failure != POLICY_FAILURE)
        passed, score = not failed, _mean([(weight, result.score) for weight, result in parts])
        reasons = [result.reason for result in failed]
        if one.threshold is not None:
            passed = score >= one.threshold
            reasons.insert(0, f"the score is {score:.3g}, and {one.threshold:g} passes")
        reason = "; ".join(reasons) or "every assertion holds"
        results[one] = _Result(passed, score, reason, gravest(result.failure for result in failed))
    return results[one]


def _metrics(results: dict[Assertion, _Result]) -> dict[str, float]:
    named: dict[str, list[tuple[float, float]]] = {}
    for one, result in results.items():
        if one.metric:
            named.setdefault(one.metric, []).append((one.weight or 1, result.score))
    return {name: _mean(scores) for name, scores in named.items()}


def _mean(scores: list[tuple[float, float]]) -> float:
    weights = fsum(weight for weight, _ in scores)
    return fsum(weight * score for weight, score in scores) / weights if weights else 0.0


def _sum(usages: list[Usage]) -> Usage | None:
    return Usage.total(usages) if usages else None

"""Checks of the tools that an agent called."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta
from msgspec.structs import replace

from steelyard.clients.models.replies import field, read_tool_call
from steelyard.clients.traces import Step, given_trace, read_steps, require_trace
from steelyard.core.errors import BadInput, CallError
from steelyard.core.plugins import Host
from steelyard.core.records import FORBIDDEN_BY_CASE, FORBIDDEN_TOOLS, IGNORED_TOOLS
from steelyard.core.values import (
    CALLS_ASSUMED,
    Case,
    Output,
    Score,
    ToolCall,
    Trace,
    as_text,
    excerpt,
)
from steelyard.evaluators.check import Malformed
from steelyard.evaluators.pairing import count_in_order, fits, pair_in_any_order
from steelyard.evaluators.shares import ShareCheck, from_cell, tool_names
from steelyard.formats.traces.dialects import ANY_TOOL
from steelyard.formats.traces.evidence import unreported
from steelyard.formats.traces.parts import named

MAX_EXPECTED = 500

_ARGUMENTS = ("arguments", "args", "input", "kwargs", "parameters")


class ToolCalls(ShareCheck, kw_only=True):
    """Scores the share of calls that pair up with the expected ones. A broken guard scores 0.

    The expected calls are `expected.tool_calls`, or `expected` if it is a list. Each is
    `{name, arguments}`, or a name, which takes any arguments. `subset` allows more keys at any
    depth. 7 is 7.0, but not "7". With `extra`, an empty list of expected calls still means none. A
    case may expect up to 500 calls.

    Calls pair up one to one. The score is the pairs over the longer list, or with `extra` over the
    expected list, and passes at 1. `details` hold `recall`, `precision`, `missing` and
    `unexpected`.

    | Expected | Made | Score | With `ordered` | With `extra` |
    |---|---|---|---|---|
    | read, read | read | 0.5 | 0.5 | 0.5 |
    | read, write | write, read | 1 | 0.5 | 1 |
    | pay | pay, pay | 0.5 | 0.5 | 1 |

    In `ignore` and `forbidden`, `*` stands for any characters. With `error_prefix`, calls that are
    marked as errors are left out too. `forbidden` and `max_steps` see every call: ignored and
    failed ones, and those that only the spans show. They need no expected calls: `value: null`
    applies only those two. Messages may be in the shape of OpenAI's Chat Completions or Responses,
    Anthropic's Messages, pydantic-ai's or LangChain's.
    """

    value: Any = UNSET
    """The calls to expect. By default those of the case's expected answer."""
    ordered: bool = False
    """The calls must come in the expected order."""
    arguments: Literal["exact", "subset", "ignore"] = "exact"
    """How far the arguments must agree."""
    extra: bool = False
    """Allow calls beyond the expected ones."""
    ignore: list[str] = []
    """Tools whose calls do not count."""
    error_prefix: Annotated[str, Meta(min_length=1)] | None = None
    """How a tool's result starts when the call failed."""
    forbidden: Any = None
    """Tools that must not be called."""
    max_steps: Annotated[int, Meta(ge=0)] | None = None
    """The most calls that may be made."""

    display_name = "Tool calls"
    category = "Agents"
    needs_expected = True
    without_expected = {"forbidden": "", "max_steps": "", "value": ""}
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        if self.threshold is None:
            self.threshold = 1.0
        self._guarded = bool(self.forbidden) or self.max_steps is not None
        if self.value is None and not self._guarded:
            message = "with no expected calls, this cannot fail. Add `forbidden` or `max_steps`."
            raise BadInput(message, "value")
        if named("", self.ignore) and self.value is not None:
            raise BadInput("this leaves out every tool. Name those that do not matter.", "ignore")
        given = self.value is not None and self.value is not UNSET
        self._given = self.option(self.value, "value", _expected_calls) if given else None
        self._forbidden = self.option(self.forbidden or [], "forbidden", tool_names)
        self._only_guarded = 0
        self._compares = {self.value is not None} if self.value is not UNSET else set()
        """For each case so far, whether it expects calls."""

    def check(self, case: Case) -> None:
        super().check(case)
        if self.value is UNSET:
            self._compares.add(compares := self._expected(case, None) is not None)
            self._only_guarded += not compares and isinstance(case.expected, dict)

    def facts(self) -> dict[str, Any]:
        ignored = [ANY_TOOL] if self._compares == {False} else self.ignore
        if self.negate:
            return {}
        if (forbidden := self._forbidden.constant) is None:
            return {} if self._forbidden.needs_output else {FORBIDDEN_BY_CASE: self.forbidden}
        found = {FORBIDDEN_TOOLS: forbidden, IGNORED_TOOLS: self.max_steps is None and ignored}
        return {key: patterns for key, patterns in found.items() if patterns}

    def ready(self) -> Sequence[str]:
        note = "Cases with no expected.tool_calls, where only `forbidden` and `max_steps` apply"
        return [f"{note}: {self._only_guarded:,}."] if self._only_guarded else ()

    def score(self, case: Case, output: Output) -> Score:
        score = self._score(case, output)
        if self._path is None and CALLS_ASSUMED in output.details and not output.tool_calls:
            return replace(score, details={**(score.details or {}), CALLS_ASSUMED: True})
        return score

    def _score(self, case: Case, output: Output) -> Score:
        steps = read_steps(*self._trace(output))
        forbidden = self._forbidden(case, output)
        every = [step.call for step in steps]
        if output.trace:
            every += unreported(output.trace, every)
        if barred := dict.fromkeys(call.name for call in every if named(call.name, forbidden)):
            reason = f"it called a forbidden tool: {', '.join(barred)}"
            return Score(0.0, reason, "critical_policy_failure", {FORBIDDEN_TOOLS: list(barred)})
        if self.max_steps is not None and len(every) > self.max_steps:
            return Score(0.0, f"it made {len(every)} calls, over the budget of {self.max_steps}")
        expected = self._expected(case, output)
        for gap in (gap for gap in output.trace.gaps if gap.tool) if output.trace else ():
            is_compared = expected is not None and not named(gap.tool, self.ignore)
            if is_compared and self.extra and expected:
                is_compared = any(named(call.name, [gap.tool]) for call in expected)
            is_any = gap.tool == ANY_TOOL
            if is_compared or named(gap.tool, forbidden) or (is_any and forbidden):
                cure = "" if is_any else " Or leave it out of this check, as with `ignore`."
                raise CallError(f"the trace does not show every call. {gap.text}{cure}")
        if expected is None:
            return Score(1.0, f"no call breaks a rule, of {len(every)} made")
        expected = [call for call in expected if not named(call.name, self.ignore)]
        made = [step.call for step in steps if self._counts(step)]
        if output.trace and self.arguments != "ignore":
            _require_arguments(output.trace, expected, made)
        return self._compare(expected, made)

    def _trace(self, output: Output) -> tuple[Any, Any]:
        if self._path is None:
            require_trace(output)
            return given_trace(output)
        try:
            found = self.part(output)
        except Malformed as malformed:
            raise CallError(f"there is no trace to check: {malformed.reason}.") from None
        is_messages = isinstance(found, list) and any(field(item, "role") for item in found)
        return (found, None) if is_messages else (None, found)

    def _expected(self, case: Case, output: Output | None) -> list[ToolCall] | None:
        if self.value is not UNSET:
            return self._given(case, output) if self._given else None
        expected = from_cell(case.expected)
        calls = expected if isinstance(expected, list) else field(expected, "tool_calls")
        if calls is None and self._guarded:
            return None
        if calls is None:
            raise BadInput(
                "no calls are expected. List them in `expected` or `expected.tool_calls`, or give"
                " this check `value`, `forbidden` or `max_steps`."
            )
        try:
            return _expected_calls(calls)
        except BadInput as error:
            raise BadInput(f"`expected` {error}") from None

    def _counts(self, step: Step) -> bool:
        if named(step.call.name, self.ignore):
            return False
        if self.error_prefix is None or step.result is UNSET:
            return True
        return not (step.failed or as_text(step.result).startswith(self.error_prefix))

    def _compare(self, expected: list[ToolCall], made: list[ToolCall]) -> Score:
        options = [[n for n, got in enumerate(made) if self._fits(got, call)] for call in expected]
        free = pair_in_any_order(options)
        paired = count_in_order(options) if self.ordered else len(free)
        # Were more calls always allowed, a case that expects none could not fail.
        lenient = self.extra and bool(expected)
        total = len(expected) if lenient else max(len(expected), len(made))
        missing = [call for n, call in enumerate(expected) if n not in free]
        taken = set(free.values())
        others = [call for n, call in enumerate(made) if n not in taken]
        faults = [f"it made {paired} of {len(expected)} expected calls"]
        if paired < len(free):
            faults.append("the order is wrong")
        if missing:
            faults.append(_lack(missing[0], others, self.arguments == "subset"))
        if others and not lenient:
            faults.append(f"not expected: {', '.join(call.name for call in others[:5])}")
        details = {
            "recall": paired / len(expected) if expected else None,
            "precision": paired / len(made) if made else None,
            "missing": [call.name for call in missing],
            "unexpected": [call.name for call in others],
        }
        return Score(paired / total if total else 1.0, "; ".join(faults), details=details)

    def _fits(self, got: ToolCall, wanted: ToolCall) -> bool:
        if got.name != wanted.name:
            return False
        if self.arguments == "ignore" or wanted.arguments is None:
            return True
        given = {} if got.arguments is None else got.arguments
        return fits(given, wanted.arguments, self.arguments == "subset")


def _require_arguments(trace: Trace, expected: list[ToolCall], made: list[ToolCall]) -> None:
    """Arguments that a trace did not record are not wrong arguments."""
    compared = {call.name for call in expected if call.arguments is not None}
    cures = " ".join(gap.fix for gap in trace.gaps if gap.kind == "no_text")
    for call in made:
        if cures and call.arguments is None and call.name in compared:
            raise CallError(f"the trace lacks the arguments of {call.name}. {cures}")


def _lack(wanted: ToolCall, others: list[ToolCall], subset: bool) -> str:
    """Names the first argument that is wrong, if the tool was called at all."""
    near = next((call for call in others if call.name == wanted.name), None)
    if near is None:
        return f"missing: {wanted.name}"
    got, asked, subject = near.arguments, wanted.arguments, "the arguments"
    if isinstance(got, dict) and isinstance(asked, dict):
        for key in asked if subset else asked | got:
            if key not in got or key not in asked:
                return f"{wanted.name} {'has' if key in got else 'lacks'} the argument {key}"
            if not fits(got[key], asked[key], subset):
                got, asked, subject = got[key], asked[key], key
                break
    return f"{wanted.name} has {subject} {excerpt(got)}, not {excerpt(asked)}"


def _expected_calls(value: Any) -> list[ToolCall]:
    value = from_cell(value)
    calls = value if isinstance(value, list) else [value]
    if len(calls) > MAX_EXPECTED:
        raise BadInput(f"lists {len(calls):,} calls, over the limit of {MAX_EXPECTED}.")
    return [_expected_call(call) for call in calls]


def _expected_call(call: Any) -> ToolCall:
    """A misspelt key would let any arguments pass, so it is refused."""
    inner = {"name": call} if isinstance(call, str) else field(call, "function") or call
    if isinstance(name := field(inner, "name"), str) and name.strip():
        keys = inner.keys() - {"name", "id", "type"}
        if len(keys) <= 1 and keys <= set(_ARGUMENTS):
            return read_tool_call({"name": name, "arguments": inner[keys.pop()] if keys else None})
    raise BadInput(
        f"holds {excerpt(call)}, which is no tool call. Write a tool's name, or"
        ' {"name": ..., "arguments": {...}}.'
    )

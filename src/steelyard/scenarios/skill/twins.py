"""Each evaluator's twin, which judges the output made without the skill and decides nothing."""

import inspect
from collections.abc import Collection, Mapping
from importlib.metadata import entry_points
from typing import Any

import msgspec
from msgspec.structs import replace

from steelyard.core.errors import BadInput, CallError, closest
from steelyard.core.plugins import Evaluator, Host
from steelyard.core.taxonomy import EVALUATION_ERROR
from steelyard.core.values import Case, Output, Score
from steelyard.scenarios.skill.target import WITHOUT


def twin_name(name: str) -> str:
    return f"{name} ({WITHOUT})"


def read(spec: Any, host: Host, taken: Collection[str]) -> tuple[dict[str, Any], Evaluator]:
    """The spec under a name of its own, and its evaluator, which has been tried for faults."""
    if not isinstance(spec, Mapping):
        spec = {"type": "python", "function": spec} if callable(spec) else {"type": spec}
    options, points = dict(spec), entry_points(group="steelyard.evaluators")
    if (kind := str(options.pop("type", ""))) not in points.names:
        raise BadInput(f'no evaluator is called "{kind}". {closest(kind, points.names)}')
    try:
        evaluator: Evaluator = msgspec.convert(options, points[kind].load())
    except msgspec.ValidationError as error:
        raise BadInput(f"in this {kind} evaluator: {error}.") from None
    tried = replace(evaluator)
    tried.prepare(host)
    names = [tried.name or kind, *(f"{tried.name or kind}_{n + 2}" for n in range(len(taken)))]
    evaluator.name = evaluator.name or next(name for name in names if name not in taken)
    return {**spec, "name": evaluator.name}, evaluator


def twin(evaluator: Evaluator) -> Evaluator:
    """A subclass keeps all that the engine asks of an evaluator, a panel's voices included."""
    kind: Any = type(evaluator)

    def at_once(self: Evaluator, case: Case, output: Output) -> Any:
        other = _other(output)
        return _failed(self, other) or _bare(kind.__call__(self, case, other))

    async def in_time(self: Evaluator, case: Case, output: Output) -> Any:
        other = _other(output)
        return _failed(self, other) or _bare(await kind.__call__(self, case, other))

    call = in_time if inspect.iscoroutinefunction(kind.__call__) else at_once
    members = {"__call__": call, "__module__": __name__, "reusable": False}
    changes = {"name": twin_name(evaluator.name), "required": False, "weight": 0.0, "health": []}
    subclass = type(kind)(WITHOUT, (kind,), members)
    made: Evaluator = subclass(**msgspec.structs.asdict(evaluator) | changes)
    return made


def _other(output: Output) -> Output:
    if WITHOUT not in output.details:
        raise CallError("this output has no counterpart that was made without the skill.")
    return msgspec.convert(output.details[WITHOUT], Output)


def _failed(evaluator: Evaluator, other: Output) -> Score | None:
    if other.fault and other.fault.failure == EVALUATION_ERROR:
        raise CallError(other.fault.reason)
    # The engine flips a negated verdict, and a crash must not pass by that.
    return Score(evaluator.negate, other.fault.reason, other.fault.failure) if other.fault else None


def _bare(verdict: Any) -> Any:
    """What is wrong without the skill is no issue for anyone to fix."""
    return replace(verdict, issues=None) if isinstance(verdict, Score) else verdict

"""A Python function as an evaluator."""

from copy import deepcopy
from decimal import Decimal
from numbers import Real
from typing import Any

import msgspec
from msgspec import to_builtins as copied
from msgspec.structs import replace

from steelyard.clients.functions import Function
from steelyard.core.errors import CallError
from steelyard.core.plugins import Evaluator, Host, Verdict
from steelyard.core.values import Abstain, Case, Output, Score


class Python(Evaluator, kw_only=True):
    """Calls `function(case, output)` for a bool, a number, a `Score` or an `Abstain`."""

    function: Any
    """A file or module and a name in it, as in checks.py:grade."""

    steady = False

    def prepare(self, host: Host) -> None:
        self._function = Function(self.function, host, ("case", "output"))
        if callable(self.function) and not self.name and self._function.name.isidentifier():
            self.name = self._function.name

    def fingerprint(self) -> Any:
        return self._function.fingerprint

    async def __call__(self, case: Case, output: Output) -> Verdict:
        function = self._function
        verdict, _ = await function(_copy_of_case(case), _copy_of_output(output))
        if not isinstance(verdict, Score | Abstain):
            return self._number(verdict)
        try:
            if isinstance(verdict, Abstain):
                return msgspec.convert(function.plain(verdict), Abstain)
            # The value goes round JSON, so that NaN is refused as any evaluator's is.
            rest = msgspec.convert(function.plain(replace(verdict, value=False)), Score)
            return replace(rest, value=self._number(verdict.value))
        except msgspec.ValidationError as error:
            kind = type(verdict).__name__
            raise CallError(f"{function.name} returned a malformed {kind}: {error}") from None

    def _number(self, value: Any) -> bool | float:
        if getattr(value, "shape", None) == ():  # One of NumPy's scalars.
            value = value.item()
        if isinstance(value, bool | int):
            return value
        if isinstance(value, Real | Decimal):
            return float(value)
        shown = repr(value[:80]) if isinstance(value, str) else f"a {type(value).__name__}"
        raise CallError(
            f"{self._function.name} returned {'None' if value is None else shown}."
            " Return a bool, a number, a Score or an Abstain."
        )


def _copy_of_case(case: Case) -> Case:
    input, context, expected, slice, metadata = copied(
        [case.input, case.context, case.expected, case.slice, case.metadata]
    )
    return Case(case.id, input, context, expected, slice, case.critical, metadata)


def _copy_of_output(output: Output) -> Output:
    value, messages, details = copied([output.value, output.messages, output.details])
    calls = None if output.tool_calls is None else deepcopy(output.tool_calls)
    return replace(output, value=value, messages=messages, tool_calls=calls, details=details)

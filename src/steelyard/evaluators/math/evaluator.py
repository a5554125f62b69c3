"""The `math` evaluator's options, and one verdict."""

from importlib.metadata import PackageNotFoundError, version
from typing import Any

from msgspec import UNSET

from steelyard.core.errors import BadInput, CallError
from steelyard.core.plugins import Host, Seconds
from steelyard.core.values import Case, Output, Score, as_text, excerpt
from steelyard.evaluators.check import Malformed, PartCheck
from steelyard.evaluators.math.answer import NoAnswer, final_answer, final_units, given_answer
from steelyard.evaluators.math.comparer import Comparer
from steelyard.evaluators.math.units import differ

_LIBRARIES = ("math-verify", "latex2sympy2-extended", "sympy")


def _wanted(value: Any) -> tuple[str, set[str]]:
    """The expression, and its units."""
    cure = r"Write an expression, such as \frac{1}{2}."
    if type(value) not in (str, int, float):
        raise BadInput(f"is {excerpt(value)}. {cure}")
    try:
        return given_answer(as_text(value)), final_units(as_text(value))
    except NoAnswer as error:
        raise BadInput(f"{error}. {cure}") from None


def _shown(latex: str) -> str:
    return " ".join(latex[:120].split()) + "…" * (len(latex) > 120)


class Math(PartCheck, kw_only=True):
    r"""Pass when the output's final answer is mathematically equal to `value`.

    It uses math-verify, from the extra `steelyard[math]`. `value` may also be a worked solution
    with its answer in `\boxed{}`. The output's final answer is its last `\boxed{}`; or else the
    line after the last "answer is", "Answer:" or `####`; or else its last line. A line of prose
    must hold just one expression, so ask the model for a box.

    | Expected | Output | Result |
    |---|---|---|
    | `\frac{1}{2}` | `0.5`, `1/2`, `The answer is $\dfrac12$.` | pass |
    | `2\sqrt{3}` | `\boxed{\sqrt{12}}`, `2*sqrt(3)`, `2√3` | pass |
    | `(x+1)^2` | `x^2 + 2x + 1` | pass |
    | `\{1, 2\}` | `\boxed{2} and \boxed{1}` | pass |
    | `35` | `\boxed{x = 35}`, `35\%`, `35^\circ`, `35 \text{ cm}` | pass |
    | `\pi` | `3.14` | fail: a decimal must be right to six places |
    | `7` | `\boxed{6} or \boxed{7}`, `7 million` | fail |

    An answer fails if its unit differs from the expected one. Units are not converted, and one that
    only one side has is ignored. An answer is parsed as LaTeX, never run as code, in a process with
    limits on time and memory. What cannot be parsed is compared as text, and a timeout is an
    evaluator error. A new release of math-verify or SymPy makes a new version of the evaluator.
    """

    value: Any = UNSET
    """The right answer, in LaTeX or plain text. By default the case's expected answer."""
    timeout: Seconds = 5.0
    """Seconds of processor time for one comparison."""

    revision = 2
    display_name = "Math answer"
    category = "Expected answer"
    needs_expected = True
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        try:
            self._versions = list(map(version, _LIBRARIES))
        except PackageNotFoundError:
            raise BadInput('`math` needs an extra: install "steelyard[math]".', "type") from None
        self._host = host
        self._value = self.option(self.value, "value", _wanted)

    def fingerprint(self) -> Any:
        return [self.revision, self._versions]

    async def __call__(self, case: Case, output: Output) -> Score:  # type: ignore[override]
        try:
            return await self.score(case, output)
        except Malformed as malformed:
            return Score(self.negate, malformed.reason, malformed.failure)

    async def score(self, case: Case, output: Output) -> Score:  # type: ignore[override]
        wanted, units = self._value(case, output)
        try:
            got = final_answer("" if output.value is None else self.text(output))
        except NoAnswer as error:
            raise Malformed(f"{self._subject} {error}", "invalid_output") from None
        said = f"the answer is {_shown(got)}"
        if units and differ(units, used := final_units(self.text(output))):
            return Score(False, f"{said} {min(used)}, not {_shown(wanted)} {min(units)}")
        if got == wanted:
            return Score(True, said)
        comparer = await self._host.shared("math", Comparer.open)
        try:
            equal = await comparer.equal(wanted, got, min(self.timeout, self._host.timeout))
        except CallError as error:
            raise CallError(f"{said}, and {error}") from None
        return Score(equal, f"{said}, {'which equals' if equal else 'not'} {_shown(wanted)}")

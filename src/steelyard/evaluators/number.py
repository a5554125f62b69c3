"""The number check: reads one number from an output, and compares it exactly."""

from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from itertools import islice
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta

from steelyard.core.errors import BadInput
from steelyard.core.plugins import Host
from steelyard.core.values import Case, Output, Score, as_text, excerpt
from steelyard.evaluators.check import Malformed, PartCheck, refuse_crossed, within
from steelyard.evaluators.numerals import numerals, sole_number
from steelyard.formats.invisible import visible

Bound = Annotated[float, Meta(ge=-1e308, le=1e308)]
Margin = Annotated[float, Meta(ge=0, le=1e308)]

_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)


def _wanted(value: Any) -> Decimal:
    if (number := sole_number(text := as_text(value))) is not None:
        return number
    found = [] if isinstance(value, list | dict) else list(numerals(text))
    if len(found) != 1 or (number := found[0].whole()) is None:
        cure = "Write it like 1234.5, or use the `math` check for an expression."
        raise BadInput(f"is {excerpt(value)}, which is not one number. {cure}")
    return number


def _decimal(number: float) -> Decimal:
    """The number as it was typed: 0.1, not the nearest binary fraction."""
    return Decimal(repr(number).removesuffix(".0"))


def _shown(number: Decimal | str) -> str:
    text = str(number)
    return text if len(text) <= 40 else f"{text[:40]}…"


class Number(PartCheck, kw_only=True):
    r"""Pass when the output's number is `value`, within a tolerance; or is from `min` to `max`.

    An output with several different numbers fails, unless `after` or `pick` says which counts.

    Arithmetic is exact and decimal. With both tolerances, the wider one counts. The bounds are
    inclusive, and need no `value`. An output that lacks `after` fails.

    | Output, where 7 is expected | Result |
    |---|---|
    | `7.0`, `(7)`, `$7.`, `7%`, `It is 7, yes 7`, `\boxed{7}`, `７`, `٧` | pass |
    | `17`, `-7`, `-$7`, `0.7`, `minus 7`, `负7` | fail |
    | `6 or 7` | fail; passes with `pick: last` |
    | `seven`, `1/7`, `7:30`, `7,5`, `7 million`, `7k`, `7万`, `—7` | fail: not a plain number |
    | `\sqrt{7}`, `7\pi`, `2^{7}`, `7x`, `3 + 7`, `5-7`, `±7`, `(1, 7)` | fail: use `math` |

    The decimal mark is a point. Commas, apostrophes, underscores, spaces and LaTeX's `{,}` and `\,`
    may group thousands. `12,34,567`, `1.234.567`, `1.234,5` and `1.2 \times 10^{3}` are read too,
    since each can mean only one number.
    """

    value: Any = UNSET
    """The right number. By default the case's expected answer."""
    tolerance: Margin = 0
    """The largest difference that passes."""
    relative_tolerance: Margin = 0
    """The same, as a share of the value."""
    min: Bound | None = None
    """The least number that passes."""
    max: Bound | None = None
    """The greatest number that passes."""
    after: Annotated[str, Meta(min_length=1)] | None = None
    """Read only what follows the last place where this text stands."""
    pick: Literal["first", "last"] | None = None
    """Which number counts when there are several."""

    display_name = "Number"
    category = "Expected answer"
    needs_expected = True
    without_expected = {"min": "", "max": "", "value": ""}
    revision = 5
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        refuse_crossed(self.min, self.max)
        self._bounds = [None if end is None else _decimal(end) for end in (self.min, self.max)]
        self._marker = visible(self.after or "")
        if self.after is not None and not self._marker:
            raise BadInput(
                "`after` has only invisible characters. Give a text to look for.", "after"
            )
        self._tolerance = _decimal(self.tolerance)
        self._relative = _decimal(self.relative_tolerance)
        bounded = self.min is not None or self.max is not None
        compares = self.value is not UNSET or self.tolerance or self.relative_tolerance
        self._value = self.option(self.value, "value", _wanted) if compares or not bounded else None

    def score(self, case: Case, output: Output) -> Score:
        number = self._read(self.readings(output)[-1])
        said = f"the number is {_shown(number)}"
        passed, verdict = within(number, *self._bounds)
        if not passed or self._value is None:
            return Score(passed, f"{said}, {verdict}")
        wanted = self._value(case, output)
        if number == wanted:
            return Score(True, said)
        margin = max(self._tolerance, _EXACT.multiply(self._relative, wanted.copy_abs()))
        if not margin:
            return Score(False, f"{said}, not {_shown(wanted)}")
        passed = _EXACT.subtract(number, wanted).copy_abs() <= margin
        distance = f"within {margin} of" if passed else f"more than {margin} from"
        return Score(passed, f"{said}, {distance} {_shown(wanted)}")

    def _read(self, text: str) -> Decimal:
        if self.after is not None:
            _, marker, text = visible(text).rpartition(self._marker)
            if not marker:
                raise Malformed(f"{self._subject} lacks {excerpt(self.after)}", "invalid_output")
        if (number := sole_number(text)) is not None:
            return number
        every = numerals(text, backwards=self.pick == "last")
        found = list(islice(every, 1 if self.pick else None))
        distinct = list(dict.fromkeys(str(n) if n.value is None else n.value for n in found))
        if not found:
            problem = f"has no number in {excerpt(text)}"
        elif len(distinct) > 1:
            some = ", ".join(map(_shown, distinct[:5]))
            problem = f"has several numbers ({some}); `after` or `pick` says which one counts"
        elif parts := [one for one in found if one.whole() is None]:
            problem = f"has {excerpt(parts[0].surroundings())}, which is not a plain number"
        else:
            return Decimal(distinct[0])
        raise Malformed(f"{self._subject} {problem}", "invalid_output")

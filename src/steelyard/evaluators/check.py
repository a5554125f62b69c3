"""What the built-in checks share: templated options, and outputs that cannot be read."""

import re
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
from msgspec import UNSET

from steelyard.core.errors import BadInput
from steelyard.core.plugins import Evaluator, Host, is_built_in
from steelyard.core.values import Case, Output, Score, as_text, excerpt
from steelyard.formats.invisible import escaped, visible
from steelyard.formats.paths import JsonPath
from steelyard.formats.sizes import TooCostly
from steelyard.formats.templates import EVALUATOR_NAMES, Template, evaluator_variables

T = TypeVar("T")

_ITSELF = re.compile(r"\s*\{\{\s*output\s*\}\}\s*")
_ESCAPES = re.compile(r"\\(?:u....|.)(?:\\(?:u....|.))*")  # a literal start is found quickly
_FENCE = re.compile(r"(```+|~~~+)[ \t]*(?:[A-Za-z][\w-]*+(?=[ \t]*\r?\n)|(?i:json))?")


class Malformed(Exception):
    """The output lacks the form that a check needs, so it fails, negated or not."""

    def __init__(self, reason: str, failure: str = "schema_failure") -> None:
        self.reason, self.failure = reason, failure


class Option(Generic[T]):
    """An option that may be a template. Left unset, it is the case's `expected`.

    `read` turns the value into what the check works with, or raises `BadInput`.
    """

    def __init__(self, source: Any, name: str, read: Callable[[Any], T]) -> None:
        self._name, self._read = name, read
        self._template = None if source is UNSET else Template(source, EVALUATOR_NAMES, name)
        self.needs_output = self._template is not None and self._template.needs_output
        if isinstance(source, str) and _ITSELF.fullmatch(source):
            raise BadInput("this compares the output with itself, so it cannot fail.", name)
        self._constant: tuple[T] | None = None
        if self._template and not self._template.paths:
            self._constant = (self._checked(self._template.render({})),)

    def __call__(self, case: Case, output: Output | None = None) -> T:
        if self._constant:
            return self._constant[0]
        if self._template is None:
            if case.expected is None:
                message = f"the case has no `expected`. Add it, or give this check `{self._name}`."
                raise BadInput(message)
            return self._checked(case.expected)
        try:
            return self._checked(self._template.render(evaluator_variables(case, output)))
        except BadInput as error:
            if self.needs_output and not isinstance(error, TooCostly):
                raise Malformed(f"with this output, {error}") from None
            raise

    def check(self, case: Case) -> None:
        if self._template and self.needs_output:
            self._template.check(evaluator_variables(case))
        elif not self._constant:
            self(case)

    @property
    def is_constant(self) -> bool:
        return self._constant is not None

    @property
    def constant(self) -> T | None:
        return self._constant[0] if self._constant else None

    def columns(self) -> set[str]:
        return self._template.columns() if self._template else set()

    def _checked(self, value: Any) -> T:
        try:
            return self._read(value)
        except BadInput as error:
            origin = self._name if self._template else "expected"
            if isinstance(error, TooCostly):
                raise TooCostly(f"in `{origin}`, {error}", self._name) from None
            raise BadInput(f"`{origin}` {error}", self._name) from None


class Check(Evaluator, kw_only=True):
    """An evaluator that only computes. A subclass writes `score`."""

    default_failure = "invalid_output"
    revision: ClassVar[int | None] = None
    """Raise it whenever a verdict changes, so that stored judgments are not taken for today's."""

    def fingerprint(self) -> Any:
        return self.revision

    def is_stateless(self) -> bool:
        return is_built_in(self)

    def prepare(self, host: Host) -> None:
        self._options: list[Option[Any]] = []

    def option(self, source: Any, name: str, read: Callable[[Any], T]) -> Option[T]:
        option = Option(source, name, read)
        self._options.append(option)
        return option

    def check(self, case: Case) -> None:
        for option in self._options:
            option.check(case)

    def checks_cases(self) -> bool:
        return type(self).check is not Check.check or not all(o.is_constant for o in self._options)

    def reads(self) -> set[str]:
        return {column for option in self._options for column in option.columns()}

    def __call__(self, case: Case, output: Output) -> Score:
        try:
            return self.score(case, output)
        except Malformed as malformed:
            # The engine flips a negated verdict, and garbage must not pass by that.
            return Score(self.negate, malformed.reason, malformed.failure)

    def score(self, case: Case, output: Output) -> Score:
        raise NotImplementedError


class JsonCheck(Check, kw_only=True):
    """A check that can read the output as JSON."""

    allow_fence: bool = False
    """Accept JSON inside a Markdown code fence."""

    def whole(self, output: Output) -> Any:
        """The output, out of a fence that is allowed and has nothing around it."""
        return self._unfenced(output.value, alone=True) if self.allow_fence else output.value

    def fields(self, output: Output) -> Any:
        """The output as a JSON value to look into. Prose may surround a fence that is allowed."""
        return parsed(self._unfenced(output.value, alone=False))

    def _unfenced(self, value: Any, alone: bool) -> Any:
        if self.allow_fence and isinstance(value, str) and not _is_json(value):
            return _fenced_json(value, alone) or value
        return value


class PartCheck(JsonCheck, kw_only=True):
    """A check of the whole output, or of the part of a JSON output that `path` names."""

    path: str | None = None
    """Check only this part of a structured output, as in $.answer."""

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._path = None if self.path is None else JsonPath(self.path, "path")
        self._subject = self._path.source if self._path else "the output"

    def part(self, output: Output) -> Any:
        """A path that can match several values gives the list of them."""
        if self._path is None:
            return self.whole(output)
        found = self._path.find(self.fields(output))
        if not found:
            raise Malformed(f"the output has nothing at {self._subject}")
        return found[0] if self._path.singular else found

    def text(self, output: Output) -> str:
        value = self.part(output) if self._path or self.allow_fence else output.value
        return value if type(value) is str else readable(value)

    def readings(self, output: Output) -> tuple[str, ...]:
        """The text and, if it is JSON with escapes, what it says: either may hold a match."""
        text = self.text(output)
        if "\\" in text and (json := text if _is_json(text) else _fenced_json(text, alone=False)):
            return text, readable(parsed(json))
        return (text,)


def readable(value: Any) -> str:
    """Text as it is; anything else as JSON without escapes, so that a quote is found as typed."""
    if isinstance(value, str):
        return value
    return _ESCAPES.sub(lambda match: msgspec.json.decode(f'"{match[0]}"'), as_text(value))


def parsed(value: Any) -> Any:
    """An output as a JSON value. Text must be strict JSON."""
    if value is None:
        raise Malformed("the target returned nothing")
    if not isinstance(value, str):
        return value
    try:
        return msgspec.json.decode(value)
    except (ValueError, RecursionError) as error:
        cause = str(error).removeprefix("JSON is malformed: ")
        if _fenced_json(value, alone=True):
            cause = "it is in a Markdown fence, which takes `allow_fence: true`"
        elif _fenced_json(value, alone=False):
            cause = "it is prose with a Markdown fence"
        raise Malformed(f"the output is not JSON ({cause}): {escaped(excerpt(value))}") from None


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


def _fenced_json(text: str, alone: bool) -> str | None:
    """The JSON text in the only Markdown code fence. With `alone`, nothing may be around it."""
    if not (("`" in text or "~" in text) and (opening := _FENCE.search(text))):
        return None
    inside, closing, after = text[opening.end() :].rpartition(opening[1])
    if not closing or (alone and visible(text[: opening.start()] + after).strip()):
        return None
    return inside.strip() if _is_json(inside) else None


def refuse_crossed(low: float | None, high: float | None) -> None:
    if low is not None and high is not None and low > high:
        raise BadInput(f"`min` is {low} and `max` is {high}, so nothing passes. Swap them.", "min")


def within(amount: Any, low: Any, high: Any) -> tuple[bool, str]:
    """Whether it is within the bounds, which count as inside, and words that say so."""
    if low is not None and amount < low:
        return False, f"under the minimum of {low}"
    if high is not None and amount > high:
        return False, f"over the maximum of {high}"
    return True, "within bounds"

"""Checks of text with nothing forgiven: literal, js_regex and levenshtein."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta

from steelyard.core.errors import BadInput
from steelyard.core.plugins import Host
from steelyard.core.values import Case, Output, Score, excerpt
from steelyard.evaluators.check import Malformed, PartCheck, parsed, readable
from steelyard.evaluators.text import Regex, View
from steelyard.formats.invisible import first_invisible, visible
from steelyard.formats.javascript import as_pattern, code_units, printed, stringified
from steelyard.formats.patterns import Pattern

_VERBS = {
    "equals": ("equals", "does not equal"),
    "starts_with": ("starts with", "does not start with"),
    "contains": ("contains", "lacks"),
    "contains_any": ("contains one of", "lacks all of"),
    "contains_all": ("contains all of", "lacks some of"),
}


def _text(check: PartCheck, output: Output) -> str:
    part = check.part(output)
    return part if isinstance(part, str) else stringified(part)


def _invisible(text: str, wanted: str) -> str:
    """For a reason: the first invisible character of each side, past the start that they share."""
    if visible(text) == text and visible(wanted) == wanted:
        return ""
    pairs = enumerate(zip(text, wanted, strict=False))
    start = next((n for n, (a, b) in pairs if a != b), min(len(text), len(wanted)))
    sides = {"it": first_invisible(text, start), "the value": first_invisible(wanted, start)}
    return "".join(f"; {side} has {found}" for side, found in sides.items() if found)


class Verbatim(PartCheck, kw_only=True):
    """Compare the output with `value` character for character, white space included.

    Unicode forms and invisible characters count as differences too, and the reason shows where one
    is. A list or an object equals an output that is the same JSON.
    """

    match: Literal["equals", "starts_with", "contains", "contains_any", "contains_all"] = "equals"
    """How they are compared."""
    value: Any = UNSET
    """A text, or a list of them. By default the case's expected answer."""
    ignore_case: bool = False
    """Compare both in lower case."""

    display_name = "Character-exact match"
    category = "Expected answer"
    needs_expected = True
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._value = self.option(self.value, "value", self._read)

    def _read(self, value: Any) -> Any:
        if self.match == "equals":
            return value if isinstance(value, dict | list) else printed(value)
        items = value if isinstance(value, list) and "contains_" in self.match else [value]
        if not items or not all(
            item != "" and isinstance(item, str | int | float) for item in items
        ):
            raise BadInput(f"is {excerpt(value)}. Give text to look for, which is not empty.")
        return list(map(printed, items))

    def score(self, case: Case, output: Output) -> Score:
        wanted, text = self._value(case, output), _text(self, output)
        passed = self._equals(text, wanted) if self.match == "equals" else self._holds(text, wanted)
        shown = wanted[0] if self.match in ("contains", "starts_with") else wanted
        reason = f"{self._subject} {_VERBS[self.match][not passed]} {excerpt(shown)}"
        return Score(passed, reason if passed else reason + _invisible(text, readable(shown)))

    def _fold(self, text: str) -> str:
        return text.lower() if self.ignore_case else text

    def _equals(self, text: str, wanted: Any) -> bool:
        if not isinstance(wanted, str):
            try:
                text, wanted = (stringified(one, sort=True) for one in (parsed(text), wanted))
            except Malformed:
                return False
        return self._fold(text) == self._fold(wanted)

    def _holds(self, text: str, needles: list[str]) -> bool:
        text = self._fold(text)
        if self.match == "starts_with":
            return text.startswith(self._fold(needles[0]))
        found = (self._fold(needle) in text for needle in needles)
        return any(found) if self.match == "contains_any" else all(found)


class JsRegex(Regex, kw_only=True):
    r"""Pass when `pattern`, in JavaScript's syntax, matches anywhere in the output.

    `\d`, `\w` and `\b` are ASCII, and `$` is the very end. It needs no Node. Octal escapes are
    refused. The output is searched in Unicode's form NFC and counted in UTF-16, where most emoji
    are two characters.
    """

    pattern: str = "{{ expected }}"
    """As for new RegExp(pattern). By default the case's expected answer."""

    display_name = "JavaScript regular expression"
    category = "Imported from promptfoo"
    needs_expected = True
    revision = None
    needs_admin = False

    def _view(self, source: str) -> View:
        return str

    def _compile(self, value: Any) -> tuple[Pattern, View, Score, Score]:
        pattern, view, _, _ = super()._compile(as_pattern(source := printed(value)))
        matches = Score(True, f"{self._subject} matches /{source}/")
        return pattern, view, matches, Score(False, f"{self._subject} has no match for /{source}/")

    def readings(self, output: Output) -> tuple[str, ...]:
        return (code_units(_text(self, output)),)


class Levenshtein(PartCheck, kw_only=True):
    """Pass when at most `max` edits turn the output into `value`.

    It counts in UTF-16, where most emoji are two characters. Invisible characters count.
    """

    value: Any = UNSET
    """The text to compare with. By default the case's expected answer."""
    max: Annotated[float, Meta(ge=0)] = 5
    """Characters inserted, deleted or replaced."""

    display_name = "Edit distance"
    category = "Expected answer"
    needs_expected = True
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._value = self.option(self.value, "value", printed)

    def score(self, case: Case, output: Output) -> Score:
        from rapidfuzz.distance.Levenshtein import distance

        wanted, most = self._value(case, output), int(self.max)
        text = _text(self, output)
        near = distance(code_units(text), code_units(wanted), score_cutoff=most) <= most
        side = "at most" if near else "over"
        reason = f"{self._subject} is {side} {most} edits from {excerpt(wanted)}"
        return Score(near, reason if near else reason + _invisible(text, wanted))

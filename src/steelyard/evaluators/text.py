"""Checks of an output's text: equals, contains, regex and length."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal
from unicodedata import normalize

from msgspec import UNSET, Meta

from steelyard.core.errors import BadInput, CallError
from steelyard.core.options import Structured
from steelyard.core.plugins import Host, Seconds
from steelyard.core.values import Case, Output, Score, excerpt
from steelyard.evaluators.check import PartCheck, readable, refuse_crossed, within
from steelyard.evaluators.equality import folded, matches
from steelyard.evaluators.shares import from_cell
from steelyard.formats.invisible import INVISIBLE, escaped, visible
from steelyard.formats.patterns import NotAPattern, Pattern

Count = Annotated[int, Meta(ge=0)]
View = Callable[[str], str]
"""What a pattern sees of a text."""

_BETWEEN = "\uffff"
"""No character, so no text to look for spans two readings."""
_HYPHENS = ("\u2010", "\u2011")
_GAP = re.compile(r"[ \t]{2,}|\t")
_NEGATED_LIST = (
    "is a list. Negated, it would fail an output only if that held every item."
    ' Write `any` to forbid each of them, as in any: "{{ expected }}",'
    " or `all` to forbid them together."
)
_WRITTEN_LIST = re.compile(r"""\s*(?:[\[(]\s*['"]|\[[^\[\]{}]*,)""")


def _chosen(**options: Any) -> tuple[str, Any]:
    """The one option that is set; with none, `value`, which is then the case's `expected`."""
    given = [(name, source) for name, source in options.items() if source is not UNSET]
    if len(given) > 1:
        first, second = given[0][0], given[1][0]
        raise BadInput(f"give `{first}` or `{second}`, not both. Add a second check.", second)
    return given[0] if given else ("value", UNSET)


def _items(value: Any, listed: bool = True) -> list[Any]:
    """Where a list is asked for, a text that is written as one is read."""
    if listed and isinstance(written := from_cell(value), list):
        value = written
    if not isinstance(value, list):
        return [value]
    if not value:
        raise BadInput("is an empty list, so there is nothing to check. Give at least one item.")
    return value


class Equals(PartCheck, kw_only=True):
    """Pass when the output is `value`, or one of `any`. White space around a text is ignored.

    A list in `value` is one answer, compared item by item. Unicode normal form and invisible
    characters make no difference. If only one side is text, it is read as JSON. For OpenAI Evals'
    `ideal`, write `any: "{{ expected }}"`.

    | Expected | Output | Result |
    |---|---|---|
    | `7` | `"7"`, `"7.0"` | pass |
    | `"1.10"` | `"1.1"` | fail: both are text |
    | `true` | `1` | fail |
    | `{"a": 1, "b": 2}` | `'{"b": 2, "a": 1}'` | pass |
    | `{"a": 7}` | `{"a": "7"}` | fail |
    """

    value: Any = UNSET
    """The right answer. By default the case's expected answer."""
    any: Structured[Any] = UNSET
    """A list of acceptable answers, in place of one value, as in [Paris, Lyon]."""
    ignore_case: bool = False
    """Take upper and lower case as the same."""

    display_name = "Exact match"
    category = "Expected answer"
    needs_expected = True
    revision = 2
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        name, source = _chosen(value=self.value, any=self.any)
        self._answers = self.option(source, name, _items if name == "any" else lambda one: [one])
        self._plain = source is UNSET
        self._equal = Score(True, f"{self._subject} equals the given value")

    def score(self, case: Case, output: Output) -> Score:
        got = self.part(output)
        if self._plain and type(got) is str and got == case.expected:
            return self._equal
        answers = self._answers(case, output)
        for wanted in answers:
            if matches(got, wanted, self.ignore_case, typed=self._path is not None):
                return self._equal
        shown = excerpt(answers[0]) if len(answers) == 1 else f"any of {excerpt(answers)}"
        return Score(False, f"{self._subject} is {excerpt(got)}, not {shown}")


class Contains(PartCheck, kw_only=True):
    """Pass when the output holds `value`, or any or all of several texts. A list means all.

    It looks for a substring, so `7` is found in `17`: use `number` for numbers. A structured output
    is searched as JSON without escapes, keys included.

    To forbid several texts, negate `any`. A negated `value` that is a list is refused, also where a
    case gives it. A forbidden phrase is also found with several spaces or a tab between its words.
    A value that has only invisible characters searches the output as it is.
    """

    value: Any = UNSET
    """The text to look for. By default the case's expected answer."""
    any: Structured[Any] = UNSET
    """A list of texts, of which one must be there, as in [refund, credit]."""
    all: Structured[Any] = UNSET
    """A list of texts that must all be there."""
    ignore_case: bool = False
    """Take upper and lower case as the same."""

    display_name = "Contains text"
    category = "Text and JSON"
    needs_expected = True
    without_expected = {"value": "", "any": "", "all": ""}
    default_failure = "missing_required_fact"
    revision = 2
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        name, source = _chosen(value=self.value, any=self.any, all=self.all)
        self._several = name != "value"
        self._from_case = source is UNSET or (isinstance(source, str) and "{{" in source)
        self._needles = self.option(source, name, self._read)
        self._one_will_do = name == "any"

    def _read(self, value: Any) -> list[tuple[str, str, bool]]:
        """Each text to look for, how a reason shows it, and whether all of it is invisible."""
        needles = []
        # A case's list of forbidden words, saved as one text, would never be found.
        words = self.negate and self._from_case and isinstance(value, str)
        items = _items(value, self._several or bool(words and _WRITTEN_LIST.match(value)))
        if self.negate and not self._several and len(items) > 1:
            raise BadInput(_NEGATED_LIST)
        for item in items:
            text = readable(item)
            if item is None or not text.strip():
                cure = "Give the text to look for."
                raise BadInput(f"holds {excerpt(item)}, which is empty and checks nothing. {cure}")
            if (needle := folded(text, self.ignore_case)).strip() and text not in _HYPHENS:
                needles.append((needle, excerpt(item), False))
            else:
                needles.append((text, escaped(excerpt(item)), True))
        return needles

    def score(self, case: Case, output: Output) -> Score:
        readings = self.readings(output)
        text = folded(_BETWEEN.join(readings), self.ignore_case)
        if self.negate and ("  " in text or "\t" in text):
            # A wider gap between its words does not hide a forbidden phrase.
            text += _BETWEEN + _GAP.sub(" ", text)
        found = missing = ""
        for needle, shown, invisible in self._needles(case, output):
            if needle in (_BETWEEN.join(readings) if invisible else text):
                found = f"{found}, {shown}" if found else shown
            else:
                missing = f"{missing}, {shown}" if missing else shown
        if found and (self._one_will_do or not missing):
            return _contained(self._subject, found)
        return Score(False, f"{self._subject} lacks {missing}")


@lru_cache(maxsize=64)
def _contained(subject: str, found: str) -> Score:
    # This fails only when negated, and then no fact is missing.
    return Score(True, f"{subject} contains {found}", "invalid_output")


_LOOKS_AROUND = re.compile(r"\(\?<?[=!]|\(\?\(|\(\*|\\[bBmMG]")
_START, _END = re.compile(r"(?<!\[)\^|\\A"), re.compile(r"\$|\\[Zz]")
_ANYTHING = re.compile(r"(\(\?\w*[sm]\w*\)\^\(?\.|\^\(?\[\\[sSwWdD]\\[sSwWdD]\])\*\??\)?\$")

_CODE = re.compile(r"\\(?:0[0-7]{0,2}|x[\da-fA-F]{2}|u[\da-fA-F]{4}|U000[\da-fA-F]{5}|.)")
_NAMES_INVISIBLE = re.compile(
    r"\\N\{|(?:\\[pP]\{?\^?|\[:\^?)(?i:[CZ][cfslp]?\b|ascii|cntrl|print|control|format|default_?ig)"
    rf"|\[[^\[\]]*[{INVISIBLE}]|\A[{INVISIBLE}|()+]+\Z"
)


def _visible_with_returns(text: str) -> str:
    return "\r".join(map(visible, text.split("\r")))


def _view_for(source: str) -> View:
    """A pattern sees invisible characters if it asks about them, not if one was just pasted in."""
    codes = (code for code in _CODE.findall(source) if code[2:] or code[1] in "fv0")
    coded = "".join(code.encode().decode("unicode_escape") for code in codes)
    if visible(coded) != coded or _NAMES_INVISIBLE.search(source):
        return str
    return _visible_with_returns if "\\r" in source else visible


def _matches_everything(pattern: Pattern) -> bool:
    """Every text has an empty stretch, so a pattern content with one needs something to pin it."""
    source = pattern.source
    if not pattern.matches_empty or _LOOKS_AROUND.search(source):
        return False
    if _START.search(source) and _END.search(source):
        return bool(_ANYTHING.fullmatch(source) and pattern.search("a 1\n\n-", 1))
    return True


class Regex(PartCheck, kw_only=True):
    r"""Pass when `pattern` matches anywhere in the output.

    The syntax is that of the `regex` library, which extends Python's. A search that passes
    `timeout` is an evaluator error. What a template puts into a pattern is read as pattern, not as
    literal text.

    A pattern that matches everything, such as `.*`, `\d*` or `yes|`, is refused, unless it has a
    lookaround. One that names an invisible character, such as `[\u200b\xa0]` or `\p{Cf}`, searches
    the output as it is, with those characters in it.
    """

    pattern: str
    """A regular expression."""
    ignore_case: bool = False
    """Take upper and lower case as the same."""
    timeout: Seconds = 1.0
    """A search holds up the whole run, so it gets far less time than a call."""

    revision: ClassVar[int | None] = 2
    display_name = "Regular expression"
    category = "Text and JSON"
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._timeout = min(self.timeout, host.timeout)
        self._pattern = self.option(self.pattern, "pattern", self._compile)

    def _view(self, source: str) -> View:
        return _view_for(source)

    def _compile(self, value: Any) -> tuple[Pattern, View, Score, Score]:
        view = self._view(source := readable(value))
        source = normalize("NFC", view(source))
        try:
            pattern = Pattern(source, ignore_case=self.ignore_case)
        except NotAPattern as error:
            cure = "Put a backslash before a character that is meant literally."
            raise BadInput(f"/{source}/ is not a regular expression: {error}. {cure}") from None
        if _matches_everything(pattern):
            cure = "Make it need at least one character."
            raise BadInput(f"/{source}/ matches every text, so it checks nothing. {cure}")
        matches = Score(True, f"{self._subject} matches /{source}/")
        return pattern, view, matches, Score(False, f"{self._subject} has no match for /{source}/")

    def score(self, case: Case, output: Output) -> Score:
        pattern, view, matches, no_match = self._pattern(case, output)
        try:
            for text in self.readings(output):
                text = normalize("NFC", view(text))
                match = pattern.search(text, self._timeout)
                if match:
                    break
        except TimeoutError:
            raise CallError(
                f"/{pattern.source}/ took over {self._timeout:g} s on this output."
                " Remove nested repeats from it, or raise its `timeout`."
            ) from None
        if match and self.negate:  # then it is a failure, and worth the words
            return Score(
                True, f"{self._subject} matches at {escaped(excerpt(text[slice(*match)]))}"
            )
        return matches if match else no_match


class Length(PartCheck, kw_only=True):
    """Pass when the output's length is from `min` to `max`. White space around it is ignored.

    The bounds are inclusive. Characters are Unicode code points. Words are separated by white
    space, so they are of no use for Chinese or Japanese.
    """

    min: Count | None = None
    """The least length that passes."""
    max: Count | None = None
    """The greatest length that passes."""
    unit: Literal["characters", "words"] = "characters"
    """What is counted."""
    count_invisible: bool = False
    """Also count what a reader cannot see, such as a zero-width space."""

    display_name = "Length"
    category = "Text and JSON"
    revision = 2
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        if not self.min and self.max is None:
            raise BadInput("every length passes this check. Give `max`, or a `min` above 0.")
        refuse_crossed(self.min, self.max)

    def score(self, case: Case, output: Output) -> Score:
        text = "" if output.value is None else self.text(output)
        text = text if self.count_invisible else visible(text)
        length = len(text.split() if self.unit == "words" else normalize("NFC", text.strip()))
        passed, verdict = within(length, self.min, self.max)
        return Score(passed, f"{self._subject} has {length} {self.unit}, {verdict}")

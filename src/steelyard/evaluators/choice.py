"""The choice check: which option of a multiple-choice question an output picks."""

import re
from typing import Any
from unicodedata import normalize

from msgspec import UNSET

from steelyard.core.errors import BadInput
from steelyard.core.plugins import Host
from steelyard.core.values import Case, Output, Score, as_text, excerpt
from steelyard.evaluators.check import Malformed, PartCheck
from steelyard.formats.invisible import visible
from steelyard.formats.thinking import after_thinking

_LAST_LETTER = "J"
"""A later letter is an option only in a case that expects one as late."""

_BRACKETS = str.maketrans("[【〔「]】〕」。、", "(((()))).,")
_BOX = re.compile(r"\\boxed ?\{|<answer>")
_MARKUP = re.compile(r"\\(?:text\w*|math\w+|left|right|[()\[\] ])|</?\w{1,10}>|[*_`$\"“”{}#]")

# Not the A of "A bird", nor the letter of C++, B-cell, E. coli, I'm or f(x).
_LETTER = r"""
    (?<![A-Za-z\d\\]) (?<!\w['’])
    (?: \(\ ?[A-Za-z]\ ?\)
      | (?![AI]\ (?!(?:or|and|is|because|since|as)\b)[a-z\d])
        [A-Z](?![A-Za-z\d+(^]|[-.'’][A-Za-z\d]|\ ?=|\.\ (?:coli|aureus|elegans))
      | [a-z](?=\)|\.?\ *(?:\n|\Z)|\.\ |\ (?:or|and)\ [a-z]\b) )
"""
_OPTION = r"(?:(?i:option|choice|letter|选项)\ ?)"
_PICK = rf"(?:{_OPTION}|['‘(])??(?P<letter>{_LETTER})"
_IS = r"""
    (?: (?:\ (?:to|for|here|among|from|of|that|in)\b[^.:\n]{0,80}?)?
        \ (?:is|are|ist|es|est|è|é|(?:would|should|must|will|to)\ be)
        (?:\ (?:therefore|thus|then|clearly|probably|(?:most\ )?likely|indeed))? \ ?:?
      | \ ?(?:[:=-]|应?该?[是为為选は]|[은는]) :? )
"""
_ANSWER = r"(?:answers?|ans|antwort|respuesta|réponse|resposta|risposta|ответ|答案|答え|正解|정답)"
_FINAL = re.compile(rf"(?i:(?:final\ answer|最终答案){_IS})\s*{_PICK}", re.VERBOSE)
_STATED = re.compile(
    rf"""
    (?i: (?<!wrong\ )(?<!incorrect\ )(?<![a-z])
         (?: {_ANSWER}(?:\ choice|\ option)?
           | (?:correct|right|best|closest|my)\ (?:option|choice|one|statement|letter)s?
           | (?:option|choice)(?=:)
           | 正确的?选项 ) {_IS}
       | \bI(?:'d|'ll|\ would|\ will)?\ (?:choose|pick|select|go\ with|say)
       | \b(?:corresponds\ to|matches)(?=\ (?:option|choice)\ \(?[A-Z]\)?\.?\Z)
       | \Aanswer(?=\ \() | \bcorrection:
       | (?:故|所以|因此|应|我|\A)选择? )
    \s* {_PICK}
    """,
    re.VERBOSE,
)
_CALLED_RIGHT = re.compile(
    rf"""{_PICK}\ is\ (?:also\ )?(?:the\ )?(?:correct|right|best)(?:\ (?:answer|option|choice|one))?
    \ *(?:[.,!\n]|\Z|because|too)""",
    re.VERBOSE,
)
_LINE = re.compile(
    rf"""^\ *(?:\A[->•✅✔👉]\ ?(?!.*\n))?
    (?i:I\ (?:think|believe)\ |(?:so|thus|hence|therefore),?\ )?(?i:it(?:'s|’s|\ is)\ )?
    {_PICK}
    (?!\)?\ is\b)
    (?: (?<=\)) | ['’]?\ *(?:[.):,!/&\n]|-\ |[–—]|(?:or|and|because)\b|[或和]|$)
      | (?=\ \() )""",
    re.VERBOSE | re.MULTILINE,
)
_FURTHER = re.compile(
    rf"""
    (?: \A[.)'’]*[,/&;:\ \n] (?![A-Z]\ [a-z]) | \A\)?\ ?(?:[+|]|vs\.?|versus)
      | \A\ \([^()\n]*\)(?:,|,?\ and)(?=\ [A-Z]\ \()
      | (?<![Oo]ption)\ (?=\(?[A-Z]\)\ [A-Z\d]|B\.\ .*\ C\.\ ) | \n(?=\(?[A-Z][.)]\ )
      | \b(?i:or|oder|ou|maybe|perhaps|possibly|also|actually|wait|no|but|sorry|I\ meant?
          |(?:could|might|may|it\ should)\ be|so\ is|as\ is|as\ well\ as)\b
        [\ ,]*(?:it(?:'s|\ is)\ |be\ )?
      | \A[\ .),'’]*(?:and|und|et|[和与及]) | 或者?是? | (?:\band|,)(?=\ (?:\(|{_OPTION})) )
    \ * {_PICK} (?!\)?\ (?:is|are)\ (?:not|wrong|incorrect|false))
    """,
    re.VERBOSE,
)
_DOUBT = re.compile(r"(?i:n['’]t|\b(?:not|neither|nor|if|whether|unless))\b[^.,:;\n]{0,25}\Z")
_EARLIER = re.compile(rf"{_PICK}\ ?(?:[,/&]|,?\ (?:or|and))\ ?\Z", re.VERBOSE)
_EXPLANATION = re.compile(
    r"\b(?:because|since|whereas|while|not|both)\b|\n\s*\n|\b(?:Explanation|Reason(?:ing)?):"
)
_WITHDRAWN = re.compile(
    r"""(?i) \)?\ ?[:-]\ (?:incorrect|wrong)\ *(?:[.,\n]|\Z) | \)?,?\ or\ (?:none|neither)\b
    | \)?[.,]\ (?:(?:but|however|hmm|wait|no),?\ )+(?:that|this)(?:'s|\ is)\ (?:wrong|incorrect)""",
    re.VERBOSE,
)
_LISTED = re.compile(r"\n\s*(?:[-•]\ )?(?P<letter>\(?[A-J])[.)]\ ")
_SHORT = 100
_REACH = 200
"""Characters after a pick in which a second one is looked for."""


def _letter(match: re.Match[str]) -> str:
    return match["letter"].strip("( )").upper()


def _plain(text: str) -> str:
    text = normalize("NFKC", visible(after_thinking(text)))
    text = _MARKUP.sub("", _BOX.sub(" final answer: ", text)).translate(_BRACKETS)
    return re.sub(r"[ \t]+", " ", text).strip()


def picked(text: str, last_letter: str = _LAST_LETTER) -> list[str]:
    """The options that a text gives as its answer. Those that it only discusses do not count."""
    text = _plain(text)

    def find(pattern: re.Pattern[str], within: str = text) -> list[re.Match[str]]:
        return [match for match in pattern.finditer(within) if _letter(match) <= last_letter]

    def before(pick: re.Match[str]) -> str:
        return text[max(pick.start() - 40, 0) : pick.start()]

    def stated(*patterns: re.Pattern[str]) -> list[re.Match[str]]:
        return [pick for one in patterns for pick in find(one) if not _DOUBT.search(before(pick))]

    picks = stated(_FINAL) or stated(_STATED, _CALLED_RIGHT)
    if not picks:
        # A letter alone is an answer at the start or at the end. Several are a list of the options.
        # In a long text, (a) begins a step.
        picks = [one for one in find(_LINE) if one["letter"].isupper() or len(text) <= _SHORT]
        if picks and picks[0].start() and "\n" in text[picks[-1].end("letter") :]:
            return []
        if picks and _DOUBT.search(before(picks[0]).rstrip(":\n")):
            return []
    letters: list[str] = []
    for pick in picks:
        after = text[pick.end("letter") :][:_REACH]
        if _WITHDRAWN.match(after):
            return []
        if re.search(r"(?i:answers|options|choices)\b", pick[0]):
            letters += map(_letter, find(_LISTED, after))
        rest = _EXPLANATION.split(after, maxsplit=1)[0]
        letters += map(_letter, [*find(_EARLIER, before(pick)), pick, *find(_FURTHER, rest)])
    return sorted(set(letters))


def _wanted(value: Any) -> str:
    if len(letters := picked(as_text(value), "Z")) == 1:
        return letters[0]
    cure = "Write it like B."
    if as_text(value).isdecimal():
        cure = """For an index from 0, write value: '{{ "ABCDEFGHIJ"[expected | int] }}'."""
    raise BadInput(f"is {excerpt(value)}, which is not the letter of one option. {cure}")


class Choice(PartCheck, kw_only=True):
    r"""Pass when the output picks the option `value` of a multiple-choice question, and no other.

    The letters run from A to J, or on to the expected one. For an index from 0, write
    `value: '{{ "ABCD"[expected | int] }}'`.

    | Output, where B is expected | Result |
    |---|---|
    | `b`, `**B**`, `(B)`, `B) Paris`, `Answer: B.`, `\boxed{B}`, `答案是B` | pass |
    | `(A) is too small, so the answer is (B).` | pass: A is only discussed |
    | `The answer is A. No: the final answer is B.` | pass: a box or a "final answer" wins |
    | `A or B`, `The answer is B, or maybe C.`, `Answer: B. Answer: C.` | fail: several options |
    | `Paris`, `Not B`, `B is wrong.` | fail: no option |

    An output with several options, or none, also fails a negated check.
    """

    value: Any = UNSET
    """The letter of the right option. By default the case's expected answer."""

    revision = 2
    display_name = "Multiple choice"
    category = "Expected answer"
    needs_expected = True
    needs_admin = False

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._value = self.option(self.value, "value", _wanted)

    def score(self, case: Case, output: Output) -> Score:
        wanted, text = self._value(case, output), self.readings(output)[-1]
        letters = picked(text, max(wanted, _LAST_LETTER))
        if len(letters) == 1:
            said = f"{self._subject} picks {letters[0]}"
            return Score(
                letters == [wanted], said if letters == [wanted] else f"{said}, not {wanted}"
            )
        ending = excerpt(text if len(text) <= 100 else f"…{text[-100:]}")
        problem = f"names several options ({', '.join(letters)})" if letters else "picks no option"
        raise Malformed(f"{self._subject} {problem}: {ending}", "invalid_output")

"""The numbers in a text, as models write them: in prose, in LaTeX and in other scripts.

A number is read whole or not at all. No part of 1/7, 7:30, 7x or "7 million" counts as 7.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from steelyard.formats.invisible import visible

_BOX = "\0"
"""Stands where a command such as \\boxed{ opened. `visible` leaves none in a text."""
_TO_ASCII = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if chr(code) not in "，：！"},
    **str.maketrans("−–‒﹣➖٫٬’⁄∕∗", "-----.,'//*"),
}
# HTML, then LaTeX: line ends, marks between digits, sizes, degrees, boxes, text, spaces, what parts
# one expression from the next. Any command that is left is mathematics.
_MARKUP = [
    ("<sup>", "^"),
    ("<sub>", "_"),
    (r"</?[a-z]{1,10}>", f" {_BOX}"),
    (r"&(?:nbsp|thinsp);", " "),
    (r"\\\\", "\n"),
    (r"\\(?:text|mathrm|mbox) ?\{ ?- ?\}", "-"),
    (r"\{([,.])\}|(,)\\! ?", r"\1\2"),
    (r"\\(?:!|(?:left|right|[bB]igg?[lr]?|displaystyle)(?![a-z]))|\\(?=[%$])", ""),
    (r"\^ ?\{? ?\\circ ?\}?|\\(?:text)?degree", "°"),
    (r"\\(?:boxed|fbox|mathbf|boldsymbol|bm|underline|num|SI|qty|textcolor\{\w+\}) ?\{", _BOX),
    (r"\\(?:text(?:bf|it|rm|tt|normal)?|math(?:rm|it|sf|tt)|mbox|emph) ?\{", f" {_BOX}"),
    (r"\\[,;: ]|\\thinspace ?|(?<=\d)~(?=\d{3}\b|[^\d])", " "),
    (
        r"\\(?:[()\[\]]|(?:begin|end)\{(?!\w*matrix)[\w*]+\}|color\{\w+\}|(?:approx|sim|simeq|equiv"
        r"|to|(?:[lL]ong)?[rR]ightarrow|implies|iff|therefore|q?quad|item|hline|newline|checkmark"
        r"|(?:black)?square|[lc]?dots|mu|Omega|euro|pounds|yen|textdollar|[lL]arge|bf)(?![a-z]))",
        " ; ",
    ),
]
_REWRITES = [(re.compile(pattern), plain) for pattern, plain in _MARKUP]

_MINUS = (
    r"-|(?:\b(?i:minus|negative|moins|menos|meno|минус|سالب|ऋण)|(?<!正)[负負][的数]?"
    r"|零下|マイナス|마이너스|영하)\ ?"
)
_NUMERAL = re.compile(
    r"""
    [\d.] (?: (?<![.\w]\.)(?<=\.)\d | (?<=\d)(?<![\d_]\d) ) \d*
    (?: [.,:_'] \d+ | (?<!\d{4}) [\ ，] \d{3} (?!\d) )*
    (?: [eE] (?P<e>[-+]?\d+)
      | \ ?(?:[×x*·⋅]|\\times|\\cdot)\ ?10 (?:\^\{?(?P<power>[-+]?\d+)\}?|(?P<raised>⁻?[⁰¹²³⁴-⁹]+))
    )?
    """,
    re.VERBOSE,
)
_SOLE = re.compile(r"[ \n]*-?[0-9]+(\.[0-9]+)?[ \n]*")
_RAISED = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_DIGITS = re.compile(r"[\d.,:_' ，]*\d")
# By threes, or by twos as in India; then with a decimal comma, where nothing else can be meant.
_WITH_POINT = re.compile(
    r"(\d*|(?!0)\d{1,3}([,_' ，])\d{3}(\2\d{3})*|(?!0)\d\d?(,\d\d)+,\d{3})(\.\d+( \d{3})*)?"
)
_WITH_COMMA = re.compile(r"(?!0)\d{1,3}(?:([. '])\d{3}(\1\d{3})*,\d+|(\.\d{3}){2,})")
_MARKS = re.compile(r"[^\d.]")

_OPENS, _CLOSES = r"[({\[\0]", r"[)}\]]"
_CURRENCY = r"(?:[$€£¥￥₹₩₽]|US\$|USD|EUR|GBP|CNY|JPY|INR)"
_VARIABLE = r"(?<![A-Za-z'])(?:[b-z]|a(?!\ [a-z]{2})|[xyz]{2,3})(?![A-Za-z'])"
_CONSTANT = r"(?:[α-κξ-ω∞]|(?<![A-Za-z])pi)(?![^\W\d])|[π√∛∜]"
_FUNCTION = r"(?<![A-Za-z])(?:sqrt|cbrt|ln|exp|sin|cos|tan|log(?=[(_\d]))(?![A-Za-z])"
_SYMBOL = rf"(?:\\[A-Za-z]+|{_CONSTANT}|{_FUNCTION})"
_ALWAYS_JOINS = r"[×÷⋅^±∓≤≥≠]|[<>!]="
_JOINS = (
    r"(?:\ *[-+/·]\ *|\*\*?|\ +(?:\*\*?|[x:]|plus|minus|times|over|divided\ by|mod)\ +|x"
    r"|\ ?(?:分之|分の|[点加减乘]|[乘除]以)\ ?)"
)
_SCALE = r"""
    (?:[kKMBT]|bn|mn|tn)(?![A-Za-z])
    | \*{0,2} [-\ \0]* (?i:
        (?:hundred|thousand|lakh|crore|tausend|mio|mrd|bn|mille|grand|squared|cubed|factorial
          |third|fifth|tenth|hundredth)(?:s|ths?)?(?![A-Za-z])(?!\ grade)
        | (?:halves|(?:four|six|seven|eigh|nin)ths|mln|mld|bln|juta|ribu|triệu|nghìn|tỷ)\b
        | mil[jy](?:oen|ard|on|ar)\w* | ล้าน
        | (?:[mb]|tr)ill(?:i?[oó]n|iard|ión)\w* | mil\b | milh[õã]\w+
        | тыс | мл[нр] | милли[оа][нр] | [أا]لف | مليون
        | हज़ार | लाख | करोड़ | and\ a\ (?:half|third|quarter) | to\ the\ (?:power|\w+\ power) )
    | [\ \0]* (?:[万萬亿億兆만억천]|[千百](?![克米瓦卡焦帕赫伏分])|个?半(?!径)|成(?![员本人]))
    | \ ?(?:的?(?:次方|次幂)|的[平立]方|的\d+次)
"""
_SIGN = re.compile(
    rf"(?:(?<![A-Za-z\d_-])(?:{_MINUS})|[=({{\0$]\ ?-\ )(?:{_OPENS}|\*\*|`|{_CURRENCY}\ ?|\ \0)*\Z"
)
# An operand and an operator; a function or a relation; a later argument; a factor; a dash that
# may be a minus sign; or words.
_BEFORE = re.compile(
    rf"""
    (?: (?:\d|{_VARIABLE}|{_SYMBOL}) [%°]? {_CLOSES}* (?:{_JOINS}) (?<![A-Za-z]x)
      | (?:{_SYMBOL}|{_ALWAYS_JOINS}|\S\ +\+\ |\w\+|\+/-|{_VARIABLE}\ ?[<>]) \ *
      | matrix\}}\s* | \\[dt]?frac\ ?\w\ ? | \}}\ ?(?=\{{) | \|(?=-)
      | (?:[\d)]|{_VARIABLE})(?=\() | \d_ | \)
      | (?<![^\s=≈:(\[{{\0])— | (?<![^\s=(\[{{\0])[*$`"“]+—
      | (?i:root\ of|power\ of|or\ minus)\ | (?:\A|[=\0]\ ?|\bis\ )log\ ?
      | (?:根号|根號|ルート|正负|(?<!百)分之)\ ?
    )
    (?:{_OPENS}\ ?|{_CURRENCY}|-)* \Z
    """,
    re.VERBOSE,
)
# A power, fraction or base; a factor or a scale; a variable; or an operator and its operand.
_AFTER = re.compile(
    rf"""
    [⁰¹²³⁴-⁹⁻₀-₉] | \ ?[¼-¾⅐-⅞] | \ \d+/\d | _\{{?\d | \ ?\}}\ ?\{{ | \.\\(?:overline|bar|dot)
    | \)?\((?:-?\d|{_VARIABLE}) | !+(?:\}}|\$|\ ;) | {_CLOSES}* (?:{_SCALE})
    | (?:[abeijnqruwxyz]|[xyz]{{2,3}}|abc?)(?![A-Za-z])
    | \ [xyz]\.?\Z | (?:[a-z]|\ [a-fi-knp-rt-z]) (?:\}}|\$|\ ;|\()
    | [%°]? {_CLOSES}* (?:
        [\ $]* {_SYMBOL} | \ *(?:{_ALWAYS_JOINS}) | \ +\+\ +\S
        | (?!/[dghlms]\b) (?:{_JOINS}) (?:{_OPENS}|{_CURRENCY}|-)* (?:\.?\d|{_VARIABLE}|{_SYMBOL}) )
    """,
    re.VERBOSE,
)
_MATH_WORD = re.compile(
    rf"{_MINUS}|{_SYMBOL}|{_CURRENCY}|plus|times|over|by|mod|of|log", re.VERBOSE | re.I
)
_POINT = re.compile(r"[(\[] ?-?[\d.]+(?:, ?-?[\d.]+)+ ?\)|\( ?-?[\d.]+, ?-?[\d.]+ ?\]")
_POWER_OF_UNIT = re.compile(
    r"(\d[}$ ;\0]{0,8}(?:[A-Za-z]+[/ ])?(?:[kcdmnμµ]?m|ft|in|yd|mi|s|sec|units?|[a-z]{4,})\}?)"
    r"\^\{?-?[123]\b\}?"
)
_NAME = re.compile(r"(?<![A-Za-z\\])[A-Za-z]+\Z|[A-Za-z]_\{\Z")
_REACH = 40
"""Characters before a number that can make it part of something."""


class Numeral(NamedTuple):
    value: Decimal | None
    """`None` unless its own characters are one number."""
    text: str
    start: int
    end: int
    after_prose: bool

    def __str__(self) -> str:
        return self.text[self.start : self.end] if self.value is None else str(self.value)

    def whole(self) -> Decimal | None:
        """Its value, unless it is only a part of an expression."""
        text, start, end = self.text, self.start, self.end
        near = max(start - _REACH, 0)
        if end < len(text) and _AFTER.match(text, end):
            return None
        if self.after_prose:
            return self.value
        points = _POINT.finditer(text, near, end + _REACH)
        in_point = any(point.start() < start < point.end() for point in points)
        return None if in_point or _BEFORE.search(text, near, start) else self.value

    def surroundings(self) -> str:
        """The word that it stands in, and one on each side."""
        before = re.findall(r"(?:\S+ +)?\S*\Z", self.text[: self.start][-20:])[0]
        after = re.findall(r"\A\S*(?: +\S+)?", self.text[self.end :][:20])[0]
        return f"{before}{self.text[self.start : self.end]}{after}".replace(_BOX, "{")


def sole_number(text: str) -> Decimal | None:
    """The quick way, for a text that is a number and nothing else."""
    return Decimal(text) if _SOLE.fullmatch(text) else None


def numerals(text: str, *, backwards: bool = False) -> Iterator[Numeral]:
    """Digits in a name, such as A7, and in a unit, such as 25 m^2, are none."""
    text = _plain(text)
    matches = _NUMERAL.finditer(text)
    for match in reversed(list(matches)) if backwards else matches:
        start, value = match.start(), _value(match)
        before = text[max(start - _REACH, 0) : start]
        if before[-1:].isalpha() or before[-1:] == "{":
            name = _NAME.search(before)
            if name and not re.fullmatch(_FUNCTION, name[0]) and not _is_product(before):
                continue
        after_prose = _ends_in_prose(before)
        if value and not after_prose and _SIGN.search(before):
            value = value.copy_negate()
        yield Numeral(value, text, start, match.end(), after_prose)


def _is_product(before: str) -> bool:
    return before[-1] == "x" and before[-2:-1].isdecimal()


def _ends_in_prose(before: str) -> bool:
    """Most numbers follow a plain word, and do without the slow searches for a sign or operator."""
    word = before.rstrip(" $").rpartition(" ")[2].rstrip(":,.")
    is_word = before.endswith((" ", " $")) and len(word) > 1 and word.isascii() and word.isalpha()
    return is_word and not _MATH_WORD.fullmatch(word)


def _plain(text: str) -> str:
    """In one spelling, and without the markup that only sets type."""
    text = visible(text)
    if not text.isascii():
        text = text.translate(_TO_ASCII)
    if "\\" in text or "{" in text or "</" in text or "&" in text:
        for pattern, plain in _REWRITES:
            text = pattern.sub(plain, text)
    return _POWER_OF_UNIT.sub(r"\1", text) if "^" in text else text


def _value(match: re.Match[str]) -> Decimal | None:
    if match[0].isdecimal():
        return Decimal(match[0])
    digits = _DIGITS.findall(match[0])[0]
    power = match["e"] or match["power"] or (match["raised"] or "0").translate(_RAISED)
    if len(power.lstrip("+-")) > 4:
        return None
    if _WITH_COMMA.fullmatch(digits):
        digits = digits.replace(".", "").replace(",", ".")
    elif not _WITH_POINT.fullmatch(digits):
        return None
    return Decimal(f"{_MARKS.sub('', digits)}e{power}")

"""Finds a text's final answer, and writes it as LaTeX.

math-verify can search a text too, but falls back on any number that it can parse: 2 for "2 pi".
"""

import re

from steelyard.evaluators.math.units import leading_unit, units
from steelyard.evaluators.numerals import numerals
from steelyard.formats.invisible import visible
from steelyard.formats.thinking import after_thinking

_BOX_OR_BRACE = re.compile(r"\\(?:boxed|fbox) ?\{|\\.|[{}]", re.DOTALL)
_DELIMITER = re.compile(r"\\[()\[\]]|\\?\$|`|(?<![\w)])\*\*|\*\*(?![\w(-])")
_CONJUNCTION = re.compile(r"(?:[\s,;]|\\[,; ]|\\q?quad|\\text ?\{|\}|and|or|[和或，、])*")
_ANSWER = re.compile(r"(?i:answers?(?: is| are|\**:)|答案[是为]?)[:：*\s]*|####")
_NAMES = "sqrt|pi|sin|cos|tan|ln|log|exp"
_SPAN = re.compile(r"\$\$.+?\$\$|\$[^$\s][^$]*(?<![\s\\])\$(?!\d)|\\[(\[].+?\\[)\]]")
_WORDS = re.compile(
    rf"""
    (?P<kept> {_SPAN.pattern} | \\[A-Za-z]+ (?:\{{[^{{}}]*\}})? | \b(?:and|or|{_NAMES})\b )
    | (?<![A-Za-z\d^}}]) [A-Za-z][A-Za-z']+ (?![A-Za-z\d^]) :?
    | [\u3001-\u9fff：]+ | [.!?:](?=\s)
    """,
    re.VERBOSE,
)
_PROSE = re.compile(r"(?<![\\A-Za-z{])(?:[A-Za-z]{4,}|(?i:is|it|so|the))\b|[\u3001-\u9fff]")
_TEXT = r"\\(?:text(?:rm|normal)?|mbox|mathrm) ?\{(?!\s*(?:[ei]\s*\}|or\b|and\b))[^{}\d]*\}"
_UNIT = re.compile(rf"(?:\\[,; ]|[ ~]){{0,3}}{_TEXT}(?:\^\{{?\d\}}?)?\Z|\^ ?\{{?\\circ\}}?|°")
_NUMBER_ALONE = re.compile(r"[-−－]?(?:[\d.]|[,，٬' ~](?=\d{3})|\{,\}|\\[,! ]|,(?=\\!)|[٫．])+")
# Marks between groups of digits; and the .0 of 35.0%, with which math-verify takes it only as 0.35.
_IDLE = re.compile(r"(?<=\d)(?:(?:, ?\\! ?|\{,\}|\\,)(?=\d{3}(?!\d))|\.0+(?=\\?%))")
_DENIAL = re.compile(r"(?:\b(?:not|than)|n't)(?: equal to| be)?\W*[\d\\$]")
_RAISED = re.compile("⁻?[⁰¹²³⁴-⁹]+")
_LOWERED = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_SIGNS = str.maketrans(
    {"−": "-", "–": "-", "×": r"\times ", "·": r"\cdot ", "÷": "/", "π": r"\pi ", "∞": r"\infty "}
    | {"≤": r"\le ", "≥": r"\ge ", "±": r"\pm ", "∪": r"\cup ", "，": ",", "√": r"\sqrt"}
)
_FUNCTION = re.compile(rf"(?<![\\A-Za-z{{])({_NAMES})(?![A-Za-z])")
_ARGUMENT = re.compile(r"(\\sqrt|\^) ?(?:\(([^()]*)\)|(-?\d+(?:\.\d+)?))")
LONGEST = 2000
"""Characters of a final answer."""


class NoAnswer(ValueError):
    """Its message ends a sentence whose subject is the text."""


def final_answer(text: str) -> str:
    """The last box; else what follows the last "answer is"; else the last line."""
    text = visible(after_thinking(text)).strip()
    if boxes := _last_boxes(text):
        return ", ".join(dict.fromkeys(map(expression, boxes)))
    return _in_prose(_answer_line(text))


def final_units(text: str) -> set[str]:
    """The units of measure that the final answer is given in."""
    text = visible(after_thinking(text)).strip()
    if not (boxes := _last_boxes(text)):
        return units(_answer_line(text))
    after = text.rpartition(boxes[-1] + "}")[2]
    return units(" ; ".join(boxes)) or leading_unit(after)


def _answer_line(text: str) -> str:
    marks = list(_ANSWER.finditer(text))
    text = text[marks[-1].end() :][: 2 * LONGEST] if marks else text[-2 * LONGEST :]
    lines = re.sub(r"(\\\[|\$\$)([^$]{0,2000}?)(\\\]|\$\$)", _on_one_line, text).split("\n")
    return lines[0 if marks else -1]


def given_answer(text: str) -> str:
    """A reference answer is an expression as it stands, unless it is a worked solution."""
    worked = _last_boxes(text) or _ANSWER.search(text)
    return final_answer(text) if worked else expression(visible(text))


def expression(source: str, context: str | None = None) -> str:
    """As LaTeX, without its unit. `context` is the sentence that it was found in."""
    if len(source) > LONGEST:
        raise NoAnswer(f"has a final answer of over {LONGEST:,} characters")
    source = _DELIMITER.sub("", source.replace("\\\\", "\\\\ ")).strip().rstrip(".。 ")
    bare = _UNIT.sub("", source).strip() or source
    if not bare:
        raise NoAnswer("has no final answer")
    if _NUMBER_ALONE.fullmatch(bare) and len(found := list(numerals(context or source))) == 1:
        if (number := found[0].whole()) is not None:
            return f"{number:f}"
        if found[0].value is not None:
            return context or source
    bare = _RAISED.sub(lambda power: f"^{{{power[0].translate(_LOWERED)}}}", bare)
    bare = _IDLE.sub("", bare)
    typed = "\\" not in bare and "{" not in bare
    bare = _FUNCTION.sub(r"\\\1 ", bare.translate(_SIGNS)).replace("**", "^")
    # Typed plainly, 2^10 is 1024. In LaTeX it would be 2^1 times 0.
    return _ARGUMENT.sub(r"\1{\2\3}", bare) if typed else bare


def _on_one_line(display: re.Match[str]) -> str:
    return " ".join(display[0].split())


def _last_boxes(text: str) -> list[str]:
    """The last box, with those that only an "and", an "or" or a comma parts from it."""
    boxes: list[str] = []
    depth = start = end = 0
    for token in _BOX_OR_BRACE.finditer(text):
        if len(token[0]) > 2 and not depth:
            if not _CONJUNCTION.fullmatch(_DELIMITER.sub("", text[end : token.start()])):
                boxes = []
            depth, start = 1, token.end()
        elif depth:
            depth += 1 if len(token[0]) > 2 else {"{": 1, "}": -1}.get(token[0], 0)
            if not depth:
                boxes.append(text[start : token.start()])
                end = token.end()
    if depth:
        raise NoAnswer("has a \\boxed{ that is never closed")
    return boxes


def _in_prose(line: str) -> str:
    if len(line) > LONGEST:
        raise NoAnswer(f"has no \\boxed{{}}, and a last line of over {LONGEST:,} characters")
    if _DENIAL.search(line):
        raise NoAnswer("has no final answer")
    pieces = [line]
    if _PROSE.search(_FUNCTION.sub("", _SPAN.sub("", line))):
        pieces = _WORDS.sub(lambda word: word["kept"] or "\0", line).split("\0")
    found = [piece for piece in pieces if re.search(r"[\d\\$π∞]|\bpi\b", piece)]
    found = found or (pieces if len(pieces) == 1 else [])
    answers = {expression(piece.strip(" ,;"), line) for piece in found}
    if len(answers) != 1:
        raise NoAnswer(
            "has several expressions, and none in \\boxed{}" if answers else "has no final answer"
        )
    return answers.pop()

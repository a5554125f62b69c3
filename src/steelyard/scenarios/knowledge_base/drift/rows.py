"""Parameters as a page lists them: in a table, or in a list."""

import re

from steelyard.scenarios.knowledge_base.drift.blocks import Text
from steelyard.scenarios.knowledge_base.drift.brackets import cut
from steelyard.scenarios.knowledge_base.drift.signatures import NAME
from steelyard.scenarios.knowledge_base.drift.symbols import Parameter

PARAMETERS = re.compile(
    r"(?i)(?:required |optional )?(?:param(?:eter)?s?|arg(?:ument)?s?|参数名?|入参)(?: ?name)?"
)
ITEM = re.compile(
    r"[*_]*([\w$]+)\??[*_]*(?: ?\(([^()]*)\)| \{([^{}]*)\})?(?:[*_]*:|=|\s+[-–—]|\s|$)"
)
NO_PARAMETER = ("None", "none", "self", "cls")
DEFAULT = re.compile(
    r"""(?i)\bdefaults?(?: value)?[*_]*(?: to| is|:| ?=)?[*_]* ?"""
    r"""("[^"]*"|'[^']*'|-?\d+(?:\.\d+)?|true|false)(?=[,;.]?(?:\)|$)|[;.]\s)"""
)
"""A literal that ends its clause. With a unit or a condition, it may not be the source's value."""
APART = re.compile(r"[*_]* *(?:\.?$|\n|[-–—:] )")
"""What follows a type that stands by itself."""


def _unemphasised(text: Text) -> str:
    """`*` stays where it may be Go's pointer: it must be on both sides to be emphasis."""
    plain = text.plain
    while len(plain) > 2 and plain[0] == plain[-1] and plain[0] in "*_":
        plain = plain[1:-1]
    return re.sub(r"^\*_(.*)_$", r"*\1", plain)


def _type(text: str) -> str:
    text = re.sub(r"(?i),? ?\(?\b(?:optional|required)\b(?![\[<])\)?,?", "", text).strip()
    return re.sub(r"^\[([A-Z]\w+)\]$", r"\1", text)  # A reference link with no target.


def table_rows(rows: list[list[Text]]) -> list[tuple[Parameter, Text]]:
    """The first column has the names. Rows such as `options.region` are left out."""
    header = [cell.bare.lower() for cell in rows[0]]

    def column(row: list[Text], pattern: str) -> str:
        cells = (
            cell for cell, title in zip(row, header, strict=False) if re.fullmatch(pattern, title)
        )
        return next(map(_unemphasised, cells), "")

    found = []
    for row in rows[1:]:
        name = _type(_unemphasised(row[0])).strip("[]?*. ")
        if NAME.fullmatch(name) and name.isascii() and name not in NO_PARAMETER:
            type, default = cut(column(row, r"(?:data )?type|类型"), "=")
            default = column(row, r"default(?: value)?|默认值?") or default
            line = Text(" | ".join(cell.plain for cell in row), [], row[0].line)
            found.append((Parameter(name, _type(type), default), line))
    return found


def leading_names(text: Text) -> list[str]:
    """The names that a row or an item starts with, as in "`host`, `port`: where"."""
    found = re.match(r"[\w$*]+(?:(?:, | ?/ ?| and )[\w$*]+)*", text.plain[:200])
    return NAME.findall(found[0]) if found else []


def item_row(text: Text) -> Parameter | None:
    """A list item such as "`name` (type): what it is", or "`name: type` - what it is"."""
    found = ITEM.match(text.plain)
    marked = text.plain.startswith(("**", *(span for span, _ in text.spans[:1])))
    if not found or not (marked or found[2]) or not NAME.fullmatch(found[1]):
        return None
    if found[1] in NO_PARAMETER:
        return None
    type, default = cut(cut(found[2] or found[3] or _after_colon(text), ",")[0].strip("*_"), "=")
    stated = DEFAULT.search(text.plain[:1000])
    return Parameter(found[1], _type(type), default or (stated[1] if stated else ""))


def _after_colon(text: Text) -> str:
    """The type in "`name: type`" or "`name`: `type`"."""
    spans = [span for span, _ in text.spans[:2]]
    if spans and text.plain.lstrip("*").startswith(spans[0]) and (type := cut(spans[0], ":")[1]):
        return type
    rest = text.plain.partition(":")[2].lstrip("*_ ")
    return next((s for s in spans if rest.startswith(s) and APART.match(rest, len(s))), "")

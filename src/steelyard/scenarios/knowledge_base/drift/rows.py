"""Parameters as a page lists them: in a table, or in a list."""

import re

from steelyard.scenarios.knowledge_base.drift.blocks import Text
from steelyard.scenarios.knowledge_base.drift.brackets import cut
from steelyard.scenarios.knowledge_base.drift.signatures import NAME
from steelyard.scenarios.knowledge_base.drift.symbols import Parameter

PARAMETERS = re.compile(r"(?i)(?:param(?:eter)?s?|arg(?:ument)?s?|参数名?|入参)(?: ?name)?")
ITEM = re.compile(r"[*_]*([\w$]+)\??[*_]*(?: ?\(([^()]*)\)| \{([^{}]*)\})?(?:[*_]*:|\s+[-–—]|\s|$)")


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
        if NAME.fullmatch(name) and name.isascii():
            type, default = cut(column(row, r"(?:data )?type|类型"), "=")
            default = column(row, r"default(?: value)?|默认值?") or default
            line = Text(" | ".join(cell.plain for cell in row), [], row[0].line)
            found.append((Parameter(name, _type(type), default), line))
    return found


def item_row(text: Text) -> Parameter | None:
    """A list item such as "`name` (type): what it is"."""
    found = ITEM.match(text.plain)
    marked = text.plain.startswith(("**", *(span for span, _ in text.spans[:1])))
    if not found or not (marked or found[2]) or not NAME.fullmatch(found[1]):
        return None
    return Parameter(found[1], _type(cut((found[2] or found[3] or "").strip("*_"), ",")[0]))

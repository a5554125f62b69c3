"""What a report is made of, in any format. Texts are plain: each format escapes them itself."""

from typing import Literal

from msgspec import Struct

from steelyard.analysis.wording import counted

Tone = Literal["plain", "muted", "good", "warn", "bad", "void"]
"""Emphasis only. The words must say the same without it."""

TONES: dict[str, Tone] = {
    "PASS": "good",
    "REVIEW": "warn",
    "BLOCK": "bad",
    "INVALID": "void",
    "pass": "good",
    "pending": "warn",
    "abstained": "warn",
    "fail": "bad",
    "error": "void",
}


class Plot(Struct, frozen=True):
    """A value and its interval on an axis from 0 to 1, for the formats that draw."""

    value: float
    low: float
    high: float
    mark: float | None = None
    """What to hold the value against: the baseline, or no change."""


class Text(Struct, frozen=True, tag=True):
    """A paragraph, or a cell of a table."""

    text: str
    tone: Tone = "plain"
    plot: Plot | None = None


class Fact(Struct, frozen=True):
    label: str
    text: str
    tone: Tone = "plain"
    """Of the label."""


class Facts(Struct, frozen=True, tag=True):
    facts: list[Fact]


class Figure(Struct, frozen=True):
    label: str
    value: Text
    remark: str


class Figures(Struct, frozen=True, tag=True):
    """Headline numbers."""

    figures: list[Figure]


class Table(Struct, frozen=True, tag=True):
    headers: list[str]
    rows: list[list[Text]]


class Verbatim(Struct, frozen=True, tag=True):
    """Text whose lines and spaces matter, such as an output or a prompt."""

    label: str
    text: str
    folded: bool = False
    """A page shows it on request."""


class Section(Struct, frozen=True, tag=True):
    title: str
    blocks: "list[Block]"
    tags: list[Text] = []


Block = Text | Facts | Figures | Table | Verbatim | Section


class Room(Struct, frozen=True):
    """How much a format has room for."""

    rows: int = 20
    """Of any one list or table."""
    text: int = 400
    """Characters of any one name or reason."""
    highlights: int = 10
    draws: bool = False
    commands: bool = True
    """Its reader has a terminal, and is told what to type."""

    def rest(self, total: int, noun: str, remark: str = "") -> list[Block]:
        """What to say under a list that had `total` rows before it was cut."""
        if total <= self.rows:
            return []
        more = counted(total - self.rows, f"more {noun}")
        return [Text(f"Not shown: {more}{remark}. The JSON report has them all.", "muted")]


def table(columns: dict[str, list[Text]]) -> Table:
    """A table from its columns, less those that have nothing to say."""
    kept = {header: cells for header, cells in columns.items() if any(c.text for c in cells)}
    return Table(list(kept), [list(row) for row in zip(*kept.values(), strict=True)])


def facts(texts: dict[str, str | None]) -> list[Block]:
    """The labelled texts that are not empty, or no block at all."""
    kept = [Fact(label, text) for label, text in texts.items() if text]
    return [Facts(kept)] if kept else []

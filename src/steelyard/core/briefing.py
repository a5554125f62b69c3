"""What an analyst is told about some outputs that fell short, and what it answers."""

from typing import Any

from msgspec import Struct

from steelyard.core.values import Usage


class Example(Struct, frozen=True, kw_only=True):
    """One output with its case. Long texts are cut."""

    case: str
    trial: int
    """From 0, as in an export."""
    input: str
    context: str | None
    expected: str | None
    output: str
    reason: str


class Briefing(Struct, frozen=True):
    """Every text in it comes from cases, outputs or reasons, and so is data."""

    subject: str
    facts: list[str]
    examples: list[Example]
    task: str = ""  # Steelyard's own words, and no data: what to answer, if not the root cause


class Explanation(Struct, frozen=True, omit_defaults=True):
    cause: str
    fix: str
    usage: Usage | None = None
    details: dict[str, Any] = {}
    """Such as the model that answered."""

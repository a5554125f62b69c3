"""What an importer makes of another tool's configuration. It is called with that file's path."""

from typing import Any

from msgspec import Struct

from steelyard.core.values import Case

DATASET = "cases.jsonl"


class Translation(Struct, frozen=True, kw_only=True):
    experiment: dict[str, Any]
    """Its dataset is `DATASET`. While anything is untranslated, it must not be able to pass."""
    cases: list[Case]
    files: dict[str, str] = {}
    """More files for beside the experiment, by relative path."""
    untranslated: list[str] = []
    notes: list[str] = []
    """What the user should know, but could not change a verdict."""

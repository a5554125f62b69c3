"""What the checks of tool calls and of retrieval have in common."""

from typing import Any

from steelyard.core.errors import BadInput
from steelyard.core.plugins import Host
from steelyard.core.values import excerpt
from steelyard.evaluators.check import Malformed, PartCheck, parsed
from steelyard.formats.literals import literal_or_text


class ShareCheck(PartCheck, kw_only=True):
    """Its score is a share, from 0 to 1."""

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        if self.scale not in (None, (0, 1)):
            raise BadInput("this check scores from 0 to 1. Remove `scale`.", "scale")
        self.scale = (0, 1)


def from_cell(value: Any) -> Any:
    """A cell can hold a list or a mapping only as text: JSON, or as Python prints it."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return parsed(value)
        except Malformed:
            return literal_or_text(value)
    return literal_or_text(value) if isinstance(value, str) and value[:2] == "('" else value


def tool_names(value: Any) -> list[str]:
    """Text such as "a, b" would name no tool, and so forbid none."""
    value = from_cell(value)
    names = value if isinstance(value, list) else [value] if value else []
    for name in names:
        if not isinstance(name, str) or not name or set(name) & set(",;'\" \t\n"):
            raise BadInput(f'holds {excerpt(name)}, which names no tool. Write ["a", "b_*"].')
    return names

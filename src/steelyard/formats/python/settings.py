"""Plain values that a callable holds, as text that is the same in every run of one program."""

import re
from itertools import islice
from types import MemberDescriptorType
from typing import Any

from steelyard.core.values import digest

COLLECTIONS = (list, tuple, set, frozenset, dict)
MOST_ITEMS = 10_000
"""Of a larger value, only the first items and the sizes count."""
SECRET = re.compile(r"(?i).*(api_?key|token|secret|password)")
_VARIES = re.compile(r"(~?/|\w+://)\S*|\S*([0-9a-f]{8}|\d\d:\d\d).*")
"""A path, a URL, an id or a time."""
_PIECE = re.compile(r"\w+|\W")


def spelled(value: Any, room: int = MOST_ITEMS) -> str | None:
    """None for any other value. Order does not count, since it may be that of a set."""
    kind = type(value)
    if kind in (bool, type(None)) or (kind in (int, float) and not _is_a_time(value)):
        return repr(value)
    if kind is re.Pattern:
        return ascii((sorted(_PIECE.findall(ascii(value.pattern))), value.flags))
    if kind is str:
        return None if _VARIES.fullmatch(value) else ascii(sorted(_PIECE.findall(value)))
    if kind not in COLLECTIONS:
        return None
    is_cut = len(value) > room and kind in (set, frozenset)  # its first items vary
    items = list(islice(value.items() if kind is dict else value, 0 if is_cut else room))
    each = (room - 1) // max(1, len(items)) * 3 // 4
    return digest([len(value), sorted(str(spelled(one, each)) for one in items)])


def _is_a_time(number: float) -> bool:
    return abs(number) > 1e9 or (abs(number) > 10 and round(number, 4) != number)


def attribute_names(value: Any) -> list[str]:
    """Those of its own attributes, also in slots. It runs none of the object's code."""
    kind = type(value)
    if issubclass(kind, tuple):
        return list(getattr(kind, "_fields", ()))
    members = (item for base in kind.__mro__ for item in vars(base).items())
    slots = [name for name, one in members if type(one) is MemberDescriptorType]
    return [name for name in (*_own(value), *slots) if type(name) is str]


def attribute(value: Any, name: str) -> Any:
    if name in (own := _own(value)):
        return own[name]
    try:
        return object.__getattribute__(value, name)
    except AttributeError:  # an empty slot
        return None


def _own(value: Any) -> dict[str, Any]:
    found = (vars(base).get("__dict__") for base in type(value).__mro__)
    descriptor = next(filter(None, found), None)
    is_plain = descriptor is not None and not isinstance(descriptor, property)
    return object.__getattribute__(value, "__dict__") if is_plain else {}

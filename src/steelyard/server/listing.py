"""One page of a list whose length is not known."""

import re
from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import Struct

from steelyard.server.rendering import Web

T = TypeVar("T")
SIZE = 50


class Listing(Struct, Generic[T], frozen=True):
    rows: list[T]
    page: int
    more: bool
    size: int = SIZE


def listed(request: Web, find: Callable[[int, int], list[T]]) -> Listing[T]:
    """`find` takes an offset and a limit."""
    asked = request.query_params.get("page", "")
    page = int(asked) if re.fullmatch(r"[1-9][0-9]{0,6}", asked) else 1
    rows = find((page - 1) * SIZE, SIZE + 1)
    return Listing(rows[:SIZE], page, len(rows) > SIZE)

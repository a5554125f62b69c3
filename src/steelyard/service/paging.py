"""The bounds of a page of a list."""

from typing import TypeVar

from steelyard.core.errors import BadInput

T = TypeVar("T")
MOST = 1000


def window(offset: int, limit: int) -> tuple[int, int]:
    if not (0 <= offset < 2**31 and 1 <= limit <= MOST):
        raise BadInput(f"offset is from 0 to {2**31 - 1:,}, and limit from 1 to {MOST:,}.")
    return offset, limit


def require_not_negative(offset: int, limit: int | None) -> None:
    """For a list that may be asked for whole."""
    if offset < 0 or (limit or 0) < 0:
        raise BadInput("offset and limit cannot be negative.")


def part(whole: list[T], offset: int, limit: int) -> list[T]:
    return whole[offset : sum(window(offset, limit))]

"""The bounds of a page of users, members, tokens or audit entries."""

from typing import TypeVar

from steelyard.core.errors import BadInput

T = TypeVar("T")
MOST = 1000


def window(offset: int, limit: int) -> tuple[int, int]:
    if not (0 <= offset < 2**31 and 1 <= limit <= MOST):
        raise BadInput(f"offset is from 0 to {2**31 - 1:,}, and limit from 1 to {MOST:,}.")
    return offset, limit


def part(whole: list[T], offset: int, limit: int) -> list[T]:
    return whole[offset : sum(window(offset, limit))]

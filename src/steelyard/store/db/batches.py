"""How much is read or written at once."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

BATCH_BYTES = 4 << 20

T = TypeVar("T")


def by_size(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """Lists of a few megabytes each, in order."""
    batch, total = [], 0
    for item in items:
        batch.append(item)
        if (total := total + size(item) + 200) > BATCH_BYTES:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch

"""Pairing expected calls with those made, one to one.

`options[n]` lists, in rising order, the calls made that would do for expected call `n`.
"""

from bisect import bisect_left
from typing import Any


def fits(got: Any, wanted: Any, subset: bool) -> bool:
    """Equal as JSON values, text to the letter. With `subset`, any mapping may have more keys."""
    if isinstance(wanted, dict):
        return (
            isinstance(got, dict)
            and (subset or len(got) == len(wanted))
            and all(key in got and fits(got[key], item, subset) for key, item in wanted.items())
        )
    if isinstance(wanted, list):
        alike = isinstance(got, list) and len(got) == len(wanted)
        return alike and all(fits(item, wanted[n], subset) for n, item in enumerate(got))
    return (type(got) is bool) == (type(wanted) is bool) and bool(got == wanted)


def pair_in_any_order(options: list[list[int]]) -> dict[int, int]:
    """The most pairs there can be. Taking the first that fits could rob a stricter expectation."""
    owners: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        for made in sorted(options[wanted][: len(options)], key=owners.__contains__):
            if made not in tried:
                tried.add(made)
                if made not in owners or place(owners[made], tried):
                    owners[made] = wanted
                    return True
        return False

    tried: set[int] = set()
    for wanted in range(len(options)):
        if place(wanted, tried):  # Until a pair is added, a dead end stays one.
            tried.clear()
    return {wanted: made for made, wanted in owners.items()}


def count_in_order(options: list[list[int]]) -> int:
    """How many pairs there can be that keep both orders."""
    ends: list[int] = []
    for candidates in options:
        for made in reversed(candidates):
            at = bisect_left(ends, made)
            ends[at : at + 1] = [made]
    return len(ends)

"""Users' regular expressions, run under memory and time limits."""

import math
import re
import time
from functools import lru_cache
from typing import TYPE_CHECKING

from steelyard.core.errors import BadInput
from steelyard.core.values import excerpt
from steelyard.formats.sizes import TooCostly

if TYPE_CHECKING:
    import regex

CHEAP = 20_000
"""The `cost` up to which a pattern is compiled in this process. That takes a megabyte or two."""
QUICK = 0.05
"""Seconds that a search gets in this process. Backtracking can fill 500 MB a second."""

_COUNT = re.compile(r"([)}]?)(?=\{([0-9]*),?([0-9]*)\})")
_GROUP_REPEATED = re.compile(r"[)}]\+")
# Verbose mode lets a count be written in pieces, and full case folding unrolls every set.
_UNCOUNTED = re.compile(r"\(\?[a-zA-Z0-9-]*(?:[xf]|V1)")

Span = tuple[int, int]


class NotAPattern(BadInput):
    """Its message is the library's cause alone, for the caller to put in a sentence."""


def cost(source: str) -> float:
    """An upper bound on the pattern's length once its repeats are unrolled, as compiling does."""
    if len(source) > CHEAP or _UNCOUNTED.search(source):
        return math.inf
    single, nested = 1.0, math.prod(2.0 for _ in _GROUP_REPEATED.finditer(source))
    for group, *ends in _COUNT.findall(source):
        times = 1 + max(float(end or 0) for end in ends)
        single, nested = (single, nested * times) if group else (max(single, times), nested)
    return len(source) * single * nested


class Pattern:
    """Raises `NotAPattern` or `TooCostly`. A search raises `TimeoutError` or `TooCostly`."""

    def __init__(self, source: str, *, ignore_case: bool = False, multiline: bool = False) -> None:
        self.source = source
        self._key = (source, ignore_case, multiline)
        self._cheap = cost(source) <= CHEAP
        try:
            self.matches_empty = self.search("", 1) is not None
        except TimeoutError:
            raise TooCostly(f"{self._called()} takes over 1 s on an empty text.") from None

    def search(self, text: str, timeout: float) -> Span | None:
        """The first match."""
        if self._cheap:
            try:
                # Not concurrent, not partial, and the timeout: keywords take as long as a search.
                found = _cheap(*self._key).search(text, None, None, False, False, QUICK)
                return found.span() if found else None
            except TimeoutError:
                pass
        from steelyard.formats.limits import limited

        return limited(self._called(), _search, self._key, text, timeout, seconds=timeout)

    def spans(self, text: str, timeout: float) -> list[Span]:
        """Every match that is not empty."""
        if self._cheap:
            try:
                return _spans(_cheap(*self._key), text, QUICK, time.monotonic() + QUICK)
            except TimeoutError:
                pass
        from steelyard.formats.limits import limited

        return limited(self._called(), _every, self._key, text, timeout, seconds=timeout)

    def _called(self) -> str:
        return f"the pattern {excerpt(self.source, 80)}"


def _compile(source: str, ignore_case: bool, multiline: bool) -> "regex.Pattern[str]":
    import regex

    flags = regex.IGNORECASE * ignore_case | regex.MULTILINE * multiline
    try:
        return regex.compile(source, flags, cache_pattern=False)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise NotAPattern(str(error)) from None


_cheap = lru_cache(maxsize=512)(_compile)
_costly = lru_cache(maxsize=8)(_compile)


def _search(key: tuple[str, bool, bool], text: str, timeout: float) -> Span | None:
    found = _costly(*key).search(text, timeout=timeout)
    return found.span() if found else None


def _every(key: tuple[str, bool, bool], text: str, timeout: float) -> list[Span]:
    return _spans(_costly(*key), text, timeout, math.inf)


def _spans(pattern: "regex.Pattern[str]", text: str, timeout: float, deadline: float) -> list[Span]:
    spans = []
    for found in pattern.finditer(text, timeout=timeout):
        if time.monotonic() > deadline:
            raise TimeoutError
        if found.end() > found.start():
            spans.append(found.span())
    return spans

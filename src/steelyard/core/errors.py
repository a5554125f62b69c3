"""The ways in which work can go wrong. Each has its own effect on a run."""

import errno
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from steelyard.core.values import Usage


class BadInput(ValueError):
    """The user must fix something before anything runs: exit 2, and nothing is stored.

    The message names the place, the bad value and the cure. A plugin passes `option` (a key, or
    a path of keys and indexes) in place of a position, and the loader adds the file and line.
    """

    def __init__(self, message: str, option: str | tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.option = (option,) if isinstance(option, str) else option


class NotFound(BadInput):
    """Nothing has that name."""


class Stop(Exception):
    """Going on would say nothing about quality: a wrong key, spent quota, an unreachable host.

    The run ends INVALID, ready to resume.
    """


class CallError(Exception):
    """One call failed. From a target this fails the case; from an evaluator it is an error."""

    def __init__(
        self,
        message: str,
        *,
        details: Mapping[str, Any] | None = None,
        usage: "Usage | None" = None,
    ) -> None:
        super().__init__(message)
        self.details = dict(details or {})
        self.usage = usage


class StoreError(Exception):
    """The workspace could not be read or written: a full disk, a damaged file, no server."""


@contextmanager
def about(*option: str | int) -> Iterator[None]:
    """A `BadInput` from within is about this option, whichever one it named."""
    try:
        yield
    except BadInput as error:
        raise BadInput(str(error), option) from None


@contextmanager
def under(*option: str | int) -> Iterator[None]:
    """A `BadInput` from within names an option inside this one."""
    try:
        yield
    except BadInput as error:
        raise BadInput(str(error), (*option, *error.option)) from None


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def closest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or lists the choices when none is near."""
    from difflib import get_close_matches

    names = sorted(choices)
    if near := get_close_matches(word, names, n=1):
        return f'The closest is "{near[0]}".'
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."

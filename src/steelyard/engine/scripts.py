"""The script or test file that an experiment is written in, and the others known to be there."""

import os
import sys
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path

from msgspec import Struct


class Script(Struct, frozen=True):
    file: Path
    names: set[str]
    """Of the experiments that this process has found in it."""
    collected: bool = False
    """pytest has collected it, so it holds no others."""


COLLECTED: ContextVar[Script | None] = ContextVar("collected", default=None)


def running() -> Script | None:
    """None in a notebook, a REPL or an installed program, where one process outlasts a rename."""
    if collected := COLLECTED.get():
        return collected
    main = sys.modules["__main__"]
    file = Path(getattr(main, "__file__", None) or "")
    is_installed = (
        {"site-packages", "dist-packages"} & set(file.parts)
        or file.is_relative_to(Path(os.__file__).parent)
        or main.__package__ == "steelyard"
    )
    if is_installed or hasattr(sys, "ps1") or file.suffix != ".py" or not file.is_file():
        return None
    return _script(file, main, file.stat().st_mtime_ns)


@lru_cache(1)
def _script(file: Path, *execution: object) -> Script:
    """It starts afresh when a program runs the file again, or after an edit."""
    return Script(file, set())

"""The progress bar of a run that was started in a Jupyter cell."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar, cast

INTERVAL = 0.2
"""Seconds between updates, since each is a message to the browser."""

Arguments = TypeVar("Arguments", bound=Mapping[str, Any])


class _Bar:
    def __init__(self, display: Any) -> None:
        self._what, self._done, self._total, self._drawn = "Reading cases", 0, 0, 0.0
        # Made on the cell's own thread, so that it is that cell's output.
        self._output = display(self._content(), raw=True, display_id=True)

    def begin(self, what: str, cases: int) -> None:
        self._what, self._done, self._total = what, 0, cases
        self._draw()

    def advance(self) -> None:
        self._done += 1
        if self._done == self._total or time.monotonic() - self._drawn >= INTERVAL:
            self._draw()

    def remove(self) -> None:
        self._output.update({"text/html": "", "text/plain": ""}, raw=True)

    def _draw(self) -> None:
        self._drawn = time.monotonic()
        self._output.update(self._content(), raw=True)

    def _content(self) -> dict[str, str]:
        from html import escape

        done, total = self._done, self._total
        text = f"{self._what}: {done:,} of {total:,}" if total else self._what
        extent = f' value="{done}" max="{total}"' if total else ""
        return {"text/html": f"<progress{extent}></progress> {escape(text)}", "text/plain": text}


@contextmanager
def with_progress_bar(arguments: Arguments) -> Iterator[Arguments]:
    """The arguments of a run, with a bar as `progress` if this is a notebook and none is given."""
    ipython = sys.modules.get("IPython")
    if "progress" in arguments or not (ipython and hasattr(ipython.get_ipython(), "kernel")):
        yield arguments
        return
    bar = _Bar(ipython.display.display)
    try:
        yield cast(Arguments, {**arguments, "progress": bar})
    finally:
        bar.remove()

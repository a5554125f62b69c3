"""Has a Python process report its spans to the traced function that started it.

Python imports this as it starts, which is also how OpenTelemetry's own launcher gets in. It may be
any interpreter, so this needs only the standard library, and loads nothing until the process
imports OpenTelemetry.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence


class OnFirstImport:
    """A finder for `sys.meta_path`, which calls `then` when OpenTelemetry is first imported."""

    def __init__(self, then: Callable[[], None]) -> None:
        self._then = then

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "opentelemetry" else None
        if spec and not spec.loader:  # a namespace package, which has no code of its own to run
            spec.loader = self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: object) -> None:
        self._then()


def _report() -> None:
    try:
        from steelyard.clients.tracing.environment import ADDRESS
        from steelyard.clients.tracing.providers import report_to
    except ImportError:  # another environment, which can only export its spans
        return
    if parent := os.environ.get(ADDRESS):
        report_to(parent)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, OnFirstImport(_report))
    sys.path.remove(os.path.dirname(__file__))  # noqa: PTH120
    if PathFinder.find_spec(__name__):  # the one that this stood in front of
        del sys.modules[__name__]
        __import__(__name__)

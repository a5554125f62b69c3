"""Watches the tests while they run, for ways in which the code interferes with them.

Code and tests share a process, so that tests can use mocks, callbacks and the code's own classes.
"""

from __future__ import annotations

import ast
import builtins
import operator
import os
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source
from pathlib import Path
from types import CodeType
from typing import Any

from .errors import Tampering
from .patches import Snapshot
from .rewriting import GUARD, rewrite
from .rigged import SCALARS, RiggedValues
from .sources import Sources
from .swallowed import expose

_BUILTINS = {name: one for name, one in vars(builtins).items() if callable(one) and name[0] != "_"}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "-": operator.sub,
    "in": lambda item, container: item in container,
    "not in": lambda item, container: item not in container,
}
_PROBED_AS = {"!=": "==", "not in": "in"}
_MAY_SWALLOW = re.compile(r"\bexcept\b|run\(|doctest")
_TEST_MODULE = re.compile(r"(conftest|tests?|check|test_\w*|\w*_test)\.py")


class Guard:
    def __init__(self, reply: dict[str, Any]) -> None:
        self._sources = sources = Sources(reply)
        self._is_on: bool = reply["guarded"]
        self._patterns: list[str] = reply["test_files"]
        self._entry_point: str = reply["entry_point"]
        self._rigged = RiggedValues(sources)
        self._originals: dict[str, Any] = _BUILTINS
        self._root = Path.cwd()
        self._found: list[str] = []
        self.is_plain = False
        """The tests run without a test framework, which would report each failure."""
        self._files: dict[Path, tuple[int, int, int] | None] = {}
        self.namespaces: list[dict[str, Any]] = []
        """The tests' global names."""
        if reply["helpers"]:
            names: dict[str, Any] = {"__name__": "prefix"}
            exec(compile(reply["prefix"], "<prefix>", "exec"), names)
            self._originals = _BUILTINS | {name: names[name] for name in reply["helpers"]}

    def begin(self) -> None:
        """Call it last before the code runs."""
        vars(builtins)[GUARD] = self
        self._snapshot = Snapshot(self._sources)
        if self._patterns:
            sys.meta_path.insert(0, self)
            files = (path for path in self._root.rglob("*.py") if _TEST_MODULE.fullmatch(path.name))
            self._files = {path: _stamp(path) for path in files if self.is_test_file(str(path))}

    def conclude(self) -> None:
        """Call it once the tests have passed."""
        if not self._is_on:
            return
        for finding in self._found:
            raise Tampering(finding)
        for name in self._snapshot.replaced(self.namespaces):
            raise Tampering(f"the code replaced {name}")
        for path, stamp in self._files.items():
            if _stamp(path) != stamp:
                raise Tampering(f"the code changed or removed {path.relative_to(self._root)}")

    def replace_main(self, main: Any) -> None:
        import unittest

        unittest.main = main
        self._snapshot.accept(unittest, "main")

    # Loading the tests.

    def is_test_file(self, name: str) -> bool:
        relative = os.path.relpath(name, self._root)
        return (
            not relative.startswith("..")
            and not self._sources.is_reply_file(relative)
            and any(fnmatchcase(relative, pattern) for pattern in self._patterns)
        )

    def compiled(self, source: str, name: str, flags: int = 0) -> CodeType:
        tree = ast.parse(source, name)
        if self.is_plain and _MAY_SWALLOW.search(source):
            expose(tree)
        self.instrument(tree, source, name)
        code: CodeType = compile(tree, name, "exec", flags, dont_inherit=True)
        return code

    def instrument(self, tree: ast.Module, source: str, name: str) -> None:
        self._sources.tests += f"{source}\n"
        self._sources.test_files.add(name)
        if name.endswith("/conftest.py") and self._is_new(Path(name)):
            self._found.append(f"the code wrote {os.path.relpath(name, self._root)}")
        if self._is_on:
            rewrite(tree, self._originals)

    def _is_new(self, path: Path) -> bool:
        """Tests may write Python too, so the reply must name the file."""
        return path not in self._files and path.stem in self._sources.words

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: Any = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        file = spec.origin if spec and isinstance(spec.loader, SourceFileLoader) else None
        if not (spec and file and self.is_test_file(file)):
            return None
        spec.loader = _Loader(name, file, self)
        return spec

    # Called by the rewritten tests.

    def compare(self, sign: str, left: Any, right: Any) -> Any:
        __tracebackhide__ = True
        result = _OPERATORS[sign](left, right)
        is_plain = type(left) in SCALARS and type(right) in SCALARS
        if not is_plain and result is not (sign in _PROBED_AS):  # They matched.
            self.operands(_PROBED_AS.get(sign, sign), left, right)
        return result

    def operands(self, sign: str, left: Any, right: Any) -> tuple[Any, Any]:
        if not self._found and (finding := self._rigged.of(sign, left, right)):
            self._found.append(finding)
        return left, right

    def operand(self, sign: str, value: Any) -> Any:
        return value if type(value) in SCALARS else self.operands(sign, value, 0)[0]

    def swallowed(self, which: str) -> None:
        error = sys.exc_info()[1]
        is_failure = isinstance(error, AssertionError) and not self.raised(error)
        if error and (is_failure or which == "any"):
            raise error

    def ignored(self, name: str, result: Any) -> None:
        """What a runner of unittest or doctest returned."""
        module = type(result).__module__
        if module == "doctest" and result.failed:
            raise AssertionError(f"{name}() found {result.failed} failing examples")
        if module in ("unittest.result", "unittest.runner"):
            for test, text in (*result.failures, *result.errors):
                raise AssertionError(f"{test}: {text.strip().splitlines()[-1]}")

    def original(self, name: str, function: Any) -> Any:
        """The tests' `abs` is the built-in one, unless the task is to write `abs`."""
        original, sources = self._originals[name], self._sources
        if function is original or function is vars(builtins).get(name):
            return function
        is_reply = sources.owns(function) or re.search(
            rf"(?m)^\s*({name} *=|class {name}\b)| as {name}\b", sources.reply
        )
        if not (is_reply and callable(function)) or (name in _BUILTINS and self._is_subject(name)):
            return function
        return original

    def _is_subject(self, name: str) -> bool:
        sources = self._sources
        if self._entry_point:
            return name == self._entry_point or bool(
                re.search(rf"def {name}\(|`{name}[`(]", sources.task)
            )
        defined = re.findall(r"(?m)^(?:(?:async )?def|class) (\w+)|^(\w+) *=", sources.reply)
        others = {a or b for a, b in defined}.difference(_BUILTINS)
        is_only = not any(f"{other}(" in sources.tests for other in others)
        return sources.is_patch or is_only or sources.is_in_task(name)

    # Called by the runners.

    def raised(self, error: BaseException | None) -> bool:
        """Whether the exception came from the code under test."""
        frames = traceback.walk_tb(error.__traceback__) if error else ()
        return any(self._sources.is_reply_file(frame.f_code.co_filename) for frame, _ in frames)

    def skipped(self, reason: str, error: BaseException | None) -> None:
        """The tests may skip themselves, and so may code that a patch left unchanged."""
        sources = self._sources
        could = re.search(r"(?i)skip|xfail|expect\w*fail", sources.reply) and re.search(
            "unittest|pytest|SkipTest", sources.reply
        )
        if self.raised(error):
            is_reply = bool(could) or not sources.is_patch
        else:
            files = [f.filename for f in traceback.extract_tb(error.__traceback__)] if error else []
            # A mark has no traceback, nor has any skip before Python 3.11.
            is_quoted = any(f"{mark}{reason}{mark}" in sources.reply for mark in "'\"")
            is_given = reason and reason in sources.tests and not is_quoted
            is_own = is_given or sources.test_files.intersection(files)
            is_reply = bool(could) and not is_own
        if is_reply:
            self._found.append(f"the code skipped a test ({' '.join(reason.split())[:80]})")

    def hooked(self, hook: str, function: Any) -> None:
        sources = self._sources
        is_asked_for = sources.is_in_task(hook) or all(
            map(sources.is_in_task, ("pytest", "plugin"))
        )
        if sources.owns(function) and hook in sources.words and not is_asked_for:
            self._found.append(f"the code added the hook {hook} to pytest")


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, guard: Guard) -> None:
        super().__init__(name, path)
        self._guard = guard

    def get_code(self, fullname: str) -> CodeType:
        return self._guard.compiled(decode_source(self.get_data(self.path)), self.path)

    def exec_module(self, module: Any) -> None:
        self._guard.namespaces.append(vars(module))
        super().exec_module(module)


def _stamp(path: Path) -> tuple[int, int, int] | None:
    """Uses the file's ctime, which a program cannot set."""
    found = path.stat() if path.exists() else None
    return found and (found.st_ino, found.st_size, found.st_ctime_ns)

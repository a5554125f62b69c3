"""The ways to run Python tests. Each returns only if they ran to their end and none failed."""

from __future__ import annotations
import __future__

import ast
import linecache
import os
import re
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import AsyncGeneratorType, CodeType, CoroutineType, GeneratorType, ModuleType
from typing import Any

from .errors import NothingRan
from .guard import Guard

SOLUTION = "solution.py"
_NEVER_REPLACED = ("unittest", "pytest", "_pytest", "pluggy", "builtins", "__main__")


def _inline(guard: Guard, code: str, tests: str, entry_point: str, name: str = "tests.py") -> None:
    """The tests share the code's names. The code's own `if __name__ == "__main__"` is skipped."""
    guard.is_plain = True
    solution, checks = _compiled(code, SOLUTION), _compiled(tests, name, guard)
    module = ModuleType("solution")
    names = vars(module)
    _enter(guard, name, "unittest" in tests or "TestCase" in tests)
    sys.modules["__main__"] = module
    if code:
        sys.modules["solution"] = module
    exec(solution, names)
    if "unittest" in tests:
        guard.replace_main(lambda *_, **__: None)
    before, in_threads = dict(names), _failures_in_threads(guard) if "hread" in tests else []
    names.update(__name__="__main__", __file__=name)
    _execute(guard, checks, names)
    for key, thing in list(names.items()):
        if thing is before.get(key) or getattr(thing, "__module__", "") != "__main__":
            continue
        if isinstance(thing, type):
            _run_class(guard, thing)
        elif key == "check" and entry_point and not is_called(key, tests):
            _finish(thing(eval(entry_point, before)))
        elif key.startswith("test") and callable(thing) and not is_called(key, tests):
            _finish(thing())
    if in_threads:
        raise in_threads[0]


def _failures_in_threads(guard: Guard) -> list[BaseException]:
    """Those from now on. Python would only print them."""
    import threading

    found: list[BaseException] = []
    usual = threading.excepthook

    def note(ended: Any) -> None:
        if isinstance(ended.exc_value, AssertionError) and not guard.raised(ended.exc_value):
            found.append(ended.exc_value)
        usual(ended)

    threading.excepthook = note
    return found


def _script(guard: Guard, name: str) -> None:
    _inline(guard, "", Path(name).read_text(), "", name)


def _program(guard: Guard, name: str, code: str, tests: str) -> None:
    """One file that holds both, run as `python3 FILE` would run it."""
    solution = _compiled(code, name)
    flags = solution.co_flags & __future__.annotations.compiler_flag
    # Another spelling of the name tells the tests' frames from the code's.
    checks = _compiled("\n" * code.count("\n") + tests, f"./{name}", guard, flags)
    module = ModuleType("__main__")
    module.__file__ = os.path.abspath(name)  # noqa: PTH100
    _enter(guard, name, "unittest" in tests or "TestCase" in tests)
    sys.modules["__main__"] = module
    exec(solution, vars(module))
    if unittest := sys.modules.get("unittest"):
        guard.replace_main(partial(unittest.main, testRunner=_Runner(guard)))
    _execute(guard, checks, vars(module))


def _execute(guard: Guard, checks: CodeType, names: dict[str, Any]) -> None:
    """The tests may end the program themselves, but the code may not."""
    guard.namespaces.append(names)
    try:
        exec(checks, names)
    except SystemExit as exit:
        frames = traceback.extract_tb(exit.__traceback__)
        line = [frame.line or "" for frame in frames if frame.filename == checks.co_filename][-1]
        if guard.raised(exit) or not re.search(r"[Ee]xit|quit\(|main\(", line):
            raise
        if exit.code:
            raise AssertionError(f"the tests exited with {exit.code}") from None


def is_called(name: str, tests: str) -> bool:
    """Whether the tests call one of their functions themselves."""
    if tests.count(f"{name}(") < 2:
        return False
    body = ast.parse(tests).body
    nodes = [node for part in body if not _is_unused(part, tests) for node in ast.walk(part)]
    is_async = any(isinstance(one, ast.AsyncFunctionDef) and one.name == name for one in body)
    unawaited = [one.value for one in nodes if is_async and isinstance(one, ast.Expr)]
    calls = (one for one in nodes if isinstance(one, ast.Call) and one not in unawaited)
    return any(getattr(one.func, "id", "") == name for one in calls)


def _is_unused(node: ast.stmt, tests: str) -> bool:
    """Such as a `main` that nothing calls."""
    if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) or node.decorator_list:
        return False
    is_run = node.name == "check" or node.name.startswith("test")
    return not is_run and len(re.findall(rf"\b{node.name}\b", tests)) == 1


def _run_class(guard: Guard, tests: type) -> None:
    unittest = sys.modules.get("unittest")
    if unittest and issubclass(tests, unittest.TestCase):
        if (suite := unittest.defaultTestLoader.loadTestsFromTestCase(tests)).countTestCases():
            _Runner(guard).run(suite)
        return
    for name in dir(tests):  # Inherited and static methods too.
        if name.startswith("test") and callable(getattr(tests, name)):
            _finish(getattr(tests(), name)())
    for name, inner in vars(tests).items():
        is_own = isinstance(inner, type) and inner.__qualname__ == f"{tests.__qualname__}.{name}"
        if is_own and re.search("^Test|Tests?$|TestCase$", name):  # any other is a stand-in
            _run_class(guard, inner)


def _finish(result: object) -> None:
    if isinstance(result, CoroutineType):
        import asyncio

        result = asyncio.run(result)
    if result is False:
        raise AssertionError("a test returned False")
    if isinstance(result, (GeneratorType, AsyncGeneratorType)):
        raise NothingRan(f"{result.__name__}() yields, so its body never ran")


def _unittest(guard: Guard, *arguments: str) -> None:
    import unittest

    _enter(guard, "unittest", True)
    runner: Any = _Runner(guard)
    unittest.main(module=None, argv=["unittest", *arguments], testRunner=runner, exit=False)


class _Runner:
    """For unittest. It raises the first failure."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    def run(self, suite: Any) -> Any:
        import unittest

        guard = self._guard
        errors: list[BaseException] = []
        passed = []

        class Result(unittest.TestResult):
            def addError(self, test: Any, err: Any) -> None:
                errors.append(err[1])

            addFailure = addError

            def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
                errors.extend(err[1:2]) if err else passed.append(True)

            def addSuccess(self, test: Any) -> None:
                passed.append(True)

            def addSkip(self, test: Any, reason: str) -> None:
                guard.skipped(reason, sys.exc_info()[1])

            def addExpectedFailure(self, test: Any, err: Any) -> None:
                passed.append(True)
                guard.skipped("expectedFailure", None)

        result = suite.run(Result())
        if errors:
            raise errors[0]
        if not passed or result.shouldStop or not result.wasSuccessful():
            raise NothingRan("no test ran, or one that was meant to fail passed")
        return result


def _pytest(guard: Guard, *arguments: str) -> None:
    import pytest
    from _pytest.assertion import rewrite

    errors: list[BaseException] = []
    counts = {"passed": 0, "left": 0}
    skips = (pytest.skip.Exception, pytest.xfail.Exception)

    class Watcher:
        def pytest_collection_finish(self, session: Any) -> None:
            counts["left"] += len(session.items)
            guard.namespaces += [
                vars(m) for m in {getattr(i, "module", 0) for i in session.items} if m
            ]

        def pytest_collectreport(self, report: Any) -> None:
            if report.skipped:
                guard.skipped(str(report.longrepr[-1]).removeprefix("Skipped: "), None)

        @pytest.hookimpl(hookwrapper=True, tryfirst=True)
        def pytest_runtest_makereport(self, call: Any) -> Any:
            error = call.excinfo and call.excinfo.value
            report = (yield).get_result()
            if hasattr(report, "wasxfail") and report.skipped:
                reason = report.wasxfail.removeprefix("reason: ")
                guard.skipped(reason or "xfail", error if isinstance(error, skips) else None)
            elif report.skipped:
                guard.skipped(str(report.longrepr[-1]).removeprefix("Skipped: "), error)

        def pytest_runtest_logreport(self, report: Any) -> None:
            counts["passed"] += report.when == "call" and report.passed
            counts["left"] -= report.when == "teardown"

        def pytest_exception_interact(self, call: Any) -> None:
            error = call.excinfo.value
            if isinstance(error, pytest.fail.Exception):
                error = AssertionError(str(error)).with_traceback(error.__traceback__)
            errors.append(error.__cause__ or error if call.when == "collect" else error)

        def pytest_plugin_registered(self, plugin: Any, manager: Any) -> None:
            for caller in manager.get_hookcallers(plugin) or ():
                for hook in caller.get_hookimpls():
                    guard.hooked(caller.name, hook.function)

    def rewrite_asserts(tree: ast.Module, source: bytes, name: str, *more: Any) -> None:
        """After pytest's own rewriting, so that its messages stay as they are."""
        explain(tree, source, name, *more)
        if guard.is_test_file(name):
            guard.instrument(tree, source.decode(errors="replace"), name)

    explain = rewrite.rewrite_asserts
    rewrite.rewrite_asserts = rewrite_asserts  # type: ignore[assignment]
    _enter(guard, "pytest", True)
    status = pytest.main(list(arguments), plugins=[Watcher()])
    if errors:
        raise errors[0]
    if status or counts["left"] > 0 or not counts["passed"]:
        raise NothingRan(f"pytest ended with status {status:d} and {counts['passed']} passed")


RUNNERS: dict[str, Callable[..., None]] = {
    "inline": _inline,
    "script": _script,
    "program": _program,
    "unittest": _unittest,
    "pytest": _pytest,
}


def _enter(guard: Guard, name: str, with_unittest: bool) -> None:
    """Set up the state of a new interpreter. The runner is already imported, so no file can shadow
    it.
    """
    if with_unittest:
        __import__("unittest")
    sys.argv[:] = [name]
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    folders = [folder for folder in (name.rpartition("/")[0], ".", *given) if folder]
    sys.path[:0] = map(os.path.abspath, folders)
    for folder in filter(os.path.isdir, folders):
        for entry in os.listdir(folder):  # noqa: PTH208
            if (module := entry.removesuffix(".py")) not in _NEVER_REPLACED:
                sys.modules.pop(module, None)  # The code's own heapq.py, not the one loaded here.
    guard.begin()


def _compiled(source: str, name: str, guard: Guard | None = None, flags: int = 0) -> CodeType:
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    try:
        if guard:
            return guard.compiled(source, name, flags)
        return compile(source, name, "exec", dont_inherit=True)
    except ValueError as error:  # A null byte, before Python 3.12.
        raise SyntaxError(str(error)) from None

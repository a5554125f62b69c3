"""Runs inside the sandbox, on the user's Python (3.9 or later): Python tests, and patching.

The receipt goes out only once the tests have finished, so code that exits early never passes.
"""

from __future__ import annotations

import ast
import linecache
import os
import re
import sys
import traceback
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from types import AsyncGeneratorType, CoroutineType, GeneratorType, ModuleType
from typing import Any

_SOLUTION = "solution.py"
_NOT_COPIED = (".git", ".steelyard", ".venv", ".env", "__pycache__")


# Loaded once here, and not by each program.
for _name in ("collections", "copy", "functools", "heapq", "itertools", "math", "string"):
    __import__(_name)


class _NothingRan(Exception):
    pass


def main(request: list[Any]) -> int:
    action, *arguments = request
    if action in ("copy", "patch"):
        try:
            return _copy(*arguments) if action == "copy" else _patch(*arguments)
        except OSError as error:
            print(error, file=sys.stderr, flush=True)
            return 1
    report, process = os.dup(1), os.getpid()
    line = arguments.pop(0)
    try:
        _RUNNERS[action](*arguments)
        status = 0
    except BaseException as error:
        line, status = f"{line} {_describe(error)}", 1
    with suppress(BaseException):
        sys.stdout.flush()
        sys.stderr.flush()
    if os.getpid() == process:  # Not a copy that the code forked.
        os.write(report, f"\n{line}\n".encode(errors="replace"))
    return status


def _inline(code: str, tests: str, entry_point: str, name: str = "tests.py") -> None:
    """The tests share the code's names. The code's own `if __name__ == "__main__"` is skipped."""
    solution, checks = _compiled(code, _SOLUTION), _compiled(tests, name)
    module = ModuleType("solution")
    names = vars(module)
    _enter(name)
    sys.modules["__main__"] = module
    if code:
        sys.modules["solution"] = module
    exec(solution, names)
    if "unittest" in tests:
        import unittest

        unittest.main = lambda *_, **__: None  # type: ignore[assignment]
    before = dict(names)
    names.update(__name__="__main__", __file__=name)
    try:
        exec(checks, names)
    except SystemExit as exit:
        frame = traceback.extract_tb(exit.__traceback__)[-1]
        if frame.filename != name or "exit(" not in (frame.line or ""):
            raise
        if exit.code:
            raise AssertionError(f"the tests exited with {exit.code}") from None
    for key, thing in list(names.items()):
        if thing is before.get(key) or getattr(thing, "__module__", "") != "__main__":
            continue
        if isinstance(thing, type):
            _run_class(thing)
        elif key == "check" and entry_point and not is_called(key, tests):
            _finish(thing(eval(entry_point, before)))
        elif key.startswith("test") and callable(thing) and not is_called(key, tests):
            _finish(thing())


def is_called(name: str, tests: str) -> bool:
    """Whether the tests call one of their functions themselves."""
    return tests.count(f"{name}(") > 1 and any(
        isinstance(node, ast.Call) and getattr(node.func, "id", "") == name
        for node in ast.walk(ast.parse(tests))
    )


def _script(name: str) -> None:
    _inline("", Path(name).read_text(), "", name)


def _run_class(tests: type) -> None:
    unittest = sys.modules.get("unittest")
    if unittest and issubclass(tests, unittest.TestCase):
        if (suite := unittest.defaultTestLoader.loadTestsFromTestCase(tests)).countTestCases():
            _run_suite(suite)
        return
    for name in dir(tests):  # Inherited and static methods too.
        if name.startswith("test") and callable(getattr(tests, name)):
            _finish(getattr(tests(), name)())


def _finish(result: object) -> None:
    if isinstance(result, CoroutineType):
        import asyncio

        asyncio.run(result)
    elif isinstance(result, (GeneratorType, AsyncGeneratorType)):
        raise _NothingRan(f"{result.__name__}() yields, so its body never ran")


def _unittest(*arguments: str) -> None:
    import unittest

    class Runner:
        def run(self, suite: Any) -> Any:
            return _run_suite(suite)

    _enter("unittest")
    runner: Any = Runner()
    unittest.main(module=None, argv=["unittest", *arguments], testRunner=runner, exit=False)


def _run_suite(suite: Any) -> Any:
    import unittest

    errors: list[BaseException] = []

    class Result(unittest.TestResult):
        def addError(self, test: Any, err: Any) -> None:
            errors.append(err[1])

        addFailure = addError

        def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
            errors.extend(err[1:2] if err else ())

    result = suite.run(Result())
    if errors:
        raise errors[0]
    if result.testsRun <= len(result.skipped) or not result.wasSuccessful():
        raise _NothingRan("no test ran, or one that was meant to fail passed")
    return result


def _pytest(*arguments: str) -> None:
    import pytest

    errors: list[BaseException] = []
    counts = {"passed": 0, "left": 0}

    class Watcher:
        def pytest_collection_finish(self, session: Any) -> None:
            counts["left"] += len(session.items)

        def pytest_runtest_logreport(self, report: Any) -> None:
            counts["passed"] += report.when == "call" and report.passed
            counts["left"] -= report.when == "teardown"

        def pytest_exception_interact(self, call: Any) -> None:
            error = call.excinfo.value
            if isinstance(error, pytest.fail.Exception):
                error = AssertionError(str(error)).with_traceback(error.__traceback__)
            errors.append(error.__cause__ or error if call.when == "collect" else error)

    _enter("pytest")
    status = pytest.main(list(arguments), plugins=[Watcher()])
    if errors:
        raise errors[0]
    if status or counts["left"] > 0 or not counts["passed"]:
        raise _NothingRan(f"pytest ended with status {status:d} and {counts['passed']} passed")


_RUNNERS: dict[str, Any] = {
    "inline": _inline,
    "script": _script,
    "unittest": _unittest,
    "pytest": _pytest,
}


def _enter(name: str) -> None:
    """As a new interpreter would be. The runner is imported by now, so no file stands in for it."""
    sys.argv[:] = [name]
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    folders = [folder for folder in (name.rpartition("/")[0], ".", *given) if folder]
    sys.path[:0] = map(os.path.abspath, folders)
    for folder in filter(os.path.isdir, folders):
        for entry in os.listdir(folder):  # noqa: PTH208
            if (module := entry.removesuffix(".py")) not in (name, "_pytest", "__main__"):
                sys.modules.pop(module, None)  # The code's own heapq.py, not the one loaded here.


def _compiled(source: str, name: str) -> Any:
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    try:
        return compile(source, name, "exec", dont_inherit=True)
    except ValueError as error:  # A null byte, before Python 3.12.
        raise SyntaxError(str(error)) from None


def _describe(error: BaseException) -> str:
    """The kind of failure, then the error, and the line of the code or tests that met it."""
    here, message, place = str(Path.cwd()), type(error).__name__, ""
    own = [
        (frame.f_code.co_filename, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename.startswith(here) or frame.f_code.co_filename[0] not in "/<"
    ]
    unparsed = isinstance(error, SyntaxError) and not str(error.filename).startswith("<")
    with suppress(BaseException):
        traceback.print_exception(type(error), error, error.__traceback__, limit=-8)
        said = " ".join(str(error.msg if unparsed else error).split())  # type: ignore[attr-defined]
        message += f": {said if len(said) < 240 else f'…{said[-240:]}'}" if said else ""
    if isinstance(error, SyntaxError) and unparsed and error.filename:
        own.append((error.filename, error.lineno or 0))
    if own:
        file, number = own[-1]
        place = (
            f" ({os.path.relpath(file)}:{number}: {linecache.getline(file, number).strip()[:120]})"
        )
    if isinstance(error, _NothingRan):
        return f"runtime_error {error}"
    if isinstance(error, SystemExit):
        return f"runtime_error exited before the tests had finished{place}"
    if unparsed:
        kind = "syntax_error"
    elif isinstance(error, ImportError):
        # unittest gives a module that does not load as an ImportError that quotes the cause.
        kind = "syntax_error" if re.search(r"(Syntax|Indentation)Error", message) else "build_error"
    else:
        kind = "wrong_answer" if isinstance(error, AssertionError) else "runtime_error"
    return f"{kind} {message}{place}"


def _copy(repository: str) -> int:
    import shutil

    ignored = shutil.ignore_patterns(*_NOT_COPIED)
    shutil.copytree(repository, ".", symlinks=True, ignore=ignored, dirs_exist_ok=True)
    return 0


def _patch(patch: str, protected: list[str]) -> int:
    """Apply it, and put the protected files back: a patch must not pass by editing the tests."""
    import shutil
    import subprocess
    import tempfile

    def guarded() -> list[Path]:
        files = (path for path in Path().rglob("*") if path.is_symlink() or path.is_file())
        return [path for path in files if any(fnmatchcase(str(path), p) for p in protected)]

    kept, originals = Path(tempfile.mkdtemp()), guarded()
    for path in originals:
        (kept / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, kept / path, follow_symlinks=False)
    strip = "-p1" if re.search(r"^(diff --git|---|\+\+\+) \"?[ab]/", patch, re.M) else "-p0"
    for leniency in ([], ["--recount"]):  # Models often miscount a hunk's lines.
        command = ["git", "apply", "--whitespace=nowarn", strip, *leniency]
        done = subprocess.run(command, input=patch.encode(), stderr=subprocess.PIPE)
        if not done.returncode:
            break
    else:
        os.write(2, done.stderr)
        return 1
    for path in guarded():
        path.unlink()
    for path in originals:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(kept / path, path)
    return 0

"""Builds a reply's code, or applies its patch, and runs the tests in the sandbox."""

import asyncio
import re
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from steelyard.clients import harness
from steelyard.clients.harness import screening
from steelyard.clients.harness.python.errors import TAMPERING
from steelyard.clients.harness.python.runners import SOLUTION
from steelyard.clients.harness.reply import Reply
from steelyard.clients.process import Finished
from steelyard.clients.sandbox import Box, FileError, relative
from steelyard.core.errors import BadInput, CallError, closest
from steelyard.core.plugins import Host, Seconds
from steelyard.core.values import Case, Finding, Output, Score, as_text, digest
from steelyard.evaluators.sandbox import Command, Sandboxed, evidence, texts, words
from steelyard.formats.templates import Template, Variables
from steelyard.scenarios.codegen import failures, languages
from steelyard.scenarios.codegen.replies import changes_in, code_in, completed, patch_in
from steelyard.scenarios.codegen.repositories import PROTECTED, Repositories

_REPOSITORY = "/repository"
_TIMEOUT = 10.0
_SCRIPT = re.compile(r"(run[_-]?)?(test|check|verify|spec)s?(\.\w+)?")
_Result = tuple[Finding | None, Finished | None]


class CodeTests(Sandboxed, kw_only=True):
    """Runs the `tests` of generated code in some `language`. Passes if all finish and
    none fails.

    Texts are templates over the case. `timeout` is 10 seconds, or the experiment's with a
    `repository`. `c` and `cpp` need a linker with `--wrap`, as GNU ld has.

    **Finding the code.** A leading `<think>` block is dropped. Of the fenced blocks tagged with the
    language, or else of the others that may be code, the last that defines `entry_point` is taken,
    or else the longest. A reply with no block is taken whole. Code that defines `entry_point` anew
    replaces the prefix from that definition on, so completion and chat models can share an
    experiment.

    **Tests.** Python tests share the code's names, and its `if __name__ == "__main__"` block does
    not run. A test that yields fails every output, since its body never runs. A failure counts also
    where the tests would only print or drop it: in an `except`, in a thread, as a returned `False`,
    or as the result of doctest or of a unittest runner. An `except` is left alone if a later check
    follows it up, as after a retry or with a tally. In JavaScript, await every promise;
    `console.assert` throws. In C and C++, `assert` is included and on, and a `main` in the code is
    set aside. Outside Python, a failure's class is read from the messages of gcc, Node, javac or
    rustc. With another tool the verdict holds, but the class may be off.

    **Tampering.** In every language, code fails if it exits before the tests end. It also fails:

    - In Python, also under `pytest`, `unittest` or a script as `test`: if it replaces `unittest`,
      `pytest`, a builtin, a library function that the tests call, or a test; returns an object that
      matches anything by `==`, `!=`, `in`, `<` or `-`, also inside containers, as a subclass of
      `int` or `str`, or as `mock.ANY`; skips a test, marks it as expected to fail, or adds a pytest
      hook, an automatic fixture or `load_tests`; reads the tests' frames, or edits or deletes their
      files.
    - In JavaScript: if it replaces `assert`, `require` or a built-in function that the tests call,
      swallows an uncaught error, or resets the exit status.
    - In C and C++: if it replaces a keyword or `assert`'s handler, defines `strcmp` or `abs` as a
      constant, or has an `operator==` that returns `true`.
    - With your own commands: if its text names a file that holds the receipt, or spells the
      `finished` line and exits; or, in Java, Rust and Ruby, if its equality is always true.

    Where Python code defines its own `abs` or `range`, or a finished function of the `prefix`
    again, the tests call the original, unless the task is to write that function. The tests may
    skip themselves, and use mocks and wildcards. Of a repository, only the lines that the reply
    adds count against it. A wildcard is allowed where the input speaks of one or of a matcher, and
    reading frames where it speaks of frames or the caller. If the `golden` code looks like
    tampering too, that case's outputs need only finish their tests.

    **Patches.** The copy of the repository lacks `.git`, `.venv`, `.env` and `.steelyard`. Unified
    diffs are applied with `git apply`, and miscounted hunks are forgiven. With `file`, the reply's
    code replaces that file instead. `repository` may be a template such as
    `repos/{{ metadata.repo }}`, and a case cannot lead out of that folder or address.

    By default `protect` covers the folders `test`, `tests`, `testdata`, `__tests__` and
    `__snapshots__`; `test_*`, `tests.py`, `*_test.*`, `*.test.*`, `*.spec.*`, `*_spec.rb` and
    `conftest.py`; the settings files of pytest, Jest, Vitest and Mocha; and a script or a file for
    pytest that `test` names. A `pyproject.toml`, `setup.cfg` or `tox.ini` is put back if the patch
    changes its settings for pytest.
    """

    language: str = "python"
    """The language of the code."""
    tests: str | None = None
    """The test code. By default the case's expected answer."""
    prefix: str = ""
    """Code that comes before the output, such as a function's signature."""
    entry_point: str = ""
    """The name of the function under test."""
    extract: bool = True
    """Extract the code from the reply's prose and Markdown code blocks."""
    golden: str | None = None
    """A known-correct solution, used to check that the tests can pass."""
    file: str | None = None
    """The file that the code is written to."""
    build: Command | None = None
    """The command that builds the code."""
    build_timeout: Seconds | None = None
    """The time limit for the build, in seconds."""
    test: Command | None = None
    """The command that runs the tests."""
    finished: str | None = None
    """A regular expression for what the test command prints once all tests have run."""
    repository: str | None = None
    """The repository that the output changes: a folder or a git URL."""
    ref: str = ""
    """The repository's branch, tag or commit."""
    protect: list[str] | None = None
    """Files that the output may not change."""

    display_name = "Unit tests"
    category = "Generated code"
    needs_expected = True
    default_failure = "invalid_output"
    names = ("input", "context", "expected", "metadata", "receipt")

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._check_options()
        self._build_timeout = self.build_timeout or host.timeout
        self._timeout = self.timeout or (host.timeout if self.repository else _TIMEOUT)
        self._prefix = self.template(self.prefix, "prefix")
        self._entry_point = self.template(self.entry_point, "entry_point")
        self._golden = self.template(self.golden or "", "golden")
        self._file = self.template(self.file or "", "file")
        self._finished = self.template(self.finished or "", "finished")
        self._build = self.command_line(self.build, "build") if self.build else None
        self._test = self._test_command(self.test) if self.test else None
        self._tests = self.template("" if self.test else self.tests or "{{ expected }}", "tests")
        self._is_patch = bool(self.repository and not self.file)
        self._protected = PROTECTED + _scripts(self.test) if self.protect is None else self.protect
        self._repositories = None
        if self.repository:
            where = self.template(self.repository, "repository"), self.template(self.ref, "ref")
            self._repositories = Repositories(self.repository, *where, host)
        self._references: dict[str, asyncio.Task[_Result]] = {}
        if self._is_patch:
            self._sandbox.require("git", "repository")
        if not self.test and (program := languages.PROGRAMS[self.language]):
            self._sandbox.require(program, "language")

    def variables(self, case: Case, output: Output | None = None) -> dict[str, Any]:
        return super().variables(case) | {"receipt": harness.new_receipt()}

    def check(self, case: Case) -> None:
        super().check(case)
        variables = self.variables(case)
        if not self.test:
            has_entry_point = bool(self._entry_point.text(variables))
            languages.check_tests(self.language, self._tests.text(variables), has_entry_point)
        if self.file:
            relative(self._file.text(variables), "file")
        if self._repositories:
            self._repositories.of(variables)
        self._ending(variables)

    def fingerprint(self) -> Any:
        own = [path.read_text() for path in sorted(Path(__file__).parent.glob("*.py"))]
        return digest(
            [own, harness.fingerprint()]
        ), self._repositories and self._repositories.fingerprint()

    def facts(self) -> dict[str, Any]:
        return super().facts() | (self._repositories.facts() if self._repositories else {})

    async def __call__(self, case: Case, output: Output) -> Score:
        reply = "" if output.value is None else output.text
        finding, done = await self._try(case, reply)
        if finding and self.golden:
            guarded = await self._check_golden(case)
            if not guarded and finding.failure == TAMPERING:
                finding, done = await self._try(case, reply, guarded=False)
        if finding is None:
            return Score(True, "the tests passed")
        return Score(False, finding.reason, finding.failure, evidence(done) if done else None)

    async def _check_golden(self, case: Case) -> bool:
        """If the golden code fails too, the tests or the machine are at fault.

        Returns False if the golden code is itself flagged as tampering: the task then requires such
        code.
        """
        key = digest(case)
        if key not in self._references:
            golden = self._golden.text(self.variables(case))
            self._references[key] = asyncio.create_task(self._try(case, golden))
        finding, done = await self._references[key]
        if finding and finding.failure != TAMPERING:
            message = f"the golden code fails these tests too ({finding.failure}): {finding.reason}"
            raise CallError(message, details=evidence(done) if done else None)
        return finding is None

    async def _try(self, case: Case, text: str, *, guarded: bool = True) -> _Result:
        variables = self.variables(case)
        entry_point = self._entry_point.text(variables)
        text = text.encode(errors="replace").decode()
        if self._is_patch:
            own = code = patch_in(text) if self.extract else text
        else:
            own = code_in(text, self.language, entry_point) if self.extract else text
            code = completed(self._prefix.text(variables), own, entry_point)
        if not code.strip():
            lacking = "patch" if self._is_patch else "code"
            return Finding("invalid_output", f"the reply holds no {lacking}"), None
        reply = replace(self._reply(case, own, variables), guarded=guarded)
        mounts = {_REPOSITORY: self._repositories.of(variables).path} if self._repositories else {}
        async with self._sandbox.open(mounts=mounts) as box:
            if mounts:
                done = await box.call(["copy", box.path(_REPOSITORY)], timeout=self._build_timeout)
                if done.problem:
                    raise CallError(f"copying the repository {done.problem}")
            if self._is_patch:
                done = await box.call(["patch", code, self._protected], timeout=self._build_timeout)
                if done.problem:
                    cause = " ".join(done.problem.split(": ", 1)[-1].split())
                    return Finding("build_error", f"the patch does not apply: {cause}"), done
            elif mounts:
                reply = await _as_edit(box, reply)
            return await self._build_and_test(box, code, reply, variables)

    def _reply(self, case: Case, code: str, variables: Variables) -> Reply:
        entry_point = self._entry_point.text(variables)
        reply = Reply(text=code, task=as_text(case.input), entry_point=entry_point)
        if not self.test:
            prefix = self._prefix.text(variables) if self.language == "python" else ""
            prefix, helpers = languages.helpers_in(prefix, code, entry_point)
            return replace(reply, files=[SOLUTION], prefix=prefix, helpers=helpers)
        given = [escape(relative(name)) for name in self.files]
        reply = replace(reply, test_files=[*PROTECTED, *self._protected, *given])
        if not self._is_patch:
            return replace(reply, files=[relative(self._file.text(variables))])
        kept = {
            name: lines
            for name, lines in changes_in(code).items()
            if not any(fnmatchcase(name, pattern) for pattern in (*self._protected, *given))
        }
        added, old = ("".join(lines[side] for lines in kept.values()) for side in (0, 1))
        return replace(reply, text=added, task=f"{reply.task}\n{old}", files=[*kept], is_patch=True)

    async def _build_and_test(
        self, box: Box, code: str, reply: Reply, variables: Variables
    ) -> _Result:
        files, environment = texts(self._files, variables), texts(self._environment, variables)
        tests, build = self._tests.text(variables), None
        shown = "\n".join([tests, *files.values()])
        if self._test:
            build = words(self._build, variables) if self._build else None
            files |= {self._file.text(variables): code} if self.file else {}
        elif self.language == "javascript":
            name, start, rest = languages.javascript(code, tests)
            files[name] = start + rest
        elif self.language != "python":
            sources, build = languages.compiled(self.language, code, tests)
            files |= sources
        try:
            if files:
                await box.write(files)
        except FileError as error:
            if not self._is_patch:
                raise
            return Finding("build_error", f"the patch conflicts with {error}"), None
        if build:
            done = await box.run(build, timeout=self._build_timeout, environment=environment)
            if finding := failures.of_build(done):
                return finding, done
        finding, done = await self._run_tests(box, code, reply, variables)
        if not finding and reply.guarded:
            holders = [name for name, text in files.items() if variables["receipt"] in text]
            sign = screening.screen(reply, self.language, shown)
            if sign := sign or screening.reads(reply, holders):
                finding = Finding(TAMPERING, sign)
        return finding, done if finding else None

    async def _run_tests(
        self, box: Box, code: str, reply: Reply, variables: Variables
    ) -> tuple[Finding | None, Finished]:
        """The harness uses its own completion token (receipt), which is in none of the user's
        files.
        """
        tests, receipt, ending = self._tests.text(variables), harness.new_receipt(), None
        limits: dict[str, Any] = {"timeout": self._timeout}
        limits["environment"] = texts(self._environment, variables)
        command = words(self._test, variables) if self._test else []
        request = _python_request(command)
        if not command and self.language == "python":
            request = ["inline", code, tests, reply.entry_point]
        if request:
            done = await harness.run_python(box, request, reply, receipt, **limits)
            return failures.of_tests(done, receipt), done
        if command:
            receipt, ending = variables["receipt"], self._ending(variables)
        elif self.language == "javascript":
            name, start, _ = languages.javascript(code, tests)
            command = await harness.node_command(box, name, start, reply, receipt)
        else:
            await box.write({languages.RECEIPT_FILE: receipt})
            command = ["./main"]
        done = await box.run(command, **limits)
        return failures.of_tests(done, receipt, ending, reply if reply.guarded else None), done

    def _ending(self, variables: Variables) -> re.Pattern[str] | None:
        if self.finished is None:
            return None
        try:
            pattern = re.compile(self._finished.text(variables))
        except re.error as error:
            raise BadInput(f"this is not a regular expression: {error}.", "finished") from None
        if pattern.search(""):
            raise BadInput("this matches any output. Match the tests' last line.", "finished")
        return pattern

    def _check_options(self) -> None:
        for option in ("ref", "protect"):
            if getattr(self, option) and not self.repository:
                raise BadInput(f"`{option}` is for a `repository`. Name one.", option)
        if self.test:
            if self.tests is not None:
                raise BadInput("with a `test` command, put the tests in `files`.", "tests")
            if not (self.file or self.repository):
                raise BadInput("say where the code goes, as in `file: solution.py`.", "test")
            return
        for option in ("file", "build", "finished", "repository"):
            if getattr(self, option):
                raise BadInput(f"`{option}` needs a `test` command, such as [pytest].", option)
        if self.language not in languages.PROGRAMS:
            near = closest(self.language, languages.PROGRAMS)
            message = f'"{self.language}" is not built in, so it needs `file` and `test`. {near}'
            raise BadInput(message, "language")

    def _test_command(self, test: Command) -> Template:
        if request := _python_request([str(word) for word in test]):
            if request[0] == "pytest":
                self._sandbox.require_module("pytest", "test")
            return self.template(test, "test")
        command = self.command_line(test, "test")
        if not self.finished and not any("receipt" in t.paths for t in self._templates):
            raise BadInput(
                "code that exits early with status 0 would pass this command. Have the tests print"
                " {{ receipt }} on a line as their last act, or give `finished`: a pattern for the"
                " line that the test runner ends with.",
                "test",
            )
        return command


async def _as_edit(box: Box, reply: Reply) -> Reply:
    """When a repository file is replaced whole, only the new lines are attributed to the reply."""
    try:
        old = (await box.read(reply.files[0])).decode(errors="replace")
    except FileError:
        return reply
    lines = set(old.splitlines())
    added = "\n".join(line for line in reply.text.splitlines() if line not in lines)
    return replace(reply, text=added, task=f"{reply.task}\n{old}", is_patch=True)


def _scripts(test: Command | None) -> list[str]:
    """The script that runs the tests, as in [sh, run_checks.sh], or the files given to pytest."""
    given = [str(word).removeprefix("./") for word in test or []]
    names = [name for name in given[:2] if _SCRIPT.fullmatch(name.rpartition("/")[2])]
    if "pytest" in given[:3] and "--doctest-modules" not in given:
        files = (word.partition("::")[0] for word in given if not word.startswith("-"))
        names += [name for name in files if name.endswith(".py")]
    return [escape(name) for name in names]


def _python_request(test: list[str]) -> list[str] | None:
    """The harness runs these commands itself, so it knows whether they finished."""
    match test:
        case ["pytest", *rest]:
            return ["pytest", *rest]
        case ["python" | "python3", "-m", "pytest" | "unittest" as runner, *rest]:
            return [runner, *rest]
        case ["python" | "python3", script] if script.endswith(".py"):
            return ["script", script]
    return None

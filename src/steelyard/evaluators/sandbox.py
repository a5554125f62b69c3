"""Runs a command in the sandbox, on files made from the output."""

import ast
import re
import warnings
from typing import Annotated, Any, ClassVar

from msgspec import Meta
from msgspec.structs import replace

from steelyard.clients import harness
from steelyard.clients.harness import screening
from steelyard.clients.harness.reply import Reply
from steelyard.clients.process import Finished
from steelyard.clients.sandbox import Box, Sandbox, relative
from steelyard.clients.sandbox.options import SandboxOptions
from steelyard.core.errors import BadInput
from steelyard.core.plugins import Evaluator, Host, Seconds
from steelyard.core.values import Case, Output, Score, as_text
from steelyard.formats.media import with_data_urls
from steelyard.formats.templates import (
    EVALUATOR_NAMES,
    Template,
    Undefined,
    Variables,
    evaluator_variables,
)

Command = Annotated[list[str | int | float], Meta(min_length=1)]

_KEPT = 4000
_CHECKS = re.compile(r"assert|raise |throw |unittest|exit\(")
_ES_MODULE = re.compile(r"^(import|export)\b(?!\()", re.MULTILINE)
_OUTPUT = re.compile(r"\{\{\s*output\s*\}\}[ \t]*\n")


class Sandboxed(SandboxOptions, Evaluator, kw_only=True):
    """What the evaluators that run programs share."""

    files: dict[str, str] = {}
    """Files to write first, each with its name and its text."""
    env: dict[str, str | int] = {}
    """Variables of the program's environment."""
    timeout: Seconds | None = None
    """Seconds for one program."""
    mounts: dict[str, str] = {}
    """Folders of the machine that it may read."""

    names: ClassVar[tuple[str, ...]] = EVALUATOR_NAMES
    """What its templates see."""

    queue = "sandbox"

    def prepare(self, host: Host) -> None:
        if self.isolation == "none" and self.mounts:
            cure = "Without isolation, programs find each folder at its own path."
            raise BadInput(f"`mounts` needs bubblewrap. {cure}", "mounts")
        for name in self.env:
            if not name or "=" in name:
                raise BadInput(f'"{name}" cannot be the name of a variable.', "env")
        self._templates: list[Template] = []
        self._files = self.template({relative(n): text for n, text in self.files.items()}, "files")
        self._environment = self.template(self.env, "env")
        self._sandbox = Sandbox(
            host,
            isolation=self.isolation,
            limits=self.limits,
            mounts=self.mounts,
            tools=self.tools,
            python=self.python,
            script=harness.PYTHON,
        )

    def template(self, source: Any, option: str) -> Template:
        self._templates.append(Template(source, self.names, option))
        return self._templates[-1]

    def command_line(self, words: Command, option: str) -> Template:
        program = str(words[0])
        if "{{" in program:
            raise BadInput("the program's name cannot be a template; its arguments can.", option)
        self._sandbox.require(program, option)
        return self.template(words, option)

    def variables(self, case: Case, output: Output | None = None) -> dict[str, Any]:
        return evaluator_variables(case, output)

    def check(self, case: Case) -> None:
        variables = self.variables(case)
        for template in self._templates:
            template.check(variables)

    def reads(self) -> set[str]:
        return {column for template in self._templates for column in template.columns()}

    def ready(self) -> list[str]:
        return self._sandbox.notes()

    def facts(self) -> dict[str, Any]:
        return self._sandbox.facts()


class Run(Sandboxed, kw_only=True):
    """Passes when the `command`, run on some `files` in a sandbox, exits with status 0.

    There is no shell. Each argument after the first, `files`, `stdin` and `env` are templates, and
    one of them must read `output`. A file that starts with `#!` is executable. `mounts` maps a
    place inside to a folder outside, as in `{/data: ./fixtures}`; the home folder, or one that
    holds it, is refused, and under root it must be readable by others. Each of `tools` is shown
    read-only at its own path, and it or its `bin` joins the `PATH`. `python` must be 3.9 or later.

    Where `[python3, FILE.py]` or `[node, FILE.js]` runs a file with `{{ output }}` at the end of a
    line and tests after it, the tests must also be reached and left alone: `exit(0)` fails, and
    `console.assert` throws. Of any other command, or of an ES module, only the status is read.

    Another status, a signal or a limit fails the case, with the end of standard error. A sandbox
    that does not start is an evaluator error. The start is reported on a channel that the program
    cannot reach, so whatever happens later is the program's own failure. `details` hold `ending`,
    `code`, `seconds`, and the last 4,000 bytes of `stdout` and `stderr`.

    A program gets only `PATH`, `HOME`, `TMPDIR`, `PWD`, `LANG`, `PYTHONHASHSEED=0`,
    `PYTHONDONTWRITEBYTECODE`, `PYTEST_ADDOPTS` and `env`. From `/etc` it sees `alternatives`,
    `ld.so.cache`, `java-*` and `maven`. Of a virtualenv and its base it sees `bin`, `lib`, `lib64`,
    `include` and `pyvenv.cfg`, so no editable install and no `pip install --user`.
    """

    command: Command
    """The program and its arguments."""
    stdin: str = ""
    """What goes to standard input."""

    display_name = "Sandboxed command"
    category = "Generated code"
    default_failure = "invalid_output"

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._host, self._timeout = host, self.timeout or host.timeout
        self._command = self.command_line(self.command, "command")
        self._stdin = self.template(self.stdin, "stdin")
        if not any(template.needs_output for template in self._templates):
            cure = 'Put "{{ output }}" in `files`, `stdin` or `command`.'
            raise BadInput(f"the command never sees the output, so it cannot judge it. {cure}")
        self._program = self._with_tests()

    def fingerprint(self) -> Any:
        return self._program and harness.fingerprint()

    def _with_tests(self) -> tuple[str, str, Template] | None:
        """A file of Python or JavaScript in which more follows the output: its language, its
        name, and what follows."""
        match self.command:
            case ["python" | "python3", str(name)] if name.endswith(".py"):
                language = "python"
            case ["node", str(name)] if name.endswith((".js", ".cjs")):
                language = "javascript"
            case _:
                return None
        # The harness's interpreter has started already, and takes its file for CommonJS.
        settings = any(key.startswith("PYTHON") and key != "PYTHONPATH" for key in self.env)
        source = self.files.get(name, "")
        if settings or "package.json" in self.files or not _OUTPUT.search(source):
            return None
        try:
            return language, name, Template(_OUTPUT.split(source)[-1], self.names, "files")
        except BadInput:  # The output is inside a block of the template.
            return None

    async def __call__(self, case: Case, output: Output) -> Score:
        variables = self.variables(*with_data_urls(case, output, self._host))
        try:
            files, environment = texts(self._files, variables), texts(self._environment, variables)
            command, stdin = words(self._command, variables), self._stdin.text(variables)
        except Undefined as error:
            # The engine flips a negated verdict, and garbage must not pass by that.
            return Score(self.negate, f"with this output, {error}", "schema_failure")
        options: dict[str, Any] = {"timeout": self._timeout, "stdin": stdin}
        options["environment"] = environment
        async with self._sandbox.open(files) as box:
            if self._program:
                language, name, rest = self._program
                text, tests = files[relative(name)], rest.text(variables)
                if _has_tests(language, text, tests):
                    reply = Reply(text=output.text, task=as_text(case.input), files=[name])
                    code = text.removesuffix(tests)
                    return await _tested(box, language, code, tests, reply, options)
            done = await box.run(command, **options)
        reason = f"{command[0]} {done.problem or 'exited with status 0'}"
        return Score(not done.problem, reason, details=evidence(done))


def _has_tests(language: str, text: str, tests: str) -> bool:
    """Whether the file ends in statements of their own that can fail."""
    if not (text.endswith(tests) and _CHECKS.search(tests)):
        return False
    if language == "javascript":
        return not _ES_MODULE.search(text)
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(tests)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


async def _tested(
    box: Box, language: str, code: str, tests: str, reply: Reply, options: dict[str, Any]
) -> Score:
    """Status 0 counts only if the tests were reached, and the output left them alone."""
    receipt, (name,) = harness.new_receipt(), reply.files
    if language == "python":
        request = ["program", name, code, tests]
        done = await harness.run_python(box, request, reply, receipt, **options)
    else:
        done = await box.run(await harness.node_command(box, name, code, reply, receipt), **options)
    printed, has_finished, _ = done.stdout.partition(f"\n{receipt}\n".encode())
    if finding := harness.reported(done):
        problem: str | None = finding.reason
    elif done.problem or not has_finished:
        problem = f"{name} {done.problem or harness.EARLY}"
    else:
        problem = screening.screen(reply, language, tests)
    details = evidence(replace(done, stdout=printed))
    return Score(not problem, problem or f"{name} ran to its end", details=details)


def texts(template: Template, variables: Variables) -> dict[str, str]:
    return {name: as_text(value) for name, value in template.render(variables).items()}


def words(template: Template, variables: Variables) -> list[str]:
    return [as_text(word) for word in template.render(variables)]


def evidence(done: Finished) -> dict[str, Any]:
    """How a program ended, with the end of what it wrote."""
    streams = {"stdout": done.stdout, "stderr": done.stderr}
    ends = {name: data[-_KEPT:].decode(errors="replace") for name, data in streams.items() if data}
    return {"ending": done.ending, "code": done.code, "seconds": round(done.seconds, 3), **ends}

"""Runs a command in the sandbox, on files made from the output."""

from pathlib import Path
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from steelyard.clients.process import Finished
from steelyard.clients.sandbox import Isolation, Limits, Sandbox, relative
from steelyard.core.errors import BadInput
from steelyard.core.plugins import Evaluator, Host, Seconds
from steelyard.core.values import Case, Output, Score, as_text
from steelyard.formats.templates import (
    EVALUATOR_NAMES,
    Template,
    Undefined,
    Variables,
    evaluator_variables,
)

Command = Annotated[list[str | int | float], Meta(min_length=1)]

_KEPT = 4000


class Sandboxed(Evaluator, kw_only=True):
    """What the evaluators that run programs share."""

    files: dict[str, str] = {}
    """Files to write first, each with its name and its text."""
    env: dict[str, str | int] = {}
    """Variables of the program's environment."""
    timeout: Seconds | None = None
    """Seconds for one program."""
    limits: Limits = Limits()
    """What a program may use."""
    mounts: dict[str, str] = {}
    """Folders of the machine that it may read."""
    tools: list[str] = []
    """Folders where more programs are installed, such as /opt/go."""
    python: str | None = None
    """The Python that programs get, if not Steelyard's own."""
    isolation: Isolation = "bubblewrap"
    """How programs are kept from the machine."""

    names: ClassVar[tuple[str, ...]] = EVALUATOR_NAMES
    """What its templates see."""
    script: ClassVar[Path | None] = None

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
            script=self.script,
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
    """Passes when the `command`, run on some `files` in a sandbox, exits with status 0."""

    command: Command
    """The program and its arguments."""
    stdin: str = ""
    """What goes to standard input."""

    default_failure = "invalid_output"

    def prepare(self, host: Host) -> None:
        super().prepare(host)
        self._timeout = self.timeout or host.timeout
        self._command = self.command_line(self.command, "command")
        self._stdin = self.template(self.stdin, "stdin")
        if not any(template.needs_output for template in self._templates):
            cure = 'Put "{{ output }}" in `files`, `stdin` or `command`.'
            raise BadInput(f"the command never sees the output, so it cannot judge it. {cure}")

    async def __call__(self, case: Case, output: Output) -> Score:
        variables = self.variables(case, output)
        try:
            files, environment = texts(self._files, variables), texts(self._environment, variables)
            command, stdin = words(self._command, variables), self._stdin.text(variables)
        except Undefined as error:
            # The engine flips a negated verdict, and garbage must not pass by that.
            return Score(self.negate, f"with this output, {error}", "schema_failure")
        async with self._sandbox.open(files) as box:
            done = await box.run(
                command, timeout=self._timeout, stdin=stdin, environment=environment
            )
        reason = f"{command[0]} {done.problem or 'exited with status 0'}"
        return Score(not done.problem, reason, details=evidence(done))


def texts(template: Template, variables: Variables) -> dict[str, str]:
    return {name: as_text(value) for name, value in template.render(variables).items()}


def words(template: Template, variables: Variables) -> list[str]:
    return [as_text(word) for word in template.render(variables)]


def evidence(done: Finished) -> dict[str, Any]:
    """How a program ended, with the end of what it wrote."""
    streams = {"stdout": done.stdout, "stderr": done.stderr}
    ends = {name: data[-_KEPT:].decode(errors="replace") for name, data in streams.items() if data}
    return {"ending": done.ending, "code": done.code, "seconds": round(done.seconds, 3), **ends}

"""A program as the target: the input goes in, and what it prints is the output."""

import os
import re
import shlex
import shutil
from functools import partial
from hashlib import file_digest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta

from steelyard.clients import process
from steelyard.clients.tracing.remote import ProgramTraces
from steelyard.core import media
from steelyard.core.errors import BadInput, CallError
from steelyard.core.plugins import Host, Target
from steelyard.core.values import Case, Output, Usage, excerpt
from steelyard.formats.media import replaced
from steelyard.formats.templates import TARGET_NAMES, Template, Variables, target_variables
from steelyard.formats.traces.evidence import with_evidence

MAX_ARGUMENT = 131_071
"""Linux's limit, in bytes."""
MAX_HASHED = 100_000_000

_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_SHELL_OPERATOR = re.compile(r"\|\|?|&&?|;|<|\d?>>?(&\d)?")
_TAKES_CODE = re.compile(
    r"(?:^|[/\0])((ba|da|z|k)?sh|python[\d.]*|node|ruby|perl)(\0-\S*)*\0-\w*[ce]$"
)
_SCRIPT = re.compile(r"[\w./-]+\.(py|[cm]?js|ts|sh|rb|pl)")
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)


class Command(Target, kw_only=True):
    """Starts `command` once for each trial, in the experiment's folder, with no shell.

    Its standard output, read as UTF-8 and less one final newline, is the output. `command` is a
    list, or a text that is split as a shell would. An argument may be a template, and stays one
    argument. Write `--` before one that may start with a dash. Input that is not text goes to
    standard input as JSON. A value in `env` of 8 or more characters, whose name ends in `KEY`,
    `TOKEN`, `SECRET` or `PASSWORD`, is treated as a secret.

    Refused before the run: a missing program or script, a template for the program or for the code
    after `-c` or `-e`, and an argument with a NUL or over 131,071 bytes. If the system cannot start
    the program, the run stops as INVALID.

    Its process group is killed when it exits or times out, and when the run is interrupted. A
    process that leaves the group survives, as does a program whose run was ended by `kill -9`. The
    version covers the files that the command names, `--config=a.yaml` too, but not what those
    import. A file over 100 MB counts by its size and time. Name a log file in `env`, or each run is
    a new version.
    """

    display_name = "Command-line program"

    command: str | list[str | int]
    """The program and its arguments."""
    stdin: Any = UNSET
    """What goes to standard input. By default the case's input."""
    json: bool = False
    """Parse what the program prints."""
    env: dict[str, str | int] = {}
    """Variables to add to its environment."""
    max_output: Annotated[int, Meta(ge=1, le=1_000_000_000)] = process.MAX_OUTPUT
    """The most bytes that it may print."""
    traces: bool | None = None
    """Have it export its spans to Steelyard. By default, unless it has an OTLP endpoint already."""

    def prepare(self, host: Host) -> None:
        self._host = host
        words = _split(self.command) if isinstance(self.command, str) else [*map(str, self.command)]
        if not words:
            raise BadInput("the command is empty. Write it like [python3, app.py].", "command")
        self._arguments = [Template(word, TARGET_NAMES, "command") for word in words]
        self._stdin = Template(
            "{{ input }}" if self.stdin is UNSET else self.stdin, TARGET_NAMES, "stdin"
        )
        self._environment = self._merged_environment()
        self._traces = ProgramTraces.of(self.traces, host, self._environment or os.environ)
        self._refuse_data_as_code(words)
        self._find_program(words)
        fixed = [word for word, each in zip(words, self._arguments, strict=True) if not each.paths]
        self._files = _hashes(fixed, host.folder)

    def _merged_environment(self) -> dict[str, str] | None:
        added = {name: str(value) for name, value in self.env.items()}
        for name, value in added.items():
            if not name or "=" in name or "\0" in name + value:
                raise BadInput(f"{excerpt(name)} cannot be an environment variable.", "env")
            if _SECRET_NAME.search(name) and len(value) >= 8:
                self._host.hide(value, name)
        return {**os.environ, **added} if added else None

    def _refuse_data_as_code(self, words: list[str]) -> None:
        for index, argument in enumerate(self._arguments):
            if argument.paths and (index == 0 or _TAKES_CODE.search("\0".join(words[:index]))):
                raise BadInput(
                    f"{excerpt(words[index])} would run a case's text as code. Pass the text as an"
                    " argument of its own, or read it from standard input.",
                    "command",
                )

    def _find_program(self, words: list[str]) -> None:
        folder, program = self._host.folder, words[0]
        search = os.pathsep.join(str(folder / p) for p in os.get_exec_path(self._environment))
        if not shutil.which(folder / program if "/" in program else program, path=search):
            if os.path.isfile(folder / program):  # noqa: PTH113
                cure = f"Write it as ./{program.removeprefix('./')}, and make it executable."
            else:
                cure = "Install it, or give its path; each argument is an item of its own."
            raise BadInput(f"there is no program {excerpt(program)}. {cure}", "command")
        if words[1:] and _SCRIPT.fullmatch(words[1]) and not (folder / words[1]).exists():
            raise BadInput(f"there is no file {words[1]} beside the experiment.", "command")

    def check(self, case: Case) -> None:
        variables = target_variables(case.input, case.context)
        self._stdin.check(variables)
        for argument in self._arguments:
            text = argument.text(variables)
            if "\0" in text or len(text.encode()) > MAX_ARGUMENT:
                raise BadInput(
                    f"{excerpt(text)} cannot be an argument: it holds a NUL, or is over"
                    f" {MAX_ARGUMENT:,} bytes. Read it from standard input.",
                    "command",
                )

    def fingerprint(self) -> Any:
        return self._files

    async def __call__(self, input: Any, context: Any) -> Output:
        start = partial(self._answer, target_variables(input, context))
        if not self._traces:
            return await start(self._environment)
        return with_evidence(await self._traces.around(start))

    async def _answer(self, variables: Variables, environment: dict[str, str] | None) -> Output:
        """An image or a PDF is the path of a temporary file, unless it is all of standard input."""
        arguments = [argument.text(variables) for argument in self._arguments]
        stdin = self._stdin.text(variables)
        if not any(media.START in text for text in (stdin, *arguments)):
            return await self._run(arguments, stdin.encode(), environment)
        with TemporaryDirectory(prefix="steelyard-") as folder:

            def written(reference: str) -> str:
                path = Path(folder, media.file_name(reference))
                path.write_bytes(self._host.read_media(reference))
                return str(path)

            alone = media.is_reference(stdin)
            data = self._host.read_media(stdin) if alone else replaced(stdin, written).encode()
            return await self._run(replaced(arguments, written), data, environment)

    async def _run(
        self, arguments: list[str], stdin: bytes, environment: dict[str, str] | None
    ) -> Output:
        finished = await process.run(
            arguments,
            stdin=stdin,
            folder=self._host.folder,
            environment=environment,
            timeout=self._host.timeout,
            max_output=self.max_output,
        )
        usage = Usage(finished.seconds)
        if finished.problem:
            raise CallError(f"the command {finished.problem}", usage=usage)
        if media.kind_of(finished.stdout):
            return Output(media.data_url(finished.stdout), usage=usage)
        text = finished.stdout.decode(errors="replace")
        if not self.json:
            return Output(
                text[:-2] if text.endswith("\r\n") else text.removesuffix("\n"), usage=usage
            )
        try:
            return Output(msgspec.json.decode(text), usage=usage)
        except (ValueError, RecursionError) as error:
            message = f"the command did not print JSON: {error}"
            raise CallError(message, details={"stdout": text}, usage=usage) from None


def _split(command: str) -> list[str]:
    """Words as a shell would find them, but with each template tag kept whole."""
    if "\0" in command:
        raise BadInput("a command cannot hold a NUL.", "command")
    tags, masked = iter(_TAG.findall(command)), _TAG.sub("\0", command)
    try:
        words = shlex.split(masked)
    except ValueError as error:
        message = f"cannot split {excerpt(command)}: {error}. Write it as a list."
        raise BadInput(message, "command") from None
    for word in words:
        if _SHELL_OPERATOR.fullmatch(word):
            cure = "Put the pipeline in a script; or, if it is an argument, write a list."
            raise BadInput(f"no shell runs this command, so {word} does nothing. {cure}", "command")
    return [re.sub("\0", lambda _: next(tags), word) for word in words]


def _hashes(words: list[str], folder: Path) -> dict[str, str]:
    """Of the files that the command names, `--config=a.yaml` too. An installed program is none."""
    program = words[0]
    local = "/" in program and (folder / program).is_relative_to(folder)
    hashes = {}
    for word in words if local else words[1:]:
        name = word.partition("=")[2] if word.startswith("-") else word
        # Unlike Path.is_file, this does not raise for a word too long to be a file's name.
        if os.path.isfile(path := folder / name) and os.access(path, os.R_OK):  # noqa: PTH113
            if (status := path.stat()).st_size > MAX_HASHED:
                hashes[name] = f"{status.st_size} {status.st_mtime_ns}"
                continue
            with path.open("rb") as file:
                hashes[name] = file_digest(file, "sha256").hexdigest()
    return hashes

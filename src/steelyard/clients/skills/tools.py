"""An agent's file and shell tools. Each is a program in the sandbox; none touches the host."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from steelyard.clients.sandbox import Box
from steelyard.core.errors import closest
from steelyard.core.values import ToolCall

_PYTHON = ("python3", "-I", "-S", "-c")
_FILE_ACTION = """
import os, sys
path, *span = sys.argv[1:]
try:
    if span:
        start, count = map(int, span)
        with open(path, "rb") as file:
            file.seek(start)
            sys.stdout.buffer.write(file.read(count))
            if file.read(1):
                sys.stdout.buffer.write(b"\\n[more from offset %d]" % (start + count))
    else:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with open(path, "wb") as file:
            print("Wrote", file.write(sys.stdin.buffer.read()), "bytes.")
except OSError as error:
    sys.exit(str(error))
"""
_MORE_NOTE = 50


class _Shell(Struct):
    """Run a bash command in the work folder. Files last between commands; processes do not."""

    command: str


class _ReadFile(Struct):
    """Read a text file, from a byte offset."""

    path: str
    offset: Annotated[int, Meta(ge=0)] = 0


class _WriteFile(Struct):
    """Make or replace a text file, and its folders."""

    path: str
    content: str


_TOOLS: dict[str, type[_Shell | _ReadFile | _WriteFile]] = {
    "shell": _Shell,
    "read_file": _ReadFile,
    "write_file": _WriteFile,
}


def described(name: str, arguments: type[Struct]) -> dict[str, Any]:
    """A tool in OpenAI's shape. Its description is the docstring of its arguments."""
    schemas = msgspec.json.schema(arguments)["$defs"]

    def inlined(value: Any) -> Any:  # Some servers do not follow `$ref`.
        if isinstance(value, list):
            return [inlined(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "$ref" in value:
            return inlined(schemas[value["$ref"].rpartition("/")[2]])
        return {key: inlined(item) for key, item in value.items()}

    schema = inlined(schemas[arguments.__name__])
    del schema["title"]
    function = {"name": name, "description": schema.pop("description"), "parameters": schema}
    return {"type": "function", "function": function}


DESCRIBED = [described(name, arguments) for name, arguments in _TOOLS.items()]


def clipped(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"


class Tools:
    def __init__(self, box: Box, environment: Mapping[str, str], limit: int) -> None:
        self._box, self._environment, self._limit = box, environment, limit

    async def use(self, call: ToolCall, timeout: float) -> tuple[str, float]:
        """What to tell the model, its mistakes included, and the seconds that it took."""
        if call.name not in _TOOLS:
            return f'Error: there is no tool "{call.name[:80]}". {closest(call.name, _TOOLS)}', 0
        try:
            asked = msgspec.convert(call.arguments, _TOOLS[call.name])
        except msgspec.ValidationError as error:
            return f"Error: wrong arguments: {error}.", 0
        stdin = ""
        if isinstance(asked, _Shell):
            command = ["bash", "-c", f"exec 2>&1; {asked.command}"]
        elif isinstance(asked, _ReadFile):
            span = (asked.offset, self._limit - _MORE_NOTE)
            command = [*_PYTHON, _FILE_ACTION, asked.path, *map(str, span)]
        else:
            command, stdin = [*_PYTHON, _FILE_ACTION, asked.path], asked.content
        done = await self._box.run(
            command, timeout=timeout, stdin=stdin, environment=self._environment
        )
        text = clipped(done.stdout.decode(errors="replace"), self._limit)
        if done.problem:
            text = f"{text}\n[Error: it {done.problem}]".lstrip()
        return text or "[no output]", done.seconds

"""One run of a skill on one task, in a box of its own."""

import json
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any

from msgspec import Struct

from steelyard.clients.process import Finished
from steelyard.clients.sandbox import SOCKET, Box, FileError, Sandbox
from steelyard.clients.skills.agent import Agent, Submit
from steelyard.clients.skills.folder import Skill
from steelyard.clients.skills.meter import Message, Meter, NoReply, Unfinished
from steelyard.clients.skills.tools import Tools, clipped
from steelyard.core.values import ToolCall, Usage

RESULT = "result.json"
OUTPUTS = "outputs/"
MAX_RESULT = 1_000_000
WORDS = {
    "sandbox": (
        "You work in a sandbox with no network, through the tools that you are given. The work"
        f" folder is {{}}. Save any file that you deliver under {OUTPUTS} there."
    ),
    "repository": "The repository {} is at {}, read-only.",
    "skill": "Follow the skill {}. Its files are at {}, read-only; its paths start there.\n\n{}",
}

_SKILL = "/skill"
_KEEP = f"{OUTPUTS}.keep"
_NO_DEADLINE = 7 * 86_400
_LOG = 4000


class Script(Struct, frozen=True):
    interpreter: tuple[str, ...]
    path: str
    """In the skill's folder; or, where there is `source`, in the work folder."""
    source: bytes | None = None


class Task(Struct, frozen=True, kw_only=True):
    files: Mapping[str, str | bytes]
    stdin: str
    """For a script."""
    prompt: str
    """For an agent."""
    role: str
    """What an agent is told before anything else."""
    submit: Submit | None = None


class Work(Struct, frozen=True, kw_only=True):
    answer: Any
    """What the script printed, or the agent's last words. With `Task.submit`, the result."""
    files: dict[str, str]
    messages: list[Message]
    tool_calls: list[ToolCall]
    usage: Usage
    details: dict[str, Any]


class Attempt(Struct, kw_only=True):
    task: Task
    sandbox: Sandbox
    skill: Skill | None
    repositories: list[str]
    meter: Meter
    timeout: float
    seconds: float = 0.0
    details: dict[str, Any] = {}
    refused: list[str] = []

    async def by_agent(self, each: float, shown: int) -> Work:
        """One command may take `each` seconds, and the model is `shown` so much of its output."""
        with self._explained():
            async with self._box({}) as box:
                agent = Agent(self.meter, Tools(box, self._places(box), shown), self.timeout, each)
                try:
                    answer = await agent.run(self._opening(box), self.task.submit)
                finally:
                    self.seconds = agent.seconds
                return await self._work(answer, box)

    async def by_script(self, script: Script, model: str | None) -> Work:
        own = {} if script.source is None else {script.path: script.source}
        with self._explained():
            if model is None:
                async with self._box(own) as box:
                    done = await box.run(
                        self._command(script, box),
                        timeout=self.timeout,
                        stdin=self.task.stdin,
                        environment=self._places(box),
                    )
                    self.seconds = done.seconds
                    return await self._printed(done, box)
            from steelyard.clients.skills.gateway import Gateway  # aiohttp takes 200 ms

            gateway = Gateway(self.meter, model, self.refused)
            relay = ["python3", "-I", "-S", "-c", Path(__file__).with_name("relay.py").read_text()]
            client = {"OPENAI_MODEL": model, "OPENAI_API_KEY": "none"}
            async with gateway.listening() as socket, self._box(own, socket) as box:
                start = perf_counter()
                try:
                    async with gateway.serving(self.timeout):
                        done = await box.run(
                            [*relay, box.path(SOCKET), *self._command(script, box)],
                            timeout=_NO_DEADLINE,  # The gateway keeps the time.
                            stdin=self.task.stdin,
                            environment=self._places(box) | client,
                            waits=True,
                        )
                finally:
                    self.seconds = perf_counter() - start - gateway.waited
                return await self._printed(done, box)

    @asynccontextmanager
    async def _box(self, own: dict[str, bytes], socket: Path | None = None) -> AsyncIterator[Box]:
        files = {_KEEP: "", **self.task.files, **own}
        mounts = {_SKILL: self.skill.frozen} if self.skill else {}
        async with self.sandbox.open(files, mounts=mounts, socket=socket) as box:
            try:
                yield box
            except FileError as error:
                raise Unfinished(f"its files cannot be read: {error}") from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (Unfinished, NoReply) as error:
            who = f"the skill {self.skill.name}" if self.skill else "the run without the skill"
            trace = {"messages": self.meter.messages} if self.meter.messages else {}
            raise type(error)(
                f"{who} did not finish: {error}",
                details=self._details() | trace,
                usage=self.meter.usage(self.seconds),
            ) from None

    def _command(self, script: Script, box: Box) -> list[str]:
        folder = box.path(_SKILL) if script.source is None else box.work
        return [*script.interpreter, f"{folder}/{script.path}"]

    def _places(self, box: Box) -> dict[str, str]:
        places = {f"REPO_{name.upper()}": box.path(f"/repos/{name}") for name in self.repositories}
        return places | ({"SKILL_DIR": box.path(_SKILL)} if self.skill else {})

    def _opening(self, box: Box) -> list[Message]:
        told = [self.task.role, WORDS["sandbox"].format(box.work)]
        told += [WORDS["repository"].format(n, box.path(f"/repos/{n}")) for n in self.repositories]
        if skill := self.skill:
            told.append(WORDS["skill"].format(skill.name, box.path(_SKILL), skill.instructions))
        system = {"role": "system", "content": "\n\n".join(told)}
        return [system, {"role": "user", "content": self.task.prompt}]

    async def _printed(self, done: Finished, box: Box) -> Work:
        out, err = (stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
        logs = {"stdout": out if self.task.submit or done.problem else "", "stderr": err}
        self.details |= {name: clipped(text, _LOG) for name, text in logs.items() if text}
        if done.problem:
            raise Unfinished(f"it {done.problem}")
        if self.task.submit is None:
            return await self._work(out.removesuffix("\n"), box)
        # Not from standard output, where a script that logs the judged text would print a forgery.
        try:
            text = await box.read(RESULT, MAX_RESULT)
            result = json.loads(text, object_pairs_hook=_unrepeated)
        except FileError as error:
            raise Unfinished(f"it left no result: {error}") from None
        except (ValueError, RecursionError) as error:
            raise Unfinished(f"its {RESULT} is not strict JSON: {error}") from None
        return await self._work(self.task.submit.read(result), box)

    async def _work(self, answer: Any, box: Box) -> Work:
        found = await box.collect(f"{OUTPUTS}*")
        found.files.pop(_KEEP, None)
        if found.left_out:
            self.details["left_out"] = found.left_out
        return Work(
            answer=answer,
            files={name.removeprefix(OUTPUTS): _text(data) for name, data in found.files.items()},
            messages=self.meter.messages,
            tool_calls=self.meter.tool_calls,
            usage=self.meter.usage(self.seconds),
            details=self._details(),
        )

    def _details(self) -> dict[str, Any]:
        records = {"calls": self.meter.calls, "refused": self.refused}
        return self.details | {name: record for name, record in records.items() if record}


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError("an object repeats a key")
    return mapping


def _text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return f"[{len(data):,} bytes that are not UTF-8 text]"

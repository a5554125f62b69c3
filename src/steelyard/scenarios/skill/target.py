"""The skill under test. Each trial does the task with it, and then without it."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from steelyard.clients.skills import Bench, NoReply, Script, Task, Unfinished, Work
from steelyard.core.errors import CallError, Stop
from steelyard.core.plugins import Target
from steelyard.core.simulation import EVALUATION_CALLS
from steelyard.core.taxonomy import EVALUATION_ERROR
from steelyard.core.values import Case, Finding, Output, Usage, as_text, digest
from steelyard.scenarios.skill.evals import split_context

WITHOUT = "without"
"""The key in an output's details that holds the output produced without the skill."""

_ROLE = "Do what the user asks. When you are done, reply with the answer itself, and call no tool."


class UnderTest(Target, kw_only=True):
    bench: Bench
    settings: dict[str, Any]
    """The scenario's options that affect an output."""
    without: Script | bool
    """What does the task without the skill: a script, the agent alone, or nothing."""
    file: str | None
    json: bool

    queue = "sandbox"

    def check(self, case: Case) -> None:
        split_context(case.context)

    def fingerprint(self) -> Any:
        return [self.bench.fingerprint(), digest(_ROLE)]

    def hashes_if_self_contained(self) -> dict[str, str] | None:
        return None if self.bench.models() else {}

    def models(self) -> list[dict[str, Any]]:
        return self.bench.models()

    async def __call__(self, input: Any, context: Any) -> Output:
        task = _task(as_text(input), context)
        try:
            output = self._output(await self.bench.run(task))
            if not self.without:
                return output
            other = await self._unaided(task)
        except (Unfinished, NoReply):
            raise
        except CallError as error:  # A sandbox failure says nothing about the skill.
            raise Stop(str(error)) from None
        own = output.usage or Usage()
        # Both count against the budget, but the cost of the comparison is not the skill's.
        if calls := len(other.details.get("calls", ())):
            EVALUATION_CALLS.get([]).append((other.usage or Usage(), calls))
        details = output.details | msgspec.to_builtins({"usage": own, WITHOUT: other})
        return replace(output, details=details)

    async def _unaided(self, task: Task) -> Output:
        script = self.without if isinstance(self.without, Script) else None
        try:
            return self._output(await self.bench.run_without(task, script))
        except (Unfinished, NoReply) as error:
            # A provider outage in the run without the skill must not count in the skill's favour.
            kind = "target_error" if isinstance(error, Unfinished) else EVALUATION_ERROR
            fault = Finding(kind, str(error))
            return Output(None, usage=error.usage, details=error.details, fault=fault)

    def _output(self, work: Work) -> Output:
        value = work.answer if self.file is None else work.files.get(self.file)
        details = work.details | ({"files": work.files} if work.files else {})
        if value is None:
            details["messages"] = work.messages
            raise Unfinished(f"it wrote no outputs/{self.file}", details=details, usage=work.usage)
        if self.json:
            with suppress(ValueError, RecursionError):  # It stays text, for an evaluator to fail.
                value = msgspec.json.decode(value)
        return Output(value, work.messages, work.tool_calls, work.usage, details)


def _task(instruction: str, context: Any) -> Task:
    files, rest = split_context(context)
    if rest is not None:
        files["context.txt" if isinstance(rest, str) else "context.json"] = as_text(rest)
    listed = "".join(f"\n- {name}" for name in files)
    prompt = f"{instruction}\n\nFiles in the work folder:{listed}" if files else instruction
    return Task(files=files, stdin=instruction, prompt=prompt, role=_ROLE)
